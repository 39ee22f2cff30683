"""Tells a session's client how its servers fare: the warm-up notice, then each change."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

from msgspec import Raw

from roost_protocol.events import (
    ExtensionRefreshed,
    Info,
    InfoBlockAppend,
    InfoBlockStart,
    ServerStateChanged,
)
from roost_protocol.records import ServerSummary
from roost_protocol.text import count
from roostd.servers import failures

if TYPE_CHECKING:
    from roostd.sessions.member import Member
    from roostd.sessions.session import Session

_NO_TOOLS = Raw(b"[]")


class Announcer:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._block_id = f"mcp-warmup-{session.id}"
        self._awaited: set[str] = set()
        self._warming_up = 0
        self._states: dict[str, object] = {}
        self._notes: set[str] = set()
        self._refreshed: object = None
        self._is_scheduled = False
        self.warm = asyncio.Event()

    def begin(self, *, warms_up: bool) -> None:
        session = self._session
        self._states = {name: (m.state, m.error) for name, m in session.members.items()}
        self.announce_notes(session.config.notes)
        if not warms_up:
            self.warm.set()
            return
        expected = [member for member in session.members.values() if member.state != "disabled"]
        self._awaited = {member.name for member in expected}
        self._warming_up = len(expected)
        if expected:
            header = (
                f"Warming up {count(len(expected), 'MCP server')} in the background"
                " — tools will become available as they connect."
            )
            session.emit(InfoBlockStart(self._block_id, header, loading=True))
        self.schedule()

    def server_changed(self, member: Member) -> None:
        state = (member.state, member.error)
        if self._states.get(member.name) != state:
            self._states[member.name] = state
            self._session.emit(ServerStateChanged(member.name, *state))
        self.schedule()

    def schedule(self) -> None:
        """Changes within one loop turn are announced together."""
        if not self._is_scheduled:
            self._is_scheduled = True
            asyncio.get_running_loop().call_soon(self._announce)

    def announce_notes(self, notes: list[str]) -> None:
        for note in notes:
            if note not in self._notes:
                self._session.emit(Info(note))
        self._notes = set(notes)

    def _announce(self) -> None:
        self._is_scheduled = False
        if self._session.has_ended:
            return
        if not self.warm.is_set():
            self._report_settled()
            if self._awaited:
                return
            self._report_ready()
        self.announce_notes(self._session.notes())
        if (signature := self._signature()) != self._refreshed:
            self._refreshed = signature
            self._refresh()
        self.warm.set()

    def _report_settled(self) -> None:
        for name in sorted(self._awaited):
            member = self._session.members.get(name)
            if member is None or member.state != "connecting":
                self._awaited.remove(name)
                if member and member.error:
                    detail = failures.note(name, member.error)
                    self._session.emit(InfoBlockAppend(self._block_id, detail))

    def _report_ready(self) -> None:
        if self._warming_up:
            members = self._session.members.values()
            ready = sum(member.view is not None and not member.error for member in members)
            detail = (
                f"MCP ready: {min(ready, self._warming_up)}/{self._warming_up} servers connected, "
                f"{count(self._session.tools.count, 'tool')} registered."
            )
            self._session.emit(InfoBlockAppend(self._block_id, detail, loading=False))

    def _signature(self) -> object:
        members = self._session.members.values()
        return [(member.entry.shown, member.state, member.view) for member in members]

    def _refresh(self) -> None:
        servers = []
        size = 0
        for member in self._session.members.values():
            shown = member.entry.shown
            tools: Any = view.summaries if (view := member.view) else _NO_TOOLS
            size += len(tools) + 200
            servers.append(
                ServerSummary(
                    member.name, member.state, shown.command, shown.args, shown.url, tools
                )
            )
        self._session.emit(ExtensionRefreshed(servers), size)
