"""The history of calls on disk, in SQLite. Everything here blocks.

A row holds all the calls of one write that differ only in their numbers, so that a busy second
costs one insert. A row's key grows by its size, which makes the size limit a range of keys. The
calls of a write get the ids just below its first row's key.
"""

import contextlib
import itertools
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from operator import attrgetter, itemgetter
from typing import Any
lazy import sqlite3

import msgspec

from roost_protocol import limits
from roost_protocol.methods.history import AboutHistory, ListHistory, PastCall, ToolStats

FORMAT_VERSION = 1

# Agent, project, server, method, tool and status.
Label = tuple[str, ...]
# For each call in turn: its place in the write, its end, its milliseconds and its two sizes.
Numbers = list[float]

_WIDTH = 5
_ROW_BYTES = 64  # What a row takes besides its texts and numbers.
_APPLICATION_ID = 0x526F6F73
_LABEL = "agent, project, server, method, tool, status"
_TABLE = """
CREATE TABLE calls (
    key INTEGER PRIMARY KEY AUTOINCREMENT, first_id INTEGER,
    agent TEXT, project TEXT, server TEXT, method TEXT, tool TEXT, status TEXT,
    began REAL, ended REAL, count INTEGER, total_ms REAL, longest_ms REAL, result_bytes INTEGER,
    numbers BLOB
)"""
_LAST_KEY = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence"
_decode = msgspec.msgpack.Decoder(list[int | float]).decode


class Unusable(Exception):
    """Says what is wrong with the file, and what to do about it."""


def append(path: str, groups: Mapping[Label, Numbers]) -> None:
    """Adds calls, and drops those that are too old or no longer fit."""
    with _opened(path, to_write=True) as database:
        first_id = database.execute(_LAST_KEY).fetchone()[0] + 1
        key = first_id + sum(map(len, groups.values())) // _WIDTH
        rows = []
        for label, numbers in groups.items():
            texts = [text.encode(errors="replace") for text in label]
            packed = msgspec.msgpack.encode(numbers)
            key += _ROW_BYTES + sum(map(len, texts)) + len(packed)
            ends = numbers[1], numbers[1 - _WIDTH]
            rows.append((key, first_id, *map(bytes.decode, texts), *ends, *_sums(numbers), packed))
        database.execute(
            "DELETE FROM calls WHERE key < max(?, coalesce("
            "(SELECT key FROM calls WHERE ended >= ? ORDER BY key LIMIT 1), ?))",
            (key - limits.HISTORY_BYTES, _oldest_time(), first_id),
        )
        database.executemany(f"INSERT INTO calls VALUES ({', '.join('?' * 15)})", rows)


def find(path: str, query: ListHistory) -> tuple[list[PastCall], int]:
    """The calls that fit, oldest first, and the cursor that comes after them."""
    with _opened(path, to_write=False) as database:
        last_key = database.execute(_LAST_KEY).fetchone()[0]
        is_forward = query.after is not None
        after = query.after if query.after and query.after <= last_key else 0
        since, condition, values = _filter(query)
        rows = database.execute(
            f"SELECT first_id, numbers, {_LABEL} FROM calls WHERE key > ? AND {condition} "
            f"ORDER BY key {'ASC' if is_forward else 'DESC'}",
            (after, *values),
        )
        calls: list[PastCall] = []
        for _, write in itertools.groupby(rows, itemgetter(0)):
            for row in write:
                fitting = (call for call in _unpack(row, since, is_forward) if call[0] > after)
                calls += itertools.starmap(_past_call, itertools.islice(fitting, query.limit))
            if len(calls) >= query.limit:
                break
    calls.sort(key=attrgetter("id"))
    if is_forward and len(calls) >= query.limit:
        return calls[: query.limit], calls[query.limit - 1].id
    return calls[-query.limit :], last_key


def sum_up(path: str, query: AboutHistory) -> list[ToolStats]:
    since, condition, values = _filter(query)
    with _opened(path, to_write=False) as database:
        parts = database.execute(
            "SELECT server, tool, sum(count * (status != 'ok')), sum(count), sum(total_ms), "
            f"max(longest_ms), sum(result_bytes) FROM calls WHERE began >= ? AND {condition} "
            "GROUP BY server, tool",
            (since, *values),
        ).fetchall()
        for server, tool, status, packed in database.execute(
            f"SELECT server, tool, status, numbers FROM calls WHERE began < ? AND {condition}",
            (since, *values),
        ):
            numbers = _decode(packed)
            start = next(at for at in range(0, len(numbers), _WIDTH) if numbers[at + 1] >= since)
            sums = _sums(numbers[start:])
            parts.append((server, tool, sums[0] * (status != "ok"), *sums))
    by_tool = itertools.groupby(sorted(parts), itemgetter(0, 1))
    return sorted((_stats(group) for _, group in by_tool), key=attrgetter("calls"), reverse=True)


def _stats(parts: Iterable[tuple[Any, ...]]) -> ToolStats:
    servers, tools, errors, counts, total_ms, longest_ms, result_bytes = zip(*parts, strict=True)
    return ToolStats(
        server=servers[0],
        tool=tools[0],
        calls=sum(counts),
        errors=sum(errors),
        mean_ms=round(sum(total_ms) / sum(counts), 3),
        longest_ms=round(max(longest_ms), 3),
        result_bytes=sum(result_bytes),
    )


def _sums(numbers: Numbers) -> tuple[float, ...]:
    milliseconds = numbers[2::_WIDTH]
    return len(milliseconds), sum(milliseconds), max(milliseconds), sum(numbers[4::_WIDTH])


def _unpack(row: tuple[Any, ...], since: float, is_forward: bool) -> Iterator[tuple[Any, ...]]:
    first_id, packed, *label = row
    numbers = _decode(packed)
    starts = range(0, len(numbers), _WIDTH)
    for at in starts if is_forward else reversed(starts):
        if numbers[at + 1] >= since:
            yield first_id + numbers[at], label, *numbers[at + 1 : at + _WIDTH]


def _past_call(
    call_id: int, label: list[Any], ended: float, milliseconds: float, sent: int, received: int
) -> PastCall:
    return PastCall(
        id=call_id,
        time=datetime.fromtimestamp(ended, UTC),
        **dict(zip(_LABEL.split(", "), label, strict=True)),
        duration_ms=round(milliseconds, 3),
        request_bytes=sent,
        result_bytes=received,
    )


def _filter(query: AboutHistory) -> tuple[float, str, list[object]]:
    """The earliest time that counts, and the rows that fit as SQL with its values."""
    since = max(query.since.timestamp() if query.since else 0, _oldest_time())
    tests: dict[str, object] = {
        "agent GLOB ?": query.agent,
        "project = ?": query.project,
        "server GLOB ?": query.server,
        "tool GLOB ?": query.tool,
        "instr(?, status)": None if query.status is None else " ".join(query.status),
        "ended >= ?": since,
    }
    given = {test: value for test, value in tests.items() if value is not None}
    return since, " AND ".join(given), list(given.values())


def _oldest_time() -> float:
    return time.time() - limits.HISTORY_SECONDS


@contextlib.contextmanager
def _opened(path: str, *, to_write: bool) -> Iterator[sqlite3.Connection]:
    """One transaction. Nothing stays open, so a user may remove the file at any time."""
    try:
        if to_write and not os.path.exists(path):
            os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
        is_real = to_write or (os.path.exists(path) and os.path.getsize(path))
        database = sqlite3.connect(path if is_real else ":memory:", isolation_level=None)
        with contextlib.closing(database):
            database.execute("PRAGMA synchronous = NORMAL")
            database.execute("BEGIN IMMEDIATE" if to_write else "BEGIN")
            _check_format(database, path)
            yield database
            database.execute("COMMIT")
    except (OSError, sqlite3.OperationalError) as error:
        raise Unusable(f"The history in {path} cannot be used: {error}.") from None
    except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
        raise Unusable(f"{path} is damaged ({error}). Remove it to begin a new history.") from None


def _check_format(database: sqlite3.Connection, path: str) -> None:
    application, version, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not (application or version or tables):
        database.execute(_TABLE)
        database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    elif (application, version) != (_APPLICATION_ID, FORMAT_VERSION):
        raise Unusable(
            f"{path} was written by a newer Roost or by another program, and is left as it is. "
            "Upgrade Roost, or move the file away."
        )
