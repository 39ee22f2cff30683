"""Gives memory back after work that leaves garbage, since an idle daemon never would.

Python collects cycles only when enough new objects pile up, however large the buffers that the
cycles hold. Ended sessions, connections and runs are such cycles, and so is a failed call's
traceback. And glibc keeps the freed heap for itself.
"""

import asyncio
import ctypes
import gc

_DELAY_SECONDS = 3

_trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda _keep: 0)  # musl has no need of it.
_timers: list[asyncio.TimerHandle] = []


def tidy_soon() -> None:
    if not _timers:
        _timers.append(asyncio.get_running_loop().call_later(_DELAY_SECONDS, _tidy))


def _tidy() -> None:
    _timers.clear()
    gc.collect()
    _trim(0)
