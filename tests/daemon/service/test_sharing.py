"""Who shares a server, how long it lives, and how it comes back."""

import os

import pytest

from roost import Code, RoostError
from roost_protocol import limits
from roostd.servers import backoff
from tests.daemon.service.support import pid_of, status_of, wait_gone, wrapped
from tests.harness import BIN, fake, is_alive, json_of, text_of, wait_until


@pytest.fixture
def journal(world):
    return world.journal()


def outlast_linger(world, seconds):
    """Waits until a server that was let go later, with this linger, has been stopped."""
    clock = world.write("clock.json", {"mcpServers": {"clock": fake(linger_seconds=seconds)}})
    with world.session(config=clock) as session:
        pid = pid_of(session, "clock")
    wait_gone(pid)


@pytest.mark.parametrize(
    ("share", "in_project", "across_projects"),
    [("project", True, False), ("global", True, True), ("session", False, False)],
)
def test_share_decides_who_gets_the_same_process(world, share, in_project, across_projects):
    world.configure(f=fake(share=share))
    other = world.write("other/.git/HEAD", "").parent.parent
    world.trust()
    world.trust(other)
    first, second, elsewhere = (
        json_of(world.session(cwd=cwd).call("mcp__f__whoami"))
        for cwd in (world.project, world.project, other)
    )
    assert (first["pid"] == second["pid"]) is in_project
    assert (first["pid"] == elsewhere["pid"]) is across_projects
    folders = [world.home] * 2 if share == "global" else [world.project, other]
    assert [first["cwd"], elsewhere["cwd"]] == list(map(str, folders))


def test_another_token_means_another_process_but_another_terminal_does_not(world):
    world.configure(f=fake(env={"KEY": "${TOKEN}"}, share="project"))
    first = pid_of(world.session(env={"TOKEN": "a", "TMUX_PANE": "%1"}))
    assert pid_of(world.session(env={"TOKEN": "a", "TMUX_PANE": "%7"})) == first
    assert pid_of(world.session(env={"TOKEN": "b"})) != first


@pytest.mark.parametrize("name", ["DOCKER_HOST", "https_proxy", "SSL_CERT_FILE", "AWS_PROFILE"])
def test_a_variable_that_decides_what_a_server_reaches_means_another_process(world, name):
    world.configure(f=fake(inherit_env=["AWS_*"], share="project"))
    assert pid_of(world.session()) != pid_of(world.session(env={name: "other"}))


def test_two_links_to_the_commands_folder_mean_one_process(world):
    world.configure(f=fake(command="python", share="project"))
    links = [world.root / "shell-1", world.root / "shell-2"]
    for link in links:
        link.symlink_to(BIN)
    assert len({pid_of(world.session(env={"PATH": str(link)})) for link in links}) == 1


@pytest.mark.parametrize("lifecycle", ["eager", "lazy", "keep-alive"])
def test_how_long_each_kind_of_server_lives(world, lifecycle):
    shares = ("project", "global", "session")
    world.settings(linger_seconds=0.2)
    world.configure({share: fake(share=share, lifecycle=lifecycle) for share in shares})
    session = world.session()
    pids = {share: pid_of(session, share) for share in shares}

    if lifecycle == "lazy":
        wait_gone(*pids.values())
        assert {server.state for server in session.servers().servers} == {"idle"}
        pids = {share: pid_of(session, share) for share in shares}
    else:
        outlast_linger(world, 0.3)
        assert all(map(is_alive, pids.values()))

    session.close()
    wait_gone(pids.pop("session"))
    if lifecycle == "keep-alive":
        outlast_linger(world, 0.3)
        assert all(map(is_alive, pids.values()))
        world.configure()
    wait_gone(*pids.values())


@pytest.mark.parametrize("share", ["auto", "project", "session"])
def test_the_next_cli_call_finds_the_server_warm(world, journal, share):
    world.configure(f=fake(*journal.option, share=share))
    for _ in range(2):
        world.cli("call", "mcp__f__echo")
    assert len(journal.of("start")) == 1


def test_a_sessions_own_server_does_not_linger(world):
    world.configure(f=fake(share="session"))
    with world.session() as session:
        pid = pid_of(session)
    wait_gone(pid)


def test_a_shorter_linger_applies_to_a_server_that_already_lingers(world):
    world.configure(f=fake(share="project"))
    with world.session() as session:
        pid = pid_of(session)
    world.settings(linger_seconds=0)
    wait_gone(pid)


def test_looking_at_a_server_does_not_keep_it_alive(world):
    world.configure(f=fake(linger_seconds=0))
    onlooker = world.session(warm_up="none")
    with world.session() as user:
        pid = pid_of(user)
        assert (status_of(onlooker).pid, status_of(onlooker).sessions) == (pid, 1)
    wait_gone(pid)
    assert pid_of(onlooker) != pid


def test_a_server_that_is_wanted_again_while_it_exits_never_runs_twice(world, journal):
    gate, inner = world.root / "gate", fake(*journal.option)
    world.trust()
    script = (
        f'mkdir held || touch clash; "$@"; until test -e {gate}; do sleep 0.01; done; rmdir held'
    )
    args = ["-c", f"trap '' TERM; {script}", "-", inner["command"], *inner["args"]]
    world.configure(f={"command": "sh", "args": args, "linger_seconds": 0})
    world.session().close()
    wait_until(lambda: journal.of("EOF"))

    session = world.session(warm_up="background")
    outlast_linger(world, 0)
    gate.touch()
    pid_of(session)
    assert not (world.project / "clash").exists()


@pytest.mark.parametrize("why", ["idle", "replaced", "removed"])
def test_a_server_finishes_its_calls_before_it_stops(world, journal, why):
    gate = world.root / "gate"
    world.configure(f=fake(*journal.option, lifecycle="lazy" if why == "idle" else "eager"))
    peer = world.wire_session()
    id = peer.send("tools.call", name="mcp__f__gate", arguments={"path": str(gate)})
    pid = wait_until(lambda: journal.of("tools/call"))[0]["pid"]

    if why == "idle":
        world.settings(linger_seconds=0)
    else:
        world.configure({"f": fake()} if why == "replaced" else {})
    outlast_linger(world, 0.2)
    gate.touch()
    assert text_of(peer.reply(id)["result"]) == "opened"
    wait_gone(pid)


def test_a_lazy_server_is_listed_from_the_cache_and_started_by_a_call(world, journal):
    entry = world.fake_with(["old"], *journal.option, lifecycle="lazy")
    world.configure(f=entry)
    world.session()
    world.cli("daemon", "stop")
    world.write(entry["args"][entry["args"].index("--tools") + 1], ["old", "new"])

    session = world.session()
    assert [tool.tool for tool in session.tools()] == ["old"]
    assert (status_of(session).state, len(journal.of("start"))) == ("idle", 1)
    session.call("mcp__f__old")
    assert {tool.tool for tool in session.tools()} == {"old", "new"}


@pytest.mark.parametrize("content", [b"", b'{"mirrors_headers":false,"tools":[{"name":"\xff"}]'])
def test_a_damaged_cache_is_a_miss(world, content):
    world.configure(f=fake(lifecycle="lazy"))
    world.session()
    world.cli("daemon", "stop")
    (cached,) = (world.home / ".cache/roost/catalogs").iterdir()
    cached.write_bytes(content)
    assert status_of(world.session()).state == "connected"


def test_the_cache_is_bounded_and_holds_no_secret(world):
    for index in range(limits.CACHED_CATALOGS):
        os.utime(world.write(f".cache/roost/catalogs/{index}.json", "{}"), (index, index))
    world.configure(
        f=world.fake_with(["plain"], lifecycle="lazy"),
        g=world.fake_with(["use-hunter2hunter2"], lifecycle="lazy", env={"KEY": "hunter2hunter2"}),
    )
    world.session()
    world.cli("daemon", "stop")  # The cache is written in the background.
    kept = {
        file.name: file.read_text() for file in (world.home / ".cache/roost/catalogs").iterdir()
    }
    assert len(kept) == limits.CACHED_CATALOGS and "0.json" not in kept
    assert "plain" in str(kept) and "hunter2" not in str(kept)


@pytest.mark.parametrize("before", ["never started", "dead"])
def test_ten_first_calls_start_one_process(world, journal, before):
    world.configure(f=fake(*journal.option, share="project"))
    peers = [world.wire_session(warm_up="none") for _ in range(10)]
    if before == "dead":
        peers[0].error("tools.call", name="mcp__f__crash")
    ids = [peer.send("tools.call", name="mcp__f__whoami") for peer in peers]
    pids = {json_of(peer.reply(id)["result"])["pid"] for peer, id in zip(peers, ids, strict=True)}
    assert len(pids) == 1 and len(journal.of("start")) == 1 + (before == "dead")


def test_a_server_that_keeps_dying_backs_off_until_it_is_restarted(world, journal):
    world.configure(f=fake(*journal.option))
    peer = world.wire_session()

    def refusal():
        error = peer.error("tools.call", name="mcp__f__crash")
        return error["code"] == Code.SERVER_UNAVAILABLE and error["message"]

    assert "`roost restart f` tries now" in wait_until(refusal)
    starts = len(journal.of("start"))
    assert starts >= 6 and len(journal.calls()) == starts

    status = peer.result("servers.restart", name="f")
    assert (status["state"], status["restarts"], status["sessions"]) == ("connected", starts, 1)
    assert status["pid"] == journal.of("start")[-1]["pid"] and status["uptime_seconds"] >= 0


def test_backoff_doubles_is_capped_and_is_forgiven_only_by_steady_uptime(monkeypatch):
    clock = type("Clock", (), {"monotonic": staticmethod(lambda: 0)})
    monkeypatch.setattr(backoff, "time", clock)
    each, pauses = backoff.Backoff(), []
    for uptime in [1] * 12 + [backoff.STEADY_SECONDS]:
        each.note_uptime(uptime)
        each.note_failure()
        pauses.append((each.seconds_left(), each.seconds_to_retry()))
    assert pauses[:3] == [(0, 1), (0.25, 2), (0.5, 4)]
    assert pauses[-2:] == [(30, 300), (0, 1)]


def test_passing_clients_do_not_put_off_a_retry(world):
    ready = world.root / "ready"
    world.configure(f=wrapped(f"test -e {ready} || exit"))
    session, client = world.session(), world.client()
    ready.touch()

    def has_recovered():
        client.session(cwd=world.project, warm_up="none").close()
        return status_of(session).state == "connected"

    wait_until(has_recovered)


def test_a_command_is_found_on_the_clients_path_only(world):
    folder = world.write("nvm/bin/only-here", f'#!/bin/sh\nexec {fake()["command"]} "$@"\n')
    folder.chmod(0o755)
    world.configure(f=fake() | {"command": "only-here"})
    with pytest.raises(RoostError, match=r"only-here.*PATH"):
        pid_of(world.session())
    assert pid_of(world.session(env={"PATH": str(folder.parent)}))


@pytest.mark.parametrize("content", ["#!/no/such/interpreter\n", "\x7fELF?"])
def test_a_program_that_cannot_be_executed_says_so(world, content):
    program = world.write("broken", content)
    program.chmod(0o755)
    world.configure(f={"command": str(program)})
    assert "could not be started" in status_of(world.session()).error
