"""Decides who shares a server, and how long it lives."""

import asyncio
import time
from collections.abc import Callable, Hashable

from roostd.config.launch import Launch
from roostd.config.loader import Config
from roostd.host.spawner import Spawner
from roostd.servers import cache
from roostd.servers.server import Server


class Lease:
    """A session's hold on a server. Until it is `used`, it only looks and keeps nothing alive."""

    def __init__(
        self, slot: "Slot", launch: Launch, config: Config, on_change: Callable[[], None]
    ) -> None:
        self.slot = slot
        self.server = slot.server
        self.launch = launch
        self.config = config
        self.on_change = on_change
        self.is_used = False

    def use(self) -> None:
        if not self.is_used:
            self.is_used = True
            self.slot.users += 1
            self.slot.adopt(self)

    def prepare(self) -> None:
        """Sets about getting the server's tools: from the cache if it is lazy, else from it."""
        self.use()
        server = self.server
        if self.launch.entry.keys.lifecycle == "lazy":
            if server.catalog is None and not server.is_running:
                server.catalog = cache.load(self.launch)
                self.slot.announce()
            if server.catalog is not None:
                return
        server.start()

    def follow(self, on_line: Callable[[str], None]) -> None:
        self.server.output.followers[self] = on_line

    def release(self, *, is_outdated: bool = False) -> None:
        """An outdated server does not linger: its entry was changed or removed."""
        self.server.output.followers.pop(self, None)
        self.slot.release(self, is_outdated)


class Slot:
    """A server in the pool, with its holders and the one timer that decides its fate."""

    def __init__(self, pool: "Pool", key: Hashable, launch: Launch, config: Config) -> None:
        self.key = key
        self.config = config
        self.server = Server(launch, pool.spawner, self.announce)
        self.leases: set[Lease] = set()
        self.users = 0
        self.lingers = True
        self._pool = pool
        self._is_outdated = False
        self._unused_since = 0.0
        self._timer: asyncio.Handle | None = None

    def adopt(self, lease: Lease) -> None:
        """The latest user's settings govern; those that define the server are equal anyway."""
        self.config = lease.config
        self.server.launch = lease.launch
        self._is_outdated = False
        self.review()

    def announce(self) -> None:
        for lease in list(self.leases):
            lease.on_change()
        # Not at once: the server is in the middle of a change, and a review may stop it.
        self._clear_plans()
        self._timer = self._pool.loop.call_soon(self.review)

    def release(self, lease: Lease, is_outdated: bool) -> None:
        self.leases.discard(lease)
        if lease.is_used:
            self.users -= 1
            if not self.users:
                self._unused_since = time.monotonic()
                self.config, self.server.launch = lease.config, lease.launch
        self._is_outdated = is_outdated or (self._is_outdated and not lease.is_used)
        self.review()

    def retire(self) -> None:
        self._is_outdated = True
        self.review()

    def review(self) -> None:
        """Acts on the server's situation now, or sets the timer for when to."""
        server = self.server
        self._clear_plans()
        if server.is_retired:
            return
        keys = server.launch.entry.keys
        linger = keys.linger_seconds
        if linger is None:
            linger = self.config.settings.linger_seconds

        if server.state == "idle":
            # While its process exits the slot stays, so that a new run waits for that.
            if not self.leases and not server.is_stopping:
                self._pool.discard(self)
        elif not self.users and (self._is_outdated or not self.lingers):
            self._stop_at(0)
        elif self.users and server.wants_retry and not server.is_running:
            self._timer = self._pool.loop.call_later(
                server.backoff.seconds_to_retry(), server.start
            )
        elif keys.lifecycle == "lazy" and server.state == "connected":
            self._stop_at(server.last_call + max(linger, 0.1))
        elif not self.users and (keys.lifecycle != "keep-alive" or not server.is_running):
            self._stop_at(self._unused_since + linger)

    def _clear_plans(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self.server.on_last_call = None

    def _stop_at(self, moment: float) -> None:
        if (seconds := moment - time.monotonic()) > 0:
            self._timer = self._pool.loop.call_later(seconds, self.review)
        elif self.server.calls:
            self.server.on_last_call = self.review
        else:
            self.server.stop()


class Pool:
    def __init__(self, spawner: Spawner) -> None:
        self.loop = asyncio.get_running_loop()
        self.spawner = spawner
        self.slots: dict[Hashable, Slot] = {}
        self._is_closed = False

    def lease(
        self, launch: Launch, config: Config, session_id: str | None, on_change: Callable[[], None]
    ) -> Lease:
        """A `session_id` of None stands for all of the project's one-shot sessions."""
        share = launch.entry.keys.share
        project = None if share == "global" else config.locations.project
        owner = session_id if share == "session" else None
        key = (launch.identity, project, owner)
        slot = self.slots.get(key)
        if slot is None:
            slot = self.slots[key] = Slot(self, key, launch, config)
            slot.lingers = owner is None
            slot.server.is_retired = self._is_closed
        lease = Lease(slot, launch, config, on_change)
        slot.leases.add(lease)
        return lease

    def last_failure(self, launch: Launch) -> str | None:
        servers = (slot.server for slot in self.slots.values())
        return next((s.error for s in servers if s.launch.identity == launch.identity), None)

    def discard(self, slot: Slot) -> None:
        slot.server.is_retired = True
        del self.slots[slot.key]

    def retire_outdated(self) -> None:
        """Stops the lingering servers that their last user's config would no longer start."""
        current: dict[Config, Config] = {}
        for slot in [slot for slot in self.slots.values() if not slot.users]:
            old = slot.config
            if old not in current:
                current[old] = old.read_again() if old.files.have_changed() else old
            slot.config = current[old]
            configured = slot.config.servers.get(slot.server.name)
            launch = configured
            if launch and launch.identity == slot.server.launch.identity:
                slot.server.launch = launch
                slot.review()
            else:
                slot.retire()

    async def close(self) -> None:
        self._is_closed = True
        servers = [slot.server for slot in self.slots.values()]
        for server in servers:
            server.is_retired = True
            server.stop()
        await asyncio.gather(*(server.wait_gone() for server in servers))
