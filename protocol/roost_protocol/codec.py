"""JSON-RPC envelopes. Params and results stay undecoded bytes on their way through."""

import codecs
import re
from operator import length_hint

import msgspec
from msgspec import Raw, Struct, UnsetType

from roost_protocol.errors import Code, RoostError
from roost_protocol.framing import RETURN, Line

RequestId = int | str

# A JSON object split into its members, each value still the sender's own bytes. One scan then
# serves both to read a flag such as `isError` and to pass the rest on.
Members = dict[str, Raw]

EMPTY_OBJECT = Raw(b"{}")


class ErrorBody(Struct, omit_defaults=True, gc=False):
    code: int = Code.INTERNAL_ERROR.value
    message: str = ""
    data: Raw = Raw()  # Empty if there is none.


class Message(Struct, gc=False):
    """Any incoming message: a request, a notification or a response."""

    jsonrpc: Raw = Raw()
    id: RequestId | float | None = None  # A float that is whole finds the request of that number.
    method: str | None = None
    params: Raw = EMPTY_OBJECT
    result: Members | None = None
    error: ErrorBody | None = None


class Outgoing(Struct, tag_field="jsonrpc", tag="2.0", gc=False):
    """Any outgoing message. Its members are written in this order, the payload last."""


class Request(Outgoing):
    id: RequestId
    method: str
    params: object


class Notification(Outgoing):
    method: str
    params: object


class Response(Outgoing):
    id: RequestId | None
    result: object


class Failure(Outgoing):
    id: RequestId | UnsetType | None
    error: object


_PAYLOADS = {Request: "params", Notification: "params", Response: "result", Failure: "error"}
_SLICE_BYTES = 64 * 1024
_HOLE = Raw(b"\n")  # Nothing else inside a line can be mistaken for it.

_decode = msgspec.json.Decoder(Message).decode
_encode_lines = msgspec.json.Encoder().encode_lines

# Escaped backslashes and whole pairs are matched first, so that only a lone half is left over.
_SURROGATES = rb"(?i)(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}"


def encode_line(message: Outgoing) -> bytes:
    return _encode_lines((message,))


def encode_parts(message: Outgoing) -> list[bytes | memoryview]:
    """The parts of one line. The payload's large members are among them as they are, uncopied."""
    field = _PAYLOADS[type(message)]
    payload = getattr(message, field)
    if type(payload) is dict and sum(map(length_hint, payload.values())) > _SLICE_BYTES:
        return _around_large_members(message, field, payload)
    return [_encode_lines((message,))]


def _around_large_members(
    message: Outgoing, field: str, payload: dict[str, object]
) -> list[bytes | memoryview]:
    large = {k: v for k, v in payload.items() if type(v) is Raw and len(v) > _SLICE_BYTES}
    holes = payload | dict.fromkeys(large, _HOLE)
    rest = encode_line(msgspec.structs.replace(message, **{field: holes}))
    parts: list[bytes | memoryview] = []
    for value in large.values():
        before, _, rest = rest.partition(_HOLE)
        parts += (before, memoryview(value))
    return [*parts, rest]


def decode_message(line: Line) -> Message:
    """Text that is not Unicode becomes U+FFFD: strict parsers further on would drop all of it."""
    if not line.isascii() and not _is_utf8(line):
        line = line.decode(errors="replace").encode()
    if RETURN in line:
        line = line.replace(b"\r", b" ")  # White space here, but a line end to some readers.
    try:
        try:
            return _decode(line)
        except msgspec.DecodeError:
            # JavaScript writes half a surrogate pair when it cuts a string inside an emoji.
            return _decode(re.sub(_SURROGATES, lambda match: match[1] or rb"\ufffd", line))
    except msgspec.ValidationError as error:
        raise RoostError(Code.INVALID_REQUEST, f"not a JSON-RPC message: {error}") from None
    except msgspec.DecodeError as error:
        raise RoostError(Code.PARSE_ERROR, f"not valid JSON: {error}") from None
    except RecursionError:
        raise RoostError(Code.LIMIT, "nested too deeply: stay within 500 levels") from None


def _is_utf8(line: Line) -> bool:
    """In slices: decoded whole, a line could take four times its size."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for start in range(0, len(line), _SLICE_BYTES):
            decoder.decode(line[start : start + _SLICE_BYTES])
    except UnicodeDecodeError:
        return False
    return True
