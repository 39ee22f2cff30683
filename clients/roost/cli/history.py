"""`roost history`."""

from argparse import Namespace

from roost.cli.output import (
    BOLD,
    DIM,
    GREEN,
    RED,
    Cell,
    clock,
    note,
    print_records,
    styled,
    write_json,
)
from roost.cli.shared import project_if_asked
from roost.client import Client
from roost.display import one_line, short_path
from roost.exchange import Json

_SPARE_COLUMNS = ("SENT", "RECEIVED", "PROJECT", "AGENT")
_PAGE = 10_000


def run(options: Namespace) -> int:
    with Client() as client:
        filters = {name: vars(options)[name] for name in ("agent", "server", "tool", "since")}
        filters |= {"status": options.status, "project": project_if_asked(client, options)}
        if options.stats:
            found = client.request("history.stats", **filters)
            rows = list(map(_tool_cells, found["tools"]))
        else:
            found = client.request("history.list", **filters, limit=options.lines)
            rows = list(map(_call_cells, found["calls"]))
        for text in found["notes"]:
            note(text)
        while options.follow:
            for call in found["calls"]:
                (write_json if options.json else _print_call)(call)
            after = found["cursor"]
            found = client.request("history.list", **filters, after=after, limit=_PAGE, wait=True)
    if options.json:
        write_json(found)
    elif rows:
        print_records(rows, list(rows[0]), _SPARE_COLUMNS)
    elif any(filters.values()):
        note("No recorded call fits the filters.")
    else:
        note('No call is recorded: none has been made, or the settings say "history": false.')
    return 0


def _call_cells(call: Json) -> dict[str, Cell]:
    return {
        "TIME": (clock(call["time"]), DIM),
        "AGENT": call["agent"] or "-",
        "PROJECT": short_path(call["project"]),
        "SERVER": call["server"] or "-",
        "TOOL": (call["tool"] or call["method"], BOLD),
        "STATUS": (call["status"], GREEN if call["status"] == "ok" else RED),
        "TOOK": _milliseconds(call["duration_ms"]),
        "SENT": _bytes(call["request_bytes"]),
        "RECEIVED": _bytes(call["result_bytes"]),
    }


def _tool_cells(tool: Json) -> dict[str, Cell]:
    return {
        "SERVER": tool["server"] or "-",
        "TOOL": (tool["tool"] or "(resources)", BOLD),
        "CALLS": str(tool["calls"]),
        "ERRORS": (str(tool["errors"]), RED if tool["errors"] else ""),
        "MEAN": _milliseconds(tool["mean_ms"]),
        "LONGEST": _milliseconds(tool["longest_ms"]),
        "RECEIVED": _bytes(tool["result_bytes"]),
    }


def _print_call(call: Json) -> None:
    cells = ((cell, "") if isinstance(cell, str) else cell for cell in _call_cells(call).values())
    print(*(styled(one_line(text), style) for text, style in cells), sep="  ", flush=True)


def _milliseconds(amount: float) -> str:
    return f"{amount:.1f} ms" if amount < 1000 else f"{amount / 1000:.1f} s"


def _bytes(amount: int) -> str:
    for unit, length in (("MiB", 2**20), ("KiB", 2**10)):
        if amount >= length:
            return f"{amount / length:.1f} {unit}"
    return f"{amount} B"
