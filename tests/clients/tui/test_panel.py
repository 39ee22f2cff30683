"""`/mcp` and what it leads to, against the real daemon."""

import json

from tests.clients.tui.driver import open_tui
from tests.fakes.model_endpoint import Endpoint, call
from tests.harness import fake

ORDER = {
    "name": "order",
    "description": "Orders a pizza.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "code": {"type": "string", "description": "From the menu"},
            "count": {"type": "integer"},
            "size": {"enum": ["small", "large"], "default": "small"},
        },
        "required": ["code"],
    },
}


async def test_lists_every_server_live_and_trusts_a_project(world):
    gate, journal = world.root / "gate", world.journal()
    world.configure(
        slow=world.fake_with(["a", "b"], "--wait-for", gate),
        off={"url": "http://127.0.0.1:1/mcp", "disabled": True},
        gone={"command": "no-such-program"},
    )
    world.write(
        "project/.mcp.json", {"mcpServers": {"own": world.fake_with(["c"], *journal.option)}}
    )
    async with open_tui(world) as tui:
        await tui.enter("/mcp")
        await tui.sees(
            "slow connecting 0 tools",
            "off disabled 0 tools http://127.0.0.1:1/mcp",
            "gone failed 0 tools no-such-program",
            "own needs trust",
        )
        gate.touch()
        await tui.sees("slow connected 2 tools", "MiB")
        await tui.press("t")
        await tui.sees("Trust this project?", "own (.mcp.json)")
        assert not journal.of("start")
        await tui.press("y")
        await tui.sees("own connected 1 tool")


async def test_filters_then_removes_after_a_confirmation(world):
    file = world.configure(keep=fake(), dull=fake())
    async with open_tui(world) as tui:
        await tui.enter("/mcp")
        await tui.sees(" connected ", "MCP servers", without="connecting")
        await tui.press("slash", "d", "u", "l")
        await tui.sees("1 of 2", "> dull", without="keep")
        await tui.press("down", "d")
        await tui.sees("Remove dull?", "~/.config/mcp/mcp.json │")
        await tui.press("n", "d")
        await tui.sees("Remove dull?")
        assert "dull" in file.read_text()
        await tui.press("y")
        await tui.sees("0 of 1")
        assert list(json.loads(file.read_text())["mcpServers"]) == ["keep"]
        await tui.press("escape", "escape")
        await tui.sees("Removed dull from ~/.config/mcp/mcp.json", "Backup:")


async def test_restart_and_live_logs(world):
    journal = world.journal()
    world.configure(s=fake("--stderr", "first words", *journal.option, share="project"))
    async with open_tui(world) as tui:
        await tui.enter("/mcp")
        await tui.sees(" connected ", "MCP servers", without="connecting")
        await tui.press("l")
        await tui.sees("Log of s", "first words")
        lines = "".join(f"line {number}.\n" for number in range(100))
        world.session().call("mcp__s__stderr", {"text": lines})
        await tui.sees("line 99.", without="first words")
        await tui.press("home")
        await tui.sees("first words")
        await tui.press("escape", "r")
        await tui.sees("Restarted s")
        assert len(journal.of("start")) == 2


async def test_calls_a_tool_from_its_form(world):
    journal = world.journal()
    world.configure(shop=world.fake_with([ORDER], *journal.option))
    async with open_tui(world) as tui:
        await tui.enter("/mcp")
        await tui.sees(" connected ", "MCP servers", without="connecting")
        await tui.press("enter")
        await tui.sees("Tools of shop", "Orders a pizza.", "code string required From the menu")
        await tui.press("enter")
        await tui.sees("small | large (default: small)")
        await tui.press("enter")
        await tui.sees("Fill in code.")
        await tui.press("0", "7", "down", "x", "enter")
        await tui.sees("'count' takes integer")
        await tui.press("backspace", "2", "down", "down")
        await tui.enter('{"tip": [1]}')
        await tui.sees("✓ mcp__shop__order")
        await tui.press("escape", "escape", "escape")
        await tui.sees("MCP ready", "✓ mcp__shop__order")
    assert [each["arguments"] for each in journal.calls()] == [
        {"code": "07", "count": 2, "tip": [1]}
    ]


async def test_a_form_makes_one_call_at_a_time_and_ctrl_c_cancels_it(world):
    journal = world.journal()
    world.configure(s=world.fake_with(["hang"], *journal.option))
    async with open_tui(world) as tui:
        await tui.enter("/tools")
        await tui.sees("> mcp__s__hang")
        await tui.press("enter", "enter", "enter")
        await tui.until(journal.calls)
        await tui.press("ctrl+c")
        await tui.sees("Call mcp__s__hang", "The call was interrupted")
        await tui.until(lambda: journal.of("notifications/cancelled"))
    assert len(journal.calls()) == 1


async def test_ten_thousand_tools(world):
    world.configure(s=world.fake_with([f"tool{number}x" for number in range(10_000)]))
    async with open_tui(world) as tui:
        await tui.sees("10000 tools registered")
        await tui.enter("/tools")
        await tui.sees("Tools 10,000")
        await tui.press("pagedown", "pagedown", "down")
        await tui.sees("> mcp__s__tool1", without="tool0x")
        await tui.type("l9999x")
        await tui.sees("1 of 10,000", "> mcp__s__tool9999x")


async def test_a_huge_result_is_previewed_and_paged_whole(world):
    world.configure(s=fake())
    model = Endpoint(world, [call("mcp__s__big", size=8_000_000)], "Done")
    async with open_tui(world, model) as tui:
        await tui.sees("MCP ready")
        await tui.enter("Go")
        await tui.sees("7,999,720 more characters")
        await tui.press("ctrl+o")
        await tui.sees("Result of mcp__s__big", " 0%")
        await tui.press("end")
        await tui.sees("100%")
        await tui.press("pageup")
        await tui.sees("99%")


async def test_paging_loses_no_character(world):
    world.configure(s=fake())
    result = "".join(f"{n}{'漢字' * n}\tword \x1b{'y' * 3 * n}\r\n" for n in range(40))
    model = Endpoint(world, [call("mcp__s__echo", text=result)], "Done")
    async with open_tui(world, model) as tui:
        await tui.sees("MCP ready")
        await tui.enter("Go")
        await tui.sees("more characters")
        await tui.press("ctrl+o")
        await tui.sees("Result of")
        rows = []
        while "100%" not in tui.screen():
            rows.append(tui.screen().split("\n")[2])
            before = tui.screen()
            tui.app.screen.pager.action_move(1)
            await tui.until(lambda before=before: tui.screen() != before)
        rows += tui.screen().split("\n")[2:-2]
    assert "".join("".join(rows).split()) == "".join(result.replace("\x1b", "\\u001b").split())


async def test_escapes_and_markup_stay_text_in_every_view(world):
    nasty, shown = "\x1b[2J[/b][@click=app.quit]", "\\u001b[2J[/b][@click=app.quit]"
    schema = {"properties": {nasty: {"description": nasty, "enum": [nasty]}}}
    tools = [{"name": nasty, "description": nasty, "inputSchema": schema}, "echo", "gate"]
    world.configure({nasty: world.fake_with(tools, "--stderr", nasty)})
    _, echo, gate = (tool.name for tool in world.session().tools())
    world.settings(permissions={"ask": [echo]})
    opened = world.root / "opened"
    progress = call(gate, path=str(opened), steps=1, message=nasty)
    model = Endpoint(world, [progress], [call(echo, text=nasty)], nasty)

    async with open_tui(world, model, size=(160, 40)) as tui:

        async def sees(*texts):
            await tui.sees(*(text.replace("*", shown) for text in texts))
            assert "\x1b" not in tui.screen()

        await tui.sees("MCP ready")
        await tui.enter("Go")
        await sees("1/1 *")
        opened.touch()
        await sees("Allow", '"text": "*"')
        await tui.press("right", "enter")
        await sees("└ *", "● *")
        await tui.press("ctrl+o")
        await sees("Result of", "*")
        await tui.press("escape")
        await tui.enter("/mcp")
        await sees("connected 3 tools")
        await tui.press("d")
        await sees("Remove *?")
        await tui.press("n", "l")
        await sees("Log of * stderr, live *")
        await tui.press("escape", "r")
        await sees("Restarted *")
        await tui.press("enter")
        await sees("Tools of *", "> * *", "* string *")
        await tui.press("enter")
        await sees("Call", "* string * *")


async def test_the_filter_finds_tools_by_what_they_do(world):
    tools = {"mkdir": "Creates a directory.", "ls": "Lists files.", "folder_size": "Adds up."}
    listed = [{"name": n, "description": d, "inputSchema": {}} for n, d in tools.items()]
    world.configure(s=world.fake_with(listed), other=world.fake_with(listed[:1]))
    async with open_tui(world) as tui:
        await tui.sees("MCP ready")
        await tui.enter("/mcp")
        await tui.sees("MCP servers", "> s connected")
        await tui.press("enter")
        await tui.sees("Tools of s 3")
        await tui.type("folder")
        await tui.sees("2 of 3", "> folder_size Adds up. mkdir")
        await tui.press("escape")
        await tui.enter("listing")
        await tui.sees("Call mcp__s__ls")


async def test_the_keys_of_lists(world):
    names = ["alpha", "jq", "omega"]
    world.configure({name: world.fake_with(names) for name in names})
    async with open_tui(world) as tui:
        await tui.sees("MCP ready")
        await tui.enter("/mcp")
        for key, shown in (
            *(("j", "> jq"), ("end", "> omega"), ("k", "> jq"), ("home", "> alpha")),
            *(("question_mark", "go to the first or the last"), ("q", "> alpha")),
            *(("enter", "Tools of alpha 3"), ("end", "> omega"), ("home", "> alpha")),
            *(("question_mark", "leave the filter"), ("escape", "Type to filter")),
            *(("tab", "Press / to filter"), ("j", "> jq"), ("slash", "Type to filter")),
            *(("j", "1 of 3"), ("q", "jq > jq"), ("tab", "1 of 3"), ("q", "Tools of alpha 3")),
            *(("q", "MCP servers"), ("q", "Type a prompt")),
        ):
            await tui.press(key)
            await tui.sees(shown)
