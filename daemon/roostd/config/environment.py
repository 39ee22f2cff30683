"""A client's variables: which ones a server gets, and where commands are found."""

import fnmatch
import functools
import io
import itertools
import os
from collections.abc import Hashable, Mapping

lazy from dotenv.parser import parse_stream

from roostd.config import jsonc
from roostd.config.problems import Malformed
from roostd.config.variables import (
    SHELL_BOOKKEEPING,
    is_for_every_server,
    is_network,
    is_window_handle,
    sets_servers_apart,
)

_MOST_LINKS = 32


@functools.lru_cache(maxsize=16)
def parse_dotenv(data: bytes) -> dict[str, str]:
    """Uses the library's parser itself: `dotenv_values` skips a line that it cannot read."""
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
    """The variables of one client, on top of those in the user's env file.

    With ROOST_STAND_IN=1 the client stands in for a server that an agent used to launch, and the
    server gets what the agent gave: all but the variables that ROOST_WITHHOLD names.
    With ROOST_STAND_IN=project, that server is the project's, and none of the user's may serve.
    """

    def __init__(self, client: Mapping[str, str], from_file: Mapping[str, str]) -> None:
        self.variables = {**from_file, **client}
        self.is_for_project = client.get("ROOST_STAND_IN") == "project"
        self.is_stand_in = self.is_for_project or client.get("ROOST_STAND_IN") == "1"
        withheld = {"ROOST_STAND_IN", "ROOST_WITHHOLD", *client.get("ROOST_WITHHOLD", "").split()}
        offered = client if self.is_stand_in else self.variables
        self.baseline = {
            name: value
            for name, value in offered.items()
            if is_for_every_server(name, value) and name not in withheld
        }
        self._withheld = withheld
        self._client = client
        self.search_path = self.variables.get("PATH", os.defpath)
        self._found: dict[tuple[str, str], str | None] = {}
        self._conditions: dict[Hashable, Hashable] = {}
        self._real_folder = functools.cache(os.path.realpath)

    def inherited(self, wanted: bool | tuple[str, ...], *, is_for_one: bool) -> dict[str, str]:
        """The variables that an entry with this `inherit_env` gets.

        Another window may claim the server, so it gets this one's handles only if it names them or
        `is_for_one` session.
        """
        names = list(self.variables if wanted is True else self._client if self.is_stand_in else ())
        names = [name for name in names if name not in SHELL_BOOKKEEPING]
        names = [name for name in names if is_for_one or not is_window_handle(name)]
        if isinstance(wanted, tuple):
            names += (name for glob in wanted for name in fnmatch.filter(self.variables, glob))
        return {name: self.variables[name] for name in names if name not in self._withheld}

    @functools.cached_property
    def network_conditions(self) -> Hashable:
        return frozenset(item for item in self.baseline.items() if is_network(item[0]))

    def conditions(self, inherited: frozenset[str], overridden: frozenset[str]) -> Hashable:
        """The baseline and `inherited` variables, as far as they make a difference to a server."""
        key = (inherited, overridden.intersection(self.baseline))
        if key not in self._conditions:
            names = self.baseline.keys() - overridden | inherited
            self._conditions[key] = frozenset(
                (name, self._programs if name == "PATH" else self.variables[name])
                for name in names
                if sets_servers_apart(name)
            )
        return self._conditions[key]

    @functools.cached_property
    def _programs(self) -> Hashable:
        """PATH, by what it leads to."""
        folders = map(_programs_in, self.search_path.split(os.pathsep))
        return tuple(dict.fromkeys(filter(None, folders)))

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


def _programs_in(folder: str) -> Hashable:
    if not os.path.isabs(folder):
        return folder or "."
    try:
        status = os.stat(folder)
        return _read_folder(folder, (status.st_dev, status.st_ino, status.st_ctime_ns))
    except OSError:
        return None


@functools.lru_cache(maxsize=256)
def _read_folder(folder: str, _version: Hashable) -> Hashable:
    """Its real path; or, if it has only a few links, as Codex makes for each window, those."""
    folder = os.path.realpath(folder)
    with os.scandir(folder) as listing:
        visible = (each for each in listing if not each.name.startswith("."))
        found = list(itertools.islice(visible, _MOST_LINKS))
    if len(found) == _MOST_LINKS or not all(each.is_symlink() for each in found):
        return folder
    return frozenset(
        (each.name, os.path.normpath(os.path.join(folder, os.readlink(each)))) for each in found
    )
