"""Writes the log, one logfmt line an event: to the journal, a terminal or a size-capped file."""

import contextlib
import os
import sys

import structlog
from structlog.typing import EventDict, Processor

from roost_protocol import limits
from roost_protocol.text import inert
from roostd.host import heritage

_SYSLOG_PRIORITY = {"error": 3, "warning": 4, "info": 6}


def configure(log_file: str | None) -> None:
    to_journal = log_file is None and _stderr_is_journal()
    logfmt = structlog.processors.LogfmtRenderer(
        key_order=["timestamp", "level", "event"], drop_missing=True, bool_as_flag=False
    )

    def render(logger: object, method: str, event: EventDict) -> str:
        priority = f"<{_SYSLOG_PRIORITY.get(event['level'], 6)}>" if to_journal else ""
        return priority + inert(logfmt(logger, method, event))

    processors: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.format_exc_info,
    ]
    if not to_journal:
        processors.append(structlog.processors.TimeStamper(fmt="iso"))
    writer = _Writer(log_file)
    structlog.configure(
        processors=[*processors, render],
        logger_factory=lambda *_: writer,
        cache_logger_on_first_use=True,
    )


class _Writer:
    """Writes to stderr. Where that is the log file, a full one becomes `.1`, over the last."""

    def __init__(self, log_file: str | None) -> None:
        self._log_file = log_file
        self._most_bytes = heritage.largest_file(limits.LOG_FILE_BYTES)

    def info(self, line: str) -> None:
        data = f"{line}\n".encode(errors="replace")
        with contextlib.suppress(OSError):  # A full disk or a closed terminal stops no call.
            if self._log_file and os.fstat(2).st_size + len(data) > self._most_bytes:
                self._rotate(self._log_file)
            os.write(2, data)

    warning = error = exception = info

    def _rotate(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.replace(path, f"{path}.1")
        fresh = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        os.dup2(fresh, 2)
        os.close(fresh)


def _stderr_is_journal() -> bool:
    status = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}"
