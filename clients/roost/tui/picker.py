"""A list to filter and choose from. Only the rows in sight are drawn, so its length is free."""

from collections.abc import Sequence
from typing import ClassVar, Protocol

from rich.style import Style
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, VerticalScroll
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widgets import Static

from roost.tui import text
from roost.tui.editing import LineEditor
from roost.tui.view import View


class Named(Protocol):
    name: str


class Picker[Item: Named](View):
    """A filter, the rows that match it, and the details of the row under the cursor.

    Letters are typed into the filter while it has the focus, and are commands otherwise.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("home,g", "jump(0)", priority=True),
        Binding("end,G", "jump(1)", priority=True),
        Binding("slash", "filter", priority=True),
        Binding("tab", "toggle_filter", priority=True),
        Binding("shift+up", "scroll_details(-1)"),
        Binding("shift+down", "scroll_details(1)"),
        Binding("enter", "choose"),
    ]
    MORE_KEYS: ClassVar[dict[str, str]] = {
        "↑↓ j k": "move",
        "pgup pgdn": "move by a page",
        "home end": "go to the first or the last",
        "shift+↑↓": "scroll the details",
        "/": "filter",
        "tab": "leave the filter, so that letters are commands",
        "esc q": "clear the filter, or go back",
    }

    def __init__(self, heading: str) -> None:
        super().__init__(heading)
        self.filter = _Filter(placeholder=_Filter.IDLE, compact=True, select_on_focus=False)
        self.items: Sequence[Item] = ()
        self.matches: list[Item] = []
        self.cursor = 0
        self._haystacks: list[str] = []
        self._suggested: Sequence[str] = ()
        self._rows = _Rows(self)
        self._details = VerticalScroll(Static(), id="details", can_focus=False)

    def row_of(self, item: Item, width: int) -> Text:
        raise NotImplementedError

    def details_of(self, item: Item | None) -> Text:
        """What the details pane shows. None stands for an empty list."""
        raise NotImplementedError

    def searchable(self, item: Item) -> str:
        raise NotImplementedError

    def choose(self, item: Item) -> None:
        raise NotImplementedError

    def compose_body(self) -> ComposeResult:
        yield self.filter
        with Container(classes="panes"):
            yield self._rows
            yield self._details

    @property
    def current(self) -> Item | None:
        return self.matches[self.cursor] if self.matches else None

    def show(self, items: Sequence[Item]) -> None:
        """Replaces the items. The cursor stays on its own, so the next key is not redirected."""
        name = self.current.name if self.current else None
        self.items = items
        self._haystacks = [self.searchable(item).casefold() for item in items]
        self._match_around(name)

    def suggest(self, names: Sequence[str]) -> None:
        """Adds the items that a search has found for the filter's text, best first."""
        self._suggested = names
        self._match_around(self.current.name if self.current and self.cursor else None)

    def _match_around(self, name: str | None) -> None:
        self._match()
        places = (place for place, item in enumerate(self.matches) if item.name == name)
        self.move_to(next(places, self.cursor))

    def move_to(self, place: int) -> None:
        place = max(0, min(place, len(self.matches) - 1))
        if place != self.cursor:
            self.cursor = place
            self._details.scroll_home(animate=False)
            self._rows.scroll_to_region(Region(0, place, 1, 1), animate=False, immediate=True)
        self._rows.refresh()
        details = self.details_of(self.current)
        if self.items and not self.matches:
            details = text.plain("Nothing matches the filter.", text.FAINT)
        self._details.query_one(Static).update(details)

    def _match(self) -> None:
        """Orders the matches: every word in the name, then suggested, then every word anywhere."""
        words = self.filter.typed.casefold().split()
        found = list(zip(self.items, self._haystacks, strict=True))
        for word in words:
            found = [pair for pair in found if word in pair[1]]
        self.matches = [item for item, _ in found]
        if words:
            by_name = {item.name: item for item in self.items}
            literal = [item.name for item in self.matches]
            named = [name for name in literal if all(word in name.casefold() for word in words)]
            names = dict.fromkeys([*named, *self._suggested, *literal])
            self.matches = [by_name[name] for name in names if name in by_name]
        self._rows.virtual_size = Size(0, len(self.matches))
        total = f"{len(self.items):,}"
        remark = f"{len(self.matches):,} of {total}" if words else total
        self.annotate_heading(text.plain(remark, text.FAINT))

    def on_input_changed(self) -> None:
        self._suggested = ()
        self._match()
        self.move_to(0)

    def on_input_submitted(self) -> None:
        self.action_choose()

    def action_move(self, rows: int) -> None:
        self.move_to(self.cursor + rows)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * self._rows.size.height)

    def action_jump(self, to_end: int) -> None:
        self.move_to(len(self.matches) if to_end else 0)

    def action_filter(self) -> None:
        self.set_focus(self.filter)

    def action_toggle_filter(self) -> None:
        self.set_focus(None if self.focused else self.filter)

    def action_scroll_details(self, direction: int) -> None:
        self._details.scroll_relative(y=3 * direction, animate=False)

    def action_choose(self) -> None:
        if self.current:
            self.choose(self.current)

    def action_back(self) -> None:
        if self.filter.value:
            self.filter.clear()
        else:
            super().action_back()


class _Filter(LineEditor):
    IDLE, FOCUSED = "Press / to filter", "Type to filter"

    def on_focus(self) -> None:
        self.placeholder = self.FOCUSED

    def on_blur(self) -> None:
        self.placeholder = self.IDLE

    async def on_key(self, event: events.Key) -> None:
        """No filter starts with `/` or `?`, so there they mean what they mean in the list."""
        if not self.value and event.character in ("/", "?"):
            event.prevent_default().stop()
            if event.character == "?":
                await self.screen.run_action("help")


class _Rows[Item: Named](ScrollView, can_focus=False):
    COMPONENT_CLASSES: ClassVar[set[str]] = {"rows--cursor"}

    def __init__(self, picker: Picker[Item]) -> None:
        super().__init__(id="rows")
        self._picker = picker

    def render_line(self, y: int) -> Strip:
        picker, place = self._picker, self.scroll_offset.y + y
        width, style = self.scrollable_content_region.width, self.rich_style
        if place >= len(picker.matches):
            return Strip.blank(width, style)
        pointer = "  "
        if place == picker.cursor:
            pointer = "> "
            style += Style(bgcolor=self.get_component_rich_style("rows--cursor").bgcolor)
        row = text.plain(pointer, text.ACCENT) + picker.row_of(picker.matches[place], width - 3)
        return (
            Strip(row.render(self.app.console)).apply_style(style).adjust_cell_length(width, style)
        )

    def on_click(self, event: events.Click) -> None:
        if (place := self.scroll_offset.y + event.y) < len(self._picker.matches):
            self._picker.move_to(place)
            if event.chain == 2:
                self._picker.action_choose()
