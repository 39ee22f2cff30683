"""Finding a server's era, and what only the stateless one has."""

import itertools
import threading

import pytest

from roost_protocol.errors import Code
from tests.daemon.mcp.helpers import await_tool, echo, failure, names, serve, status
from tests.fakes.http_server import MODERN, as_text, tool
from tests.harness import fake, wait_until

SUBSCRIBED = "notifications/subscriptions/acknowledged"
OLD_ANSWERS = {
    "400": lambda x: x.respond(400),
    "404-html": lambda x: x.respond(404, "<p>No", "text/html"),
    "202": lambda x: x.respond(202),
    "unknown-method": lambda x: x.refuse(200, -32601),
    "empty-result": lambda x: x.reply({}),
    "empty-stream": lambda x: x.stream(),
    "old-versions": lambda x: x.refuse(400, -32022, data={"supported": ["2025-11-25"]}),
}


@pytest.mark.parametrize("answer", OLD_ANSWERS)
def test_an_older_server_is_found_however_it_answers_the_probe(world, answer):
    server = serve(world)
    server.on["server/discover"] = OLD_ANSWERS[answer]
    session = world.session()
    assert (echo(session), status(session).era) == ("ok", "legacy")
    assert "MCP-Protocol-Version" not in server.seen("initialize")[0].headers
    assert list(server.seen("tools/call")[0].params["_meta"]) == ["progressToken"]


@pytest.mark.parametrize("code", [429, 500, 503, 200])
def test_an_error_page_says_nothing_of_the_era(world, code):
    server = serve(world)
    server.on["server/discover"] = lambda x: x.respond(code, "<html>" * 9999, "text/html")
    error = status(world.session()).error
    assert f"HTTP {code}" in error and len(error) < 250 and "<html>" not in error
    assert set(server.kinds()) == {"server/discover"}


@pytest.mark.parametrize("answer", [lambda x: x.respond(500), lambda x: x.hold()])
def test_a_server_that_chokes_on_the_probe_gets_the_remedy(world, answer):
    server = serve(world)
    server.on["server/discover"] = answer
    world.configure(s={"url": server.url, "startup_timeout_seconds": 0.5})
    session = world.session()
    wait_until(lambda: '"protocol": "legacy"' in (status(session).error or ""))


@pytest.mark.parametrize(("code", "shown"), [(-32020, "-32020"), (-32022, "2099-01-01")])
def test_a_stateless_servers_refusal_is_reported_with_no_fallback(world, code, shown):
    server = serve(world, "modern")
    data = {"supported": ["2099-01-01"]}
    server.on["server/discover"] = lambda x: x.refuse(400, code, data=data)
    assert shown in status(world.session()).error
    assert server.kinds() == ["server/discover"]


@pytest.mark.parametrize(("era", "pin"), [("legacy", "modern"), ("modern", "legacy")])
def test_a_wrong_pin_is_named(world, era, pin):
    world.configure(s={"url": serve(world, era).url, "protocol": pin})
    assert f'"protocol" is "{pin}"' in status(world.session()).error


@pytest.mark.parametrize("version", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
def test_each_older_revision_connects_on_stdio_without_a_probe(world, version):
    world.configure(s=fake("--version", version, "--exit-on", "server/discover"))
    session = world.session()
    assert (echo(session), status(session).protocol) == ("ok", version)


@pytest.mark.parametrize(("before", "after"), [("legacy", "modern"), ("modern", "legacy")])
def test_a_server_that_changes_era_is_detected_anew(world, before, after):
    server = serve(world, before)
    session = world.session()
    server.era = after
    failure(session)
    assert (echo(session), status(session).era) == ("ok", after)


def test_an_open_subscription_does_not_keep_a_server_in_the_wrong_era(world):
    server = serve(world, "modern")
    server.capabilities = {"tools": {"listChanged": True}}
    server.on["subscriptions/listen"] = lambda x: (x.stream(), x.hold())
    session = world.session()
    wait_until(lambda: server.seen("subscriptions/listen"))
    server.era = "legacy"
    failure(session)
    assert echo(session) == "ok"


def test_a_stateless_request_describes_itself(world):
    server = serve(world, "modern")
    echo(world.session())
    assert server.kinds() == ["server/discover", "tools/list", "tools/call"]
    for each in server.exchanges:
        assert each.headers["Mcp-Method"] == each.kind
        assert each.params["_meta"]["io.modelcontextprotocol/protocolVersion"] == MODERN
        assert each.params["_meta"]["io.modelcontextprotocol/clientCapabilities"] == {}


def test_a_header_mismatch_is_retried_once_with_the_new_schema(world):
    server = serve(world, "modern")
    session = world.session()
    server.tools = [tool("echo", text={"type": "string", "x-mcp-header": "Text"})]
    server.on["tools/call"] = lambda x: (
        server.answer(x) if x.headers["Mcp-Param-Text"] == "eu" else x.refuse(400, -32020)
    )
    assert echo(session, "eu") == "eu"
    assert failure(session).data["code"] == -32020
    assert len(server.seen("tools/call")) == 4


def test_a_tool_with_a_forbidden_annotation_is_left_out_with_a_note(world):
    serve(world, "modern").tools.append(tool("bad", n={"type": "number", "x-mcp-header": "N"}))
    session = world.session()
    assert names(session) == ["echo"]
    assert "skipped tool 'bad'" in str(session.servers().notes)


@pytest.mark.parametrize(("ttl_ms", "listed"), [(0, ["new"]), (3_600_000, ["echo"])])
def test_a_list_is_fetched_again_only_once_it_is_stale(world, ttl_ms, listed):
    server = serve(world, "modern")
    server.ttl_ms = ttl_ms
    session = world.session()
    server.tools = [tool("new")]
    wait_until(lambda: names(session) == listed)
    assert (len(server.seen("tools/list")) > 1) == (ttl_ms == 0)


def test_a_dropped_subscription_is_renewed_and_what_it_missed_is_listed(world):
    server = serve(world, "modern")
    server.capabilities = {"tools": {"listChanged": True}}
    may_drop = threading.Event()

    def listen(exchange):
        exchange.stream()
        if may_drop.is_set():
            server.tools = [tool("missed")]
            exchange.notify(SUBSCRIBED, notifications=exchange.params["notifications"])
            exchange.hold()
        may_drop.set()

    server.on["subscriptions/listen"] = listen
    await_tool(world.wire_session(), "missed")


def test_a_subscription_that_leaves_out_tools_is_not_relied_on(world):
    server = serve(world, "modern")
    server.capabilities, server.ttl_ms = {"tools": {"listChanged": True}}, 0
    server.on["subscriptions/listen"] = lambda x: (
        x.stream(),
        x.notify(SUBSCRIBED, notifications={}),
        x.hold(),
    )
    session = world.session()
    for name in ("one", "two", "three"):
        server.tools = [tool(name)]
        wait_until(lambda name=name: names(session) == [name], 20)


@pytest.mark.parametrize(
    ("result", "shown"),
    [
        ({"resultType": "input_required"}, "without saying which"),
        ({"resultType": "task", **as_text("")}, "unknown type 'task'"),
        (
            {"resultType": "input_required", "inputRequests": {"a": {"method": "sampling/x"}}},
            "needs sampling/x",
        ),
    ],
)
def test_a_round_that_cannot_be_followed_ends_the_call(world, result, shown):
    server = serve(world, "modern")
    server.on["tools/call"] = lambda x: x.reply(result)
    assert shown in failure(world.session()).message
    assert len(server.seen("tools/call")) == 1


def test_a_call_turned_away_in_a_later_round_may_have_had_an_effect(world):
    server = serve(world, "modern")
    more = {"resultType": "input_required", "requestState": "1"}
    server.on["tools/call"] = lambda x: (
        x.respond(429) if "requestState" in x.params else x.reply(more)
    )
    assert failure(world.session()).code == Code.OUTCOME_UNKNOWN


@pytest.mark.parametrize(("era", "listed"), [("legacy", ["a"]), ("modern", ["a", "b"])])
def test_an_empty_cursor_is_one_only_in_the_stateless_era(world, era, listed):
    serve(world, era).on["tools/list"] = lambda x: x.reply(
        {"tools": [tool("b" if "cursor" in x.params else "a")], "nextCursor": "", "ttlMs": 10**6}
    )
    assert names(world.session()) == listed


def test_a_cursor_that_comes_again_is_followed_until_a_page_does(world):
    pages = iter("abc")
    serve(world).on["tools/list"] = lambda x: x.reply(
        {"tools": [tool(next(pages, "c"))], "nextCursor": "next"}
    )
    session = world.session()
    assert (names(session), session.servers().notes) == (["a", "b", "c"], [])


def test_endless_pages_fail_the_server(world):
    server, cursors = serve(world), itertools.count()
    server.on["tools/list"] = lambda x: x.reply({"tools": [], "nextCursor": str(next(cursors))})
    world.configure(s={"url": server.url, "startup_timeout_seconds": 100})
    assert "limit of 2000 pages" in status(world.session()).error


def test_a_broken_list_keeps_the_old_tools_and_is_asked_for_again(world):
    server = serve(world)
    session = world.session()
    server.on["tools/list"] = lambda x: x.reply({"tools": "none"})
    server.sessions.clear()  # A new session is listed anew.
    echo(session)
    wait_until(lambda: "is not a list" in world.log())
    assert names(session) == ["echo"]
    server.on, server.tools = {}, [tool("new")]
    wait_until(lambda: names(session) == ["new"])
