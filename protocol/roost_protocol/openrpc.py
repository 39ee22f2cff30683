"""The OpenRPC document, generated from the wire types."""

import inspect
from typing import Any

import msgspec

from roost_protocol import __version__
from roost_protocol.errors import MEANINGS, Code
from roost_protocol.events import EVENT_TYPES
from roost_protocol.methods import METHODS

_REFERENCE = "#/components/schemas/{name}"


def document() -> dict[str, Any]:
    types = [*METHODS.values(), *(kind.result for kind in METHODS.values()), *EVENT_TYPES.values()]
    references, schemas = msgspec.json.schema_components(types, ref_template=_REFERENCE)
    reference_of = dict(zip(types, references, strict=True))

    def describe(name: str) -> dict[str, Any]:
        kind = METHODS[name]
        params = schemas.pop(kind.__name__)
        return {
            "name": name,
            "description": inspect.getdoc(kind),
            "paramStructure": "by-name",
            "params": [
                {"name": field, "required": field in params["required"], "schema": schema}
                for field, schema in sorted(
                    params["properties"].items(), key=lambda item: item[0] not in params["required"]
                )
            ],
            "result": {"name": "result", "schema": reference_of[kind.result]},
        }

    return {
        "openrpc": "1.3.2",
        "info": {"title": "Roost", "version": __version__},
        "methods": [describe(name) for name in METHODS],
        "components": {
            "schemas": schemas,
            "errors": {code.name: {"code": code.value, "message": MEANINGS[code]} for code in Code},
        },
        "x-events": {name: reference_of[kind] for name, kind in EVENT_TYPES.items()},
    }
