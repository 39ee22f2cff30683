"""A server's stderr, followed live."""

from roost.tui import text
from roost.tui.controller import Controller
from roost.tui.pager import Pager, TextView
from roost_protocol.errors import RoostError
from roost_protocol.events import Event, ServerLog, SessionStart

_KEPT_CHARACTERS = 1_000_000


class LogView(TextView):
    def __init__(self, roost: Controller, server: str) -> None:
        super().__init__(f"Log of {server}", Pager(follows=True))
        self.roost = roost
        self._server = server

    def on_mount(self) -> None:
        self.roost.daemon_events.subscribe(self, self._on_daemon_event, immediate=True)
        self.run_worker(self._follow())

    def _on_daemon_event(self, event: Event) -> None:
        if isinstance(event, ServerLog) and event.name == self._server:
            self._add([event.line])
        elif isinstance(event, SessionStart):
            self.run_worker(self._follow())

    async def _follow(self) -> None:
        try:
            recent = await self.roost.link.request("servers.logs", name=self._server, follow=True)
        except RoostError as error:
            self._add([error.message])
        else:
            self._add(recent["lines"])

    def _add(self, lines: list[str]) -> None:
        was_empty = not self.pager.content
        self.pager.append("".join(f"{line}\n" for line in lines), _KEPT_CHARACTERS)
        if was_empty:
            remark = "stderr, live" if lines else "nothing on its stderr so far"
            self.annotate_heading(text.plain(remark, text.FAINT))
