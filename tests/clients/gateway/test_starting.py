"""What an agent gets while servers start, and when they cannot."""

import os
import pty
import select
import time

import pytest

from tests.clients.gateway.agent import KEY, LEGACY, MODERN, Agent, both_eras
from tests.daemon.service.support import instrumented
from tests.harness import BIN, PATIENCE, fake, offering, text_of, wait_until


@pytest.mark.parametrize(
    ("name", "prefix", "version"), [(["a"], "", LEGACY), ([], "a_", LEGACY), ([], "a_", MODERN)]
)
def test_lists_come_from_the_cache_while_the_server_starts(world, name, prefix, version):
    ready, tools = world.write("ready", ""), world.write("tools.json", ["old"])
    world.configure(a=offering("A", "--wait-for", ready, "--tools", tools))
    first = Agent(world, *name, version=version)
    first.tools()
    first.result("prompts/list")
    first.finish()
    world.cli("daemon", "stop")
    ready.unlink()
    tools.write_text('["new"]')

    agent = Agent(world, *name, version=version)
    agent.listen()
    assert "Use A well." in agent.introduction["instructions"]
    assert list(agent.tools()) == [f"{prefix}old"]
    assert agent.result("prompts/list")["prompts"][0]["name"] == f"{prefix}greet"
    ready.touch()
    agent.change()
    assert list(agent.tools()) == [f"{prefix}new"]


# The daemon's waits for servers end at once, and a file has how long each would have been.
NO_WAITS = """
from roostd.sessions.session import Session

async def until(session, condition, seconds=None):
    if not condition():
        with open({waits!r}, "a") as file:
            print(seconds, file=file)

Session.until = until
"""


def test_a_server_never_seen_holds_the_list_for_20_s_whatever_its_own_deadline(world):
    waits = world.root / "waits"
    instrumented(world, NO_WAITS.format(waits=str(waits)))
    world.configure(slow=fake("--hang-on", "initialize", startup_timeout_seconds=600))
    began = time.monotonic()
    assert Agent(world).tools() == {}
    longest = max(map(float, waits.read_text().split()))
    assert 20 - (time.monotonic() - began) <= longest <= 20


def test_a_server_never_seen_holds_the_list_for_a_while_only(world):
    ready = world.root / "ready"
    slow = world.fake_with(["late"], "--wait-for", ready, startup_timeout_seconds=600)
    world.configure(slow=slow, quick=world.fake_with(["echo"]))
    agent = Agent(world)
    assert list(agent.tools()) == ["quick_echo"]
    ready.touch()
    agent.change()
    assert list(agent.tools()) == ["slow_late", "quick_echo"]


def test_one_server_starts_and_waits_for_no_other(world):
    journal = world.journal()
    world.configure(other=fake("--hang-on", "initialize", *journal.option), a=fake())
    assert text_of(Agent(world, "a").call("echo", text="hi")) == "hi"
    assert journal.of("start") == []


@both_eras
@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"command": "sh", "args": ["-c", "echo no licence >&2; exit 1"]}, "no licence"),
        ({"command": "no-such-command"}, "no-such-command"),
        (fake("${NO_SUCH_TOKEN}"), "NO_SUCH_TOKEN"),
        (fake(disabled=True), "disabled"),
    ],
)
def test_the_handshake_fails_with_the_cause(world, version, entry, cause):
    world.configure(a=entry)
    meta = {f"{KEY}protocolVersion": MODERN, f"{KEY}clientCapabilities": {}}
    gateway = world.gateway("a")
    if version == MODERN:
        assert cause in gateway.error("server/discover", _meta=meta)["message"]
    assert cause in gateway.error("initialize", protocolVersion=LEGACY)["message"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("tmie", "Unknown server 'tmie'. Did you mean 'time'?"),
        ("off", "is disabled. Enable it in"),
        ("bad", "NO_SUCH_TOKEN is not set"),
    ],
)
def test_what_the_config_rules_out_is_on_stderr_before_any_handshake(world, name, cause):
    world.configure(time=fake(), off=fake(disabled=True), bad=fake("${NO_SUCH_TOKEN}"))
    gateway = world.gateway(name)
    terminal, its_end = pty.openpty()
    for descriptor in (terminal, its_end):
        world.cleanups.callback(os.close, descriptor)
    typed = world.spawn(BIN / "roost", "mcp", name, stdin=its_end, stdout=its_end)
    for process in (gateway.process, typed):
        assert select.select([process.stderr], [], [], PATIENCE)[0]
        assert cause in process.stderr.readline().decode()
    assert cause in gateway.error("initialize", protocolVersion=LEGACY)["message"]
    gateway.process.stdin.close()
    assert gateway.process.stderr.read() == b""


@pytest.mark.parametrize("fault", ["--exit-on", "--hang-on", "--refuse"])
def test_an_old_server_that_cannot_take_discover_still_serves(world, fault):
    world.configure(a=fake(fault, "server/discover"))
    meta = {f"{KEY}protocolVersion": MODERN, f"{KEY}clientCapabilities": {}}
    gateway = world.gateway("a")
    assert gateway.error("server/discover", _meta=meta)["code"] == -32601
    assert gateway.result("initialize", protocolVersion=LEGACY)["serverInfo"]["name"] == "fake"
    assert text_of(gateway.result("tools/call", name="echo", arguments={"text": "hi"})) == "hi"


def test_an_agent_that_is_back_from_discover_before_the_list_keeps_its_server(world):
    journal = world.journal()
    faults = ("--refuse", "server/discover", "--hang-on", "tools/list")
    world.configure(a=fake(*faults, *journal.option))
    meta = {f"{KEY}protocolVersion": MODERN, f"{KEY}clientCapabilities": {}}
    for gateway in (world.gateway("a"), world.gateway("a")):
        gateway.error("server/discover", _meta=meta)
        gateway.result("initialize", protocolVersion=LEGACY)
    assert len(journal.of("start")) == 1


def test_a_server_that_fails_after_the_handshake_reaches_the_model_as_a_tool(world):
    dies = world.root / "dies"
    script = f"until test -e {dies}; do sleep 0.05; done; exit 9"
    world.configure(late={"command": "sh", "args": ["-c", script]})
    agent = Agent(world)
    dies.touch()
    assert "late" in wait_until(agent.tools)["roost_notes"]["description"]
    assert "status 9" in text_of(agent.call("roost_notes"))
