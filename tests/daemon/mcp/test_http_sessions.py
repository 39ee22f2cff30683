"""The handshake era on HTTP: sessions, the GET stream and resumption."""

import contextlib
import http.client
import json
import threading
from urllib.parse import urlsplit

import pytest

from roost_protocol.errors import Code
from tests.daemon.mcp.helpers import (
    await_tool,
    echo,
    failure,
    listen,
    names,
    sdk_http,
    send_call,
    serve,
    status,
)
from tests.fakes.http_server import as_text, tool
from tests.harness import FAKES, NODE_BIN, PATIENCE, text_of, wait_until


def test_the_session_is_named_in_each_request_and_deleted_on_stop(world):
    server = serve(world)
    server.on["notifications/initialized"] = lambda x: x.respond(204)
    echo(world.session())
    wait_until(lambda: server.seen("GET"))
    world.cli("daemon", "stop")
    wait_until(lambda: server.seen("DELETE"))
    assert server.kinds()[:3] == ["server/discover", "initialize", "notifications/initialized"]
    for each in server.exchanges[2:]:
        assert {each.session} == server.sessions
        assert each.headers["MCP-Protocol-Version"] == "2025-11-25"


@pytest.mark.parametrize("code", [404, 400])
def test_an_expired_session_is_renewed_once_for_five_calls(world, code):
    server, all_five = serve(world), threading.Barrier(5, timeout=PATIENCE)
    peer = world.wire_session()
    expired = server.sessions.pop()

    def call(exchange):
        if exchange.session != expired:
            return server.answer(exchange)
        if exchange.kind == "tools/call":
            all_five.wait()
        return exchange.refuse(code, -32000, "No valid session ID")

    server.on["tools/call"] = server.on["tools/list"] = call
    ids = [send_call(peer, text=text) for text in "abcde"]
    assert [text_of(peer.reply(id)["result"]) for id in ids] == list("abcde")
    assert [each.session for each in server.seen("initialize")] == [None, None]
    assert len(server.seen("tools/call")) == 10


def test_a_call_is_retried_only_once(world):
    server = serve(world)
    session = world.session()
    server.on["tools/call"] = server.on["tools/list"] = lambda x: x.respond(404)
    assert failure(session).code == Code.SERVER_UNAVAILABLE
    assert len(server.seen("tools/call")) == 2


@pytest.mark.parametrize(
    "error",
    [
        (400, -32603, "The browser session crashed"),
        (400, -32603, "Session not found"),
        (400, -32000, "Paid, but the session expired"),
    ],
)
def test_a_tools_own_error_about_a_session_is_no_expiry(world, error):
    server = serve(world)
    server.on["tools/call"] = lambda x: x.refuse(*error)
    session = world.session()
    assert failure(session).code == Code.SERVER_ERROR
    names(session)
    assert len(server.seen("tools/call")) == len(server.seen("initialize")) == 1


def test_an_expiry_that_reads_like_a_tools_error_renews_the_session_but_repeats_no_call(world):
    server = serve(world)
    session = world.session()
    expired = server.sessions.pop()
    server.on["tools/call"] = lambda x: (
        x.refuse(404, -32602, "No such session") if x.session == expired else server.answer(x)
    )
    assert failure(session).code == Code.SERVER_ERROR
    wait_until(lambda: len(server.seen("initialize")) == 2)
    assert echo(session) == "ok" and len(server.seen("tools/call")) == 2


def test_a_handshake_whose_end_was_turned_away_is_made_again(world):
    server = serve(world)
    server.on["notifications/initialized"] = lambda x: x.respond(503)
    session = world.session()
    assert "end of the handshake" in status(session).error and not server.seen("tools/list")
    server.on.clear()
    wait_until(lambda: status(session).state == "connected")


def test_a_failed_renewal_is_tried_again_by_the_next_call(world):
    server = serve(world)
    session = world.session()
    server.sessions.clear()
    server.on["initialize"] = lambda x: x.refuse(200, -32603, "Still starting")
    assert "Still starting" in failure(session).message
    server.on.clear()
    assert echo(session) == "ok"


def test_no_call_uses_a_half_open_session_even_if_its_opener_is_cancelled(world):
    server = serve(world)
    peer = world.wire_session()
    server.sessions.clear()
    server.on["notifications/initialized"] = lambda x: x.hold()
    opener = send_call(peer)
    wait_until(lambda: len(server.seen("notifications/initialized")) == 2)
    half_open = server.seen("notifications/initialized")[1].session
    server.on.clear()
    follower = send_call(peer)
    peer.notify("request.cancel", id=opener)
    assert text_of(peer.reply(follower)["result"]) == "ok"
    assert half_open not in [each.session for each in server.seen("tools/call")]


@pytest.mark.parametrize("code", [404, 405, 200])
def test_a_refused_get_is_harmless_and_causes_no_busy_loop(world, code):
    server = serve(world)
    server.on["GET"] = lambda x: x.respond(code, "<p>Hello", "text/html")
    session = world.session()
    wait_until(lambda: server.seen("GET"))
    assert [echo(session) for _ in range(20)] == ["ok"] * 20
    assert (len(server.seen("GET")), status(session).state) == (1, "connected")


def test_a_change_while_the_get_stream_was_down_is_noticed(world):
    server = serve(world)

    def get(exchange):
        if len(server.seen("GET")) == 1:
            exchange.stream()
            wait_until(lambda: is_listed)
        else:
            server.tools = [tool("missed")]
            exchange.stream()
            exchange.hold()

    server.on["GET"], is_listed = get, False
    peer = world.wire_session()
    is_listed = True
    await_tool(peer, "missed")


def test_a_restart_that_only_the_get_stream_sees_renews_the_session(world):
    server, may_restart = serve(world), threading.Event()

    def get(exchange):
        if exchange.session not in server.sessions:
            return exchange.respond(404)
        exchange.stream("id: 1\n\n")
        if may_restart.is_set():
            return exchange.hold()
        may_restart.wait(PATIENCE)
        return server.sessions.clear()

    server.on["GET"] = get
    server.on["tools/list"] = lambda x: (
        x.reply({"tools": [tool(f"of{x.session[-1]}")]})
        if x.session in server.sessions
        else x.respond(404)
    )
    peer = world.wire_session()
    wait_until(lambda: len(server.seen("tools/list")) == 2)  # Opening the stream lists again.
    may_restart.set()
    await_tool(peer, "of2")


def test_a_get_stream_is_opened_afresh_if_its_last_event_is_forgotten(world):
    server = serve(world)
    server.on["GET"] = lambda x: (
        x.respond(400) if x.headers["Last-Event-ID"] else x.stream("id: 1\n\n")
    )
    world.session()
    wait_until(lambda: len(server.seen("GET")) >= 3)
    assert [each.headers["Last-Event-ID"] for each in server.seen("GET")[:3]] == [None, "1", None]


@pytest.mark.parametrize(("method", "member"), [("ping", "result"), ("roots/list", "error")])
def test_the_servers_request_is_answered(world, method, member):
    server = serve(world)

    def call(exchange):
        exchange.stream(f"data: {exchange.envelope(method=method)}\n\n")
        [answer] = wait_until(lambda: server.seen("response"))
        result = as_text(str(member in answer.message))
        exchange.write(f"data: {exchange.envelope(result=result)}\n\n")

    server.on["tools/call"] = call
    assert echo(world.session()) == "True"


def test_a_cut_stream_is_resumed_from_its_last_whole_event(world):
    server = serve(world)
    server.on["tools/call"] = lambda x: x.stream('id: 1\nretry: 10\ndata:\n\nid: 9\ndata: {"js')

    def get(exchange):
        match exchange.headers["Last-Event-ID"]:
            case "1":
                exchange.stream("id: 2\n\n")
            case "2":
                [call] = server.seen("tools/call")
                exchange.stream(f"data: {call.envelope(result=as_text('resumed'))}\n\n")
            case _:
                exchange.respond(405)

    server.on["GET"] = get
    assert echo(world.session()) == "resumed"


@pytest.mark.parametrize("code", [405, 503])
def test_a_resumption_that_fails_ends_the_call(world, code):
    server = serve(world)
    server.on["tools/call"] = lambda x: x.stream("id: 1\nretry: 10\n\n")
    server.on["GET"] = lambda x: x.respond(code)
    assert failure(world.session()).code == Code.OUTCOME_UNKNOWN
    assert len(server.seen("tools/call")) == 1


@pytest.mark.parametrize("sdk", ["python", "typescript"])
def test_a_call_is_sent_again_after_an_official_sdk_has_dropped_its_session(world, sdk):
    """They word and number that refusal differently."""
    if sdk == "python":
        url, arguments = sdk_http(world)["url"], {"text": "ok"}
    else:
        argv = ("node", "--import", FAKES / "http_loopback.mjs", NODE_BIN / "mcp-server-everything")
        env = {"PORT": "0", "PORT_FILE": str(world.root / "port")}
        url, arguments = listen(world, *argv, "streamableHttp", env=env), {"message": "ok"}
    relay = serve(world)

    def forward(exchange):
        if exchange.kind == "GET":
            return exchange.respond(405)
        # The SDK has never heard of the first session, as after a restart.
        headers = {name: exchange.headers[name] for name in ("Accept", "Content-Type")}
        if exchange.session:
            headers["Mcp-Session-Id"] = "gone" if exchange.session in dropped else exchange.session
        upstream = http.client.HTTPConnection(urlsplit(url).netloc)
        upstream.request("POST", "/mcp", json.dumps(exchange.message), headers)
        with contextlib.closing(upstream), upstream.getresponse() as answer:
            named = {k: v for k, v in answer.getheaders() if k.lower() == "mcp-session-id"}
            kind = answer.getheader("Content-Type", "")
            return exchange.respond(answer.status, answer.read().decode(), kind, named)

    relay.answer, relay.on["DELETE"], dropped = forward, lambda x: x.respond(405), set()
    world.configure(s={"url": relay.url, "protocol": "legacy"})
    session = world.session()
    dropped.update(each.session for each in relay.exchanges)
    assert "ok" in text_of(session.call("mcp__s__echo", arguments))
    assert len(relay.seen("tools/call")) == len(relay.seen("initialize")) == 2
