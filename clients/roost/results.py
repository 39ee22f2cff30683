"""A tool's result as text, for a person or a model."""

lazy from typing import Any

lazy import msgspec

from roost.exchange import parse
lazy from roost_protocol import indenting

# Larger JSON stays compact: nobody reads it by eye, and it then needs no decoding.
_LARGE_BYTES = 256 * 1024


def read_result(encoded: bytes) -> dict[str, Any]:
    """Decodes a result for `result_text`, all but a large structure, which needs no decoding."""
    if len(encoded) <= _LARGE_BYTES or b'"structuredContent"' not in encoded:
        return parse(encoded)
    members = msgspec.json.decode(encoded, type=dict[str, msgspec.Raw])
    if len(members.get("structuredContent", b"")) <= _LARGE_BYTES:
        return parse(encoded)
    structure = memoryview(members.pop("structuredContent"))
    return parse(msgspec.json.encode(members)) | {"structuredContent": structure}


def result_text(result: dict[str, Any]) -> str:
    """Text content as it is; a line for each binary part; JSON where there is no content."""
    content = result.get("content")
    if isinstance(content, list) and content:
        return "\n".join(map(_block_text, content))
    if "structuredContent" in result:
        return _pretty(result["structuredContent"])
    unknown = result.keys() - {"isError", "resultType", "_meta"}
    rest = {key: value for key, value in result.items() if key in unknown and value != []}
    return _pretty(rest) if rest else ""


def _block_text(block: Any) -> str:
    match block:
        case {"type": "text", "text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"type": "image" | "audio" as kind, "data": str(data)}:
            return f"[{kind}: {block.get('mimeType', 'unknown type')}, {_decoded_size(data)} bytes]"
        case {"resource": {"uri": uri, "blob": str(data)}}:
            return f"[resource: {uri}, {_decoded_size(data)} bytes]"
        case {"type": "resource_link", "uri": uri}:
            return f"[link: {uri}]"
    return _pretty(block)


def _decoded_size(base64: str) -> int:
    return len(base64.rstrip("=")) * 3 // 4


def _pretty(value: object) -> str:
    if isinstance(value, memoryview):
        return str(value, "utf-8")
    return indenting.readable(value, _LARGE_BYTES)
