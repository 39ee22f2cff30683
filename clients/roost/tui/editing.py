"""The widgets that take typed text. What is pasted into them comes out whole and unchanged.

Textual would drop some characters, break lines at others, and pass escapes on to the terminal. So
each of those is held as a private-use character, and drawn as a symbol.
"""

import re
from collections.abc import Sequence

from rich.highlighter import Highlighter
from rich.text import Text
from textual import events
from textual.content import Content
from textual.message import Message
from textual.widgets import Input, TextArea

_UNPRINTABLE = [*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_HELD = {code: 0x10FE00 + place for place, code in enumerate(_UNPRINTABLE)}
_HELD_IN_LINES = {code: held for code, held in _HELD.items() if chr(code) not in "\n\t"}
_ORIGINAL = {held: code for code, held in _HELD.items()}
_SYMBOLS = {held: chr(0x2400 + code) if code < 0x20 else "�" for code, held in _HELD.items()}
_SYMBOLS |= {_HELD[ord("\n")]: "↵", _HELD[ord("\t")]: "⇥"}


def _pasted(event: events.Paste) -> str:
    """Takes over a paste. Terminals send its line breaks as carriage returns."""
    event.prevent_default().stop()
    return re.sub(r"\r\n?", "\n", event.text)


class _Symbols(Highlighter):
    def highlight(self, text: Text) -> None:
        text.plain = text.plain.translate(_SYMBOLS)


class LineEditor(Input):
    """One row of text, in which a pasted line break shows as `↵`."""

    def on_mount(self) -> None:
        self.highlighter = _Symbols()

    @property
    def typed(self) -> str:
        return self.value.translate(_ORIGINAL)

    def on_paste(self, event: events.Paste) -> None:
        self.replace(_pasted(event).translate(_HELD), *self.selection)


class TextEditor(TextArea):
    """Text of several lines. Enter submits it, and Right completes one of the `suggestions`."""

    class Submitted(Message):
        pass

    def __init__(self, typed: str, placeholder: Text, suggestions: Sequence[str] = ()) -> None:
        self._suggestions = suggestions
        super().__init__(typed.translate(_HELD_IN_LINES), compact=True, highlight_cursor_line=False)
        self.placeholder = Content(placeholder.plain)  # A `str` would be read as markup.

    def on_mount(self) -> None:
        self.move_cursor(self.document.end)

    @property
    def typed(self) -> str:
        return self.text.translate(_ORIGINAL)

    def get_line(self, line_index: int) -> Text:
        line = super().get_line(line_index)
        line.plain = line.plain.translate(_SYMBOLS)
        return line

    def update_suggestion(self) -> None:
        start = self.text if self._suggestions else ""
        fitting = (each for each in self._suggestions if start and each.startswith(start))
        self.suggestion = next(fitting, "").removeprefix(start)

    def on_key(self, event: events.Key) -> None:
        if event.key == "enter":
            self.post_message(self.Submitted())
        elif event.key in ("ctrl+j", "shift+enter", "alt+enter"):
            self._write("\n")
        else:
            return
        event.prevent_default().stop()

    def on_paste(self, event: events.Paste) -> None:
        self._write(_pasted(event).translate(_HELD_IN_LINES))

    def _write(self, more: str) -> None:
        self.replace(more, *self.selection, maintain_selection_offset=False)
