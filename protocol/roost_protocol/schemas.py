"""Reads the parameters out of a tool's JSON Schema, however odd the schema is."""

from __future__ import annotations

TYPE_CHECKING = False  # Importing `typing` would cost the CLI 3 ms.
if TYPE_CHECKING:
    from typing import Any

_MAX_DEPTH = 8
_TYPE_OF_VALUE = {str: "string", bool: "boolean", int: "integer", float: "number"}


class Property:
    """A parameter, or a field of one. `types` is empty where the schema allows anything."""

    def __init__(self, name: str, schema: object, root: dict[str, Any], required: bool) -> None:
        branches = _branches(schema, root)
        self.schema = schema
        self.name = name
        self.required = required
        self.types = list(dict.fromkeys(kind for branch in branches for kind in _types(branch)))
        self.choices = [choice for branch in branches for choice in _list(branch.get("enum"))]
        self.default = _first(branches, "default")
        self.description = str(_first(branches, "description") or "")
        self.items = _first(branches, "items")

    @property
    def type_name(self) -> str:
        return "|".join(self.types) or "any"


def properties(schema: dict[str, Any]) -> list[Property]:
    """The top-level parameters."""
    return _members(_branches(schema, schema), schema, _list(schema.get("required")))


def outline(schema: dict[str, Any]) -> list[tuple[int, Property]]:
    """Each parameter with its depth, followed by its fields or its items' fields."""
    found: list[tuple[int, Property]] = []
    opened = {id(schema)}  # A shape is spelt out once, however often it is referred to.

    def add(members: list[Property], depth: int) -> None:
        for member in members:
            found.append((depth, member))
            shapes = _branches(member.items or member.schema, schema) if depth < _MAX_DEPTH else []
            shapes = [shape for shape in shapes if id(shape) not in opened]
            opened.update(map(id, shapes))
            add(_members(shapes, schema, _list(_first(shapes, "required"))), depth + 1)

    add(properties(schema), 0)
    return found


def _members(
    branches: list[dict[str, Any]], root: dict[str, Any], required: list[Any]
) -> list[Property]:
    found: dict[str, Property] = {}
    for branch in branches:
        members = branch.get("properties")
        for name, member in members.items() if isinstance(members, dict) else ():
            if name not in found:
                found[name] = Property(name, member, root, name in required)
    return list(found.values())


def _branches(schema: object, root: dict[str, Any]) -> list[dict[str, Any]]:
    """The schema and those it refers to or combines, each once, so that cycles end."""
    found: dict[int, dict[str, Any]] = {}
    waiting = [schema]
    for branch in waiting:
        if isinstance(branch, dict) and id(branch) not in found:
            found[id(branch)] = branch
            if "$ref" in branch:
                waiting.append(_resolve(branch["$ref"], root))
            for keyword in ("anyOf", "oneOf", "allOf"):
                if keyword in branch:
                    waiting += _list(branch[keyword])
    return list(found.values())


def _resolve(reference: object, root: dict[str, Any]) -> object:
    """Only references within the schema: MCP forbids fetching others."""
    if not isinstance(reference, str) or not reference.startswith("#/"):
        return None
    target: object = root
    for step in reference.split("/")[1:_MAX_DEPTH]:
        target = target.get(step) if isinstance(target, dict) else None
    return target


def _types(schema: dict[str, Any]) -> list[str]:
    declared = schema.get("type")
    if isinstance(declared, str):
        return [declared]
    values = [schema["const"]] if "const" in schema else _list(schema.get("enum"))
    implied = [_TYPE_OF_VALUE.get(type(value)) for value in values]
    return [kind for kind in _list(declared) or implied if isinstance(kind, str)]


def _first(branches: list[dict[str, Any]], key: str) -> Any:
    return next((branch[key] for branch in branches if key in branch), None)


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
