"""Keeps the secrets of a new entry out of a project's file, which others read."""

import itertools
import os
import re
from collections.abc import Mapping
from typing import Any

from roostd.config import jsonc, runners
from roostd.config.entries import Entry
from roostd.config.environment import parse_dotenv
from roostd.config.locations import Locations
from roostd.config.rewriting import rewrite
from roostd.config.variables import is_baseline
from roostd.masking import Secrets, is_secret_name

_MARK = re.compile(r"\$\{_(\d+)_\}")
_SECRET_KEYS = ("bearerToken", "bearer_token", "client_secret", "clientSecret", "CLIENT_SECRET")
_LINES_AND_URLS = ("url", "serverUrl", "httpUrl", "headersHelper")
_NAMED_VALUES = ("env", "environment", "headers", "http_headers")


class Stash:
    """`entry` has a placeholder for each secret, and `variables` their values."""

    def __init__(self, entry: Entry, taken: Mapping[str, str]) -> None:
        self.variables: dict[str, str] = {}
        self._server = entry.name
        self._taken = taken
        self._runners_own = runners.own_arguments((entry.keys.command or "", *entry.keys.args))
        self._found: list[str] = []
        self._secrets = Secrets(mask=self._mark)
        self.entry: dict[str, Any] = self._cleared("", entry.raw)

    def save(self, locations: Locations) -> None:
        def change(old: bytes | None) -> bytes:
            present = parse_dotenv(old or b"")
            newline = "\r\n" if b"\r\n" in (old or b"") else "\n"
            lines = [""] if jsonc.decode_text(old or b"")[-1:].strip("\n") else []
            for name, value in self.variables.items():
                if present.get(name) != value:
                    lines.append("{}='{}'".format(name, re.sub(r"[\\']", r"\\\g<0>", value)))
            return (old or b"") + "".join(line + newline for line in lines).encode()

        if os.path.exists(locations.env_file) and os.stat(locations.env_file).st_mode & 0o077:
            os.chmod(locations.env_file, 0o600)
        rewrite(locations.env_file, change, locations.state)

    def _cleared(self, key: str, value: Any) -> Any:
        if isinstance(value, dict) and key in _NAMED_VALUES:
            return {name: self._value(name, each, key) for name, each in value.items()}
        if isinstance(value, dict):
            return {name: self._cleared(name, each) for name, each in value.items()}
        if key in ("args", "command") and isinstance(value, list):
            marked = self._secrets.add_arguments(map(str, value), self._runners_own)
            flags = ["", *map(str, value)]
            return [
                word if shown == str(word) else self._named(shown, self._name_for(flag))
                for flag, word, shown in zip(flags, value, marked, strict=False)
            ]
        if isinstance(value, str) and key in _SECRET_KEYS:
            return self._named(self._secrets.add_value(value), self._name_for(key))
        is_line = key == "command" and " " in str(value)
        if isinstance(value, str) and (is_line or key in _LINES_AND_URLS):
            return self._named(self._secrets.add_argument(value), self._name_for(""))
        return value

    def _value(self, name: str, value: object, key: str) -> object:
        if not isinstance(value, str):
            return value
        is_secret = is_secret_name(name) and not _is_path(value)
        marked = (self._secrets.add_value if is_secret else self._secrets.add_argument)(value)
        is_variable = is_secret and key.startswith("env") and name.isidentifier() and name.isascii()
        return self._named(marked, name if is_variable else self._name_for(name))

    def _mark(self, secret: str) -> str:
        self._found.append(secret)
        return f"${{_{len(self._found) - 1}_}}"

    def _named(self, marked: str, wanted: str) -> str:
        def placeholder(match: re.Match[str]) -> str:
            secret = self._found[int(match[1])]
            if _is_ordinary(marked[: match.start()], secret):
                return secret
            numbered = (f"{wanted}_{number}" for number in itertools.count(2))
            prefix = _variable_name(self._server, "")
            names = itertools.chain(
                [wanted, f"{prefix}_{wanted.removeprefix(prefix + '_')}"], numbered
            )
            taken = {**self._taken, **self.variables}
            name = next(n for n in names if taken.get(n, secret) == secret and not is_baseline(n))
            self.variables[name] = secret
            return f"${{{name}}}"

        while _MARK.search(marked):
            marked = _MARK.sub(placeholder, marked)
        return marked

    def _name_for(self, label: str) -> str:
        is_telling = is_secret_name(label) and re.fullmatch(r"(?i)(?!authoriz)[\w-]{1,40}", label)
        return _variable_name(self._server, label if is_telling else "TOKEN")


def _is_path(value: str) -> bool:
    """A key in base64 can begin with a slash too."""
    top = re.match(r"/[^/]+", value)
    return value.startswith(("./", "~/")) or bool(top and os.path.isdir(top[0]))


def _is_ordinary(before: str, value: str) -> bool:
    """A commit's hash, or a query such as `?tools=repos`, belongs in the file."""
    if query := re.search(r"[?&]([^=&?]+)=\Z", before):
        return not is_secret_name(query[1]) and bool(re.fullmatch(r"[a-z,_]+|\d{1,6}", value))
    return before.endswith(("@", "#", "sha256:")) and bool(re.fullmatch(r"[\da-f]+", value))


def _variable_name(server: str, label: str) -> str:
    name = "_".join(re.findall(r"[A-Z\d]+", f"{server} {label}".upper(), re.ASCII))
    return name if name[:1].isalpha() else f"MCP_{name}".rstrip("_")
