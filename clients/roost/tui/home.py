"""The first screen: the transcript, the input with its commands, and the status line."""

import re
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Static
from textual.worker import Worker

from roost.agent import settings
from roost.agent.loop import Conversation
from roost.tui import text
from roost.tui.blocks import Block, CallBlock
from roost.tui.browsing import PromptPicker, ResourcePicker, ToolPicker
from roost.tui.calling import view_of_links
from roost.tui.controller import Controller
from roost.tui.prompt import Prompt
from roost.tui.servers import ServerPicker
from roost.tui.top.dashboard import Dashboard
from roost_protocol.records import AgentSettings
from roost_protocol.text import count, did_you_mean

# Each runs the action of its name.
_COMMANDS = {
    "/mcp": "servers: their state, tools and logs; restart or remove one",
    "/top": "the dashboard: every project's servers, agents and calls",
    "/tools": "find any tool, and call it from a form",
    "/resources": "read a resource, or fill in a template",
    "/prompts": "fill in one of the servers' prompts",
    "/trust": "see what this project would run, and allow it",
    "/clear": "empty the transcript and start a new conversation",
    "/help": "show this",
    "/quit": "leave; the servers stay warm",
}
_KEYS = {
    "esc": "cancel the turn and the calls in flight",
    "ctrl+c": "the same; with nothing to cancel, clear the input or leave",
    "ctrl+o": "show the whole of the last result; a click shows any",
    "ctrl+l": "open a link of the last result that has any",
    "↑ ↓": "recall earlier lines",
    "pgup pgdn": "scroll",
}


class Home(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "cancel"),
        Binding("ctrl+o", "open_result"),
        Binding("ctrl+l", "open_link"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
    ]

    def __init__(self, roost: Controller, flags: AgentSettings) -> None:
        super().__init__()
        self.roost = roost
        self.transcript = roost.transcript
        self.prompt = Prompt(_COMMANDS)
        self._status = Static(id="keys")
        self._flags = flags
        self._conversation = Conversation(self.transcript)
        self._turn: Worker[None] | None = None

    def compose(self) -> ComposeResult:
        yield self.transcript
        yield self.prompt
        yield self._status

    def on_mount(self) -> None:
        self.roost.servers_changed.subscribe(self, lambda _: self.show_status())
        self.show_status()
        self.roost.attach()  # Only now, so that the input never waits for the daemon.

    def show_status(self) -> None:
        session, servers = self.roost.link.session, self.roost.servers.servers
        parts = [text.plain("not attached", text.WAITING)]
        if session:
            states = [server.state for server in servers if server.state != "disabled"]
            tools = count(sum(server.tool_count for server in servers), "tool")
            summary = f"{states.count('connected')}/{len(states)} servers · {tools}"
            parts = [text.plain(summary, text.WAITING if "connecting" in states else text.FAINT)]
            if failed := states.count("failed"):
                parts.append(text.plain(f"{failed} failed", text.BAD))
            parts.append(
                text.line(self._flags.model or session.agent.model or "no model", text.FAINT)
            )
        if self._is_answering:
            parts.insert(0, text.plain("working ", text.WAITING) + text.key_hints(esc="cancels"))
        self._status.update(text.plain(" · ", text.FAINT).join(parts))

    @property
    def _is_answering(self) -> bool:
        return self._turn is not None and not self._turn.is_finished

    async def on_input_submitted(self) -> None:
        line = self.prompt.typed.strip()
        if re.fullmatch(r"/\w*", line):  # A prompt may begin with a path.
            await self._run_command(self.prompt.take().strip())
        elif line and self._is_answering:
            self.notify("The model is still at work. Wait for it, or press Escape to cancel.")
        elif line:
            self._turn = self.roost.start(self._run_turn(self.prompt.take()), node=self)

    def on_worker_state_changed(self, event: Worker.StateChanged) -> None:
        if event.worker is self._turn:
            if event.worker.is_cancelled and event.worker.is_finished:
                self.transcript.note("Cancelled.")
            self.show_status()

    async def _run_turn(self, prompt: str) -> None:
        self.transcript.show_prompt(prompt)
        session = await self.roost.link.attached()
        chosen = settings.choose(self._flags, session.agent, self.roost.link.env)
        await self._conversation.run_turn(session, chosen, prompt)

    async def _run_command(self, command: str) -> None:
        if command in _COMMANDS:
            await self.run_action(command.removeprefix("/"))
        else:
            hint = did_you_mean(command, _COMMANDS) or " /help lists the commands."
            self.transcript.show_error(f"Unknown command '{command}'.{hint}")
        self.transcript.scroll_end(animate=False)

    def action_mcp(self) -> None:
        self.app.push_screen(ServerPicker(self.roost))

    def action_top(self) -> None:
        self.app.push_screen(Dashboard(self.roost))

    def action_tools(self) -> None:
        self.app.push_screen(ToolPicker(self.roost))

    def action_resources(self) -> None:
        self.app.push_screen(ResourcePicker(self.roost))

    def action_prompts(self) -> None:
        self.app.push_screen(PromptPicker(self.roost))

    def action_trust(self) -> None:
        self.roost.start(self.roost.trust())

    def action_cancel(self) -> None:
        self.roost.cancel()

    def action_clear(self) -> None:
        self.roost.cancel()
        self._turn = None
        self.transcript.clear()
        self._conversation = Conversation(self.transcript)
        self.show_status()

    def action_help(self) -> None:
        intro = Text("Anything but a command goes to the model, with the tools connected by then.")
        tables = map(text.key_table, (_COMMANDS, _KEYS))
        self.transcript.add(Block(Text("\n\n").join([intro, *tables])))

    def action_quit(self) -> None:
        self.app.exit()

    def action_open_result(self) -> None:
        ended = [block for block in self.query(CallBlock) if block.live.call.result]
        if ended:
            ended[-1].open_result()

    def action_open_link(self) -> None:
        if linking := [block.live.call for block in self.query(CallBlock) if block.live.call.links]:
            self.app.push_screen(view_of_links(self.roost, linking[-1]))

    def action_page(self, pages: int) -> None:
        scroll = self.transcript.scroll_page_down if pages > 0 else self.transcript.scroll_page_up
        scroll(animate=False)
