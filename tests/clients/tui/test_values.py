"""What is made of typed values: URIs from templates, and the limits of a server's question."""

from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost import RoostError, bounds
from roost.tui import templates
from roost_protocol.schemas import Property

VALUES = {"var": "value", "hello": "Hello World!", "path": "/foo/bar", "x": "1024", "y": "768"}


# The examples of RFC 6570, section 1.2.
@pytest.mark.parametrize(
    ("template", "uri"),
    [
        ("{hello}", "Hello%20World%21"),
        ("{+path}/here", "/foo/bar/here"),
        ("X{#hello}", "X#Hello%20World!"),
        ("map?{x,y}", "map?1024,768"),
        ("X{.x,y}", "X.1024.768"),
        ("{/var,x}/here", "/value/1024/here"),
        ("{;x,y}", ";x=1024;y=768"),
        ("{?x,unset,y}", "?x=1024&y=768"),
        ("?fixed=yes{&x}", "?fixed=yes&x=1024"),
        ("{var:3}{/unset*}", "val"),
    ],
)
def test_templates_expand(template, uri):
    assert templates.expand(template, VALUES) == uri


@given(st.text(), st.text("{}+?,:*a1²"))
def test_a_value_stays_in_its_place_and_any_template_is_read(value, template):
    _, spelt, end = templates.expand("x/{id}/y", {"id": value}).split("/")
    assert (unquote(spelt), end) == (value, "y")
    templates.expand(template, dict.fromkeys(templates.variables(template), value))


@pytest.mark.parametrize(
    ("schema", "good", "bad", "wanted"),
    [
        ({"minimum": 0, "maximum": 9}, 0, -1, "0 to 9; got -1"),
        ({"maximum": 0.5, "minimum": "odd"}, 0.5, 1, "at most 0.5; got 1"),
        ({"minLength": 2}, "éé", "é", "at least 2 characters; got 1"),
        ({"maxItems": 1}, ["a"], ["a", "b"], "at most 1 item; got 2"),
        ({"oneOf": [{"const": "a", "title": "A"}]}, "a", "A", "one of a"),
        ({"type": "array", "items": {"enum": ["a", "b"]}}, ["b"], ["b", "c"], "one of a, b"),
    ],
)
def test_bounds(schema, good, bad, wanted):
    parameter = Property("p", schema, {}, False)
    bounds.check(good, parameter, {})
    with pytest.raises(RoostError) as refusal:
        bounds.check(bad, parameter, {})
    assert refusal.value.message == f"Parameter 'p' takes {wanted}."
