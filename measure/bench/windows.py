"""Eight agent windows on five public servers: with their own copies, and through Roost."""

import concurrent.futures
import statistics
import time

from measure.bench import load
from measure.bench.hosts import Host, RoostGateway
from tests.harness import BIN, wait_until

MIB = 1024 * 1024
WINDOWS = 8
OWN, STAND_INS, COMBINED = "Their own servers", "Each `roost mcp NAME`", "One `roost mcp` each"
COMMANDS = {
    name: [f"mcp-server-{name}", *["."] * (name == "filesystem")]
    for name in ("filesystem", "everything", "memory", "sequential-thinking", "time")
}
_THOUGHT = {"thought": "hi", "thoughtNumber": 1, "totalThoughts": 1, "nextThoughtNeeded": False}
_CALLS = {
    "sequential-thinking": {"name": "sequentialthinking", "arguments": _THOUGHT},
    "time": {"name": "get_current_time", "arguments": {"timezone": "UTC"}},
}
_SETTLE_SECONDS = 5


def open_together(host, commands, env=()):
    """The milliseconds until all have listed their tools, and the connections."""

    def list_tools(argv):
        lines = host.stdio(*argv, env=env)
        assert lines.request("tools/list")["tools"]
        return lines

    opened = []
    with concurrent.futures.ThreadPoolExecutor(len(commands)) as pool:
        return load.milliseconds(lambda: opened.extend(pool.map(list_tools, commands))), opened


def memory(host):
    time.sleep(_SETTLE_SECONDS)  # Servers may still be starting behind their cached catalogs.
    found = [process.memory_full_info() for process in host.processes()]
    return sum(each.pss for each in found) / MIB, sum(each.rss for each in found) / MIB


def one_each(host, commands, env=()):
    ready, opened = open_together(host, commands * WINDOWS, env)
    idle, resident = memory(host)
    for name, lines in zip([*COMMANDS] * WINDOWS, opened, strict=True):
        if name in _CALLS:
            assert not lines.request("tools/call", **_CALLS[name]).get("isError")
    return {"ready": ready, "idle_pss": idle, "idle_rss": resident, "used_pss": memory(host)[0]}


def entries(**more):
    return {name: {"command": c[0], "args": c[1:], **more} for name, c in COMMANDS.items()}


def stand_ins():
    """As `roost setup` leaves them, from a stopped daemon that has seen the servers before."""
    commands, env = [[BIN / "roost", "mcp", name] for name in COMMANDS], {"ROOST_STAND_IN": "1"}
    with RoostGateway() as host:
        host.configure(entries())
        open_together(host, commands, env)
        host.cleanups.close()
        host.roost("daemon", "stop")
        wait_until(lambda: not host.processes())
        figures = one_each(host, commands, env)
        relays = [each for each in host.processes() if each.cmdline()[0] == "roost-mcp"]
        return figures | {"pss": statistics.mean(r.memory_full_info().pss for r in relays) / MIB}


def combined():
    """On a warm daemon, whose servers all windows share."""
    with RoostGateway() as host:
        host.configure(entries(share="project"))
        host.roost("tools")
        ready, _ = open_together(host, [[BIN / "roost", "mcp"]] * WINDOWS)
        idle, resident = memory(host)
        return {"ready": ready, "idle_pss": idle, "idle_rss": resident}


def run():
    with Host() as host:
        own = one_each(host, list(COMMANDS.values()))
    return {OWN: own, STAND_INS: stand_ins(), COMBINED: combined()}
