"""How long a server that keeps failing must wait."""

import time

STEADY_SECONDS = 30
LONGEST_FOR_CALLS = 30
LONGEST_UNATTENDED = 300


class Backoff:
    def __init__(self) -> None:
        self.failures = 0
        self._failed_at = 0.0

    def note_uptime(self, seconds: float) -> None:
        """Only steady uptime forgives: a handshake before each crash does not."""
        if seconds >= STEADY_SECONDS:
            self.failures = 0

    def note_failure(self) -> None:
        self.failures += 1
        self._failed_at = time.monotonic()

    def seconds_left(self) -> float:
        """Before a caller may start it: 0 after one failure, then 0.25, 0.5, 1 and so on."""
        pause = min(self._doubling(0.125), LONGEST_FOR_CALLS) if self.failures > 1 else 0
        return self._left_of(pause)

    def seconds_to_retry(self) -> float:
        """Before Roost tries again by itself: 1, 2, 4 and so on."""
        return self._left_of(min(self._doubling(1), LONGEST_UNATTENDED))

    def _left_of(self, pause: float) -> float:
        return max(self._failed_at + pause - time.monotonic(), 0)

    def _doubling(self, first: float) -> float:
        return first * (1 << min(self.failures - 1, 16))
