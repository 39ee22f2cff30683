"""Tools and results in the shapes that agents accept, and the two tools of `--search`.

Agents' SDKs validate a whole list or result at once, so one odd member would cost them all of it.
"""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from roost_protocol.codec import EMPTY_OBJECT, Members
from roost_protocol.errors import Code, RoostError
from roostd.mcp import wire
from roostd.sessions.session import Session
from roostd.sessions.toolset import Toolset
from roostd.sessions.views import Route, encode_items, join_items

T = TypeVar("T")

SEARCH = "search_tools"
CALL = "call_tool"

_NULL = Raw(b"null")
_NO_CONTENT = Raw(b"[]")
_TYPE_OF_FIELD: dict[str, type] = {"title": str, "annotations": dict, "icons": list, "_meta": dict}


class _Search(Struct):
    query: str
    limit: Annotated[int, Meta(ge=1, le=50)] = 5


class _Call(Struct):
    name: str
    arguments: Raw = EMPTY_OBJECT


def listing(tools: Toolset, is_modern: bool) -> Raw:
    for view in tools.views:
        if is_modern not in view.encodings:
            view.encodings[is_modern] = encode_items(_tool(each, is_modern) for each in view.listed)
    return join_items(view.encodings[is_modern] for view in tools.views)


def adapt_result(result: Members, is_modern: bool) -> Members:
    """Changes the envelope to fit the agent's era. What the tool produced stays as it is."""
    if not is_modern:
        result.pop("resultType", None)
        structured = result.get("structuredContent")
        # Before 2026 it had to be an object; anything else can only travel as text.
        if structured is not None and not wire.is_object(structured):
            del result["structuredContent"]
            if structured != _NULL and result.get("content", _NO_CONTENT) == _NO_CONTENT:
                result["content"] = text_result(bytes(structured).decode())["content"]
    result.setdefault("content", _NO_CONTENT)
    return result


def text_result(text: str, *, is_error: bool = False) -> Members:
    content = msgspec.json.encode([{"type": "text", "text": text}])
    return {"content": Raw(content), "isError": Raw(b"true" if is_error else b"false")}


def search_guide(session: Session) -> str:
    names = ", ".join(name for name, member in session.members.items() if member.lease)
    return f"Find the tools of these servers with {SEARCH}, then run one with {CALL}: {names}."


def search_tools(session: Session) -> list[dict[str, Any]]:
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
            "description": f"Returns tools with their schemas, best first. {search_guide(session)}",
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
    tools = [_tool(route, is_modern=True) for route in found]
    return text_result(msgspec.json.encode({"tools": tools}).decode())


def unwrap_call(arguments: Raw) -> tuple[str, Raw]:
    call = _arguments(arguments, _Call)
    return call.name, call.arguments


def _arguments(raw: Raw, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(raw, type=kind, strict=False)
    except msgspec.DecodeError as error:
        raise RoostError(Code.INVALID_PARAMS, f"Invalid arguments: {error}.") from None


def _tool(route: Route, is_modern: bool) -> dict[str, Any]:
    fields: dict[str, Any] = {
        key: raw
        for key, raw in route.tool.fields.items()
        if raw != _NULL and wire.read(raw, _TYPE_OF_FIELD.get(key, Raw)) is not None
    }
    fields["name"] = route.name
    fields.pop("execution", None)  # It describes tasks, which the gateway does not offer.
    schema = route.tool.schema()
    if (repaired := _repaired(schema)) != schema:
        fields["inputSchema"] = repaired
    output = wire.read(fields.get("outputSchema"), dict)
    if output is None or not (is_modern or _repaired(output) == output):
        fields.pop("outputSchema", None)
    return fields


def _repaired(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema with the root that MCP's own types demand."""
    repaired = {**schema, "type": "object"}
    required, properties = repaired.pop("required", None), repaired.pop("properties", None)
    if isinstance(required, list):
        repaired["required"] = [name for name in required if isinstance(name, str)]
    if isinstance(properties, dict):
        repaired["properties"] = {
            name: member if isinstance(member, dict) else {"not": {}} if member is False else {}
            for name, member in properties.items()
        }
    return repaired
