"""One shared server, through all its runs.

idle -> connecting -> connected -> failed (it died; the next call starts it)
             \\-> failed (retried with backoff while wanted; or it still joins late)
any state -> idle, when it is stopped
"""

import asyncio
import importlib
import math
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog
from msgspec import Raw

from roost_protocol.codec import Members
from roost_protocol.errors import RoostError
from roost_protocol.records import ServerState
from roostd.config.launch import Launch
from roostd.host import memory
from roostd.host.spawner import Child, Spawner
from roostd.mcp.catalog import Catalog, Tool
from roostd.servers import cache, failures
from roostd.servers.backoff import Backoff
from roostd.servers.channels.stdio import StdioTransport
from roostd.servers.channels.transport import OnProgress, Refused, Transport, TransportError
from roostd.servers.client import McpClient
from roostd.servers.output import Output
from roostd.servers.relisting import Relister

log = structlog.get_logger()

T = TypeVar("T")

STARTUP_SECONDS = 15
LATE_JOIN_SECONDS = 120
_LONGEST_BACKOFF_WAIT = 2  # A caller is told of a longer one, and not kept waiting.


class Server:
    def __init__(self, launch: Launch, spawner: Spawner, on_change: Callable[[], None]) -> None:
        self.name = launch.entry.name
        self.launch = launch
        self.state: ServerState = "idle"
        self.error: str | None = None
        self.catalog: Catalog | None = None
        self.client: McpClient | None = None
        self.relister: Relister | None = None
        self.output = Output(launch)
        self.backoff = Backoff()
        self.wants_retry = False
        self.runs = 0
        self.connected_at = 0.0
        self.calls = 0
        self.last_call = 0.0
        self.on_last_call: Callable[[], None] | None = None
        self.is_retired = False
        self._spawner = spawner
        self._on_change = on_change
        self._transport: Transport | None = None
        self._run: asyncio.Task[None] | None = None
        self._unfinished_runs: set[asyncio.Task[None]] = set()
        self._settled = asyncio.Event()
        self._settled.set()

    @property
    def child(self) -> Child | None:
        return self._transport.child if isinstance(self._transport, StdioTransport) else None

    @property
    def is_running(self) -> bool:
        return self._run is not None

    @property
    def is_stopping(self) -> bool:
        return bool(self._unfinished_runs - {self._run})

    def start(self) -> None:
        """Does nothing if it runs already, or must still back off for long."""
        pause = self.backoff.seconds_left()
        if self._run is None and not self.is_retired and pause <= _LONGEST_BACKOFF_WAIT:
            self._run = asyncio.create_task(self._live(pause, set(self._unfinished_runs)))
            self._unfinished_runs.add(self._run)
            self._run.add_done_callback(self._forget_run)
            self._change("connecting")

    def stop(self) -> None:
        """Never from within a run, which would then be cancelled in its clean-up."""
        if self._run:
            self._run.cancel()
        self._note_uptime()
        self._leave_run("idle")

    async def restart(self) -> None:
        self.stop()
        self.backoff = Backoff()
        self.start()
        await self.settled()

    async def settled(self) -> None:
        """Waits until it is no longer connecting."""
        while self.state == "connecting":
            await self._settled.wait()

    async def wait_gone(self) -> None:
        if self._unfinished_runs:
            await asyncio.wait(self._unfinished_runs)

    async def call(self, tool: Tool, arguments: Raw, on_progress: OnProgress) -> Members:
        self.calls += 1
        try:
            client = self.client
            if client is None or not client.transport.is_usable:
                client = await self._reconnect()
            return await client.call(tool, arguments, on_progress)
        except (Refused, TransportError) as error:
            raise failures.call_error(self.launch, error) from None
        finally:
            self.calls -= 1
            self.last_call = time.monotonic()
            if self.on_last_call and not self.calls:
                self.on_last_call()

    def unavailable(self) -> RoostError:
        pause = 0 if self.is_running else math.ceil(self.backoff.seconds_left())
        return failures.unavailable(self.name, self.error or "it was stopped.", pause)

    async def _reconnect(self) -> McpClient:
        if dying := self.client:
            await asyncio.wait([dying.transport.lost])
            while self.client is dying:  # Its run learns of the loss in the same loop turns.
                await asyncio.sleep(0)
        self.start()
        await self.settled()
        if self.client is None:
            raise self.unavailable()
        return self.client

    async def _live(self, pause: float, earlier_runs: set[asyncio.Task[None]]) -> None:
        """One run. It is cancelled at most once, so its clean-up always completes."""
        if earlier_runs:  # The old process may hold a port or a lock that the new one needs.
            await asyncio.wait(earlier_runs)
            earlier_runs.clear()  # Or each run would keep all those before it in memory.
        if pause:
            await asyncio.sleep(pause)
        transport = None
        try:
            transport = self._transport = await self._new_transport()
            self.runs += 1
            self.output.begin_run()
            client = McpClient(transport)
            await transport.open()  # Waiting for its turn to be spawned is not the server's time.
            await self._step(client, client.connect(), "initialize")
            listing = client.list_tools(self.catalog)
            self._set_catalog(await self._step(client, listing, "list its tools"))
            # An outage of the network passes, and no call may come to find that out.
            self._fail(await self._serve(client), wants_retry=transport.is_http)
        except Refused as refusal:
            self._fail(f"it refused to start: {refusal}")
        except TransportError as error:
            self._fail(str(error), wants_retry=error.passing)
        except Exception as error:
            log.exception("run failed", server=self.name)
            self._fail(f"Roost failed with {type(error).__name__}; see the daemon's log")
        finally:
            if transport:
                await transport.close()

    def _forget_run(self, run: asyncio.Task[None]) -> None:
        self._unfinished_runs.discard(run)
        memory.tidy_soon()
        if self.state == "idle":
            self._on_change()

    async def _new_transport(self) -> Transport:
        if not self.launch.url:
            return StdioTransport(self.launch, self.output, self._spawner)
        # aiohttp takes 100 ms to import, which other clients should not have to sit through.
        await asyncio.to_thread(importlib.import_module, "roostd.servers.channels.http")
        from roostd.servers.channels.http import HttpTransport

        return HttpTransport(self.launch, self.output)

    @property
    def _startup_seconds(self) -> float:
        return self.launch.entry.keys.startup_timeout_seconds or STARTUP_SECONDS

    async def _step(self, client: McpClient, work: Awaitable[T], what: str) -> T:
        """Past its deadline the server is reported as failed, but may still join for a while."""
        seconds = self._startup_seconds
        late = f"it timed out: it did not {what} within {seconds:g} s"
        run = self._run

        def report_late() -> None:
            remedy = 'It may still join; if it is just slow, raise "startup_timeout_seconds"'
            if self._run is run:  # Else it was stopped in this very loop turn.
                self._change("failed", f"{late}. {remedy}{client.advice}{self.output.last_words()}")

        timer = asyncio.get_running_loop().call_later(seconds, report_late)
        try:
            async with asyncio.timeout(seconds + LATE_JOIN_SECONDS):
                return await work
        except TimeoutError:
            raise TransportError(late + self.output.last_words()) from None
        finally:
            timer.cancel()

    async def _serve(self, client: McpClient) -> str:
        """Returns why the connection ended."""
        assert self.catalog
        self.client = client
        self.relister = Relister(client, self.catalog, self._set_catalog)
        self.connected_at = self.last_call = time.monotonic()
        self._change("connected")
        helpers = [
            asyncio.create_task(self.relister.run(self._startup_seconds)),
            asyncio.create_task(client.stay_subscribed()),
        ]
        try:
            return await asyncio.shield(client.transport.lost)
        finally:
            for helper in helpers:
                helper.cancel()

    def _set_catalog(self, catalog: Catalog) -> None:
        if catalog is not self.catalog:
            self.catalog = catalog
            if self.launch.entry.keys.lifecycle == "lazy":
                cache.store(self.launch, catalog)
            self._on_change()

    def _fail(self, reason: str, *, wants_retry: bool = False) -> None:
        if self._run is asyncio.current_task():
            self._note_uptime()
            self.backoff.note_failure()
            self._leave_run("failed", reason, wants_retry)

    def _note_uptime(self) -> None:
        if self.client:
            self.backoff.note_uptime(time.monotonic() - self.connected_at)

    def _leave_run(
        self, state: ServerState, reason: str | None = None, wants_retry: bool = False
    ) -> None:
        self._run = self.client = self.relister = self._transport = None
        self.wants_retry = wants_retry
        self._change(state, reason)

    def _change(self, state: ServerState, reason: str | None = None) -> None:
        """The only place where the state changes."""
        error = reason and failures.sentence(self.launch, reason)
        if (state, error) != (self.state, self.error):
            details = {"error": error} if error else {}
            (log.warning if error else log.info)(state, server=self.name, **details)
        self.state, self.error = state, error
        if state == "connecting":
            self._settled.clear()
        else:
            self._settled.set()
        self._on_change()
