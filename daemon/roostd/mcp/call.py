"""A call: one request on its way from a caller to a server, and its outcome on the way back.

A call moves by plain function calls while nothing has to be waited for, which is why a small one
costs microseconds. A step that must wait hands the waiting to `after`.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Coroutine, Hashable, Iterator
from typing import Any, Protocol

import structlog

from roost_protocol.codec import Members
from roost_protocol.errors import Code, RoostError
from roost_protocol.events import CallStatus
from roostd.mcp import eras, wire
from roostd.rpc import refusals

log = structlog.get_logger()

Step = Callable[["Call"], None]

# Roost's own question to a caller. Its params are `tool`, `arguments` and `reason`.
APPROVE = "roost/approve"


class Caller(Protocol):
    """A session's client, as calls and servers see it. Each front has one."""

    def finish(self, call: "Call") -> None:
        """Gives the client the call's result or error."""

    def hear(self, server: str, method: str, params: Members, call: "Call | None") -> None:
        """Passes on a server's notification, which `call` caused if that is known."""

    async def consult(
        self, server: str, method: str, params: dict[str, Any], call: "Call | None"
    ) -> Members:
        """Puts a request to the client. Raises RoostError if it cannot or will not answer."""


class Call:
    """One request of a caller, with where it goes and how it ended.

    `params` and `meta` hold the caller's own bytes; only names, tokens and era keys change.
    """

    # What the caller may choose.
    era = eras.LEGACY
    turn_id: str | None = None
    seconds: float | None = None
    # The caller speaks to one server as if Roost were not there.
    is_verbatim = False
    # The caller answers `input_required` itself.
    takes_rounds = False

    # Filled in on the way. `key` is the server's own name or URI for what `name` means.
    server = ""
    key = ""
    number = 0
    source: Hashable = None  # The file of the entry that it was resolved to.
    hello = eras.Hello()
    log_level: str | None = None
    on_progress: Callable[["Call", Members], None] | None = None
    started = 0.0
    due = math.inf
    withdraw: Callable[[], object] | None = None
    was_sent = has_ended = False
    result: Members | None = None
    error: RoostError | None = None
    _questions = 0
    _asked_at = 0.0

    def __init__(
        self,
        caller: Caller,
        request_id: Hashable,
        method: str,
        name: str,
        params: dict[str, Any],
        meta: dict[str, Any],
    ) -> None:
        self.caller = caller
        self.id = request_id
        self.method = method
        self.name = name
        self.params = params
        self.meta = meta
        self.on_end: list[Step] = []

    @property
    def status(self) -> CallStatus:
        if self.result is not None:
            return "error" if self.result.get("isError") == wire.TRUE else "ok"
        return _STATUSES.get(self.error.code if self.error else 0, "failed")

    def step(self, step: Step) -> None:
        """Takes the next step. Whatever it raises fails the call."""
        try:
            if not self.has_ended:
                step(self)
        except Exception as error:
            self.fail(error)

    def after(self, work: Coroutine[Any, Any, object], step: Step) -> None:
        """Takes the next step once `work` is done. The call owns that work, and ends it with it."""

        def resume(task: asyncio.Task[object]) -> None:
            if task.cancelled():
                self.cancel()
            elif error := task.exception():
                self.fail(error)
            else:
                self.step(step)

        task = asyncio.create_task(work)
        task.add_done_callback(resume)
        self.withdraw = task.cancel

    def succeed(self, result: Members) -> None:
        if not self.has_ended:
            self.result = result
            self._end()

    def fail(self, error: BaseException) -> None:
        if not self.has_ended:
            self.error = refusals.for_error(self.method, error)
            if self.withdraw:
                self.withdraw()
            self._end()

    def cancel(self) -> None:
        self.fail(refusals.CANCELLED)

    def seconds_left(self, now: float) -> float:
        return self.due - (self._asked_at if self._questions else now)

    @contextlib.contextmanager
    def waiting_for_caller(self) -> Iterator[None]:
        """Stops the call's clock: a person may take long to answer."""
        if not self._questions:
            self._asked_at = time.monotonic()
        self._questions += 1
        try:
            yield
        finally:
            self._questions -= 1
            if not self._questions:
                self.due += time.monotonic() - self._asked_at

    def _end(self) -> None:
        self.has_ended = True
        self.withdraw = None
        while self.on_end:
            try:
                self.on_end.pop()(self)
            except Exception:  # The other steps free what the call holds, and the caller waits.
                log.exception("a call's last step failed", method=self.method)
        self.caller.finish(self)


_STATUSES: dict[int, CallStatus] = {Code.TIMEOUT: "timeout", Code.CANCELLED: "cancelled"}
