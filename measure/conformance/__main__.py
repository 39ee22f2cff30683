"""Runs the official MCP suite's required client scenarios against the real daemon."""

import collections
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure.conformance import server
from tests.harness import FAKES, NODE_BIN, ROOT

REVISIONS = ("2025-11-25", "2026-07-28")
EXTENSIONS = ("auth/client-credentials-basic",)  # These belong to no revision.
AT_ONCE = 2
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
        command += ["--scenario", scenario, *(["--spec-version", revision] if revision else [])]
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
    is_clean = not counts["FAILURE"] and not counts["WARNING"]
    has_passed = done.returncode == 0 and counts["SUCCESS"] > 0 and is_clean
    return has_passed, counts, done.stdout


def run_all(node, title, revision, scenarios):
    """Prints a line for each, and returns the number that failed."""
    print(title, flush=True)
    failures = 0
    with ThreadPoolExecutor(AT_ONCE) as threads:
        outcomes = threads.map(lambda scenario: run(node, revision, scenario), scenarios)
        for scenario, (has_passed, counts, output) in zip(scenarios, outcomes, strict=True):
            checks = ", ".join(f"{n} {status.lower()}" for status, n in counts.most_common())
            print(f"  {'pass' if has_passed else 'FAIL'}  {scenario} ({checks})", flush=True)
            if not has_passed:
                failures += 1
                print(output)
    print(f"  {len(scenarios) - failures} of {len(scenarios)} passed")
    return failures


def main(wanted):
    """`wanted` are parts of the names of the scenarios to run. With none, all run."""
    node = find_node()
    if not SUITE.exists():
        sys.exit("The conformance suite is not installed. Run `make setup`.")
    groups = [(f"Client, {each}", each, required_scenarios(each)) for each in REVISIONS]
    groups.append(("Client, extensions", None, EXTENSIONS))
    failures = total = 0
    for title, revision, scenarios in groups:
        if chosen := [name for name in scenarios if any(p in name for p in wanted or [""])]:
            total += len(chosen)
            failures += run_all(node, title, revision, chosen)
    if not wanted or "server" in wanted:
        total, failures = total + 1, failures + server.main()
    if not total:
        return "No scenario has such a name."
    return f"Failed scenarios: {failures}" if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
