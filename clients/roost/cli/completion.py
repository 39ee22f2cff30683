"""`roost completion SHELL`. Each script asks `roost __complete WORD...` for the candidates."""

import argparse
import contextlib
import re

from roost.cli import grammar
from roost.client import Client
from roost_protocol.errors import RoostError
from roost_protocol.schemas import properties

_SCRIPTS = {
    "bash": """\
_roost() {
    local words
    read -ra words <<< "${COMP_LINE:0:COMP_POINT}x"
    words[-1]=${words[-1]%x}
    mapfile -t COMPREPLY < <(roost __complete "${words[@]:1}")
    [[ ${COMPREPLY[0]} == *= ]] && compopt -o nospace
}
complete -o default -F _roost roost""",
    "zsh": """\
#compdef roost
_roost() {
    local -a found=(${(f)"$(roost __complete "${(@)words[2,CURRENT]}")"})
    (( $#found )) || { _files; return }
    compadd -S '' -- ${(M)found:#*=}
    compadd -- ${found:#*=}
}
compdef _roost roost""",
    "fish": """\
function __roost_complete
    set -l current (commandline -ct)
    roost __complete (commandline -opc)[2..] "$current"
end
complete -c roost -a '(__roost_complete)'""",
}

# A shell inserts candidates unquoted, and servers choose some of them.
_is_plain = re.compile(r"[\w.=-]+").fullmatch


def run(options: argparse.Namespace) -> int:
    print(_SCRIPTS[options.action])
    return 0


def complete(options: argparse.Namespace) -> int:
    *before, word = options.words or [""]
    for candidate in _candidates(before, word):
        if candidate.startswith(word) and _is_plain(candidate):
            print(candidate)
    return 0


def _candidates(before: list[str], word: str) -> list[str]:
    command = before[0] if before and before[0] in grammar.COMMANDS else None
    actions = (grammar.command_parser(command) if command else grammar.main_parser())._actions
    flags = {flag: action for action in actions for flag in action.option_strings}
    if before and before[-1] in flags and flags[before[-1]].nargs != 0:
        return list(flags[before[-1]].choices or ())
    if word.startswith("-"):
        return list(flags)
    if command is None:
        return [] if before else list(grammar.COMMANDS)
    with contextlib.suppress(RoostError):
        if command in ("call", "tools", "logs", "restart", "remove"):
            return _from_daemon(command, before[1:])
    return [choice for a in actions if not a.option_strings for choice in a.choices or ()]


def _from_daemon(command: str, words: list[str]) -> list[str]:
    """Only what a running daemon already knows: pressing Tab starts nothing."""
    with Client(start=False) as client:
        session = client.session(warm_up="none", one_shot=True, events=[])
        if command not in ("call", "tools"):
            return [server["name"] for server in session.request("servers.list")["servers"]]
        tools = {tool["name"]: tool for tool in session.request("tools.list")["tools"]}
    chosen = next((tools[word] for word in words if word in tools), None)
    if chosen is None:
        return list(tools)
    return [f"{each.name}=" for each in properties(chosen["inputSchema"]) if command == "call"]
