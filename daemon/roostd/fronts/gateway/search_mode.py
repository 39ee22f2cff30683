"""The three tools that `roost mcp --search` offers in place of all the others."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from roost_protocol.codec import EMPTY_OBJECT, Members
from roost_protocol.errors import Code, RoostError
from roostd.calls import lookup
from roostd.fronts.gateway import notes
from roostd.fronts.gateway.listings import adapt_tool
from roostd.fronts.gateway.results import text_result
from roostd.mcp import eras, kinds, wire
from roostd.mcp.call import Call
from roostd.sessions.session import Session
lazy from roostd.sessions.search import search

SEARCH = "search_tools"
CALL = "call_tool"
CALL_READ_ONLY = "call_read_only_tool"
NAMES = (SEARCH, CALL, CALL_READ_ONLY)

# The rest of a tool is for the agent's program, which never sees what a search finds.
_FOR_THE_MODEL = ("name", "description", "inputSchema", "annotations")


class _Search(Struct):
    query: str
    limit: Annotated[int, Meta(ge=1, le=50)] = 5


class _Call(Struct, forbid_unknown_fields=True):
    """What `call_tool` takes. A tool's argument that was put beside its name is refused."""

    name: str
    arguments: Raw = EMPTY_OBJECT


def guide(session: Session) -> str:
    names = ", ".join(name for name, lease in session.leases.items() if lease.lender)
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
        {
            "name": CALL_READ_ONLY,
            "description": f"Like {CALL}, for a tool with readOnlyHint. Prefer it for those.",
            "inputSchema": {"type": "object", "properties": call, "required": ["name"]},
            "annotations": {"readOnlyHint": True},
        },
    ]


async def run_search(session: Session, arguments: Raw) -> Members:
    wanted = _arguments(arguments, _Search)
    found = await search(await session.current(kinds.TOOLS), wanted.query, wanted.limit)
    whole = (
        adapt_tool(route.item.fields, eras.MODERN, has_tasks=False) | {"name": route.name}
        for route in found
    )
    answer: dict[str, object] = {
        "tools": [{key: tool[key] for key in _FOR_THE_MODEL if key in tool} for tool in whole]
    }
    if missing := notes.current(session):
        answer["notes"] = missing
    return text_result(msgspec.json.encode(answer).decode())


async def unwrap(session: Session, call: Call) -> None:
    """Turns a call of `call_tool` into a call of the tool that it names."""
    inner = _arguments(call.params["arguments"], _Call)
    if not wire.is_object(inner.arguments) and inner.arguments != wire.NULL:
        raise RoostError(Code.INVALID_PARAMS, "`arguments` must be a JSON object.")
    route = await lookup.find_route(session, kinds.TOOLS, inner.name)
    hints = wire.members(route.item.fields.get("annotations"))
    if not route.is_for_model:
        raise RoostError(Code.DENIED, f"Tool '{inner.name}' is only for its server's app.")
    # An agent runs this one unasked, so it must refuse all that would have needed approval.
    if call.name == CALL_READ_ONLY and hints.get("readOnlyHint") != wire.TRUE:
        raise RoostError(Code.DENIED, f"Tool '{inner.name}' is not read-only. Run it with {CALL}.")
    arguments = EMPTY_OBJECT if inner.arguments == wire.NULL else inner.arguments
    call.name = inner.name
    call.params |= {"name": inner.name, "arguments": arguments}


def _arguments[T](raw: Raw, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(raw, type=kind, strict=False)
    except msgspec.DecodeError as error:
        raise RoostError(Code.INVALID_PARAMS, f"Invalid arguments: {error}.") from None
