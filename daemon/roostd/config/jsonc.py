"""Reads JSON with comments and trailing commas."""

import re
from typing import Any

import pyjson5

from roost_protocol import limits

STRING = r"""(?:"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')"""
COMMENT = r"(?://[^\r\n]*+|/\*.*?\*/)"
_BLANK = re.compile(rf"(?:\s++|{COMMENT})*+", re.DOTALL)
_DECIMAL = re.compile(rf"{STRING}|{COMMENT}|(?<![\w.])(-?\d+\.\d+)(?![\w.])", re.DOTALL)


class Malformed(Exception):
    """A file cannot be used. The message never quotes the file, which may hold secrets."""


def decode_text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        readable = error.object[: error.start].decode()
        raise Malformed(f"{_place(readable, len(readable))}: not UTF-8. Save it as UTF-8") from None


def is_blank(text: str) -> bool:
    return _BLANK.fullmatch(text) is not None


def parse(text: str) -> dict[str, Any]:
    """Decimals come back as strings: 3.10 in `args` must not reach a server as 3.1."""
    if is_blank(text):
        return {}
    try:
        document = pyjson5.decode(text, maxdepth=limits.CONFIG_DEPTH)
    except pyjson5.Json5DecoderException as error:
        near = re.search(r"near (\d+)", error.message or "")
        position = max(int(near[1]) - 1, 0) if near else len(text)
        raise Malformed(f"{_place(text, position)}: {_cause(error)}") from None
    if not isinstance(document, dict):
        raise Malformed("line 1, column 1: expected an object in { }")
    spelt = _DECIMAL.sub(lambda match: f'"{match[1]}"' if match[1] else match[0], text)
    return document if spelt == text else pyjson5.decode(spelt, maxdepth=limits.CONFIG_DEPTH)


def _cause(error: pyjson5.Json5DecoderException) -> str:
    if isinstance(error, pyjson5.Json5NestingTooDeep):
        return f"nested deeper than the limit of {limits.CONFIG_DEPTH} levels"
    words = re.sub(r"( starting)? near \d+.*| U\+\w+", "", error.message or "", flags=re.DOTALL)
    words = re.sub(r"b'([^']*)'", r"\1", words).replace("U+", "")
    return words[:1].lower() + words[1:]


def _place(text: str, position: int) -> str:
    line = text.count("\n", 0, position) + 1
    column = position - text.rfind("\n", 0, position)
    return f"line {line}, column {column}"
