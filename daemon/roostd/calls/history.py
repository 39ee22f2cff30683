"""The history of finished calls: gathered on the loop, and written and read in one thread."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from roost_protocol.errors import Code, RoostError
from roost_protocol.methods.history import AboutHistory, HistoryStats, ListHistory, PastCalls
from roost_protocol.text import count
from roostd import log
from roostd.calls import history_file
from roostd.mcp import kinds
from roostd.mcp.call import Call
from roostd.tasks import Tasks

_PAUSE_SECONDS = 0.75  # With the write itself, a call is on disk within a second.
_MOST_UNWRITTEN = 500_000  # A disk may hang.
_CLOSING_SECONDS = 3
_LONGEST_NAME = 200
_NAMED = (kinds.CALL, kinds.GET)
_DENIALS = (Code.DENIED, Code.APPROVAL_REQUIRED)


def shown_name(call: Call) -> str:
    """Of its tool or prompt. A resource's URI is an argument, and so is not shown."""
    return (call.key or call.name)[:_LONGEST_NAME] if call.method in _NAMED else ""


class History:
    def __init__(self, path: str) -> None:
        self._path = path
        self._groups: defaultdict[tuple[str, ...], list[float]] = defaultdict(list)
        self._unwritten = self._lost = 0
        self._fault = ""
        self._thread = ThreadPoolExecutor(1, "history")
        self._tasks = Tasks("history")
        self._writing = asyncio.Lock()
        self._written = asyncio.Event()

    def add(self, call: Call, agent: str, project: str) -> None:
        place = self._unwritten
        if not place:
            self._tasks.start(self._write_soon())
        elif place == _MOST_UNWRITTEN:
            self._lost += 1
            return
        self._unwritten = place + 1
        outcome = "denied" if call.error and call.error.code in _DENIALS else call.status
        label = agent[:_LONGEST_NAME], project, call.server, call.method, shown_name(call), outcome
        milliseconds = (call.ended - call.started) * 1000
        sent = len(call.params.get("arguments", b""))
        received = sum(map(len, call.result.values())) if call.result else 0
        self._groups[label].extend((place, time.time(), milliseconds, sent, received))

    async def find(self, query: ListHistory) -> PastCalls:
        while True:
            await self._catch_up()
            written = self._written
            calls, cursor = await self._in_thread(history_file.find, query)
            if calls or not query.wait:
                return PastCalls(calls, cursor, self._notes())
            query.after = cursor
            await written.wait()

    async def sum_up(self, query: AboutHistory) -> HistoryStats:
        await self._catch_up()
        tools = await self._in_thread(history_file.sum_up, query)
        return HistoryStats(tools, self._notes())

    async def close(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._catch_up(), _CLOSING_SECONDS)
        await self._tasks.close()

    async def _catch_up(self) -> None:
        """A reader that leaves must not take the write with it."""
        await asyncio.shield(self._tasks.start(self._write()))

    async def _write_soon(self) -> None:
        groups = self._groups
        await asyncio.sleep(_PAUSE_SECONDS)
        if groups is self._groups:  # Else a reader has had them written.
            await self._write()

    async def _write(self) -> None:
        async with self._writing:
            groups, calls = self._groups, self._unwritten
            if not calls:
                return
            self._groups, self._unwritten = defaultdict(list), 0
            try:
                await self._in_thread(history_file.append, groups)
            except RoostError as error:
                self._lost += calls
                if error.message != self._fault:
                    self._fault = error.message
                    log.warning("calls are not being recorded", cause=error.message)
            written, self._written = self._written, asyncio.Event()
            written.set()

    async def _in_thread[T](self, work: Callable[..., T], argument: object) -> T:
        loop = asyncio.get_running_loop()
        try:
            return await loop.run_in_executor(self._thread, work, self._path, argument)
        except history_file.Unusable as error:
            raise RoostError(Code.CONFIG, str(error)) from None

    def _notes(self) -> list[str]:
        lost = f"{count(self._lost, 'call')} could not be recorded. {self._fault}"
        return [lost.strip()] if self._lost else []
