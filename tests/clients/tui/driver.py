"""Drives the TUI headlessly as a user would: by keys, and by what is on the screen."""

import asyncio
import contextlib
import time

from textual import events

from roost.tui.app import RoostApp, TopApp
from roost_protocol.records import AgentSettings
from tests.harness import BIN, PATIENCE, Peer


class Tui:
    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app

    def screen(self):
        # Textual has no public way to read the screen as text.
        strips = self.app.screen._compositor.render_strips()
        return "\n".join(strip.text.rstrip() for strip in strips)

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.app.is_running and time.monotonic() < deadline, self.screen()
            await asyncio.sleep(0.01)

    async def sees(self, *texts, without=None):
        """Waits for all the texts, however they are spaced or wrapped."""

        def is_shown():
            shown = " ".join(self.screen().split())
            return all(text in shown for text in texts) and not (without and without in shown)

        await self.until(is_shown)

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def type(self, text):
        """All at once: the pilot would wait for the process to idle after each key."""
        for character in text:
            self.app.post_message(events.Key(character, character))
        await self.pilot.pause()

    async def enter(self, line):
        await self.type(line)
        await self.press("enter")

    async def open_tool(self, search):
        """Opens the form of the first tool that the search finds."""
        await self.enter("/tools")
        await self.sees("> mcp__")
        await self.enter(search)


@contextlib.asynccontextmanager
async def open_tui(world, model=None, size=(80, 24), top=False, **options):
    flags = AgentSettings("scripted", model.url) if model else AgentSettings()
    options = {"cwd": world.project, **options}
    app = TopApp(options, world.env) if top else RoostApp(options, flags, world.env)
    async with app.run_test(size=size, notifications=True) as pilot:
        yield Tui(pilot)


def start_agent(world, name, *words, cwd=None):
    """A client of `roost mcp` with this name, after its handshake. It cannot ask its user."""
    process = world.spawn(BIN / "roost", "mcp", *words, cwd=cwd or world.project)
    agent = Peer(process.stdout, lambda data: (process.stdin.write(data), process.stdin.flush()))
    client = {"name": name, "version": "1"}
    agent.result("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
    agent.notify("notifications/initialized")
    return agent
