"""Decides in which of Roost's files, and under which name, a definition is kept."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from roostd.config.entries import Entry, parse_entries
from roostd.config.files import file_error, read_file
from roostd.config.locations import Source, plain_name
from roostd.config.problems import Malformed
from roostd.setup import exposure
from roostd.setup.documents import Document
from roostd.setup.survey import Found, Survey
from roostd.setup.translation import meaning


class Definition(NamedTuple):
    """An entry of Roost's. `unsaved` is what to write, if its file lacks it so far."""

    entry: Entry
    unsaved: Document | None = None


class Shelves:
    """Roost's files as they will be, once the definitions that were `put` are saved.

    With `keeps_apart`, a new definition goes to no file that Roost reads unasked.
    """

    def __init__(self, survey: Survey, *, keeps_apart: bool) -> None:
        self._keeps_apart = keeps_apart
        self._survey = survey
        self._locations = survey.locations
        self._held: dict[Source, dict[str, Definition]] = {}
        self._is_writable: dict[Source, bool] = {}

    def place_for(self, found: Found, written: Document) -> Definition:
        """An equal definition of that name, or a new one under the first name that is free."""
        present = self.in_force(found.project)
        sources = self._sources(found.project)
        home = next((each for each in sources if self._suits(each, found.file)), sources[-1])
        new = Entry(found.name, home, written)
        for name in _names(found):
            if name not in present:
                break
            other = present[name].entry
            if not new.problem and not other.problem and meaning(other.keys) == meaning(new.keys):
                return present[name]
        return Definition(Entry(name, home, written), written)

    def put(self, definition: Definition) -> None:
        self._read(definition.entry.source)[definition.entry.name] = definition

    def in_force(self, project: str | None) -> dict[str, Definition]:
        sources = self._sources(project)
        if project is None:
            sources = [self._locations.user_sources[0], *sources]
        return {name: each for source in sources for name, each in self._read(source).items()}

    def _sources(self, project: str | None) -> list[Source]:
        usual = self._locations.user_sources[1:] if project is None else []
        return [*usual, *self._locations.moved_sources(project)]

    def _suits(self, source: Source, origin: str) -> bool:
        """Any part of a definition may be a secret."""
        if self._keeps_apart and source in self._locations.user_sources:
            return False
        if source not in self._is_writable:
            is_shared = exposure.could_be_committed(source.path)
            is_shared |= bool(self._survey.readers(source.path, None) - {"Roost"})
            obstacle = exposure.why_not_editable(source.path, self._locations.home)
            self._is_writable[source] = not is_shared and not obstacle
        return self._is_writable[source] and not exposure.is_more_readable(source.path, origin)

    def _read(self, source: Source) -> dict[str, Definition]:
        if source not in self._held:
            try:
                entries = parse_entries(source, read_file(source.path) or b"")
            except Malformed as error:
                raise file_error(source.path, error) from None
            self._held[source] = {name: Definition(entry) for name, entry in entries.items()}
        return self._held[source]


def _names(found: Found) -> Iterator[str]:
    name = plain_name(found.name)
    yield name
    yield f"{name}-{found.agent.name}"
    yield from (f"{name}-{found.agent.name}-{number}" for number in itertools.count(2))
