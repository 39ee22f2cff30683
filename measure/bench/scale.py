"""How Roost's time and memory grow with its input, through each interface."""

import contextlib
import json
import os
import select
import sys
import threading

from measure.bench import load, tui
from measure.bench.hosts import HERE, RoostGateway, RoostSocket, echo_entry
from roost_protocol.text import count

MIB = 1024 * 1024
SIZES = {"100 B": 100, "600 KiB": 600 * 1024, "6 MiB": 6 * MIB, "60 MiB": 60 * MIB}


def timed(action):
    return load.median_ms(action, seconds=0.5, least=3)


def peak_mib(host):
    with open(f"/proc/{host.daemon().pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def listing(servers, tools):
    """A new session and its list of tools, on a warm daemon."""

    def on_socket():
        lines = RoostSocket.connect(host, events=[])
        lines.repeater("tools.list", {})()
        lines.request("session.end")

    def on_gateway():
        host.stdio("roost", "mcp").repeater("tools/list", {})()
        host.cleanups.close()

    with RoostGateway(servers, echo_entry(tools)) as host:
        host.cli_tools()
        times = [timed(on_socket), timed(on_gateway), timed(host.cli_tools)]
        return [*times, tui.listing_ms(host, servers * tools), peak_mib(host)]


def call(tool, arguments, servers=1, entry=None):
    with RoostGateway(servers, entry) as host:
        on_socket = timed(RoostSocket.connect(host).caller(tool, **arguments))
        on_gateway = timed(host.connect().caller(tool, **arguments))
        given = json.dumps(arguments).encode()
        on_cli = timed(lambda: host.roost("call", f"mcp__s0__{tool}", "--args", "-", input=given))
        is_typable = len(given) < 1000
        on_tui = tui.call_ms(host, tool, arguments) if is_typable else None
        return [on_socket, on_gateway, on_cli, on_tui, peak_mib(host)]


def call_with_subscribers(subscribers):
    def drain():
        while not done.is_set():
            for descriptor, _ in readers.poll(0.05):
                os.read(descriptor, load.CHUNK)

    done, readers = threading.Event(), select.epoll()
    with RoostGateway() as host:
        for _ in range(subscribers):
            client = host.client()
            client.request("events.subscribe")
            readers.register(client.socket, select.EPOLLIN)
        draining = threading.Thread(target=drain)
        draining.start()
        times = [
            timed(RoostSocket.connect(host).caller("echo", text="hi")),
            timed(host.connect().caller("echo", text="hi")),
            timed(host.cli_call),
        ]
        done.set()
        draining.join()
        return [*times, None, peak_mib(host)]


@contextlib.contextmanager
def http_entry():
    with RoostSocket() as upstream:
        port = int(upstream.spawn(sys.executable, HERE / "http_server.py").stdout.readline())
        yield {"url": f"http://127.0.0.1:{port}/mcp"}


def run():
    """Yields each input with its socket, gateway, CLI and TUI times, and the daemon's peak."""
    for servers in (1, 20, 200):
        yield f"List {count(servers, 'server')} of 10 tools", listing(servers, 10)
    for tools in (1000, 10_000):
        yield f"List 1 server of {tools:,} tools", listing(1, tools)
    yield "Call, 200 servers", call("echo", {"text": "hi"}, servers=200)
    yield "Call, 10,000 tools", call("echo", {"text": "hi"}, entry=echo_entry(10_000))
    for subscribers in (1, 50, 500):
        yield f"Call, {count(subscribers, 'subscriber')}", call_with_subscribers(subscribers)
    for label, size in SIZES.items():
        yield f"Result of {label}", call("big", {"size": size})
    large = list(SIZES.items())[2:]
    for label, size in large:
        yield f"Argument of {label}", call("echo", {"text": "x" * size})
    for kind in ("non-ASCII", "structured"):
        for label, size in large:
            yield f"Result of {label}, {kind}", call("big", {"size": size, "kind": kind})
    with http_entry() as entry:
        for label, size in [("100 B", 100), *large]:
            yield f"Result of {label}, HTTP server", call("big", {"size": size}, entry=entry)
