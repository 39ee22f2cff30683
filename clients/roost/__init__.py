"""Roost's Python client.

    with roost.Client() as client, client.session(warm_up="wait") as session:
        print(session.call("mcp__time__get_current_time", {"timezone": "UTC"}))

`AsyncClient` is the same on asyncio. Names load on first use, because the CLI lives in this
package and must not pay for asyncio or msgspec.
"""

from roost_protocol import __version__
from roost_protocol.errors import Code, RoostError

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

_HOMES = {
    "roost.async_client": ("AsyncClient", "AsyncSession", "AsyncTurn"),
    "roost.client": ("Client", "Session", "Turn"),
    "roost_protocol.events": ("Event",),
    "roost_protocol.records": ("Prompt", "Resource", "Tool"),
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from roost.async_client import AsyncClient, AsyncSession, AsyncTurn
    from roost.client import Client, Session, Turn
    from roost_protocol.events import Event
    from roost_protocol.records import Prompt, Resource, Tool
else:
    # Hidden from type checkers, which would otherwise accept any misspelt name.
    def __getattr__(name: str) -> object:
        from importlib import import_module

        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'roost' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
