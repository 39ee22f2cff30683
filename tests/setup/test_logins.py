"""A server that needs a login moves only after one."""

import os
import pty
import sys

import pytest

from tests.fakes.oauth_provider import GuardedServer
from tests.harness import BIN, PATIENCE
from tests.setup.support import entries, give

BROWSER = f"#!{sys.executable}\nimport sys, urllib.request\nurllib.request.urlopen(sys.argv[1])"


@pytest.mark.parametrize("answer", ["y", "n", None])
def test_the_login_is_offered_on_a_terminal(world, answer):
    server = GuardedServer("legacy")
    world.cleanups.callback(server.stop)
    entry = {"url": server.url}
    give(world, "codex", {"s": entry})
    give(world, "cursor", {"s": entry})
    browser = world.write("browser", BROWSER)
    browser.chmod(0o700)
    keyboard, terminal = pty.openpty()
    for descriptor in (keyboard, terminal):
        world.cleanups.callback(os.close, descriptor)
    os.write(keyboard, f"{answer}\n".encode())
    options = {"env": {"BROWSER": str(browser)}, "text": True}
    options |= {"stdin": terminal} if answer else {}
    process = world.spawn(BIN / "roost", "setup", "--yes", **options)
    output, questions = process.communicate(timeout=PATIENCE)

    assert questions.count("s needs a login. Log in now?") == bool(answer)
    assert not (world.home / ".local/state/roost/checks").exists()
    if answer == "y":
        assert "1 server now runs" in output
        assert entries(world, "codex")["s"]["command"] == entries(world, "cursor")["s"]["command"]
        assert "mcp__s__" in world.cli("tools").stdout
    else:
        assert "leave    s: it needs a login" in output
        assert entries(world, "codex") == entries(world, "cursor") == {"s": entry}
