"""Holds calls back for a server that can take only so many at once."""

import asyncio

from roostd.mcp.call import Call, Step


class Queue:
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
