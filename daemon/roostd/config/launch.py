"""Expands an entry, for one client, into all that is needed to start or reach its server."""

import fnmatch
import functools
import ipaddress
import os
import re
from collections.abc import Hashable
from urllib.parse import urlsplit

from roostd import placeholders
from roostd.config.entries import Entry
from roostd.config.environment import (
    SHELL_BOOKKEEPING,
    Environment,
    is_baseline,
    is_executable,
    parse_dotenv,
)
from roostd.config.files import Files
from roostd.config.locations import Locations
from roostd.config.problems import BadEntry, Malformed
from roostd.masking import Secrets

HEADER_NAME = re.compile(r"[!#$%&'*+\-.^_`|~0-9A-Za-z]+")


class Launch:
    """An entry expanded for one client: how to start or reach its server, or why that cannot be.

    Launches with the same `identity` are of the same server, and share its catalog. They share a
    process only if their `conditions` are the same too.
    """

    def __init__(
        self,
        entry: Entry,
        environment: Environment,
        locations: Locations,
        files: Files,
        is_trusted: bool,
    ) -> None:
        self.entry = entry
        self.needs_trust = not is_trusted
        self.baseline = environment.baseline
        self.cache_folder = locations.cache
        self._environment = environment
        self._locations = locations
        self._secret_values: list[str] = []

        self.argv: tuple[str, ...] = ()
        self.cwd = ""
        self.env: dict[str, str] = {}
        self.url = ""
        self.headers: dict[str, str] = {}
        self.identity: Hashable = None
        self.conditions: Hashable = None
        self.problem: BadEntry | None = None
        if self.needs_trust:
            self.problem = BadEntry(
                "needs trust: its entry is new or changed",
                "See it with `roost trust --show`, and allow it with `roost trust`",
            )
        elif not entry.disabled:
            self.problem = entry.problem
        if self.can_start:
            try:
                self._resolve(files)
            except BadEntry as problem:
                self.problem = problem

    @property
    def can_start(self) -> bool:
        return self.problem is None and not self.entry.disabled

    @property
    def error(self) -> str | None:
        if self.problem is None:
            return None
        return f"{self.problem.cause}. {self.problem.remedy} (entry in {self.entry.source.path})."

    def _resolve(self, files: Files) -> None:
        entry, environment = self.entry, self._environment
        try:
            if entry.keys.url:
                self._resolve_http(entry.keys.url)
            else:
                self._resolve_stdio((entry.keys.command or "").strip(), files)
        except placeholders.Unset as unset:
            raise self._explain(unset) from None
        self.identity = (
            entry.name,
            entry.keys.share,
            entry.keys.protocol,
            self.argv and (environment.resolve(self.argv[0]), *self.argv[1:]),
            self.cwd,
            self.url,
            *(tuple(sorted(pairs)) for pairs in (self.env.items(), self.headers.items())),
            tuple(sorted(environment.decisive)),
        )

    @functools.cached_property
    def secrets(self) -> Secrets:
        secrets = Secrets(readable=self.baseline.values())
        self.entry.mask(secrets)
        secrets.add_arguments((*self.argv[1:], self.url))
        own_values = (value for name, value in self.env.items() if not is_baseline(name))
        for value in (*own_values, *self.headers.values(), *self._secret_values):
            secrets.remember(value)
        return secrets

    def _resolve_stdio(self, command: str, files: Files) -> None:
        keys = self.entry.keys
        base = self._locations.home if keys.share == "global" else self._locations.project
        self.cwd = os.path.normpath(os.path.join(base, self._expand_path(keys.cwd or ".")))
        self.env = self._inherited() | self._from_env_file(base, files)
        self.env |= {name: self._expand_path(value) for name, value in keys.env.items()}
        command, *arguments = map(self._expand_path, (command, *keys.args))
        if "\0" in "".join((self.cwd, command, *arguments, *self.env, *self.env.values())):
            raise BadEntry("the entry contains a NUL character", "Remove it")
        if any(not name or "=" in name for name in self.env):
            raise BadEntry('a name in "env" is empty or contains =', 'Write "NAME": "value"')
        if not os.path.isdir(self.cwd):
            raise BadEntry(f'its folder "{keys.cwd or base}" does not exist', 'Correct "cwd"')
        self.argv = (self._find(command), *arguments)

    def _find(self, command: str) -> str:
        search_path = self._environment.search_path
        if "PATH" in self.env:
            search_path = self.env["PATH"] + os.pathsep + search_path
        path = os.path.normpath(os.path.join(self.cwd, command))
        if "/" not in command:
            if found := self._environment.find_command(command, search_path):
                return found
        elif is_executable(path):
            return path

        shown = self.entry.shown.command
        if "/" in command and os.path.exists(path):
            raise BadEntry(f'command "{shown}" is not an executable file', "Run `chmod +x` on it")
        starts_with_program = is_executable(os.path.join(self.cwd, command.partition(" ")[0]))
        if " " in command and (starts_with_program or not os.path.isdir(os.path.dirname(command))):
            raise BadEntry(
                f'command "{shown}" was not found, and looks like a whole command line',
                'Put the program in "command" and the rest in "args"',
            )
        place = f"on PATH ({search_path})"
        if "/" in command:  # The folder as written: a variable in it may be a secret.
            place = f"from {self.entry.keys.cwd or self.cwd}"
        raise BadEntry(
            f'command "{shown}" was not found {place}', "Install it, or give its full path"
        )

    def _inherited(self) -> dict[str, str]:
        wanted = self.entry.keys.inherit_env
        if not wanted:
            return {}
        variables = self._environment.variables
        if wanted is True:
            return {name: v for name, v in variables.items() if name not in SHELL_BOOKKEEPING}
        return {
            name: variables[name] for glob in wanted for name in fnmatch.filter(variables, glob)
        }

    def _from_env_file(self, base: str, files: Files) -> dict[str, str]:
        written = self.entry.keys.env_file
        if not written:
            return {}
        path = os.path.join(base, self._expand_path(written))
        try:
            values = None if "\0" in path else files.load_for_entry(path, parse_dotenv)
        except Malformed as error:
            raise BadEntry(f'envFile "{written}": {error.cause}', error.remedy) from None
        if values is None:
            raise BadEntry(f'envFile "{written}" does not exist', "Create it, or remove the key")
        return values

    def _resolve_http(self, url: str) -> None:
        self.url = self._expand(url).strip()
        shown = self.entry.shown.url
        try:
            parts = urlsplit(self.url)
            is_valid = bool(parts.hostname) and parts.port != 0
        except ValueError:
            is_valid = False
        # URL parsers disagree on backslashes, and so could disagree on the host.
        if not is_valid or parts.scheme not in ("http", "https") or "\\" in self.url:
            raise BadEntry(f'"{shown}" is not a valid URL', "Write it as https://host/path")
        if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
            raise BadEntry(
                f"{shown} is plain http to another machine, which would expose its traffic",
                "Use https (http is allowed for localhost)",
            )
        for name, written in self.entry.keys.all_headers.items():
            value = self.headers[name] = self._expand(written).strip()
            if not HEADER_NAME.fullmatch(name):
                raise BadEntry("a header's name is not valid in HTTP", 'Write "Name": "value"')
            if not value.isprintable():
                raise BadEntry(f'header "{name}" has a character that HTTP forbids', "Remove it")

    def _expand_path(self, text: str) -> str:
        if text == "~" or text.startswith("~/"):
            return self._locations.home + self._expand(text[1:])
        return self._expand(text)

    def _expand(self, text: str) -> str:
        return placeholders.expand(text, self._lookup)

    def _explain(self, unset: placeholders.Unset) -> BadEntry:
        env_file = self._locations.env_file
        if unset.is_input:
            return BadEntry(
                f"Roost cannot prompt for ${{input:{unset.name}}}",
                f"Use ${{VAR}} instead, and export VAR or set it in {env_file}",
            )
        keys = self.entry.keys
        texts = [keys.command, *keys.args, keys.cwd, keys.env_file, *keys.env.values()]
        if keys.url:
            texts = [keys.url, *keys.all_headers.values()]
        names = placeholders.unset_variables(filter(None, texts), self._lookup)
        if len(names) > 1:
            cause = f"variables {', '.join(names)} are not set"
            return BadEntry(cause, f"Export them, or set them in {env_file}")
        return BadEntry(f"variable {unset.name} is not set", f"Export it, or set it in {env_file}")

    def _lookup(self, name: str) -> str | None:
        match name:
            case "workspaceFolder":
                return self._locations.project
            case "workspaceFolderBasename":
                return os.path.basename(self._locations.project)
            case "userHome":
                return self._locations.home
        value = self._environment.variables.get(name)
        if value and not is_baseline(name) and name not in SHELL_BOOKKEEPING:
            self._secret_values.append(value)
        return value


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
