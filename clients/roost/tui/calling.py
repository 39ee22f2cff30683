"""The screen that calls a tool: its form, and the outcome in all the room that is left."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal, Vertical
from textual.widgets import Static

from roost import arguments
from roost.agent.calls import ToolCall
from roost.tui import text
from roost.tui.blocks import CallBlock, LiveCall
from roost.tui.controller import Controller
from roost.tui.form import Form
from roost.tui.pager import Pager
from roost.tui.view import View
from roost_protocol.records import Tool


class CallView(View):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+o", "open_result"),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
    ]
    KEYS: ClassVar[dict[str, str]] = {"enter": "call", "↑↓": "field", "ctrl+j": "new line"}
    MORE_KEYS: ClassVar[dict[str, str]] = {
        "tab": "next field",
        "→": "complete a listed value",
        "pgup pgdn": "scroll the result",
        "ctrl+o": "show the result alone",
        "ctrl+c": "cancel the call",
    }
    HELP_KEY = "f1"

    def __init__(self, roost: Controller, tool: Tool) -> None:
        super().__init__(f"Call {tool.name}")
        self.roost = roost
        self._tool = tool
        self._form = Form(tool.input_schema, tool.description or "", roost.drafts.get(tool.name))
        self._outcome = Container(id="outcome")
        self._call: ToolCall | None = None

    def compose_body(self) -> ComposeResult:
        with Container(classes="panes"):
            yield self._form
            yield self._outcome

    def on_unmount(self) -> None:
        self.roost.drafts[self._tool.name] = self._form.draft

    def on_form_submitted(self, form: Form.Submitted) -> None:
        if self._call and self._call.result is None:
            return  # A second Enter must not repeat a write.
        # Half a surrogate pair stays an escape, which the call then refuses.
        written = arguments.spelt(form.values).encode(errors="backslashreplace").decode()
        self._call = ToolCall(self._tool.name, written)
        self._outcome.remove_children()
        self._outcome.mount(_Outcome(self.roost.call(self._call)))
        self.add_class("called")

    def action_page(self, pages: int) -> None:
        for pager in self.query(Pager):
            pager.action_page(pages)

    def action_open_result(self) -> None:
        for block in self.query(CallBlock):
            block.open_result()


class _Outcome(Vertical):
    """A call's progress, and then its whole result."""

    def __init__(self, live: LiveCall) -> None:
        super().__init__(CallBlock(live, previews=False))
        self._call = live.call

    def on_mount(self) -> None:
        self.run_worker(self._show_result())

    async def _show_result(self) -> None:
        await self._call.ended.wait()
        if self._call.result:
            pager = Pager(self._call.result)
            pager.can_focus = False
            pager.set_class(self._call.is_error, "failed")
            await self.mount(Horizontal(Static(text.plain("  └ ", text.FAINT)), pager))
