"""Tells a session's client how its servers fare: the warm-up notice, then each change."""

import asyncio
import time
from typing import Any, Protocol

from msgspec import Raw

from roost_protocol.events import (
    BaseEvent,
    ExtensionRefreshed,
    Info,
    InfoBlockAppend,
    InfoBlockStart,
    ServerStateChanged,
)
from roost_protocol.records import ServerSummary
from roost_protocol.text import count
from roostd.servers import failures
from roostd.servers.lease import Lease
from roostd.sessions.offer import Offer

_NO_TOOLS = Raw(b"[]")

# ExtensionRefreshed holds every tool. After a burst, they come no faster than this.
_BYTES_PER_SECOND = 1024 * 1024
_SHORTEST_GAP_SECONDS = 0.25
_BURST_SECONDS = 2.5
_YIELD_SECONDS = 0.004


class Subject(Protocol):
    """What the announcer reads of its session."""

    id: str
    leases: dict[str, Lease]

    @property
    def tools(self) -> Offer: ...

    def notes(self) -> list[str]: ...

    def emit(self, event: BaseEvent, size: int = 0, own: BaseEvent | None = None) -> None: ...


class Announcer:
    def __init__(self, session: Subject) -> None:
        self._session = session
        self._block_id = f"mcp-warmup-{session.id}"
        self._awaited: set[str] = set()
        self._warming_up = 0
        self._states: dict[str, object] = {}
        self._changed: set[str] = set()
        self._notes: set[str] = set()
        self._refreshed: object = None
        self._timer: asyncio.Handle | None = None
        self._quiet_until = 0.0
        self._is_on = False
        self.warm = asyncio.Event()

    def begin(self, *, warms_up: bool) -> None:
        leases = self._session.leases
        self._is_on = True
        self._states = {name: (lease.state, lease.error) for name, lease in leases.items()}
        if not warms_up:
            self.warm.set()
            return
        self._awaited = {name for name, lease in leases.items() if lease.state != "disabled"}
        self._changed, self._warming_up = set(self._awaited), len(self._awaited)
        if self._awaited:
            header = (
                f"Warming up {count(self._warming_up, 'MCP server')} in the background"
                " — tools will become available as they connect."
            )
            self._session.emit(InfoBlockStart(self._block_id, header, loading=True))
        self._schedule()

    def end(self) -> None:
        self._is_on = False
        if self._timer:
            self._timer.cancel()
        self.warm.set()

    def server_changed(self, name: str) -> None:
        if not self._is_on:
            return
        lease = self._session.leases.get(name)
        if lease and self._states.get(name) != (state := (lease.state, lease.error)):
            self._states[name] = state
            error = lease.error and lease.launch.echoes.for_others(lease.error)
            own = ServerStateChanged(name, *state)
            self._session.emit(ServerStateChanged(name, lease.state, error), own=own)
        self._changed.add(name)
        self._schedule()

    def announce_notes(self, notes: list[str]) -> None:
        for note in notes:
            if note not in self._notes:
                self._session.emit(Info(note))
        self._notes = set(notes)

    def _schedule(self) -> None:
        """Changes that come close together are announced together."""
        if self._timer is None:
            loop, pause = asyncio.get_running_loop(), self._quiet_until - time.monotonic()
            if self.warm.is_set():  # Nobody waits for it, so a server that is starting goes first.
                pause = max(pause, _YIELD_SECONDS)
            is_due = pause <= 0
            self._timer = (
                loop.call_soon(self._announce) if is_due else loop.call_later(pause, self._announce)
            )

    def _announce(self) -> None:
        self._timer = None
        changed, self._changed = self._changed, set()
        if not self.warm.is_set():
            self._report_settled(changed & self._awaited)
            if self._awaited:
                return
            self._report_ready()
        self.announce_notes(self._session.notes())
        self._refresh()
        self.warm.set()

    def _report_settled(self, names: set[str]) -> None:
        for name in sorted(names):
            lease = self._session.leases.get(name)
            if lease is None or lease.state != "connecting":
                self._awaited.remove(name)
                if lease and lease.error:
                    own, for_others = (
                        InfoBlockAppend(self._block_id, failures.note(name, error))
                        for error in (lease.error, lease.launch.echoes.for_others(lease.error))
                    )
                    self._session.emit(for_others, own=own)

    def _report_ready(self) -> None:
        if self._warming_up:
            leases = self._session.leases.values()
            ready = sum(lease.catalog is not None and not lease.error for lease in leases)
            detail = (
                f"MCP ready: {min(ready, self._warming_up)}/{self._warming_up} servers connected, "
                f"{count(self._session.tools.count, 'tool')} registered."
            )
            self._session.emit(InfoBlockAppend(self._block_id, detail, loading=False))

    def _refresh(self) -> None:
        views = {view.server: view for view in self._session.tools.views}
        rows = [
            (name, lease.state, lease.launch.entry.public, views.get(name))
            for name, lease in self._session.leases.items()
        ]
        if rows == self._refreshed:
            return
        self._refreshed = rows
        own, for_others, size = [], [], 0
        for name, state, shown, view in rows:
            head = name, state, shown.command, shown.args, shown.url
            tools: Any = view.summaries if view else _NO_TOOLS
            public: Any = view.summaries_for_others if view else _NO_TOOLS
            size += len(tools) + 200
            own.append(ServerSummary(*head, tools))
            for_others.append(ServerSummary(*head, public))
        self._session.emit(ExtensionRefreshed(for_others), size, ExtensionRefreshed(own))
        cost = max(size / _BYTES_PER_SECOND, _SHORTEST_GAP_SECONDS)
        self._quiet_until = max(self._quiet_until, time.monotonic() - _BURST_SECONDS) + cost
