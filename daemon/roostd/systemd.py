"""sd_notify(3): readiness and the watchdog. Does nothing outside systemd."""

import asyncio
import contextlib
import os
import socket


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        kind = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, kind) as sender:
            sender.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)


async def feed_watchdog() -> None:
    """Runs on the event loop, so a stuck loop gets the daemon restarted."""
    microseconds = int(os.environ.get("WATCHDOG_USEC", "0"))
    if os.environ.get("WATCHDOG_PID", str(os.getpid())) != str(os.getpid()):
        return
    while microseconds:
        notify("WATCHDOG=1")
        await asyncio.sleep(microseconds / 1e6 / 2)
