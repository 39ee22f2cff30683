"""One server's misbehaviour costs no other call anything."""

import json

import pytest

from roost import Code
from tests.daemon.service.support import pid_of, status_of
from tests.harness import fake, json_of, text_of, wait_until


@pytest.mark.parametrize(
    "logged",
    [
        '{"id":$ID,"name":"row"}',
        '{"id":$ID,"result":"ok"}',
        '{"id":$ID,"error":"no such row"}',
        '{"id":$ID,"error":{"errno":2}}',
        '{"level":"info","id":$ID,"result":{"rows":1}}',
        '[{"id":$ID,"name":"row"}]',
        "{'id': $ID, 'name': 'row'}",
    ],
)
def test_a_logged_row_does_not_take_a_calls_reply(world, logged):
    world.configure(f=fake())
    arguments = {"latin1": f"{logged}\n", "then_reply": True}
    assert text_of(world.session().call("mcp__f__raw", arguments)) == "done"


@pytest.mark.parametrize("spelling", ["$ID.0", "$IDe0"])
def test_a_whole_number_is_the_same_id_however_it_is_spelt(world, spelling):
    world.configure(f=fake())
    reply = f'{{"jsonrpc":"2.0","id":{spelling},"result":{{"n":1}}}}\n'
    assert world.session().call("mcp__f__raw", {"latin1": reply}, timeout=20) == {"n": 1}


@pytest.mark.parametrize("member", ["0", "{}", '{"jsonrpc":"2.0"}'])
def test_a_huge_array_on_stdout_is_one_skipped_line(world, member):
    world.configure(f=fake())
    session = world.session()
    array = f"[{','.join([member] * (2**23 // len(member)))}]\n"
    assert text_of(session.call("mcp__f__raw", {"latin1": array, "then_reply": True})) == "done"
    assert len(session.request("servers.logs", name="f")["lines"]) <= 2
    assert world.daemon().memory_info().rss < 200 * 2**20


def test_a_list_that_keeps_changing_is_announced_far_less_often(world):
    world.configure(f=fake())
    peer = world.wire_session()
    for number in range(100):
        peer.result("tools.call", name="mcp__f__add_tool", arguments={"name": f"t{number}"})
        if number % 2:
            peer.result("tools.describe", name=f"mcp__f__t{number}")
    peer.event("ExtensionRefreshed", lambda event: "t99" in json.dumps(event))
    assert len(peer.events("ExtensionRefreshed")) < 40


def test_a_tool_that_was_added_without_a_word_is_found(world):
    world.configure(f=fake())
    session = world.session()
    session.call("mcp__f__add_tool", {"name": "late", "times": 0})
    assert json_of(session.call("mcp__f__late"))["tool"] == "late"


def test_a_blocked_server_is_found_out_and_a_busy_one_recovers(world):
    gate = world.root / "gate"
    world.configure(f=fake())
    session, peer = world.session(), world.wire_session()
    pid = json_of(peer.result("tools.call", name="mcp__f__whoami"))["pid"]
    peer.result("tools.call", name="mcp__f__stop_reading", arguments={"until": str(gate)})
    errors = [peer.error("tools.call", name="mcp__f__echo", timeout_seconds=0.1) for _ in "12"]
    assert {error["code"] for error in errors} == {Code.TIMEOUT}
    assert "`roost restart f`" in errors[1]["message"]
    stuck = peer.event("ServerStateChanged", lambda event: event["state"] == "failed")
    assert "`roost restart f`" in stuck["error"]
    assert pid_of(session) != pid

    waiting = peer.send("tools.call", name="mcp__f__whoami")
    gate.touch()
    assert json_of(peer.reply(waiting)["result"])["pid"] == pid
    wait_until(lambda: {copy.state for copy in status_of(session).copies} == {"connected"})
