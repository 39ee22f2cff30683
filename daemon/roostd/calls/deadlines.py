"""The deadlines of a session's calls, on one timer: a timer for each would slow every call."""

import asyncio
import math
import time

from roostd.mcp.call import Call, Step


class Deadlines:
    """`calls` holds every open call. One whose `due` has passed goes to `on_timeout`."""

    def __init__(self, on_timeout: Step) -> None:
        self.calls: set[Call] = set()
        self._on_timeout = on_timeout
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = math.inf

    def set(self, call: Call, due: float) -> None:
        """`due` is on the monotonic clock."""
        call.due = due
        if due < self._timer_due:
            self._set_timer(due)

    def cancel_all(self) -> None:
        self._set_timer(math.inf)
        for call in list(self.calls):
            call.cancel()

    def _expire(self) -> None:
        now = time.monotonic()
        for call in [call for call in self.calls if call.seconds_left(now) <= 0]:
            call.step(self._on_timeout)
        soonest = min((call.seconds_left(now) for call in self.calls), default=math.inf)
        self._set_timer(now + soonest)

    def _set_timer(self, due: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_due = None, due
        if due < math.inf:
            seconds = max(due - time.monotonic(), 0.005)
            self._timer = asyncio.get_running_loop().call_later(seconds, self._expire)
