"""`roost mcp`: relays lines between an agent and the daemon, which does the MCP.

The relay understands only enough to outlive the daemon: which requests are open, and which lines
set up the conversation. One blocking thread a direction keeps it small and gives backpressure.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import select
import threading
import time
from argparse import Namespace

from roost.cli.output import note
from roost.cli.shared import session_options, trust_if_asked
from roost.client import Client
from roost.exchange import connection_lost, session_params
from roost_protocol import limits
from roost_protocol.errors import Code, RoostError
from roost_protocol.framing import Line, LineBuffer, Oversized

TYPE_CHECKING = False
if TYPE_CHECKING:
    from roost.exchange import Json

_CHUNK_BYTES = 120 * 1024  # Under malloc's threshold for mmap, which would cost two system calls.
_LAST_REPLIES_SECONDS = 3

# The daemon starts every line the same way.
_REPLY = re.compile(rb'\{"jsonrpc":"2\.0","id":(?:(-?\d+)|("(?:[^"\\]|\\.)*"))')
_EVENT = b'{"jsonrpc":"2.0","method":"event"'


def run(options: Namespace) -> int:
    for descriptor in (0, 1):
        os.set_blocking(descriptor, True)
    Relay(options).run()
    return 0


class Relay:
    def __init__(self, options: Namespace) -> None:
        self._params = session_params(session_options(options), os.environ)
        self._params["search"] = options.search
        self._setup: dict[object, str] = {}
        client = Client()
        trust_if_asked(client, options)  # Not again on reattaching: the files may have changed.
        self._link = self._attach(client)

    def run(self) -> None:
        buffer = LineBuffer()
        while chunk := os.read(0, _CHUNK_BYTES):
            if lines := buffer.feed(chunk):
                self._forward(lines)
        if lines := [line for line in buffer.feed(b"\n") if line]:
            self._forward(lines)
        self._link.wait_for_last_replies()
        os._exit(0)  # The other thread may be inside a read.

    def _attach(self, client: Client) -> Link:
        try:
            client.request("gateway.attach", replay=list(self._setup.values()), **self._params)
        except BaseException:
            client.close()
            raise
        return Link(client)

    def _forward(self, lines: list[Line | Oversized]) -> None:
        requests: dict[object, str] = {}
        cancelled: list[object] = []
        setup: dict[object, str] = {}
        whole = []
        for line in lines:
            if isinstance(line, Oversized):
                limit = f"{limits.MESSAGE_BYTES // limits.MIB} MiB"
                self._link.fail(line.id, "", RoostError(Code.LIMIT, f"Larger than {limit}."))
                continue
            whole.append(line)
            match _parse(line):
                case {"id": int(id_) | str(id_), "method": str(method)}:
                    if method in ("initialize", "subscriptions/listen"):
                        setup[id_ if method != "initialize" else None] = line.decode(
                            errors="replace"
                        )
                    if method != "subscriptions/listen":
                        requests[id_] = method
                case {
                    "method": "notifications/cancelled",
                    "params": {"requestId": int(id_) | str(id_)},
                }:
                    cancelled.append(id_)

        # Attaching only on demand lets `roost daemon stop` stop the daemon for good.
        while not self._link.send(whole, requests, cancelled) and (requests or setup):
            try:
                self._link = self._attach(Client())
            except RoostError as error:
                note(f"roost: {error.message}")
                for request_id, method in requests.items():
                    self._link.fail(request_id, method, error)
                break
        self._setup |= setup
        for request_id in cancelled:
            self._setup.pop(request_id, None)


class Link:
    """One connection to the daemon, with the thread that passes its lines to the agent."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._open: dict[object, str] = {}
        self._is_alive = True
        self._state = threading.Lock()
        self._sending = threading.Lock()
        threading.Thread(target=self._pump, daemon=True).start()

    def send(self, lines: list[Line], requests: dict[object, str], cancelled: list[object]) -> bool:
        """False if the daemon is known to be gone; nothing was sent then."""
        with self._state:
            if not self._is_alive:
                return False
            self._open |= requests
            for request_id in cancelled:
                self._open.pop(request_id, None)
        with self._sending, contextlib.suppress(OSError):  # The pump fails what is open.
            self._client.socket.sendall(b"\n".join([*lines, b""]))
        return True

    def fail(self, request_id: object, method: str, error: RoostError) -> None:
        reply: Json = {"jsonrpc": "2.0", "id": request_id}
        if method == "tools/call":
            content = [{"type": "text", "text": error.message}]
            reply["result"] = {"content": content, "isError": True, "resultType": "complete"}
        else:
            reply["error"] = error.to_wire()
        with _writing:
            _write(f"{json.dumps(reply)}\n".encode())

    def wait_for_last_replies(self) -> None:
        """A script that pipes in requests wants its replies; an agent that has gone does not."""
        agent_gone = select.poll()
        agent_gone.register(1, 0)
        deadline = time.monotonic() + _LAST_REPLIES_SECONDS
        while self._open and time.monotonic() < deadline and not agent_gone.poll(5):
            pass
        _writing.acquire(timeout=_LAST_REPLIES_SECONDS)

    def _pump(self) -> None:
        unfinished = b""
        while chunk := self._read():
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            with _writing:
                _write(b"\n".join([*filter(self._is_for_agent, lines), b""]))
                if len(unfinished) > _CHUNK_BYTES // 2:
                    unfinished = self._stream(unfinished)
        with self._state:
            self._is_alive = False
        for request_id, method in self._open.items():
            self.fail(request_id, method, connection_lost(method))
        self._open.clear()
        with self._sending:
            self._client.close()

    def _stream(self, head: bytes) -> bytes:
        """Passes a long line on as it arrives. Returns what follows it."""
        _write(head)
        while chunk := self._read():
            if end := chunk.find(b"\n") + 1:
                self._is_for_agent(head)
                _write(chunk[:end])
                *lines, rest = chunk[end:].split(b"\n")
                _write(b"\n".join([*filter(self._is_for_agent, lines), b""]))
                return rest
            _write(chunk)
        _write(b"\n")  # The line is broken, but the next one is whole.
        return b""

    def _is_for_agent(self, line: bytes) -> bool:
        """Also notes that a reply's request is no longer open."""
        if reply := _REPLY.match(line):
            self._open.pop(int(reply[1]) if reply[1] else json.loads(reply[2]), None)
        elif line.startswith(_EVENT):
            if message := json.loads(line)["params"].get("message"):
                with contextlib.suppress(OSError):
                    note(f"roost: {message}")
            return False
        return True

    def _read(self) -> bytes:
        try:
            return self._client.reader.read1(_CHUNK_BYTES)
        except OSError:
            return b""


# Held while a line is on its way to the agent, so that no other gets into the middle of it.
_writing = threading.Lock()


def _write(data: bytes) -> None:
    try:
        while data:
            data = data[os.write(1, data) :]
    except OSError:
        os._exit(0)  # The agent has gone.


def _parse(line: Line) -> object:
    try:
        return json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None  # The daemon answers it.
