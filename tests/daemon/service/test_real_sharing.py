"""Two agents on public servers, with default settings."""

import json
import os
import re
import shlex
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.clients.gateway.agent import KEY, MODERN, Agent
from tests.harness import NODE_BIN, PATIENCE, ROOT, is_alive, json_of, text_of, wait_until

PATIENT = {"startup_timeout_seconds": PATIENCE}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.strip("/")
        page = f"<title>{name}</title><button onclick=\"document.title += ' clicked'\">Buy</button>"
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(page.encode())

    def log_message(self, *_):
        pass


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
@pytest.mark.timeout(300)
def test_each_keeps_its_own_browser_page(world):
    site = world.cleanups.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Pages))
    threading.Thread(target=site.serve_forever, daemon=True).start()
    world.cleanups.callback(site.shutdown)
    # The manual's recipe, with the installed package and this machine's browser.
    recipe = re.search(r"^roost (add browser .*)", (ROOT / "docs/sharing.md").read_text(), re.M)[1]
    words = shlex.split(recipe.replace("npx -y @playwright/mcp", str(NODE_BIN / "playwright-mcp")))
    options = {"executablePath": shutil.which("chromium"), "headless": True, "args": QUIET}
    options["chromiumSandbox"] = os.geteuid() != 0
    config = world.write(
        "playwright.json", {"browser": {"browserName": "chromium", "launchOptions": options}}
    )
    world.cli(*words, "--config", config)

    agents = {name: Agent(world) for name in ("shop", "cart")}
    for name, agent in agents.items():
        agent.call("browser_browser_navigate", url=f"http://127.0.0.1:{site.server_port}/{name}")
    clicked = agents["shop"].call("browser_browser_click", target="button", element="Buy")
    assert not clicked.get("isError"), clicked
    for title, agent in zip(("shop clicked", "cart"), agents.values(), strict=True):
        seen = agent.call("browser_browser_evaluate", function="() => document.title")
        assert f'"{title}"' in text_of(seen)


def test_each_keeps_its_own_history_of_thoughts(world):
    world.configure(think={"command": "mcp-server-sequential-thinking", **PATIENT})
    thought = {"thought": "t", "nextThoughtNeeded": True, "thoughtNumber": 1, "totalThoughts": 2}
    for agent in [Agent(world), Agent(world)]:
        result = agent.call("think_sequentialthinking", **thought)
        assert json_of(result)["thoughtHistoryLength"] == 1


@pytest.mark.parametrize("zones", [("UTC", "UTC"), ("UTC", "Asia/Tokyo")])
def test_no_write_to_memory_is_lost(world, zones):
    store = world.root / "memory.jsonl"
    env = {"MEMORY_FILE_PATH": str(store)}
    world.configure(memory={"command": "mcp-server-memory", "env": env, **PATIENT})
    agents = [Agent(world, env={"TZ": zone}) for zone in zones]
    sent = []
    for number in range(80):
        entity = {"name": f"e{number}", "entityType": "t", "observations": []}
        agent, arguments = agents[number % 2], {"entities": [entity]}
        sent.append(
            (agent, agent.send("tools/call", name="memory_create_entities", arguments=arguments))
        )
    assert not any(agent.reply(id)["result"].get("isError") for agent, id in sent)
    assert len({json.loads(line)["name"] for line in store.read_text().splitlines()}) == 80


class Rooted:
    """An agent on server-filesystem that has one folder for its roots."""

    def __init__(self, world, folder, tries_discover):
        self.peer, self.folder = world.gateway("files"), folder
        client = {
            "capabilities": {"roots": {"listChanged": True}},
            "clientInfo": {"name": "a", "version": "1"},
        }
        meta = {
            f"{KEY}protocolVersion": MODERN,
            f"{KEY}clientCapabilities": client["capabilities"],
            f"{KEY}clientInfo": client["clientInfo"],
        }
        if tries_discover:
            self.peer.error("server/discover", _meta=meta)
        self.request("initialize", protocolVersion="2025-11-25", **client)
        self.peer.notify("notifications/initialized")

    def request(self, method, **params):
        sent = self.peer.send(method, **params)
        while "method" in (message := self.peer.read()) or message["id"] != sent:
            if message.get("method") == "roots/list":
                result = {"roots": [{"uri": self.folder.as_uri()}]}
                answer = {"jsonrpc": "2.0", "id": message["id"], "result": result}
                self.peer.write(json.dumps(answer).encode() + b"\n")
        assert "result" in message, message
        return message["result"]

    def allowed(self):
        result = self.request("tools/call", name="list_allowed_directories", arguments={})
        return text_of(result).splitlines()[1:]


@pytest.mark.parametrize("tries_discover", [False, True])
def test_filesystem_has_each_clients_own_folders_also_after_a_restart(world, tries_discover):
    given, one, two = (world.write(f"{name}/file", "").parent for name in ("given", "one", "two"))
    world.configure(files={"command": "mcp-server-filesystem", "args": [str(given)], **PATIENT})
    agents = [Rooted(world, folder, tries_discover) for folder in (one, two, one)]
    for _ in range(2):
        assert [agent.allowed() for agent in agents] == [[str(one)], [str(two)], [str(one)]]
        assert str(given) in world.cli("call", "mcp__files__list_allowed_directories").stdout
        world.cli("stop", "files")


@pytest.mark.parametrize("first_answer", [None, {"roots": [{"uri": "file:///usr"}]}])
def test_a_spare_with_a_gone_clients_roots_gives_way_to_a_useful_one(world, first_answer):
    world.configure(f={"command": str(NODE_BIN / "mcp-server-everything")} | PATIENT)
    ours = {"roots": [{"uri": world.project.as_uri()}]}

    def copies():
        status = json.loads(world.cli("status", "--all", "--json").stdout)
        return {each["pid"] for each in status["servers"]}

    first = Agent(world, "f", declares=["roots"])
    _, answer = first.question(None, "roots/list")
    if first_answer:
        answer(**first_answer)
    (useless,) = copies()
    second = Agent(world, "f", declares=["roots"])
    second.tools()
    first.process.stdin.close()
    first.process.wait(PATIENCE)
    second.answer_all(second.start("echo", message="hi"), "roots/list", **ours)
    wait_until(lambda: not is_alive(useless))

    (claimed,) = copies()
    second.process.stdin.close()
    (spare,) = wait_until(lambda: copies() - {claimed, None})
    third = Agent(world, "f", declares=["roots"])
    third.answer_all(third.start("echo", message="hi"), "roots/list", **ours)
    wait_until(lambda: copies() == {spare})
