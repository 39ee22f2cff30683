"""The load generator: requests are made beforehand, and timed replies are not parsed."""

import itertools
import json
import os
import re
import select
import socket
import statistics
import time

CHUNK = 120 * 1024
IN_FLIGHT = 32
MARK = "hello-roost"


def milliseconds(action):
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


def samples(action, seconds=1.0, least=5):
    """Milliseconds of each run, after one to warm up."""
    action()
    found = []
    end = time.monotonic() + seconds
    while len(found) < least or time.monotonic() < end:
        found.append(milliseconds(action))
    return found


def median_ms(action, seconds=1.0, least=5):
    return statistics.median(samples(action, seconds, least))


class Lines:
    """Calls over a pipe or socket that carries one JSON-RPC message a line."""

    def __init__(self, reading, writing, method="tools/call", prefix=""):
        self._reading, self._writing = reading, writing
        self._method, self._prefix = method, prefix
        self._ids = itertools.count(1)

    def send(self, data):
        view = memoryview(data)
        while view:
            view = view[os.write(self._writing, view) :]

    def read_line(self):
        chunks = [os.read(self._reading, CHUNK)]
        while not chunks[-1].endswith(b"\n"):
            assert chunks[-1], "the host hung up"
            chunks.append(os.read(self._reading, CHUNK))
        return chunks

    def request(self, method, /, **params):
        """Parsed and checked, for setting up."""
        id = next(self._ids)
        self.send(_line(id, method, params))
        while True:
            for message in map(json.loads, b"".join(self.read_line()).splitlines()):
                if message.get("id") == id and "method" not in message:
                    assert "result" in message, message
                    return message["result"]

    def shake_hands(self):
        client = {"name": "bench", "version": "1"}
        self.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self.send(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')
        return self

    def repeater(self, method, params, least_bytes=0):
        """A function that makes this request, and checks that the reply is long enough."""
        head, _, tail = _line("ID", method, params).partition(b'"ID"')

        def run():
            self.send(b"%b%d%b" % (head, next(self._ids), tail))
            assert sum(map(len, self.read_line())) >= least_bytes

        return run

    def call_params(self, tool, arguments):
        return {"name": self._prefix + tool, "arguments": arguments}

    def caller(self, tool, **arguments):
        params = self.call_params(tool, arguments)
        result = self.request(self._method, **params)
        assert not result.get("isError"), result
        return self.repeater(self._method, params, int(arguments.get("size", 0) * 0.9))

    def calls_per_second(self, seconds=1.5):
        params = self.call_params("echo", {"text": MARK})
        template = _line("ID", self._method, params).replace(b'"ID"', b"%d")
        replies, done, waiting = [], 0, 0
        started = time.perf_counter()
        while (is_running := time.perf_counter() < started + seconds) or waiting:
            if is_running and waiting < IN_FLIGHT:
                ids = itertools.islice(self._ids, IN_FLIGHT - waiting)
                self.send(b"".join([template % id for id in ids]))
                waiting = IN_FLIGHT
            replies.append(os.read(self._reading, CHUNK))
            assert replies[-1], "the host hung up"
            answered = replies[-1].count(b"\n")
            done, waiting = done + answered, waiting - answered
        elapsed = time.perf_counter() - started
        assert b"".join(replies).count(MARK.encode()) >= done
        return done / elapsed


class Rest:
    """Calls to mcp-hub's REST API, on kept-alive connections."""

    def __init__(self, port, authorization):
        self._port = port
        self._headers = (
            f"Host: 127.0.0.1:{port}\r\n{authorization}\r\nContent-Type: application/json"
        )

    def _connect(self):
        connection = socket.create_connection(("127.0.0.1", self._port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def _post(self, tool, arguments):
        body = json.dumps({"server_name": "s0", "tool": tool, "arguments": arguments})
        head = f"POST /api/servers/tools HTTP/1.1\r\n{self._headers}"
        return f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()

    def _read_response(self, connection):
        head, _, body = connection.recv(CHUNK).partition(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 200"):
            raise ConnectionError(head[:100])
        missing = int(re.search(rb"Content-Length: (\d+)", head)[1]) - len(body)
        while missing:
            missing -= len(connection.recv(CHUNK))

    def caller(self, tool, **arguments):
        connection, request = self._connect(), self._post(tool, arguments)

        def run():
            connection.sendall(request)
            self._read_response(connection)

        return run

    def calls_per_second(self, seconds=1.5):
        request = self._post("echo", {"text": MARK})
        connections = {each.fileno(): each for each in (self._connect() for _ in range(IN_FLIGHT))}
        ready = select.epoll()
        for descriptor, connection in connections.items():
            ready.register(descriptor, select.EPOLLIN)
            connection.sendall(request)
        done, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < seconds:
            for descriptor, _ in ready.poll():
                self._read_response(connections[descriptor])
                connections[descriptor].sendall(request)
                done += 1
        for connection in connections.values():
            self._read_response(connection)
            connection.close()
        return done / elapsed


def _line(id, method, params):
    message = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
    return json.dumps(message, separators=(",", ":"), ensure_ascii=False).encode() + b"\n"
