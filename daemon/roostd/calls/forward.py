"""The one path of a call, for every front and method: resolve, authorise, send, record."""

import itertools
import time
from collections.abc import Callable, Iterable

from roost_protocol import limits
from roost_protocol.codec import Members, RequestId
from roost_protocol.errors import Code, RoostError
from roost_protocol.events import ToolEnd, ToolStart, ToolUpdate
from roostd.calls import links, lookup
from roostd.calls.approvals import Approvals
from roostd.calls.deadlines import Deadlines
from roostd.calls.history import History
from roostd.mcp import kinds, wire
from roostd.mcp.call import Call, Caller
from roostd.servers import failures
from roostd.servers.tally import Tally
from roostd.sessions.session import Session

_next_number = itertools.count(1).__next__


class Forwarder:
    """Carries one session's calls. Each step ends the call, or hands it to the next."""

    def __init__(
        self,
        session: Session,
        stand_ins: Callable[[], Iterable[Caller]],
        history: History,
    ) -> None:
        self.session = session
        self.tally = Tally()
        self._history = history
        self._project = session.config.locations.project
        self._approvals = Approvals(session, stand_ins)
        self._deadlines = Deadlines(self._time_out)
        self.calls = self._deadlines.calls
        session.on_end = self._deadlines.cancel_all

    def forward(self, call: Call) -> None:
        call.started = time.monotonic()
        call.on_finished = self._record
        if not call.is_verbatim:
            call.on_end.append(self._conclude)
        self.calls.add(call)
        call.step(self._resolve)

    def _resolve(self, call: Call) -> None:
        """Finds the server, and its own name for what the caller named."""
        if lookup.locate(self.session, call):
            self._authorise(call)
        else:
            call.after(lookup.discover(self.session, call), self._authorise)

    def _authorise(self, call: Call) -> None:
        verdict = lookup.judge(self.session, call)
        if verdict is None:
            self._send(call)
        else:
            call.takes_rounds = False  # Or each round would be a new call to approve.
            call.after(self._approvals.obtain(call, verdict), self._send_approved)

    def _send_approved(self, call: Call) -> None:
        lookup.judge(self.session, call)  # The user may have taken long, and the rules changed.
        self._send(call)

    def _send(self, call: Call) -> None:
        session = self.session
        lease = session.leases[call.server]
        if lease.lender is None:
            lease.require_lender()
        if call.key != call.name:
            call.params[kinds.USED_BY[call.method].key] = call.key
        call.on_progress = self._pass_on_progress
        call.started = time.monotonic()
        lease.send(call)
        if call.has_ended:
            return
        # Meanwhile the server is at work.
        call.seconds = (
            call.seconds or lease.launch.entry.keys.timeout_seconds or session.config.call_seconds
        )
        self._deadlines.set(call, call.started + call.seconds)
        if call.method == kinds.CALL:
            call.number = _next_number()
            session.emit(ToolStart(call.number, call.name, _request_id(call)))

    def _conclude(self, call: Call) -> None:
        """Precedes the reply, unless the call is verbatim: its caller would notice none of it."""
        self.calls.discard(call)
        if call.result and not call.is_verbatim:
            links.note(self.session, call, call.result)
        if call.number:
            milliseconds = (call.ended - call.started) * 1000
            self.session.emit(ToolEnd(call.number, call.name, call.status, milliseconds))

    def _record(self, call: Call) -> None:
        """The last step of every call, whatever ended it. The caller has its outcome by now."""
        if call.is_verbatim:
            self._conclude(call)
        if call.method in kinds.ACTIONS:
            self.tally.count(call.status)
            if self.session.config.settings.history:
                self._history.add(call, self.session.agent or "", self._project)

    def _pass_on_progress(self, call: Call, update: Members, for_others: str | None) -> None:
        progress, total = (wire.read(update.get(key), float) for key in ("progress", "total"))
        if call.number and progress is not None:
            message = wire.read(update.get("message"), str)
            head = call.number, call.name, _request_id(call), progress, total
            own = ToolUpdate(*head, message and message[: limits.PROGRESS_CHARS])
            self.session.emit(ToolUpdate(*head, for_others), own=own)
        if token := call.meta.get("progressToken"):
            call.caller.hear(call.server, wire.PROGRESS, update | {"progressToken": token}, call)

    def _time_out(self, call: Call) -> None:
        outcome = "was told to cancel, but may have acted"
        if not call.was_sent:
            outcome = "was busy or still starting, so the call did not run"
        message = (
            f"The call to '{call.name or call.method}' timed out after {call.seconds:g} s. Server "
            f"'{call.server}' {outcome}. For longer, use --timeout, "
            '"timeout_seconds" or ANTE_MCP_TOOL_TIMEOUT.'
        )
        lease = self.session.leases.get(call.server)
        if lease and lease.server and lease.server.is_silent:
            message += f"\nThe server may be stuck: {failures.stuck(lease.launch)}."
        raise RoostError(Code.TIMEOUT, message)


def _request_id(call: Call) -> RequestId | None:
    return call.id if isinstance(call.id, RequestId) else None
