"""Puts a server's question to the user on a terminal, one field at a time."""

import sys
import termios
from urllib.parse import urlsplit

from roost import arguments, bounds
from roost.cli.output import note
from roost.display import one_line
from roost.exchange import Json
from roost_protocol.errors import RoostError
from roost_protocol.schemas import Property, properties


def ask(server: str, params: Json) -> Json:
    """The params of `elicitation.answer`. The end of input cancels."""
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed earlier is not an answer.
    note(f"Server '{server}' asks: {params.get('message', '')}")
    try:
        if params.get("mode") == "url":
            return {"action": "accept" if _send_to(str(params.get("url"))) else "decline"}
        schema = params.get("requestedSchema")
        content = _fill_in(schema if isinstance(schema, dict) else {})
    except EOFError:
        note("")
        return {"action": "cancel"}
    return {"action": "decline"} if content is None else {"action": "accept", "content": content}


def _send_to(url: str) -> bool:
    """The user opens the address, not Roost. Its host is spelt so that a look-alike shows."""
    try:
        host = (urlsplit(url).hostname or "no host").encode("idna").decode()
    except ValueError:
        host = "a malformed host"
    note(f"It wants you to open this address, at {host}, in your browser:\n  {one_line(url)}")
    return _confirm("Go on?")


def _fill_in(schema: Json) -> Json | None:
    fields = properties(schema)
    if not fields:
        return {} if _confirm("Accept?") else None
    if not _confirm("Answer?", by_default=True):
        return None
    values = {field.name: field.default for field in fields}
    while True:
        values = {field.name: _ask_field(field, schema, values[field.name]) for field in fields}
        if _confirm("Send these answers? No lets you change them.", by_default=True):
            return {name: value for name, value in values.items() if value is not None}


def _ask_field(field: Property, schema: Json, default: object) -> object:
    title = field.schema.get("title") if isinstance(field.schema, dict) else None
    choices = arguments.choices(field, schema).items()
    traits = (
        " | ".join(f"{value} ({name})" if name else value for value, name in choices),
        "several, with commas" if "array" in field.types else "" if choices else field.type_name,
        bounds.describe(field),
        "required" if field.required else "",
    )
    note(one_line(f"{title or field.name} ({', '.join(filter(None, traits))}) {field.description}"))
    while True:
        text = _read_line("> " if default is None else f"[{arguments.spelt(default)}] > ")
        if not text and (default is not None or not field.required):
            return default
        try:
            if text:
                return _value(text, field, schema)
            note("This one is required. Ctrl-D cancels the form.")
        except RoostError as error:
            note(error.message)


def _value(text: str, field: Property, schema: Json) -> object:
    if "array" in field.types and not text.startswith("["):
        item = arguments.item_of(field, schema)
        value = [arguments.parse_value(word.strip(), item, schema) for word in text.split(",")]
    else:
        value = arguments.parse_value(text, field, schema)
    bounds.check(value, field, schema)
    return value


def _confirm(question: str, *, by_default: bool = False) -> bool:
    answer = _read_line(f"{question} {'[Y/n]' if by_default else '[y/N]'} ").strip().lower()
    return answer in ("y", "yes") if answer else by_default


def _read_line(prompt: str) -> str:
    print(one_line(prompt), end=" ", file=sys.stderr, flush=True)
    if not (line := sys.stdin.buffer.readline()):
        raise EOFError
    return line.decode(errors="replace").removesuffix("\n")
