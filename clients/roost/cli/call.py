"""`roost call`: calls one tool, and prints or saves its result."""

import sys
from argparse import Namespace

from roost import arguments
from roost.cli import grammar
from roost.cli.output import write_json, write_result
from roost.cli.requester import Requester, read_pairs
from roost.cli.shared import usage_error
from roost.exchange import Json, is_unicode
from roost.results import read_result, result_text
lazy from roost.cli.saving import save
lazy from roost.cli.tools import print_tool


def run(options: Namespace) -> int:
    if options.tool is None:
        if not options.help:
            raise usage_error("Name the TOOL to call. `roost tools` lists them.")
        grammar.command_parser("call").print_help()
        return 0
    if not all(map(is_unicode, [options.tool, options.args or ""])):
        raise usage_error("An argument is not valid UTF-8, and JSON cannot carry it.")
    if options.help:
        return _describe(options)
    pairs = read_pairs(options.tool, options.pairs, may_read_stdin=options.args != "-")
    given = _json_arguments(options.args)

    with Requester(options, options.tool) as session:
        tool = session.request("tools.describe", name=options.tool, loose=True, to_call=True)
        if pairs:
            given |= arguments.from_pairs(pairs, tool["inputSchema"])
        encoded = session.request_json(
            "tools.call", name=tool["name"], arguments=given, timeout_seconds=options.timeout
        )

    result = read_result(encoded)
    has_failed = result.get("isError") is True
    if options.output and not has_failed:
        return save(result, encoded, options)
    write_result(encoded.decode() if options.json else result_text(result))
    return int(has_failed)


def _describe(options: Namespace) -> int:
    with Requester(options, options.tool) as session:
        tool = session.request("tools.describe", name=options.tool, loose=True)
    (write_json if options.json else print_tool)(tool)
    return 0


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
