"""Which projects, and which of their entries, the user has agreed to run.

The record is {"version": 1, "projects": {folder: {"entries": [Entry.digest, ...]}}}. A project with
`"folder": false` has trusted entries, but the user's own servers still stay out of it.
"""

import contextlib
import functools
import hashlib
import os
from collections.abc import Collection, Iterable

import msgspec
from msgspec import Struct

from roost_protocol.errors import Code, RoostError
from roost_protocol.methods.config import ProjectTrust
from roost_protocol.records import ShownEntry
from roostd.config.entries import Entry, parse_entries
from roostd.config.files import Files, file_error, read_file, unwatched, writing
from roostd.config.locations import Locations
from roostd.config.problems import Malformed
from roostd.config.review import for_review
from roostd.config.rewriting import EDITING
from roostd.config.worktrees import same_place_in_other_worktrees
from roostd.storage import write_atomically

FORMAT_VERSION = 1
_MOST_OLD_DIGESTS = 500


class _Versioned(Struct):
    version: int


class ProjectRecord(Struct, omit_defaults=True):
    entries: list[str]
    folder: bool = True


class Records(_Versioned):
    projects: dict[str, ProjectRecord] = {}

    def of(self, project: str) -> ProjectRecord | None:
        """What is trusted in the project, or in another worktree of its repository."""
        folders = [project]
        if len(self.projects) > (project in self.projects):
            folders += same_place_in_other_worktrees(project)
        found = [self.projects[folder] for folder in folders if folder in self.projects]
        if not found:
            return None
        entries = [digest for record in found for digest in record.entries]
        return ProjectRecord(entries, any(record.folder for record in found))


class _LastShown(_Versioned):
    """A project's entries as they were when it was last trusted, to show what has changed."""

    servers: list[ShownEntry]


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
    """Trusts the folder, and the entries that `show` gave with this digest."""
    with EDITING:
        entries = project_entries(locations)
        if digest != _digest_of(entries):
            raise RoostError(
                Code.CONFIG,
                f"The servers of {locations.project} have changed since they were shown. "
                "Run `roost trust` again.",
            )
        allow(locations, [entry.digest for entry in entries], folder=True)
        granted = _describe(locations, entries)
        if entries:
            with contextlib.suppress(OSError):
                shown = msgspec.json.encode(_LastShown(FORMAT_VERSION, granted.servers))
                write_atomically(_last_shown_path(locations), shown)
        return granted


def revoke(locations: Locations) -> bool:
    """Also in the repository's other worktrees, from which trust would come back."""
    with EDITING:
        projects = _read(locations).projects
        folders = {locations.project, *same_place_in_other_worktrees(locations.project)}
        if not folders & projects.keys():
            return False
        _store(locations, {key: each for key, each in projects.items() if key not in folders})
        with contextlib.suppress(OSError):
            os.unlink(_last_shown_path(locations))
        return True


def allow(locations: Locations, digests: Collection[str], *, folder: bool = False) -> None:
    """Trusts these entries too. Earlier ones stay, since a branch switch may bring them back."""
    with EDITING:
        projects = _read(locations).projects
        old = projects.get(locations.project) or ProjectRecord([], folder=False)
        present = {entry.digest for entry in project_entries(locations)}
        earlier = [digest for digest in old.entries if digest not in present]
        current = present.intersection(old.entries).union(digests)
        entries = list(dict.fromkeys(earlier[-_MOST_OLD_DIGESTS:] + sorted(current)))
        record = ProjectRecord(entries, folder or old.folder)
        _store(locations, projects | {locations.project: record})


def disallow(locations: Locations, digests: Collection[str]) -> None:
    """Takes back what `allow` gave."""
    with EDITING:
        projects = dict(_read(locations).projects)
        if old := projects.pop(locations.project, None):
            entries = [digest for digest in old.entries if digest not in digests]
            if entries or old.folder:
                projects[locations.project] = ProjectRecord(entries, old.folder)
            _store(locations, projects)


def is_trusted(locations: Locations) -> bool:
    """Of the folder; its entries may have changed since."""
    record = _read(locations).of(locations.project)
    return locations.needs_no_trust or bool(record and record.folder)


def trusted_digests(locations: Locations) -> set[str] | None:
    record = _read(locations).of(locations.project)
    return None if record is None else set(record.entries)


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


def _read(locations: Locations) -> Records:
    try:
        data = read_file(locations.trust)
        return Records(FORMAT_VERSION) if data is None else parse_records(data)
    except Malformed as error:
        raise file_error(locations.trust, error) from None


def _store(locations: Locations, projects: dict[str, ProjectRecord]) -> None:
    data = msgspec.json.format(msgspec.json.encode(Records(FORMAT_VERSION, projects)))
    with writing(locations.trust):
        write_atomically(locations.trust, data + b"\n")


def _describe(locations: Locations, entries: list[Entry]) -> ProjectTrust:
    trusted = trusted_digests(locations)
    untrusted = [entry.name for entry in entries if entry.digest not in (trusted or ())]
    changed = [] if trusted is None else untrusted
    return ProjectTrust(
        project=locations.project,
        digest=_digest_of(entries),
        trusted=is_trusted(locations) and not untrusted,
        servers=[for_review(entry, locations.project) for entry in entries],
        changed=changed,
        previous=[each for each in _last_shown(locations) if each.name in changed],
    )


def _last_shown(locations: Locations) -> list[ShownEntry]:
    try:
        stored = msgspec.json.decode(read_file(_last_shown_path(locations)) or b"", type=_LastShown)
    except Malformed, ValueError:
        return []
    return stored.servers if stored.version == FORMAT_VERSION else []


def _last_shown_path(locations: Locations) -> str:
    name = hashlib.sha256(os.fsencode(locations.project)).hexdigest()
    return os.path.join(locations.state, "trusted", f"{name}.json")


def _digest_of(entries: Iterable[Entry]) -> str:
    return hashlib.sha256("".join(each.digest for each in entries).encode()).hexdigest()
