"""Handles the methods that move agents' servers behind Roost, and back."""

from roost_protocol.events import Info
from roost_protocol.methods.setup import ApplySetup, PlanSetup, SetupReport, UndoSetup
from roostd.fronts.api.dispatch import Request, handler


@handler
async def plan_setup(request: Request, params: PlanSetup) -> SetupReport:
    from roostd.setup import runs

    return await runs.plan(params)


@handler
async def apply_setup(request: Request, params: ApplySetup) -> SetupReport:
    from roostd.setup import runs

    connection = request.connection

    def tell(message: str) -> None:
        connection.daemon.bus.tell(connection, Info(message=message))

    return await runs.apply(params, tell)


@handler
async def undo_setup(request: Request, params: UndoSetup) -> SetupReport:
    from roostd.setup import runs

    return await runs.undo(params, request.connection.daemon.apply_edits)
