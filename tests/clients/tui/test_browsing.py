"""Resources, templates, prompts and links, against the real daemon."""

from tests.clients.tui.driver import open_tui
from tests.harness import fake, offering

EVERYTHING = {"command": "mcp-server-everything"}


async def test_a_real_servers_resources_templates_and_prompts(world):
    world.configure(all=EVERYTHING)
    async with open_tui(world) as tui:
        await tui.enter("/resources")
        await tui.sees("> demo://")
        await tui.enter("architecture")
        await tui.sees(
            "Read demo://resource/static/document/architecture.md", "✓", "└ # Everything"
        )
        await tui.press("end")
        await tui.sees("100%")
        await tui.press("escape", "escape")
        await tui.enter("dynamic/text")
        await tui.sees("resourceId string required")
        await tui.enter("7")
        await tui.sees("✓ demo://resource/dynamic/text/7", "Resource 7")
        await tui.press("escape", "escape", "escape")

        await tui.enter("/prompts")
        await tui.sees("> mcp__all__")
        await tui.enter("args")
        await tui.sees("city string required", without="JSON")
        await tui.enter("007")
        await tui.sees("user: What's weather in 007")


async def test_the_links_of_a_result_are_opened(world):
    world.configure(all=EVERYTHING, other=offering("other"))
    async with open_tui(world) as tui:
        await tui.sees("MCP ready")
        await tui.open_tool("resource_links")
        await tui.sees("count number")
        await tui.enter("2")
        await tui.sees("2 links; ctrl+l opens")
        await tui.press("ctrl+l")
        await tui.sees("Links from", "> demo://resource/dynamic/blob/1")
        await tui.press("down", "enter")
        await tui.sees("└ Resource 2")
        await tui.press("escape", "escape", "backspace", "1", "enter")
        await tui.sees("1 link;")
        await tui.press("escape", "escape", "escape", "ctrl+l")
        await tui.sees("Read demo://resource/dynamic/blob/1", "bytes]")


async def test_one_servers_lists_and_a_uri_that_two_have(world):
    journal = world.journal()
    world.configure(a=offering("first"), b=offering("second", *journal.option), c=fake())
    async with open_tui(world) as tui:
        await tui.sees("MCP ready")
        await tui.enter("/resources")
        await tui.sees("> note://a.roost/1", "row://second/{id}")
        await tui.enter("b.roost")
        await tui.sees("└ second")
        await tui.press("escape", "escape", "escape")
        await tui.enter("/mcp")
        await tui.sees("> a connected")
        await tui.press("j", "o")
        await tui.sees("Resources of b 2")
        await tui.press("down", "enter")
        await tui.enter("a/b c")
        await tui.sees("✓")
        await tui.press("escape", "escape", "p")
        await tui.sees("Prompts of b 1", "> greet")
        await tui.press("escape", "j", "p")
        await tui.sees("Prompts of c", "No prompts")
    read = [each["message"]["params"]["uri"] for each in journal.of("resources/read")]
    assert read == ["note://1", "row://second/a%2Fb%20c"]


async def test_the_tui_declares_no_roots_so_a_server_keeps_its_own_folder(world):
    journal = world.journal()
    given = world.write("given/file", "").parent
    files = {"command": "mcp-server-filesystem", "args": [str(given)]}
    world.configure(files=files, f=fake(*journal.option))
    async with open_tui(world) as tui:
        await tui.sees("MCP ready")
        await tui.open_tool("list_allowed_directories")
        await tui.sees("Any other arguments")
        await tui.press("enter")
        await tui.sees("Allowed directories", str(given))
    (handshake,) = journal.of("initialize")
    assert set(handshake["message"]["params"]["capabilities"]) == {"elicitation"}
