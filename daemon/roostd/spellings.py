"""Finds a value in a text, however each of its characters is escaped there.

Knows the escapes of URLs, JSON, HTML and the string literals of common languages, also where one
has been applied on top of another.
"""

import functools
import re
from collections.abc import Iterable, Iterator

Span = tuple[int, int]

_ANCHOR_LENGTH = 8
_PERCENT = r"%(?:25){0,2}"
_BACKSLASH = r"(?:\\|%5[cC]){1,4}"
_AMPERSAND = r"(?:&|\\u0026|%26)(?:amp;)?"
_LETTER_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f"}
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}
_ESCAPED_ALPHANUMERIC = re.compile(
    rf"(?:{_PERCENT}|\\x|%5[cC]x|u00|u\{{0{{0,4}}|U000000|#[xX]0{{0,4}})"
    r"(?:3[0-9]|[46][1-9a-fA-F]|[57][0-9aA])|"
    r"#0{0,4}(?:4[89]|5[0-7]|6[5-9]|[7-9][0-9]|1[0-2][0-9]);|\\[01][0-7]{2}|%5[cC][01]"
)


def find(values: Iterable[str], text: str) -> Iterator[Span]:
    has_escapes = any(lead in text for lead in "%\\&+")
    words_are_plain = has_escapes and not _ESCAPED_ALPHANUMERIC.search(text)
    for value in values:
        if not has_escapes or (words_are_plain and value.isascii() and value.isalnum()):
            yield from _find_plain(value, text)
        elif not words_are_plain or all(word in text for word in _telling_words(value)):
            yield from _find_escaped(value, text)


def _find_plain(value: str, text: str) -> Iterator[Span]:
    end = 0
    while (start := text.find(value, end)) >= 0:
        end = start + len(value)
        yield start, end


def _find_escaped(value: str, text: str) -> Iterator[Span]:
    """A pattern for all of a long value would be slow to compile, and could backtrack for ever."""
    anchor = _pattern(value[:_ANCHOR_LENGTH])
    position = 0
    while found := anchor.search(text, position):
        ends = {found.start()}
        for character in value:
            ends = {end for start in ends for end in _ends(character, text, start)}
            if not ends:
                break
        position = max(min(ends, default=0), found.start() + 1)
        if ends:
            yield found.start(), max(ends)


def _ends(character: str, text: str, start: int) -> Iterator[int]:
    if text.startswith(character, start):
        yield start + 1
    if text.startswith(("%", "\\", "&", "+"), start):
        for spelling in _compiled_escapes(character):
            if found := spelling.match(text, start):
                yield found.end()


@functools.lru_cache(maxsize=1024)
def _telling_words(value: str) -> list[str]:
    return sorted(re.findall(r"[A-Za-z0-9]+", value), key=len, reverse=True)[:4]


@functools.lru_cache(maxsize=256)
def _pattern(start: str) -> re.Pattern[str]:
    return re.compile("".join(f"(?:{'|'.join((re.escape(c), *_escapes(c)))})" for c in start))


@functools.lru_cache(maxsize=512)
def _compiled_escapes(character: str) -> list[re.Pattern[str]]:
    return list(map(re.compile, _escapes(character)))


def _escapes(character: str) -> list[str]:
    """No two spellings that one pattern matches at a place differ in length."""
    code = ord(character)
    octets = character.encode(errors="surrogatepass")
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    after_backslash = [
        _BACKSLASH.join(f"u(?i:{unit})" for unit in units),
        _BACKSLASH.join(f"x(?i:{octet:02x})" for octet in octets),
        _BACKSLASH.join(f"{octet:03o}" for octet in octets),
        rf"u\{{0{{0,4}}(?i:{code:x})\}}|U(?i:{code:08x})|x(?i:{code:02x})",
    ]
    entity = rf"#0{{0,4}}{code}|#(?i:x0{{0,4}}{code:x})"
    spellings = []
    if character == "%":
        spellings += ["%25", "%2525"]
    else:
        spellings.append("".join(f"{_PERCENT}(?i:{octet:02x})" for octet in octets))
    if character == "\\":
        spellings += [rf"(?:\\|%5[cC]){{{count}}}" for count in (2, 4)]
    elif character in _LETTER_ESCAPES:
        after_backslash.append(_LETTER_ESCAPES[character])
    elif character.isascii() and not character.isalnum():
        after_backslash += [re.escape(character), f"%(?i:{code:02x})"][: 2 - (character == "%")]
    if character == " ":
        spellings.append(r"\+")
    if character in _ENTITIES:
        entity += f"|{_ENTITIES[character]}"
    if character == "&":
        spellings.append("&amp;")
    spellings.append(f"{_BACKSLASH}(?:{'|'.join(after_backslash)})")
    spellings.append(f"{_AMPERSAND}(?:{entity});")
    return spellings
