"""What the tests of logins share."""

import json
import time
import urllib.error
import urllib.request
from urllib.parse import parse_qsl, urlsplit

import pytest

from roost import RoostError
from tests.fakes.oauth_provider import GuardedServer
from tests.harness import is_alive, wait_until


def guard(world, era="legacy", **entry):
    """Starts a fake server and its provider, and configures it as `s`."""
    server = GuardedServer(era)
    world.cleanups.callback(server.stop)
    world.configure(s={"url": server.url, **entry})
    return server, server.provider


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_):
        return None


def fetch(url, *handlers, data=None):
    """Requests a page as a browser would, whatever its status."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), *handlers)
    try:
        response = opener.open(url, data)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        response.text = response.read().decode()
    return response


def redirect_of(url, *handlers, data=None):
    return fetch(url, _NoRedirect, *handlers, data=data).headers["Location"]


def fields_of(url):
    return dict(parse_qsl(urlsplit(url).query))


class Login:
    """A login on a connection of its own."""

    def __init__(self, world, name="s", **options):
        self.session = world.session(warm_up="none", **options)
        started = self.session.request("login.start", name=name)
        self.id, self.url = started["login_id"], started["url"]

    def request(self, method, **params):
        return self.session.client.request(method, login_id=self.id, **params)

    def finish(self):
        if self.url:
            self.page = fetch(self.url)
        return self.request("login.wait")


def log_in(world, name="s", **options):
    return Login(world, name, **options).finish()


def why_login_fails(world):
    with pytest.raises(RoostError) as raised:
        log_in(world)
    return raised.value.message


def login_files(world):
    return list((world.home / ".local/state/roost/logins").glob("*.json"))


def stored(world):
    [file] = login_files(world)
    return json.loads(file.read_text())


def await_expiry(world):
    renew_at = stored(world)["tokens"]["renew_at"]
    wait_until(lambda: time.time() > renew_at)


def stop_daemon(world):
    daemon = world.daemon()
    world.cli("daemon", "stop")
    wait_until(lambda: not is_alive(daemon.pid))
