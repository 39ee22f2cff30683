"""A tool's result as text, for a person or a model."""

from __future__ import annotations

import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LONGEST_INDENTED = 256 * 1024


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
    """Large values stay compact: Python indents thirty times slower than it encodes."""
    compact = json.dumps(value, ensure_ascii=False)
    if len(compact) > _LONGEST_INDENTED:
        return compact
    return json.dumps(value, indent=2, ensure_ascii=False)
