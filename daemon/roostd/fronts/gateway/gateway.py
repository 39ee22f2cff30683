"""The front for agents: an MCP server, in both eras, and the caller of the agent's session.

What it offers is up to its stand-in: one_server.py for `roost mcp NAME`, else all_servers.py.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Hashable
from typing import Any

from msgspec import UNSET, Raw

from roost_protocol.codec import EMPTY_OBJECT, Failure, Members, RequestId, decode_message
from roost_protocol.errors import Code, RoostError
from roost_protocol.events import BaseEvent, Info, ServerStateChanged
from roost_protocol.methods.sessions import AttachGateway, SessionOptions, StartSession
from roostd.daemon import Daemon
from roostd.fronts.front import ClientChannel, Front
from roostd.fronts.gateway.all_servers import AllServers
from roostd.fronts.gateway.conversation import Asked, StandIn
from roostd.fronts.gateway.news import News
from roostd.fronts.gateway.one_server import OneServer
from roostd.fronts.gateway.questions import Questions
from roostd.mcp import eras, kinds, wire
from roostd.mcp.call import Call
from roostd.mcp.eras import Hello
from roostd.rpc import refusals
from roostd.rpc.peer import CANCELLED
from roostd.servers import failures
from roostd.sessions import naming
from roostd.sessions.session import Client

_EVENTS = ["Info", "ServerStateChanged"]
_FIRST_WITHOUT_IDS = "2025-11-25"  # From here on, an error need not name a request.


class Gateway(Front):
    """One agent's conversation with Roost, over any channel.

    Making one raises RoostError if the config cannot be read. `begin` follows at once.
    """

    def __init__(self, daemon: Daemon, channel: ClientChannel, request: AttachGateway) -> None:
        super().__init__(daemon, channel)
        if daemon.spawner.owns(channel.pid):
            raise RoostError(
                Code.CONFIG, "This is Roost's own gateway, launched by Roost. Disable its entry."
            )
        if request.server and request.search:
            raise RoostError(
                Code.INVALID_PARAMS, "--search is for all servers: leave out the name."
            )
        self.version = eras.MODERN_VERSIONS[0]
        self._replay = request.replay
        self._on_note: Callable[[Info], None] = lambda _note: None
        self._failures: dict[str, str] = {}
        self._has_greeted = False

        style = naming.GATEWAY._replace(is_flat=request.naming != "qualified")
        heritage = daemon.heritage_of(channel.pid)
        client = Client(
            self, self, heritage, naming.VERBATIM if request.server else style, request.server
        )
        options = {name: getattr(request, name) for name in SessionOptions.__struct_fields__}
        start = StartSession(**options, events=_EVENTS)
        self.session = daemon.start_session(start, client, is_agent=True)
        self._forwarder = daemon.forwarder_for(self.session)
        self.calls = self._forwarder.calls
        self._stand_in: StandIn = (
            OneServer(self, request.server) if request.server else AllServers(self, request.search)
        )
        self._is_verbatim = request.server is not None
        self._questions = Questions(self)
        self._news = News(self, self, self._stand_in)

    def begin(self, on_note: Callable[[Info], None]) -> None:
        """`on_note` gets what is for the user rather than the agent."""
        self._on_note = on_note
        for note in self.session.config.notes:
            self._pass_note(note)
        if name := self.session.client.only:
            self._report_unusable(name)
        for line in self._replay:
            with contextlib.suppress(RoostError):
                message = decode_message(line.encode())
                self._news.resume(message.id)
                key = message.id if message.method == wire.LISTEN else object()
                self.on_request(key, message.method or "", message.params, None)
        if self._replay:
            self._open(eras.of_version(self.version))
        self._replay = []

    def dispatch(self, key: Hashable, method: str, params: Raw) -> None:
        members = wire.members(params)
        meta = wire.members(members.pop("_meta")) if "_meta" in members else {}
        era = eras.of_request(meta) if meta else eras.LEGACY
        asked = Asked(key, method, members, meta, era)
        if method in era.lacks:
            return self._refuse_other_eras(asked)
        if method in (wire.INITIALIZE, wire.DISCOVER):
            return self._introduce(asked)
        if method == wire.PING:
            return self.reply(key, {})
        if not self._has_greeted or (era.is_modern and not self._questions.is_open):
            self._greet(asked, eras.MODERN_VERSIONS[0] if era.is_modern else None)
            self._open(era)
        if method in _OWN_METHODS and self._serve_own(asked):
            return None
        if "requestState" in members and self._questions.resume(asked):
            return None
        return self._stand_in.aim(self.new_call(asked))

    def new_call(self, asked: Asked) -> Call:
        kind = kinds.USED_BY.get(asked.method)
        name = wire.read_text(asked.params.get(kind.key)) if kind else ""
        hello, log_level = self.session.hello, self._news.log_level
        call = Call(self, asked.key, asked.method, name, asked.params, asked.meta, hello, log_level)
        if asked.era.is_modern:
            call.era, call.takes_rounds, call.hello = asked.era, True, self._hello_of(asked)
            call.log_level = wire.read(asked.meta.get(eras.LOG_LEVEL_KEY), str)
        return call

    def forward(self, call: Call) -> None:
        self.serving[call.id] = call
        self._forwarder.forward(call)

    def forward_own(self, call: Call) -> None:
        call.id = object()
        self._forwarder.forward(call)

    async def result_of(self, call: Call) -> Members:
        ended = asyncio.Event()
        call.on_end.append(lambda _: ended.set())
        self.forward_own(call)
        try:
            await ended.wait()
        finally:
            call.cancel()
        if call.error:
            raise call.error
        return call.result or {}

    def answer(self, asked: Asked, work: Callable[[], Awaitable[dict[str, Any]]]) -> None:
        async def dressed() -> object:
            return asked.era.dress(asked.method, await work())

        self.serve(asked.key, asked.method, dressed)

    # As the session's caller.

    def finish(self, call: Call) -> None:
        if self.serving.get(call.id) is not call:  # It is cancelled, parked or the gateway's own.
            return None
        try:
            result = self._stand_in.result_for(call)
        except RoostError as error:
            return self.refuse(call.id, error)
        return self.reply(call.id, call.era.dress(call.method, result))

    def hear(self, server: str, method: str, params: Members, call: Call | None) -> None:
        self._news.pass_on(server, method, params, call)

    async def consult(
        self, server: str, method: str, params: dict[str, Any], call: Call | None
    ) -> Members:
        if not self._is_verbatim and method not in Questions.METHODS:
            raise refusals.no_such_method()
        if not self._is_verbatim and method == wire.ELICIT:  # The user should know who asks.
            params = params | {"message": f"[{server}] {wire.read_text(params.get('message'))}"}
        return await self._questions.put(method, params, call)

    # As a front.

    def on_notification(self, method: str, params: Raw, within: int | None) -> None:
        if method == CANCELLED:
            self.cancel(wire.read_id(wire.members(params), "requestId"))
        elif method == wire.INITIALIZED:
            self._open(eras.LEGACY)
        elif method.startswith("notifications/"):
            for lease in self.session.leases.values():
                if method == wire.ROOTS_CHANGED:
                    lease.roots_changed()
                elif self._is_verbatim and lease.has_claimed and lease.server:
                    lease.server.tell(method, params)

    def refuse_unread(self, request_id: RequestId | None, error: RoostError) -> None:
        """MCP allows no null id, and its older revisions no error without one."""
        if request_id is not None:
            super().refuse_unread(request_id, error)
        elif self.version >= _FIRST_WITHOUT_IDS:
            self.send(Failure(UNSET, error.to_wire()))
        else:
            self._pass_note(error.message)

    def end_of_input(self) -> None:
        self._news.streams.end()
        super().end_of_input()

    def end_sessions(self, reason: str) -> None:
        self._questions.close()
        self.daemon.end_session(self.session, reason)

    def say_goodbye(self, reason: str) -> None:
        self._news.streams.end()
        super().say_goodbye(reason)
        self.channel.close()

    def send_event(self, event: BaseEvent, line: bytes) -> None:
        if isinstance(event, Info):
            self._pass_note(event.message)
        elif isinstance(event, ServerStateChanged) and event.state == "connected":
            self._failures.pop(event.name, None)
        elif isinstance(event, ServerStateChanged):
            self._report_failure(event.name, event.error)

    def _refuse_other_eras(self, asked: Asked) -> None:
        """A server of the agent's own era refuses the other's methods in its own words."""
        theirs = self.session.era_of(self.session.client.only or "")
        if theirs is not asked.era or asked.method == wire.INITIALIZE:
            raise refusals.no_such_method()
        self._stand_in.aim(self.new_call(asked))

    def _introduce(self, asked: Asked) -> None:
        asked.era = eras.MODERN if asked.method == wire.DISCOVER else eras.LEGACY
        wanted = wire.read(asked.params.get("protocolVersion"), str)
        version = wanted if wanted and wanted in asked.era.versions else asked.era.versions[0]
        if not (asked.era.is_modern and self._questions.is_open):
            self.version = version
            self._greet(asked, version)

        async def introduce() -> dict[str, Any]:
            introduction = await self._stand_in.introduce(asked, version)
            # An agent that tired of waiting for this has since opened with `initialize`.
            if asked.era.is_modern and self.version == version:
                self._open(asked.era)
            return introduction

        self.answer(asked, introduce)

    def _greet(self, asked: Asked, version: str | None) -> None:
        """Servers are told the agent's capabilities. Under `roost mcp NAME`, its name too."""
        modern = asked.era.is_modern
        said = asked.meta if modern else asked.params
        capabilities = said.get(eras.CAPABILITIES_KEY if modern else "capabilities")
        client = wire.read(said.get(eras.CLIENT_INFO_KEY if modern else "clientInfo"), dict)
        hello = Hello.of(wire.read(capabilities, dict), client, version)
        self.session.agent = str(wire.dig(client, "name") or "")[:100] or self.session.agent
        self._has_greeted = True
        self.session.greet(hello if self._is_verbatim else Hello(hello.capabilities))
        if asked.method != wire.DISCOVER or not self._stand_in.is_known_as_legacy():
            self.session.warm_up(kinds.KINDS)
        for name, lease in self.session.leases.items():
            self._report_failure(name, lease.error)

    def _open(self, era: eras.Era) -> None:
        """The agent is now ready for notifications and requests."""
        self._questions.open(era)
        self._news.open(era)

    def _hello_of(self, asked: Asked) -> Hello:
        """A modern agent declares its capabilities anew with each request."""
        spelt = bytes(asked.meta.get(eras.CAPABILITIES_KEY, EMPTY_OBJECT))
        return self.session.hello._replace(capabilities=spelt)

    def _serve_own(self, asked: Asked) -> bool:
        """Serves a request that need not reach a server. False if this one must, after all."""
        if kind := kinds.LISTED_BY.get(asked.method):
            self.serve(asked.key, asked.method, lambda: self._list(asked, kind))
            return True
        return self._news.serve(asked)

    async def _list(self, asked: Asked, kind: kinds.Kind) -> object:
        listed = await self._stand_in.list(asked, kind)
        if self.daemon.stop_requested.done():  # An agent would keep a list that was cut short.
            raise RoostError(Code.DAEMON_UNAVAILABLE, "The daemon is stopping. Try again.")
        if listed is None:
            self._stand_in.aim(self.new_call(asked))
            return None
        self._news.note_listed(kind)
        return asked.era.dress(asked.method, listed)

    def _report_unusable(self, name: str) -> None:
        """What the config alone tells is said at once: on a terminal, no handshake comes."""
        launch = self.session.config.servers.get(name)
        if launch is None:
            self._pass_note(self.session.unknown(name).message)
        elif launch.error:
            self._report_failure(name, launch.error)
        elif launch.entry.disabled:
            self._pass_note(failures.disabled(launch).message)

    def _report_failure(self, name: str, error: str | None) -> None:
        if error and self._failures.get(name) != error:  # Retries that fail alike are not news.
            self._failures[name] = error
            self._pass_note(failures.note(name, error))

    def _pass_note(self, note: str) -> None:
        if not self.daemon.stop_requested.done():
            self._on_note(Info(note[:8000]))


_OWN_METHODS = {*kinds.LISTED_BY, *News.METHODS}
