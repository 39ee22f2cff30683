"""Describes MCP tools as the functions of a chat request."""

import json
from typing import Any

from roost_protocol.records import Tool
from roost_protocol.schemas import Property, properties

_SCALARS = ("string", "number", "integer", "boolean")


def function(tool: Tool) -> dict[str, Any]:
    """The server's schema, with the two members that endpoints insist on."""
    schema = {"properties": {}, **tool.input_schema, "type": "object"}
    return _function(tool.name, tool.description or "", schema)


def plain_function(tool: Tool) -> dict[str, Any]:
    """A schema that any endpoint takes. What it cannot say, the model reads in the description."""
    parameters = properties(tool.input_schema)
    schema = {
        "type": "object",
        "properties": {each.name: _plain_parameter(each) for each in parameters},
        "required": [each.name for each in parameters if each.required],
    }
    description = tool.description or ""
    if any(each.type_name not in _SCALARS for each in parameters):
        description += f"\n\nThe arguments follow this schema: {json.dumps(tool.input_schema)}"
    return _function(tool.name, description, schema)


def _plain_parameter(parameter: Property) -> dict[str, Any]:
    schema: dict[str, Any] = {"description": parameter.description}
    if parameter.choices:
        schema["description"] += f" One of {json.dumps(parameter.choices)}."
    if parameter.type_name in _SCALARS:
        schema["type"] = parameter.type_name
    elif parameter.type_name == "array":
        schema |= {"type": "array", "items": {}}
    return schema


def _function(name: str, description: str, schema: dict[str, Any]) -> dict[str, Any]:
    definition = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": definition}
