"""Finds the handler of a method, and decodes its params."""

import functools
import inspect
import os
from collections.abc import Callable, Hashable
from typing import Any, get_type_hints

import msgspec
from msgspec import Raw, Struct

from roost_protocol.codec import EMPTY_OBJECT
from roost_protocol.errors import Code, RoostError
from roost_protocol.methods import METHODS
from roost_protocol.methods.base import InSession, Params
from roost_protocol.methods.config import AboutProject
from roost_protocol.text import did_you_mean
from roostd.config.locations import Locations
from roostd.fronts.api.caller import ApiCaller
from roostd.fronts.api.connection import Connection
from roostd.sessions.session import Session


class Request(Struct, gc=False):
    connection: Connection
    key: Hashable

    def caller(self, params: InSession) -> ApiCaller:
        callers = self.connection.callers
        if params.session_id in callers:
            return callers[params.session_id or ""]
        if params.session_id is None and len(callers) == 1:
            return next(iter(callers.values()))
        raise RoostError(
            Code.UNKNOWN_SESSION,
            "No such session on this connection. Pass the `session_id` that session.start gave.",
        )

    def session(self, params: InSession) -> Session:
        return self.caller(params).session

    def reply(self, result: object) -> None:
        self.connection.reply(self.key, result)

    def locations(self, params: AboutProject) -> Locations:
        if not os.path.isabs(params.project) or not os.path.isdir(params.project):
            raise RoostError(Code.INVALID_PARAMS, "`project` must be a folder's absolute path.")
        envs = (caller.session.config.env for caller in self.connection.callers.values())
        return Locations(params.project, params.env or next(envs, os.environ))


_HANDLERS: dict[str, tuple[type[Params], Callable[[Request, Any], Any], bool]] = {}
_NO_PARAMS = (Raw(b"null"), Raw(b"[]"))


def handler[Handler: Callable[[Request, Any], object]](function: Handler) -> Handler:
    """An async handler returns its result. A plain one replies itself, or forwards a call."""
    kind = get_type_hints(function)["params"]
    _HANDLERS[kind.method] = (kind, function, inspect.iscoroutinefunction(function))
    return function


def dispatch(connection: Connection, key: Hashable, method: str, params: Raw) -> None:
    if method not in _HANDLERS:
        hint = did_you_mean(method[:100], METHODS) or " `rpc.discover` lists the methods."
        raise RoostError(Code.METHOD_NOT_FOUND, f"Unknown method '{method[:100]}'.{hint}")
    kind, function, is_async = _HANDLERS[method]
    request, decoded = Request(connection, key), decode_params(kind, params)
    if is_async:
        connection.serve(key, method, lambda: function(request, decoded))
    else:
        function(request, decoded)


def decode_params[P: Params](kind: type[P], params: Raw) -> P:
    try:
        decoded: P = _decoder(kind)(EMPTY_OBJECT if params in _NO_PARAMS else params)
    except msgspec.DecodeError as error:
        raise RoostError(Code.INVALID_PARAMS, f"Bad params for {kind.method}: {error}.") from None
    return decoded


@functools.cache
def _decoder(kind: type) -> Callable[[Raw], Any]:
    return msgspec.json.Decoder(kind).decode
