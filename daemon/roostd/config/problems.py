"""What can be wrong with config. No message quotes a value, which may be a secret."""

import functools
import re
from typing import Literal, get_args, get_origin

import msgspec


class Problem(Exception):
    """The cause and the remedy are kept apart, as `roost doctor` shows them."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}. {remedy}.")
        self.cause = cause
        self.remedy = remedy


class BadEntry(Problem):
    """One entry cannot be used. The others are not affected."""


class NeedsTrust(BadEntry):
    """An entry cannot be used until the user has run `roost trust`."""


class NotAProgram(BadEntry):
    """A `command` that is something else. `when_typed` is the remedy for `roost add`."""

    def __init__(self, cause: str, remedy: str, when_typed: str) -> None:
        super().__init__(cause, remedy)
        self.when_typed = when_typed


class Malformed(Problem):
    """A whole file cannot be used."""

    def __init__(self, cause: str, remedy: str = "Correct it there") -> None:
        super().__init__(cause, remedy)


class BeingWritten(Malformed):
    """`generate > file` leaves the file empty, and so valid, until it has something to write."""

    def __init__(self) -> None:
        super().__init__("another program is still writing it", "Try again when that has ended")


def explain(error: msgspec.ValidationError, kind: type[msgspec.Struct]) -> tuple[str, str]:
    """The cause and the remedy, for a key of `kind` that has the wrong type or value."""
    complaint, _, path = str(error).rpartition(" - at `$.")
    key = re.sub(r"\[.*", "", path.rstrip("`"))
    if choices := _choices(kind).get(key):
        return f'"{key}" has an unknown value', f"Use one of {choices}"
    complaint = complaint.replace(" | null", "").replace("`", "").replace("Expected", "expected")
    place = f'an item of "{key}"' if "[" in path else f'"{key}"'
    return f"{place} is wrong: {complaint}", "Correct that key"


@functools.cache
def _choices(kind: type[msgspec.Struct]) -> dict[str, str]:
    return {
        field.encode_name: ", ".join(f'"{value}"' for value in get_args(field.type))
        for field in msgspec.structs.fields(kind)
        if get_origin(field.type) is Literal
    }
