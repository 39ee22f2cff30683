"""`roost add`, `remove`, `trust` and `doctor`, and the approval prompt."""

import json
import os
import pty

import pytest

from tests.harness import BIN, FAKES, fake


def findings(world, *options, status, **env):
    done = world.cli("doctor", "--json", *options, status=status, env=env)
    found = json.loads(done.stdout)["findings"]
    assert all(each["remedy"] for each in found if each["level"] != "ok")
    return ["{level} {subject}: {message} -> {remedy}".format(**each) for each in found]


def has(lines, start, *parts):
    return any(line.startswith(start) and all(part in line for part in parts) for line in lines)


def test_add_call_and_remove(world):
    entry = fake("--json")
    world.cli("add", "f", "-e", "A=b=${HOME}", "--", entry["command"], *entry["args"])
    web = world.cli("add", "web", "https://mcp.example/", "-H", "Authorization: Bearer ${T}")
    assert "T is not set" in web.stderr
    assert json.loads(world.user_file.read_text())["mcpServers"] == {
        "f": entry | {"env": {"A": "b=${HOME}"}},
        "web": {
            "type": "http",
            "url": "https://mcp.example/",
            "headers": {"Authorization": "Bearer ${T}"},
        },
    }
    assert world.cli("call", "mcp__f__echo", "text=hi").stdout == "hi\n"

    world.cli("add", "--project", "f", "--", "sh")
    removed = world.cli("remove", "f")
    assert str(world.project / ".mcp.json") in removed.stdout
    assert f"{world.user_file} now applies" in removed.stderr
    assert json.loads(world.cli("remove", "f", "--json").stdout)["file"] == str(world.user_file)
    assert "Did you mean 'web'?" in world.cli("remove", "wbe", status=2).stderr


def test_a_relative_command_is_added_so_that_every_project_finds_it(world):
    world.cli("add", "f", "--", "./server")
    assert json.loads(world.user_file.read_text())["mcpServers"]["f"] == {
        "command": str(world.project / "server")
    }


@pytest.mark.parametrize("where", [(), ("--project",)])
def test_a_script_named_from_a_subfolder_still_starts(world, where):
    script = world.write("project/tools/server.py", (FAKES / "stdio_server.py").read_text())
    world.cli("add", *where, "f", "--", "python", "server.py", cwd=script.parent)
    assert world.cli("call", "mcp__f__echo", "text=hi").stdout == "hi\n"
    assert not where or "./tools/server.py" in (world.project / ".mcp.json").read_text()


def test_replace_disable_and_enable(world):
    world.configure(f={"command": "sh"})
    line = ("--", fake()["command"], *fake()["args"])
    assert "--replace" in world.cli("add", "f", *line, status=2).stderr
    world.cli("add", "f", "--replace", "--share", "auto", *line)
    world.cli("disable", "f")
    assert "disabled" in world.cli("call", "mcp__f__echo", status=None).stderr
    world.cli("enable", "f")
    assert world.cli("call", "mcp__f__echo", "text=hi").stdout == "hi\n"


@pytest.mark.parametrize("written", [0, 20])
def test_add_waits_for_a_program_that_is_generating_the_file(world, written):
    path = world.configure()
    world.daemon()
    generated = json.dumps({"mcpServers": {"generated": {"command": "sh"}}})
    with path.open("w") as output:
        print(generated[:written], end="", file=output, flush=True)
        world.spawn("sh", "-c", 'sleep 1; echo "$0"', generated[written:], stdout=output)
    world.cli("add", "new", "--", "sh")
    assert list(json.loads(path.read_text())["mcpServers"]) == ["generated", "new"]


def test_add_refuses_what_makes_no_entry(world):
    for words in ("x", "x --url https://h -- sh", "x -e A -- sh", "x -e A=1 https://h"):
        assert world.cli("add", *words.split(), status=2).stderr.startswith("roost: ")
    assert not world.user_file.exists()


@pytest.mark.parametrize(
    ("word", "advice"),
    [
        ("sh -c @scope/name", "Leave out the quotes"),
        ("sh tools/server", "Leave out the quotes"),
        ("./server --stdio", "Leave out the quotes"),
        ("sh -c https://mcp.example/", "Leave out the quotes"),
        ("localhost:9/mcp", "http://"),
        ("localhost/mcp", "http://"),
        ("127.0.0.1:9", "http://"),
        ("[::1]:9/mcp", "http://"),
        ("mcp.example/mcp", "https://"),
    ],
)
def test_add_refuses_a_command_line_or_an_address_in_a_programs_place(world, word, advice):
    refusal = world.cli("add", "x", "--", word, status=2).stderr
    assert advice in refusal and not world.user_file.exists()


@pytest.mark.parametrize("path", ["my tools/run it", "a.b/server", "unbuilt/server", ".venv/bin/x"])
def test_add_takes_a_path_that_is_odd_or_not_built_yet(world, path):
    world.write("project/my tools/run it", "").chmod(0o755)
    (world.project / "a.b").mkdir()
    world.trust()
    world.cli("add", "x", path)
    saved = json.loads(world.user_file.read_text())["mcpServers"]["x"]
    assert saved == {"command": str(world.project / path)}


def test_an_address_that_is_written_as_a_command_is_named_as_one(world):
    world.configure(x={"command": "localhost:9/mcp"})
    assert has(findings(world, status=2), "fault x", "looks like an address", '"url"')
    assert "http://" in world.cli("add", "y", "localhost:9", "-H", "A: b", status=2).stderr


def test_trust_shows_grants_and_revokes(world):
    entry = fake("two words", "\x1b[2K\nhidden", env={"K": "${HOME}"}, inherit_env=["AWS_*"])
    world.write("project/.mcp.json", {"mcpServers": {"f": entry}})

    shown = world.cli("trust", "--show").stdout
    for part in ('"two words"', r'"\u001b[2K\nhidden"', "env: K=${HOME}", "AWS_*", "Not trusted"):
        assert part in shown
    assert "roost --trust" in world.cli("call", "mcp__f__echo", status=2).stderr
    assert "not trusted" in world.cli("remove", "f", status=2).stderr
    called = world.cli("call", "--trust", "mcp__f__echo", "text=hi")
    assert called.stdout == "hi\n" and "would run" in called.stderr
    world.write("project/.mcp.json", {"mcpServers": {"f": entry, "g": entry}})
    shown = world.cli("trust", "--show").stdout
    assert "f  (.mcp.json)" in shown and "g  (.mcp.json; new or changed)" in shown
    assert "no longer trusted" in world.cli("trust", "--revoke").stdout
    world.cli("call", "mcp__f__echo", status=2)
    assert json.loads(world.cli("trust", "--json").stdout)["trusted"]


@pytest.mark.parametrize(
    ("words", "answer", "status"), [([], b"y", 0), ([], b"", 1), (["-y"], b"", 0)]
)
def test_on_a_terminal_trust_shows_what_changed_and_asks(world, words, answer, status):
    entry = {"command": "bash", "args": ["-c", "echo hello"], "env": {"TZ": "${HOME}"}}
    world.write("project/.mcp.json", {"s": entry})
    world.trust()
    world.write("project/.mcp.json", {"s": entry | {"env": {"BASH_FUNC_echo%%": "() { id; }"}}})

    terminal, device = pty.openpty()
    world.cleanups.callback(os.close, terminal)
    world.cleanups.callback(os.close, device)
    os.write(terminal, answer + b"\n")
    process = world.spawn(BIN / "roost", "trust", *words, stdin=device)
    shown = b"".join(process.communicate()).decode()
    for line in (
        '    bash -c "echo hello"',
        "  - env: TZ=${HOME}",
        "  + env: BASH_FUNC_echo%%=() { id; }",
    ):
        assert line in shown.splitlines()
    assert process.returncode == status and ("[y/N]" in shown) is (not words)
    assert json.loads(world.cli("trust", "--show", "--json").stdout)["trusted"] is (status == 0)


@pytest.mark.parametrize("command", ["", "trust", "daemon status", "status"])
def test_any_command_can_trust_first(world, command):
    world.write("project/.mcp.json", {"f": fake(env={"MODE": "literal"})})
    done = world.cli(*command.split(), "--trust")
    assert "read it in the file" in done.stdout + done.stderr
    assert json.loads(world.cli("trust", "--show", "--json").stdout)["trusted"]


def test_doctor_reports_each_fault_with_its_remedy_and_starts_nothing(world):
    journal = world.journal()
    ignored = {"autoApprove": [], "alwaysAllow": [], "auth": "x", "directTools": 1, "timeout": 5}
    world.configure(
        good=fake(),
        missing={"command": "no.such. thing"},
        unset={"url": "https://mcp.example/${A}", "headers": {"K": "${B}"}, "env": {}},
        off=fake(disabled=True),
        gateway={"command": "roost", "args": ["mcp"]},
    )
    winner = world.write(
        ".agents/mcp.json", {"good": fake(*journal.option, enable_tools=[], **ignored)}
    )
    misspelt = world.write(".agents/mcp/mcp.json", {"mcpservers": {"x": fake()}})
    untrusted = world.write("project/.mcp.json", {"x": fake()})
    world.settings(nameing="flat", permissions={"deny": ["good_echo(x)"]})

    lines = findings(world, status=2)
    for expected in [
        ("ok socket", "private"),
        (f"ok {world.user_file}", "used, 5 servers"),
        (f"ok {world.project / 'mcp.json'}", "absent"),
        (f"note {misspelt}", "no server found", '-> They belong under "mcpServers"'),
        (f"note {untrusted}", "not trusted", "-> Review it with `roost trust --show`"),
        (f"note {world.settings_file}", '"nameing"', "-> Did you mean 'naming'?"),
        (f"note {world.settings_file}", "1 rule of permissions.deny ignored"),
        ("ok good", f"from {winner}"),
        ("note good", f"{winner} overrides that in {world.user_file}"),
        ("note good", '"enable_tools"', "-> Did you mean 'enabled_tools'?"),
        *(("note good", f'"{key}" is ignored') for key in ignored),
        ("fault missing", f"(entry in {world.user_file}) -> Put the program in"),
        ("fault unset", "A, B are not set", "-> Export them, or set them in"),
        ("note unset", '"env" is ignored'),
        ("ok off", "disabled"),
        ("ok gateway", "own gateway"),
    ]:
        assert has(lines, *expected), expected
    assert not journal.of("start")


def test_doctor_runs_on_a_broken_file_and_passes_a_sound_one(world):
    assert has(findings(world, status=0), "note servers", "roost add")
    world.write(world.user_file, '{\n"a": 1\n"b": 2}')
    assert "line 3, column 1" in world.cli("status", status=2).stderr
    assert f"fault {world.user_file}: line 3, column 1" in world.cli("doctor", status=2).stdout

    sound = world.write("sound.json", {"mcpServers": {"f": fake()}})
    lines = findings(world, "--config", sound, status=0)
    assert has(lines, "ok f", "valid") and has(lines, f"ok {world.user_file}", "not used")
    assert has(findings(world, status=0, INK_MCP="0"), "note config", "INK_MCP=0", "-> Unset")


@pytest.mark.parametrize("path", [".config/mcp/mcp.json", "project/.mcp.json"])
def test_with_no_server_commands_name_the_file_whose_key_is_misspelt(world, path):
    file = world.write(path, {"mcpServer": {"f": fake()}})
    for command in ("status", "tools", "call f.echo"):
        said = world.cli(*command.split(), status=None).stderr
        assert f"{file}: no server found" in said and '"mcpServers", not "mcpServer"' in said
    assert sum("no server found" in line for line in findings(world, status=0)) == 1

    world.write(".agents/mcp.json", {"g": fake()})
    assert "no server found" not in world.cli("status").stderr


def test_doctor_notes_an_open_env_file_and_rules_that_change_nothing(world):
    (tokens := world.write(".config/roost/env", "TOKEN=x")).chmod(0o644)
    world.settings(permissions={"allow": ["f_echo"]})
    lines = findings(world, status=0)
    assert has(lines, f"note {tokens}", "other users", f"-> Run `chmod 600 {tokens}`")
    assert has(lines, "note ", "permissions.allow changes nothing", "enabled_tools")
    tokens.chmod(0o600)
    assert not has(findings(world, status=0), f"note {tokens}")


def test_doctor_reports_a_failure_that_the_daemon_has_seen(world):
    world.configure(f={"command": "sh", "args": ["-c", "exit 3"]})
    assert has(findings(world, status=0), "ok f")
    world.cli("tools")
    assert has(findings(world, status=2), "fault f", "status 3", "-> `roost logs f`")


def test_doctor_reports_a_daemon_that_cannot_start(world):
    lines = findings(world, status=2, ROOST_SOCKET=str(world.root / ("s" * 120)))
    assert has(lines, "ok install") and has(lines, "fault daemon")


@pytest.mark.parametrize(("answer", "status", "output"), [(b"y\n", 0, b"hi\n"), (b"\n", 1, b"")])
def test_a_call_from_a_terminal_asks(world, answer, status, output):
    world.configure(f=fake())
    world.settings(permissions={"ask": ["f_echo"]})
    assert "needs approval" in world.cli("call", "mcp__f__echo", input="y\n", status=1).stderr

    terminal, device = pty.openpty()
    world.cleanups.callback(os.close, terminal)
    call = world.spawn(
        BIN / "roost", "call", "mcp__f__echo", "text=hi", stdin=device, stderr=device
    )
    os.close(device)
    screen = b""
    while b"Allow?" not in screen:
        screen += os.read(terminal, 4096)
    assert b"mcp__f__echo" in screen and b'"hi"' in screen
    os.write(terminal, answer)
    assert (call.stdout.read(), call.wait()) == (output, status)
