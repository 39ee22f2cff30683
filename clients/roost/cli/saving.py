"""`--output FILE`: saves a result's binary part, or else its text."""

import base64
import os
import sys
from argparse import Namespace

from roost.cli.output import note, write_result
from roost.cli.shared import usage_error
from roost.exchange import Json
from roost.results import result_text


def check_writable(path: str) -> None:
    """Before the request, which may not be one to repeat."""
    place = path if os.path.exists(path) else os.path.join(os.path.dirname(path) or ".", "")
    if path != "-" and (os.path.isdir(path) or not os.access(place, os.W_OK)):
        raise usage_error(f"Cannot write {path}. Name a file in a folder that you can write to.")


def save(result: Json, encoded: bytes, options: Namespace) -> int:
    """Returns the exit status. What is not saved is printed, so that nothing is lost."""
    content = result.get("content")
    blocks = content if isinstance(content, list) else []
    path, binary = options.output, list(map(_binary, blocks))
    parts = [data for data in binary if data is not None]
    others = [block for block, data in zip(blocks, binary, strict=True) if data is None]
    rest = result_text({"content": others}) if parts else ""
    parts = parts or [result_text(result).encode(errors="replace")]
    if path == "-":
        sys.stdout.buffer.write(b"".join(parts))
        if rest:
            note(rest)
        return 0
    try:
        for number, data in enumerate(parts):
            target = _unused_beside(path) if number else path
            with open(target, "wb") as file:
                file.write(data)
            note(f"Saved {len(data)} bytes to {target}.")
    except OSError as error:
        note(f"roost: Cannot write {path}: {error.strerror}. The result follows as JSON.")
        write_result(encoded.decode())
        return 1
    write_result(encoded.decode() if options.json else rest)
    return 0


def _binary(block: object) -> bytes | None:
    match block:
        case {"type": "image" | "audio", "data": str(data)} | {"resource": {"blob": str(data)}}:
            try:
                return base64.urlsafe_b64decode(f"{data}==")  # It takes either alphabet.
            except ValueError:
                note("A part of the result is not valid base64. --json shows it as it is.")
    return None


def _unused_beside(path: str) -> str:
    stem, extension = os.path.splitext(path)
    number = 2
    while os.path.lexists(candidate := f"{stem}-{number}{extension}"):
        number += 1
    return candidate
