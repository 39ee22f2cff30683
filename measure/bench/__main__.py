"""`make bench` and `make bench-scale`. docs/performance.md gives the method."""

import argparse
import os
import sys

from measure.bench import aims, compare, hosts, report, scale

parser = argparse.ArgumentParser("python -m measure.bench")
parser.add_argument("--scale", action="store_true", help="time large inputs, without peers")
parser.add_argument("--no-peers", action="store_true", help="time only Roost and the raw pipe")
parser.add_argument("--publish", action="store_true", help="rewrite docs/performance.md")
parser.add_argument("--only", metavar="SECTION", help="run one section alone")
options = parser.parse_args()
sections = scale.SECTIONS if options.scale else compare.SECTIONS
if options.only and options.only not in sections:
    parser.error(f"the sections are: {', '.join(sections)}")
if options.publish and (options.only or options.no_peers):
    parser.error("--publish needs a whole run")

if options.scale:
    tables = {"scale": report.scale_table(scale.run(options.only))}
else:
    if not options.no_peers and not hosts.is_isolated():
        # Peers fetch from the web, so they get only loopback.
        unshare = ["unshare", "--net", *(["--map-root-user"] if os.getuid() else [])]
        script = 'ip link set lo up && exec "$@"'
        os.execvp(
            "unshare", [*unshare, "sh", "-c", script, "-", sys.executable, *sys.orig_argv[1:]]
        )
    figures = compare.run([] if options.no_peers else hosts.PEERS, options.only)
    tables = {
        "hosts": report.hosts_table(figures),
        "wins": report.peer_wins(figures),
        "windows": report.windows_table(figures),
        "details": report.details_table(figures),
    }
    print(aims.aims_table(figures), end="\n\n")
    if options.publish:
        report.CHART.write_text(report.chart(figures))

for section, table in tables.items():
    print(table, end="\n\n")
    if options.publish:
        report.publish(section, table)
