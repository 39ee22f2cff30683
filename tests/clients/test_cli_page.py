"""The examples of docs/cli.md follow on from those of the README."""

import re

from tests.harness import ROOT


def test_each_server_is_added_before_an_example_names_it():
    text = (ROOT / "README.md").read_text() + (ROOT / "docs" / "cli.md").read_text()
    uses = list(re.finditer(r"roost (?:call|prompt) (\w+)\.", text))
    assert uses
    for use in uses:
        added = rf'roost add {use[1]} |"mcpServers": {{"{use[1]}"'
        assert re.search(added, text[: use.start()]), use[0]
