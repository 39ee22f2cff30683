"""One tool call, from the arguments as they were written to its outcome as text."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from roost.results import read_result, result_text
from roost_protocol.errors import Code, RoostError

_INTERRUPTED = "The call was interrupted. It may have taken effect."


@dataclass(eq=False)
class ToolCall:
    """One call. `arguments` is meant to be JSON. `result` is None until the call has ended."""

    name: str = ""
    arguments: str = ""
    id: str = ""
    # What else the endpoint put in the call and in its `function`. It wants them back.
    extras: dict[str, Any] = field(default_factory=dict)
    function_extras: dict[str, Any] = field(default_factory=dict)
    result: str | None = None
    is_error: bool = False
    seconds: float = 0
    links: list[dict[str, Any]] = field(default_factory=list)  # The result's `resource_link`s.
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    def parsed_arguments(self) -> dict[str, Any]:
        try:
            return msgspec.json.decode(self.arguments.strip() or "{}", type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError) as error:
            message = f"The arguments are not a JSON object ({error}), so the tool was not called."
            raise RoostError(Code.INVALID_PARAMS, message) from None

    def request(self) -> tuple[str, dict[str, Any]]:
        """The socket method that makes the call, and its params."""
        return "tools.call", {"name": self.name, "arguments": self.parsed_arguments()}

    def text_of(self, result: dict[str, Any]) -> str:
        return result_text(result)

    async def run(self, request_json: Callable[..., Awaitable[bytes]]) -> None:
        """Makes the call. A failure becomes the result; a lost daemon is raised as well."""
        started = time.monotonic()
        text, is_error = _INTERRUPTED, True
        try:
            method, params = self.request()
            result = read_result(await request_json(method, **params))
            text, is_error = self.text_of(result), result.get("isError") is True
            self.links = _links(result)
        except RoostError as error:
            text = error.message
            if error.code == Code.DAEMON_UNAVAILABLE:
                raise
        finally:
            self.result, self.is_error = text, is_error
            self.seconds = round(time.monotonic() - started, 3)
            self.ended.set()


def _links(result: dict[str, Any]) -> list[dict[str, Any]]:
    """The links among a tool's content, or in a prompt's messages."""
    parts = result.get("content") or result.get("messages")
    found: list[Any] = []
    for part in parts if isinstance(parts, list) else ():
        match part.get("content", part) if isinstance(part, dict) else None:
            case {"type": "resource_link", "uri": str()} as link:
                found.append(link)
    return found
