"""The tools of one server, or of all, with their descriptions and parameters."""

import contextlib
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.worker import Worker

from roost.tui import text
from roost.tui.calling import CallView
from roost.tui.controller import Controller
from roost.tui.parameters import MOST_SHOWN, signature
from roost.tui.picker import Picker
from roost_protocol.errors import RoostError
from roost_protocol.events import Event, ExtensionRefreshed, Info, ServerStateChanged, SessionStart
from roost_protocol.records import Tool
from roost_protocol.schemas import outline

_LONGEST_DESCRIPTION = 10_000
_MOST_FOUND = 50
_MOST_SEARCHED = 1000  # For one server's tools, which may rank below those of others.


class ToolPicker(Picker[Tool]):
    """The tools to call. It opens on the filter, which also asks the daemon's tool search."""

    KEYS: ClassVar[dict[str, str]] = {"enter": "call", "↑↓": "choose", "shift+↑↓": "scroll details"}

    def __init__(self, roost: Controller, server: str | None = None) -> None:
        super().__init__("Tools" if server is None else f"Tools of {server}")
        self.roost = roost
        self._server = server
        self._name_width = 0
        self._searching: Worker[None] | None = None

    def on_mount(self) -> None:
        self.roost.daemon_events.subscribe(self, self._on_daemon_event)
        self.roost.start(self.roost.link.attached())
        self._load()

    def _on_daemon_event(self, event: Event) -> None:
        # During warm-up, only a server's state tells that its tools have come.
        # The link tells of a lost daemon with an `Info`.
        if isinstance(event, ExtensionRefreshed | ServerStateChanged | SessionStart | Info):
            self._load()

    @work(exclusive=True)
    async def _load(self) -> None:
        """Lists the tools. It starts no daemon: one that is being stopped sends events too."""
        tools = []
        if session := self.roost.link.session:
            with contextlib.suppress(RoostError):  # The transcript tells of a lost daemon.
                tools = await session.tools()
        tools = [tool for tool in tools if self._server in (None, tool.server)]
        self._name_width = max((text.width(self._label(tool)) for tool in tools), default=0)
        self.show(tools)
        self.on_input_changed()

    def on_input_changed(self) -> None:
        self._searching = self._search()

    @work(exclusive=True, group="search")
    async def _search(self) -> None:
        session, query = self.roost.link.session, self.filter.typed
        if session and query.strip():
            limit = _MOST_FOUND if self._server is None else _MOST_SEARCHED
            with contextlib.suppress(RoostError):
                found = await session.search(query, limit)
                if query == self.filter.typed:
                    self.suggest([tool.name for tool in found])

    def action_choose(self) -> None:
        """Opens the form. With no match so far, an Enter typed ahead waits for the search."""
        if self.current or not self._searching or self._searching.is_finished:
            super().action_choose()
        else:
            self.set_timer(0.05, self.action_choose)

    def _label(self, tool: Tool) -> str:
        return tool.name if self._server is None else tool.tool

    def searchable(self, item: Tool) -> str:
        return f"{self._label(item)} {item.description or ''}"

    def row_of(self, item: Tool, width: int) -> Text:
        name_width = min(self._name_width, width * 3 // 5)
        return text.row(
            (text.line(self._label(item), "bold"), name_width),
            (text.line(item.description or "", text.FAINT), width - name_width - 2),
        )

    def details_of(self, item: Tool | None) -> Text:
        if item is None:
            return Text("No tools so far. They appear here when their server connects.")
        parameters = outline(item.input_schema)
        lines = [text.line(item.name, f"bold {text.ACCENT}")]
        if item.description:
            lines.append(text.start_of(item.description.strip(), _LONGEST_DESCRIPTION))
        lines.append(Text() if parameters else text.plain("\nNo parameters.", text.FAINT))
        lines += (Text("  " * depth) + signature(each) for depth, each in parameters[:MOST_SHOWN])
        if rest := [each.name for _, each in parameters[MOST_SHOWN:]]:
            lines.append(text.line(f"and {', '.join(rest)}", text.FAINT))
        return Text("\n").join(lines)

    def choose(self, item: Tool) -> None:
        if self.is_active:
            self.app.push_screen(CallView(self.roost, item))
