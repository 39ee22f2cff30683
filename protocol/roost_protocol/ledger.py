"""What must be known of an agent's conversation to carry it over to the next daemon."""

import json
lazy from collections.abc import Hashable
lazy from typing import Any

from roost_protocol import limits

_LASTING = {
    "initialize",
    "server/discover",
    "logging/setLevel",
    "resources/subscribe",
    "resources/unsubscribe",
    "subscriptions/listen",
}
_LONGEST_METHOD = 32


class Ledger:
    """Which requests are open, in both directions, and which have set up the conversation."""

    def __init__(self) -> None:
        self.open: dict[Hashable, str] = {}  # The method of each request of the agent's.
        self.questions: list[Hashable] = []  # The requests that the agent has yet to answer.
        self.last_question = 0
        # Requests whose effect lasts: by id while they are open or streaming, then by effect.
        self._lasting: dict[Hashable, str] = {}
        self._effects: dict[str, str] = {}

    @classmethod
    def resumed(cls, replay: list[str], last_question: int) -> Ledger:
        """The ledger whose `replay` that is."""
        ledger = cls()
        ledger.last_question = last_question
        for line in replay:
            match _parse(line):
                case {"method": "subscriptions/listen", "id": int(key) | str(key)}:
                    ledger._lasting[key] = line
                case _:
                    ledger._take_effect(line)
        return ledger

    @classmethod
    def from_record(cls, record: list[Any]) -> tuple[Ledger, int, int]:
        ledger = cls()
        handled, written, opened, lasting, *rest = record
        ledger.open, ledger._lasting = dict(opened), dict(lasting)
        ledger._effects, ledger.questions, ledger.last_question = rest
        return ledger, handled, written

    def record(self, handled: int, written: int) -> tuple[object, ...]:
        """For a spool, of whose inbox and outbox the ledger accounts for that many bytes."""
        by_id = [*self.open.items()], [*self._lasting.items()]
        return handled, written, *by_id, self._effects, self.questions, self.last_question

    @property
    def replay(self) -> list[str]:
        """The lines that bring a new daemon up to date."""
        streams = (line for key, line in self._lasting.items() if key not in self.open)
        return [*self._effects.values(), *streams]

    def note_request(self, request_id: Hashable, method: str, params: Any) -> None:
        """`params` is a buffer of JSON."""
        self.open[request_id] = method[:_LONGEST_METHOD]
        if method in _LASTING:
            kept = sum(map(len, [*self._effects.values(), *self._lasting.values()]))
            if kept + len(params) <= limits.REPLAYED_SETUP_BYTES or "unsubscribe" in method:
                head = json.dumps({"jsonrpc": "2.0", "id": request_id, "method": method})
                self._lasting[request_id] = f'{head[:-1]},"params":{str(params, "utf-8")}}}'

    def note_stream(self, request_id: Hashable) -> None:
        """A `subscriptions/listen` is acknowledged, and the next daemon can go on with it."""
        if request_id in self._lasting:
            self.open.pop(request_id, None)

    def note_end(self, request_id: Hashable, *, has_succeeded: bool = False) -> None:
        self.open.pop(request_id, None)
        if self._lasting and (line := self._lasting.pop(request_id, None)) and has_succeeded:
            self._take_effect(line)

    def _take_effect(self, line: str) -> None:
        match _parse(line):
            case {"method": "initialize"}:
                self._effects["opening"] = line
            case {"method": "server/discover"}:
                self._effects.setdefault("opening", line)
            case {"method": "logging/setLevel"}:
                self._effects["level"] = line
            case {"method": "resources/subscribe", "params": {"uri": uri}}:
                self._effects[f"resource {uri}"] = line
            case {"method": "resources/unsubscribe", "params": {"uri": uri}}:
                self._effects.pop(f"resource {uri}", None)


def _parse(line: str) -> object:
    try:
        return json.loads(line)
    except ValueError, RecursionError:
        return None
