"""`roost mcp`: hands its stdin and stdout to the daemon, which does the MCP, and outlives it.

While a daemon serves the agent, this process is a shell that only waits. If the daemon goes, it
turns back into Python, settles what was open, and stands by until there is a daemon again.
"""

import contextlib
import json
import os
import select
import socket
import stat
import sys
lazy from argparse import Namespace
lazy from collections.abc import Iterator
lazy from typing import NoReturn

from roost.cli.output import note
from roost.cli.shared import session_options, trust_if_asked
from roost.client import Client
from roost.dial import unavailable
from roost.exchange import Json, connection_lost, session_params
from roost.redial import WATCH_SECONDS
from roost_protocol import limits
from roost_protocol.errors import Code, RoostError
from roost_protocol.framing import Line, LineBuffer, Oversized, salvage_id
from roost_protocol.ledger import Ledger
from roost_protocol.spool import VERSION, Spool, is_socket, memory_file
lazy from roost.cli.pumps import continue_on_pipes, write_all

_CHUNK_BYTES = 64 * 1024
_CANCELLED = "notifications/cancelled"
_TOO_LARGE = RoostError(Code.LIMIT, f"Larger than {limits.MESSAGE_BYTES // limits.MIB} MiB.")

# Its stdin is the connection to the daemon. $1 is this Python, and $2 the `roost` that was run,
# which is still there after an upgrade that has moved the Python.
_WAIT = (
    'while IFS= read -r _note; do [ -n "$_note" ] || exit 0; printf "%s\\n" "$_note" >&2; done; '
    '[ -x "$1" ] && exec "$1" -P -m roost __resume "$3"; exec "$2" __resume "$3"'
)


def run(options: Namespace) -> int:
    trust_if_asked(options)  # Not again on reattaching: the files may have changed.
    params = session_params(session_options(options), os.environ)
    params |= {"search": options.search, "server": options.server}
    if not (_can_hand_over(0) and _can_hand_over(1)):
        continue_on_pipes()
    origin = {"params": params, "env": dict(os.environ), "program": os.path.abspath(sys.argv[0])}
    Relay(origin, Ledger()).hand_over(Client(), b"")


def resume(options: Namespace) -> int:
    with open(int(options.words[0]), "rb") as file:
        left = json.load(file)
    if left["version"] != VERSION:
        raise unavailable("Roost was upgraded while this program ran. Start it again.")
    spool = Spool(left["descriptors"])
    os.dup2(spool.stdin, 0)
    ledger, handled, written = Ledger.from_record(json.loads(spool.load()))
    relay = Relay(left["origin"], ledger)
    relay.settle(spool, handled, written)
    spool.close()
    return relay.stand_by()


class Relay:
    def __init__(self, origin: Json, ledger: Ledger) -> None:
        self._origin = origin
        self._ledger = ledger
        self._input = LineBuffer()

    def hand_over(self, client: Client, lines: bytes) -> NoReturn:
        """`lines` were read from the agent, and are for this daemon. Raises RoostError."""
        ledger = self._ledger
        with client:
            past = {"replay": ledger.replay, "last_request_id": ledger.last_question}
            client.request("gateway.attach", spool=VERSION, **past, **self._origin["params"])
            spool = Spool.create(os.dup(0), os.dup(1))
            spool.save(json.dumps(ledger.record(0, 0)).encode())
            os.write(spool.inbox, lines + self._input.partial)
            left = {"version": VERSION, "origin": self._origin, "descriptors": spool.descriptors}
            file = memory_file("roost-origin")
            os.pwrite(file, json.dumps(left).encode(), 0)
            with contextlib.suppress(ConnectionError):  # The shell then finds the daemon gone.
                socket.send_fds(client.socket, [b"\n"], spool.descriptors)
            for descriptor in (file, *spool.descriptors):
                os.set_inheritable(descriptor, True)
            os.dup2(client.socket.fileno(), 0)
            words = ["roost mcp", sys.executable, self._origin["program"], str(file)]
            os.execv("/bin/sh", ["roost-mcp", "-c", _WAIT, *words])

    def settle(self, spool: Spool, handled: int, written: int) -> None:
        """Sends what the daemon had ready, and fails each request that it may have begun."""
        for chunk in _chunks(spool.outbox, os.lseek(spool.outbox, 0, os.SEEK_CUR), written):
            _write(chunk)
        unhandled = [*_chunks(spool.inbox, handled, os.fstat(spool.inbox).st_size)]
        if spool.pipe and _wait_for(spool.pipe[0], select.POLLIN, 0):
            unhandled.append(os.read(spool.pipe[0], limits.MIB))
        for chunk in unhandled:
            for line in self._input.feed(chunk):
                if request := self._hear(line):
                    self._ledger.open.setdefault(*request)
        for request_id, method in list(self._ledger.open.items()):
            self._ledger.note_end(request_id)
            _fail(request_id, method, connection_lost(method))
        while self._ledger.questions:
            _send(method=_CANCELLED, params={"requestId": self._ledger.questions.pop()})

    def stand_by(self) -> int:
        """Starts a daemon for real work. Follows one that another starts, to hear of changes."""
        while True:
            if not _wait_for(0, select.POLLIN, WATCH_SECONDS):
                with contextlib.suppress(RoostError):
                    self.hand_over(Client(env=self._origin["env"], start=False), b"")
                continue
            try:
                chunk = os.read(0, _CHUNK_BYTES)
            except ConnectionError:
                chunk = b""
            self._serve(self._input.feed(chunk or b"\n"))
            if not chunk:
                return 0

    def _serve(self, lines: list[Line | Oversized]) -> None:
        for at, line in enumerate(lines):
            match self._hear(line):
                case (request_id, "ping"):
                    _send(id=request_id, result={})
                case (request_id, method):
                    rest = (each + b"\n" for each in lines[at:] if not isinstance(each, Oversized))
                    try:
                        self.hand_over(Client(env=self._origin["env"]), b"".join(rest))
                    except RoostError as error:
                        with contextlib.suppress(OSError):  # An agent may close stderr.
                            note(f"roost: {error.message}")
                        _fail(request_id, method, error)

    def _hear(self, line: Line | Oversized) -> tuple[int | str, str] | None:
        """Deals with any line but a request, of which it returns the id and the method."""
        if isinstance(line, Oversized):
            if line.id is not None:
                _fail(line.id, "", _TOO_LARGE)
            return None
        try:
            message = json.loads(line.decode(errors="replace"))
        except ValueError, RecursionError:
            if (request_id := salvage_id(line)) is not None:
                unreadable = RoostError(Code.PARSE_ERROR, "The request is not valid JSON.")
                _fail(request_id, "", unreadable)
            return None
        match message:
            case {"id": int(id_) | str(id_), "method": str(method)}:
                return id_, method
            case {"id": int(id_)} if id_ in self._ledger.questions:
                self._ledger.questions.remove(id_)
            case {"method": method, "params": {"requestId": int(id_) | str(id_)}}:
                if method == _CANCELLED:
                    self._ledger.note_end(id_)
        return None


def _can_hand_over(descriptor: int) -> bool:
    """Only on a pipe or a Unix socket can the daemon be sure never to block."""
    if not is_socket(descriptor):
        return stat.S_ISFIFO(os.fstat(descriptor).st_mode)
    with socket.socket(fileno=os.dup(descriptor)) as copy:
        return (copy.family, copy.type) == (socket.AF_UNIX, socket.SOCK_STREAM)


def _chunks(file: int, start: int, end: int) -> Iterator[bytes]:
    for at in range(start, end, _CHUNK_BYTES):
        yield os.pread(file, min(_CHUNK_BYTES, end - at), at)


def _wait_for(descriptor: int, events: int, seconds: float) -> bool:
    poll = select.poll()
    poll.register(descriptor, events)
    return bool(poll.poll(seconds * 1000))


def _fail(request_id: object, method: str, error: RoostError) -> None:
    if method == "tools/call":
        content = [{"type": "text", "text": error.message}]
        _send(id=request_id, result={"content": content, "isError": True, "resultType": "complete"})
    else:
        _send(id=request_id, error=error.to_wire())


def _send(**message: object) -> None:
    _write(f"{json.dumps({'jsonrpc': '2.0', **message})}\n".encode())


def _write(data: bytes) -> None:
    if not write_all(1, data):
        os._exit(0)  # The agent has gone.
