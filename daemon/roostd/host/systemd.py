"""sd_notify(3): readiness and the watchdog. Does nothing outside systemd."""

import asyncio
import contextlib
import os
import socket


class Notifier:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        # Opened once: a daemon that is out of descriptors must still feed the watchdog.
        kind = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
        self._socket = socket.socket(socket.AF_UNIX, kind) if address else None

    def notify(self, state: str) -> None:
        if self._socket:
            with contextlib.suppress(OSError):
                self._socket.sendto(state.encode(), self._address)

    async def feed_watchdog(self) -> None:
        """Runs on the event loop, so a stuck loop gets the daemon restarted."""
        microseconds = int(os.environ.get("WATCHDOG_USEC", "0"))
        if os.environ.get("WATCHDOG_PID", str(os.getpid())) != str(os.getpid()):
            return
        while microseconds:
            self.notify("WATCHDOG=1")
            await asyncio.sleep(microseconds / 1e6 / 2)
