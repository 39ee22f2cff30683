"""Keeps a session with the daemon, and gets a new one when the daemon is replaced."""

import asyncio
from collections.abc import Callable, Mapping

from roost.async_client import AsyncClient, AsyncSession
from roost.dial import NotRunning, was_stopped
from roost.exchange import Json, connection_lost
from roost.redial import WATCH_SECONDS
from roost_protocol import paths
from roost_protocol.errors import RoostError
from roost_protocol.events import EVENT_TYPES, Event, Goodbye, Info
lazy from roost.options import SessionOptions

_STOPPED = "The daemon stopped. Roost reattaches when it is back; your next command starts it."


class Link:
    """The TUI's session, across daemons. `on_change` is told whenever `session` comes or goes."""

    def __init__(
        self,
        options: SessionOptions,
        env: Mapping[str, str],
        on_event: Callable[[Event], None],
        on_change: Callable[[], None],
    ) -> None:
        wishes: SessionOptions = {
            "client": "tui",
            "approvals": True,
            "approves_for_agents": True,
            "elicitation": True,
            "events": list(EVENT_TYPES),
        }
        self.options = options | wishes
        self.env = env
        self.session: AsyncSession | None = None
        self._on_event = on_event
        self._on_change = on_change
        self._may_start_daemon = True
        self.failure: RoostError | None = None
        self._attempted = asyncio.Event()

    async def attached(self) -> AsyncSession:
        """The session, for something that the user asked for: worth starting a daemon."""
        if self.session is None:
            self._may_start_daemon = True
            self._attempted.clear()
            await self._attempted.wait()
        if self.session is None:
            raise self.failure or connection_lost()
        return self.session

    async def request(self, method: str, /, **params: object) -> Json:
        return await (await self.attached()).request(method, **params)

    async def run(self) -> None:
        while True:
            starts, self._may_start_daemon = self._may_start_daemon, False
            try:
                async with AsyncClient(env=self.env, start=starts) as client:
                    await self._stay_attached(client)
            except NotRunning:
                pass
            except RoostError as error:
                self._report(error)
            await asyncio.sleep(WATCH_SECONDS)

    async def _stay_attached(self, client: AsyncClient) -> None:
        self.session = await client.session(**self.options)
        self.failure = None
        self._may_start_daemon = False
        self._attempted.set()
        self._on_change()
        has_heard_goodbye = False
        async for event in client.events():
            has_heard_goodbye |= isinstance(event, Goodbye)
            self._on_event(event)
        self.session = None
        # A request that crosses the goodbye breaks the connection before that is read.
        is_on_purpose = has_heard_goodbye or was_stopped(paths.socket_path(self.env))
        self._may_start_daemon = not is_on_purpose  # That would undo `roost daemon stop`.
        self._on_change()
        self._on_event(Info(_STOPPED if is_on_purpose else "Lost the daemon. Reattaching."))

    def _report(self, error: RoostError) -> None:
        """Tells of a failure once: a broken config file fails every attempt until it is mended."""
        if not self.failure or self.failure.message != error.message:
            self._on_event(Info(error.message))
        self.failure = error
        self._attempted.set()
