"""Plays a conversation through one of the official SDKs, and keeps what it heard on the wire."""

import json
import re
import sys
from pathlib import Path

from tests.clients.gateway.agent import MODERN
from tests.harness import FAKES, PATIENCE, wait_until

HERE = Path(__file__).parent
SDKS = {"python": [sys.executable, HERE / "puppet.py"], "typescript": ["node", HERE / "puppet.mjs"]}
FULL_SERVER = [sys.executable, str(FAKES / "full_server.py")]

_SAMPLED = {"role": "assistant", "model": "scripted", "content": {"type": "text", "text": "Paris"}}
# Ids, and the times at which things happened.
_INCIDENTAL = re.compile(
    r'"(\w+[a-z]Id|progressToken|createdAt|lastUpdatedAt)": ("[^"]*"|\d+)'
    r"|\d+:\d\d:\d\d.[AP]M|\w{8}(-\w{4}){3}-\w{12}"
)


def entry_for(target):
    return (
        {"url": target} if isinstance(target, str) else {"command": target[0], "args": target[1:]}
    )


def serve_http(world, *argv, env=()):
    """Starts a server that writes its port to the file `$PORT_FILE`, and returns its URL."""
    port_file = world.journal().path
    argv = [port_file if each == "$PORT_FILE" else each for each in argv]
    env = {"PORT": "0", "PORT_FILE": str(port_file), **dict(env)}
    with open(world.root / "http.log", "a") as log:
        world.spawn(*argv, env=env, stdout=log, stderr=log)
    port = wait_until(lambda: port_file.exists() and port_file.read_text())
    return f"http://127.0.0.1:{port}/mcp"


class Puppet:
    """`target` is a command or a URL. `mode` is "legacy", "auto" or a modern revision."""

    def __init__(self, world, sdk, mode, target):
        answers = {
            "roots/list": self.roots_of(world.project),
            "sampling/createMessage": _SAMPLED,
            "elicitation/create": {"action": "accept", "content": {"name": "Ann"}},
        }
        options = json.dumps({"target": target, "mode": mode, "answers": answers})
        self._log = world.root / "puppet.log"
        with self._log.open("a") as log:
            self._process = world.spawn(*SDKS[sdk], options, stderr=log)
        self._heard = []
        self.introduction = self._wait_until_done()
        self.is_modern = self.introduction[0] == MODERN
        self.transcript = [("introduction", self.introduction)]

    @staticmethod
    def roots_of(folder):
        return {"roots": [{"uri": folder.as_uri(), "name": folder.name}]}

    def try_out(self, method, /, **params):
        """Returns the last reply, the SDK's complaint and all that was heard. Keeps none of it."""
        start = len(self._heard)
        self._process.stdin.write(json.dumps([method, params]).encode() + b"\n")
        self._process.stdin.flush()
        complaint = self._wait_until_done()
        heard = self._heard[start:]
        replies = [each for each in heard if "method" not in each]
        return replies[-1] if replies else {}, complaint, heard

    def ask(self, method, /, **params):
        """Returns the result. What a server may say at any time is left to `expect`."""
        reply, complaint, heard = self.try_out(method, **params)
        kept = [each for each in heard if not _comes_any_time(each)]
        self._note([method, params], [bool(complaint), *kept])
        return reply.get("result")

    def call(self, tool, /, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)

    def page_through(self, method):
        page = self.ask(method)
        while page and "nextCursor" in page:
            page = self.ask(method, cursor=page["nextCursor"])

    def poll(self, wanted, method, /, **params):
        """Asks until the reply has that text."""
        wait_until(lambda: wanted in json.dumps(self.try_out(method, **params)[0]), 20)

    def expect(self, method, cause):
        """Waits for the notification or request that `cause()` brings about."""
        start = len(self._heard)
        cause()
        while not (found := [e for e in self._heard[start:] if e.get("method") == method]):
            self._read()
        self._note(method, found[:1])

    def finish(self):
        self._process.communicate(timeout=PATIENCE)
        return self.transcript

    def _note(self, cause, messages):
        without_ids = [
            {key: value for key, value in each.items() if key != "id" and value != {}}
            if isinstance(each, dict)
            else each
            for each in messages
        ]
        spelt = json.dumps([cause, without_ids], sort_keys=True, ensure_ascii=False)
        self.transcript.append(
            json.loads(_INCIDENTAL.sub(lambda m: f'"{m[1]}": 0' if m[1] else "", spelt))
        )

    def _read(self):
        line = self._process.stdout.readline()
        assert line, self._log.read_text()[-3000:]
        said = json.loads(line)
        self._heard += [said["heard"]] if "heard" in said else []
        return said

    def _wait_until_done(self):
        while "done" not in (said := self._read()):
            pass
        return said["done"]


def _comes_any_time(message):
    is_news = message.get("method", "").endswith(("list_changed", "updated", "tasks/status"))
    is_about_roots = "Roots updated" in str(message.get("params"))
    return is_news or is_about_roots or message.get("method") == "roots/list"
