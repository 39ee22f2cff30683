"""One run of setup from end to end, with the slow parts off the loop."""

import asyncio
import os
import shutil
from collections.abc import Callable

from roost_protocol import paths
from roost_protocol.methods.setup import ApplySetup, PlanSetup, SetupReport, UndoSetup
from roostd.setup.check import Host, check_all
from roostd.setup.journal import Journal, only_one_run
from roostd.setup.moving import carry_out
from roostd.setup.plan import Plan
from roostd.setup.undoing import Undoing


async def plan(request: PlanSetup) -> SetupReport:
    return _report(await asyncio.to_thread(Plan, request))


async def apply(request: ApplySetup, host: Host) -> SetupReport:
    planned = await asyncio.to_thread(Plan, request)
    state, chosen = planned.survey.locations.state, set(request.steps)
    moves = [move for move in planned.moves if move.step.id in chosen]
    reasons = {
        move.step.id: "it was not in the plan that was shown"
        for move in planned.moves
        if move.step.id not in chosen
    }
    scratch, logins = os.path.join(state, "checks"), {}
    with only_one_run(state):
        journal = await asyncio.to_thread(Journal, state)
        try:
            failures = await check_all(moves, planned.command, scratch, host)
            reasons |= {key: failure.reason for key, failure in failures.items()}
            passed = [move for move in moves if move.step.id not in failures]
            reasons |= await _to_the_end(lambda: carry_out(passed, journal))
            if request.logins:
                logins = {
                    key: each.login_config for key, each in failures.items() if each.login_config
                }
        finally:
            if not logins:
                shutil.rmtree(scratch, ignore_errors=True)
    for step in planned.steps:
        if step.id in reasons:
            step.action, step.reason = "leave", reasons[step.id]
            step.login_config = logins.get(step.id)
    return _report(planned)


async def undo(request: UndoSetup, apply_edits: Callable[[], None]) -> SetupReport:
    loop = asyncio.get_running_loop()

    async def on_the_loop() -> None:
        apply_edits()

    def from_the_thread() -> None:
        asyncio.run_coroutine_threadsafe(on_the_loop(), loop).result()

    state = paths.state_folder(request.env)
    if request.dry_run:
        return await asyncio.to_thread(lambda: Undoing(request, Journal(state)).run())
    with only_one_run(state):
        shutil.rmtree(os.path.join(state, "checks"), ignore_errors=True)
        return await _to_the_end(lambda: Undoing(request, Journal(state), from_the_thread).run())


async def _to_the_end[T](edit: Callable[[], T]) -> T:
    """A thread cannot be cancelled, so a cancelled run keeps its lock until the edits are done."""
    editing = asyncio.ensure_future(asyncio.to_thread(edit))
    try:
        return await asyncio.shield(editing)
    finally:
        await asyncio.wait([editing])


def _report(planned: Plan) -> SetupReport:
    return SetupReport(planned.steps, list(planned.survey.problems.values()), [])
