"""Asks the user about calls that an `ask` rule covers."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable

from roost_protocol.codec import EMPTY_OBJECT
from roost_protocol.errors import Code, RoostError
from roostd.mcp import kinds, wire
from roostd.mcp.call import APPROVE, Call, Caller
from roostd.sessions.policy import Verdict
from roostd.sessions.session import Session


class Approvals:
    """`stand_ins` gives the open TUIs, which are asked for an agent that cannot ask its user."""

    def __init__(self, session: Session, stand_ins: Callable[[], Iterable[Caller]]) -> None:
        self._session = session
        self._stand_ins = stand_ins
        self._granted: set[tuple[str, str, str]] = set()

    async def obtain(self, call: Call, verdict: Verdict) -> None:
        """Raises RoostError unless the user agrees."""
        # A grant does not pass to a changed entry.
        grant = (self._session.lease(call.server).launch.entry.digest, call.method, call.key)
        if grant in self._granted:
            return
        decision = await self._ask(call, verdict)
        if decision == "session":
            self._granted.add(grant)
        elif decision != "once":
            raise RoostError(Code.DENIED, f"The user denied the call to '{call.name}'.")

    async def _ask(self, call: Call, verdict: Verdict) -> str | None:
        question = {
            "tool": call.name,
            "arguments": call.params.get("arguments", EMPTY_OBJECT),
            "reason": verdict.reason,
            "agent": self._session.agent,
            "project": self._session.config.locations.project,
        }
        try:
            answer = await call.caller.consult(call.server, APPROVE, question, call)
            return wire.read(answer.get("decision"), str)
        except RoostError as error:
            if error.code != Code.METHOD_NOT_FOUND:
                raise
        stand_ins = self._stand_ins() if self._session.config.is_agent else ()
        asked = [
            asyncio.ensure_future(e.consult(call.server, APPROVE, question, None))
            for e in stand_ins
        ]
        try:
            for first in asyncio.as_completed(asked):
                with contextlib.suppress(RoostError):  # That TUI was closed.
                    return wire.read((await first).get("decision"), str)
        finally:
            for each in asked:
                each.cancel()
        noun = kinds.USED_BY[call.method].noun.capitalize()
        raise RoostError(
            Code.APPROVAL_REQUIRED,
            f"{noun} '{call.name}' needs approval because of {verdict.reason}, and this session "
            "cannot ask. Call it from a terminal, keep `roost top` open, or change the rule.",
        )
