"""Reads and edits the text of a JSONC or TOML file, and proves each edit by reading it back."""

import bisect
import codecs
import json
import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pyjson5
import tomlkit
from tomlkit.exceptions import TOMLKitError

from roostd.config import jsonc, splice
from roostd.config.problems import Malformed
from roostd.setup.folding import TOML_STRING, Folds, Paths

Document = dict[str, Any]
_Edits = dict[tuple[str, ...], Document | None]

_JSONC_COMMENT = re.compile(rf"{jsonc.STRING}|({jsonc.COMMENT})", re.DOTALL)
_TOML_COMMENT = re.compile(rf"{TOML_STRING}|(#[^\r\n]*+)", re.DOTALL)
_TOML_FAULT = re.compile(r"(.*) \(at (.*)\)", re.DOTALL)
_MOST_PLACES = 20


class Patch(NamedTuple):
    """The text `old` became `new`. `offset` helps to tell equal places apart."""

    offset: int
    old: str
    new: str


class Text:
    """The content of a file. `original` is what it said before any edit. Raises Malformed."""

    def __init__(self, path: str, data: bytes | None) -> None:
        self._is_toml = path.endswith(".toml")
        self._mark = codecs.BOM_UTF8 if data and data.startswith(codecs.BOM_UTF8) else b""
        whole = jsonc.decode_text(data or b"")
        # A file that is strict JSON stays so: not every agent takes a trailing comma.
        strict = None if self._is_toml else _parse_json(whole)
        lenient = _parse_toml if self._is_toml else jsonc.parse
        self._parse = lenient if strict is None else _parse_json
        self.original = lenient(whole) if strict is None else strict
        self._edits: _Edits = {}
        self._folds = Folds(whole, is_toml=self._is_toml)
        self._text = whole
        self._values: Document | None = self.original

    @property
    def values(self) -> Document:
        """What it says now, but for the parts that `focus_on_each` has folded away."""
        if self._values is None:
            self._values = self._parse(self._text) or {}
        return self._values

    def focus_on_each[T](self, items: Sequence[T], paths_of: Callable[[T], Paths]) -> Iterator[T]:
        """Yields each item while all but its paths are folded away, so that its edit is quick.

        It narrows by halves, since to fold the whole file for each item would be quadratic.
        """
        outer_folds = len(self._folds)
        self._show(
            self._folds.fold(self._text, [path for each in items for path in paths_of(each)])
        )
        if middle := len(items) // 2:
            yield from self.focus_on_each(items[:middle], paths_of)
            yield from self.focus_on_each(items[middle:], paths_of)
        else:
            yield from items
        self._show(self._folds.unfold(self._text, but_first=outer_folds))

    def to_bytes(self) -> bytes:
        """The whole file, once it has been read back. Raises Malformed."""
        whole = self._folds.unfold(self._text)
        if self._edits and self._read_back(whole, self.original, self._edits) is None:
            raise Malformed("it is laid out in a way that Roost cannot edit safely")
        return self._mark + whole.encode()

    @property
    def is_empty(self) -> bool:
        """Whether it has neither a comment nor anything but empty objects."""
        return all(value == {} for value in self.values.values()) and not self._comments(self._text)

    def put(self, path: Sequence[str], entry: Document | None) -> Patch:
        """Makes the object at `path` say `entry`, or removes it. Equal keys are not touched."""
        old, current = self._text, value_at(self.values, *path)
        edit = _edit_toml if self._is_toml else _edit_jsonc
        try:
            new = self._with_lost_comments(edit(old, path, current, entry))
        except pyjson5.Json5Exception, TOMLKitError, ValueError:  # The editors have limits.
            new = old
        if not self._accept(new, path, entry):
            raise Malformed(f"'{path[-1]}' is laid out in a way that Roost cannot edit safely")
        return self._patch(old, new)

    def put_back(self, path: Sequence[str], entry: Document | None, patch: Patch) -> None:
        """As `put`, but in the words that `patch` replaced, if its own are still there."""
        if self._revert(patch, path, entry):
            return
        # Only a moved comment or a scattered TOML table makes a patch reach across a fold.
        if self._parse is not _parse_json and patch.new in (
            whole := self._folds.unfold(self._text)
        ):
            self._show(whole)
            if self._revert(patch, path, entry):
                return
        self.put(path, entry)

    def _show(self, text: str, values: Document | None = None) -> None:
        self._text, self._values = text, values

    def _revert(self, patch: Patch, path: Sequence[str], entry: Document | None) -> bool:
        text = self._text
        places = (match.start() for match in re.finditer(re.escape(patch.new), text))
        return any(
            self._accept(text[:place] + patch.old + text[place + len(patch.new) :], path, entry)
            for place in sorted(places, key=lambda each: abs(each - patch.offset))[:_MOST_PLACES]
        )

    def _patch(self, old: str, new: str) -> Patch:
        head = _common_length(old, new)
        tail = _common_length(old[head:][::-1], new[head:][::-1])
        for marker in self._folds.marker.finditer(old):  # Half of one could not be unfolded.
            if marker.start() < head < marker.end():
                head = marker.start()
            if marker.start() < len(old) - tail < marker.end():
                tail = len(old) - marker.end()
        before, after = (self._folds.unfold(each[head : len(each) - tail]) for each in (old, new))
        return Patch(head, before, after)

    def _accept(self, text: str, path: Sequence[str], entry: Document | None) -> bool:
        values = self._read_back(text, self.values, {tuple(path): entry})
        if values is not None:
            self._show(text, values)
            self._edits[tuple(path)] = entry
        return values is not None

    def _read_back(self, text: str, earlier: Document, edits: _Edits) -> Document | None:
        """What `text` says, if that is what `earlier` does but for exactly these edits."""
        try:
            values = self._parse(text)
        except Malformed:
            return None
        if any(value_at(values, *path) != entry for path, entry in edits.items()):
            return None
        return values if _without(values, edits) == _without(earlier, edits) else None

    def _comments(self, text: str) -> Counter[str]:
        pattern = _TOML_COMMENT if self._is_toml else _JSONC_COMMENT
        return Counter(filter(None, pattern.findall(text)))

    def _with_lost_comments(self, new: str) -> str:
        """A comment inside a value that was replaced goes above the first changed line."""
        lost = self._comments(self._text) - self._comments(new)
        line = new.rfind("\n", 0, _common_length(self._text, new)) + 1
        indent = new[line : len(new) - len(new[line:].lstrip(" \t"))]
        newline = "\r\n" if "\r\n" in self._text else "\n"
        comments = "".join(indent + comment + newline for comment in lost.elements())
        return new[:line] + comments + new[line:]


def value_at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def object_at(document: object, *path: str) -> Document:
    value = value_at(document, *path)
    return value if isinstance(value, dict) else {}


def _without(document: Any, paths: Paths) -> Any:
    """All but what is at `paths`, and the objects that hold nothing else."""
    if not isinstance(document, dict):
        return document
    inner_paths = defaultdict(list)
    for key, *rest in paths:
        inner_paths[key].append(rest)
    kept = {key: value for key, value in document.items() if key not in inner_paths}
    for key, rests in inner_paths.items():
        if all(rests) and (inner := _without(document.get(key), rests)):
            kept[key] = inner
    return kept


def _common_length(one: str, other: str) -> int:
    ends = range(1, min(len(one), len(other)) + 1)
    return bisect.bisect(ends, False, key=lambda end: one[:end] != other[:end])


def _parse_json(text: str) -> Document | None:
    """Claude Code's file can be deeper than Roost's may be, and has half surrogate pairs."""
    try:
        values = json.loads(text, parse_float=str, parse_constant=str)
    except ValueError, RecursionError:
        return None
    return values if isinstance(values, dict) else None


def _parse_toml(text: str) -> Document:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        fault = _TOML_FAULT.fullmatch(str(error))
        raise Malformed(f"{fault[2]}: {fault[1]}" if fault else "not valid TOML") from None


def _edit_jsonc(text: str, path: Sequence[str], current: Any, entry: Document | None) -> str:
    if entry is None:
        return splice.remove_at(text, path)
    if not isinstance(current, dict):
        return splice.set_at(text, path, entry)
    for key, value in entry.items():
        if key not in current or current[key] != value:
            text = splice.set_at(text, (*path, key), value)
    for key in current.keys() - entry.keys():
        text = splice.remove_at(text, (*path, key))
    return text


def _edit_toml(text: str, path: Sequence[str], current: Any, entry: Document | None) -> str:
    def inline(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        table = tomlkit.inline_table()
        table.update(value)
        return table

    document = tomlkit.parse(text)
    holder: Any = document
    *parents, name = path
    for key in parents:
        if key not in holder:
            holder[key] = tomlkit.table(is_super_table=True)
        holder = holder[key]
    if entry is None:
        del holder[name]
    elif current is None:
        holder[name] = {key: inline(value) for key, value in entry.items()}
    else:
        for key, value in entry.items():
            if key in current and current[key] != value and isinstance(value, dict):
                del holder[name][key]
            if current.get(key) != value:
                holder[name][key] = inline(value)
        for key in current.keys() - entry.keys():
            del holder[name][key]
    edited = tomlkit.dumps(document)
    is_crlf = "\r\n" in text and text.count("\n") == text.count("\r\n")
    return re.sub(r"\r?\n", "\r\n", edited) if is_crlf else edited
