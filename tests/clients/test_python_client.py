"""One suite for both clients: the async one runs on a thread, behind a blocking front."""

import asyncio
import contextlib
import inspect
import json
import os
import pickle
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import pytest

import roost
from roost import AsyncClient, Code, RoostError
from roost_protocol import PROTOCOL_VERSION, __version__, events, limits
from tests.harness import (
    BIN,
    PATIENCE,
    ROOT,
    fake,
    is_alive,
    json_of,
    offering,
    text_of,
    wait_until,
)

EXAMPLES = re.findall(
    r"```python\n(.*?)```\n\n```text\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL
)

INFO = {"protocol": PROTOCOL_VERSION, "version": __version__}


class Blocking:
    """Gives an async object the sync client's manners."""

    def __init__(self, target, loop):
        self._target = target
        self._loop = loop

    def __getattr__(self, name):
        member = getattr(self._target, name)
        if not callable(member):
            return member

        async def run(args, kwargs):
            value = member(*args, **kwargs)
            return await value if inspect.isawaitable(value) else value

        def call(*args, **kwargs):
            value = asyncio.run_coroutine_threadsafe(run(args, kwargs), self._loop).result(PATIENCE)
            is_async = inspect.isasyncgen(value) or "Async" in type(value).__name__
            return Blocking(value, self._loop) if is_async else value

        return call

    def __enter__(self):
        return self.__getattr__("__aenter__")()

    def __exit__(self, *failure):
        return self.__getattr__("__aexit__")(*failure)

    def __iter__(self):
        with contextlib.suppress(StopAsyncIteration):
            while True:
                yield self.__getattr__("__anext__")()


@pytest.fixture(params=["sync", "async"])
def connect(request, world):
    if request.param == "sync":
        yield world.client
        return
    with asyncio.Runner() as runner, contextlib.ExitStack() as clients:
        loop = runner.get_loop()
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        clients.callback(thread.join)
        clients.callback(loop.call_soon_threadsafe, loop.stop)
        yield lambda **options: clients.enter_context(
            Blocking(AsyncClient(env=world.env, **options), loop)
        )


@pytest.fixture
def journal(world):
    journal = world.journal()
    world.configure(a=fake(*journal.option))
    return journal


def start(world, client, **options):
    return client.session(**{"cwd": world.project, "warm_up": "wait"} | options)


def failure(function, *args, **kwargs):
    with pytest.raises(RoostError) as caught:
        function(*args, **kwargs)
    return caught.value


def first(client, kind):
    return next(event for event in client.events() if isinstance(event, kind))


def test_resources_and_prompts(world, connect):
    world.configure(a=offering("A"), b=offering("B", uris=("note://2",)))
    session = start(world, connect())
    listed = session.resources()
    assert [(each.server, each.uri) for each in listed.resources] == [
        ("a", "note://1"),
        ("b", "note://2"),
    ]
    assert [each.uri_template for each in session.resources("b").templates] == ["row://B/{id}"]
    assert session.read("row://B/7")["contents"][0]["text"] == "B"
    assert failure(session.read, "nothing://").code == Code.UNKNOWN_RESOURCE
    [prompt] = session.prompts("a")
    assert session.prompt(prompt.name, {"who": "me"})["messages"][0]["content"]["text"] == "A"
    assert failure(session.prompt, "mcp__a__nope").code == Code.UNKNOWN_PROMPT


def listen(world):
    os.mkdir(os.path.dirname(world.socket))
    listener = world.cleanups.enter_context(socket.socket(socket.AF_UNIX))
    listener.bind(world.socket)
    listener.listen()
    return listener


def line_of(**message):
    return json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode() + b"\n"


def serve_once(world, converse):
    """Stands in for a daemon that greets one client, converses with it, and is gone."""

    def serve():
        with listener.accept()[0] as connection, connection.makefile("rb") as lines:
            listener.close()
            lines.readline()
            connection.sendall(line_of(id=1, result=INFO | {"pid": 0}))
            converse(connection, lines)

    listener = listen(world)
    threading.Thread(target=serve, daemon=True).start()


def give_way_once(world):
    def refuse(connection, lines):
        error = {"code": Code.DAEMON_UNAVAILABLE, "message": "Leaving.", "data": {"retry": True}}
        refusal = line_of(id=json.loads(lines.readline())["id"], error=error)
        connection.sendall(refusal + line_of(method="event", params={"type": "Goodbye"}))
        with contextlib.suppress(ConnectionError):
            lines.read()

    serve_once(world, refuse)


def test_a_socket_that_no_daemon_serves_is_not_waited_on_for_ever(world, connect, monkeypatch):
    for module in ("client", "async_client"):
        monkeypatch.setattr(f"roost.{module}.START_SECONDS", 0.05)
    with listen(world):
        assert "journalctl" in failure(connect).message


def impersonate_daemon(world, *messages):
    """Greets each client with these, and hangs up."""
    listener = listen(world)

    def serve():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    connection.sendall("".join(f"{json.dumps(m)}\n" for m in messages).encode())

    thread = threading.Thread(target=serve)
    thread.start()
    world.cleanups.callback(thread.join)
    world.cleanups.callback(listener.shutdown, socket.SHUT_RDWR)


def test_a_session_lists_searches_and_ends(world, connect, journal):
    world.settings(agent={"model": "m"})
    client = connect()
    with start(world, client, naming="flat", exclude_tools=["*crash"]) as session:
        assert (session.project, session.agent.model) == (str(world.project), "m")
        assert [(s.name, s.state) for s in session.servers().servers] == [("a", "connected")]
        assert {"a_echo", "a_crash"} & {tool.name for tool in session.tools()} == {"a_echo"}
        [echo] = session.tools("*echo")
        assert isinstance(echo, roost.Tool)
        assert "text" in echo.input_schema["properties"]
        assert session.search("what to say", limit=1) == [echo]
    assert failure(session.tools).code == Code.UNKNOWN_SESSION


def test_a_session_has_the_clients_environment_less_what_is_not_unicode(world, connect):
    world.configure(a=fake(inherit_env=True))
    world.env |= {"GOOD": "é", "BAD": "\udcff"}
    env = json_of(start(world, connect()).call("mcp__a__whoami"))["env"]
    assert (env["GOOD"], env.get("BAD")) == ("é", None)


def test_calls_return_results_and_raise_errors(world, connect, journal):
    session = start(world, connect())
    result = {"content": [], "isError": True, "extra": [2**70, None]}
    assert session.call("mcp__a__give", MappingProxyType({"result": result})) == result
    assert text_of(session.call("mcp__a__echo", {"text": "é\n\ud83d"})) == "é\n\ufffd"
    assert failure(session.call, "mcp__a__hang", timeout=0.01).code == Code.TIMEOUT

    refused = failure(session.call, "mcp__a__refuse", {"error": {"code": 5, "message": "no"}})
    refused = pickle.loads(pickle.dumps(refused))
    assert (refused.code, refused.data["code"]) == (Code.SERVER_ERROR, 5)

    for value, error in ((float("nan"), ValueError), (object(), TypeError)):
        with pytest.raises(error):
            session.call("mcp__a__arguments", {"x": value})
    assert "arguments" not in [call["name"] for call in journal.calls()]


def test_an_odd_number_in_a_result_costs_at_most_its_call(world, connect, journal):
    session = start(world, connect())

    def answer_with(number):
        line = f'{{"jsonrpc":"2.0","id":$ID,"result":{{"n":{number}}}}}\n'
        return session.call("mcp__a__raw", {"latin1": line})

    assert failure(answer_with, "9" * 5000).code == Code.LIMIT
    assert answer_with("1e999") == {"n": float("inf")}


def test_a_turn_is_frozen_and_ends_with_its_block(world, connect, journal):
    session = start(world, connect())
    with session.turn() as turn:
        turn.call("mcp__a__add_tool", {"name": "newer"})
        assert session.tools("*newer")
        assert len(turn.tools) == len(session.tools()) - 1
        assert failure(turn.call, "mcp__a__newer").code == Code.UNKNOWN_TOOL
    assert failure(turn.call, "mcp__a__echo").code == Code.UNKNOWN_TURN


def test_events_are_typed_replayed_and_end_with_the_daemon(world, connect, journal):
    client = connect()
    session = start(world, client)
    assert first(client, events.SessionStart).session_id == session.id
    assert first(client, events.InfoBlockAppend).detail.startswith("MCP ready: 1/1")
    session.call("mcp__a__echo")

    watcher = connect()
    assert not watcher.subscribe(types=["ToolEnd"], since=0).gap
    client.request("daemon.shutdown")
    assert [type(event) for event in watcher.events()] == [events.ToolEnd, events.Goodbye]


def test_an_event_of_a_newer_daemon_is_skipped(world, connect):
    info = {"id": 1, "result": INFO}
    sent = [{"type": "Novel"}, {"type": "Info", "message": "hi", "novel": 1}]
    impersonate_daemon(world, info, *({"method": "event", "params": each} for each in sent))
    assert list(connect().events()) == [events.Info("hi")]


def test_approvals_are_answered_from_on_event(world, connect, journal):
    world.settings(permissions={"ask": ["*echo"]})
    decisions = ["deny", "once", "session"]

    def answer(event):
        if event["type"] == "ApprovalRequested":
            sender = getattr(client, "_target", client)
            decision = decisions.pop(0)
            sender.notify("approval.answer", approval_id=event["approval_id"], decision=decision)

    client = connect(on_event=answer)
    assert failure(start(world, client).call, "mcp__a__echo").code == Code.APPROVAL_REQUIRED
    session = start(world, client, approvals=True)
    assert failure(session.call, "mcp__a__echo").code == Code.DENIED
    for _ in range(3):
        session.call("mcp__a__echo")
    assert (decisions, len(journal.calls())) == ([], 3)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_when_the_daemon_goes_only_a_call_that_was_sent_has_an_unknown_outcome(
    world, connect, journal, ending
):
    client, daemon = connect(), world.daemon()
    with start(world, client) as session, session.turn() as turn, ThreadPoolExecutor() as pool:
        pool.submit(lambda: (wait_until(journal.calls), daemon.send_signal(ending)))
        assert failure(turn.call, "mcp__a__hang").code == Code.OUTCOME_UNKNOWN
        wait_until(lambda: not is_alive(daemon.pid))
        list(client.events())
        assert failure(turn.call, "mcp__a__echo").code == Code.DAEMON_UNAVAILABLE
    assert connect().info["pid"] != daemon.pid


def test_a_daemon_that_dies_before_its_first_answer_is_replaced(world, connect):
    def die():
        with listener.accept()[0]:
            listener.close()

    listener = listen(world)
    with ThreadPoolExecutor() as pool:
        pool.submit(die)
        assert connect().info["pid"] == world.daemon().pid


def test_a_daemon_that_gives_way_is_replaced_unseen(world, connect, journal):
    give_way_once(world)
    client = connect()
    session = start(world, client)
    assert text_of(session.call("mcp__a__echo", {"text": "hi"})) == "hi"
    assert client.info["pid"] == world.daemon().pid
    assert not isinstance(next(iter(client.events())), events.Goodbye)


async def test_async_sessions_and_events_go_on_past_a_daemon_that_gives_way(world, journal):
    give_way_once(world)
    async with world.async_client() as client:
        event = asyncio.ensure_future(anext(client.events()))
        sessions = await asyncio.gather(*(start(world, client) for _ in range(3)))
        assert all([await session.tools() for session in sessions])
        assert not isinstance(await event, events.Goodbye)


def test_the_relay_gets_past_a_daemon_that_gives_way(world):
    give_way_once(world)
    assert world.gateway().result("ping") == {}


def test_a_request_of_the_daemon_does_not_pass_for_a_reply(world, connect):
    request = {"id": 1, "method": "roots/list"}
    impersonate_daemon(world, request, {"id": 1, "result": INFO})
    assert connect().info == INFO


def test_a_closed_client_says_so(world, connect, journal):
    client = connect()
    with start(world, client) as session:
        client.close()
        assert "closed" in failure(session.call, "mcp__a__echo").message
    assert not journal.calls()


def test_no_daemon_is_started_if_that_is_forbidden(world, connect):
    assert failure(connect, start=False).code == Code.DAEMON_UNAVAILABLE
    assert not world.processes()


@pytest.mark.parametrize("protocol", [0, PROTOCOL_VERSION])
def test_a_daemon_of_an_earlier_release_names_the_remedy(world, connect, protocol):
    impersonate_daemon(world, {"id": 1, "result": {"protocol": protocol, "version": "0.0.1"}})
    assert "roost daemon stop" in failure(connect).message
    assert connect(any_version=True).info["version"] == "0.0.1"


def test_a_daemon_that_hangs_up_at_once_is_quoted(world, connect):
    impersonate_daemon(world, {"id": None, "error": {"code": Code.LIMIT, "message": "Full."}})
    for _ in range(20):  # The hang-up races with the first write.
        assert failure(connect).message == "Full."


def test_a_refusal_without_an_id_leaves_no_call_waiting_or_running(world, connect, journal):
    def send_nonsense(event):
        if event["type"] == "ToolUpdate":
            getattr(client, "_target", client).notify(404)

    client = connect(on_event=send_nonsense)
    session = start(world, client)
    error = failure(session.call, "mcp__a__gate", {"path": str(world.root / "never"), "steps": 1})
    assert error.code == Code.OUTCOME_UNKNOWN
    assert "not a JSON-RPC message" in error.message
    wait_until(lambda: journal.of("notifications/cancelled"))
    assert text_of(session.call("mcp__a__echo", {"text": "next"})) == "next"


def test_a_big_request_gets_past_a_big_unread_event(world, connect, journal):
    client = connect()
    session = start(world, client)
    tool = {"name": "t", "description": "x" * 2 * limits.BACKLOG_PAUSE_BYTES, "inputSchema": {}}
    world.configure(a=fake(*journal.option), b=world.fake_with([tool]))
    wait_until(lambda: world.session().tools("mcp__b__t"))  # Its event now fills the socket.
    text = "y" * limits.MIB
    assert text_of(session.call("mcp__a__echo", {"text": text})) == text


def on_progress(action):
    return lambda event: action() if event["type"] == "ToolUpdate" else None


@pytest.mark.parametrize(
    ("action", "error"),
    [(lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt), (lambda: {}[0], KeyError)],
)
def test_sync_an_interrupt_or_a_raising_callback_cancels_the_call(world, journal, action, error):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    world.cleanups.callback(signal.signal, signal.SIGINT, previous)
    session = start(world, world.client(on_event=on_progress(action)))
    with pytest.raises(error):
        session.call("mcp__a__gate", {"path": str(world.root / "never"), "steps": 1})
    wait_until(lambda: journal.of("notifications/cancelled"))
    assert text_of(session.call("mcp__a__echo", {"text": "next"})) == "next"


def test_sync_a_request_inside_on_event_does_not_swallow_the_outer_reply(world, journal):
    def outlast_the_call():
        gate.touch()
        watcher.subscribe(types=["ToolEnd"], since=0)
        first(watcher, events.ToolEnd)
        session.servers()

    gate, watcher = world.root / "gate", world.client()
    client = world.client(on_event=on_progress(outlast_the_call))
    session = start(world, client)
    assert text_of(session.call("mcp__a__gate", {"path": str(gate), "steps": 1})) == "opened"


async def test_async_calls_overlap_and_cancelling_one_reaches_the_server(world, journal):
    async with world.async_client() as client:
        session = await start(world, client)
        never = {"path": str(world.root / "never"), "steps": 1}
        stuck = asyncio.create_task(session.call("mcp__a__gate", never))
        await anext(e async for e in client.events() if isinstance(e, events.ToolUpdate))
        echoes = [session.call("mcp__a__echo", {"text": str(n)}) for n in range(50)]
        assert list(map(text_of, await asyncio.gather(*echoes))) == list(map(str, range(50)))
        stuck.cancel()
        await asyncio.to_thread(wait_until, lambda: journal.of("notifications/cancelled"))
        assert await session.tools()


async def test_async_a_raising_callback_is_reported_and_the_call_goes_on(world, journal):
    reported = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: reported.append(context))
    async with AsyncClient(env=world.env, on_event=on_progress(lambda: {}[0])) as client:
        session = await start(world, client)
        assert text_of(await session.call("mcp__a__gate", {"path": "/", "steps": 1})) == "opened"
    assert [type(context["exception"]) for context in reported] == [KeyError]


async def test_async_connects_again_after_the_daemon_has_gone(world):
    client = world.async_client()
    with pytest.raises(RoostError, match="not yet connected"):
        await client.request("daemon.info")
    async with client:
        instance = client.info["instance"]
        await client.request("daemon.shutdown")
        assert [type(event) async for event in client.events()] == [events.Goodbye]
        assert (await client.connect()).info["instance"] != instance


def run_python(world, *argv):
    process = world.spawn(sys.executable, *argv, text=True, stderr=subprocess.STDOUT)
    return process.communicate(timeout=PATIENCE)[0]


def test_sync_imports_nothing_heavy_until_a_typed_result_is_asked_for(world, journal):
    script = """if True:
        import sys, roost
        heavy = lambda: print(sorted({"asyncio", "msgspec", "typing"} & set(sys.modules)))
        with roost.Client() as client, client.session() as session:
            session.call("mcp__a__echo", {"text": "hi"})
            heavy()
            session.tools()
            heavy()"""
    assert run_python(world, "-c", script) == "[]\n['msgspec', 'typing']\n"


def test_every_exported_name_exists():
    assert all(getattr(roost, name) for name in roost.__all__)
    assert not hasattr(roost, "Clint")


def test_the_examples_in_the_docs_print_what_they_say(world):
    world.cli("add", "time", "--", BIN / "mcp-server-time")
    world.settings(permissions={"ask": ["*convert_time"]})
    assert len(EXAMPLES) == (ROOT / "docs/python.md").read_text().count("```python")
    for code, output in EXAMPLES:
        assert run_python(world, "-c", code) == output


def test_mypy_sees_real_types(world):
    checks = """
from typing import Any, assert_type
from roost import AsyncClient, Client, Event, Tool
from roost import Clint  # type: ignore[attr-defined]

assert_type(Client().session().tools(), list[Tool])
assert_type(next(Client().events()), Event)
Client().session(warm_up="soon")  # type: ignore[arg-type]

async def main() -> None:
    async with AsyncClient() as client, (await client.session()).turn() as turn:
        assert_type(turn.tools, list[Tool])
        assert_type(await turn.call("name"), dict[str, Any])
"""
    sources = [checks, *(code for code, _ in EXAMPLES)]
    files = [world.write(f"project/use_{n}.py", source) for n, source in enumerate(sources)]
    assert run_python(world, "-m", "mypy", "--strict", *files).startswith("Success")
