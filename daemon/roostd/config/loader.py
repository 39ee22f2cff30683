"""Reads all the files, in order, into the config of one client."""

import functools
import os
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from roost_protocol.errors import Code, RoostError
from roostd.config import trust
from roostd.config.entries import Definition, launches_gateway, parse_definitions
from roostd.config.environment import Environment, parse_dotenv
from roostd.config.files import Files, file_error
from roostd.config.launch import Launch
from roostd.config.locations import Locations, Source, explicit_source
from roostd.config.problems import BadEntry, Malformed, Problem
from roostd.config.settings import (
    Settings,
    SharedSettings,
    parse_settings,
    parse_shared_settings,
)

CALL_SECONDS = 600
NOT_TRUSTED = (
    "this project is not trusted. "
    "See what it runs with `roost trust --show`; allow it with `roost trust` or `roost --trust`."
)


class Configured(NamedTuple):
    """An entry in force. It has a launch, or a problem, or is disabled."""

    definition: Definition
    launch: Launch | None = None
    problem: BadEntry | None = None
    needs_trust: bool = False

    @property
    def error(self) -> str | None:
        if self.problem is None:
            return None
        return (
            f"{self.problem.cause}. {self.problem.remedy} (entry in {self.definition.source.path})."
        )


class Config:
    """Reading never fails: `files.broken` lists what could not be read."""

    def __init__(self, cwd: str, env: Mapping[str, str], explicit: str | None, files: Files):
        if not os.path.isabs(cwd) or "\0" in cwd + (explicit or ""):
            raise RoostError(Code.INVALID_PARAMS, "`cwd` must be an absolute path.")
        if "\0" in "".join((*env, *env.values())):
            raise RoostError(Code.INVALID_PARAMS, "`env` must not contain a NUL character.")
        self._request = (cwd, env, explicit)
        self.files = files
        self.locations = locations = Locations(cwd, env)
        self.explicit = explicit_source(os.path.join(cwd, explicit)) if explicit else None
        self.remarks: list[Problem] = []
        self.servers: dict[str, Configured] = {}
        self.overridden: list[Definition] = []
        self.gateways: list[Definition] = []
        self.untrusted_files: list[str] = []
        self.untrusted_servers: list[str] = []

        self._environment = Environment(env, files.load(locations.env_file, parse_dotenv) or {})
        variables = self._environment.variables
        self.call_seconds = _whole_seconds(variables.get("ANTE_MCP_TOOL_TIMEOUT", ""))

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
            self._read_servers()

    @classmethod
    def load(
        cls, cwd: str, env: Mapping[str, str], explicit: str | None, watch: Callable[[str], None]
    ) -> "Config":
        """The config of a new session. A broken file may hold a deny rule, so it is an error."""
        config = cls(cwd, env, explicit, Files(watch))
        for path, problem in config.files.broken.items():
            raise file_error(path, problem)
        return config

    def read_again(self) -> "Config":
        return Config(*self._request, Files(self.files.watch, self.files))

    @functools.cached_property
    def notes(self) -> list[str]:
        notes = list(map(str, self.remarks))
        notes += (f"Skipped {path}: {NOT_TRUSTED}" for path in self.untrusted_files)
        notes += (
            f"{path}: {problem} Until then, its last good version stays in force."
            for path, problem in self.files.broken.items()
        )
        return notes

    @property
    def env(self) -> Mapping[str, str]:
        return self._request[1]

    def _read_servers(self) -> None:
        found: list[tuple[Definition, bool]] = []
        for source in [self.explicit] if self.explicit else self.locations.user_sources:
            found += ((definition, True) for definition in self._definitions(source))
        if not self.explicit:
            found += self._project_definitions()
        elif not found and self.explicit.path not in self.files.broken:
            cause = f"{self.explicit.path} has no servers"
            self.remarks.append(Problem(cause, 'They belong under "mcpServers"'))

        in_force: dict[str, tuple[Definition, bool]] = {}
        for definition, is_trusted in found:
            if definition.is_gateway:
                self.gateways.append(definition)
                continue
            if definition.name in in_force:
                self.overridden.append(in_force[definition.name][0])
            in_force[definition.name] = (definition, is_trusted)
        for name, each in in_force.items():
            configured = self._configure(*each)
            argv = configured.launch.argv if configured.launch else ()
            if argv and launches_gateway(argv):  # A placeholder hid it until now.
                self.gateways.append(configured.definition)
            else:
                self.servers[name] = configured

    def _definitions(self, source: Source) -> list[Definition]:
        parse = functools.partial(parse_definitions, source)
        found = self.files.load(source.path, parse, required=source is self.explicit)
        return list((found or {}).values())

    def _project_definitions(self) -> list[tuple[Definition, bool]]:
        try:
            records = self.files.peek(self.locations.trust, trust.parse_records)
        except Malformed as error:
            records = None
            self.remarks.append(Malformed(f"{self.locations.trust}: {error.cause}", error.remedy))
        sources = self.locations.project_sources
        if records and (record := records.projects.get(self.locations.project)):
            trusted = set(record.entries)
            found = (definition for source in sources for definition in self._definitions(source))
            return [(definition, definition.digest in trusted) for definition in found]

        for source in sources:
            self._skip_untrusted(source)
        return []

    def _skip_untrusted(self, source: Source) -> None:
        try:
            found = self.files.peek(source.path, functools.partial(parse_definitions, source))
        except Malformed:
            self.untrusted_files.append(source.path)
            return
        if names := [name for name, entry in (found or {}).items() if not entry.is_gateway]:
            self.untrusted_files.append(source.path)
            self.untrusted_servers += names

    def _configure(self, definition: Definition, is_trusted: bool) -> Configured:
        if not is_trusted:
            problem = BadEntry(
                "needs trust: its entry is new or changed",
                "See it with `roost trust --show`, and allow it with `roost trust`",
            )
            return Configured(definition, problem=problem, needs_trust=True)
        if definition.disabled:
            return Configured(definition)
        if definition.problem:
            return Configured(definition, problem=definition.problem)
        try:
            launch = Launch(definition, self._environment, self.locations, self.files)
        except BadEntry as error:
            return Configured(definition, problem=error)
        return Configured(definition, launch)


def _whole_seconds(text: str) -> int:
    seconds = int(text) if re.fullmatch(r"[0-9]{1,100}", text.strip()) else 0
    return min(seconds, 10**9) or CALL_SECONDS
