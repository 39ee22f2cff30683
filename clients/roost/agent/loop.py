"""The loop: ask the model, run the calls it asks for, and repeat until it answers."""

import asyncio
import functools
from typing import Any, Protocol

from roost.agent.calls import ToolCall
from roost.agent.functions import function, plain_function
from roost_protocol.errors import Code, RoostError
from roost_protocol.text import count
lazy from roost.agent.model import Model, Refused, Reply
lazy from roost.agent.settings import ModelSettings
lazy from roost.async_client import AsyncSession, AsyncTurn
lazy from roost_protocol.records import Tool

LONGEST_RESULT = 30_000


class Observer(Protocol):
    def text_arrived(self, text: str, /) -> None: ...
    def reply_ended(self, reply: Reply) -> None: ...
    def call_started(self, call: ToolCall) -> None: ...
    def note(self, text: str, /) -> None: ...


class Conversation:
    """The messages so far. However a turn ends, they stay fit for the next one."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._messages: list[dict[str, Any]] = []
        self._briefing: list[dict[str, Any]] = []  # Goes before the messages, anew in each turn.
        self._simplified: set[str] = set()

    async def run_turn(self, session: AsyncSession, settings: ModelSettings, prompt: str) -> str:
        """Returns the answer. The model gets the tools that the session has at this moment."""
        question = {"role": "user", "content": prompt}
        self._messages.append(question)
        try:
            async with (
                session.turn() as turn,
                await asyncio.to_thread(_open_model, settings) as model,
            ):
                self._briefing = await _briefing(turn)
                return await self._take_steps(model, turn, settings.max_steps)
        finally:
            if self._messages[-1] is question:  # It may be what the endpoint refuses.
                self._messages.pop()

    async def _take_steps(self, model: Model, turn: AsyncTurn, max_steps: int) -> str:
        for step in range(1, max_steps + 1):
            reply = await self._ask(model, turn.tools)
            self._observer.reply_ended(reply)
            if flaw := reply.flaw:
                if reply.text and not reply.refusal:  # So that the next prompt can say "go on".
                    self._messages.append({"role": "assistant", "content": reply.text})
                unmade = " None of its calls was made." if reply.calls else ""
                raise RoostError(Code.SERVER_ERROR, flaw + unmade)
            if not reply.calls:
                self._messages.append({"role": "assistant", "content": reply.text})
                return reply.text
            if step < max_steps:  # Else nobody would read the results.
                await self._run_calls(turn, reply)
        raise RoostError(
            Code.LIMIT,
            f"The model gave no answer in {count(max_steps, 'step')}. "
            "Allow more with --max-steps or `agent.max_steps`.",
        )

    async def _ask(self, model: Model, tools: list[Tool]) -> Reply:
        """Gets one reply. If it is refused, tries plainer schemas: one odd one may be the cause."""
        messages, simplified = self._briefing + self._messages, set(self._simplified)
        while True:
            functions = [(plain_function if t.name in simplified else function)(t) for t in tools]
            try:
                reply = await model.reply(messages, functions, self._observer.text_arrived)
                break
            except Refused as refusal:
                suspects = {tool.name for tool in tools} - simplified
                if not suspects:
                    raise _with_hint(refusal, tools) from None
                simplified |= {name for name in suspects if name in refusal.message} or suspects
        if added := sorted(simplified - self._simplified):
            which = ", ".join(added) if len(added) <= 3 else count(len(added), "tool")
            self._observer.note(f"The endpoint refused a schema. Simplified those of {which}.")
            self._simplified = simplified
        return reply

    async def _run_calls(self, turn: AsyncTurn, reply: Reply) -> None:
        async def run(call: ToolCall) -> None:
            self._observer.call_started(call)
            await call.run(functools.partial(turn.session.request_json, turn_id=turn.id))

        try:
            async with asyncio.TaskGroup() as calls:
                for call in reply.calls:
                    calls.create_task(run(call))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            requests = list(map(_call_request, reply.calls))
            self._messages.append(
                {
                    "role": "assistant",
                    "content": reply.text,
                    "tool_calls": requests,
                    **reply.reasoning,
                }
            )
            self._messages += (
                {"role": "tool", "tool_call_id": call.id, "content": result_for_model(call)}
                for call in reply.calls
            )


async def _briefing(turn: AsyncTurn) -> list[dict[str, Any]]:
    """A system message with the instructions of the servers whose tools the model gets, if any."""
    known = (await turn.session.request("servers.instructions"))["instructions"]
    offering = {tool.server for tool in turn.tools}
    parts = [
        f"Instructions from the MCP server '{server}', about its tools:\n\n{_cut(words)}"
        for server, words in known.items()
        if server in offering
    ]
    return [{"role": "system", "content": "\n\n".join(parts)}] if parts else []


def result_for_model(call: ToolCall) -> str:
    text = _cut("The call was not made." if call.result is None else call.result or "(no output)")
    return f"Error: {text}" if call.is_error else text


def _cut(text: str) -> str:
    if (excess := len(text) - LONGEST_RESULT) <= 0:
        return text
    half = LONGEST_RESULT // 2
    return f"{text[:half]}\n[… {excess:,} characters cut by Roost …]\n{text[-half:]}"


def _call_request(call: ToolCall) -> dict[str, Any]:
    """A call for the history. Arguments that are not JSON would get all of it refused."""
    try:
        arguments = call.arguments if call.parsed_arguments() else "{}"
    except RoostError:
        arguments = "{}"
    return {
        **call.extras,
        "id": call.id,
        "type": "function",
        "function": {**call.function_extras, "name": call.name, "arguments": arguments},
    }


def _with_hint(refusal: RoostError, tools: list[Tool]) -> RoostError:
    hint = f" If {count(len(tools), 'tool')} is more than it takes, choose some with --tools."
    return RoostError(refusal.code, refusal.message + (hint if len(tools) > 1 else ""))


def _open_model(settings: ModelSettings) -> Model:
    """Makes the model. Call it in a thread: the optional `openai` is slow to import."""
    return Model(settings)
