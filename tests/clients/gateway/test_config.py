"""Filters, rules, notes and `--search`, as an agent meets them."""

import pytest

from tests.clients.gateway.agent import Agent, both_eras
from tests.harness import BIN, fake, json_of, text_of


@pytest.mark.parametrize("searches", [False, True])
def test_filters_and_rules_hold(world, searches):
    journal = world.journal()
    causes = {
        "denied": "permissions.deny",
        "asked": "needs approval",
        "excluded": "--exclude-tools",
        "unchosen": "--tools",
        "off": "enabled_tools",
    }
    tools = ["free", "extra", *causes]
    world.configure(a=world.fake_with(tools, *journal.option, enabled_tools=tools[:-1]))
    world.settings(permissions={"deny": ["mcp__a__denied"], "ask": ["a_asked"]})
    filters = ["--tools", "a_free,a_off,*ed", "--include-tools", "a_extra"]
    agent = Agent(world, *filters, "--exclude-tools", "a_excl*", *["--search"] * searches)

    found = agent.search(" ".join(tools))["tools"] if searches else agent.tools().values()
    assert {tool["name"] for tool in found} == {"a_free", "a_extra", "a_asked"}
    for tool, cause in causes.items():
        name = f"a_{tool}"
        through_search = [agent.call("call_tool", name=name)] if searches else []
        for refusal in [agent.call(name), *through_search]:
            assert refusal["isError"]
            assert cause in text_of(refusal)
    agent.call("a_free")
    assert [call["name"] for call in journal.calls()] == ["free"]


@both_eras
def test_search_offers_a_few_tools_that_reach_the_rest(world, version):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    forecast = {"name": "forecast", "description": "Tells the weather.", "inputSchema": schema}
    servers = {"sky": world.fake_with([forecast | {"icons": [{"src": "data:,"}]}, "other"])}
    world.configure(servers)
    agent = Agent(world, "--search", version=version)
    agent.listen()
    assert "sky" in agent.introduction["instructions"]
    assert list(agent.tools()) == ["search_tools", "call_tool", "call_read_only_tool"]
    assert agent.search("weather") == {"tools": [forecast | {"name": "sky_forecast"}]}
    called = agent.call("call_tool", name="sky_forecast", arguments={"city": "Oslo"})
    assert json_of(called) == {"tool": "forecast", "arguments": {"city": "Oslo"}}

    for mistake, cause in (
        (agent.call("search_tools"), "query"),
        (agent.call("call_tool", name="sky_forecast", city="Oslo"), "city"),
        (agent.call("call_tool", name="sky_forecast", arguments=[]), "object"),
    ):
        assert mistake["isError"]
        assert cause in text_of(mistake)

    world.configure(servers, ocean=fake(), broken={"command": "no-such-command"})
    agent.change()
    assert "ocean" in agent.tools()["search_tools"]["description"]
    assert "no-such-command" in agent.search("weather")["notes"][0]


@both_eras
def test_notes_reach_the_instructions_and_stderr_once(world, version):
    world.configure(unset=fake("${NO_SUCH_TOKEN}"), dies=fake("--exit-on", "initialize"))
    world.write("project/.mcp.json", {"mcpServers": {"untrusted": fake()}})
    agent = Agent(world, version=version)
    assert agent.tools() == {}
    assert "roost --trust" in agent.introduction["instructions"]
    assert "NO_SUCH_TOKEN" in agent.introduction["instructions"]
    lines = agent.finish().splitlines()
    for cause in ("roost --trust", "NO_SUCH_TOKEN", "'dies' failed"):
        assert sum(cause in line for line in lines) == 1, lines


def test_a_broken_config_stops_the_gateway_with_its_place(world):
    world.write(world.user_file, '{"mcpServers": {\n  oops')
    done = world.cli("mcp", status=2)
    assert done.stdout == ""
    assert str(world.user_file) in done.stderr


def test_the_gateways_own_entry_is_skipped(world):
    own = {"command": str(BIN / "roost"), "args": ["mcp", "--search"]}
    wrapped = {"command": "env", "args": ["-C", ".", "roost", "mcp"]}
    world.configure(a=world.fake_with(["echo"]), roost=own, wrapped=wrapped)
    world.write("project/.mcp.json", {"mcpServers": {"roost": own}})
    agent = Agent(world)
    assert list(agent.tools()) == ["a_echo"]
    assert "instructions" not in agent.introduction
    assert agent.finish() == ""


def test_a_gateway_hidden_in_a_script_does_not_recurse(world):
    script = world.write("hidden.sh", "exec roost mcp")
    world.configure(hidden={"command": "sh", "args": [str(script)], "inherit_env": True})
    agent = Agent(world)
    assert agent.tools() == {}
    assert "Roost's own gateway" in agent.finish()
