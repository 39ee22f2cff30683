"""Questions to the user. What they ask about is shown whole, and scrolls if it is long."""

import json
from typing import ClassVar, TypeVar, cast

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Button, Static

from roost.agent.calls import ToolCall
from roost.tui import text
from roost.tui.pager import Pager
from roost_protocol.events import ApprovalRequested
from roost_protocol.records import Decision

Answer = TypeVar("Answer")


class Dialog(ModalScreen[Answer]):
    def answer(self, answer: Answer) -> None:
        if self.is_active:  # A second key may have been on its way.
            self.dismiss(answer)


class Confirmation(Dialog[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "answer(True)"),
        Binding("n,escape", "answer(False)"),
    ]

    def __init__(self, question: str, details: str, verb: str) -> None:
        super().__init__()
        self._question, self._details, self._verb = question, details, verb

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Static(text.line(self._question, "bold"))
            yield VerticalScroll(Static(text.plain(self._details)))
            yield Static(text.key_hints(y=self._verb, n="cancel"))

    def action_answer(self, answer: bool) -> None:
        self.answer(answer)


class Approval(Dialog[Decision]):
    """It may open while the user types, so no letter answers it, and Enter alone denies."""

    AUTO_FOCUS = "#deny"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "deny"),
        Binding("left", "app.focus_previous"),
        Binding("right", "app.focus_next"),
        Binding("up", "scroll_arguments(-1)"),
        Binding("down", "scroll_arguments(1)"),
        Binding("pageup", "scroll_arguments(-10)"),
        Binding("pagedown", "scroll_arguments(10)"),
    ]

    def __init__(self, request: ApprovalRequested, call: ToolCall) -> None:
        super().__init__()
        self._call = call
        self._request = request
        arguments = json.dumps(request.arguments, indent=2, ensure_ascii=False)
        self._arguments = Pager(arguments)
        # Room for its lines and their wrapping, up to the style sheet's limit.
        self._arguments.styles.height = arguments.count("\n") + len(arguments) // 40 + 2
        self._arguments.can_focus = False

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Static(text.line(f"Allow {self._request.tool} to run?", "bold"))
            yield self._arguments
            with Horizontal():
                yield Button("Deny", id="deny", compact=True)
                yield Button("Allow once", id="once", compact=True)
                yield Button("Allow for this session", id="session", compact=True)
            yield Static(text.key_hints(**{"←→": "choose", "↑↓": "scroll"}, enter="ok", esc="deny"))

    def on_mount(self) -> None:
        self.set_interval(0.1, self._close_if_moot)

    def _close_if_moot(self) -> None:
        if self._call.result is not None:  # It was cancelled, or the daemon has gone.
            self.answer("deny")

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.answer(cast(Decision, event.button.id))

    def action_deny(self) -> None:
        self.answer("deny")

    def action_scroll_arguments(self, rows: int) -> None:
        self._arguments.action_move(rows)
