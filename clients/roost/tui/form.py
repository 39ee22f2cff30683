"""A form that is built from a JSON Schema, and gives the object that the user has filled in."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from rich.text import Text
from textual.actions import SkipAction
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalGroup, VerticalScroll
from textual.message import Message
from textual.widgets import Static

from roost import arguments, bounds
from roost.tui import parameters, text
from roost.tui.editing import TextEditor
from roost_protocol.errors import Code, RoostError
from roost_protocol.schemas import Property, properties

# What was typed, by parameter. None stands for the field that takes any other arguments.
Draft = Mapping[str | None, str]


class Field(VerticalGroup):
    """A label, an editor, and what is wrong with its text."""

    def __init__(self, label: Text, editor: TextEditor) -> None:
        self.editor = editor
        self._problem = Static(classes="problem")
        super().__init__(Static(label), editor, self._problem)

    def read_into(self, values: dict[str, Any]) -> None:
        """Adds the field's value, or raises what is wrong with it."""
        raise NotImplementedError

    def show_problem(self, problem: str) -> None:
        self._problem.update(text.start_of(problem, 300) if problem else Text())
        self._problem.display = bool(problem)

    def on_text_area_changed(self) -> None:
        self.show_problem("")


class ParameterField(Field):
    """One parameter. Left empty, it is left out, unless it is required."""

    def __init__(
        self, parameter: Property, schema: dict[str, Any], shape: str, typed: str, is_strict: bool
    ) -> None:
        label = parameters.signature(parameter)
        if shape:
            label += Text("\n") + text.line(shape, text.ACCENT)
        choices = [text.line(choice).plain for choice in arguments.choices(parameter, schema)]
        super().__init__(label, TextEditor(typed, parameters.hint(parameter, schema), choices))
        self._parameter, self._schema, self._is_strict = parameter, schema, is_strict

    def read_into(self, values: dict[str, Any]) -> None:
        parameter, typed = self._parameter, self.editor.typed
        if parameter.name in values:
            return
        if typed:
            values[parameter.name] = arguments.parse_value(typed, parameter, self._schema)
            if self._is_strict:
                bounds.check(values[parameter.name], parameter, self._schema)
        elif parameters.is_demanded(parameter):
            raise RoostError(Code.INVALID_PARAMS, f"Fill in {parameter.name}.")
        elif parameter.required:
            values[parameter.name] = parameter.default


class JsonField(Field):
    """Any arguments as one JSON object, which overrides the other fields."""

    def __init__(self, typed: str) -> None:
        label = text.plain("Any other arguments, as JSON", text.FAINT)
        super().__init__(label, TextEditor(typed, Text('{"name": "value"}')))

    def read_into(self, values: dict[str, Any]) -> None:
        try:
            given = arguments.parse_json(self.editor.typed.strip() or "{}")
        except ValueError as error:
            raise RoostError(Code.INVALID_PARAMS, f"This is not JSON: {error}.") from None
        if not isinstance(given, dict):
            raise RoostError(Code.INVALID_PARAMS, 'Write an object: {"name": "value"}.')
        values |= given


class Form(VerticalScroll, can_focus=False):
    """A field for each parameter. Enter posts `Submitted`, or goes to the first faulty field.

    A strict form checks choices, ranges and lengths. Others leave that to the server, whose author
    may want to see it refuse.
    """

    DEFAULT_CSS = """
    Form {
        height: auto;
        max-height: 100%;
        padding: 0 1;
        .introduction, Field { margin-top: 1; }
        TextEditor { height: auto; max-height: 8; padding: 0; }
        TextEditor:focus { background: $panel; }
        .problem { display: none; color: $error; }
    }
    """
    # They have priority, so that keys typed ahead reach the field that they are meant for.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "step(-1)", priority=True),
        Binding("down", "step(1)", priority=True),
        Binding("shift+tab", "leave_field(-1)", priority=True),
        Binding("tab", "leave_field(1)", priority=True),
        Binding("enter", "submit"),
    ]

    @dataclass
    class Submitted(Message):
        values: dict[str, Any]

    def __init__(
        self,
        schema: dict[str, Any],
        introduction: str = "",
        draft: Draft | None = None,
        *,
        takes_json: bool = True,
        is_strict: bool = False,
    ) -> None:
        super().__init__()
        self._introduction = introduction
        draft, shapes, members = draft or {}, parameters.shapes(schema), properties(schema)
        self._fields: dict[str | None, Field] = {
            each.name: ParameterField(
                each, schema, shapes.get(each.name, ""), draft.get(each.name, ""), is_strict
            )
            for each in members[: parameters.MOST_SHOWN]
        }
        if takes_json or len(members) > parameters.MOST_SHOWN:
            self._fields[None] = JsonField(draft.get(None, ""))
        self.can_focus = not self._fields  # Something has to take Enter.

    @classmethod
    def for_elicitation(cls, requested_schema: dict[str, Any]) -> Self:
        """A server's question, with its defaults filled in."""
        defaults = (each for each in properties(requested_schema) if each.default is not None)
        draft: Draft = {each.name: arguments.spelt(each.default) for each in defaults}
        return cls(requested_schema, "", draft, takes_json=False, is_strict=True)

    @property
    def draft(self) -> Draft:
        return {name: field.editor.typed for name, field in self._fields.items()}

    def compose(self) -> ComposeResult:
        if self._introduction:
            yield Static(text.line(self._introduction, longest=2000), classes="introduction")
        yield from self._fields.values()

    def on_text_editor_submitted(self) -> None:
        self.action_submit()

    def action_submit(self) -> None:
        if (values := self.read()) is not None:
            self.post_message(self.Submitted(values))

    def read(self) -> dict[str, Any] | None:
        """The values. If a field is wrong, it goes there and returns None."""
        values: dict[str, Any] = {}
        faulty = []
        for name in sorted(self._fields, key=lambda name: name is not None):  # The JSON first.
            field = self._fields[name]
            try:
                field.read_into(values)
                field.show_problem("")
            except RoostError as error:
                field.show_problem(error.message)
                faulty.append(field)
        if faulty:
            self.screen.set_focus(faulty[0].editor)
            self._reveal(faulty[0])
        return None if faulty else values

    def on_descendant_focus(self) -> None:
        for field in self._fields.values():
            if field.editor is self.screen.focused:
                self._reveal(field)

    def on_resize(self) -> None:
        self.on_descendant_focus()

    def on_text_area_changed(self) -> None:
        self.on_descendant_focus()

    def _reveal(self, field: Field) -> None:
        """Scrolls to the whole field, or to its editor where the label leaves it no room."""

        def scroll() -> None:
            fits = field.outer_size.height <= self.size.height
            self.scroll_to_widget(field if fits else field.editor, animate=False, immediate=True)

        self.call_after_refresh(scroll)

    def action_step(self, direction: int) -> None:
        """Moves the cursor by a row, and from a field's edge to the next field."""
        editor = self.screen.focused
        if not isinstance(editor, TextEditor):
            raise SkipAction
        rows, place = editor.navigator, editor.cursor_location
        if direction < 0 and not rows.is_first_wrapped_line(place):
            editor.action_cursor_up()
        elif direction > 0 and not rows.is_last_wrapped_line(place):
            editor.action_cursor_down()
        else:
            self.action_leave_field(direction)

    def action_leave_field(self, direction: int) -> None:
        (self.screen.focus_next if direction > 0 else self.screen.focus_previous)()
