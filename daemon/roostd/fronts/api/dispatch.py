"""Finds the handler of a method, and decodes its params."""

import os
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, get_type_hints

import msgspec
from msgspec import Raw, Struct

from roost_protocol.codec import EMPTY_OBJECT, Message, RequestId
from roost_protocol.errors import Code, RoostError
from roost_protocol.methods import METHODS
from roost_protocol.methods.base import InSession
from roost_protocol.methods.config import AboutProject
from roost_protocol.text import did_you_mean
from roostd.config.locations import Locations
from roostd.fronts.api.connection import Connection
from roostd.sessions.session import Session


class Request(Struct, gc=False):
    connection: Connection
    request_id: RequestId | None

    def session(self, params: InSession) -> Session:
        sessions = self.connection.sessions
        if params.session_id in sessions:
            return sessions[params.session_id or ""]
        if params.session_id is None and len(sessions) == 1:
            return next(iter(sessions.values()))
        raise RoostError(
            Code.UNKNOWN_SESSION,
            "No such session on this connection. Pass the `session_id` that session.start gave.",
        )

    def locations(self, params: AboutProject) -> Locations:
        if not os.path.isabs(params.project) or not os.path.isdir(params.project):
            raise RoostError(Code.INVALID_PARAMS, "`project` must be a folder's absolute path.")
        session_envs = (session.config.env for session in self.connection.sessions.values())
        return Locations(params.project, params.env or next(session_envs, os.environ))


Handler = TypeVar("Handler", bound=Callable[[Request, Any], Awaitable[object]])
_HANDLERS: dict[str | None, tuple[Callable[[Raw], Any], Callable[..., Awaitable[object]]]] = {}
_NO_PARAMS = (Raw(b"null"), Raw(b"[]"))


def handler(function: Handler) -> Handler:
    kind = get_type_hints(function)["params"]
    _HANDLERS[kind.method] = (msgspec.json.Decoder(kind).decode, function)
    return function


def dispatch(connection: Connection, message: Message) -> Awaitable[object]:
    if message.method not in _HANDLERS:
        name = (message.method or "")[:100]
        hint = did_you_mean(name, METHODS) or " `rpc.discover` lists the methods."
        raise RoostError(Code.METHOD_NOT_FOUND, f"Unknown method '{name}'.{hint}")
    decode, function = _HANDLERS[message.method]
    try:
        params = decode(EMPTY_OBJECT if message.params in _NO_PARAMS else message.params)
    except msgspec.DecodeError as error:
        raise RoostError(
            Code.INVALID_PARAMS, f"Bad params for {message.method}: {error}."
        ) from None
    return function(Request(connection, message.id), params)
