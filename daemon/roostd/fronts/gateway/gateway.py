"""An MCP server, in both eras, that offers one session's tools to an agent.

`roost mcp` relays the agent's lines here. Calls take the same path as those of the socket API.
"""

from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from roost_protocol.codec import (
    EMPTY_OBJECT,
    Members,
    Message,
    Notification,
    RequestId,
    decode_message,
    encode_line,
)
from roost_protocol.errors import Code, RoostError
from roost_protocol.events import (
    BaseEvent,
    ExtensionRefreshed,
    Info,
    ServerStateChanged,
    ToolUpdate,
)
from roost_protocol.methods.sessions import AttachGateway, SessionOptions, StartSession
from roostd.calls import forward
from roostd.events import event_line
from roostd.fronts.api.connection import Connection
from roostd.fronts.gateway import search_mode, shapes
from roostd.host import trees
from roostd.mcp import wire
from roostd.servers import failures
from roostd.sessions import naming

_EVENTS = ["Info", "ServerStateChanged", "ExtensionRefreshed", "ToolUpdate"]
_CAPABILITIES = {"tools": {"listChanged": True}}
_COMPLETE = Raw(b'"complete"')
_FROM_LAST_DAEMON = object()


class _Meta(Struct, gc=False):
    version: str | None = field(default=None, name=wire.VERSION_KEY)
    capabilities: Raw = field(default=Raw(), name=wire.CAPABILITIES_KEY)
    progress_token: RequestId | None = field(default=None, name="progressToken")


class _Params(Struct, rename="camel", gc=False):
    """The params of every method that the gateway serves."""

    meta: _Meta | None = field(default=None, name="_meta")
    name: str = ""
    arguments: Raw = EMPTY_OBJECT
    protocol_version: str = ""
    request_id: RequestId | None = None
    notifications: dict[str, Any] | None = None


_decode_params = msgspec.json.Decoder(_Params | None).decode


class Gateway:
    def __init__(self, connection: Connection, request: AttachGateway) -> None:
        daemon = connection.daemon
        if (trees.tag_of(connection.pid) or 0) in daemon.spawner.tags:
            raise RoostError(
                Code.CONFIG, "This is Roost's own gateway, launched by Roost. Disable its entry."
            )
        self._connection = connection
        self._searches = request.search
        self._is_attached = False
        self._is_initialized = False
        self._subscriptions: set[RequestId] = set()
        self._progress_tokens: dict[RequestId | None, RequestId] = {}
        # What the agent's tool list was made from. None until warm-up ends or it asks.
        self._listed: object = None
        self._failures: dict[str, str] = {}

        options = {name: getattr(request, name) for name in SessionOptions.__struct_fields__}
        style = naming.GATEWAY._replace(is_flat=request.naming != "qualified")
        start = StartSession(**options, events=_EVENTS)
        self._session = daemon.start_session(start, self, style)
        connection.sessions[self._session.id] = self._session

    def take_over(self, replay: list[str]) -> None:
        self._connection.dispatch = self._dispatch
        self._is_attached = True
        for note in self._session.config.notes:
            self._pass_note(note)
        for name, member in self._session.members.items():
            self._report_failure(name, member.error)
        for line in replay:
            message = decode_message(line.encode())
            self._is_initialized |= message.method == "initialize"
            if message.method == wire.LISTEN:
                self._subscribe(message.id, _params_of(message))
        if replay:
            self._listed = _FROM_LAST_DAEMON

    def send_event(self, event: BaseEvent, line: bytes) -> None:
        # An agent that heard of a change would list again, and so start the next daemon.
        if not self._is_attached or self._is_stopping():
            return
        match event:
            case ToolUpdate() if event.request_id in self._progress_tokens:
                update = {
                    "progress": event.progress,
                    "total": event.total,
                    "message": event.message,
                }
                params: dict[str, Any] = {k: v for k, v in update.items() if v is not None}
                params["progressToken"] = self._progress_tokens[event.request_id]
                self._notify(wire.PROGRESS, params)
            case Info():
                self._pass_note(event.message)
            case ServerStateChanged(state="connected"):
                self._failures.pop(event.name, None)
            case ServerStateChanged():
                self._report_failure(event.name, event.error)
            case ExtensionRefreshed():
                listed, self._listed = self._listed, self._offer()
                if listed not in (None, self._listed):
                    self._announce_change()

    async def _dispatch(self, connection: Connection, message: Message) -> object:
        params = _params_of(message)
        if message.id is None:
            if message.method == wire.CANCELLED and params.request_id is not None:
                self._cancel(params.request_id)
            return None
        is_modern = _check_modern(params.meta) or message.method == "server/discover"
        result: dict[str, Any] = {}
        match message.method:
            case "tools/call":
                result = await self._call(message.id, params, is_modern)
            case "tools/list":
                result = await self._list(is_modern)
            case "initialize":
                return self._initialize(params)
            case "server/discover":
                result = self._introduction() | _uncached()
                result["supportedVersions"] = wire.MODERN_VERSIONS
            case wire.LISTEN if is_modern:
                self._listen(message.id, params)
            case "ping":
                pass
            case _:
                raise RoostError(Code.METHOD_NOT_FOUND, "Method not found")
        if is_modern:
            result["resultType"] = _COMPLETE
        return result

    def _initialize(self, params: _Params) -> dict[str, Any]:
        self._is_initialized = True
        is_known = params.protocol_version in wire.LEGACY_VERSIONS
        return self._introduction() | {
            "protocolVersion": params.protocol_version if is_known else wire.LEGACY_VERSIONS[0],
            "serverInfo": wire.IMPLEMENTATION,
        }

    def _introduction(self) -> dict[str, Any]:
        paragraphs = [search_mode.guide(self._session)] if self._searches else []
        if notes := shapes.notes(self._session):
            paragraphs.append("\n- ".join(["Tell the user about these notes from Roost:", *notes]))
        instructions = {"instructions": "\n\n".join(paragraphs)} if paragraphs else {}
        return {"capabilities": _CAPABILITIES, **instructions}

    async def _list(self, is_modern: bool) -> dict[str, Any]:
        session = self._session
        listing: object
        if self._searches:
            listing = search_mode.listing(session)
        else:
            await session.announcer.warm.wait()
            listing = shapes.listing(await session.current_tools(), is_modern)
        if self._is_stopping():  # Warm-up was cut short, and an agent would keep the short list.
            raise RoostError(Code.DAEMON_UNAVAILABLE, "The daemon is stopping. Try again.")
        self._listed = self._offer()
        return {"tools": listing, **(_uncached() if is_modern else {})}

    def _is_stopping(self) -> bool:
        return self._connection.daemon.stop_requested.done()

    def _offer(self) -> object:
        """Changes whenever the tool list does."""
        session = self._session
        return search_mode.guide(session) if self._searches else session.tools.views

    async def _call(self, request_id: RequestId, params: _Params, is_modern: bool) -> Members:
        name, arguments = params.name, params.arguments
        if not name:
            raise RoostError(Code.INVALID_PARAMS, "Invalid params: `name` is missing.")
        if params.meta and params.meta.progress_token is not None:
            self._progress_tokens[request_id] = params.meta.progress_token
        try:
            if self._searches and name == search_mode.SEARCH:
                return await search_mode.run_search(self._session, arguments)
            if self._searches and name == search_mode.CALL:
                name, arguments = search_mode.unwrap_call(arguments)
            result = await forward.call_tool(self._session, request_id, name, arguments)
        except RoostError as error:
            return shapes.text_result(error.message, is_error=True)
        finally:
            self._progress_tokens.pop(request_id, None)
        return shapes.adapt_result(result, is_modern)

    def _cancel(self, request_id: RequestId) -> None:
        self._subscriptions.discard(request_id)
        self._progress_tokens.pop(request_id, None)
        self._connection.cancel(request_id, replies=False)

    def _listen(self, request_id: RequestId, params: _Params) -> None:
        honoured = {"toolsListChanged": True} if self._subscribe(request_id, params) else {}
        meta = {wire.SUBSCRIPTION_KEY: request_id}
        self._notify(wire.SUBSCRIBED, {"notifications": honoured, "_meta": meta})
        # To the agent the request stays open. It gets no reply, so it needs no task.
        self._connection.cancel(request_id, replies=False)

    def _subscribe(self, request_id: RequestId | None, params: _Params) -> bool:
        if request_id is None or not wire.dig(params.notifications, "toolsListChanged"):
            return False
        self._subscriptions.add(request_id)
        return True

    def _announce_change(self) -> None:
        if self._is_initialized:
            self._notify(wire.TOOLS_CHANGED, {})
        for subscription in self._subscriptions:
            self._notify(wire.TOOLS_CHANGED, {"_meta": {wire.SUBSCRIPTION_KEY: subscription}})

    def _report_failure(self, name: str, error: str | None) -> None:
        if error and self._failures.get(name) != error:  # Retries that fail alike are not news.
            self._failures[name] = error
            self._pass_note(failures.note(name, error))

    def _pass_note(self, note: str) -> None:
        """The relay writes events to its stderr."""
        self._connection.send(event_line(Info(note[:8000])))

    def _notify(self, method: str, params: dict[str, Any]) -> None:
        self._connection.send(encode_line(Notification(method, params)))


def _params_of(message: Message) -> _Params:
    try:
        return _decode_params(message.params) or _Params()
    except msgspec.DecodeError as error:
        raise RoostError(Code.INVALID_PARAMS, f"Invalid params: {error}.") from None


def _check_modern(meta: _Meta | None) -> bool:
    if meta is None or meta.version in wire.LEGACY_VERSIONS:
        return False
    if meta.version is None:
        if meta.capabilities:
            raise RoostError(Code.INVALID_PARAMS, f"_meta lacks {wire.VERSION_KEY}")
        return False
    if meta.version not in wire.MODERN_VERSIONS:
        data = {"supported": wire.MODERN_VERSIONS + wire.LEGACY_VERSIONS, "requested": meta.version}
        raise RoostError(wire.UNSUPPORTED_VERSION, "Unsupported protocol version", data)
    if not meta.capabilities:
        raise RoostError(Code.INVALID_PARAMS, f"_meta lacks {wire.CAPABILITIES_KEY}")
    return True


def _uncached() -> dict[str, Any]:
    """Asking again is cheap, and an edit to the config can change the answer at any time."""
    meta = {wire.SERVER_INFO_KEY: wire.IMPLEMENTATION}
    return {"ttlMs": 0, "cacheScope": "private", "_meta": meta}
