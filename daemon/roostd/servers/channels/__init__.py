"""What moves messages to and from a server: pipes or HTTP."""

import asyncio
import importlib

from roostd.config.launch import Launch
from roostd.host.heritage import Heritage
from roostd.host.spawner import Spawner
from roostd.servers.channels.base import ServerChannel
from roostd.servers.channels.stdio import StdioChannel
from roostd.servers.output import Output
lazy from roostd.servers.auth.commands import complete
lazy from roostd.servers.channels.http import HttpChannel


async def connect(
    launch: Launch, output: Output, spawner: Spawner, heritage: Heritage
) -> ServerChannel:
    """The channel that a launch calls for. It is opened once it has its peer."""
    if not launch.url:
        return StdioChannel(launch, output, spawner, heritage)
    # aiohttp takes 100 ms to import, which other clients should not have to sit through.
    await asyncio.to_thread(importlib.import_module, "roostd.servers.channels.http")
    return HttpChannel(launch, output, lambda written: complete(written, spawner, heritage))
