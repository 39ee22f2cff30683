"""A session: one client's config, its holds on servers, and its turns."""

import asyncio
import functools
import itertools

from roost_protocol import limits
from roost_protocol.errors import Code, RoostError
from roost_protocol.events import (
    BaseEvent,
    ExtensionRefreshed,
    ServerLog,
    SessionEnd,
    SessionStart,
    ToolEnd,
    ToolStart,
    TurnEnd,
    TurnStart,
)
from roost_protocol.methods.sessions import StartSession
from roost_protocol.text import did_you_mean
from roostd.config.loader import NOT_TRUSTED, Config
from roostd.events import EventBus, Listener, kinds_named
from roostd.servers.pool import Pool
from roostd.sessions import naming
from roostd.sessions.announcer import Announcer
from roostd.sessions.approvals import Approvals
from roostd.sessions.deadlines import Deadlines
from roostd.sessions.member import Member
from roostd.sessions.policy import Policy, split_globs
from roostd.sessions.toolset import Toolset

# A caller knows when its own calls start and end.
_DEFAULT_EVENTS = kinds_named(None) - {ToolStart, ToolEnd}


class Session:
    def __init__(
        self,
        session_id: str,
        request: StartSession,
        config: Config,
        style: naming.Style | None,
        pool: Pool,
        bus: EventBus,
        owner: Listener,
    ) -> None:
        self.id = session_id
        self.config = config
        # Fixed for the session's life, or a change of settings would rename tools under a model.
        self.style = style or naming.STYLES[request.naming or config.settings.naming]
        self.members: dict[str, Member] = {}
        self.turns: dict[str, Toolset] = {}
        self.deadlines = Deadlines()
        self.approvals = Approvals(session_id, self.tell, can_ask=request.approvals)
        self.announcer = Announcer(self)
        self.has_ended = False
        self._request = request
        self._pool = pool
        self._bus = bus
        self._owner = owner
        self._wanted = _DEFAULT_EVENTS if request.events is None else kinds_named(request.events)
        self._followed: set[str] = set()
        self._tools: Toolset | None = None
        self._turn_ids = itertools.count(1)

        self.emit(SessionStart(request.cwd), len(request.cwd))
        self.emit(ExtensionRefreshed([]))
        self._bind(config)
        self.announcer.begin(warms_up=request.warm_up != "none")
        self._prepare()

    @property
    def tools(self) -> Toolset:
        if self._tools is None:
            self._tools = Toolset(self.members.values())
        return self._tools

    async def current_tools(self) -> Toolset:
        """First lets the servers catch up that have announced a change, or whose list expired."""
        relisters = (m.lease.server.relister for m in self.members.values() if m.lease)
        if behind := [each.catch_up() for each in relisters if each and each.is_behind]:
            await asyncio.gather(*behind)
        return self.tools

    def notes(self) -> list[str]:
        return self.config.notes + [note for view in self.tools.views for note in view.notes]

    def member(self, name: str) -> Member:
        if self.has_ended:
            raise RoostError(Code.CANCELLED, "The request was cancelled: its session has ended.")
        if name not in self.members:
            hint = did_you_mean(name, self.members) or " `roost status` lists the servers."
            if name in self.config.untrusted_servers:
                hint = f" It is skipped: {NOT_TRUSTED}"
            raise RoostError(Code.UNKNOWN_SERVER, f"Unknown server '{name}'.{hint}")
        return self.members[name]

    def emit(self, event: BaseEvent, size: int = 0) -> None:
        event.session_id = self.id
        self._bus.publish(event, self._owner if type(event) in self._wanted else None, size)

    def tell(self, event: BaseEvent) -> None:
        """Sends an event to this session's client and nobody else."""
        event.session_id = self.id
        self._bus.tell(self._owner, event)

    def follow(self, name: str) -> None:
        """Sends the server's output to the client from now on, also after its entry changes."""
        self._followed.add(name)
        if (member := self.members.get(name)) and member.lease:
            member.lease.follow(lambda line: self.tell(ServerLog(name, line)))

    def start_turn(self, tools: Toolset) -> str:
        if len(self.turns) >= limits.OPEN_TURNS:
            message = f"A session may have {limits.OPEN_TURNS} open turns. End one with turn.end."
            raise RoostError(Code.LIMIT, message)
        turn_id = f"{self.id}-t{next(self._turn_ids)}"
        self.turns[turn_id] = tools
        self.emit(TurnStart(turn_id, tools.count))
        return turn_id

    def turn(self, turn_id: str) -> Toolset:
        if turn_id not in self.turns:
            message = f"No open turn '{turn_id}' in this session. Begin one with turn.start."
            raise RoostError(Code.UNKNOWN_TURN, message)
        return self.turns[turn_id]

    def end_turn(self, turn_id: str) -> None:
        self.turn(turn_id)
        del self.turns[turn_id]
        self.emit(TurnEnd(turn_id))

    def reload(self) -> None:
        """Servers whose entries did not change get their new lease before they lose the old."""
        old_members = self.members
        self._bind(self.config.read_again())
        self.announcer.announce_notes(self.notes())
        for name, old in old_members.items():
            new = self.members.get(name)
            is_same = bool(new and new.lease and old.lease and new.lease.slot is old.lease.slot)
            if old.lease and old.lease.is_used and is_same:
                self.members[name].require_lease().use()
            if old.lease:
                old.lease.release(is_outdated=not is_same)
        self._prepare()
        for name in self._followed:
            self.follow(name)
        for member in self.members.values():
            self.announcer.server_changed(member)
        self.announcer.schedule()

    def end(self, reason: str) -> None:
        self.has_ended = True
        self.deadlines.cancel_all()
        self.approvals.cancel_all()
        self.announcer.warm.set()
        for turn_id in list(self.turns):
            self.end_turn(turn_id)
        members, self.members, self._tools = self.members, {}, None
        for member in members.values():
            if member.lease:
                member.lease.release()
        self.emit(SessionEnd(reason))

    def _bind(self, config: Config) -> None:
        request = self._request
        policy = Policy(
            base=None if request.tools is None else split_globs(request.tools),
            include=split_globs(request.include_tools),
            exclude=split_globs(request.exclude_tools),
            deny=config.deny,
            ask=config.ask,
        )
        holder = None if request.one_shot else self.id
        all_servers = tuple(config.servers)
        self.config, self.members, self._tools = config, {}, None
        for name, configured in config.servers.items():
            on_change = functools.partial(self._server_changed, name)
            launch = configured if configured.can_start else None
            lease = self._pool.lease(launch, config, holder, on_change) if launch else None
            self.members[name] = Member(configured, lease, all_servers, self.style, policy)

    def _prepare(self) -> None:
        """An edit to one entry is no reason to revive another entry's dead server."""
        if self._request.warm_up != "none":
            for member in self.members.values():
                if member.lease and not (member.lease.is_used and member.error):
                    member.lease.prepare()

    def _server_changed(self, name: str) -> None:
        self._tools = None
        if member := self.members.get(name):
            self.announcer.server_changed(member)
