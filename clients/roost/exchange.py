"""The parts of a conversation with the daemon that do not depend on how a client waits."""

from __future__ import annotations

import os

from roost.dial import RESTART_COMMAND, unavailable
from roost_protocol import PROTOCOL_VERSION
from roost_protocol.errors import Code, RoostError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, Literal, TypeAlias, TypedDict, TypeVar

    from roost_protocol.events import Event
    from roost_protocol.records import NamingStyle

    T = TypeVar("T")
    Json: TypeAlias = dict[str, Any]

    class SessionOptions(TypedDict, total=False):
        cwd: str | os.PathLike[str]
        env: Mapping[str, str]
        config: str | os.PathLike[str] | None
        naming: NamingStyle | None
        tools: list[str] | None
        include_tools: list[str]
        exclude_tools: list[str]
        warm_up: Literal["background", "wait", "none"]
        approvals: bool
        one_shot: bool
        events: list[str] | None


def session_params(options: SessionOptions, env: Mapping[str, str]) -> Json:
    """A session is this process's view unless the options say otherwise."""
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


def result_of(response: Json) -> Json:
    if error := response.get("error"):
        raise RoostError(error["code"], error["message"], error.get("data"))
    result: Json = response["result"]
    return result


def connection_lost(method: str | None = None) -> RoostError:
    if method in ("tools.call", "tools/call"):
        return RoostError(
            Code.OUTCOME_UNKNOWN,
            "The daemon went away during the call: outcome unknown. "
            "Check whether it took effect before you repeat it.",
        )
    return unavailable("The daemon closed the connection. Try again: it starts when needed.")


def typed(value: object, kind: type[T]) -> T:
    import msgspec

    return msgspec.convert(value, kind)


def typed_event(params: Json) -> Event | None:
    """None for a type that a newer daemon has added."""
    from roost_protocol.events import EVENT_TYPES

    kind: Any = EVENT_TYPES.get(params["type"])
    return None if kind is None else typed(params, kind)
