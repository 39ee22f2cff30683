"""`add` and `remove` change their entry and nothing else."""

import codecs
import errno
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from roost import RoostError
from roostd.config import edits, rewriting

SH = {"command": "sh"}
BEFORE = """// My servers
{
\t"mcpServers": {
\t\t"z": {"command": "sh", "env": {"K": "${KEY}", "V": 3.10}}, // about z
\t\t/* about a */
\t\t"a": {"command": "sh"} // last
\t},
\t"theirs": [1, 2,],
}
"""
AFTER = BEFORE.replace(" // last\n", ', // last\n\t\t"new": {\n\t\t\t"command": "sh"\n\t\t}\n')


def add(load, name="new", entry=SH, to_project=False):
    return edits.add(load(), name, entry, to_project=to_project)


def remove(load, name):
    config = load()
    return edits.remove(config, config.servers[name].entry)


@pytest.mark.parametrize(("mark", "newline"), [(b"", "\n"), (codecs.BOM_UTF8, "\r\n")])
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_an_edit_keeps_text_link_and_mode_and_leaves_a_backup(world, load, mark, newline, mode):
    before, after = (mark + text.replace("\n", newline).encode() for text in (BEFORE, AFTER))
    target = world.write("dotfiles/mcp.json", before)
    target.chmod(mode)
    world.user_file.parent.mkdir(parents=True)
    world.user_file.symlink_to(target)

    add(load)
    assert target.read_bytes() == after
    backup = Path(remove(load, "new").backup)
    assert target.read_bytes() == before
    assert world.user_file.is_symlink() and target.stat().st_mode & 0o777 == mode
    assert os.listdir(target.parent) == ["mcp.json"]
    assert backup.read_bytes() == after and backup.stat().st_mode & 0o777 == 0o600
    assert backup.is_relative_to(world.home / ".local/state/roost")


def test_add_follows_the_files_own_layout(world, load):
    add(load)
    assert world.user_file.stat().st_mode & 0o777 == 0o600
    assert world.user_file.read_text() == json.dumps({"mcpServers": {"new": SH}}, indent=2) + "\n"
    for before, after in [
        ({"servers": {"a": SH}}, {"servers": {"a": SH, "new": SH}}),
        ({"a": SH}, {"a": SH, "new": SH}),
        ({"mcpServers": None}, {"mcpServers": {"new": SH}}),
    ]:
        world.write(world.user_file, before)
        add(load)
        assert json.loads(world.user_file.read_text()) == after


def test_remove_edits_the_file_in_force_and_reports_what_it_uncovers(world, load):
    world.configure(s=SH)
    winner = world.write(
        ".agents/mcp.json", '{"servers": {"s": {}, "s": {}}, "mcpServers": {"s": {}}}'
    )
    edited = remove(load, "s")
    assert (edited.file, edited.uncovered) == (str(winner), str(world.user_file))
    assert remove(load, "s").uncovered is None and load().servers == {}


@pytest.mark.parametrize(
    ("name", "entry", "message"),
    [
        ("a", SH, "already has 'a'"),
        (" ", SH, "needs a name"),
        ("b", {}, "neither"),
        ("servers", SH, "would affect other entries"),
        pytest.param("b", SH | {"args": ["x" * 2**22]}, "size limit", id="large"),
    ],
)
def test_a_refused_addition_leaves_the_file_alone(world, load, name, entry, message):
    before = world.write(world.user_file, {"a": SH}).read_bytes()
    with pytest.raises(RoostError, match=message):
        add(load, name, entry)
    assert world.user_file.read_bytes() == before


def test_a_read_only_file_is_left_alone(world, load):
    world.configure(a=SH).chmod(0o444)
    with pytest.raises(RoostError, match="read-only"):
        remove(load, "a")


def test_a_save_during_the_edit_is_not_lost(world, load, monkeypatch):
    world.configure(a=SH)
    fsync = os.fsync

    def save_meanwhile(descriptor):
        monkeypatch.setattr(os, "fsync", fsync)
        world.configure(a=SH, theirs=SH)

    monkeypatch.setattr(os, "fsync", save_meanwhile)
    add(load)
    assert list(load().servers) == ["a", "theirs", "new"]


def test_a_write_that_fails_halfway_leaves_the_file_whole(world, load, monkeypatch):
    before = world.configure(a=SH).read_bytes()

    def disk_full(_descriptor):
        if len(os.listdir(world.user_file.parent)) > 1:  # Past the backup.
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(RoostError, match="left as it was: No space"):
        remove(load, "a")
    assert world.user_file.read_bytes() == before
    assert os.listdir(world.user_file.parent) == ["mcp.json"]


def test_adding_to_a_project_trusts_that_entry_and_no_other(world, load):
    add(load, "first", to_project=True)
    assert load().servers["first"].can_start
    world.write("project/mcp.json", {"pulled": SH})
    add(load, "second", to_project=True)
    needs_trust = {name: each.needs_trust for name, each in load().servers.items()}
    assert needs_trust == {"first": False, "second": False, "pulled": True}


def test_adding_to_an_untrusted_project_leaves_it_untrusted(world, load):
    world.write("project/.mcp.json", {"theirs": SH})
    assert "not trusted" in add(load, to_project=True).notes[0]
    assert load().servers == {}


def test_an_edit_keeps_hard_links(world, load):
    os.link(world.configure(a=SH), twin := world.home / "twin.json")
    add(load)
    assert "new" in twin.read_text()
    remove(load, "a")
    assert twin.samefile(world.user_file) and json.loads(twin.read_text())["mcpServers"] == {
        "new": SH
    }


def test_an_edit_keeps_the_group_and_extended_attributes(world, load):
    path = world.configure(a=SH)
    groups = [4242] if os.getuid() == 0 else [g for g in os.getgroups() if g != os.getgid()]
    os.chown(path, -1, group := (*groups, os.getgid())[0])
    try:
        os.setxattr(path, "user.origin", b"dotfiles")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    os.utime(path, (0, 0))
    add(load)
    assert (path.stat().st_gid, os.getxattr(path, "user.origin")) == (group, b"dotfiles")
    assert path.stat().st_mtime > 0


def test_an_edit_gives_way_to_a_program_that_is_writing_the_file(world, load, monkeypatch):
    monkeypatch.setattr(rewriting, "PATIENCE_SECONDS", 0.1)
    path = world.configure(old=SH)
    config = load()
    with path.open("w") as generator:
        with pytest.raises(RoostError, match="keeps writing"):
            edits.add(config, "new", SH, to_project=False)
        generator.write(json.dumps({"generated": SH}))
    assert list(load().servers) == ["generated"]


def test_edits_at_the_same_time_lose_nothing(world, load):
    config, names = load(), [f"s{n}" for n in range(12)]
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda name: edits.add(config, name, SH, to_project=True), names))
    assert {name for name, launch in load().servers.items() if launch.can_start} == set(names)


def test_replacing_keeps_the_entrys_file_and_place(world, load):
    path = world.write(".agents/mcp.json", BEFORE)
    edits.add(load(), "z", {"command": "cat"}, to_project=False, replace=True)
    old = '{"command": "sh", "env": {"K": "${KEY}", "V": 3.10}}'
    assert path.read_text() == BEFORE.replace(old, '{"command": "cat"}')


@pytest.mark.parametrize("keys", [{}, {"enabled": True}])
def test_switching_off_and_on_restores_the_file_and_keeps_trust_as_it_was(world, load, keys):
    path = world.write("project/.mcp.json", {"s": SH | keys})
    world.trust()
    before = world.write(path, {"s": SH | keys, "pulled": SH}).read_text()
    for is_on in (False, False, True):
        for name in ("s", "pulled"):
            edits.switch(load(), load().servers[name].entry, is_on=is_on)
        launch, pulled = load().servers.values()
        assert launch.can_start is is_on and not launch.needs_trust and pulled.needs_trust
    assert path.read_text() == before


SECRET = "it's-a\\canary#1"


@pytest.mark.parametrize(
    "entry",
    [
        SH | {"env": {"TOKEN": SECRET, "LEVEL": "debug", "OWN_KEY": "${HOME}"}},
        SH | {"env": {"TAKEN_KEY": SECRET, "GH": "ghp_canary0123456789"}},
        SH | {"env": {"DB": "postgres://me:canary@db/x"}},
        SH
        | {"args": ["--api-key", SECRET, "--password=canary", "-u", "me:canary", "--port", "80"]},
        SH | {"args": ["-c", "API_KEY=canary run --token 'a canary'"]},
        {"url": "https://h/", "headers": {"Authorization": f"Bearer {SECRET}", "X-Team": "a"}},
        {"url": "https://me:canary@h/?key=canary&tools=repos", "bearerToken": "canary"},
        {"url": "https://h/", "oauth": {"clientId": "a", "clientSecret": "canary"}},
        {"command": "sh", "env": {"AWS_SECRET_ACCESS_KEY": "/canary/x", "apiKeyValue": "canary"}},
        {"command": "sh", "env": {"DB_PW": "canary", "DSN": "me:canary@tcp(db:3306)/shop"}},
    ],
)
def test_a_secret_goes_to_the_users_env_file_and_not_into_a_project(world, load, entry):
    env_file = world.write(".config/roost/env", "TAKEN_KEY=other")
    world.trust()
    world.configure(direct=entry)
    assert str(env_file) in add(load, entry=entry, to_project=True).notes[0]

    written = (world.project / ".mcp.json").read_text()
    assert "canary" not in written
    assert all(word in written for word in ("debug", "repos", "80") if word in str(entry))
    assert env_file.stat().st_mode & 0o777 == 0o600 and "TAKEN_KEY=other\n" in env_file.read_text()
    direct, new = load().servers.values()
    assert new.can_start and new.identity[1:] == direct.identity[1:]
