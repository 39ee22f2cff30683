"""The HTTP+SSE transport of 2024."""

import queue
import subprocess

import pytest

from roost_protocol.errors import Code
from tests.daemon.auth.helpers import guard, log_in
from tests.daemon.mcp.helpers import echo, failure, names, serve, status
from tests.harness import FAKES, NODE_BIN, text_of, wait_until


def start_everything(world, port=0):
    port_file = world.write(world.root / "port", "")
    argv = ("node", "--import", FAKES / "http_loopback.mjs", NODE_BIN / "mcp-server-everything")
    env = {"PORT": str(port), "PORT_FILE": str(port_file)}
    null = subprocess.DEVNULL
    process = world.spawn(*argv, "sse", env=env, stdout=null, stderr=null)
    return process, wait_until(port_file.read_text)


@pytest.mark.parametrize("entry", [{"type": "sse"}, {}])
def test_a_server_on_the_official_sdk_lists_calls_and_is_reached_after_a_restart(world, entry):
    process, port = start_everything(world)
    world.configure(s={"url": f"http://127.0.0.1:{port}/sse", **entry})
    session = world.session()
    assert "echo" in names(session)
    assert text_of(session.call("mcp__s__echo", {"message": "é\n"})) == "Echo: é\n"
    process.kill()
    wait_until(lambda: status(session).state != "connected")
    start_everything(world, port)
    assert text_of(session.call("mcp__s__echo", {"message": "again"})) == "Echo: again"


def speak_sse(world, server, endpoint="/messages?session=1", admits=lambda exchange: True):
    """Turns a fake into a server of that transport. Put None in the result to end its stream."""
    outbox, answer = queue.Queue(), server.answer
    world.cleanups.callback(outbox.put, None)

    def serve_exchange(exchange):
        if not admits(exchange):
            answer(exchange)
        elif exchange.kind == "GET":
            exchange.stream(f": hello\n\nevent: endpoint\ndata: {endpoint}\n\n")
            for text in iter(outbox.get, None):
                exchange.write(f"event: message\ndata: {text}\n\n")
        elif exchange.path != "/messages?session=1":
            exchange.respond(405)
        else:
            exchange.session = next(iter(server.sessions), None)
            exchange.reply = lambda result, *_: (
                exchange.respond(202),
                outbox.put(exchange.envelope(result=result)),
            )
            answer(exchange)

    server.answer = serve_exchange
    return outbox


def test_a_call_whose_stream_ends_is_not_sent_again(world):
    server = serve(world)
    outbox = speak_sse(world, server)
    session = world.session()
    server.on["tools/call"] = lambda x: (x.respond(202), outbox.put(None))
    assert failure(session).code == Code.OUTCOME_UNKNOWN
    server.on.clear()
    assert echo(session) == "ok" and len(server.seen("tools/call")) == 2


def test_a_server_that_opens_its_stream_for_a_post_too_is_recognised(world):
    server = serve(world)
    speak_sse(world, server, f"http://127.0.0.1:{server.port}/messages?session=1")
    server.on["server/discover"] = server.on["initialize"] = lambda x: (
        x.stream("event: endpoint\ndata: /other\n\n") if x.path == "/mcp" else server.answer(x)
    )
    assert echo(world.session()) == "ok"


@pytest.mark.parametrize(
    "address", ["http://127.0.0.1:{port}/messages", "//127.0.0.1:{port}", "//["]
)
def test_no_message_goes_to_another_origin(world, address):
    other, server = serve(world), serve(world)
    speak_sse(world, server, address.format(port=other.port))
    assert "another host" in status(world.session()).error
    assert not other.connections


def test_an_entry_of_that_type_still_works_when_its_server_has_moved_on(world):
    world.configure(s={"type": "sse", "url": serve(world).url})
    assert echo(world.session()) == "ok"


def test_a_login_serves_this_transport_too(world):
    server, provider = guard(world, type="sse")
    speak_sse(
        world, server, admits=lambda x: x.headers.get("Authorization", "")[7:] in provider.access
    )
    session = world.session()
    assert status(session).needs_login
    log_in(world)
    provider.access.clear()
    assert echo(session) == "ada"
