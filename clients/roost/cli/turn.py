"""`roost -p`: one turn. The answer goes to stdout, and everything else to stderr."""

import asyncio
import sys

from roost.agent import settings
from roost.agent.calls import ToolCall
from roost.agent.loop import Conversation, result_for_model
from roost.async_client import AsyncClient
from roost.cli.output import exit_status, note, report_error, show_approval_request, write_json
from roost.display import clipped, one_line
from roost.exchange import Json
from roost_protocol import events
from roost_protocol.errors import RoostError
from roost_protocol.records import AgentSettings, Decision
from roost_protocol.text import inert
lazy from roost.agent.model import Reply
lazy from roost.options import SessionOptions

_DECISIONS: dict[str, Decision] = {"y": "once", "yes": "once", "a": "session", "always": "session"}


async def run(prompt: str, options: SessionOptions, flags: AgentSettings, *, as_json: bool) -> int:
    async with AsyncClient() as client:
        # A session that starts nothing tells the settings, so a mistake in them costs no warm-up.
        idle: SessionOptions = {"warm_up": "none", "events": []}
        async with await client.session(**(options | idle)) as session:
            chosen = settings.choose(flags, session.agent, client.env)

        printer = _Printer(streams=not as_json)
        following = asyncio.create_task(_follow(client))
        outcome: Json = {"answer": None, "error": "Interrupted."}
        try:
            warm: SessionOptions = {
                "warm_up": "wait",
                "approvals": bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()),
                "events": ["Info", "InfoBlockAppend"],
            }
            session = await client.session(**(options | warm))
            answer = await Conversation(printer).run_turn(session, chosen, prompt)
            outcome = {"answer": answer, "error": None}
        except RoostError as error:
            outcome["error"] = error.message
            printer.end_line()
            report_error(error, as_json=False)  # The outcome is the only JSON.
            return exit_status(error)
        finally:
            following.cancel()
            printer.end_line()
            if as_json:
                outcome["steps"] = list(map(_step, printer.replies))
                write_json(outcome)
    return 0


class _Printer:
    def __init__(self, *, streams: bool) -> None:
        self.replies: list[Reply] = []
        self._streams = streams
        self._is_mid_line = False

    def text_arrived(self, text: str) -> None:
        if self._streams:
            sys.stdout.buffer.write((inert(text) if sys.stdout.isatty() else text).encode())
            sys.stdout.buffer.flush()
            self._is_mid_line = not text.endswith("\n")

    def end_line(self) -> None:
        if self._is_mid_line:
            self.text_arrived("\n")

    def reply_ended(self, reply: Reply) -> None:
        self.replies.append(reply)
        self.end_line()

    def call_started(self, call: ToolCall) -> None:
        note("Calling " + clipped(one_line(f"{call.name} {call.arguments}"), 200))

    def note(self, text: str) -> None:
        note(text)


def _step(reply: Reply) -> Json:
    calls = [
        {
            "name": call.name,
            "arguments": call.arguments,
            "id": call.id,
            "result": result_for_model(call),
            "is_error": call.is_error,
            "seconds": call.seconds,
        }
        for call in reply.calls
    ]
    return {"text": reply.text, "calls": calls}


async def _follow(client: AsyncClient) -> None:
    async for event in client.events():
        match event:
            case events.Info(message=text) | events.InfoBlockAppend(detail=text):
                note(text)
            case events.ApprovalRequested():
                decision = await _ask(event)
                client.notify("approval.answer", approval_id=event.approval_id, decision=decision)


async def _ask(request: events.ApprovalRequested) -> Decision:
    """Waits without blocking, so that other calls go on and Ctrl-C works."""
    choices = "[y]es, [a]lways in this run, [N]o:"
    show_approval_request(request.tool, request.arguments, choices=choices)
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(sys.stdin)
    return _DECISIONS.get(sys.stdin.readline().strip().lower(), "deny")
