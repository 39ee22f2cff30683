"""The application: joins the link to the screens, and owns the work that outlives a screen."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from textual.app import App
from textual.binding import Binding, BindingType
from textual.dom import DOMNode
from textual.notifications import SeverityLevel
from textual.signal import Signal
from textual.worker import Worker

from roost.agent.calls import ToolCall
from roost.cli.shared import describe_project
from roost.exchange import typed
from roost.tui.blocks import LiveCall
from roost.tui.dialogs import Approval, Confirmation
from roost.tui.home import Home
from roost.tui.link import Link
from roost.tui.theme import ANSI_COLOURS, THEME
from roost_protocol import events
from roost_protocol.errors import RoostError
from roost_protocol.methods.servers import ServerList
from roost_protocol.records import AgentSettings, ServerStatus
from roost_protocol.text import inert

if TYPE_CHECKING:
    from roost.async_client import AsyncSession
    from roost.exchange import SessionOptions

_USER_WORK = "user"


class RoostApp(App[None]):
    TITLE = "Roost"
    CSS_PATH = "roost.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "interrupt", priority=True)]

    def __init__(
        self, options: SessionOptions, flags: AgentSettings, env: Mapping[str, str] = os.environ
    ) -> None:
        super().__init__()
        self.register_theme(THEME)
        self.theme, self.ansi_theme_dark = THEME.name, ANSI_COLOURS
        self.link = Link(options, env, self._on_daemon_event, self.refresh_servers)
        self.home = Home(flags)
        self.servers = ServerList([], [])
        self.skipped_servers: list[ServerStatus] = []
        self.servers_changed = Signal[None](self, "servers_changed")
        self.daemon_events = Signal[events.Event](self, "daemon_events")
        self._servers_are_stale = asyncio.Event()
        self._approvals = asyncio.Queue[tuple[events.ApprovalRequested, LiveCall | None]]()

    def get_default_screen(self) -> Home:
        return self.home

    def attach(self) -> None:
        """Called once the input is up, which therefore never waits for the daemon."""
        for job in (self.link.run, self._keep_servers_fresh, self._ask_approvals):
            self.run_worker(job())

    def start(self, work: Awaitable[object], node: DOMNode | None = None) -> Worker[None]:
        """Runs something that the user asked for. Ctrl-C cancels it; a failure is reported."""

        async def reporting() -> None:
            try:
                await work
            except RoostError as error:
                self.report(error.message, "error")

        return (node or self).run_worker(reporting(), group=_USER_WORK)

    def call(self, call: ToolCall) -> LiveCall:
        async def send(method: str, /, **params: Any) -> bytes:
            return await (await self.link.attached()).request_json(method, **params)

        self.start(call.run(send))
        return self.home.transcript.track(call)

    def report(self, message: str, severity: SeverityLevel = "information") -> None:
        transcript = self.home.transcript
        (transcript.show_error if severity == "error" else transcript.note)(message)
        if not self.home.is_active:
            self.notify(inert(message), severity=severity, markup=False)

    def short_path(self, path: str) -> str:
        home = self.link.env.get("HOME", "").rstrip("/")
        return f"~{path.removeprefix(home)}" if home and path.startswith(f"{home}/") else path

    def refresh_servers(self) -> None:
        self._servers_are_stale.set()

    def _user_work(self) -> list[Worker[None]]:
        return [worker for worker in self.workers if worker.group == _USER_WORK]

    def action_cancel(self) -> None:
        for worker in self._user_work():
            worker.cancel()

    def action_interrupt(self) -> None:
        """Does the first of these that applies: copy, decline, cancel, go back, clear, quit."""
        if selection := self.screen.get_selected_text():
            self.copy_to_clipboard(selection)
            self.screen.clear_selection()
        elif isinstance(self.screen, Confirmation):
            self.screen.answer(False)
        elif self._user_work():
            self.action_cancel()
        elif not self.home.is_active:
            self.screen.dismiss()
        elif self.home.prompt.value:
            self.home.prompt.clear()
        else:
            self.exit()

    def action_trust(self) -> None:
        self.start(self._trust())

    async def _trust(self) -> None:
        session = await self.link.attached()
        shown = await session.client.request("trust.show", project=session.project)
        project = self.short_path(session.project)
        if not shown["servers"]:
            self.report(f"{project} has no servers in .mcp.json or mcp.json to trust.")
        elif shown["trusted"]:
            self.report(f"{project} is trusted. `roost trust --revoke` takes that back.")
        elif await self.push_screen_wait(
            Confirmation("Trust this project?", describe_project(shown), "trust")
        ):
            client = (await self.link.attached()).client
            await client.request("trust.grant", project=session.project, digest=shown["digest"])
            self.report(f"Trusted {project}.")

    def _on_daemon_event(self, event: events.Event) -> None:
        self.home.transcript.show_event(event)
        self.daemon_events.publish(event)
        if isinstance(event, events.ApprovalRequested):
            self._approvals.put_nowait((event, self.home.transcript.call_of(event)))
        elif isinstance(event, events.ServerStateChanged | events.ExtensionRefreshed | events.Info):
            self.refresh_servers()

    async def _keep_servers_fresh(self) -> None:
        """One request at a time, however many events ask for it."""
        while await self._servers_are_stale.wait():
            self._servers_are_stale.clear()
            servers, skipped = ServerList([], []), []
            if session := self.link.session:
                with contextlib.suppress(RoostError):  # The link reports a lost daemon.
                    servers = await session.servers()
                    if not self.link.options.get("config"):
                        skipped = await _skipped_servers(session, servers)
            self.servers, self.skipped_servers = servers, skipped
            self.servers_changed.publish(None)

    async def _ask_approvals(self) -> None:
        """One dialog at a time."""
        while True:
            request, live = await self._approvals.get()
            if live and live.call.result is None and (session := self.link.session):
                decision = await self.push_screen_wait(Approval(request, live.call))
                session.client.notify(
                    "approval.answer", approval_id=request.approval_id, decision=decision
                )


async def _skipped_servers(session: AsyncSession, listed: ServerList) -> list[ServerStatus]:
    """An untrusted project's entries are not among the session's servers."""
    shown = await session.client.request("trust.show", project=session.project)
    names = {server.name for server in listed.servers}
    return [
        typed(entry | {"state": "disabled", "needs_trust": True}, ServerStatus)
        for entry in shown["servers"]
        if not shown["trusted"] and entry["name"] not in names
    ]
