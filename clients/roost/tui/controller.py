"""What every screen is given: the daemon's state, and the work that outlives a screen."""

import asyncio
import contextlib
from collections.abc import Awaitable, Mapping
from typing import Any

from textual.app import App
from textual.dom import DOMNode
from textual.notifications import SeverityLevel
from textual.signal import Signal
from textual.worker import Worker

from roost.agent.calls import ToolCall
from roost.display import describe_project
from roost.exchange import typed
from roost.tui.blocks import LiveCall
from roost.tui.dialogs import Confirmation
from roost.tui.form import Draft
from roost.tui.link import Link
from roost.tui.login import log_in
from roost.tui.questions import Questions
from roost.tui.transcript import Transcript
from roost_protocol import events
from roost_protocol.errors import RoostError
from roost_protocol.methods.servers import ServerList
from roost_protocol.records import ServerStatus
from roost_protocol.text import inert
lazy from roost.async_client import AsyncSession
lazy from roost.options import SessionOptions

_USER_WORK = "user"


class Controller:
    """Screens read its state, subscribe to its signals and call it. It knows none of them."""

    def __init__(self, app: App[None], options: SessionOptions, env: Mapping[str, str]) -> None:
        self.link = Link(options, env, self._on_daemon_event, self._on_session_change)
        self.transcript = Transcript()
        self.servers = ServerList([], [])
        self.skipped_servers: list[ServerStatus] = []
        self.drafts: dict[str, Draft] = {}  # By offer. Never stored: they may hold secrets.
        self.servers_changed = Signal[None](app, "servers_changed")
        self.daemon_events = Signal[events.Event](app, "daemon_events")
        self._app = app
        self._servers_are_stale = asyncio.Event()
        self._questions = Questions(app, self.link, self.report)

    def attach(self) -> None:
        """Starts talking to the daemon, in the background."""
        for job in (self.link.run, self._keep_servers_fresh, self._questions.run):
            self._app.run_worker(job())

    def start(self, work: Awaitable[object], node: DOMNode | None = None) -> Worker[None]:
        """Runs something that the user asked for. Ctrl-C cancels it; a failure is reported."""

        async def reporting() -> None:
            try:
                await work
            except RoostError as error:
                self.report(error.message, "error")

        return (node or self._app).run_worker(reporting(), group=_USER_WORK)

    def cancel(self) -> bool:
        """Cancels all that `start` began. False if nothing was running."""
        running = [worker for worker in self._app.workers if worker.group == _USER_WORK]
        for worker in running:
            worker.cancel()
        return bool(running)

    def call(self, call: ToolCall) -> LiveCall:
        async def send(method: str, /, **params: Any) -> bytes:
            return await (await self.link.attached()).request_json(method, **params)

        self.start(call.run(send))
        return self.transcript.track(call)

    def report(self, message: str, severity: SeverityLevel = "information") -> None:
        """Adds to the transcript, and shows a toast too if another screen covers that."""
        (self.transcript.show_error if severity == "error" else self.transcript.note)(message)
        if len(self._app.screen_stack) > 1:
            self._app.notify(inert(message), severity=severity, markup=False)

    def short_path(self, path: str) -> str:
        home = self.link.env.get("HOME", "").rstrip("/")
        return f"~{path.removeprefix(home)}" if home and path.startswith(f"{home}/") else path

    def refresh_servers(self) -> None:
        self._servers_are_stale.set()

    async def confirm(self, question: str, details: str, verb: str) -> bool:
        return await self._app.push_screen_wait(Confirmation(question, details, verb))

    async def trust(self) -> None:
        """Shows what the project would run, and asks whether it may."""
        session = await self.link.attached()
        shown = await session.client.request("trust.show", project=session.project)
        project = self.short_path(session.project)
        if shown["trusted"]:
            self.report(f"{project} is trusted. `roost trust --revoke` takes that back.")
        elif await self.confirm("Trust this project?", describe_project(shown), "trust"):
            client = (await self.link.attached()).client
            await client.request("trust.grant", project=session.project, digest=shown["digest"])
            self.report(f"Trusted {project}.")

    async def log_in(self, name: str, session: AsyncSession | None = None) -> None:
        if await log_in(self._app, session or await self.link.attached(), name):
            self.report(f"Logged in to {name}.")

    def _on_session_change(self) -> None:
        self._questions.withdraw_all()
        self.refresh_servers()

    def _on_daemon_event(self, event: events.Event) -> None:
        self.transcript.show_event(event)
        self.daemon_events.publish(event)
        self._questions.hear(event)
        if isinstance(event, events.ServerStateChanged | events.ExtensionRefreshed | events.Info):
            self.refresh_servers()

    async def _keep_servers_fresh(self) -> None:
        """Lists the servers again when they are stale, one request at a time."""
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


async def _skipped_servers(session: AsyncSession, listed: ServerList) -> list[ServerStatus]:
    """The entries of an untrusted project, which are not among the servers of the session."""
    shown = await session.client.request("trust.show", project=session.project)
    names = {server.name for server in listed.servers}
    return [
        typed(entry | {"state": "disabled", "needs_trust": True}, ServerStatus)
        for entry in shown["servers"]
        if not shown["trusted"] and entry["name"] not in names
    ]
