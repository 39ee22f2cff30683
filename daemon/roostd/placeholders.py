"""`${VAR}`, `$env:VAR`, `{env:VAR}` and their relatives."""

import re
from collections.abc import Callable, Iterable

_NAME = r"[A-Za-z_][A-Za-z0-9_]*+"
_DEFAULT = r"[^{}]*+"
for _ in range(4):  # A default may hold placeholders, with defaults of their own.
    _DEFAULT = rf"(?:[^{{}}]++|\{{{_DEFAULT}\}})*+"
PLACEHOLDER = re.compile(
    rf"\$\{{(?:env:)?(?P<braced>{_NAME})(?::-(?P<default>{_DEFAULT}))?\}}"
    rf"|\$env:(?P<dollar>{_NAME})"
    rf"|\{{env:(?P<plain>{_NAME})\}}"
    r"|\$\{input:(?P<input>[^{}]*+)\}"
)

Lookup = Callable[[str], str | None]


class Unset(Exception):
    def __init__(self, name: str, *, is_input: bool = False) -> None:
        self.name = name
        self.is_input = is_input


def expand(text: str, lookup: Lookup) -> str:
    """Expands once: a value that itself looks like a placeholder stays as it is."""

    def value_of(match: re.Match[str]) -> str:
        if match["input"] is not None:
            raise Unset(match["input"], is_input=True)
        name = match["braced"] or match["dollar"] or match["plain"]
        value = lookup(name)
        if not value and match["default"] is not None:
            return expand(match["default"], lookup)
        if value is None:
            raise Unset(name)
        return value

    return PLACEHOLDER.sub(value_of, text)


def unset_variables(texts: Iterable[str], lookup: Lookup) -> list[str]:
    names = []
    for match in (match for text in texts for match in PLACEHOLDER.finditer(text)):
        try:
            expand(match[0], lookup)
        except Unset as unset:
            if not unset.is_input:
                names.append(unset.name)
    return list(dict.fromkeys(names))
