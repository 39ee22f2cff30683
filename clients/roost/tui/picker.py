"""A list to filter and choose from. Only the rows in sight are drawn, so its length is free."""

from collections.abc import Sequence
from typing import ClassVar, Generic, Protocol, TypeVar

from rich.style import Style
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widgets import Input, Static

from roost.tui import text
from roost.tui.view import View


class Named(Protocol):
    name: str


Item = TypeVar("Item", bound=Named)


class Picker(View, Generic[Item]):
    """A filter, the rows that match it, and the details of the row under the cursor."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("shift+up", "scroll_details(-1)"),
        Binding("shift+down", "scroll_details(1)"),
        Binding("enter", "choose"),
    ]
    FILTER_HINT: ClassVar[str]

    def __init__(self, heading: str) -> None:
        super().__init__(heading)
        self.filter = Input(placeholder=self.FILTER_HINT, compact=True, select_on_focus=False)
        self.items: Sequence[Item] = ()
        self.matches: list[Item] = []
        self.cursor = 0
        self._haystacks: list[str] = []
        self._rows = _Rows(self)
        self._details = VerticalScroll(Static(), id="details", can_focus=False)

    def row_of(self, item: Item, width: int) -> Text:
        raise NotImplementedError

    def details_of(self, item: Item | None) -> Text:
        """None stands for an empty list."""
        raise NotImplementedError

    def searchable(self, item: Item) -> str:
        raise NotImplementedError

    def choose(self, item: Item) -> None:
        raise NotImplementedError

    def compose_body(self) -> ComposeResult:
        yield self.filter
        yield self._rows
        yield self._details

    @property
    def current(self) -> Item | None:
        return self.matches[self.cursor] if self.matches else None

    def show(self, items: Sequence[Item]) -> None:
        """The cursor stays on its item, so that a live update cannot redirect the next key."""
        name = self.current and self.current.name
        self.items = items
        self._haystacks = [self.searchable(item).casefold() for item in items]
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
        """Every word must occur. Items that have them all in their name come first."""
        words = self.filter.value.casefold().split()
        found = list(zip(self.items, self._haystacks, strict=True))
        for word in words:
            found = [pair for pair in found if word in pair[1]]
        self.matches = [item for item, _ in found]
        if words:
            self.matches.sort(key=lambda item: not all(w in item.name.casefold() for w in words))
        self._rows.virtual_size = Size(0, len(self.matches))
        total = f"{len(self.items):,}"
        self.annotate_heading(f"{len(self.matches):,} of {total}" if words else total)

    def on_input_changed(self) -> None:
        self._match()
        self.move_to(0)

    def on_input_submitted(self) -> None:
        self.action_choose()

    def action_move(self, rows: int) -> None:
        self.move_to(self.cursor + rows)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * self._rows.size.height)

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


class _Rows(ScrollView, Generic[Item], can_focus=False):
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
