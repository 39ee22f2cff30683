import json
import random
import resource
import sqlite3
import stat
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from roost import Code, RoostError
from roost_protocol import limits
from roost_protocol.methods.history import ListHistory, SumHistory
from roostd.calls import history_file
from tests.harness import fake, is_alive, offering, text_of, wait_until


def path_of(world):
    return world.home / ".local/state/roost/history.sqlite"


def history(world, **filters):
    return world.client().request("history.list", **filters)["calls"]


def test_every_outcome_is_recorded_without_arguments_or_results(world):
    world.configure(f=offering("private-result"))
    world.settings(permissions={"deny": ["*whoami"], "ask": ["*big"]})
    session = world.session(client="tester")
    session.call("mcp__f__echo", {"text": "private-argument"})
    session.call("mcp__f__give", {"result": {"isError": True}})
    for tool in ("whoami", "big", "hang", "nope"):
        with pytest.raises(RoostError):
            session.call(f"mcp__f__{tool}", timeout=0.05)
    session.request("resources.read", uri="row://private-result/private-uri")
    session.request("prompts.get", name="mcp__f__greet", arguments={"who": "private-name"})
    calls = history(world)
    assert [(call["tool"], call["status"]) for call in calls] == [
        *(("echo", "ok"), ("give", "error"), ("whoami", "denied"), ("big", "denied")),
        *(("hang", "timeout"), ("mcp__f__nope", "failed"), ("", "ok"), ("greet", "ok")),
    ]
    first = calls[0]
    assert (first["agent"], first["project"], first["server"]) == ("tester", session.project, "f")
    assert first["request_bytes"] == len(json.dumps({"text": "private-argument"}))
    assert first["result_bytes"] > len("private-argument") and calls[4]["duration_ms"] >= 49
    assert b"private" not in path_of(world).read_bytes()
    assert stat.S_IMODE(path_of(world).stat().st_mode) == 0o600


def test_it_outlives_a_stop_and_a_kill(world):
    world.configure(f=fake())
    world.session().call("mcp__f__echo")
    world.cli("daemon", "stop")
    world.session().call("mcp__f__whoami")
    wait_until(lambda: len(history_file.find(str(path_of(world)), ListHistory())[0]) == 2)
    daemon = world.daemon()
    daemon.kill()
    wait_until(lambda: not is_alive(daemon.pid))
    assert [call["tool"] for call in history(world)] == ["echo", "whoami"]


def test_nothing_is_written_when_it_is_off(world):
    world.configure(f=fake())
    world.settings(history=False)
    world.session().call("mcp__f__echo")
    assert history(world) == []
    world.cli("daemon", "stop")
    assert not path_of(world).exists()


def test_a_follower_waits_for_the_next_call_that_fits(world):
    world.configure(f=fake())
    session, peer = world.session(), world.wire()
    session.call("mcp__f__echo")
    cursor = peer.result("history.list")["cursor"]
    waiting = peer.send("history.list", after=cursor, wait=True, tool="ech*")
    session.call("mcp__f__whoami")
    history(world)
    session.call("mcp__f__echo", {"text": "later"})
    [call] = peer.reply(waiting)["result"]["calls"]
    assert call["tool"] == "echo" and call["id"] > cursor


def test_a_disk_without_room_fails_no_call_and_the_loss_is_told(world):
    world.configure(f=fake())
    session = world.session()
    session.call("mcp__f__echo")
    assert len(history(world)) == 1
    _, hard = before = world.daemon().rlimit(resource.RLIMIT_FSIZE)
    world.daemon().rlimit(resource.RLIMIT_FSIZE, (1, hard))
    assert text_of(session.call("mcp__f__echo", {"text": "fine"})) == "fine"
    assert "1 call could not be recorded" in world.client().request("history.list")["notes"][0]
    world.daemon().rlimit(resource.RLIMIT_FSIZE, before)
    session.call("mcp__f__whoami")
    assert [call["tool"] for call in history(world)] == ["echo", "whoami"]


@pytest.mark.parametrize("fault", ["damaged", "newer", "another program"])
def test_a_file_that_cannot_be_read_is_left_as_it_is(world, fault):
    world.configure(f=fake())
    path = world.write(path_of(world), b"not a database" * 100 if fault == "damaged" else b"")
    if fault == "newer":
        history_file.append(str(path), {LABEL: [0, time.time(), 1.0, 2, 3]})
    if fault != "damaged":
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 2" if fault == "newer" else "CREATE TABLE t(x)")
    before, session = path.read_bytes(), world.session()
    session.call("mcp__f__echo")
    with pytest.raises(RoostError, match=fault) as caught:
        history(world)
    assert caught.value.code == Code.CONFIG and path.read_bytes() == before
    path.unlink()
    session.call("mcp__f__echo")
    assert len(history(world)) == 1


LABEL = ("agent", "/project", "server", "tools/call", "tool", "ok")


def test_filters_cursors_and_sums_agree_with_a_plain_list(tmp_path):
    chance, path, start = random.Random(1), str(tmp_path / "history"), int(time.time()) - 1000
    plain = []
    for _ in range(30):
        groups = {}
        for place in range(chance.randint(1, 12)):
            tool, status = chance.choice("ab"), chance.choice(["ok", "denied"])
            numbers = groups.setdefault((*LABEL[:4], tool, status), [])
            numbers += place, start + len(plain), 1.0, len(plain), 2
            plain.append((len(plain), tool, status))
        history_file.append(path, groups)
    for _ in range(50):
        tool, first, limit = chance.choice("ab*"), chance.randrange(100), chance.randint(1, 30)
        filters = {"tool": tool, "since": datetime.fromtimestamp(start + first, UTC)}
        fitting = [each for each in plain[first:] if tool in (each[1], "*")]
        newest, _ = history_file.find(path, ListHistory(limit=limit, **filters))
        assert [call.request_bytes for call in newest] == [each[0] for each in fitting[-limit:]]
        paged, page, cursor = [], True, 0
        while page:
            page, cursor = history_file.find(
                path, ListHistory(limit=limit, after=cursor, **filters)
            )
            paged += page
        assert [(call.request_bytes, call.tool, call.status) for call in paged] == fitting
        sums = history_file.sum_up(path, SumHistory(**filters))
        assert sum(each.calls for each in sums) == len(fitting)
        assert sum(each.errors for each in sums) == sum(each[2] != "ok" for each in fitting)


def test_the_oldest_calls_give_way_by_age_and_by_size(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "HISTORY_BYTES", 200_000)
    path, now = tmp_path / "history", time.time()
    history_file.append(str(path), {("ancient", *LABEL[1:]): [0, now - 31 * 86400, 1.0, 2, 3]})
    assert history_file.find(str(path), ListHistory())[0] == []
    for write in range(60):
        groups = {(*LABEL[:4], f"{write}-{at}", "ok"): [at, now, 1.0, 2, 3] for at in range(100)}
        history_file.append(str(path), groups)
        assert write or b"ancient" not in path.read_bytes()
    calls, _ = history_file.find(str(path), ListHistory(limit=6000))
    assert 1000 < len(calls) < 2000 and calls[-1].tool == "59-99"
    assert path.stat().st_size < 1.2 * limits.HISTORY_BYTES
