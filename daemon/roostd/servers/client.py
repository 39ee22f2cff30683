"""The daemon's end of the conversation with one run of a server."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Hashable
from typing import Any

from msgspec import Raw, Struct

from roost_protocol import limits
from roost_protocol.codec import Members, Message, Notification, RequestId, encode_line
from roost_protocol.errors import Code, RoostError
from roost_protocol.framing import Line, Oversized, salvage_id
from roostd import regex
from roostd.mcp import eras, kinds, wire
from roostd.mcp.call import Call
from roostd.mcp.catalog import Introduction, Listing
from roostd.mcp.kinds import Kind
from roostd.mcp.paging import Paging
from roostd.rpc.errors import NoReply, Refused
from roostd.rpc.peer import CANCELLED, Peer
from roostd.servers.audience import Audience
from roostd.servers.channels.base import TOO_LARGE, ServerChannel

_KIND_OF_MESSAGE = regex.lazy(rb'"(method|result|error)"')
_MARK = b'"jsonrpc"'
_EDGE_BYTES = 256
_SHORT_BYTES = 64 * 1024
_MOST_UNREAD_ANSWERS = 256  # Or a server that asks and never reads would fill memory.


class _Marked(Struct):
    jsonrpc: str


class _Unheeded:
    """Waits for a reply that changes nothing."""

    def succeed(self, result: Members) -> None:
        pass

    def fail(self, error: Exception) -> None:
        pass


class McpClient(Peer):
    channel: ServerChannel
    introduction: Introduction

    def __init__(self, channel: ServerChannel, hello: eras.Hello, audience: Audience) -> None:
        super().__init__(channel)
        channel.peer = self
        self.hello = hello
        self.era = eras.LEGACY
        self.audience = audience
        self.advice = ""  # For the user, should the request in flight get no answer.
        self.changed = {kind: asyncio.Event() for kind in kinds.KINDS}
        # The calls in flight, by the request id and by the progress token that the server knows.
        self.calls: dict[Hashable, Call] = {}
        self.tokens: dict[Hashable, Call] = {}
        self.on_subscribed: dict[Hashable, Callable[[dict[str, Any]], None]] = {}
        self.on_renewed: Callable[[], None] = lambda: None
        self._unread_answers = 0
        self._log_level: str | None = None

    async def open(self, era: eras.Era, version: str) -> Members:
        """Sends the request that opens a conversation of that era."""
        if self.channel.lost.done():  # It did not survive the other era's opening.
            raise self.channel.lost.result()
        self.era = era
        if era.is_modern or self.channel.version in eras.MODERN_VERSIONS:
            self.channel.version = version if era.is_modern else None
        return await self.ask(era.opens_with, era.opening(self.hello, version))

    async def confirm(self, version: str) -> None:
        """Ends a legacy handshake."""
        self.era, self.channel.version = eras.LEGACY, version
        message = Notification(wire.INITIALIZED, {})
        if self.tap:
            self.tap(encode_line(message), True)
        await self.channel.confirm_handshake(message)

    async def renew(self) -> None:
        await self.open(eras.LEGACY, self.introduction.version)
        await self.confirm(self.introduction.version)
        self._log_level = None
        self.relist()
        self.on_renewed()

    def relist(self) -> None:
        for changed in self.changed.values():
            changed.set()

    def query(
        self, method: str, params: dict[str, Any], request_id: int | None = None
    ) -> Awaitable[Members]:
        """Sends a request of Roost's own."""
        meta = self.era.request_meta({}, self.hello)
        return self.ask(method, {**params, "_meta": meta} if meta else params, None, request_id)

    def set_log_level(self, level: str) -> None:
        """A legacy server keeps one level. A modern one is told with each request."""
        if level != self._log_level and "logging" in self.introduction.capabilities:
            self._log_level = level
            if not self.era.is_modern:
                self.request(self.next_id(), wire.SET_LEVEL, {"level": level}, _Unheeded())

    async def fetch_list(self, kind: Kind) -> tuple[Listing, float]:
        """Reads every page. Also returns for how many seconds the list may be kept."""
        paging = Paging(kind, self.era)
        try:
            has_more = paging.add(await self.query(kind.list_method, {}))
        except Refused as refusal:
            if refusal.body.code != Code.METHOD_NOT_FOUND and self.introduction.offers(kind):
                raise
            return Listing(kind, [], refusal.body), paging.fresh_seconds
        while has_more:
            has_more = paging.add(await self.query(kind.list_method, {"cursor": paging.cursor}))
        mirrors_headers = kind is kinds.TOOLS and self.era.is_modern and self.channel.is_http
        listing = Listing(kind, paging.pages, None, mirrors_headers)
        if mirrors_headers:
            self.channel.tools = listing.items
        return listing, paging.fresh_seconds

    def on_request(self, key: Hashable, method: str, params: Raw, within: int | None) -> None:
        self._unread_answers = 0 if self.channel.writable.is_set() else self._unread_answers + 1
        if self._unread_answers <= _MOST_UNREAD_ANSWERS:
            call = self.calls.get(within)
            self.serve(
                key, method, lambda: self.audience.answer(method, wire.members(params), call)
            )

    def _pass_on_progress(self, call: Call, update: Members) -> None:
        """It is scrubbed here, since its session may have a newer entry with other secrets."""
        launch = self.channel.launch
        if message := wire.read(update.get("message"), str):
            update["message"] = wire.encode(message := launch.secrets.scrub(message))
            message = launch.echoes.for_others(message, limits.PROGRESS_CHARS)
        if call.on_progress:
            call.on_progress(call, update, message)

    def on_notification(self, method: str, params: Raw, within: int | None) -> None:
        members = wire.members(params)
        if method == wire.PROGRESS and (
            call := self.tokens.get(wire.read_id(members, "progressToken"))
        ):
            self._pass_on_progress(call, members)
        elif method == CANCELLED:
            ended = wire.read_id(members, "requestId")
            if not self.cancel(ended) and self.era.is_modern:  # How it ends a subscription.
                self.fail(ended, NoReply("it cancelled the request", Code.OUTCOME_UNKNOWN))
        elif method == wire.SUBSCRIBED:
            # Some leave its id out.
            subscription = _stream_of(members, within) or next(reversed(self.on_subscribed), None)
            if on_subscribed := self.on_subscribed.get(subscription):
                on_subscribed(wire.read(members.get("notifications"), dict) or {})
            elif call := self.calls.get(subscription):
                self.audience.notify(method, members, call)
        else:
            for kind in kinds.CHANGED_BY.get(method, ()):
                self.changed[kind].set()
            if method == wire.LOG:
                self.channel.output.note(str(wire.read(members.get("data"), object)))
            self.audience.notify(method, members, self.calls.get(_stream_of(members, within)))

    def on_stray(self, line: Line, message: Message, within: int | None) -> None:
        output = self.channel.output
        addressee = _addressee(message.id, within)
        if not message.jsonrpc and within is None and not _is_bare_reply(line, message):
            output.note_skipped(line)
        elif message.error is not None:
            if not self.settle(addressee, message):
                output.note(f"error for no waiting request: {message.error.message}")
        elif message.result is None and message.id is None:
            output.note_skipped(line)
        elif message.result is None:
            self._fail_as_broken(addressee, "has no result")
        elif not self.settle(message.id, message):
            output.note_unmatched(line, message.id)
            if not isinstance(message.id, int):  # Else its request was cancelled.
                self._fail_as_broken(addressee, "does not have the request's id")

    def on_unreadable(self, line: Line | Oversized, error: RoostError, within: int | None) -> None:
        if isinstance(line, Oversized):
            self.channel.output.note(TOO_LARGE)
            self.fail(line.id, NoReply(TOO_LARGE, Code.LIMIT))
        elif batch := _as_batch(line):
            for member in batch:
                self.receive(bytes(member), within)
        else:
            self.channel.output.note_skipped(line)
            kind = _KIND_OF_MESSAGE.search(line[:_EDGE_BYTES])
            is_marked = within is not None or _MARK in line[:_EDGE_BYTES] + line[-_EDGE_BYTES:]
            # A logged copy of the request has the same id, but is no reply.
            if is_marked and (not kind or kind[1] != b"method"):
                addressee = _addressee(salvage_id(line), within if kind else None)
                self._fail_as_broken(addressee, f"is {error.message}")

    def _fail_as_broken(self, request_id: Hashable, fault: str) -> None:
        self.fail(request_id, NoReply(f"its reply {fault}", Code.SERVER_ERROR))


def _stream_of(params: Members, within: int | None) -> Hashable:
    """The request that a notification belongs to, if HTTP or a subscription's id tells."""
    return wire.read_id(wire.members(params.get("_meta")), eras.SUBSCRIPTION_KEY) or within


def _is_bare_reply(line: Line, message: Message) -> bool:
    """Some servers leave out "jsonrpc". But a line of a server's log may have an "id" too."""
    has_outcome = message.result is not None or (message.error and message.error.message)
    return bool(has_outcome) and wire.members(Raw(bytes(line))).keys() <= {"id", "result", "error"}


def _as_batch(line: Line) -> list[Raw] | None:
    """Revision 2025-03-26 allows batches. A long array of anything else costs next to nothing."""
    if not line.startswith(b"[") or line.count(_MARK) > limits.BATCH_MESSAGES:
        return None
    whole = Raw(bytes(line))
    if len(line) > _SHORT_BYTES and not wire.read(whole, list[_Marked]):
        return None
    members = wire.read(whole, list[Raw]) or []
    return list(filter(wire.is_object, members)) if len(members) <= limits.BATCH_MESSAGES else None


def _addressee(reply_id: RequestId | float | None, within: int | None) -> Hashable:
    """The request that a reply is about. Roost's ids are numbers, which some servers make text."""
    if isinstance(reply_id, int | float):
        return reply_id
    return int(reply_id) if reply_id and re.fullmatch("[0-9]{1,18}", reply_id) else within
