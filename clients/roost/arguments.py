"""Turns what a person typed into a tool's arguments, guided by the tool's schema."""

from __future__ import annotations

import json

from roost_protocol.errors import Code, RoostError
from roost_protocol.schemas import Property, properties
from roost_protocol.text import did_you_mean

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_PYTHON_TYPES = {
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}


def from_pairs(pairs: list[tuple[str, str]], schema: dict[str, Any]) -> dict[str, Any]:
    """An array is given as JSON, or by repeating its key."""
    known = {parameter.name: parameter for parameter in properties(schema)}
    is_open = schema.get("additionalProperties", not known) or "patternProperties" in schema
    arguments: dict[str, Any] = {}
    for name, text in pairs:
        if name not in known and not is_open:
            raise _invalid(
                f"Unknown parameter '{name}'.{did_you_mean(name, known)} "
                f"The tool takes: {', '.join(known) or 'no parameters'}."
            )
        value = parse_value(text, known.get(name) or Property(name, {}, schema, False), schema)
        if name not in arguments:
            arguments[name] = value
        elif isinstance(value, list) and isinstance(arguments[name], list):
            arguments[name] += value
        else:
            raise _invalid(f"Parameter '{name}' is given twice, and it takes one value.")
    return arguments


def parse_value(text: str, parameter: Property, schema: dict[str, Any]) -> Any:
    """Where a string is allowed, the text stays as typed: `007` and `null` may be meant."""
    if "string" in parameter.types:
        return text
    try:
        value = parse_json(text.lower() if text in ("True", "False") else text)
    except ValueError:
        value = text
    if not parameter.types or any(
        type(value) in _PYTHON_TYPES.get(kind, ()) for kind in parameter.types
    ):
        return value
    if "array" in parameter.types and not text.lstrip().startswith("["):
        item = Property(parameter.name, parameter.items, schema, False)
        if "array" not in item.types:
            return [parse_value(text, item, schema)]
    raise _invalid(
        f"Parameter '{parameter.name}' takes {parameter.type_name}, written as JSON; got '{text}'."
    )


def parse_json(text: str | bytes) -> Any:
    """Strict JSON: Python would accept NaN, and read 1e999 as infinity."""

    def refuse(word: str) -> NoReturn:
        raise ValueError(f"{word} is not a JSON number")

    def finite(word: str) -> float:
        return number if abs(number := float(word)) != float("inf") else refuse(word)

    try:
        return json.loads(text, parse_constant=refuse, parse_float=finite)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _invalid(message: str) -> RoostError:
    return RoostError(Code.INVALID_PARAMS, message)
