"""Calls that a stateless server answers in several rounds (`requestState`)."""

from typing import Any

from roost_protocol.codec import Members
from roost_protocol.errors import Code
from roostd.mcp import wire
from roostd.servers.channels.transport import TransportError

MOST_ROUNDS = 10

# Roost declares neither capability, so these only let a server that asks anyway move on.
_INPUT_RESPONSES: dict[str, object] = {
    "elicitation/create": {"action": "cancel"},
    "roots/list": {"roots": []},
}


def is_complete(result: Members) -> bool:
    kind = wire.read(result.get("resultType"), str) or "complete"
    if kind not in ("complete", "input_required"):
        raise TransportError(f"its result has the unknown type '{kind}'", Code.SERVER_ERROR)
    return kind == "complete"


def continuation(result: Members) -> dict[str, Any]:
    """What the next round adds to the call's params."""
    added: dict[str, Any] = {}
    if wire.read(result.get("requestState"), str) is not None:
        added["requestState"] = result["requestState"]
    for key, request in (wire.read(result.get("inputRequests"), dict) or {}).items():
        method = str(wire.dig(request, "method"))
        if method not in _INPUT_RESPONSES:
            reason = f"it needs {method}, which Roost does not offer"
            raise TransportError(reason, Code.SERVER_ERROR)
        added.setdefault("inputResponses", {})[key] = _INPUT_RESPONSES[method]
    if not added:  # The next round would be the same call over again.
        raise TransportError("it asked for input without saying which", Code.SERVER_ERROR)
    return added
