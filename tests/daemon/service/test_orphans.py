"""No descendant of a server survives, however the server or the daemon ends."""

import shutil
import signal
from pathlib import Path

import psutil
import pytest

from roost import RoostError
from tests.daemon.service.support import (
    ESCAPES,
    NOBODY,
    UNPRIVILEGED,
    install_copy,
    named,
    needs_root,
    pid_of,
    status_of,
    wait_gone,
    warden_of,
    whole_tree,
    wrapped,
)
from tests.harness import BIN, PATIENCE, fake, is_alive, wait_until


class Scene:
    """A server that ignores EOF and SIGTERM, its runaways, and a bystander that looks like one."""

    def __init__(self, world):
        world.trust()
        self.journal = world.journal()
        world.configure(f=wrapped(ESCAPES, "--stubborn", *self.journal.option, linger_seconds=0))
        self.session = world.session()
        self.daemon = world.daemon()
        self.tree = whole_tree(world)
        self.bystander = world.spawn("sleep", "9000", start_new_session=True)
        assert len(self.tree) == 7

    def check_ended(self):
        wait_gone(*self.tree)
        (eof,), (term,) = self.journal.of("EOF"), self.journal.of("SIGTERM")
        text = self.journal.path.read_text()
        assert eof["pid"] == term["pid"] and text.index('"EOF"') < text.index('"SIGTERM"')
        assert self.bystander.poll() is None


@pytest.fixture
def scene(world):
    return Scene(world)


@pytest.mark.parametrize("how", ["idleness", "restart", "removal"])
def test_a_stopped_server_leaves_no_process_and_no_zombie(world, scene, how):
    if how == "idleness":
        scene.session.close()
    elif how == "removal":
        world.configure()
    else:
        scene.session.request("servers.restart", name="f")
        assert not any(is_alive(old.pid) for old in scene.tree), "the new run did not wait"
    scene.check_ended()
    wait_until(lambda: not any(process.is_running() for process in scene.tree))


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP"])
def test_a_daemon_that_is_asked_to_end_outlives_its_servers(world, scene, name):
    scene.daemon.send_signal(signal.Signals[name])
    wait_gone(scene.daemon)
    assert [process.pid for process in world.processes()] == [scene.bystander.pid]
    scene.check_ended()


def test_the_warden_ends_the_servers_of_a_daemon_that_crashed(scene):
    scene.daemon.rlimit(psutil.RLIMIT_CORE, (0, 0))
    scene.daemon.send_signal(signal.SIGSEGV)
    scene.check_ended()


def test_a_killed_warden_is_replaced_and_covers_a_killed_daemon(scene):
    first = warden_of(scene.daemon)
    first.kill()
    wait_until(lambda: warden_of(scene.daemon) not in (None, first))
    scene.daemon.kill()
    scene.check_ended()


def test_the_next_start_ends_what_a_daemon_killed_with_its_warden_left(world, scene):
    warden = warden_of(scene.daemon)
    scene.daemon.suspend()
    wait_until(lambda: scene.daemon.status() == psutil.STATUS_STOPPED)
    warden.kill()
    scene.daemon.kill()
    wait_gone(scene.daemon, warden)
    assert all(is_alive(process.pid) for process in scene.tree)

    world.configure(f=fake())
    pid_of(world.session())
    assert not any(is_alive(process.pid) for process in scene.tree)
    scene.check_ended()


@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"])
def test_an_end_in_the_middle_of_spawning_leaves_nothing(world, name):
    entry = {"command": "sh", "args": ["-c", "(setsid sleep 9000 &); exec sleep 9000"]}
    world.configure({f"s{index}": entry for index in range(60)})
    daemon = world.daemon()
    world.wire().send("session.start", cwd=str(world.project), env=world.env)
    while len(daemon.children()) < 3:
        pass
    daemon.send_signal(signal.Signals[name])
    wait_until(lambda: not world.processes())


def test_what_a_crashed_server_left_is_ended_and_its_neighbour_is_not(world):
    world.configure(f=wrapped("(setsid sleep 9001 &)"), g=wrapped("(setsid sleep 9002 &)"))
    session = world.session()
    (own,) = wait_until(lambda: named(world, "sleep", "9001"))
    (neighbours,) = wait_until(lambda: named(world, "sleep", "9002"))
    with pytest.raises(RoostError, match="outcome unknown"):
        session.call("mcp__f__crash")
    wait_gone(own)
    assert is_alive(neighbours.pid)
    neighbours.kill()


def test_a_child_without_the_tag_is_ended_though_its_parent_exits_first(world):
    world.configure(f=wrapped("bash -c 'ulimit -x unlimited; exec setsid sleep 9000' &"))
    world.session()
    (stray,) = wait_until(lambda: named(world, "sleep"))
    world.configure()
    wait_gone(stray)


def end_server(world, how):
    if how == "removal":
        world.configure()
    else:
        world.daemon().kill()


@needs_root
@pytest.mark.parametrize("how", ["removal", "crash"])
def test_a_runaway_under_another_group_is_ended(world, how):
    """That is how ssh-agent runs. Only CAP_SYS_RESOURCE may ask prlimit(2) about it."""
    assert world.spawn(*UNPRIVILEGED, BIN / "roostd", "--detach").wait(PATIENCE) == 0
    world.configure(f=wrapped(f"(setsid setpriv --regid {NOBODY} --keep-groups sleep 9000 &)"))
    world.session()
    (runaway,) = wait_until(lambda: named(world, "sleep"))
    assert runaway.gids().effective == NOBODY
    end_server(world, how)
    wait_gone(runaway)


@pytest.mark.parametrize("limits", ["-x 0", "-x 100 -m 1000000"])
@pytest.mark.parametrize("how", ["removal", "crash"])
def test_a_daemon_under_a_finite_lock_limit_starts_servers_and_ends_them(world, limits, how):
    start = ("bash", "-c", f"ulimit {limits}; exec roostd --detach")
    assert world.spawn(*UNPRIVILEGED, *start).wait(PATIENCE) == 0
    world.configure(f=wrapped("(env -i setsid sleep 9000 &)"))
    pid_of(world.session())
    (runaway,) = wait_until(lambda: named(world, "sleep"))
    end_server(world, how)
    wait_gone(runaway)


def test_a_server_that_resets_its_own_tag_is_ended(world):
    inner = fake("--stubborn")
    script = 'ulimit -x 100; exec "$@"'
    world.configure(
        f={"command": "bash", "args": ["-c", script, "-", inner["command"], *inner["args"]]}
    )
    server = pid_of(world.session())
    world.configure()
    wait_gone(server)


def test_the_warden_ends_a_process_whose_name_looks_like_its_status(world):
    odd = world.root / "a) Z *\n) Z"
    odd.symlink_to(shutil.which("sleep"))
    world.configure(f=wrapped(f"(setsid '{odd}' 9000 &)"))
    world.session()
    (runaway,) = wait_until(lambda: named(world, str(odd)))
    world.daemon().kill()
    wait_gone(runaway)


@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"])
def test_a_daemon_whose_installation_is_gone_leaves_no_orphans(world, name):
    python = install_copy(world.root / "install")
    assert world.spawn(python, "-m", "roostd", "--detach").wait(PATIENCE) == 0
    scene = Scene(world)
    shutil.rmtree(world.root / "install")
    scene.daemon.send_signal(signal.Signals[name])
    scene.check_ended()


def test_a_server_that_cleans_up_on_eof_gets_the_time_for_it(world):
    done, inner = world.root / "done", fake()
    script = f'"$@"; (sleep 0.2 && touch {done}) &'
    world.configure(
        f={"command": "sh", "args": ["-c", script, "-", inner["command"], *inner["args"]]}
    )
    pid_of(world.session())
    world.cli("daemon", "stop")
    assert done.exists()


def test_orphans_that_exit_are_reaped(world):
    pids = world.root / "pids"
    world.configure(f=wrapped(f"for n in 1 2 3 4 5; do (sleep 0.1 & echo $! >>{pids}); done"))
    world.session()
    orphans = pids.read_text().split()
    assert len(orphans) == 5
    wait_until(lambda: not any(Path("/proc", pid).exists() for pid in orphans))


def test_status_counts_the_memory_of_the_whole_tree(world):
    hog = "import time; kept = b'x' * 100 * 2**20; time.sleep(9000)"
    world.configure(f=wrapped(f'(setsid python -c "{hog}" &)'), lean=fake())
    session = world.session()
    wait_until(lambda: status_of(session).memory_bytes > 100 * 2**20)
    assert 0 < status_of(session, "lean").memory_bytes < 100 * 2**20
    named(world, "python", "-c")[0].kill()
