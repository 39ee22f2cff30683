"""The same conversations, directly and through `roost mcp NAME`, must agree apart from ids."""

import json

import pytest

from tests.clients.gateway.agent import MODERN
from tests.clients.gateway.puppets import FULL_SERVER, SDKS, Puppet, entry_for, serve_http
from tests.harness import BIN, FAKES, NODE_BIN, text_of

GATEWAY = [str(BIN / "roost"), "mcp", "it"]
LISTS = ("tools/list", "prompts/list", "resources/list", "resources/templates/list")

both_sdks = pytest.mark.parametrize("sdk", SDKS)
both_transports = pytest.mark.parametrize("transport", ["stdio", "http"])


def compare(world, sdk, mode, target, converse):
    """On a cold daemon, and on the next one, which has only the cached catalog."""

    def play(target):
        puppet = Puppet(world, sdk, mode, target)
        converse(puppet)
        return puppet.finish()

    world.configure(it=entry_for(target))
    direct = play(target)
    for daemon in ("cold", "next"):
        for through, expected in zip(play(GATEWAY), direct, strict=True):
            assert through == expected, daemon
        world.cli("daemon", "stop")


def subscribe(puppet, uri):
    if puppet.is_modern:
        wanted = {"toolsListChanged": True, "resourceSubscriptions": [uri]}
        puppet.ask("subscriptions/listen", notifications=wanted)
    else:
        puppet.ask("resources/subscribe", uri=uri)


def use_full_server(puppet):
    for method in LISTS:
        puppet.page_through(method)
    puppet.ask("prompts/list", cursor="made up")
    puppet.ask("ping")
    puppet.ask("logging/setLevel", level="info")
    for tool in ("multiple_content_types", "error_handling", "tool_with_progress", "logging_tool"):
        assert puppet.call(f"test_{tool}")
    for tool in ("elicitation", "sampling", "list_roots", "multi_round"):
        assert text_of(puppet.call(f"test_input_required_result_{tool}"))
    for code in (-32602, -32001, -32042, 7):
        puppet.call("refuse", code=code)
    puppet.call("missing")
    assert puppet.ask("tools/call", name="meta", arguments={}, _meta={"example.com/id": {"n": 1}})
    puppet.ask(
        "prompts/get", name="test_prompt_with_arguments", arguments={"arg1": "é", "arg2": ""}
    )
    puppet.ask("prompts/get", name="test_input_required_result_prompt")
    puppet.ask("prompts/get", name="missing")
    for uri in ("test://static-binary", "test://template/7/data", "test://missing"):
        puppet.ask("resources/read", uri=uri)
    ref = {"type": "ref/prompt", "name": "test_prompt_with_arguments"}
    assert puppet.ask("completion/complete", ref=ref, argument={"name": "arg1", "value": "par"})
    assert puppet.ask("example/reverse", word="stop")["word"] == "pots"
    assert "Method not found" in puppet.try_out("example/unknown")[1]
    uri = "test://watched-resource"
    subscribe(puppet, uri)
    puppet.expect("notifications/resources/updated", lambda: puppet.call("touch", uri=uri))
    puppet.expect(
        "notifications/tools/list_changed", lambda: puppet.call("test_trigger_tool_change")
    )
    puppet.ask("resources/unsubscribe", uri=uri)


@both_sdks
@both_transports
@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_a_server_of_both_eras(world, sdk, mode, transport):
    target = FULL_SERVER
    if transport == "http":
        target = serve_http(world, *FULL_SERVER, "--port-file", "$PORT_FILE")
    compare(world, sdk, mode, target, use_full_server)


@both_sdks
@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_a_server_of_one_era(world, sdk, era):
    compare(world, sdk, "auto", [*FULL_SERVER, f"--{era}-only"], use_full_server)


@pytest.mark.parametrize(
    ("sdk", "mode", "era"),
    [
        ("python", "legacy", "modern"),
        ("typescript", "legacy", "modern"),
        ("python", MODERN, "legacy"),
    ],
)
def test_a_server_of_the_other_era_gives_the_same_answers_and_runs_each_call_once(
    world, sdk, mode, era
):
    """These two cannot talk directly, so the measure is a server that speaks the client's era."""

    def play(target):
        puppet = Puppet(world, sdk, mode, target)
        puppet.try_out("logging/setLevel", level="info")
        tools = ("elicitation", "sampling", "list_roots", "multi_round", "multiple_inputs")
        results = [puppet.call(f"test_input_required_result_{tool}") for tool in tools]
        results.append(puppet.ask("prompts/get", name="test_input_required_result_prompt"))
        results += map(puppet.ask, LISTS)
        results += map(puppet.call, ("test_tool_with_progress", "test_logging_tool", "runs"))
        puppet.ask("resources/read", uri="test://missing")
        uri = "test://watched-resource"
        subscribe(puppet, uri)
        puppet.expect("notifications/resources/updated", lambda: puppet.call("touch", uri=uri))
        heard = [each for _, said in puppet.finish()[1:] for each in said if isinstance(each, dict)]
        news = [
            each for each in heard if "error" in each or "notifications/" in str(each.get("method"))
        ]
        return [{k: v for k, v in each.items() if k != "_meta"} for each in results], news

    world.configure(it=entry_for([*FULL_SERVER, f"--{era}-only"]))
    assert play(GATEWAY) == play(FULL_SERVER)


def use_everything(puppet):
    puppet.poll("get-roots-list", "tools/list")  # It adds some once it knows its client.
    for method in LISTS:
        puppet.page_through(method)
    puppet.ask("logging/setLevel", level="debug")
    puppet.ask("logging/setLevel", level="loud")
    puppet.call("echo", message="é🐓")
    puppet.call("echo")
    puppet.call("get-structured-content", location="Chicago")
    puppet.call("trigger-long-running-operation", duration=0.1, steps=2)
    puppet.call("trigger-sampling-request", prompt="Capital?")
    puppet.call("trigger-elicitation-request")
    puppet.call("trigger-url-elicitation", url="https://example.com/", elicitationId="e")
    assert "project" in text_of(puppet.call("get-roots-list"))
    link = puppet.call("get-resource-links", count=2)["content"][-1]
    assert puppet.ask("resources/read", uri=link["uri"])
    puppet.ask("resources/read", uri="demo://missing")
    puppet.ask("prompts/get", name="args-prompt", arguments={"city": "Oslo"})
    ref = {"type": "ref/prompt", "name": "completable-prompt"}
    puppet.ask("completion/complete", ref=ref, argument={"name": "department", "value": "E"})
    puppet.ask("example/unknown")
    task = puppet.ask(
        "tools/call", name="simulate-research-query", arguments={"topic": "t"}, task={}
    )
    assert puppet.try_out("tasks/get", taskId=task["task"]["taskId"])[0]["result"]["status"]
    assert puppet.ask("tasks/cancel", taskId=task["task"]["taskId"])["status"] == "cancelled"
    puppet.ask("tasks/get", taskId="missing")
    subscribe(puppet, link["uri"])
    toggle = {"name": "toggle-subscriber-updates", "arguments": {}}
    puppet.expect("notifications/resources/updated", lambda: puppet.try_out("tools/call", **toggle))
    puppet.try_out("tools/call", **toggle)


@both_sdks
@both_transports
def test_server_everything(world, sdk, transport):
    target = [str(NODE_BIN / "mcp-server-everything")]
    if transport == "http":
        on_loopback = ("node", "--import", FAKES / "http_loopback.mjs")
        target = serve_http(world, *on_loopback, *target, "streamableHttp")
    compare(world, sdk, "auto", target, use_everything)


@both_sdks
def test_server_filesystem_takes_its_folders_from_the_roots(world, sdk):
    note = world.write("project/note.txt", "mine")
    other = world.write("other/note.txt", "theirs")
    allowed = {"name": "list_allowed_directories", "arguments": {}}

    def read_both(puppet, readable):
        puppet.poll(str(readable.parent), "tools/call", **allowed)
        for file in (note, other):
            result = puppet.call("read_text_file", path=str(file))
            assert (text_of(result) == file.read_text()) == (file == readable), json.dumps(result)

    def converse(puppet):
        for method in LISTS:
            puppet.page_through(method)
        read_both(puppet, note)
        puppet.ask("roots", **puppet.roots_of(other.parent))
        read_both(puppet, other)

    compare(world, sdk, "auto", [str(NODE_BIN / "mcp-server-filesystem")], converse)
