"""Trouble below MCP: abrupt closes, long headers and lookups that hang."""

import json
import os
import shutil
import socket
import struct
import subprocess

import pytest

from tests.daemon.mcp.helpers import both_eras, echo, serve
from tests.daemon.service.support import foreground
from tests.fakes.http_server import as_text
from tests.harness import FAKES, wait_until


def send_and_cut(exchange, content_type, parts, *, resets):
    """Sends each part as a chunk, and closes without the chunk that ends a body."""
    head = f"HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\nTransfer-Encoding: chunked\r\n\r\n"
    exchange.write(head + "".join(f"{len(part):x}\r\n{part}\r\n" for part in parts))
    exchange.drop()
    if resets:
        connection = exchange.handler.connection
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        os.close(connection.detach())


@both_eras
def test_a_result_that_arrived_before_an_abrupt_close_is_kept(world, era):
    server = serve(world, era)
    session = world.session()

    def stream(exchange, count, resets):
        token = exchange.params.get("_meta", {}).get("progressToken", 0)
        progress = {"jsonrpc": "2.0", "method": "notifications/progress"}
        texts = [
            json.dumps(progress | {"params": {"progressToken": token, "progress": n}})
            for n in range(count)
        ]
        parts = [f"data: {text}\n\n" for text in (*texts, exchange.envelope(result=as_text("ok")))]
        send_and_cut(exchange, "text/event-stream", parts, resets=resets)

    # A reset discards what its sender has not yet sent, so only a short stream ends with one.
    for count, resets in ((0, False), (0, True), (100, True), (2000, False), (40_000, False)):
        server.on["tools/call"] = lambda x, count=count, resets=resets: stream(x, count, resets)
        assert [echo(session) for _ in range(3)] == ["ok"] * 3
    server.on["tools/call"] = lambda x: send_and_cut(
        x, "application/json", [x.envelope(result=as_text("ok"))], resets=False
    )
    assert echo(session) == "ok"


@pytest.mark.parametrize(
    "headers",
    [
        {"Content-Security-Policy": "x" * 9000},
        {"Link": "x" * 200_000},
        {f"X-{number}": "x" for number in range(300)},
    ],
    ids=["9 kB", "200 kB", "300"],
)
def test_long_and_many_response_headers_are_read(world, headers):
    serve(world).on["tools/call"] = lambda x: x.reply(as_text("ok"), headers)
    assert echo(world.session()) == "ok"


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_lookups_that_hang_delay_no_other_server_and_no_stop(world):
    marks, library = world.write("marks", ""), world.root / "lookups.so"
    source = FAKES / "hanging_lookups.c"
    subprocess.run(
        ["cc", "-shared", "-fPIC", f'-DMARKS="{marks}"', "-o", library, source], check=True
    )
    daemon = foreground(world, env={"LD_PRELOAD": str(library)})
    assert world.daemon().pid == daemon.pid and str(library) in str(world.daemon().memory_maps())

    hanging = {f"vpn{n}": {"url": f"https://host{n}.invalid/mcp"} for n in range(40)}
    world.configure(hanging)
    world.session(warm_up="background")
    wait_until(lambda: len(marks.read_text()) >= 2)
    world.configure(hanging, s={"url": serve(world).url.replace("127.0.0.1", "localhost")})
    assert echo(world.session(warm_up="none")) == "ok"
    world.cli("daemon", "stop")
    wait_until(lambda: daemon.poll() is not None)
