"""Words a server's failures for the user. What the server wrote is scrubbed here."""

import json
import shlex

from roost_protocol.errors import Code, RoostError
from roostd.config.launch import Launch
from roostd.servers.channels.transport import Refused, TransportError

_LONGEST_REASON = 4000


def sentence(launch: Launch, reason: str) -> str:
    text = launch.secrets.scrub(reason)[:_LONGEST_REASON]
    return text if "\n" in text or text.endswith((".", "?")) else f"{text}."


def note(name: str, error: str) -> str:
    return f"MCP server '{name}' failed: {error}"


def unavailable(name: str, error: str, backoff_seconds: int = 0) -> RoostError:
    message = f"Server '{name}' is unavailable: {error}"
    if backoff_seconds > 1:
        message += (
            f"\nIt keeps failing, so the next try is in {backoff_seconds} s. "
            f"`roost restart {shlex.quote(name)}` tries now."
        )
    return RoostError(Code.SERVER_UNAVAILABLE, message)


def call_error(launch: Launch, error: Refused | TransportError) -> RoostError:
    name = launch.entry.name
    reason = sentence(launch, str(error))
    if isinstance(error, Refused):
        data = {"code": error.body.code, "data": _scrubbed(launch, error.body.data)}
        return RoostError(Code.SERVER_ERROR, f"Server '{name}' refused the call: {reason}", data)
    if error.code is Code.SERVER_UNAVAILABLE:
        return unavailable(name, reason)
    if error.code is Code.OUTCOME_UNKNOWN:
        return RoostError(
            error.code,
            f"Server '{name}' gave no answer, outcome unknown: {reason}\n"
            "The call was not sent again. Check whether it took effect before you repeat it.",
        )
    return RoostError(error.code, f"The call to server '{name}' failed: {reason}")


def _scrubbed(launch: Launch, value: object) -> object:
    text = json.dumps(value)
    scrubbed = launch.secrets.scrub(text)
    return value if scrubbed == text else scrubbed
