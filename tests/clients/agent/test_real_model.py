"""`roost -p` against llama.cpp's server. Opt in: ROOST_TEST_GGUF names a chat model's file."""

import json
import os
import re
import shutil
import urllib.request

import pytest

from tests.fakes.model_endpoint import Endpoint
from tests.harness import wait_until

GGUF = os.environ.get("ROOST_TEST_GGUF")

pytestmark = [
    pytest.mark.skipif(not GGUF, reason="set ROOST_TEST_GGUF to a model's GGUF file to run this"),
    pytest.mark.timeout(600),
]

# ChatML with tool calls. The smallest models' own templates have no place for tools.
TEMPLATE = """\
{%- if tools %}{{ '<|im_start|>system\\nYou can call these tools:\\n' }}
{%- for tool in tools %}{{ tool | tojson }}{{ '\\n' }}{% endfor %}{{ '<|im_end|>\\n' }}{% endif %}
{%- for message in messages %}{{ '<|im_start|>' + message.role + '\\n' + (message.content or '') }}
{%- for call in message.tool_calls or [] %}
{{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' }}
{{- call.function.arguments | tojson }}{{ '}\\n</tool_call>' }}
{%- endfor %}{{ '<|im_end|>\\n' }}{% endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""

CITY = {"type": "string", "enum": ["Paris", "Tokyo"]}
WEATHER = {
    "name": "weather",
    "description": "Tells the weather in a city.",
    "inputSchema": {"type": "object", "properties": {"city": CITY}, "required": ["city"]},
}
CALL = {"name": "mcp__sky__weather", "arguments": '{"city": "Tokyo"}'}
EXAMPLE = [
    {"role": "user", "content": "Use the weather tool for Tokyo."},
    {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": CALL}]},
    {"role": "tool", "tool_call_id": "1", "content": "Sunny"},
    {"role": "assistant", "content": "It is sunny in Tokyo."},
]

fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


@pytest.fixture
def llama(world):
    """The base URL of a llama-server that has loaded the model."""
    program = shutil.which("llama-server")
    assert program, "ROOST_TEST_GGUF is set, but llama-server is not on PATH"
    log = world.root / "llama.log"
    options = "--host 127.0.0.1 --port 0 --threads 1 --parallel 1 --ctx-size 2048 --temp 0 --jinja"
    with log.open("w") as output:
        server = world.spawn(
            *(program, "--model", os.path.abspath(GGUF), "--predict", 100, *options.split()),
            *("--chat-template-file", world.write("chat.jinja", TEMPLATE)),
            stdout=output,
            stderr=output,
        )

    def address():
        assert server.poll() is None, log.read_text()
        return re.search(r"listening on (http://127.0.0.1:\d+)\s", log.read_text())

    return f"{wait_until(address, 300)[1]}/v1"


def test_a_real_model_calls_a_tool_and_answers(world, llama):
    journal = world.journal()
    world.configure(sky=world.fake_with([WEATHER], *journal.option))

    def relay(request):
        """A tiny model does not choose to call a tool, so its first step is made to. That alone
        lets it ramble before the call, so it is also shown an example."""
        choice = "required" if len(request["messages"]) == 1 else "none"
        forced = {"tool_choice": choice, "messages": EXAMPLE * 2 + request["messages"]}
        with fetch(f"{llama}/chat/completions", json.dumps(request | forced).encode()) as response:
            return response.read()

    prompt = "Use the weather tool for Paris."
    report = json.loads(world.cli("-p", prompt, "--json", *Endpoint(world, relay).flags).stdout)
    print(json.dumps(report, indent=2))
    assert [call["name"] for call in journal.calls()] == ["weather"]
    assert journal.calls()[0]["arguments"]["city"] in CITY["enum"]
    assert report["answer"]


def test_a_real_endpoint_takes_an_odd_schema(world, llama):
    odd = {"type": "object", "properties": {"x": {"$ref": "#/nowhere"}, "y": {"type": "file"}}}
    world.configure(sky=world.fake_with([WEATHER, {"name": "odd", "inputSchema": odd}]))
    done = world.cli("-p", "Say hello.", "--model", "local", "--base-url", llama)
    print(done.stdout, done.stderr)
    assert done.stdout.strip()
