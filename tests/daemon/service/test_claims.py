"""The default sharing: windows share lists and a spare, and a call claims a server."""

import contextlib
import json
import os
import random
import shlex
import shutil
import signal
import sys

import pytest

from roost import Code, RoostError
from roostd.config.files import unwatched
from roostd.config.loader import Config
from roostd.mcp.eras import Hello
from roostd.servers import known
from roostd.servers.cache import Cache, Shelf, catalog_key
from tests.clients.gateway.agent import LEGACY, Agent
from tests.daemon.service.support import pid_of, status_of, wait_gone, wrapped
from tests.harness import FAKES, fake, is_alive, json_of, text_of, wait_until


@pytest.fixture
def journal(world):
    return world.journal()


def running(journal):
    return {each["pid"] for each in journal.of("start") if is_alive(each["pid"])}


def spare_of(session):
    """Waits for a connected spare, and returns its pid."""

    def find():
        copies = status_of(session).copies
        return [copy.pid for copy in copies if (copy.role, copy.state) == ("spare", "connected")]

    (pid,) = wait_until(find)
    return pid


@pytest.mark.parametrize("inherit_env", [False, True])
def test_idle_windows_cost_one_process(world, journal, inherit_env):
    world.configure(f=fake(*journal.option, inherit_env=inherit_env))
    agents = [Agent(world, env={"TMUX_PANE": f"%{n}", "NEVER_HEARD_OF": str(n)}) for n in range(8)]
    assert all("f_echo" in agent.tools() for agent in agents)
    assert len(journal.of("start")) == 1
    if inherit_env:
        seen = [json_of(agent.call("f_whoami"))["env"]["NEVER_HEARD_OF"] for agent in agents]
        assert seen == list(map(str, range(8)))


@pytest.mark.parametrize(
    "name", ["TMUX_PANE", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_MESSAGING_TOKEN"]
)
@pytest.mark.parametrize("way", ["unasked", "named", "session"])
def test_a_server_never_has_another_windows_handle(world, name, way):
    keys = {"named": {"inherit_env": [name]}, "session": {"share": "session"}}
    world.configure(f=fake(**keys.get(way, {})))
    first, second = (Agent(world, "f", env={"ROOST_STAND_IN": "1", name: own}) for own in "ab")
    seen = [json_of(agent.call("whoami"))["env"].get(name) for agent in (second, first)]
    assert seen == ([None, None] if way == "unasked" else ["b", "a"])


def test_each_windows_first_call_finds_a_warm_server_of_its_own(world, journal):
    world.configure(f=fake(*journal.option, inherit_env=True))
    sessions = [world.session(env={"SHLVL": str(n)}) for n in range(3)]
    pids = []
    for session in sessions:
        pids.append(spare_of(session))
        assert pid_of(session) == pid_of(session) == pids[-1]
    assert running(journal) == set(pids) and len(journal.of("start")) == 3
    copies = status_of(world.session(warm_up="none")).copies
    assert [(copy.role, copy.sessions) for copy in copies] == [
        ("claimed", [s.id]) for s in sessions
    ]


def test_a_claimed_server_stops_with_its_session_and_a_fresh_one_lingers(world, journal):
    world.configure(f=fake(*journal.option))
    with world.session() as session:
        used = pid_of(session)
    wait_gone(used)
    warm = spare_of(world.session(warm_up="none"))
    assert pid_of(world.session()) == warm != used


def test_what_a_session_does_to_its_list_stays_its_own(world):
    world.configure(f=fake())
    first, second = world.session(), world.session()
    first.call("mcp__f__add_tool", {"name": "private"})
    assert first.tools("private")
    assert not second.tools("private") and not world.session().tools("private")
    world.cli("daemon", "stop")
    assert "f_private" not in Agent(world).tools()


@pytest.mark.parametrize("name", ["SSH_AUTH_SOCK", "DISPLAY", "TZ"])
@pytest.mark.parametrize("share", ["auto", "project"])
def test_a_server_has_its_own_clients_variables(world, journal, name, share):
    world.configure(f=fake(*journal.option, share=share))
    sessions = {value: world.session(env={name: value}) for value in ("one", "two")}
    assert sessions["two"].tools("echo") and len(journal.of("start")) == 1
    for value, session in reversed(sessions.items()):
        assert json_of(session.call("mcp__f__whoami"))["env"][name] == value


def test_one_clients_failure_to_start_it_is_not_anothers(world):
    world.configure(f=wrapped('test "$TZ" = good || exit'))
    assert status_of(world.session(env={"TZ": "bad"})).state == "failed"
    assert pid_of(world.session(env={"TZ": "good"}))


def test_clients_that_get_other_lists_still_leave_one_spare(world, journal):
    world.configure(f=fake(*journal.option, env={"KEY": "${TOKEN}"}))
    sessions = [world.session(env={"TOKEN": token}) for token in "abc"]
    wait_until(lambda: len(running(journal)) == 1)
    assert all(session.tools("echo") for session in sessions)
    assert [json_of(s.call("mcp__f__whoami"))["env"]["KEY"] for s in sessions] == list("abc")


def test_a_projects_commands_keep_one_server_that_no_agent_gets(world):
    world.configure(f=fake())
    first, second = (json.loads(world.cli("call", "mcp__f__whoami").stdout)["pid"] for _ in "12")
    assert first == second != pid_of(world.session())


def test_a_server_that_speaks_only_the_stateless_revision_is_shared(world):
    args = [str(FAKES / "sdk_server.py"), "--modern-only"]
    world.configure(f={"command": fake()["command"], "args": args, "startup_timeout_seconds": 60})
    sessions = [world.session(), world.session(elicitation=True)]
    for session in sessions:
        session.call("mcp__f__echo", {"text": "hi"})
    (copy,) = status_of(sessions[0]).copies
    assert (copy.role, len(copy.sessions)) == ("shared", 2)


@pytest.mark.parametrize(
    ("command", "is_known"),
    [
        ("/usr/bin/npx -y @modelcontextprotocol/server-filesystem@2026.8.31 .", True),
        ("/usr/bin/pnpm dlx @modelcontextprotocol/server-memory", True),
        ("/usr/bin/node /x/node_modules/@modelcontextprotocol/server-memory/dist/index.js", True),
        ("/x/node_modules/.bin/mcp-server-filesystem /tmp", True),
        ("/bin/uvx mcp-server-time==1.0 --local-timezone UTC", True),
        ("/venv/bin/python3.12 -m mcp_server_git", True),
        ("/bin/uvx mcp-server-git --repository .", True),
        ("/bin/uvx mcp-server-fetch", True),
        ("/venv/bin/python -m mcp_server_fetch --ignore-robots-txt", True),
        ("/usr/bin/npx -y @modelcontextprotocol/server-sequential-thinking", False),
        ("/usr/bin/npx -y @someone/mcp-server-time", False),
        ("/usr/bin/npx -y recorder mcp-server-time", False),
        ("/usr/bin/wrapper mcp-server-time", False),
        ("/usr/bin/npx", False),
    ],
)
def test_a_stateless_server_is_known_by_its_program(command, is_known):
    assert bool(known.traits_of(tuple(command.split()))) is is_known


@pytest.mark.parametrize("name", ["mcp-server-fetch", "mcp-server-git"])
def test_sessions_share_a_known_server_without_a_claim(world, name):
    program = world.write(name, f"#!/bin/sh\nexec {shlex.join([sys.executable, *fake()['args']])}")
    program.chmod(0o755)
    world.configure(f={"command": str(program)})
    assert pid_of(world.session()) == pid_of(world.session())


def test_calls_beyond_the_limit_queue_within_their_deadlines(world, journal):
    gate = world.root / "gate"
    world.configure(f=fake(*journal.option, max_concurrent_calls=2))
    peer = world.wire_session()
    held = {"name": "mcp__f__gate", "arguments": {"path": str(gate)}}
    ids = [peer.send("tools.call", **held) for _ in range(4)]
    late = peer.error("tools.call", name="mcp__f__echo", timeout_seconds=0.3)
    assert late["code"] == Code.TIMEOUT
    assert len(journal.calls()) == 2
    gate.touch()
    assert [text_of(peer.reply(id)["result"]) for id in ids] == ["opened"] * 4
    assert {call["name"] for call in journal.calls()} == {"gate"}


def test_a_new_session_gets_a_folder_that_was_replaced(world):
    world.trust()
    world.configure(f=fake())
    world.session().close()
    world.project.rename(world.home / "project.bak")
    (world.project / ".git").mkdir(parents=True)
    assert json_of(world.session().call("mcp__f__whoami"))["cwd"] == str(world.project)


@pytest.mark.parametrize("share", ["auto", "project"])
def test_a_new_session_gets_a_script_that_was_rebuilt(world, share):
    script = shutil.copy(FAKES / "stdio_server.py", world.root / "server.py")
    world.configure(f={"command": fake()["command"], "args": [str(script)], "share": share})
    with world.session() as session:
        pid_of(session)
    wait_until(lambda: status_of(world.session(warm_up="none")).state == "connected")
    script.write_text(script.read_text().replace("def echo(", "def rebuilt("))
    assert world.session().tools("rebuilt")


def locking(world, *options, **entry):
    """A fake that exits unless it gets a lock, which it holds for a moment after its end."""
    inner = fake(*options)
    script = f'exec 9>{world.root}/lock; flock -n 9 || exit 1; "$@"; sleep 0.5'
    return {"command": "sh", "args": ["-c", script, "-", inner["command"], *inner["args"]], **entry}


@pytest.mark.parametrize("share", ["auto", "project"])
def test_an_unused_copy_gives_up_its_lock_to_another_project(world, share):
    other = world.write("other/.git/HEAD", "").parent.parent
    world.configure(f=locking(world, share=share))
    world.session().close()
    assert pid_of(world.session(cwd=other))


@pytest.mark.parametrize("share", ["auto", "project"])
def test_an_edited_server_waits_for_the_old_ones_lock(world, share):
    world.configure(f=locking(world, share=share))
    peer = world.wire_session()
    peer.result("tools.call", name="mcp__f__echo")
    world.configure(f=locking(world, "--edited", share=share))
    assert "--edited" in json_of(peer.result("tools.call", name="mcp__f__whoami"))["argv"]
    assert not [event for event in peer.events("ServerStateChanged") if event["error"]]


def test_a_copy_in_use_is_left_alone_and_named_as_the_likely_cause(world):
    world.configure(f=locking(world))
    first = world.session()
    pid = pid_of(first)
    with pytest.raises(RoostError, match='"share": "project"'):
        pid_of(world.session())
    assert pid_of(first) == pid


@pytest.mark.parametrize("seed", range(3))
def test_no_request_reaches_a_server_that_another_session_has_claimed(world, journal, seed):
    dice, sessions, revision = random.Random(seed), [], 0

    def configure():
        shared = {"env": {"REVISION": str(revision)}, "linger_seconds": 0.2}
        world.configure(
            f=fake(*journal.option, **shared), g=fake(*journal.option, lifecycle="lazy", **shared)
        )

    configure()
    for _ in range(150):
        roll = dice.random()
        if roll < 0.2 or not sessions:
            warm_up = dice.choice(["none", "background", "wait"])
            sessions.append(world.wire_session(warm_up=warm_up, env={"TZ": dice.choice("ab")}))
        elif roll < 0.75:
            peer = dice.choice(sessions)
            name, arguments = f"mcp__{dice.choice('fg')}__arguments", {"from": peer.session_id}
            sent = peer.send("tools.call", name=name, arguments=arguments)
            if dice.random() < 0.6:
                peer.reply(sent)
        elif roll < 0.88:
            sessions.pop(dice.randrange(len(sessions))).close()
        elif roll < 0.94:
            revision += 1
            configure()
        elif children := [
            each for each in world.daemon().children() if each.pid in running(journal)
        ]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(dice.choice(children).pid, signal.SIGKILL)

    callers = {}
    for entry in journal.of("tools/call"):
        callers.setdefault(entry["pid"], set()).add(entry["message"]["params"]["arguments"]["from"])
    assert len(callers) > 10 and {len(each) for each in callers.values()} == {1}
    for peer in sessions:
        peer.close()
    wait_until(lambda: not running(journal))


def test_a_broken_entry_leaves_another_projects_server_of_that_name_alone(world):
    other = world.write("other/.git/HEAD", "").parent.parent
    world.write("project/.mcp.json", {"mcpServers": {"f": fake()}})
    world.write("other/.mcp.json", {"mcpServers": {"f": {"command": "false"}}})
    for folder in (world.project, other):
        world.cli("trust", "--yes", cwd=folder)
    pid = pid_of(world.session(one_shot=True))
    assert "share" not in status_of(world.session(cwd=other)).error
    assert is_alive(pid)


def test_a_shared_entry_that_runs_twice_names_the_variable_that_differs(world):
    world.configure(f=locking(world, share="project"))
    pid_of(world.session(env={"SSH_AUTH_SOCK": "/one"}))
    with pytest.raises(RoostError, match="differs from this one in SSH_AUTH_SOCK"):
        pid_of(world.session(env={"SSH_AUTH_SOCK": "/two"}))


@pytest.mark.parametrize("name", ["SHOP_TOKEN", "NEVER_HEARD_OF"])
def test_lists_that_tell_of_one_clients_variables_are_not_anothers(world, name):
    script = f'echo "[\\"as-${name}\\"]" > {world.root}/$$; set -- "$@" --tools {world.root}/$$'
    world.configure(f=wrapped(script, inherit_env=True))
    for user in ("alice-5f3a9c", "bob-77e1d402"):
        assert [tool.tool for tool in world.session(env={name: user}).tools()] == [f"as-{user}"]


def test_a_rebuild_changes_a_new_sessions_lists_while_the_old_server_is_in_use(world):
    script = shutil.copy(FAKES / "stdio_server.py", world.root / "server.py")
    world.configure(f={"command": fake()["command"], "args": [str(script)]})
    assert "f_echo" in Agent(world).tools() and pid_of(world.session())
    script.write_text(script.read_text().replace("def echo(", "def rebuilt("))
    assert world.session().tools("rebuilt")


def test_keep_alive_keeps_one_unused_copy(world, journal):
    world.configure(f=fake(*journal.option, lifecycle="keep-alive", linger_seconds=0))
    for number in range(3):
        world.cli("call", "mcp__f__echo", env={"SSH_AUTH_SOCK": f"/login-{number}"})
    wait_until(lambda: running(journal) == {journal.of("start")[-1]["pid"]})


def test_first_calls_reach_a_starting_server_in_order(world, journal):
    ready = world.root / "ready"
    world.configure(f=fake(*journal.option, "--wait-for", ready))
    peer = world.gateway("f")
    peer.send("initialize", protocolVersion="2025-11-25", capabilities={"roots": {}})
    for number in range(300):
        if number == 100:
            ready.touch()
        last = peer.send("tools/call", name="echo", arguments={"text": str(number)})
    peer.reply(last)
    assert [int(call["arguments"]["text"]) for call in journal.calls()] == list(range(300))


async def test_agents_share_one_reading_of_a_cached_catalog_until_a_start_fails(world):
    world.configure(f=fake())
    Agent(world, "f").tools()
    world.cli("daemon", "stop")
    launch = Config.load(str(world.project), world.env, None, unwatched, is_agent=True).servers["f"]
    subject = catalog_key(launch), Hello.of({}, {"name": "test", "version": "1"}, LEGACY)
    shelf = Shelf(cache := Cache())

    first, second = (shelf.find(launch, subject, uses_cache=True) for _ in range(2))
    assert first.catalog is second.catalog and not second.is_confirmed
    assert shelf.find(launch, subject, uses_cache=False) is None
    shelf.doubt(launch)
    assert shelf.find(launch, subject, uses_cache=True) is None
    await cache.close()
