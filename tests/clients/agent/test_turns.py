"""`roost -p`, against the real daemon and a scripted endpoint."""

import json
import os
import pty
import signal
import socket
import sys
import threading

import pytest

from tests.fakes.model_endpoint import Endpoint, Refusal, call, stream_of
from tests.harness import BIN, fake, offering, wait_until

ROOST = BIN / "roost"


def read_until(descriptor, wanted):
    seen = b""
    while wanted not in seen:
        seen += os.read(descriptor, 4096)
    return seen


def test_waits_for_a_slow_server_then_calls_and_answers(world):
    gate, journal = world.root / "gate", world.journal()
    world.configure(slow=world.fake_with(["echo", "hang"], "--wait-for", gate, *journal.option))
    model = Endpoint(world, [call("mcp__slow__echo", text="héllo")], "It said héllo.")
    roost = world.spawn(ROOST, "-p", "Greet", *model.flags, "--exclude-tools", "*hang")
    roost.stdin.write(b"piped text")
    roost.stdin.close()
    wait_until(lambda: journal.of("initialize"))
    gate.touch()

    assert (roost.stdout.read().decode(), roost.wait()) == ("It said héllo.\n", 0)
    assert b"MCP ready: 1/1 servers connected, 1 tool registered." in roost.stderr.read()
    assert model.requests[0]["messages"] == [{"role": "user", "content": "Greet\n\npiped text"}]
    assert model.offered(0) == ["mcp__slow__echo"]
    assert model.results() == ["héllo"]


def test_the_model_gets_the_instructions_of_the_servers_whose_tools_it_has(world):
    world.configure(a=offering("apples"), b=offering("beets"), c=fake())
    model = Endpoint(world, [call("mcp__c__echo")], "Done.")
    world.cli("-p", "Go", *model.flags, "--exclude-tools", "mcp__b__*")
    words = "Instructions from the MCP server 'a', about its tools:\n\nUse apples well."
    start = [{"role": "system", "content": words}, {"role": "user", "content": "Go"}]
    assert [request["messages"][:2] for request in model.requests] == [start, start]


def test_calls_run_in_parallel_and_json_gives_the_steps(world):
    world.configure(s=fake())
    gate = world.root / "gate"
    calls = [call("mcp__s__gate", path=str(gate)), call("mcp__s__shell", script=f"touch {gate}")]
    model = Endpoint(world, calls, "Done.")
    world.settings(agent={"model": "from-settings", "base_url": model.url})

    report = json.loads(world.cli("-p", "Go", "--json").stdout)
    assert (report["answer"], report["error"]) == ("Done.", None)
    assert [[c["name"] for c in step["calls"]] for step in report["steps"]] == [
        ["mcp__s__gate", "mcp__s__shell"],
        [],
    ]
    assert report["steps"][0]["calls"][0]["result"] == model.results()[0] == "opened"
    assert model.requests[0]["model"] == "from-settings"


def test_failures_and_huge_results_go_back_to_the_model(world):
    world.configure(s=fake())
    world.settings(permissions={"ask": ["*whoami"]})
    failed = {"isError": True, "content": [{"type": "text", "text": "no such file"}]}
    calls = [
        call("mcp__s__give", result=failed),
        call("mcp__s__echo", '{"text": '),
        call("mcp__s__echo", "[1]"),
        call("mcp__s__eho"),
        call("mcp__s__whoami"),
        call("mcp__s__big", size=3_000_000),
    ]
    model = Endpoint(world, calls, "Sorry.")
    assert world.cli("-p", "Go", *model.flags).stdout == "Sorry.\n"

    error, torn, array, unknown, unapproved, big = model.results()
    assert error == "Error: no such file"
    assert "not a JSON object" in torn and "not a JSON object" in array
    assert "Did you mean 'mcp__s__echo'?" in unknown
    assert "needs approval" in unapproved
    assert "2,970,000 characters cut" in big and len(big) < 31_000
    for sent in model.requests[-1]["messages"][1]["tool_calls"]:
        assert isinstance(json.loads(sent["function"]["arguments"]), dict)


@pytest.mark.parametrize("complaint", ["Invalid schema for function 'mcp__s__odd'", "Bad $ref"])
def test_an_odd_schema_costs_no_tool(world, complaint):
    odd = {"type": "object", "properties": {"x": {"$ref": "#/nowhere"}}}
    world.configure(s=world.fake_with(["echo", {"name": "odd", "inputSchema": odd}]))

    def strict(request):
        schemas = [tool["function"]["parameters"] for tool in request["tools"]]
        return Refusal(400, complaint) if "$ref" in json.dumps(schemas) else "Fine."

    model = Endpoint(world, strict)
    done = world.cli("-p", "Go", *model.flags)
    assert done.stdout == "Fine.\n"
    assert model.offered(-1) == ["mcp__s__echo", "mcp__s__odd"]
    simplified = "mcp__s__odd" if "odd" in complaint else "mcp__s__echo, mcp__s__odd"
    assert f"Simplified those of {simplified}." in done.stderr


def test_the_answer_is_streamed(world):
    heard = threading.Event()

    def hesitate():
        start, _, rest = stream_of([{"content": "Well"}, {"content": ", yes"}], "stop").partition(
            b"\n\n"
        )
        yield start + b"\n\n"
        heard.wait()
        yield rest

    roost = world.spawn(ROOST, "-p", "Go", *Endpoint(world, hesitate()).flags)
    roost.stdin.close()
    assert roost.stdout.read(4) == b"Well"
    heard.set()
    assert roost.stdout.read() == b", yes\n"


def test_calls_that_share_an_index_stay_apart(world):
    world.configure(s=fake())
    functions = [{"name": "mcp__s__echo", "arguments": {"text": word}} for word in "ab"]
    pieces = [{"index": 0, "id": f"id{n}", "function": f} for n, f in enumerate(functions)]
    model = Endpoint(world, stream_of([{"tool_calls": pieces}], "stop"), "Done.")
    world.cli("-p", "Go", *model.flags)
    assert model.results() == ["a", "b"]


def test_steps_are_bounded(world):
    journal = world.journal()
    world.configure(s=fake(*journal.option))
    model = Endpoint(world, [call("mcp__s__echo")])
    done = world.cli("-p", "Go", *model.flags, "--max-steps", 3, "--json", status=1)
    assert "no answer in 3 steps" in json.loads(done.stdout)["error"]
    assert (len(model.requests), len(journal.calls())) == (3, 2)


def test_ctrl_c_cancels_calls_in_flight(world):
    journal = world.journal()
    world.configure(s=fake(*journal.option))
    model = Endpoint(world, [call("mcp__s__hang"), call("mcp__s__hang")])
    roost = world.spawn(ROOST, "-p", "Go", *model.flags)
    roost.stdin.close()
    wait_until(lambda: len(journal.calls()) == 2)
    roost.send_signal(signal.SIGINT)
    assert roost.wait() == 130
    assert b"Traceback" not in roost.stderr.read()
    wait_until(lambda: len(journal.of("notifications/cancelled")) == 2)


def test_on_a_terminal_it_asks_for_approval_and_shows_escapes_as_text(world):
    world.configure(s=fake())
    world.settings(permissions={"ask": ["*echo"]})
    model = Endpoint(world, [call("mcp__s__echo", text="hi")], "\x1b[31mred")
    ours, theirs = pty.openpty()
    for descriptor in (ours, theirs):
        world.cleanups.callback(os.close, descriptor)
    roost = world.spawn(ROOST, "-p", "Go", *model.flags, stdin=theirs, stdout=theirs, stderr=theirs)
    assert b'"text": "hi"' in read_until(ours, b"Allow?")
    os.write(ours, b"y\n")
    assert b"\\u001b[31mred" in read_until(ours, b"red")
    assert (roost.wait(), model.results()) == (0, ["hi"])


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Refusal(401, "Bad key sk-very-secret"), "answered 401: Bad key ***. Check OPENAI_API_KEY"),
        (Refusal(400, "Too long"), "answered 400: Too long."),
        (b"<html>Welcome</html>", "ended its answer early"),
        (b"data: {torn\n\n", "failed while answering"),
    ],
)
def test_an_endpoint_that_fails(world, reply, message):
    model = Endpoint(world, reply)
    done = world.cli("-p", "Go", *model.flags, env={"OPENAI_API_KEY": "sk-very-secret"}, status=1)
    assert message in done.stderr
    assert [each["authorization"] for each in model.requests] == ["Bearer sk-very-secret"]


def test_an_endpoint_that_is_down(world):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        done = world.cli("-p", "Go", "--model", "m", "--base-url", f"http://{address}", status=1)
    assert f"endpoint at {address} gave no answer" in done.stderr


def test_what_is_missing_is_named_and_nothing_starts(world):
    journal, model = world.journal(), Endpoint(world, "Unheard")
    world.configure(s=fake(*journal.option))
    for words, message in (
        (["-p", "Go", "--base-url", model.url], "No model is set"),
        (["-p", "Go", "--model", "m"], "has no endpoint"),
        (["-p", "Go", "--model", "m", "--base-url", "localhost:8080"], "base URL must look like"),
        (["-p", "Go", *model.flags, "--max-steps", 0], "at least 1"),
        (["-p", " ", *model.flags], "The prompt is empty"),
        ([], "The TUI needs a terminal"),
    ):
        assert message in world.cli(*words, status=2).stderr

    hidden = "import sys; sys.modules['openai'] = None; from roost.cli.main import main; main()"
    roost = world.spawn(sys.executable, "-c", hidden, "-p", "Go", *model.flags)
    assert b"`agent` extra" in roost.communicate()[1]
    assert (model.requests, journal.of("start")) == ([], [])


@pytest.mark.parametrize(
    ("reason", "said"),
    [
        ("length", "token limit"),
        ("MAX_TOKENS", "token limit"),
        ("content_filter", "content filter"),
        ("insufficient_system_resource", "insufficient_system_resource"),
    ],
)
def test_a_reply_that_was_stopped_runs_no_tool(world, reason, said):
    journal = world.journal()
    world.configure(s=fake(*journal.option))
    pieces = [{"index": 0, "id": "1", "function": {"name": "mcp__s__echo"}}]
    model = Endpoint(world, stream_of([{"tool_calls": pieces}], reason), "Done.")
    done = world.cli("-p", "Go", *model.flags, status=1)
    assert said in done.stderr and "None of its calls was made" in done.stderr
    assert journal.calls() == []


@pytest.mark.parametrize(
    ("deltas", "reason", "said"),
    [
        ([{"refusal": "I will"}, {"refusal": " not."}], "stop", "refused: I will not."),
        ([{"content": "Half an"}], "content_filter", "content filter"),
        ([{"content": "Half an"}], "length", "token limit"),
    ],
)
def test_a_refusal_or_half_an_answer_fails_the_turn(world, deltas, reason, said):
    model = Endpoint(world, stream_of(deltas, reason))
    report = json.loads(world.cli("-p", "Go", *model.flags, "--json", status=1).stdout)
    assert report["answer"] is None and said in report["error"]
    assert report["steps"][0]["text"] == deltas[0].get("content", "")


def test_what_else_a_call_carries_is_sent_back(world):
    world.configure(s=fake())
    signed = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    function = {"name": "mcp__s__echo", "arguments": "{}", "thought_signature": "inner"}
    deltas = [
        {"reasoning_content": "Let me"},
        {"reasoning_content": " see.", "tool_calls": [{"index": 0, "id": "1", **signed}]},
        {"tool_calls": [{"index": 0, "function": function, "extra_content": None}]},
    ]
    model = Endpoint(world, stream_of(deltas, "tool_calls"), "Done.")
    world.cli("-p", "Go", *model.flags)
    assert model.requests[1]["messages"][1] == {
        "role": "assistant",
        "content": "",
        "reasoning_content": "Let me see.",
        "tool_calls": [{"id": "1", "type": "function", "function": function, **signed}],
    }


NESTED = {"name": "nested", "inputSchema": {"properties": {"x": {"$ref": "#/nowhere"}}}}


@pytest.mark.parametrize(("failures", "status"), [(3, 0), (5, 0), (6, 1)])
def test_an_outage_simplifies_no_schema(world, failures, status):
    world.configure(s=world.fake_with([NESTED]))
    model = Endpoint(world, *[Refusal(500, "Invalid schema: mcp__s__nested")] * failures, "Fine.")
    done = world.cli("-p", "Go", *model.flags, status=status)
    assert "answered 500" in done.stderr if status else done.stdout == "Fine.\n"
    offered = [tool["function"] for each in model.requests for tool in each.get("tools", [])]
    assert all("$ref" in json.dumps(function["parameters"]) for function in offered)


def test_a_schema_that_always_gets_a_500_is_simplified(world):
    def strict(request):
        schemas = [tool["function"]["parameters"] for tool in request.get("tools", [])]
        return Refusal(500, "Oops") if "$ref" in json.dumps(schemas) else "Fine."

    world.configure(s=world.fake_with([NESTED]))
    done = world.cli("-p", "Go", *Endpoint(world, strict).flags)
    assert done.stdout == "Fine.\n" and "Simplified those of mcp__s__nested" in done.stderr
