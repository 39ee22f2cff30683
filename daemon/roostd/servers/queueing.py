"""Holds calls back, and lets them go on in the order in which they came."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from roostd.mcp.call import Call, Step


class Lobby:
    """For calls that all wait for one thing, such as a server's start."""

    def __init__(self) -> None:
        self.calls: dict[Call, Step] = {}
        self._preparing: asyncio.Task[None] | None = None

    def wait(
        self, call: Call, prepare: Callable[[], Coroutine[Any, Any, None]], step: Step
    ) -> None:
        """The first call begins `prepare`. If that fails, so do all that wait."""
        self.calls[call] = step
        call.withdraw = lambda: self.calls.pop(call, None)
        if self._preparing is None:
            self._preparing = asyncio.create_task(prepare())
            self._preparing.add_done_callback(self._let_go)

    def _let_go(self, preparing: asyncio.Task[None]) -> None:
        calls, self.calls, self._preparing = self.calls, {}, None
        error = asyncio.CancelledError() if preparing.cancelled() else preparing.exception()
        for call, step in calls.items():
            if error:
                call.fail(error)
            else:
                call.step(step)


class Queue:
    """For a server that can take only so many calls at once."""

    def __init__(self) -> None:
        self._running: set[Call] = set()
        self._waiting: dict[Call, Step] = {}

    def admit(self, call: Call, step: Step, most: int) -> None:
        """Takes `step` once fewer than `most` run. The wait counts against the call's deadline."""
        call.on_end.append(self._leave)
        if len(self._running) < most:
            self._running.add(call)
            step(call)
        else:
            self._waiting[call] = step

    def _leave(self, call: Call) -> None:
        if self._waiting.pop(call, None) is None:
            self._running.remove(call)
            if following := next(iter(self._waiting), None):
                self._running.add(following)
                asyncio.get_running_loop().call_soon(following.step, self._waiting.pop(following))
