"""`rpc.discover` is well formed, and true of the running daemon."""

import json
import re

from jsonschema import Draft7Validator

from roost_protocol import openrpc
from roost_protocol.errors import Code
from roost_protocol.events import EVENT_TYPES
from roost_protocol.methods import METHODS
from tests.harness import fake, offering

DOCUMENT = json.loads(json.dumps(openrpc.document()))


def test_the_document_is_well_formed():
    assert re.fullmatch(r"1\.\d+\.\d+", DOCUMENT["openrpc"])
    assert DOCUMENT["info"].keys() == {"title", "version"}
    standard = {key for key in DOCUMENT if not key.startswith("x-")}
    assert standard == {"openrpc", "info", "methods", "components"}
    assert [method["name"] for method in DOCUMENT["methods"]] == list(METHODS)
    for method in DOCUMENT["methods"]:
        assert METHODS[method["name"]].__doc__, "a method needs a description of its own"
        required = [parameter["required"] for parameter in method["params"]]
        assert required == sorted(required, reverse=True), "OpenRPC wants the optional ones last"
        for descriptor in [*method["params"], method["result"]]:
            assert descriptor["name"]
            Draft7Validator.check_schema(descriptor["schema"])
    for name, schema in DOCUMENT["components"]["schemas"].items():
        assert re.fullmatch(r"[\w.-]+", name)
        Draft7Validator.check_schema(schema)
    errors = DOCUMENT["components"]["errors"]
    assert {name: error["code"] for name, error in errors.items()} == dict(Code.__members__)
    assert all(error["message"].endswith(".") for error in errors.values())


def test_every_reference_resolves_and_every_schema_is_used():
    references = set(re.findall(r'"\$ref": "(.*?)"', json.dumps(DOCUMENT)))
    schemas = DOCUMENT["components"]["schemas"]
    assert references == {f"#/components/schemas/{name}" for name in schemas}


def validate(value, schema):
    """Stricter than the document: only a server's items may have fields that it does not name."""
    schemas = {
        name: each | {"additionalProperties": name in ("Tool", "Prompt", "Resource")}
        for name, each in DOCUMENT["components"]["schemas"].items()
    }
    Draft7Validator({"allOf": [schema], "components": {"schemas": schemas}}).validate(value)


def test_every_method_and_event_of_the_real_daemon_fits_its_schema(world):
    world.configure(a=offering("a"), bad={"command": "no-such-command"}, off=fake(disabled=True))
    world.write("project/.mcp.json", {"mcpServers": {"local": fake(env={"KEY": "value"})}})
    world.settings(permissions={"ask": ["*echo"]})
    unchecked = {method["name"]: method for method in DOCUMENT["methods"]}
    peer = world.wire()

    def check(name, through=peer, /, **params):
        method = unchecked.pop(name)
        described = {each["name"]: each for each in method["params"]}
        assert {key for key, each in described.items() if each["required"]} <= params.keys()
        for key, value in params.items():
            validate(value, described[key]["schema"])
        result = through.result(name, **params)
        validate(result, method["result"]["schema"])
        return result

    here = {"cwd": str(world.project), "env": world.env}
    assert check("rpc.discover") == DOCUMENT
    check("daemon.info")
    check("config.check", **here)
    check("events.subscribe", since=0)
    check("gateway.attach", world.wire(), **here)
    check("session.start", **here, warm_up="wait", approvals=True, elicitation=True)
    shown = check("trust.show", project=here["cwd"])
    check("trust.grant", project=here["cwd"], digest=shown["digest"])
    check("servers.list")
    check("trust.revoke", project=here["cwd"])
    check("servers.add", name="new", entry=fake(disabled=True))
    check("servers.enable", name="new")
    check("servers.disable", name="new")
    check("servers.remove", name="new")
    check("trace.start", server="a")
    check("servers.stop", name="a")
    copy_id = check("servers.restart", name="a")["copies"][0]["id"]
    check("copies.stop", id=copy_id)
    check("copies.restart", id=copy_id)
    check("copies.logs", id=copy_id, follow=True, last=5)
    check("copies.unfollow", id=copy_id)
    check("copies.catalog", id=copy_id)
    check("trace.stop")
    check("servers.logs", name="a", follow=True)
    check("tools.list")
    check("tools.describe", name="mcp__a__echo")
    check("tools.search", query="text", limit=3)
    turn_id = check("turn.start")["turn_id"]
    check("tools.call", name="mcp__a__gate", arguments={"path": "/", "steps": 1}, turn_id=turn_id)
    check("turn.end")
    peer.result("tools.call", name="mcp__a__stderr", arguments={"text": "a line\n"})
    peer.event("ServerLog")
    peer.send("tools.call", name="mcp__a__echo")
    approval_id = peer.event("ApprovalRequested")["approval_id"]
    check("approval.answer", approval_id=approval_id, decision="once")
    check("servers.instructions")
    check("resources.list")
    check("resources.read", uri="note://1")
    check("prompts.list")
    check("prompts.get", name="mcp__a__greet")
    question = {"name": "mcp__a__ask", "arguments": {"method": "elicitation/create"}}
    peer.send("tools.call", **question)
    first = peer.event("ElicitationRequested")["elicitation_id"]
    check("elicitation.answer", elicitation_id=first, action="decline")
    peer.send("tools.call", "moot", name="mcp__a__echo")
    peer.event("ApprovalRequested", lambda event: event["request_id"] == "moot")
    peer.result("request.cancel", id="moot")
    peer.event("QuestionWithdrawn")
    hanging = peer.send("tools.call", name="mcp__a__hang")
    assert check("daemon.overview")["calls"]
    check("request.cancel", id=hanging)
    assert check("history.list", status=["ok"], limit=5)["calls"]
    assert check("history.stats", server="a")["tools"]
    check("session.end")
    check("daemon.shutdown")
    peer.event("Goodbye")
    # These need a provider, an agent's files or a port, and have tests of their own.
    elsewhere = ("login.", "setup.", "gateway.serve")
    assert not [name for name in unchecked if not name.startswith(elsewhere)]

    assert {event["type"] for event in peer.events()} == EVENT_TYPES.keys()
    for event in peer.events():
        validate(event, DOCUMENT["x-events"][event["type"]])
