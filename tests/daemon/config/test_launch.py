"""What makes two launches the same server, and what lets them share a process."""

import os
import subprocess
import sys

import pytest

from roostd.config import variables
from tests.harness import BIN

SH = {"command": "/bin/sh"}
URL = "https://mcp.example/mcp"


def alike(first, second):
    return first.identity == second.identity, first.conditions == second.conditions


@pytest.mark.parametrize(
    "name",
    [
        *("TMUX_PANE", "SHLVL", "PWD", "XDG_SESSION_ID", "KITTY_WINDOW_ID"),
        *("CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_CHILD_NOTES_DIR"),
    ],
)
def test_a_variable_that_names_a_window_makes_no_difference(configured, name):
    entry = SH | {"inherit_env": True}
    assert alike(configured(entry, **{name: "1"}), configured(entry, **{name: "2"})) == (True, True)


@pytest.mark.parametrize("name", ["NVIM", "VSCODE_GIT_IPC_AUTH_TOKEN"])
def test_clients_in_two_editors_each_keep_their_own(configured, name):
    first, second = (configured(SH | {"inherit_env": True}, **{name: own}) for own in "ab")
    assert (first.env[name], second.env[name]) == ("a", "b")
    assert first.conditions != second.conditions


def test_other_variables_change_the_conditions_or_the_identity(configured):
    for name in ("SSH_AUTH_SOCK", "DISPLAY", "TZ", "KUBECONFIG", "AWS_PROFILE", "https_proxy"):
        assert alike(configured(SH), configured(SH, **{name: "x"})) == (True, False)
    for entry, expected in [
        (SH, (True, True)),
        (SH | {"inherit_env": True}, (True, False)),
        (SH | {"inherit_env": True, "env": {"NEW": "fixed"}}, (True, True)),
        (SH | {"env": {"K": "${NEW}"}}, (False, True)),
    ]:
        assert alike(configured(entry, NEW="a"), configured(entry, NEW="b")) == expected
    web = {"url": URL}
    assert alike(configured(web), configured(web, TZ="x", PATH="/")) == (True, True)
    assert alike(configured(web), configured(web, HTTPS_PROXY="x")) == (True, False)


def test_path_counts_by_what_it_leads_to(world, configured):
    def conditions(*folders):
        return configured(SH, PATH=":".join(map(str, (*folders, "/usr/bin")))).conditions

    node, other_node = (world.write(f"node-{n}/bin/node", "").parent for n in (22, 24))
    for window in ("a", "b"):
        (world.home / f"fnm-{window}").symlink_to(node.parent)
        (world.write(f"codex-{window}/.lock", "").parent / "apply_patch").symlink_to("/bin/sh")
    (world.home / "empty").mkdir()
    first = conditions(world.home / "codex-a", world.home / "fnm-a/bin")
    noise = (world.home / "empty", world.home / "missing", node)
    assert conditions(world.home / "codex-b", world.home / "fnm-b/bin", *noise) == first
    assert conditions(world.home / "codex-b", other_node) != first


def test_an_identity_is_spelt_alike_in_every_daemon(world):
    world.configure(s=SH | {"env": dict.fromkeys("ABCDEF", "1")}, web={"url": URL, "oauth": {}})
    code = "from roostd.config.loader import Config as C; import os; "
    code += (
        "print([s.identity for s in C.load(os.getcwd(), os.environ, None, id).servers.values()])"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", code], env=world.env, cwd=world.home)
        for _ in range(2)
    )
    assert first == second and b"/sh" in first


@pytest.mark.parametrize(
    ("line", "path", "counts"),
    [
        ("./server", "server", True),
        ("python app.py --db data.db", "app.py", True),
        ("python app.py --db data.db", "data.db", False),
        ("python app.py data.db", "data.db", False),
        ("python -u plain", "plain", True),
        ("python -m pkg.main", "pkg/main.py", True),
        ("env uv run --directory pkg main.py", "pkg/main.py", True),
        ("env A=b ./server", "server", True),
        ("./server data.db", "data.db", False),
    ],
)
def test_a_fingerprint_follows_code_and_not_data(world, configured, line, path, counts):
    world.write("project/server", "#!/bin/sh\n").chmod(0o755)
    for name in ("app.py", "plain", "pkg/main.py", "data.db"):
        world.write(f"project/{name}", "old")
    command, *args = line.split()
    launch = configured({"command": command, "args": args})
    before = launch.fingerprint()
    with open(world.project / path, "a") as file:
        file.write("new")
    assert (launch.fingerprint() != before) is counts


def test_a_fingerprint_tells_a_new_folder_from_a_changed_one(world, configured):
    launch = configured(SH)
    before = launch.fingerprint()
    world.write("project/output", "")
    assert launch.fingerprint() == before
    world.project.rename(world.home / "project.bak")
    world.project.mkdir()
    assert launch.fingerprint() != before


def test_a_commands_output_is_filled_in_later_and_becomes_a_secret(configured):
    token = "${cmd:pass show 'a b' ${ITEM}}"
    launch = configured(SH | {"args": [f"--t={token}"], "env": {"T": token}}, ITEM="x y; z")
    assert launch.commands == (("pass", "show", "a b", "x y; z"),) and launch.env == {"T": token}

    output = "out-${ITEM}-put"
    filled = launch.with_outputs({launch.commands[0]: output})
    assert (filled.argv[1:], filled.env, filled.commands) == ((f"--t={output}",), {"T": output}, ())
    assert filled.identity == launch.identity and launch.env == {"T": token}
    assert launch.secrets.scrub(output) == "***"
    assert launch.identity != configured(SH | {"env": {"T": token}}, ITEM="other").identity


def test_a_commands_output_is_checked_like_any_value(configured):
    entry = {"url": "${cmd:where}", "headers": {"K": "${cmd:key}"}, "headersHelper": "h '$x y'"}
    launch = configured(entry)
    assert launch.can_start and launch.headers_helper == ("h", "$x y")

    def filled(url, key):
        return launch.with_outputs({("where",): url, ("key",): key})

    assert (filled(URL, "k").url, filled(URL, "k").headers) == (URL, {"K": "k"})
    assert "plain http" in filled("http://mcp.example/", "k").error
    assert "HTTP forbids" in filled(URL, "k\r\nX: y").error
    assert "cannot hold" in configured({"command": "${cmd:which sh}"}).error
    assert "not closed" in configured(SH | {"args": ["${cmd:a 'b}"]}).error


def test_a_stand_in_passes_on_what_its_agent_gave_it(world, load):
    world.write(".config/roost/env", "FILED=1\nAWS_PROFILE=filed")
    world.configure(s=SH | {"env": {"OWN": "${LENT}"}})
    (world.project / "sub").mkdir()
    given = {"ROOST_STAND_IN": "1", "ROOST_WITHHOLD": "LENT TZ", "LENT": "l", "TZ": "UTC", "A": "a"}
    config = load(cwd=world.project / "sub", is_agent=True, **given)
    launch = config.servers["s"]
    assert launch.baseline | launch.env == world.env | {"A": "a", "OWN": "l"}
    assert launch.cwd == str(world.project / "sub")
    assert (launch.startup_seconds, config.call_seconds) == (600, 86400)


def test_inherited_paths_stay_readable_and_other_values_do_not(configured):
    launch = configured(SH | {"inherit_env": True}, TOOLS=str(BIN), ODD="made-up-value")
    assert launch.secrets.scrub(f"{BIN} made-up-value") == f"{BIN} ***"


def test_the_baseline_chooses_targets_and_toolchains_and_holds_no_secret(configured):
    chosen = dict.fromkeys(("KUBECONFIG", "AWS_REGION", "CLOUDSDK_CONFIG", "JAVA_HOME"), os.sep)
    chosen |= dict.fromkeys(("FIRESTORE_EMULATOR_HOST", "AWS_ROLE_ARN", "HCLOUD_CONTEXT"), "x")
    secret = {"AWS_SECRET_ACCESS_KEY": "s", "PGPASSWORD": "s", "UV_INDEX": "https://me:pw@h/"}
    baseline = configured(SH, **chosen, **secret).baseline
    assert chosen.items() <= baseline.items() and not secret.keys() & baseline.keys()
    assert variables.is_for_every_server("HTTPS_PROXY", "http://me:pw@proxy")
