"""Servers' questions, agents' approvals, trust and logins, against the real daemon."""

import contextlib
import json

import pytest
from textual import events

from tests.clients.tui.driver import open_tui, start_agent
from tests.daemon.auth.helpers import fetch, guard, redirect_of
from tests.fakes.model_endpoint import Endpoint, call
from tests.harness import fake, json_of

FORM = {
    "message": "Who are you?",
    "requestedSchema": {
        "type": "object",
        "properties": {
            "name": {"type": "string", "minLength": 2},
            "age": {"type": "integer", "minimum": 1, "maximum": 120, "default": 30},
        },
        "required": ["name"],
    },
}
LONG_URL = "https://bank.example@xn--pple-43d.example/" + "p" * 150 + "/end"


@pytest.fixture
def opened(world, monkeypatch):
    """Gives the addresses that the browser was started with."""
    seen = world.write("opened", "")
    browser = world.write("browser", f'#!/bin/sh\nprintf "%s\\n" "$1" >> {seen}\n')
    browser.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(browser))
    return lambda: seen.read_text().split()


@contextlib.asynccontextmanager
async def asked(world, *questions):
    """Gives the TUI in a turn whose calls ask these, and a function that gives the answers."""
    world.configure(shop=fake())
    calls = ([call("mcp__shop__ask", method="elicitation/create", params=q)] for q in questions)
    model = Endpoint(world, *calls, "Finished")
    async with open_tui(world, model) as tui:
        await tui.sees("MCP ready")
        await tui.enter("Go")
        yield tui, lambda: [json.loads(each)["result"] for each in model.results()]


async def test_a_form_is_checked_then_sent_declined_or_cancelled(world):
    more = [FORM | {"message": word} for word in ("Second", "Third")]
    async with asked(world, FORM, *more) as (tui, answers):
        await tui.sees("Server 'shop' asks you", "Who are you?", "age integer (1 to 120)")
        await tui.press("A", "down", "0", "enter")
        await tui.sees("at least 2 characters; got 1", "1 to 120; got 300")
        await tui.press("l", "down", "backspace", "enter", "up", "backspace", "1", "enter", "enter")
        await tui.sees("Second")
        await tui.enter("typed ahead, for the input")
        await tui.press("right", "enter")
        await tui.sees("Third")
        await tui.press("escape")
        await tui.sees("Finished")
    assert answers() == [
        {"action": "accept", "content": {"name": "Al", "age": 31}},
        {"action": "decline"},
        {"action": "cancel"},
    ]


async def test_an_address_is_shown_whole_and_opened_only_on_consent(world, opened):
    urls = {"First": LONG_URL, "Second": "file:///notes", "Third": "https://ok.example/x"}
    questions = [
        {"mode": "url", "url": url, "message": word, "elicitationId": word}
        for word, url in urls.items()
    ]
    async with asked(world, *questions) as (tui, answers):
        await tui.sees("Server 'shop'", "Site: xn--pple-43d.example", "only look like")
        boxed = (row.split("│")[1] for row in tui.screen().split("\n") if row.count("│") > 1)
        assert LONG_URL in "".join(map(str.strip, boxed))
        await tui.enter("yes")
        await tui.sees("Second", "won't open it", without="Open in the browser")
        await tui.press("left", "enter")
        await tui.sees("Third")
        await tui.press("right", "enter")
        await tui.sees("Finished", "expects you at https://ok.example/x")
        await tui.until(opened)
    assert [each["action"] for each in answers()] == ["cancel", "decline", "accept"]
    assert opened() == ["https://ok.example/x"]


@pytest.mark.parametrize("ending", ["cancel", "crash"])
async def test_a_question_closes_when_its_call_is_gone(world, ending):
    async with asked(world, FORM) as (tui, _):
        await tui.sees("asks you")
        if ending == "cancel":
            await tui.press("ctrl+c")
        else:
            world.daemon().kill()
        await tui.sees("Type a prompt", without="asks you")


async def test_a_real_servers_question(world):
    world.configure(all={"command": "mcp-server-everything"})
    async with open_tui(world) as tui:
        await tui.enter("/tools")
        await tui.type("trigger_elicitation_request")
        await tui.sees("> mcp__all__trigger_elicitation_request")
        await tui.press("enter", "enter")
        await tui.sees("Server 'all' asks you", "Please provide", "Send Decline Cancel", "─╯")
        await tui.enter("Ada")
        await tui.press("enter")
        await tui.sees("✓", "Name: Ada")


async def test_it_approves_for_an_agent_that_cannot_ask(world):
    world.configure(s=fake())
    world.settings(permissions={"ask": ["*arguments"]})
    async with open_tui(world) as tui:
        await tui.sees("MCP ready")
        agent = start_agent(world, "codex", "s")
        ids = [agent.send("tools/call", name="arguments", arguments={"n": n}) for n in range(4)]
        await tui.sees("Allow codex to run", '"n": 0')
        for gone in ids[1], ids[0]:
            agent.notify("notifications/cancelled", requestId=gone)
        await tui.sees('"n": 2')
        await tui.press("ctrl+c")
        await tui.sees('"n": 3')
        await tui.press("right", "enter")
        await tui.sees(without="Allow")
        assert "denied" in str(agent.reply(ids[2]))
        assert json_of(agent.reply(ids[3])["result"]) == {"n": 3}


async def test_a_project_without_servers_is_trusted_too(world):
    async with open_tui(world) as tui:
        await tui.enter("/trust")
        await tui.sees("Trust this project?", "Your own servers would start in it")
        await tui.press("y")
        await tui.sees("Trusted ~/project.")
        await tui.enter("/trust")
        await tui.sees("~/project is trusted")


async def test_a_login_is_given_up_then_pasted(world, opened):
    guard(world)
    async with open_tui(world) as tui:
        await tui.enter("/mcp")
        await tui.sees("s needs login")
        await tui.press("enter")
        await tui.sees("Log in to s", "Site: 127.0.0.1")
        await tui.until(opened)
        await tui.press("escape")
        await tui.sees("s needs login", without="Log in to s")
        await tui.press("L")
        await tui.until(lambda: len(opened()) == 2)
        await tui.sees("Log in to s")
        await tui.enter("wrong")
        await tui.sees("not the end of this login")
        tui.app.post_message(events.Paste(redirect_of(opened()[1])))
        await tui.press("enter")
        await tui.sees("s connected", "Logged in to s.")


async def test_the_dashboard_logs_in_to_another_projects_server(world, opened):
    guard(world)
    other = world.write("other/.git/HEAD", "").parent.parent
    world.session(cwd=other)
    async with open_tui(world, top=True) as tui:
        await tui.sees("s other needs login", "press L")
        await tui.press("L")
        await tui.until(opened)
        fetch(redirect_of(opened()[0]))
        await tui.sees("s other connected", without="Log in to s")
