"""The method behind `roost mcp --http`."""

from typing import Annotated

from msgspec import Meta, Struct

from roost_protocol.methods.sessions import SessionOptions


class Serving(Struct):
    socket: str


class ServeGateway(SessionOptions, kw_only=True):
    """Serves `gateway.attach` over Streamable HTTP, for as long as this connection lives.

    It listens on the Unix `socket`, at the path `/<token>/mcp`. Notes come as Info events.
    """

    method = "gateway.serve"
    result = Serving
    token: Annotated[str, Meta(pattern="^[A-Za-z0-9_-]{22,128}$")]
    server: str | None = None
    search: bool = False
