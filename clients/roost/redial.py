"""Decides when a client dials the daemon again. The clients do the dialling and the waiting.

A client that has lost its daemon starts the next one for work that the user asks for. While it is
idle it only looks for one, every `WATCH_SECONDS`, so that `roost daemon stop` holds.
"""

from roost.exchange import Dropped
from roost_protocol.errors import Code, RoostError

WATCH_SECONDS = 0.5
GREETING = "daemon.info"
# The requests that open a session. An idle daemon may refuse them to make way for a better one.
ATTACHING = ("session.start", "gateway.attach", "gateway.serve")

_PAUSES = (0, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)


class Redial:
    """The attempts at one request, which is the greeting or one of `ATTACHING`."""

    def __init__(self, method: str) -> None:
        self._method = method
        self._pauses = iter(_PAUSES)

    def pause_after(self, error: RoostError) -> float:
        """The seconds to wait before the next attempt. Raises `error` if there is to be none."""
        # A daemon on its way out still takes connections for a moment, and then drops them.
        # But `session.start` may wait long for its warm-up, so the user may have stopped that one.
        was_leaving = isinstance(error, Dropped) and self._method != "session.start"
        pause = next(self._pauses, None)
        if pause is None or not (was_leaving or gives_way(error.to_wire())):
            raise error
        return pause


def gives_way(error: object) -> bool:
    """Whether a JSON-RPC error says that the daemon is leaving, and that the next one will do."""
    match error:
        case {"code": Code.DAEMON_UNAVAILABLE, "data": {"retry": True}}:
            return True
    return False
