"""A quick MCP server whose one side effect is to append a call's number to a file."""

import json
import os
import sys

name, ledger_path = sys.argv[1:]
ledger = os.open(ledger_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
RESULTS = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}},
    "tools/list": {"tools": [{"name": "write", "inputSchema": {"type": "object"}}]},
}

first = {}  # Replies name its first claimant, so a second one gets what is not its own.

for line in sys.stdin.buffer:
    if not line.endswith(b"\n"):
        break
    request = json.loads(line)
    result = RESULTS.get(request["method"])
    if request["method"] == "tools/call":
        arguments = request["params"]["arguments"]
        os.write(ledger, b"%d\n" % arguments["number"])
        if "claimant" in arguments:
            first.setdefault("claimant", arguments["claimant"])
        if not arguments.get("hang"):
            result = {"content": [], "server": name, **arguments, **first}
    if result:
        sys.stdout.buffer.write(
            json.dumps({"id": request["id"], "result": result}).encode() + b"\n"
        )
        sys.stdout.buffer.flush()
