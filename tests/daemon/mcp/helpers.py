"""What the tests of the MCP client share."""

import socket
import subprocess
import sys

import pytest

from roost import RoostError
from tests.fakes.http_server import HttpServer
from tests.harness import FAKES, text_of, wait_until

SDK_SERVER = str(FAKES / "sdk_server.py")
ECHO = "mcp__s__echo"
both_eras = pytest.mark.parametrize("era", ["legacy", "modern"])


def serve(world, era="legacy", **options):
    """Starts a fake, and configures it as the server `s`."""
    server = HttpServer(era, **options)
    world.cleanups.callback(server.stop)
    world.configure(s={"url": server.url})
    return server


def take_down(world, server):
    """Keeps its port bound, so that no other program answers there meanwhile."""
    placeholder = world.cleanups.enter_context(socket.socket())
    placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    server.stop()
    placeholder.bind(server.server_address)


def listen(world, *argv, path="/mcp", env=()):
    """Starts a process that writes its port to `world.root / "port"`, and returns its URL."""
    port_file = world.write(world.root / "port", "")
    world.spawn(*argv, env=env, stdout=subprocess.DEVNULL, stderr=None)
    return f"http://127.0.0.1:{wait_until(port_file.read_text)}{path}"


def sdk_stdio(*options):
    return {"command": sys.executable, "args": [SDK_SERVER, *options]}


def sdk_http(world, *options):
    argv = (sys.executable, SDK_SERVER, "--port-file", world.root / "port", *options)
    return {"url": listen(world, *argv)}


def status(session):
    return session.servers().servers[0]


def names(session):
    return [tool.tool for tool in session.tools()]


def echo(session, text="ok"):
    return text_of(session.call(ECHO, {"text": text}))


def failure(session, name=ECHO, arguments=None):
    with pytest.raises(RoostError) as raised:
        session.call(name, arguments, timeout=30)
    return raised.value


def send_call(peer, tool="echo", **arguments):
    name = f"mcp__s__{tool}"
    return peer.send("tools.call", session_id=peer.session_id, name=name, arguments=arguments)


def await_tool(peer, name):
    """Waits for the daemon to announce the tool, without asking for a list."""

    def has_it(event):
        return any(t["name"] == name for server in event["mcp_servers"] for t in server["tools"])

    peer.event("ExtensionRefreshed", has_it)
