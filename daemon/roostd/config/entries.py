"""The server entries of a file."""

import functools
import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from roost_protocol import limits
from roost_protocol.records import ShownEntry
from roostd import regex
from roostd.config import jsonc, runners
from roostd.config.keys import KNOWN_KEYS, Keys, check_transport, ignored_keys, read_keys
from roostd.config.locations import Source
from roostd.config.problems import BadEntry, Malformed, Problem
from roostd.config.public import for_others
from roostd.masking import Secrets

__all__ = ["Entry", "Keys", "launches_gateway", "misplaced_servers", "parse_entries", "wrappers_in"]

# In `--chdir ~/roost mcp run`, the two words are a folder and a program.
_GATEWAY_COMMAND = regex.lazy(
    r"""(?:--(?:chdir|cwd|directory|project|from|with)|\s-C)[\s=]\S{1,4096}+"""
    r"""|((?:^|[\s/"'])roost(?:[@=]\S{1,64}+)?["']?\s++mcp(?![^\s"']))"""
)
# Version 1 of the trust record is older than these keys, and its user was not shown them.
_SHOWN_SINCE = frozenset(
    {"headersHelper", "environment", "env_file", "env_vars"}
    | {"http_headers", "env_http_headers", "bearer_token", "bearer_token_env_var"}
)


class Entry:
    """One named entry of one file. Where it has a `problem`, `keys` is a stand-in."""

    def __init__(self, name: str, source: Source, raw: object) -> None:
        self.name = name
        self.source = source
        self.raw = raw
        self.problem: BadEntry | None = None
        self.keys = Keys()
        try:
            self.keys = read_keys(raw)
            check_transport(self.keys)
        except BadEntry as error:
            self.problem = error
            if isinstance(raw, dict) and (raw.get("disabled") or raw.get("enabled") is False):
                self.keys = msgspec.structs.replace(self.keys, disabled=True)
        self.disabled = self.keys.disabled or not self.keys.enabled
        self.is_gateway = launches_gateway((self.keys.command or "", *self.keys.args))

    @property
    def ignored_keys(self) -> list[str]:
        return ignored_keys(self.raw, self.keys) if isinstance(self.raw, dict) else []

    @functools.cached_property
    def digest(self) -> str:
        """Stored in trust records: a change here needs a new format version."""
        canonical = json.dumps([self.name, self.raw], sort_keys=True, separators=(",", ":"))
        if isinstance(raw := self.raw, dict):
            is_list = isinstance(raw.get("command"), list)
            if is_list or "${cmd:" in canonical or not _SHOWN_SINCE.isdisjoint(raw):
                canonical += "+"
        return hashlib.sha256(canonical.encode()).hexdigest()

    @functools.cached_property
    def shown(self) -> ShownEntry:
        return self.mask(Secrets())

    @functools.cached_property
    def public(self) -> ShownEntry:
        """For events and logs, which others read."""
        return for_others(self.shown)

    def mask(self, secrets: Secrets) -> ShownEntry:
        """Also teaches `secrets` the literal secrets of this entry."""
        keys = self.keys
        argv = (keys.command or "", *keys.args)
        grants = {
            "inherit_env": keys.inherit_env and json.dumps(keys.inherit_env),
            "envFile": keys.env_file,
            "headersHelper": keys.headers_helper and secrets.add_argument(keys.headers_helper),
            **{
                f"oauth.{key}": secrets.add_value(text) if key == "client_secret" else text
                for key, text in keys.oauth.texts.items()
            },
            "unusable": self.problem and self.problem.cause,
        }
        return ShownEntry(
            name=self.name,
            source=self.source.path,
            command=keys.command and secrets.add_argument(keys.command),
            args=secrets.add_arguments(keys.args, runners.own_arguments(argv)),
            cwd=keys.cwd,
            env={name: secrets.add_variable(name, value) for name, value in keys.env.items()},
            url=keys.url and secrets.add_argument(keys.url),
            headers={name: secrets.add_value(value) for name, value in keys.all_headers.items()},
            grants={key: value for key, value in grants.items() if value},
        )


def launches_gateway(argv: Sequence[str]) -> bool:
    """Roost on another machine, or in a container, is a server like any other."""
    line = "" if runners.runs_elsewhere(argv) else " ".join(argv)
    return "roost" in line and any(_GATEWAY_COMMAND.findall(line))


@functools.lru_cache(maxsize=32)
def parse_entries(source: Source, data: bytes) -> dict[str, Entry]:
    document = jsonc.parse(jsonc.decode_text(data))
    found: dict[str, Entry] = {}
    for wrapper in wrappers_in(document, source):
        servers = servers_under(document, wrapper)
        if len(found) + len(servers) > limits.SERVERS_PER_FILE:
            raise Malformed(
                f"more than the limit of {limits.SERVERS_PER_FILE} servers", "Remove some"
            )
        for name, raw in servers.items():
            if re.search("[\ud800-\udfff]", name):
                raise Malformed("a name has half a surrogate pair", r"Correct its \u escape")
            if name not in found:
                found[name] = Entry(name, source, raw)
    return found


def wrappers_in(document: dict[str, Any], source: Source) -> list[str]:
    """The keys under which this document keeps servers; [""] if it keeps them at the top."""
    present = [wrapper for wrapper in source.wrappers if wrapper and wrapper in document]
    return present or ([""] if "" in source.wrappers and servers_under(document, "") else [])


def misplaced_servers(source: Source, data: bytes) -> Problem | None:
    if "" not in source.wrappers:  # A settings file need not have servers.
        return None
    document = jsonc.parse(jsonc.decode_text(data))
    if not document or wrappers_in(document, source):
        return None
    alike = (key for key in document if re.fullmatch(r"(?ai)[\w -]{0,9}(mcp|serv)\w{0,9}", key))
    instead = next((f', not "{key}"' for key in alike), "")
    return Problem("no server found in it", f'They belong under "mcpServers"{instead}')


def servers_under(document: dict[str, Any], wrapper: str) -> dict[str, Any]:
    if not wrapper:
        return {
            name: raw
            for name, raw in document.items()
            if isinstance(raw, dict) and raw.keys() & KNOWN_KEYS
        }
    servers = document[wrapper] or {}
    if not isinstance(servers, dict):
        raise Malformed(f'"{wrapper}" is not an object', 'Write it as {"NAME": {"command": ...}}')
    return servers
