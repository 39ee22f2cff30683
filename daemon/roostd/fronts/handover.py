"""Serves an agent on the stdin and stdout that its `roost mcp` has handed over.

The connection to that process then carries only notes for its stderr, and an empty line once the
agent has gone. If it closes without one, the process takes the conversation back.
"""

import asyncio
import select
from collections.abc import Callable, Hashable

import msgspec

from roost_protocol import limits
from roost_protocol.codec import Failure, Notification, Outgoing, Request, Response, encode_parts
from roost_protocol.errors import Code, RoostError
from roost_protocol.events import Info
from roost_protocol.framing import Line, Oversized
from roost_protocol.ledger import Ledger
from roost_protocol.spool import Spool
from roost_protocol.text import inert
from roostd.fronts.channel import SocketChannel
from roostd.fronts.front import Front
from roostd.host.agent_stdio import AgentStdio
from roostd.host.descriptors import receive_descriptors
from roostd.mcp import wire
from roostd.rpc.lines import LineReader

_LAST_REPLIES_SECONDS = 3
_MOST_DESCRIPTORS = 7
_LARGE_BYTES = 64 * 1024

_encode = msgspec.json.Encoder().encode


class HandedChannel(LineReader):
    """Nothing goes out before the spool's record says so, and that is saved only between steps."""

    transport: AgentStdio
    front: Front

    def __init__(self, control: SocketChannel) -> None:
        super().__init__()
        self.pid = control.pid
        self._control = control
        self._ledger = Ledger()
        self._unwritten: list[bytes | memoryview] = []
        self._is_open = self._is_commit_due = self._has_ended = False
        self._deadline: asyncio.TimerHandle | None = None

    def await_stdio(self, replay: list[str], last_question: int, begin: Callable[[], None]) -> None:
        """The descriptors come with the next byte, and the transport would drop them."""
        self._ledger = Ledger.resumed(replay, last_question)
        self._control.peer = _Relay(self)
        self._control.descriptors += _MOST_DESCRIPTORS + 1
        self._control.hold(True)
        self._control.readiness.watch(
            self._control.descriptor, select.EPOLLIN, lambda: self._take_over(begin)
        )

    def pass_note(self, note: Info) -> None:
        lines = inert(f"roost: {note.message}").split("\n")
        text = "".join(f"{line or ' '}\n" for line in lines)
        self._control.send_event(text.encode(errors="replace"))

    def send(self, message: Outgoing, within: Hashable = None) -> None:
        if not self._is_open:
            return
        ledger = self._ledger
        if isinstance(message, (Response, Failure)):
            if message.id not in self.front.serving:  # Else it refuses a second use of the id.
                ledger.note_end(message.id, has_succeeded=type(message) is Response)
        elif isinstance(message, Request):
            ledger.last_question = int(message.id)
        elif isinstance(message, Notification) and message.method == wire.SUBSCRIBED:
            ledger.note_stream(within)
        self._unwritten += encode_parts(message)
        if self._is_commit_due:
            return
        if ledger.open or type(message) is not Response:
            self._is_commit_due = True  # More may follow in this turn of the loop.
            self.loop.call_soon(self._commit)
        else:
            self._commit()

    def close(self) -> None:
        self._commit()
        if self._is_open:
            self._is_open = False
            self.transport.close()
            self.loop.call_soon(self._end_session)  # The rest may never be read.

    def give_back(self) -> None:
        """Leaves the spool as the daemon's death would."""
        self._commit()
        self._control.close()
        self.abort()

    def abort(self) -> None:
        self._is_open = False
        if hasattr(self, "transport"):
            self.transport.abort()
        else:
            self._end_session()

    def lines_received(self, lines: list[Line | Oversized]) -> None:
        was_due, self._is_commit_due = self._is_commit_due, True
        self.front.receive_lines(lines)
        self._is_commit_due = was_due
        if self._unwritten or self.transport.has_spent_input:
            self._commit()

    def pause_writing(self) -> None:
        self.hold(True)

    def resume_writing(self) -> None:
        self.hold(False)

    def eof_received(self) -> None:
        """A script that pipes in requests wants its replies, but nothing waits for good."""
        self.flush()
        self._deadline = self.loop.call_later(_LAST_REPLIES_SECONDS, self._give_up)
        self.front.end_of_input()

    def connection_lost(self, exc: Exception | None) -> None:
        self._is_open = False
        if self._deadline:
            self._deadline.cancel()
        self.discard_input()
        self.transport.spool.close()
        self._end_session()
        if exc is None:
            self._control.send_event(b"\n")
        self._control.close()

    def _give_up(self) -> None:
        for key in list(self.front.serving):
            self.front.cancel(key, _INPUT_ENDED)
        self.close()

    def _end_session(self) -> None:
        if not self._has_ended:
            self._has_ended = True
            self.front.disconnected()

    def _take_over(self, begin: Callable[[], None]) -> None:
        control = self._control
        control.readiness.forget(control.descriptor)
        if control.transport.is_closing():
            return
        control.hold(False)
        try:
            spool = receive_descriptors(control.descriptor, _MOST_DESCRIPTORS, Spool)
            self.transport = AgentStdio(spool, control.readiness, self)
        except OSError, ValueError:
            self.pass_note(Info(_NO_DESCRIPTORS))
            control.send_event(b"\n")
            control.close()
            return
        self._is_open = True
        begin()
        self.front.ledger = self._ledger
        self.transport.start()

    def _commit(self) -> None:
        self._is_commit_due = False
        if not self._is_open or self.transport.is_closing():
            return
        transport, parts = self.transport, self._unwritten
        self._unwritten = []
        if len(parts) > 1 and sum(map(len, parts)) < _LARGE_BYTES:
            parts = [b"".join(parts)]
        try:
            transport.writelines(parts)
        except OSError as error:
            transport.abort(error)
            return
        handled = transport.received - self.unhandled_bytes
        self._ledger.questions = list(self.front.waiting)
        transport.spool.save(_encode(self._ledger.record(handled, transport.written)))
        transport.deliver()
        transport.free_input(handled)
        if transport.get_write_buffer_size() > limits.BACKLOG_BYTES:
            transport.abort()


_INPUT_ENDED = RoostError(
    Code.CANCELLED,
    f"The request was cancelled {_LAST_REPLIES_SECONDS} s after stdin closed, and may have run. "
    "Keep stdin open until its reply has come.",
)
_NO_DESCRIPTORS = (
    "The daemon did not receive this program's stdin and stdout. It may have too many open files: "
    "close some agents. Over a forwarded socket, run `roost mcp` on the daemon's machine instead."
)


class _Relay:
    """The peer of the connection to `roost mcp`, whose end is the agent's end."""

    def __init__(self, channel: HandedChannel) -> None:
        self._channel = channel

    def receive_lines(self, lines: list[Line | Oversized]) -> None:
        pass

    def end_of_input(self) -> None:
        pass

    def disconnected(self) -> None:
        self._channel.abort()

    def say_goodbye(self, reason: str) -> None:
        self._channel.give_back()
        self._channel.front.say_goodbye(reason)
