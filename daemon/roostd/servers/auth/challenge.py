"""Reads what a server asks for in its `WWW-Authenticate` headers. No I/O."""

import re
from collections.abc import Iterable
from typing import NamedTuple

# A word is a scheme, unless a value follows it. Servers leave even URLs unquoted.
_PART = re.compile(r'([^\s,="]++)(?:\s*+=\s*+(?:"((?:[^"\\]|\\.)*+)"?|([^\s,]*+)))?')


class Challenge(NamedTuple):
    resource_metadata: str | None = None
    scopes: tuple[str, ...] = ()
    error: str | None = None

    @property
    def wants_more_scope(self) -> bool:
        return self.error == "insufficient_scope"


def parse_challenge(headers: Iterable[str]) -> Challenge:
    """The parameters of the Bearer scheme. Those of other schemes are skipped."""
    found: dict[str, str] = {}
    is_bearer = False
    text = ", ".join(headers).encode(errors="replace").decode()  # A header need not be UTF-8.
    for part in _PART.finditer(text):
        name, quoted, bare = part.groups()
        if quoted is None and bare is None:
            is_bearer = name.lower() == "bearer"
        elif is_bearer:
            found.setdefault(name.lower(), bare or re.sub(r"\\(.)", r"\1", quoted or ""))
    scopes = tuple(found.get("scope", "").split())
    return Challenge(found.get("resource_metadata") or None, scopes, found.get("error"))
