"""Interruptions, other writers and later changes lose nothing."""

import itertools
import json
import os
import threading

import pytest
import tomlkit

from roost_protocol.errors import RoostError
from roostd.setup.journal import Journal
from tests.setup.support import PROGRAM, ROOST, entries, give, move, plan, snapshot, undo

WEB = {"url": "https://a.test/mcp", "headers": {"A": "b"}}


def give_all_kinds(world):
    local = {"hasTrustDialogAccepted": True, "enabledMcpjsonServers": ["shared"]}
    give(world, "claude", {"a": PROGRAM}, projects={str(world.project): local})
    give(world, "codex", {"a": PROGRAM, "web": WEB})
    world.write("project/.mcp.json", {"mcpServers": {"shared": PROGRAM}})


def is_killed_at(save, work):
    """Runs `work` in a process that dies just before that rename. False if it got to its end."""
    if (pid := os.fork()) == 0:
        count, replace = itertools.count(), os.replace
        os.replace = lambda *a, **k: os._exit(9) if next(count) == save else replace(*a, **k)
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, 9)
    return status == 9


def check_every_entry_has_its_server(world):
    lock = world.home / ".claude.json.lock"
    if lock.exists():
        os.utime(lock, (0, 0))  # As it will be after ten seconds.
    for entry in (*entries(world, "claude").values(), *entries(world, "codex").values()):
        if entry.get("command") == ROOST:
            _, name, _, file = entry["args"]
            with open(file) as opened:
                assert name in json.load(opened)["mcpServers"]


def without_temporaries(files):
    return {
        name: value
        for name, value in files.items()
        if ".json." not in name and ".toml." not in name
    }


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("then", ["undo", "setup", "killed in undo"])
def test_a_run_that_is_killed_at_any_step_loses_nothing(world, then):
    give_all_kinds(world)
    before = snapshot(world)
    for save in itertools.count():
        if then == "killed in undo":
            move(world)
        was_killed = is_killed_at(save, lambda: (undo if "killed" in then else move)(world))
        check_every_entry_has_its_server(world)
        if then == "setup":
            assert move(world) == {}
            assert {step.action for step in plan(world).steps} == {"keep"}
        undo(world)
        assert without_temporaries(snapshot(world)) == before
        trust = world.home / ".local/state/roost/trust.json"
        assert not trust.exists() or json.loads(trust.read_text())["projects"] == {}
        if not was_killed:
            break
    assert save > 5


def test_a_save_in_the_middle_of_the_edit_is_kept(world, monkeypatch):
    give(world, "gemini", {"a": PROGRAM, "b": PROGRAM})
    add, theirs = Journal.add, {"a": PROGRAM, "b": PROGRAM | {"args": ["new"]}, "c": WEB}

    def save_meanwhile(journal, changes, **options):
        if len(changes) == 2 and changes[0].agent:
            give(world, "gemini", theirs)
        add(journal, changes, **options)

    monkeypatch.setattr(Journal, "add", save_meanwhile)
    (reason,) = move(world).values()
    assert "changed meanwhile" in reason
    assert entries(world, "gemini")["a"]["command"] == ROOST
    undo(world)
    assert entries(world, "gemini") == theirs


def test_claude_codes_lock_is_respected(world):
    file = give(world, "claude", {"a": PROGRAM}, starts=0)
    lock, stop, saves = f"{file}.lock", threading.Event(), []

    def claude():
        while not stop.wait(0.002):
            try:
                os.mkdir(lock)
            except FileExistsError:
                continue
            state = json.loads(file.read_text())
            world.write("next", state | {"starts": state["starts"] + 1}).replace(file)
            saves.append(os.rmdir(lock))

    writer = threading.Thread(target=claude)
    writer.start()
    try:
        for _ in range(5):
            assert move(world) == {}
            assert entries(world, "claude")["a"]["command"] == ROOST
            undo(world)
    finally:
        stop.set()
        writer.join()
    assert json.loads(file.read_text()) == {"mcpServers": {"a": PROGRAM}, "starts": len(saves)}


def test_undo_keeps_what_was_set_in_an_entry_since(world):
    file = give(world, "codex", {"a": PROGRAM | {"env": {"K": "v"}}, "web": WEB})
    original = entries(world, "codex")
    move(world)
    changed = entries(world, "codex")
    changed["a"]["env"]["DEBUG"] = "1"
    changed["web"]["disabled_tools"] = ["drop"]
    file.write_text(tomlkit.dumps({"model": "new", "mcp_servers": changed}))
    undo(world)
    original["a"]["env"]["DEBUG"] = "1"
    original["web"]["disabled_tools"] = ["drop"]
    assert tomlkit.loads(file.read_text()) == {"model": "new", "mcp_servers": original}


@pytest.mark.parametrize("change", ["removed", "renamed", "arguments", "definition", "broken"])
def test_undo_keeps_a_definition_that_would_otherwise_be_lost(world, change):
    file = give(world, "cursor", {"a": PROGRAM})
    move(world)
    entry = entries(world, "cursor")["a"]
    if change == "definition":
        world.configure(a=PROGRAM | {"args": ["new token"]})
    elif change == "broken":
        file.write_text("{")
    else:
        filtered = entry | {"args": [*entry["args"], "--exclude-tools", "x"]}
        give(
            world,
            "cursor",
            {"removed": {}, "renamed": {"b": entry}, "arguments": {"a": filtered}}[change],
        )
    text = file.read_text()
    undo(world)
    assert "a" in json.loads(world.user_file.read_text())["mcpServers"]
    assert (file.read_text() == text) == (change != "definition")


def test_undoing_one_agent_leaves_the_others_their_servers(world):
    give_all_kinds(world)
    before = snapshot(world)
    move(world)
    undo(world, "claude")
    assert snapshot(world)[".claude.json"] == before[".claude.json"]
    check_every_entry_has_its_server(world)
    undo(world)
    assert snapshot(world) == before


@pytest.mark.parametrize(("text", "cause"), [("{", "damaged"), ('{"version": 2}', "newer Roost")])
def test_a_journal_that_cannot_be_read_is_not_overwritten(world, text, cause):
    give(world, "claude", {"a": PROGRAM})
    journal = world.write(".local/state/roost/setup.json", text)
    with pytest.raises(RoostError, match=cause):
        move(world)
    assert journal.read_text() == text
