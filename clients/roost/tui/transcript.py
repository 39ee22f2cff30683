"""The transcript: the daemon's notices, the user's prompts, the model's answers and all calls."""

from textual.containers import VerticalScroll

from roost.agent.calls import ToolCall
from roost.tui import text
from roost.tui.blocks import Block, CallBlock, LiveCall
from roost_protocol import events
lazy from roost.agent.model import Reply

_KEPT_BLOCKS = 300


class Transcript(VerticalScroll, can_focus=False):
    """The entries so far, which follow the daemon's events and observe the agent loop."""

    def __init__(self) -> None:
        super().__init__()
        self._blocks: list[Block] = []
        self._notices: dict[str, Block] = {}
        self._in_flight: list[LiveCall] = []
        self._answer: Block | None = None

    def on_mount(self) -> None:
        self.anchor()

    def add(self, block: Block) -> Block:
        if self.is_attached:  # Calls still end while the app closes.
            self._blocks.append(block)
            self.mount(block)
            if len(self._blocks) > _KEPT_BLOCKS:
                self._blocks.pop(0).remove()
        return block

    def clear(self) -> None:
        self._blocks.clear()
        self.remove_children()

    def show_prompt(self, prompt: str) -> None:
        self._answer = None
        self.add(Block(text.plain(prompt, "bold"), ">"))
        self.scroll_end(animate=False)

    def show_error(self, message: str) -> None:
        self.add(Block(text.plain(message), "!", text.BAD))

    def show_event(self, event: events.Event) -> None:
        match event:
            case events.Info():
                self.note(event.message)
            case events.InfoBlockStart():
                style = text.WAITING if event.loading else text.ACCENT
                self._notices[event.id] = self.add(Block(text.plain(event.header), style=style))
            case events.InfoBlockAppend() if notice := self._notices.get(event.id):
                if not event.loading:
                    notice.mark = text.plain("*", text.ACCENT)
                    del self._notices[event.id]
                notice.add_line(text.plain(event.detail))
            case events.ApprovalRequested(request_id=None):
                pass  # The call is an agent's, even if the user has one to the same tool.
            case events.ToolStart() | events.ApprovalRequested() if live := self.call_of(event):
                live.awaits_approval = isinstance(event, events.ApprovalRequested)
            case events.ToolUpdate() if live := self.call_of(event):
                live.update = event

    def call_of(
        self, event: events.ToolStart | events.ToolUpdate | events.ApprovalRequested
    ) -> LiveCall | None:
        """The call that an event is about. The daemon takes up one tool's calls in their order."""
        self._in_flight = [live for live in self._in_flight if live.call.result is None]
        for live in self._in_flight:
            if live.call.name == event.tool and live.request_id in (None, event.request_id):
                live.request_id = event.request_id
                return live
        return None

    def track(self, call: ToolCall) -> LiveCall:
        live = LiveCall(call)
        self._in_flight.append(live)
        self.add(CallBlock(live))
        return live

    def text_arrived(self, more: str, /) -> None:
        if self._answer is None and more.strip():
            self._answer = self.add(Block(text.plain(more.lstrip()), "●", ""))
        elif self._answer is not None:
            self._answer.head.append(text.spelt_out(more))
            self._answer.redraw()

    def reply_ended(self, reply: Reply) -> None:
        if self._answer is not None:
            self._answer.head = text.plain(reply.text.strip())
            self._answer.redraw()
        elif not reply.calls:
            self.note("The model's answer was empty.")
        self._answer = None

    def call_started(self, call: ToolCall) -> None:
        self.track(call)

    def note(self, message: str, /) -> None:
        self.add(Block(text.plain(message)))
