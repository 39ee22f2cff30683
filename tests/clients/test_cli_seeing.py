"""`roost status`, `stop`, `logs`, `history` and `trace`."""

import json
import re

from tests.daemon.auth.helpers import guard
from tests.harness import BIN, FAKES, fake, is_alive, json_of


def test_a_server_authors_loop(world):
    source = (FAKES / "stdio_server.py").read_text()
    script = world.write("project/server.py", source)
    world.configure(dev=fake(watch="*.py") | {"args": [str(script)]})
    trace = world.spawn(BIN / "roost", "trace", "dev")
    assert b"Tracing" in trace.stderr.readline()
    assert world.cli("call", "dev.echo", "text=old").stdout == "old\n"

    script.write_text(source.replace("as_text(text)", "as_text(text.upper())"))
    assert world.cli("call", "dev.echo", "text=new").stdout == "NEW\n"
    assert b" dev <- " in next(line for line in trace.stdout if b'"new"' in line)
    assert re.search(rb' dev -> .*"NEW"', trace.stdout.readline())
    log = world.cli("logs", "dev", "--times").stdout
    assert re.fullmatch(
        r"[\d:]+ c1 --- .*server.py changed ---\n[\d:]+ c1 --- restarted ---\n", log
    )

    calls = json.loads(world.cli("history", "--json").stdout)["calls"]
    assert [(c["agent"], c["server"], c["tool"], c["status"]) for c in calls] == 2 * [
        ("cli", "dev", "echo", "ok")
    ]
    world.cli("daemon", "stop")
    assert trace.wait() == 0


def test_status_shows_each_agents_copy_and_stop_picks_one(world):
    world.trust()
    world.configure(f=fake())
    agents = [world.session(client=name) for name in ("claude", "codex")]
    pids = [json_of(agent.call("mcp__f__whoami"))["pid"] for agent in agents]
    for shown in (world.cli("status"), world.cli("status", "--all", cwd=world.home)):
        _, first, second = shown.stdout.splitlines()
        assert f" {pids[0]} " in first and f"{agents[0].id} claude" in first
        assert f" {pids[1]} " in second and f"{agents[1].id} codex" in second
    assert "claude" not in world.cli("status", "--session", agents[1].id).stdout
    assert "f (2 copies)" in world.cli("restart", "f").stdout
    world.cli("stop", "f", "--session", agents[0].id)
    [left] = json.loads(world.cli("status", "--all", "--json").stdout)["servers"]
    assert left["agents"] == ["codex"] and is_alive(left["pid"])
    world.cli("stop", "f")
    assert not is_alive(left["pid"]) and "not running" in world.cli("stop", "f").stderr


def test_status_tells_a_copy_of_another_config_from_the_entry_of_that_name(world):
    world.configure(f=fake())
    world.session(config=world.write("own.json", {"mcpServers": {"f": fake("--stderr", "x")}}))
    _, own, other = world.cli("status").stdout.splitlines()
    assert "idle" in own and "connected" in other and other.endswith("from ~/own.json")


def test_a_server_that_setup_has_moved_has_one_row_with_its_tools(world):
    world.configure(f=world.fake_with(["one", "two"]))
    world.session(config=world.user_file)
    _, row = world.cli("status").stdout.splitlines()
    assert row.split()[:3] == ["f", "connected", "2"]
    assert world.cli("restart", "f").stdout == "Restarted f: 2 tools.\n"


def test_a_command_that_starts_no_process_says_nothing_of_where_one_would_start(world):
    server, _ = guard(world)
    world.configure(f=fake(), s={"url": server.url})
    assert "empty folder" in world.cli("call", "f.echo").stderr
    for command in ("logs f", "stop f", "logout s"):
        assert "empty folder" not in world.cli(*command.split()).stderr
    world.write("project/.mcp.json", {"p": fake()})
    for command in ("logs", "stop", "login", "logout"):
        assert "roost trust" in world.cli(command, "p", status=2).stderr


def test_status_says_that_a_server_needs_a_login(world):
    guard(world)
    world.session()
    shown = world.cli("status").stdout
    assert "needs login" in shown and shown.count("roost login s") == 1


def test_logs_can_be_cut_short_and_show_a_reply_that_matched_no_request(world):
    world.configure(f=fake("--stderr", "first"))
    stray = '{"jsonrpc":"2.0","id":"nobody","result":{}}\n'
    world.cli("call", "f.raw", "--args", json.dumps({"latin1": stray, "then_reply": True}))
    [line] = world.cli("logs", "f", "-n", 1).stdout.splitlines()
    assert "matched no request" in line and "nobody" in line


def test_history_filters_sums_and_follows(world):
    world.configure(f=fake())
    world.settings(permissions={"deny": ["*whoami"]})
    assert "No call is recorded" in world.cli("history").stderr
    world.cli("call", "f.echo")
    world.cli("call", "f.whoami", status=1)
    world.session(client="other", cwd=world.home).call("mcp__f__echo")

    def shown(*options):
        return [
            line.split()[1:6] for line in world.cli("history", *options).stdout.splitlines()[1:]
        ]

    denied = ["cli", "~/project", "f", "whoami", "denied"]
    assert shown("--status", "denied") == shown("--here", "-n", 1) == [denied]
    assert shown("f", "--agent", "oth*", "--since", "1h") == [["other", "~", "f", "echo", "ok"]]
    assert shown("--since", "2999-01-01") == []
    assert [row[:3] for row in shown("--stats")] == [["echo", "2", "0"], ["whoami", "1", "1"]]
    follower = world.spawn(BIN / "roost", "history", "-f", "-n", 1, "--json")
    assert json.loads(follower.stdout.readline())["agent"] == "other"
    world.cli("call", "f.big", "size=1")
    assert json.loads(follower.stdout.readline())["tool"] == "big"


def test_events_can_end_at_the_present(world):
    world.configure(f=fake())
    world.cli("call", "f.echo")
    events = world.cli("events", "--since", 0, "--no-follow", "--types", "ToolEnd", "--json")
    assert json.loads(events.stdout)["status"] == "ok"


def test_an_empty_status_names_the_agents_servers(world):
    world.write(".claude.json", {"mcpServers": {"time": fake()}})
    assert ".claude.json" in world.cli("status").stderr
