"""Agents' files in each dialect, and setup without its checks, for tests that need no daemon."""

import json
import sys

import tomlkit

from roost_protocol.methods.setup import PlanSetup, UndoSetup
from roostd.setup.journal import Journal
from roostd.setup.moving import carry_out
from roostd.setup.plan import Plan
from roostd.setup.undoing import Undoing
from tests.harness import BIN

# By agent: its user file, and the key of its servers.
FILES = {
    "claude": (".claude.json", "mcpServers"),
    "codex": (".codex/config.toml", "mcp_servers"),
    "gemini": (".gemini/settings.json", "mcpServers"),
    "opencode": (".config/opencode/opencode.json", "mcp"),
    "cursor": (".cursor/mcp.json", "mcpServers"),
    "vscode": (".config/Code/User/mcp.json", "servers"),
    "zed": (".config/zed/settings.json", "context_servers"),
}
ROOST = str(BIN / "roost")
PROGRAM = {"command": sys.executable, "args": ["one"]}


def spelt(agent, entry):
    """A plain entry in the agent's dialect."""
    entry = dict(entry)
    if agent == "opencode" and "command" in entry:
        entry |= {"type": "local", "command": [entry["command"], *entry.pop("args", ())]}
        entry |= {"environment": entry.pop("env")} if "env" in entry else {}
    elif agent == "codex" and "headers" in entry:
        entry["http_headers"] = entry.pop("headers")
    return entry


def give(world, agent, servers, **more):
    path, key = FILES[agent]
    document = {key: {name: spelt(agent, entry) for name, entry in servers.items()}} | more
    return world.write(path, tomlkit.dumps(document) if agent == "codex" else document)


def entries(world, agent):
    path, key = FILES[agent]
    text = (world.home / path).read_text()
    return (tomlkit.loads(text).unwrap() if agent == "codex" else json.loads(text))[key]


def snapshot(world):
    """Every file of the user's but Roost's state and cache, with its mode."""
    files = (each for each in world.home.rglob("*") if each.is_file())
    return {
        str(each.relative_to(world.home)): (each.read_bytes(), each.stat().st_mode)
        for each in files
        if not {".local", ".cache", ".git"} & set(each.parts)
    }


def plan(world, *agents, env=(), **options):
    where = {"cwd": str(world.project), "env": world.env | dict(env)}
    return Plan(PlanSetup(**where, agents=list(agents), command=[ROOST], **options))


def reasons(planned):
    return {step.name: step.reason for step in planned.steps}


def move(world, planned=None):
    """Returns the failures."""
    planned = planned or plan(world)
    return carry_out(planned.moves, Journal(planned.survey.locations.state))


def undo(world, *agents):
    request = UndoSetup(cwd=str(world.project), env=world.env, agents=list(agents))
    return Undoing(request, Journal(str(world.home / ".local/state/roost"))).run()
