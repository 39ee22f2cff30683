"""A session: one client's config, its leases on servers, and what they offer it."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable
from typing import NamedTuple

from roost_protocol.errors import Code, RoostError
from roost_protocol.events import (
    BaseEvent,
    ExtensionRefreshed,
    SessionEnd,
    SessionStart,
    ToolEnd,
    ToolStart,
)
from roost_protocol.methods.sessions import StartSession
from roost_protocol.text import did_you_mean
from roostd.config.launch import Launch
from roostd.config.loader import Config
from roostd.events import EventBus, Listener, kinds_named
from roostd.host.heritage import Heritage
from roostd.mcp import kinds
from roostd.mcp.call import Caller
from roostd.mcp.eras import Era, Hello
from roostd.mcp.kinds import Kind
from roostd.servers.lease import ONE_SHOT, Holder, Lease
from roostd.servers.pool import Pool
from roostd.sessions import naming
from roostd.sessions.announcer import Announcer
from roostd.sessions.offer import Offer
from roostd.sessions.policy import Policy, split_globs
from roostd.sessions.resources import Resources
from roostd.sessions.turns import Turns
from roostd.sessions.views import Outlook, View, view_of

# How long a list waits for a server that has never given one.
LIST_SECONDS = 20

# A caller knows when its own calls start and end.
_DEFAULT_EVENTS = kinds_named(None) - {ToolStart, ToolEnd}


class Client(NamedTuple):
    """Whom a session serves. With `only`, it has that one server and no other."""

    caller: Caller
    listener: Listener
    heritage: Heritage
    style: naming.Style | None = None
    only: str | None = None


class Session:
    """One client's view of its servers. It has none until `greet` says who that client is."""

    def __init__(
        self,
        session_id: str,
        request: StartSession,
        config: Config,
        client: Client,
        pool: Pool,
        bus: EventBus,
    ) -> None:
        self.id = session_id
        self.request = request
        self.config = config
        self.client = client
        self.agent = request.client
        self.hello = Hello()
        # Fixed for the session's life, or a change of settings would rename tools under a model.
        self.style = client.style or naming.STYLES[request.naming or config.settings.naming]
        self.leases: dict[str, Lease] = {}
        self.turns = Turns(session_id, self.emit)
        self.announcer = Announcer(self)
        self.has_ended = False
        self.on_change: Callable[[], None] = lambda: None
        self.on_end: Callable[[], None] = lambda: None
        self._pool = pool
        self._bus = bus
        self._wanted = _DEFAULT_EVENTS if request.events is None else kinds_named(request.events)
        self._wanted_kinds: tuple[Kind, ...] = ()
        self._outlooks: dict[str, Outlook] = {}
        self._views: dict[tuple[str, Kind], View] = {}
        self._offers: dict[Kind, Offer] = {}
        self._tools: Offer | None = None
        self._changed = asyncio.Event()

        self.emit(SessionStart(request.cwd), len(request.cwd))
        self.emit(ExtensionRefreshed([]))
        self.announcer.announce_notes(config.notes)

    def greet(self, hello: Hello) -> None:
        """Takes a lease on each server. It starts none."""
        self.hello = hello
        self._bind(self.config, is_edit=False)

    def warm_up(self, wanted: tuple[Kind, ...]) -> None:
        """Sets about getting these lists from every server, and announces how that goes."""
        if not self._wanted_kinds:
            self.announcer.begin(warms_up=bool(wanted))
        self._wanted_kinds = wanted
        self._prepare()

    @property
    def tools(self) -> Offer:
        if self._tools is None:
            self._tools = self.offer(kinds.TOOLS)
        return self._tools

    def offer(self, kind: Kind) -> Offer:
        """What the session has now. It asks no server."""
        if kind not in self._offers:
            views = (self.view(name, kind) for name in self.leases)
            sources = {name: lease.launch.entry.source for name, lease in self.leases.items()}
            self._offers[kind] = Offer(filter(None, views), sources)
        return self._offers[kind]

    async def current(self, kind: Kind, among: Iterable[str] | None = None) -> Offer:
        """The offer, once the lists that are missing, changed or expired have been fetched.

        Tools are the exception: only warm-up or a call starts a server for them.
        """
        leases = [self.lease(name) for name in (self.leases if among is None else among)]
        leases = [lease for lease in leases if kind == kinds.TOOLS or self.may_use(lease.name)]
        behind = [lease.catch_up(kind) for lease in leases if lease.is_behind(kind)]
        if kind != kinds.TOOLS:
            for lease in leases:
                lease.want(kind)
            behind.append(self.until(lambda: not any(e.awaits(kind) for e in leases), LIST_SECONDS))
        if behind:
            await asyncio.gather(*behind)
        return self.offer(kind)

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> None:
        """Waits for the servers to bring a condition about, or for the time to be up."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not (self.has_ended or condition()):
                    await self._changed.wait()

    def view(self, name: str, kind: Kind) -> View | None:
        """None until that server's list is known."""
        lease = self.leases[name]
        if not (lease.catalog and (listing := lease.catalog.of(kind))):
            return None
        view = self._views.get((name, kind))
        if view is None or view.listing is not listing:
            view = view_of(listing, lease.launch, name, self._outlooks[name])
            self._views[name, kind] = view
        return view

    def resources(self) -> Resources:
        links = {
            name: lease.server.links if lease.server else ()
            for name, lease in self.leases.items()
            if lease.offers(kinds.RESOURCES) and self.may_use(name)
        }
        return Resources(self.offer(kinds.RESOURCES), self.offer(kinds.TEMPLATES), links)

    def era_of(self, name: str) -> Era | None:
        introduction = self.leases[name].introduction if name in self.leases else None
        return introduction.era if introduction else None

    def policy(self, name: str) -> Policy:
        return self._outlooks[name].policy

    def may_use(self, name: str) -> bool:
        """False if a rule or filter shuts out that whole server."""
        verdict = self.policy(name).judge_server(name)
        return verdict is None or verdict.needs_approval

    def instructions(self) -> dict[str, str]:
        """What each server says about how to use it."""
        known = ((name, lease.introduction) for name, lease in self.leases.items())
        return {
            name: introduction.instructions
            for name, introduction in known
            if introduction and introduction.instructions
            if self.may_use(name) or ((view := self.view(name, kinds.TOOLS)) and view.listed)
        }

    def notes(self) -> list[str]:
        return self.config.notes + [note for view in self.tools.views for note in view.notes]

    def lease(self, name: str) -> Lease:
        if self.has_ended:
            raise RoostError(Code.CANCELLED, "The request was cancelled: its session has ended.")
        if name not in self.leases:
            raise self.unknown(name)
        return self.leases[name]

    def unknown(self, name: str) -> RoostError:
        """The error for a name that is none of its servers', with the likely cause."""
        hint = self.config.hint_for(lambda names: name in names)
        hint = f" {hint}" if hint else did_you_mean(name, self.config.names)
        hint = hint or " `roost status` lists the servers."
        return RoostError(Code.UNKNOWN_SERVER, f"Unknown server '{name}'.{hint}")

    def emit(self, event: BaseEvent, size: int = 0, own: BaseEvent | None = None) -> None:
        """`own` is the fuller version, which only this session's client gets."""
        event.session_id = self.id
        self._bus.publish(
            event, self.client.listener if type(event) in self._wanted else None, size, own
        )

    def tell(self, event: BaseEvent) -> None:
        """Sends an event to this session's client and nobody else."""
        event.session_id = self.id
        self._bus.tell(self.client.listener, event)

    def reload(self, *, only_edits: bool = False) -> None:
        """Reads the config again. A server whose launch is the same keeps running."""
        before = dict(self.leases)
        self._bind(self.config.read_again(only_edits=only_edits), is_edit=True)
        self.announcer.announce_notes(self.notes())
        self._prepare()
        replaced = {name for name, _ in before.items() ^ self.leases.items()}
        for name in sorted(replaced) or [""]:  # New rules alone may change the lists.
            self._server_changed(name)

    def end(self, reason: str) -> None:
        self.has_ended = True
        self.on_end()
        self.announcer.end()
        self.turns.end_all()
        leases, self.leases = self.leases, {}
        for lease in leases.values():
            lease.release()
        self._views.clear()
        self._forget_offers()
        self.emit(SessionEnd(reason))

    def _bind(self, config: Config, *, is_edit: bool) -> None:
        request, only = self.request, self.client.only
        policy = Policy(
            base=None if request.tools is None else split_globs(request.tools),
            include=split_globs(request.include_tools),
            exclude=split_globs(request.exclude_tools),
            deny=config.deny,
            ask=config.ask,
        )
        names, old = tuple(config.servers), self.leases
        self.config, self.leases, self._views = config, {}, {}
        self._outlooks = {
            name: Outlook(names, self.style, policy.for_entry(launch.entry.keys, only))
            for name, launch in config.servers.items()
        }
        for name, launch in config.servers.items():
            is_same = name in old and old[name].renew(launch, config, self.hello)
            self.leases[name] = old.pop(name) if is_same else self._lease(launch)
        for lease in old.values():
            lease.release(is_outdated=is_edit)
        self._forget_offers()

    def _lease(self, launch: Launch) -> Lease:
        holder = Holder(
            ONE_SHOT if self.request.one_shot else self.id,
            self.id,
            self.hello,
            self.client.heritage,
            self.client.caller,
            self._server_changed,
        )
        return self._pool.lease(launch, self.config, holder)

    def _prepare(self) -> None:
        """An edit to one entry is no reason to revive another entry's dead server."""
        for name, lease in self.leases.items():
            if self._wanted_kinds and not lease.wanted_kinds:
                lease.prepare(self._wanted_kinds if self.may_use(name) else (kinds.TOOLS,))

    def _server_changed(self, name: str) -> None:
        self._forget_offers()
        self.announcer.server_changed(name)
        self.on_change()

    def _forget_offers(self) -> None:
        self._offers.clear()
        self._tools = None
        self._changed.set()
        self._changed.clear()
