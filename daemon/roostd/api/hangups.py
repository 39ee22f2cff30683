"""Tells a client that has gone from one that has only finished sending, as `socat` does."""

import asyncio
import select
from collections.abc import Callable


class Hangups:
    """Both look like the end of input, but only the first raises EPOLLHUP."""

    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._callbacks: dict[int, Callable[[], None]] = {}
        asyncio.get_running_loop().add_reader(self._epoll.fileno(), self._report)

    def watch(self, descriptor: int, callback: Callable[[], None]) -> None:
        """The kernel ends the watch when the descriptor is closed."""
        self._callbacks[descriptor] = callback
        self._epoll.register(descriptor, select.EPOLLHUP | select.EPOLLONESHOT)

    def forget(self, descriptor: int, callback: Callable[[], None]) -> None:
        if self._callbacks.get(descriptor) == callback:
            del self._callbacks[descriptor]

    def _report(self) -> None:
        for descriptor, _ in self._epoll.poll(0):
            if callback := self._callbacks.pop(descriptor, None):
                callback()
