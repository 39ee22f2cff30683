"""Compiles a pattern when it is first used. Most never are, and all would slow the start."""

import re
from typing import Any, cast


class _Uncompiled:
    def __init__(self, source: str | bytes, flags: int) -> None:
        self.pattern, self._flags = source, flags

    def __getattr__(self, name: str) -> Any:
        found = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, found)  # So that it is not looked for here again.
        return found


def lazy[Source: (bytes, str)](source: Source, flags: int = 0) -> re.Pattern[Source]:
    """Stands in for `re.compile` at the top of a module."""
    return cast(re.Pattern[Source], _Uncompiled(source, flags))
