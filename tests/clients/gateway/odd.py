"""Tools and results that real servers get wrong, and that an SDK would refuse as they are."""

OBJECT = {"type": "object"}
TEXT = [{"type": "text", "text": "hi"}]

TOOLS = [
    {"name": "untyped", "inputSchema": {}},
    {"name": "array", "inputSchema": {"type": "array", "$schema": 7}},
    {"name": "loose", "inputSchema": {"properties": {"a": True, "b": "string"}, "required": True}},
    {"name": "nulls", "inputSchema": {"properties": None}, "description": None, "title": None},
    {"name": "hints", "inputSchema": OBJECT, "annotations": {"readOnlyHint": "?", "title": "T"}},
    {"name": "trimmings", "inputSchema": OBJECT, "icons": [{}], "_meta": [], "execution": 1},
    {"name": "list_out", "inputSchema": OBJECT, "outputSchema": {"type": "array"}},
    {"name": "bad_out", "inputSchema": OBJECT, "outputSchema": {"type": "object", "$schema": 7}},
]

# Each with the text that must reach the agent.
RESULTS = [
    ({}, []),
    ({"content": None, "structuredContent": {"a": 1}}, []),
    ({"content": "hi"}, ["hi"]),
    ({"content": TEXT, "isError": None, "_meta": None, "structuredContent": None}, ["hi"]),
    ({"content": TEXT, "isError": "true", "_meta": 1, "resultType": "own"}, ["hi"]),
]
