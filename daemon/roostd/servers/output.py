"""What a server says outside the protocol: kept, logged and followed, always scrubbed."""

import re
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from roost_protocol import limits
from roost_protocol.framing import Line
from roostd import log
from roostd.config.launch import Launch

# Lines are scrubbed before they are cut, so that no cut leaves half a secret readable.
_RAW_LINE_BYTES = 8 * limits.STDERR_LINE_CHARS
_FORWARDED_PER_SECOND = 200
_LAST_WORDS_LINES = 8
_LAST_WORDS_CHARS = 300
_FLOOD_NOTE = "(too many lines: the rest of this second's are left out)"


class Said(NamedTuple):
    """A line of the log. A mark is Roost's own, and says why a run began or ended."""

    time: float
    line: str
    is_mark: bool = False


class Output:
    def __init__(self, launch: Launch) -> None:
        self.tap: Callable[[Said], None] | None = None
        self._launch = launch
        self._lines: deque[tuple[float, bytes, bool]] = deque(maxlen=limits.STDERR_LINES)
        self._has_run = False
        self._fed_at = 0.0
        self._partial = b""
        self._lines_this_run = 0
        self._second = 0
        self._lines_this_second = 0

    @property
    def is_flooding(self) -> bool:
        return self._lines_this_second > _FORWARDED_PER_SECOND

    def begin_run(self) -> None:
        if self._has_run:
            self.mark("restarted")
        self._has_run, self._lines_this_run = True, 0

    def mark(self, text: str) -> None:
        self._lines.append((time.time(), text.encode(errors="replace")[:_RAW_LINE_BYTES], True))
        if self.tap:
            self.tap(self._readable(*self._lines[-1]))

    def feed(self, chunk: bytes) -> None:
        self._fed_at = time.time()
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

    def entries(self) -> list[Said]:
        return [self._readable(*each) for each in self._kept()]

    def last_words(self) -> str:
        """The end of this run's stderr, to append to the cause of a failure."""
        most = min(self._lines_this_run + bool(self._partial), _LAST_WORDS_LINES)
        own = [each for each in self._kept() if not each[2]]
        lines = [self._readable(*each).line for each in own[len(own) - most :]]
        shown = "".join(f"\n  | {_brief(line)}" for line in lines)
        return f". Its last output:{shown}" if lines else ""

    def _add(self, line: bytes) -> None:
        if not line.strip():
            return
        self._lines.append((time.time(), line[:_RAW_LINE_BYTES], False))
        self._lines_this_run += 1
        if (second := int(time.monotonic())) != self._second:
            self._second, self._lines_this_second = second, 0
        self._lines_this_second += 1
        if not self.is_flooding:
            self._forward(self._scrubbed(self._lines[-1][1]))
        elif self._lines_this_second == _FORWARDED_PER_SECOND + 1:
            self._forward(_FLOOD_NOTE)

    def _kept(self) -> list[tuple[float, bytes, bool]]:
        unended = [(self._fed_at, self._partial, False)] if self._partial else []
        return [*self._lines, *unended]

    def _forward(self, text: str) -> None:
        for_log = self._launch.echoes.for_others(text, limits.STDERR_LINE_CHARS)
        log.info("stderr", server=self._launch.entry.name, line=for_log)
        if self.tap:
            self.tap(Said(self._lines[-1][0], text[: limits.STDERR_LINE_CHARS]))

    def _readable(self, at: float, line: bytes, is_mark: bool) -> Said:
        return Said(at, self._scrubbed(line)[: limits.STDERR_LINE_CHARS], is_mark)

    def _scrubbed(self, line: bytes) -> str:
        return self._launch.scrub_output(line.decode(errors="replace").rstrip())


def _brief(line: str) -> str:
    """It is scrubbed again for others, which half a word would get past."""
    if len(line) <= _LAST_WORDS_CHARS:
        return line
    return re.sub(r"\S{0,64}\Z", "…", line[:_LAST_WORDS_CHARS], count=1)
