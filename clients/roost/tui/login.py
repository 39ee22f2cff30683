"""Logs in to a server: opens its provider's page, and waits for the browser to come back."""

import asyncio
from typing import ClassVar

from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.widgets import Static

from roost.async_client import AsyncClient, AsyncSession
from roost.tui import addresses, text
from roost.tui.dialogs import Dialog
from roost.tui.editing import LineEditor
from roost_protocol.errors import RoostError


async def log_in(app: App[None], session: AsyncSession, name: str) -> bool:
    """False if the user gives the login up. Raises RoostError with the reason if it fails."""
    client, started = session.client, await session.request("login.start", name=name)
    login_id, url = started["login_id"], started["url"]
    dialog, closed = _Waiting(client, name, login_id, url or ""), asyncio.Event()

    def give_up(_: None) -> None:
        closed.set()
        client.notify("login.cancel", login_id=login_id)

    if url:
        addresses.open_in_browser(url)
        app.push_screen(dialog, give_up)
    try:
        await client.request("login.wait", login_id=login_id)
    except RoostError:
        if closed.is_set():
            return False
        raise
    finally:
        dialog.withdraw()
    return True


class _Waiting(Dialog[None]):
    """Shows the address, and takes the one that a browser on another machine was sent back to."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+y", "copy")]

    def __init__(self, client: AsyncClient, server: str, login_id: str, url: str) -> None:
        super().__init__(None)
        self._client, self._server, self._login_id, self._url = client, server, login_id, url
        self._pasted = LineEditor(placeholder="Paste the address here", compact=True)
        self._problem = Static()

    def compose(self) -> ComposeResult:
        step = "Go on in your browser" if addresses.can_open(self._url) else "Open this address"
        advice = f"{step}. If it ends on a page that does not load, paste that page's address.\n\n"
        with Vertical():
            yield Static(text.line(f"Log in to {self._server}", "bold"))
            body = text.plain(advice) + addresses.describe(self._url)
            yield VerticalScroll(Static(body), can_focus=False)
            yield self._pasted
            yield self._problem
            yield Static(text.key_hints(**{"ctrl+y": "copy the address"}, esc="cancel"))

    def action_copy(self) -> None:
        self.app.copy_to_clipboard(self._url)
        self.notify("Copied.")

    def on_input_submitted(self) -> None:
        self.run_worker(self._hand_in(self._pasted.typed.strip()))

    async def _hand_in(self, url: str) -> None:
        try:
            await self._client.request("login.paste", login_id=self._login_id, url=url)
        except RoostError as error:
            self._pasted.clear()
            self._problem.update(text.plain(error.message, text.BAD))
