"""Runs the daemon from its first connection to its last process."""

import asyncio
import gc
import os
import signal
import socket

import structlog
import uvloop

from roost_protocol import __version__
from roostd import logs
from roostd.daemon import Daemon
from roostd.fronts.acceptor import Acceptor
from roostd.host.lock import Lock
from roostd.host.systemd import Notifier
from roostd.tasks import Tasks

log = structlog.get_logger()


def serve(listening: socket.socket, lock: Lock, *, owns_socket: bool, log_file: str | None) -> None:
    logs.configure(log_file)
    # Calls make many short-lived objects and no cycles; collecting for them is wasted time.
    gc.freeze()
    gc.set_threshold(20_000)
    uvloop.run(_serve(listening, lock, owns_socket, log_file))


async def _serve(
    listening: socket.socket, lock: Lock, owns_socket: bool, log_file: str | None
) -> None:
    daemon = Daemon(listening.getsockname(), lock, log_file)
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, daemon.request_stop, f"received {number.name}")
    loop.add_signal_handler(signal.SIGUSR1, daemon.reload_all)

    acceptor = Acceptor(listening, daemon)
    systemd = Notifier()
    tasks = Tasks("service")
    tasks.start(systemd.feed_watchdog())
    systemd.notify("READY=1")
    log.info("listening", socket=daemon.socket_path, version=__version__, pid=os.getpid())

    reason = await daemon.stop_requested
    log.info("stopping", reason=reason)
    systemd.notify("STOPPING=1")
    acceptor.stop_accepting()
    if owns_socket and daemon.socket_is_ours():
        os.unlink(daemon.socket_path)
    await daemon.stop_servers()
    await acceptor.close_connections(reason)
    await tasks.close()
    log.info("stopped")
