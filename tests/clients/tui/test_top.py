"""The dashboard, against the real daemon with agents at work."""

import json

import pytest

from tests.clients.tui.driver import open_tui, start_agent
from tests.harness import fake, is_alive, json_of, offering

NARROW, WIDE = (80, 24), (160, 48)


def use(agent, tool, **arguments):
    return agent.result("tools/call", name=tool, arguments=arguments)


def another_project(world, name="other"):
    return world.write(f"{name}/.git/HEAD", "").parent.parent


async def test_it_starts_and_claims_no_server_and_q_quits(world):
    journal = world.journal()
    world.configure(s=offering("a", *journal.option), off=fake(disabled=True))
    async with open_tui(world, size=WIDE, top=True) as tui:
        await tui.sees("0 servers", "s project idle", "off project disabled", "d enables it")
        await tui.press("j", *"45678")
        await tui.sees("r starts it")
        assert not journal.of("start")

        world.session()
        await tui.sees("s project connected spare", "Waiting for a message")
        for key, shown in (("4", "Returns its text"), ("5", "note://1"), ("6", "greet")):
            await tui.press(key)
            await tui.sees(shown, "connected spare")
        await tui.press("escape", "escape", "q")
        await tui.until(lambda: not tui.app.is_running)
    assert len(journal.of("start")) == 1


@pytest.mark.parametrize("size", [NARROW, WIDE])
async def test_it_shows_every_projects_servers_sessions_and_calls(world, size):
    gate = world.root / "gate"
    world.configure(s=fake("--stderr", "first words"))
    codex = start_agent(world, "codex", "s")
    zed = start_agent(world, "zed", "s", cwd=another_project(world))
    use(codex, "echo", text="hi")
    use(zed, "give", result={"content": [], "isError": True})
    zed.send("tools/call", name="gate", arguments={"path": str(gate)})
    async with open_tui(world, size=size, top=True) as tui:
        await tui.sees(
            "3 sessions", "1 in flight", "s project connected codex", "other connected zed"
        )
        await tui.sees("s.gate running", "s.give error", "s.echo ok", "MiB 1 1 0", "MiB 1 0 0")
        gate.touch()
        await tui.sees("s.gate ok", "0 in flight")
        await tui.press("2", "enter")
        await tui.sees("agent codex", "uses s")

        await tui.press("escape", "1", "end", "t")
        await tui.sees("Waiting for a message")
        use(zed, "stderr", text="not the chosen one\n")
        use(codex, "stderr", text="last words\n")
        await tui.sees("→", "tools/call", "←", 'result {"content"', without="not the chosen")
        await tui.press("enter")
        await tui.sees("Trace of s", '"text": "written"')
        await tui.press("q", "l")
        await tui.sees("first words", "last words", without="not the chosen")


async def test_it_restarts_stops_and_disables_another_projects_server(world):
    project = another_project(world)
    file = world.write(project / ".mcp.json", {"mcpServers": {"own": fake()}})
    world.trust(project)
    agent = start_agent(world, "codex", "own", cwd=project)
    async with open_tui(world, top=True) as tui:
        for key, question, done in (("r", "Restart", "Restarted"), ("s", "Stop", "Stopped")):
            pid = json_of(use(agent, "whoami"))["pid"]
            await tui.sees("own other connected codex", f"pid {pid}")
            await tui.press(key)
            await tui.sees(f"{question} own?", "in use by codex")
            assert is_alive(pid)
            await tui.press("y")
            await tui.sees(f"{done} own")
            await tui.until(lambda pid=pid: not is_alive(pid))
        use(agent, "whoami")
        await tui.sees("own other connected")
        await tui.press("d")
        await tui.sees("Disable own?", "~/other/.mcp.json")
        await tui.press("y")
        await tui.sees("Disabled own")
    assert json.loads(file.read_text())["mcpServers"]["own"]["disabled"] is True


async def test_it_enables_and_starts_an_entry_and_says_why_one_failed(world):
    world.configure(a=fake(disabled=True), b=fake("--exit-on", "initialize"))
    async with open_tui(world, top=True) as tui:
        await tui.sees("a project disabled")
        await tui.press("d")
        await tui.sees("Enable a?")
        await tui.press("y")
        await tui.sees("a project idle")
        await tui.press("r")
        await tui.sees("a project connected")
        await tui.press("j", "r")
        await tui.sees("b project failed", "1 failed", "status 3")


@pytest.mark.parametrize("size", [NARROW, WIDE])
async def test_a_long_error_keeps_its_start_and_its_end(world, size):
    traceback = f"File {'/deep' * 50}\n" * 7 + "KeyError: the cause"
    world.configure(s=fake("--stderr", traceback, "--exit-on", "initialize"))
    world.session()
    async with open_tui(world, size=size, top=True) as tui:
        await tui.sees("s project failed", "status 3", "KeyError: the cause")
        await tui.press("4")
        await tui.until(lambda: tui.screen().count("KeyError: the cause") == 2)


async def test_it_edits_no_entry_that_only_shares_the_name(world):
    file = world.configure(s=fake())
    before = file.read_text()
    world.session(config=world.write("own.json", {"mcpServers": {"s": fake("--own")}}))
    async with open_tui(world, top=True) as tui:
        await tui.sees("s project connected")
        await tui.press("d")
        await tui.sees("--config", without="Disable s?")
    assert file.read_text() == before


async def test_it_approves(world):
    world.configure(s=fake())
    world.settings(permissions={"ask": ["*echo"]})
    agent = start_agent(world, "codex", "s")
    async with open_tui(world, size=WIDE, top=True) as tui:
        await tui.sees(" tui ")
        waiting = agent.send("tools/call", name="echo", arguments={"text": "may I"})
        await tui.sees("Allow codex to run", f"Server 's', in {world.project}", "may I")
        await tui.press("right", "enter")
        await tui.sees("s.echo ok")
        assert "may I" in str(agent.reply(waiting))


async def test_the_keys(world):
    names = ["alpha", "jq", "omega"]
    world.configure({name: world.fake_with([f"{name}_{n}" for n in range(99)]) for name in names})
    async with open_tui(world) as tui:
        await tui.sees("MCP ready")
        await tui.enter("/top")
        await tui.sees("3 servers", "1 of 3")
        for key, shown in (
            *(("right", "alpha_0"), ("j", "jq_0"), ("end", "omega_0"), ("k", "jq_0")),
            *(("home", "alpha_0"), ("question_mark", "log in to it"), ("q", "alpha_0")),
            *(("slash", "Type to filter"), ("j", "/j"), ("q", "/jq 1 of 1"), ("enter", "jq_0")),
            *(("enter", "jq 1 of 99"), ("end", "jq_98"), ("z", "jq_80"), ("enter", "Tools of jq")),
            *(("escape", "99 of 99"), ("escape", "1 Servers"), ("escape", "/jq")),
            *(("escape", "2 of 3"), ("o", "by memory"), ("q", "Type a prompt")),
        ):
            await tui.press(key)
            await tui.sees(shown)


async def test_keys_typed_ahead_act_in_their_order(world):
    world.configure({name: world.fake_with([f"{name}1", f"{name}2"]) for name in "abc"})
    world.session()
    async with open_tui(world, top=True) as tui:
        await tui.sees("3 servers", "1 of 3")
        await tui.type("jj4")
        await tui.sees("3 of 3", "c 1 of 2")
        await tui.press("tab", "k", "tab", "slash")
        await tui.type("b2")
        await tui.press("enter")
        await tui.sees("b /b2 1 of 1")


async def test_calls_hold_still_while_they_are_read(world):
    world.configure(s=world.fake_with(["old", "new"]))
    agent = start_agent(world, "codex", "s")
    use(agent, "old"), use(agent, "old")
    async with open_tui(world, top=True) as tui:
        await tui.sees("ok", "1 of 2")
        await tui.press("3", "j")
        for _ in range(300):
            use(agent, "new")
        await tui.sees("MiB 302 0", "held; home resumes", without="s.new")
        await tui.press("home")
        await tui.sees("s.new", without="s.old")


async def test_the_trace_keeps_few_of_large_messages(world):
    world.configure(s=fake())
    agent = start_agent(world, "codex", "s")
    use(agent, "echo")
    async with open_tui(world, top=True) as tui:
        await tui.sees("connected codex")
        await tui.press("t")
        await tui.sees("Waiting for a message")
        for _ in range(12):
            use(agent, "big", size=1_000_000)
        use(agent, "echo", text="last")
        await tui.sees('"name":"echo"', "16 of 16")  # Seven large calls, and the last.


async def test_escapes_and_markup_stay_text(world):
    nasty = "\x1b[2J[/b]"
    tools = [{"name": nasty, "description": nasty, "inputSchema": {}}]
    world.configure({nasty: world.fake_with(tools, "--stderr", nasty)})
    use(start_agent(world, nasty, nasty, cwd=another_project(world, "[b]\x1b")), nasty)
    async with open_tui(world, size=WIDE, top=True) as tui:
        await tui.sees("2 sessions", "\\u001b[2J[/b] [b]\\u001b connected \\u001b[2J[/b]")
        for key in "2347":
            await tui.press(key)
            await tui.until(lambda: tui.app.focused.current)
            assert "\x1b" not in tui.screen()
            await tui.press("enter")
            await tui.sees("esc back", "[/b]")
            await tui.press("escape")


async def test_with_no_server_it_gives_the_likely_cause(world):
    world.write(world.user_file, {"mcpServer": {"s": fake()}})
    async with open_tui(world, top=True) as tui:
        await tui.sees('"mcpServer".', without="No server is configured")


async def test_a_call_that_reached_no_server_has_no_dot_before_its_name(world):
    world.cli("read", "demo://nope", status=2)
    async with open_tui(world, top=True) as tui:
        await tui.sees(" resources/read")


async def test_it_outlives_the_daemon_and_a_broken_config(world):
    world.write(world.user_file, "{ torn")
    async with open_tui(world, top=True) as tui:
        await tui.sees("0 servers", "Cannot approve", "mcp.json")
        world.configure(s=fake())
        await tui.sees("s project idle", without="Cannot approve")
        daemon = world.daemon()
        daemon.terminate()
        await tui.sees("No daemon is running")
        await tui.until(lambda: not is_alive(daemon.pid))
        assert not world.processes()
        world.session()
        await tui.sees("s project connected")


def test_without_a_terminal_it_names_the_commands_to_use(world):
    assert "roost status --all" in world.cli("top", status=2).stderr
