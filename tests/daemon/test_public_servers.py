"""Real public servers, through the real daemon."""

import base64

from tests.harness import json_of, text_of


def test_three_public_servers_warm_up_and_answer(world):
    note = world.write("project/note.txt", "héllo\n")
    world.configure(
        filesystem={"command": "mcp-server-filesystem", "args": [str(world.project)]},
        everything={"command": "mcp-server-everything"},
        time={"command": "mcp-server-time"},
    )
    session = world.session()

    assert {server.state for server in session.servers().servers} == {"connected"}
    read = session.call("mcp__filesystem__read_text_file", {"path": str(note)})
    assert text_of(read) == "héllo\n"
    assert "5" in text_of(session.call("mcp__everything__get_sum", {"a": 2, "b": 3}))
    now = session.call("mcp__time__get_current_time", {"timezone": "Asia/Tokyo"})
    assert json_of(now)["datetime"].endswith("+09:00")


def test_progress_images_and_errors_of_server_everything(world):
    world.configure(everything={"command": "mcp-server-everything"})
    peer = world.wire_session()

    peer.result(
        "tools.call",
        name="mcp__everything__trigger_long_running_operation",
        arguments={"duration": 0.2, "steps": 2},
    )
    assert peer.event("ToolUpdate")["total"] == 2

    blocks = peer.result("tools.call", name="mcp__everything__get_tiny_image")["content"]
    (image,) = (block for block in blocks if block["type"] == "image")
    assert base64.b64decode(image["data"]).startswith(b"\x89PNG")

    wrong = peer.result("tools.call", name="mcp__everything__get_sum", arguments={"a": "x"})
    assert wrong["isError"] is True
