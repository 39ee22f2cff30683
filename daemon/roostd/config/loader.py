"""Reads all the files, in order, into the config of one client."""

import functools
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping

from roost_protocol.errors import Code, RoostError
from roostd.config import trust
from roostd.config.confinement import Confinement
from roostd.config.entries import Entry, launches_gateway, misplaced_servers, parse_entries
from roostd.config.environment import Environment, parse_dotenv
from roostd.config.files import Files, file_error, unwatched
from roostd.config.launch import Launch
from roostd.config.locations import Locations, Source, explicit_source
from roostd.config.problems import Malformed, Problem
from roostd.config.settings import (
    Settings,
    SharedSettings,
    parse_settings,
    parse_shared_settings,
)

CALL_SECONDS = 600
_STAND_IN_CALL_SECONDS = 24 * 3600  # The agent has a deadline of its own.
NOT_TRUSTED = (
    "this project is not trusted. "
    "See what it runs with `roost trust --show`; allow it with `roost trust` or `roost --trust`."
)


class Config:
    """One client's servers, rules and settings. `files.broken` lists what could not be read.

    With `only`, `servers` has no other than that one. `previous` is this client's last reading,
    whose launches are kept where nothing that they were made from has changed.
    """

    def __init__(
        self,
        cwd: str,
        env: Mapping[str, str],
        explicit: str | None,
        files: Files,
        *,
        is_agent: bool = False,
        only: str | None = None,
        locations: Locations | None = None,
        previous: Config | None = None,
    ) -> None:
        if not os.path.isabs(cwd) or "\0" in cwd + (explicit or ""):
            raise RoostError(Code.INVALID_PARAMS, "`cwd` must be an absolute path.")
        if "\0" in "".join((*env, *env.values())):
            raise RoostError(Code.INVALID_PARAMS, "`env` must not contain a NUL character.")
        self._request = (cwd, env, explicit)
        self.files = files
        self.is_agent = is_agent
        self._only = only
        self.locations = locations = locations or Locations(cwd, env)
        self.explicit = explicit_source(os.path.join(cwd, explicit)) if explicit else None
        self.remarks: list[Problem] = []
        self.servers: dict[str, Launch] = {}
        self.names: list[str] = []  # Of all the servers, also with `only`.
        self.overridden: list[Entry] = []
        self.gateways: list[Entry] = []
        self.untrusted_files: list[str] = []
        self.untrusted_servers: list[str] = []
        self.is_partly_trusted = False  # Some entries of the project are, but not its folder.

        self._from_env_file: Mapping[str, str] = files.load(locations.env_file, parse_dotenv) or {}
        if previous and previous._from_env_file != self._from_env_file:
            previous = None
        self._environment = Environment(env, self._from_env_file)
        variables = self._environment.variables
        usual = _STAND_IN_CALL_SECONDS if self._environment.is_stand_in else CALL_SECONDS
        self.call_seconds = _whole_seconds(variables.get("ANTE_MCP_TOOL_TIMEOUT", "")) or usual

        shared = files.load(locations.shared_settings, parse_shared_settings) or SharedSettings()
        self.settings = own = files.load(locations.own_settings, parse_settings) or Settings()
        self.deny = (*shared.rules("deny"), *own.rules("deny"))
        self.ask = (*shared.rules("ask"), *own.rules("ask"))

        switches = [each.mcp.enabled for each in (own, shared) if each.mcp]
        if variables.get("INK_MCP") == "0":
            self.remarks.append(Problem("MCP is turned off by INK_MCP=0", "Unset it to use MCP"))
        elif not next((enabled for enabled in switches if enabled is not None), True):
            is_own = own.mcp and own.mcp.enabled is False
            path = locations.own_settings if is_own else locations.shared_settings
            cause = f'MCP is turned off by "mcp": {{"enabled": false}} in {path}'
            self.remarks.append(Problem(cause, "Remove that to use MCP"))
        else:
            self._read_servers(previous.servers if previous else {})

    @classmethod
    def load(
        cls,
        cwd: str,
        env: Mapping[str, str],
        explicit: str | None,
        watch: Callable[[str], None],
        *,
        is_agent: bool = False,
        only: str | None = None,
    ) -> Config:
        """The config of a new session. A broken file may hold a deny rule, so it is an error.

        An agent's servers start in the project even if that is not trusted, as the agent would
        have started them.
        """
        config = cls(cwd, env, explicit, Files(watch), is_agent=is_agent, only=only)
        for path, problem in config.files.broken.items():
            raise file_error(path, problem)
        return config

    def read_again(
        self, watch: Callable[[str], None] | None = None, *, only_edits: bool = False
    ) -> Config:
        """A new reading. It keeps the project, even if a file has since made a subfolder one.

        With `only_edits`, the program of a sound entry that is unchanged is not looked for again.
        """
        return Config(
            *self._request,
            Files(watch or self.files.watch, self.files),
            is_agent=self.is_agent,
            only=self._only,
            locations=self.locations,
            previous=self if only_edits else None,
        )

    def problem_with(self, entry: Entry) -> Problem | None:
        """What would keep a new entry from starting, once it is trusted."""
        return Launch(entry, self._environment, self.locations, Files(unwatched), True).problem

    def hint_for(self, is_meant: Callable[[Iterable[str]], object]) -> str:
        """Why a server is missing, as a sentence; or nothing. `is_meant` tests servers' names."""
        if is_meant(self.untrusted_servers):
            return f"Its server is skipped: {NOT_TRUSTED}"
        for path, names in self.moved_servers().items():
            if is_meant(names):
                return f"Only your agents read its entry. Add `--config {shlex.quote(path)}`."
        for source in [] if self.explicit else self.locations.outer_sources():
            if is_meant(self._others_in(source)):
                return (
                    f"Its entry is in {source.path}, but {self.locations.project} is a project of "
                    f"its own. Run this in {os.path.dirname(source.path)}, or copy the entry."
                )
        return ""

    def moved_servers(self) -> dict[str, list[str]]:
        """By file, the servers that `roost setup` has put where only an agent's entry leads."""
        moved = self.locations.moved_sources
        sources = [] if self.explicit else [*moved(self.locations.project), *moved(None)]
        return {source.path: names for source in sources if (names := self._others_in(source))}

    def _others_in(self, source: Source) -> list[str]:
        try:
            found = Files(unwatched).peek(source.path, functools.partial(parse_entries, source))
        except Malformed:
            return []
        return [name for name in found or () if name not in self.names]

    @property
    def kept_out(self) -> Problem | None:
        """Says so, if a server starts in an empty folder."""
        if not any(launch.is_kept_out for launch in self.servers.values()):
            return None
        project = self.locations.project
        cause = f"{project} is not trusted, so the servers that you start run in an empty folder"
        remedy = "To run them in the project, as your agents do, use `roost trust` or `--trust`"
        return Problem(cause, remedy)

    def misplaced_in(self, source: Source) -> Problem | None:
        """Says so, if a file was read and has something, but no place for servers."""
        content = self.files.content(source.path)
        if content is None or source.path in (*self.files.broken, *self.untrusted_files):
            return None
        return misplaced_servers(source, content)

    @functools.cached_property
    def notes(self) -> list[str]:
        notes = list(map(str, self.remarks))
        if not self.names and not self.explicit:
            for source in (*self.locations.user_sources, *self.locations.project_sources):
                if problem := self.misplaced_in(source):
                    notes.append(f"{source.path}: {problem}")
        notes += (f"Skipped {path}: {NOT_TRUSTED}" for path in self.untrusted_files)
        if self.kept_out and self.untrusted_files:
            notes[-1] += " Until then, your own servers start in an empty folder."
        elif self.kept_out:
            notes.append(str(self.kept_out))
        notes += (
            f"{path}: {problem} Until then, its last good version stays in force."
            for path, problem in self.files.broken.items()
        )
        return notes

    @property
    def env(self) -> Mapping[str, str]:
        return self._request[1]

    @property
    def variables(self) -> Mapping[str, str]:
        """The client's, and those of the user's env file."""
        return self._environment.variables

    @property
    def baseline(self) -> Mapping[str, str]:
        """Those of its variables that every server gets, such as the proxy."""
        return self._environment.baseline

    def _read_servers(self, earlier: Mapping[str, Launch]) -> None:
        found: list[tuple[Entry, bool]] = []
        user_sources = [] if self._environment.is_for_project else self.locations.user_sources
        for source in [self.explicit] if self.explicit else user_sources:
            found += ((entry, True) for entry in self._entries(source))
        record = self._trust_record()
        self.is_partly_trusted = record is not None and not record.folder
        if not self.explicit:
            found += self._project_entries(record)
        elif not found and self.explicit.path not in self.files.broken:
            cause = f"{self.explicit.path} has no servers"
            self.remarks.append(Problem(cause, 'They belong under "mcpServers"'))

        in_force = self._in_force(found)
        self.names = list(in_force)
        confinement = self._confinement(record) if in_force else None
        for name, (entry, is_trusted) in in_force.items():
            if self._only not in (None, name):
                continue
            its_confinement = (
                None if entry.source in self.locations.project_sources else confinement
            )
            launch = earlier.get(name)
            if not (launch and is_trusted and launch.stands_for(entry, its_confinement)):
                launch = Launch(
                    entry,
                    self._environment,
                    self.locations,
                    self.files,
                    is_trusted,
                    its_confinement,
                )
                if launch.argv and launches_gateway(launch.argv):  # A placeholder hid it until now.
                    self.gateways.append(entry)
                    self.names.remove(name)
                    continue
            self.servers[name] = launch

    def _in_force(self, found: list[tuple[Entry, bool]]) -> dict[str, tuple[Entry, bool]]:
        """The last entry of each name, and whether it is trusted."""
        in_force: dict[str, tuple[Entry, bool]] = {}
        for entry, is_trusted in found:
            if entry.is_gateway:
                self.gateways.append(entry)
                continue
            if entry.name in in_force:
                self.overridden.append(in_force[entry.name][0])
            in_force[entry.name] = (entry, is_trusted)
        return in_force

    def _confinement(self, record: trust.ProjectRecord | None) -> Confinement | None:
        if self.is_agent or self.locations.needs_no_trust or (record and record.folder):
            return None
        confinement = Confinement(self.locations)
        if self.explicit and confinement.holds(self.explicit.path):
            return None  # The user has chosen to run what the project says.
        return confinement

    def _entries(self, source: Source) -> list[Entry]:
        parse = functools.partial(parse_entries, source)
        found = self.files.load(source.path, parse, required=source is self.explicit)
        return list((found or {}).values())

    def _trust_record(self) -> trust.ProjectRecord | None:
        try:
            records = self.files.peek(self.locations.trust, trust.parse_records)
        except Malformed as error:
            self.remarks.append(Malformed(f"{self.locations.trust}: {error.cause}", error.remedy))
            return None
        return records.of(self.locations.project) if records else None

    def _project_entries(self, record: trust.ProjectRecord | None) -> list[tuple[Entry, bool]]:
        sources = self.locations.project_sources
        if record:
            trusted = set(record.entries)
            found = (entry for source in sources for entry in self._entries(source))
            return [(entry, entry.digest in trusted) for entry in found]

        for source in sources:
            self._skip_untrusted(source)
        return []

    def _skip_untrusted(self, source: Source) -> None:
        try:
            found = self.files.peek(source.path, functools.partial(parse_entries, source))
        except Malformed:
            self.untrusted_files.append(source.path)
            return
        if names := [name for name, entry in (found or {}).items() if not entry.is_gateway]:
            self.untrusted_files.append(source.path)
            self.untrusted_servers += names


def _whole_seconds(text: str) -> int:
    seconds = int(text) if re.fullmatch(r"[0-9]{1,100}", text.strip()) else 0
    return min(seconds, 10**9)
