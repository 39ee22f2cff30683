"""Expands an entry, for one client, into all that is needed to start or reach its server."""

import copy
import functools
import ipaddress
import os
import shlex
from collections.abc import Hashable, Mapping
from urllib.parse import urlsplit

import msgspec

from roost_protocol import limits
from roostd.config import runners
from roostd.config.confinement import Confinement
from roostd.config.echoes import Echoes, echoes_of
from roostd.config.entries import Entry
from roostd.config.environment import Environment, parse_dotenv
from roostd.config.expansion import Argv, Expansion
from roostd.config.files import Files
from roostd.config.fingerprint import fingerprint
from roostd.config.locations import Locations
from roostd.config.problems import BadEntry, Malformed, NeedsTrust
from roostd.config.programs import find_program
from roostd.config.variables import SHELL_BOOKKEEPING, is_for_every_server, is_harmless
from roostd.masking import Secrets, is_setting
from roostd.mcp.headers import HEADER_NAME

# An agent has a deadline of its own for the server that Roost stands in for.
_STAND_IN_STARTUP_SECONDS = 600


class Launch:
    """An entry expanded for one client: how to start or reach its server, or why that cannot be.

    Launches with the same `identity` are of the same server, and share its catalog. They share a
    process only if their `conditions` are the same too. The process gets `baseline | env`.

    A launch that has `commands` is not complete: run them, and use `with_outputs`.
    """

    def __init__(
        self,
        entry: Entry,
        environment: Environment,
        locations: Locations,
        files: Files,
        is_trusted: bool,
        confinement: Confinement | None = None,
    ) -> None:
        keys = entry.keys
        self.entry = entry
        self.project = locations.project
        self.baseline = environment.baseline
        self.cache_folder = locations.cache
        self.state_folder = locations.state
        self._environment = environment
        self._locations = locations
        self._confinement = confinement
        self._expansion = Expansion(environment, locations)
        self._base = locations.home if keys.share == "global" else locations.project
        self._meant_cwd = self._base
        self._file_env: Mapping[str, str] = {}
        self._inherited: frozenset[str] = frozenset()

        self.argv: Argv = ()
        self.cwd = ""
        self.env: dict[str, str] = {}
        self.url = ""
        self.is_sse = bool(keys.url) and keys.transport == "sse"
        self.headers: dict[str, str] = {}
        self.oauth = keys.oauth
        self.commands: tuple[Argv, ...] = ()
        self.headers_helper: Argv = ()
        self.command_env: Mapping[str, str] = environment.variables
        self.command_cwd = self._base
        self.is_kept_out = False  # It starts in an empty folder, as its project is not trusted.
        self.startup_seconds = keys.startup_timeout_seconds
        if environment.is_stand_in:
            self.startup_seconds = self.startup_seconds or _STAND_IN_STARTUP_SECONDS
        self.identity: Hashable = None
        self.problem: BadEntry | None = None
        if not is_trusted:
            self.problem = NeedsTrust(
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
            except Exception as error:  # Whatever an entry holds, the fault is its own.
                cause = f"the entry cannot be understood ({type(error).__name__})"
                self.problem = BadEntry(cause, "Look for an odd character in it")

    @property
    def needs_trust(self) -> bool:
        return isinstance(self.problem, NeedsTrust)

    @property
    def can_start(self) -> bool:
        return self.problem is None and not self.entry.disabled

    @property
    def error(self) -> str | None:
        if self.problem is None:
            return None
        return f"{self.problem.cause}. {self.problem.remedy} (entry in {self.entry.source.path})."

    @functools.cached_property
    def conditions(self) -> Hashable:
        """The variables that make a difference to the server, and that its entry does not set."""
        if self.url and not self.commands and not self.headers_helper:
            return self._environment.network_conditions
        return self._environment.conditions(self._inherited, frozenset(self.env) - self._inherited)

    @property
    def in_commands(self) -> str:
        """How a `roost` command names this server, for a remedy."""
        locations, path = self._locations, self.entry.source.path
        is_usual = any(
            path == e.path for e in (*locations.user_sources, *locations.project_sources)
        )
        return shlex.join([self.entry.name, *(() if is_usual else ("--config", path))])

    def stands_for(self, entry: Entry, confinement: Confinement | None) -> bool:
        """Whether it is sound, and a new reading of its entry gives no reason to expand it anew."""
        return (
            self.can_start
            and not entry.keys.env_file
            and (entry.source, entry.digest) == (self.entry.source, self.entry.digest)
            and (confinement is None) == (self._confinement is None)
        )

    def fingerprint(self) -> Hashable:
        """Read afresh. It changes when the executable, a script or the folder is replaced."""
        return fingerprint(self.argv, self.cwd)

    @functools.cached_property
    def secrets(self) -> Secrets:
        secrets = Secrets(readable=self.baseline.values())
        self.entry.mask(secrets)
        self._teach(secrets)
        return secrets

    @functools.cached_property
    def echoes(self) -> Echoes:
        unnamed = self._inherited if self.entry.keys.inherit_env is True else ()
        own = (value for name, value in self.env.items() if name not in unnamed)
        values = self.url, *own, *self.headers.values()
        settings = frozenset(value for _, value in self._settings())
        return echoes_of(self.argv, values, tuple(self.baseline.values()), settings)

    def prepare_masks(self) -> None:
        """Does ahead what its first list and events need. A daemon's first takes milliseconds."""
        _ = self.secrets, self.echoes, self.entry.public

    def scrub_output(self, text: str) -> str:
        """What a server has said outside the protocol, for those who use that server."""
        return self.echoes.for_users(self.secrets.scrub_start(text, limits.ERROR_CHARS))

    def with_outputs(self, outputs: Mapping[Argv, str]) -> Launch:
        """The same launch with the output of each of its `commands` filled in.

        An output that does not fit, such as a URL that is none, becomes the new one's `problem`.
        """
        for output in outputs.values():
            self.secrets.remember(output, "secret")
        filled = copy.copy(self)
        filled.secrets, filled.conditions = self.secrets, self.conditions
        filled._expansion = Expansion(self._environment, self._locations, outputs)
        filled.commands = ()
        try:
            if self.url:
                filled._fill_http()
                filled._check_http()
            else:
                filled._fill_stdio(self.argv[0])
                filled._check_stdio()
        except BadEntry as problem:
            filled.problem = problem
        filled._teach(self.secrets)
        return filled

    def as_if_enabled(self) -> Launch:
        """A disabled entry's URL and headers are expanded only for this: to find its login."""
        expanded = copy.copy(self)
        expanded._expansion = Expansion(self._environment, self._locations)
        try:
            expanded._resolve_http()
        except BadEntry as problem:
            expanded.problem = problem
        return expanded

    def _settings(self) -> set[tuple[str, str]]:
        """The variables that its users may read in a server's words, and nobody else may."""
        own = (item for item in self.env.items() if item[0] not in self._inherited)
        named = () if self.url else self._expansion.variables.items()
        return {item for item in (*own, *named) if is_setting(*item)}

    def _teach(self, secrets: Secrets) -> None:
        secrets.add_arguments((*self.argv[1:], self.url), runners.own_arguments(self.argv))
        settings = self._settings()
        for name, value in self.env.items() - settings:
            is_readable = name in self._inherited and is_harmless(name, value)
            if not is_readable and not is_for_every_server(name, value):
                secrets.remember(value, name)
        for name, value in (*self.headers.items(), *self._expansion.variables.items() - settings):
            secrets.remember(value, name)
        for value in self.baseline.values():
            if "@" in value:  # A proxy's password.
                secrets.add_argument(value)
        secrets.remember(self.oauth.client_secret or "", "secret")

    def _resolve(self, files: Files) -> None:
        keys = self.entry.keys
        if keys.url:
            self._resolve_http()
        else:
            self._resolve_stdio(files)
        own_env = (item for item in self.env.items() if item[0] not in self._inherited)
        helpers = (*self.commands, *filter(None, [self.headers_helper]))
        if helpers and self._confinement:
            self._confine_helpers(helpers, self._confinement)
        self.identity = (
            self.entry.name,
            keys.share,
            keys.protocol,
            self.argv and (self._environment.resolve(self.argv[0]), *self.argv[1:]),
            self.cwd,
            tuple(sorted(own_env)),
            self.url and (self.url, self.is_sse, msgspec.structs.astuple(self.oauth)),
            tuple(sorted(self.headers.items())),
            helpers and (helpers, self.command_cwd),
        )

    def _confine_helpers(self, helpers: tuple[Argv, ...], confinement: Confinement) -> None:
        for argv in helpers:
            found = self._environment.find_command(argv[0], self._environment.search_path)
            program = os.path.join(self._base, argv[0]) if "/" in argv[0] else found
            confinement.check(program or "/", "a command that it runs")
            confinement.arguments(self._expansion.written[argv], argv, self._base)
        if confinement.holds(self._base):
            self.command_cwd = confinement.folder

    def _resolve_stdio(self, files: Files) -> None:
        keys, expansion, confinement = self.entry.keys, self._expansion, self._confinement
        command = expansion.place((keys.command or "").strip(), "command")
        follows_client = self._environment.is_stand_in and keys.share != "global"
        folder = keys.cwd or ("${clientFolder}" if follows_client else ".")
        self.cwd = os.path.normpath(os.path.join(self._base, expansion.place(folder, "cwd")))
        self._meant_cwd = self.cwd
        if confinement and keys.cwd and keys.cwd != "${clientFolder}":
            confinement.check(self.cwd, 'its "cwd"')
        if keys.env_file:
            path = os.path.join(self._base, expansion.place(keys.env_file, "envFile"))
            expansion.check_variables()
            if confinement:
                confinement.check(path, 'its "envFile"')
            self._file_env = self._read_env_file(path, files)
        self._fill_stdio(command)
        self.commands = tuple(expansion.commands)
        self._check_stdio()
        if not os.path.isdir(self.cwd):
            raise BadEntry(f'its folder "{keys.cwd or self._base}" does not exist', 'Correct "cwd"')
        program = find_program(
            command, self.cwd, self.env.get("PATH"), self._environment, self.entry
        )
        self.argv = (program, *self.argv[1:])
        if confinement:
            if "/" in command or self._locations.is_marked:  # Else `cd /usr` would stop `npx`.
                confinement.check(program, "its command")
            if confinement.holds(self.cwd):
                self.cwd, self.is_kept_out = confinement.folder, True

    def _fill_stdio(self, command: str) -> None:
        keys, expansion = self.entry.keys, self._expansion
        variables = self._environment.variables
        own = {**self._file_env, **{name: expansion.path(v) for name, v in keys.env.items()}}
        self.argv = (command, *expansion.arguments((command, *keys.args), own))
        expansion.check_variables()
        if self._confinement:
            self._confinement.check_variables(keys.env, own)
            written = (command, *keys.args)
            self.argv = self._confinement.arguments(written, self.argv, self._meant_cwd)
        for name in runners.variables_named(self.argv, variables):
            if name not in self.baseline and name not in SHELL_BOOKKEEPING:
                own.setdefault(name, variables[name])
        inherited = self._environment.inherited(
            keys.inherit_env, is_for_one=keys.share == "session"
        )
        self._inherited = frozenset(inherited).difference(own)
        self.env = inherited | own

    def _check_stdio(self) -> None:
        if "\0" in "".join((self.cwd, *self.argv, *self.env, *self.env.values())):
            raise BadEntry("the entry contains a NUL character", "Remove it")
        if any(not name or "=" in name for name in self.env):
            raise BadEntry('a name in "env" is empty or contains =', 'Write "NAME": "value"')

    def _read_env_file(self, path: str, files: Files) -> dict[str, str]:
        written = self.entry.keys.env_file
        try:
            values = None if "\0" in path else files.load_for_entry(path, parse_dotenv)
        except Malformed as error:
            raise BadEntry(f'envFile "{written}": {error.cause}', error.remedy) from None
        if values is None:
            raise BadEntry(f'envFile "{written}" does not exist', "Create it, or remove the key")
        return values

    def _resolve_http(self) -> None:
        if helper := self.entry.keys.headers_helper:
            self.headers_helper = self._expansion.command_line(helper)
        self._fill_http()
        self.commands = tuple(self._expansion.commands)
        self._check_http()

    def _fill_http(self) -> None:
        keys, expand = self.entry.keys, self._expansion.text
        self.url = expand(keys.url or "").strip()
        headers = ((name, expand(written).strip()) for name, written in keys.all_headers.items())
        self.headers = {name: v for name, v in headers if v or name not in keys.env_http_headers}
        texts = {key: expand(written) for key, written in keys.oauth.texts.items()}
        self.oauth = msgspec.structs.replace(keys.oauth, **texts)
        self._expansion.check_variables()

    def _check_http(self) -> None:
        if not (self.commands and "${cmd:" in self.url):
            _check_url(self.url, self.entry)
        for name, value in self.headers.items():
            if not HEADER_NAME.fullmatch(name):
                raise BadEntry("a header's name is not valid in HTTP", 'Write "Name": "value"')
            if not value.isprintable():
                raise BadEntry(f'header "{name}" has a character that HTTP forbids', "Remove it")


def _check_url(url: str, entry: Entry) -> None:
    try:
        parts = urlsplit(url)
        is_valid = bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    # URL parsers disagree on backslashes, and so could disagree on the host.
    if not is_valid or parts.scheme not in ("http", "https") or "\\" in url:
        raise BadEntry(f'"{entry.shown.url}" is not a valid URL', "Write it as https://host/path")
    if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
        raise BadEntry(
            f"{entry.shown.url} is plain http to another machine, which would expose its traffic",
            "Use https (http is allowed for localhost)",
        )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
