"""Checks a value against the limits that a server's question sets: choices, ranges and lengths."""

lazy from typing import Any

from roost import arguments
from roost_protocol.errors import Code, RoostError
from roost_protocol.schemas import Property

# The keywords of the lower and the upper limit, and what they count, by the type of the value.
_RANGE = ("minimum", "maximum", "")
_LIMITS = {
    int: _RANGE,
    float: _RANGE,
    str: ("minLength", "maxLength", " character"),
    list: ("minItems", "maxItems", " item"),
}


def describe(parameter: Property) -> str:
    """The parameter's limits in words, such as `1 to 100`."""
    spans = (_span(parameter, *keywords) for keywords in dict.fromkeys(_LIMITS.values()))
    return ", ".join(filter(None, spans))


def check(value: Any, parameter: Property, schema: dict[str, Any]) -> None:
    """Raises RoostError for a value that the parameter does not allow."""
    choices = arguments.choices(parameter, schema)
    given = value if isinstance(value, list) else [value]
    if choices and any(arguments.spelt(each) not in choices for each in given):
        raise _invalid(parameter, f"one of {', '.join(choices)}")
    if keywords := _LIMITS.get(type(value)):
        least, most = (_limit(parameter, keyword) for keyword in keywords[:2])
        amount = len(value) if keywords[2] else value
        if (least is not None and amount < least) or (most is not None and amount > most):
            raise _invalid(parameter, f"{_span(parameter, *keywords)}; got {amount}")


def _span(parameter: Property, lower: str, upper: str, unit: str) -> str:
    least, most = _limit(parameter, lower), _limit(parameter, upper)
    if most is None:
        return "" if least is None else f"at least {_amount(least, unit)}"
    return f"{'at most' if least is None else f'{least} to'} {_amount(most, unit)}"


def _amount(number: float, unit: str) -> str:
    return f"{number}{unit}{'s' if unit and number != 1 else ''}"


def _limit(parameter: Property, keyword: str) -> float | None:
    limit = parameter.schema.get(keyword) if isinstance(parameter.schema, dict) else None
    return limit if type(limit) in (int, float) else None


def _invalid(parameter: Property, wanted: str) -> RoostError:
    return RoostError(Code.INVALID_PARAMS, f"Parameter '{parameter.name}' takes {wanted}.")
