"""Handles the methods that begin and end a session, and answer its questions."""

from roost_protocol import limits
from roost_protocol.errors import Code, RoostError
from roost_protocol.methods.base import Done
from roost_protocol.methods.sessions import (
    AnswerApproval,
    AttachGateway,
    EndSession,
    SessionStarted,
    StartSession,
)
from roostd.fronts.api.dispatch import Request, handler


@handler
async def start_session(request: Request, params: StartSession) -> SessionStarted:
    connection = request.connection
    if len(connection.sessions) >= limits.SESSIONS:
        raise RoostError(Code.LIMIT, f"A connection may have {limits.SESSIONS} sessions. End one.")
    session = connection.daemon.start_session(params, connection)
    connection.sessions[session.id] = session
    if params.warm_up == "wait":
        try:
            await session.announcer.warm.wait()
        except BaseException:
            connection.end_session(session, "its start was cancelled")
            raise
    config = session.config
    return SessionStarted(session.id, config.locations.project, config.settings.agent)


@handler
async def end_session(request: Request, params: EndSession) -> Done:
    request.connection.end_session(request.session(params), "its client ended it")
    return Done()


@handler
async def answer_approval(request: Request, params: AnswerApproval) -> Done:
    for session in request.connection.sessions.values():
        if session.approvals.answer(params.approval_id, params.decision):
            return Done()
    message = f"No call of this connection waits for approval '{params.approval_id}'."
    raise RoostError(Code.INVALID_PARAMS, message)


@handler
async def attach_gateway(request: Request, params: AttachGateway) -> None:
    from roostd.fronts.gateway.gateway import Gateway

    gateway = Gateway(request.connection, params)
    request.connection.reply(request.request_id, Done())
    gateway.take_over(params.replay)
