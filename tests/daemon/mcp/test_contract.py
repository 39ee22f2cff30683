"""One contract, on each transport in each era, against the official SDKs."""

import pytest

from roost_protocol.errors import Code
from tests.daemon.mcp.helpers import (
    await_tool,
    echo,
    failure,
    listen,
    names,
    sdk_http,
    sdk_stdio,
    send_call,
    status,
)
from tests.harness import FAKES, NODE_BIN, World, json_of, text_of, wait_until

VERSIONS = {"legacy": "2025-11-25", "modern": "2026-07-28"}
ENTRIES = {
    "stdio-legacy": lambda world: sdk_stdio(),
    "stdio-modern": lambda world: sdk_stdio("--modern-only"),
    "http-legacy": lambda world: sdk_http(world) | {"protocol": "legacy"},
    "http-modern": sdk_http,
    "json-legacy": lambda world: sdk_http(world, "--json") | {"protocol": "legacy"},
    "json-modern": lambda world: sdk_http(world, "--json"),
}


@pytest.fixture(scope="module", params=ENTRIES)
def sdk(request):
    """A world for all the tests of one transport and era: the SDK takes a second to start."""
    with World() as world:
        world.carrier, world.era = request.param.split("-")
        world.configure(s=ENTRIES[request.param](world) | {"startup_timeout_seconds": 60})
        yield world


def test_both_ends_agree_on_the_era(sdk):
    session = sdk.session()
    assert (status(session).era, status(session).protocol) == (sdk.era, VERSIONS[sdk.era])
    assert text_of(session.call("mcp__s__version")) == VERSIONS[sdk.era]
    assert VERSIONS[sdk.era] in sdk.cli("status").stdout


def test_all_pages_are_listed(sdk):
    assert {"echo", "fail", "hang", "où"} <= set(names(sdk.session()))


@pytest.mark.parametrize("text", ["", "é\r\n\u2028😀", "x" * 2**23], ids=["empty", "odd", "8MiB"])
def test_text_arrives_whole(sdk, text):
    assert echo(sdk.session(), text) == text


def test_parallel_calls_do_not_cross(sdk):
    peer = sdk.wire_session()
    ids = [send_call(peer, text=str(n)) for n in range(20)]
    assert [text_of(peer.reply(id)["result"]) for id in ids] == list(map(str, range(20)))


def test_a_failure_is_a_result_and_a_refusal_an_error(sdk):
    session = sdk.session()
    assert session.call("mcp__s__fail")["isError"] is True
    error = failure(session, "mcp__s__refuse")
    assert (error.code, error.data) == (Code.SERVER_ERROR, {"code": -32602, "data": {"a": 1}})
    assert "no such session" in error.message


def test_progress_comes_before_the_reply(sdk):
    if sdk.carrier == "json":
        pytest.skip("a JSON reply has no room for progress")
    peer = sdk.wire_session()
    call = send_call(peer, "progress", until=str(sdk.root / "seen"))
    assert peer.event("ToolUpdate")["message"] == "half"
    (sdk.root / "seen").touch()
    assert "result" in peer.reply(call)


def test_a_cancel_stops_the_tool(sdk):
    peer, mark = sdk.wire_session(), sdk.write("mark", "")
    call = send_call(peer, "hang", mark=str(mark))
    wait_until(lambda: mark.read_text() == "started")
    peer.notify("request.cancel", id=call)
    assert peer.reply(call)["error"]["code"] == Code.CANCELLED
    wait_until(lambda: mark.read_text() == "cancelled")
    assert echo(sdk.session()) == "ok"


def test_a_new_tool_is_announced(sdk):
    peer = sdk.wire_session()
    assert "result" in peer.reply(send_call(peer, "add_tool", name="fresh"))
    await_tool(peer, "fresh")


@pytest.mark.parametrize(
    "arguments",
    [{}, {"region": "eu", "page": {"n": -7}, "dry": False}, {"region": " é\n", "dry": None}],
)
def test_the_sdk_accepts_the_mirrored_headers(sdk, arguments):
    session = sdk.session()
    [name] = [tool.name for tool in session.tools() if tool.tool == "où"]
    assert json_of(session.call(name, arguments)) == arguments


def test_request_state_is_echoed_for_a_bounded_number_of_rounds(sdk):
    if sdk.era == "legacy":
        pytest.skip("the handshake era has no rounds")
    session = sdk.session()
    assert text_of(session.call("mcp__s__rounds", {"count": 3})) == "ééé"
    if sdk.carrier == "stdio":  # The pauses add up to seconds, and no transport has a part in it.
        assert failure(session, "mcp__s__rounds", {"count": 99}).code == Code.OUTCOME_UNKNOWN


def test_a_stdio_server_of_both_eras_can_be_pinned_to_the_new_one(world):
    world.configure(s=sdk_stdio() | {"protocol": "modern", "startup_timeout_seconds": 60})
    assert text_of(world.session().call("mcp__s__version")) == VERSIONS["modern"]


def everything(world, transport, path):
    env = {"PORT": "0", "PORT_FILE": str(world.root / "port")}
    node = ("node", "--import", FAKES / "http_loopback.mjs")
    url = listen(world, *node, NODE_BIN / "mcp-server-everything", transport, path=path, env=env)
    world.configure(s={"url": url})


def test_server_everything_over_http(world):
    everything(world, "streamableHttp", "/mcp")
    session = world.session()
    assert status(session).era == "legacy"
    assert text_of(session.call("mcp__s__echo", {"message": "é"})) == "Echo: é"
    assert "image" in [part["type"] for part in session.call("mcp__s__get_tiny_image")["content"]]

    peer = world.wire_session()
    call = send_call(peer, "trigger_long_running_operation", duration=0.2, steps=2)
    assert "result" in peer.reply(call)
    assert peer.events("ToolUpdate")[0]["total"] == 2
