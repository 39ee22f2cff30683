"""A server through all its runs. It takes calls, and starts again for one if it has died.

Its states and the ways between them are in states.py.
"""

import asyncio
import contextlib
import itertools
import math
import time
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Protocol

from roost_protocol import limits
from roost_protocol.errors import Code, RoostError
from roostd import log
from roostd.config.launch import Launch
from roostd.host import install, memory
from roostd.host.heritage import Heritage
from roostd.host.spawner import Child, Spawner
from roostd.mcp import kinds
from roostd.mcp.call import Call, Step
from roostd.mcp.catalog import Catalog, Introduction
from roostd.mcp.eras import Hello
from roostd.rpc.errors import NoReply, Refused
from roostd.servers import channels, failures, states
from roostd.servers.audience import Audience, User
from roostd.servers.backoff import Backoff
from roostd.servers.client import McpClient
from roostd.servers.delivery import Delivery
from roostd.servers.handshake import DiedOnProbe
from roostd.servers.output import Output
from roostd.servers.queueing import Lobby
from roostd.servers.relisting import Relister
from roostd.servers.run import Run
from roostd.servers.states import State, Trigger
from roostd.servers.tally import Tally
from roostd.tasks import Tasks

_LONGEST_BACKOFF_WAIT = 2  # A caller is told of a longer one, and not kept waiting.
_STUCK_SECONDS = 3

_next_number = itertools.count(1).__next__


class Keeper(Protocol):
    """What a server needs of the pool."""

    spawner: Spawner

    def server_changed(self, server: Server) -> None: ...

    def run_began(self, server: Server) -> None: ...

    async def clear_way(self, server: Server) -> None:
        """Waits for the processes that this one replaces, which may hold its lock or port."""

    async def make_room(self, server: Server) -> bool:
        """Stops the unused copies of a server that failed to start. True if there were any."""

    def advice_on_rivals(self, server: Server) -> str: ...


class Server:
    """One copy of an entry's server. `audience` has the sessions that use it."""

    def __init__(
        self,
        launch: Launch,
        hello: Hello,
        heritage: Heritage,
        audience: Audience,
        output: Output,
        keeper: Keeper,
    ) -> None:
        self.id = f"c{_next_number()}"
        self.name = launch.entry.name
        self.launch = launch
        self.hello = hello
        self.audience = audience
        self.output = output
        self.state = State.IDLE
        self.error: str | None = None
        self.needs_login = False
        self.catalog: Catalog | None = None
        self.introduction: Introduction | None = None
        # The URIs that its results have linked to, newest last.
        self.links: dict[str, None] = {}
        self.fingerprint: Hashable = None
        self.run: Run | None = None
        self.backoff = Backoff()
        self.runs = 0
        self.tally = Tally()
        self.connected_at = self.last_call = 0.0
        self.is_silent = False  # It has not answered the check that follows a timeout.
        self._heritage = heritage
        self._keeper = keeper
        self._client: McpClient | None = None  # Only while it takes calls.
        self._life: asyncio.Task[None] | None = None
        self._lobby = Lobby()
        self._lives = Tasks(self.name)
        self._changed = asyncio.Event()
        self._on_idle: Callable[[], None] | None = None

    @property
    def is_running(self) -> bool:
        return self._life is not None

    @property
    def is_stopping(self) -> bool:
        return len(self._lives) > self.is_running

    @property
    def has_failed_to_start(self) -> bool:
        return self.catalog is None and self.state in (State.FAILED, State.BACKING_OFF)

    @property
    def child(self) -> Child | None:
        return self.run.channel.child if self.run else None

    def relister(self, kind: kinds.Kind) -> Relister | None:
        return self.run.relisters[kind] if self.run and self._client else None

    def send(self, call: Call, user: User, queue: Callable[[Call, Step], None] | None) -> None:
        self.audience.calls[call] = user
        call.on_end.append(self._end_call)
        if queue:
            queue(call, self._deliver)
        else:
            self._deliver(call)

    def _deliver(self, call: Call) -> None:
        client = self._client
        is_held = self._lobby.calls or self.audience.roots.are_settling
        if is_held or client is None or not client.channel.is_usable:
            self._lobby.wait(call, lambda: self._get_ready(call.is_verbatim), self._deliver)
        elif call.method == kinds.SUBSCRIBE and self.run:
            self.run.subscriptions.subscribe(call, self.audience.calls[call])
        elif call.method == kinds.UNSUBSCRIBE and self.run:
            self.run.subscriptions.unsubscribe(call, self.audience.calls[call])
        else:
            Delivery(client, call).send(call)

    def _end_call(self, call: Call) -> None:
        user = self.audience.calls.pop(call)
        self.last_call = call.ended
        if call.was_sent and call.method in kinds.ACTIONS:
            self.tally.count(call.status)
        if call.error:
            self._note_failure(call.error, user)
        if self._on_idle and not self.audience.calls:
            on_idle, self._on_idle = self._on_idle, None
            on_idle()

    def _note_failure(self, error: RoostError, user: User) -> None:
        if error.code in (Code.TIMEOUT, Code.CANCELLED):
            self.audience.note_cancelled(user)
        if error.code == Code.TIMEOUT and self._client and not self.is_silent:
            self.is_silent = True
            self._client.tasks.start(self._check_for_life(self._client))
        if error.data == failures.NEEDS_LOGIN:
            self.needs_login = True

    def tell(self, method: str, params: object) -> None:
        """Passes a client's notification on, if there is a run to hear it."""
        if self._client:
            self._client.notify(method, params)

    def dismiss(self, user: User) -> None:
        self.audience.leave(user)
        for uri in list(self.audience.subscribers):
            if self._client and self.run:
                self.run.subscriptions.drop(user, uri)
            else:
                self.audience.unsubscribe(user, uri)

    def note_links(self, uris: list[str]) -> None:
        self.links.update(dict.fromkeys(uris))
        if len(self.links) > limits.LINKS_PER_SERVER:
            self.links = dict.fromkeys(list(self.links)[-limits.LINKS_PER_SERVER // 2 :])

    def set_log_level(self, level: str) -> None:
        if self._client:
            self._client.set_log_level(level)

    def note_login(self) -> None:
        """A live channel picks up a new token by itself."""
        self.needs_login = False
        if self.error:
            self.restart()

    def adopt(self, launch: Launch) -> None:
        """Takes the timeouts and lifecycle of a later launch of the same server."""
        self.launch = launch

    def when_idle(self, callback: Callable[[], None]) -> None:
        self._on_idle = callback

    def start(self) -> None:
        """Does nothing if it runs already, or must still back off for long."""
        pause = self.backoff.seconds_left()
        if states.allows(self.state, Trigger.START) and pause <= _LONGEST_BACKOFF_WAIT:
            self.fingerprint = self.launch.fingerprint()
            self._life = self._begin(self._live(pause))
            self._fire(Trigger.START)

    def stop(self, *, for_good: bool = False) -> None:
        if self._life:
            self._life.cancel()
        self._leave_run(Trigger.RETIRE if for_good else Trigger.STOP)

    def restart(self) -> None:
        self.stop()
        self.backoff = Backoff()
        self.start()

    async def settled(self) -> None:
        """Waits until it is no longer connecting."""
        while self.state is State.CONNECTING:
            await self._changed.wait()

    async def _get_ready(self, is_patient: bool) -> None:
        """Starts it if need be. Raises RoostError if it fails, or is late for the impatient."""
        while self._client and not self._client.channel.is_usable:  # Its run is about to end.
            await self._changed.wait()
        self.start()
        while self.state is State.CONNECTING or (is_patient and self.state is State.LATE):
            await self._changed.wait()
        if self._client is None:
            raise self.unavailable()
        await self.audience.roots.settled()

    async def wait_gone(self) -> None:
        """Waits for the processes that have been told to stop."""
        while ending := self._lives.running() - {self._life}:
            await asyncio.wait(ending)

    def unavailable(self) -> RoostError:
        pause = 0 if self.is_running else math.ceil(self.backoff.seconds_left())
        error = self.error or "it was stopped."
        if pause > 1:
            error += failures.keeps_failing(self.launch, pause)
        return failures.unavailable(self.name, error, needs_login=self.needs_login)

    def _begin(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._lives.start(work)
        task.add_done_callback(self._note_gone)
        return task

    async def _live(self, pause: float) -> None:
        """One start, and the run that follows. A start that fails may be tried once more."""
        await self.wait_gone()  # The old process may hold a port or a lock that this one needs.
        await self._keeper.clear_way(self)
        if pause:
            await asyncio.sleep(pause)
        may_probe = may_evict = True
        while True:
            async with contextlib.AsyncExitStack() as stack:
                try:
                    run = await self._new_run(stack)
                    self.introduction = await run.open(self._note_late, may_probe=may_probe)
                    self._keeper.server_changed(self)
                    await run.list_tools(self._note_late)
                    return self._fail(await run.serve(self._note_connected))
                except DiedOnProbe:
                    may_probe = False
                except (Refused, NoReply) as error:
                    if self.child is None or self.state is State.LATE:  # No lock explains these.
                        return self._fail(error)
                    if not (may_evict and await self._keeper.make_room(self)):
                        return self._fail(error, self._keeper.advice_on_rivals(self))
                    may_evict = False
                except Exception as error:
                    if install.has_changed():
                        return self._fail(NoReply(install.REMEDY.rstrip("."), passing=False))
                    log.error("run failed", error, server=self.name)
                    reason = f"Roost failed with {type(error).__name__}; see the daemon's log"
                    return self._fail(NoReply(reason, passing=False))

    async def _new_run(self, stack: contextlib.AsyncExitStack) -> Run:
        spawner = self._keeper.spawner
        channel = await channels.connect(self.launch, self.output, spawner, self._heritage)
        stack.push_async_callback(lambda: asyncio.shield(self._begin(channel.close())))
        self.runs += 1
        self.audience.roots.begin_run()
        self.output.begin_run()
        client = McpClient(channel, self.hello, self.audience)
        self.run = Run(client, self.catalog, lambda: self.launch, self._set_catalog)
        self._keeper.run_began(self)
        return self.run

    async def _check_for_life(self, client: McpClient) -> None:
        """A server that is only busy looks the same as one that hangs, so neither is killed."""

        def note_stuck() -> None:
            if self._client is client:  # Else that run is over, and only its process lingers.
                self._note_late(failures.stuck(self.launch))

        timer = client.channel.loop.call_later(_STUCK_SECONDS, note_stuck)
        try:
            with contextlib.suppress(Refused, NoReply):
                await client.query(client.era.probe, {})
        finally:
            timer.cancel()
        if self._client is client:
            self.is_silent = False
            if self.state is State.STUCK:
                self._fire(Trigger.ANSWER)

    def _note_late(self, reason: str) -> None:
        if states.allows(self.state, Trigger.MISS_DEADLINE):  # Else it was stopped in this turn.
            self._fire(Trigger.MISS_DEADLINE, reason)

    def _note_connected(self) -> None:
        assert self.run
        self._client = self.run.client
        self.connected_at = self.last_call = time.monotonic()
        self._fire(Trigger.ANSWER)

    def _note_gone(self, _life: object) -> None:
        memory.tidy_soon()
        self._keeper.server_changed(self)

    def _set_catalog(self, catalog: Catalog) -> None:
        if catalog is not self.catalog:
            self.catalog = catalog
            self._keeper.server_changed(self)

    def _fail(self, error: Refused | NoReply, advice: str = "") -> None:
        if self._life is not asyncio.current_task():
            return
        if isinstance(error, Refused):
            said = self.launch.scrub_output(str(error))
            error = NoReply(f"it refused to start: {said}", passing=False)
        trigger = Trigger.FAIL_FOR_NOW if error.passing else Trigger.FAIL
        self._leave_run(trigger, f"{error}{advice}", needs_login=error.needs_login)

    def _leave_run(self, trigger: Trigger, reason: str = "", *, needs_login: bool = False) -> None:
        if self._client:
            self.backoff.note_uptime(time.monotonic() - self.connected_at)
        if reason:
            self.backoff.note_failure()
        self._life = self._client = self.run = None
        self.introduction = self.catalog.introduction if self.catalog else None
        self.is_silent, self.needs_login = False, needs_login
        self._fire(trigger, reason)

    def _fire(self, trigger: Trigger, reason: str = "") -> None:
        """The only place where the state changes."""
        before = (states.PUBLIC[self.state], self.error)
        self.state = states.after(self.state, trigger)
        self.error = failures.sentence(self.launch, reason) if reason else None
        public = states.PUBLIC[self.state]
        if (public, self.error) != before:
            details = {"error": self.launch.echoes.for_others(self.error)} if self.error else {}
            (log.warning if self.error else log.info)(public, server=self.name, **details)
        self._changed.set()
        self._changed.clear()
        self._keeper.server_changed(self)
