"""`roost mcp`: relays lines between an agent and the daemon, which does the MCP.

The relay understands only enough to outlive the daemon: which requests are open, and which lines
set up the conversation. One blocking thread a direction keeps it small and gives backpressure.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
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
from roost.redial import WATCH_SECONDS
from roost_protocol import limits
from roost_protocol.errors import Code, RoostError
from roost_protocol.framing import Line, LineBuffer, Oversized
from roost_protocol.ledger import Ledger

_CHUNK_BYTES = 120 * 1024  # Under malloc's threshold for mmap, which would cost two system calls.
_M_MMAP_THRESHOLD = -3
_LAST_REPLIES_SECONDS = 3
_TOO_LARGE = RoostError(Code.LIMIT, f"Larger than {limits.MESSAGE_BYTES // limits.MIB} MiB.")

# The daemon starts every reply the same way, so a result is passed on without being parsed.
# Its requests to the agent have an id too: what follows the id tells them apart.
_REPLY = re.compile(
    rb'\{"jsonrpc":"2\.0","id":(?:(-?\d+)|("(?:[^"\\]|\\.)*")),'
    rb'(?:"result":|("error":))'
)
_QUESTION = re.compile(rb'\{"jsonrpc":"2\.0","id":(\d+),"method":')
_STOPPING = b'{"code":%d,"message":"The daemon is stopping' % Code.DAEMON_UNAVAILABLE
_EVENT = b'{"jsonrpc":"2.0","method":"event"'
_SUBSCRIBED = b'{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged"'

# Held while a line is on its way to the agent, so that no other line, and no exit, cuts into it.
_writing = threading.RLock()


def run(options: Namespace) -> int:
    for descriptor in (0, 1):
        os.set_blocking(descriptor, True)
    relay = Relay(options)
    buffer = LineBuffer()
    while chunk := os.read(0, _CHUNK_BYTES):
        if b"\n" not in chunk:
            _expect_long_lines()
        relay.forward(buffer.feed(chunk))
    relay.forward(buffer.feed(b"\n"))
    relay.wait_for_last_replies()
    os._exit(0)  # The other thread may be inside a read.


class Relay:
    def __init__(self, options: Namespace) -> None:
        self._params = session_params(session_options(options), os.environ)
        self._params |= {"search": options.search, "server": options.server}
        self._ledger = Ledger()
        self._open = self._ledger.open
        # Held to send, attach or detach. Replies are passed on without it.
        self._linking = threading.Condition(threading.Lock())
        self._client: Client | None = None
        trust_if_asked(options)  # Not again on reattaching: the files may have changed.
        with self._linking:
            self._attach(Client())

    def forward(self, lines: list[Line | Oversized]) -> None:
        for line in lines:
            if isinstance(line, Oversized):
                _fail(line.id, "", _TOO_LARGE)
            elif line:
                with self._linking:
                    self._forward(line)

    def wait_for_last_replies(self) -> None:
        """A script that pipes in requests wants its replies; an agent that has gone does not."""
        deadline = time.monotonic() + _LAST_REPLIES_SECONDS
        while self._open and time.monotonic() < deadline and not _has_hung_up(1, milliseconds=5):
            pass
        _writing.acquire(timeout=_LAST_REPLIES_SECONDS)

    def _forward(self, line: Line) -> None:
        # A call that is sent to a dead daemon would fail as "outcome unknown" for no reason.
        while self._client and _has_hung_up(self._client.socket.fileno()):
            self._linking.wait()
        match _parse(line):
            case {"id": int(id_) | str(id_), "method": str(method), **rest}:
                if not (self._client or self._reattach_for(id_, method)):
                    return
                params = json.dumps(rest.get("params", {})).encode()
                self._ledger.note_request(id_, method, params)
            case {"id": id_} if id_ in self._ledger.questions:
                self._ledger.questions.remove(id_)
            case {
                "method": "notifications/cancelled",
                "params": {"requestId": int(id_) | str(id_)},
            }:
                self._ledger.note_end(id_)
        if self._client:
            with contextlib.suppress(OSError):  # The other thread fails what is open.
                self._client.socket.sendall(line + b"\n")

    def _reattach_for(self, request_id: object, method: str) -> bool:
        """Starts a daemon for a request that is real work. If none comes, answers the request."""
        if method == "ping":
            _reply(request_id, result={})
            return False
        try:
            self._attach(Client())
        except RoostError as error:
            _note(error.message)
            _fail(request_id, method, error)
        return self._client is not None

    def _attach(self, client: Client) -> None:
        try:
            past = {"replay": self._ledger.replay, "last_request_id": self._ledger.last_question}
            client.request("gateway.attach", **past, **self._params)
        except BaseException:
            client.close()
            raise
        self._client = client
        threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: Client) -> None:
        with contextlib.suppress(OSError):
            while self._pass_on(_read_line(client)):
                pass
        with self._linking:
            for request_id, method in list(self._open.items()):
                with _writing:
                    self._ledger.note_end(request_id)
                    _fail(request_id, method, connection_lost(method))
            while self._ledger.questions:
                params = {"requestId": self._ledger.questions.pop()}
                cancelled = {"jsonrpc": "2.0", "method": "notifications/cancelled"}
                _write(f"{json.dumps(cancelled | {'params': params})}\n".encode())
            client.close()
            self._client = None
            self._linking.notify()
        self._follow_next_daemon()

    def _pass_on(self, parts: list[bytes]) -> bool:
        """False at the end of the stream. Half a line would not be MCP, so it is dropped."""
        if not parts[-1]:
            return False
        if len(parts) > 1:
            _widen_pipe(1)
        line = parts[0]  # Its start tells enough.
        if line.startswith(_EVENT):
            if message := json.loads(line)["params"].get("message"):
                _note(message)
            return True
        with _writing:
            if reply := _REPLY.match(line):
                number, text, code = reply.groups()
                request_id = int(number) if number else json.loads(text)
                if line.startswith(_STOPPING, reply.end()):
                    return True  # It is stopping. The request fails like any other that is lost.
                self._ledger.note_end(request_id, has_succeeded=not code)
            elif question := _QUESTION.match(line):
                self._ledger.last_question = int(question[1])
                self._ledger.questions.append(int(question[1]))
            elif line.startswith(_SUBSCRIBED):
                meta = json.loads(line)["params"]["_meta"]
                self._ledger.note_stream(meta["io.modelcontextprotocol/subscriptionId"])
            for part in parts:
                _write(part)
        return True

    def _follow_next_daemon(self) -> None:
        """Attaches to a daemon that someone else starts, so that an idle agent hears of changes."""
        while self._client is None:
            time.sleep(WATCH_SECONDS)
            with self._linking, contextlib.suppress(RoostError):
                if self._client is None:
                    self._attach(Client(start=False))


def _read_line(client: Client) -> list[bytes]:
    """In parts, since joining them would take as long again. At the end, the last is empty."""
    parts = [client.reader.readline(_CHUNK_BYTES)]
    while parts[-1] and not parts[-1].endswith(b"\n"):
        parts.append(client.reader.readline(_CHUNK_BYTES))
    return parts


@functools.cache
def _widen_pipe(descriptor: int) -> None:
    """Only once it carries a long line: a user's pipes share a budget."""
    with contextlib.suppress(OSError):  # It may be a socket.
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, limits.MIB)


@functools.cache
def _expect_long_lines() -> None:
    """Unless its threshold is pinned, glibc keeps twice the longest line's memory for good."""
    import ctypes

    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 128 * 1024)


def _has_hung_up(descriptor: int, milliseconds: int = 0) -> bool:
    hangups = select.poll()
    hangups.register(descriptor, 0)
    return bool(hangups.poll(milliseconds))


def _fail(request_id: object, method: str, error: RoostError) -> None:
    if method == "tools/call":
        content = [{"type": "text", "text": error.message}]
        _reply(request_id, result={"content": content, "isError": True, "resultType": "complete"})
    else:
        _reply(request_id, error=error.to_wire())


def _reply(request_id: object, **outcome: object) -> None:
    _write(f"{json.dumps({'jsonrpc': '2.0', 'id': request_id, **outcome})}\n".encode())


def _write(line: bytes) -> None:
    rest = memoryview(line)
    try:
        with _writing:
            while rest:
                rest = rest[os.write(1, rest) :]
    except OSError:
        os._exit(0)  # The agent has gone.


def _note(message: str) -> None:
    with contextlib.suppress(OSError):  # An agent may close stderr.
        note(f"roost: {message}")


def _parse(line: Line) -> object:
    try:
        return json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None  # The daemon answers it.
