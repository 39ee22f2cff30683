"""The process that an agent launches: it ends with the agent, and outlives the daemon."""

import json
import os
import signal

import psutil
import pytest

from tests.clients.gateway.agent import CHANGED, MODERN, Agent, both_eras
from tests.harness import fake, is_alive, json_of, offering, text_of, wait_until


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
    world.configure(shared=fake(*journal.option, share="project"), own=fake(share="session"))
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
    assert not modules & {"argparse", "asyncio", "msgspec", "roostd", "ssl"}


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


def test_it_needs_no_memfd_create_of_pythons_own(world):
    lacking = world.write("site/sitecustomize.py", "import os; vars(os).pop('memfd_create', 0)")
    world.configure(a=fake())
    agent = Agent(world, env={"PYTHONPATH": str(lacking.parent)})
    assert text_of(agent.call("a_echo", text="first")) == "first"
    end_daemon(world, "kill")
    assert text_of(agent.call("a_echo", text="back")) == "back"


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


def test_results_that_were_on_their_way_arrive_whole_after_the_daemons_death(world):
    world.configure(a=fake())
    agent = Agent(world)
    watcher = world.wire()
    watcher.result("events.subscribe", types=["ToolEnd"])
    # The first result fills the agent's pipe, so it is stuck halfway.
    sizes = {
        agent.send("tools/call", name="a_big", arguments={"size": n}): n for n in (2**21, 2**22)
    }
    while len(watcher.events("ToolEnd")) < 2:
        watcher.read()
    for _ in range(2):  # It is served meanwhile, and the daemon's loop has turned.
        watcher.result("daemon.info")
    end_daemon(world, "kill")
    assert {id: len(text_of(agent.reply(id)["result"])) for id in sizes} == sizes


def test_half_a_request_is_kept_for_the_next_daemon(world):
    world.configure(a=fake())
    agent = world.gateway()
    agent.write(b'{"jsonrpc":"2.0","id":1,"method":"ping"}\n{"jsonrpc":"2.0","id":1,"meth')
    assert agent.reply(1)["result"] == {}
    end_daemon(world, "kill")
    agent.write(b'od":"tools/list"}\n')
    assert agent.reply(1)["result"]["tools"]


def test_the_log_level_and_open_subscriptions_outlive_two_daemons(world):
    journal = world.journal()
    world.configure(a=offering("a", *journal.option, uris=("note://1", "note://2")))
    agent = Agent(world, "a")
    agent.result("logging/setLevel", level="error")
    for uri in ("note://1", "note://2"):
        agent.result("resources/subscribe", uri=uri)
    agent.result("resources/unsubscribe", uri="note://1")
    for _ in range(2):
        end_daemon(world, "kill")
        pid = json_of(agent.call("whoami"))["pid"]

        def heard(method, pid=pid):
            return [each["message"]["params"] for each in journal.of(method) if each["pid"] == pid]

        assert [each["uri"] for each in wait_until(lambda: heard("resources/subscribe"))] == [
            "note://2"
        ]
        assert wait_until(lambda: heard("logging/setLevel"))[-1]["level"] == "error"


def test_a_question_of_a_dead_daemon_is_cancelled_and_its_late_answer_ignored(world):
    def ask():
        arguments = {"method": "x/question"}
        return peer.send("tools/call", name="ask", arguments=arguments), peer.notification(
            "x/question"
        )["id"]

    def answer(id, text):
        peer.write(
            json.dumps({"jsonrpc": "2.0", "id": id, "result": {"is": text}}).encode() + b"\n"
        )

    world.configure(a=fake())
    peer = world.gateway("a")
    peer.result(
        "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo={"name": "t"}
    )
    peer.notify("notifications/initialized")
    call, old = ask()
    end_daemon(world, "kill")
    assert peer.notification("notifications/cancelled")["params"] == {"requestId": old}
    assert peer.reply(call)["result"]["isError"]
    call, new = ask()
    answer(old, "late")
    answer(new, "meant")
    assert json_of(peer.reply(call)["result"])["result"] == {"is": "meant"}


def test_a_servers_error_with_the_code_of_a_stopping_daemon_is_passed_on(world):
    world.configure(a=fake())
    error = {"code": 1014, "message": "The daemon is stopping"}
    assert Agent(world, "a").error("tools/call", name="refuse", arguments={"error": error}) == error


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_its_session_and_the_daemon_keeps_no_descriptor(world, number):
    def kept():
        folder = f"/proc/{daemon.pid}/fd"
        return [each for each in os.scandir(folder) if "memfd:roost" in os.path.realpath(each)]

    world.configure(a=fake(share="session"))
    agent = Agent(world)
    daemon, server = world.daemon(), json_of(agent.call("a_whoami"))["pid"]
    assert kept()
    agent.process.send_signal(number)
    assert agent.reader.read() == b""
    wait_until(lambda: not is_alive(server) and not kept())


def test_it_waits_without_python_and_long_lines_do_not_stay_in_memory(world):
    def spooled():
        files = os.scandir(f"/proc/{relay.pid}/fd")
        return sum(each.stat().st_blocks * 512 for each in files)

    world.configure(a=fake())
    agent = Agent(world)
    relay, size = psutil.Process(agent.process.pid), 2**24
    assert len(text_of(agent.call("a_echo", text="x" * size))) == size
    assert relay.exe() == os.path.realpath("/bin/sh")
    wait_until(lambda: spooled() < 2**17)


def test_a_call_that_outlasts_the_input_gets_an_error(world):
    world.configure(a=fake())
    agent = Agent(world, "a")
    call = agent.start("hang")
    agent.finish()
    assert agent.replies.count(call) == 1
    assert "Keep stdin open" in agent.reply(call)["error"]["message"]


def test_its_session_ends_with_its_input_even_if_a_reply_is_not_read_yet(world):
    world.configure(a=fake(share="session"))
    agent = Agent(world)
    server = json_of(agent.call("a_whoami"))["pid"]
    call = agent.send("tools/call", name="a_big", arguments={"size": 2**22})
    agent.process.stdin.close()
    wait_until(lambda: not is_alive(server))
    assert len(text_of(agent.reply(call)["result"])) == 2**22
    agent.finish()
