"""Handles the methods that begin and end a session, and answer its questions."""

from typing import Any

from roost_protocol import limits
from roost_protocol.errors import Code, RoostError
from roost_protocol.methods.base import Done
from roost_protocol.methods.sessions import (
    AnswerApproval,
    AnswerElicitation,
    AttachGateway,
    EndSession,
    ListInstructions,
    ServerInstructions,
    SessionStarted,
    StartSession,
)
from roostd.fronts.api.caller import ApiCaller
from roostd.fronts.api.dispatch import Request, handler


@handler
async def start_session(request: Request, params: StartSession) -> SessionStarted:
    connection = request.connection
    if len(connection.callers) >= limits.SESSIONS:
        raise RoostError(Code.LIMIT, f"A connection may have {limits.SESSIONS} sessions. End one.")
    caller = ApiCaller(connection, connection, params)
    session = caller.session
    connection.callers[session.id] = caller
    if params.warm_up == "wait":
        try:
            await session.announcer.warm.wait()
        except BaseException:
            connection.end_session(session.id, "its start was cancelled")
            raise
    config = session.config
    return SessionStarted(session.id, config.locations.project, config.settings.agent)


@handler
async def end_session(request: Request, params: EndSession) -> Done:
    request.connection.end_session(request.session(params).id, "its client ended it")
    return Done()


@handler
async def list_instructions(request: Request, params: ListInstructions) -> ServerInstructions:
    return ServerInstructions(request.session(params).instructions())


@handler
async def answer_approval(request: Request, params: AnswerApproval) -> Done:
    return _answer(request, "approval", params.approval_id, {"decision": params.decision})


@handler
async def answer_elicitation(request: Request, params: AnswerElicitation) -> Done:
    answer = {"action": params.action, "content": params.content}
    return _answer(request, "elicitation", params.elicitation_id, answer)


@handler
async def attach_gateway(request: Request, params: AttachGateway) -> None:
    message = "This connection serves the socket API. Send gateway.attach first, on a new one."
    raise RoostError(Code.INVALID_REQUEST, message)


def _answer(request: Request, noun: str, question: str, answer: dict[str, Any]) -> Done:
    is_of_that_kind = question.rpartition("-")[2].startswith(noun[0])
    if is_of_that_kind and any(
        e.answer(question, answer) for e in request.connection.callers.values()
    ):
        return Done()
    message = f"No call of this connection waits for {noun} '{question}'."
    raise RoostError(Code.INVALID_PARAMS, message)
