"""Parses the command line, runs the command, and turns its outcome into an exit status."""

import gc
import io
import os
import sys
from importlib import import_module
from types import SimpleNamespace
lazy from argparse import Namespace

from roost.cli.output import exit_status, report_error
from roost_protocol.errors import RoostError
from roost_protocol.text import did_you_mean
lazy from roost.cli import grammar

_BRIEF = ("call:run", "tools:run")
_HINTS = {
    "add": " Put `--` before the server's command.",
    "call": " Write a tool's arguments as key=value.",
}


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # It is None if it was closed.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    handler, options = _parse(sys.argv[1:])
    if handler in _BRIEF:
        gc.disable()  # Decoding a large answer makes many objects and no garbage.
    module, _, function = handler.partition(":")
    try:
        status = getattr(import_module(f"roost.cli.{module}"), function)(options)
        sys.stdout.flush()
    except RoostError as error:
        report_error(error, as_json=getattr(options, "json", False))
        status = exit_status(error)
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:  # As in `roost tools | head`.
        os._exit(141)
    gc.freeze()  # Spares the collection at exit.
    sys.exit(status)


def _parse(words: list[str]) -> tuple[str, Namespace | SimpleNamespace]:
    if words[:1] == ["__complete"]:
        return "completion:complete", SimpleNamespace(words=words[1:])
    if words[:1] == ["__resume"]:
        return "gateway:resume", SimpleNamespace(words=words[1:])
    # Agents start many of these at once, and some wait only a second. There is nothing to parse.
    if words[:1] == ["mcp"] and len(words) <= 2 and not words[-1].startswith("-"):
        server = words[1] if words[1:] else None
        return "gateway:run", SimpleNamespace(server=server, search=False, trust=False)
    if words and words[0] in grammar.COMMANDS:
        name, *words = words
        # What follows `--` is a server's command line, with options of its own.
        split = words.index("--") if name == "add" and "--" in words else len(words)
        parser = grammar.command_parser(name)
        options, unknown = parser.parse_known_intermixed_args(words[:split])
        if unknown:
            parser.error(f"unrecognized arguments: {' '.join(unknown)}.{_HINTS.get(name, '')}")
        options.command_line = words[split + 1 :]
        return grammar.handler_of(name, options), options

    if words[:1] == ["help"]:
        return _parse([*words[1:2], "--help"])

    parser = grammar.main_parser()
    options, unknown = parser.parse_known_args(words)
    if unknown and unknown[0] in grammar.COMMANDS:
        parser.error(f"options follow the command: roost {unknown[0]} [options]")
    if unknown:
        hint = _HINTS.get(unknown[0]) or did_you_mean(unknown[0], grammar.COMMANDS)
        hint = hint or " See `roost --help`."
        parser.error(f"unknown command or option '{unknown[0]}'.{hint}")
    return "interactive:run", options
