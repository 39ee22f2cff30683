"""The tool lists of lazy servers, on disk. A miss only costs a start, so faults are misses."""

import contextlib
import hashlib
import os

import msgspec
from msgspec import Raw, Struct

from roost_protocol import limits
from roostd.config.launch import Launch
from roostd.mcp import wire
from roostd.mcp.catalog import Catalog
from roostd.storage import write_atomically


class _Cached(Struct):
    mirrors_headers: bool
    tools: list[Raw]


def load(launch: Launch) -> Catalog | None:
    with contextlib.suppress(OSError, ValueError), open(_path(launch), "rb") as file:
        if cached := wire.read(Raw(file.read()), _Cached):
            return Catalog(cached.tools, mirrors_headers=cached.mirrors_headers)
    return None


def store(launch: Launch, catalog: Catalog) -> None:
    """A catalog that repeats a secret is not stored: scrubbing would alter its schemas."""
    data = msgspec.json.encode(_Cached(catalog.mirrors_headers, catalog.listed))
    with contextlib.suppress(OSError):
        if launch.secrets.scrub(text := data.decode()) == text:
            write_atomically(_path(launch), data)
            _drop_oldest(os.path.dirname(_path(launch)))
        else:
            os.unlink(_path(launch))


def _drop_oldest(folder: str) -> None:
    """Each project, and each new token, makes a file that nothing else would remove."""
    paths = [os.path.join(folder, name) for name in os.listdir(folder)]
    for path in sorted(paths, key=os.path.getmtime)[: -limits.CACHED_CATALOGS]:
        os.unlink(path)


def _path(launch: Launch) -> str:
    name = hashlib.sha256(repr(launch.identity).encode()).hexdigest()
    return os.path.join(launch.cache_folder, "catalogs", f"{name}.json")
