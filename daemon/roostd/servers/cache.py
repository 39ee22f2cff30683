"""Catalogs on disk, so that lists come at once. A miss only costs a wait, so faults are misses."""

import asyncio
import contextlib
import hashlib
import os
from collections.abc import Hashable

import msgspec
from msgspec import Raw, Struct

from roost_protocol import limits
from roostd.config.launch import Launch
from roostd.mcp import wire
from roostd.mcp.catalog import Catalog
from roostd.mcp.eras import Hello
from roostd.storage import write_atomically
from roostd.tasks import Tasks

FORMAT_VERSION = 1


class Cached(Struct):
    version: int
    fingerprint: str
    catalog: Catalog


class Cache:
    """A server may list other things for another client, so each hello has a file of its own.

    The file for the hello None has the newest list that any client got.
    """

    def __init__(self) -> None:
        self._pending: dict[str, tuple[Launch, Cached | None]] = {}
        self._writer = Tasks("catalog cache")
        self._is_writing = False

    def load(self, launch: Launch, hello: Hello | None) -> tuple[Catalog, bool] | None:
        """Also says whether the server's files are as they were when it gave that catalog."""
        path, cached = _path(launch, hello), None
        if path in self._pending:
            cached = self._pending[path][1]
        else:
            with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
                cached = wire.read(Raw(file.read()), Cached)
        if cached is None or cached.version != FORMAT_VERSION:
            return None
        return cached.catalog, cached.fingerprint == repr(launch.fingerprint())

    def store(self, launch: Launch, hello: Hello | None, catalog: Catalog, files: Hashable) -> None:
        """`files` is the launch's fingerprint from when the server started."""
        for each in {hello, None}:
            self._write(_path(launch, each), launch, Cached(FORMAT_VERSION, repr(files), catalog))

    def forget(self, launch: Launch, hello: Hello | None) -> None:
        self._write(_path(launch, hello), launch, None)

    async def close(self) -> None:
        await self._writer.wait()

    def _write(self, path: str, launch: Launch, cached: Cached | None) -> None:
        self._pending[path] = (launch, cached)
        if not self._is_writing:
            self._is_writing = True
            self._writer.start(self._write_pending())

    async def _write_pending(self) -> None:
        try:
            while self._pending:
                path, change = next(iter(self._pending.items()))
                await asyncio.to_thread(_save, path, *change)
                if self._pending[path] is change:
                    del self._pending[path]
        finally:
            self._is_writing = False


def _save(path: str, launch: Launch, cached: Cached | None) -> None:
    """A catalog that repeats a secret is not stored: scrubbing would alter its schemas."""
    data = msgspec.json.encode(cached)
    with contextlib.suppress(OSError), open(path, "rb") as file:
        if file.read() == data:
            return os.utime(path)
    with contextlib.suppress(OSError):
        if cached and launch.secrets.scrub(text := data.decode()) == text:
            write_atomically(path, data)
            _drop_oldest(os.path.dirname(path))
        else:
            os.unlink(path)
    return None


def _drop_oldest(folder: str) -> None:
    """Each project, and each new token, makes a file that nothing else would remove."""
    paths = [os.path.join(folder, name) for name in os.listdir(folder)]
    if len(paths) > limits.CACHED_CATALOGS:
        for path in sorted(paths, key=os.path.getmtime)[: -limits.CACHED_CATALOGS]:
            os.unlink(path)


def _path(launch: Launch, hello: Hello | None) -> str:
    name = hashlib.sha256(repr((launch.identity, hello)).encode()).hexdigest()
    return os.path.join(launch.cache_folder, "catalogs", f"{name}.json")
