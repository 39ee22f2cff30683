"""Changes a file that belongs to the user, so that nothing in it or about it is lost."""

import os
import stat
import threading
import time
from collections.abc import Callable
from datetime import datetime

from roost_protocol import limits
from roost_protocol.errors import Code, RoostError
from roostd.config.files import file_error, read_file, writing
from roostd.config.problems import Malformed
from roostd.host.filesystems import has_writer
from roostd.storage import write_atomically, write_over

PATIENCE_SECONDS = 10.0
_PAUSE_SECONDS = 0.05

# Edits run in threads. Each holds this from its first read to its last write.
EDITING = threading.RLock()


class _SavedMeanwhile(Exception):
    pass


def rewrite(
    path: str,
    change: Callable[[bytes | None], bytes],
    state: str,
    *,
    new_mode: int = 0o600,
    limit: int = limits.CONFIG_BYTES,
) -> str | None:
    """Returns the path of the backup, if there was a file and it changed. Blocks.

    Waits for a program that is writing the file, and starts over if one saves it meanwhile.
    `change` gets None for a missing file, and may raise Malformed.
    """
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            with EDITING, writing(path):
                return _rewrite_once(path, change, state, new_mode, limit)
        except Malformed as error:
            raise file_error(path, error) from None
        except _SavedMeanwhile:
            if time.monotonic() > deadline:
                cause = f"Another program keeps writing {path}, so it was left alone"
                raise RoostError(Code.CONFIG, f"{cause}. Try again when that has ended.") from None
            time.sleep(_PAUSE_SECONDS)


def _rewrite_once(
    path: str, change: Callable[[bytes | None], bytes], state: str, new_mode: int, limit: int
) -> str | None:
    old = read_file(path, limit)

    def check_unchanged() -> None:
        if has_writer(path) or read_file(path, limit) != old:
            raise _SavedMeanwhile

    check_unchanged()
    new = change(old)
    if new == old:
        return None
    if len(new) > limit:
        raise Malformed("the change would take it over the size limit", "Make room first")
    if old is None:
        write_atomically(path, new, mode=new_mode, last_check=check_unchanged)
        return None
    if not os.stat(path).st_mode & stat.S_IWUSR:
        raise RoostError(Code.CONFIG, f"{path} is read-only. Run `chmod u+w` on it first.")
    stamp = datetime.now().strftime("%Y%m%dT%H%M%S.%f")
    backup = os.path.join(state, "backups", f"{stamp}-{os.path.basename(path).lstrip('.')}")
    write_atomically(backup, old)
    try:
        write_over(path, new, last_check=check_unchanged)
    except _SavedMeanwhile:
        os.unlink(backup)
        raise
    return backup
