"""The event stream parser."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roostd.servers.channels.sse import EventStream, EventTooLarge
from tests.daemon.mcp import fuzz_sse

cuts = st.lists(st.integers(0, 200))
text = st.binary(max_size=12).map(lambda data: data.translate(None, b"\r\n"))
pieces = [
    b"data",
    b"id",
    b"event",
    b"retry",
    b":",
    b" ",
    b"\r",
    b"\n",
    b"\0",
    b"7",
    b"\xef\xbb\xbf",
]
garbage = st.lists(
    st.sampled_from([*pieces, b"\ndata:", b"\n\n"]) | st.binary(max_size=3), max_size=80
)


def parse(data, cuts=(), limit=1000):
    stream, edges = EventStream(limit), [0, *sorted(cuts), None]
    chunks = [data[start:end] for start, end in itertools.pairwise(edges)]
    events = [event for chunk in chunks for event in stream.feed(chunk)]
    return events, stream.last_id, stream.retry_seconds


@given(st.lists(st.lists(text, min_size=1)), st.sampled_from([b"\n", b"\r", b"\r\n"]), cuts)
def test_events_survive_any_line_end_and_chunking(events, end, cuts):
    data = b"".join(
        b":note" + end + b"".join(b"data: " + line + end for line in lines) + end
        for lines in events
    )
    expected = [(b"message", b"\n".join(lines)) for lines in events if lines != [b""]]
    assert parse(data, cuts)[0] == expected


@given(garbage.map(b"".join), cuts)
def test_garbage_means_the_same_however_it_is_cut_and_spoils_no_later_event(data, cuts):
    data += b"\n\n\ndata: last\n\n"
    whole = parse(data)
    assert whole == parse(data, cuts) == parse(data, range(len(data)))
    assert whole[0][-1] == (b"message", b"last")


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"\xef\xbb\xbfdata:a\n\n", ([(b"message", b"a")], "", None)),
        (b"event: e\ndata:  a\n\ndata:b\n\n", ([(b"e", b" a"), (b"message", b"b")], "", None)),
        (b"id: 1\nretry: 500\n\nid: 2\0\nretry: soon\n\n", ([], "1", 0.5)),
        (b"id: 1\n\nid\n\n", ([], "", None)),
        (b"id: 1\n\nid: \x1b\n\n", ([], "", None)),
        (b"id: 1\n\nid: \xff\n\n", ([], "", None)),
        (b"id: 1\ndata: unfinished\n", ([], "", None)),
    ],
)
def test_fields(data, expected):
    assert parse(data) == expected


@given(st.sampled_from([b"data: " + b"x" * 51, b"data: x\n" * 26, b":" * 99]), cuts)
def test_an_event_past_the_limit_is_refused(data, cuts):
    assert parse(b"data: " + b"x" * 50 + b"\n\n", cuts, limit=50)[0]
    with pytest.raises(EventTooLarge):
        parse(data, cuts, limit=50)


def test_random_input_means_what_the_standard_says():
    for seed in range(3000):
        fuzz_sse.check(seed)
