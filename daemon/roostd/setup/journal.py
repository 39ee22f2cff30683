"""The record of what setup changed, from which `--undo` works.

A change is recorded before it is made, so the record may list one that never happened, but lacks
none that did.
"""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct

from roost_protocol.errors import Code, RoostError
from roostd.config.files import file_error, read_file, writing
from roostd.config.problems import Malformed
from roostd.setup.documents import Document, Patch
from roostd.setup.survey import FILE_BYTES
from roostd.storage import write_atomically

FORMAT_VERSION = 1


class Change(Struct, kw_only=True):
    """One edit of one entry. `before` and `after` hold the keys that differ; None, no entry."""

    file: str
    path: tuple[str, ...]
    before: Document | None
    after: Document
    patch: Patch
    # For an agent's entry: whose it is, and the name and file of the definition that it runs.
    agent: str | None = None
    project: str | None = None
    runs: tuple[str, str] | None = None


class Grant(Struct):
    """Trust that setup gave to one entry of a project's file."""

    project: str
    runs: tuple[str, str]
    digest: str


class _Versioned(Struct):
    version: int


class Record(_Versioned):
    changes: list[Change] = []
    grants: list[Grant] = []
    created_files: list[str] = []


class Journal:
    def __init__(self, state: str) -> None:
        self.state = state
        self.path = os.path.join(state, "setup.json")
        try:
            data = read_file(self.path, limit=FILE_BYTES)
            self.record = Record(FORMAT_VERSION) if data is None else _parse(data)
        except Malformed as error:
            raise file_error(self.path, error) from None

    def add(self, changes: Sequence[Change], *, creates_file: bool) -> None:
        """Each replaces an earlier record of its entry, which is evidently no longer in force."""
        record = self.record
        places = {(change.file, change.path) for change in changes}
        earlier = [each for each in record.changes if (each.file, each.path) not in places]
        record.changes = [*earlier, *changes]
        if creates_file:
            record.created_files = list({*record.created_files, changes[0].file})
        self.save()

    def save(self) -> None:
        record = self.record
        edited = {change.file for change in record.changes}
        record.created_files = sorted(edited.intersection(record.created_files))
        with writing(self.path):
            if record.changes or record.grants:
                text = json.dumps(msgspec.to_builtins(record), indent=1)
                write_atomically(self.path, text.encode() + b"\n")
            elif os.path.lexists(self.path):
                os.unlink(self.path)


@contextlib.contextmanager
def only_one_run(state: str) -> Iterator[None]:
    path = os.path.join(state, "setup.lock")
    with writing(path):
        os.makedirs(state, mode=0o700, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RoostError(
                Code.CONFIG, "Another `roost setup` is running. Wait for it."
            ) from None
        yield
    finally:
        os.close(descriptor)


def _parse(data: bytes) -> Record:
    try:
        values = json.loads(data)
        version = msgspec.convert(values, _Versioned).version
        if version != FORMAT_VERSION:
            raise Malformed(f"format version {version} is from a newer Roost", "Upgrade Roost")
        return msgspec.convert(values, Record)
    except ValueError, msgspec.ValidationError:
        remedy = "Move it away. The earlier versions of your files are in backups/, beside it"
        raise Malformed("damaged", remedy) from None
