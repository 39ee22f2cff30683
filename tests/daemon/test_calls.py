import json

import pytest

from roost import Code, RoostError
from tests.harness import fake, json_of, text_of, wait_until


@pytest.fixture
def journal(world):
    journal = world.journal()
    world.configure(f=fake(*journal.option))
    return journal


def cancelled_ids(journal):
    entries = wait_until(lambda: journal.of("notifications/cancelled"))
    return [entry["message"]["params"]["requestId"] for entry in entries]


def test_values_pass_through_as_they_were_spelt(world, journal):
    peer = world.wire_session()
    result = '{"content":[],"n":[1.10,1e400,123456789012345678901234567890],"s":"\\u00e9"}'

    id = peer.send(
        "tools.call", name="mcp__f__raw", arguments={"latin1": f'{{"id":$ID,"result":{result}}}\n'}
    )
    assert peer.reader.readline().decode() == f'{{"jsonrpc":"2.0","id":{id},"result":{result}}}\n'


@pytest.mark.parametrize("given", [{}, {"arguments": None}])
def test_a_call_without_arguments_sends_an_empty_object(world, journal, given):
    world.wire_session().result("tools.call", name="mcp__f__whoami", **given)
    assert journal.calls()[0]["arguments"] == {}


def test_a_servers_error_keeps_its_code_and_data(world, journal):
    error = {"code": -32602, "message": "no such row", "data": {"row": 7}}
    got = world.wire_session().error(
        "tools.call", name="mcp__f__refuse", arguments={"error": error}
    )
    assert got["code"] == Code.SERVER_ERROR
    assert "'f'" in got["message"] and "no such row" in got["message"]
    assert got["data"] == {"code": -32602, "data": {"row": 7}}


def test_an_unknown_tool_suggests_the_nearest(world, journal):
    error = world.wire_session().error("tools.call", name="mcp__f__ehco")
    assert error["code"] == Code.UNKNOWN_TOOL
    assert "Did you mean 'mcp__f__echo'?" in error["message"]


def test_a_timeout_cancels_the_call_at_the_server(world, journal):
    error = world.wire_session().error("tools.call", name="mcp__f__hang", timeout_seconds=0.1)
    assert error["code"] == Code.TIMEOUT
    assert cancelled_ids(journal) == [journal.of("tools/call")[0]["message"]["id"]]


def test_the_nearest_timeout_setting_wins(world):
    world.configure(plain=fake(), own=fake(timeout_seconds=0.2))
    peer = world.wire_session(env={"ANTE_MCP_TOOL_TIMEOUT": "1"})
    assert "after 1 s" in peer.error("tools.call", name="mcp__plain__hang")["message"]
    assert "after 0.2 s" in peer.error("tools.call", name="mcp__own__hang")["message"]
    shorter = peer.error("tools.call", name="mcp__own__hang", timeout_seconds=0.1)
    assert "after 0.1 s" in shorter["message"]


@pytest.mark.parametrize("how", ["request.cancel", "session.end", "disconnect"])
def test_an_abandoned_call_is_cancelled_at_the_server(world, journal, how):
    peer = world.wire_session()
    id = peer.send("tools.call", name="mcp__f__hang")
    wait_until(journal.calls)

    if how == "disconnect":
        peer.close()
    else:
        peer.result(how, id=id)
        assert peer.reply(id)["error"]["code"] == Code.CANCELLED
    assert cancelled_ids(journal) == [journal.of("tools/call")[0]["message"]["id"]]


def test_a_call_cancelled_in_the_same_write_gets_exactly_one_reply(world, journal):
    peer = world.wire_session()
    call = {"id": "c", "method": "tools.call", "params": {"name": "mcp__f__hang"}}
    cancel = {"method": "request.cancel", "params": {"id": "c"}}
    peer.write(f"{json.dumps(call)}\n{json.dumps(cancel)}\n".encode())

    assert peer.read()["error"]["code"] == Code.CANCELLED
    id = peer.send("daemon.info")
    assert peer.read()["id"] == id


def test_two_clients_with_the_same_ids_do_not_cross(world, journal):
    world.configure(f=fake(*journal.option) | {"share": "project"})
    gate = world.root / "gate"
    peers = {name: world.wire_session() for name in ("left", "right")}
    for name, peer in peers.items():
        arguments = {"path": str(gate), "steps": 1, "message": name}
        peer.send("tools.call", "same", name="mcp__f__gate", arguments=arguments)
        peer.event("ToolUpdate")
    peers["left"].result("request.cancel", id="same")
    gate.touch()

    assert peers["left"].reply("same")["error"]["code"] == Code.CANCELLED
    assert text_of(peers["right"].reply("same")["result"]) == "opened"
    for name, peer in peers.items():
        assert [event["message"] for event in peer.events("ToolUpdate")] == [name]
    assert len(journal.of("start")) == 1


def test_a_call_that_kills_its_server_is_never_sent_again(world, journal):
    session = world.session()
    with pytest.raises(
        RoostError, match=r"(?s)outcome unknown.*status 7.*about to crash"
    ) as raised:
        session.call("mcp__f__crash")
    assert raised.value.code == Code.OUTCOME_UNKNOWN

    assert "mcp__f__echo" in [tool.name for tool in session.tools()]
    assert json_of(session.call("mcp__f__whoami"))["pid"] == journal.of("start")[1]["pid"]
    assert [call["name"] for call in journal.calls()] == ["crash", "whoami"]


def test_call_events_carry_neither_arguments_nor_results(world, journal):
    watcher = world.wire()
    watcher.result("events.subscribe", types=["ToolStart", "ToolEnd"])
    session = world.session()
    session.call("mcp__f__give", {"result": {"content": [], "isError": True, "x": "private"}})

    end = watcher.event("ToolEnd")
    assert (end["tool"], end["status"]) == ("mcp__f__give", "error")
    assert end["call_id"] == watcher.event("ToolStart")["call_id"]
    assert "private" not in json.dumps(watcher.events())


def test_a_turn_keeps_its_tools_and_the_next_turn_gets_new_ones(world, journal):
    session = world.session()
    with session.turn() as turn:
        turn.call("mcp__f__add_tool", {"name": "late"})
        assert session.tools("late")
        assert session.request("tools.list", turn_id=turn.id, match="late")["tools"] == []
        with pytest.raises(RoostError, match="next turn"):
            turn.call("mcp__f__late")
    with session.turn() as following:
        assert json_of(following.call("mcp__f__late"))["tool"] == "late"
    with pytest.raises(RoostError, match="No open turn"):
        turn.call("mcp__f__echo")


def test_a_question_is_withdrawn_with_the_call_that_led_to_it(world, journal):
    peer = world.wire_session(elicitation=True)
    call = peer.send("tools.call", name="mcp__f__ask", arguments={"method": "elicitation/create"})
    question = peer.event("ElicitationRequested")["elicitation_id"]
    peer.result("request.cancel", id=call)
    assert question in peer.event("QuestionWithdrawn").values()
    peer.error("elicitation.answer", elicitation_id=question, action="accept")


def test_a_huge_error_is_cut_and_still_masked(world):
    world.configure(f=fake() | {"env": {"TOKEN": "s3cret-token"}})
    error = {"code": 1, "message": "s3cret-token " * 300_000, "data": ["%41b"] * 500_000}
    refusal = world.gateway("f").error("tools/call", name="refuse", arguments={"error": error})
    assert refusal["code"] == 1 and "s3" not in refusal["message"]
    assert 100_000 < len(refusal["message"]) < 2**21 and len(refusal["data"]) < 2**21


def test_a_call_whose_server_is_removed_while_it_starts_names_an_unknown_tool(world):
    world.configure(slow={"command": "sleep", "args": ["600"]})
    peer = world.wire_session(warm_up="none")
    call = peer.send("tools.call", name="mcp__slow__echo")
    peer.event("ServerStateChanged", lambda event: event["state"] == "connecting")
    world.configure(f=fake())
    assert peer.reply(call)["error"]["code"] == Code.UNKNOWN_TOOL
