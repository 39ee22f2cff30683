"""The transcript, prompts, approvals and reattaching, against the real daemon."""

import asyncio
from unittest import mock

import pytest
from textual import events

from roost import async_client
from tests.clients.tui.driver import open_tui
from tests.daemon.service.manager import Manager
from tests.fakes.model_endpoint import Endpoint, call
from tests.harness import fake, is_alive


async def test_input_works_during_warm_up_and_the_notice_is_grouped(world):
    gate = world.root / "gate"
    slow = world.fake_with(["a", "b"], "--wait-for", gate)
    world.configure(slow=slow, bad=fake("--exit-on", "initialize"))
    async with open_tui(world, size=(120, 30)) as tui:
        await tui.enter("/help")
        await tui.sees("Warming up", "/trust", without="MCP ready")
        gate.touch()
        await tui.sees("MCP ready", "1/2 servers · 2 tools")
        rows = [row[1:] for row in tui.screen().split("\n")]
        header = rows.index(
            "* Warming up 2 MCP servers in the background"
            " — tools will become available as they connect."
        )
        failure, ready = (row for row in rows[header:] if row.startswith("  └ "))
        assert failure == rows[header + 1]
        assert failure.startswith("  └ MCP server 'bad' failed: ")
        assert ready == "  └ MCP ready: 1/2 servers connected, 2 tools registered."


async def test_without_a_model_the_rest_works(world):
    async with open_tui(world) as tui:
        await tui.enter("Hello")
        await tui.sees("No model is set", "--model NAME")
        await tui.enter("/mpc")
        await tui.sees("Did you mean '/mcp'?")
        await tui.enter("/mcp")
        await tui.sees("No server is configured")


async def test_a_tool_that_arrives_mid_turn_is_in_the_next_turn_only(world):
    late, opened = world.root / "late", world.root / "opened"
    world.configure(s=world.fake_with(["gate"]), late=world.fake_with(["echo"], "--wait-for", late))
    wait, echo = call("mcp__s__gate", path=str(opened)), call("mcp__late__echo", text="here")
    model = Endpoint(world, [wait], [echo], "First answer", [echo], "Second answer")
    async with open_tui(world, model) as tui:
        await tui.sees("1/2 servers")
        await tui.enter("One")
        await tui.sees("mcp__s__gate", "running")
        late.touch()
        await tui.sees("2/2 servers ·")
        opened.touch()
        await tui.sees("First answer", without="working")
        await tui.enter("Two")
        await tui.sees("Second answer")
    first, second = ["mcp__s__gate"], ["mcp__s__gate", "mcp__late__echo"]
    assert list(map(model.offered, range(5))) == [first] * 3 + [second] * 2
    assert "It is in the next turn" in model.results()[1]
    assert model.results()[2] == "here"


async def test_parallel_calls_show_their_own_progress_and_escape_cancels_them(world):
    journal = world.journal()
    world.configure(s=fake(*journal.option))
    calls = [call("mcp__s__gate", steps=n, message=f"job{n}", path="/never") for n in (2, 5)]
    model = Endpoint(world, calls, "Still here")
    async with open_tui(world, model) as tui:
        await tui.sees("MCP ready")
        await tui.enter("Go")
        await tui.sees("2/2 job2", "5/5 job5")
        assert tui.screen().index("2/2 job2") < tui.screen().index('"steps": 5')
        await tui.enter("Again")
        await tui.sees("still at work")
        await tui.press("escape")
        await tui.sees("Cancelled.")
        await tui.until(lambda: len(journal.of("notifications/cancelled")) == 2)
        await tui.press("enter")
        await tui.sees("> Again", "Still here")
    assert model.results() == ["Error: The call was interrupted. It may have taken effect."] * 2


async def test_approvals(world):
    journal = world.journal()
    world.configure(s=fake(*journal.option))
    world.settings(permissions={"ask": ["*echo"]})
    words = ("cancelled", "denied", "once", "always", "unasked")
    model = Endpoint(world, *([call("mcp__s__echo", text=word)] for word in words), "Finished")
    async with open_tui(world, model) as tui:
        await tui.sees("MCP ready")
        await tui.enter("Go")
        await tui.sees("Allow mcp__s__echo to run?")
        await tui.press("ctrl+c")
        await tui.sees("Cancelled.", without="Allow")
        await tui.enter("Go")
        await tui.sees("{ │", '"text": "denied" │')
        await tui.enter("yes, always")  # Typed ahead, for the input.
        await tui.sees('"text": "once" │')
        await tui.press("right", "enter")
        await tui.sees('"text": "always" │')
        await tui.press("left", "enter")
        await tui.sees("Finished")
    assert [each["arguments"]["text"] for each in journal.calls()] == ["once", "always", "unasked"]


async def test_a_paste_keeps_its_lines_and_clear_forgets(world):
    model = Endpoint(world, "First", "Second")
    async with open_tui(world, model) as tui:
        tui.app.post_message(events.Paste("one\r\ntwo"))
        await tui.sees("one↵two")
        await tui.press("enter")
        await tui.sees("First", without="working")
        await tui.enter("/clear")
        await tui.sees(without="First")
        await tui.press("up", "up", "enter")
        await tui.sees("Second")
    question = {"role": "user", "content": "one\ntwo"}
    assert [request["messages"] for request in model.requests] == [[question], [question]]


async def test_the_transcript_follows_its_end_unless_scrolled_back(world):
    model = Endpoint(world, "\n".join(f"line {number}." for number in range(25)))
    async with open_tui(world, model) as tui:
        await tui.press("pageup")
        await tui.enter("Go")
        await tui.sees("line 24.", without="> Go")
        await tui.press("pageup")
        await tui.sees("> Go")
        world.daemon().kill()
        await tui.until(lambda: "Lost the daemon" in tui.app.home.transcript.children[-1].head)
        await tui.pilot.pause()
        assert "> Go" in tui.screen()
        await tui.press("pagedown", "pagedown")
        await tui.sees("Lost the daemon")


async def test_reattaches_after_a_crash_but_leaves_a_stopped_daemon_stopped(world):
    world.configure(s=world.fake_with(["echo"]))
    async with open_tui(world) as tui:
        await tui.sees("MCP ready")
        world.daemon().kill()
        await tui.sees("Lost the daemon")
        await tui.until(lambda: tui.screen().count("MCP ready") == 2)

        daemon = world.daemon()
        daemon.terminate()
        await tui.sees("The daemon stopped", "not attached")
        await tui.until(lambda: not is_alive(daemon.pid))
        assert not world.processes()
        await tui.enter("/mcp")
        await tui.sees("s connected 1 tool")


@pytest.mark.parametrize("under_systemd", [False, True])
async def test_open_lists_and_idle_agents_leave_a_stopped_daemon_stopped(world, under_systemd):
    if under_systemd:
        Manager(world).roost("service", "install")
    journal = world.journal()
    world.configure(s=world.fake_with(["echo"], *journal.option))
    assert world.gateway().result("ping") == {}
    async with open_tui(world) as tui:
        await tui.enter("/tools")
        await tui.sees("> mcp__s__echo")
        with mock.patch.object(async_client, "dial", wraps=async_client.dial) as dial:
            await asyncio.to_thread(world.cli, "daemon", "stop")
            await tui.until(lambda: dial.call_count >= 4 or len(journal.of("start")) > 1)
        assert len(journal.of("start")) == 1
        await tui.sees("No tools so far")
        world.daemon()
        await tui.sees("> mcp__s__echo")


async def test_attaches_once_a_broken_file_is_mended(world):
    world.write(world.user_file, "{ torn")
    async with open_tui(world) as tui:
        await tui.sees("mcp.json", "not attached")
        world.configure(s=fake())
        await tui.sees("MCP ready")
