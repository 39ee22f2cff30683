"""Reads all the files, in order, into the config of one client."""

import functools
import os
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from roost_protocol.errors import Code, RoostError
from roostd.config import trust
from roostd.config.entries import BadEntry, Definition, parse_definitions
from roostd.config.environment import Environment, parse_dotenv
from roostd.config.files import Files, file_error
from roostd.config.jsonc import Malformed
from roostd.config.launch import Launch
from roostd.config.locations import Locations, Source, explicit_source
from roostd.config.settings import (
    Settings,
    SharedSettings,
    parse_settings,
    parse_shared_settings,
)

CALL_SECONDS = 600


class Configured(NamedTuple):
    """An entry in force. It has a launch, or an error, or is disabled."""

    definition: Definition
    launch: Launch | None = None
    error: str | None = None
    needs_trust: bool = False


class Config:
    """Reading never fails: `files.broken` lists what could not be read."""

    def __init__(self, cwd: str, env: Mapping[str, str], explicit: str | None, files: Files):
        if not os.path.isabs(cwd) or "\0" in cwd + (explicit or ""):
            raise RoostError(Code.INVALID_PARAMS, "`cwd` must be an absolute path.")
        self._request = (cwd, env, explicit)
        self.files = files
        self.locations = locations = Locations(cwd, env)
        self.explicit = explicit_source(os.path.join(cwd, explicit)) if explicit else None
        self.notes: list[str] = []
        self.servers: dict[str, Configured] = {}
        self.overridden: list[Definition] = []
        self.gateways: list[Definition] = []
        self.untrusted_files: list[str] = []

        self._environment = Environment(env, files.load(locations.env_file, parse_dotenv) or {})
        variables = self._environment.variables
        self.call_seconds = _whole_seconds(variables.get("ANTE_MCP_TOOL_TIMEOUT", ""))

        shared = files.load(locations.shared_settings, parse_shared_settings) or SharedSettings()
        self.settings = own = files.load(locations.own_settings, parse_settings) or Settings()
        self.deny = (*shared.rules("deny"), *own.rules("deny"))
        self.ask = (*shared.rules("ask"), *own.rules("ask"))

        switches = [each.mcp.enabled for each in (own, shared) if each.mcp]
        if variables.get("INK_MCP") == "0":
            self.notes.append("MCP is turned off by INK_MCP=0.")
        elif not next((enabled for enabled in switches if enabled is not None), True):
            self.notes.append('MCP is turned off by "mcp": {"enabled": false} in the settings.')
        else:
            self._read_servers()

    @classmethod
    def load(
        cls, cwd: str, env: Mapping[str, str], explicit: str | None, watch: Callable[[str], None]
    ) -> "Config":
        """The config of a new session. A broken file may hold a deny rule, so it is an error."""
        config = cls(cwd, env, explicit, Files(watch))
        for path, cause in config.files.broken.items():
            raise file_error(path, cause)
        return config

    def read_again(self) -> "Config":
        config = Config(*self._request, Files(self.files.watch, self.files))
        for path, cause in config.files.broken.items():
            config.notes.append(f"{path}: {cause}. Its last good version stays in force.")
        return config

    @property
    def env(self) -> Mapping[str, str]:
        return self._request[1]

    def _read_servers(self) -> None:
        found: list[tuple[Definition, bool]] = []
        for source in [self.explicit] if self.explicit else self.locations.user_sources:
            found += ((definition, True) for definition in self._definitions(source))
        if not self.explicit:
            found += self._project_definitions()

        in_force: dict[str, tuple[Definition, bool]] = {}
        for definition, is_trusted in found:
            if definition.is_gateway:
                self.gateways.append(definition)
                continue
            if definition.name in in_force:
                self.overridden.append(in_force[definition.name][0])
            in_force[definition.name] = (definition, is_trusted)
        self.servers = {name: self._configure(*each) for name, each in in_force.items()}

    def _definitions(self, source: Source) -> list[Definition]:
        parse = functools.partial(parse_definitions, source)
        found = self.files.load(source.path, parse, required=source is self.explicit)
        return list((found or {}).values())

    def _project_definitions(self) -> list[tuple[Definition, bool]]:
        try:
            records = self.files.peek(self.locations.trust, trust.parse_records)
        except Malformed as error:
            records = None
            self.notes.append(f"{self.locations.trust} {error}.")
        sources = self.locations.project_sources
        if records and (record := records.projects.get(self.locations.project)):
            trusted = set(record.entries)
            found = (definition for source in sources for definition in self._definitions(source))
            return [(definition, definition.digest in trusted) for definition in found]

        self.untrusted_files = [source.path for source in sources if self._offers_servers(source)]
        for path in self.untrusted_files:
            self.notes.append(
                f"Skipped {path}: this project is not trusted. "
                "See what it runs with `roost trust --show`; allow it with `roost trust` "
                "or `roost --trust`."
            )
        return []

    def _offers_servers(self, source: Source) -> bool:
        try:
            found = self.files.peek(source.path, functools.partial(parse_definitions, source))
        except Malformed:
            return True
        return any(not definition.is_gateway for definition in (found or {}).values())

    def _configure(self, definition: Definition, is_trusted: bool) -> Configured:
        path = definition.source.path
        if not is_trusted:
            error = f"needs trust: its entry in {path} is new or changed. Run `roost trust`."
            return Configured(definition, error=error, needs_trust=True)
        if definition.disabled:
            return Configured(definition)
        try:
            if definition.error:
                raise BadEntry(definition.error)
            launch = Launch(definition, self._environment, self.locations, self.files)
        except BadEntry as error:
            return Configured(definition, error=f"{error} (entry in {path}).")
        return Configured(definition, launch)


def _whole_seconds(text: str) -> int:
    seconds = int(text) if re.fullmatch(r"[0-9]{1,100}", text.strip()) else 0
    return min(seconds, 10**9) or CALL_SECONDS
