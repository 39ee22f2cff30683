"""Puts servers' requests, and Roost's requests for approval, to an agent.

A legacy agent gets a request. A modern one can only be answered `input_required`, so its call is
parked under a single-use handle, and goes on when the agent comes back. It is never sent again.
"""

import asyncio
import itertools
import secrets
from typing import Any

import msgspec

from roost_protocol import indenting, limits
from roost_protocol.codec import Members
from roost_protocol.errors import Code, RoostError
from roostd.fronts.gateway.conversation import Asked
from roostd.mcp import eras, kinds, wire
from roostd.mcp.call import APPROVE, Call
from roostd.rpc import refusals
from roostd.rpc.errors import NoReply, Refused
from roostd.rpc.peer import Peer

_HANDLE = "roost:"
_LONGEST_ARGUMENTS = 4000


class _Parking:
    """A modern agent's call, with the questions that it has not answered yet."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.open: dict[str, tuple[str, object, asyncio.Future[Members]]] = {}
        self.handle: str | None = None
        self.expiry: asyncio.TimerHandle | None = None

    def drop_questions(self) -> None:
        for _, _, answer in self.open.values():
            if not answer.done():
                answer.set_exception(refusals.CANCELLED)


class Questions:
    # What any of several servers may ask. `tasks/list` would show it the others' tasks.
    METHODS = (*wire.NEEDS, APPROVE, "tasks/get", "tasks/result", "tasks/cancel")

    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._era: eras.Era | None = None
        self._opened = asyncio.Event()
        self._keys = (f"q{number}" for number in itertools.count(1))
        self._by_call: dict[Call, _Parking] = {}
        self._by_handle: dict[str, _Parking] = {}

    @property
    def is_open(self) -> bool:
        return self._era is not None

    def open(self, era: eras.Era) -> None:
        self._era = era
        self._opened.set()

    def close(self) -> None:
        self._opened.set()
        for parking in list(self._by_handle.values()):
            self._abandon(parking)

    async def put(self, method: str, params: dict[str, Any], call: Call | None) -> Members:
        if method == APPROVE:
            return await self._seek_approval(params, call)
        await self._opened.wait()
        if call and call.era.is_modern and call.method in kinds.ACTIONS:
            return await self._park(method, params, call)
        if self._era is not eras.LEGACY:
            raise RoostError(Code.METHOD_NOT_FOUND, "The client takes requests only during a call.")
        if "url" in params and method == wire.ELICIT:  # Only the legacy era has ids for these.
            params = {"elicitationId": secrets.token_urlsafe(), **params}
        try:
            return await self._peer.ask(method, params, call and call.id)
        except Refused as refusal:
            body = refusal.body
            raise RoostError(body.code, body.message, body.data or None) from None
        except NoReply as error:
            raise RoostError(Code.INTERNAL_ERROR, str(error)) from None

    def resume(self, asked: Asked) -> bool:
        """Takes an agent's answers. False if the state is a server's, to be passed on to it."""
        handle = wire.read_text(asked.params["requestState"])
        if not handle.startswith(_HANDLE):
            return False
        parking = self._by_handle.get(handle)
        if parking is None or parking.call.method != asked.method:
            raise RoostError(
                Code.INVALID_PARAMS,
                "This requestState was used already, has expired, or is from before the daemon "
                "restarted. Check whether the call took effect before you repeat it.",
            )
        call = parking.call
        self._unpark(parking)
        call.id, call.meta = asked.key, asked.meta
        self._peer.serving[call.id] = call
        for key, answer in wire.members(asked.params.get("inputResponses")).items():
            if (question := parking.open.pop(key, None)) and not question[2].done():
                question[2].set_result(wire.members(answer))
        self._ask_what_is_open(parking)
        if call.has_ended:
            call.caller.finish(call)
        return True

    async def _seek_approval(self, question: dict[str, Any], call: Call | None) -> Members:
        elicitation = call.hello.declared().get("elicitation") if call else None
        if not isinstance(elicitation, dict) or (elicitation and "form" not in elicitation):
            raise refusals.no_such_method()
        spelt = msgspec.json.encode(question["arguments"]).decode()
        if len(spelt) <= _LONGEST_ARGUMENTS and indenting.is_shallow(spelt):
            spelt = msgspec.json.format(spelt)
        if (excess := len(spelt) - _LONGEST_ARGUMENTS) > 0:
            spelt = f"{spelt[:_LONGEST_ARGUMENTS]}\n… and {excess} more characters"
        message = f"Allow {question['tool']} to run? Roost asks because of {question['reason']}."
        always = {
            "type": "boolean",
            "title": "Allow it for the rest of this session",
            "default": False,
        }
        params = {
            "message": f"{message}\n{spelt}",
            "requestedSchema": {"type": "object", "properties": {"for_session": always}},
        }
        answer = await self.put(wire.ELICIT, params, call)
        decision = "deny"
        if wire.read_text(answer.get("action")) == "accept":
            is_lasting = wire.members(answer.get("content")).get("for_session") == wire.TRUE
            decision = "session" if is_lasting else "once"
        return {"decision": wire.encode(decision)}

    async def _park(self, method: str, params: dict[str, Any], call: Call) -> Members:
        if call.has_ended:
            raise refusals.CANCELLED
        if (parking := self._by_call.get(call)) is None:
            parking = self._by_call[call] = _Parking(call)
            call.on_end.append(self._note_end)
        key, answer = next(self._keys), asyncio.Future[Members]()
        parking.open[key] = (method, params, answer)
        self._ask_what_is_open(parking)
        try:
            return await answer
        finally:
            parking.open.pop(key, None)

    def _note_end(self, call: Call) -> None:
        """Its questions stand: on stdio they may have been about another of the agent's calls."""
        parking = self._by_call.pop(call)
        if parking.handle is None:
            parking.drop_questions()

    def _ask_what_is_open(self, parking: _Parking) -> None:
        call = parking.call
        if parking.open and self._peer.serving.get(call.id) is call:
            if len(self._by_handle) >= limits.OPEN_QUESTIONS:  # An agent need not come back.
                self._abandon(next(iter(self._by_handle.values())))
            parking.handle = _HANDLE + secrets.token_urlsafe()
            parking.expiry = asyncio.get_running_loop().call_later(
                limits.QUESTION_SECONDS, self._abandon, parking
            )
            self._by_handle[parking.handle] = parking
            requests = {key: (method, params) for key, (method, params, _) in parking.open.items()}
            request_id, call.id = call.id, object()
            self._peer.reply(request_id, eras.input_required(parking.handle, requests))

    def _unpark(self, parking: _Parking) -> None:
        if parking.handle and parking.expiry:
            del self._by_handle[parking.handle]
            parking.expiry.cancel()
            parking.handle = None

    def _abandon(self, parking: _Parking) -> None:
        self._unpark(parking)
        parking.call.cancel()
        parking.drop_questions()
