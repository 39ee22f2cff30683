import json
import select
import socket

import pytest

from roost import Code, RoostError
from roostd.config import trust
from tests.harness import fake, json_of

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
