from roost import Code
from tests.harness import fake, text_of


def test_events_come_in_the_documented_order_with_the_documented_texts(world):
    world.trust()
    world.configure(a=world.fake_with(["echo"]), b=world.fake_with(["one", "two"]))
    peer = world.wire_session()

    events = [event for event in peer.events() if event["type"] != "ServerStateChanged"]
    start, empty, header, ready, full = events
    assert (start["type"], start["cwd"]) == ("SessionStart", str(world.project))
    assert (empty["type"], empty["mcp_servers"]) == ("ExtensionRefreshed", [])
    assert header["header"] == (
        "Warming up 2 MCP servers in the background — tools will become available as they connect."
    )
    assert header["loading"] is True
    assert ready["id"] == header["id"]
    assert ready["detail"] == "MCP ready: 2/2 servers connected, 3 tools registered."
    assert full["mcp_servers"][0]["tools"] == [
        {
            "name": "echo",
            "qualified_name": "mcp__a__echo",
            "description": "Returns its text.",
            "parameters": [
                {
                    "name": "text",
                    "param_type": "string",
                    "required": False,
                    "description": "What to say",
                }
            ],
        }
    ]
    assert [event["seq"] for event in events] == sorted({event["seq"] for event in events})


def test_a_fast_server_is_usable_while_a_slow_one_starts(world):
    gate = world.root / "gate"
    world.configure(slow=fake("--wait-for", gate), fast=fake())
    peer = world.wire_session(warm_up="background")

    assert (
        text_of(peer.result("tools.call", name="mcp__fast__echo", arguments={"text": "x"})) == "x"
    )
    assert {tool["server"] for tool in peer.result("tools.list")["tools"]} == {"fast"}
    assert not peer.events("InfoBlockAppend")
    gate.touch()
    assert "2/2" in peer.event("InfoBlockAppend")["detail"]


def test_each_failure_names_its_cause_and_spares_the_others(world):
    world.configure(
        missing={"command": "no-such-program"},
        crashes=fake("--exit-on", "initialize", "--stderr", "bad flag --frob"),
        hangs=fake("--hang-on", "initialize", startup_timeout_seconds=0.5),
        mute=fake("--hang-on", "tools/list", startup_timeout_seconds=3),
        ancient=fake("--version", "1999-01-01"),
        off=fake(disabled=True),
        good=world.fake_with(["echo"]),
    )
    peer = world.wire_session()

    *failures, ready = (event["detail"] for event in peer.events("InfoBlockAppend"))
    said = {line.split("'")[1]: line for line in failures}
    assert "no-such-program" in said["missing"] and world.env["PATH"] in said["missing"]
    assert "status 3" in said["crashes"] and "bad flag --frob" in said["crashes"]
    assert "initialize within 0.5 s" in said["hangs"]
    assert "list its tools within 3 s" in said["mute"]
    assert "1999-01-01" in said["ancient"]
    assert ready == "MCP ready: 1/6 servers connected, 1 tool registered."
    assert (
        text_of(peer.result("tools.call", name="mcp__good__echo", arguments={"text": "x"})) == "x"
    )
    assert peer.error("tools.call", name="mcp__missing__echo")["code"] == Code.SERVER_UNAVAILABLE
    assert "disabled" in peer.error("tools.call", name="mcp__off__echo")["message"]


def test_a_server_that_misses_its_deadline_still_joins(world):
    gate, journal = world.root / "gate", world.journal()
    world.configure(late=fake("--wait-for", gate, *journal.option, startup_timeout_seconds=0.2))
    peer = world.wire_session()
    assert "0/1" in peer.events("InfoBlockAppend")[-1]["detail"]

    gate.touch()
    peer.event("ExtensionRefreshed", lambda e: any(s["tools"] for s in e["mcp_servers"]))
    assert len(journal.of("start")) == 1


def test_a_server_that_fails_to_start_is_retried_while_a_session_wants_it(world):
    ready = world.root / "ready"
    entry = fake()
    script = f'test -e {ready} && exec "$@"'
    world.configure(
        flaky={"command": "sh", "args": ["-c", script, "-", entry["command"], *entry["args"]]}
    )
    peer = world.wire_session()

    ready.touch()
    assert peer.event("ServerStateChanged", lambda e: e["state"] == "connected")["name"] == "flaky"


def test_without_warm_up_a_call_starts_only_its_server(world):
    world.configure(a=fake(), a_b=fake(), c=fake())
    session = world.session(warm_up="none", naming="flat")

    session.call("a_b_echo")
    states = {server.name: server.state for server in session.servers().servers}
    assert states == {"a": "idle", "a_b": "connected", "c": "idle"}
