"""Roost's Python client.

    with roost.Client() as client, client.session(warm_up="wait") as session:
        print(session.call("mcp__time__get_current_time", {"timezone": "UTC"}))

`AsyncClient` is the same on asyncio. Names load on first use, because the CLI lives in this
package and must not pay for asyncio or msgspec.
"""

from roost_protocol import __version__
from roost_protocol.errors import Code, RoostError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from roost.async_client import AsyncClient, AsyncSession, AsyncTurn
    from roost.client import Client, Session, Turn

__all__ = [
    "AsyncClient",
    "AsyncSession",
    "AsyncTurn",
    "Client",
    "Code",
    "RoostError",
    "Session",
    "Turn",
    "__version__",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'roost' has no attribute {name!r}")
    from importlib import import_module

    module = "roost.async_client" if name.startswith("Async") else "roost.client"
    return getattr(import_module(module), name)
