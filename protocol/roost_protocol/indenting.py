"""Indents JSON for a reader, unless it is deep: the spaces grow with the square of the depth."""

import json
import re
from itertools import accumulate

_MOST_LEVELS = 32
_BRACKET = r'"(?:[^"\\]++|\\.)*+"?|([][{}])'  # Those inside a string are passed over.


def is_shallow(text: str) -> bool:
    """Whether this JSON may be indented."""
    if text.count("[") + text.count("{") <= _MOST_LEVELS:
        return True
    steps = (1 if each in "[{" else -1 for each in re.findall(_BRACKET, text) if each)
    return all(level <= _MOST_LEVELS for level in accumulate(steps))


def readable(value: object, most: float = float("inf")) -> str:
    """Indented, unless it is deep, or has over `most` characters as it is."""
    compact = json.dumps(value, ensure_ascii=False)
    if len(compact) > most or not is_shallow(compact):
        return compact
    return json.dumps(value, indent=2, ensure_ascii=False)
