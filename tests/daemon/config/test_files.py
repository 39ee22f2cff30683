"""Which files are read, and how."""

import codecs
import json
import os

import pytest

from roost import Code, RoostError
from roost_protocol import limits
from roostd.config import trust
from tests.harness import fake, json_of

ENTRY = '{"command": "sh", "args": ["a//b", "/*c*/", "\u00e9,]"]}'
CLEAN = f'{{\n  "mcpServers": {{\n    "s": {ENTRY}\n  }}\n}}\n'


def sh(*args, **more):
    return {"command": "sh", "args": list(args), **more}


def arguments(config):
    return {name: list(each.argv[1:]) for name, each in config.servers.items()}


def refusal(load, *args):
    with pytest.raises(RoostError) as caught:
        load(*args)
    assert caught.value.code == Code.CONFIG
    return caught.value.message


def test_each_of_the_six_files_replaces_the_whole_entry_of_those_before(world, load):
    files = [".ante/settings.json", ".config/mcp/mcp.json", ".agents/mcp.json"]
    files += [".agents/mcp/mcp.json", "project/.mcp.json", "project/mcp.json"]
    for number, path in enumerate(files):
        servers = {"s": sh(path, env={f"V{number}": "1"}), f"own{number}": sh()}
        world.write(path, {"mcpServers" if number else "mcp_servers": servers})
        locations = load().locations
        trust.grant(locations, trust.show(locations).digest)

        servers = load().servers
        assert servers["s"].argv[1:] == (path,)
        assert servers["s"].env == {f"V{number}": "1"}
        assert len(servers) == number + 2


def test_xdg_config_home_moves_the_user_file_and_the_env_file(world, load):
    world.configure(usual=sh())
    world.write("xdg/mcp/mcp.json", {"mcpServers": {"moved": sh("${WORD}")}})
    world.write("xdg/roost/env", "WORD=hello")
    assert arguments(load(XDG_CONFIG_HOME=str(world.home / "xdg"))) == {"moved": ["hello"]}


def test_an_explicit_file_replaces_all_servers_but_not_the_rules(world, load):
    world.configure(user=sh())
    world.write(".ante/settings.json", {"mcp_servers": {"a": sh()}, "permissions": {"deny": ["x"]}})
    world.write("project/mcp.json", {"mcpServers": {"project": sh()}})
    config = load("mcp.json")
    assert (list(config.servers), config.deny, config.notes) == (["project"], ("x",), [])
    assert "no such file" in refusal(load, "missing.json")


def test_a_hook_in_a_settings_file_is_not_taken_for_a_server(world, load):
    path = world.write(".ante/settings.json", {"statusLine": {"command": "sh"}})
    assert load().servers == load(path).servers == {}
    assert "has no servers" in load(path).notes[0]


@pytest.mark.parametrize(
    ("marker", "cwd", "project"),
    [
        ("a/.git", "a/b/c", "a"),
        ("a/b/.mcp.json", "a/b/c", "a/b"),
        ("a/mcp.json", "a/b", "a"),
        (".git", "a/b", "a/b"),
        ("project/.cursor/mcp.json", "project/.cursor", "project"),
    ],
)
def test_the_project_is_the_nearest_marked_folder(world, load, marker, cwd, project):
    world.write(marker, "")
    (world.home / cwd).mkdir(parents=True, exist_ok=True)
    assert load(cwd=world.home / cwd).locations.project == str(world.home / project)


def test_a_file_as_people_save_it_reads_as_the_clean_one(world, load):
    forms = [
        CLEAN,
        CLEAN.replace("mcpServers", "servers"),
        f'{{"s": {ENTRY}}}',
        f'// "top"\n{{/* {{ */ "mcpServers": {{"s": {ENTRY}, // it\'s\n}},}} // end',
        CLEAN.replace("  ", "\t"),
        CLEAN.replace("\n", "\r\n"),
        codecs.BOM_UTF8 + CLEAN.encode(),
        json.dumps({"$schema": "x", "inputs": [{"id": 1}], **json.loads(CLEAN)}),
    ]
    for form in forms:
        world.write(world.user_file, form)
        assert arguments(load()) == {"s": ["a//b", "/*c*/", "\u00e9,]"]}, form
    for form in ("", " \r\n", codecs.BOM_UTF8, "// soon", "{}", '{"mcpServers": null}'):
        world.write(world.user_file, form)
        assert load().servers == {}, form


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{\n "a": "hunter2"\n "b": 2}', "line 3, column 2: expected a comma"),
        ('{"a": 1,,}', "line 1, column 9: a comma too many"),
        ('{"a" 1}', "line 1, column 6: expected a colon"),
        ('{\r\n"a": hunter2}', "line 2, column 6: expected a value"),
        ('{"a": "hunter2\n}', "line 1, column 7: this string is not closed"),
        ('{"a": {}\n', "line 1, column 1: this { is not closed"),
        ('{"a": 1}\n\n}', "line 3, column 1: text after the closing }"),
        (r'{"a": "\d+"}', "line 1, column 8: a bad escape"),
        ("\n[]", "line 2, column 1: expected an object"),
        ('{"mcpServers": ["a"]}', '"mcpServers" is not an object'),
        ('{\n"\u00e9": 1}'.encode("latin-1"), "line 2, column 2: not UTF-8 text. Save"),
        (CLEAN.encode("utf-16"), "line 1, column 1: not UTF-8 text. Save"),
        (CLEAN.encode("utf-16-le"), "line 1, column 2: not UTF-8 text. Save"),
        pytest.param('{"a":' * 500_000, "deeper than the limit of 32", id="deep"),
        pytest.param(" " * (limits.CONFIG_BYTES + 1), "limit of 4 MiB", id="large"),
        pytest.param({"servers": dict.fromkeys(range(1001))}, "1000 servers", id="many"),
    ],
)
def test_a_broken_file_is_named_with_the_place_but_never_quoted(world, load, content, message):
    world.write(world.user_file, content)
    said = refusal(load)
    assert said.startswith(f"{world.user_file}: ") and message in said
    assert "hunter2" not in said


def test_a_fifo_in_a_files_place_is_refused_without_blocking(world, load):
    world.user_file.parent.mkdir(parents=True)
    os.mkfifo(world.user_file)
    assert "not a regular file" in refusal(load)


@pytest.mark.parametrize("unit", ["1", "1.", "\\\\", "/*", " ", "'"])
def test_a_file_at_the_size_limit_is_read(world, load, unit):
    """With any quadratic pattern this would take hours."""
    filler = unit * (limits.CONFIG_BYTES // 2 // len(unit) - 100)
    world.write(world.user_file, f'/* {filler.replace("/", "*")} */{{"x": "{filler}",{CLEAN[1:]}')
    assert list(load().servers) == ["s"]


def test_a_line_that_the_env_file_cannot_mean_is_not_skipped(world, load):
    world.write(".config/roost/env", 'A=1\n\n\nTOKEN="hunter2\n')
    said = refusal(load)
    assert "roost/env: line 4" in said and "hunter2" not in said


def test_rules_add_up_and_those_of_other_programs_are_left_alone(world, load):
    permissions = {"deny": ["Bash(rm *)", {"tool": "x"}, "a_*"], "ask": ["b"], "mode": "plan"}
    world.write(".ante/settings.json", {"permissions": permissions, "naming": 7, "theme": {}})
    world.settings(permissions={"deny": ["c"], "ask": ["d"]}, naming="flat", agent=None)
    config = load()
    assert (config.deny, config.ask, config.settings.naming) == (("a_*", "c"), ("b", "d"), "flat")


def test_a_rule_list_of_the_wrong_type_stops_the_session(world, load):
    world.settings(permissions={"deny": "mcp__*"})
    assert '"permissions.deny" is wrong: expected array' in refusal(load)


def test_the_off_switches(world, load):
    world.configure(s=sh())
    assert load(INK_MCP="1").servers and not load(INK_MCP="0").servers
    shared = world.write(".ante/settings.json", {"mcp": {"enabled": False, "other": 1}})
    assert not load().servers and str(shared) in load().notes[0]
    world.settings(mcp={"enabled": True})
    assert load().servers
    world.write(".config/roost/env", "INK_MCP=0")
    assert not load().servers and load(INK_MCP="1").servers


def test_the_call_timeout_takes_only_a_positive_whole_number(world, load):
    for text in ("", "0", "-5", "1.5", "1e3", "30s", "1_0", "\u0663", "nan", "9" * 5000):
        assert load(ANTE_MCP_TOOL_TIMEOUT=text).call_seconds == 600, text
    world.write(".config/roost/env", "ANTE_MCP_TOOL_TIMEOUT=7")
    assert load().call_seconds == 7
    assert load(ANTE_MCP_TOOL_TIMEOUT="1200").call_seconds == 1200


def test_with_no_config_or_mcp_off_nothing_is_spawned_and_aiohttp_is_not_imported(world):
    daemon = world.daemon()
    unconfigured = world.session()
    assert unconfigured.tools() == []
    unconfigured.request("session.end")  # Or the edit below would reach it.
    world.configure(f=fake(), web={"url": "http://127.0.0.1:9/mcp"})
    assert world.session(env={"INK_MCP": "0"}).tools() == []

    def has_aiohttp():
        return any("aiohttp" in each.path for each in daemon.memory_maps())

    assert not daemon.children() and not has_aiohttp()
    world.session()
    assert daemon.children() and has_aiohttp()


def test_hundreds_of_servers_and_a_call_starts_one(world):
    journal = world.journal()
    world.configure({f"s{n}": fake(*journal.option, n) for n in range(500)})
    session = world.session(warm_up="none")
    assert json_of(session.call("mcp__s321__whoami"))["argv"][-1] == "321"
    assert len(session.servers().servers) == 500 and len(journal.of("start")) == 1


def test_a_thousand_failing_servers_are_announced_in_few_events(world):
    world.configure({f"s{n}": {"command": "false"} for n in range(1000)})
    peer = world.wire_session()
    peer.event("ExtensionRefreshed")
    assert len(peer.events("ExtensionRefreshed")) < 100
