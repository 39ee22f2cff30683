"""Reads the parameters out of a tool's JSON Schema, however odd the schema is.

References can make a small schema stand for a huge one. Time and memory stay linear in the schema
as it is written: a definition is read once, and only so much of its text is ever repeated.
"""

lazy from typing import Any
lazy from urllib.parse import unquote

_MAX_DEPTH = 8
_MAX_NESTING = 32
_MOST_REPEATED_CHARACTERS = 64 * 1024
_SHORT_DESCRIPTION = 60
_TYPE_OF_VALUE = {str: "string", bool: "boolean", int: "integer", float: "number"}
_MOST_TYPES = 8
_LONGEST_TYPE = 32
_ANNOTATIONS = ("default", "description", "items")


class _Facts:
    """What a schema says of a value, with those that it refers to or combines."""

    def __init__(self) -> None:
        self.types: list[str] = []
        self.choices: list[Any] = []
        self.annotations: dict[str, Any] = {}
        self.characters: int | None = None

    def shortened(self) -> _Facts:
        short = _Facts()
        short.types = self.types
        short.annotations = {"items": self.annotations.get("items")}
        if isinstance(description := self.annotations.get("description"), str):
            short.annotations["description"] = description[:_SHORT_DESCRIPTION]
        return short


class _Reader:
    def __init__(self, root: dict[str, Any]) -> None:
        self.root = root
        self._known: dict[int, _Facts] = {}
        self._allowance = _MOST_REPEATED_CHARACTERS

    def facts(self, schema: object, depth: int = 0) -> _Facts:
        facts = _Facts()
        if not isinstance(schema, dict) or depth > _MAX_NESTING:
            return facts
        if id(schema) in self._known:
            return self._repeat(self._known[id(schema)])
        parts = _parts(schema, self.root)
        if parts:
            self._known[id(schema)] = _Facts()  # Ends a cycle.
        types = _types(schema)
        facts.choices = list(_list(schema.get("enum")))
        facts.annotations = {key: schema[key] for key in _ANNOTATIONS if key in schema}
        for part in parts:
            more = self.facts(part, depth + 1)
            types += more.types
            facts.choices += more.choices
            facts.annotations = more.annotations | facts.annotations
        facts.types = list(dict.fromkeys(types))[:_MOST_TYPES]
        self._known[id(schema)] = facts
        return facts

    def _repeat(self, facts: _Facts) -> _Facts:
        if facts.characters is None:
            texts = (facts.annotations.get(key, "") for key in ("default", "description"))
            facts.characters = len(str([*texts, *facts.choices])) if self._allowance else 1
        if facts.characters > self._allowance:
            self._allowance = 0  # Measuring takes time too.
            return facts.shortened()
        self._allowance -= facts.characters
        return facts


class Property:
    """A parameter, or a field of one. `types` is empty where the schema allows anything."""

    def __init__(
        self, name: str, schema: object, root: dict[str, Any] | _Reader, required: bool
    ) -> None:
        facts = (root if isinstance(root, _Reader) else _Reader(root)).facts(schema)
        self.schema = schema
        self.name = name
        self.required = required
        self.types = facts.types
        self.choices = facts.choices
        self.default = facts.annotations.get("default")
        self.description = str(facts.annotations.get("description") or "")
        self.items = facts.annotations.get("items")

    @property
    def type_name(self) -> str:
        return "|".join(self.types) or "any"


def properties(schema: dict[str, Any]) -> list[Property]:
    """The top-level parameters."""
    return _members(_shapes(schema, schema, set()), _Reader(schema), schema.get("required"))


def outline(schema: dict[str, Any]) -> list[tuple[int, Property]]:
    """Each parameter with its depth, followed by its fields or its items' fields."""
    found: list[tuple[int, Property]] = []
    reader = _Reader(schema)
    opened = {id(schema)}  # A shape is spelt out once, however often it is referred to.

    def add(members: list[Property], depth: int) -> None:
        for member in members:
            found.append((depth, member))
            if depth < _MAX_DEPTH:
                shapes = _shapes(member.items or member.schema, schema, opened)
                required = next((each["required"] for each in shapes if "required" in each), None)
                add(_members(shapes, reader, required), depth + 1)

    add(_members(_shapes(schema, schema, set()), reader, schema.get("required")), 0)
    return found


def _members(shapes: list[dict[str, Any]], reader: _Reader, required: object) -> list[Property]:
    demanded = {name for name in _list(required) if isinstance(name, str)}
    found: dict[str, Property] = {}
    for shape in shapes:
        members = shape.get("properties")
        for name, member in members.items() if isinstance(members, dict) else ():
            if name not in found:
                found[name] = Property(name, member, reader, name in demanded)
    return list(found.values())


def _shapes(schema: object, root: dict[str, Any], opened: set[int]) -> list[dict[str, Any]]:
    """The schema and those it refers to or combines, but none that has been `opened`."""
    found = []
    waiting = [schema]
    for shape in waiting:
        if isinstance(shape, dict) and id(shape) not in opened:
            opened.add(id(shape))
            found.append(shape)
            waiting += _parts(shape, root)
    return found


def _parts(schema: dict[str, Any], root: dict[str, Any]) -> list[object]:
    parts = [_resolve(schema["$ref"], root)] if "$ref" in schema else []
    for keyword in ("anyOf", "oneOf", "allOf"):
        if keyword in schema:
            parts += _list(schema[keyword])
    return parts


def _resolve(reference: object, root: dict[str, Any]) -> object:
    """Only references within the schema: MCP forbids fetching others."""
    if not isinstance(reference, str) or not f"{reference}/".startswith("#/"):
        return None
    if "%" in reference:
        reference = unquote(reference)
    target: object = root
    for step in reference.split("/")[1:]:  # A JSON Pointer (RFC 6901).
        if isinstance(target, dict):
            target = target.get(step.replace("~1", "/").replace("~0", "~"))
        elif isinstance(target, list) and step.isdecimal() and len(step) < 10:
            target = target[int(step)] if int(step) < len(target) else None
        else:
            return None
    return target


def _types(schema: dict[str, Any]) -> list[str]:
    declared = schema.get("type")
    if isinstance(declared, str):
        return [declared[:_LONGEST_TYPE]]
    values = [schema["const"]] if "const" in schema else _list(schema.get("enum"))
    implied = [_TYPE_OF_VALUE.get(type(value)) for value in values]
    return [kind[:_LONGEST_TYPE] for kind in _list(declared) or implied if isinstance(kind, str)]


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
