"""URI templates (RFC 6570), whose variables are all text."""

import re
from collections.abc import Mapping
from urllib.parse import quote

_EXPRESSION = re.compile(r"\{([+#./;?&]?)([^{}]*)\}")
_RESERVED = ":/?#[]@!$&'()*+,;=%"
# By operator: what comes before the first value, and between values.
_PUNCTUATION = {"": ("", ","), "+": ("", ","), "#": ("#", ","), "?": ("?", "&")}


def variables(template: str) -> dict[str, bool]:
    """Each variable's name, and whether the URI makes no sense without it."""
    found: dict[str, bool] = {}
    for operator, specs in _EXPRESSION.findall(template):
        for name, _ in map(_name_and_length, specs.split(",")):
            found[name] = found.get(name, False) or operator in ("", "+")
    return found


def expand(template: str, values: Mapping[str, str]) -> str:
    def expression(match: re.Match[str]) -> str:
        operator, parts = match[1], []
        for name, length in map(_name_and_length, match[2].split(",")):
            if name in values:
                safe = _RESERVED if operator in ("+", "#") else ""
                value = quote(values[name][:length], safe, errors="replace")
                parts.append(f"{name}={value}" if operator in (";", "?", "&") else value)
        first, between = _PUNCTUATION.get(operator, (operator, operator))
        return first + between.join(parts) if parts else ""

    return _EXPRESSION.sub(expression, template)


def _name_and_length(spec: str) -> tuple[str, int | None]:
    name, _, length = spec.removesuffix("*").partition(":")
    return name, int(length) if re.fullmatch("[0-9]{1,4}", length) else None
