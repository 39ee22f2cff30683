"""Wording that the daemon and its clients share."""

import re
from collections.abc import Iterable
lazy import difflib

# Control characters but tab and newline, and the marks that reorder text.
_ACTIVE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


def inert(text: str) -> str:
    """Spells out whatever a terminal would act on. The spelling is also valid inside JSON."""
    if text.isprintable():
        return text
    return re.sub(_ACTIVE, lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest of `known`, with a leading space; or nothing."""
    # difflib is quadratic in the worst case, so it sees only those with most trigrams in common.
    wanted = word.lower()[:100]
    trigrams = {wanted[start : start + 3] for start in range(len(wanted))}
    folded = {name.lower(): name for name in known}
    shortlist = sorted(folded, key=lambda name: -sum(map(name.__contains__, trigrams)))[:50]
    nearest = [name for name in shortlist if name.endswith(f"_{wanted}")]
    nearest += difflib.get_close_matches(wanted, shortlist, n=1)
    return f" Did you mean '{folded[nearest[0]]}'?" if nearest else ""


def duration(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit}"
    return f"{seconds:.0f}s"


def size(byte_count: int) -> str:
    return f"{byte_count / 2**20:.0f} MiB"
