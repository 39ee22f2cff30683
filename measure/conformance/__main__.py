"""Runs the official MCP suite's required client scenarios against the real daemon."""

import collections
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.harness import FAKES, NODE_BIN, ROOT

REVISIONS = ("2025-11-25", "2026-07-28")
OUT_OF_SCOPE = ("auth/", "elicitation")
OLDEST_NODE = 22
SUITE = NODE_BIN / "conformance"
REQUIREMENTS = ROOT / "node_modules" / "@modelcontextprotocol" / "conformance" / "requirements"


def find_node():
    node = shutil.which("node")
    version = subprocess.check_output([node, "--version"], text=True).strip() if node else ""
    if not version or int(version[1:].partition(".")[0]) < OLDEST_NODE:
        sys.exit(
            f"The conformance suite needs Node {OLDEST_NODE} or later, and PATH has "
            f"{version or 'none'}. Put a newer `node` first on PATH."
        )
    return node


def required_scenarios(revision):
    text = (REQUIREMENTS / f"{revision}.yaml").read_text()
    listing = re.search(r"^client:\n((?:  - .+\n)+)", text, re.MULTILINE)
    return re.findall(r"- (\S+)", listing[1])


def run(node, revision, scenario):
    """Returns whether it passed, its checks counted by status, and the suite's output."""
    with tempfile.TemporaryDirectory() as results:
        command = [node, "--import", FAKES / "http_loopback.mjs", SUITE, "client"]
        command += ["--command", shlex.join([sys.executable, "-m", "measure.conformance.driver"])]
        command += ["--scenario", scenario, "--spec-version", revision]
        command += ["--timeout", "120000", "--output-dir", results]
        done = subprocess.run(
            command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        counts = collections.Counter(
            check["status"]
            for file in Path(results).rglob("checks.json")
            for check in json.loads(file.read_text())
        )
    del counts["INFO"]
    has_passed = done.returncode == 0 and counts["SUCCESS"] > 0 and not counts["FAILURE"]
    return has_passed, counts, done.stdout


def main():
    node = find_node()
    if not SUITE.exists():
        sys.exit("The conformance suite is not installed. Run `make setup`.")
    failures = 0
    for revision in REVISIONS:
        required = required_scenarios(revision)
        left_out = [name for name in required if name.startswith(OUT_OF_SCOPE)]
        print(revision, flush=True)
        for scenario in (name for name in required if name not in left_out):
            has_passed, counts, output = run(node, revision, scenario)
            checks = ", ".join(f"{n} {status.lower()}" for status, n in counts.most_common())
            print(f"  {'pass' if has_passed else 'FAIL'}  {scenario} ({checks})", flush=True)
            if not has_passed:
                failures += 1
                print(output)
        print(f"  out of scope ({len(left_out)}): {', '.join(left_out)}")
    return f"Failed scenarios: {failures}" if failures else 0


if __name__ == "__main__":
    sys.exit(main())
