"""The tool lists of lazy servers, on disk. A miss only costs a start, so faults are misses."""

import contextlib
import hashlib
import os

import msgspec
from msgspec import Raw, Struct

from roostd.config.launch import Launch
from roostd.mcp import wire
from roostd.mcp.catalog import Catalog
from roostd.storage import write_atomically


class _Cached(Struct):
    mirrors_headers: bool
    tools: list[Raw]


def load(launch: Launch) -> Catalog | None:
    with contextlib.suppress(OSError), open(_path(launch), "rb") as file:
        if cached := wire.read(Raw(file.read()), _Cached):
            return Catalog(cached.tools, mirrors_headers=cached.mirrors_headers)
    return None


def store(launch: Launch, catalog: Catalog) -> None:
    """A catalog that repeats a secret is not stored: scrubbing would alter its schemas."""
    data = msgspec.json.encode(_Cached(catalog.mirrors_headers, catalog.listed))
    with contextlib.suppress(OSError):
        if launch.secrets.scrub(text := data.decode()) == text:
            write_atomically(_path(launch), data)
        else:
            os.unlink(_path(launch))


def _path(launch: Launch) -> str:
    name = hashlib.sha256(repr(launch.identity).encode()).hexdigest()
    return os.path.join(launch.cache_folder, "catalogs", f"{name}.json")
