import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roostd.sessions import naming
from roostd.sessions.naming import FLAT, GATEWAY, QUALIFIED
from tests.harness import json_of

# Few letters, so that names clash often.
NAMES = st.lists(
    st.sampled_from(["a", "A", "b", "_", "-", ".", "1", "\u00e9", "mcp", "x" * 30, "_x0123abcd"]),
    min_size=1,
    max_size=4,
).map("".join)
SERVERS = st.dictionaries(NAMES, st.lists(NAMES, unique=True, max_size=5), max_size=5)


@pytest.mark.parametrize(
    ("style", "server", "tool", "name"),
    [
        (QUALIFIED, "my-server", "do.thing", "mcp__my_server__do_thing"),
        (FLAT, "zai-vision", "analyze_image", "zai-vision_analyze_image"),
        (FLAT, "tushareMcp", "getData", "tusharemcp_getdata"),
        (FLAT, "12306", "trains", "mcp_12306_trains"),
        # People write suffixed names into rules, so these must never change.
        (QUALIFIED, "s", "t" * 80, "mcp__s__" + "t" * 46 + "_xd30284a1"),
    ],
)
def test_the_forms_of_a_name(style, server, tool, name):
    assert naming.assign(style, server, [tool], [server]) == {tool: name}


@pytest.mark.parametrize("style", [QUALIFIED, FLAT, GATEWAY], ids=["qualified", "flat", "gateway"])
@given(SERVERS)
def test_names_are_valid_unique_findable_and_independent_of_order(style, servers):
    form = r"[a-z][a-z0-9_-]*" if style.is_flat else r"mcp__[A-Za-z0-9_]+"
    taken = []
    for server, tools in servers.items():
        names = naming.assign(style, server, tools, servers)
        assert list(names) == tools
        assert names == naming.assign(style, server, tools[::-1], list(servers)[::-1])
        for name in names.values():
            assert re.fullmatch(form, name) and len(name) <= style.longest
            assert server in naming.possible_owners(style, name, servers)
        taken += names.values()
    assert len(taken) == len(set(taken))


@pytest.mark.parametrize("style", ["qualified", "flat"])
def test_awkward_names_reach_their_own_tools_whichever_server_connects_first(world, style):
    tools = ["a.b", "a_b", "A_b", "t" * 80, "\u5929\u6c14", "b__c", "c"]
    servers = ["a", "a__b", "My Server", "my.server", "org/" + "n" * 68]
    world.configure({server: world.fake_with(tools, share="session") for server in servers})
    session = world.session(naming=style)
    listed = session.tools()
    assert len({tool.name for tool in listed}) == len(tools) * len(servers)
    assert any("lower case" in note for note in session.servers().notes) == (style == "flat")

    cold = world.session(naming=style, warm_up="none")
    for tool in reversed(listed):
        assert cold.request("tools.describe", name=tool.name)["server"] == tool.server
        assert json_of(cold.call(tool.name))["tool"] == tool.tool
