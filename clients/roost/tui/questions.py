"""Puts the daemon's approvals and elicitations to the user, one dialog at a time."""

import asyncio
from collections.abc import Callable
from typing import Any

from textual.app import App

from roost.tui.dialogs import Approval, Dialog
from roost.tui.elicitation import Elicitation
from roost.tui.link import Link
from roost_protocol.events import ApprovalRequested, ElicitationRequested, Event, QuestionWithdrawn


class Questions:
    def __init__(self, app: App[None], link: Link, report: Callable[[str], None]) -> None:
        self._app, self._link, self._report = app, link, report
        self._open: dict[str, ApprovalRequested | ElicitationRequested] = {}  # Oldest first.
        self._arrived = asyncio.Event()
        self._shown: tuple[str, Dialog[Any]] | None = None

    def hear(self, event: Event) -> None:
        match event:
            case ApprovalRequested(approval_id=id) | ElicitationRequested(elicitation_id=id):
                self._open[id] = event
                self._arrived.set()
            case QuestionWithdrawn():
                self._withdraw(event.id)

    def withdraw_all(self) -> None:
        for id in list(self._open):
            self._withdraw(id)

    def _withdraw(self, id: str) -> None:
        if self._open.pop(id, None) and self._shown and self._shown[0] == id:
            self._shown[1].withdraw()

    async def run(self) -> None:
        while await self._arrived.wait():
            self._arrived.clear()
            while self._open:
                await self._ask(*next(iter(self._open.items())))

    async def _ask(self, id: str, request: ApprovalRequested | ElicitationRequested) -> None:
        if isinstance(request, ApprovalRequested):
            decision = await self._show(id, Approval(request))
            method, answer = "approval.answer", {"approval_id": id, "decision": decision}
        else:
            outcome = await self._show(id, Elicitation.of(request))
            method, answer = "elicitation.answer", {"elicitation_id": id, **outcome}
            if outcome["action"] == "accept" and request.params.get("mode") == "url":
                # The browser may not start, and a terminal may not copy.
                self._report(
                    f"Server '{request.server}' expects you at {request.params.get('url')}"
                )
        if self._open.pop(id, None) and (session := self._link.session):
            session.client.notify(method, **answer)

    async def _show(self, id: str, dialog: Dialog[Any]) -> Any:
        self._shown = id, dialog
        try:
            return await self._app.push_screen_wait(dialog)
        finally:
            self._shown = None
