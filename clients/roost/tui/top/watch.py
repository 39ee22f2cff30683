"""Polls the daemon for the dashboard. Its cost is the same however many calls agents make."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from roost.async_client import AsyncClient
from roost.dial import NotRunning
from roost.exchange import connection_lost, typed
from roost_protocol.errors import RoostError
from roost_protocol.events import Trace
from roost_protocol.methods.history import PastCalls
from roost_protocol.methods.overview import Overview

POLL_SECONDS = 1.0
TREND_POLLS = 15
_PAST_CALLS = 200
_KEPT_MESSAGES = 500
_KEPT_CHARACTERS = 8_000_000


class Watch:
    """It has a connection of its own, so it needs no session, and its trace ends with it."""

    def __init__(self, env: Mapping[str, str], on_change: Callable[[], None]) -> None:
        self.overview: Overview | None = None
        self.past = PastCalls([], 0, [])
        self.problem = ""  # Why there is no overview.
        self.traced: deque[Trace] = deque()
        self._traced_characters = 0
        self._env, self._on_change = env, on_change
        self._client: AsyncClient | None = None
        self._rates: dict[str, deque[float]] = {}
        self._counts: dict[str, int] = {}
        self._counted_at = 0.0

    @property
    def client(self) -> AsyncClient:
        if self._client is None:
            raise connection_lost()
        return self._client

    def rates(self, kind: str = "daemon", id: str = "") -> list[float]:
        """The calls a second of the daemon, a server or a session, at the last polls."""
        return list(self._rates.get(f"{kind} {id}", ()))

    def stop_tracing(self) -> None:
        self.traced.clear()
        self._traced_characters = 0
        if self._client:
            self._client.notify("trace.stop")

    async def run(self) -> None:
        """Never starts a daemon: that would undo `roost daemon stop`."""
        while True:
            try:
                async with AsyncClient(env=self._env, start=False, on_event=self._hear) as client:
                    self._client = client
                    while True:
                        await self._poll(client)
                        await asyncio.sleep(POLL_SECONDS)
            except NotRunning:
                self.problem = "No daemon is running."
            except RoostError as error:
                self.problem = error.message
            self._client, self.overview, self.past, self._counts = (
                None,
                None,
                PastCalls([], 0, []),
                {},
            )
            self._on_change()
            await asyncio.sleep(POLL_SECONDS / 4)

    def _hear(self, event: dict[str, Any]) -> None:
        if event["type"] == "Trace":
            self.traced.append(typed(event, Trace))
            self._traced_characters += len(event["text"])
            while len(self.traced) > _KEPT_MESSAGES or self._traced_characters > _KEPT_CHARACTERS:
                self._traced_characters -= len(self.traced.popleft().text)

    async def _poll(self, client: AsyncClient) -> None:
        try:
            self.past = typed(await client.request("history.list", limit=_PAST_CALLS), PastCalls)
        except RoostError as error:  # The rest works without a history.
            self.past = PastCalls([], 0, [error.message])
        self.overview = typed(await client.request("daemon.overview"), Overview)
        self._measure(self.overview)
        self._on_change()

    def _measure(self, overview: Overview) -> None:
        now = time.monotonic()
        counts = {"daemon ": overview.total_calls}
        counts |= {f"server {each.id}": each.calls for each in overview.servers}
        counts |= {f"session {each.id}": each.calls for each in overview.sessions}
        self._rates = {key: self._rates.get(key) or deque(maxlen=TREND_POLLS) for key in counts}
        for key, count in counts.items() if self._counts else ():
            made = max(count - self._counts.get(key, 0), 0)
            self._rates[key].append(made / (now - self._counted_at))
        self._counts, self._counted_at = counts, now
