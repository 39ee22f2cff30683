"""`add`, `remove`, `enable` and `disable`: each changes one entry and nothing else. They block."""

import codecs
from collections.abc import Callable
from typing import Any

from roost_protocol.errors import Code, RoostError
from roost_protocol.methods.config import Edited
from roostd.config import jsonc, splice, trust
from roostd.config.entries import Entry, parse_entries, servers_under, wrappers_in
from roostd.config.files import unwatched, writing
from roostd.config.loader import Config
from roostd.config.locations import Source
from roostd.config.problems import Malformed, NotAProgram
from roostd.config.rewriting import rewrite
from roostd.config.stashing import Stash


def add(
    config: Config, name: str, entry: dict[str, Any], *, to_project: bool, replace: bool = False
) -> Edited:
    locations = config.locations
    if to_project and not locations.project_sources:
        raise RoostError(
            Code.CONFIG, f"{locations.project} cannot be a project. Run this in a project's folder."
        )
    sources = locations.project_sources if to_project else [config.explicit or locations.user_file]
    source = sources[0]
    if replace and (in_force := config.servers.get(name)):
        in_reach = sources if to_project or config.explicit else locations.user_sources
        source = in_force.entry.source if in_force.entry.source in in_reach else source
    given = Entry(name, source, entry)
    if problem := given.problem if name.strip() else "it needs a name.":
        raise RoostError(Code.CONFIG, f"Cannot add '{name}': {problem}")
    if isinstance(slip := config.problem_with(given), NotAProgram):
        raise RoostError(Code.CONFIG, f"Cannot add '{name}': {slip.cause}. {slip.when_typed}.")
    notes: list[str] = []

    def change(text: str) -> str:
        if name in parse_entries(source, text.encode()) and not replace:
            raise RoostError(
                Code.CONFIG, f"{source.path} already has '{name}'. Use --replace, or another name."
            )
        notes.clear()
        written = _without_secrets(config, given, notes) if to_project else entry
        text = splice.set_at(text, _path_to(text, source, name), written)
        if to_project:
            _trust_own_addition(config, parse_entries(source, text.encode())[name], notes)
        return text

    backup = _rewrite(config, source, name, change, 0o644 if to_project else 0o600)
    return Edited(source.path, backup, None, notes + _outlook(config, source, name))


def remove(config: Config, entry: Entry) -> Edited:
    source, name = entry.source, entry.name

    def change(text: str) -> str:
        for wrapper in wrappers_in(jsonc.parse(text), source):
            text = splice.remove_member(text, wrapper, name)
        return text

    backup = _rewrite(config, source, name, change)
    remaining = config.read_again(unwatched).servers.get(name)
    if remaining is None:
        return Edited(source.path, backup, None, [])
    path = remaining.entry.source.path
    return Edited(source.path, backup, path, [f"The entry '{name}' in {path} now applies."])


def switch(config: Config, entry: Entry, *, is_on: bool) -> Edited:
    """Enables or disables an entry. One that was trusted stays so."""
    source, name, locations = entry.source, entry.name, config.locations

    def change(text: str) -> str:
        before = parse_entries(source, text.encode()).get(name)
        if before is None or not isinstance(before.raw, dict):
            raise Malformed(f"'{name}' is not an entry there", "Run `roost doctor`")
        if before.disabled != is_on:
            return text
        path = _path_to(text, source, name)
        if "enabled" in before.raw:
            text = splice.set_at(text, (*path, "enabled"), is_on)
        if is_on:
            text = splice.remove_at(text, (*path, "disabled"))
        elif "enabled" not in before.raw:
            text = splice.set_at(text, (*path, "disabled"), True)
        is_projects = source in locations.project_sources
        if is_projects and before.digest in (trust.trusted_digests(locations) or ()):
            after = parse_entries(source, text.encode()).get(name)
            trust.allow(locations, [after.digest] if after else [])
        return text

    backup = _rewrite(config, source, name, change)
    return Edited(source.path, backup, None, _outlook(config, source, name) if is_on else [])


def _path_to(text: str, source: Source, name: str) -> tuple[str, ...]:
    """Where the entry in force is, or where a new one belongs."""
    document = jsonc.parse(text)
    wrappers = wrappers_in(document, source)
    holders = [wrapper for wrapper in wrappers if name in servers_under(document, wrapper)]
    wrapper = (holders or wrappers or source.wrappers)[0]
    return (wrapper, name) if wrapper else (name,)


def _without_secrets(config: Config, entry: Entry, notes: list[str]) -> dict[str, Any]:
    stash = Stash(entry, config.read_again(unwatched).variables)
    if stash.variables:
        path = config.locations.env_file
        with writing(path):
            stash.save(config.locations)
        names = ", ".join(stash.variables)
        notes.append(f"Others read a project's file, so {names} went to {path} instead.")
    return stash.entry


def _trust_own_addition(config: Config, added: Entry, notes: list[str]) -> None:
    """The user wrote this entry, which says nothing about the rest of the project."""
    try:
        is_alone = all(each.name == added.name for each in trust.project_entries(config.locations))
        if is_alone or trust.trusted_digests(config.locations) is not None:
            trust.allow(config.locations, [added.digest])
    except RoostError as error:
        notes.append(f"'{added.name}' is not trusted yet: {error.message}")


def _outlook(config: Config, source: Source, name: str) -> list[str]:
    """Whatever will keep the entry from starting."""
    after = config.read_again(unwatched)
    notes = [note for note in after.notes if source.path in note]
    if any(each.name == name and each.source == source for each in after.gateways):
        notes.append(f"Roost itself skips '{name}': it is Roost's own gateway.")
    if in_force := after.servers.get(name):
        if in_force.entry.source != source:
            notes.append(f"The entry in {in_force.entry.source.path} overrides this one.")
        elif in_force.error:
            notes.append(f"'{name}' cannot start yet: {in_force.error}")
    return notes


def _rewrite(
    config: Config, source: Source, name: str, change: Callable[[str], str], new_mode: int = 0o600
) -> str | None:
    def others(data: bytes) -> set[str]:
        return {each.digest for each in parse_entries(source, data).values() if each.name != name}

    def change_bytes(old: bytes | None) -> bytes:
        mark = codecs.BOM_UTF8 if old and old.startswith(codecs.BOM_UTF8) else b""
        new = mark + change(jsonc.decode_text(old or b"")).encode()
        if others(new) != others(old or b""):
            raise Malformed(f"editing '{name}' would affect other entries", "Edit the file by hand")
        return new

    return rewrite(source.path, change_bytes, config.locations.state, new_mode=new_mode)
