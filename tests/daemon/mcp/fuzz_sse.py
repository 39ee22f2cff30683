"""Compares the event stream parser with a literal reading of the HTML standard, on random input.

For a long run: `python -m tests.daemon.mcp.fuzz_sse SECONDS`.
"""

import itertools
import random
import re
import sys
import time

from aiohttp.http_writer import _serialize_headers
from multidict import CIMultiDict

from roostd.servers.channels.sse import EventStream, EventTooLarge

PIECES = [
    *(b"data", b"id", b"event", b"retry", b"data: ", b"id: ", b"event: ", b"retry: "),
    *(b":", b" ", b"\r", b"\n", b"\n", b"\n\n", b"\r\n", b"\0", b"7", b"x" * 30, b"\xef\xbb\xbf"),
]


def reference(data, limit):
    """The events, the last id and `retry`. None if an event or a line is past the limit."""
    *lines, rest = re.split(rb"\r\n|\r|\n", data)
    events, kind, parts, pending_id, last_id, retry = [], b"", [], b"", b"", None
    if any(len(line) > limit + len("data: ") for line in (*lines, rest)):
        return None
    for number, written in enumerate(lines):
        line = written if number else written.removeprefix(b"\xef\xbb\xbf")
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if not line:
            if text := b"\n".join(parts):
                events.append((kind or b"message", text))
            kind, parts, last_id = b"", [], pending_id
        elif name == b"data":
            parts.append(value)
            if len(b"\n".join(parts)) > limit:
                return None
        elif name == b"event":
            kind = value
        elif name == b"id" and b"\0" not in value:
            pending_id = value
        elif name == b"retry" and re.fullmatch(rb"[0-9]{1,9}", value):
            retry = int(value) / 1000
    return events, last_id, retry


def check(seed):
    dice = random.Random(seed)
    count, limit = dice.randrange(60), dice.choice([40, 1000])
    data = b"".join(
        dice.choice(PIECES) if dice.random() < 0.9 else dice.randbytes(2) for _ in range(count)
    )
    edges = [0, *sorted(dice.choices(range(len(data) + 1), k=dice.randrange(12))), None]
    stream, expected = EventStream(limit), reference(data, limit)
    try:
        events = [event for a, b in itertools.pairwise(edges) for event in stream.feed(data[a:b])]
    except EventTooLarge:
        assert expected is None, seed
        return
    assert expected and (events, stream.retry_seconds) == (expected[0], expected[2]), seed
    # The id goes back in a header, so it must be one that can be sent, and the server's own.
    _serialize_headers("GET / HTTP/1.1", CIMultiDict({"Last-Event-ID": stream.last_id}))
    assert stream.last_id.encode() == expected[1] or not stream.last_id, seed
    assert stream.last_id or not re.fullmatch(rb"[ -~]+", expected[1]), seed


if __name__ == "__main__":
    deadline = time.monotonic() + float(sys.argv[1])
    for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
        check(seed)
    print(f"{seed + 1} inputs agree")
