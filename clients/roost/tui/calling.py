"""The screen that uses a tool, resource or prompt: its form, and the outcome in the room left."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal, Vertical
from textual.widgets import Static

from roost.agent.calls import ToolCall
from roost.tui import text
from roost.tui.blocks import CallBlock, LiveCall
from roost.tui.controller import Controller
from roost.tui.form import Form
from roost.tui.offers import Offer, ResourceOffer, ToolOffer
from roost.tui.pager import Pager
from roost.tui.picker import Picker
from roost.tui.view import View
from roost_protocol.records import Resource


class CallView(View):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "submit"),
        Binding("ctrl+o", "open_result"),
        Binding("ctrl+l", "open_link"),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
    ]
    KEYS: ClassVar[dict[str, str]] = {"↑↓": "field", "ctrl+j": "new line"}
    MORE_KEYS: ClassVar[dict[str, str]] = {
        "tab": "next field",
        "→": "complete a listed value",
        "pgup pgdn": "scroll the result",
        "ctrl+o": "show the result alone",
        "ctrl+l": "open a link of the result",
        "ctrl+c": "cancel the call",
    }
    HELP_KEY = "f1"

    def __init__(self, roost: Controller, offer: Offer) -> None:
        super().__init__(f"{offer.VERB.capitalize()} {offer.name}")
        self.roost = roost
        self._offer, self._draft_key = offer, f"{offer.VERB} {offer.name}"
        is_tool = isinstance(offer, ToolOffer)
        draft = roost.drafts.get(self._draft_key)
        self._form = Form(offer.schema, offer.description, draft, takes_json=is_tool)
        self.keys = {"enter": offer.VERB} | self.KEYS
        if not (is_tool or offer.schema["properties"]):
            self.keys = {"enter": f"{offer.VERB} again", "↑↓": "scroll"}
            self.add_class("formless")
        self._outcome = Container(id="outcome")
        self._call: ToolCall | None = None

    def compose_body(self) -> ComposeResult:
        with Container(classes="panes"):
            yield self._form
            yield self._outcome

    def on_mount(self) -> None:
        if self.has_class("formless"):
            self.action_submit()

    def action_submit(self) -> None:
        self._form.action_submit()

    def on_unmount(self) -> None:
        self.roost.drafts[self._draft_key] = self._form.draft

    def on_form_submitted(self, form: Form.Submitted) -> None:
        if self._call and self._call.result is None:
            return  # A second Enter must not repeat a write.
        self._call = self._offer.use(form.values)
        self._outcome.remove_children()
        self._outcome.mount(_Outcome(self.roost.call(self._call)))
        self.add_class("called")

    def action_page(self, pages: int) -> None:
        for pager in self.query(Pager):
            pager.action_page(pages)

    def action_open_result(self) -> None:
        for block in self.query(CallBlock):
            block.open_result()

    def action_open_link(self) -> None:
        if self._call and self._call.links:
            self.app.push_screen(view_of_links(self.roost, self._call))


class OfferList(Picker[Offer]):
    """A list in which Enter goes to the chosen item's form. It opens on its filter."""

    def __init__(self, roost: Controller, heading: str, *, uses_labels: bool = False) -> None:
        super().__init__(heading)
        self.roost = roost
        self.why_empty = "Loading…"
        self._uses_labels = uses_labels
        self._name_width = 0

    def show(self, items: Sequence[Offer]) -> None:
        self._name_width = max((text.width(self._label(each)) for each in items), default=0)
        super().show(items)

    def _label(self, offer: Offer) -> str:
        return offer.label if self._uses_labels else offer.name

    def searchable(self, item: Offer) -> str:
        return f"{self._label(item)} {item.description}"

    def row_of(self, item: Offer, width: int) -> Text:
        name_width = min(self._name_width, width * 3 // 5)
        return text.row(
            (text.line(self._label(item), "bold"), name_width),
            (text.line(item.description, text.FAINT), width - name_width - 2),
        )

    def details_of(self, item: Offer | None) -> Text:
        return item.details() if item else text.plain(self.why_empty)

    def choose(self, item: Offer) -> None:
        if self.is_active:
            self.app.push_screen(CallView(self.roost, item))


def view_of_links(roost: Controller, call: ToolCall) -> View:
    """The screen that reads the result's link, or that lists them if it has several."""
    links = [
        ResourceOffer(Resource("", link["uri"], None, link.get("name"), link.get("description")))
        for link in call.links
    ]
    return CallView(roost, links[0]) if len(links) == 1 else _LinkPicker(roost, call.name, links)


class _LinkPicker(OfferList):
    KEYS: ClassVar[dict[str, str]] = {"enter": ResourceOffer.VERB, "↑↓": "choose"}

    def __init__(self, roost: Controller, source: str, links: Sequence[Offer]) -> None:
        super().__init__(roost, f"Links from {source}")
        self._links = links

    def on_mount(self) -> None:
        self.show(self._links)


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
            pager.can_focus = self.screen.has_class("formless")
            pager.set_class(self._call.is_error, "failed")
            await self.mount(Horizontal(Static(text.plain("  └ ", text.FAINT)), pager))
            pager.focus()
