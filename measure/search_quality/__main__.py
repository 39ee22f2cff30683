"""Measures tool search on public servers, through the real daemon. See docs/agents.md."""

import argparse
import itertools
import json
import os
import socket
import statistics
import sys
import time
from pathlib import Path

from measure.search_quality import servers
from tests.harness import World

HALVES = ("tuning", "held-out")
MANY_TOOLS = 5000


def main():
    parser = argparse.ArgumentParser("python -m measure.search_quality", description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="only that half, with its misses")
    options = parser.parse_args()
    servers.install()
    leave_the_network()
    lines = Path(__file__).with_name("queries.tsv").read_text().splitlines()
    queries = [line.split("\t") for line in lines if not line.startswith("#")]

    with World() as world:
        world.configure(servers.entries())
        peer = world.wire_session()
        tools = peer.result("tools.list")["tools"]
        if missing := {a for *_, answers in queries for a in answers.split()} - labels(tools):
            failed = [each["error"] for each in peer.result("servers.list")["servers"]]
            sys.exit(f"No server lists {sorted(missing)}. Errors: {list(filter(None, failed))}")
        print(f"{len(tools)} tools of {len(servers.entries())} servers")
        for half in HALVES[:1] if options.tuning else HALVES:
            report_hits(peer, half, queries, shows_misses=options.tuning)
        report_sizes(world, [query for _, query, _ in queries])
    report_speed(tools, [query for _, query, _ in queries])


def leave_the_network():
    """Some servers phone home when they start."""
    if any(name != "lo" for _, name in socket.if_nameindex()):
        module = [sys.executable, "-m", __package__, *sys.argv[1:]]
        os.execvp("unshare", ["unshare", "--map-current-user", "--net", *module])


def labels(tools):
    return {f"{tool['server']}/{tool['tool']}" for tool in tools}


def report_hits(peer, half, queries, *, shows_misses):
    asked = [(query, set(answers.split())) for part, query, answers in queries if part == half]
    hits = dict.fromkeys((1, 3, 5), 0)
    for query, answers in asked:
        found = peer.result("tools.search", query=query, limit=max(hits))["tools"]
        for top in hits:
            hits[top] += bool(answers & labels(found[:top]))
        if shows_misses and not answers & labels(found[:3]):
            print(f"  missed {query!r}: {', '.join(tool['tool'] for tool in found)}")
    rates = (f"top-{top} {n}/{len(asked)} ({n / len(asked):.0%})" for top, n in hits.items())
    print(f"{half}: {', '.join(rates)}")


def report_sizes(world, queries):
    plain, searching = world.gateway(), world.gateway("--search")
    for name, gateway in (("roost mcp", plain), ("roost mcp --search", searching)):
        gateway.result("initialize", protocolVersion="2025-11-25")
        print(f"tool list of `{name}`: {size(gateway.result('tools/list')):,} bytes")
    found = (
        searching.result("tools/call", name="search_tools", arguments={"query": query})
        for query in queries
    )
    print(f"one search's result: median {statistics.median(map(size, found)):,.0f} bytes")


def size(value):
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode())


def report_speed(tools, queries):
    """Copies of the real tools, so that common words are as common as they really are."""
    copies = zip(range(MANY_TOOLS), itertools.cycle(tools))
    many = [tool | {"name": f"{tool['tool']}_{number}"} for number, tool in copies]
    with World() as world:
        world.configure(many=world.fake_with(many))
        peer = world.wire_session()
        times = []
        for query in ["first", *queries * 3]:
            started = time.perf_counter()
            peer.result("tools.search", query=query)
            times.append((time.perf_counter() - started) * 1000)
    first, *rest = times
    print(
        f"a query over {MANY_TOOLS:,} tools: median {statistics.median(rest):.1f} ms, "
        f"95th percentile {statistics.quantiles(rest, n=20)[-1]:.1f} ms; the first {first:.0f} ms"
    )


main()
