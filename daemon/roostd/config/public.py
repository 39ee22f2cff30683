"""Shows an entry to other sessions and in logs, where any argument is taken for a secret."""

from collections.abc import Iterator, Sequence

import msgspec

from roost_protocol.records import ShownEntry
from roostd import regex
from roostd.config import runners
from roostd.masking import MASK, is_secret_name
from roostd.placeholders import PLACEHOLDER

_FLAG = regex.lazy(r"--[a-z][a-z\d.-]{0,40}|-[A-Za-z]{1,2}")
_COMMON_WORD = regex.lazy(r"run|exec|start|serve|server|mcp|stdio|true|false")
_PATH = regex.lazy(r"(?:~|\.\.?|\$\{\w+\})?(?:/[\w.@-]+)+/?|[./~]")
_PACKAGE = regex.lazy(r"[\w.@/:=-]+")
_URL = regex.lazy(r"(?P<origin>[a-z][\w+]*://[^/?#\s]*)(?P<path>[^?#\s]*)(?P<rest>\S*)")
_WORD = regex.lazy(r"""[^\s"',;=]+""")
_ROUTE = regex.lazy(r"[a-z]{0,7}|v\d+|\$\{\w+\}")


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

    program, space, _ = argv[0].partition(" -" if "/" in argv[0] else " ")
    return msgspec.structs.replace(
        shown,
        command=shown.command and program + (space and f" {MASK}"),
        args=[argument(index, word) for index, word in enumerate(argv) if index],
        url=shown.url and (shown.url if _is_variable(shown.url) else _url(shown.url)),
        env=dict.fromkeys(shown.env, MASK),
        headers=dict.fromkeys(shown.headers, MASK),
        grants={},
    )


def withheld_words(argv: Sequence[str], url: str) -> Iterator[str]:
    """What `for_others` keeps back of a command line or a URL, in the pieces a server may echo."""
    operand = runners.own_arguments(argv) if argv else 0
    for index, argument in (*enumerate(argv), (-1, url)):
        if not index or (index == operand and _is_package(argument)):
            continue
        flag, _, value = argument.partition("=")
        whole = value if _FLAG.fullmatch(flag) else argument
        for word in (whole, *_WORD.findall(whole)):
            if parts := _URL.fullmatch(word):
                yield from (step for step in parts["path"].split("/") if not _ROUTE.fullmatch(step))
            elif not (_is_name(word) or _PATH.fullmatch(word)):
                yield from (word, *word.split(":"))
                if word.startswith("-"):  # As in `-aSECRET`.
                    yield word[2:]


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
