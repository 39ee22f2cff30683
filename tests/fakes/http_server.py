"""A Streamable HTTP server on loopback, in the test's own process, that misbehaves on request.

Set `server.on[KIND]` to a function of the exchange, where KIND is a JSON-RPC method, GET or DELETE.
"""

import contextlib
import itertools
import json
import socket
import socketserver
import threading
from http.server import BaseHTTPRequestHandler

MODERN = "2026-07-28"


def tool(name, **properties):
    return {"name": name, "inputSchema": {"type": "object", "properties": properties}}


def as_text(text):
    return {"content": [{"type": "text", "text": text}]}


class Exchange:
    """One request, and the means to answer it."""

    def __init__(self, handler):
        self.handler = handler
        self.path, self.headers = handler.path, handler.headers
        self.port = handler.client_address[1]
        body = handler.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.message = json.loads(body or "{}")
        self.kind = self.message.get("method", "response") if body else handler.command
        self.id, self.params = self.message.get("id"), self.message.get("params", {})
        self.session = self.headers["Mcp-Session-Id"]

    def respond(self, status, body="", type="application/json", headers=()):
        body = (body if isinstance(body, str) else json.dumps(body)).encode()
        self._begin(status, {"Content-Type": type, "Content-Length": len(body), **dict(headers)})
        self.handler.wfile.write(body)

    def envelope(self, **members):
        return json.dumps({"jsonrpc": "2.0", "id": self.id, **members})

    def reply(self, result, headers=()):
        self.respond(200, self.envelope(result=result), headers=headers)

    def refuse(self, status, code, message="refused", data=None, **members):
        error = {"code": code, "message": message, "data": data}
        self.respond(status, self.envelope(error=error, **members))

    def stream(self, text=""):
        """Begins an event stream, which ends with the function that answers."""
        self._begin(200, {"Content-Type": "text/event-stream", "Connection": "close"})
        self.write(text)

    def write(self, text):
        self.handler.wfile.write(text.encode())

    def notify(self, method, **params):
        self.write(
            f"data: {json.dumps({'jsonrpc': '2.0', 'method': method, 'params': params})}\n\n"
        )

    def hold(self):
        """Returns once the client has closed the connection."""
        self.handler.rfile.read()

    def drop(self):
        self.handler.close_connection = True

    def _begin(self, status, headers):
        self.handler.send_response(status)
        for name, value in headers.items():
            self.handler.send_header(name, str(value))
        self.handler.end_headers()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            if self.server.tls and not self.server.is_proxy:
                self._start_tls()
            self.server.connections.append(self.connection)
            super().handle()

    def do_POST(self):
        exchange = Exchange(self)
        answer = self.server.on.get(exchange.kind, self.server.answer)
        self.server.exchanges.append(exchange)
        answer(exchange)

    do_GET = do_DELETE = do_POST

    def do_CONNECT(self):
        """As a proxy it plays the far end too, whatever the name: nothing is looked up."""
        self.server.exchanges.append(Exchange(self))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self._start_tls()
        self.close_connection = False

    def _start_tls(self):
        self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        self.server.connections.append(self.request)
        self.setup()

    def log_message(self, *_):
        pass


class HttpServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, era="legacy", *, tls=None, is_proxy=False, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.era, self.tls, self.is_proxy = era, tls, is_proxy
        self.port = self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/mcp"
        self.on = {}
        self.tools = [tool("echo")]
        self.capabilities = {"tools": {}}
        self.ttl_ms = 3_600_000
        self.sessions = set()
        self.exchanges = []
        self.connections = []
        self._numbers = itertools.count(1)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def seen(self, kind):
        return [exchange for exchange in self.exchanges if exchange.kind == kind]

    def kinds(self):
        return [exchange.kind for exchange in self.exchanges]

    def answer(self, exchange):
        """What a well-behaved server of this era does."""
        is_legacy = self.era == "legacy"
        if exchange.kind == "GET":
            exchange.respond(405)
        elif is_legacy and exchange.kind == "initialize":
            self.sessions.add(session := f"session-{self.port}-{next(self._numbers)}")
            result = {"protocolVersion": "2025-11-25", "capabilities": self.capabilities}
            exchange.reply(result, {"Mcp-Session-Id": session})
        elif is_legacy and exchange.session not in self.sessions:
            exchange.refuse(404 if exchange.session else 400, -32000, "No session", id=None)
        elif not is_legacy and exchange.headers["MCP-Protocol-Version"] != MODERN:
            exchange.refuse(400, -32022, "Unsupported version", {"supported": [MODERN]})
        elif exchange.kind == "server/discover":
            exchange.reply({"supportedVersions": [MODERN], "capabilities": self.capabilities})
        elif exchange.kind == "tools/list":
            exchange.reply({"tools": self.tools, "ttlMs": self.ttl_ms})
        elif exchange.kind == "tools/call":
            exchange.reply(as_text(exchange.params["arguments"].get("text", "ok")))
        else:
            exchange.respond(202)

    def stop(self):
        self.shutdown()
        self.server_close()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            connection.close()
