"""Plain `roost` and `roost top`, which open the TUI, and `roost -p`, which runs one agent turn."""

import asyncio
import os
import select
import sys
from argparse import Namespace

from roost.cli.output import note
from roost.cli.shared import session_options, trust_if_asked, usage_error
from roost_protocol.records import AgentSettings
lazy from roost.cli import turn
lazy from roost.tui.app import RoostApp, TopApp


def run(options: Namespace) -> int:
    flags = AgentSettings(options.model, options.base_url, options.max_steps)
    return _open_tui(options, flags) if options.prompt is None else _run_turn(options, flags)


def top(options: Namespace) -> int:
    if options.json or not _has_terminal():
        raise usage_error(
            "The dashboard needs a terminal, and has no JSON. Use `roost status --all` and "
            "`roost history -f`."
        )
    trust_if_asked(options)
    app = TopApp(session_options(options))
    app.run()
    return app.return_code or 0


def _has_terminal() -> bool:
    # Textual draws on stderr.
    return all(map(os.isatty, (0, 1, 2))) and os.environ.get("TERM") != "dumb"


def _open_tui(options: Namespace, flags: AgentSettings) -> int:
    if options.json:
        raise usage_error("--json goes with -p PROMPT or a command. See `roost --help`.")
    trust_if_asked(options)
    if not _has_terminal():
        if options.trust:
            return 0
        raise usage_error(
            "The TUI needs a terminal. Without one, use `roost -p PROMPT`, or a command such as "
            "`roost status`. See `roost --help`."
        )
    app = RoostApp(session_options(options), flags)
    app.run()
    return app.return_code or 0


def _run_turn(options: Namespace, flags: AgentSettings) -> int:
    parts = (os.fsencode(options.prompt), _piped_input())
    prompt = b"\n\n".join(part for part in parts if part.strip()).decode(errors="replace")
    if not prompt:
        raise usage_error("The prompt is empty. Give one after -p, or pipe one in.")
    trust_if_asked(options)
    return asyncio.run(turn.run(prompt, session_options(options), flags, as_json=options.json))


def _piped_input() -> bytes:
    if sys.stdin is None or sys.stdin.isatty():
        return b""
    if not select.select([sys.stdin], [], [], 2)[0]:
        note("Waiting for stdin, which is added to the prompt. To skip it: </dev/null")
    return sys.stdin.buffer.read()
