"""Many clients call many servers while servers die, clients vanish and the config changes.

The seed fixes each call and each disturbance. How they interleave is up to the machine.
"""

import asyncio
import contextlib
import random
import statistics
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import psutil
import uvloop

from measure.soak.caller import Caller, Dropped
from roost import Code
from roost_protocol.limits import MIB
from tests.harness import wait_until

CALLS_AT_ONCE = 4
NEVER_SENT = {Code.SERVER_UNAVAILABLE.name, Code.UNKNOWN_TOOL.name}
MAY_HAVE_RUN = {Code.OUTCOME_UNKNOWN.name, Code.TIMEOUT.name, "dropped"}


@dataclass
class Plan:
    clients: int = 100
    servers: int = 50
    calls: int = 1_000_000
    disturbances: int = 300
    seed: int = 1
    seconds: int = 1800


class Soak:
    def __init__(self, world, plan):
        self.world, self.plan = world, plan
        self.faults = []
        self.outcomes = []  # By the call's number.
        self.disturbed = Counter()
        self.resident = []
        self._names = [f"s{index}" for index in range(plan.servers)]
        self._revisions = Counter()
        self._removed = None
        self._callers = {}
        self._call_dice = random.Random(plan.seed)
        self._chaos_dice = random.Random(f"chaos {plan.seed}")

    def run(self):
        """Returns the figures. What went wrong is in `faults`."""
        self.world.settings(linger_seconds=0.5)
        self.world.trust()
        self._configure()
        self.daemon = self.world.daemon()
        with self.world.client() as client:
            client.session(cwd=self.world.project, warm_up="wait")
        descriptors = self._descriptors_at_rest()
        started = time.monotonic()
        uvloop.run(asyncio.wait_for(self._storm(), self.plan.seconds))
        seconds = time.monotonic() - started

        if (descriptors_after := self._descriptors_at_rest()) != descriptors:
            self.faults.append(f"descriptors went from {descriptors} to {descriptors_after}")
        self._check_side_effects()
        size = len(self.resident) // 5
        fifths = [round(statistics.median(self.resident[n * size :][:size])) for n in range(5)]
        early, late = fifths[2], fifths[4]  # Before the middle, bounded caches are still filling.
        if late > 1.1 * early + 8:
            self.faults.append(f"memory grew from {early} to {late} MiB")
        return {
            "seconds": round(seconds),
            "outcomes": dict(Counter(self.outcomes).most_common()),
            "disturbances": dict(self.disturbed),
            "descriptors": {"before": descriptors, "after": descriptors_after},
            "memory_mib": {"by fifth": fifths, "peak": round(max(self.resident))},
        }

    async def _storm(self):
        self._progress = asyncio.Semaphore(0)
        self._has_disturbed = asyncio.Event()
        self._calls_per_disturbance = max(self.plan.calls // self.plan.disturbances, 1)
        self._observer = await Caller.connect(self.world, self.faults)
        await asyncio.gather(self._disturb(), *map(self._client, range(self.plan.clients)))
        self._observer.drop()

    async def _client(self, index):
        while len(self.outcomes) < self.plan.calls:
            caller = self._callers[index] = await Caller.connect(self.world, self.faults)
            await asyncio.gather(*(self._keep_calling(caller) for _ in range(CALLS_AT_ONCE)))
            with contextlib.suppress(Dropped):
                await caller.request("daemon.info")  # A repeated reply would come before this.
            caller.drop()

    async def _keep_calling(self, caller):
        while (number := len(self.outcomes)) < self.plan.calls and not caller.is_dropped:
            self.outcomes.append("unanswered")
            if number % self._calls_per_disturbance == 0:
                self._progress.release()
            # Or the calls could all be over while disturbances are still to come.
            while number // self._calls_per_disturbance > self.disturbed.total() + 2:
                await self._has_disturbed.wait()
            self.outcomes[number] = await self._call(caller, number)

    async def _call(self, caller, number):
        server, roll = self._call_dice.choice(self._names), self._call_dice.random()
        params = {"name": f"mcp__{server}__write", "arguments": {"number": number}}
        if self._share_of(server) == "auto":
            params["arguments"]["claimant"] = caller.session_id
        if roll < 0.001:
            params["arguments"]["hang"] = True
            params["timeout_seconds"] = 0.05
        elif roll < 0.002:
            params["arguments"]["padding"] = "x" * 300_000
        try:
            reply = await caller.request("tools.call", **params)
        except Dropped:
            return "dropped"
        if "error" in reply:
            outcome = Code(reply["error"]["code"]).name
            if outcome not in NEVER_SENT | MAY_HAVE_RUN:
                self.faults.append(f"call {number} failed with {reply['error']}")
            return outcome
        if reply["result"] != {"content": [], "server": server, **params["arguments"]}:
            self.faults.append(f"call {number} to {server} got another's reply: {reply!s:.200}")
        return "ok"

    async def _disturb(self):
        kinds = [self._kill_server, self._drop_client, self._edit_config, self._restart_server]
        for round_number in range(self.plan.calls // self._calls_per_disturbance):
            await self._progress.acquire()
            self.resident.append(self.daemon.memory_info().rss / MIB)
            kind = kinds[round_number % len(kinds)]
            await kind(self._chaos_dice.choice(self._names), self._chaos_dice.random())
            self.disturbed[kind.__name__.strip("_")] += 1
            self._has_disturbed.set()
            self._has_disturbed.clear()

    async def _kill_server(self, name, _roll):
        listed = (await self._observer.request("servers.list"))["result"]["servers"]
        pids = [copy["pid"] for each in listed if each["name"] == name for copy in each["copies"]][
            :2
        ]
        for child in self.daemon.children():
            if child.pid in pids:
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()

    async def _drop_client(self, _name, roll):
        self._callers[sorted(self._callers)[int(roll * len(self._callers))]].drop()

    async def _edit_config(self, name, roll):
        self._revisions[name] += 1
        self._removed = name if roll < 0.25 else None  # Until the next edit.
        self._configure()

    async def _restart_server(self, name, _roll):
        await self._observer.request("servers.restart", name=name)

    def _share_of(self, name):
        """Only two are on "auto", since each client then has a process of each."""
        index = self._names.index(name)
        return "auto" if index in (0, 4) else "global" if index % 3 == 2 else "project"

    def _configure(self):
        entries = {}
        for index, name in enumerate(self._names):
            program = str(Path(__file__).with_name("server.py"))
            argv = [sys.executable, "-I", "-S", program, name, f"{self.world.root}/{name}.ledger"]
            if index % 25 == 1:
                argv = ["sh", "-c", '(setsid sleep 9000 &); exec "$@"', "-", *argv]
            entries[name] = {
                "command": argv[0],
                "args": argv[1:],
                "env": {"REVISION": str(self._revisions[name])},
                "share": self._share_of(name),
                "lifecycle": "lazy" if index % 5 == 4 else "eager",
            }
        entries.pop(self._removed, None)
        draft = self.world.write(f"{self.world.user_file}.draft", {"mcpServers": entries})
        draft.replace(self.world.user_file)

    def _descriptors_at_rest(self):
        """Once only the daemon and its warden are left, and the count has settled."""
        wait_until(lambda: len(self.world.processes()) == 2 and len(self.daemon.children()) == 1)
        counts = []
        wait_until(lambda: counts.append(self.daemon.num_fds()) or counts[-50:] == counts[-1:] * 50)
        return counts[-1]

    def _check_side_effects(self):
        effects = Counter()
        for ledger in self.world.root.glob("*.ledger"):
            effects.update(map(int, ledger.read_bytes().split()))
        for number, outcome in enumerate(self.outcomes):
            allowed = (0, 1) if outcome in MAY_HAVE_RUN else (1,) if outcome == "ok" else (0,)
            if effects[number] not in allowed:
                self.faults.append(f"call {number} ({outcome}) ran {effects[number]} times")
        if self.outcomes.count("ok") < self.plan.calls // 2:
            self.faults.append("fewer than half of the calls succeeded")
