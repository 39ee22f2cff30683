"""The application: gives the first screen its controller, and has the keys that work everywhere."""

import os
from collections.abc import Mapping
from typing import ClassVar

from textual.app import App
from textual.binding import Binding, BindingType

from roost.tui.controller import Controller
from roost.tui.dialogs import Confirmation, Dialog
from roost.tui.home import Home
from roost.tui.theme import ANSI_COLOURS, THEME
from roost.tui.top.dashboard import Dashboard
from roost.tui.view import WIDE_COLUMNS
from roost_protocol.records import AgentSettings
lazy from roost.options import SessionOptions


class RoostApp(App[None]):
    TITLE = "Roost"
    CSS_PATH = "roost.tcss"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (WIDE_COLUMNS, "wide")]  # noqa: RUF012 (Textual's own type)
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
            self.screen.action_refuse()
        elif isinstance(self.screen, Dialog):
            self.roost.cancel()
            self.screen.action_refuse()
        elif self.roost.cancel():
            pass
        elif not self.home.is_active:
            self.screen.dismiss()
        elif self.home.prompt.value:
            self.home.prompt.clear()
        else:
            self.exit()


class TopApp(RoostApp):
    """`roost top`: the dashboard alone. Its session starts no server, and is there to approve."""

    def __init__(self, options: SessionOptions, env: Mapping[str, str] = os.environ) -> None:
        idle: SessionOptions = {"warm_up": "none"}
        super().__init__(options | idle, AgentSettings(), env)

    def on_mount(self) -> None:
        self.push_screen(Dashboard(self.roost, is_alone=True), lambda _: self.exit())
