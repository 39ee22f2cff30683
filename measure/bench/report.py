"""Turns figures into the tables and the chart of docs/performance.md."""

import re

from tests.harness import ROOT

PAGE = ROOT / "docs" / "performance.md"
CHART = ROOT / "docs" / "images" / "benchmark.svg"

PIPE, SOCKET, GATEWAY = "Raw pipe", "Roost socket", "Roost gateway"
COLUMNS = {
    "p50": "Small call p50, ms",
    "rate": "Calls/s, 32 in flight",
    "large": "8 MiB result, ms",
    "call": "CLI call, ms",
    "tools": "CLI list, ms",
    "cold": "Cold start, ms",
    "idle": "Idle RSS, MiB",
}


def number(value):
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(headings, rows):
    lines = [headings, ["---", *["--:"] * (len(headings) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def hosts_table(figures):
    rows = [
        [name, *(number(own.get(column)) for column in COLUMNS)]
        for name, own in figures.items()
        if "p50" in own
    ]
    return table(["", *COLUMNS.values()], rows)


def targets(figures):
    """Each as its wording, the measured value, and its bound: positive for "at least"."""
    socket, gateway, pipe = figures[SOCKET], figures[GATEWAY], figures[PIPE]
    yield "Socket p50 over the raw pipe's", socket["p50"] / pipe["p50"], -3
    yield "`roost call` over `python -c pass`", socket["call"] / pipe["call"], -4
    yield "`session.start` to `SessionStart` while 50 servers spawn, ms", socket["start"], -10
    yield "The same, slowest of 30, ms", socket["start_worst"], -10
    yield "Small calls beside 16 MiB results, p99, ms", socket["p99"], -20
    yield "Search among 5,000 tools, ms", socket["search"], -10
    yield "Idle RSS with 20 servers, MiB", socket["idle"], -40
    yield "Wake-ups in 10 idle seconds", socket["wakeups"], 0
    over_http = figures["Roost socket, HTTP server"]["rate"]
    yield "HTTP calls/s over the SDK's", over_http / figures["Python SDK, HTTP server"]["rate"], 2
    alone, shared = figures["alone"], figures["shared"]
    for key, what, bound in (
        ("rss", "RSS, MiB", 5),
        ("pss", "PSS, MiB", 5),
        ("ready", "time to tools, ms", 10),
    ):
        both = f"{number(alone[key])} / {number(shared[key])}"
        yield f"Eight agents, alone over shared: {what} ({both})", alone[key] / shared[key], bound
    if "mcporter" not in figures:
        return

    mcporter, fastmcp, hub = (figures[name] for name in ("mcporter", "FastMCP", "mcp-hub"))
    stdio = (mcporter, fastmcp)
    yield "`roost call`: times faster than mcporter", mcporter["call"] / socket["call"], 8
    yield "`roost tools`: times faster than mcporter", mcporter["tools"] / socket["tools"], 8
    best = min(peer["p50"] for peer in stdio)
    yield "Gateway p50: times faster than the best stdio gateway", best / gateway["p50"], 4
    for name, own in (("Socket", socket), ("Gateway", gateway)):
        yield f"{name} calls/s over mcp-hub's", own["rate"] / hub["rate"], 2
        best = max(peer["rate"] for peer in stdio)
        yield f"{name} calls/s over the best stdio gateway's", own["rate"] / best, 5
        yield f"{name} 8 MiB: times faster than FastMCP", fastmcp["large"] / own["large"], 1.5
        best = min(mcporter["large"], hub["large"])
        yield f"{name} 8 MiB: times faster than the best Node host", best / own["large"], 8
    best = min(peer["cold"] for peer in (*stdio, hub))
    yield "Cold start: times faster than the fastest peer", best / socket["cold"], 1.3
    yield "mcporter's idle RSS over Roost's", mcporter["idle"] / socket["idle"], 2


def targets_table(figures):
    rows = []
    for wording, value, bound in targets(figures):
        is_met = value >= bound if bound > 0 else value <= -bound
        aim = f"≥ {bound}" if bound > 0 else f"≤ {-bound}"
        rows.append([wording, number(value), aim, "met" if is_met else "**missed**"])
    return table(["Measure", "Measured", "Aim", ""], rows)


def scale_table(results):
    headings = [
        "Input",
        "Socket, ms",
        "Gateway, ms",
        "CLI, ms",
        "TUI, ms",
        "Daemon's peak RSS, MiB",
    ]
    return table(headings, [[label, *map(number, values)] for label, values in results])


def chart(figures):
    """Four panels of bars, on linear scales that start at zero."""
    hosts = [name for name, own in figures.items() if "p50" in own and "HTTP" not in name]
    parts = []
    for index, key in enumerate(("p50", "rate", "large", "cold")):
        left, top = 20 + index % 2 * 430, 28 + index // 2 * 190
        better = "higher" if key == "rate" else "lower"
        parts.append(
            f'<text x="{left}" y="{top}"><tspan font-weight="bold">{COLUMNS[key]}</tspan>'
            f'<tspan dx="8" fill="#666">{better} is better</tspan></text>'
        )
        values = {name: figures[name][key] for name in hosts if key in figures[name]}
        for row, (name, value) in enumerate(values.items()):
            y, width = top + 14 + row * 24, 230 * value / max(values.values())
            colour = "#d9530b" if "Roost" in name else "#c9ced6" if name == PIPE else "#6b7a90"
            parts += [
                f'<text x="{left}" y="{y + 13}">{name}</text>',
                f'<rect x="{left + 105}" y="{y}" width="{width:.1f}" height="17" fill="{colour}"/>',
                f'<text x="{left + 111 + width:.1f}" y="{y + 13}">{number(value)}</text>',
            ]
    size = 'width="870" height="390"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def publish(section, text):
    marked = rf"(?s)(<!-- {section} -->\n).*?(<!-- end -->)"
    PAGE.write_text(re.sub(marked, lambda m: f"{m[1]}{text}\n{m[2]}", PAGE.read_text()))
