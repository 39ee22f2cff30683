"""Roost's Python client.

    with roost.Client() as client, client.session(warm_up="wait") as session:
        print(session.call("mcp__time__get_current_time", {"timezone": "UTC"}))

`AsyncClient` is the same on asyncio. Names load on first use, because the CLI lives in this
package and must not pay for asyncio or msgspec.
"""

from roost_protocol import __version__
from roost_protocol.errors import Code, RoostError
lazy from roost.async_client import AsyncClient, AsyncSession, AsyncTurn
lazy from roost.client import Client, Session, Turn
lazy from roost_protocol.events import Event
lazy from roost_protocol.records import Prompt, Resource, Tool

__all__ = [
    "AsyncClient",
    "AsyncSession",
    "AsyncTurn",
    "Client",
    "Code",
    "Event",
    "Prompt",
    "Resource",
    "RoostError",
    "Session",
    "Tool",
    "Turn",
    "__version__",
]
