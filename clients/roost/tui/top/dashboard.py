"""The dashboard's screen: which panes are in sight, and what the keys do."""

import math
from collections.abc import Hashable
from typing import Any, ClassVar

from rich.text import Text
from textual.actions import SkipAction
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Grid

from roost.tui import text
from roost.tui.controller import Controller
from roost.tui.editing import LineEditor
from roost.tui.pager import Pager, TextView
from roost.tui.top.activity import Activity
from roost.tui.top.inspection import Inspection, about
from roost.tui.top.steering import Steering
from roost.tui.top.table import Table
from roost.tui.top.watch import Watch
from roost.tui.view import WIDE_COLUMNS, Page, View

_FILLING = "filling"
_ACTIONS = {
    "up,k": "move(-1)",
    "down,j": "move(1)",
    "pageup": "page(-1)",
    "pagedown": "page(1)",
    "home,g": "jump(-1)",
    "end,G": "jump(1)",
    "left,left_square_bracket": "turn(-1)",
    "right,right_square_bracket": "turn(1)",
    "tab": "next_pane(1)",
    "shift+tab": "next_pane(-1)",
    **{str(place + 1): f"go({place})" for place in range(8)},
    "l": "go(6)",
    "t": "go(7)",
    "enter": "open",
    "slash": "filter",
    "z": "zoom",
    "o": "order",
    "r": "steer('restart')",
    "s": "steer('stop')",
    "d": "steer('switch')",
    "L": "steer('log_in')",
    "escape": "undo",
    "q": "back",
}
_WIDE_KEYS = {"L": "log in", "l t": "log, trace", "o": "order", "z": "zoom"}


class Dashboard(View):
    """A wide window has four panes. A narrow one has the servers, and one of the other tables."""

    AUTO_FOCUS = "#servers"
    # All have priority, so that keys typed ahead act in their order. The filter still gets letters.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(keys, action, priority=True) for keys, action in _ACTIONS.items()
    ]
    KEYS: ClassVar[dict[str, str]] = {
        "1-8": "pane",
        "enter": "open",
        "/": "filter",
        "r": "restart",
        "s": "stop",
        "d": "disable",
    }
    MORE_KEYS: ClassVar[dict[str, str]] = {
        "1-8": "go to a pane; tab goes to the next",
        "enter": "show the whole row",
        "/": "filter the pane",
        "r": "restart the chosen server, or start it",
        "s": "stop it until it is needed",
        "d": "disable its entry, or enable it",
        "L": "log in to it",
        "l t": "go to its log, or its trace",
        "← → [ ]": "change the last pane, and stay in the list",
        "↑↓ j k": "move",
        "pgup pgdn": "move by a page",
        "home end": "go to the first or the last",
        "o": "order by project, memory, call rate or errors",
        "z": "give the pane the whole window, and back",
        "esc": "clear the filter, or return to the servers",
        "q": "leave",
    }

    def __init__(self, roost: Controller, *, is_alone: bool = False) -> None:
        super().__init__("Roost")
        self.roost = roost
        self.way_out = {"q": "quit" if is_alone else "back"}
        self._is_alone = is_alone
        self._watch = Watch(roost.link.env, self._update)
        self._activity = Activity(roost, self._watch)
        self._inspection = Inspection(self._watch)
        self._steering = Steering(roost, self._watch)
        self._servers = self._activity.servers
        self._tables: list[Table[Any]] = [
            self._servers,
            self._activity.sessions,
            self._activity.calls,
        ]
        self._tables += self._inspection.tables
        self._table: Table[Any] = self._servers  # The one that keys go to.
        self._lower: Table[Any] = self._activity.calls  # Below the servers, in a narrow window.
        self._inspected: Table[Any] = self._inspection.tools
        self._filtered: Table[Any] = self._servers  # The one that the filter was last opened for.
        self._subject: Hashable = None
        self._version: Hashable = None
        self._filter = LineEditor(placeholder="Type to filter", compact=True, select_on_focus=False)

    def compose_body(self) -> ComposeResult:
        yield Grid(*self._tables)
        yield self._filter

    def on_mount(self) -> None:
        self.roost.servers_changed.subscribe(self, lambda _: self._update())
        self.roost.start(self.roost.link.attached())
        self.roost.refresh_servers()
        self.run_worker(self._watch.run())
        self._arrange()

    def on_resize(self) -> None:
        self.name_keys(self.KEYS | (_WIDE_KEYS if self._is_wide else {}))
        self._arrange()

    def _update(self) -> None:
        self._activity.update()
        self.annotate_heading(self._activity.summary(is_brief=not self._is_wide))
        self._inspect()

    @property
    def _tabs(self) -> list[Table[Any]]:
        """The tables that take turns in the last pane."""
        return self._inspection.tables if self._is_wide else self._tables[1:]

    @property
    def _panes(self) -> list[Table[Any]]:
        return (
            [*self._tables[:3], self._inspected] if self._is_wide else [self._servers, self._lower]
        )

    @property
    def _is_wide(self) -> bool:
        return self.app.size.width >= WIDE_COLUMNS

    def _arrange(self) -> None:
        self._bring_forward(self._table)
        in_sight = [self._table] if self.has_class("zoomed") else self._panes
        for table in self._tables:
            table.display = table in in_sight
            table.border_title = self._title(table)
        self._inspect()

    def _bring_forward(self, table: Table[Any]) -> None:
        if table is not self._servers:
            self._lower = table
        if table in self._inspection.tables:
            self._inspected = table

    def _title(self, table: Table[Any]) -> Text:
        def tab(each: Table[Any]) -> Text:
            number = str(self._tables.index(each) + 1)
            style = f"bold {text.ACCENT}" if each is table else text.FAINT
            return Text.assemble((number, text.FAINT), " ", (str(each.name), style))

        title = Text("  ").join(map(tab, self._tabs if table in self._tabs else [table]))
        if table is self._servers:
            title.append(f" by {self._activity.order}", text.FAINT)
        return title

    def _inspect(self) -> None:
        """Has the last pane follow the chosen server. A pane that is out of sight asks nothing."""
        server, table = self._servers.current, self._inspected
        self._servers.footnote = about(server) if server else Text()
        if failure := self.roost.link.failure:
            self._servers.footnote = text.line(f"Cannot approve calls: {failure.message}", text.BAD)
        subject = server and table.display and (table.id, server.id, server.name)
        # A log or a trace goes on through a restart; a list may have changed.
        is_list = server and table not in (self._inspection.log, self._inspection.trace)
        version = server and (is_list or not server.id) and (server.state, server.tool_count)
        if (subject, version) == (self._subject, self._version):
            return
        self.workers.cancel_group(self, _FILLING)
        if subject != self._subject:
            self._watch.stop_tracing()
            table.reset(server.name if server else "")
        self._subject, self._version = subject, version
        if server and subject:
            self.run_worker(self._inspection.fill(table, server), group=_FILLING)

    def on_table_moved(self) -> None:
        self._inspect()

    def on_table_chosen(self) -> None:
        self.action_open()

    def action_open(self) -> None:
        table, row = self._table, self._table.current
        if self.focused is self._filter:
            self._go_to(table)
        elif table is self._servers:
            self._go_to(self._inspected)
        elif row is not None and self.is_active:
            heading = " of ".join(filter(None, (table.name, table.subject)))
            whole = table.whole(row)
            view = (
                TextView(heading, Pager(whole)) if isinstance(whole, str) else Page(heading, whole)
            )
            self.app.push_screen(view)

    def on_descendant_focus(self) -> None:
        if isinstance(self.focused, Table):
            self._table = self.focused
            self.remove_class("filtering")

    def _go_to(self, table: Table[Any]) -> None:
        self._table = table
        self._arrange()
        self.set_focus(table)

    def action_go(self, place: int) -> None:
        self._go_to(self._tables[place])

    def action_next_pane(self, step: int) -> None:
        panes = self._panes
        self._go_to(panes[(panes.index(self._table) + step) % len(panes)])

    def action_turn(self, step: int) -> None:
        if self.focused is self._filter:
            raise SkipAction
        tabs, shown = self._tabs, self._inspected if self._is_wide else self._lower
        following = tabs[(tabs.index(shown) + step) % len(tabs)]
        self._bring_forward(following)
        self._go_to(following if self._table is shown else self._table)

    def action_move(self, rows: int) -> None:
        self._table.move(rows)

    def action_page(self, pages: int) -> None:
        self._table.move(pages * max(self._table.size.height - 2, 1))

    def action_jump(self, direction: int) -> None:
        self._table.move(direction * math.inf)

    def action_zoom(self) -> None:
        self.toggle_class("zoomed")
        self._arrange()

    def action_order(self) -> None:
        self._activity.next_order()
        self._update()
        self._arrange()

    def action_steer(self, action: str) -> None:
        if server := self._servers.current:
            self.roost.start(getattr(self._steering, action)(server), node=self)

    def action_filter(self) -> None:
        self.add_class("filtering")
        self._filtered, self._filter.value = self._table, self._table.filter
        self._filter.cursor_position = len(self._filter.value)
        self.set_focus(self._filter)

    def on_input_changed(self) -> None:
        self._filtered.filter_by(self._filter.typed)
        self._inspect()

    def action_undo(self) -> None:
        """Takes back the first of these: the filter, the zoom, the choice of a pane, `/top`."""
        if self._table.filter or self.focused is self._filter:
            self._table.filter_by("")
            self._go_to(self._table)
        elif self.has_class("zoomed"):
            self.action_zoom()
        elif self._table is not self._servers:
            self._go_to(self._servers)
        elif not self._is_alone:
            self.action_back()
