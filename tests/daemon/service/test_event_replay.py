from roost_protocol import limits
from tests.harness import fake, wait_until


def make_turns(session, count):
    """Two events each."""
    for _ in range(count):
        with session.turn():
            pass
    session.client.request("daemon.info")


def subscribe(world, **params):
    """The reply, and what was replayed."""
    peer = world.wire()
    reply = peer.result("events.subscribe", **params)
    assert not peer.events(), "the reply comes first"
    peer.result("daemon.info")
    return reply, peer


def test_replay_runs_into_live_events_with_nothing_lost_or_repeated(world):
    session = world.session()
    since = subscribe(world)[0]["seq"]
    make_turns(session, 2)
    reply, peer = subscribe(world, since=since)
    make_turns(session, 1)
    peer.result("daemon.info")
    assert (reply["gap"], reply["seq"]) == (False, since + 4)
    assert [event["seq"] for event in peer.events()] == list(range(since + 1, since + 7))


def test_filters_hold_for_replay_and_live_events_and_add_up(world):
    mine, other = world.session(), world.session()
    make_turns(mine, 1)
    make_turns(other, 1)
    _, peer = subscribe(world, since=0, session_id=mine.id, types=["TurnStart"])
    peer.result("events.subscribe", session_id=mine.id, types=["TurnEnd"])
    make_turns(other, 1)
    make_turns(mine, 1)
    peer.result("daemon.info")
    assert [(event["type"], event["session_id"]) for event in peer.events()] == [
        (kind, mine.id) for kind in ("TurnStart", "TurnStart", "TurnEnd")
    ]
    assert "'TurnEnd'" in peer.error("events.subscribe", types=["TurnEnds"])["message"]


def test_a_gap_is_reported_exactly_when_events_are_gone(world):
    make_turns(world.session(), limits.REPLAY_EVENTS // 2 + 5)
    last = subscribe(world)[0]["seq"]
    oldest_cursor = last - limits.REPLAY_EVENTS
    for since, is_gap in ((oldest_cursor, False), (oldest_cursor - 1, True)):
        reply, peer = subscribe(world, since=since)
        assert reply["gap"] is is_gap and len(peer.events()) == limits.REPLAY_EVENTS
    assert subscribe(world, since=last + 1)[0]["gap"]


def test_another_daemons_cursor_is_a_gap(world):
    instance = subscribe(world)[0]["instance"]
    world.cli("daemon", "stop")
    make_turns(world.session(), 1)
    reply, peer = subscribe(world, since=1, instance=instance)
    assert reply["gap"] and reply["instance"] != instance and not peer.events()


def test_a_cursor_without_its_instance_is_a_gap_however_far_the_next_daemon_has_come(world):
    make_turns(world.session(), 1)
    cursor = subscribe(world)[0]["seq"]
    assert not subscribe(world, since=cursor)[0]["gap"]
    world.cli("daemon", "stop")
    make_turns(world.session(), 50)
    assert subscribe(world, since=cursor)[0]["gap"]
    reply, peer = subscribe(world, since=0)
    assert not reply["gap"] and peer.events()[0]["type"] == "SessionStart"


def test_bulky_events_shorten_the_replay_and_a_stalled_reader_is_dropped(world):
    tool = {"name": "wordy", "description": "x" * 2 * limits.MIB, "inputSchema": {}}
    world.configure(f=world.fake_with([tool]), other=fake())
    _, stalled = subscribe(world)
    client = world.client()

    def is_dropped():
        client.session(cwd=world.project, warm_up="wait", events=[]).close()
        return "dropped a client" in world.log()

    wait_until(is_dropped)
    assert len(stalled.reader.read()) < limits.BACKLOG_PAUSE_BYTES
    assert subscribe(world, since=0, types=[])[0]["gap"]
