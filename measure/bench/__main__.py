"""`make bench` and `make bench-scale`. docs/performance.md gives the method."""

import argparse
import os
import sys

from measure.bench import compare, hosts, report, scale

parser = argparse.ArgumentParser("python -m measure.bench")
parser.add_argument("--scale", action="store_true", help="time large inputs, without peers")
parser.add_argument("--no-peers", action="store_true", help="time only Roost and the raw pipe")
parser.add_argument("--publish", action="store_true", help="rewrite docs/performance.md")
options = parser.parse_args()

if options.scale:
    tables = {"scale": report.scale_table(scale.run())}
else:
    if not options.no_peers and not hosts.is_isolated():
        # Peers listen on every interface and fetch from the web, so they get only loopback.
        unshare = ["unshare", "--net", *(["--map-root-user"] if os.getuid() else [])]
        script = 'ip link set lo up && exec "$@"'
        os.execvp(
            "unshare", [*unshare, "sh", "-c", script, "-", sys.executable, *sys.orig_argv[1:]]
        )
    figures = compare.run([] if options.no_peers else hosts.PEERS)
    tables = {"hosts": report.hosts_table(figures), "aims": report.targets_table(figures)}
    if options.publish:
        report.CHART.write_text(report.chart(figures))

for section, table in tables.items():
    print(table, end="\n\n")
    if options.publish:
        report.publish(section, table)
