import os
import shutil
import socket
import stat
import subprocess
import sys

import pytest

from tests.daemon.service.manager import Manager
from tests.daemon.service.support import (
    ESCAPES,
    foreground,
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
    world.configure(f=wrapped(ESCAPES, "--stubborn"))

    assert installed.roost("call", "mcp__f__echo", "text=hello") == "hello"
    daemon, tree = world.daemon(), whole_tree(world)
    assert (installed.show("ActiveState"), installed.main_pid()) == ("active", daemon.pid)

    daemon.kill()
    wait_gone(*tree)
    wait_until(lambda: installed.main_pid() not in (0, daemon.pid))
    world.configure(f=fake())
    assert installed.roost("call", "mcp__f__echo", "text=again") == "again"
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
    assert manager.roost("call", "mcp__f__echo", "text=detached") == "detached"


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
