"""Prints. Text from servers and config files passes through here, and so stays text."""

import functools
import json
import os
import sys
lazy import termios
lazy from collections.abc import Sequence
lazy from datetime import date, datetime

from roost.display import clipped, one_line
from roost_protocol.errors import Code, RoostError
from roost_protocol.text import inert
lazy from roost_protocol import indenting

type Cell = str | tuple[str, str]

BOLD, DIM, RED, GREEN, YELLOW = "1", "2", "31", "32", "33"
_NARROWEST_CUT = 16
_USAGE_OR_CONFIG = (
    Code.CONFIG,
    Code.INVALID_PARAMS,
    Code.UNKNOWN_TOOL,
    Code.UNKNOWN_SERVER,
    Code.UNKNOWN_PROMPT,
    Code.UNKNOWN_RESOURCE,
    Code.UNKNOWN_SESSION,
)


def write_result(text: str) -> None:
    """Exact when piped, since a program may be reading it."""
    if sys.stdout.isatty():
        text = inert(text)
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    if text and not text.endswith("\n"):
        sys.stdout.buffer.write(b"\n")
    sys.stdout.buffer.flush()


def write_json(result: object) -> None:
    write_result(json.dumps(result, ensure_ascii=False, separators=(",", ":")))


def note(text: str) -> None:
    erase = "\r\x1b[K" if sys.stderr.isatty() else ""  # A progress line may be there.
    print(erase + inert(text), file=sys.stderr, flush=True)


def report_error(error: RoostError, *, as_json: bool) -> None:
    note(f"roost: {error.message}")
    if as_json:
        write_json({"error": error.to_wire()})


def exit_status(error: RoostError) -> int:
    return 2 if error.code in _USAGE_OR_CONFIG else 1


def show_approval_request(tool: str, arguments: object, *, choices: str) -> None:
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed earlier is not an answer.
    note(f"{tool} needs your approval to run with:")
    note(indenting.readable(arguments))
    print(f"Allow? {choices} ", end="", file=sys.stderr, flush=True)


def styled(text: str, style: str = "") -> str:
    return f"\x1b[{style}m{inert(text)}\x1b[0m" if style and _has_colour() else inert(text)


@functools.cache
def _has_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def clock(moment: str, *, exact: bool = False) -> str:
    """A time from the daemon as local time, with its date unless that is today."""
    local = datetime.fromisoformat(moment).astimezone()
    day = "" if local.date() == date.today() else f"{local.date()} "
    return day + local.time().isoformat("milliseconds" if exact else "seconds")


def print_records(
    records: Sequence[dict[str, Cell]], headings: list[str], spare: Sequence[str]
) -> None:
    """A table with headings, of which the `spare` ones give way on a narrow terminal."""
    rows = ([record[heading] for heading in headings] for record in records)
    spare_columns = [headings.index(heading) for heading in spare if heading in headings]
    print_table([[(heading, DIM) for heading in headings], *rows], spare_columns)


def print_table(rows: Sequence[Sequence[Cell]], spare: Sequence[int] = ()) -> None:
    """A cell is text, or text and a style.

    To fit a terminal, the last column is cut, and the `spare` ones are left out in that order.
    """
    cells = [[(cell, "") if isinstance(cell, str) else cell for cell in row] for row in rows]
    cells = [[(one_line(text), style) for text, style in row] for row in cells]
    lengths = ([len(text) for text, _ in column] for column in zip(*cells, strict=True))
    widths = dict(enumerate(map(max, lengths)))
    if sys.stdout.isatty() and (room := os.get_terminal_size().columns):
        _fit(widths, room, list(spare))
    last = max(widths)
    lines = []
    for row in cells:
        parts = [styled(row[at][0].ljust(widths[at]), row[at][1]) for at in widths if at != last]
        text, style = row[last]
        lines.append("  ".join([*parts, styled(clipped(text, widths[last]), style)]).rstrip())
    print("\n".join(lines))


def _fit(widths: dict[int, int], room: int, spare: list[int]) -> None:
    last = max(widths)
    excess = sum(widths.values()) + 2 * (len(widths) - 1) - room
    cut = max(min(excess, widths[last] - _NARROWEST_CUT), 0)
    if excess > cut and spare:
        del widths[spare[0]]
        _fit(widths, room, spare[1:])
    else:
        widths[last] -= cut


def agrees(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty() or not answer:
        print(file=sys.stderr)
    return answer.strip().lower() in ("y", "yes")
