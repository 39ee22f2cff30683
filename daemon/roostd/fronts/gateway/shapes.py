"""Tools and results in the shapes that agents accept.

Agents' SDKs validate a whole list or result at once, so one odd member would cost them all of it.
"""

from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from roost_protocol.codec import EMPTY_OBJECT, Members
from roost_protocol.errors import Code, RoostError
from roostd.mcp import eras, kinds, wire
from roostd.mcp.call import Call
from roostd.servers import failures
from roostd.sessions import resources
from roostd.sessions.session import Session
from roostd.sessions.views import Route, View, encode_items, join_items

_NO_CONTENT = Raw(b"[]")


class _Icon(Struct, rename="camel"):
    src: str
    mime_type: str = ""
    sizes: tuple[str, ...] = ()
    theme: Literal["light", "dark"] = "light"


class _Execution(Struct, rename="camel"):
    task_support: Literal["forbidden", "optional", "required"] = "forbidden"


class _Argument(Struct):
    name: str
    description: str = ""
    required: bool = False


_TOOL_TYPES: dict[str, Any] = {
    "title": str,
    "annotations": dict,
    "icons": list[_Icon],
    "outputSchema": dict,
    "execution": _Execution,
    "_meta": dict,
}
_ITEM_TYPES: dict[str, Any] = {
    **dict.fromkeys(("name", "title", "description", "mimeType"), str),
    **dict.fromkeys(("annotations", "_meta"), dict),
    "icons": list[_Icon],
    "arguments": list[_Argument],
    "size": float,
}
_BLOCKS_IN = {kinds.CALL: "content", kinds.GET: "messages"}
_BLOCKS_SINCE = {"audio": "2025-03-26", "resource_link": "2025-06-18"}
_NEWEST_BLOCKS = max(_BLOCKS_SINCE.values())
_ANNOTATION_TYPES: dict[str, Any] = {
    "title": str,
    **{f"{hint}Hint": bool for hint in ("readOnly", "destructive", "idempotent", "openWorld")},
}


def listing(session: Session, kind: kinds.Kind, era: eras.Era, extra: list[Any]) -> Raw:
    """A session's list under its own names. A view is encoded once for all who share it."""
    parts = []
    contested = session.resources().contested if kind != kinds.PROMPTS else set()
    for view in session.offer(kind).views:
        has_tasks = session.era_of(view.server) is era
        key = (era, has_tasks)
        if contested or key not in view.encodings:
            encoded = encode_items(
                _adapt(view, route, era, has_tasks, contested) for route in view.listed
            )
            parts.append(encoded if contested else view.encodings.setdefault(key, encoded))
        else:
            parts.append(view.encodings[key])
    return join_items([*parts, encode_items(extra)])


def _adapt(view: View, route: Route, era: eras.Era, has_tasks: bool, contested: set[str]) -> object:
    kind, fields = view.kind, route.item.fields
    if kind == kinds.TOOLS:
        tool = adapt_tool(fields, era, has_tasks=has_tasks) | {"name": route.name}
        return _with_aliased_app(tool, route.server, contested) if contested else tool
    name = resources.alias(route.server, route.name) if route.name in contested else route.name
    return {"name": route.item.key} | _well_typed(fields, _ITEM_TYPES) | {kind.key: name}


def _with_aliased_app(tool: dict[str, Any], server: str, contested: set[str]) -> dict[str, Any]:
    meta = wire.read(tool.get("_meta"), dict) or {}
    for holder, key in ((meta.get("ui"), "resourceUri"), (meta, "ui/resourceUri")):
        if isinstance(holder, dict) and (uri := str(holder.get(key))) in contested:
            holder[key] = resources.alias(server, uri)
            tool["_meta"] = meta
    return tool


def failed_call(call: Call) -> Members:
    """A tool's failure is for the model to read, so it is a result. Any other is an error."""
    assert call.error
    if call.method == kinds.CALL and "task" not in call.params:
        return text_result(call.error.message, is_error=True)
    is_missing = call.error.code in (Code.UNKNOWN_PROMPT, Code.UNKNOWN_RESOURCE, Code.DENIED)
    if not is_missing or call.method not in kinds.USED_BY:
        raise call.error
    is_resource = kinds.USED_BY[call.method] == kinds.RESOURCES
    code = call.era.missing_resource if is_resource else Code.INVALID_PARAMS
    raise RoostError(code, call.error.message, call.error.data)


def error_for(call: Call, server_era: eras.Era | None) -> RoostError:
    """The server's own error. Only the code for a missing resource differs between the eras."""
    assert isinstance(call.error, failures.Refusal)
    error = call.error.original
    if call.method == kinds.READ and server_era and error.code == server_era.missing_resource:
        return RoostError(call.era.missing_resource, error.message, error.data)
    return error


def adapt_result(call: Call, result: Members, version: str, server_era: eras.Era | None) -> Members:
    """Fits a result to the agent's revision. What a tool produced stays as it is, where it can."""
    method = call.method
    if server_era is not eras.MODERN:
        result.pop("resultType", None)  # It means nothing in that era.
    is_final = "task" not in result and result.get("resultType", eras.COMPLETE) == eras.COMPLETE
    if method == kinds.CALL and is_final:
        _repair_envelope(result, call.era.is_modern)
    field = _BLOCKS_IN.get(method, "") if version < _NEWEST_BLOCKS else ""
    if field and (blocks := wire.read(result.get(field), list[Raw])):
        result[field] = wire.encode([_older_block(block, version) for block in blocks])
    return result


def _older_block(raw: Raw, version: str) -> object:
    """A kind of block that the agent's revision lacks becomes text."""
    block = wire.members(raw)
    if "role" in block and "content" in block:
        return block | {"content": _older_block(block["content"], version)}
    kind = wire.read_text(block.get("type"))
    if version >= _BLOCKS_SINCE.get(kind, ""):
        return raw
    told = {key: value for key, value in block.items() if key != "data"}
    return {"type": "text", "text": msgspec.json.encode(told).decode()}


def _repair_envelope(result: Members, is_modern: bool) -> None:
    content = result.setdefault("content", _NO_CONTENT)
    if memoryview(content)[0] != ord("["):
        text = wire.read(content, str) or bytes(content).decode()
        result["content"] = _NO_CONTENT if content == wire.NULL else text_result(text)["content"]
    if "_meta" in result and not wire.is_object(result["_meta"]):
        del result["_meta"]
    if (flag := result.get("isError", wire.FALSE)) not in (wire.TRUE, wire.FALSE):
        result["isError"] = wire.FALSE if bytes(flag) in (b"null", b"0", b'"false"') else wire.TRUE
    if not is_modern and not wire.is_object(result.get("structuredContent", EMPTY_OBJECT)):
        _move_to_text(result)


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


def adapt_tool(given: Members, era: eras.Era, *, has_tasks: bool) -> dict[str, Any]:
    is_modern = era.is_modern
    fields = _well_typed(given, _TOOL_TYPES)
    if not has_tasks:  # It describes tasks, which do not cross from one era to the other.
        fields.pop("execution", None)
    if annotations := wire.read(fields.get("annotations"), Members):
        fields["annotations"] = _well_typed(annotations, _ANNOTATION_TYPES)
    schema = wire.read(given.get("inputSchema"), dict) or {}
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
