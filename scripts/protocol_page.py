"""Rewrites the marked part of docs/protocol.md from the wire types. Run it after changing them."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from roost_protocol import openrpc

PAGE = Path(__file__).parent.parent / "docs" / "protocol.md"
BEGIN = "<!-- From here to the end mark, scripts/protocol_page.py writes this page. -->\n"
END = "<!-- End of the generated part. -->\n"

Schema = dict[str, Any]

_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_IN_EVERY_EVENT = ("type", "seq", "time", "session_id")


def updated(page: str) -> str:
    before, rest = page.split(BEGIN)
    _, after = rest.split(END)
    reference = "\n\n".join(_sections(openrpc.document()))
    return f"{before}{BEGIN}\n{reference}\n\n{END}{after}"


def _sections(document: Schema) -> Iterator[str]:
    schemas, errors = document["components"]["schemas"], document["components"]["errors"]

    yield "## Methods"
    yield _table(
        ("Method", "Does"),
        (
            (_link(f"`{method['name']}`"), re.split(r"(?<=\.) ", _prose(method))[0])
            for method in document["methods"]
        ),
    )
    for method in document["methods"]:
        yield f"### {method['name']}"
        yield _prose(method)
        if method["params"]:
            yield _table(("Parameter", "Type", "Default"), map(_parameter, method["params"]))
        yield f"Result: {_type(method['result']['schema'])}."

    yield "## Events"
    yield f"Every event also has {', '.join(f'`{name}`' for name in _IN_EVERY_EVENT)}."
    yield _table(
        ("`type`", "Meaning", "Fields"),
        (
            (f"`{name}`", _prose(schemas[name]), "<br>".join(_event_fields(schemas[name])))
            for name in document["x-events"]
        ),
    )

    yield "## Records"
    for name in sorted(schemas.keys() - document["x-events"].keys()):
        yield f"### {name}"
        if description := _prose(schemas[name]):
            yield description
        if fields := schemas[name]["properties"].items():
            yield _table(("Field", "Type"), ((f"`{key}`", _type(each)) for key, each in fields))

    yield "## Errors"
    yield _table(
        ("Code", "Name", "Meaning"),
        ((str(error["code"]), f"`{name}`", error["message"]) for name, error in errors.items()),
    )


def _parameter(parameter: Schema) -> tuple[str, str, str]:
    schema = parameter["schema"]
    default = f"`{json.dumps(schema['default'])}`" if "default" in schema else "none"
    return f"`{parameter['name']}`", _type(schema), "required" if parameter["required"] else default


def _event_fields(schema: Schema) -> Iterator[str]:
    for name, field in schema["properties"].items():
        if name not in _IN_EVERY_EVENT:
            yield f"`{name}`: {_type(field)}"


def _type(schema: Schema) -> str:
    match schema:
        case {"$ref": reference}:
            return _link(reference.rpartition("/")[2])
        case {"anyOf": choices}:
            return " or ".join(sorted(map(_type, choices), key=lambda name: name == "null"))
        case {"enum": values}:
            return " or ".join(f"`{json.dumps(value)}`" for value in values)
        case {"items": items}:
            return f"array of {_type(items)}"
        case {"additionalProperties": dict(values)}:
            return f"object of {_type(values)}"
    bounds = [f"{sign} {schema[key]:,.0f}" for key, sign in _BOUNDS.items() if key in schema]
    name: str = schema.get("type", "any")
    return f"{name} ({', '.join(bounds)})" if bounds else name


def _link(heading: str) -> str:
    return f"[{heading}](#{re.sub('[`.]', '', heading).lower()})"


def _prose(described: Schema) -> str:
    return " ".join(described.get("description", "").split())


def _table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (headings, *rows)]
    lines.insert(1, "|---" * len(headings) + "|")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
