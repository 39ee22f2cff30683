"""How the dashboard writes numbers, times and sizes."""

import math
from collections.abc import Sequence
from datetime import datetime

from roost.tui import text
from roost.tui.top.watch import TREND_POLLS
from roost_protocol.text import duration

_BARS = " ▁▂▃▄▅▆"
_SMOOTHED_POLLS = 3


def tally(number: int, style: str = "") -> tuple[str, str]:
    return f"{number:,}", style if number else text.FAINT


def mean_rate(rates: Sequence[float]) -> float:
    recent = rates[-_SMOOTHED_POLLS:]
    return sum(recent) / len(recent) if recent else 0


def rate(rates: Sequence[float]) -> tuple[str, str]:
    mean = mean_rate(rates)
    return f"{mean:.1f}" if 0 < mean < 10 else f"{mean:,.0f}", "" if mean else text.FAINT


def trend(rates: Sequence[float], peak: float) -> tuple[str, str]:
    """A bar for each poll, as high as its share of the peak."""
    peak = max(peak, *rates, 1)
    bars = (_BARS[math.ceil(each / peak * (len(_BARS) - 1))] for each in rates)
    return "".join(bars).rjust(TREND_POLLS), text.ACCENT


def clock(time: datetime, *, is_exact: bool = False) -> tuple[str, str]:
    local = time.astimezone().time()
    return local.isoformat("milliseconds" if is_exact else "seconds"), text.FAINT


def elapsed(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.{1 if seconds < 0.00995 else 0}f}ms"
    return f"{seconds:.1f}s" if seconds < 10 else duration(seconds)


def byte_count(number: int) -> str:
    if number < 1024:
        return f"{number} B"
    return f"{number / 1024:.1f} KiB" if number < 2**20 else f"{number / 2**20:.1f} MiB"
