"""Questions to the user. What they ask about is shown whole, and scrolls if it is long."""

from typing import ClassVar, cast

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Button, Static

from roost.tui import text
from roost.tui.pager import Pager
from roost_protocol import indenting
from roost_protocol.events import ApprovalRequested
from roost_protocol.records import Decision

_FRAME_ROWS = 10  # For the border, the heading, the buttons and the keys.


class Dialog[Answer](ModalScreen[Answer]):
    """A box over the screen, which ends with an answer. Escape gives `refusal`."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "refuse"),
        Binding("left", "app.focus_previous"),
        Binding("right", "app.focus_next"),
        Binding("up", "scroll(-1)"),
        Binding("down", "scroll(1)"),
        Binding("pageup", "scroll(-4)", priority=True),
        Binding("pagedown", "scroll(4)", priority=True),
    ]

    def __init__(self, refusal: Answer) -> None:
        super().__init__()
        self._refusal = refusal
        self._is_withdrawn = False

    def on_resize(self) -> None:
        """Shares the rows among the parts that scroll. Only a limit in rows bounds the box too."""
        parts = list(self.query("VerticalScroll, Pager"))
        room = max(self.size.height - _FRAME_ROWS, 2)
        for part in parts[:-1]:
            part.styles.max_height = room // 3
            room -= min(part.virtual_size.height, room // 3) + 1
        parts[-1].styles.max_height = room

    def action_scroll(self, rows: int) -> None:
        self.query(VerticalScroll).first().scroll_relative(y=rows, animate=False)

    def answer(self, answer: Answer) -> None:
        if self.is_active:  # A second key may have been on its way.
            self.dismiss(answer)

    def action_refuse(self) -> None:
        self.answer(self._refusal)

    def withdraw(self) -> None:
        """Closes the dialog, as soon as it is in front."""
        self._is_withdrawn = True
        if self.is_mounted:
            self.action_refuse()

    def on_screen_resume(self) -> None:
        if self._is_withdrawn:
            self.action_refuse()


def buttons(**labels: str) -> Horizontal:
    """A row of buttons, by their ids."""
    return Horizontal(*(Button(label, id=id, compact=True) for id, label in labels.items()))


class Confirmation(Dialog[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "agree"), Binding("n", "refuse")]

    def __init__(self, question: str, details: str, verb: str) -> None:
        super().__init__(False)
        self._question, self._details, self._verb = question, details, verb

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Static(text.line(self._question, "bold"))
            yield VerticalScroll(Static(text.plain(self._details)))
            yield Static(text.key_hints(y=self._verb, n="cancel"))

    def action_agree(self) -> None:
        self.answer(True)


class Approval(Dialog[Decision]):
    """Asks whether a call may run.

    It may open while the user types, so no letter answers it, and Enter alone denies.
    """

    AUTO_FOCUS = "#deny"

    def __init__(self, request: ApprovalRequested) -> None:
        super().__init__("deny")
        self._request = request
        arguments = indenting.readable(request.arguments)
        self._arguments = Pager(arguments)
        # Room for its lines and their wrapping, as far as the window allows.
        self._arguments.styles.height = arguments.count("\n") + len(arguments) // 40 + 2
        self._arguments.can_focus = False

    def compose(self) -> ComposeResult:
        tool, agent = self._request.tool, self._request.agent
        question = f"Allow {agent} to run {tool}?" if agent else f"Allow {tool} to run?"
        always = f"Allow for {'its' if agent else 'this'} session"
        with Vertical():
            yield Static(text.line(question, "bold"))
            if agent:
                where = f"Server '{self._request.server}', in {self._request.project}"
                yield Static(text.line(where, text.FAINT))
            yield self._arguments
            yield buttons(deny="Deny", once="Allow once", session=always)
            yield Static(text.key_hints(**{"←→": "choose", "↑↓": "scroll"}, enter="ok", esc="deny"))

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.answer(cast(Decision, event.button.id))

    def action_scroll(self, rows: int) -> None:
        self._arguments.action_move(rows)
