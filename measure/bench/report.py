"""Turns figures into the tables and the chart of docs/performance.md."""

import re

from tests.harness import ROOT

PAGE = ROOT / "docs" / "performance.md"
CHART = ROOT / "docs" / "images" / "benchmark.svg"

PIPE, SOCKET, GATEWAY = "Raw pipe", "Roost socket", "Roost gateway"
SOCKET_HTTP = "Roost socket, HTTP server"
COLUMNS = {
    "p50": "Small call p50, ms",
    "rate": "Calls/s, 32 in flight",
    "large": "8 MiB result, ms",
    "call": "CLI call, ms",
    "tools": "CLI list, ms",
    "cold": "Cold start, ms",
    "idle": "Idle RSS, MiB",
}
DETAILS = (
    ("PSS of one `roost mcp` process, MiB", "Each `roost mcp NAME`", "pss"),
    ("`session.start` while 50 servers start, median, ms", SOCKET, "start"),
    ("The same, slowest of 30, ms", SOCKET, "start_worst"),
    ("Small calls beside 16 MiB results, p99, ms", SOCKET, "p99"),
    ("Search among 5,000 tools, ms", SOCKET, "search"),
    ("Wake-ups in 10 idle seconds", SOCKET, "wakeups"),
)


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
        if own.keys() & COLUMNS.keys()
    ]
    return table(["", *COLUMNS.values()], rows)


def windows_table(figures):
    columns = {
        "ready": "All have their tools, ms",
        "idle_pss": "PSS when idle, MiB",
        "used_pss": "PSS after calls, MiB",
    }
    rows = [
        [name, *(number(own.get(column)) for column in columns)]
        for name, own in figures.items()
        if "ready" in own
    ]
    return table(["Eight windows", *columns.values()], rows)


def details_table(figures):
    rows = [
        [wording, number(figures[name][key])]
        for wording, name, key in DETAILS
        if key in figures.get(name, ())
    ]
    return table(["Measure", "Figure"], rows)


def peer_wins(figures):
    """A sentence for each measure in which a peer is ahead of Roost's nearest interface."""
    sentences = []
    for name, own in figures.items():
        if name == PIPE or "Roost" in name:
            continue
        for key, wording in COLUMNS.items():
            nearest = SOCKET_HTTP if "HTTP" in name else GATEWAY
            nearest = nearest if key in figures.get(nearest, ()) else SOCKET
            ours, theirs = figures.get(nearest, {}).get(key), own.get(key)
            if ours and theirs and (theirs > ours if key == "rate" else theirs < ours):
                sentences.append(
                    f"- {name} is ahead in “{wording}”: {number(theirs)} against {number(ours)}."
                )
    return "\n".join(sentences) or "No peer was ahead in this run."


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
        left, top = 20 + index % 2 * 430, 28 + index // 2 * 214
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
                f'<rect x="{left + 115}" y="{y}" width="{width:.1f}" height="17" fill="{colour}"/>',
                f'<text x="{left + 121 + width:.1f}" y="{y + 13}">{number(value)}</text>',
            ]
    size = 'width="870" height="438"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def publish(section, text):
    marked = rf"(?s)(<!-- {section} -->\n).*?(<!-- end -->)"
    PAGE.write_text(re.sub(marked, lambda m: f"{m[1]}{text}\n{m[2]}", PAGE.read_text()))
