"""The colours. Text is styled with the names of ANSI colours, which get their values here."""

from rich.terminal_theme import TerminalTheme
from textual.color import Color
from textual.theme import Theme

_BACKGROUND, _SURFACE, _PANEL, _FOREGROUND = "#16181d", "#20242c", "#303744", "#dcdfe4"
_RED, _GREEN, _YELLOW = "#f0808a", "#98c379", "#e5c07b"
_BLUE, _MAGENTA, _CYAN = "#61afef", "#c678dd", "#62c0d0"

THEME = Theme(
    "roost",
    primary=_CYAN,
    success=_GREEN,
    warning=_YELLOW,
    error=_RED,
    foreground=_FOREGROUND,
    background=_BACKGROUND,
    surface=_SURFACE,
    panel=_PANEL,
)

ANSI_COLOURS = TerminalTheme(
    Color.parse(_BACKGROUND).rgb,
    Color.parse(_FOREGROUND).rgb,
    [
        Color.parse(colour).rgb
        for colour in (_BACKGROUND, _RED, _GREEN, _YELLOW, _BLUE, _MAGENTA, _CYAN, _FOREGROUND)
    ],
)
