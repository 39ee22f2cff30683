"""Asks a session's user about calls that an `ask` rule covers."""

import asyncio
import itertools
from collections.abc import Callable

from msgspec import Raw

from roost_protocol.codec import RequestId
from roost_protocol.errors import Code, RoostError
from roost_protocol.events import ApprovalRequested, BaseEvent
from roost_protocol.records import Decision
from roostd.config.entries import Entry
from roostd.sessions.policy import Verdict
from roostd.sessions.views import Route


class Approvals:
    def __init__(
        self, session_id: str, tell: Callable[[BaseEvent], None], *, can_ask: bool
    ) -> None:
        self._ids = (f"{session_id}-a{number}" for number in itertools.count(1))
        self._tell = tell
        self._can_ask = can_ask
        self._granted: set[tuple[str, str]] = set()
        self._open: dict[str, asyncio.Future[Decision]] = {}

    async def obtain(
        self,
        entry: Entry,
        route: Route,
        verdict: Verdict,
        arguments: Raw,
        request_id: RequestId | None,
    ) -> None:
        tool = (entry.digest, route.tool.name)  # A grant does not pass to a changed entry.
        if tool in self._granted:
            return
        if not self._can_ask:
            raise RoostError(
                Code.APPROVAL_REQUIRED,
                f"Tool '{route.name}' needs approval because of {verdict.reason}, and this session "
                "cannot ask. Call it from a terminal, or change the rule.",
            )
        approval_id = next(self._ids)
        answer = self._open[approval_id] = asyncio.get_running_loop().create_future()
        self._tell(ApprovalRequested(approval_id, route.name, request_id, arguments))
        try:
            decision = await answer
        finally:
            del self._open[approval_id]
        if decision == "deny":
            raise RoostError(Code.DENIED, f"The user denied the call to '{route.name}'.")
        if decision == "session":
            self._granted.add(tool)

    def answer(self, approval_id: str, decision: Decision) -> bool:
        waiting = self._open.get(approval_id)
        if waiting is None or waiting.done():
            return False
        waiting.set_result(decision)
        return True

    def cancel_all(self) -> None:
        for waiting in self._open.values():
            waiting.cancel()
