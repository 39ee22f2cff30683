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


# How endpoints say that the model ended its reply itself. After anything else, a part is missing.
_WHOLE = (
    *("stop", "stop_sequence", "eos", "eos_token", "end", "end_turn", "complete", "completed"),
    *("tool_calls", "tool_call", "tool_use", "function_call"),
)
# Endpoints want these members of a reply back, together with its calls.
_REASONING = ("reasoning_content", "reasoning_details", "extra_content")


class Refused(RoostError):
    """The endpoint disliked something in the request."""


class _InternalError(RoostError):
    """The endpoint answered 500, also to the `openai` package's own retries."""


_KINDS: dict[int, type[RoostError]] = {400: Refused, 422: Refused, 500: _InternalError}


@dataclass
class Reply:
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    finish_reason: str = ""
    refusal: str = ""
    reasoning: dict[str, Any] = field(default_factory=dict)

    @property
    def flaw(self) -> str | None:
        """Why this is no whole reply, as a sentence."""
        if self.refusal:
            return f"The model refused: {self.refusal[:_LONGEST_REASON]}"
        match self.finish_reason.lower():
            case reason if reason in _WHOLE:
                return None
            case "length" | "max_tokens" | "model_length":
                return (
                    "The model's reply was cut off at its token limit. "
                    "Ask for less, or raise the endpoint's limit."
                )
            case "content_filter":
                return "The endpoint's content filter stopped the model's reply."
        return f"The endpoint stopped the model's reply: {self.finish_reason[:_LONGEST_REASON]}."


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
        """Asks the model. Raises `Refused` if the fault lies in this very request.

        A 500 may be an outage, or llama.cpp's way to refuse a schema. It counts as a refusal only
        if the endpoint takes a trivial request and then fails this one again.
        """
        try:
            return await self._reply(messages, functions, on_text)
        except _InternalError:
            if not functions or not await self._is_up():
                raise
        try:
            return await self._reply(messages, functions, on_text)
        except _InternalError as error:
            raise Refused(error.code, error.message) from None

    async def _is_up(self) -> bool:
        try:
            stream = await self._completions.create(
                model=self._settings.model,
                messages=[{"role": "user", "content": "Hi"}],
                stream=True,
            )
        except openai.APIError:
            return False
        await stream.close()
        return True

    async def _reply(
        self, messages: list[Any], functions: list[dict[str, Any]], on_text: Callable[[str], None]
    ) -> Reply:
        try:
            reply = await self._stream(messages, functions, on_text)
        except openai.APIStatusError as error:
            status = error.status_code
            kind = _KINDS.get(status, RoostError)
            reason = error.body.get("message") if isinstance(error.body, dict) else None
            cause = f"answered {status}: {reason or error.message}"
            raise self._failure(cause, _REMEDIES.get(status, ""), kind) from None
        except openai.APIConnectionError as error:
            cause = f"gave no answer: {str(error.__cause__ or '') or error.message}"
            raise self._failure(cause, "Check that it runs, and the base URL.") from None
        except (openai.APIError, json.JSONDecodeError, UnicodeError) as error:
            raise self._failure(f"failed while answering: {error}") from None
        if not (reply.finish_reason or reply.refusal):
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
                    if choice.finish_reason and not (reply.finish_reason and reply.flaw):
                        reply.finish_reason = _encodable(choice.finish_reason)
                    if not choice.delta:
                        continue
                    if text := _encodable(choice.delta.content):
                        reply.text += text
                        on_text(text)
                    reply.refusal += _encodable(choice.delta.refusal)
                    _add_reasoning(choice.delta.model_extra or {}, reply.reasoning)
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
    """Adds a streamed piece to its call. Some endpoints give all calls one index, or no id."""
    call = by_index.get(piece.index)
    name = piece.function and piece.function.name
    if call is None or (name and piece.id and piece.id != call.id):
        call = by_index[piece.index] = ToolCall(id=piece.id or f"call_{uuid.uuid4().hex[:12]}")
        calls.append(call)
    _merge(piece.model_extra or {}, call.extras)
    if piece.function:
        _merge(piece.function.model_extra or {}, call.function_extras)
        call.name = call.name or _encodable(name)
        call.arguments += _encodable(piece.function.arguments)


def _merge(more: dict[str, Any], into: dict[str, Any]) -> None:
    for key, value in more.items():
        if isinstance(value, dict) and isinstance(into.get(key), dict):
            _merge(value, into[key])
        elif value is not None:
            into[key] = value


def _add_reasoning(delta: dict[str, Any], reasoning: dict[str, Any]) -> None:
    for key in _REASONING:
        more = delta.get(key)
        if isinstance(more, str | list) and type(reasoning.get(key)) is type(more):
            reasoning[key] += more
        else:
            _merge({key: more}, reasoning)


def _encodable(value: object) -> str:
    """Valid text from any value: an endpoint may send half a surrogate pair, or an object."""
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value)
    return text.encode(errors="replace").decode()
