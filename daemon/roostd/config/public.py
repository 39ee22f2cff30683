"""Shows an entry to other sessions and in logs, where any argument is taken for a secret."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from roost_protocol.records import ShownEntry
from roostd import regex
from roostd.config import runners
from roostd.masking import MASK, is_secret_name
from roostd.passwords import ROUTE_STEP
from roostd.placeholders import PLACEHOLDER

_FLAG = regex.lazy(r"--[a-z][a-z\d.-]{0,40}|-[A-Za-z]{1,2}")
_COMMON_WORD = regex.lazy(r"run|exec|start|serve|server|mcp|stdio|true|false")
_PATH = regex.lazy(r"(?:~|\.\.?|\$\{\w+\})?(?:/[\w.@-]+)+/?|[./~]")
_PACKAGE = regex.lazy(r"[\w.@/:=-]+")
_URL = regex.lazy(r"(?P<origin>[a-z][\w+]*://[^/?#\s]*)(?P<path>[^?#\s]*)(?P<rest>\S*)")
_WORD = regex.lazy(r"""[^\s"',;=]+""")
_PART = regex.lazy(r"[^@/&?|<>(){}[\]]+")
_SCRIPT = regex.lazy(r"[\w./-]+\.(?:py|[cm]?js|ts|jar|sh)")
_PROSE_WORDS = 8
_ROUTE = regex.lazy(rf"{ROUTE_STEP}|\$\{{\w+\}}")


def for_others(shown: ShownEntry) -> ShownEntry:
    """Keeps the program, its package or script, the names of flags, paths and placeholders."""
    argv = (shown.command or "", *shown.args)
    operand = runners.own_arguments(argv)

    def argument(index: int, word: str) -> str:
        if _is_name(word) or _is_variable(word):
            return word
        flag, equals, value = word.partition("=")
        if equals and _FLAG.fullmatch(flag):
            return f"{flag}={value if _is_variable(value) else MASK}"
        if is_secret_name(argv[index - 1]) and argv[index - 1].startswith("-"):
            return MASK
        is_package = index == operand and _is_package(word)
        return word if is_package or _PATH.fullmatch(word) else _url(word)

    program, space, _ = _split_command(argv[0])
    return msgspec.structs.replace(
        shown,
        command=shown.command and program + (space and f" {MASK}"),
        args=[argument(index, word) for index, word in enumerate(argv) if index],
        url=shown.url and (shown.url if _is_variable(shown.url) else _url(shown.url)),
        env=dict.fromkeys(shown.env, MASK),
        headers=dict.fromkeys(shown.headers, MASK),
        grants={},
    )


def withheld_words(argv: Sequence[str], values: Iterable[str]) -> Iterator[str]:
    """What `for_others` keeps back of an entry, in the pieces that its server may echo.

    `values` are its URL, and those of its variables and headers.
    """
    operand = runners.own_arguments(argv)
    for index, argument in enumerate(argv):
        flag, _, value = argument.partition("=")
        if not index:
            yield from _pieces(_split_command(argument)[2])
        elif index != operand or not _is_package(argument):
            text = value if _FLAG.fullmatch(flag) else argument
            yield from _pieces(text, may_be_prose=not runners.is_script(argv, index))
    for value in values:
        yield from _pieces(value)


def _pieces(text: str, *, may_be_prose: bool = False) -> Iterator[str]:
    words = _WORD.findall(text)
    if may_be_prose and len(words) >= _PROSE_WORDS and " -" not in text:
        words = [word for word in words if not word.rstrip(".:!?").isalpha()]
    if not _URL.fullmatch(text):
        yield from _unless_plain([text])
    for word in words:
        if url := _URL.fullmatch(word):
            yield from url["origin"].partition("://")[2].rpartition("@")[0].split(":")
            yield from (step for step in url["path"].split("/") if not _ROUTE.fullmatch(step))
            continue
        yield from _unless_plain([word])
        for part in _unless_plain(word.split(":")):
            yield from (part, *_unless_plain(_PART.findall(part)))
            if part.startswith("-"):  # As in `-aSECRET`.
                yield part[2:]


def _unless_plain(words: Iterable[str]) -> Iterator[str]:
    for word in words:
        is_code = runners.is_runner(word) or _SCRIPT.fullmatch(word)
        if not (is_code or _is_name(word) or _PATH.fullmatch(word)):
            yield word


def _split_command(command: str) -> tuple[str, str, str]:
    """A `command` may be a whole command line, or a path with a space in it."""
    return command.partition(" -" if "/" in command else " ")


def _is_name(word: str) -> bool:
    return bool(_FLAG.fullmatch(word) or _COMMON_WORD.fullmatch(word))


def _is_package(word: str) -> bool:
    return bool(_PACKAGE.fullmatch(word)) and "://" not in word


def _is_variable(word: str) -> bool:
    match = PLACEHOLDER.fullmatch(word)
    return bool(match and match.lastgroup in ("braced", "dollar", "plain", "input"))


def _url(word: str) -> str:
    """Some services put the key in the path."""
    if not (parts := _URL.fullmatch(word)):
        return MASK
    steps = (step if _ROUTE.fullmatch(step) else MASK for step in parts["path"].split("/"))
    return parts["origin"] + "/".join(steps) + (parts["rest"] and f"?{MASK}")
