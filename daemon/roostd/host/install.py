"""Notices that the daemon's installation was upgraded, moved or removed under it.

Such a daemon is out of date, and what it imports late may be missing or of another version.
"""

import os
import sys

import roost_protocol
import roostd

REMEDY = "Roost was upgraded or moved while its daemon ran. Run `roost daemon stop`, and try again."

# An installer writes each of these files anew, whichever version it installs.
_WITNESSES = (sys.executable, roostd.__file__, roost_protocol.__file__)


def has_changed() -> bool:
    return _look() != _AT_START


def _look() -> list[tuple[int, int]] | None:
    try:
        return [(status.st_ino, status.st_mtime_ns) for status in map(os.stat, _WITNESSES)]
    except OSError:
        return None


_AT_START = _look()
