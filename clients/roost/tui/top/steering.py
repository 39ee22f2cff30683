"""What the dashboard does to a server of any project: restart, stop, disable, enable, log in."""

import contextlib
from collections.abc import AsyncIterator

from roost.async_client import AsyncSession
from roost.tui.controller import Controller
from roost.tui.top.watch import Watch
from roost_protocol.errors import Code, RoostError
from roost_protocol.records import Copy, ServerStatus
from roost_protocol.text import count
lazy from roost.options import SessionOptions


class Steering:
    def __init__(self, roost: Controller, watch: Watch) -> None:
        self._roost, self._watch = roost, watch

    async def restart(self, server: Copy) -> None:
        if not server.id:
            started = await self._roost.link.request("servers.restart", name=server.name)
            self._roost.report(f"Started {server.name}: {count(started['tool_count'], 'tool')}.")
        elif await self._may_interrupt(server, "restart"):
            started = await self._watch.client.request("copies.restart", id=server.id)
            self._roost.report(f"Restarted {server.name}: {count(started['tool_count'], 'tool')}.")

    async def stop(self, server: Copy) -> None:
        if not server.id:
            self._roost.report(f"{server.name} is not running.")
        elif await self._may_interrupt(server, "stop"):
            await self._watch.client.request("copies.stop", id=server.id)
            self._roost.report(f"Stopped {server.name}. It starts again when it is needed.")

    async def switch(self, server: Copy) -> None:
        """Disables the server's entry, or enables it if it is disabled."""
        roost, verb = self._roost, "enable" if server.state == "disabled" else "disable"
        async with self._entry_of(server) as (session, entry):
            file = roost.short_path(entry.source)
            details = f"This changes its entry in\n{file}\n\nIt applies wherever that file is read."
            if await roost.confirm(f"{verb.capitalize()} {server.name}?", details, verb):
                edited = await session.request(f"servers.{verb}", name=server.name)
                done = f"{verb.capitalize()}d {server.name} in {file}."
                roost.report("\n".join([done, *edited["notes"]]))
        roost.refresh_servers()

    async def log_in(self, server: Copy) -> None:
        async with self._entry_of(server) as (session, _):
            await self._roost.log_in(server.name, session)

    async def _may_interrupt(self, server: Copy, verb: str) -> bool:
        if server.role == "spare" or server.state != "connected" or not server.agents:
            return True
        users = ", ".join(dict.fromkeys(agent or "a client" for agent in server.agents))
        details = (
            f"It is in use by {users}. "
            "Its calls in flight fail, and what it keeps in memory is lost."
        )
        return await self._roost.confirm(f"{verb.capitalize()} {server.name}?", details, verb)

    @contextlib.asynccontextmanager
    async def _entry_of(self, server: Copy) -> AsyncIterator[tuple[AsyncSession, ServerStatus]]:
        """A session in the server's project, which starts nothing, and the entry that it sees."""
        own = self._roost.link.options
        options: SessionOptions = {
            "cwd": server.project or own.get("cwd", "."),
            "config": own.get("config"),
            "client": "tui",
            "warm_up": "none",
            "events": [],
        }
        async with await self._watch.client.session(**options) as session:
            for entry in (await session.servers()).servers:
                if (entry.name, entry.source) == (server.name, server.source):
                    yield session, entry
                    return
        raise RoostError(
            Code.UNKNOWN_SERVER,
            f"This {server.name} comes from a config file that the dashboard does not read. "
            "Run `roost top` with the `--config` of the session that uses it.",
        )
