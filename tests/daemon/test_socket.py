import json
import os
import socket
import stat

import pytest

from roost import Code
from roost_protocol import methods
from tests.harness import BIN, fake, text_of, wait_until


def test_the_socket_and_its_folder_are_private(world):
    world.daemon()
    assert stat.S_IMODE(os.stat(world.socket).st_mode) == 0o600
    assert stat.S_IMODE(os.stat(os.path.dirname(world.socket)).st_mode) == 0o700


def test_a_second_daemon_is_refused(world):
    pid = world.daemon().pid
    second = world.spawn(BIN / "roostd")
    assert second.wait() == 3
    assert b"already serves" in second.stderr.read()
    assert world.daemon().pid == pid


@pytest.mark.parametrize(
    ("line", "id", "code", "cause"),
    [
        (b"not json", None, Code.PARSE_ERROR, "not valid JSON"),
        (b"[]", None, Code.INVALID_REQUEST, "one JSON object a line"),
        (b'{"id":1}', 1, Code.INVALID_REQUEST, '"method"'),
        (b'{"id":0,"method":"tools.lst"}', 0, Code.METHOD_NOT_FOUND, "'tools.list'"),
        (b'{"id":"","method":"session.start","params":{}}', "", Code.INVALID_PARAMS, "`cwd`"),
        (b'{"id":2,"method":"tools.list"}', 2, Code.UNKNOWN_SESSION, "session.start"),
        (b'{"id":3,"params":' + b"[" * 2_000_000, 3, Code.LIMIT, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_malformed_request_is_told_why_and_the_connection_lives(world, line, id, code, cause):
    peer = world.wire()
    peer.write(line + b"\n")
    error = peer.reply(id)["error"]
    assert error["code"] == code and cause in error["message"]
    assert peer.result("daemon.info")["protocol"] == 1


def test_a_misspelt_filter_is_refused(world):
    error = world.wire().error("session.start", cwd="/", env={}, exclude_tool=["*"])
    assert "exclude_tool" in error["message"]


def test_only_its_own_connection_acts_on_a_session(world):
    owner, stranger = world.wire_session(), world.wire_session()
    assert (
        stranger.error("session.end", session_id=owner.session_id)["code"] == Code.UNKNOWN_SESSION
    )


def test_a_client_that_has_finished_sending_still_gets_its_replies(world):
    world.configure(f=fake())
    peer = world.wire()
    peer.send("session.start", cwd=str(world.project), env=world.env, warm_up="none")
    call = {"id": "x", "method": "tools.call", "params": {"name": "mcp__f__echo"}}
    peer.write(json.dumps(call).encode())
    peer.socket.shutdown(socket.SHUT_WR)

    assert text_of(peer.reply("x")["result"]) == ""
    peer.reader.read()
    assert wait_until(lambda: world.client().info["sessions"] == 0)


def test_rpc_discover_describes_every_method_and_each_has_a_handler(world):
    document = world.wire().result("rpc.discover")
    assert [method["name"] for method in document["methods"]] == list(methods.METHODS)
    for name in methods.METHODS:
        peer = world.wire()
        peer.write(json.dumps({"id": 1, "method": name, "params": 5}).encode() + b"\n")
        assert peer.reply(1)["error"]["code"] == Code.INVALID_PARAMS


def test_a_daemon_whose_socket_is_removed_exits(world):
    daemon = world.daemon()
    os.unlink(world.socket)
    wait_until(lambda: daemon not in world.processes())
    assert "socket was removed" in world.log()
