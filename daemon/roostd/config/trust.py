"""Which entries of which projects the user has agreed to run.

The record is {"version": 1, "projects": {folder: {"entries": [Definition.digest, ...]}}}.
"""

import functools
import hashlib
from collections.abc import Iterable

import msgspec
from msgspec import Struct

from roost_protocol.errors import Code, RoostError
from roost_protocol.methods import ProjectTrust
from roostd.config.entries import Definition, parse_definitions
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
    return _describe(locations, project_definitions(locations))


def grant(locations: Locations, digest: str) -> ProjectTrust:
    definitions = project_definitions(locations)
    if digest != _digest_of(definitions):
        raise RoostError(
            Code.CONFIG,
            f"The servers of {locations.project} have changed since they were shown. "
            "Run `roost trust` again.",
        )
    store(locations, {definition.digest for definition in definitions})
    return _describe(locations, definitions)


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


def project_definitions(locations: Locations) -> list[Definition]:
    files = Files(unwatched)
    found: list[Definition] = []
    for source in locations.project_sources:
        try:
            in_file = files.peek(source.path, functools.partial(parse_definitions, source)) or {}
        except Malformed as error:
            raise file_error(source.path, error) from None
        found += (definition for definition in in_file.values() if not definition.is_gateway)
    return found


def _read(locations: Locations) -> dict[str, ProjectRecord]:
    try:
        data = read_file(locations.trust)
        return {} if data is None else parse_records(data).projects
    except Malformed as error:
        raise file_error(locations.trust, error) from None


def _describe(locations: Locations, definitions: list[Definition]) -> ProjectTrust:
    trusted = trusted_digests(locations)
    changed = [] if trusted is None else [d.name for d in definitions if d.digest not in trusted]
    return ProjectTrust(
        project=locations.project,
        digest=_digest_of(definitions),
        trusted=trusted is not None and not changed,
        servers=[definition.shown for definition in definitions],
        changed=changed,
    )


def _digest_of(definitions: list[Definition]) -> str:
    return hashlib.sha256("".join(each.digest for each in definitions).encode()).hexdigest()
