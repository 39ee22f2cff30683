"""`tools.search`. Its hit rate on real servers is measured by measure/search_quality."""

import json

from tests.harness import fake


def tool(name, description="", properties=(), **more):
    schema = {"type": "object", "properties": dict(properties)}
    return {"name": name, "description": description, "inputSchema": schema, **more}


TOOLS = [
    tool("sync", "Copies everything. For one invoice, use another tool."),
    tool("bill", "Sends an invoice. It goes out by post, at once."),
    tool("listHTTPHeaders"),
    tool("paint", properties={"inkColour": {"description": "A pigment", "enum": ["magenta"]}}),
    tool("t1", title="Kettle"),
    tool("t2", annotations={"title": "Teapot"}),
    tool("delete_row"),
    tool("remove_row"),
    tool("tianqi", "查询城市的天气预报"),
    tool("menu", "Lists what the café serves."),
    tool("odd", None, {"a": 1, "b": {"enum": [None, {}], "description": []}}, title=5),
]


def found(peer, query, **more):
    return [each["tool"] for each in peer.result("tools.search", query=query, **more)["tools"]]


def test_what_is_found_and_in_which_order(world):
    world.configure(shop=world.fake_with(TOOLS), GitLab=world.fake_with(["push"]))
    peer = world.wire_session()
    expected = {
        "sending": ["bill"],
        "what is in the invoices": ["bill", "sync"],
        "http header": ["listHTTPHeaders"],
        "colour": ["paint"],
        "pigment": ["paint"],
        "magenta": ["paint"],
        "kettle": ["t1"],
        "teapot": ["t2"],
        "gitlab": ["push"],
        "remove": ["remove_row", "delete_row"],
        "delete": ["delete_row", "remove_row"],
        "天气": ["tianqi"],
        "CAFE": ["menu"],
        "zebra": [],
    }
    assert {query: found(peer, query) for query in expected} == expected
    assert len(found(peer, "shop", limit=3)) == 3


def test_a_rare_synonym_counts_for_less_than_the_common_word_that_was_typed(world):
    typed = [f"erase_{thing}" for thing in ("row", "table", "index", "user")]
    others = [f"other_{number}" for number in range(5)]
    world.configure(a=world.fake_with(["delete_row", "remove_or_delete", *typed, *others]))
    assert found(world.wire_session(), "erase")[:4] == typed


def test_the_manuals_query_finds_the_tools_that_read_files(world):
    world.configure(files={"command": "mcp-server-filesystem", "args": [str(world.project)]})
    best = found(world.wire_session(), "read a file", limit=4)
    assert "read_text_file" in best and all(name.startswith("read_") for name in best), best


def test_a_tools_full_name_comes_first(world):
    rival = tool("mcp_a_get_get", "Get mcp a get.")
    world.configure(a=world.fake_with([rival, "get", *"pqrstu"]))
    peer = world.wire_session()
    assert found(peer, "mcp a get", limit=2) == ["mcp_a_get_get", "get"]
    assert found(peer, "mcp__a__get", limit=2) == ["get", "mcp_a_get_get"]


def test_no_query_is_taken_for_syntax(world):
    world.configure(shop=world.fake_with(TOOLS))
    peer = world.wire_session()
    for query in (
        '"kettle',
        "NOT kettle",
        "NEAR(kettle",
        "x:kettle*",
        "^kettle\0",
        "kettle " * 9999,
    ):
        assert found(peer, query) == ["t1"]
    for query in ("", " ", '"', "*", "_", "🐓", "\u0301", "²"):
        assert found(peer, query) == []


def test_search_follows_changes_and_each_sessions_filters(world):
    world.configure(a=fake())
    peer = world.wire_session()
    filtered = world.wire_session(exclude_tools=["a_whoami"])
    assert found(peer, "whoami") == ["whoami"]
    assert found(filtered, "whoami") == []
    assert "whoami" not in found(filtered, "mcp__a__whoami")

    assert found(peer, "zebra") == []
    peer.result("tools.call", name="mcp__a__add_tool", arguments={"name": "zebra"})
    assert found(peer, "zebra") == ["zebra"]
    world.settings(permissions={"deny": ["a_zebra"]})
    assert found(peer, "zebra") == []


def test_the_command_finds_one_of_five_thousand(world):
    tools = [
        tool(f"get_item_{number}", f"Gets an item of kind k{number}.") for number in range(5000)
    ]
    world.configure(a=world.fake_with(tools))
    done = world.cli("tools", "--search", "get the k4321 item", "--limit", 2, "--json")
    best, _ = json.loads(done.stdout)["tools"]
    assert best == tools[4321] | {
        "name": "mcp__a__get_item_4321",
        "server": "a",
        "tool": "get_item_4321",
    }
