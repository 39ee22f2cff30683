"""The parts of a conversation with the daemon that do not depend on how a client waits."""

import json
import os
import re
from collections.abc import Callable, Mapping
lazy from typing import Any

lazy import msgspec

from roost.dial import RESTART_COMMAND, unavailable
from roost_protocol import PROTOCOL_VERSION, __version__
from roost_protocol.errors import Code, RoostError
lazy from roost.options import SessionOptions
lazy from roost_protocol.events import EVENT_TYPES, Event
lazy from roost_protocol.framing import salvage_id

type Json = dict[str, Any]

_CALLS = ("tools.call", "tools/call")
_BEFORE_RESULT = re.compile(rb'\{"jsonrpc":"2\.0","id":(\d+),"result":')
_CHECK_FIRST = "Check whether it took effect before you repeat it."


class Dropped(RoostError):
    """The daemon closed the connection, or refused a request because it is stopping."""


def session_params(options: SessionOptions, env: Mapping[str, str]) -> Json:
    """The params of `session.start`: this process's view, unless the options say otherwise."""
    config = options.get("config")
    # JSON has no spelling for a variable that is not Unicode.
    variables = {
        name: value
        for name, value in options.get("env", env).items()
        if is_unicode(name) and is_unicode(value)
    }
    return {
        **options,
        "cwd": os.path.abspath(options.get("cwd", ".")),
        "env": variables,
        "config": None if config is None else os.path.abspath(config),
    }


def is_unicode(text: str) -> bool:
    return text.isascii() or text.encode(errors="replace").decode() == text


def check_version(info: Json) -> None:
    if info.get("protocol") != PROTOCOL_VERSION:
        raise unavailable(
            f"The running daemon (Roost {info.get('version')}) speaks protocol "
            f"{info.get('protocol')}, and this client speaks {PROTOCOL_VERSION}. "
            f"Run `{RESTART_COMMAND}`; the next command starts the new one."
        )
    # A protocol grows without a new number, so a daemon also serves clients older than itself.
    if _release(info["version"]) < _release(__version__):
        raise unavailable(
            f"The running daemon is Roost {info['version']}, and this client is {__version__}. "
            f"Run `{RESTART_COMMAND}`; the next command starts the new one."
        )


def _release(version: str) -> list[int]:
    return [int(number) for number in version.split(".")[:2]]


def encode(method: str, params: Json, request_id: int | None = None) -> bytes:
    """A request's line. Raises TypeError or ValueError for what JSON cannot spell, such as NaN."""
    # The id goes first, where the daemon finds it even in a line that it cannot decode.
    head = {} if request_id is None else {"id": request_id}
    text = _encode({"jsonrpc": "2.0", **head, "method": method, "params": params})
    return f"{text}\n".encode(errors="backslashreplace")


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    return json.loads(msgspec.json.encode(value))


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain).encode


def decode(line: bytes, loads: Callable[[bytes], Json] = json.loads) -> Json:
    """A line's message. A result stays JSON: its reader may want it exact, or only in part."""
    if head := _BEFORE_RESULT.match(line):
        return {"id": int(head[1]), "result": line[head.end() : line.rindex(b"}")]}
    try:
        message = parse(line, loads)
    except RoostError as error:
        request_id = salvage_id(line)
        if request_id is None:
            return {"method": "unreadable"}
        return {"id": request_id, "error": error.to_wire()}
    if "result" in message:  # A daemon of another release may spell it otherwise.
        message["result"] = json.dumps(message["result"]).encode()
    return message


def parse(answer: bytes, loads: Callable[[bytes], Json] = json.loads) -> Json:
    """Decodes an answer. What Python cannot hold, such as a huge number, fails only its request."""
    try:
        return loads(answer)
    except (ValueError, RecursionError) as error:
        problem = f"The request was answered, but Python cannot read the answer: {error}."
        raise RoostError(Code.LIMIT, problem) from None


def is_anonymous_refusal(message: Json) -> bool:
    """Whether the daemon refused a line whose id it could not read. Any request may be meant."""
    return "error" in message and message.get("id") is None


def result_of(response: Json, method: str) -> bytes:
    if method in _CALLS and is_anonymous_refusal(response):
        raise RoostError(
            Code.OUTCOME_UNKNOWN,
            "The daemon refused this call or an earlier message: outcome unknown. "
            f"{_CHECK_FIRST} It said: {response['error']['message']}",
        )
    if error := response.get("error"):
        kind = Dropped if error["code"] == Code.DAEMON_UNAVAILABLE else RoostError
        raise kind(error["code"], error["message"], error.get("data"))
    result: bytes = response["result"]
    return result


def connection_lost(method: str | None = None) -> RoostError:
    """The error for a closed connection. `method` is that of a request that got no reply."""
    if method in _CALLS:
        return RoostError(
            Code.OUTCOME_UNKNOWN,
            f"The daemon went away during the call: outcome unknown. {_CHECK_FIRST}",
        )
    message = "The daemon closed the connection. Try again: it starts when needed."
    return Dropped(Code.DAEMON_UNAVAILABLE, message)


def not_connected() -> RoostError:
    return unavailable("This client is closed, or not yet connected. Use it in its `with` block.")


def typed[T](value: object, kind: type[T]) -> T:
    return msgspec.convert(value, kind)


def typed_event(params: Json) -> Event | None:
    """An event as its class, or None for a type that a newer daemon has added."""
    kind: Any = EVENT_TYPES.get(params["type"])
    return None if kind is None else typed(params, kind)
