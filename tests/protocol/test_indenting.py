"""JSON is indented for a reader only while that stays in proportion to its size."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.results import read_result, result_text
from roost_protocol.indenting import is_shallow, readable


@given(st.lists(st.text('[]{}"\\ a'), max_size=40))
def test_brackets_in_strings_neither_add_depth_nor_hide_it(strings):
    value = None
    for string in strings:
        value = [string, value]
    assert is_shallow(json.dumps(value)) == (len(strings) <= 32)


def test_wide_json_is_indented():
    value = [{"a": [number]} for number in range(100)]
    assert readable(value) == json.dumps(value, indent=2)


@pytest.mark.parametrize("levels", [33, 10_000])
def test_a_deep_result_stays_compact(levels):
    deep = "[" * levels + "]" * levels
    assert result_text(read_result(f'{{"structuredContent":{deep}}}'.encode())) == deep
