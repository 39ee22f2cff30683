"""The form: for a tool against the real daemon, and alone for a question or a prompt."""

import contextlib

import pytest
from textual import events
from textual.app import App

from roost.tui.form import Form
from tests.clients.tui.driver import Tui, open_tui
from tests.fakes.model_endpoint import Endpoint

SIZES = pytest.mark.parametrize("size", [(80, 24), (160, 48)])
PASTES = {
    "DELETE FROM users\rWHERE id = 7": "DELETE FROM users\nWHERE id = 7",
    "  all:\r\n\tcc ↵ \x1b[2J\x0c\u2028[/b]": "  all:\n\tcc ↵ \x1b[2J\x0c\u2028[/b]",
}
TEXT = {"type": "string"}


@contextlib.asynccontextmanager
async def open_form(world, members, size=(80, 24), name="echo", **schema):
    """Gives the TUI on the tool's form, and a function that gives the arguments of all calls."""
    journal = world.journal()
    tool = {"name": name, "inputSchema": {"properties": members, **schema}}
    world.configure(s=world.fake_with([tool], *journal.option))
    async with open_tui(world, size=size) as tui:
        await tui.enter("/tools")
        await tui.sees(f"> mcp__s__{name}")
        await tui.press("enter")
        await tui.sees(f"Call mcp__s__{name}")
        yield tui, lambda: [each["arguments"] for each in journal.calls()]


async def paste(tui, text):
    tui.app.post_message(events.Paste(text))
    await tui.sees(text.split()[0])
    assert "\x1b" not in tui.screen()


@pytest.mark.parametrize("pasted", PASTES)
async def test_a_paste_reaches_the_tool_whole(world, pasted):
    async with open_form(world, {"text": TEXT}) as (tui, calls):
        await paste(tui, pasted)
        await tui.press("enter")
        await tui.until(calls)
    assert calls() == [{"text": PASTES[pasted]}]


@pytest.mark.parametrize("pasted", PASTES)
async def test_a_paste_reaches_the_model_whole(world, pasted):
    model = Endpoint(world, "Heard")
    async with open_tui(world, model) as tui:
        await paste(tui, pasted)
        await tui.press("enter")
        await tui.sees("Heard")
    assert model.requests[0]["messages"][0]["content"] == PASTES[pasted]


async def test_fields_take_several_lines_and_are_remembered(world):
    members = {"text": TEXT, "size": {"enum": ["small", "large"]}}
    async with open_form(world, members, name="order") as (tui, calls):
        await tui.press("a", "ctrl+j", "b", "up", "1", "down", "down", "l", "right", "enter")
        await tui.sees("✓")
        await tui.press("escape", "enter", "2", "enter")
        await tui.until(lambda: len(calls()) == 2)
    assert calls() == [{"text": "a1\nb", "size": "large"}, {"text": "a1\nb2", "size": "large"}]


async def test_a_default_is_not_demanded_and_items_show_their_shape(world):
    edit = {"properties": {"old": TEXT, "at": {"type": "array", "items": {"type": "integer"}}}}
    members = {
        "edits": {"type": "array", "items": {"$ref": "#/$defs/edit"}},
        "kind": TEXT | {"default": "png"},
        "until": {"default": None},
    }
    schema = {"required": ["kind", "until"], "$defs": {"edit": edit | {"required": ["old"]}}}
    async with open_form(world, members, name="order", **schema) as (tui, calls):
        await tui.sees('[{"old": string, "at"?: [integer, …]}, …]', without="required")
        await tui.press("enter")
        await tui.until(calls)
    assert calls() == [{"kind": "png", "until": None}]


@SIZES
async def test_a_field_with_an_error_is_scrolled_to_and_focused(world, size):
    members = {f"p{n}": {"type": "integer"} for n in range(30)}
    async with open_form(world, members, size, "order", required=["p25"]) as (tui, calls):
        await tui.press("x", "tab", "enter")
        await tui.sees("'p0' takes integer")
        await tui.press("backspace", "enter")
        await tui.sees("p25 integer required", "Fill in p25.")
        await tui.press("7", "enter")
        await tui.until(calls)
    assert calls() == [{"p25": 7}]


@pytest.mark.parametrize(("size", "rows"), [((80, 24), 7), ((160, 48), 40)])
async def test_the_result_fills_the_free_space_and_scrolls(world, size, rows):
    async with open_form(world, {"text": TEXT}, size) as (tui, _):
        tui.app.post_message(events.Paste("".join(f"line {n}.\n" for n in range(100))))
        await tui.sees("line 99.")
        await tui.press("enter")
        await tui.sees("└ line 0.", f"line {rows}.")
        await tui.press("pagedown")
        await tui.sees("└ line", without="└ line 0.")


class Alone(App):
    def __init__(self, make_form):
        super().__init__()
        self.make_form, self.values = make_form, None

    def compose(self):
        yield self.make_form()

    def on_form_submitted(self, form):
        self.values = form.values


async def test_it_shows_an_elicitation():
    colours = [{"const": "#f00", "title": "Red"}, {"const": "#00f", "title": "Blue"}]
    members = {
        "who": TEXT | {"title": "Your name", "default": "Ada"},
        "colours": {"type": "array", "items": {"anyOf": colours}},
        "size": TEXT | {"enum": ["s"], "enumNames": ["Small"]},
    }
    app = Alone(lambda: Form.for_elicitation({"properties": members}))
    async with app.run_test() as pilot:
        tui = Tui(pilot)
        await tui.sees("Your name", "#f00 (Red) | #00f (Blue)", "s (Small)")
        await tui.press("down", "#", "0", "right", "enter")
        await tui.until(lambda: app.values)
    assert app.values == {"who": "Ada", "colours": ["#00f"]}


async def test_a_question_without_fields_is_answered_by_enter():
    app = Alone(lambda: Form.for_elicitation({"properties": {}}))
    async with app.run_test() as pilot:
        tui = Tui(pilot)
        await tui.press("down", "enter")
        await tui.until(lambda: app.values == {})
