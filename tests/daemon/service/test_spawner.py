"""The spawner and the warden alone, each in a process of its own."""

import shutil
import sys
from importlib import resources

import pytest

from roostd.host import tags
from tests.daemon.service.support import ESCAPES, whole_tree
from tests.harness import PATIENCE, is_alive

# Prints what a child has with the heritage of the process in argv[2], then what the spawner has.
PROGRAM = """
import os, sys, uvloop
from roostd.host import heritage
from roostd.host.lock import Lock
from roostd.host.spawner import Spawner

async def main():
    heritage.shed()
    spawner = Spawner(Lock(sys.argv[1]))
    for wanted in heritage.Heritage.of(int(sys.argv[2])), None:
        child = await spawner.spawn(["sh", "-c", sys.argv[3]], "/", os.environ, [0, 1, 2], wanted)
        await child.exited
    await spawner.close()

uvloop.run(main())
"""


def test_a_child_gets_the_given_heritage_and_the_spawner_keeps_its_own(world):
    show = "echo $(umask) $(ulimit -f) $(ulimit -Sn) $(ulimit -Hn) $(nice) $(nproc)"
    setup = "umask 027; ulimit -f 100; ulimit -n 300; exec nice -n 7 taskset -c 0"
    client = world.spawn("sh", "-c", f"{setup} sh -c '{show}; read nothing'")
    direct = client.stdout.readline()
    program = world.spawn(sys.executable, "-c", PROGRAM, world.root / "lock", client.pid, show)
    out, errors = program.communicate(timeout=PATIENCE)
    given, own = out.splitlines(keepends=True)
    assert (given, errors) == (direct, b"")
    assert direct.startswith(b"0027 100 300 300 ") and own.startswith(b"0022 unlimited ")


@pytest.mark.parametrize("shell", ["dash", "bash --posix", "busybox sh"])
def test_the_wardens_script_works_in_each_shell_that_may_be_sh(world, shell):
    if not shutil.which(shell.split()[0]):
        pytest.skip(f"{shell} is not installed")
    block = tags.new_block()
    world.spawn("bash", "-c", f"ulimit -Sx {block[7]}; {ESCAPES} wait")
    tree = whole_tree(world)
    bystander = world.spawn("bash", "-c", f"ulimit -Sx {block.stop}; exec sleep 9000")

    script = (resources.files("roostd.host") / "warden.sh").read_text()
    warden = world.spawn(*shell.split(), "-c", 'eval "$0"', script, tags.pattern(block))
    warden.communicate(timeout=PATIENCE)
    assert not [each for each in tree if is_alive(each.pid)] and bystander.poll() is None
