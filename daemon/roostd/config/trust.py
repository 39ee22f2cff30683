"""Which entries of which projects the user has agreed to run.

The record is {"version": 1, "projects": {folder: {"entries": [Entry.digest, ...]}}}.
"""

import functools
import hashlib
from collections.abc import Iterable

import msgspec
from msgspec import Struct

from roost_protocol.errors import Code, RoostError
from roost_protocol.methods.config import ProjectTrust
from roostd.config.entries import Entry, parse_entries
from roostd.config.files import Files, file_error, read_file, unwatched, writing
from roostd.config.locations import Locations
from roostd.config.problems import Malformed
from roostd.storage import write_atomically

FORMAT_VERSION = 1


class _Versioned(Struct):
    version: int


class ProjectRecord(Struct):
    entries: list[str]


class Records(_Versioned):
    projects: dict[str, ProjectRecord] = {}


@functools.lru_cache(maxsize=2)
def parse_records(data: bytes) -> Records:
    try:
        version = msgspec.json.decode(data, type=_Versioned).version
        if version != FORMAT_VERSION:
            raise Malformed(f"format version {version} is from a newer Roost", "Upgrade Roost")
        return msgspec.json.decode(data, type=Records)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Malformed(f"damaged ({error})", "Delete it and trust your projects again") from None


def show(locations: Locations) -> ProjectTrust:
    return _describe(locations, project_entries(locations))


def grant(locations: Locations, digest: str) -> ProjectTrust:
    entries = project_entries(locations)
    if digest != _digest_of(entries):
        raise RoostError(
            Code.CONFIG,
            f"The servers of {locations.project} have changed since they were shown. "
            "Run `roost trust` again.",
        )
    store(locations, {entry.digest for entry in entries})
    return _describe(locations, entries)


def revoke(locations: Locations) -> bool:
    was_trusted = trusted_digests(locations) is not None
    if was_trusted:
        store(locations, None)
    return was_trusted


def trusted_digests(locations: Locations) -> set[str] | None:
    record = _read(locations).get(locations.project)
    return None if record is None else set(record.entries)


def store(locations: Locations, digests: Iterable[str] | None) -> None:
    projects = dict(_read(locations))
    if digests is None:
        del projects[locations.project]
    else:
        projects[locations.project] = ProjectRecord(sorted(digests))
    data = msgspec.json.format(msgspec.json.encode(Records(FORMAT_VERSION, projects)))
    with writing(locations.trust):
        write_atomically(locations.trust, data + b"\n")


def project_entries(locations: Locations) -> list[Entry]:
    files = Files(unwatched)
    found: list[Entry] = []
    for source in locations.project_sources:
        try:
            in_file = files.peek(source.path, functools.partial(parse_entries, source)) or {}
        except Malformed as error:
            raise file_error(source.path, error) from None
        found += (entry for entry in in_file.values() if not entry.is_gateway)
    return found


def _read(locations: Locations) -> dict[str, ProjectRecord]:
    try:
        data = read_file(locations.trust)
        return {} if data is None else parse_records(data).projects
    except Malformed as error:
        raise file_error(locations.trust, error) from None


def _describe(locations: Locations, entries: list[Entry]) -> ProjectTrust:
    trusted = trusted_digests(locations)
    changed = [] if trusted is None else [d.name for d in entries if d.digest not in trusted]
    return ProjectTrust(
        project=locations.project,
        digest=_digest_of(entries),
        trusted=trusted is not None and not changed,
        servers=[entry.shown for entry in entries],
        changed=changed,
    )


def _digest_of(entries: list[Entry]) -> str:
    return hashlib.sha256("".join(each.digest for each in entries).encode()).hexdigest()
