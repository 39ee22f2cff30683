"""Streams one reply from an OpenAI-compatible endpoint. The only user of the `openai` package."""

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlsplit

import openai
from openai.types.chat.chat_completion_chunk import ChoiceDeltaToolCall

from roost.agent.calls import ToolCall
from roost.agent.settings import ModelSettings
from roost_protocol.errors import Code, RoostError

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_LONGEST_REASON = 1000
_REMEDIES = {
    401: "Check OPENAI_API_KEY.",
    403: "Check OPENAI_API_KEY.",
    404: "Check the model's name and the base URL, which usually ends in /v1.",
}


class Refused(RoostError):
    """The endpoint disliked something in the request. llama.cpp says so with a 500."""

    statuses = (400, 422, 500)


@dataclass
class Reply:
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    finish_reason: str | None = None


class Model:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        url = urlsplit(settings.base_url)
        self._address = url.netloc.rpartition("@")[2]
        try:
            # A proxy cannot reach this machine's loopback.
            http = openai.DefaultAsyncHttpxClient(trust_env=url.hostname not in _LOOPBACK)
        except (ImportError, OSError, ValueError) as error:
            remedy = "Check the proxy and certificate variables."
            raise self._failure(f"cannot be reached: {error}", remedy) from None
        self._client = openai.AsyncOpenAI(
            base_url=settings.base_url,
            api_key=settings.api_key or "none",  # The package wants one; a local endpoint does not.
            http_client=http,
        )
        self._completions = self._client.chat.completions  # Imports much, on first use.

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def reply(
        self, messages: list[Any], functions: list[dict[str, Any]], on_text: Callable[[str], None]
    ) -> Reply:
        try:
            reply = await self._stream(messages, functions, on_text)
        except openai.APIStatusError as error:
            status = error.status_code
            kind = Refused if status in Refused.statuses else RoostError
            reason = error.body.get("message") if isinstance(error.body, dict) else None
            cause = f"answered {status}: {reason or error.message}"
            raise self._failure(cause, _REMEDIES.get(status, ""), kind) from None
        except openai.APIConnectionError as error:
            cause = f"gave no answer: {str(error.__cause__ or '') or error.message}"
            raise self._failure(cause, "Check that it runs, and the base URL.") from None
        except (openai.APIError, json.JSONDecodeError, UnicodeError) as error:
            raise self._failure(f"failed while answering: {error}") from None
        if not reply.finish_reason:
            remedy = "Check that the base URL is that of an OpenAI-compatible API."
            raise self._failure("ended its answer early", remedy)
        return reply

    async def _stream(
        self, messages: list[Any], functions: list[dict[str, Any]], on_text: Callable[[str], None]
    ) -> Reply:
        reply = Reply()
        calls: dict[int, ToolCall] = {}
        stream = await self._completions.create(
            model=self._settings.model,
            messages=messages,
            stream=True,
            # As `tools=`, the package would walk every schema in Python, at each step.
            extra_body={"tools": functions} if functions else None,
        )
        async with stream:
            async for chunk in stream:
                for choice in chunk.choices or ():
                    reply.finish_reason = choice.finish_reason or reply.finish_reason
                    if not choice.delta:
                        continue
                    if text := _encodable(choice.delta.content):
                        reply.text += text
                        on_text(text)
                    for piece in choice.delta.tool_calls or ():
                        _add_piece(piece, calls, reply.calls)
        return reply

    def _failure(
        self, cause: str, remedy: str = "", kind: type[RoostError] = RoostError
    ) -> RoostError:
        if self._settings.api_key:
            cause = cause.replace(self._settings.api_key, "***")
        cause = _encodable(cause[:_LONGEST_REASON]).rstrip(". \n")
        message = f"The model's endpoint at {self._address} {cause}. {remedy}"
        return kind(Code.SERVER_ERROR, message.rstrip())


def _add_piece(
    piece: ChoiceDeltaToolCall, by_index: dict[int, ToolCall], calls: list[ToolCall]
) -> None:
    """Some endpoints give all calls one index, and some give them no id."""
    call = by_index.get(piece.index)
    name = piece.function and piece.function.name
    if call is None or (name and piece.id and piece.id != call.id):
        call = by_index[piece.index] = ToolCall(id=piece.id or f"call_{uuid.uuid4().hex[:12]}")
        calls.append(call)
    if piece.function:
        call.name = call.name or _encodable(name)
        call.arguments += _encodable(piece.function.arguments)


def _encodable(value: object) -> str:
    """JSON can carry half a surrogate pair, and some endpoints send arguments as an object."""
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value)
    return text.encode(errors="replace").decode()
