"""`x-mcp-header`: which annotations are allowed, and how values are spelt."""

import json

import pytest
from msgspec import Raw

from roost import RoostError
from roostd.mcp.headers import call_headers, find_mirrors

TEXT = {"type": "string", "x-mcp-header": "A"}


def mirrored(value):
    arguments = Raw(json.dumps({"outer": {"inner": value}}).encode())
    return call_headers("t", {"A": ("outer", "inner")}, arguments).get("Mcp-Param-A")


@pytest.mark.parametrize(
    ("value", "header"),
    [
        ("a b", "a b"),
        ("", ""),
        (False, "false"),
        (-7.0, "-7"),
        (None, None),
        ("é", "=?base64?w6k=?="),
        (" a", "=?base64?IGE=?="),
        ("a\r\nb", "=?base64?YQ0KYg==?="),
        ("=?base64?a?=", "=?base64?PT9iYXNlNjQ/YT89?="),
    ],
)
def test_values(value, header):
    assert mirrored(value) == header


def test_an_integer_that_javascript_would_round_is_refused():
    with pytest.raises(RoostError, match="travels in a header"):
        mirrored(2**53)


def test_only_annotations_count_and_not_data_that_looks_like_one():
    inner = {"properties": {"x-mcp-header": TEXT}, "default": {"x-mcp-header": 1}}
    assert find_mirrors({"properties": {"o": inner}}) == {"A": ("o", "x-mcp-header")}


@pytest.mark.parametrize(
    "properties",
    [
        {"a": TEXT | {"x-mcp-header": ""}},
        {"a": TEXT | {"x-mcp-header": "A\n"}},
        {"a": TEXT | {"type": "number"}},
        {"a": TEXT, "b": TEXT | {"x-mcp-header": "a"}},
        {"a": {"items": TEXT}},
        {"a": {"anyOf": [{"properties": {"b": TEXT}}]}},
        {"a": {"$defs": {"b": TEXT}}},
    ],
)
def test_forbidden_annotations(properties):
    with pytest.raises(ValueError, match="x-mcp-header"):
        find_mirrors({"properties": properties})
