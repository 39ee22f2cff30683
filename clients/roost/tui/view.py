"""The frame of every screen but the first, and the list of its keys."""

from collections.abc import Mapping
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen, Screen
from textual.widgets import Static

from roost.tui import text

WIDE_COLUMNS = 130  # From here on, panes stand side by side.


class View(Screen[None]):
    """A heading, a body, and a line that names `KEYS`. The help adds `MORE_KEYS`."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "back"),
        Binding("question_mark,f1", "help"),
    ]
    KEYS: ClassVar[dict[str, str]] = {}
    MORE_KEYS: ClassVar[dict[str, str]] = {}
    HELP_KEY: ClassVar[str] = "?"

    def __init__(self, heading: str) -> None:
        super().__init__()
        self._heading = heading
        self.keys = self.KEYS
        self.way_out = {"esc": "back"}

    def compose(self) -> ComposeResult:
        yield Static(text.line(self._heading, "bold"), id="heading")
        yield from self.compose_body()
        yield Static(self._hints(), id="keys")

    def _hints(self) -> Text:
        return text.key_hints(**self.keys, **{self.HELP_KEY: "keys"}, **self.way_out)

    def name_keys(self, keys: dict[str, str]) -> None:
        self.keys = keys
        self.query_one("#keys", Static).update(self._hints())

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def annotate_heading(self, remark: Text) -> None:
        heading = text.line(self._heading, "bold") + Text("  ") + remark
        self.query_one("#heading", Static).update(heading, layout=False)

    def action_back(self) -> None:
        if self.is_active:
            self.dismiss()

    def action_help(self) -> None:
        self.app.push_screen(KeyHelp(self.keys | self.MORE_KEYS))


class Page(View):
    """A styled text of modest length."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("j", "move(1)"), Binding("k", "move(-1)")]
    KEYS: ClassVar[dict[str, str]] = {"↑↓ j k": "scroll"}

    def __init__(self, heading: str, words: Text) -> None:
        super().__init__(heading)
        self._body = VerticalScroll(Static(words))

    def compose_body(self) -> ComposeResult:
        yield self._body

    def action_move(self, rows: int) -> None:
        self._body.scroll_relative(y=rows, animate=False)


class KeyHelp(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark,f1,enter", "close")]

    def __init__(self, keys: Mapping[str, str]) -> None:
        super().__init__()
        self._keys = keys

    def compose(self) -> ComposeResult:
        with VerticalScroll() as box:
            box.border_title, box.border_subtitle = "Keys", "esc closes"
            yield Static(text.key_table(self._keys))

    def action_close(self) -> None:
        if self.is_active:  # A second key may have been on its way.
            self.dismiss()
