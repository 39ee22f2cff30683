"""Logins at npm's oidc-provider, for a server on the official TypeScript SDK."""

import json
import shlex
import shutil
import urllib.request
from pathlib import Path
from urllib.parse import urljoin

import pytest

from tests.daemon.auth.helpers import await_expiry, login_files, redirect_of, stop_daemon
from tests.daemon.mcp.helpers import echo, failure, send_call, status
from tests.harness import BIN, PATIENCE, text_of, wait_until

HERE = Path(__file__).parent
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture
def provider(world):
    """Sends real_provider.mjs a command, and returns its state."""
    process = world.spawn("node", HERE / "real_provider.mjs", stderr=None, text=True)

    def command(line=""):
        print(line, file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    world.configure(s={"url": command()["url"]})
    return command


def log_in_by_pasting(world):
    """Fills in the provider's two forms, and never visits the callback."""
    process = world.spawn(BIN / "roost", "login", "s", "--no-browser", text=True)
    address, cookies = process.stdout.readline().strip(), urllib.request.HTTPCookieProcessor()
    for form in (None, b"prompt=login&login=ada", None, b"prompt=consent", None):
        address = urljoin(address, redirect_of(address, cookies, data=form))
    said, notes = process.communicate(f"{address}\n", PATIENCE)
    assert said == "Logged in to s.\n", notes


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
def test_a_login_in_chromium_gives_a_live_session_its_tools(world, provider):
    session, page = world.session(), world.root / "page"
    assert status(session).needs_login
    browser = shlex.join(["node", str(HERE / "browser.mjs"), CHROMIUM, str(page)])
    assert "Logged in to s." in world.cli("login", "s", env={"BROWSER": browser}).stdout
    wait_until(page.exists)
    assert page.read_text() == "Roost is logged in to s. You can close this page."
    wait_until(lambda: status(session).state == "connected")
    assert echo(session) == "ada"


def test_twenty_sessions_at_the_moment_of_expiry_cause_one_refresh(world, provider):
    def all_call():
        calls = [(peer, send_call(peer)) for peer in peers]
        assert [text_of(peer.reply(id)["result"]) for peer, id in calls] == ["ada"] * 20

    log_in_by_pasting(world)
    peers = [world.wire_session() for _ in range(20)]
    all_call()
    provider("lifetime 4")
    provider("expire")  # Early, so that only the server's 401 tells of it.
    all_call()
    state = provider("lifetime 3600")
    await_expiry(world)
    all_call()
    assert state["refreshes"] >= 1 and state["calls"] == 40
    assert provider() == state | {"refreshes": state["refreshes"] + 1, "calls": 60, "refusals": 0}


def test_a_login_outlasts_the_daemon_and_an_outage_and_ends_with_a_logout(world, provider):
    log_in_by_pasting(world)
    stop_daemon(world)
    session = world.session()
    assert echo(session) == "ada"

    provider("down")
    provider("expire")
    assert "The login is kept" in failure(session).message
    stop_daemon(world)
    session = world.session()
    assert not status(session).needs_login
    provider("up")
    wait_until(lambda: status(session).state == "connected")
    assert echo(session) == "ada"

    [file] = login_files(world)
    copy = file.read_bytes()
    assert world.cli("logout", "s").stderr == ""
    assert not file.exists() and provider()["revoked"]
    stop_daemon(world)
    file.write_bytes(copy)
    assert "invalid_grant" in status(world.session()).error
