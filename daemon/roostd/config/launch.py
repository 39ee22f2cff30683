"""Expands an entry, for one client, into all that is needed to start or reach its server."""

import fnmatch
import functools
import ipaddress
import os
import re
from collections.abc import Hashable
from urllib.parse import urlsplit

from roostd.config import placeholders
from roostd.config.entries import Definition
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
    """Raises BadEntry. Sessions whose launches have the same `identity` can share a server."""

    def __init__(
        self, definition: Definition, environment: Environment, locations: Locations, files: Files
    ) -> None:
        self.definition = definition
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
        try:
            if definition.entry.url:
                self._resolve_http(definition.entry.url)
            else:
                self._resolve_stdio((definition.entry.command or "").strip(), files)
        except placeholders.Unset as unset:
            raise self._explain(unset) from None
        self.identity: tuple[Hashable, ...] = (
            definition.name,
            definition.entry.share,
            definition.entry.protocol,
            self.argv and (environment.resolve(self.argv[0]), *self.argv[1:]),
            self.cwd,
            self.url,
            *(tuple(sorted(pairs)) for pairs in (self.env.items(), self.headers.items())),
            tuple(sorted(environment.decisive)),
        )

    @functools.cached_property
    def secrets(self) -> Secrets:
        secrets = Secrets(readable=self.baseline.values())
        self.definition.mask(secrets)
        secrets.add_arguments((*self.argv[1:], self.url))
        own_values = (value for name, value in self.env.items() if not is_baseline(name))
        for value in (*own_values, *self.headers.values(), *self._secret_values):
            secrets.remember(value)
        return secrets

    def _resolve_stdio(self, command: str, files: Files) -> None:
        entry = self.definition.entry
        base = self._locations.home if entry.share == "global" else self._locations.project
        self.cwd = os.path.normpath(os.path.join(base, self._expand_path(entry.cwd or ".")))
        self.env = self._inherited() | self._from_env_file(base, files)
        self.env |= {name: self._expand_path(value) for name, value in entry.env.items()}
        command, *arguments = map(self._expand_path, (command, *entry.args))
        if "\0" in "".join((self.cwd, command, *arguments, *self.env, *self.env.values())):
            raise BadEntry("the entry contains a NUL character", "Remove it")
        if any(not name or "=" in name for name in self.env):
            raise BadEntry('a name in "env" is empty or contains =', 'Write "NAME": "value"')
        if not os.path.isdir(self.cwd):
            raise BadEntry(f'its folder "{entry.cwd or base}" does not exist', 'Correct "cwd"')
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

        shown = self.definition.shown.command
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
            place = f"from {self.definition.entry.cwd or self.cwd}"
        raise BadEntry(
            f'command "{shown}" was not found {place}', "Install it, or give its full path"
        )

    def _inherited(self) -> dict[str, str]:
        wanted = self.definition.entry.inherit_env
        if not wanted:
            return {}
        variables = self._environment.variables
        if wanted is True:
            return {name: v for name, v in variables.items() if name not in SHELL_BOOKKEEPING}
        return {
            name: variables[name] for glob in wanted for name in fnmatch.filter(variables, glob)
        }

    def _from_env_file(self, base: str, files: Files) -> dict[str, str]:
        written = self.definition.entry.env_file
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
        shown = self.definition.shown.url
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
        for name, written in self.definition.entry.all_headers.items():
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
        entry = self.definition.entry
        texts = [entry.command, *entry.args, entry.cwd, entry.env_file, *entry.env.values()]
        if entry.url:
            texts = [entry.url, *entry.all_headers.values()]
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
