"""Runs the official MCP suite's required server scenarios through `roost mcp NAME --http`."""

import collections
import json
import re
import subprocess
import sys

from tests.clients.gateway.puppets import FULL_SERVER, entry_for, serve_http
from tests.harness import BIN, NODE_BIN, ROOT, World

REVISIONS = ("2025-11-25", "2026-07-28")
REQUIREMENTS = ROOT / "node_modules" / "@modelcontextprotocol" / "conformance" / "requirements"


def required_scenarios(revision):
    text = (REQUIREMENTS / f"{revision}.yaml").read_text()
    return re.findall(r"- (\S+)", re.search(r"^server:\n((?:  - .+\n)+)", text, re.MULTILINE)[1])


def run(world, url, revision):
    """Returns each scenario's checks."""
    results = world.root / revision
    command = [NODE_BIN / "conformance", "server", "--url", url, "--requirements", revision]
    subprocess.run([*command, "--output-dir", results], env=world.env, capture_output=True)
    return {
        re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.*", file.parent.name)[1]: json.loads(
            file.read_text()
        )
        for file in results.rglob("checks.json")
    }


def main():
    """Returns the number of scenarios that failed."""
    failures = 0
    with World() as world:
        # Over HTTP, the server that each scenario's session claims costs no process.
        world.configure(it=entry_for(serve_http(world, *FULL_SERVER, "--port-file", "$PORT_FILE")))
        gateway = world.spawn(BIN / "roost", "mcp", "it", "--http", stderr=None)
        url = gateway.stdout.readline().decode().strip()
        for revision in REVISIONS:
            checks, required = run(world, url, revision), required_scenarios(revision)
            print(f"{revision}, as a server ({len(required)} scenarios)")
            for scenario in required:
                counts = collections.Counter(each["status"] for each in checks.get(scenario, ()))
                del counts["INFO"]
                has_passed = counts["SUCCESS"] > 0 and not counts["FAILURE"]
                failures += not has_passed
                summary = ", ".join(f"{n} {status.lower()}" for status, n in counts.most_common())
                print(f"  {'pass' if has_passed else 'FAIL'}  {scenario} ({summary})", flush=True)
                for each in checks.get(scenario, ()):
                    if each["status"] in ("FAILURE", "WARNING"):
                        print(f"        {each['id']}: {each.get('errorMessage')}")
    return failures


if __name__ == "__main__":
    sys.exit(main())
