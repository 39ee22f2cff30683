"""A session's open turns. Each freezes the names and schemas of the session's tools."""

import itertools
from collections.abc import Callable

from roost_protocol import limits
from roost_protocol.errors import Code, RoostError
from roost_protocol.events import BaseEvent, TurnEnd, TurnStart
from roostd.sessions.offer import Offer


class Turns:
    def __init__(self, session_id: str, emit: Callable[[BaseEvent], None]) -> None:
        self._ids = (f"{session_id}-t{number}" for number in itertools.count(1))
        self._emit = emit
        self._open: dict[str, Offer] = {}

    def __getitem__(self, turn_id: str) -> Offer:
        if turn_id not in self._open:
            message = f"No open turn '{turn_id}' in this session. Begin one with turn.start."
            raise RoostError(Code.UNKNOWN_TURN, message)
        return self._open[turn_id]

    def start(self, tools: Offer) -> str:
        if len(self._open) >= limits.OPEN_TURNS:
            message = f"A session may have {limits.OPEN_TURNS} open turns. End one with turn.end."
            raise RoostError(Code.LIMIT, message)
        turn_id = next(self._ids)
        self._open[turn_id] = tools
        self._emit(TurnStart(turn_id, tools.count))
        return turn_id

    def end(self, turn_id: str | None) -> None:
        """Without an id, ends the newest."""
        turn_id = turn_id or next(reversed(self._open), "")
        self[turn_id]
        del self._open[turn_id]
        self._emit(TurnEnd(turn_id))

    def end_all(self) -> None:
        for turn_id in list(self._open):
            self.end(turn_id)
