import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost_protocol.codec import Request, Response, decode_message, encode_line, encode_parts
from roost_protocol.errors import Code, RoostError

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)
objects = st.dictionaries(st.text(), values, max_size=4)
ids = st.integers(-(2**63), 2**63 - 1) | st.text()


def passed_on(line):
    """The result as a strict reader gets it, once Roost has relayed it."""
    relayed = b"".join(encode_parts(Response(1, decode_message(line).result)))
    assert len(relayed.splitlines()) == 1
    return json.loads(relayed.decode())["result"]


@given(ids, st.text(), objects)
def test_a_request_survives_the_round_trip_as_one_line(id, method, params):
    line = encode_line(Request(id, method, params))
    message = decode_message(line[:-1])
    assert line.index(b"\n") == len(line) - 1
    assert (message.id, message.method, json.loads(bytes(message.params))) == (id, method, params)


@given(objects, st.booleans(), st.sampled_from([",", " ,\t", ",\r"]))
def test_a_result_is_passed_on_however_it_was_spelt(result, is_ascii, comma):
    text = json.dumps({"id": 1, "result": result}, ensure_ascii=is_ascii, separators=(comma, ":"))
    assert passed_on(text.encode()) == result


@given(st.dictionaries(st.text(), st.sampled_from([1, 70_000]), max_size=5))
def test_large_members_keep_their_keys_and_their_order(sizes):
    result = {key: [key, "\n" * size] for key, size in sizes.items()}
    relayed = passed_on(json.dumps({"id": 1, "result": result}).encode())
    assert list(relayed.items()) == list(result.items())


@pytest.mark.parametrize("shift", range(4))
def test_a_long_line_is_checked_for_unicode_from_end_to_end(shift):
    text = "x" * shift + "😀" * 40_000
    line = b'{"id":1,"result":{"t":"%b\xff"}}' % text.encode()
    assert passed_on(line) == {"t": text + "\ufffd"}


@given(objects, st.integers(0, 80), st.integers(0, 3), st.binary(max_size=6))
def test_a_damaged_message_is_either_refused_or_still_json(result, place, length, damage):
    line = json.dumps({"id": 1, "result": result}).encode()
    try:
        passed_on(line[:place] + damage.replace(b"\n", b"") + line[place + length :])
    except RoostError as error:
        assert error.code in (Code.PARSE_ERROR, Code.INVALID_REQUEST)


@pytest.mark.parametrize(
    ("spelt", "read"),
    [
        (rb"\ud83d", "\ufffd"),
        (rb"\ude00\ud83d\ude00", "\ufffd😀"),
        (rb"\\ud83d \uD83D", "\\ud83d \ufffd"),
        (b"caf\xe9", "caf\ufffd"),
    ],
)
def test_only_what_is_not_unicode_is_replaced(spelt, read):
    assert passed_on(b'{"id":1,"result":{"t":"%b"}}' % spelt) == {"t": read}


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (b"", Code.PARSE_ERROR),
        (b'{"id":1} {"id":2}', Code.PARSE_ERROR),
        (b'{"id":true}', Code.INVALID_REQUEST),
        (b'{"method":5}', Code.INVALID_REQUEST),
    ],
)
def test_each_fault_has_its_code(line, code):
    with pytest.raises(RoostError) as raised:
        decode_message(line)
    assert raised.value.code == code


def test_the_stated_nesting_is_taken_and_far_more_is_refused():
    def nested(depth):
        return b'{"params":' + b"[" * depth + b"]" * depth + b"}"

    assert len(decode_message(nested(500)).params) == 1000
    with pytest.raises(RoostError, match="within 500 levels"):
        decode_message(nested(2_000_000))
