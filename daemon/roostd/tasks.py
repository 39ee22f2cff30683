"""Gives background work an owner, so that no task fails unseen or outlives its purpose."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from roostd import log


class Tasks:
    """The tasks of one owner. One that fails is logged, and the others go on."""

    def __init__(self, owner: str) -> None:
        self._owner = owner
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def running(self) -> set[asyncio.Task[Any]]:
        return set(self._running)

    def start[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        return self.adopt(asyncio.get_running_loop().create_task(work))

    def adopt[T](self, task: asyncio.Task[T]) -> asyncio.Task[T]:
        self._running.add(task)
        task.add_done_callback(self._collect)
        return task

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    async def wait(self, seconds: float | None = None) -> None:
        """Waits for the tasks that run now, and leaves them running if the time is up."""
        if self._running:
            await asyncio.wait(self._running, timeout=seconds)

    async def close(self) -> None:
        self.cancel()
        await self.wait()

    def _collect(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("a task failed", error, owner=self._owner)
