"""The application: gives the first screen its controller, and has the keys that work everywhere."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from textual.app import App
from textual.binding import Binding, BindingType

from roost.tui.controller import Controller
from roost.tui.dialogs import Confirmation
from roost.tui.home import Home
from roost.tui.theme import ANSI_COLOURS, THEME
from roost_protocol.records import AgentSettings

if TYPE_CHECKING:
    from roost.exchange import SessionOptions


class RoostApp(App[None]):
    TITLE = "Roost"
    CSS_PATH = "roost.tcss"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (130, "wide")]  # noqa: RUF012 (Textual's own type)
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "interrupt", priority=True)]

    def __init__(
        self, options: SessionOptions, flags: AgentSettings, env: Mapping[str, str] = os.environ
    ) -> None:
        super().__init__()
        self.register_theme(THEME)
        self.theme, self.ansi_theme_dark = THEME.name, ANSI_COLOURS
        self.roost = Controller(self, options, env)
        self.home = Home(self.roost, flags)

    def get_default_screen(self) -> Home:
        return self.home

    def action_interrupt(self) -> None:
        """Does the first of these that applies: copy, decline, cancel, go back, clear, quit."""
        if selection := self.screen.get_selected_text():
            self.copy_to_clipboard(selection)
            self.screen.clear_selection()
        elif isinstance(self.screen, Confirmation):
            self.screen.answer(False)
        elif self.roost.cancel():
            pass
        elif not self.home.is_active:
            self.screen.dismiss()
        elif self.home.prompt.value:
            self.home.prompt.clear()
        else:
            self.exit()
