"""`roost mcp --http`. The official suite's scenarios are in `make conformance`."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import psutil
import pytest

from roost_protocol import limits
from tests.clients.gateway.agent import KEY, LEGACY, MODERN
from tests.clients.gateway.puppets import FULL_SERVER, SDKS, Puppet, entry_for
from tests.clients.gateway.test_differential import use_full_server
from tests.harness import BIN, PATIENCE, fake, is_alive, json_of, text_of, wait_until


class Site:
    def __init__(self, world, *options):
        self.process = world.spawn(BIN / "roost", "mcp", *options, "--http")
        self.url = self.process.stdout.readline().decode().strip()
        assert self.url, self.process.stderr.read()
        self.port, self._path = urlsplit(self.url).port, urlsplit(self.url).path
        self._cleanups = world.cleanups

    def send(self, body=None, headers=(), method="POST", path=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        self._cleanups.callback(connection.close)
        if isinstance(body, dict):
            body = json.dumps({"jsonrpc": "2.0", **body}, indent=1)
        headers = {"Content-Type": "application/json", **dict(headers)}
        connection.request(method, path or self._path, body, headers)
        return connection

    def ask(self, *arguments, **options):
        return self.send(*arguments, **options).getresponse()

    def initialize(self):
        return self.ask({"id": 1, "method": "initialize", "params": {"protocolVersion": LEGACY}})

    def session(self):
        """Returns the headers of its requests."""
        headers = {"Mcp-Session-Id": self.initialize().headers["Mcp-Session-Id"]}
        assert self.ask({"method": "notifications/initialized"}, headers).status == 202
        return headers

    def result(self, *arguments):
        return json.load(self.ask(*arguments))["result"]


def call(tool, **arguments):
    return {"id": 7, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}


def modern_call(tool, meta=(), **arguments):
    body = call(tool, **arguments)
    body["params"]["_meta"] = {
        f"{KEY}protocolVersion": MODERN,
        f"{KEY}clientCapabilities": {},
        **dict(meta),
    }
    return body, {"MCP-Protocol-Version": MODERN, "Mcp-Method": "tools/call", "Mcp-Name": tool}


def next_event(response):
    return next(json.loads(line[5:]) for line in response if line.startswith(b"data:"))


@pytest.mark.parametrize("sdk", SDKS)
@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_an_sdk_hears_what_it_hears_from_the_server_itself(world, sdk, mode):
    def play(target):
        puppet = Puppet(world, sdk, mode, target)
        use_full_server(puppet)
        return puppet.finish()

    world.configure(it=entry_for(FULL_SERVER))
    for through, direct in zip(play(Site(world, "it").url), play(FULL_SERVER), strict=True):
        assert through == direct


@pytest.mark.parametrize("sdk", SDKS)
def test_an_sdk_falls_back_to_the_era_of_an_older_server(world, sdk):
    note = world.write("project/note.txt", "mine")
    world.configure(it={"command": "mcp-server-filesystem"})
    puppet = Puppet(world, sdk, "auto", Site(world, "it").url)
    assert text_of(puppet.call("read_text_file", path=str(note))) == "mine"
    assert world.client().info["sessions"] == 1


def test_only_a_local_program_with_the_token_gets_in(world):
    journal = world.journal()
    world.configure(a=fake(*journal.option))
    site = Site(world)
    body, headers = modern_call("a_echo", text="in")
    for more, path, status in (
        ({"Origin": "https://example.com"}, None, 403),
        ({"Origin": "http://localhost.example.com"}, None, 403),
        ({"Origin": "null"}, None, 403),
        ({"Host": f"example.com:{site.port}"}, None, 403),
        ({}, "/mcp", 404),
        ({}, "/%C3%A9/mcp", 404),
        ({"Content-Type": "text/plain"}, None, 415),
        ({"Mcp-Name": "a_other"}, None, 400),
        ({"MCP-Protocol-Version": LEGACY}, None, 400),
    ):
        assert site.ask(body, headers | more, path=path).status == status, more
    assert journal.calls() == []
    assert text_of(site.result(body, headers | {"Origin": "http://localhost:3000"})) == "in"
    listening = psutil.Process(site.process.pid).net_connections("inet")
    assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
    assert world.daemon().net_connections("inet") == []
    with socket.create_connection(("127.0.0.1", site.port), PATIENCE) as malformed:
        malformed.sendall(f"POST {urlsplit(site.url).path} x HTTP/9\r\n\r\n".encode())
        assert b" 400 " in malformed.recv(100)
    assert urlsplit(site.url).path.split("/")[1] not in world.log()
    assert urlsplit(Site(world).url).path != urlsplit(site.url).path


def test_bad_requests_are_refused_with_the_cause(world):
    schema = {"properties": {"city": {"type": "string", "x-mcp-header": "City"}}}
    world.configure(a=world.fake_with([{"name": "go", "inputSchema": schema}]))
    site = Site(world)
    session = site.session()
    body, headers = modern_call("a_go", city="Å")
    assert site.ask(body, headers | {"Mcp-Param-City": "=?base64?w4U=?="}).status == 200
    for request, status, cause in (
        ((body, headers | {"Mcp-Param-City": "Oslo"}), 400, "Mcp-Param-City"),
        (("not json", session), 400, "not valid JSON"),
        (("abc", session | {"Content-Encoding": "gzip"}), 400, "not valid JSON"),
        (("abc", session | {"Expect": "100-continue"}), 400, "not valid JSON"),
        (("[]", session), 400, "not a JSON-RPC message"),
        (({"id": 1}, session), 400, "method"),
        ((call("a_go"), {}), 400, "initialize"),
        ((call("a_go"), {"Mcp-Session-Id": "made-up"}), 404, "initialize"),
        ((call("a_go"), session | {"MCP-Protocol-Version": "1999"}), 400, "Unsupported"),
        (("", session | {"Content-Length": str(limits.MESSAGE_BYTES + 1)}), 413, "limit"),
        ((None, {}, "GET"), 405, "POST"),
    ):
        response = site.ask(*request)
        assert (response.status, cause in json.load(response)["error"]["message"]) == (status, True)


def test_each_session_has_its_own_server_until_it_or_the_command_ends(world):
    world.configure(a=fake(linger_seconds=0))
    site = Site(world, "a")
    sessions = [site.session(), site.session()]
    first, second = (json_of(site.result(call("whoami"), each))["pid"] for each in sessions)
    assert site.ask(None, sessions[0], "DELETE").status == 200
    wait_until(lambda: not is_alive(first))
    assert site.ask(call("whoami"), sessions[0]).status == 404
    assert json_of(site.result(call("whoami"), sessions[1]))["pid"] == second
    site.ask(None, sessions[1], "GET")
    site.process.send_signal(signal.SIGINT)
    assert b"Traceback" not in site.process.communicate(timeout=PATIENCE)[1]
    wait_until(lambda: not is_alive(second) and not list(world.root.glob("run/http-*")))


def test_the_longest_unused_of_too_many_sessions_ends_but_never_a_busy_one(world):
    site = Site(world)
    heard, unused, *others = (site.session() for _ in range(limits.HTTP_SESSIONS))
    streams = [site.ask(None, heard, "GET")]
    others.append(site.session())
    ping = {"id": 1, "method": "ping"}
    assert [site.ask(ping, each).status for each in (heard, unused)] == [200, 404]
    streams += (site.ask(None, each, "GET") for each in others)
    assert site.initialize().status == 503


def test_a_session_that_nobody_uses_ends(world):
    shortened = "import roost_protocol.limits as l; l.HTTP_IDLE_SECONDS = 1; import roostd.__main__"
    world.spawn(sys.executable, "-c", shortened, stderr=subprocess.DEVNULL)
    wait_until(lambda: os.path.exists(world.socket))
    world.configure(a=fake())
    site = Site(world, "a")
    heard = site.session()
    site.ask(None, heard, "GET")
    pid = json_of(site.result(call("whoami"), site.session()))["pid"]
    wait_until(lambda: not is_alive(pid))
    assert site.ask(call("echo"), heard).status == 200


def test_connections_have_a_limit(world):
    site = Site(world)
    held = [site.send(None, method="GET") for _ in range(limits.HTTP_CONNECTIONS)]
    assert {each.getresponse().status for each in held} == {405}
    with socket.create_connection(("127.0.0.1", site.port), PATIENCE) as extra:
        assert extra.recv(100).startswith(b"HTTP/1.1 503")


def test_modern_agents_may_use_the_same_ids_and_cancel_by_hanging_up(world):
    journal, opened = world.journal(), world.root / "opened"
    world.configure(a=fake(*journal.option))
    site = Site(world, "a")
    streams = {
        name: site.send(
            *modern_call("gate", {"progressToken": 1}, path=str(opened), steps=1, message=name)
        )
        for name in ("stays", "leaves")
    }
    responses = {name: each.getresponse() for name, each in streams.items()}
    for name, response in responses.items():
        expected = {"progressToken": 1, "progress": 1, "total": 1, "message": name}
        assert next_event(response)["params"] == expected
    responses["leaves"].close()
    streams["leaves"].close()
    wait_until(lambda: journal.of("notifications/cancelled"))
    opened.touch()
    reply = next_event(responses["stays"])
    assert (reply["id"], text_of(reply["result"])) == (7, "opened")


def start_hanging_call(world):
    """Returns once the call has reached its server."""
    journal = world.journal()
    world.configure(a=fake(*journal.option))
    site = Site(world, "a")
    session = site.session()
    hanging = site.send(call("hang"), session)
    wait_until(journal.calls)
    return journal, site, session, hanging


def test_a_legacy_agent_cancels_by_saying_so(world):
    journal, site, session, hanging = start_hanging_call(world)
    site.ask({"method": "notifications/cancelled", "params": {"requestId": 7}}, session)
    assert hanging.getresponse().read() == b""
    wait_until(lambda: journal.of("notifications/cancelled"))


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_the_url_outlives_the_daemon_and_no_call_is_repeated(world, ending):
    journal, site, session, hanging = start_hanging_call(world)
    daemon = world.daemon()
    daemon.send_signal(ending)
    if ending == signal.SIGKILL:
        with pytest.raises(ConnectionError):
            hanging.getresponse()
    else:
        assert b"took effect" in hanging.getresponse().read()
    wait_until(lambda: not is_alive(daemon.pid))
    assert site.ask(call("echo"), session).status == 404
    assert text_of(site.result(call("echo", text="again"), site.session())) == "again"
    assert [each["name"] for each in journal.calls()] == ["hang", "echo"]


def test_a_port_in_use_or_an_unknown_server_ends_the_command(world):
    world.configure(alpha=fake())
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in world.cli("mcp", "--http", port, status=2).stderr
    done = world.cli("mcp", "alpah", "--http", status=None)
    assert (done.stdout, "'alpha'" in done.stderr, done.returncode > 0) == ("", True, True)
    assert done.stderr.count("Unknown server") == 1
