"""One reading of the config files: what was there, and what is in force."""

import contextlib
import os
import stat
from collections.abc import Callable, Iterator
from typing import TypeVar

from roost_protocol import limits
from roost_protocol.errors import Code, RoostError
from roostd.config.problems import Malformed

T = TypeVar("T")


def read_file(path: str) -> bytes | None:
    """None if there is no such file."""
    try:
        # Without O_NONBLOCK, a FIFO in a config's place would hang the daemon.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            return _read_regular(descriptor)
        finally:
            os.close(descriptor)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        remedy = "Check its permissions, and any link to it"
        raise Malformed(f"cannot be read: {error.strerror}", remedy) from None


def _read_regular(descriptor: int) -> bytes:
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        raise Malformed("not a regular file", "Put a file in its place")
    if status.st_size > limits.CONFIG_BYTES:
        cause = f"larger than the limit of {limits.CONFIG_BYTES // limits.MIB} MiB"
        raise Malformed(cause, "Make it smaller")
    return os.read(descriptor, status.st_size)


def file_error(path: str, problem: Malformed) -> RoostError:
    return RoostError(Code.CONFIG, f"{path}: {problem}")


@contextlib.contextmanager
def writing(path: str) -> Iterator[None]:
    """Words a failure to save `path`, or its backup."""
    try:
        yield
    except OSError as error:
        folder = os.path.dirname(error.filename or path)
        raise RoostError(
            Code.CONFIG,
            f"{path} was left as it was: {error.strerror}. "
            f"Check that {folder} is a writable folder with free space.",
        ) from None


class Files:
    """Reads files, and remembers enough to tell later whether any has changed.

    A broken file reads as it did in the `previous` reading, and is listed in `broken`.
    """

    def __init__(self, watch: Callable[[str], None], previous: "Files | None" = None) -> None:
        self.watch = watch
        self.broken: dict[str, Malformed] = {}
        self._seen: dict[str, bytes | str | None] = {}
        self._good: dict[str, bytes | None] = dict(previous._good) if previous else {}

    def load(self, path: str, parse: Callable[[bytes], T], *, required: bool = False) -> T | None:
        try:
            data = self._read(path)
            if data is None and required:
                raise Malformed("no such file", "Check the path given to --config")
            value = None if data is None else parse(data)
        except Malformed as error:
            self.broken[path] = error
            data = self._good.get(path)
            return None if data is None else parse(data)
        self._good[path] = data
        return value

    def load_for_entry(self, path: str, parse: Callable[[bytes], T]) -> T | None:
        """With no good version to fall back on, raises Malformed: only that entry is to fail."""
        value = self.load(path, parse)
        if value is None and path in self.broken:
            raise self.broken.pop(path)
        return value

    def peek(self, path: str, parse: Callable[[bytes], T]) -> T | None:
        """For a file whose faults must not stop a session. Raises Malformed."""
        data = self._read(path)
        return None if data is None else parse(data)

    def content(self, path: str) -> bytes | None:
        """None unless this reading used the file."""
        seen = self._seen.get(path)
        return seen if isinstance(seen, bytes) else None

    def have_changed(self) -> bool:
        for path, seen in self._seen.items():
            self.watch(path)
            try:
                if read_file(path) != seen:
                    return True
            except Malformed as error:
                if error.cause != seen:
                    return True
        return False

    def _read(self, path: str) -> bytes | None:
        self.watch(path)  # Before reading, so that no save falls between the two.
        try:
            data = self._seen[path] = read_file(path)
        except Malformed as error:
            self._seen[path] = error.cause
            raise
        return data


def unwatched(_path: str) -> None:
    """The `watch` of a reading that nobody keeps."""
