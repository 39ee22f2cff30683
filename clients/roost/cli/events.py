"""`roost events`."""

import json
from argparse import Namespace

from roost.cli.output import BOLD, DIM, clock, note, styled, write_result
from roost.cli.shared import trust_if_asked
from roost.client import Client
from roost.display import one_line
from roost.exchange import Json

_COMMON_FIELDS = ("type", "seq", "time", "session_id")


def run(options: Namespace) -> int:
    with Client(on_event=_print_json if options.json else _print_line) as client:
        trust_if_asked(options)
        subscribed = client.request(
            "events.subscribe",
            session_id=options.session,
            types=options.types.split(",") if options.types else None,
            since=0 if options.no_follow and options.since is None else options.since,
            instance=options.instance,
        )
        if subscribed["gap"]:
            note(f"Some events after {options.since or 0} are no longer kept.")
        if options.no_follow:
            client.request("daemon.info")  # Its reply comes after the replay.
            return 0
        note(f"Following the events of daemon instance {subscribed['instance']}. Ctrl-C stops.")
        return follow(client)


def follow(client: Client) -> int:
    """Takes events until the connection closes, and returns the exit status."""
    said_goodbye = False
    while message := client.receive():
        said_goodbye = message["params"]["type"] == "Goodbye"
    if not said_goodbye:
        note("roost: the daemon has gone, or this reader fell too far behind.")
    return 0 if said_goodbye else 1


def _print_json(event: Json) -> None:
    write_result(json.dumps(event, ensure_ascii=False))


def _print_line(event: Json) -> None:
    time = clock(event["time"], exact=True)
    if event["type"] == "ExtensionRefreshed":
        details = [f"{s['name']}={s['state']}({len(s['tools'])})" for s in event["mcp_servers"]]
    else:
        details = [
            f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}"
            for key, value in event.items()
            if key not in _COMMON_FIELDS and value is not None
        ]
    origin = styled(f"{time} {event['seq']} {event['session_id'] or '-':<4}", DIM)
    print(origin, styled(event["type"], BOLD), one_line(" ".join(details)), flush=True)
