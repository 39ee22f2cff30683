"""Finds the program that an entry's `command` means, or says why there is none."""

import os

from roostd import regex
from roostd.config.entries import Entry
from roostd.config.environment import Environment, is_executable
from roostd.config.problems import BadEntry, NotAProgram

# A bare name with a dot, such as server.py, is no host unless a port or a path follows.
_ADDRESS = regex.lazy(
    r"(?:https?://|(?:[\w.-]++|\[[\w:]++\]):\d++(?:/|\Z)|localhost(?:/|\Z)"
    r"|(?:[\w-]++\.)++[\w-]++/)"
)
_SCHEMES = "https://, or http:// for this machine"


def find_program(
    command: str, cwd: str, own_path: str | None, environment: Environment, entry: Entry
) -> str:
    """`own_path` is the PATH that the entry sets, which comes before the client's."""
    search_path = os.pathsep.join(dict.fromkeys(filter(None, (own_path, environment.search_path))))
    path = os.path.normpath(os.path.join(cwd, command))
    if "/" not in command:
        if found := environment.find_command(command, search_path):
            return found
    elif is_executable(path):
        return path

    shown = entry.shown.command
    if "/" in command and os.path.exists(path):
        raise BadEntry(f'command "{shown}" is not an executable file', "Run `chmod +x` on it")
    program, _, rest = command.partition(" ")
    is_program = "/" not in program or is_executable(os.path.join(cwd, program))
    if rest and (is_program or " -" in command):
        raise NotAProgram(
            f'command "{shown}" was not found, and looks like a whole command line',
            'Put the program in "command" and the rest in "args"',
            "Leave out the quotes around it",
        )
    if _ADDRESS.match(command) and not os.path.isdir(os.path.join(cwd, command.split("/")[0])):
        raise NotAProgram(
            f'command "{shown}" was not found, and looks like an address',
            f'Put it in "url", starting with {_SCHEMES}',
            f"Start it with {_SCHEMES}",
        )
    place = f" on PATH ({search_path})"
    if "/" in command:  # The folder as written: a variable in it may be a secret.
        place = "" if os.path.isabs(command) else f" from {entry.keys.cwd or cwd}"
    raise BadEntry(f'command "{shown}" was not found{place}', "Install it, or give its full path")
