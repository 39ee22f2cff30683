"""The installed command in a real terminal."""

import shlex
import shutil
import subprocess

import pytest

from tests.harness import BIN, wait_until


@pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")
def test_a_tour_in_tmux(world):
    sets_title = "\x1b]2;taken\x07"
    tool = {"name": "echo", "description": sets_title, "inputSchema": {"properties": {"text": {}}}}
    world.write("project/.mcp.json", {"mcpServers": {"own": world.fake_with([tool])}})

    def tmux(*words):
        argv = ["tmux", "-u", "-f", "/dev/null", "-S", world.root / "tmux", *words]
        options = {"env": world.env, "cwd": world.project, "capture_output": True, "text": True}
        return subprocess.run(argv, check=True, **options).stdout

    def press(*keys, then):
        tmux("send-keys", *keys)
        wait_until(lambda: then in " ".join(tmux("capture-pane", "-p").split()))

    command = f"{shlex.quote(str(BIN / 'roost'))} --trust; echo status $?; read line"
    tmux("new-session", "-d", "-x", "80", "-y", "24", command)
    world.cleanups.callback(tmux, "kill-server")

    press("", then="└ MCP ready: 1/1 servers connected, 1 tool registered.")
    press("/mcp", "Enter", then="own connected 1 tool")
    press("Enter", then="\\u001b]2;taken\\u0007")
    assert "taken" not in tmux("display-message", "-p", "#{pane_title}")
    press("Enter", then="Call mcp__own__echo")
    press("héllo", "Enter", then="└ héllo")
    press("Escape", then="Tools of own")
    press("Escape", then="MCP servers 1")
    press("Escape", then="Type a prompt")
    press("C-c", then="status 0")
