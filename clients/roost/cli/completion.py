"""`roost completion SHELL`. Each script asks `roost __complete WORD...` for the candidates.

That prints whole words, one a line. Where a path may be meant instead, it exits with `_PATH`.
"""

import argparse
import re
from collections.abc import Iterable
from itertools import pairwise

from roost import arguments
from roost.cli import grammar
from roost.cli.shared import one_shot
from roost.client import Client
from roost.exchange import Json
from roost_protocol.errors import RoostError
from roost_protocol.schemas import properties

_PATH = 3
_SCRIPTS = {
    # Bash breaks words at `=` and `:`, and replaces only what follows the last of them.
    "bash": f"""\
_roost() {{
    local words found word kept= breaks=${{COMP_WORDBREAKS//[^=:]}}
    read -a words <<< "${{COMP_LINE:0:COMP_POINT}}x"
    words[-1]=${{words[-1]%x}}
    COMPREPLY=()
    found=$(roost __complete "${{words[@]:1}}")
    (( $? == {_PATH} )) && compopt -o default
    [[ $found ]] || return 0
    [[ $breaks ]] && kept=${{words[-1]%"${{words[-1]##*[$breaks]}}"}}
    while read -r word; do
        word=${{word#"$kept"}}
        COMPREPLY+=("${{word// /\\\\ }}")
    done <<< "$found"
    [[ ${{COMPREPLY[0]}} == *= ]] && compopt -o nospace
    return 0
}}
complete -F _roost roost""",
    "zsh": f"""\
#compdef roost
_roost() {{
    local -a found
    found=(${{(f)"$(roost __complete "${{(@Q)words[2,CURRENT]}}")"}})
    if (( $? == {_PATH} )); then
        compset -P 1 '*='
        _files
        return
    fi
    compset -P 1 '*=' && found=(${{found#*=}})
    compadd -S '' -- ${{(M)found:#*=}}
    compadd -- ${{found:#*=}}
}}
if [[ $funcstack[1] == _roost ]]; then _roost; else compdef _roost roost; fi""",
    # For a command that it does not know, fish completes paths, also after `=`.
    "fish": f"""\
function __roost_complete
    set -l current (commandline -ct)
    set -l word (string unescape -- "$current")
    roost __complete (commandline -opc)[2..] "$word"
    test $status = {_PATH}; and complete -C "__roost_path $current"
end
complete -c roost -f -a '(__roost_complete)'""",
}

# A shell may insert candidates unquoted, and servers choose some of them.
_is_plain = re.compile(r"[\w.=/:+-]+( [\w.=/:+-]+)*").fullmatch


def run(options: argparse.Namespace) -> int:
    print(_SCRIPTS[options.action])
    return 0


def complete(options: argparse.Namespace) -> int:
    *before, word = options.words or [""]
    try:
        candidates = _candidates(before, word)
    except RoostError:  # No daemon runs, so servers and tools are not known.
        candidates = None if "=" in word else ()
    for candidate in candidates or ():
        if candidate.startswith(word) and _is_plain(candidate):
            print(candidate)
    return _PATH if candidates is None else 0


def _candidates(before: list[str], word: str) -> Iterable[str] | None:
    """The words that may follow `before`, or None for a path."""
    command = before[0] if before and before[0] in grammar.COMMANDS else None
    actions = (grammar.command_parser(command) if command else grammar.main_parser())._actions
    flags = {flag: action for action in actions for flag in action.option_strings}
    valued = {flag for flag, action in flags.items() if action.nargs != 0}
    key, equals, _ = word.partition("=")
    if command == "add" and "--" in before:
        return None
    if before and before[-1] in valued:
        return _values(flags[before[-1]])
    if equals and key in valued:
        return _values(flags[key], f"{key}=")
    if word.startswith("-"):
        return flags
    if command is None:
        return () if before else grammar.COMMANDS

    given = [now for last, now in pairwise(before) if last not in valued and now[:1] != "-"]
    if command == "call" and given:
        return _arguments(given[0], word)
    wanted = [action for action in actions if not action.option_strings][len(given) :]
    if not wanted or command == "add":
        return ()
    if wanted[0].metavar == "SERVER":
        return _known("servers")
    if command in ("call", "tools"):
        return _tool_names(word)
    return _values(wanted[0])


def _values(action: argparse.Action, prefix: str = "") -> list[str] | None:
    if action.metavar in ("FILE", "FOLDER"):
        return None
    choices = _known("servers") if action.metavar == "SERVER" else action.choices
    return [f"{prefix}{choice}" for choice in choices or ()]


def _tool_names(word: str) -> list[str]:
    """Each tool once: by its listed name, unless the word begins only its `server.tool`."""
    return [
        name if name.startswith(word) else f"{tool['server']}.{tool['tool']}"
        for name, tool in _known("tools").items()
    ]


def _arguments(tool: str, word: str) -> list[str] | None:
    """A tool's keys, or after `key=` the values that it lists. Any other value may be a path."""
    schemas = (
        each["inputSchema"]
        for each in _known("tools").values()
        if tool in (each["name"], each["tool"], f"{each['server']}.{each['tool']}")
    )
    schema: Json = next(schemas, {})
    parameters = {each.name: each for each in properties(schema)}
    key, equals, _ = word.partition("=")
    if not equals:
        return [f"{name}=" for name in parameters]
    choices = arguments.choices(parameters[key], schema) if key in parameters else {}
    return [f"{key}={choice}" for choice in choices] or None


def _known(kind: str) -> dict[str, Json]:
    """The servers or the tools by name, from a running daemon: pressing Tab starts nothing."""
    known: dict[str, Json] = {}
    with Client(start=False) as client:
        options = one_shot()
        for is_terminal in (False, True):  # Either may have started a server.
            options["elicitation"] = is_terminal
            listing = client.session(**options).request(f"{kind}.list")
            known |= {each["name"]: each for each in listing[kind]}
    return known
