"""Times the TUI without a terminal, from a key or the start until the screen shows the outcome."""

import asyncio
import json
import statistics
import time

from textual.events import Key

from roost.tui.blocks import CallBlock
from roost.tui.editing import TextEditor
from tests.clients.tui.driver import open_tui

RUNS = 3


def listing_ms(host, tools):
    """From the app's start to the notice that counts the tools. Python's start is not in it."""

    async def once():
        started = time.perf_counter()
        async with open_tui(host) as tui:
            await tui.sees(f" {tools} tools registered")
            return (time.perf_counter() - started) * 1000

    return statistics.median(asyncio.run(once()) for _ in range(RUNS))


def call_ms(host, tool, arguments):
    """From Enter in the tool's form to its result."""

    async def runs():
        async with open_tui(host) as tui:
            await tui.sees("MCP ready")
            await tui.enter("/tools")
            await tui.sees("> mcp__s0__echo")
            await tui.type(f"mcp__s0__{tool}")
            await tui.sees(f"> mcp__s0__{tool}")
            await tui.press("enter")
            form = tui.app.screen
            form.query(TextEditor).last().text = json.dumps(arguments)
            return [await once(tui, form) for _ in range(RUNS)]

    async def once(tui, form):
        earlier = list(form.query(CallBlock))
        started = time.perf_counter()
        tui.app.post_message(Key("enter", None))
        await tui.until(lambda: list(form.query(CallBlock)) not in ([], earlier))
        await tui.sees(f"✓ mcp__s0__{tool}")
        return (time.perf_counter() - started) * 1000

    return statistics.median(asyncio.run(runs()))


def dashboard_ms(host, meanwhile):
    """From a key to a server's tools, and what `meanwhile` returns with the dashboard open."""

    async def runs():
        async with open_tui(host, size=(160, 48), top=True) as tui:
            await tui.sees("connected")
            found = await asyncio.to_thread(meanwhile)
            return statistics.median([await once(tui) for _ in range(RUNS)]), found

    async def once(tui):
        await tui.press("5")
        await tui.sees(without="big")
        started = time.perf_counter()
        tui.app.post_message(Key("4", "4"))
        await tui.sees("big")
        return (time.perf_counter() - started) * 1000

    return asyncio.run(runs())
