"""A session's hold on one entry of its config: the server that it looks at, or has claimed."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, Protocol

from roost_protocol.codec import Members
from roost_protocol.errors import Code, RoostError
from roost_protocol.records import ServerState
from roostd.config.launch import Launch
from roostd.config.loader import Config
from roostd.host.heritage import Heritage
from roostd.mcp import kinds, wire
from roostd.mcp.call import Call, Caller, Step
from roostd.mcp.catalog import Catalog, Introduction
from roostd.mcp.eras import Hello
from roostd.mcp.kinds import Kind
from roostd.rpc import refusals
from roostd.servers import failures, known, states
from roostd.servers.audience import Audience
from roostd.servers.cache import Subject, catalog_key
from roostd.servers.queueing import Lobby
from roostd.servers.relisting import Relister
from roostd.servers.roots import PATIENCE_SECONDS
from roostd.servers.server import Server

# The id that all of a project's one-shot sessions hold servers under.
ONE_SHOT = "one-shot"


class Holder(NamedTuple):
    """A session, as the pool sees it. `on_change` gets the name of a server that has changed."""

    id: str
    session_id: str
    hello: Hello
    heritage: Heritage
    caller: Caller
    on_change: Callable[[str], None]


class Lender(Protocol):
    """What a lease needs of its entry's `Sharing`."""

    def provide(self, lease: Lease) -> None: ...

    def welcome(self, lease: Lease) -> None: ...

    def renew(self, lease: Lease) -> None: ...

    def start_spare(self, lease: Lease) -> None: ...

    def claim(self, lease: Lease, wanted: Server | None) -> Server: ...

    def candidates(self, lease: Lease) -> list[Server]: ...

    def release(self, lease: Lease, *, is_outdated: bool) -> None: ...

    def queue_for(self, lease: Lease, server: Server) -> Callable[[Call, Step], None] | None: ...

    def fallback(self, lease: Lease) -> Catalog | None: ...


class Lease:
    """Gives a session one entry's lists, and carries its calls to a server.

    At first it only looks, and keeps nothing alive. Once `used`, it reads its lists from a spare.
    Its first call claims a server. It has no lender if its entry is disabled or bad.
    """

    def __init__(self, launch: Launch, config: Config, holder: Holder, lender: Lender | None):
        self.name = launch.entry.name
        self.launch = launch
        self.config = config
        self.holder = holder
        self.lender = lender
        self.server: Server | None = None
        self.has_claimed = self.is_used = self.has_ended = False
        # It reads the lists of a server that was started for another kind of client.
        self.is_guest = False
        self.catalog: Catalog | None = None
        # False for a catalog from the cache that no running server has borne out yet.
        self.is_confirmed = False
        self.wanted_kinds: set[Kind] = set()
        self.roots: Members | None = None
        self._insisted_kinds: set[Kind] = set()
        self._lobby = Lobby()
        self._queue: Callable[[Call, Step], None] | None = None
        self._seen: object = None
        self._changed = asyncio.Event()

    @functools.cached_property
    def traits(self) -> known.Traits | None:
        return known.traits_of(self.launch.argv)

    @functools.cached_property
    def hello(self) -> Hello:
        """What its server is told. A shared one is not told what would set one client apart."""
        hello, share = self.holder.hello, self.launch.entry.keys.share
        if self.is_shared_by_choice:
            return Hello(hello.without("roots").capabilities)
        if share == "session" or not self.traits:
            return hello
        if self.traits.takes_roots and "roots" in hello.declared():
            return hello
        return Hello(version=hello.version if hello.is_modern else None)

    @functools.cached_property
    def subject(self) -> Subject:
        return catalog_key(self.launch), None if self.is_shared_by_choice else self.hello

    @functools.cached_property
    def conditions(self) -> Hashable:
        """Leases share a running server only if these are equal."""
        return self.launch.conditions, self.launch.url or self.holder.heritage

    @property
    def is_shared_by_choice(self) -> bool:
        return self.launch.entry.keys.share in ("project", "global")

    @property
    def is_lazy(self) -> bool:
        return self.launch.entry.keys.lifecycle == "lazy"

    @property
    def state(self) -> ServerState:
        if self.server:
            return states.PUBLIC[self.server.state]
        return "idle" if self.lender else "failed" if self.launch.problem else "disabled"

    @property
    def error(self) -> str | None:
        return self.server.error if self.server else self.launch.error

    @property
    def introduction(self) -> Introduction | None:
        """A server gives it before its lists, for which it may need the client's answers."""
        if self.server and self.server.introduction and not self.is_guest:
            return self.server.introduction
        return self.catalog.introduction if self.catalog else None

    @property
    def missing_kinds(self) -> list[Kind]:
        return [kind for kind in self.wanted_kinds if self._misses(kind)]

    # Its life.

    def use(self) -> None:
        """From now on it keeps its server alive."""
        if not self.is_used and self.lender:
            self.is_used = True
            self.lender.welcome(self)

    def renew(self, launch: Launch, config: Config, hello: Hello) -> bool:
        """Carries on under a new reading of the config. False if that is of another server."""
        if hello != self.holder.hello or not self._is_same_server(launch):
            return False
        self.launch, self.config = launch, config
        if self.lender and self.is_used:
            self.lender.renew(self)
            if self.server and self.has_claimed:
                self._queue = self.lender.queue_for(self, self.server)
        return True

    def release(self, *, is_outdated: bool = False) -> None:
        """An outdated server does not linger: its entry was changed or removed."""
        self.has_ended = True
        if self.lender:
            self.lender.release(self, is_outdated=is_outdated)
        self.server = self.lender = None
        self._changed.set()

    def require_lender(self) -> Lender:
        """Raises RoostError with the reason, if it can have no server."""
        if self.lender:
            return self.lender
        if self.has_ended:
            raise failures.unavailable(self.name, "its entry changed just now. Try again.")
        if self.launch.error:
            raise failures.unavailable(self.name, self.launch.error)
        raise failures.disabled(self.launch)

    def unavailable(self) -> RoostError:
        self.require_lender()
        return (
            self.server.unavailable()
            if self.server
            else failures.unavailable(self.name, "it was stopped.")
        )

    async def settled(self) -> None:
        """Waits until its server is no longer connecting."""
        while self.state == "connecting":
            await self._changed.wait()

    def _is_same_server(self, now: Launch) -> bool:
        was = self.launch
        if now is was:
            return True
        if not (was.can_start and now.can_start):
            return False
        # Not `conditions`: those change when a program is installed, which is no edit.
        if (was.identity, was.baseline) != (now.identity, now.baseline):
            return False
        # A new variable to inherit, such as another server's token, is not worth a server's state.
        return was.env.items() <= now.env.items() if self.has_claimed else was.env == now.env

    # Its lists.

    def offers(self, kind: Kind) -> bool:
        return self.catalog is not None and self.catalog.introduction.offers(kind)

    def prepare(self, wanted: Iterable[Kind]) -> None:
        """Sets about getting these lists, which may start a server or try it again."""
        if self.lender:
            self.wanted_kinds.update(wanted)
            self.use()
            self.lender.provide(self)
            self._pass_on_wishes()
            if self.server and not (self.is_lazy and self.catalog):
                self.server.start()

    def want(self, kind: Kind, *, insists: bool = False) -> None:
        """Has that list fetched. Only one who `insists` asks a server that does not offer it."""
        if insists:
            self._insisted_kinds.add(kind)
        if kind not in self.wanted_kinds or (insists and self._misses(kind)):
            self.prepare((kinds.TOOLS, kind))

    def awaits(self, kind: Kind) -> bool:
        """Whether that list is missing, and on its way."""
        return self._misses(kind) and self.state in ("connecting", "connected")

    def is_behind(self, kind: Kind) -> bool:
        """Whether it has that list, but the list has changed or expired since."""
        relister = self._relister(kind)
        return relister is not None and not self._misses(kind) and relister.is_behind

    async def catch_up(self, kind: Kind) -> None:
        if relister := self._relister(kind):
            await relister.catch_up()

    async def look_again(self, kind: Kind) -> None:
        """For a name that is not listed: its own server may have it, or have added it quietly."""
        if self.is_guest or (self.server is None and self.is_confirmed):
            self.require_lender().start_spare(self)
            await self.settled()
        await self.catch_up(kind)

    def fall_back(self) -> None:
        """Makes do with a cached catalog that was given to another client, or by older code."""
        if self.catalog is None and self.lender:
            self.take_catalog(self.lender.fallback(self))

    def _needs(self, kind: Kind) -> bool:
        return kind == kinds.TOOLS or kind in self._insisted_kinds or self.offers(kind)

    def _misses(self, kind: Kind) -> bool:
        return self.catalog is None or (self._needs(kind) and not self.catalog.of(kind))

    def _relister(self, kind: Kind) -> Relister | None:
        return self.server.relister(kind) if self.server and self._needs(kind) else None

    def _pass_on_wishes(self) -> None:
        for relister in filter(None, map(self._relister, self.wanted_kinds)):
            relister.want()

    # Its calls.

    def send(self, call: Call) -> None:
        """Passes a call to this session's own server, or to one that is safe to share."""
        if self.has_claimed and self.server and not self._lobby.calls:
            self.server.send(call, self, self._queue)
        elif "roots" in self.hello.declared():
            self._lobby.wait(call, lambda: self._claim_by_roots(call), self.send)
        else:
            self.claim().send(call, self, self._queue)

    def claim(self, wanted: Server | None = None) -> Server:
        lender = self.require_lender()
        if not (self.has_claimed and self.server):
            self.use()
            self.has_claimed = True
            self.server = lender.claim(self, wanted)
            self._queue = lender.queue_for(self, self.server)
        return self.server

    def give_back(self) -> None:
        """Leaves a shared server that no longer fits. The next call claims another."""
        if self.has_claimed and self.server:
            self.server.dismiss(self)
            self.has_claimed = False

    def roots_changed(self) -> None:
        """A server of its own is told. One that others use too is left, for one that fits."""
        self.roots = None
        if self.has_claimed and self.server and self.lender:
            if self.server.audience.users == [self]:
                self.server.audience.roots.doubt()
                self.server.tell(wire.ROOTS_CHANGED, {})
            elif "roots" in self.hello.declared():
                self.give_back()

    async def _claim_by_roots(self, call: Call) -> None:
        """A server that has been given roots is claimed only by a client with the same."""
        for server in self.require_lender().candidates(self):
            await server.settled()
            await server.audience.roots.settled()
            if server.audience.roots.were_asked_for and self.roots is None:
                with contextlib.suppress(RoostError, TimeoutError):
                    await asyncio.wait_for(self.ask(wire.LIST_ROOTS, {}, call), PATIENCE_SECONDS)
        self.claim()

    # What its lender tells it.

    def look_at(self, server: Server | None, *, is_guest: bool = False) -> None:
        """This is the lease's server now, or that server has changed."""
        self.server, self.is_guest = server, is_guest
        if server and server.catalog:
            self.catalog, self.is_confirmed = server.catalog, True
        self._pass_on_wishes()
        if (seen := (self.state, self.error, self.catalog, self.introduction)) != self._seen:
            self._seen = seen
            self._changed.set()
            self._changed.clear()
            self.holder.on_change(self.name)

    def take_catalog(self, catalog: Catalog | None, *, is_confirmed: bool = False) -> None:
        """Its lists are these until it has a server to read them from."""
        self.catalog, self.is_confirmed = catalog, is_confirmed
        self.look_at(self.server, is_guest=self.is_guest)

    # What its server says and asks.

    def notify(self, method: str, params: Members, call: Call | None) -> None:
        if not self.has_ended:
            self.holder.caller.hear(self.name, method, params, call)

    async def ask(self, method: str, params: Members, call: Call | None) -> Members:
        if method in wire.NEEDS and not self._may_ask_for(wire.NEEDS[method], call):
            raise refusals.no_such_method()
        try:
            if self.has_ended:
                raise RoostError(Code.INTERNAL_ERROR, "The client has gone.")
            answer = await self.holder.caller.consult(self.name, method, params, call)
        except RoostError:
            if method == wire.LIST_ROOTS and self.roots is not None:
                return self.roots
            raise
        if method == wire.LIST_ROOTS:
            self.roots = answer
        return answer

    def adopt(self, audience: Audience) -> bool:
        """Claims the spare that it is seated at, which has a question. False if it cannot."""
        server = self.server
        if self.has_claimed or server is None or server.audience is not audience:
            return False
        return self.claim(server) is server

    def _may_ask_for(self, capability: str, call: Call | None) -> bool:
        """A legacy server keeps roots for all its users, so it gets none unless told of them."""
        is_legacy = not (self.introduction and self.introduction.era.is_modern)
        if capability == "roots" and is_legacy and capability not in self.hello.declared():
            return False
        return capability in (call.hello if call else self.holder.hello).declared()
