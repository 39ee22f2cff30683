"""A server's question to the user: a form to fill in, or an address to visit.

Either may open while the user types, so text and one Enter send nothing and open nothing.
"""

from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.widgets import Button, Static

from roost.tui import addresses, text
from roost.tui.dialogs import Dialog, buttons
from roost.tui.form import Form
from roost_protocol.events import ElicitationRequested

_LONGEST_MESSAGE = 20_000


class Elicitation(Dialog[dict[str, Any]]):
    """Its answer has the `action` and the `content` of `elicitation.answer`."""

    def __init__(self, request: ElicitationRequested) -> None:
        super().__init__({"action": "cancel"})
        self.server, self.params = request.server, request.params
        self.message = text.start_of(str(self.params.get("message") or ""), _LONGEST_MESSAGE)

    @staticmethod
    def of(request: ElicitationRequested) -> Elicitation:
        return (_Visit if request.params.get("mode") == "url" else _Questionnaire)(request)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button.id in ("decline", "cancel"):
            self.answer({"action": event.button.id})


class _Questionnaire(Elicitation):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("up", "app.focus_previous")]

    def compose(self) -> ComposeResult:
        schema = self.params.get("requestedSchema")
        self._form = Form.for_elicitation(schema if isinstance(schema, dict) else {})
        with Vertical():
            yield Static(text.line(f"Server '{self.server}' asks you", "bold"))
            yield VerticalScroll(Static(self.message), can_focus=False)
            yield self._form
            yield buttons(send="Send", decline="Decline", cancel="Cancel")
            yield Static(
                text.key_hints(**{"↑↓ tab": "move"}, enter="check, then send", esc="cancel")
            )

    def on_form_submitted(self) -> None:
        self.set_focus(self.query_one("#send"))

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button.id == "send" and (values := self._form.read()) is not None:
            self.answer({"action": "accept", "content": values})


class _Visit(Elicitation):
    AUTO_FOCUS = "#cancel"

    def compose(self) -> ComposeResult:
        self._url = str(self.params.get("url") or "")
        ways = {"open": "Open in the browser"} if addresses.can_open(self._url) else {}
        with Vertical():
            yield Static(text.line(f"Server '{self.server}' asks you to visit a page", "bold"))
            # The address comes first, where no message can push it out of sight.
            body = addresses.describe(self._url) + text.plain("\n\n")
            yield VerticalScroll(Static(body + self.message), can_focus=False)
            yield buttons(cancel="Cancel", **ways, copy="Copy the address", decline="Decline")
            yield Static(
                text.key_hints(**{"←→": "choose", "↑↓": "scroll"}, enter="ok", esc="cancel")
            )

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button.id == "open":
            addresses.open_in_browser(self._url)
        elif event.button.id == "copy":
            self.app.copy_to_clipboard(text.spelt_out(self._url))
        else:
            return
        self.answer({"action": "accept"})
