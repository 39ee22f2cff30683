"""Servers that nobody waits for start once agents have stopped arriving."""

import asyncio
import math

from roostd.servers import lull


async def test_a_server_is_held_back_only_until_someone_waits_for_it(monkeypatch):
    monkeypatch.setattr(lull, "_QUIET_SECONDS", math.inf)
    monkeypatch.setattr(lull, "_LONGEST_WAIT_SECONDS", 3600)
    callers, gate, has_looked = [], lull.Lull(), asyncio.Event()

    def is_awaited():
        has_looked.set()
        return bool(callers)

    gate.note_arrival()
    start = asyncio.create_task(gate.wait(unless=is_awaited))
    await has_looked.wait()
    assert not start.done()
    callers.append("a call")
    gate.look_again()
    await start


async def test_agents_that_keep_arriving_do_not_hold_a_server_back_for_good(monkeypatch):
    monkeypatch.setattr(lull, "_QUIET_SECONDS", math.inf)
    monkeypatch.setattr(lull, "_LONGEST_WAIT_SECONDS", 0.01)
    gate = lull.Lull()
    gate.note_arrival()
    await asyncio.wait_for(gate.wait(unless=lambda: False), 60)
