"""Draws the TUI and the dashboard into docs/images, with real public servers in a throwaway home.

Run it after `make setup`: .venv/bin/python -m scripts.screenshot
"""

import asyncio
import random
import re

from tests.clients.tui.driver import open_tui, start_agent
from tests.harness import ROOT, World

IMAGES = ROOT / "docs" / "images"
SERVERS = {
    "filesystem": {"command": "mcp-server-filesystem", "args": ["."]},
    "memory": {"command": "mcp-server-memory"},
    "time": {"command": "mcp-server-time"},
    "everything": {"command": "mcp-server-everything"},
}
# What two scripted clients of `roost mcp` do, under the names of agents: server, tool, arguments.
WORK = {
    ("claude-code", "shop"): [
        ("filesystem", "read_text_file", {"path": "README.md"}),
        ("filesystem", "list_directory", {"path": "."}),
        ("memory", "search_nodes", {"query": "checkout"}),
        ("everything", "get-sum", {"a": 19, "b": 23}),
    ],
    ("codex", "website"): [
        ("filesystem", "get_file_info", {"path": "README.md"}),
        ("filesystem", "directory_tree", {"path": "."}),
        ("time", "get_current_time", {"timezone": "Asia/Tokyo"}),
        ("everything", "echo", {"message": "hello"}),
    ],
}


async def photograph_tui(world: World) -> list[str]:
    world.configure(SERVERS)
    world.trust()
    async with open_tui(world, size=(100, 18)) as tui:

        async def call(search: str, *values: str) -> None:
            await tui.enter("/tools")
            await tui.type(search)
            await tui.sees(" of ", "> mcp__")
            await tui.press("enter")
            for value in values:
                await tui.type(value)
                await tui.press("down")
            await tui.press("enter", "escape", "escape", "escape")

        await tui.sees("MCP ready: 4/4")
        await tui.open_tool("get_current_time")
        await tui.sees("Call mcp__time__")
        await tui.enter("Asia/Tokyo")
        await tui.sees("day_of_week")
        form = tui.app.export_screenshot(title="/tools")
        await tui.press("escape", "escape", "escape")
        await call("get_sum", "19", "23")
        await call("long_running", "10", "10")
        await tui.sees("4/10")
        transcript = tui.app.export_screenshot(title="roost")
        await tui.enter("/mcp")
        await tui.sees("filesystem connected")
        return [transcript, form, tui.app.export_screenshot(title="/mcp")]


def start_agents(world: World) -> dict:
    """A `roost mcp NAME` for each agent and each server that it uses."""
    world.configure(SERVERS)
    stand_ins = {}
    for (agent, project), calls in WORK.items():
        world.write(f"{project}/.git/HEAD", "")
        folder = world.write(f"{project}/README.md", f"# The {project}\n").parent
        world.trust(folder)
        for server in dict.fromkeys(server for server, *_ in calls):
            stand_ins[agent, server] = start_agent(world, agent, server, cwd=folder)
    return stand_ins


async def work(stand_ins: dict, seconds: float) -> None:
    """Has the agents make calls in bursts, as real ones do."""
    chance = random.Random(1)
    calls = [(agent, *call) for (agent, _), calls in WORK.items() for call in calls]
    for _ in range(round(seconds * 2)):
        for agent, server, tool, arguments in chance.choices(calls, k=chance.choice((0, 2, 5, 12))):
            stand_ins[agent, server].result("tools/call", name=tool, arguments=arguments)
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.4)


async def photograph_dashboard(world: World) -> list[str]:
    stand_ins = start_agents(world)
    async with open_tui(world, size=(150, 34), top=True, cwd=world.home / "shop") as tui:
        await tui.sees("filesystem shop connected")
        await tui.press("j", "t", "1")
        await work(stand_ins, 18)
        missing = {"name": "read_text_file", "arguments": {"path": "TODO.md"}}
        stand_ins["claude-code", "filesystem"].result("tools/call", **missing)
        slow = {"name": "trigger-long-running-operation", "arguments": {"duration": 30}}
        stand_ins["codex", "everything"].send("tools/call", **slow)
        await work(stand_ins, 1)
        await tui.sees("running", " error ")
        return [tui.app.export_screenshot(title="roost top")]


def stack(images: list[str]) -> str:
    """One SVG, which fetches no font and keeps its spaces in every viewer."""
    box = re.search(r'viewBox="0 0 ([\d.]+) ([\d.]+)"', images[0])
    width, height = float(box[1]), float(box[2])
    step = height + 16
    parts = []
    for place, image in enumerate(images):
        frame = f'<svg y="{place * step:g}" width="{width:g}" height="{height:g}" '
        parts.append(image.replace("<svg ", frame, 1))
    body = re.sub(r"@font-face \{.*?\}", "", "".join(parts), flags=re.DOTALL)
    body = re.sub(r"\s+\n", "\n", body)
    total = step * (len(images) - 1) + height
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" xml:space="preserve" '
        f'viewBox="0 0 {width:g} {total:g}">\n{body}</svg>\n'
    )


if __name__ == "__main__":
    for name, photograph in (("tui", photograph_tui), ("top", photograph_dashboard)):
        with World() as world:
            (IMAGES / f"{name}.svg").write_text(stack(asyncio.run(photograph(world))))
