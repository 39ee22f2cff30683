"""The deadlines of a session's calls, on one timer: a timer for each would slow every call."""

import asyncio
import math
import time
from typing import Any

Task = asyncio.Task[Any]


class Deadlines:
    def __init__(self) -> None:
        self._due: dict[Task, float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = math.inf

    def begin(self, task: Task, due: float) -> None:
        """Cancels `task` at `due`, on the monotonic clock."""
        self._due[task] = due
        if due < self._timer_due:
            self._set_timer(due)

    def end(self, task: Task) -> bool:
        """False if the deadline had passed."""
        return self._due.pop(task, None) is not None

    def cancel_all(self) -> None:
        self._set_timer(math.inf)
        for task in self._due:
            task.cancel()

    def _expire(self) -> None:
        now = time.monotonic()
        for task in [task for task, due in self._due.items() if due <= now]:
            del self._due[task]
            task.cancel()
        self._set_timer(min(self._due.values(), default=math.inf))

    def _set_timer(self, due: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_due = None, due
        if due < math.inf:
            seconds = max(due - time.monotonic(), 0.001)
            self._timer = asyncio.get_running_loop().call_later(seconds, self._expire)
