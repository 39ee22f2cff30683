"""`roost status`, `logs` and `restart`."""

from __future__ import annotations

import json
from argparse import Namespace

from roost.cli.output import BOLD, DIM, GREEN, RED, YELLOW, note, print_table, styled, write_json
from roost.cli.progress import Progress
from roost.cli.shared import open_session, print_notes
from roost.client import Client
from roost.display import target_of
from roost.exchange import connection_lost
from roost_protocol.text import count, duration, size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from roost.exchange import Json

_HEADINGS = "SERVER STATE TOOLS PROTOCOL PID UPTIME RESTARTS SESSIONS MEMORY TARGET"
_SPARE_COLUMNS = ("TARGET", "SESSIONS", "RESTARTS", "UPTIME", "PID")
_COLOURS = {"connected": GREEN, "connecting": YELLOW, "failed": RED}


def status(options: Namespace) -> int:
    with Client() as client:
        listing = open_session(client, options, events=[]).request("servers.list")
    if options.json:
        write_json(listing)
    elif listing["servers"]:
        headings = _HEADINGS.split()
        rows = [[(heading, DIM) for heading in headings], *map(_row, listing["servers"])]
        print_table(rows, spare=[headings.index(heading) for heading in _SPARE_COLUMNS])
        for server in listing["servers"]:
            if server["error"]:
                print(f"\n{styled(server['name'], RED)}: {styled(server['error'])}", flush=True)
    elif not listing["notes"]:
        note("No server is configured. Add one: roost add NAME -- COMMAND [ARG ...]")
    for text in listing["notes"]:
        note(text)
    return 0


def _row(server: Json) -> Sequence[str | tuple[str, str]]:
    state = "needs trust" if server["needs_trust"] else server["state"]
    uptime, memory = server["uptime_seconds"], server["memory_bytes"]
    return [
        (server["name"], BOLD),
        (state, _COLOURS.get(server["state"], DIM)),
        str(server["tool_count"]),
        f"{server['protocol']} ({server['era']})" if server["protocol"] else "-",
        str(server["pid"] or "-"),
        "-" if uptime is None else duration(uptime),
        str(server["restarts"]),
        str(server["sessions"]),
        "-" if memory is None else size(memory),
        target_of(server),
    ]


def logs(options: Namespace) -> int:
    def print_line(line: str) -> None:
        print(styled(json.dumps({"line": line}) if options.json else line), flush=True)

    def on_event(event: Json) -> None:
        print_notes(event)
        if event["type"] == "ServerLog":
            print_line(event["line"])

    with Client(on_event=on_event) as client:
        session = open_session(client, options)
        lines = session.request("servers.logs", name=options.server, follow=options.follow)["lines"]
        if options.json and not options.follow:
            write_json({"lines": lines})
            return 0
        for line in lines:
            print_line(line)
        if not options.follow:
            if not lines:
                note(f"Server '{options.server}' has written nothing, or has not been started.")
            return 0
        while client.receive():
            pass
    raise connection_lost()


def restart(options: Namespace) -> int:
    with Progress() as progress, Client(on_event=print_notes) as client:
        progress.label = f"Restarting {options.server}"
        server = open_session(client, options).request("servers.restart", name=options.server)
    if options.json:
        write_json(server)
    else:
        print(styled(f"Restarted {server['name']}: {count(server['tool_count'], 'tool')}."))
    return 0
