"""Adds or removes one member of a JSONC object, and leaves every other character as it was.

The text must already have parsed.
"""

import json
import re
from typing import Any, NamedTuple

import pyjson5

from roostd.config.jsonc import COMMENT, STRING, is_blank

_TOKEN = re.compile(rf"{COMMENT}|({STRING}|[{{}}\[\]:,]|[^\s{{}}\[\]:,/]+)", re.DOTALL)
_REST_OF_LINE = re.compile(r"[ \t]*(?:\r?\n|\r)")


class _Member(NamedTuple):
    name: str
    start: int
    value_start: int
    end: int
    comma: int | None


class _Object(NamedTuple):
    open: int
    members: list[_Member]
    close: int


def add_member(text: str, wrapper: str, name: str, value: Any) -> str:
    """Adds to the object under the top-level key `wrapper`; for "", to the top level."""
    newline = "\r\n" if "\r\n" in text else "\n"
    if is_blank(text):
        text += ("" if text.endswith("\n") or not text else newline) + "{}" + newline
    target = top = _scan(text, 0)
    if wrapper:
        holder = _last(top, wrapper)
        if holder is None:
            name, value = wrapper, {name: value}
        elif text[holder.value_start] != "{":  # null, or another empty stand-in
            emptied = text[: holder.value_start] + "{}" + text[holder.end :]
            return add_member(emptied, wrapper, name, value)
        else:
            target = _scan(text, holder.value_start)

    unit = (_indent_at(text, top.members[0].start) if top.members else "") or "  "
    outer = _indent_at(text, target.open)
    last = target.members[-1] if target.members else None
    indent = _indent_at(text, last.start) if last else outer + unit
    is_inline = last is not None and "\n" not in text[target.open : target.close]
    spelt = json.dumps({name: value}, indent=None if is_inline else unit, ensure_ascii=False)
    member = spelt[1:-1].strip().replace("\n" + unit, newline + indent)
    if last and last.comma is not None:
        member += ","

    # After the comments that follow the last member, so that they stay beside it.
    position = len(text[: target.close].rstrip())
    addition = f" {member}" if is_inline else newline + indent + member
    if not is_inline and "\n" not in text[position : target.close]:
        addition += newline + outer
    text = text[:position] + addition + text[position:]
    return text[: last.end] + "," + text[last.end :] if last and last.comma is None else text


def remove_member(text: str, wrapper: str, name: str) -> str:
    """Removes every member of that name: a duplicate left behind would come into force."""
    while True:
        target = _scan(text, 0)
        if wrapper:
            holder = _last(target, wrapper)
            if holder is None or text[holder.value_start] != "{":
                return text
            target = _scan(text, holder.value_start)
        member = _last(target, name)
        if member is None:
            return text
        text = _cut(text, target, member)


def _cut(text: str, target: _Object, member: _Member) -> str:
    before, after = text[: member.start], text[member.end :]
    if member.comma is not None:
        after = text[member.end : member.comma] + text[member.comma + 1 :]
    elif len(target.members) > 1 and (comma := target.members[-2].comma) is not None:
        before = before[:comma] + before[comma + 1 :]
    trimmed = before.rstrip(" \t")
    line_end = _REST_OF_LINE.match(after)
    if trimmed.endswith("\n"):
        return trimmed + after[line_end.end() :] if line_end else before + after.lstrip(" ")
    return trimmed + (after.lstrip(" ") if trimmed.endswith("{") else after)


def _scan(text: str, start: int) -> _Object:
    """The members of the first object at or after `start`."""
    tokens = (match for match in _TOKEN.finditer(text, start) if match[1])
    opening = next(tokens)
    members = []
    token = next(tokens)
    while token[1] != "}":
        key, _colon, value = token, next(tokens), next(tokens)
        token = value
        depth = int(token[1] in ("{", "["))
        while depth:
            token = next(tokens)
            depth += (token[1] in ("{", "[")) - (token[1] in ("}", "]"))
        end = token.end()
        token = next(tokens)
        comma = token.start() if token[1] == "," else None
        if comma is not None:
            token = next(tokens)
        name = pyjson5.decode(key[1]) if key[1][0] in "\"'" else key[1]
        members.append(_Member(name, key.start(), value.start(), end, comma))
    return _Object(opening.start(), members, token.start())


def _last(target: _Object, name: str) -> _Member | None:
    return next((member for member in reversed(target.members) if member.name == name), None)


def _indent_at(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]
