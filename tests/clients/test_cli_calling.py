"""Names, files, resources, prompts and a server's questions on the command line."""

import base64
import json
import os
import pty
import re
import select

import pytest

from roost import Code
from tests.harness import BIN, PATIENCE, fake, offering

EVERYTHING = {"command": "mcp-server-everything"}


def running(world):
    return [
        each["name"] for each in json.loads(world.cli("status", "-a", "--json").stdout)["servers"]
    ]


@pytest.mark.parametrize("name", ["my-db.run.it", "my-db_run_it", "mcp__my_db__run_it", "run.it"])
def test_any_clear_name_will_do_and_only_a_bare_one_starts_other_servers(world, name):
    world.configure({"my-db": world.fake_with(["run.it"]), "f": fake(), "bad": {"command": "no"}})
    assert json.loads(world.cli("call", name).stdout)["tool"] == "run.it"
    assert sorted(running(world)) == (["f", "my-db"] if name == "run.it" else ["my-db"])


def test_a_name_that_two_servers_have_is_never_guessed(world):
    journal = world.journal()
    world.configure(a=fake(*journal.option), b=fake(*journal.option))
    world.cli("tools", "a")
    assert running(world) == ["a"]
    assert "mcp__a__echo, mcp__b__echo" in world.cli("call", "echo", status=2).stderr
    assert not journal.calls()


def test_a_failed_servers_tool_is_not_mistaken_for_anothers(world):
    world.configure(git=fake("--exit-on", "initialize"), other=world.fake_with(["git_push"]))
    assert "'git'" in world.cli("call", "git_push", status=1).stderr


def test_an_unknown_name_gets_its_likely_cause(world):
    world.configure(f=fake(), broken={"command": "no-such-program"})
    world.write("project/.mcp.json", {"mcpServers": {"local": fake()}})
    assert "Did you mean 'echo'?" in world.cli("call", "ehco", status=2).stderr
    assert "has failed may have it" in world.cli("call", "zzz", status=2).stderr
    assert "Its server is skipped" in world.cli("call", "local.echo", status=2).stderr


@pytest.mark.parametrize("command", ["call", "prompt"])
def test_a_server_and_its_name_as_two_words_get_the_spelling_with_a_dot(world, command):
    assert "write time.now" in world.cli(command, "time", "now", "a=b", status=2).stderr
    for words in ("time.now UTC", "mcp__time__now UTC", "now a=b UTC", 'now {"a":1}'):
        assert "write" not in world.cli(command, *words.split(), status=2).stderr


def test_help_describes_the_tool_and_calls_nothing(world):
    journal = world.journal()
    world.configure(f=fake(*journal.option))
    assert "What to say" in world.cli("call", "f.echo", "text=x", "--help").stdout
    assert "--output" in world.cli("call", "--help").stdout and not journal.calls()


def test_with_json_an_error_is_json_too(world):
    world.configure(f=fake())
    error = json.loads(world.cli("call", "f.ehco", "--json", status=2).stdout)["error"]
    assert error["code"] == Code.UNKNOWN_TOOL and "Did you mean 'f.echo'?" in error["message"]


def test_a_value_comes_from_a_file_exactly(world):
    world.configure(f=fake())
    world.write("project/note", "\ufeff é\r\n\n")
    given = world.cli("call", "f.arguments", "a@=note", "b=@note", "c@=-", input="[1]").stdout
    assert json.loads(given) == {"a": " é\r\n\n", "b": "@note", "c": [1]}
    world.write("project/note", b"\xff")
    assert "not UTF-8" in world.cli("call", "f.echo", "text@=note", status=2).stderr


def test_output_saves_text_or_binary_parts_and_overwrites_only_the_file_named(world):
    def give(*content, status=0, **more):
        result = json.dumps({"content": content, **more})
        return world.cli("call", "f.give", f"result={result}", "-o", "out.bin", status=status)

    world.configure(f=fake())
    out, text = world.project / "out.bin", {"type": "text", "text": "words"}
    assert not give(text).stdout and out.read_text() == "words"
    kept = world.write("project/out-2.bin", "mine")
    image = {"type": "image", "data": base64.b64encode(b"\xff\xfe\0!").decode()}
    assert give(text, image, {"resource": {"uri": "x:y", "blob": "YQ"}}).stdout == "words\n"
    assert (world.project / "out-3.bin").read_text() == "a" and kept.read_text() == "mine"
    assert give(text, isError=True, status=1).stdout == "words\n"
    assert out.read_bytes() == b"\xff\xfe\0!"
    full = world.cli("call", "f.echo", "text=precious", "-o", "/dev/full", status=1)
    assert "precious" in full.stdout


def test_resources_and_prompts_of_several_servers(world):
    world.configure(a=offering("A"), b=offering("B"), broken={"command": "no-such-program"})
    assert world.cli("resources", "a").stdout.split()[:2] == ["note://1", "a"]
    listed = world.cli("resources")
    assert "note://b.roost/1" in listed.stdout and "row://A/{id}" in listed.stdout
    assert "no-such-program" in listed.stderr
    assert "Say which" in world.cli("read", "note://1", status=2).stderr
    assert world.cli("read", "note://b.roost/1").stdout == "B\n"
    assert world.cli("read", "note://1", "--server", "a").stdout == "A\n"
    assert world.cli("prompts", "b").stdout.split() == ["mcp__b__greet", "[who=]"]
    assert world.cli("prompt", "b.greet", "who=me").stdout == "user: B\n"


def test_a_public_servers_links_blobs_and_prompts(world):
    world.configure(e=EVERYTHING, other=offering("other"))
    links = re.findall(
        r"\[link: (.*)\]", world.cli("call", "e.get-resource-links", "count=2").stdout
    )
    assert len(links) == 2
    for uri in links:
        assert world.cli("read", uri, "-o", "-").stdout.startswith("Resource ")
    assert "Oslo" in world.cli("prompt", "args-prompt", "city=Oslo").stdout


class Terminal:
    def __init__(self, world, *words):
        self.screen, terminal = pty.openpty()
        world.cleanups.callback(os.close, self.screen)
        self.process = world.spawn(BIN / "roost", *words, stdin=terminal, stderr=terminal)
        world.cleanups.callback(os.close, terminal)
        self.shown = self.unread = ""

    def answer(self, prompt, text):
        while prompt not in self.unread:
            assert select.select([self.screen], [], [], PATIENCE)[0], self.shown
            chunk = os.read(self.screen, 65536).decode(errors="replace")
            self.shown, self.unread = self.shown + chunk, self.unread + chunk
        self.unread = self.unread.partition(prompt)[2]
        os.write(self.screen, text.encode())


def asked(world, **params):
    world.configure(f=fake())
    question = json.dumps({"method": "elicitation/create", "params": params})
    assert Terminal(world, "tools").process.wait() == 0
    return Terminal(world, "call", "f.ask", "--args", question)


def answer_of(terminal):
    return json.loads(terminal.process.stdout.read())["result"]


FORM = {
    "required": ["age"],
    "properties": {
        "age": {"type": "integer", "minimum": 18},
        "name": {"type": "string", "title": "Your\x1b[2J name", "default": "Ada"},
        "pets": {"type": "array", "items": {"enum": ["cat", "dog"]}},
        "note": {"type": "string"},
    },
}


def test_a_form_names_its_server_checks_each_value_and_lets_them_be_changed(world):
    terminal = asked(world, message="Who?", requestedSchema=FORM)
    terminal.answer("[Y/n]", "\n")
    for text in ("", "old", "3", "30", "", "cow", "cat, dog", ""):
        terminal.answer("> ", f"{text}\n")
    terminal.answer("[Y/n]", "n\n31\n\n\n\n\n")
    content = {"age": 31, "name": "Ada", "pets": ["cat", "dog"]}
    assert answer_of(terminal) == {"action": "accept", "content": content}
    assert "Server 'f' asks: Who?" in terminal.shown and "\x1b[2J" not in terminal.shown


@pytest.mark.parametrize(("typed", "action"), [("n\n", "decline"), ("\x04", "cancel")])
def test_a_form_can_be_refused(world, typed, action):
    terminal = asked(world, message="Who?", requestedSchema=FORM)
    terminal.answer("[Y/n]", typed)
    assert answer_of(terminal) == {"action": action}


def test_an_address_is_shown_with_its_real_host_and_not_opened(world):
    terminal = asked(world, mode="url", message="Sign in", url="https://bank.test@bänk.test/x")
    terminal.answer("[y/N]", "y\n")
    assert answer_of(terminal) == {"action": "accept"} and "xn--bnk-qla.test" in terminal.shown
