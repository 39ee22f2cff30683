"""Serves Streamable HTTP in both eras, on a private Unix socket.

`roost mcp --http` holds the TCP port and passes its connections on, so the port outlives a daemon.
"""

import asyncio
import contextlib
import logging
import os
import secrets
import time
from collections.abc import Callable, Hashable

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from roost_protocol import limits
from roost_protocol.codec import Message, RequestId, decode_message
from roost_protocol.errors import Code, RoostError
from roost_protocol.events import Info
from roost_protocol.methods.gateway import ServeGateway
from roost_protocol.methods.sessions import AttachGateway
from roostd.daemon import Daemon
from roostd.fronts.http import guards
from roostd.fronts.http.channel import HttpChannel
from roostd.fronts.http.guards import Rejection
from roostd.mcp import eras, wire
from roostd.rpc import refusals

_SESSION_HEADER = "Mcp-Session-Id"
_LAST_REPLIES_SECONDS = 1
_MALFORMED = (HttpProcessingError, web.RequestPayloadError, ConnectionError)

# aiohttp would log a malformed request, which may hold the token, and which anyone can send.
_log = logging.getLogger(__name__)
_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], _MALFORMED)))


class Site:
    """The sessions behind one URL. Raises RoostError if none could start with these options."""

    def __init__(
        self, daemon: Daemon, pid: int, options: ServeGateway, on_note: Callable[[Info], None]
    ) -> None:
        self._daemon, self._pid, self._on_note = daemon, pid, on_note
        self._path = f"/{options.token}/mcp"
        self._request = msgspec.convert(options, AttachGateway, from_attributes=True)
        # A legacy agent's goes by its session id, and a modern one's by how it names itself.
        self._channels: dict[Hashable, HttpChannel] = {}
        with contextlib.closing(self._new_channel(eras.LEGACY)) as trial:
            session = trial.gateway.session
            if options.server and options.server not in session.config.servers:
                raise session.unknown(options.server)
            trial.gateway.begin(on_note)

    async def run(self, on_listening: Callable[[str], None]) -> None:
        """Serves until it is cancelled. `on_listening` gets the socket's path."""
        server = web.Server(
            self._handle,
            handler_cancellation=True,
            access_log=None,
            logger=_log,
            auto_decompress=False,
        )
        runner = web.ServerRunner(server, shutdown_timeout=_LAST_REPLIES_SECONDS)
        path = os.path.join(
            os.path.dirname(self._daemon.socket_path), f"http-{secrets.token_hex(3)}"
        )
        await runner.setup()
        try:
            await web.UnixSite(runner, path).start()
            os.chmod(path, 0o600)
            on_listening(path)
            while True:
                await asyncio.sleep(limits.HTTP_IDLE_SECONDS / 10)
                for key, used_at in self._idle().items():
                    if time.monotonic() - used_at > limits.HTTP_IDLE_SECONDS:
                        self._end(key, "The session was idle for too long.")
        finally:
            with contextlib.suppress(OSError):
                os.unlink(path)
            for key in list(self._channels):
                self._end(key, "Roost has stopped serving. Check whether the request took effect.")
            await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            guards.check_access(request, self._path)
            if request.method == "POST":
                return await self._post(request, await _read(request))
            if request.method not in ("GET", "DELETE") or _SESSION_HEADER not in request.headers:
                raise Rejection(405, "Use POST. GET and DELETE are for a session.")
            session_id = self._session_id(request)
        except RoostError as error:
            return guards.response_for(error)
        if request.method == "DELETE":
            self._end(session_id, "The session was ended.")
            return web.Response()
        with self._channels[session_id].hearing() as stream:
            return await stream.respond_with_events(request, {})

    async def _post(self, request: web.BaseRequest, body: bytes) -> web.StreamResponse:
        # A line break is white space here, but would end the message on its way to a server.
        message = decode_message(body.replace(b"\n", b" "))
        self._daemon.watcher.check()
        if message.method is None or message.id is None:
            if message.method is None and message.result is None and message.error is None:
                raise RoostError(Code.INVALID_REQUEST, 'The request has no "method".')
            if _SESSION_HEADER in request.headers:
                self._channels[self._session_id(request)].take(message)
            return web.Response(status=202)
        if not isinstance(message.id, RequestId):
            raise refusals.FRACTIONAL_ID
        try:
            return await self._serve(request, message.id, message, len(body))
        except RoostError as error:
            return guards.response_for(error, message.id)

    async def _serve(
        self, request: web.BaseRequest, request_id: RequestId, message: Message, size: int
    ) -> web.StreamResponse:
        params, headers = wire.members(message.params), {}
        meta = wire.members(params.get("_meta"))
        era = guards.era_of(request, meta)
        key: Hashable
        if era.is_modern:
            key = eras.Hello.of({}, wire.read(meta.get(eras.CLIENT_INFO_KEY), dict))
        elif message.method == wire.INITIALIZE:
            key = headers[_SESSION_HEADER] = secrets.token_urlsafe()
        else:
            key = self._session_id(request)
        channel = self._channels.get(key) or self._add(key, era)
        try:
            if era.is_modern:
                guards.check_mirrors(request, message.method or "", params, channel.gateway.session)
            with channel.serving(request_id, message, size) as stream:
                return await stream.respond(request, headers)
        finally:
            if not (channel.has_answered or channel.is_busy) and self._channels.get(key) is channel:
                self._end(key, "The session never began.")

    def _session_id(self, request: web.BaseRequest) -> str:
        if _SESSION_HEADER not in request.headers:
            raise Rejection(400, f"The request has no {_SESSION_HEADER}. Send `initialize` first.")
        if (session_id := request.headers[_SESSION_HEADER]) not in self._channels:
            raise Rejection(404, "This session has ended. Send `initialize` to begin another.")
        return session_id

    def _add(self, key: Hashable, era: eras.Era) -> HttpChannel:
        if len(self._channels) >= limits.HTTP_SESSIONS:
            if not (idle := self._idle()):
                full = f"This URL has reached its limit of {limits.HTTP_SESSIONS} sessions."
                raise Rejection(503, f"{full} Close some.", Code.LIMIT)
            self._end(min(idle, key=idle.__getitem__), "It made room for another session.")
        channel = self._channels[key] = self._new_channel(era)
        channel.gateway.begin(self._on_note)
        return channel

    def _idle(self) -> dict[Hashable, float]:
        """The sessions that may be ended, and since when. An agent need not say it has gone."""
        return {key: each.used_at for key, each in self._channels.items() if not each.is_busy}

    def _new_channel(self, era: eras.Era) -> HttpChannel:
        return HttpChannel(self._daemon, self._pid, self._request, era)

    def _end(self, key: Hashable, reason: str) -> None:
        self._channels.pop(key).gateway.say_goodbye(reason)


async def _read(request: web.BaseRequest) -> bytes:
    too_large = Rejection(413, refusals.TOO_LARGE.message, Code.LIMIT)
    if request.content_type != "application/json":
        raise Rejection(415, "The Content-Type must be application/json.")
    if (request.content_length or 0) > limits.MESSAGE_BYTES:
        raise too_large
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0  # The response itself has not begun.
    try:
        return await request.clone(client_max_size=limits.MESSAGE_BYTES).read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
