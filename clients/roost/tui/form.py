"""Calls a tool from a form that is built from its schema."""

import json
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.suggester import SuggestFromList
from textual.widgets import Input, Static

from roost import arguments
from roost.agent.calls import ToolCall
from roost.tui import text
from roost.tui.blocks import Block, CallBlock
from roost.tui.controller import Controller
from roost.tui.view import View
from roost_protocol.errors import Code, RoostError
from roost_protocol.records import Tool
from roost_protocol.schemas import Property, properties

MOST_FIELDS = 50


def signature(parameter: Property) -> Text:
    return Text.assemble(
        text.line(parameter.name, "bold"),
        " ",
        text.line(parameter.type_name, text.ACCENT),
        (" required" if parameter.required else "", text.WAITING),
        "  ",
        text.line(parameter.description, text.FAINT, longest=2000),
    )


class Field(Input):
    """Left empty, its parameter is left out."""

    def __init__(self, parameter: Property) -> None:
        choices = parameter.choices or ([True, False] if parameter.types == ["boolean"] else [])
        spellings = [text.line(_spelt(choice)).plain for choice in choices]
        hints = [" | ".join(spellings)] if choices else []
        if parameter.default is not None:
            hints.append(f"(default: {_spelt(parameter.default)})")
        super().__init__(
            placeholder=text.line(" ".join(hints)).plain,
            suggester=SuggestFromList(spellings),
            compact=True,
        )
        self.parameter = parameter


class CallForm(View):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,shift+tab", "app.focus_previous", priority=True),
        Binding("down,tab", "app.focus_next", priority=True),
        Binding("ctrl+o", "open_result"),
    ]
    KEYS: ClassVar[dict[str, str]] = {
        "enter": "call",
        "↑↓": "field",
        "ctrl+o": "whole result",
        "ctrl+c": "cancel",
    }

    def __init__(self, roost: Controller, tool: Tool) -> None:
        super().__init__(f"Call {tool.name}")
        self.roost = roost
        self._tool = tool
        self._parameters = properties(tool.input_schema)
        self._fields = list(map(Field, self._parameters[:MOST_FIELDS]))
        self._json = Input(placeholder='{"name": "value"}', compact=True)
        self._outcome = VerticalScroll(id="outcome", can_focus=False)
        self._call: ToolCall | None = None

    def compose_body(self) -> ComposeResult:
        with VerticalScroll(id="fields", can_focus=False):
            if self._tool.description:
                yield Static(text.line(self._tool.description))
            for field in self._fields:
                yield Static(signature(field.parameter))
                yield field
            yield Static(text.plain("Any other arguments, as JSON", text.FAINT))
            yield self._json
        yield self._outcome

    def on_input_submitted(self) -> None:
        if self._call and self._call.result is None:
            return  # A second Enter must not repeat a write.
        try:
            self._call = ToolCall(self._tool.name, self._arguments())
        except RoostError as error:
            self._show(Block(text.plain(error.message), "!", text.BAD))
        else:
            self._show(CallBlock(self.roost.call(self._call)))

    def _arguments(self) -> str:
        pairs = [(field.parameter.name, field.value) for field in self._fields if field.value]
        given = ToolCall(arguments=self._json.value).parsed_arguments()
        given = arguments.from_pairs(pairs, self._tool.input_schema) | given
        if missing := [p.name for p in self._parameters if p.required and p.name not in given]:
            raise RoostError(Code.INVALID_PARAMS, f"Fill in {', '.join(missing)}.")
        # Half a surrogate pair stays an escape, which the call then refuses.
        return _spelt(given).encode(errors="backslashreplace").decode()

    def _show(self, block: Block) -> None:
        self._outcome.remove_children()
        self._outcome.mount(block)
        self._outcome.display = True

    def action_open_result(self) -> None:
        for block in self.query(CallBlock):
            block.open_result()


def _spelt(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
