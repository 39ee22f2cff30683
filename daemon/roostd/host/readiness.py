"""Waits on descriptors in the ways that the event loop cannot.

The loop makes whatever it watches non-blocking, for every process that shares it. Nor can it tell
a client that has gone from one that has only finished sending, as `socat` does.
"""

import asyncio
import contextlib
import select
from collections.abc import Callable


class Readiness:
    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._callbacks: dict[int, Callable[[], None]] = {}
        asyncio.get_running_loop().add_reader(self._epoll.fileno(), self._report)

    def watch(self, descriptor: int, events: int, callback: Callable[[], None]) -> None:
        """Calls back for as long as there is one of `events`, or a hang-up."""
        change = self._epoll.modify if descriptor in self._callbacks else self._epoll.register
        change(descriptor, events)
        self._callbacks[descriptor] = callback

    def forget(self, descriptor: int) -> None:
        """Closing is not enough: other processes may hold a copy."""
        if self._callbacks.pop(descriptor, None):
            with contextlib.suppress(OSError):
                self._epoll.unregister(descriptor)

    def _report(self) -> None:
        for descriptor, _ in self._epoll.poll(0, 64):
            if callback := self._callbacks.get(descriptor):
                callback()
