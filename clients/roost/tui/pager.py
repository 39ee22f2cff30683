"""Shows a text of any size. Like `less`, it wraps only the part in sight."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget

from roost.tui import text
from roost.tui.view import View

# How far back to look for the start of a line. Longer lines are wrapped from a point within.
_LOOK_BACK_ROWS = 100


class Pager(Widget, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup,b", "page(-1)"),
        Binding("pagedown,space", "page(1)"),
        Binding("home,g", "start"),
        Binding("end,G", "end"),
    ]

    def __init__(self, content: str = "", *, follows: bool = False) -> None:
        super().__init__()
        self.content = content
        # The offset of the first row in sight; None keeps the end in sight.
        self._top: int | None = None if follows else 0

    def append(self, more: str, keep: int) -> None:
        """Drops the oldest lines once there are over `keep` characters."""
        self.content += more
        if len(self.content) > keep:
            dropped = self.content.find("\n", len(self.content) - keep // 2) + 1
            self.content = self.content[dropped:]
            self._top = self._top and max(self._top - dropped, 0)
        self.refresh()

    def render(self) -> Text:
        rows: list[str] = []
        offset = self._first_in_sight()
        while offset < len(self.content) and len(rows) < self._height:
            end = self._row_end(offset)
            rows.append(text.spelt_out(self.content[offset:end].rstrip("\r\n")))
            offset = end
        rows += [""] * (self._height - len(rows))
        is_whole = self._first_in_sight() == 0 and offset == len(self.content)
        position = "" if is_whole else f"{offset * 100 // len(self.content)}%"
        return Text.assemble("\n".join(rows), "\n", (position.rjust(self.size.width), text.FAINT))

    def action_move(self, rows: int) -> None:
        top = self._rows_back(self._first_in_sight(), -rows)
        for _ in range(rows):
            top = self._row_end(top)
        self._top = top if top < self._last_page() else None
        self.refresh()

    def action_page(self, pages: int) -> None:
        self.action_move(pages * self._height)

    def action_start(self) -> None:
        self._top = 0
        self.refresh()

    def action_end(self) -> None:
        self._top = None
        self.refresh()

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-3)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(3)

    @property
    def _height(self) -> int:
        return max(self.size.height - 1, 1)  # The last row tells the position.

    def _first_in_sight(self) -> int:
        return self._last_page() if self._top is None else self._top

    def _last_page(self) -> int:
        return self._rows_back(len(self.content), self._height)

    def _row_end(self, start: int) -> int:
        """Rows break after a newline, else after a space, else where they are full."""
        room = max(self.size.width, 8)
        row, newline, _ = self.content[start : start + room + 1].partition("\n")
        if text.width(row.removesuffix("\r")) <= room:
            return start + len(row) + len(newline)
        row = row[:room]
        while (excess := text.width(row) - room) > 0:
            row = row[: -max(excess // 6, 1)]  # No character is shown wider than `\u001b`.
        after_space = row.rfind(" ", len(row) // 2) + 1
        return start + (after_space or len(row))

    def _rows_back(self, offset: int, rows: int) -> int:
        while rows > 0 and offset > 0:
            horizon = max(offset - _LOOK_BACK_ROWS * max(self.size.width, 8), 0)
            starts = [self.content.rfind("\n", horizon, offset - 1) + 1 or horizon]
            while (end := self._row_end(starts[-1])) < offset:
                starts.append(end)
            offset = starts[-rows:][0]
            rows -= len(starts)
        return offset


class TextView(View):
    KEYS: ClassVar[dict[str, str]] = {"↑↓": "scroll", "pgup/pgdn": "page", "home/end": "jump"}
    MORE_KEYS: ClassVar[dict[str, str]] = {
        "j k": "scroll",
        "space b": "page",
        "g G": "jump",
        "q": "back",
    }

    def __init__(self, heading: str, pager: Pager) -> None:
        super().__init__(heading)
        self.pager = pager

    def compose_body(self) -> ComposeResult:
        yield self.pager
