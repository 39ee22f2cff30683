"""What the params of all methods have in common."""

from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct

Seconds = Annotated[float, Meta(gt=0, le=1e9)]


class Done(Struct):
    """An empty result."""


class Params(Struct, kw_only=True):
    method: ClassVar[str]
    result: ClassVar[Any] = Done


class InSession(Params, kw_only=True):
    """`session_id` may be left out on a connection that has exactly one session."""

    session_id: str | None = None


class AboutServer(InSession, kw_only=True):
    name: str
