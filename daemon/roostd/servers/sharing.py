"""Decides which sessions share which servers of one entry in one project, and how long each lives.

Sessions read their lists from the spare, a server that nobody has claimed. A session's first call
claims a server for it alone, unless that server is one that sessions may share.
docs/sharing.md has the rules as users see them.
"""

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from typing import Protocol

from roost_protocol.records import Role
from roostd.config.loader import Config
from roostd.host.spawner import Spawner
from roostd.mcp.call import Call, Step
from roostd.mcp.catalog import Catalog
from roostd.servers.audience import Audience
from roostd.servers.cache import Cache, Shelf
from roostd.servers.lease import ONE_SHOT, Lease
from roostd.servers.lull import Lull
from roostd.servers.output import Output
from roostd.servers.server import Server
from roostd.servers.states import State
from roostd.servers.terms import Terms


class Landlord(Protocol):
    """What the sharing of one entry needs of the whole pool."""

    spawner: Spawner
    cache: Cache
    is_closed: bool
    lull: Lull

    def discard(self, sharing: Sharing) -> None: ...

    def run_began(self, server: Server) -> None: ...

    async def make_room(self, server: Server) -> bool: ...

    def advice_on_rivals(self, server: Server) -> str: ...

    def queue_for(self, lease: Lease, server: Server) -> Callable[[Call, Step], None] | None: ...


class Sharing:
    """Lends one entry's servers to leases. After any change, `review` puts things right.

    A lease that has claimed nothing is *seated* at the server whose lists it reads. A server is
    *watched* while a lease that is in use has claimed it or is seated at it.
    """

    def __init__(self, pool: Landlord, key: tuple[str, str | None]) -> None:
        self.key = key
        self.name, self.project = key
        self.spawner = pool.spawner
        self.queue_for, self.run_began = pool.queue_for, pool.run_began
        self.make_room, self.advice_on_rivals = pool.make_room, pool.advice_on_rivals
        self.leases: dict[Lease, None] = {}
        self.servers: dict[Server, Terms] = {}
        self._pool = pool
        self._loop = asyncio.get_running_loop()
        self._shelf = Shelf(pool.cache)
        self._timer: asyncio.Handle | None = None
        self._have_servers_changed = False  # Since the leases were last seated.
        # Its servers were stopped on purpose, so no spare is kept until someone asks for one.
        self._is_resting = False

    # What leases ask for.

    def add(self, lease: Lease) -> None:
        self.leases[lease] = None
        self._seat(lease, self.servers.values())

    def welcome(self, lease: Lease) -> None:
        """A session begins to use the entry, and must not get code or a folder that is gone."""
        self._is_resting = False
        for server, terms in self.servers.items():
            if terms.may_be_replaced and server.fingerprint != server.launch.fingerprint():
                terms.is_stale = self._have_servers_changed = True
            elif terms.suits(lease):
                terms.renew(lease)
        if lease.server and not self.servers[lease.server].is_free:
            self._have_servers_changed = True
            lease.look_at(None)
            lease.take_catalog(None)
        if lease.catalog is None:
            # Only an agent, or the user of a lazy server, gets lists from before this daemon.
            uses_cache = lease.is_lazy or lease.config.is_agent
            if found := self._shelf.find(lease.launch, lease.subject, uses_cache=uses_cache):
                lease.take_catalog(found.catalog, is_confirmed=found.is_confirmed)

    def provide(self, lease: Lease) -> None:
        """A lease wants lists. Unless that takes a server, one review serves all who come now."""
        if self._have_servers_changed or self._needs_start(lease):
            self.review()
        else:
            self._review_soon()

    def renew(self, lease: Lease) -> None:
        if lease.server and (lease.has_claimed or self._is_suited(lease)):
            self.servers[lease.server].renew(lease)
        self._review_soon()

    def fallback(self, lease: Lease) -> Catalog | None:
        return self._pool.cache.nearest(lease.launch, lease.subject[1])

    def start_spare(self, lease: Lease) -> None:
        self._create(lease).start()
        self._seat_leases()

    def candidates(self, lease: Lease) -> list[Server]:
        """The servers that a lease could claim, best first."""
        free = [terms for terms in self.servers.values() if terms.suits(lease)]
        return [terms.server for terms in sorted(free, key=Terms.preference, reverse=True)]

    def claim(self, lease: Lease, wanted: Server | None) -> Server:
        self._is_resting = False
        server = wanted or self._choose(lease)
        self.servers[server].admit(lease)
        self._have_servers_changed = True
        lease.look_at(server)
        server.start()
        self._seat_leases()
        self._review_soon()
        return server

    def release(self, lease: Lease, *, is_outdated: bool) -> None:
        del self.leases[lease]
        if server := lease.server:
            terms = self.servers[server]
            if lease.has_claimed:
                server.dismiss(lease)
            if lease.is_used and terms.suits(lease):
                terms.renew(lease)
            terms.lingers &= not is_outdated
            if self._deserves_successor(terms, lease):
                self.start_spare(lease)
        if server and lease.is_used and not self._is_watched(server):
            self.review()  # A replacement waits only for a server that has been told to stop.
        else:
            self._review_soon()

    def copies(self) -> list[Server]:
        return [server for server in self.servers if server.state is not State.RETIRED]

    def role_of(self, server: Server) -> Role:
        terms = self.servers[server]
        return "shared" if terms.is_shared else "claimed" if terms.owner else "spare"

    def sessions_of(self, server: Server) -> list[str]:
        relying = (lease for lease in self.leases if lease.server is server and lease.is_used)
        return [lease.holder.session_id for lease in relying]

    # What servers ask for.

    def server_changed(self, server: Server) -> None:
        if (terms := self.servers.get(server)) is None:
            return
        self._shelve(terms)
        leases = [lease for lease in self.leases if lease.server is server]
        if terms.owner and len(server.audience.users) > 1:
            for lease in leases:  # It was stateless, and has come back as another server.
                if lease.holder.id != terms.owner:
                    lease.give_back()
        for lease in leases:
            if lease.has_claimed or terms.can_show(lease):
                lease.look_at(server, is_guest=lease.is_guest)
        self._have_servers_changed = True
        self._review_soon()

    async def clear_way(self, server: Server) -> None:
        await self._pool.lull.wait(unless=lambda: self._is_awaited(server))
        # A session's call does not wait for the end of another session's server.
        is_claimed = server in self.servers and self.servers[server].owner is not None
        for other, terms in list(self.servers.items()):
            if other is not server and not (is_claimed and terms.owner and terms.lingers):
                await other.wait_gone()

    # What the pool asks for.

    def is_in_use(self, server: Server) -> bool:
        terms = self.servers[server]
        is_watched = terms.is_shared_by_choice and self._is_watched(server)
        return bool(is_watched or server.audience.users or server.audience.calls)

    def stop(self, servers: Iterable[Server]) -> None:
        """They stay stopped until a call or a new session needs them."""
        self._is_resting = True
        for server in servers:
            server.stop()

    def reconsider(self, read_again: Callable[[Config], Config]) -> None:
        """Stops the lingering servers that their last user's config would no longer start."""
        watched = self._watched()
        for server, terms in self.servers.items():
            if server not in watched:
                terms.follow_config(read_again(terms.config))
        self.review()

    def review(self) -> None:
        """Acts on the situation now, and sets the timer for when to look again."""
        self._pool.lull.look_again()
        self._seat_leases()
        if not self._is_resting and not self._pool.is_closed:
            self._provide_spares()
        watched = self._watched()
        self._trim_spares()
        due = min(
            (self._tend(each, each in watched) for each in list(self.servers)), default=math.inf
        )
        self._seat_leases()
        if self._timer:
            self._timer.cancel()
        self._timer = None
        if due < math.inf:
            self._timer = self._loop.call_later(max(due - time.monotonic(), 0), self.review)
        elif not self.leases and not self.servers:
            self._pool.discard(self)

    # The steps of a review.

    def _review_soon(self) -> None:
        """Not at once: a server may be in the middle of a change, and a review may stop it."""
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_soon(self.review)

    def _seat_leases(self) -> None:
        if self._have_servers_changed:
            self._have_servers_changed = False
            free = [terms for terms in self.servers.values() if terms.is_free]
            for lease in self.leases:
                if not lease.has_claimed:
                    self._seat(lease, free)

    def _seat(self, lease: Lease, among: Iterable[Terms]) -> None:
        """At the server that it would claim, or else at one that has the lists that it wants."""
        showable = [each for each in among if each.can_show(lease)]
        best = max(showable, key=lambda each: (each.suits(lease), each.preference()), default=None)
        lease.look_at(best.server if best else None, is_guest=bool(best and not best.suits(lease)))

    def _provide_spares(self) -> None:
        """Starts a server for each lease that needs one, and a spare for the next call to claim."""
        for lease in [lease for lease in reversed(self.leases) if _wants_server(lease)]:
            share = lease.launch.entry.keys.share
            if share == "session":
                lease.claim()
            elif lease.server is None and (share != "auto" or _lacks_lists(lease)):
                self.start_spare(lease)
            elif lease.server and lease.server.state is State.IDLE:
                lease.server.start()
        if unserved := self._lease_without_spare():
            self.start_spare(unserved)

    def _needs_start(self, lease: Lease) -> bool:
        """False if `_provide_spares` would surely start nothing for that lease."""
        if not _wants_server(lease):
            return False
        is_for_itself = lease.launch.entry.keys.share == "session"
        if is_for_itself or lease.server is None or lease.server.state is State.IDLE:
            return True
        return not self._is_suited(lease) and self._lease_without_spare() is not None

    def _lease_without_spare(self) -> Lease | None:
        """The newest lease that waits, unless one that waits has a spare which it could claim."""
        newest = None
        for lease in self.leases:
            if _wants_server(lease) and lease.holder.id != ONE_SHOT:
                if self._is_suited(lease):
                    return None
                newest = lease
        return newest

    def _is_awaited(self, server: Server) -> bool:
        """Only an agent with cached lists can do without its server for now."""
        return bool(server.audience.users) or any(
            lease.missing_kinds or not lease.config.is_agent
            for lease in self.leases
            if lease.server is server and lease.is_used
        )

    def _is_suited(self, lease: Lease) -> bool:
        return bool(lease.server and self.servers[lease.server].suits(lease))

    def _trim_spares(self) -> None:
        """Keeps the newest spare that suits a session. Others go once they are not needed."""
        spares = [server for server, terms in self.servers.items() if terms.is_spare]
        if len(spares) < 2:
            return
        waiting = [lease for lease in self.leases if lease.is_used and not lease.has_claimed]
        suited = [lease for lease in waiting if self._is_suited(lease)]
        lasting = {lease.server for lease in suited if lease.holder.id != ONE_SHOT}
        needed = {lease.server for lease in waiting if _lacks_lists(lease)}
        needed |= {lease.server for lease in suited if lease.holder.id == ONE_SHOT}
        kept = max(reversed(spares), key=lasting.__contains__)
        for server in spares:
            if server is not kept and server not in needed:
                server.stop(for_good=True)

    def _is_watched(self, server: Server) -> bool:
        return any(lease.server is server and lease.is_used for lease in self.leases)

    def _watched(self) -> set[Server | None]:
        return {lease.server for lease in self.leases if lease.is_used}

    def _tend(self, server: Server, is_watched: bool) -> float:
        """Forgets, retries or stops a server, if that is due. Returns when to look at it again."""
        if server.state is State.RETIRED:
            self._forget_if_gone(server)
            return math.inf
        if is_watched and server.state is State.BACKING_OFF:
            if pause := server.backoff.seconds_to_retry():
                return time.monotonic() + pause
            server.start()
        if server.launch.entry.keys.lifecycle == "lazy" and any(
            lease.server is server and lease.missing_kinds for lease in self.leases
        ):
            return math.inf  # Stopped now, it would only be started again for that list.
        is_newest = server is next(reversed(self.servers))
        moment = self.servers[server].stop_time(is_watched=is_watched, is_newest=is_newest)
        if moment > time.monotonic():
            return moment
        if server.audience.calls:
            server.when_idle(self._review_soon)
            return math.inf
        server.stop(for_good=not is_watched)
        self._forget_if_gone(server)
        return math.inf

    def _forget_if_gone(self, server: Server) -> None:
        """A retired server stays while its process exits, so that a new run can wait for that."""
        if server.state is State.RETIRED and not server.is_stopping and not server.audience.users:
            del self.servers[server]
            for other, terms in self.servers.items():
                if server in terms.rivals and other.has_failed_to_start:
                    other.restart()  # What held the lock has let go of it.

    def _deserves_successor(self, terms: Terms, last: Lease) -> bool:
        """After the last session's own server, a spare lingers, so that the next starts warm."""
        keys = last.launch.entry.keys
        return (
            terms.owner == last.holder.session_id
            and terms.lingers
            and terms.server.state is State.CONNECTED
            and keys.share == "auto"
            and not self._pool.is_closed
            and (keys.lifecycle == "keep-alive" or (keys.lifecycle == "eager" and terms.linger > 0))
            and not any(each.is_spare for each in self.servers.values())
            and not any(each.is_used and each.holder.id != ONE_SHOT for each in self.leases)
        )

    def _choose(self, lease: Lease) -> Server:
        """A server with that lease's roots, or a new one."""
        candidates = self.candidates(lease)
        for server in candidates:
            if server.audience.roots.fit(lease.roots):
                return server
        for server in candidates:
            if self.servers[server].is_left_over:  # It would keep a useful spare from starting.
                server.stop(for_good=True)
        return self._create(lease)

    def _create(self, lease: Lease) -> Server:
        launch = lease.launch
        output = Output(launch)
        server = Server(launch, lease.hello, lease.holder.heritage, Audience(lease), output, self)
        self.servers[server] = Terms(server, lease)
        self._have_servers_changed = True
        if self._pool.is_closed:
            server.stop(for_good=True)
        return server

    def _shelve(self, terms: Terms) -> None:
        """Shares a catalog, and caches it, unless a session's own calls may have shaped it."""
        server = terms.server
        if server.has_failed_to_start:
            self._shelf.doubt(server.launch)
        elif server.catalog and terms.has_public_catalog():
            for subject in terms.subjects():
                self._shelf.put(server.launch, subject, server.catalog, server.fingerprint)


def _wants_server(lease: Lease) -> bool:
    """Whether a server should run for a lease that has made no call yet."""
    if lease.has_claimed or not lease.wanted_kinds:
        return False
    return not lease.is_lazy or bool(lease.missing_kinds)


def _lacks_lists(lease: Lease) -> bool:
    return bool(lease.missing_kinds) or not lease.is_confirmed
