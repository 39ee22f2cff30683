"""The client that the official suite runs: one scenario, through a real daemon's public API."""

import contextlib
import json
import os
import sys
import urllib.error
import urllib.request

from roost import RoostError
from tests.harness import World, wait_until

SAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True}
CLIENT_METADATA_URL = "https://conformance-test.local/client-metadata.json"  # Never fetched.
MOST_LOGINS = 3


def sample_arguments(schema):
    properties = schema.get("properties", {})
    return {name: SAMPLES[properties[name]["type"]] for name in schema.get("required", [])}


def oauth_keys(scenario, context):
    keys = {key: context[key] for key in ("client_id", "client_secret", "issuer") if key in context}
    if scenario == "auth/basic-cimd":
        keys["client_metadata_url"] = CLIENT_METADATA_URL
    if "client-credentials" in scenario:
        keys["grant"] = "client_credentials"
    return keys


def open_session(world):
    """A session whose user accepts every form as it stands."""

    def on_event(event):
        if event["type"] == "ElicitationRequested":
            answer = {"elicitation_id": event["elicitation_id"], "action": "accept", "content": {}}
            client.notify("elicitation.answer", **answer)

    client = world.client(on_event=on_event)
    return client.session(cwd=world.project, warm_up="wait", env=world.env, elicitation=True)


def use_tools(session, scenario, context):
    [server] = session.servers().servers
    if server.state != "connected":
        raise RoostError(0, server.error, {"needs_login": server.needs_login})
    tools = {tool.tool: tool for tool in session.tools()}
    if scenario == "json-schema-ref-no-deref":  # Its server lists tools, and runs none.
        return
    calls = context.get("toolCalls") or [
        {"name": name, "arguments": sample_arguments(tool.input_schema)}
        for name, tool in tools.items()
    ]
    for call in calls:
        session.call(tools[call["name"]].name, call["arguments"])
    if scenario == "http-standard-headers":  # It checks the headers of each method that it sees.
        for resource in session.request("resources.list")["resources"]:
            session.request("resources.read", uri=resource["uri"])
        for prompt in session.request("prompts.list")["prompts"]:
            session.request("prompts.get", name=prompt["name"])


def log_in(session):
    """Does what a user would. The suite's provider asks nothing, so one GET is the browser."""
    started = session.request("login.start", name="peer")
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(urllib.error.HTTPError):  # `login.wait` has the reason.
        browser.open(started["url"]).close()
    session.client.request("login.wait", login_id=started["login_id"])
    wait_until(lambda: session.servers().servers[0].state != "connecting")


def drive(url, scenario, context):
    with World() as world:
        world.configure(peer={"url": url, "oauth": oauth_keys(scenario, context)})
        session = open_session(world)
        for _ in range(MOST_LOGINS):
            try:
                return use_tools(session, scenario, context)
            except RoostError as error:
                if not (error.data or {}).get("needs_login"):
                    raise
            log_in(session)
        return use_tools(session, scenario, context)


if __name__ == "__main__":
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    try:
        drive(sys.argv[-1], os.environ["MCP_CONFORMANCE_SCENARIO"], context)
    except RoostError as error:
        sys.exit(error.message)
