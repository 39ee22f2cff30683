"""One tool call, from the arguments as they were written to its outcome as text."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from roost.results import result_text
from roost_protocol.errors import Code, RoostError

Caller = Callable[[str, dict[str, Any]], Awaitable[dict[str, Any]]]

_INTERRUPTED = "The call was interrupted. It may have taken effect."


@dataclass(eq=False)
class ToolCall:
    """`arguments` is meant to be JSON. `result` is None until the call has ended."""

    name: str = ""
    arguments: str = ""
    id: str = ""
    result: str | None = None
    is_error: bool = False
    seconds: float = 0

    def parsed_arguments(self) -> dict[str, Any]:
        try:
            return msgspec.json.decode(self.arguments.strip() or "{}", type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError) as error:
            message = f"The arguments are not a JSON object ({error}), so the tool was not called."
            raise RoostError(Code.INVALID_PARAMS, message) from None

    async def run(self, call: Caller) -> None:
        """A failure becomes the result. Only a lost daemon is raised too: no call can follow."""
        started = time.monotonic()
        text, is_error = _INTERRUPTED, True
        try:
            result = await call(self.name, self.parsed_arguments())
            text, is_error = result_text(result), result.get("isError") is True
        except RoostError as error:
            text = error.message
            if error.code == Code.DAEMON_UNAVAILABLE:
                raise
        finally:
            self.result, self.is_error = text, is_error
            self.seconds = round(time.monotonic() - started, 3)
