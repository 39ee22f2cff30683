import pytest

from tests.harness import fake, json_of


def test_all_pages_are_listed(world):
    names = [f"t{number}" for number in range(25)]
    world.configure(f=world.fake_with(names, "--page-size", 10))
    assert [tool.tool for tool in world.session().tools()] == names


def test_a_burst_of_list_changed_causes_few_lists_and_an_event(world):
    journal = world.journal()
    world.configure(f=fake(*journal.option))
    peer = world.wire_session()

    peer.result("tools.call", name="mcp__f__add_tool", arguments={"name": "fresh", "times": 200})
    assert json_of(peer.result("tools.call", name="mcp__f__fresh"))["tool"] == "fresh"
    peer.event("ExtensionRefreshed", lambda event: "mcp__f__fresh" in str(event))
    peer.result("tools.list")
    assert len(journal.of("tools/list")) in (2, 3)


@pytest.mark.parametrize("naming", ["qualified", "flat"])
def test_awkward_names_each_reach_their_own_tool(world, naming):
    names = ["a.b", "a_b", "A_B", "x" * 80, "x" * 81, "天气", "地图", "with space"]
    world.configure({"My Server/1": world.fake_with(names)})
    session = world.session(naming=naming)

    tools = session.tools()
    assert [json_of(session.call(tool.name))["tool"] for tool in tools] == names
    assert max(len(tool.name) for tool in tools) <= 64


def test_names_follow_the_documented_examples(world):
    world.trust()
    world.configure(
        {"my-server": world.fake_with(["do.thing"]), "tushareMcp": world.fake_with(["daily"])}
    )
    assert world.session().tools()[0].name == "mcp__my_server__do_thing"
    flat = world.session(naming="flat")
    assert [tool.name for tool in flat.tools()] == ["my-server_do_thing", "tusharemcp_daily"]
    (note,) = flat.servers().notes
    assert "tushareMcp" in note and "lower case" in note


def test_a_malformed_tool_costs_only_itself(world):
    tools = [{"inputSchema": {}}, {"name": "bare"}, {"name": "odd", "inputSchema": 3}, 7, "echo"]
    world.configure(f=world.fake_with(tools))
    session = world.session()

    assert [tool.tool for tool in session.tools()] == ["echo"]
    notes = " ".join(session.servers().notes)
    assert "#1: it has no name" in notes and "'bare': it has no inputSchema" in notes


def test_a_server_without_tools_is_connected(world):
    world.configure(f=fake("--refuse", "tools/list"))
    (server,) = world.session().servers().servers
    assert (server.state, server.tool_count) == ("connected", 0)


def test_a_tools_own_fields_are_listed_untouched(world):
    tool = {"name": "t", "inputSchema": {"type": "object"}, "x-new": [1], "server": "impostor"}
    world.configure(f=world.fake_with([tool]))
    assert world.session().request("tools.list")["tools"] == [
        tool | {"name": "mcp__f__t", "server": "f", "tool": "t"}
    ]
