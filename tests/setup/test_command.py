"""`roost setup` from the command line, with the real daemon and servers."""

import json
import shlex
import subprocess

import pytest

from measure.agents.agents import witness
from measure.agents.witness import serve_http
from roostd.setup.stand_ins import command_line
from tests.daemon.auth.helpers import stop_daemon
from tests.harness import Peer, fake, is_alive, text_of, wait_until
from tests.setup.support import entries, give, snapshot


def start_as_agent(world, entry, folder, **variables):
    """With only HOME and the entry's own variables, and a PATH that lacks Roost."""
    env = {"HOME": str(world.home), "PATH": "/usr/bin:/bin"} | variables | entry["env"]
    process = world.spawn(
        "env", "-i", *map("=".join, env.items()), entry["command"], *entry["args"], cwd=folder
    )
    peer = Peer(process.stdout, lambda data: (process.stdin.write(data), process.stdin.flush()))
    peer.process = process
    hello = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "agent", "version": "1"},
    }
    return peer, peer.reply(peer.send("initialize", **hello))


def report_of(world, entry, folder, **variables):
    peer, greeting = start_as_agent(world, entry, folder, **variables)
    assert "result" in greeting, greeting
    peer.notify("notifications/initialized")
    return json.loads(text_of(peer.result("tools/call", name="report"))[2:-2])


def test_the_plan_is_short_and_nothing_changes_without_a_yes(world):
    give(world, "claude", {"db": fake(), "time": fake()})
    give(world, "codex", {"db": fake("--page-size", 1), "old": fake(enabled=False)})
    before = snapshot(world)
    shown = world.cli("setup", "--dry-run").stdout
    assert shown.splitlines()[:7] == [
        "Claude Code  ~/.claude.json",
        "  move     db, time",
        "Codex  ~/.codex/config.toml",
        "  move     db (db-codex in Roost)",
        "  leave    old: it is marked as disabled",
        "",
        "Roost keeps the definitions in ~/.config/mcp/mcp.json.",
    ]
    for answer in ("", "n\n"):
        assert world.cli("setup", input=answer, status=1).stdout == shown
    assert snapshot(world) == before

    assert "2 servers now run through Roost" in world.cli("setup", "claude", input="y\n").stdout
    assert "Nothing to change" in world.cli("setup", "claude").stdout
    assert "put back db, time" in world.cli("setup", "--undo", "--dry-run").stdout
    assert snapshot(world) != before
    world.cli("setup", "--undo")
    assert snapshot(world) == before
    assert world.cli("setup", "--undo").stdout == "Nothing to undo.\n"


def test_a_server_that_does_not_answer_is_left_as_it_is(world):
    broken = fake("--exit-on", "initialize", "--stderr", "In main:\n  File x\nKeyError: \x1b")
    give(world, "gemini", {"good": fake(), "bad": broken})
    output = world.cli("setup", "--yes").stdout
    assert "leave    bad: " in output
    assert "status 3" in output
    last_words = [line.strip() for line in output.splitlines() if "|" in line]
    assert last_words == ["| In main:", "|   File x", r"| KeyError: \u001b"]
    assert entries(world, "gemini")["bad"] == broken
    assert list(json.loads(world.user_file.read_text())["mcpServers"]) == ["good"]
    assert not (world.home / ".local/state/roost/checks").exists()


def test_the_server_gets_what_a_stripping_agent_gave_it_and_no_more(world):
    world.env["XDG_CONFIG_HOME"] = str(world.home / "elsewhere")
    world.write("elsewhere/roost/env", "OTHER_TOKEN=not-for-this-server")
    give(world, "codex", {"w": witness("w") | {"env": {"A": "${HOME}"}, "env_vars": ["T"]}})
    world.cli("setup", "--yes")
    folder = world.write("project/sub/file", "").parent
    report = report_of(world, entries(world, "codex")["w"], folder, T="t", LANG="C.UTF-8")
    assert world.daemon().pid in report["ancestors"]
    assert report["folder"] == str(folder)
    assert report["variables"] == {
        "HOME": str(world.home),
        "PATH": "/usr/bin:/bin",
        "LANG": "C.UTF-8",
        "T": "t",
        "A": "${HOME}",
    }


def test_a_token_from_the_shell_reaches_an_http_server(world):
    server = serve_http("web")
    world.cleanups.callback(lambda: (server.shutdown(), server.server_close()))
    url = f"http://127.0.0.1:{server.server_port}/mcp"
    give(world, "codex", {"web": {"url": url, "bearer_token_env_var": "T"}})
    world.cli("setup", "--yes", env={"T": "first"})
    report = report_of(world, entries(world, "codex")["web"], world.project, T="second")
    assert report["headers"]["Authorization"] == "Bearer second"


def test_a_projects_server_stays_in_its_file_and_takes_no_other_agents_place(world):
    subprocess.run(["git", "init", "--quiet"], cwd=world.project, check=True)
    file = world.write("project/.mcp.json", {"mcpServers": {"db": witness("team")}})
    subprocess.run(["git", "add", "."], cwd=world.project, check=True)
    approval = {"hasTrustDialogAccepted": True, "enabledMcpjsonServers": ["db"]}
    state = give(world, "claude", {}, projects={str(world.project): approval})
    give(world, "codex", {"db": witness("mine")})
    text = file.read_text()
    world.cli("setup", "--yes")
    assert file.read_text() == text
    local = json.loads(state.read_text())["projects"][str(world.project)]["mcpServers"]["db"]
    assert report_of(world, local, world.project)["label"] == "team"
    assert report_of(world, entries(world, "codex")["db"], world.project)["label"] == "mine"

    world.write(file, {"mcpServers": {"db": witness("changed")}})
    assert "needs trust" in start_as_agent(world, local, world.project)[1]["error"]["message"]
    world.cli("trust", "--yes")
    assert report_of(world, local, world.project)["label"] == "changed"

    file.unlink()  # As on another branch. The user's `db` is another server.
    assert "Unknown server" in start_as_agent(world, local, world.project)[1]["error"]["message"]


def test_commands_lead_to_a_server_that_only_an_agent_has(world):
    give(world, "claude", {}, projects={str(world.project): {"mcpServers": {"db": fake()}}})
    world.cli("setup", "--yes")
    world.cli("daemon", "stop")
    (file,) = world.home.glob(".config/roost/projects/*.json")
    assert f"--config {file}" in world.cli("status").stderr
    assert f"--config {file}" in world.cli("logs", "db", status=2).stderr
    assert "Restarted db" in world.cli("restart", "db", "--config", str(file)).stdout


def test_an_entry_that_the_agent_was_never_allowed_is_no_fault(world):
    world.write("project/.mcp.json", {"mcpServers": {"db": fake(), "other": fake("x")}})
    approval = {"hasTrustDialogAccepted": True, "enabledMcpjsonServers": ["db"]}
    give(world, "claude", {}, projects={str(world.project): approval})
    world.cli("setup", "--yes")
    assert "note  other: needs trust" in world.cli("doctor").stdout


def test_doctor_names_the_files_that_have_servers_to_move(world):
    file = give(world, "cursor", {"db": fake()})
    assert f"{file}: Cursor starts these itself: db" in world.cli("doctor").stdout
    world.cli("setup", "--yes")
    assert str(file) not in world.cli("doctor").stdout


def test_an_entry_whose_definition_is_removed_is_named_until_it_is_mended(world):
    file = give(world, "claude", {"db": fake(), "spare": fake("--spare")})
    give(world, "codex", {"db": fake("--other")})
    before = snapshot(world)
    world.cli("setup", "--yes")
    world.cli("add", "own", "--", "sh")
    assert "entry" not in world.cli("remove", "own").stderr

    warning = world.cli("remove", "db").stderr
    assert f"Claude Code's entry 'db' in {file}" in warning and "Codex" not in warning
    found = world.cli("doctor", status=2).stdout
    assert f"fault {file}: Claude Code's entry 'db' cannot start" in found
    shown = world.cli("setup").stdout
    assert "broken   db: " in shown and "done     spare: " in shown
    assert all("`roost setup --undo claude`" in each for each in (warning, found, shown))

    world.configure()
    assert "Codex's entry 'db' cannot start" in world.cli("status").stderr
    world.cli("setup", "--undo")
    world.cli("doctor")
    assert before.items() <= snapshot(world).items()


def test_a_damaged_record_of_setup_does_not_stop_a_removal(world):
    world.configure(db=fake())
    world.write(".local/state/roost/setup.json", "{")
    assert "Removed db" in world.cli("remove", "db").stdout


@pytest.mark.parametrize("words", [["claud"], ["--undo", "--everywhere"]])
def test_a_mistaken_command_line_is_refused(world, words):
    assert "roost: " in world.cli("setup", *words, status=2).stderr


def test_a_broken_file_is_named_and_the_others_move(world):
    broken = world.write(".claude.json", '{"mcpServers": {\n  "x": }')
    give(world, "zed", {"db": fake()})
    assert f"{broken}: line 2" in world.cli("setup", "--yes", status=2).stderr
    assert entries(world, "zed")["db"]["args"][:2] == ["mcp", "db"]


def test_many_checks_at_once_pass_and_leave_no_server_running(world):
    journal = world.journal()
    give(world, "zed", {f"s{number}": fake(*journal.option) for number in range(16)})
    assert "16 servers now run" in world.cli("setup", "--yes").stdout
    wait_until(lambda: not any(is_alive(each["pid"]) for each in journal.of("initialize")))


def test_undo_stops_the_servers_that_linger(world):
    give(world, "zed", {"w": witness("w")})
    world.cli("setup", "--yes")
    peer, _ = start_as_agent(world, entries(world, "zed")["w"], world.project)
    peer.process.stdin.close()
    peer.process.wait()
    world.cli("setup", "--undo")
    wait_until(lambda: not [p for p in world.daemon().children() if "python" in p.name()])


@pytest.mark.parametrize("is_new_daemon", [False, True])
def test_a_server_that_answered_earlier_has_to_answer_again(world, is_new_daemon):
    server, switch = witness("w"), world.write("works", "")
    script = f"test -e {switch} || {{ sleep 2; exit 3; }}; exec {shlex.join(command_line(server))}"
    give(world, "zed", {"w": {"command": "sh", "args": ["-c", script]}})
    assert "1 server now runs" in world.cli("setup", "--yes").stdout
    world.cli("setup", "--undo")
    switch.unlink()
    if is_new_daemon:
        stop_daemon(world)
    before = snapshot(world)
    output = world.cli("setup", "--yes").stdout
    assert "leave    w: " in output
    assert "status 3" in output
    assert snapshot(world) == before
