"""The input line: completes commands, recalls earlier lines, and takes a paste of many lines."""

from collections.abc import Iterable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.suggester import SuggestFromList

from roost.tui.editing import LineEditor


class Prompt(LineEditor):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "recall(-1)"),
        Binding("down", "recall(1)"),
        Binding("tab", "cursor_right"),  # At the end of the line, this accepts the suggestion.
    ]

    def __init__(self, commands: Iterable[str]) -> None:
        super().__init__(
            placeholder="Type a prompt, /mcp or /help",
            suggester=SuggestFromList(commands),
            select_on_focus=False,
        )
        self._history = [""]  # The last is the line being written.
        self._place = 0

    def take(self) -> str:
        """Empties the input, and returns what it held."""
        line = self.typed.strip("\n")  # Spaces may be the indentation of pasted code.
        self._history[-1:] = [self.value, ""]
        self._place = len(self._history) - 1
        self.clear()
        return line

    def action_recall(self, step: int) -> None:
        if self._place == len(self._history) - 1:
            self._history[-1] = self.value
        self._place = max(0, min(self._place + step, len(self._history) - 1))
        self.value = self._history[self._place]
        self.cursor_position = len(self.value)
