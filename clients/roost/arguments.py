"""Turns what a person typed into a tool's arguments, guided by the tool's schema."""

import json
lazy from typing import Any, NoReturn

from roost_protocol.errors import Code, RoostError
from roost_protocol.schemas import Property, properties
from roost_protocol.text import did_you_mean

_PYTHON_TYPES = {
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}


def from_pairs(pairs: list[tuple[str, str]], schema: dict[str, Any]) -> dict[str, Any]:
    """Arguments from `key=value` pairs. An array is given as JSON, or by repeating its key."""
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
    """One parameter's value. Where a string is allowed it stays as typed: `007` may be meant."""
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
        item = item_of(parameter, schema)
        if "array" not in item.types:
            return [parse_value(text, item, schema)]
    raise _invalid(
        f"Parameter '{parameter.name}' takes {parameter.type_name}, written as JSON; "
        f"got '{text[:200]}'."
    )


def item_of(array: Property, schema: dict[str, Any]) -> Property:
    return Property(array.name, array.items, schema, False)


def choices(parameter: Property, schema: dict[str, Any]) -> dict[str, str]:
    """The values that a parameter or its items may take, as typed, each with its title if any."""
    if "array" in parameter.types:
        parameter = item_of(parameter, schema)
    found = dict.fromkeys(map(spelt, parameter.choices), "")
    match parameter.schema:
        case {"enumNames": list(titles)}:
            found |= zip(found, map(str, titles), strict=False)
        case {"oneOf": list(options)} | {"anyOf": list(options)}:
            constants = (each for each in options if isinstance(each, dict) and "const" in each)
            found |= {spelt(each["const"]): str(each.get("title", "")) for each in constants}
    if not found and set(parameter.types) - {"null"} == {"boolean"}:
        return {"true": "", "false": ""}
    return found


def spelt(value: object) -> str:
    """A value as a person would type it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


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
