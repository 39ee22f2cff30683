import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from roost import Client
from roost.dial import NotRunning
from roostd.host.cgroups import Cgroups
from tests.daemon.service.manager import Manager
from tests.daemon.service.support import (
    ESCAPES,
    foreground,
    install_copy,
    named,
    pid_of,
    status_of,
    use_up_descriptors,
    wait_gone,
    whole_tree,
    wrapped,
)
from tests.harness import BIN, PATIENCE, ROOT, fake, is_alive, wait_until


@pytest.fixture
def manager(world):
    return Manager(world)


@pytest.fixture
def installed(manager):
    manager.roost("service", "install")
    return manager


def verify(world, folder):
    done = subprocess.run(
        ["systemd-analyze", "--user", "verify", folder / "roost.socket", folder / "roost.service"],
        env=world.env | {"XDG_RUNTIME_DIR": str(world.root)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_the_shipped_units_verify(world):
    verify(world, ROOT / "systemd")


def test_activation_a_call_sigkill_and_restart_leave_no_orphans(world, installed):
    verify(world, installed.units)
    assert installed.show("ActiveState") == "inactive"
    assert stat.S_IMODE(os.stat(world.socket).st_mode) == 0o600
    world.trust()
    world.configure(f=wrapped(ESCAPES, "--stubborn"))

    assert installed.roost("call", "mcp__f__echo", "text=hello").splitlines()[0] == "hello"
    daemon, tree = world.daemon(), whole_tree(world)
    assert (installed.show("ActiveState"), installed.main_pid()) == ("active", daemon.pid)

    daemon.kill()
    wait_gone(*tree)
    wait_until(lambda: installed.main_pid() not in (0, daemon.pid))
    world.configure(f=fake())
    assert installed.roost("call", "mcp__f__echo", "text=again").splitlines()[0] == "again"
    assert installed.show("NRestarts") == "1"


def test_reload_keeps_servers_and_stop_gives_them_their_eof(world, installed):
    journal, program = world.journal(), world.root / "bin" / "later"
    program.parent.mkdir()
    world.configure(f=fake(*journal.option), later=fake() | {"command": "later"})
    session = world.session(env={"PATH": str(program.parent)})
    pid = pid_of(session)
    assert status_of(session, "later").state == "failed"

    program.symlink_to(os.path.realpath(sys.executable))
    installed.systemctl("reload", "roost.service")
    wait_until(lambda: status_of(session, "later").state == "connected")
    assert pid_of(session) == pid

    installed.systemctl("stop", "roost.service")
    assert journal.of("EOF") and not is_alive(pid)
    assert installed.show("Result") == "success"
    assert pid_of(world.session()) != pid


def test_install_takes_over_and_uninstall_hands_back(world, manager):
    world.configure(f=fake())
    detached, server = world.daemon(), pid_of(world.session())

    assert "outside systemd" in manager.roost("service", "install")
    assert not is_alive(detached.pid) and not is_alive(server)
    assert manager.show("UnitFileState", "roost.socket") == "enabled"
    assert world.daemon().pid == manager.main_pid()
    manager.roost("service", "install")
    managed = world.daemon()
    assert managed.pid == manager.main_pid()

    manager.roost("service", "uninstall")
    assert not is_alive(managed.pid) and not list(manager.units.rglob("roost.*"))
    assert "not installed" in manager.roost("service", "uninstall")
    assert manager.roost("call", "mcp__f__echo", "text=detached").splitlines()[0] == "detached"


@pytest.mark.parametrize("mishap", ["stopped", "removed"])
def test_a_client_brings_the_socket_unit_back(world, installed, mishap):
    if mishap == "stopped":
        installed.systemctl("stop", "roost.socket")
    else:
        os.unlink(world.socket)
    installed.roost("status")
    assert world.daemon().pid == installed.main_pid()


def test_a_daemon_run_by_hand_leaves_the_units_socket_alone(world, installed):
    assert world.spawn(BIN / "roostd").wait(PATIENCE) == 3
    assert world.daemon().pid == installed.main_pid()


def test_looking_for_a_daemon_starts_none(world, installed):
    assert "No daemon" in installed.roost("daemon", "status", status=1)
    assert "No daemon" in installed.roost("daemon", "stop")
    assert installed.show("ExecMainPID") == "0"

    pid = world.daemon().pid
    assert f"pid {pid}" in installed.roost("daemon", "status")


def test_a_stopped_daemon_stays_stopped_for_a_client_that_waits_for_one(world, installed):
    journal = world.journal()
    world.configure(f=fake("--stubborn", *journal.option))
    world.session()
    daemon = world.daemon()
    stopping = world.spawn(BIN / "roost", "daemon", "stop")
    wait_until(lambda: journal.of("EOF"))
    while stopping.poll() is None or installed.show("ActiveState") != "inactive":
        with pytest.raises(NotRunning):
            Client(env=world.env, start=False)
    assert installed.show("ExecMainPID") in ("0", str(daemon.pid))


@pytest.mark.parametrize("where", ["shell", "manager"])
def test_the_units_go_where_the_manager_looks(world, where):
    elsewhere = {"XDG_CONFIG_HOME": str(world.root / "my $config's")}
    world.env |= elsewhere if where == "manager" else {}
    manager = Manager(world)
    world.env.pop("XDG_CONFIG_HOME", None)
    world.env |= elsewhere if where == "shell" else {}

    manager.roost("service", "install")
    assert world.daemon().pid == manager.main_pid()
    assert {unit.parent for unit in world.root.rglob("roost.service")} == {manager.units}
    assert "the systemd units are installed" in manager.roost("doctor")
    manager.roost("service", "uninstall")
    assert not list(world.root.rglob("roost.service"))


def test_an_install_that_fails_leaves_no_unit(world, manager):
    (world.root / "run" / "roost").write_text("in the way of the socket's folder")
    manager.roost("service", "install", status=1)
    assert not list(manager.units.rglob("roost.*"))
    (world.root / "run" / "roost").unlink()


@pytest.mark.parametrize("name", ["o'brien", 'a "b" \\n $HOME %h é=;'])
def test_the_unit_runs_an_installation_at_any_path(world, manager, name):
    python = install_copy(world.root / name)
    manager.run("sh", "-c", '"$0" -m roost service install', python)
    daemon = world.daemon()
    assert (daemon.pid, daemon.cmdline()[0]) == (manager.main_pid(), str(python))


@pytest.mark.parametrize("lost", ["install", "install/lib/*/site-packages/roostd/service.py"])
def test_clients_recover_when_the_units_daemon_cannot_start(world, manager, lost):
    manager.run(install_copy(world.root / "install"), "-m", "roost", "service", "install")
    next(world.root.glob(lost)).rename(world.root / "moved")
    world.configure(f=fake())

    assert manager.roost("call", "mcp__f__echo", "text=hello").splitlines()[0] == "hello"
    assert (manager.show("ActiveState"), manager.show("NRestarts")) == ("failed", "0")
    assert "roost service install" in manager.roost("doctor")

    manager.roost("service", "install")
    assert world.daemon().pid == manager.main_pid()


def test_each_server_has_a_cgroup_that_can_be_killed_alone(world, installed):
    """systemd-oomd picks a leaf cgroup, and kills all that is in it."""
    world.configure(f=wrapped("(setsid sleep 9000 &)"), g=fake())
    session = world.session()
    daemon, victim, other = world.daemon(), pid_of(session), pid_of(session, "g")
    (runaway,) = wait_until(lambda: named(world, "sleep"))
    cgroups = [installed.cgroup_of(pid) for pid in (daemon.pid, victim, other)]
    assert len(set(cgroups)) == 3 and {each.parent.name for each in cgroups} == {"roost.service"}
    assert installed.show("TasksMax") == "infinity"

    for pid in (cgroups[1] / "cgroup.procs").read_text().split():
        os.kill(int(pid), signal.SIGKILL)
    wait_gone(victim, runaway)
    wait_until(lambda: not cgroups[1].exists())
    assert pid_of(session, "g") == other and pid_of(session) != victim


def test_a_process_that_sheds_its_tag_and_its_parent_ends_with_its_cgroup(world, installed):
    world.configure(f=wrapped("(setsid bash -c 'ulimit -x unlimited; exec sleep 9000' &)"))
    world.session()
    (runaway,) = wait_until(lambda: named(world, "sleep"))
    world.configure()
    wait_gone(runaway)


def test_a_servers_cgroup_gets_a_share_of_the_systems_tasks(tmp_path):
    """A plain folder stands in, since the pids controller is seldom there for a test to take."""
    (tmp_path / "cgroup.controllers").write_text("cpu pids\n")
    with Cgroups(tmp_path).of(7).created():
        most_tasks = int((tmp_path / "server-7" / "pids.max").read_text())
    assert (tmp_path / "cgroup.subtree_control").read_text() == "+pids"
    assert 0 < most_tasks <= 0.15 * int(Path("/proc/sys/kernel/pid_max").read_text())


def test_install_changes_nothing_without_systemd(world):
    done = world.cli("service", "install", env={"PATH": str(BIN)}, status=1)
    assert "works without systemd" in done.stderr
    assert not (world.home / ".config" / "systemd").exists()


def test_the_watchdog_is_fed_even_without_descriptors(world):
    address = str(world.root / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.settimeout(PATIENCE)
        listener.bind(address)
        foreground(world, env={"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "20000"})
        assert listener.recv(100) == b"READY=1"

        daemon = world.daemon()
        lift = use_up_descriptors(daemon)
    os.unlink(address)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:  # Nothing older is queued.
        listener.settimeout(PATIENCE)
        listener.bind(address)
        assert [listener.recv(100) for _ in range(3)] == [b"WATCHDOG=1"] * 3
        lift()


def test_lines_for_the_journal_have_a_priority_and_no_time(world):
    status = world.write(world.log_file, "").stat()
    foreground(world, env={"JOURNAL_STREAM": f"{status.st_dev}:{status.st_ino}"})
    assert world.log().startswith("<6>level=info event=listening ")
