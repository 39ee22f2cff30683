"""A pane of the dashboard: rows under column titles, with a cursor and a filter.

Only the rows in sight are ever put into words, so drawing costs the same for any number of them.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from rich.cells import cell_len, set_cell_size
from rich.style import Style
from rich.text import Text
from textual import events
from textual.message import Message
from textual.reactive import reactive
from textual.widget import Widget

from roost.tui import text

_GAP = 2
_LONGEST_CELL = 400
_FOOTNOTE_ROWS = 3


@dataclass
class Column[Row]:
    """`cell` gives a row's text, or its text and style.

    Where room is short, a column is cut if it has a `least` width, and left out if it has a `rank`:
    the highest rank goes first.
    """

    title: str
    cell: Callable[[Row], str | tuple[str, str]]
    is_number: bool = False
    least: int | None = None
    rank: int = 0

    def read(self, row: Row) -> tuple[str, str]:
        cell = self.cell(row)
        return (cell, "") if isinstance(cell, str) else cell


class Table[Row](Widget, can_focus=True):
    """A list of rows, with a `footnote` below them.

    `keys` tell how the cursor finds its row again after a change, the most exact way first.
    `newest` is the end at which rows arrive. Away from that end, the rows hold still.
    """

    ALLOW_SELECT = False
    COMPONENT_CLASSES: ClassVar[set[str]] = {"table--cursor"}
    footnote: reactive[Text] = reactive(Text())

    class Moved(Message):
        """The cursor is on another row."""

    class Chosen(Message):
        """The row under the cursor was clicked twice."""

    def __init__(
        self,
        name: str,
        columns: Sequence[Column[Row]],
        *,
        keys: Sequence[Callable[[Row], Hashable]] = (),
        whole: Callable[[Row], str | Text] | None = None,
        newest: Literal["home", "end"] | None = None,
    ) -> None:
        super().__init__(name=name, id=name.lower())
        self.columns = columns
        self.whole = whole or self._all_cells
        self.filter = self.subject = ""
        self._keys, self._newest = keys, newest
        self._rows: Sequence[Row] = ()
        self._matches: Sequence[Row] = ()
        self._cursor = self._top = 0
        self._if_empty = ""
        self._widths = [0] * len(columns)  # They only grow, so that the columns stand still.

    @property
    def current(self) -> Row | None:
        return self._matches[self._cursor] if self._matches else None

    def show(self, rows: Sequence[Row], if_empty: str = "") -> None:
        """Replaces the rows. The cursor stays on its own, so the next key is not redirected."""
        if (rows, if_empty) != (self._rows, self._if_empty):
            self._rows, self._if_empty = rows, if_empty
            if not self._is_held:
                self._match()

    def reset(self, subject: str) -> None:
        """Empties the table, for rows about something else."""
        self.subject, self._rows, self._if_empty = subject, (), ""
        self._widths = [0] * len(self.columns)
        self._match()

    def filter_by(self, words: str) -> None:
        self.filter = words
        self._match()

    def move(self, rows: float) -> None:
        was_held = self._is_held
        self._place_cursor(self._cursor + rows)
        if was_held and not self._is_held:
            self._match()
        self.post_message(self.Moved())

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and offset.y and (place := self._top + offset.y - 1) < len(self._matches):
            self.move(place - self._cursor)
            if event.chain == 2:
                self.post_message(self.Chosen())

    def on_mouse_scroll_up(self) -> None:
        self.move(-1)

    def on_mouse_scroll_down(self) -> None:
        self.move(1)

    @property
    def _shows_cursor(self) -> bool:
        return self.has_focus or self.has_class("leading")

    @property
    def _live_place(self) -> int:
        return max(len(self._matches) - 1, 0) if self._newest == "end" else 0

    @property
    def _is_held(self) -> bool:
        return bool(self._newest) and self._cursor != self._live_place

    def _match(self) -> None:
        before, words = self.current, self.filter.casefold().split()
        self._matches = (
            [row for row in self._rows if self._fits(row, words)] if words else self._rows
        )
        place = self._live_place if self._newest else self._cursor
        if before is not None and (self._cursor or self._shows_cursor):
            rows = list(enumerate(self._matches))
            found = (n for key in self._keys for n, row in rows if key(row) == key(before))
            place = next(found, place)
        self._place_cursor(place)

    def _fits(self, row: Row, words: list[str]) -> bool:
        haystack = " ".join(column.read(row)[0] for column in self.columns).casefold()
        return all(word in haystack for word in words)

    def _place_cursor(self, place: float) -> None:
        self._cursor = int(max(0, min(place, len(self._matches) - 1)))
        position = f"{self._cursor + 1:,} of {len(self._matches):,}" if self._matches else ""
        parts = [
            text.line(self.subject, "bold", longest=40),
            text.line(self.filter and f"/{self.filter}", text.WAITING),
            text.plain(f"held; {self._newest} resumes" if self._is_held else "", text.WAITING),
            text.plain(position, text.FAINT),
        ]
        self.border_subtitle = Text("  ").join(filter(None, parts))
        self.refresh()

    def _all_cells(self, row: Row) -> str:
        cells = ((column.title.lower(), column.read(row)[0]) for column in self.columns)
        return "\n".join(f"{title:<10}{cell}" for title, cell in cells if title and cell.strip())

    def render(self) -> Text:
        free_rows = self.size.height - 1 - max(len(self._matches), _FOOTNOTE_ROWS)
        footnote = self._wrapped(self.footnote, max(free_rows, _FOOTNOTE_ROWS))
        room = max(self.size.height - 1 - len(footnote), 1)
        if self._matches:
            lines = self._draw(room)
        else:
            why_empty = "Nothing matches the filter." if self._rows else self._if_empty
            lines = self._wrapped(text.plain(why_empty, text.FAINT), room + 1)
        return Text("\n").join([*lines, *[Text()] * (room + 1 - len(lines)), *footnote])

    def _wrapped(self, words: Text, most_rows: int) -> list[Text]:
        """Leaves out the middle of what is too long: a traceback has its cause at the end."""
        rows = list(words.wrap(self.app.console, max(self.size.width, 8))) if words else []
        if len(rows) > most_rows:
            rows[1 : len(rows) - most_rows + 1] = []
            rows[0].append(" …").truncate(self.size.width, overflow="ellipsis")
        return rows

    def _draw(self, room: int) -> list[Text]:
        self._top = min(self._top, self._cursor, max(len(self._matches) - room, 0))
        self._top = max(self._top, self._cursor - room + 1)
        grid = [[(column.title, f"bold {text.FAINT}") for column in self.columns]]
        for row in self._matches[self._top : self._top + room]:
            cells = (column.read(row) for column in self.columns)
            grid.append([(_one_row(cell), style) for cell, style in cells])
        for cells_of_row in grid:
            sizes = (cell_len(cell) for cell, _ in cells_of_row)
            self._widths = list(map(max, self._widths, sizes, strict=True))
        widths = self._fitted_widths()
        lines = [self._line(cells_of_row, widths) for cells_of_row in grid]
        if self._shows_cursor:
            background = self.get_component_rich_style("table--cursor").bgcolor
            lines[self._cursor - self._top + 1].stylize(Style(bgcolor=background))
        return lines

    def _fitted_widths(self) -> dict[int, int]:
        """The width of each column that there is room for, by its place."""
        columns, widths = self.columns, {n: width for n, width in enumerate(self._widths) if width}

        def floor(place: int) -> int:
            return min(columns[place].least or widths[place], widths[place])

        def excess(width_of: Callable[[int], int]) -> int:
            return sum(width_of(place) + _GAP for place in widths) - _GAP - self.size.width

        for place in sorted(widths, key=lambda place: -columns[place].rank):
            if columns[place].rank and excess(floor) > 0:
                del widths[place]
        for _ in range(excess(widths.__getitem__)):
            if cuttable := [
                place for place in widths if columns[place].least and widths[place] > 1
            ]:
                widths[max(cuttable, key=lambda place: widths[place] - floor(place))] -= 1
        return widths

    def _line(self, cells: list[tuple[str, str]], widths: dict[int, int]) -> Text:
        line = Text()
        for place, width in widths.items():
            cell, style = cells[place]
            if cell_len(cell) > width:
                cell = set_cell_size(cell, max(width - 1, 0)) + "…"
            padding = " " * (width - cell_len(cell))
            line.append(padding + cell if self.columns[place].is_number else cell + padding, style)
            line.append(" " * _GAP)
        line.truncate(self.size.width, overflow="crop", pad=True)
        return line


def _one_row(cell: str) -> str:
    return text.spelt_out(cell[:_LONGEST_CELL]).replace("\n", " ")
