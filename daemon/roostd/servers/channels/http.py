"""A server at a URL: Streamable HTTP in both eras, or the older SSE transport.

Importing this module imports aiohttp.
"""

import asyncio
import contextlib
import functools
from collections.abc import Hashable, Mapping

import aiohttp

from roost_protocol.codec import Notification, Outgoing, Request, encode_line
from roost_protocol.errors import Code
from roostd.config.launch import Launch
from roostd.mcp import eras, headers, kinds, wire
from roostd.rpc.errors import NoReply, Refused, Rejected, code_of
from roostd.rpc.peer import CANCELLED
from roostd.servers import network
from roostd.servers.auth.commands import Complete
from roostd.servers.auth.credentials import Credentials, Proof
from roostd.servers.channels import http_errors, old_sse, streams
from roostd.servers.channels.base import TOO_LARGE, ServerChannel
from roostd.servers.channels.endpoint import EVENT_STREAM, SESSION, Endpoint
from roostd.servers.channels.probing import Finding, Prober
from roostd.servers.channels.sse import EventStream, EventTooLarge
from roostd.servers.output import Output
from roostd.tasks import Tasks

_GOODBYE_SECONDS = 2
_NOTICE_SECONDS = 10  # For the server to accept a notification or a response.
_MOST_NOTICES = 256


class _SessionExpired(NoReply):
    """The server no longer knows the session, and did not run the request."""


class HttpChannel(ServerChannel):
    is_http = True

    def __init__(self, launch: Launch, output: Output, complete: Complete) -> None:
        super().__init__(launch, output)
        self._tasks = Tasks(launch.entry.name)
        self._credentials = Credentials(launch, complete, self._on_login)
        self._endpoint = Endpoint(self._credentials)
        self._prober = Prober(self._endpoint, self._tasks, lambda: bool(self.tools))
        self._message_url: str | None = None  # Only the SSE transport has one.
        self._session_id: str | None = None
        self._is_expired = False
        self._has_tried_sse = self._has_been_let_in = False
        self._refusal_of_discover: NoReply | None = None
        self._renewing = asyncio.Lock()
        self._notices = Tasks(launch.entry.name)
        self._exchanges: dict[Hashable, asyncio.Task[None]] = {}
        self._subscriptions: set[Hashable] = set()
        self._listening: asyncio.Task[None] | None = None

    async def open(self) -> None:
        await self._endpoint.open()

    async def close(self) -> None:
        self.lose("it was stopped")
        await self._notices.wait(_GOODBYE_SECONDS)  # The last call's cancellation may be one.
        await self._notices.close()
        for request_id in list(self._exchanges):
            self._abandon(request_id)
        await self._tasks.close()
        if self._session_id:
            await self._tell("DELETE", None, _GOODBYE_SECONDS)
        await self._endpoint.close()

    def send(self, message: Outgoing, within: Hashable = None) -> None:
        if not self.is_usable:
            return
        if isinstance(message, Request):
            if message.method == wire.LISTEN:
                self._subscriptions.add(message.id)
            self._exchanges[message.id] = self.loop.create_task(self._exchange(message))
            return
        if isinstance(message, Notification) and message.method == CANCELLED:
            self._abandon(wire.dig(message.params, "requestId"))
            if self._is_modern:  # Closing the stream is the signal.
                return
        if len(self._notices) < _MOST_NOTICES:
            self._notices.start(self._tell("POST", encode_line(message)))

    async def confirm_handshake(self, message: Notification) -> None:
        if not http_errors.is_settled(await self._tell("POST", encode_line(message))):
            raise NoReply("it did not take the end of the handshake")
        self._listen()

    def _abandon(self, request_id: Hashable) -> None:
        if exchange := self._exchanges.pop(request_id, None):
            self._tasks.adopt(exchange).cancel()

    @property
    def _is_modern(self) -> bool:
        return self.version in eras.MODERN_VERSIONS

    def _session_headers(self) -> dict[str, str]:
        named = {"MCP-Protocol-Version": self.version} if self.version else {}
        if self._session_id:
            named[SESSION] = self._session_id
        return named

    def _listen(self) -> None:
        if self._listening:
            self._listening.cancel()
        if self.is_usable and not self._message_url:
            gets = streams.GetStreams(self._endpoint, self.peer, self._session_headers())
            self._listening = self._tasks.start(gets.listen())

    def _on_login(self) -> None:
        """The server may offer more now, or to another user."""
        if self.is_usable and self._has_been_let_in:
            self.peer.relist()
            if self._listening:
                self._listen()

    async def _try_sse(self) -> bool:
        if not self._has_tried_sse:
            self._has_tried_sse = True
            self._message_url = await old_sse.connect(
                self._endpoint, self.peer, self._tasks, self.lose
            )
        return self._message_url is not None

    async def _tell(
        self, method: str, body: bytes | None, seconds: int = _NOTICE_SECONDS
    ) -> int | None:
        """Sends what gets no reply. Returns the status, if one came."""
        with contextlib.suppress(NoReply, *network.BROKEN):
            async with asyncio.timeout(seconds):
                session = self._session_headers()
                response = await self._endpoint.request(method, session, body, self._message_url)
                async with response:
                    return response.status
        return None

    async def _exchange(self, request: Request) -> None:
        """Ends once the request has its reply or its failure, or the SSE transport has taken it."""
        try:
            if not self._has_been_let_in:
                return await self._post_opening(request)
            if self._is_expired and request.method != wire.INITIALIZE:
                await self._renew()
            try:
                await self._post(request)
            except _SessionExpired:  # The only proof on which a request is sent again.
                await self._renew()
                await self._post(request)
        except Exception as error:  # A fault of Roost's own goes to the caller too.
            self._exchanges.pop(request.id, None)
            self.peer.fail(request.id, error)
            if request.method in kinds.USED_BY and self._has_changed_era(error):
                self._give_up(str(error))
        finally:
            self._exchanges.pop(request.id, None)
            self._subscriptions.discard(request.id)

    async def _post_opening(self, request: Request) -> None:
        """Sends a request that looks for the server's era and transport."""
        if self.launch.is_sse:  # If it is not, go on: entries outlive their servers' transports.
            await self._try_sse()
        if self._message_url and request.method == wire.DISCOVER:
            raise Rejected("the SSE transport has no stateless era", passing=False)
        try:
            await self._post(request)
        except (Refused, Rejected) as error:
            if request.method != wire.INITIALIZE or self._message_url:
                raise
            if code_of(error) in eras.MODERN_ERRORS or not await self._try_sse():
                raise self._refusal_of_discover or error from None
            await self._post(request)

    async def _renew(self) -> None:
        """Only the first caller opens a new session. If it fails or is cancelled, the next does."""
        async with self._renewing:
            if self._is_expired:
                try:
                    await self.peer.renew()
                except (Refused, NoReply) as error:
                    reason = f"its session expired, and a new one failed: {error}"
                    needs_login = isinstance(error, NoReply) and error.needs_login
                    self.loop.call_soon(self._give_up, reason, needs_login)
                    raise NoReply(reason, needs_login=needs_login) from None
                self._is_expired = False

    async def _post(self, request: Request) -> None:
        opens_session = request.method == wire.INITIALIZE
        session = {} if opens_session else self._session_headers()
        own_headers, body = session | self._mirrors(request), encode_line(request)
        before_resend = functools.partial(self._demand_proof, request, session)
        try:
            response = await self._endpoint.request(
                "POST", own_headers, body, self._message_url, before_resend
            )
        except network.BROKEN as error:
            if unreachable := network.why_unreachable(error):
                self.loop.call_soon(self._give_up, str(unreachable))
            raise unreachable or http_errors.broken(error) from None
        try:
            if response.status >= 300:
                refusal = await http_errors.read_refusal(response, request.id)
                raise await self._explain(request, session, refusal)
            self._has_been_let_in |= request.method != wire.DISCOVER
            if self._message_url:
                return
            if opens_session:
                self._session_id = response.headers.get(SESSION)
                session = self._session_headers()
            assert isinstance(request.id, int)
            content_type, failure = response.content_type, None
            if content_type == EVENT_STREAM:
                failure = await self._follow_stream(request.id, response, session)
            elif content_type.endswith("json"):
                failure = await streams.read_json_reply(response, self.peer, request.id)
            if request.id in self.peer.waiting:
                raise failure or http_errors.no_reply(response)
        except EventTooLarge:
            raise NoReply(TOO_LARGE, Code.LIMIT) from None
        finally:
            if not response.closed:  # One that has ended has given its connection back.
                response.release()

    async def _demand_proof(
        self,
        request: Request,
        session: Mapping[str, str],
        response: aiohttp.ClientResponse,
        old: Proof,
    ) -> None:
        """Raises unless the 401 shows that the request did not run."""
        refusal = await http_errors.read_refusal(response, request.id)
        if refusal.leaves_doubt(request.method) and not await self._prober.refuses_alike(
            request, session, refusal, self._message_url, old
        ):
            raise http_errors.not_resent(refusal)

    async def _follow_stream(
        self, request_id: int, response: aiohttp.ClientResponse, session: Mapping[str, str]
    ) -> NoReply:
        """Returns the failure that applies if no reply has come."""
        await streams.read_reply(response, stream := EventStream(), self.peer, request_id)
        if request_id in self.peer.waiting and not self._is_modern:
            await streams.GetStreams(self._endpoint, self.peer, session).resume(request_id, stream)
        return Rejected("it closed the stream before it replied", Code.OUTCOME_UNKNOWN)

    async def _explain(
        self, request: Request, session: Mapping[str, str], refusal: http_errors.Refusal
    ) -> Exception:
        explain = functools.partial(
            http_errors.from_refusal, refusal, request.method, self._credentials
        )
        # The others are probed below, together with their session.
        is_about_http = refusal.status < 500 and not refusal.is_ambiguous
        error = explain(
            is_for_all=is_about_http
            and refusal.leaves_doubt(request.method)
            and await self._prober.refuses_alike(request, session, refusal, self._message_url)
        )
        if self._is_guarding_discover(request, refusal) and isinstance(error, NoReply):
            self._refusal_of_discover = error
            return Rejected(str(error), passing=False)
        may_hide_expiry = refusal.may_hide_expiry and SESSION in session
        if self._message_url or not (refusal.is_ambiguous or may_hide_expiry):
            if self._message_url and refusal.status == 404:  # Its session is gone.
                self.loop.call_soon(self._give_up, str(error))
            return error
        is_in_doubt = isinstance(error, NoReply) and error.code is Code.OUTCOME_UNKNOWN
        if code_of(error) in eras.MODERN_ERRORS or not (SESSION in session or is_in_doubt):
            return error

        finding = await self._prober.probe(request, session, refusal)
        if finding is not Finding.OTHERS_PASS and SESSION in session:
            self._is_expired |= session[SESSION] == self._session_id
        if finding is Finding.ALL_REFUSED:
            self.peer.relist()  # That opens the new session, even if no call follows.
        if finding is not Finding.ALL_REFUSED_ALIKE:
            return error
        if SESSION in session:
            status = network.status_text(refusal.status)
            return _SessionExpired(f"{status}: it no longer knows the session")
        return explain(is_for_all=True)

    def _is_guarding_discover(self, request: Request, refusal: http_errors.Refusal) -> bool:
        """A gateway may forbid just the methods that it does not know, so `initialize` is tried."""
        if request.method != wire.DISCOVER or self._has_been_let_in:
            return False
        if self.launch.entry.keys.protocol != "auto" or refusal.challenge.wants_more_scope:
            return False
        # After a 401 in spite of new credentials, another try would only renew them again.
        return refusal.status == 403 or (refusal.status == 401 and self._credentials.are_fixed)

    def _mirrors(self, request: Request) -> dict[str, str]:
        if self._is_modern:
            assert isinstance(request.params, dict)
            return headers.for_request(request.method, request.params, self._mirrors_of)
        return {} if request.method in kinds.USED_BY else {"Mcp-Method": request.method}

    def _mirrors_of(self, tool: str) -> headers.Mirrors:
        return (self.tools[tool].mirrors or {}) if tool in self.tools else {}

    def _has_changed_era(self, error: Exception) -> bool:
        """What answers at a URL can be upgraded or rolled back between two calls."""
        is_unrun = isinstance(error, Rejected) and error.code is Code.SERVER_UNAVAILABLE
        return (self._is_modern and is_unrun) or code_of(error) == eras.UNSUPPORTED_VERSION

    def _give_up(self, reason: str, needs_login: bool = False) -> None:
        """Has the next call connect afresh, unless another still hopes for its reply."""
        if not self.peer.waiting.keys() - self._subscriptions:
            self.lose(reason, needs_login=needs_login)
