"""Makes styled text. What a server, a model or a file wrote passes through here, and stays text."""

from collections.abc import Mapping

from rich.cells import cell_len
from rich.text import Text

from roost.display import clipped, one_line
from roost_protocol.text import inert

ACCENT, GOOD, WAITING, BAD, FAINT = "cyan", "green", "yellow", "red", "dim"


def plain(text: str, style: str = "") -> Text:
    """Text that is safe to show. Widgets are never given a `str`, which they read as markup."""
    return Text.assemble((spelt_out(text), style))


def spelt_out(text: str) -> str:
    return inert(text).expandtabs(4)


def width(text: str) -> int:
    return cell_len(spelt_out(text))


def line(text: str, style: str = "", longest: int = 500) -> Text:
    """The start of a text of any length, without its line breaks."""
    return plain(one_line(clipped(text, longest)), style)


def start_of(text: str, longest: int) -> Text:
    """The start of a text of any length, with its line breaks."""
    return plain(clipped(text, longest))


def row(*cells: tuple[Text, int]) -> Text:
    """Cuts or pads each cell to its width."""
    for cell, room in cells:
        cell.truncate(max(room, 1), overflow="ellipsis", pad=True)
    return Text("  ").join(cell for cell, _ in cells)


def key_table(meanings: Mapping[str, str]) -> Text:
    rows = (Text.assemble((f"{key:<12}", ACCENT), does) for key, does in meanings.items())
    return Text("\n").join(rows)


def key_hints(**meanings: str) -> Text:
    hints = (Text.assemble((key, ACCENT), (f" {does}", FAINT)) for key, does in meanings.items())
    return Text("  ").join(hints)
