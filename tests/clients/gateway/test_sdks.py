"""The official SDKs as agents, and real servers behind the gateway."""

import json
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError

from tests.clients.gateway import odd
from tests.clients.gateway.agent import LEGACY, MODERN, Agent
from tests.harness import BIN, PATIENCE, fake, text_of

eras = pytest.mark.parametrize(("mode", "version"), [("legacy", LEGACY), ("auto", MODERN)])
ODD_NAMES = {f"odd_{tool['name']}" for tool in odd.TOOLS}


@eras
async def test_python_sdk(world, mode, version):
    world.configure(a=fake(), odd=world.fake_with(odd.TOOLS))
    gateway = StdioServerParameters(
        command=str(BIN / "roost"), args=["mcp"], env=world.env, cwd=world.project
    )
    async with Client(gateway, mode=mode) as client:
        assert client.protocol_version == version
        assert {tool.name for tool in (await client.list_tools()).tools} > ODD_NAMES
        assert (await client.call_tool("a_echo", {"text": "é🐓"})).content[0].text == "é🐓"
        with pytest.raises(MCPError, match="Unknown tool"):
            await client.call_tool("a_missing")
        for result, texts in odd.RESULTS:
            given = await client.call_tool("a_give", {"result": result})
            assert [block.text for block in given.content] == texts


@eras
def test_typescript_sdk(world, mode, version):
    world.configure(a=fake(), odd=world.fake_with(odd.TOOLS))
    unknown_block = {"content": [{"type": "hologram"}]}
    results = [unknown_block, *(result for result, _ in odd.RESULTS)]
    calls = [{"name": "a_give", "arguments": {"result": result}} for result in results]
    calls += [{"name": "a_missing"}, {"name": "a_echo", "arguments": {"text": "é🐓"}}]
    script = Path(__file__).with_name("sdk_client.mjs")
    node = world.spawn("node", script, json.dumps({"mode": mode, "calls": calls}))
    output, complaints = node.communicate(timeout=PATIENCE)
    assert node.returncode == 0, complaints
    seen = json.loads(output)
    assert (seen["version"], seen["errors"]) == (version, [])
    assert set(seen["names"]) > ODD_NAMES
    _costs_only_its_own_call, *given, missing, echoed = seen["results"]
    texts = [[block["text"] for block in result["content"]] for result in given]
    assert texts == [expected for _, expected in odd.RESULTS]
    assert "Unknown tool" in str(missing)
    assert text_of(echoed) == "é🐓"


def test_eight_gateways_on_five_shared_servers_start_five_in_all(world):
    names = ["everything", "filesystem", "memory", "sequential-thinking", "time"]
    starts = world.root / "starts"

    def counted(name):
        script = f"echo {name} >> {starts}; exec mcp-server-{name} {'.' * (name == 'filesystem')}"
        return {
            "command": "sh",
            "args": ["-c", script],
            "startup_timeout_seconds": PATIENCE,
            "share": "project",
        }

    world.configure({name: counted(name) for name in names})
    agents = [Agent(world, version=version) for version in [LEGACY, MODERN] * 4]
    for number, agent in enumerate(agents):
        assert sorted({name.partition("_")[0] for name in agent.tools()}) == names
        assert text_of(agent.call("everything_echo", message=f"n{number}")).endswith(f"n{number}")
        assert "UTC" in text_of(agent.call("time_get_current_time", timezone="UTC"))
    assert sorted(starts.read_text().split()) == names
