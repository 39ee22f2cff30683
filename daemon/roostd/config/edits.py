"""`add` and `remove`: changes to the user's files that can lose nothing."""

import codecs
import os
import stat
from collections.abc import Callable
from datetime import datetime
from typing import Any

from roost_protocol import limits
from roost_protocol.errors import Code, RoostError
from roost_protocol.methods.config import Edited
from roostd.config import jsonc, splice, trust
from roostd.config.entries import Entry, parse_entries, wrappers_in
from roostd.config.files import file_error, read_file, writing
from roostd.config.loader import Config
from roostd.config.locations import Source
from roostd.config.problems import Malformed
from roostd.storage import write_atomically

_ATTEMPTS = 5


class _SavedMeanwhile(Exception):
    pass


def add(config: Config, name: str, entry: dict[str, Any], *, to_project: bool) -> Edited:
    locations = config.locations
    if to_project and not locations.project_sources:
        raise RoostError(
            Code.CONFIG, f"{locations.project} cannot be a project. Run this in a project's folder."
        )
    source = locations.project_sources[0] if to_project else config.explicit or locations.user_file
    problem = Entry(name, source, entry).problem if name.strip() else "it needs a name."
    if problem:
        raise RoostError(Code.CONFIG, f"Cannot add '{name}': {problem}")

    def change(text: str) -> str:
        if name in parse_entries(source, text.encode()):
            raise RoostError(
                Code.CONFIG, f"{source.path} already has '{name}'. Remove it first, or rename."
            )
        wrappers = wrappers_in(jsonc.parse(text), source) or source.wrappers
        return splice.add_member(text, wrappers[0], name, entry)

    backup = _rewrite(source, name, change, locations.state, 0o644 if to_project else 0o600)
    notes = []
    if to_project:
        try:
            _trust_own_addition(config, source, name)
        except RoostError as error:
            notes.append(f"'{name}' is not trusted yet: {error.message}")
    after = config.read_again()
    notes += (note for note in after.notes if source.path in note)
    if any(each.name == name and each.source == source for each in after.gateways):
        notes.append(f"Roost itself skips '{name}': it is Roost's own gateway.")
    if in_force := after.servers.get(name):
        if in_force.entry.source != source:
            notes.append(f"The entry in {in_force.entry.source.path} overrides this one.")
        elif in_force.error:
            notes.append(f"'{name}' cannot start yet: {in_force.error}")
    return Edited(source.path, backup, None, notes)


def remove(config: Config, entry: Entry) -> Edited:
    source, name = entry.source, entry.name

    def change(text: str) -> str:
        for wrapper in wrappers_in(jsonc.parse(text), source):
            text = splice.remove_member(text, wrapper, name)
        return text

    backup = _rewrite(source, name, change, config.locations.state)
    remaining = config.read_again().servers.get(name)
    if remaining is None:
        return Edited(source.path, backup, None, [])
    path = remaining.entry.source.path
    return Edited(source.path, backup, path, [f"The entry '{name}' in {path} now applies."])


def _trust_own_addition(config: Config, source: Source, name: str) -> None:
    """The user wrote this entry, which says nothing about the project's other entries."""
    entries = trust.project_entries(config.locations)
    added = {each.digest for each in entries if (each.name, each.source) == (name, source)}
    trusted = trust.trusted_digests(config.locations)
    if trusted is not None or len(entries) == len(added):
        trust.store(config.locations, (trusted or set()) | added)


def _rewrite(
    source: Source, name: str, change: Callable[[str], str], state: str, new_mode: int = 0o600
) -> str | None:
    """Returns the backup's path. Starts over if someone else saves the file meanwhile."""
    for _ in range(_ATTEMPTS):
        try:
            with writing(source.path):
                return _rewrite_once(source, name, change, state, new_mode)
        except _SavedMeanwhile:
            continue
        except Malformed as error:
            raise file_error(source.path, error) from None
    raise RoostError(Code.CONFIG, f"{source.path} keeps changing, and was left alone. Try again.")


def _rewrite_once(
    source: Source, name: str, change: Callable[[str], str], state: str, mode: int
) -> str | None:
    path = source.path
    old = read_file(path)
    mark = codecs.BOM_UTF8 if old and old.startswith(codecs.BOM_UTF8) else b""
    new = mark + change(jsonc.decode_text(old or b"")).encode()
    if _others(source, name, new) != _others(source, name, old or b""):
        raise Malformed(f"editing '{name}' would affect other entries", "Edit the file by hand")
    if len(new) > limits.CONFIG_BYTES:
        raise Malformed("the entry would take it over the size limit", "Make room first")

    backup = None
    if old is not None:
        mode = stat.S_IMODE(os.stat(path).st_mode)
        if not mode & stat.S_IWUSR:
            raise RoostError(Code.CONFIG, f"{path} is read-only. Run `chmod u+w` on it first.")
        stamp = datetime.now().strftime("%Y%m%dT%H%M%S.%f")
        backup = os.path.join(state, "backups", f"{stamp}-{os.path.basename(path).lstrip('.')}")
        write_atomically(backup, old)

    def check_unchanged() -> None:
        if read_file(path) != old:
            raise _SavedMeanwhile

    write_atomically(path, new, mode=mode, last_check=check_unchanged)
    return backup


def _others(source: Source, name: str, data: bytes) -> set[str]:
    return {each.digest for each in parse_entries(source, data).values() if each.name != name}
