import json

from hypothesis import given
from hypothesis import strategies as st

from roost.arguments import from_pairs
from roost_protocol.schemas import properties
from roost_protocol.text import inert

VALUES = {
    "integer": st.integers(),
    "number": st.floats(allow_nan=False, allow_infinity=False),
    "boolean": st.booleans(),
    "array": st.lists(st.integers() | st.text()),
    "object": st.dictionaries(st.text(), st.none() | st.text()),
}
KEYWORDS = ["type", "properties", "required", "$ref", "anyOf", "allOf", "enum", "const", "items"]
ODD_SCHEMAS = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.sampled_from(["string", "#/properties/type", "#"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYWORDS), inner),
)


@given(st.text())
def test_a_string_parameter_gets_exactly_what_was_typed(text):
    schema = {"properties": {"p": {"type": ["string", "null"]}}}
    assert from_pairs([("p", text)], schema) == {"p": text}


@given(st.sampled_from(list(VALUES)).flatmap(lambda kind: st.tuples(st.just(kind), VALUES[kind])))
def test_other_types_are_read_as_json(case):
    kind, value = case
    schema = {"properties": {"p": {"type": kind}}}
    assert from_pairs([("p", json.dumps(value))], schema) == {"p": value}


@given(st.dictionaries(st.sampled_from(KEYWORDS), ODD_SCHEMAS))
def test_any_schema_gives_its_properties(members):
    found = properties({"properties": members})
    assert [each.name for each in found] == list(members)
    assert all(each.type_name for each in found)


@given(st.text())
def test_inert_text_has_no_controls_and_keeps_json_equal(text):
    assert not any((ord(c) < 32 and c not in "\t\n") or 127 <= ord(c) < 160 for c in inert(text))
    assert json.loads(inert(json.dumps(text, ensure_ascii=False))) == text
