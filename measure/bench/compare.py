"""Roost, a raw pipe and the peers, on the same servers in one run."""

import asyncio
import collections
import multiprocessing
import statistics
import sys
import time

import mcp

from measure.bench import load, windows
from measure.bench.hosts import HERE, Host, McpHub, Mcporter, RoostGateway, RoostSocket, echo_entry

MIB = 1024 * 1024
ROUNDS = 3
CALL_ROUNDS = 9  # Where the kernel puts a new process moves its small call by a quarter.
IDLE_SECONDS = 10
SECTIONS = ("calls", "cli", "cold", "idle", "http", "daemon", "windows")


def calls(kinds):
    """Hosts take turns, so that a slow spell of the machine falls on all of them."""
    rounds = {kind.name: collections.defaultdict(list) for kind in kinds}
    for _ in range(CALL_ROUNDS):
        for kind in kinds:
            found = rounds[kind.name]
            with kind() as host:
                channel = host.connect()
                channel.calls_per_second(0.3)
                found["rate"].append(channel.calls_per_second(0.6))
                found["p50"].append(load.median_ms(channel.caller("echo", text="hi"), 0.5))
                if kind.takes_large_results:
                    found["large"].append(load.median_ms(channel.caller("big", size=8 * MIB), 0.4))
    return {
        name: {key: statistics.median(values) for key, values in found.items()}
        for name, found in rounds.items()
    }


def command_line(kind):
    with kind() as host:
        if kind is Host:
            return {"call": load.median_ms(lambda: host.run(sys.executable, "-c", "pass"), 2)}
        return {
            "call": load.median_ms(host.cli_call, 2),
            "tools": load.median_ms(host.cli_tools, 2),
        }


def cold_start(kind):
    found = []
    for _ in range(7):
        with kind() as host:
            found.append(load.milliseconds(host.first_result))
    return statistics.median(found)


def idle(kind):
    """Resident MiB of the host's own processes with 20 servers, and their wake-ups."""

    def switches():
        return sum(sum(process.num_ctx_switches()) for process in processes)

    with kind(20) as host:
        host.warm_up()
        time.sleep(5)  # Roost tidies its memory once, three seconds after its last client.
        processes = host.own_processes()
        before = switches()
        time.sleep(IDLE_SECONDS)
        resident = sum(process.memory_info().rss for process in processes) / MIB
        return {"idle": resident, "wakeups": switches() - before}


def session_start():
    """To the first event, with 50 servers: the first session, and others while they are spawned."""

    def timed(lines):
        start = lines.repeater("session.start", {"cwd": str(host.project), "env": host.env})
        return load.milliseconds(start)

    found = []
    for _ in range(ROUNDS):
        with RoostSocket(50) as host:
            connections = [host.bare_connection() for _ in range(10)]
            for lines in connections:
                found.append(timed(lines))
                time.sleep(0.02)
    return {"start": statistics.median(found), "start_worst": max(found)}


def beside_large_results():
    """p99 of small calls, while another process fetches 16 MiB results from another server."""
    with RoostSocket(2) as host:
        small = host.connect().caller("echo", text="hi")
        large = host.connect("mcp__s1__").caller("big", size=16 * MIB)
        neighbour = multiprocessing.get_context("fork").Process(
            target=load.samples, args=(large, 4)
        )
        neighbour.start()
        found = []
        while neighbour.is_alive():
            found.append(load.milliseconds(small))
            time.sleep(0.002)  # Unpaced, the calls between two results would outnumber the rest.
        assert neighbour.exitcode == 0
        return statistics.quantiles(found, n=100)[98]


def http():
    with Host() as upstream:
        port = int(upstream.spawn(sys.executable, HERE / "http_server.py").stdout.readline())
        url = f"http://127.0.0.1:{port}/mcp"
        with RoostSocket(entry={"url": url}) as host:
            lines = host.connect()
            roost = {
                "p50": load.median_ms(lines.caller("echo", text="hi")),
                "rate": lines.calls_per_second(),
                "large": load.median_ms(lines.caller("big", size=8 * MIB)),
            }
        return {
            "Roost socket, HTTP server": roost,
            "Python SDK, HTTP server": asyncio.run(_sdk(url)),
        }


async def _sdk(url):
    async def timings(tool, arguments, seconds):
        found, end = [], time.perf_counter() + seconds
        while (started := time.perf_counter()) < end:
            assert not (await client.call_tool(tool, arguments)).is_error
            found.append((time.perf_counter() - started) * 1000)
        return found

    async with mcp.Client(url, mode="legacy") as client:
        small = await timings("echo", {"text": "hi"}, 1.5)
        parallel = [timings("echo", {"text": "hi"}, 2) for _ in range(load.IN_FLIGHT)]
        rate = sum(map(len, await asyncio.gather(*parallel))) / 2
        large = await timings("big", {"size": 8 * MIB}, 1.5)
    return {"p50": statistics.median(small), "rate": rate, "large": statistics.median(large)}


def search():
    with RoostSocket(entry=echo_entry(5000)) as host:
        query = {"query": "search for a message in a folder"}
        return load.median_ms(host.connect().repeater("tools.search", query, least_bytes=1000))


def run(peers, only=None):
    """Figures by host, then by measure."""

    def each(measure, *kinds):
        return {kind.name: measure(kind) for kind in hosts if kind in kinds}

    def daemon():
        p99 = statistics.median(beside_large_results() for _ in range(ROUNDS))
        return {RoostSocket.name: session_start() | {"p99": p99, "search": search()}}

    hosts = [Host, RoostSocket, RoostGateway, *peers]
    sections = {
        "calls": lambda: calls(hosts),
        "cli": lambda: each(command_line, Host, RoostSocket, Mcporter),
        "cold": lambda: each(lambda kind: {"cold": cold_start(kind)}, *hosts),
        "idle": lambda: each(idle, RoostSocket, Mcporter, McpHub),
        "http": http,
        "daemon": daemon,
        "windows": windows.run,
    }
    figures = collections.defaultdict(dict)
    for section in [only] if only else SECTIONS:
        for name, own in sections[section]().items():
            figures[name] |= own
    return dict(figures)
