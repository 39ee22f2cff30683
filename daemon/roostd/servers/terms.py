"""The terms on which the pool keeps a server: whom it suits, who owns it, and when it stops."""

import math
import time
import weakref

from roostd.config.loader import Config
from roostd.mcp import eras, wire
from roostd.mcp.catalog import Catalog
from roostd.servers.cache import Subject
from roostd.servers.lease import ONE_SHOT, Lease
from roostd.servers.server import Server
from roostd.servers.states import State


class Terms:
    """One server's standing in the pool, which begins as that of the lease it was started for."""

    def __init__(self, server: Server, lease: Lease) -> None:
        self.server = server
        self.subject = lease.subject
        self.config = lease.config
        self.lingers = True
        # Its code or its folder has been replaced since it started.
        self.is_stale = False
        self._starter = lease
        self._conditions = lease.conditions
        self._share = lease.launch.entry.keys.share
        self.is_shared_by_choice = lease.is_shared_by_choice
        self._is_known = lease.traits is not None
        self._claimant: str | None = None
        self._has_shown_catalog = False
        self._unused_since: float | None = None
        self._checked: tuple[Catalog | None, bool] = (None, False)
        # The copies that were in use when it last failed to start.
        self.rivals = weakref.WeakSet[Server]()

    @property
    def is_shared(self) -> bool:
        """Whether sessions use it without a claim."""
        if self._share != "auto":
            return self.is_shared_by_choice
        return (
            self._is_known
            or self._is_stateless
            or (self._is_modern and bool(self.server.launch.url))
        )

    @property
    def owner(self) -> str | None:
        return None if self.is_shared else self._claimant

    @property
    def is_free(self) -> bool:
        """Whether a session that does not have it yet could get it."""
        server = self.server
        is_gone = self.is_stale or server.audience.is_spoiled or server.state is State.RETIRED
        return not is_gone and self.owner in (None, ONE_SHOT)

    @property
    def is_spare(self) -> bool:
        is_unused = self._claimant is None and not self.is_stale
        return is_unused and self._share == "auto" and self.server.is_running

    @property
    def is_left_over(self) -> bool:
        """Whether it is a spare that the session it was started for will never claim."""
        return self.is_spare and (self._starter.has_ended or self._starter.has_claimed)

    @property
    def may_be_replaced(self) -> bool:
        """A second copy of a server that is shared by choice could fail on the first one's lock."""
        is_held = self.is_shared_by_choice and bool(self.server.audience.users)
        return self.is_free and self.server.is_running and not is_held

    @property
    def linger(self) -> float:
        own = self.server.launch.entry.keys.linger_seconds
        return self.config.settings.linger_seconds if own is None else own

    def subjects(self) -> list[Subject]:
        """An agent whose `server/discover` is refused comes back with `initialize`."""
        identity, hello = self.subject
        introduction = self.server.introduction  # Not the catalog: the agent is back before that.
        if hello and hello.is_modern and introduction and not introduction.era.is_modern:
            version = None if self._is_known and not hello.declared() else eras.LEGACY_VERSIONS[0]
            return [self.subject, (identity, hello._replace(version=version))]
        return [self.subject]

    def suits(self, lease: Lease) -> bool:
        """Whether it runs as that session's client would have launched it."""
        return self._offers_subject(lease) and self._conditions == lease.conditions

    def can_show(self, lease: Lease) -> bool:
        """Whether its lists are those of the session's own server. Its failures need not be."""
        if not self._offers_subject(lease):
            return False
        is_alike = self._conditions == lease.conditions
        if self._has_private_catalog():
            audience = self.server.audience
            return is_alike and (audience.starter is lease or audience.roots.fit(lease.roots))
        return is_alike or (self.server.is_running and self.server.error is None)

    def preference(self) -> tuple[bool, ...]:
        """Of the servers that suit a lease, it gets the one for which this is greatest."""
        server = self.server
        return self._claimant is not None, server.state is State.CONNECTED, server.is_running

    def has_public_catalog(self) -> bool:
        """Once a session has used a server of its own, the lists may tell of what it did."""
        was_shown, self._has_shown_catalog = self._has_shown_catalog, True
        is_unused = self.owner is None or not was_shown
        return is_unused and not self.is_stale and not self._has_private_catalog()

    def admit(self, lease: Lease) -> None:
        self._claimant = self._claimant or lease.holder.id
        self.renew(lease)
        self.server.audience.join(lease, is_private=not self.is_shared)

    def renew(self, lease: Lease) -> None:
        """The latest user's settings govern. Those that define the server are equal anyway."""
        self.config, self.lingers = lease.config, True
        self._unused_since = None
        self.server.adopt(lease.launch)

    def follow_config(self, config: Config) -> None:
        self.config = config
        launch = config.servers.get(self.server.name)
        if launch and launch.can_start and launch.identity == self.server.launch.identity:
            self.server.adopt(launch)
        else:
            self.lingers = False

    def stop_time(self, *, is_watched: bool, is_newest: bool) -> float:
        """When to stop it, on the monotonic clock. `is_watched`: a live session relies on it."""
        server, lifecycle = self.server, self.server.launch.entry.keys.lifecycle
        self._unused_since = None if is_watched else self._unused_since or time.monotonic()
        if not is_watched and not (
            self.lingers and self.is_free and server.state is not State.IDLE
        ):
            return 0
        if lifecycle == "lazy" and server.state is State.CONNECTED:
            return server.last_call + max(self.linger, 0.1)
        is_kept = lifecycle == "keep-alive" and server.is_running and is_newest
        if self._unused_since is None or is_kept:
            return math.inf
        return self._unused_since + self.linger

    def _has_private_catalog(self) -> bool:
        """Whether its catalog repeats one of its client's secrets or roots."""
        server, catalog = self.server, self.server.catalog
        if catalog is not self._checked[0]:
            text = bytes(wire.encode(catalog)).decode()
            has_roots = any(path in text for path in server.audience.roots.paths() if path[1:])
            scrubbed = server.launch.echoes.for_users(server.launch.secrets.scrub(text))
            self._checked = (catalog, has_roots or scrubbed != text)
        return self._checked[1]

    def _offers_subject(self, lease: Lease) -> bool:
        if not self.is_free or lease.subject[0] != self.subject[0]:
            return False
        if self.owner == ONE_SHOT:  # Commands keep one state, with or without a terminal.
            return lease.holder.id == ONE_SHOT
        return self._is_stateless or lease.subject in self.subjects()

    @property
    def _is_modern(self) -> bool:
        return self.server.catalog is not None and self.server.catalog.introduction.era.is_modern

    @property
    def _is_stateless(self) -> bool:
        """Whether it speaks only the modern era, in which each request says who sends it."""
        if not (self._is_modern and self.server.catalog):
            return False
        is_pinned = self.server.launch.entry.keys.protocol == "modern"
        return is_pinned or self.server.catalog.introduction.refusal is not None
