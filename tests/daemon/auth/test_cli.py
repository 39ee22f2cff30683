"""`roost login` and `logout`."""

import json
import signal
import sys

import pytest

from tests.daemon.auth.helpers import fetch, guard, log_in, login_files, redirect_of, stop_daemon
from tests.daemon.mcp.helpers import status
from tests.harness import BIN, PATIENCE, text_of, wait_until

BROWSER = f"""#!{sys.executable}
import os, sys, urllib.request
open(os.path.expanduser("~/opened"), "a").write(repr(sys.argv[1:]))
urllib.request.urlopen(sys.argv[-1].removeprefix("--url="))
"""


def install_browser(world, name):
    path = world.write(f"my bin/{name}", BROWSER)
    path.chmod(0o700)
    return path


def start_login(world, *options, env=()):
    process = world.spawn(BIN / "roost", "login", "s", *options, env=env, text=True)
    return process, process.stdout.readline().strip()


@pytest.mark.parametrize("choice", ["{path}", "missing:false:'{path}' --url=%s", None])
def test_the_users_browser_gets_the_address_as_one_argument(world, choice):
    _, provider = guard(world)
    provider.metadata["authorization_endpoint"] += "?x=$(touch${IFS}ran);'"
    path = install_browser(world, "xdg-open")
    desktop = {"DISPLAY": ":none", "PATH": f"{path.parent}:{world.env['PATH']}"}
    done = world.cli("login", "s", env={"BROWSER": choice.format(path=path)} if choice else desktop)
    address, last_line = done.stdout.splitlines()
    assert last_line == "Logged in to s." and address in (world.home / "opened").read_text()
    assert not (world.project / "ran").exists()


@pytest.mark.parametrize("way", ["--no-browser", "no display", "a broken browser"])
def test_without_a_browser_the_redirect_is_pasted(world, way):
    guard(world)
    path = install_browser(world, "xdg-open")
    options, env = {
        "--no-browser": ([way], {"BROWSER": str(path)}),
        "no display": ([], {"PATH": f"{path.parent}:{world.env['PATH']}"}),
        "a broken browser": ([], {"BROWSER": "false"}),
    }[way]
    process, address = start_login(world, *options, env=env)
    said, notes = process.communicate(f"\nwhat?\n{redirect_of(address)}", PATIENCE)
    assert (process.returncode, said) == (0, "Logged in to s.\n")
    assert notes.count("not the end of this login") == 1
    assert not (world.home / "opened").exists()


def test_the_listener_also_ends_a_login_that_waits_for_a_paste(world):
    guard(world)
    process, address = start_login(world, "--no-browser")
    assert fetch(address).status == 200
    assert process.wait(PATIENCE) == 0


def test_an_interrupted_login_stores_nothing(world):
    guard(world)
    process, _ = start_login(world, "--no-browser")
    process.send_signal(signal.SIGINT)
    assert (process.wait(PATIENCE), login_files(world)) == (130, [])


def test_a_daemon_that_stops_ends_an_open_login(world):
    guard(world)
    process, _ = start_login(world, "--no-browser")
    stop_daemon(world)
    assert process.wait(PATIENCE) == 1 and "daemon" in process.stderr.read()


def test_json_is_alone_on_stdout(world):
    _, provider = guard(world)
    env = {"BROWSER": str(install_browser(world, "browser"))}
    assert json.loads(world.cli("login", "s", "--json", env=env).stdout)["issuer"] == provider.url
    assert json.loads(world.cli("logout", "s", "--json").stdout)["revoked"] is True
    assert not provider.access and not provider.refresh


def test_a_logout_forgets_even_if_the_provider_is_down_and_says_so(world):
    _, provider = guard(world)
    log_in(world)
    provider.on["/revoke"] = lambda _: (503, "")
    assert "forgotten, but not revoked" in world.cli("logout", "s").stderr
    assert not login_files(world)
    assert world.cli("logout", "s").stdout == "You were not logged in to s.\n"


def test_a_removed_entrys_login_remains_until_the_command_that_remove_names(world):
    server, provider = guard(world)
    log_in(world)
    theirs = world.write("theirs.json", {"mcpServers": {"s": {"url": server.url}}})
    session = world.session(config=theirs)
    assert "`roost logout s`" in world.cli("remove", "s").stderr
    assert text_of(session.call("mcp__s__echo")) == "ada"

    assert world.cli("logout", "s").stdout == "Logged out of s.\n"
    assert not (login_files(world) or provider.access or provider.refresh)
    wait_until(lambda: status(session).needs_login)
    assert "Unknown server 's'" in world.cli("logout", "s", status=2).stderr
    assert "logout" not in world.cli("remove", "s", "--config", theirs).stderr


@pytest.mark.parametrize(
    "change",
    [
        {"disabled": True},
        {"disabled": True, "headersHelper": "touch ran"},
        {"disabled": True, "url": "${UNSET}"},
        {"url": "${UNSET}"},
        {"url": 5},
        {"url": None, "command": "true"},
        {"headersHelper": "false"},
        {"oauth": False},
    ],
    ids=str,
)
def test_a_logout_needs_neither_a_working_entry_nor_the_daemon_that_logged_in(world, change):
    server, provider = guard(world)
    log_in(world)
    stop_daemon(world)
    world.trust()
    world.configure(s={"url": server.url} | change)
    done = world.cli("logout", "s")
    assert (done.stdout, done.stderr) == ("Logged out of s.\n", "")
    assert not (login_files(world) or provider.access or provider.refresh)
    assert not (world.project / "ran").exists()


def log_in_at_two_urls(world):
    """Returns the providers. The entry ends up with the second one's server."""
    providers = []
    for _ in range(2):
        providers.append(guard(world)[1])
        log_in(world)
    return providers


@pytest.mark.parametrize("switch", ["enable", "disable"])
def test_a_logout_leaves_the_login_of_that_name_at_another_url_and_says_so(world, switch):
    other, own = log_in_at_two_urls(world)
    world.cli(switch, "s")
    for said in ("Logged out of s.\n", "You were not logged in to s.\n"):
        done = world.cli("logout", "s")
        assert done.stdout == said and "`roost logout s --all`" in done.stderr
        assert other.refresh and not own.refresh
    assert world.cli("logout", "s", "--all").stderr == ""
    assert not (login_files(world) or other.refresh)


def test_with_no_entry_to_choose_among_logins_only_all_ends_them(world):
    providers = log_in_at_two_urls(world)
    damaged = world.write(".local/state/roost/logins/damaged.json", "{")
    assert "`roost logout s --all`" in world.cli("remove", "s").stderr
    assert "`roost logout s --all`" in world.cli("logout", "s", status=2).stderr
    assert all(provider.refresh for provider in providers)
    providers[0].on["/revoke"] = lambda _: (503, "")
    assert "forgotten, but not revoked" in world.cli("logout", "s", "--all").stderr
    assert login_files(world) == [damaged] and not providers[1].refresh
