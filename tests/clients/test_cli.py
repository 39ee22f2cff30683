import json
import os
import pty
import signal
import socket
import sys
import termios
import threading

import pytest

from roost import __version__
from tests.harness import BIN, fake, wait_until

ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e"
TYPED = {
    "name": "typed",
    "description": "Takes one of each.\nSecond line.",
    "inputSchema": {
        "type": "object",
        "required": ["path"],
        "properties": {
            "path": {"type": "string", "description": "Where to look"},
            "count": {"type": "integer", "default": 3},
            "ratio": {"anyOf": [{"type": "number"}, {"type": "null"}]},
            "force": {"type": "boolean"},
            "tags": {"type": "array", "items": {"type": "string"}},
            "mode": {"$ref": "#/$defs/mode"},
        },
        "$defs": {"mode": {"enum": ["1", "fast"]}},
    },
}


@pytest.fixture
def servers(world):
    world.configure(f=fake(), t=world.fake_with([TYPED]))


def on_terminal(world, *words, columns=0):
    """All that the command shows on a terminal."""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, columns))
    world.spawn(BIN / "roost", *words, stdout=terminal, stderr=terminal, env={"NO_COLOR": "1"})
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as reader, pytest.raises(OSError):
        while True:
            shown += reader.read(65536)
    return shown.decode().replace("\r\x1b[K", "")


def test_values_are_typed_by_the_schema(world, servers):
    pairs = ["path=007", "count=7", "ratio=0.5", "force=true", "tags=1", "tags=b=c", "mode=1"]
    done = world.cli("call", "mcp__t__typed", *pairs)
    assert json.loads(done.stdout)["arguments"] == {
        "path": "007",
        "count": 7,
        "ratio": 0.5,
        "force": True,
        "tags": ["1", "b=c"],
        "mode": "1",
    }


def test_arguments_as_json_from_the_line_or_stdin(world, servers):
    assert world.cli("call", "mcp__f__echo", "--args", '{"text": "é"}').stdout == "é\n"
    assert (
        world.cli("call", "mcp__f__echo", "--args", "-", input='\ufeff{"text": "é"}').stdout
        == "é\n"
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["call", "mcp__t__tpyed"], "Did you mean 'mcp__t__typed'?"),
        (["call", "zzz"], "mcp__t__…"),
        (["call"], "Name the TOOL"),
        (["call", "t.typed", "path@=absent"], "No such file"),
        (["call", "t.typed", "path@=-", "--args", "-"], "Only one"),
        (["call", "t.typed", "-o", "absent/out"], "Cannot write"),
        (["history", "--since", "soon"], "such as 10m"),
        (["mcp", "--http", "f"], "not a port"),
        (["call", "mcp__t__typed", "pth=x"], "Did you mean 'path'?"),
        (["call", "mcp__t__typed", "count=many"], "takes integer"),
        (["call", "mcp__t__typed", "count=1", "count=2"], "twice"),
        (["call", "mcp__t__typed", '{"a": 1}'], "--args"),
        (["call", "mcp__t__typed", "--args", "[1]"], "JSON object"),
        (["call", "mcp__t__typed", "--args", '{"ratio": NaN}'], "not valid JSON"),
        (["call", "mcp__t__typed", "path=\udcff"], "UTF-8"),
        (["call", "mcp__t__typed", "--timeout", "0"], "positive"),
        (["call", "x", "--config", "absent.json"], "no such file"),
        (["tools", "mcp__t__tpyed"], "Did you mean 'mcp__t__typed'?"),
        (["logs", "g"], "Unknown server 'g'"),
        (["call", "mcp__t__typed", "--path", "x"], "key=value."),
        (["add", "x", "npx", "-y", "server"], "Put `--` before"),
        (["tools", "--search", "x", "--limit", "0"], "positive"),
        (["stop"], "Did you mean 'daemon stop'?"),
        (["stauts"], "Did you mean 'status'?"),
        (["--exclude-tools", "*", "call", "x"], "options follow the command"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_usage_errors_exit_with_2_and_say_why(world, servers, words, cause):
    done = world.cli(*words, status=2)
    assert cause in done.stderr and not done.stdout


@pytest.mark.parametrize(("columns", "last"), [(80, "SESSIONS"), (120, "TARGET")])
def test_status_fits_the_terminal(world, columns, last):
    world.trust()
    world.configure(filesystem=fake())
    world.cli("tools")
    heading, row = on_terminal(world, "status", columns=columns).splitlines()
    assert heading.endswith(last) and "legacy" not in row and len(row) <= columns


def test_a_tools_nested_fields_are_shown_once(world):
    node = {
        "required": ["label"],
        "properties": {"label": {"type": "string"}, "parent": {"$ref": "#/$defs/node"}},
    }
    nodes = {"type": "array", "items": {"$ref": "#/$defs/node"}}
    schema = {"properties": {"nodes": nodes}, "$defs": {"node": node}}
    world.configure(t=world.fake_with([{"name": "tree", "inputSchema": schema}]))
    assert world.cli("tools", "mcp__t").stdout.endswith(
        "  nodes (array)\n      label (string, required)\n      parent (any)\n"
    )


def test_an_empty_list_names_what_hid_the_tools(world):
    world.configure(f=fake())
    assert "passes the filters" in world.cli("tools", "--tools", "f").stderr
    world.configure(f=fake(enabled_tools=["ehco"]))
    assert "Did you mean 'echo'?" in world.cli("tools").stderr


def test_failures_exit_with_1(world, servers):
    result = {"content": [{"type": "text", "text": "no luck"}], "isError": True}
    failed = world.cli("call", "mcp__f__give", f"result={json.dumps(result)}", status=1)
    assert failed.stdout == "no luck\n"
    assert "timed out" in world.cli("call", "mcp__f__hang", "--timeout", "0.1", status=1).stderr


def test_a_timeout_says_whether_the_call_may_have_run(world):
    journal = world.journal()
    world.configure(f=fake(*journal.option, share="project", max_concurrent_calls=1))
    assert "may have acted" in world.cli("call", "f.hang", "--timeout", "0.1", status=1).stderr
    world.spawn(BIN / "roost", "call", "f.hang")
    wait_until(lambda: len(journal.calls()) == 2)
    assert "did not run" in world.cli("call", "f.echo", "--timeout", "0.1", status=1).stderr
    assert len(journal.calls()) == 2


@pytest.mark.parametrize(
    ("result", "shown"),
    [
        ({"content": [], "structuredContent": {"a": 1}}, '{\n  "a": 1\n}\n'),
        (
            {"content": [{"type": "image", "mimeType": "image/png", "data": "AAAA"}]},
            "[image: image/png, 3 bytes]\n",
        ),
        ({"content": [{"type": "hologram"}]}, '{\n  "type": "hologram"\n}\n'),
        ({"novel": True}, '{\n  "novel": true\n}\n'),
        ({"content": []}, ""),
    ],
)
def test_results_without_text_are_readable_and_untouched_in_json(world, servers, result, shown):
    words = ("call", "mcp__f__give", "--args", json.dumps({"result": result}))
    assert world.cli(*words).stdout == shown
    assert json.loads(world.cli(*words, "--json").stdout) == result


@pytest.mark.parametrize("text", [None, "summary"])
def test_a_large_structure_is_printed_whole_unless_there_is_text(world, servers, text):
    rows = [{"n": n, "name": "é"} for n in range(20_000)]
    content = [{"type": "text", "text": text}] if text else []
    result = {"content": content, "structuredContent": {"rows": rows}, "isError": True}
    given = json.dumps({"result": result})
    shown = world.cli("call", "mcp__f__give", "--args", "-", input=given, status=1).stdout
    assert shown == "summary\n" if text else json.loads(shown) == {"rows": rows}


def test_a_servers_escape_sequences_stay_text_on_a_terminal_and_exact_in_a_pipe(world):
    tool = {"name": "say" + ESCAPES, "description": ESCAPES, "inputSchema": {}}
    world.configure(f=world.fake_with(["echo", tool], "--stderr", ESCAPES))
    call = ("call", "mcp__f__echo", f"text={ESCAPES}")

    assert world.cli(*call).stdout == ESCAPES + "\n"
    for words in (call, (*call, "--json"), ["tools"], ["tools", tool["name"]], ["logs", "f"]):
        shown = on_terminal(world, *words)
        assert "[2J" in shown and not set(shown) & set("\x1b\x07\x9b\u202e"), words


def test_tools_lists_matches_and_shows_parameters(world, servers):
    assert "mcp__f__echo" in world.cli("tools").stdout
    assert world.cli("tools", "*typ*").stdout.split(maxsplit=1) == [
        "mcp__t__typed",
        "Takes one of each.\n",
    ]
    shown = world.cli("tools", "mcp__t__typed").stdout
    assert "path (string, required)\n      Where to look" in shown
    assert "count (integer, default 3)" in shown and "one of 1 | fast" in shown
    assert json.loads(world.cli("tools", "t", "--json").stdout)["tools"][0]["tool"] == "typed"


def test_tools_reports_a_failed_server_on_stderr(world):
    world.configure(f=fake(), broken={"command": "no-such-program"})
    done = world.cli("tools")
    assert "no-such-program" in done.stderr and "mcp__f__echo" in done.stdout


def test_status_starts_nothing_and_restart_gives_a_new_process(world, servers):
    def status():
        return {s["name"]: s for s in json.loads(world.cli("status", "--json").stdout)["servers"]}

    assert {server["state"] for server in status().values()} == {"idle"}
    world.cli("call", "mcp__f__echo")
    before = status()["f"]
    assert "Restarted f" in world.cli("restart", "f").stdout
    after = status()["f"]
    assert after["pid"] != before["pid"] and after["restarts"] == 1
    assert status()["t"]["state"] == "idle"
    assert f" {after['pid']} " in world.cli("status").stdout


def test_a_wait_shows_progress_and_ctrl_c_cancels_at_the_server(world):
    journal = world.journal()
    world.configure(f=fake(*journal.option))
    call = world.spawn(BIN / "roost", "call", "mcp__f__gate", "path=never", "steps=1")

    assert any(b"1/1 step" in line for line in call.stderr)
    call.send_signal(signal.SIGINT)
    assert call.wait() == 130
    assert call.stdout.read() == b"" and b"Traceback" not in call.stderr.read()
    assert wait_until(lambda: journal.of("notifications/cancelled"))


def test_logs_and_events_follow(world, servers):
    events = world.spawn(BIN / "roost", "events", "--json", "--types", "ToolEnd")
    readable = world.spawn(BIN / "roost", "events")
    assert b"Following" in events.stderr.readline() and b"Following" in readable.stderr.readline()
    world.cli("call", "mcp__f__stderr", "text=before\n")
    logs = world.spawn(BIN / "roost", "logs", "f", "-f")
    assert logs.stdout.readline() == b"before\n"

    world.cli("call", "mcp__f__stderr", "text=after\n")
    assert logs.stdout.readline() == b"after\n"
    assert json.loads(events.stdout.readline())["tool"] == "mcp__f__stderr"
    world.cli("daemon", "stop")
    assert b"ToolEnd call_id=1 tool=mcp__f__stderr status=ok" in readable.stdout.read()
    assert readable.wait() == 0


def test_daemon_status_and_stop_start_nothing(world, servers):
    assert "No daemon" in world.cli("daemon", "status", status=1).stderr
    world.cli("daemon", "stop")
    assert not world.processes()

    world.cli("tools")
    assert json.loads(world.cli("daemon", "status", "--json").stdout)["servers"] == 2
    world.cli("daemon", "stop")
    assert not world.processes()


def test_a_daemon_of_another_protocol_names_the_remedy(world):
    def answer(listener):
        with listener.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(b'{"jsonrpc":"2.0","id":1,"result":{"version":"9","protocol":9}}\n')

    path = str(world.root / "other.sock")
    with socket.create_server(path, family=socket.AF_UNIX) as listener:
        threading.Thread(target=answer, args=(listener,)).start()
        done = world.cli("status", env={"ROOST_SOCKET": path}, status=1)
    assert "`roost daemon stop`" in done.stderr


def test_the_call_path_imports_nothing_heavy(world, servers):
    world.daemon()
    done = world.cli("call", "mcp__f__echo", "text=x", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "roost.client" in imported
    assert not imported & {"asyncio", "msgspec", "rich", "textual", "typing", "subprocess"}


def test_version(world):
    assert world.cli("--version").stdout == f"roost {__version__}\n"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("roost st", ["status", "stop"]),
        ("roost disable ", ["f", "t"]),
        ("roost read --server ", ["f", "t"]),
        ("roost call t.", ["t.typed"]),
        ("roost call typed co", ["count="]),
        ("roost call --ti", ["--timeout"]),
        ("roost tools --naming ", ["qualified", "flat"]),
        ("roost daemon ", ["status", "stop"]),
        ("roost restart ", ["f", "t"]),
        ("roost call mcp__t", ["mcp__t__typed"]),
        ("roost call mcp__t__typed co", ["count="]),
    ],
)
def test_bash_completion(world, servers, line, expected):
    world.session()
    script = (
        'eval "$(roost completion bash)"; COMP_LINE=$1 COMP_POINT=${#1}; _roost 2>/dev/null;'
        'echo "${COMPREPLY[@]}"'
    )
    assert world.spawn("bash", "-c", script, "-", line).stdout.read().decode().split() == expected


def test_every_module_imports_without_linux_only_features(world):
    script = """
import importlib, os, pkgutil, resource, select, socket
import psutil, uvloop
del select.epoll, select.EPOLLHUP, socket.SO_PEERCRED, socket.SOCK_NONBLOCK, resource.prlimit
for name in ("roost", "roost_protocol", "roostd"):
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, name + "."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
"""
    process = world.spawn(sys.executable, "-c", script)
    assert process.wait() == 0, process.stderr.read()


def test_output_is_utf8_in_any_locale(world):
    world.configure(f={"command": "sh", "args": ["-c", "café"]})
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "café" in world.cli("status", env=ascii_only).stdout
