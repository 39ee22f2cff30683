"""What differs between the eras, without a server."""

import json
import math

import pytest

from roost import RoostError
from roostd.mcp import eras, wire
from roostd.mcp.eras import LEGACY, MODERN, Hello

KEY = "io.modelcontextprotocol/"
STATELESS = {f"{KEY}protocolVersion": "2026-07-28", f"{KEY}clientCapabilities": {"roots": {}}}
HELLO = Hello.of({"elicitation": {}}, {"name": "agent", "version": "1"})


def members(value):
    return wire.members(wire.encode(value))


def plain(value):
    return json.loads(bytes(wire.encode(value)))


def test_clients_that_say_the_same_have_equal_hellos():
    assert Hello.of({"a": {}, "b": {"y": 1, "x": 2}}) == Hello.of({"b": {"x": 2, "y": 1}, "a": {}})
    assert Hello.of(None) == Hello() != HELLO
    assert Hello.of({"roots": {}, "sampling": {}}).without("roots") == Hello.of({"sampling": {}})


def test_each_era_opens_in_its_own_words():
    client = {"name": "agent", "version": "1"}
    assert plain(LEGACY.opening(HELLO, "2025-06-18")) == {
        "protocolVersion": "2025-06-18",
        "capabilities": {"elicitation": {}},
        "clientInfo": client,
    }
    assert plain(MODERN.opening(HELLO, "2026-07-28"))["_meta"] == {
        f"{KEY}protocolVersion": "2026-07-28",
        f"{KEY}clientCapabilities": {"elicitation": {}},
        f"{KEY}clientInfo": client,
    }


def test_a_callers_meta_changes_only_in_the_eras_keys():
    given = members(STATELESS | {f"{KEY}logLevel": "info", "trace": [1]})
    assert plain(LEGACY.request_meta(given, HELLO)) == {"trace": [1]}
    assert plain(MODERN.request_meta(given, HELLO)) == plain(given)
    bridged = plain(MODERN.request_meta(members({"trace": [1]}), HELLO))
    assert (bridged["trace"], bridged[f"{KEY}clientCapabilities"]) == ([1], {"elicitation": {}})


@pytest.mark.parametrize(
    ("meta", "outcome"),
    [
        ({"progressToken": 1}, LEGACY),
        (STATELESS, MODERN),
        (STATELESS | {f"{KEY}protocolVersion": "2025-06-18"}, LEGACY),
        (STATELESS | {f"{KEY}protocolVersion": "2099-01-01"}, -32022),
        (STATELESS | {f"{KEY}protocolVersion": 5}, -32602),
        ({f"{KEY}protocolVersion": "2026-07-28"}, -32602),
        ({f"{KEY}clientCapabilities": {}}, -32602),
    ],
)
def test_a_requests_meta_tells_its_era(meta, outcome):
    try:
        assert eras.of_request(members(meta)) is outcome
    except RoostError as error:
        assert error.code == outcome


def test_results_get_the_envelope_of_the_agents_era():
    listed = plain(MODERN.dress("tools/list", members({"tools": []})))
    assert listed == {"tools": [], "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    assert plain(LEGACY.dress("tools/list", members(listed))) == {"tools": []}
    assert plain(MODERN.dress("tools/call", {})) == {"resultType": "complete"}
    own = listed | {"ttlMs": 5, "cacheScope": "public"}
    assert plain(MODERN.dress("tools/list", members(own))) == own


def test_pages_end_and_expire_as_each_era_says():
    page = members({"nextCursor": "", "ttlMs": 1500})
    assert (LEGACY.next_cursor(page), MODERN.next_cursor(page)) == (None, "")
    assert (LEGACY.fresh_seconds(page), MODERN.fresh_seconds(page)) == (math.inf, 1.5)
