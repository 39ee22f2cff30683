"""`roost status`."""

from argparse import Namespace

from roost.cli.output import (
    BOLD,
    DIM,
    GREEN,
    RED,
    YELLOW,
    Cell,
    note,
    print_records,
    styled,
    write_json,
)
from roost.cli.shared import open_session, trust_if_asked
from roost.client import Client
from roost.display import short_path, target_of
from roost.exchange import Json
from roost_protocol.text import count, duration, size
lazy from roost.cli.setup import suggest_setup

_HERE = "SERVER STATE TOOLS PROTOCOL PID UPTIME RESTARTS MEMORY SESSIONS TARGET"
_EVERYWHERE = "SERVER STATE PID UPTIME CALLS MEMORY PROJECT SESSIONS"
_SPARE_COLUMNS = ("TARGET", "RESTARTS", "UPTIME", "PROTOCOL", "CALLS")
_COLOURS = {"connected": GREEN, "connecting": YELLOW, "failed": RED}


def run(options: Namespace) -> int:
    with Client() as client:
        (_show_daemon if options.all else _show_project)(client, options)
    return 0


def _show_project(client: Client, options: Namespace) -> None:
    session = open_session(client, options, events=[])
    listing = session.request("servers.list", used_by=options.session)
    rows = [row for server in listing["servers"] for row in _rows_of(server)] + listing["others"]
    if options.json:
        write_json(listing)
    elif rows:
        _print(rows, _HERE)
    elif not listing["notes"]:
        note("No server is configured. Add one: roost add NAME -- COMMAND [ARG ...]")
    for text in listing["notes"]:
        note(text)
    if not rows and not options.json:
        suggest_setup(client)


def _show_daemon(client: Client, options: Namespace) -> None:
    trust_if_asked(options)
    overview = client.request("daemon.overview")
    rows = overview["servers"] = [
        each
        for each in overview["servers"]
        if each["state"] != "idle" and options.session in (None, *each["sessions"])
    ]
    if options.json:
        write_json(overview)
    elif rows:
        _print(sorted(rows, key=lambda row: (row["project"] or "", row["name"])), _EVERYWHERE)
        memory = sum(row["memory_bytes"] or 0 for row in rows)
        note(f"{count(len(rows), 'server')}, {size(memory)} in all.")
    else:
        note("No server is running.")


def _rows_of(server: Json) -> list[Json]:
    """A row for each copy. The entry has one of its own if it has none, or cannot start now."""
    rows = [server | c if c["source"] == server["source"] else c for c in server["copies"]]
    if len(rows) == 1 and "url" in rows[0]:
        rows[0]["tool_count"] = server["tool_count"]  # That is after the session's filters.
    is_shown = any(
        (row["state"], row["error"]) == (server["state"], server["error"]) for row in rows
    )
    return rows if is_shown else [server | {"sessions": [], "agents": []}, *rows]


def _print(rows: list[Json], headings: str) -> None:
    print_records(list(map(_cells, rows)), headings.split(), _SPARE_COLUMNS)
    for name, trouble in dict.fromkeys((row["name"], _trouble(row)) for row in rows):
        if trouble:
            print(f"\n{styled(name, RED)}: {styled(trouble)}", flush=True)


def _trouble(row: Json) -> str:
    error, login = row["error"] or "", f"roost login {row['name']}"
    return f"{error} Run `{login}`.".strip() if row["needs_login"] and login not in error else error


def _cells(row: Json) -> dict[str, Cell]:
    need = "trust" if row.get("needs_trust") else "login" if row["needs_login"] else None
    uptime, memory = row["uptime_seconds"], row["memory_bytes"]
    users = zip(row["agents"], row["sessions"], strict=True)
    unused = "spare" if row.get("role") == "spare" and row["state"] == "connected" else "-"
    return {
        "SERVER": (row["name"], BOLD),
        "STATE": (f"needs {need}" if need else row["state"], _COLOURS.get(row["state"], DIM)),
        "TOOLS": str(row["tool_count"]),
        "PROTOCOL": row["protocol"] or "-",
        "PID": str(row["pid"] or "-"),
        "UPTIME": "-" if uptime is None else duration(uptime),
        "RESTARTS": str(row["restarts"]),
        "CALLS": str(row.get("calls", 0)),
        "MEMORY": "-" if memory is None else size(memory),
        "PROJECT": short_path(row.get("project") or "(all)"),
        "SESSIONS": ", ".join(f"{id_} {agent}".strip() for agent, id_ in users) or (unused, DIM),
        "TARGET": target_of(row) if "url" in row else (f"from {short_path(row['source'])}", DIM),
    }
