"""One reading of the config files: what was there, and what is in force."""

import contextlib
import os
import stat
from collections.abc import Callable, Iterator

from roost_protocol import limits
from roost_protocol.errors import Code, RoostError
from roostd.config.problems import BeingWritten, Malformed
from roostd.host.filesystems import has_writer


def read_file(path: str, limit: int = limits.CONFIG_BYTES) -> bytes | None:
    """None if there is no such file."""
    try:
        # Without O_NONBLOCK, a FIFO in a config's place would hang the daemon.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            return _read_regular(descriptor, limit)
        finally:
            os.close(descriptor)
    except FileNotFoundError, NotADirectoryError:
        return None
    except OSError as error:
        remedy = "Check its permissions, and any link to it"
        raise Malformed(f"cannot be read: {error.strerror}", remedy) from None


def _read_regular(descriptor: int, limit: int) -> bytes:
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        raise Malformed("not a regular file", "Put a file in its place")
    if status.st_size > limit:
        cause = f"larger than the limit of {limit // limits.MIB} MiB"
        raise Malformed(cause, "Make it smaller")
    return os.read(descriptor, status.st_size)


def _read_finished(path: str) -> bytes | None:
    """Raises BeingWritten for a file that is empty or cut short, and still open for writing."""
    if (data := read_file(path)) is None:
        return None
    is_empty = b"{" not in data and b"=" not in data
    if not is_empty and data.count(b"{") <= data.count(b"}"):
        return data
    if has_writer(path):
        raise BeingWritten
    return read_file(path)  # Its writer may have finished in between.


def _parsed[T](data: bytes | None, parse: Callable[[bytes], T]) -> T | None:
    """Whatever a file holds, the fault is that file's alone."""
    try:
        return None if data is None else parse(data)
    except Malformed:
        raise
    except Exception as error:
        raise Malformed(f"cannot be understood ({type(error).__name__})") from None


def file_error(path: str, problem: Malformed) -> RoostError:
    data = {"being_written": True} if isinstance(problem, BeingWritten) else None
    return RoostError(Code.CONFIG, f"{path}: {problem}", data)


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

    def __init__(self, watch: Callable[[str], None], previous: Files | None = None) -> None:
        self.watch = watch
        self.broken: dict[str, Malformed] = {}
        self._seen: dict[str, bytes | str | None] = {}
        self._good: dict[str, bytes | None] = dict(previous._good) if previous else {}

    def load[T](
        self, path: str, parse: Callable[[bytes], T], *, required: bool = False
    ) -> T | None:
        try:
            data = self._read(path)
            if data is None and required:
                raise Malformed("no such file", "Check the path given to --config")
            value = _parsed(data, parse)
        except Malformed as error:
            self.broken[path] = error
            return _parsed(self._good.get(path), parse)
        self._good[path] = data
        return value

    def load_for_entry[T](self, path: str, parse: Callable[[bytes], T]) -> T | None:
        """With no good version to fall back on, raises Malformed: only that entry is to fail."""
        value = self.load(path, parse)
        if value is None and path in self.broken:
            raise self.broken.pop(path)
        return value

    def peek[T](self, path: str, parse: Callable[[bytes], T]) -> T | None:
        """For a file whose faults must not stop a session. Raises Malformed."""
        return _parsed(self._read(path), parse)

    def content(self, path: str) -> bytes | None:
        """None unless this reading used the file."""
        seen = self._seen.get(path)
        return seen if isinstance(seen, bytes) else None

    def have_changed(self) -> bool:
        for path, seen in self._seen.items():
            self.watch(path)
            try:
                if _read_finished(path) != seen:
                    return True
            except Malformed as error:
                if error.cause != seen:
                    return True
        return False

    def _read(self, path: str) -> bytes | None:
        self.watch(path)  # Before reading, so that no save falls between the two.
        try:
            data = self._seen[path] = _read_finished(path)
        except Malformed as error:
            self._seen[path] = error.cause
            raise
        return data


def unwatched(_path: str) -> None:
    """The `watch` of a reading that nobody keeps."""
