"""`roost logs`, `restart` and `stop`. Each covers every copy of a server in the project."""

import sys
from argparse import Namespace

from roost.cli.output import DIM, YELLOW, clock, note, styled, write_json
from roost.cli.progress import Progress
from roost.cli.shared import open_session, print_notes, usage_error
from roost.client import Client
from roost.exchange import Json, connection_lost
from roost_protocol.text import count

_LOG_FIELDS = ("line", "time", "copy_id", "is_mark")


def logs(options: Namespace) -> int:
    def on_event(event: Json) -> None:
        if event["type"] == "ServerLog":
            _print_entry(event, options)

    with Client(on_event=on_event) as client:
        log = open_session(client, options, events=[]).request(
            "servers.logs", **_target(options), follow=options.follow, last=options.lines
        )
        if options.json and not options.follow:
            write_json(log)
            return 0
        for entry in log["entries"]:
            _print_entry(entry, options)
        if not options.follow:
            if not log["entries"] and options.lines != 0:
                note(f"Server '{options.server}' has written nothing, or has not been started.")
            return 0
        while client.receive():
            pass
    raise connection_lost()


def _print_entry(entry: Json, options: Namespace) -> None:
    """A pipe gets the server's own lines alone, unless times are asked for."""
    line = f"--- {entry['line']} ---" if entry["is_mark"] else entry["line"]
    if options.json:
        write_json({field: entry[field] for field in _LOG_FIELDS})
    elif options.times or sys.stdout.isatty():
        origin = styled(f"{clock(entry['time'])} {entry['copy_id']}", DIM)
        print(origin, styled(line, YELLOW if entry["is_mark"] else ""), flush=True)
    elif entry["is_mark"]:
        note(line)
    else:
        print(styled(line), flush=True)


def restart(options: Namespace) -> int:
    with Progress() as progress, Client(on_event=print_notes) as client:
        progress.label = f"Restarting {options.server}"
        session = open_session(client, options)
        server = session.request("servers.restart", **_target(options), all=options.all)
        listing = session.request("servers.list", used_by=options.session)
    copies = listing["others"] + [copy for each in listing["servers"] for copy in each["copies"]]
    if sum(copy["name"] == options.server for copy in copies) > len(server["copies"]):
        note("Copies that were sound keep running. To restart them too, add --all.")
    if options.json:
        write_json(server)
    else:
        which = _copies(server["name"], server["copies"])
        tools = f": {count(server['tool_count'], 'tool')}" if server["tool_count"] else ""
        print(styled(f"Restarted {which}{tools}."))
    return 0


def stop(options: Namespace) -> int:
    if options.server is None:
        raise usage_error("Name the server to stop. Did you mean 'daemon stop'?")
    with Progress() as progress, Client() as client:
        progress.label = f"Stopping {options.server}"
        session = open_session(client, options, events=[])
        result = session.request("servers.stop", **_target(options))
    if options.json:
        write_json(result)
    elif result["stopped"]:
        which = _copies(options.server, result["stopped"])
        print(styled(f"Stopped {which}. It starts again when it is needed."))
    else:
        note(f"Server '{options.server}' is not running in this project.")
    return 0


def _target(options: Namespace) -> Json:
    return {"name": options.server, "used_by": options.session}


def _copies(name: str, copies: list[Json]) -> str:
    return f"{name} ({len(copies)} copies)" if len(copies) > 1 else name
