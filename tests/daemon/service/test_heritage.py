"""A server runs with its own client's umask, limits and niceness, whoever started the daemon."""

import json
import os
import resource
import shlex

import psutil
import pytest

from roostd.host.heritage import Heritage
from tests.daemon.service.support import NOBODY, UNPRIVILEGED, needs_root, wrapped
from tests.harness import PATIENCE, fake, is_alive, wait_until

# What a process has inherited, as one line.
TRAITS = """echo $(umask) $(nice) $(nproc) $(id -G) $(grep NoNewPrivs /proc/self/status) \
$(grep -v 'file locks' /proc/self/limits)"""

SOFT = ["umask 000;", "umask 077;", "ulimit -Sf 100;", "ulimit -Sn 300;", "taskset -c 0"]
HARD = ["ulimit -f 100;", "ulimit -n 300;", "ulimit -t 500;", "nice -n 15"]


def under(world, setup, command):
    """Starts a command after a shell's setup, and without the power to undo that."""
    return world.spawn(*UNPRIVILEGED, "bash", "-c", f"{setup} sh -c {shlex.quote(command)}")


def output_under(world, setup, command):
    process = under(world, setup, command)
    out, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, errors
    return out.decode()


def check_own_traits(world, setup):
    """The server that answers this client has what a child of the client has."""
    raise_descriptors = "[ $(ulimit -Sn) != 1024 ] || ulimit -Sn $(ulimit -Hn)"
    direct = output_under(world, setup, f"{raise_descriptors}; {TRAITS}")
    answer = json.loads(output_under(world, setup, "roost call mcp__f__whoami"))
    assert answer["env"]["TRAITS"] == direct.strip()


@pytest.fixture
def configured(world):
    world.configure(f=wrapped(f'export TRAITS="$({TRAITS})"'))


@pytest.mark.parametrize("setup", SOFT + HARD)
def test_a_plain_client_is_not_touched_by_the_first(world, configured, setup):
    check_own_traits(world, setup)
    first = world.daemon()
    check_own_traits(world, "")
    assert (world.daemon() == first) == (setup in SOFT)


@pytest.mark.parametrize("setup", SOFT + HARD)
def test_a_restricted_client_gets_no_more_than_it_has(world, configured, setup):
    check_own_traits(world, "")
    first = world.daemon()
    check_own_traits(world, setup)
    check_own_traits(world, "")
    assert world.daemon() == first


@needs_root
@pytest.mark.parametrize(
    "first, second", [("setpriv --no-new-privs", ""), ("", f"setpriv --groups {NOBODY}")]
)
def test_a_daemon_gives_way_if_it_is_sandboxed_or_lacks_a_group(world, configured, first, second):
    check_own_traits(world, first)
    check_own_traits(world, second)


def test_a_daemon_that_is_in_use_does_not_give_way(world):
    world.configure(f=fake())
    holder = under(world, "nice -n 15", "exec roost mcp")
    holder.stdin.write(b'{"jsonrpc":"2.0","id":1,"method":"ping"}\n')
    holder.stdin.flush()
    assert holder.stdout.readline()
    wait_until(lambda: world.client().info["sessions"])
    daemon = world.daemon()
    assert output_under(world, "", "roost call mcp__f__echo text=hello") == "hello\n"
    assert is_alive(daemon.pid) and world.daemon() == daemon


def test_a_finite_lock_limit_makes_no_difference(world):
    world.configure(f=fake(share="project"))
    setups = ("ulimit -x 100;", "", "ulimit -x 0;")
    answers = [output_under(world, each, "roost call mcp__f__whoami") for each in setups]
    assert len({json.loads(answer)["pid"] for answer in answers}) == 1


def test_the_daemons_own_files_are_whole_and_private(world):
    world.configure(f=fake(), lazy=fake(lifecycle="lazy"))
    setup = "umask 000; ulimit -f 10;"
    output_under(world, setup, f"roost call mcp__f__stderr text='{'x' * 1000}\n' times=30")
    output_under(world, setup, "roost daemon stop")
    assert world.log().splitlines()[-1].endswith("event=stopped")
    made = [path for name in (".local", ".cache") for path in (world.home / name).rglob("*")]
    assert made and not [path for path in made if path.stat().st_mode & 0o022]


def test_a_server_ignores_no_signal_that_the_first_client_ignored(world):
    world.configure(f=wrapped("export IGNORED=$(grep SigIgn /proc/self/status | cut -f2)"))
    output_under(world, "trap '' QUIT USR2 ALRM;", "roost status")
    answer = json.loads(output_under(world, "", "roost call mcp__f__whoami"))
    assert int(answer["env"]["IGNORED"], 16) & 0x7FFFFFFF == 0


def test_nodes_raised_descriptor_limit_equals_the_default_but_a_chosen_one_does_not(world):
    process = psutil.Process(world.spawn("sleep", "9000").pid)

    def with_soft_limit(soft):
        process.rlimit(resource.RLIMIT_NOFILE, (soft, 4096))
        return Heritage.of(process.pid)

    assert len({with_soft_limit(soft) for soft in (1024, 4095, 4096)}) == 1
    assert with_soft_limit(2048) != with_soft_limit(1024) != with_soft_limit(256)


def test_a_client_that_cannot_be_seen_has_the_daemons_heritage(world):
    zombie = world.spawn("true")
    wait_until(lambda: not is_alive(zombie.pid))
    assert Heritage.of(0) == Heritage.of(zombie.pid) == Heritage.of(os.getpid())
