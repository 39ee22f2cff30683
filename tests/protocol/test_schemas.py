"""At these sizes, anything quadratic would run into the test's time limit."""

import pytest

from roost_protocol.schemas import outline, properties

SIZE = 30_000


def referring(count, definitions, target=lambda _: "shared"):
    members = {f"p{n}": {"$ref": f"#/$defs/{target(n)}"} for n in range(count)}
    return {"properties": members, "$defs": definitions}


def yielded(found):
    return sum(len(f"{each.description}{each.choices}{each.type_name}") for each in found)


WIDE = {"anyOf": [{"type": "string", "enum": [f"v{n}"]} for n in range(SIZE)]}
LONG = {"type": "string", "description": "word " * 20_000, "default": "x" * 100_000}
DETOURS = {f"d{n}": {"allOf": [{"$ref": "#/$defs/shared"}]} for n in range(SIZE)}


@pytest.mark.parametrize(
    "schema",
    [
        referring(SIZE, {"shared": WIDE}),
        referring(SIZE, {"shared": LONG}),
        referring(SIZE, {"shared": WIDE, **DETOURS}, "d{}".format),
    ],
    ids=["wide", "long", "by detours"],
)
def test_a_definition_that_many_refer_to_is_not_multiplied(schema):
    for found in (properties(schema), [member for _, member in outline(schema)]):
        assert len(found) == SIZE and {each.type_name for each in found} == {"string"}
        assert yielded(found[:1]) > 100_000 and yielded(found) < 100 * SIZE


def test_many_required_properties():
    names = [f"p{n}" for n in range(400_000)]
    found = properties({"properties": {name: {} for name in names}, "required": names[1:]})
    assert [each.name for each in found if not each.required] == ["p0"]


def test_an_ordinary_shared_definition_is_whole_for_each_of_its_users():
    colour = {"description": "A colour", "enum": ["red", "blue"], "default": "red"}
    schema = referring(50, {"shared": {"anyOf": [colour, {"type": "null"}]}})
    assert {
        (each.type_name, each.description, each.default, *each.choices)
        for each in properties(schema)
    } == {("string|null", "A colour", "red", "red", "blue")}


def test_cycles_and_long_chains_end():
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/shared"}}}
    loop = {"anyOf": [{"$ref": "#/$defs/shared"}, node]}
    found = outline(referring(1, {"shared": loop}))
    assert [(depth, each.name) for depth, each in found] == [(0, "p0"), (1, "next")]
    chain = {f"d{n}": {"$ref": f"#/$defs/d{n + 1}"} for n in range(SIZE)}
    assert len(outline(referring(SIZE, chain, "d{}".format))) == SIZE


@pytest.mark.parametrize(
    ("reference", "types"),
    [
        ("#/$defs/a~1b~0", ["string"]),
        ("#/$defs/Id%3CUser%3E", ["string"]),
        ("#/$defs/either/anyOf/1", ["string"]),
        ("#/$defs/deep" + "/items" * 9, ["string"]),
        ("#", ["object"]),
        ("#/$defs/either/anyOf/2", []),
        ("#anchor", []),
    ],
)
def test_a_reference_is_read_as_a_json_pointer(reference, types):
    deep = text = {"type": "string"}
    for _ in range(9):
        deep = {"type": "array", "items": deep}
    either = {"anyOf": [{"type": "null"}, text]}
    definitions = {"a/b~": text, "Id<User>": text, "either": either, "deep": deep}
    schema = {"type": "object", "properties": {"p": {"$ref": reference}}, "$defs": definitions}
    assert properties(schema)[0].types == types
