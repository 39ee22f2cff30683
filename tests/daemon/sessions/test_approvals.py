import json

import pytest

from roost import Code
from tests.harness import fake, text_of


@pytest.fixture
def journal(world):
    journal = world.journal()
    world.configure(f=fake(*journal.option))
    world.settings(permissions={"ask": ["f_echo", "f_whoami"], "allow": ["*"]})
    return journal


def ask(peer, tool="echo", **params):
    call = peer.send("tools.call", name=f"mcp__f__{tool}", **params)
    return call, peer.event("ApprovalRequested", lambda event: event["request_id"] == call)


def decide(peer, decision, tool="echo"):
    call, request = ask(peer, tool)
    peer.result("approval.answer", approval_id=request["approval_id"], decision=decision)
    return peer.reply(call)


def test_once_deny_and_session(world, journal):
    peer = world.wire_session(approvals=True)
    assert decide(peer, "deny")["error"]["code"] == Code.DENIED and not journal.calls()
    assert "result" in decide(peer, "once")
    assert "result" in decide(peer, "session")
    peer.result("tools.call", name="mcp__f__echo")
    assert len(peer.events("ApprovalRequested")) == len(journal.calls()) == 3

    assert "error" in decide(peer, "deny", tool="whoami")
    assert "error" in decide(world.wire_session(approvals=True), "deny")
    world.settings(permissions={"deny": ["f_echo"]})
    assert peer.error("tools.call", name="mcp__f__echo")["code"] == Code.DENIED


def test_a_session_that_cannot_ask_is_refused_and_told_why(world, journal):
    peer = world.wire_session()
    assert "mcp__f__echo" in [tool["name"] for tool in peer.result("tools.list")["tools"]]
    error = peer.error("tools.call", name="mcp__f__echo")
    assert error["code"] == Code.APPROVAL_REQUIRED and '"f_echo"' in error["message"]
    assert not journal.calls()


def test_only_the_asking_connection_sees_or_answers_a_request(world, journal):
    peer, other = world.wire_session(approvals=True), world.wire_session(approvals=True)
    other.result("events.subscribe")
    call, request = ask(peer, arguments={"text": "private"})
    assert request["arguments"] == {"text": "private"}
    other.error("approval.answer", approval_id=request["approval_id"], decision="once")
    peer.result("approval.answer", approval_id=request["approval_id"], decision="once")
    assert text_of(peer.reply(call)["result"]) == "private"

    late = world.wire()
    late.result("events.subscribe", since=0)
    for reader in (other, late):
        reader.event("ToolEnd")
        assert not reader.events("ApprovalRequested")
        assert "private" not in json.dumps(reader.events())


def test_the_wait_does_not_count_against_the_deadline(world, journal):
    peer = world.wire_session(approvals=True)
    call, request = ask(peer, timeout_seconds=0.05)
    clock = peer.error("tools.call", name="mcp__f__hang", timeout_seconds=0.1)
    assert clock["code"] == Code.TIMEOUT
    # A call that had timed out would no longer take an answer.
    peer.result("approval.answer", approval_id=request["approval_id"], decision="deny")
    assert peer.reply(call)["error"]["code"] == Code.DENIED


def test_a_rule_saved_during_the_wait_beats_the_answer(world, journal):
    peer = world.wire_session(approvals=True)
    call, request = ask(peer)
    world.settings(permissions={"deny": ["f_echo"]})
    peer.result("approval.answer", approval_id=request["approval_id"], decision="session")
    assert peer.reply(call)["error"]["code"] == Code.DENIED and not journal.calls()


@pytest.mark.parametrize("method", ["request.cancel", "session.end"])
def test_a_call_that_was_given_up_takes_no_answer(world, journal, method):
    peer = world.wire_session(approvals=True)
    call, request = ask(peer)
    peer.result(method, id=call)
    assert peer.reply(call)["error"]["code"] == Code.CANCELLED
    peer.error("approval.answer", approval_id=request["approval_id"], decision="once")
    assert not journal.calls()
