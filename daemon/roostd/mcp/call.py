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

from msgspec import Struct, field

from roost_protocol.codec import Members
from roost_protocol.errors import Code, RoostError
from roost_protocol.events import CallStatus
from roostd import log
from roostd.mcp import eras, wire
from roostd.rpc import refusals

Step = Callable[["Call"], None]

# Roost's own question to a caller. Its params are `tool`, `arguments` and `reason`.
APPROVE = "roost/approve"


class Caller(Protocol):
    """A session's client, as calls and servers see it. Each front has one."""

    def finish(self, call: Call) -> None:
        """Gives the client the call's result or error."""

    def hear(self, server: str, method: str, params: Members, call: Call | None) -> None:
        """Passes on a server's notification, which `call` caused if that is known."""

    async def consult(
        self, server: str, method: str, params: dict[str, Any], call: Call | None
    ) -> Members:
        """Puts a request to the client. Raises RoostError if it cannot or will not answer."""


class Call(Struct, eq=False):
    """One request of a caller, with where it goes and how it ended.

    `params` and `meta` hold the caller's own bytes; only names, tokens and era keys change.
    """

    caller: Caller
    id: Hashable
    method: str
    name: str
    params: dict[str, Any]
    meta: dict[str, Any]

    # What the caller may choose.
    hello: eras.Hello = eras.Hello()
    log_level: str | None = None
    era: eras.Era = eras.LEGACY
    turn_id: str | None = None
    seconds: float | None = None
    is_verbatim: bool = False  # The caller speaks to one server as if Roost were not there.
    takes_rounds: bool = False  # The caller answers `input_required` itself.

    # Filled in on the way. `key` is the server's own name or URI for what `name` means.
    server: str = ""
    key: str = ""
    number: int = 0
    source: Hashable = None  # The file of the entry that it was resolved to.
    started: float = 0.0
    due: float = math.inf
    was_sent: bool = False
    # It also gets the update's message as other clients may see it.
    on_progress: Callable[[Call, Members, str | None], None] | None = None
    withdraw: Callable[[], object] | None = None
    on_end: list[Step] = field(default_factory=list)
    on_finished: Step | None = None  # For what the caller need not wait for.

    has_ended: bool = False
    ended: float = 0.0
    status: CallStatus = "ok"
    result: Members | None = None
    error: RoostError | None = None
    _questions: int = 0
    _asked_at: float = 0.0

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
            if result.get("isError") == wire.TRUE:
                self.status = "error"
            self._end()

    def fail(self, error: BaseException) -> None:
        if not self.has_ended:
            self.error = refusals.for_error(self.method, error)
            self.status = _STATUSES.get(self.error.code, "failed")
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
        self.ended = time.monotonic()
        self.withdraw = None
        while self.on_end:
            try:
                self.on_end.pop()(self)
            except Exception as error:  # The other steps still free what the call holds.
                log.error("a call's last step failed", error, method=self.method)
        try:
            self.caller.finish(self)
        finally:
            if self.on_finished:
                self.on_finished(self)


_STATUSES: dict[int, CallStatus] = {Code.TIMEOUT: "timeout", Code.CANCELLED: "cancelled"}
