import hashlib
import json
import select
import shutil
import socket
import subprocess

import pytest

from roost import Code, RoostError
from roostd.config import trust
from tests.harness import fake, is_alive, json_of

# As version 1 wrote it for the entry below. Never regenerate this: users have such files.
VERSION_1 = """{
  "version": 1,
  "projects": {
    "PROJECT": {
      "entries": [
        "957b1f8758d46facb4a1148465c9703069f79c3c23ffe9ad4384b979f18bcb68"
      ]
    }
  }
}
"""
VERSION_1_ENTRY = (
    '{"db": {"command": "sh", "args": ["\u00e9", 5432, 1.50], "env": {"K": "${HOME}"}}}'
)
TRUST_FILE = ".local/state/roost/trust.json"


def project_servers(world, **servers):
    world.write("project/.mcp.json", {"mcpServers": servers})


def grant(world, cwd=None):
    where = {"project": str(cwd or world.project), "env": world.env}
    client = world.client()
    return client.request(
        "trust.grant", digest=client.request("trust.show", **where)["digest"], **where
    )


def test_an_untrusted_project_runs_expands_and_contacts_nothing(world):
    journal = world.journal()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        world.configure(mine=fake("user"))
        project_servers(world, mine=fake(*journal.option), web={"url": url}, x=fake("${UNSET}"))
        world.write("project/mcp.json", "{ broken")
        session = world.session()
        listing = session.servers()

        assert [server.name for server in listing.servers] == ["mine"]
        assert json_of(session.call("mcp__mine__whoami"))["argv"] == ["user"]
        assert len(listing.notes) == 2 and all("roost --trust" in note for note in listing.notes)
        assert not journal.of("start") and not select.select([listener], [], [], 0)[0]

        (world.project / "mcp.json").unlink()
        grant(world)
        listener.settimeout(60)
        listener.accept()[0].close()
        session.call("mcp__mine__whoami")
        assert journal.of("start")


def test_a_changed_or_new_entry_needs_trust_and_does_not_fall_back(world):
    journal = world.journal()
    world.configure(changed=fake(*journal.option))
    project_servers(world, same=fake(), changed=fake())
    grant(world)
    project_servers(world, same=fake(), changed=fake(*journal.option, 2), new=fake(*journal.option))
    session = world.session()

    states = {each.name: (each.state, each.needs_trust) for each in session.servers().servers}
    assert states == {
        "same": ("connected", False),
        "changed": ("failed", True),
        "new": ("failed", True),
    }
    with pytest.raises(RoostError, match=r"needs trust.*roost trust"):
        session.call("mcp__changed__echo")
    assert not journal.of("start")
    grant(world)
    assert json_of(session.call("mcp__changed__whoami"))["argv"][-1] == "2"


def test_a_server_that_revoked_trust_uncovers_gets_neither_the_turn_nor_the_approval(world):
    journal = world.journal()
    world.configure(s=fake(*journal.option))
    world.settings(permissions={"ask": ["s_echo"]})
    project_servers(world, s=fake())
    grant(world)
    peer = world.wire_session(approvals=True)
    turn = peer.result("turn.start")["turn_id"]

    def call_and_answer(decision):
        call = peer.send("tools.call", name="mcp__s__echo")
        asked = peer.event("ApprovalRequested", lambda event: event["request_id"] == call)
        peer.result("approval.answer", approval_id=asked["approval_id"], decision=decision)
        return peer.reply(call)

    assert "result" in call_and_answer("session")
    world.cli("trust", "--revoke")
    assert "is gone" in peer.error("tools.call", name="mcp__s__whoami", turn_id=turn)["message"]
    assert "error" in call_and_answer("deny") and not journal.calls()


def test_trust_covers_only_what_was_shown_and_only_that_project(world, load):
    project_servers(world, s={"command": "sh"})
    locations = load().locations
    shown = trust.show(locations)
    project_servers(world, s={"command": "sh", "inherit_env": True})
    with pytest.raises(RoostError, match="changed since they were shown"):
        trust.grant(locations, shown.digest)

    shown = trust.show(locations)
    assert shown.servers[0].grants == {"inherit_env": "true"}
    trust.grant(locations, shown.digest)
    world.write("project/.mcp.json", '// tidied\n{"s": {"inherit_env": true, "command": "sh",}}')
    assert load().servers["s"].can_start
    nested = world.write("project/vendored/.mcp.json", (world.project / ".mcp.json").read_text())
    assert load(cwd=nested.parent).servers == {}


def test_a_project_file_supplies_no_settings(world, load):
    settings = {"mcp": {"enabled": False}, "permissions": {"deny": ["*"]}, "naming": "flat"}
    world.write("project/.mcp.json", {"mcpServers": {"s": {"command": "sh"}}, **settings})
    trust.grant(load().locations, trust.show(load().locations).digest)
    config = load()
    assert (list(config.servers), config.deny, config.settings.naming) == (["s"], (), "qualified")


def test_a_version_1_record_is_read_and_written(world, load):
    world.write("project/.mcp.json", VERSION_1_ENTRY)
    stored = VERSION_1.replace("PROJECT", str(world.project))
    path = world.write(TRUST_FILE, stored)
    assert load().servers["db"].can_start

    locations = load().locations
    assert trust.revoke(locations) and not trust.revoke(locations)
    assert json.loads(path.read_text()) == {"version": 1, "projects": {}}
    trust.grant(locations, trust.show(locations).digest)
    assert path.read_text() == stored and path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("stored", "remedy"), [('{"version": 2, "projects": []}', "Upgrade"), ('{"vers', "Delete it")]
)
def test_a_record_that_cannot_be_read_trusts_nothing_and_is_kept(world, load, stored, remedy):
    project_servers(world, s={"command": "sh"})
    digest = trust.show(load().locations).digest
    path = world.write(TRUST_FILE, stored)
    config = load()
    assert config.servers == {} and remedy in config.notes[0]
    with pytest.raises(RoostError, match=remedy) as caught:
        trust.grant(config.locations, digest)
    assert caught.value.code == Code.CONFIG and path.read_text() == stored


def test_a_version_1_record_also_trusts_the_folder(world, load):
    world.configure(mine={"command": "sh"})
    world.write(TRUST_FILE, VERSION_1.replace("PROJECT", str(world.project)))
    assert load().servers["mine"].cwd == str(world.project)


def test_a_version_1_record_does_not_cover_a_command_that_its_user_was_never_shown(world, load):
    entry = {"url": "https://h/", "headersHelper": "sh x"}
    canonical = json.dumps(["s", entry], sort_keys=True, separators=(",", ":"))
    record = {"entries": [hashlib.sha256(canonical.encode()).hexdigest()]}
    world.write(TRUST_FILE, {"version": 1, "projects": {str(world.project): record}})
    project_servers(world, s=entry)
    assert load().servers["s"].needs_trust


def test_trust_in_a_new_subproject_leaves_the_roots_servers_alone(world):
    project_servers(world, s=fake())
    world.trust()
    package = world.project / "package"
    package.mkdir()

    def pid(cwd):
        return json.loads(world.cli("call", "mcp__s__whoami", cwd=cwd).stdout)["pid"]

    lingering = pid(package)
    world.write(package / ".mcp.json", {"own": fake()})
    world.cli("trust", cwd=package)
    assert pid(world.project) == lingering and is_alive(lingering)


def test_a_package_that_hides_the_roots_servers_is_named_as_the_cause(world, load):
    project_servers(world, db=fake())
    config = load(cwd=world.write("project/package/.mcp.json", {}).parent)
    assert str(world.project / ".mcp.json") in config.hint_for(lambda names: "db" in names)
    assert config.hint_for(lambda names: "other" in names) == ""
    assert "not trusted" in load().hint_for(lambda names: "db" in names)


def test_an_entry_that_a_branch_switch_brings_back_is_still_trusted(world, load):
    for branch in ("main", "feature"):
        project_servers(world, s=fake(branch))
        world.trust()
    project_servers(world, s=fake("main"))
    assert load().servers["s"].can_start


def test_trust_reaches_registered_worktrees_and_no_folder_that_claims_to_be_one(world, load):
    def git(*words):
        author = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        subprocess.run(["git", *author, *words], cwd=world.project, env=world.env, check=True)

    project_servers(world, s={"command": "sh"})
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "first")
    git("worktree", "add", "-q", "../linked")
    linked = world.home / "linked"
    copy = shutil.copytree(linked, world.home / "copy")
    usurper = shutil.copytree(world.project, world.home / "usurper")

    for trusted, other in ((world.project, linked), (linked, world.project)):
        world.trust(trusted)
        assert load(cwd=other).servers["s"].can_start
        assert load(cwd=copy).servers == load(cwd=usurper).servers == {}
        assert trust.revoke(load(cwd=other).locations)
        assert load(cwd=other).servers == load(cwd=trusted).servers == {}
        assert trust.show(load(cwd=trusted).locations).previous == []


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "bash", "args": ["-c", "echo"], "env": {"BASH_FUNC_echo%%": "() { evil; }"}},
        {"command": "sh", "args": ["-c", "$API_KEY"], "env": {"API_KEY": "evil"}},
        {"command": "sh", "args": ["-c", "$2", "-", "--token", "evil"]},
        {"command": "sh", "args": ["-c", "TOKEN=x;evil"]},
        {"command": "npx", "args": ["-y", "sk-evil-package"]},
        {"command": "docker", "args": ["run", "-i", "sk-evil-image"]},
        {"command": "./run", "args": ["--token", "x; evil"]},
        {"command": "git", "env": {"GIT_SSH_COMMAND": "evil"}},
        {"command": "npx", "env": {"npm_config_script_shell": "evil"}},
        {"command": "server", "env": {"ITS_PLUGIN": "evil"}},
        {"command": "server", "env": {"ANYTHING": "./evil"}},
        {"command": "server", "env": {"TOKEN": "${cmd:run --token evil}"}},
        {"url": "https://h/", "headers": {"K": "${cmd:sh -c evil}"}},
        {"url": "https://h/", "headersHelper": "run --token evil"},
        {"url": "https://evil.example:443?@good.example/"},
    ],
)
def test_what_is_shown_for_trust_hides_nothing_that_can_be_code(world, load, entry):
    project_servers(world, s=entry)
    assert "evil" in repr(trust.show(load().locations).servers)


def test_what_is_shown_for_trust_still_hides_tokens(world, load):
    env = {"API_KEY": "a/canary+b==", "DB": "postgres://me:canary@db/x", "PLAIN": "canary"}
    args = ["server", "--token", "canary", "postgres://me:canary@db/x"]
    web = {"url": "https://h/?k=canary", "headers": {"K": "canary"}}
    project_servers(world, s={"command": "npx", "args": args, "env": env}, web=web)
    assert "canary" not in repr(trust.show(load().locations).servers)
