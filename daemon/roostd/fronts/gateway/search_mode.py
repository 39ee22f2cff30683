"""The two tools that `roost mcp --search` offers in place of all the others."""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from roost_protocol.codec import EMPTY_OBJECT, Members
from roost_protocol.errors import Code, RoostError
from roostd.fronts.gateway.shapes import adapt_tool, notes, text_result
from roostd.sessions.session import Session

T = TypeVar("T")

SEARCH = "search_tools"
CALL = "call_tool"

# The rest of a tool is for the agent's program, which never sees what a search finds.
_FOR_THE_MODEL = ("name", "description", "inputSchema", "annotations")


class _Search(Struct):
    query: str
    limit: Annotated[int, Meta(ge=1, le=50)] = 5


class _Call(Struct, forbid_unknown_fields=True):
    """Or a tool's arguments, put beside its name by mistake, would be dropped in silence."""

    name: str
    arguments: Raw = EMPTY_OBJECT


def guide(session: Session) -> str:
    names = ", ".join(name for name, member in session.members.items() if member.lease)
    return f"Find the tools of these servers with {SEARCH}, then run one with {CALL}: {names}."


def listing(session: Session) -> list[dict[str, Any]]:
    search = {
        "query": {"type": "string", "description": "Keywords for what you want to do"},
        "limit": {"type": "integer", "minimum": 1, "maximum": 50, "default": 5},
    }
    call = {
        "name": {"type": "string", "description": f"A name that {SEARCH} returned"},
        "arguments": {"type": "object", "additionalProperties": True},
    }
    return [
        {
            "name": SEARCH,
            "description": f"Returns tools with their schemas, best first. {guide(session)}",
            "inputSchema": {"type": "object", "properties": search, "required": ["query"]},
            "annotations": {"readOnlyHint": True},
        },
        {
            "name": CALL,
            "description": f"Runs a tool found with {SEARCH}. Arguments follow its inputSchema.",
            "inputSchema": {"type": "object", "properties": call, "required": ["name"]},
        },
    ]


async def run_search(session: Session, arguments: Raw) -> Members:
    from roostd.sessions.search import search

    wanted = _arguments(arguments, _Search)
    await session.announcer.warm.wait()
    found = await search(await session.current_tools(), wanted.query, wanted.limit)
    whole = (adapt_tool(route, is_modern=True) for route in found)
    answer: dict[str, object] = {
        "tools": [{key: tool[key] for key in _FOR_THE_MODEL if key in tool} for tool in whole]
    }
    if missing := notes(session):
        answer["notes"] = missing
    return text_result(msgspec.json.encode(answer).decode())


def unwrap_call(arguments: Raw) -> tuple[str, Raw]:
    call = _arguments(arguments, _Call)
    return call.name, call.arguments


def _arguments(raw: Raw, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(raw, type=kind, strict=False)
    except msgspec.DecodeError as error:
        raise RoostError(Code.INVALID_PARAMS, f"Invalid arguments: {error}.") from None
