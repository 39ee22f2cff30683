"""Finds a value in a text, however each of its characters is escaped there.

Knows the escapes of URLs, JSON, HTML and the string literals of common languages, also where one
has been applied on top of another.
"""

import functools
import re
from collections.abc import Collection, Iterator
lazy from html.entities import html5

from roostd import regex

Span = tuple[int, int]

_ANCHOR_LENGTH = 8
_SLICE = 64 * 1024
_LONGEST_ESCAPE = 32
_PERCENT = r"%(?:25){0,2}"
_BACKSLASH = r"(?:\\|%5[cC]){1,4}"
_AMPERSAND = r"(?:&|\\u0026|%26)(?:amp;)?"
_LETTER_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f"}
_HEX = r"(?:3[0-9]|[46][1-9a-fA-F]|[57][0-9aA])"  # Of a letter or a digit.
_ESCAPED_ALPHANUMERIC = regex.lazy(
    rf"((?=[%\\&])(?:(?:{_PERCENT}|{_BACKSLASH}(?:x|u00|U000000)){_HEX}"
    rf"|{_BACKSLASH}(?:u\{{0{{0,4}}{_HEX}\}}|0[67][0-7]|1[0-7][0-7])"
    rf"|{_AMPERSAND}#(?:[xX]0{{0,4}}{_HEX}|0{{0,4}}(?:[4-9][0-9]|1[0-2][0-9]));))"
)
# The start of a word that could be read as the end of an escape, as "41" is after "%".
_DOUBTFUL_START = regex.lazy(r"[0-9a-fA-FxXuUmp]{0,11}")


def find(values: Collection[str], text: str) -> Iterator[Span]:
    """The search with escapes is slow, so it is kept for values whose words are in the text."""
    has_escapes = any(lead in text for lead in "%\\&+")
    plain = _with_plain_words(text) if values and has_escapes else text
    is_decoded = len(plain) < len(text)
    for value in values:
        if not has_escapes or (not is_decoded and value.isascii() and value.isalnum()):
            yield from _find_plain(value, text)
        elif all(word in plain for word in _telling_words(value, is_decoded)):
            yield from _find_escaped(value, text)


def _with_plain_words(text: str) -> str:
    """The text with each escaped letter or digit spelt as itself."""
    done: list[str] = []
    rest = ""
    for start in range(0, len(text), _SLICE):  # Split at once, it would take 20 times its size.
        *pieces, last = _ESCAPED_ALPHANUMERIC.split(rest + text[start : start + _SLICE])
        pieces[1::2] = map(_unescaped, pieces[1::2])
        done += "".join(pieces), last[:-_LONGEST_ESCAPE]
        rest = last[-_LONGEST_ESCAPE:]
    return "".join(done) + rest


@functools.lru_cache(maxsize=1024)
def _unescaped(escape: str) -> str:
    if decimal := re.search(r"#(\d+);", escape):
        return chr(int(decimal[1]))
    if octal := re.search(rf"{_BACKSLASH}(\d+)\Z", escape):
        return chr(int(octal[1], 8))
    return chr(int(escape.rstrip(";}")[-2:], 16))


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
def _telling_words(value: str, is_decoded: bool) -> list[str]:
    words = re.findall(r"[A-Za-z0-9]+", value)
    if is_decoded:
        words = [_DOUBTFUL_START.sub("", word, count=1) for word in words]
    return sorted(words, key=len, reverse=True)[:4]


@functools.lru_cache(maxsize=512)
def _entity_names(character: str) -> list[str]:
    return [name[:-1] for name, meant in html5.items() if meant == character and name[-1] == ";"]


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
    if 0x80 <= code <= 0xFF:  # In Latin-1, as JavaScript's `escape` has it.
        spellings.append(f"{_PERCENT}(?i:{code:02x})")
    entity = "|".join((entity, *_entity_names(character)))
    if character == "&":
        spellings.append("&amp;")
    spellings.append(f"{_BACKSLASH}(?:{'|'.join(after_backslash)})")
    spellings.append(f"{_AMPERSAND}(?:{entity});")
    return spellings
