"""Tools and results in the shapes that agents accept.

Agents' SDKs validate a whole list or result at once, so one odd member would cost them all of it.
"""

from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from roost_protocol.codec import EMPTY_OBJECT, Members
from roostd.mcp import wire
from roostd.servers import failures
from roostd.sessions.session import Session
from roostd.sessions.toolset import Toolset
from roostd.sessions.views import Route, encode_items, join_items

_NO_CONTENT = Raw(b"[]")


class _Icon(Struct, rename="camel"):
    src: str
    mime_type: str = ""
    sizes: tuple[str, ...] = ()
    theme: Literal["light", "dark"] = "light"


_TOOL_TYPES: dict[str, Any] = {
    "title": str,
    "annotations": dict,
    "icons": list[_Icon],
    "outputSchema": dict,
    "_meta": dict,
}
_ANNOTATION_TYPES: dict[str, Any] = {
    "title": str,
    **{f"{hint}Hint": bool for hint in ("readOnly", "destructive", "idempotent", "openWorld")},
}


def listing(tools: Toolset, is_modern: bool) -> Raw:
    for view in tools.views:
        if is_modern not in view.encodings:
            view.encodings[is_modern] = encode_items(
                adapt_tool(each, is_modern) for each in view.listed
            )
    return join_items(view.encodings[is_modern] for view in tools.views)


def adapt_result(result: Members, is_modern: bool) -> Members:
    """Changes the envelope to fit the agent's era. What the tool produced stays as it is."""
    content = result.setdefault("content", _NO_CONTENT)
    if memoryview(content)[0] != ord("["):
        text = wire.read(content, str) or bytes(content).decode()
        result["content"] = _NO_CONTENT if content == wire.NULL else text_result(text)["content"]
    if "_meta" in result and not wire.is_object(result["_meta"]):
        del result["_meta"]
    if (flag := result.get("isError", wire.FALSE)) not in (wire.TRUE, wire.FALSE):
        result["isError"] = wire.FALSE if bytes(flag) in (b"null", b"0", b'"false"') else wire.TRUE
    if not is_modern:
        result.pop("resultType", None)
        if not wire.is_object(result.get("structuredContent", EMPTY_OBJECT)):
            _move_to_text(result)
    return result


def _move_to_text(result: Members) -> None:
    """Before 2026, structured content had to be an object; anything else can only be text."""
    structured = result.pop("structuredContent")
    blocks = wire.read(result["content"], list[Raw]) or []
    texts = (wire.dig(wire.read(block, dict), "text") for block in blocks)
    values = (wire.read(Raw(text), object) for text in texts if isinstance(text, str))
    if structured != wire.NULL and wire.read(structured, object) not in values:
        block = {"type": "text", "text": bytes(structured).decode()}
        result["content"] = Raw(msgspec.json.encode([*blocks, block]))


def text_result(text: str, *, is_error: bool = False) -> Members:
    content = msgspec.json.encode([{"type": "text", "text": text}])
    return {"content": Raw(content), "isError": wire.TRUE if is_error else wire.FALSE}


def notes(session: Session) -> list[str]:
    """Why tools are missing. A server's stderr, which follows the first line, is left out."""
    failed = [
        failures.note(name, member.error.partition("\n")[0])
        for name, member in session.members.items()
        if member.error
    ]
    return session.config.notes + failed


def adapt_tool(route: Route, is_modern: bool) -> dict[str, Any]:
    fields = _well_typed(route.tool.fields, _TOOL_TYPES)
    fields["name"] = route.name
    fields.pop("execution", None)  # It describes tasks, which the gateway does not offer.
    if annotations := wire.read(fields.get("annotations"), Members):
        fields["annotations"] = _well_typed(annotations, _ANNOTATION_TYPES)
    schema = route.tool.schema()
    if (repaired := _repaired(schema)) != schema:
        fields["inputSchema"] = repaired
    # An agent checks results against this schema, so a repair could refuse a good result.
    output = wire.read(fields.get("outputSchema"), dict)
    if output is not None:
        fits = (
            isinstance(output.get("$schema", ""), str) if is_modern else _repaired(output) == output
        )
        if not fits:
            del fields["outputSchema"]
    return fields


def _well_typed(members: Members, types: dict[str, Any]) -> dict[str, Any]:
    return {
        key: raw
        for key, raw in members.items()
        if raw != wire.NULL and wire.read(raw, types.get(key, Raw)) is not None
    }


def _repaired(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema with the root that MCP's own types demand."""
    repaired = {**schema, "type": "object"}
    if not isinstance(repaired.get("$schema", ""), str):
        del repaired["$schema"]
    required, properties = repaired.pop("required", None), repaired.pop("properties", None)
    if isinstance(required, list):
        repaired["required"] = [name for name in required if isinstance(name, str)]
    if isinstance(properties, dict):
        repaired["properties"] = {
            name: member if isinstance(member, dict) else {"not": {}} if member is False else {}
            for name, member in properties.items()
        }
    return repaired
