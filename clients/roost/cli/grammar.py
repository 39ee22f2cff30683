"""The command line's grammar. Only the parser of the command in use is built."""

import argparse
from collections.abc import Callable
lazy from datetime import datetime, timedelta

from roost_protocol import __version__

Parser = argparse.ArgumentParser


class _Help(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, width=80)  # Finding the real width costs every command 2 ms.


class Command:
    """`handler` is "module:function" within `roost.cli`."""

    def __init__(self, handler: str, summary: str, *parts: Callable[[Parser], object]) -> None:
        self.handler = handler
        self.summary = summary
        self.parts = parts


def _positive(text: str) -> float:
    try:
        if 0 < (number := float(text)) <= 1e9:
            return number
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a positive number")


def _count(text: str) -> int:
    if text.isdecimal() and int(text):
        return int(text)
    raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")


def _port(text: str) -> int:
    if text.isdecimal() and int(text) < 2**16:
        return int(text)
    raise argparse.ArgumentTypeError(f"'{text}' is not a port. Put a server's name before --http")


def _whole(text: str) -> int:
    if text.isdecimal() and len(text) < 19:
        return int(text)
    raise argparse.ArgumentTypeError(f"'{text}' is not a whole number")


def _moment(text: str) -> str:
    """`90s`, `5m`, `2h` or `7d` ago, or a date and time, as the socket API wants it."""
    unit = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}.get(text[-1:])
    try:
        if unit:
            return (datetime.now().astimezone() - timedelta(**{unit: float(text[:-1])})).isoformat()
        return datetime.fromisoformat(text).astimezone().isoformat()
    except ValueError, OverflowError:
        message = f"'{text}' is neither an age such as 10m, 2h or 7d, nor a date such as 2027-01-31"
        raise argparse.ArgumentTypeError(message) from None


def _trusting(parser: Parser) -> None:
    parser.add_argument("--trust", action="store_true", help="first trust this project")


def _config(parser: Parser) -> None:
    parser.add_argument("--config", metavar="FILE", help="use the servers of this file alone")
    _trusting(parser)


def _filters(parser: Parser) -> None:
    parser.add_argument("--naming", choices=("qualified", "flat"), help="the style of tool names")
    for flag, meaning in (
        ("--tools", "offer only these tools (names or globs, comma-separated or repeated)"),
        ("--include-tools", "add these to --tools"),
        ("--exclude-tools", "never offer these"),
    ):
        parser.add_argument(flag, action="append", metavar="GLOBS", help=meaning)


def _json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def _session(parser: Parser) -> None:
    _json(parser)
    _config(parser)
    _filters(parser)


def _server(parser: Parser) -> None:
    parser.add_argument("server", metavar="SERVER")


def _tools(parser: Parser) -> None:
    parser.add_argument("glob", nargs="?", metavar="GLOB", help="a tool, a server or a pattern")
    parser.add_argument("--search", metavar="TEXT", help="find tools by what they do, best first")
    parser.add_argument("--limit", type=_count, default=10, help="most results of --search")


def _any_server(parser: Parser) -> None:
    parser.add_argument("server", nargs="?", metavar="SERVER")


def _copy(parser: Parser) -> None:
    parser.add_argument("--session", metavar="ID", help="only the copy that this session uses")


def _status(parser: Parser) -> None:
    parser.add_argument("-a", "--all", action="store_true", help="what runs in every project")


def _restart(parser: Parser) -> None:
    parser.add_argument(
        "-a", "--all", action="store_true", help="also sound copies, if some failed"
    )


def _pairs(parser: Parser) -> None:
    parser.add_argument(
        "pairs", nargs="*", default=[], metavar="key=value", help="key@=FILE reads a file"
    )


def _timeout(parser: Parser) -> None:
    parser.add_argument("--timeout", type=_positive, metavar="SECONDS", help="default: 600")


def _output(parser: Parser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help="save the binary part, or the text")


def _call(parser: Parser) -> None:
    parser.usage = "roost call TOOL [key=value ...] [options]"
    parser.add_argument("tool", nargs="?", metavar="TOOL", help="server.tool, or any clear name")
    parser.add_argument("-h", "--help", action="store_true", help="show this, or describe TOOL")
    parser.add_argument("--args", metavar="JSON", help="the arguments as an object; - for stdin")


def _read(parser: Parser) -> None:
    parser.add_argument("uri", metavar="URI")
    parser.add_argument("--server", metavar="SERVER", help="ask this server, and start no other")


def _prompt(parser: Parser) -> None:
    parser.add_argument("name", metavar="PROMPT", help="server.prompt, or any clear name")


def _events(parser: Parser) -> None:
    parser.add_argument("--types", metavar="TYPES", help="only these, comma-separated")
    parser.add_argument("--session", metavar="ID", help="only this session's")
    parser.add_argument("--since", type=_whole, metavar="SEQ", help="first replay those after SEQ")
    parser.add_argument("--instance", metavar="ID", help="the daemon instance that SEQ is from")
    parser.add_argument("--no-follow", action="store_true", help="replay, and end at the present")


def _logs(parser: Parser) -> None:
    parser.add_argument("-f", "--follow", action="store_true", help="keep printing new lines")
    parser.add_argument("-n", "--lines", type=_whole, metavar="N", help="only the last N lines")
    parser.add_argument("-t", "--times", action="store_true", help="print times into a pipe too")


def _here(parser: Parser) -> None:
    parser.add_argument("--here", action="store_true", help="only in this project")


def _history(parser: Parser) -> None:
    parser.add_argument("--agent", metavar="GLOB", help="only this agent's calls")
    parser.add_argument("--tool", metavar="GLOB", help="only this tool, by its own name")
    outcomes = ("ok", "error", "failed", "timeout", "cancelled", "denied")
    parser.add_argument("--status", action="append", choices=outcomes, help="may be repeated")
    parser.add_argument("--since", type=_moment, metavar="WHEN", help="10m, 2h, 7d or a date")
    parser.add_argument("-n", "--lines", type=_count, default=50, metavar="N", help="default: 50")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("-f", "--follow", action="store_true", help="keep printing new calls")
    choice.add_argument("--stats", action="store_true", help="sum the calls up by tool")


def _add(parser: Parser) -> None:
    parser.usage = "roost add [options] SERVER (-- COMMAND [ARG ...] | URL)"
    parser.add_argument("words", nargs="*", default=[], help=argparse.SUPPRESS)
    parser.add_argument("--url", help="an HTTP server")
    for flags, form, meaning in (
        (("-e", "--env"), "NAME=VALUE", "a variable for the command; may hold '${VAR}'"),
        (("-H", "--header"), "'NAME: VALUE'", "a header for the URL; may hold '${VAR}'"),
    ):
        parser.add_argument(*flags, action="append", default=[], metavar=form, help=meaning)
    parser.add_argument("--cwd", metavar="FOLDER", help="where it runs (default: the project)")
    for flag, choices, meaning in (
        ("--share", ("auto", "project", "global", "session"), "who shares one copy"),
        ("--lifecycle", ("eager", "lazy", "keep-alive"), "when it runs"),
    ):
        parser.add_argument(flag, choices=choices, help=f"{meaning} (default: {choices[0]})")
    parser.add_argument("--project", action="store_true", help="write to the project's .mcp.json")
    parser.add_argument("--replace", action="store_true", help="replace an entry of that name")


def _trust(parser: Parser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--show", action="store_true", help="only show; trust nothing")
    choice.add_argument("--revoke", action="store_true", help="stop trusting this project")
    choice.add_argument(
        "-y", "--yes", "--trust", action="store_true", dest="trust", help="trust without asking"
    )


def _gateway(parser: Parser) -> None:
    parser.add_argument("server", nargs="?", metavar="SERVER", help="be that one server")
    parser.add_argument("--search", action="store_true", help="offer a tool search, not every tool")
    parser.add_argument(
        "--http", nargs="?", const=0, type=_port, metavar="PORT", help="serve HTTP on loopback"
    )


def _logout(parser: Parser) -> None:
    parser.add_argument("-a", "--all", action="store_true", help="every login of that name")


def _login(parser: Parser) -> None:
    parser.add_argument(
        "--no-browser", action="store_true", help="print the address, and take a pasted redirect"
    )


def _setup(parser: Parser) -> None:
    parser.add_argument("agents", nargs="*", default=[], metavar="AGENT", help="default: all")
    for flag, meaning in (
        ("--yes", "do not ask"),
        ("--dry-run", "show the plan, and change nothing"),
        ("--everywhere", "also give each agent the servers that it lacks"),
        ("--undo", "put the agents' entries back"),
    ):
        parser.add_argument(flag, action="store_true", help=meaning)


def _action(*choices: str) -> Callable[[Parser], object]:
    return lambda parser: parser.add_argument("action", choices=choices, metavar="|".join(choices))


COMMANDS = {
    "setup": Command("setup:run", "move your agents' servers behind Roost", _setup, _json),
    "status": Command("status:run", "show the servers and their state", _status, _copy, _session),
    "top": Command("interactive:top", "open the dashboard", _session),
    "tools": Command("tools:run", "list, show or search tools", _tools, _session),
    "call": Command("call:run", "call a tool", _call, _pairs, _timeout, _output, _session),
    "resources": Command("resources:list_resources", "list resources", _any_server, _session),
    "read": Command("resources:read", "read a resource", _read, _timeout, _output, _session),
    "prompts": Command("resources:list_prompts", "list prompts", _any_server, _session),
    "prompt": Command("resources:get_prompt", "get a prompt", _prompt, _pairs, _timeout, _session),
    "mcp": Command(
        "gateway:run", "serve one server, or all, to an agent", _gateway, _config, _filters
    ),
    "events": Command("events:run", "follow the event stream", _events, _json, _config),
    "history": Command("history:run", "show finished calls", _any_server, _history, _here, _json),
    "trace": Command("trace:run", "show messages to and from servers", _any_server, _here, _json),
    "logs": Command("servers:logs", "show a server's stderr", _server, _logs, _copy, _session),
    "restart": Command("servers:restart", "restart a server", _server, _restart, _copy, _session),
    "stop": Command("servers:stop", "stop a server", _any_server, _copy, _session),
    "add": Command("config:add", "add a server to the config", _server, _add, _json, _config),
    "remove": Command("config:remove", "remove a server from its file", _server, _json, _config),
    "enable": Command("config:enable", "switch a server on", _server, _json, _config),
    "disable": Command("config:disable", "switch a server off", _server, _json, _config),
    "trust": Command("config:trust", "show and trust the project", _trust, _json),
    "login": Command("logins:login", "log in to a server", _server, _login, _json, _config),
    "logout": Command(
        "logins:logout", "revoke and forget a login", _server, _logout, _json, _config
    ),
    "doctor": Command("doctor:run", "check the install and the config", _json, _config),
    "daemon": Command(
        "daemon:run", "show or stop the daemon", _action("status", "stop"), _json, _trusting
    ),
    "service": Command(
        "service:run", "set up the systemd units", _action("install", "uninstall"), _trusting
    ),
    "completion": Command(
        "completion:run", "print a shell's completion script", _action("bash", "zsh", "fish")
    ),
}


def handler_of(name: str, options: argparse.Namespace) -> str:
    if name == "mcp" and options.http is not None:
        return "gateway_http:run"
    return COMMANDS[name].handler


def command_parser(name: str) -> Parser:
    command = COMMANDS[name]
    description = f"{command.summary[0].upper()}{command.summary[1:]}."
    parser = Parser(
        f"roost {name}",
        description=description,
        formatter_class=_Help,
        allow_abbrev=False,
        add_help=name != "call",
    )
    for part in command.parts:
        part(parser)
    return parser


def main_parser() -> Parser:
    listing = "\n".join(f"  {name:<12}{command.summary}" for name, command in COMMANDS.items())
    parser = Parser(
        "roost",
        usage="roost COMMAND [options]\n       roost [-p PROMPT] [options]",
        description="Warm, shared MCP servers that never leak. With no command, opens the TUI."
        f"\n\ncommands:\n{listing}",
        formatter_class=_Help,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"roost {__version__}")
    parser.add_argument("-p", "--prompt", help="run one agent turn and print the answer")
    parser.add_argument("--model", metavar="NAME", help="the agent's model")
    parser.add_argument("--base-url", metavar="URL", help="its OpenAI-compatible endpoint")
    parser.add_argument("--max-steps", type=int, metavar="N", help="most model requests a turn")
    _session(parser)
    return parser
