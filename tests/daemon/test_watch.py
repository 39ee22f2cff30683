import shutil

import pytest

from roost import RoostError
from tests.harness import FAKES, fake, json_of, text_of, wait_until


def pid_of(session):
    return json_of(session.call("mcp__f__whoami"))["pid"]


@pytest.mark.parametrize(
    ("glob", "counts", "ignored"),
    [
        ("src/**/*.py", ["src/a.py", "src/new/deep/b.py"], ["src/a.txt", "src/.venv/c.py", "d.py"]),
        ("src", ["src/a.py", "src/new/b"], ["src/.a.py.swp", "src/a.py~", "src/__pycache__/a"]),
        ("${workspaceFolder}/later/*.js", ["later/a.js"], ["later/deep/a.js"]),
        ("~/project/src/a.py", ["src/a.py"], ["src/b.py"]),
    ],
)
def test_the_next_call_after_a_save_reaches_a_new_process(world, glob, counts, ignored):
    world.write("project/src/a.py", "")
    world.configure(f=fake(watch=glob))
    session = world.session()
    pid = pid_of(session)
    for path in counts:
        world.write(f"project/{path}", "changed")
        assert pid != (pid := pid_of(session)), path
    for path in ignored:
        world.write(f"project/{path}", "changed")
        assert pid_of(session) == pid, path
    (world.project / counts[0]).unlink()
    assert pid_of(session) != pid


def test_a_server_that_an_edit_broke_comes_back_with_the_next(world):
    script = world.project / "server.py"
    shutil.copy(FAKES / "stdio_server.py", script)
    world.configure(f=fake(watch=["*.py"]) | {"args": [str(script)]})
    session, sound = world.session(), script.read_text()
    pid_of(session)
    script.write_text("def broken(")
    with pytest.raises(RoostError, match="SyntaxError"):
        pid_of(session)
    script.write_text(sound.replace("as_text(text)", "as_text(text.upper())"))
    wait_until(lambda: session.servers().servers[0].state == "connected")
    assert text_of(session.call("mcp__f__echo", {"text": "new"})) == "NEW"


def test_a_glob_that_fits_nothing_is_pointed_out(world):
    world.configure(f=fake(watch="scr/*.py"))
    assert "fits no file" in world.session().request("servers.logs", name="f")["lines"][0]
