"""`add` and `remove` change their entry and nothing else."""

import codecs
import errno
import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost import RoostError
from roostd.config import edits, jsonc, splice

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


TEXT = st.text('ab"\\/*{}[],: \n\u00e9\u2028', max_size=4)
VALUES = st.recursive(
    st.none() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)
GAPS = st.sampled_from(["", " ", "\n", "\n\t", "\r\n  ", '/* NOTE "}, */', " // NOTE {',\n"])


@st.composite
def documents(draw):
    """Servers, and a text of them with comments wherever one may stand between entries."""
    servers = draw(st.dictionaries(TEXT, VALUES, max_size=4))
    members = [
        f"{draw(GAPS)}{json.dumps(name)}: {json.dumps(value)}{draw(GAPS)}"
        for name, value in servers.items()
    ]
    inside = ",".join(members) + ("," if members and draw(st.booleans()) else "") + draw(GAPS)
    return servers, f'{draw(GAPS)}{{"x": {{"a": 1}},{draw(GAPS)}"w": {{{inside}}}}}{draw(GAPS)}'


@given(documents(), TEXT, VALUES)
def test_adding_only_inserts_text(document, name, value):
    servers, text = document
    edited = splice.add_member(text, "w", f"+{name}", value)
    assert list(jsonc.parse(edited)["w"].items()) == [*servers.items(), (f"+{name}", value)]
    remaining = iter(edited)
    assert all(character in remaining for character in text)


@given(documents(), st.data())
def test_removing_keeps_the_other_entries_their_order_and_every_comment(document, data):
    servers, text = document
    name = data.draw(st.sampled_from([*servers, "absent"]))
    edited = splice.remove_member(text, "w", name)
    parsed = jsonc.parse(edited)
    assert list(parsed["w"].items()) == [item for item in servers.items() if item[0] != name]
    assert parsed["x"] == {"a": 1} and edited.count("NOTE") == text.count("NOTE")
