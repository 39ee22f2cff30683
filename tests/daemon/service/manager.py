"""A systemd user manager of the test's own: private mounts, runtime folder and child cgroup."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

from roost_protocol import paths
from tests.harness import BIN, PATIENCE, wait_until

SYSTEMD = shutil.which("systemd", path="/usr/lib/systemd:/lib/systemd")

# The manager is shown the unified hierarchy alone, so that it leaves other controllers be.
_BOOT = """
echo $$ >"$1/cgroup.procs"
mount --bind "$2" /sys/fs/cgroup
mount -t tmpfs tmpfs /run
mkdir -p /run/systemd/system
exec "$3" --user --unit=idle.target
"""


class Manager:
    def __init__(self, world):
        if not SYSTEMD or not all(map(shutil.which, ("systemctl", "unshare", "nsenter"))):
            pytest.skip("systemd, unshare or nsenter is not installed")
        if subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode:
            pytest.skip("a mount namespace needs root")
        self.world = world
        hierarchy, cgroup = _make_cgroup(world)
        self.hierarchy = Path(hierarchy)
        runtime = world.root / "run"
        runtime.mkdir(mode=0o700)
        del world.env["ROOST_SOCKET"]
        world.env["XDG_RUNTIME_DIR"] = str(runtime)
        world.socket = str(runtime / "roost" / "roost.sock")
        idle = Path(paths.config_home(world.env), "systemd/user/idle.target")
        self.units = world.write(idle, "[Unit]\n").parent

        boot = ("unshare", "-m", "sh", "-ec", _BOOT, "-", cgroup, hierarchy, SYSTEMD)
        self.process = world.spawn(*boot, stdout=subprocess.DEVNULL)
        wait_until(
            lambda: (runtime / "systemd/private").exists() or self.process.poll() is not None
        )
        if self.process.poll() is not None:
            pytest.skip(f"systemd --user cannot run here: {self.process.stderr.read().decode()}")
        world.cleanups.callback(self.process.wait, PATIENCE)
        world.cleanups.callback(self.process.terminate)

    def run(self, *argv, env=(), status=0):
        inside = ("nsenter", f"--target={self.process.pid}", "--mount")
        done = subprocess.run(
            [*inside, "env", "-C", self.world.project, *argv],
            env=self.world.env | dict(env),
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == status, (argv, done.stdout, done.stderr)
        return (done.stdout + done.stderr).strip()

    def roost(self, *words, **options):
        return self.run(BIN / "roost", *words, **options)

    def systemctl(self, *words):
        return self.run("systemctl", "--user", *words)

    def show(self, name, unit="roost.service"):
        return self.systemctl("show", "--value", f"--property={name}", unit)

    def main_pid(self):
        return int(self.show("MainPID"))

    def cgroup_of(self, pid):
        own = Path(f"/proc/{pid}/cgroup").read_text().rpartition("0::/")[2].strip()
        return self.hierarchy / own


def _make_cgroup(world):
    mounts = [m.mountpoint for m in psutil.disk_partitions(all=True) if m.fstype == "cgroup2"]
    if not mounts:
        pytest.skip("no cgroup2 hierarchy is mounted")
    own = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
    cgroup = Path(mounts[0], own, world.root.name)
    try:
        cgroup.mkdir()
    except OSError as error:
        pytest.skip(f"cannot make a child cgroup: {error}")
    world.cleanups.callback(_remove_cgroup, cgroup)
    return mounts[0], cgroup


def _remove_cgroup(cgroup):
    with contextlib.suppress(AssertionError):  # The world then reports who is left.
        wait_until(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), 20)
        for folder, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(folder)
