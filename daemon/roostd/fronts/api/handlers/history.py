"""Handles the methods that read the history of calls."""

from roost_protocol.methods.history import HistoryStats, ListHistory, PastCalls, SumHistory
from roostd.fronts.api.dispatch import Request, handler


@handler
async def list_history(request: Request, params: ListHistory) -> PastCalls:
    return await request.connection.daemon.history.find(params)


@handler
async def sum_history(request: Request, params: SumHistory) -> HistoryStats:
    return await request.connection.daemon.history.sum_up(params)
