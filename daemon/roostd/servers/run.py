"""One run of a server: from opening its channel to the end of its connection."""

import asyncio
from collections.abc import Awaitable, Callable

from roostd.config.launch import Launch
from roostd.mcp import kinds
from roostd.mcp.catalog import Catalog, Introduction, Listing
from roostd.rpc.errors import NoReply
from roostd.servers.client import McpClient
from roostd.servers.handshake import shake_hands
from roostd.servers.relisting import Relister
from roostd.servers.subscriptions import Subscriptions

STARTUP_SECONDS = 15
LATE_JOIN_SECONDS = 120


class Run:
    """`catalog` starts as the last run's, so that a list which has not changed is no news."""

    subscriptions: Subscriptions

    def __init__(
        self,
        client: McpClient,
        catalog: Catalog | None,
        launch: Callable[[], Launch],
        on_catalog: Callable[[Catalog], None],
    ) -> None:
        self.client = client
        self.channel = client.channel
        self.relisters = {kind: Relister(client, kind, self._take) for kind in kinds.KINDS}
        self._catalog = catalog
        self._launch = launch
        self._on_catalog = on_catalog

    async def open(self, on_late: Callable[[str], None], *, may_probe: bool) -> Introduction:
        """Starts the server and shakes hands. Raises Refused or NoReply."""
        await self.channel.open()  # Waiting for its turn to be spawned is not the server's time.
        self._launch().prepare_masks()  # While the server is busy starting.
        opening = shake_hands(self.client, self._launch().entry.keys.protocol, may_probe=may_probe)
        introduction = self.client.introduction = await self._step(opening, "initialize", on_late)
        if self._catalog is None or self._catalog.introduction != introduction:
            self._catalog = Catalog(introduction, self._catalog.listings if self._catalog else {})
        return introduction

    async def list_tools(self, on_late: Callable[[str], None]) -> None:
        await self._step(self.relisters[kinds.TOOLS].fetch(), "list its tools", on_late)

    async def serve(self, on_connected: Callable[[], None]) -> NoReply:
        """Returns why the connection ended. A failure of any of its tasks ends the run."""
        try:
            async with asyncio.TaskGroup() as tasks:
                self.subscriptions = Subscriptions(self.client, tasks)
                self.subscriptions.restore()
                tasks.create_task(self.subscriptions.follow_lists(self.relisters))
                for kind, relister in self.relisters.items():
                    tasks.create_task(relister.run(self._startup_seconds))
                    if self._catalog and self._catalog.of(kind):
                        relister.want()
                on_connected()
                await asyncio.shield(self.channel.lost)
                raise _Ended
        except* _Ended:
            pass
        return self.channel.lost.result()

    @property
    def _startup_seconds(self) -> float:
        return self._launch().startup_seconds or STARTUP_SECONDS

    async def _step[T](self, work: Awaitable[T], what: str, on_late: Callable[[str], None]) -> T:
        """Past its deadline the server is reported as late, but may still join for a while."""
        seconds, output = self._startup_seconds, self.channel.output
        late = f"it timed out: it did not {what} within {seconds:g} s"

        def report_late() -> None:
            remedy = 'It may still join; if it is just slow, raise "startup_timeout_seconds"'
            on_late(f"{late}. {remedy}{self.client.advice}{output.last_words()}")

        timer = asyncio.get_running_loop().call_later(seconds, report_late)
        try:
            async with asyncio.timeout(seconds + LATE_JOIN_SECONDS):
                return await work
        except TimeoutError:
            raise NoReply(late + output.last_words()) from None
        finally:
            timer.cancel()

    def _take(self, listing: Listing) -> bool:
        assert self._catalog
        known, self._catalog = self._catalog, self._catalog.with_listing(listing)
        self._on_catalog(self._catalog)
        return self._catalog is not known


class _Ended(Exception):
    """Has a task group cancel its tasks."""
