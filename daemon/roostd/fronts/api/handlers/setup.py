"""Handles the methods that move agents' servers behind Roost, and back."""

from roost_protocol.errors import Code, RoostError
from roost_protocol.events import Info
from roost_protocol.methods.setup import ApplySetup, PlanSetup, SetupReport, UndoSetup
from roostd.fronts.api.dispatch import Request, handler
lazy from roostd.setup import runs


class _Host:
    """The daemon's part in the checks of one request."""

    def __init__(self, request: Request) -> None:
        self._connection = request.connection

    def tell(self, progress: str) -> None:
        self._connection.daemon.bus.tell(self._connection, Info(message=progress))

    async def hear_from_server(self, config_file: str) -> None:
        leases = [
            lease
            for session in self._connection.daemon.sessions.values()
            if session.config.explicit and session.config.explicit.path == config_file
            for lease in session.leases.values()
        ]
        if not leases:
            raise RoostError(Code.SERVER_UNAVAILABLE, "its new entry does not reach this daemon")
        lease = leases[-1]
        if lease.state == "idle":
            lease.claim().start()
        await lease.settled()
        if lease.state != "connected":
            raise lease.unavailable()


@handler
async def plan_setup(request: Request, params: PlanSetup) -> SetupReport:
    return await runs.plan(params)


@handler
async def apply_setup(request: Request, params: ApplySetup) -> SetupReport:
    return await runs.apply(params, _Host(request))


@handler
async def undo_setup(request: Request, params: UndoSetup) -> SetupReport:
    return await runs.undo(params, request.connection.daemon.apply_edits)
