"""The spawner alone, in a process of its own, since it takes over SIGCHLD and its limits."""

import sys

from tests.harness import PATIENCE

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
