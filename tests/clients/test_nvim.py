"""The plugin in headless Neovim, against the real daemon. It tests the first `nvim` on PATH."""

import json
import os
import re
import shutil
import socket
import subprocess

import msgspec
import pytest

from roost import Code
from roost_protocol import PROTOCOL_VERSION, paths
from tests.harness import PATIENCE, ROOT, fake, is_alive, text_of, wait_until

NVIM = shutil.which("nvim")
pytestmark = pytest.mark.skipif(NVIM is None, reason="nvim is not on PATH")

INFO, WARN = 2, 3
COLLECT_NOTES = "notes = {}; vim.notify = function(...) table.insert(notes, {...}) end"


class Editor:
    """Neovim, driven through its own msgpack API."""

    def __init__(self, world, env=()):
        self.world = world
        self.address = str(world.root / "nvim.sock")
        options = ["--headless", "--clean", "-n", "--listen", self.address]
        plugin = f"set runtimepath^={ROOT / 'clients' / 'nvim'}"
        self.process = world.spawn(
            NVIM, *options, "--cmd", plugin, env=env, stderr=subprocess.DEVNULL
        )
        self.channel = self.connect()
        self.until("vim.v.vim_did_enter == 1")

    def connect(self):
        channel = self.world.cleanups.enter_context(socket.socket(socket.AF_UNIX))
        channel.settimeout(PATIENCE)
        wait_until(lambda: channel.connect_ex(self.address) == 0)
        return channel

    def api(self, method, *arguments):
        self.channel.sendall(msgspec.msgpack.encode([0, 1, method, arguments]))
        received = b""
        while chunk := self.channel.recv(1 << 20):
            received += chunk
            try:
                _, _, error, result = msgspec.msgpack.decode(received)
            except msgspec.DecodeError:
                continue
            assert error is None, error
            return result
        raise AssertionError("Neovim has gone")

    def run(self, code, *arguments):
        return self.api("nvim_exec_lua", code, arguments)

    def get(self, expression):
        return self.run(f"return {expression}")

    def until(self, expression):
        return wait_until(lambda: self.get(expression))

    def command(self, line):
        self.api("nvim_command", line)

    def setup(self, **options):
        self.run(f"{COLLECT_NOTES}; require('roost').setup(...)", options)
        return self

    def shows(self, status):
        wait_until(lambda: self.get("require('roost').statusline()") == status)

    def notes(self):
        return [tuple(note[:2]) for note in self.get("notes")]

    def text(self):
        return "\n".join(self.api("nvim_buf_get_lines", 0, 0, -1, True))

    def press(self, key, *, on):
        wait_until(lambda: on in self.text())
        self.run("vim.fn.cursor(1, 1); vim.fn.search('\\\\V' .. ...)", on)
        self.command(f'execute "normal {key}"')

    def send(self, method, **params):
        code = """local method, params = ...
            answer = nil
            require('roost').request(method, params, function(error, result)
                answer = {error = error, result = result}
            end)"""
        self.run(code, method, params)

    def call(self, name, /, **arguments):
        self.send("tools.call", name=name, arguments=arguments)
        return text_of(self.until("answer")["result"])

    def daemon_pid(self):
        return self.get("(require('roost.state').daemon or {}).pid")

    def health(self):
        self.command("checkhealth roost")
        return wait_until(lambda: "Command:" in self.text() and self.text())


@pytest.fixture
def editor(world):
    world.trust()
    editor = Editor(world)
    yield editor
    assert editor.get("vim.v.errmsg") == ""


def listen(world):
    """A socket where the daemon's should be."""
    os.makedirs(os.path.dirname(world.socket), exist_ok=True)
    listener = world.cleanups.enter_context(socket.socket(socket.AF_UNIX))
    listener.bind(world.socket)
    listener.listen()
    listener.settimeout(PATIENCE)
    return listener


def assert_never_dialled(listener):
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()


def test_it_starts_the_daemon_and_reports_the_warm_up_without_waiting_for_it(world):
    world.trust()
    gate = world.root / "gate"
    slow = world.fake_with(["echo", "whoami"], "--wait-for", gate, env={"KEY": "${TOKEN}"})
    world.configure(slow=slow, bad={"command": "no-such-command"}, off=fake(disabled=True))
    editor = Editor(world, {"TOKEN": "from the editor"}).setup()
    editor.shows("MCP 0/2… · 0 tools · bad failed")
    gate.touch()
    editor.shows("MCP 1/2 · 2 tools · bad failed")

    editor.until("#notes == 3")
    header, failure, ready = editor.notes()
    assert header[0].startswith("Warming up 2 MCP servers")
    assert "no-such-command" in failure[0]
    assert failure[1] == WARN
    assert ready == ("MCP ready: 1/2 servers connected, 2 tools registered.", INFO)
    assert json.loads(editor.call("mcp__slow__whoami"))["env"]["KEY"] == "from the editor"

    daemon = world.daemon()
    assert "TOKEN" not in daemon.environ()
    editor.api("nvim_input", ":qall\n")
    assert editor.process.wait(PATIENCE) == 0
    wait_until(lambda: world.client(start=False).info["sessions"] == 0)


def test_the_warm_up_raises_no_prompt_and_leaves_the_command_line_alone(world, editor):
    gate = world.root / "gate"
    world.configure(a=fake("--wait-for", gate), bad={"command": "no-such-command-" * 10})
    editor.connect().sendall(msgspec.msgpack.encode([2, "nvim_ui_attach", [60, 20, {}]]))
    editor.until("vim.o.columns == 60")
    editor.run("require('roost').setup()")

    def messages():
        assert not editor.api("nvim_get_mode")["blocking"]
        return editor.get("vim.fn.execute('messages')")

    wait_until(lambda: "'bad'" in messages())
    editor.api("nvim_input", ":let typing")
    editor.until("vim.fn.mode() == 'c'")
    gate.touch()
    editor.until("require('roost.state').tools.a")
    assert "MCP ready" not in messages()
    editor.api("nvim_input", "<Esc>")
    wait_until(lambda: "MCP ready" in messages())


def test_the_browser_opens_servers_and_tools_and_follows_changes(world, editor):
    journal = world.journal()
    world.configure(a=world.fake_with(["echo", "add_tool"], "--stderr", "hello", *journal.option))
    editor.command("Roost")
    editor.press(r"\<CR>", on="a  connected, 2 tools")
    editor.press(r"\<CR>", on="mcp__a__echo  Returns its text.")
    assert "text (string)  What to say" in editor.text()

    editor.call("mcp__a__add_tool", name="newer")
    editor.press("L", on="mcp__a__newer")
    wait_until(lambda: editor.text() == "hello")
    editor.command("normal q")
    editor.press("r", on="a  connected")
    wait_until(lambda: len(journal.of("start")) == 2)
    editor.command("normal q")
    assert editor.get("#vim.api.nvim_list_wins()") == 1
    editor.command("Roost detach")
    wait_until(lambda: world.client().info["sessions"] == 0)


def test_what_a_server_wrote_stays_text(world, editor):
    description = "red\x1b[31m\0\x9b\u202e\nvim: set tabstop=3:"
    tool = {"name": "t", "description": description, "inputSchema": {"type": "object"}}
    crashing = fake("--stderr", "boom\x1b[2J", "--exit-on", "initialize")
    world.configure({"%{1+1}%#X#": crashing, "odd": world.fake_with([tool])})
    editor.setup().until("require('roost.state').tools.odd")
    line = "%{%v:lua.require'roost'.statusline()%}"
    shown = "MCP 1/2 · 1 tool · %{1+1}%#X# failed"
    wait_until(lambda: editor.api("nvim_eval_statusline", line, {})["str"] == shown)
    editor.command("Roost")
    editor.press(r"\<CR>", on="odd  connected")
    editor.press(r"\<CR>", on="mcp__odd__t")
    assert r"red\u001b[31m\u0000\u009b\u202e" in editor.text()
    editor.command("doautocmd BufEnter")
    assert editor.get("vim.bo.tabstop") == 8
    notes = " ".join(message for message, _ in editor.notes())
    assert "boom" in notes
    assert not re.search("[\0-\x1f]", notes)


def test_big_events_and_results_arrive_whole(world, editor):
    tools = [
        {"name": f"t{number}", "description": "é" * 500, "inputSchema": {"type": "object"}}
        for number in range(3000)
    ]
    world.configure(a=world.fake_with([*tools, "big"]))
    editor.setup().shows("MCP 1/1 · 3001 tools")
    editor.until("#(require('roost.state').tools.a or {}) == 3001")
    editor.send("tools.call", name="mcp__a__big", arguments={"size": 20_000_000})
    assert editor.until("answer and #answer.result.content[1].text") == 20_000_000


def test_lines_are_split_wherever_the_chunks_end(editor):
    code = """local lines = {}
        local feed = require('roost.rpc').line_splitter(function(l) table.insert(lines, l) end)
        for _, chunk in ipairs({...}) do feed(chunk) end
        return lines"""
    assert editor.run(code, "a", "b\nc\nd", "\n", "e\n", "f") == ["ab", "c", "d", "e"]


def test_after_a_crash_it_starts_a_daemon_and_the_lost_call_is_not_repeated(world, editor):
    journal = world.journal()
    world.configure(a=world.fake_with(["echo", "hang"], *journal.option))
    editor.setup().shows("MCP 1/1 · 2 tools")
    editor.send("tools.call", name="mcp__a__hang")
    wait_until(journal.calls)
    old = world.daemon()
    old.kill()
    assert editor.until("answer")["error"]["code"] == Code.OUTCOME_UNKNOWN
    wait_until(lambda: editor.daemon_pid() not in (None, old.pid))
    editor.shows("MCP 1/1 · 2 tools")
    assert editor.call("mcp__a__echo", text="back") == "back"
    assert [call["name"] for call in journal.calls()] == ["hang", "echo"]


def test_a_stopped_daemon_stays_stopped_until_someone_starts_it(world, editor):
    world.configure(a=world.fake_with(["echo"]))
    editor.setup().shows("MCP 1/1 · 1 tool")
    world.cli("daemon", "stop")
    editor.shows("MCP stopped")

    # As under systemd, where the socket stays and any connection would start the daemon.
    with listen(world) as listener:
        editor.run("""local socket = require('roost.socket')
            local daemon_pid = socket.daemon_pid
            looks = 0
            socket.daemon_pid = function(path) looks = looks + 1; return daemon_pid(path) end""")
        editor.command("Roost")
        editor.command("cd ..")
        editor.until("looks >= 2")
        assert ":Roost attach starts it" in editor.text()
        assert_never_dialled(listener)

    world.daemon()
    editor.shows("MCP 1/1 · 1 tool")
    world.cli("daemon", "stop")
    editor.shows("MCP stopped")
    editor.command("Roost attach")
    editor.shows("MCP 1/1 · 1 tool")


def test_it_gives_up_on_a_daemon_that_keeps_dying(world, editor):
    listener = listen(world)
    editor.setup()
    for _ in range(5):
        listener.accept()[0].close()
    editor.shows("MCP failed")
    assert "keeps dying" in editor.notes()[-1][0]


def test_the_session_follows_the_project_but_not_a_move_within_it(world, editor):
    world.configure(a=world.fake_with(["whoami"], share="session"))
    (world.project / "src").mkdir()
    (world.home / "other" / ".git").mkdir(parents=True)
    world.trust(world.home / "other")
    editor.setup().shows("MCP 1/1 · 1 tool")
    first = json.loads(editor.call("mcp__a__whoami"))["pid"]
    editor.command("cd src")
    for _ in range(2):
        assert json.loads(editor.call("mcp__a__whoami"))["pid"] == first
    editor.command("cd ~/other")
    wait_until(lambda: not is_alive(first))
    editor.shows("MCP 1/1 · 1 tool")
    assert json.loads(editor.call("mcp__a__whoami"))["cwd"] == str(world.home / "other")


def test_an_untrusted_project_is_a_note_until_it_is_trusted(world, editor):
    world.cli("trust", "--revoke")
    world.write("project/.mcp.json", {"mcpServers": {"a": world.fake_with(["echo"])}})
    editor.setup(notify=WARN).shows("MCP 0/0 · 0 tools · 1 note")
    assert "not trusted" in editor.notes()[0][0]
    world.cli("trust")
    editor.shows("MCP 1/1 · 1 tool")


def test_opening_an_untrusted_clone_runs_none_of_its_code(world, editor):
    world.cli("trust", "--revoke")
    canary = world.root / "canary"
    world.write("project/pkg.py", f"open({str(canary)!r}, 'w')")
    world.configure(s={"command": "python", "args": ["-m", "pkg"]})
    editor.setup().shows("MCP 0/1 · 0 tools · s failed · 1 note")
    assert not canary.exists()
    world.cli("trust")
    wait_until(canary.exists)


def test_the_help_page_opens_and_its_tags_are_current(world, editor):
    folder = ROOT / "clients" / "nvim" / "doc"
    copy = world.write("doc/roost.txt", (folder / "roost.txt").read_text()).parent
    editor.command(f"helptags {copy}")
    assert (copy / "tags").read_text() == (folder / "tags").read_text()
    editor.command("help roost")
    assert editor.get("vim.fn.expand('%:p')") == str(folder / "roost.txt")


def test_a_broken_config_is_reported_and_saving_a_fix_attaches(world, editor):
    world.write(world.user_file, "{ broken")
    editor.setup(session={"exclude_tools": ["*hang"]}).shows("MCP failed")
    assert f"{world.user_file}" in editor.notes()[0][0]
    editor.command(f"edit {world.user_file}")
    fixed = json.dumps({"mcpServers": {"a": world.fake_with(["echo", "hang"])}})
    editor.api("nvim_buf_set_lines", 0, 0, -1, True, [fixed])
    editor.command("write")
    editor.shows("MCP 1/1 · 1 tool")


@pytest.mark.parametrize(
    ("reply", "note"),
    [
        ({"id": 1, "result": {"version": "9", "protocol": PROTOCOL_VERSION + 1}}, "daemon stop"),
        ({"id": None, "error": {"code": Code.LIMIT, "message": "Too many clients."}}, "Too many"),
    ],
)
def test_a_daemon_that_is_of_another_protocol_or_full_gets_no_session(world, editor, reply, note):
    listener = listen(world)
    editor.setup()
    with listener.accept()[0] as connection, connection.makefile("rb") as lines:
        assert json.loads(lines.readline())["method"] == "daemon.info"
        connection.sendall(json.dumps(reply).encode() + b"\n")
        assert lines.read() == b""
    assert note in editor.notes()[0][0]


@pytest.mark.parametrize("fault", ["belongs to another user", "Another user can replace"])
def test_a_socket_that_may_be_another_users_is_never_dialled(world, editor, fault):
    listener = listen(world)
    if fault.startswith("belongs"):
        editor.run("local uid = ...; vim.loop.getuid = function() return uid end", os.getuid() + 1)
    else:
        world.root.chmod(0o777)
    editor.setup().shows("MCP failed")
    assert fault in editor.notes()[0][0]
    assert fault in editor.health()
    assert_never_dialled(listener)


def test_a_daemon_that_cannot_be_started_is_explained(world, editor):
    editor.setup(cmd="no-such-roost").shows("MCP failed")
    assert "`no-such-roost` is not on PATH" in editor.notes()[0][0]
    editor.run("vim.env.XDG_STATE_HOME = ...", str(world.write("a-file", "")))
    editor.setup(cmd="roost").shows("MCP failed")
    assert "XDG_STATE_HOME" in editor.notes()[0][0]


def test_checkhealth_starts_nothing_and_names_each_server(world, editor):
    world.configure(good=world.fake_with(["echo"]), bad={"command": "no-such-command"})
    assert "Not attached" in editor.health()
    assert not os.path.exists(world.socket)
    editor.command("bwipeout!")
    editor.setup().shows("MCP 1/2 · 1 tool · bad failed")
    report = editor.health()
    assert re.search(r"OK.* good: connected, 1 tool", report)
    assert re.search(r"ERROR.* bad: failed, .*no-such-command", report)
    assert f"pid {world.daemon().pid}" in report


def test_the_socket_path_is_the_one_that_python_finds(world, editor, monkeypatch):
    monkeypatch.chdir(world.project)
    for env in (
        {"ROOST_SOCKET": "/a/b.sock", "XDG_RUNTIME_DIR": "/c"},
        {"ROOST_SOCKET": "../~/$HOME/b.sock"},
        {"ROOST_SOCKET": "", "XDG_RUNTIME_DIR": "/c/"},
        {"XDG_RUNTIME_DIR": "relative"},
        {},
    ):
        code = """local env = ...
            vim.env.ROOST_SOCKET, vim.env.XDG_RUNTIME_DIR = env.ROOST_SOCKET, env.XDG_RUNTIME_DIR
            return require('roost.socket').path()"""
        assert editor.run(code, env) == paths.socket_path(env)
