"""The tools, resources or prompts of one server, or of all, to choose from."""

import contextlib
from typing import ClassVar

from textual import work
from textual.worker import Worker

from roost.async_client import AsyncSession
from roost.exchange import typed
from roost.tui.calling import OfferList
from roost.tui.controller import Controller
from roost.tui.offers import Offer, PromptOffer, ResourceOffer, ToolOffer
from roost_protocol.errors import RoostError
from roost_protocol.events import Event, ExtensionRefreshed, Info, ServerStateChanged, SessionStart
from roost_protocol.methods.resources import PromptList, ResourceList

_MOST_FOUND = 50
_MOST_SEARCHED = 1000  # For one server's tools, which may rank below those of others.
_LIST_KEYS = {"↑↓": "choose", "shift+↑↓": "scroll details"}


class OfferPicker(OfferList):
    """A list that the daemon keeps up to date."""

    NOUN: ClassVar[str]

    def __init__(self, roost: Controller, server: str | None = None) -> None:
        heading = self.NOUN.capitalize() + ("" if server is None else f" of {server}")
        super().__init__(roost, heading, uses_labels=server is not None)
        self.server = server

    async def fetch(self, session: AsyncSession) -> list[Offer]:
        raise NotImplementedError

    def on_mount(self) -> None:
        self.roost.daemon_events.subscribe(self, self._on_daemon_event)
        self.roost.start(self.roost.link.attached())
        self.show([])
        self._load()

    def _on_daemon_event(self, event: Event) -> None:
        # During warm-up, only a server's state tells that its lists have come.
        # The link tells of a lost daemon with an `Info`.
        if isinstance(event, ExtensionRefreshed | ServerStateChanged | SessionStart | Info):
            self._load()

    @work(exclusive=True)
    async def _load(self) -> None:
        """Fetches the list. It starts no daemon: one that is being stopped sends events too."""
        offers, problem = [], ""
        try:
            if session := self.roost.link.session:
                offers = await self.fetch(session)
        except RoostError as error:
            problem = error.message
        self.why_empty = (
            problem or f"No {self.NOUN} so far. They appear here when their server connects."
        )
        self.show(offers)
        self.loaded()

    def loaded(self) -> None:
        """The list has been replaced."""


class ToolPicker(OfferPicker):
    """The tools to call. Its filter also asks the daemon's tool search."""

    NOUN = "tools"
    KEYS: ClassVar[dict[str, str]] = {"enter": ToolOffer.VERB} | _LIST_KEYS
    _searching: Worker[None] | None = None

    async def fetch(self, session: AsyncSession) -> list[Offer]:
        tools = await session.tools()
        return [ToolOffer(tool) for tool in tools if self.server in (None, tool.server)]

    def loaded(self) -> None:
        self._searching = self._search()

    def on_input_changed(self) -> None:
        self._searching = self._search()

    @work(exclusive=True, group="search")
    async def _search(self) -> None:
        session, query = self.roost.link.session, self.filter.typed
        if session and query.strip():
            limit = _MOST_FOUND if self.server is None else _MOST_SEARCHED
            with contextlib.suppress(RoostError):
                found = await session.search(query, limit)
                if query == self.filter.typed:
                    self.suggest([tool.name for tool in found])

    def action_choose(self) -> None:
        """Opens the form. With no match so far, an Enter typed ahead waits for the search."""
        if self.current or not self._searching or self._searching.is_finished:
            super().action_choose()
        else:
            self.set_timer(0.05, self.action_choose)


class ResourcePicker(OfferPicker):
    NOUN = "resources"
    KEYS: ClassVar[dict[str, str]] = {"enter": ResourceOffer.VERB} | _LIST_KEYS

    async def fetch(self, session: AsyncSession) -> list[Offer]:
        listed = typed(await session.request("resources.list", server=self.server), ResourceList)
        return list(map(ResourceOffer, listed.resources + listed.templates))


class PromptPicker(OfferPicker):
    NOUN = "prompts"
    KEYS: ClassVar[dict[str, str]] = {"enter": PromptOffer.VERB} | _LIST_KEYS

    async def fetch(self, session: AsyncSession) -> list[Offer]:
        listed = typed(await session.request("prompts.list", server=self.server), PromptList)
        return list(map(PromptOffer, listed.prompts))
