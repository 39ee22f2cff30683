"""`roost call`."""

from __future__ import annotations

import sys
from argparse import Namespace

from roost import arguments
from roost.cli.output import show_approval_request, write_result
from roost.cli.progress import Progress
from roost.cli.shared import open_session, print_notes, usage_error
from roost.client import Client
from roost.exchange import is_unicode
from roost.results import read_result, result_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from roost.exchange import Json

_DECISIONS = {"y": "once", "yes": "once"}


def run(options: Namespace) -> int:
    if not all(map(is_unicode, [options.tool, options.args or "", *options.pairs])):
        raise usage_error("An argument is not valid UTF-8, and JSON cannot carry it.")
    given = _json_arguments(options.args)
    pairs = list(map(_split_pair, options.pairs))

    def on_event(event: Json) -> None:
        print_notes(event)
        if event["type"] == "ToolUpdate":
            total = f"/{event['total']:g}" if event["total"] else ""
            progress.report(
                f"{options.tool}: {event['progress']:g}{total} {event['message'] or ''}"
            )
        elif event["type"] == "ApprovalRequested":
            progress.pause()
            client.notify("approval.answer", approval_id=event["approval_id"], decision=_ask(event))
            progress.resume()

    with Progress() as progress, Client(on_event=on_event) as client:
        can_ask = options.args != "-" and sys.stdin.isatty() and sys.stderr.isatty()
        session = open_session(client, options, approvals=can_ask, events=["Info", "ToolUpdate"])
        progress.label = f"Waiting for {options.tool}"
        if pairs:
            schema = session.request("tools.describe", name=options.tool)["inputSchema"]
            given |= arguments.from_pairs(pairs, schema)
        encoded = session.request_json(
            "tools.call", name=options.tool, arguments=given, timeout_seconds=options.timeout
        )

    result = read_result(encoded)
    write_result(encoded.decode() if options.json else result_text(result))
    return 1 if result.get("isError") is True else 0


def _json_arguments(text: str | None) -> Json:
    if text is None:
        return {}
    try:
        parsed = arguments.parse_json(sys.stdin.buffer.read() if text == "-" else text)
    except ValueError as error:
        raise usage_error(f"--args is not valid JSON: {error}.") from None
    if not isinstance(parsed, dict):
        raise usage_error('--args must be a JSON object, such as \'{"path": "notes.txt"}\'.')
    return parsed


def _split_pair(word: str) -> tuple[str, str]:
    name, equals, value = word.partition("=")
    if not name or not equals or name.startswith("{"):
        raise usage_error(f"'{word}' is not key=value. For JSON, use --args.")
    return name, value


def _ask(event: Json) -> str:
    show_approval_request(event["tool"], event["arguments"], choices="[y/N]")
    return _DECISIONS.get(sys.stdin.readline().strip().lower(), "deny")
