"""Tells a client that has gone from one that has only finished sending, as `socat` does."""

import asyncio
import contextlib
import select
from collections.abc import Callable


class Hangups:
    """Both look like the end of input, but only the first raises EPOLLHUP."""

    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._callbacks: dict[int, Callable[[], None]] = {}
        asyncio.get_running_loop().add_reader(self._epoll.fileno(), self._report)

    def watch(self, descriptor: int, callback: Callable[[], None]) -> None:
        self._callbacks[descriptor] = callback
        self._epoll.register(descriptor, select.EPOLLHUP | select.EPOLLONESHOT)

    def forget(self, descriptor: int) -> None:
        """Closing is not enough: a child that is being spawned holds a copy for a moment."""
        if self._callbacks.pop(descriptor, None):
            with contextlib.suppress(OSError):
                self._epoll.unregister(descriptor)

    def _report(self) -> None:
        for descriptor, _ in self._epoll.poll(0):
            if callback := self._callbacks.get(descriptor):
                callback()
