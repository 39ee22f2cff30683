"""Draws docs/images/tui.svg: the TUI with real public servers, in a throwaway home.

Run it after `make setup`: .venv/bin/python -m scripts.screenshot
"""

import asyncio
import re

from tests.clients.tui.driver import open_tui
from tests.harness import ROOT, World

IMAGE = ROOT / "docs" / "images" / "tui.svg"
SERVERS = {
    "filesystem": {"command": "mcp-server-filesystem", "args": ["."]},
    "memory": {"command": "mcp-server-memory"},
    "time": {"command": "mcp-server-time"},
    "everything": {"command": "mcp-server-everything"},
}


async def photograph(world: World) -> list[str]:
    world.configure(SERVERS)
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
        await tui.enter("/tools")
        await tui.sees("> mcp__")
        await tui.enter("get_current_time")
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
    with World() as world:
        IMAGE.write_text(stack(asyncio.run(photograph(world))))
