"""The panes about the whole daemon: its servers, its sessions and their calls."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from rich.text import Text

from roost.tui import text
from roost.tui.controller import Controller
from roost.tui.servers import STATE_STYLES
from roost.tui.top import cells
from roost.tui.top.table import Column, Table
from roost.tui.top.watch import TREND_POLLS, Watch
from roost_protocol.methods.history import PastCall
from roost_protocol.methods.overview import LiveCall, LiveSession
from roost_protocol.records import Copy
from roost_protocol.text import count, duration, size

_UNNAMED = "(unnamed)"
_OUTCOME_STYLES = {"ok": text.GOOD, "cancelled": text.FAINT, "denied": text.WAITING}


class Activity:
    """A server's row with no `id` stands for an entry of this project that is not running."""

    def __init__(self, roost: Controller, watch: Watch) -> None:
        self._roost, self._watch = roost, watch
        self._projects: dict[str | None, str] = {}
        self._used: dict[str, list[str]] = {}  # The names of servers, by session.
        self._peak = 0.0  # The highest rate of any server, to which all trends are scaled.
        self._orders: list[tuple[str, Callable[[Copy], Any]]] = [
            ("project", lambda row: (not row.id, self._project(row.project))),
            ("memory", lambda row: -(row.memory_bytes or 0)),
            ("call rate", lambda row: -cells.mean_rate(watch.rates("server", row.id))),
            ("errors", lambda row: -row.errors),
        ]
        keys = (attrgetter("id", "name"), attrgetter("project", "name"))
        self.servers = Table("Servers", self._server_columns(), keys=keys)
        self.sessions = Table("Sessions", self._session_columns(), keys=[attrgetter("id")])
        self.calls = Table("Calls", self._call_columns(), newest="home")
        self.servers.add_class("leading")

    @property
    def order(self) -> str:
        return self._orders[0][0]

    def next_order(self) -> None:
        self._orders.append(self._orders.pop(0))

    def update(self) -> None:
        overview, past = self._watch.overview, self._watch.past
        servers = overview.servers + self._entries_at_rest(overview.servers) if overview else []
        sessions, live = (overview.sessions, overview.calls) if overview else ([], [])
        rows: list[Copy | LiveSession | PastCall] = [*servers, *sessions, *past.calls]
        self._name_projects({row.project for row in rows})
        self._used = defaultdict(list)
        for server in sorted(servers, key=lambda row: row.name):
            for session in server.sessions if server.role != "spare" else ():
                self._used[session].append(server.name)

        self._peak = max((r for e in servers for r in self._watch.rates("server", e.id)), default=0)
        servers.sort(key=lambda row: (self._orders[0][1](row), row.name, row.role == "spare"))
        no_server = "No server is configured. Add one: roost add NAME -- COMMAND [ARG ...]"
        why_empty = " ".join(self._roost.servers.notes) or no_server
        self.servers.show(servers, why_empty if overview else self._watch.problem)
        self.sessions.show(
            sorted(sessions, key=lambda row: (not row.is_agent, row.agent or _UNNAMED))
        )
        self.calls.footnote = text.line(" ".join(past.notes), text.FAINT)
        self.calls.show([*live, *reversed(past.calls)], "No calls so far.")
        for table in (self.servers, self.sessions):
            table.refresh()  # Rates change while rows stay the same.

    def summary(self, *, is_brief: bool) -> Text:
        overview = self._watch.overview
        if overview is None:
            return text.plain("not attached", text.WAITING)
        running = [each for each in overview.servers if each.state in ("connecting", "connected")]
        memory = sum(each.memory_bytes or 0 for each in running)
        failed = sum(each.state == "failed" for each in overview.servers)
        parts = [
            text.plain(f"{count(len(running), 'server')}, {size(memory)}"),
            text.plain(f"{failed} failed" if failed else "", text.BAD),
            text.plain(count(len(overview.sessions), "session")),
            text.plain(f"{cells.rate(self._watch.rates())[0]} calls/s"),
            text.plain(f"{overview.calls_in_flight:,} in flight"),
            text.plain(f"{overview.total_errors:,} of {overview.total_calls:,} not ok", text.FAINT),
            text.plain(f"up {duration(overview.daemon.uptime_seconds)}", text.FAINT),
        ]
        return text.plain(" · ", text.FAINT).join(filter(None, parts[:-2] if is_brief else parts))

    def _entries_at_rest(self, copies: list[Copy]) -> list[Copy]:
        session, names = self._roost.link.session, {each.name for each in copies}
        here = {each.name for each in copies if session and each.project in (None, session.project)}
        return [
            Copy(
                id="",
                name=each.name,
                source=each.source,
                project=session.project,
                state=each.state if each.state in ("disabled", "failed") else "idle",
                role="spare",
                error=each.error,
            )
            for each in self._roost.servers.servers
            if session and each.name not in (names if each.state == "idle" else here)
        ]

    def _name_projects(self, projects: set[str | None]) -> None:
        """A project goes by its folder's name, unless another has the same."""
        paths = {path: self._roost.short_path(path) for path in projects if path}
        uses = Counter(map(os.path.basename, paths))
        self._projects = {None: "(all)"} | {
            path: os.path.basename(short) if uses[os.path.basename(path)] == 1 else short
            for path, short in paths.items()
        }

    def _project(self, path: str | None) -> str:
        return self._projects.get(path) or path or ""

    def _server_columns(self) -> list[Column[Copy]]:
        def rates(row: Copy) -> list[float]:
            return self._watch.rates("server", row.id)

        def number(title: str, cell: Callable[[Copy], Any], rank: int = 0) -> Column[Copy]:
            return Column(title, lambda row: cell(row) if row.id else "", is_number=True, rank=rank)

        return [
            Column("NAME", lambda row: (row.name, "bold" if row.id else text.FAINT), least=12),
            Column("PROJECT", lambda row: self._project(row.project), least=8),
            Column("STATE", _state),
            Column("USED BY", _users, least=11),
            number("PID", lambda row: (str(row.pid or ""), text.FAINT), rank=4),
            number("MEMORY", lambda row: size(row.memory_bytes) if row.memory_bytes else ""),
            number("CALLS", lambda row: cells.tally(row.calls), rank=2),
            number("ERRORS", lambda row: cells.tally(row.errors, text.BAD)),
            number("RATE", lambda row: cells.rate(rates(row))),
            Column(f"LAST {TREND_POLLS}s", lambda row: cells.trend(rates(row), self._peak), rank=3),
        ]

    def _session_columns(self) -> list[Column[LiveSession]]:
        return [
            Column(
                "AGENT",
                lambda row: (row.agent or _UNNAMED, "bold" if row.is_agent else ""),
                least=11,
            ),
            Column("ID", lambda row: (row.id, text.FAINT), rank=1),
            Column("PROJECT", lambda row: self._project(row.project), least=8),
            Column("CALLS", lambda row: cells.tally(row.calls), is_number=True),
            Column("ERRORS", lambda row: cells.tally(row.errors, text.BAD), is_number=True),
            Column(
                "RATE",
                lambda row: cells.rate(self._watch.rates("session", row.id)),
                is_number=True,
                rank=2,
            ),
            Column("USES", lambda row: ", ".join(self._used.get(row.id, ())), least=16, rank=3),
        ]

    def _call_columns(self) -> list[Column[LiveCall | PastCall]]:
        def past(cell: Callable[[PastCall], Any]) -> Callable[[LiveCall | PastCall], Any]:
            return lambda row: cell(row) if isinstance(row, PastCall) else ""

        return [
            Column("TIME", past(lambda row: cells.clock(row.time))),
            Column("AGENT", lambda row: row.agent or _UNNAMED, least=11),
            Column("PROJECT", past(lambda row: self._project(row.project)), least=10, rank=2),
            Column("CALL", _called, least=22),
            Column("STATUS", _outcome),
            Column("TOOK", _took, is_number=True),
            Column("SIZE", past(lambda row: cells.byte_count(row.result_bytes)), True, rank=1),
        ]


def _state(row: Copy) -> tuple[str, str]:
    state = "needs login" if row.needs_login else row.state
    return state, STATE_STYLES.get(state, text.FAINT)


def _users(row: Copy) -> tuple[str, str]:
    if row.role == "spare" or not row.agents:
        return row.role if row.id and row.state != "failed" else "", text.FAINT
    named = Counter(agent or _UNNAMED for agent in row.agents).items()
    return ", ".join(name if times == 1 else f"{name} ({times})" for name, times in named), ""


def _called(row: LiveCall | PastCall) -> str:
    """A call has no server until its name has been found."""
    return ".".join(filter(None, (row.server, row.tool or row.method)))


def _outcome(row: LiveCall | PastCall) -> tuple[str, str]:
    if isinstance(row, LiveCall):
        return "running" if row.copy_id else "waiting", f"bold {text.WAITING}"
    return row.status, _OUTCOME_STYLES.get(row.status, text.BAD)


def _took(row: LiveCall | PastCall) -> str:
    return cells.elapsed(row.seconds if isinstance(row, LiveCall) else row.duration_ms / 1000)
