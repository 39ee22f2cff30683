"""Completion in real shells: each gets a line and a Tab on a terminal, and then runs the line."""

import json
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.harness import BIN, wait_until

ORDER = {
    "name": "order",
    "inputSchema": {
        "properties": {
            "size": {"enum": ["small", "extra large", "$(touch taken)"]},
            "toppings": {"type": "array", "items": {"oneOf": [{"const": "ham"}, {"const": "a:b"}]}},
            "hot": {"type": "boolean"},
            "menu": {"type": "string"},
        }
    },
}
SHELLS = {
    "bash": ("bash --norc", 'eval "$(roost completion bash)"'),
    "zsh": ("zsh -f", 'autoload -U compinit; compinit -u; eval "$(roost completion zsh)"'),
    "zsh from fpath": (
        "zsh -f",
        "roost completion zsh > ~/_roost; fpath+=(~); autoload -U compinit; compinit -u",
    ),
    "fish": ("fish --no-config", "roost completion fish | source"),
}
CALL = "call mcp__shop__order"
COMPLETIONS = {
    "doc": "doctor",
    "note": "note",
    "restart ": "restart shop",
    "logs --config x sh": "logs --config x shop",
    "logs note": "logs note",
    "logs shop sh": "logs shop sh",
    "call mcp": CALL,
    f"{CALL} si": f"{CALL} size=",
    f"{CALL} size=sm": f"{CALL} size=small",
    f"{CALL} size=ex": f"{CALL} 'size=extra large'",
    f"{CALL} size=note": f"{CALL} size=note",
    f"{CALL} toppings=a:": f"{CALL} toppings=a:b",
    f"{CALL} hot=t": f"{CALL} hot=true",
    f"{CALL} menu=note": f"{CALL} menu=notes.txt",
    f"{CALL} menu=": f"{CALL} menu=notes.txt",
    "tools --naming=f": "tools --naming=flat",
    "status --config note": "status --config notes.txt",
    "status --config=note": "status --config=notes.txt",
    "add x -- cat note": "add x -- cat notes.txt",
}
# Stands in for `roost`, and records every command line but those that completion itself runs.
RECORDER = f"""#!{sys.executable} -IS
import json, os, sys
if sys.argv[1] in ("__complete", "completion"):
    os.execv({str(BIN / "roost")!r}, sys.argv)
with open(os.path.expanduser("~/ran"), "a") as ran:
    print(json.dumps(sys.argv[1:]), file=ran)
"""


@pytest.mark.parametrize("shell", SHELLS)
def test_tab(world, shell):
    command, setup = SHELLS[shell]
    if not (shutil.which(command.split()[0]) and shutil.which("tmux")):
        pytest.skip("the shell or tmux is not installed")
    (world.project / ".git").rmdir()  # So that there is one file to complete.
    world.configure(shop=world.fake_with([ORDER]))
    world.session()
    world.write("project/notes.txt", "")
    world.write("bin/roost", RECORDER).chmod(0o755)
    ran = world.write("ran", "")
    env = world.env | {"PATH": f"{world.home}/bin:{world.env['PATH']}"}

    def tmux(*words):
        argv = ["tmux", "-u", "-f", "/dev/null", "-S", world.root / "tmux", *words]
        subprocess.run(argv, check=True, env=env, cwd=world.project)

    def run(keys):
        ran.write_text("")
        tmux("send-keys", "-l", f"{keys}\r")
        wait_until(lambda: ran.read_text().endswith("\n"))
        return shlex.join(json.loads(ran.read_text()))

    tmux("new-session", "-d", "-x", "120", "-y", "24", *command.split())
    world.cleanups.callback(tmux, "kill-server")
    run(f"{setup}; roost ready")
    assert {typed: run(f"roost {typed}\t") for typed in COMPLETIONS} == COMPLETIONS


def test_a_value_that_a_shell_would_act_on_is_not_offered(world):
    world.configure(shop=world.fake_with([ORDER]))
    world.session()
    offered = world.cli("__complete", *CALL.split(), "size=").stdout
    assert offered == "size=small\nsize=extra large\n"


def test_without_a_daemon_paths_still_complete_and_nothing_starts(world):
    assert world.cli("__complete", "logs", "").stdout == ""
    assert world.cli("__complete", *CALL.split(), "menu=", status=3).stdout == ""
    assert not world.processes()
