"""Hides the parts of a file that an edit does not concern, so that they cost it no time.

Each such part becomes one short member or table. What remains is a valid document, with the
layout of the whole.
"""

import itertools
import re
import tomllib
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from roostd.config import splice

TOML_STRING = (
    r'''"""(?:[^"\\]++|\\.|"(?!""))*+"{3,5}|"(?:[^"\\]++|\\.)*+"'''
    r"""|'''.*?'{3,5}|'[^']*+'"""
)
_TOML_GAP = re.compile(r"\s*+((?:\s++|#[^\n]*+)*+)")
_TOML_STOP = re.compile(rf"(?:{TOML_STRING}|#[^\n]*+|[^\[\]{{}}\n])*+(.?)", re.DOTALL)
_TOML_KEY = re.compile(rf"[ \t]*+({TOML_STRING}|[\w-]++)[ \t]*+\.?")
_MEMBER, _KEY, _TABLE = '"{}":0', "{}=0", "[{}]"

Paths = Collection[Sequence[str]]


class _Part(NamedTuple):
    start: int
    end: int
    form: str


class _Statement(NamedTuple):
    """A TOML header, or a key with its value. `lead` is where the comments above it start."""

    lead: int
    start: int
    end: int
    is_header: bool


class Folded:
    """`text` has what is at `paths`, and in TOML their siblings. The whole must have parsed."""

    def __init__(self, whole: str, paths: Paths, *, is_toml: bool) -> None:
        stem = next(each for n in itertools.count() if (each := f"fold{n}-") not in whole)
        self.marker = re.compile(rf'"{stem}\d+":0|{stem}\d+=0|\[{stem}\d+\]')
        self._hidden: dict[str, str] = {}
        pieces: list[str] = []
        position = 0
        for part in (_toml_parts if is_toml else _jsonc_parts)(whole, paths) if paths else ():
            marker = part.form.format(f"{stem}{len(self._hidden):06}")
            self._hidden[marker] = whole[part.start : part.end]
            pieces += whole[position : part.start], marker
            position = part.end
        self.text = "".join(pieces) + whole[position:]

    def unfold(self, text: str) -> str:
        return self.marker.sub(lambda match: self._hidden[match[0]], text)


def _jsonc_parts(text: str, paths: Paths) -> Iterator[_Part]:
    return (_Part(*span, _MEMBER) for span in splice.spans_beside(text, paths))


def _toml_parts(text: str, paths: Paths) -> Iterator[_Part]:
    """Also the comments above an entry's header, which tomlkit takes for the previous table's."""
    wanted = {path[0] for path in paths}
    table: list[str] = []
    hidden: _Part | None = None
    for statement in _toml_statements(text):
        previous = table
        if statement.is_header:
            table = _first_keys(text, statement.start)
        if (table or _first_keys(text, statement.start))[0] not in wanted:
            start = hidden.start if hidden else statement.lead
            hidden = _Part(start, statement.end, _TABLE if table else _KEY)
        elif hidden:
            yield hidden
            hidden = None
        elif previous and table != previous and statement.lead < statement.start:
            comments = text[statement.lead : statement.start].rstrip(" \t\r\n")
            yield _Part(statement.lead, statement.lead + len(comments), _TABLE)
    if hidden:
        yield hidden


def _toml_statements(text: str) -> Iterator[_Statement]:
    position = 0
    while (gap := _TOML_GAP.match(text, position)) and gap.end() < len(text):
        position, depth = gap.end(), 0
        for stop in _TOML_STOP.finditer(text, position):
            if not stop[1] or (stop[1] == "\n" and not depth):
                break
            depth += (stop[1] in "[{") - (stop[1] in "]}")
        end = stop.start(1) - text.endswith("\r", 0, stop.start(1))
        yield _Statement(gap.start(1), position, end, text[position] == "[")
        position = stop.end()


def _first_keys(text: str, start: int) -> list[str]:
    """Up to two, of the dotted key or the header at `start`."""
    position = start + text.startswith("[", start) + text.startswith("[[", start)
    keys: list[str] = []
    while len(keys) < 2 and (key := _TOML_KEY.match(text, position)):
        keys += tomllib.loads(f"{key[1]}=0")
        position = key.end()
    return keys
