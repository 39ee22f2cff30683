"""Holds back servers that nobody waits for, while agents are arriving and need the processor."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable

_QUIET_SECONDS = 0.15
_LONGEST_WAIT_SECONDS = 1


class Lull:
    def __init__(self) -> None:
        self._begins = -math.inf
        self._changed = asyncio.Event()

    def note_arrival(self) -> None:
        self._begins = time.monotonic() + _QUIET_SECONDS

    def look_again(self) -> None:
        """Someone may now be waiting for a server that is held back."""
        self._changed.set()
        self._changed.clear()

    async def wait(self, *, unless: Callable[[], bool]) -> None:
        latest = time.monotonic() + _LONGEST_WAIT_SECONDS
        while (seconds := min(self._begins, latest) - time.monotonic()) > 0 and not unless():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._changed.wait()
