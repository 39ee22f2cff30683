"""What the figures of one run should be, as a table for the terminal."""

import collections
import math

from measure.bench.report import DETAILS, GATEWAY, PIPE, SOCKET, SOCKET_HTTP, number, table
from measure.bench.windows import COMBINED, OWN, STAND_INS

_DETAIL_BOUNDS = {
    "pss": -1,
    "start": -10,
    "start_worst": -10,
    "p99": -20,
    "search": -10,
    "wakeups": 0,
}


def aims(figures):
    """Each as its wording, the measured value, and its bound: positive for "at least"."""

    def of(name):
        return collections.defaultdict(lambda: math.nan, figures.get(name, {}))

    socket, gateway, pipe, own = map(of, (SOCKET, GATEWAY, PIPE, OWN))
    compressor, mcporter, fastmcp, hub = map(
        of, ("mcp-compressor", "mcporter", "FastMCP", "mcp-hub")
    )
    added = (compressor["p50"] - pipe["p50"]) / (gateway["p50"] - pipe["p50"])
    yield "Time added to a small call: mcp-compressor's over the gateway's", added, 1.5
    yield "Gateway calls/s over mcp-compressor's", gateway["rate"] / compressor["rate"], 4
    yield (
        "Gateway 8 MiB: times faster than mcp-compressor",
        compressor["large"] / gateway["large"],
        2.5,
    )
    for name, key, bound in (
        (STAND_INS, "idle_pss", 6),
        (STAND_INS, "used_pss", 3),
        (STAND_INS, "ready", 6),
        (COMBINED, "idle_rss", 5),
        (COMBINED, "idle_pss", 5),
        (COMBINED, "ready", 10),
    ):
        yield f"{OWN} over “{name}”: {key}", own[key] / of(name)[key], bound
    for wording, name, key in DETAILS:
        yield wording, of(name)[key], _DETAIL_BOUNDS[key]
    yield "Socket p50 over the raw pipe's", socket["p50"] / pipe["p50"], -3
    yield "`roost call` over `python -c pass`", socket["call"] / pipe["call"], -4
    yield "Idle RSS with 20 servers, MiB", socket["idle"], -40
    sdk = of("Python SDK, HTTP server")
    yield "HTTP calls/s over the SDK's", of(SOCKET_HTTP)["rate"] / sdk["rate"], 2
    yield "`roost call`: times faster than mcporter", mcporter["call"] / socket["call"], 8
    yield "`roost tools`: times faster than mcporter", mcporter["tools"] / socket["tools"], 8
    best = min(mcporter["p50"], fastmcp["p50"])
    yield "Gateway p50: times faster than mcporter and FastMCP", best / gateway["p50"], 4
    for name, ours in (("Socket", socket), ("Gateway", gateway)):
        yield f"{name} calls/s over mcp-hub's", ours["rate"] / hub["rate"], 2
        best = max(mcporter["rate"], fastmcp["rate"])
        yield f"{name} calls/s over mcporter's and FastMCP's", ours["rate"] / best, 5
        yield f"{name} 8 MiB: times faster than FastMCP", fastmcp["large"] / ours["large"], 1.5
        yield f"{name} 8 MiB: times faster than mcp-hub", hub["large"] / ours["large"], 8
    best = min(peer["cold"] for peer in (mcporter, fastmcp, hub))
    yield "Cold start: times faster than the Node and Python hosts", best / socket["cold"], 1.3
    yield "mcporter's idle RSS over Roost's", mcporter["idle"] / socket["idle"], 2


def aims_table(figures):
    """Leaves out the aims whose figures were not measured."""
    rows = []
    for wording, value, bound in aims(figures):
        if not math.isnan(value):
            is_met = value >= bound if bound > 0 else value <= -bound
            aim = f"≥ {bound}" if bound > 0 else f"≤ {-bound}"
            rows.append([wording, number(value), aim, "met" if is_met else "MISSED"])
    return table(["Measure", "Measured", "Aim", ""], rows)
