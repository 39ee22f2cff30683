"""The process that an agent launches: it ends with the agent, and outlives the daemon."""

import json
import signal

import psutil
import pytest

from tests.clients.gateway.agent import CHANGED, MODERN, Agent, both_eras
from tests.harness import fake, is_alive, json_of, text_of, wait_until


def end_daemon(world, how="stop"):
    daemon = world.daemon()
    if how == "stop":
        world.cli("daemon", "stop")
    else:
        daemon.send_signal(signal.SIGKILL)
    wait_until(lambda: not is_alive(daemon.pid))


def has_daemon(world):
    return any("roostd" in process.cmdline() for process in world.processes())


def test_it_ends_with_its_agent_and_cancels_its_calls(world):
    journal = world.journal()
    world.configure(shared=fake(*journal.option), own=fake(share="session"))
    agent = Agent(world)
    own, shared = (json_of(agent.call(f"{name}_whoami"))["pid"] for name in ("own", "shared"))
    agent.send("tools/call", name="shared_hang")
    wait_until(lambda: len(journal.calls()) == 2)
    agent.process.stdin.close()
    agent.process.stdout.close()
    assert agent.process.wait() == 0
    wait_until(lambda: journal.of("notifications/cancelled") and not is_alive(own))
    assert is_alive(shared)


def test_a_script_gets_the_reply_to_its_last_line(world):
    request = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    reply = json.loads(world.cli("mcp", input=json.dumps(request)).stdout)
    assert reply == {"jsonrpc": "2.0", "id": 1, "result": {}}


def test_it_imports_nothing_heavy(world):
    imports = Agent(world, env={"PYTHONPROFILEIMPORTTIME": "1"}).finish()
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "roost_protocol.framing" in modules
    assert not modules & {"asyncio", "msgspec", "roostd", "ssl"}


@both_eras
@pytest.mark.parametrize("how", ["stop", "kill"])
def test_it_outlives_the_daemon(world, version, how):
    journal = world.journal()
    world.configure(a=fake(*journal.option))
    agent = Agent(world, "--exclude-tools", "a_big", version=version)
    agent.listen()
    agent.tools()
    lost = [agent.send("tools/call", id, name="a_hang") for id in (100, 'é"\\')]
    cancelled = agent.send("tools/call", name="a_hang")
    wait_until(lambda: len(journal.calls()) == 3)
    agent.notify("notifications/cancelled", requestId=cancelled)
    wait_until(lambda: journal.of("notifications/cancelled"))

    end_daemon(world, how)
    for id in lost:
        result = agent.reply(id)["result"]
        assert result["isError"]
        assert "outcome unknown" in text_of(result)
    assert text_of(agent.call("a_echo", text="back")) == "back"
    agent.change()  # The new daemon's tools may differ.
    assert "a_big" not in agent.tools()
    agent.call("a_add_tool", name="fresh")
    assert agent.change() == ("changes" if version == MODERN else None)

    agent.finish()
    assert [agent.replies.count(id) for id in (*lost, cancelled, "changes")] == [1, 1, 0, 0]
    assert [call["name"] for call in journal.calls()] == [*["hang"] * 3, "echo", "add_tool"]


def test_an_idle_gateway_starts_no_daemon_but_follows_the_next(world):
    world.configure(a=fake())
    agent = Agent(world)
    agent.tools()
    assert agent.error("subscriptions/listen", notifications=5)  # So it is not replayed.
    end_daemon(world)
    assert agent.result("ping") == {}
    assert agent.notifications == []
    wait_until(lambda: not has_daemon(world))
    world.configure()
    world.cli("status")
    agent.notification(CHANGED)
    assert agent.tools() == {}


def test_a_stop_during_warm_up_fails_the_held_list(world):
    journal = world.journal()
    world.configure(a=fake("--hang-on", "initialize", *journal.option, startup_timeout_seconds=99))
    agent = Agent(world)
    listing = agent.send("tools/list")
    wait_until(lambda: agent.result("ping") == {} and journal.of("initialize"))
    end_daemon(world)
    assert "daemon" in agent.reply(listing)["error"]["message"]


def test_a_failed_reattach_is_reported_and_tried_again(world):
    world.configure(a=fake())
    agent = Agent(world)
    end_daemon(world)
    world.write(world.user_file, "{")
    refusal = agent.call("a_echo")
    assert refusal["isError"]
    assert str(world.user_file) in text_of(refusal)
    world.configure(a=fake())
    assert text_of(agent.call("a_echo", text="back")) == "back"


def test_a_result_cut_off_by_the_daemons_death_never_reaches_the_agent(world):
    world.configure(a=fake())
    agent = Agent(world)
    watcher = world.wire()
    watcher.result("events.subscribe", types=["ToolEnd"])
    # The first result fills the agent's pipe, so the second is stuck halfway into the socket.
    first = agent.send("tools/call", name="a_big", arguments={"size": 2**21})
    agent.reader.peek()
    second = agent.send("tools/call", name="a_big", arguments={"size": 2**22})
    while len(watcher.events("ToolEnd")) < 2:
        watcher.read()
    end_daemon(world, "kill")
    assert len(text_of(agent.reply(first)["result"])) == 2**21
    assert "outcome unknown" in text_of(agent.reply(second)["result"])


@pytest.mark.parametrize("tool", ["a_big", "a_echo"])
def test_long_lines_do_not_stay_in_its_memory(world, tool):
    world.configure(a=fake())
    agent = Agent(world)
    relay, size = psutil.Process(agent.process.pid), 2**24
    before = relay.memory_info().rss
    arguments = {"size": size} if tool == "a_big" else {"text": "x" * size}
    for _ in range(2):
        assert len(text_of(agent.call(tool, **arguments))) == size
    wait_until(lambda: relay.memory_info().rss < before + size)
