"""What a server says outside the protocol: kept, logged and followed, always scrubbed."""

import time
from collections import deque
from collections.abc import Callable, Mapping

import structlog

from roost_protocol import limits
from roost_protocol.framing import Line
from roostd.config.launch import Launch

log = structlog.get_logger()

# Lines are scrubbed before they are cut, so that no cut leaves half a secret readable.
_RAW_LINE_BYTES = 8 * limits.STDERR_LINE_CHARS
_FORWARDED_PER_SECOND = 200
_LAST_WORDS_LINES = 8


class Output:
    def __init__(self, launch: Launch, followers: Mapping[object, Callable[[str], None]]) -> None:
        self._followers = followers
        self._launch = launch
        self._lines: deque[bytes] = deque(maxlen=limits.STDERR_LINES)
        self._partial = b""
        self._lines_this_run = 0
        self._second = 0
        self._lines_this_second = 0

    @property
    def is_flooding(self) -> bool:
        return self._lines_this_second > _FORWARDED_PER_SECOND

    def begin_run(self) -> None:
        self._lines_this_run = 0

    def feed(self, chunk: bytes) -> None:
        *ended, rest = (self._partial + chunk).rsplit(b"\n", limits.STDERR_LINES)
        self._partial = rest[:_RAW_LINE_BYTES]
        if len(ended) == limits.STDERR_LINES:
            ended[0] = ended[0].rpartition(b"\n")[2]
        for line in ended:
            self._add(line)

    def end_line(self) -> None:
        self.feed(b"\n")

    def note(self, text: str) -> None:
        for line in text[:_RAW_LINE_BYTES].splitlines():
            self._add(line.encode(errors="replace"))

    def note_skipped(self, line: Line) -> None:
        place = b"in a response" if self._launch.url else b"on stdout"
        self._add(b"skipped %b: %b" % (place, bytes(line[:_RAW_LINE_BYTES])))

    def note_unmatched(self, line: Line, reply_id: object) -> None:
        """Only its id and size: a result is for its caller alone."""
        self.note(f"a reply of {len(line)} bytes matched no request: its id is {reply_id!r}")

    def recent(self, most: int = limits.STDERR_LINES) -> list[str]:
        lines = [*self._lines, self._partial] if self._partial else list(self._lines)
        return list(map(self._readable, lines[-most:])) if most else []

    def last_words(self) -> str:
        """The end of this run's stderr, to append to the cause of a failure."""
        lines = self.recent(min(self._lines_this_run + bool(self._partial), _LAST_WORDS_LINES))
        shown = "".join(f"\n  | {line[:300]}" for line in lines)
        return f". Its last output:{shown}" if lines else ""

    def _add(self, line: bytes) -> None:
        if not line.strip():
            return
        self._lines.append(line[:_RAW_LINE_BYTES])
        self._lines_this_run += 1
        if (second := int(time.monotonic())) != self._second:
            self._second, self._lines_this_second = second, 0
        self._lines_this_second += 1
        if not self.is_flooding:
            self._forward(self._readable(self._lines[-1]))
        elif self._lines_this_second == _FORWARDED_PER_SECOND + 1:
            self._forward("(too many lines: the rest of this second's are left out)")

    def _forward(self, line: str) -> None:
        log.info("stderr", server=self._launch.entry.name, line=line)
        for follower in self._followers.values():
            follower(line)

    def _readable(self, line: bytes) -> str:
        text = self._launch.secrets.scrub(line.decode(errors="replace").rstrip())
        return text[: limits.STDERR_LINE_CHARS]
