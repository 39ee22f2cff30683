import itertools
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost_protocol.framing import LineBuffer, Oversized, salvage_id

garbage = st.lists(st.sampled_from([b"\n", b"\r\n", b'{"id":1,', b"}"]) | st.binary()).map(b"".join)
cuts = st.lists(st.integers(0, 600))


def feed(buffer, data, cuts):
    edges = [0, *sorted(cuts), max([len(data), *cuts])]
    return [line for a, b in itertools.pairwise(edges) for line in buffer.feed(data[a:b])]


@given(garbage, cuts)
def test_chunking_never_changes_the_lines(data, cuts):
    assert feed(LineBuffer(), data, cuts) == data.split(b"\n")[:-1]


@given(garbage, cuts, st.integers(1, 30))
def test_only_lines_past_the_limit_are_dropped_and_each_is_reported(data, cuts, limit):
    lines = data.split(b"\n")
    got = feed(LineBuffer(limit), data + b"\n", cuts)
    kept = [line for line in got if not isinstance(line, Oversized)]
    assert kept == [line for line in lines if len(line) <= limit]
    assert len(lines) - len(kept) <= len(got) - len(kept) <= 2 * (len(lines) - len(kept))


@given(st.booleans(), st.integers(0, 10**9) | st.text("abc-1", max_size=20), cuts)
def test_an_oversized_message_is_reported_under_its_own_id_once(id_leads, id, cuts):
    payload = {"result": [{"a": 0, "id": -1}] * 40}
    message = {"id": id} | payload if id_leads else payload | {"id": id}
    got = feed(LineBuffer(100), json.dumps(message).encode() + b"\nnext\n", cuts)
    assert [report.id for report in got[:-1] if report.id is not None] == [id]
    assert got[-1] == b"next"


def test_an_id_inside_the_payload_is_not_taken_for_the_messages():
    (report,) = LineBuffer(10).feed(b'{"result":{"rows":[{"name":"x","id":5}')
    assert report.id is None


@pytest.mark.parametrize(
    ("message", "id"),
    [
        (b'{"jsonrpc":"2.0","method":"m","id":-3,"params":NaN}', -3),
        (b'{"result":NaN,"id":"a","jsonrpc":"2.0"}\r', "a"),
        (b'{"result":{"a":NaN,"id":4}}', None),
        (b'{"id":1.5,"result":NaN}', None),
    ],
)
def test_an_id_is_salvaged_only_from_the_top_level(message, id):
    assert salvage_id(message) == id


def test_an_endless_line_takes_bounded_memory():
    buffer, chunk = LineBuffer(100_000), b"x" * 10_000
    tracemalloc.start()
    try:
        reports = sum(len(buffer.feed(chunk)) for _ in range(1000))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert reports == 1 and peak < 1_000_000
