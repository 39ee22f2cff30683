"""`roost trace`."""

from argparse import Namespace

from roost.cli.events import follow
from roost.cli.output import BOLD, DIM, GREEN, YELLOW, clock, note, styled, write_json
from roost.cli.shared import project_if_asked
from roost.client import Client
from roost.exchange import Json
from roost_protocol.text import did_you_mean

_ARROWS = {"to": ("<-", YELLOW), "from": ("->", GREEN)}


def run(options: Namespace) -> int:
    def on_event(event: Json) -> None:
        if event["type"] == "Trace":
            (write_json if options.json else _print_message)(event)

    with Client(on_event=on_event) as client:
        name, project = options.server, project_if_asked(client, options)
        running = [each["name"] for each in client.request("daemon.overview")["servers"]]
        client.request("trace.start", server=name, project=project)
        which = f"'{name}'" if name else "all servers"
        hint = f" It is not running yet.{did_you_mean(name, running)}" if name else ""
        note(f"Tracing {which}.{'' if name in running else hint} Ctrl-C stops.")
        return follow(client)


def _print_message(event: Json) -> None:
    """`time <- …` went to the server, and `time -> …` came from it."""
    text = event["text"].replace("\n", " ")
    end = f" … ({event['size']} bytes in all)" if event["is_cut"] else ""
    origin = styled(f"{clock(event['time'], exact=True)} {event['copy_id']}", DIM)
    arrow = styled(*_ARROWS[event["direction"]])
    print(origin, styled(event["server"], BOLD), arrow, styled(text + end), flush=True)
