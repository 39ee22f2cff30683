"""How long to wait before a notification stream is opened again."""

import asyncio
import time

_SHORTEST, _LONGEST = 1, 300
_STEADY_SECONDS = 10


class Reopening:
    """The pause doubles for as long as streams end soon after they open."""

    def __init__(self) -> None:
        self._pause = _SHORTEST / 2
        self._opened = time.monotonic()

    async def wait(self, at_least: float | None = None, *, is_polled: bool = False) -> None:
        """A server that means to be polled is not backed off from."""
        was_steady = is_polled or time.monotonic() - self._opened > _STEADY_SECONDS
        self._pause = _SHORTEST if was_steady else min(2 * self._pause, _LONGEST)
        await asyncio.sleep(max(self._pause, at_least or 0))
        self._opened = time.monotonic()
