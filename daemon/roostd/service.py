"""Runs the daemon from its first connection to its last process."""

import asyncio
import gc
import os
import signal
import socket
from typing import NamedTuple

import uvloop

from roost_protocol import __version__, limits
from roostd import log
from roostd.daemon import Daemon
from roostd.fronts.acceptor import Acceptor
from roostd.host import heritage, memory
from roostd.host.lock import Lock
from roostd.host.systemd import Notifier
from roostd.tasks import Tasks
lazy from roostd.host import cgroups


class Role(NamedTuple):
    """How the daemon was started."""

    owns_socket: bool
    owns_cgroup: bool
    log_file: str | None  # Only a detached daemon has one.


def serve(listening: socket.socket, lock: Lock, role: Role) -> None:
    log.configure(role.log_file, heritage.largest_file(limits.LOG_FILE_BYTES))
    # Calls make many short-lived objects and no cycles; collecting for them is wasted time.
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    memory.keep_until_tidied()
    uvloop.run(_serve(listening, lock, role))


async def _serve(listening: socket.socket, lock: Lock, role: Role) -> None:
    daemon = Daemon(listening.getsockname(), lock, role.log_file)
    daemon.spawner.is_replaceable = role.log_file is not None
    if role.owns_cgroup:
        try:
            daemon.spawner.cgroups = cgroups.Cgroups(cgroups.own_folder())
        except OSError as error:
            log.warning("all servers share the daemon's cgroup", cause=str(error))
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
    lock.record_stopping()
    systemd.notify("STOPPING=1")
    acceptor.stop_accepting()
    if role.owns_socket and daemon.socket_is_ours():
        os.unlink(daemon.socket_path)
    await daemon.stop_servers()
    await acceptor.close_connections(reason)
    await tasks.close()
    log.info("stopped")
