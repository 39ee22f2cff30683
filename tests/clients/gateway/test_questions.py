"""Servers' questions and Roost's own reach the agent that caused them, and no other."""

import json
import time
from types import SimpleNamespace

import pytest

from roost_protocol import limits
from roostd.mcp.call import Call
from tests.clients.gateway.agent import LEGACY, MODERN, Agent, both_eras
from tests.clients.gateway.puppets import FULL_SERVER, entry_for
from tests.harness import fake, is_alive, json_of, text_of, wait_until

ELICIT = "elicitation/create"
both_gateways = pytest.mark.parametrize(("name", "prefix"), [(["a"], ""), ([], "a_")])


def form(message):
    params = {"message": message, "requestedSchema": {"type": "object", "properties": {}}}
    return {"method": ELICIT, "params": params}


def asking_agent(world, *options, version=LEGACY):
    return Agent(world, *options, version=version, declares=["elicitation"])


def got_by_server(agent, id):
    return json_of(agent.reply(id)["result"])


@both_eras
def test_two_agents_that_are_asked_at_once_each_get_their_own_question(world, version):
    journal = world.journal()
    world.configure(a=fake(*journal.option))
    agents = {name: asking_agent(world, version=version) for name in ("one", "two")}
    calls = {name: agent.start("a_ask", **form(name)) for name, agent in agents.items()}
    questions = {name: agent.question(calls[name]) for name, agent in agents.items()}
    for name, (params, answer) in reversed(questions.items()):
        assert params["message"] == f"[a] {name}"
        going_on = answer(action="accept", content={"from": name})
        assert got_by_server(agents[name], going_on)["result"]["content"] == {"from": name}
    assert len(journal.calls()) == 2


def test_a_shared_server_is_refused_when_two_sessions_could_be_meant(world):
    journal, opened = world.journal(), world.root / "opened"
    world.configure(a=fake(*journal.option, share="project"))
    busy, asking = asking_agent(world), asking_agent(world)
    waiting = busy.start("a_gate", path=str(opened))
    wait_until(journal.calls)
    assert "cannot tell" in json_of(asking.call("a_ask", **form("Who?")))["error"]["message"]
    opened.touch()
    busy.reply(waiting)
    _, answer = asking.question(asking.start("a_ask", **form("You?")))
    assert got_by_server(asking, answer(action="decline"))["result"] == {"action": "decline"}
    assert busy.notifications == []


@both_eras
def test_an_agent_is_not_asked_what_it_did_not_declare(world, version):
    world.configure(a=fake())
    agent = Agent(world, version=version)
    assert json_of(agent.call("a_ask", **form("Who?")))["error"]["code"] == -32601


@both_eras
def test_a_call_that_waits_for_a_person_does_not_run_out_its_deadline(world, version):
    world.configure(a=fake(timeout_seconds=2))
    agent = asking_agent(world, version=version)
    _, answer = agent.question(agent.start("a_ask", **form("Sure?")))
    time.sleep(2.5)
    assert got_by_server(agent, answer(action="accept"))["result"] == {"action": "accept"}


@both_eras
def test_a_daemon_that_is_killed_during_a_question_fails_that_call_once(world, version):
    journal = world.journal()
    world.configure(a=fake(*journal.option))
    agent = asking_agent(world, version=version)
    _, answer = agent.question(agent.start("a_ask", **form("Sure?")))
    daemon = world.daemon()
    daemon.kill()
    wait_until(lambda: not is_alive(daemon.pid))
    failed = answer(action="accept")
    assert "Check whether" in json.dumps(agent.reply(failed))
    assert text_of(agent.call("a_echo", text="next")) == "next"
    agent.finish()
    assert agent.replies.count(failed) == 1
    assert [call["name"] for call in journal.calls()] == ["ask", "echo"]


def test_a_handle_is_good_once_and_the_oldest_of_too_many_is_given_up(world):
    journal = world.journal()
    world.configure(a=fake(*journal.option))
    world.settings(permissions={"ask": ["a_echo"]})
    agent = asking_agent(world, version=MODERN)
    calls = (agent.start("a_echo", text=str(n)) for n in range(limits.OPEN_QUESTIONS + 1))
    oldest, second, *_ = (agent.question(id)[1] for id in calls)
    assert text_of(agent.reply(second(action="accept"))["result"]) == "1"
    for answer in (second, oldest):
        assert "used already" in agent.reply(answer(action="accept"))["error"]["message"]
    assert len(journal.calls()) == 1


def test_a_question_outlives_the_other_call_that_carried_it(world):
    """On stdio nothing says which of an agent's calls a question is about."""
    journal, asks, opened = world.journal(), world.root / "asks", world.root / "opened"
    world.configure(a=fake(*journal.option))
    agent = asking_agent(world, version=MODERN)
    asking = agent.start("a_ask", **form("Sure?"), after=str(asks))
    wait_until(journal.calls)
    carrying = agent.start("a_gate", path=str(opened))
    wait_until(lambda: len(journal.calls()) == 2)
    asks.touch()
    _, answer = agent.question(carrying)
    watcher = world.wire()
    watcher.result("events.subscribe", types=["ToolEnd"])
    opened.touch()
    watcher.event("ToolEnd")
    assert text_of(agent.reply(answer(action="accept"))["result"]) == "opened"
    assert got_by_server(agent, asking)["result"] == {"action": "accept"}


@both_eras
@both_gateways
def test_an_ask_rule_is_put_to_the_user_by_elicitation(world, version, name, prefix):
    journal = world.journal()
    modern = entry_for([*FULL_SERVER, "--modern-only"])
    world.configure(a=modern if name else world.fake_with(["link"], *journal.option))
    world.settings(permissions={"ask": ["a_link"]})
    agent = asking_agent(world, *name, version=version)

    def call_and_answer(**result):
        params, answer = agent.question(agent.start(f"{prefix}link", uri="test://asked"))
        assert "test://asked" in params["message"]
        return agent.reply(answer(**result))["result"]

    assert "denied" in text_of(call_and_answer(action="decline"))
    assert not call_and_answer(action="accept").get("isError")
    assert not call_and_answer(action="accept", content={"for_session": True}).get("isError")
    assert "content" in agent.call(f"{prefix}link", uri="test://unasked")
    assert len(json_of(agent.call("runs")) if name else journal.calls()) == 3


def test_deep_arguments_are_put_to_the_user_as_they_are(world):
    world.configure(a=fake())
    world.settings(permissions={"ask": ["a_echo"]})
    agent, deep = asking_agent(world, "a"), "[" * 100 + "]" * 100
    params, _ = agent.question(agent.start("echo", deep=json.loads(deep), text="hi"))
    assert deep in params["message"] and '"hi"' in params["message"]


@both_eras
def test_an_open_tui_is_asked_for_an_agent_that_cannot_ask(world, version):
    world.configure(a=fake())
    world.settings(permissions={"ask": ["a_echo"]})
    agent = Agent(world, version=version)
    assert "needs approval" in text_of(agent.call("a_echo"))
    tui = world.wire_session(approvals=True, approves_for_agents=True)
    for decision, outcome in (("deny", "denied"), ("once", "ran")):
        id = agent.start("a_echo", text="ran")
        asked = tui.event("ApprovalRequested")
        tui.notifications.clear()
        tui.result("approval.answer", approval_id=asked["approval_id"], decision=decision)
        assert outcome in text_of(agent.reply(id)["result"])


@both_eras
@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_all_servers_at_once_bridge_the_eras_and_run_a_call_once(world, version, era):
    world.configure(a=entry_for([*FULL_SERVER, f"--{era}-only"]))
    agent = asking_agent(world, version=version)
    id = agent.start("a_test_input_required_result_multi_round")
    for step in ("Step 1", "Step 2"):
        params, answer = agent.question(id)
        assert step in params["message"]
        id = answer(action="accept", content={"name": step})
    assert got_by_server(agent, id)["step2"]["content"] == {"name": "Step 2"}
    assert len(json_of(agent.call("a_runs"))) == 1


@both_eras
def test_server_filesystem_gets_the_agents_roots_among_all_servers(world, version):
    note = world.write("elsewhere/note.txt", "found")
    world.configure(files={"command": "mcp-server-filesystem"})
    agent = Agent(world, version=version, declares=["roots"])
    agent.tools()
    id = agent.start("files_read_text_file", path=str(note))
    roots = [{"uri": note.parent.as_uri()}]
    assert text_of(agent.answer_all(id, "roots/list", roots=roots)) == "found"


def test_a_call_ends_once_though_one_of_its_last_steps_raises():
    ended = []
    call = Call(SimpleNamespace(finish=ended.append), 1, "tools/call", "a", {}, {})
    call.on_end += [ended.append, lambda _: 1 / 0]
    call.cancel()
    call.succeed({})
    assert (ended, call.status) == ([call, call], "cancelled")


@pytest.mark.parametrize("share", ["project", "global"])
def test_a_server_that_all_share_gets_no_roots_even_if_it_asks(world, share):
    world.configure(a=fake(share=share))
    agent = Agent(world, "a", declares=["roots"])
    id = agent.start("ask", method="roots/list")
    result = agent.answer_all(id, "roots/list", roots=[{"uri": world.project.as_uri()}])
    assert json_of(result)["error"]["code"] == -32601
