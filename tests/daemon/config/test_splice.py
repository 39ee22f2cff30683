"""Splicing changes one member of a document, whatever its layout."""

import json

from hypothesis import given
from hypothesis import strategies as st

from roostd.config import jsonc, splice

TEXT = st.text('ab"\\/*{}[],: \n\u00e9\u2028', max_size=4)
VALUES = st.recursive(
    st.none() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)
GAPS = st.sampled_from(
    [
        "",
        " ",
        "\n",
        "\n\t",
        "\r\n  ",
        '/* NOTE "}, */',
        " // NOTE {',\n",
        "// NOTE\r",
        "// NOTE\u2028",
        "\ufeff",
        "// NOTE\x85\n",
    ]
)


@st.composite
def documents(draw):
    """Servers, and a text of them with comments wherever one may stand between entries."""
    servers = draw(st.dictionaries(TEXT, VALUES, max_size=4))
    members = [
        f"{draw(GAPS)}{json.dumps(name)}: {json.dumps(value)}{draw(GAPS)}"
        for name, value in servers.items()
    ]
    inside = ",".join(members) + ("," if members and draw(st.booleans()) else "") + draw(GAPS)
    return servers, f'{draw(GAPS)}{{"x": {{"a": 1}},{draw(GAPS)}"w": {{{inside}}}}}{draw(GAPS)}'


@given(documents(), TEXT, VALUES)
def test_adding_only_inserts_text(document, name, value):
    servers, text = document
    edited = splice.set_at(text, ["w", f"+{name}"], value)
    assert list(jsonc.parse(edited)["w"].items()) == [*servers.items(), (f"+{name}", value)]
    remaining = iter(edited)
    assert all(character in remaining for character in text)


@given(documents(), st.data())
def test_removing_keeps_the_other_entries_their_order_and_every_comment(document, data):
    servers, text = document
    name = data.draw(st.sampled_from([*servers, "absent"]))
    edited = splice.remove_member(text, "w", name)
    parsed = jsonc.parse(edited)
    assert list(parsed["w"].items()) == [item for item in servers.items() if item[0] != name]
    assert parsed["x"] == {"a": 1} and edited.count("NOTE") == text.count("NOTE")


@given(documents(), st.lists(TEXT, min_size=1, max_size=3), VALUES)
def test_setting_at_any_depth_is_what_it_would_be_in_the_parsed_document(document, path, value):
    _, text = document
    holder = expected = jsonc.parse(text)
    *parents, name = path = ["w", *path]
    for key in parents:
        if not isinstance(holder.get(key), dict):
            holder[key] = {}
        holder = holder[key]
    holder[name] = value

    edited = splice.set_at(text, path, value)
    assert json.dumps(jsonc.parse(edited)) == json.dumps(expected)
    assert edited.count("NOTE") == text.count("NOTE")
    del holder[name]
    assert jsonc.parse(splice.remove_at(edited, path)) == expected


def test_many_duplicates_are_removed_in_one_pass():
    assert jsonc.parse(splice.remove_at("{" + '"a": 1, ' * 50_000 + "b: 2}", ["a"])) == {"b": 2}
