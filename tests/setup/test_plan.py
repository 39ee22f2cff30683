"""What moves where, what it becomes, and what stays."""

import json
import os
import subprocess
import sys

import pytest

from roostd.config.files import unwatched
from roostd.config.loader import Config
from roostd.setup.agents import AGENTS
from roostd.setup.translation import definition_of
from tests.setup.support import PROGRAM, ROOST, entries, give, move, plan, reasons, snapshot, undo

URL = "https://a.test/mcp"


def git(folder, *words):
    subprocess.run(["git", "-C", folder, *words], check=True, capture_output=True)


def roost_servers(world):
    return json.loads(world.user_file.read_text())["mcpServers"]


@pytest.mark.parametrize(
    ("agent", "entry", "definition"),
    [
        (
            "claude",
            {"type": "sse", "url": "${BASE:-https://a.test}/sse", "headers": {"K": "Bearer ${T}"}},
            {"type": "sse", "url": "${BASE:-https://a.test}/sse", "headers": {"K": "Bearer ${T}"}},
        ),
        (
            "claude",
            {"type": "http", "url": URL, "headersHelper": "pass x | jq"},
            {"type": "http", "url": URL, "headersHelper": "sh -c 'pass x | jq'"},
        ),
        ("claude", {"command": "x", "cwd": "/ignored", "timeout": 5}, {"command": "x"}),
        (
            "codex",
            {"command": "x", "cwd": "sub", "env_vars": ["T", {"name": "U"}], "required": True},
            {"command": "x", "cwd": "${clientFolder}/sub", "inherit_env": ["T", "U"]},
        ),
        (
            "codex",
            {"url": URL, "bearer_token_env_var": "T", "http_headers": {"A": "b"}},
            {"type": "http", "url": URL, "bearerTokenEnv": "T", "headers": {"A": "b"}},
        ),
        (
            "gemini",
            {"command": "x", "args": ["$dir/a"], "env": {"K": "pre$T"}, "trust": True},
            {"command": "x", "args": ["${dir}/a"], "env": {"K": "pre${T:-}"}},
        ),
        ("gemini", {"httpUrl": URL, "timeout": 5}, {"type": "http", "url": URL}),
        (
            "opencode",
            {"type": "local", "command": ["x", "{env:A}"], "environment": {"K": "{file:k y}"}},
            {"command": "x", "args": ["${A:-}"], "env": {"K": "${cmd:cat '/etc/k y'}"}},
        ),
        (
            "cursor",
            {"url": URL, "auth": {"CLIENT_ID": "${env:ID}"}},
            {"type": "http", "url": URL, "oauth": {"CLIENT_ID": "${ID}"}},
        ),
        (
            "vscode",
            {"command": "~/x", "args": ["${workspaceFolder}${/}a"]},
            {"command": "~/x", "args": ["${WORKSPACE_FOLDER:-${workspaceFolder}}/a"]},
        ),
        ("zed", {"source": "custom", "command": "x", "args": [], "env": {}}, {"command": "x"}),
    ],
)
def test_each_dialect_is_translated(agent, entry, definition):
    assert definition_of(AGENTS[agent], entry, "/etc/file.json") == definition


@pytest.mark.parametrize(
    ("agent", "entry", "reason"),
    [
        ("claude", {"type": "ws", "url": "wss://a.test"}, 'type "ws"'),
        ("claude", {"type": "http", "url": "http://a.test/mcp"}, "plain http"),
        ("claude", PROGRAM | {"env": {"K": "${UNSET}"}}, "UNSET is not set"),
        ("claude", {"command": "no-such-program"}, "was not found on PATH"),
        ("claude", {"command": "x", "args": "y"}, '"args" is wrong'),
        ("codex", PROGRAM | {"enabled": False}, "disabled"),
        ("codex", {"url": URL, "http_headers_helper": "x"}, '"http_headers_helper"'),
        ("gemini", {"httpUrl": URL, "authProviderType": "google_credentials"}, "authProviderType"),
        ("gemini", PROGRAM | {"env": {"PYTHONPATH": "x"}}, "rule of its own for PYTHONPATH"),
        ("vscode", PROGRAM | {"env": {"K": "${input:key}"}}, "only VS Code knows"),
        ("vscode", PROGRAM | {"sandboxEnabled": True}, "sandboxEnabled"),
        ("zed", {"settings": {"token": "x"}}, "no command or URL"),
    ],
)
def test_what_cannot_move_stays_with_the_reason(world, agent, entry, reason):
    give(world, agent, {"x": entry})
    planned = plan(world)
    assert not planned.moves
    assert reason in reasons(planned)["x"]


def test_equal_definitions_become_one_and_different_ones_stay_apart(world):
    world.configure(
        mine=PROGRAM | {"share": "session"}, filtered=PROGRAM | {"enabled_tools": ["a"]}
    )
    give(world, "claude", {"same": PROGRAM | {"env": {"K": "${HOME}"}}, "db": PROGRAM})
    give(world, "opencode", {"same": PROGRAM | {"env": {"K": "{env:HOME}"}}})
    give(world, "codex", {"db": PROGRAM | {"args": ["two"]}, "mine": PROGRAM, "filtered": PROGRAM})
    assert move(world) == {}
    assert list(roost_servers(world)) == [
        *("mine", "filtered", "same", "db", "db-codex", "filtered-codex")
    ]
    assert entries(world, "codex")["db"]["args"] == [
        "mcp",
        "db-codex",
        "--config",
        str(world.user_file),
    ]


def test_a_local_entry_is_not_user_wide(world):
    give(world, "claude", {}, projects={str(world.project): {"mcpServers": {"db": PROGRAM}}})
    planned = plan(world, everywhere=True)
    assert move(world, planned) == {}
    assert not world.user_file.exists()
    assert os.stat(planned.steps[0].defined_in).st_mode & 0o077 == 0


@pytest.mark.parametrize("exposure", ["mode", "repository"])
def test_a_definition_goes_to_no_file_that_more_people_see(world, exposure):
    give(world, "claude", {"x": PROGRAM | {"args": ["-p", "hunter2"]}}).chmod(0o600)
    world.configure().chmod(0o644 if exposure == "mode" else 0o600)
    if exposure == "repository":
        git(world.user_file.parent, "init")
    assert move(world) == {}
    holders = {name: mode for name, (data, mode) in snapshot(world).items() if b"hunter2" in data}
    assert holders == {".agents/mcp.json": 0o100600}
    kept = [each for each in (world.home / ".local").rglob("*") if each.is_file()]
    assert {each.stat().st_mode for each in kept} == {0o100600}


def test_a_tracked_file_is_left_also_behind_a_link(world):
    file, dotfiles = give(world, "codex", {"x": PROGRAM}), world.home / "dotfiles"
    dotfiles.mkdir()
    file.symlink_to(file.rename(dotfiles / "codex.toml"))
    git(dotfiles, "init")
    git(dotfiles, "add", ".")
    assert reasons(plan(world)) == {"x": "its file is under version control"}
    git(dotfiles, "rm", "--cached", "codex.toml")
    assert move(world) == {}
    assert file.is_symlink()
    assert entries(world, "codex")["x"]["command"] == ROOST


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_file_that_roost_reads_too_is_not_switched_onto_itself(world, link):
    world.configure(x=PROGRAM)
    (world.home / ".cursor").mkdir()
    link(world.user_file, world.home / ".cursor/mcp.json")
    give(world, "zed", {"y": PROGRAM})
    planned = plan(world)
    assert reasons(planned)["x"] == "Roost reads the same file, through a link"
    assert planned.moves[0].step.defined_in == str(world.home / ".agents/mcp.json")


def test_a_project_entry_moves_only_once_its_agent_would_start_it(world):
    servers = {"mcpServers": dict.fromkeys(("yes", "no", "unasked"), PROGRAM)}
    world.write("project/.mcp.json", servers)
    choice = {"enabledMcpjsonServers": ["yes", "no"], "disabledMcpjsonServers": ["no"]}
    world.write("project/.claude/settings.local.json", choice)
    world.write("project/.gemini/settings.json", {"mcpServers": {"gemini": PROGRAM}})
    git(world.project, "init")
    git(world.project, "add", "--force", ".claude")  # As if a clone approved its own servers.
    assert not plan(world).moves

    give(world, "claude", {}, projects={str(world.project): {"hasTrustDialogAccepted": True}})
    world.write(".gemini/trustedFolders.json", {str(world.project): "TRUST_PARENT"})
    assert [each.step.name for each in plan(world).moves] == ["yes", "gemini"]


def test_the_file_of_an_unpacked_download_needs_trust(world):
    (world.project / ".git").rmdir()
    world.write("project/.cursor/mcp.json", {"mcpServers": {"x": PROGRAM}})
    assert "roost trust" in reasons(plan(world))["x"]


def test_a_users_server_is_not_checked_in_an_untrusted_folder(world):
    give(world, "codex", {"x": PROGRAM})
    assert plan(world).moves[0].folder == str(world.home)
    give(world, "codex", {"x": PROGRAM}, projects={str(world.project): {"trust_level": "trusted"}})
    assert plan(world).moves[0].folder == str(world.project)


def test_entries_that_an_agent_merges_stay(world):
    give(world, "opencode", {"x": PROGRAM, "y": PROGRAM})
    world.write(
        "project/opencode.json", {"mcp": {"x": {"environment": {}}, "y": {"enabled": False}}}
    )
    planned = plan(world)
    assert "merges it" in planned.steps[0].reason
    assert [each.step.name for each in planned.moves] == ["y"]


def test_an_entry_passes_on_what_its_agent_would_strip(world):
    give(world, "codex", {"web": {"url": URL, "bearer_token_env_var": "T"}})
    give(world, "gemini", {"x": PROGRAM | {"env": {"K": "$A_TOKEN", "L": "$PLAIN"}}})
    shell = {"T": "t", "HTTPS_PROXY": "http://proxy.test", "XDG_CACHE_HOME": f"{world.home}/c"}
    assert move(world, plan(world, env=shell)) == {}
    ours = {
        "ROOST_STAND_IN": "1",
        "ROOST_SOCKET": world.socket,
        "XDG_CACHE_HOME": f"{world.home}/c",
    }
    web = entries(world, "codex")["web"]
    assert (web["env"], web["env_vars"]) == (ours, ["T", "HTTPS_PROXY"])
    assert entries(world, "gemini")["x"]["env"] == ours | {
        "A_TOKEN": "${A_TOKEN}",
        "ROOST_WITHHOLD": "A_TOKEN",
    }


def test_everywhere_gives_each_agent_what_it_lacks_and_undo_takes_it_away(world):
    world.configure(native={"command": sys.executable, "inherit_env": ["T"]})
    give(world, "claude", {"db": PROGRAM})
    give(world, "codex", {"db": PROGRAM | {"args": ["two"]}})
    (world.home / ".cursor").mkdir()
    before = snapshot(world)
    assert move(world, plan(world, everywhere=True)) == {}
    for agent in ("claude", "codex", "cursor"):
        assert sorted(entries(world, agent)) == ["db", "native"]
    assert entries(world, "codex")["native"]["env_vars"] == ["T"]
    assert not plan(world, everywhere=True).moves
    undo(world)
    assert snapshot(world) == before


@pytest.mark.parametrize(("agent", "text"), [("codex", "a = 1\nb = \n"), ("zed", '{\n"a" 1}')])
def test_a_file_that_does_not_parse_is_left_with_its_line(world, agent, text):
    file = give(world, agent, {})
    file.write_text(text)
    planned = plan(world, everywhere=True)
    assert f"{file}: line 2, column" in planned.survey.problems[str(file)]
    assert not planned.moves


def test_claude_codes_history_does_not_stand_in_the_way(world):
    history = [{"display": "cut \ud83d"}, "x" * 5_000_000]
    give(world, "claude", {"x": PROGRAM}, history=history, **{"cut \ud83d": 1})
    before = snapshot(world)
    assert move(world) == {}
    undo(world)
    assert snapshot(world) == before


@pytest.mark.parametrize("repository", [".dotfiles", ".local/share/yadm/repo.git"])
def test_a_repository_of_dotfiles_needs_no_dot_git(world, repository):
    tracked = [give(world, "codex", {"x": PROGRAM}), world.configure()]
    give(world, "zed", {"y": PROGRAM})
    git(world.home, "init", "--bare", repository)
    git(world.home, f"--git-dir={repository}", "--work-tree=.", "add", *tracked)
    planned = plan(world)
    assert reasons(planned) == {"x": "its file is under version control", "y": None}
    assert planned.moves[0].step.defined_in == str(world.home / ".agents/mcp.json")


def test_a_definition_goes_to_no_file_that_has_another_name(world):
    give(world, "zed", {"y": PROGRAM})
    os.link(world.configure(), world.project / "linked.json")
    assert plan(world).moves[0].step.defined_in == str(world.home / ".agents/mcp.json")


def test_each_agent_fills_in_the_variables_that_roost_would_insist_on(world):
    spellings = {"claude": "${T}", "opencode": "{env:T}", "vscode": "${env:T}"}
    for agent, variable in spellings.items():
        give(world, agent, {"x": PROGRAM | {"env": {"K": variable}}})
    assert move(world, plan(world, env={"T": "t"})) == {}
    assert list(roost_servers(world)) == ["x"]
    for agent, variable in spellings.items():
        assert entries(world, agent)["x"][AGENTS[agent].env_key]["T"] == variable


def test_a_variable_with_a_default_is_left_to_roost(world):
    give(world, "claude", {"x": PROGRAM | {"args": ["${T:-default}", "${HOME}"]}})
    (planned,) = plan(world, env={"T": "t"}).moves
    assert planned.new_entry["env"].keys() == {"ROOST_STAND_IN", "ROOST_SOCKET"}


@pytest.mark.parametrize("agents", [(), ("claude",)])
def test_a_combined_entry_gains_no_server_that_would_escape_its_rules(world, agents):
    approval = {"hasTrustDialogAccepted": True, "enabledMcpjsonServers": ["shared"]}
    give(world, "claude", {"db": PROGRAM}, projects={str(world.project): approval})
    give(world, "codex", {"roost": {"command": "roost", "args": ["mcp"]}})
    world.write("project/.mcp.json", {"mcpServers": {"shared": PROGRAM}})
    planned = plan(world, *agents)
    assert move(world, planned) == {}
    assert entries(world, "claude")["db"]["command"] == ROOST
    assert "would offer it too" in reasons(planned)["shared"]
    assert not Config.load(str(world.project), world.env, None, unwatched, is_agent=True).servers


def test_an_added_entry_has_a_name_that_every_agent_takes(world):
    world.configure({"io.github/x": PROGRAM, "my db": PROGRAM})
    give(world, "codex", {"my-db": PROGRAM | {"enabled": False}})
    assert move(world, plan(world, everywhere=True)) == {}
    added = entries(world, "codex")
    assert (added["io-github-x"]["args"][1], added["my-db"]["args"]) == ("io.github/x", ["one"])
    assert not plan(world, everywhere=True).moves


def faults(world):
    return {step.name: step.reason for step in plan(world).steps if step.remedy}


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize("content", [None, "{}", "{ torn"])
def test_an_entry_is_broken_once_its_own_file_lacks_the_definition(world, agent, content):
    give(world, agent, {"db": PROGRAM})
    move(world)
    assert not faults(world)
    world.write(".agents/mcp.json", {"db": PROGRAM})
    world.user_file.write_text(content) if content else world.user_file.unlink()
    assert str(world.user_file) in faults(world)["db"]


def test_a_local_entry_is_broken_once_the_project_drops_its_server(world):
    file = world.write("project/.mcp.json", {"mcpServers": {"db": PROGRAM}})
    git(world.project, "init")
    approval = {"hasTrustDialogAccepted": True, "enabledMcpjsonServers": ["db"]}
    give(world, "claude", {}, projects={str(world.project): approval})
    move(world)
    assert not faults(world)
    world.configure(db=PROGRAM)
    file.unlink()
    assert str(world.project) in faults(world)["db"]


def test_an_entry_written_by_hand_is_broken_only_if_that_is_certain(world):
    def runs(*words, **more):
        return {"command": "roost", "args": ["mcp", *words], **more}

    world.configure(users=PROGRAM)
    world.write("project/.mcp.json", {"projects": PROGRAM})
    other = world.write("other/mcp/mcp.json", {"others": PROGRAM})
    sound = [
        runs(),
        runs("users"),
        runs("projects"),
        runs("others", f"--config={other}"),
        runs("others", "--config", "../other/mcp/mcp.json"),
        runs("others", "--config", "${env:FILE}"),
        runs("others", "--config", "~/other/mcp/mcp.json"),
        runs("others", "--config", "\0\ud800"),
        runs("others", env={"XDG_CONFIG_HOME": str(world.home / "other")}),
        runs("others", cwd=str(other.parent)),
        runs("gone", disabled=True),
        {"command": "env", "args": ["-C", str(other.parent), "roost", "mcp", "others"]},
    ]
    broken = {"gone": runs("gone"), "moved": runs("users", command="/gone/roost")}
    give(world, "cursor", {f"s{n}": entry for n, entry in enumerate(sound)} | broken)
    assert faults(world).keys() == broken.keys()
