"""Describes a schema's parameters to someone who is about to fill them in."""

from typing import Any

from rich.text import Text

from roost import arguments, bounds
from roost.tui import text
from roost_protocol.schemas import Property, outline

MOST_SHOWN = 50


def signature(parameter: Property) -> Text:
    """The name, type, title and description, as one line."""
    title = parameter.schema.get("title") if isinstance(parameter.schema, dict) else None
    # Generated schemas give every parameter its own name as a title.
    is_telling = isinstance(title, str) and title.lower().split() != parameter.name.lower().split(
        "_"
    )
    words = filter(None, (str(title) if is_telling else "", parameter.description))
    return Text.assemble(
        text.line(parameter.name, "bold"),
        " ",
        text.line(parameter.type_name, text.ACCENT),
        text.plain(f" ({limits})" if (limits := bounds.describe(parameter)) else "", text.ACCENT),
        (" required" if is_demanded(parameter) else "", text.WAITING),
        "  ",
        text.line(": ".join(words), text.FAINT, longest=2000),
    )


def is_demanded(parameter: Property) -> bool:
    """Whether the user must give a value: it is required, and has no default."""
    defaults_to_null = isinstance(parameter.schema, dict) and "default" in parameter.schema
    return parameter.required and parameter.default is None and not defaults_to_null


def hint(parameter: Property, schema: dict[str, Any]) -> Text:
    """The values to choose from and the default, for an empty field."""
    choices = arguments.choices(parameter, schema).items()
    hints = [" | ".join(f"{value} ({title})" if title else value for value, title in choices)]
    if parameter.default is not None:
        hints.append(f"(default: {arguments.spelt(parameter.default)})")
    return text.line(" ".join(hints))


def shapes(schema: dict[str, Any]) -> dict[str, str]:
    """How to write each parameter that is an array or has fields: `[{"id": integer}, …]`."""
    rest = outline(schema)[::-1]

    def members(depth: int) -> list[tuple[Property, str]]:
        found = []
        while rest and rest[-1][0] == depth:
            member = rest.pop()[1]
            found.append((member, _shape(member, members(depth + 1), schema)))
        return found

    return {each.name: shape for each, shape in members(0) if shape != each.type_name}


def _shape(parameter: Property, fields: list[tuple[Property, str]], schema: dict[str, Any]) -> str:
    inside = ", ".join(f'"{f.name}"{"" if f.required else "?"}: {shape}' for f, shape in fields)
    inside = inside and f"{{{inside}}}"
    if "array" in parameter.types:
        return f"[{inside or arguments.item_of(parameter, schema).type_name}, …]"
    return inside or parameter.type_name
