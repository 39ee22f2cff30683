"""Runs a server of the official Python SDK on the transport that the command line names."""

import argparse
import socket
from pathlib import Path

import anyio
from mcp.server.runner import _serve_legacy_stream, _serve_modern_stream
from mcp.server.stdio import stdio_server

parser = argparse.ArgumentParser()
parser.add_argument("--port-file", type=Path, help="serve HTTP on loopback; the port goes here")
parser.add_argument("--json", action="store_true", help="on HTTP, reply with JSON and not SSE")
parser.add_argument("--modern-only", action="store_true", help="on stdio, refuse `initialize`")
parser.add_argument("--legacy-only", action="store_true", help="on stdio, refuse `server/discover`")


def serve(server, notifications):
    options = parser.parse_args()
    if options.port_file:
        _serve_http(server, options)
    else:
        anyio.run(_serve_stdio, server, notifications, options)


async def _serve_stdio(server, notifications, options):
    opening = server.create_initialization_options(notifications)
    common = {"lifespan_state": {}, "raise_exceptions": False}
    async with stdio_server() as streams:
        if options.modern_only:  # The SDK has no public switch for these.
            await _serve_modern_stream(server, *streams, **common)
        elif options.legacy_only:
            await _serve_legacy_stream(
                server, *streams, session_id=None, init_options=opening, **common
            )
        else:
            await server.run(*streams, opening)


def _serve_http(server, options):
    import uvicorn

    app = server.streamable_http_app(
        json_response=options.json, json_cancel_on_disconnect=True, max_request_body_size=2**26
    )
    # With the protocol named, asyncio turns Nagle's algorithm off for each connection.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.bind(("127.0.0.1", 0))
    listener.listen(512)
    options.port_file.write_text(str(listener.getsockname()[1]))
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
