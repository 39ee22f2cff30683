"""Shows on stderr what a command is waiting for. A quick command shows nothing."""

import signal
import sys
import time

from roost.cli.output import note
from roost.display import clipped, one_line

_FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class Progress:
    """A spinner on a terminal; elsewhere a line now and then. A timer signal drives it."""

    def __init__(self) -> None:
        self.label = ""
        self._is_terminal = sys.stderr.isatty()
        self._shown = ""
        self._started = time.monotonic()

    def __enter__(self) -> Progress:
        signal.signal(signal.SIGALRM, self._tick)
        self.resume()
        return self

    def __exit__(self, *_: object) -> None:
        self.pause()

    def resume(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, *((0.3, 0.1) if self._is_terminal else (1, 1)))

    def pause(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        if self._is_terminal and self._shown:
            self._draw("")

    def report(self, label: str) -> None:
        """The first report is shown at once, where there is no spinner to show it."""
        self.label = label
        if not self._is_terminal and not self._shown:
            self._tick()

    def _tick(self, *_: object) -> None:
        if self._is_terminal and self.label:
            seconds = time.monotonic() - self._started
            frame = _FRAMES[int(seconds * 10) % len(_FRAMES)]
            self._draw(f"{frame} {clipped(one_line(self.label), 68)} {seconds:.0f}s")
        elif self.label != self._shown:
            self._shown = self.label
            note(self.label)

    def _draw(self, line: str) -> None:
        self._shown = line
        sys.stderr.write(f"\r\x1b[K{line}")
        sys.stderr.flush()
