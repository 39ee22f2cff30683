"""Makes styled text. What a server, a model or a file wrote passes through here, and stays text."""

from rich.text import Text

from roost.cli.output import clipped, one_line
from roost_protocol.text import inert

ACCENT, GOOD, WAITING, BAD, FAINT = "cyan", "green", "yellow", "red", "dim"

_LONGEST_LINE = 500


def plain(text: str, style: str = "") -> Text:
    """Widgets read a `str` as markup, so they are only ever given a `Text`."""
    return Text.assemble((inert(text).expandtabs(4), style))


def line(text: str, style: str = "") -> Text:
    """The start of a text of any length, on one line."""
    return plain(one_line(clipped(text, _LONGEST_LINE)), style)


def row(*cells: tuple[Text, int]) -> Text:
    """Cuts or pads each cell to its width."""
    for cell, width in cells:
        cell.truncate(max(width, 1), overflow="ellipsis", pad=True)
    return Text("  ").join(cell for cell, _ in cells)


def key_hints(**meanings: str) -> Text:
    hints = (Text.assemble((key, ACCENT), (f" {does}", FAINT)) for key, does in meanings.items())
    return Text("  ").join(hints)
