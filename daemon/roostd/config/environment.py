"""A client's variables: which ones a server gets, and where commands are found."""

import functools
import io
import os
import re
from collections.abc import Mapping

from roostd.config import jsonc
from roostd.config.problems import Malformed

# These decide what a server can reach, so sessions that differ in them do not share one.
# DOCKER_PASSWORD and its like are tokens, which no server gets unasked.
_DECISIVE = (
    r"DOCKER_(?!\w*(?:PASS|TOKEN|SECRET|AUTH|PAT$|KEY$))\w+|(?i:(?:https?|all|no)_proxy)"
    r"|SSL_CERT_(?:FILE|DIR)|(?:REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS"
)
_ORDINARY = (
    r"PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_\w+|TZ|TMPDIR|TEMP|TMP|XDG_\w+"
    r"|DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS|SSH_AUTH_SOCK"
)
_is_decisive = re.compile(_DECISIVE).fullmatch
is_baseline = re.compile(f"{_ORDINARY}|{_DECISIVE}").fullmatch

# A shell changes these from one command to the next; inheriting them would defeat sharing.
SHELL_BOOKKEEPING = frozenset({"_", "PWD", "OLDPWD", "SHLVL"})


@functools.lru_cache(maxsize=16)
def parse_dotenv(data: bytes) -> dict[str, str]:
    """Uses the library's parser itself: `dotenv_values` skips a line that it cannot read."""
    from dotenv.parser import parse_stream

    values = {}
    for name, value, (text, line), is_bad in parse_stream(io.StringIO(jsonc.decode_text(data))):
        if is_bad:
            blank_lines = text.removesuffix(text.lstrip()).count("\n")
            remedy = "Write NAME=value, and close any quote"
            raise Malformed(f"line {line + blank_lines}, column 1: not an assignment", remedy)
        if name and value is not None:
            values[name] = value
    return values


class Environment:
    def __init__(self, client: Mapping[str, str], from_file: Mapping[str, str]) -> None:
        self.variables = {**from_file, **client}
        self.baseline = {name: v for name, v in self.variables.items() if is_baseline(name)}
        self.decisive = frozenset(item for item in self.baseline.items() if _is_decisive(item[0]))
        self.search_path = self.variables.get("PATH", os.defpath)
        self._found: dict[tuple[str, str], str | None] = {}
        self._real_folder = functools.cache(os.path.realpath)

    def find_command(self, command: str, search_path: str) -> str | None:
        """Relative PATH entries are skipped: they would let a project supply the command."""
        if (command, search_path) not in self._found:
            folders = filter(os.path.isabs, search_path.split(os.pathsep))
            candidates = (os.path.join(folder, command) for folder in folders)
            self._found[command, search_path] = next(filter(is_executable, candidates), None)
        return self._found[command, search_path]

    def resolve(self, program: str) -> str:
        """fnm gives each shell a link of its own to one folder.

        A link to the file itself stays: that is how a virtual environment's Python is told apart.
        """
        folder, name = os.path.split(program)
        return os.path.join(self._real_folder(folder), name)


def is_executable(path: str) -> bool:
    return os.access(path, os.X_OK) and not os.path.isdir(path)
