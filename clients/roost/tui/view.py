"""The frame of every screen but the first."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Static

from roost.tui import text


class View(Screen[None]):
    """A heading, a body, and a line that names the keys."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "back")]
    KEYS: ClassVar[dict[str, str]] = {}

    def __init__(self, heading: str) -> None:
        super().__init__()
        self._heading = heading

    def compose(self) -> ComposeResult:
        yield Static(text.line(self._heading, "bold"), id="heading")
        yield from self.compose_body()
        yield Static(text.key_hints(**self.KEYS, esc="back"), id="keys")

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def annotate_heading(self, remark: str) -> None:
        heading = text.line(self._heading, "bold") + text.plain(f"  {remark}", text.FAINT)
        self.query_one("#heading", Static).update(heading)

    def action_back(self) -> None:
        if self.is_active:
            self.dismiss()
