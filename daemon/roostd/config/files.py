"""One reading of the config files: what was there, and what is in force."""

import os
import stat
from collections.abc import Callable
from typing import TypeVar

from roost_protocol import limits
from roost_protocol.errors import Code, RoostError
from roostd.config.jsonc import Malformed

T = TypeVar("T")


def read_file(path: str) -> bytes | None:
    """None if there is no such file."""
    try:
        # Without O_NONBLOCK, a FIFO in a config's place would hang the daemon.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise Malformed(f"cannot be read: {error.strerror}") from None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise Malformed("not a regular file")
        if status.st_size > limits.CONFIG_BYTES:
            raise Malformed(f"larger than the limit of {limits.CONFIG_BYTES // limits.MIB} MiB")
        return os.read(descriptor, status.st_size)
    finally:
        os.close(descriptor)


def file_error(path: str, cause: object) -> RoostError:
    return RoostError(Code.CONFIG, f"{path}: {cause}. Fix the file; `roost doctor` checks it.")


class Files:
    """Reads files, and remembers enough to tell later whether any has changed.

    A broken file reads as it did in the `previous` reading, and is listed in `broken`.
    """

    def __init__(self, watch: Callable[[str], None], previous: "Files | None" = None) -> None:
        self.watch = watch
        self.broken: dict[str, str] = {}
        self._seen: dict[str, bytes | str | None] = {}
        self._good: dict[str, bytes | None] = dict(previous._good) if previous else {}

    def load(self, path: str, parse: Callable[[bytes], T], *, required: bool = False) -> T | None:
        try:
            data = self._read(path)
            if data is None and required:
                raise Malformed("no such file")
            value = None if data is None else parse(data)
        except Malformed as error:
            self.broken[path] = str(error)
            data = self._good.get(path)
            return None if data is None else parse(data)
        self._good[path] = data
        return value

    def peek(self, path: str, parse: Callable[[bytes], T]) -> T | None:
        """For a file whose faults must not stop a session. Raises Malformed."""
        data = self._read(path)
        return None if data is None else parse(data)

    def exists(self, path: str) -> bool:
        return self._seen.get(path) is not None

    def have_changed(self) -> bool:
        return any(self._look(path) != seen for path, seen in self._seen.items())

    def _read(self, path: str) -> bytes | None:
        seen = self._seen[path] = self._look(path)
        if isinstance(seen, str):
            raise Malformed(seen)
        return seen

    def _look(self, path: str) -> bytes | str | None:
        self.watch(path)  # Before reading, so that no save falls between the two.
        try:
            return read_file(path)
        except Malformed as error:
            return str(error)


def unwatched(_path: str) -> None:
    """The `watch` of a reading that nobody keeps."""
