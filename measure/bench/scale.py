"""How Roost's time and memory grow with its input, through each interface."""

import contextlib
import json
import multiprocessing
import os
import select
import sys
import threading
import time

from measure.bench import load, tui, windows
from measure.bench.hosts import HERE, RoostGateway, RoostSocket, echo_entry
from roost_protocol.text import count
from tests.daemon.auth.helpers import log_in
from tests.fakes.oauth_provider import GuardedServer

MIB = 1024 * 1024
SIZES = {"100 B": 100, "600 KiB": 600 * 1024, "6 MiB": 6 * MIB, "60 MiB": 60 * MIB}
LARGE = list(SIZES.items())[2:]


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


def call(tool, arguments, servers=1, entry=None, prepare=None):
    with RoostGateway(servers, entry) as host:
        if prepare:
            prepare(host)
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


def resources(number, method, *words, **params):
    with RoostGateway(entry=echo_entry(resources=number)) as host:
        on_socket = RoostSocket.connect(host)
        on_socket.request(method.replace("/", "."), **params)  # Checks that it succeeds.
        times = [
            timed(on_socket.repeater(method.replace("/", "."), params, 200)),
            timed(host.connect().repeater(method, params, 200)),
            timed(lambda: host.roost(*words)),
        ]
        return [*times, None, peak_mib(host)]


def many_windows(number):
    """The time until all have their tools, then that of a call in one of them."""
    with RoostGateway() as host:
        host.cli_tools()
        ready, opened = windows.open_together(host, [["roost", "mcp", "s0"]] * number)
        small, peak = timed(opened[0].caller("echo", text="hi")), peak_mib(host)
    yield f"Open {count(number, 'window')} at once", [None, ready, None, None, peak]
    yield f"Call, {count(number, 'window')}", [None, small, None, None, peak]


def setup(servers):
    with RoostGateway(0) as host:
        entries = {f"s{n}": {"type": "stdio", **echo_entry(2 + n)} for n in range(servers)}
        agents_file = host.write(".claude.json", {"mcpServers": entries})
        taken = load.milliseconds(lambda: host.roost("setup", "--yes"))
        assert "echo_server.py" not in agents_file.read_text()
        return [None, None, taken, None, peak_mib(host)]


def under_dashboard(rate):
    """A call beside another process that makes `rate` calls a second, and a key in `roost top`."""

    def keep_calling():
        started, done = time.monotonic(), 0
        while not stop.is_set():
            busy()
            done += 1
            if done % 50 == 0:
                time.sleep(max(0, started + done / rate - time.monotonic()))

    fork = multiprocessing.get_context("fork")
    with RoostGateway() as host:
        busy, small = (host.connect().caller("echo", text="hi") for _ in range(2))
        stop = fork.Event()
        neighbour = fork.Process(target=keep_calling)
        neighbour.start()
        try:
            on_tui, on_gateway = tui.dashboard_ms(host, lambda: timed(small))
        finally:
            stop.set()
            neighbour.join()
        assert neighbour.exitcode == 0
        return [None, on_gateway, None, on_tui, peak_mib(host)]


def lists():
    for servers in (1, 20, 200):
        yield f"List {count(servers, 'server')} of 10 tools", listing(servers, 10)
    for tools in (1000, 10_000):
        yield f"List 1 server of {tools:,} tools", listing(1, tools)


def small_calls():
    yield "Call, 200 servers", call("echo", {"text": "hi"}, servers=200)
    yield "Call, 10,000 tools", call("echo", {"text": "hi"}, entry=echo_entry(10_000))
    for subscribers in (1, 50, 500):
        yield f"Call, {count(subscribers, 'subscriber')}", call_with_subscribers(subscribers)


def payloads():
    for label, size in SIZES.items():
        yield f"Result of {label}", call("big", {"size": size})
    for label, size in LARGE:
        yield f"Argument of {label}", call("echo", {"text": "x" * size})
    for kind in ("non-ASCII", "structured"):
        for label, size in LARGE:
            yield f"Result of {label}, {kind}", call("big", {"size": size, "kind": kind})


def over_http():
    with http_entry() as entry:
        for label, size in [("100 B", 100), *LARGE]:
            yield f"Result of {label}, HTTP server", call("big", {"size": size}, entry=entry)


def with_token():
    """The same server twice, since it is slower than the echo server."""
    server = GuardedServer()
    try:
        echo, entry = ("echo", {"text": "hi"}), {"url": server.url}
        yield "Call with a login's token", call(*echo, 1, entry, lambda host: log_in(host, "s0"))
        token = next(iter(server.provider.access))
        entry |= {"headers": {"Authorization": f"Bearer {token}"}}
        yield "The same, with a fixed header", call(*echo, 1, entry)
    finally:
        server.stop()


def resource_rows():
    for number in (10, 10_000):
        yield f"List {number:,} resources", resources(number, "resources/list", "resources")
    uri = f"note://{60 * MIB}"
    yield "Read 60 MiB", resources(1, "resources/read", "read", uri, uri=uri)


SECTIONS = {
    "lists": lists,
    "calls": small_calls,
    "payloads": payloads,
    "http": over_http,
    "token": with_token,
    "resources": resource_rows,
    "windows": lambda: [*many_windows(1), *many_windows(200)],
    "setup": lambda: [("`roost setup`, 50 servers", setup(50))],
    "dashboard": lambda: [("Dashboard, 5,000 calls a second", under_dashboard(5000))],
}


def run(only=None):
    """Yields each input with its socket, gateway, CLI and TUI times, and the daemon's peak."""
    for section in [only] if only else SECTIONS:
        yield from SECTIONS[section]()
