"""Roost's installation is upgraded, moved or removed while its daemon or a client runs."""

import re
import sys

import pytest

from tests.daemon.service.support import install_copy, wait_gone
from tests.harness import PATIENCE, fake


@pytest.fixture
def python(world):
    """The Python of another installation, whose daemon is running."""
    python = install_copy(world.root / "install")
    assert world.spawn(python, "-m", "roostd", "--detach").wait(PATIENCE) == 0
    return python


def move(world):
    (world.root / "install").rename(world.root / "moved")


def upgrade(world):
    (module,) = world.root.glob("install/lib/*/site-packages/roost_protocol/__init__.py")
    text = module.read_text()
    module.unlink()
    module.write_text(re.sub(r'__version__ = ".*"', '__version__ = "99.0"', text))


@pytest.mark.parametrize("change", [move, upgrade])
def test_an_idle_daemon_is_replaced(world, python, change):
    world.configure(f=fake())
    old = world.daemon()
    change(world)
    assert world.cli("call", "mcp__f__echo", "text=hello").stdout == "hello\n"
    wait_gone(old)
    assert world.daemon().cmdline()[0] != str(python)


def test_a_daemon_in_use_carries_on(world, python):
    world.configure(f=fake())
    session, old = world.session(), world.daemon()
    move(world)
    assert world.cli("call", "mcp__f__echo", "text=hello").stdout == "hello\n"
    assert world.daemon() == old and session.call("mcp__f__echo", {"text": "still"})


def test_a_daemon_in_use_names_the_remedy_for_what_it_can_no_longer_import(world, python):
    world.configure(f=fake())
    world.session()
    move(world)
    world.configure(f=fake(), web={"url": "http://127.0.0.1:9/mcp"})
    assert "roost daemon stop" in world.cli("call", "mcp__web__echo", status=1).stderr
    for words in (("add", "g", "--", "true"), ("doctor",)):
        done = world.cli(*words, status=None)
        assert done.returncode == 0 or "roost daemon stop" in done.stdout + done.stderr


def test_a_client_whose_installation_has_moved_starts_the_daemon_on_its_path(world):
    script = "import roost.client, subprocess; print(); input(); roost.client.Client()"
    client = world.spawn(install_copy(world.root / "install"), "-u", "-c", script)
    client.stdout.readline()
    move(world)
    assert client.communicate(b"\n", PATIENCE) == (b"", b"")
    assert world.client(start=False).info["pid"] and sys.prefix in world.daemon().cmdline()[0]
