"""The client that the official suite runs: one scenario, through a real daemon's public API."""

import json
import os
import sys

from tests.harness import World

SAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True}


def sample_arguments(schema):
    properties = schema.get("properties", {})
    return {name: SAMPLES[properties[name]["type"]] for name in schema.get("required", [])}


def drive(url, scenario, context):
    with World() as world:
        world.configure(peer={"url": url})
        session = world.session()
        [server] = session.servers().servers
        if server.state != "connected":
            sys.exit(server.error)
        tools = {tool.tool: tool for tool in session.tools()}
        if scenario == "json-schema-ref-no-deref":  # Its server lists tools, and runs none.
            return
        calls = context.get("toolCalls") or [
            {"name": name, "arguments": sample_arguments(tool.input_schema)}
            for name, tool in tools.items()
        ]
        for call in calls:
            session.call(tools[call["name"]].name, call["arguments"])


if __name__ == "__main__":
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    drive(sys.argv[-1], os.environ["MCP_CONFORMANCE_SCENARIO"], context)
