"""The four real agents: how each is installed, given servers and rules, and run headless.

Each gets a user-wide stdio server, an HTTP server, and one for each narrower scope that it has.
Its rules deny the tool `denied`, and allow the others but `unapproved`.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import tomlkit

from measure.agents.model import Step
from measure.agents.witness import CUE
from tests.harness import ROOT

FOLDER = ROOT / ".tools" / "agents"
MODULES = FOLDER / "node_modules"
PACKAGES = {
    "@anthropic-ai/claude-code": "2.1.358",
    "@openai/codex": "0.177.4",
    "@google/gemini-cli": "0.72.0",
    "opencode-ai": "1.19.5",
}
KEY = "made-up-key"
ALLOWED = ("report", "roots", "question")


def install():
    manifests = {name: MODULES / name / "package.json" for name in PACKAGES}
    found = {n: json.loads(m.read_text())["version"] for n, m in manifests.items() if m.exists()}
    if found != PACKAGES:
        flags = ["--silent", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix", FOLDER]
        wanted = (f"{name}@{version}" for name, version in PACKAGES.items())
        subprocess.run(["npm", "install", *flags, *wanted], check=True)


def witness(label, *more):
    script = str(Path(__file__).with_name("witness.py"))
    return {"command": sys.executable, "args": ["-I", "-S", script, label, *more]}


class Agent:
    """`own_servers` writes the agent's files and returns their paths. `only` gives it others."""

    name: str
    labels = ("user", "web", "project")
    uses: frozenset[str]

    def __init__(self, world, model_url):
        self.world = world
        self.model_url = model_url
        self.project = str(world.project)
        self.denied = ["denied", *(f"{label}_denied" for label in self.labels)]

    def read_resource(self, server, uri):
        return Step("resource", "(?i)read_?mcp_?resource(tool)?$", {"server": server, "uri": uri})


class Claude(Agent):
    name = "claude"
    labels = ("user", "web", "project", "local")
    uses = frozenset({"instructions", "resources", "prompts", "roots", "elicitation", "approval"})

    def variables(self):
        return {
            "ANTHROPIC_BASE_URL": self.model_url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "ENABLE_TOOL_SEARCH": "false",
        }

    def command(self, server, prompt):
        program = MODULES / "@anthropic-ai/claude-code-linux-x64/claude"
        return [program, "-p", f"/mcp__{server}__{prompt}"]

    def own_servers(self, url):
        headers = {"Authorization": "Bearer ${WEB_TOKEN}", "X-Team": "blue"}
        servers = {
            "user": witness("user") | {"env": {"API_KEY": "${SHOP_TOKEN}", "TEXT": "$HOME ~"}},
            "web": {"type": "http", "url": url, "headers": headers},
        }
        shared = {"project": witness("project"), "declined": witness("declined")}
        choice = {"enabledMcpjsonServers": ["project"], "disabledMcpjsonServers": ["declined"]}
        return [
            *self._write(servers, {"local": witness("local")}, [f"{s}__" for s in self.labels]),
            self.world.write("project/.mcp.json", {"mcpServers": shared}),
            self.world.write("project/.claude/settings.local.json", choice),
        ]

    def only(self, servers):
        combined = [f"roost__{label}_" for label in self.labels]
        self._write(servers, {}, ["user__", *combined])

    def _write(self, servers, local, prefixes):
        project = {"hasTrustDialogAccepted": True, "mcpServers": local}
        state = {"mcpServers": servers, "projects": {self.project: project}}
        rules = {
            "defaultMode": "default",
            "allow": [f"mcp__{each}{tool}" for each in prefixes for tool in (*ALLOWED, "denied")],
            "deny": [f"mcp__{each}denied" for each in prefixes],
        }
        return [
            self.world.write(".claude.json", state),
            self.world.write(".claude/settings.json", {"permissions": rules}),
        ]


class Codex(Agent):
    name = "codex"
    uses = frozenset({"instructions", "resources", "elicitation", "approval"})

    def variables(self):
        return {"MODEL_KEY": KEY}

    def command(self, server, prompt):
        return [shutil.which("node"), MODULES / ".bin/codex", "exec", CUE]

    def own_servers(self, url):
        own = {"required": True, "disabled_tools": ["denied"]}
        variables = {"env": {"TEXT": "${HOME} $HOME {env:HOME}"}, "env_vars": ["SHOP_TOKEN"]}
        web = {"url": url, "bearer_token_env_var": "WEB_TOKEN", "http_headers": {"X-Team": "blue"}}
        in_project = {"mcp_servers": {"project": witness("project") | own | {"cwd": "src"}}}
        return [
            self._write({"user": witness("user") | own | variables, "web": web | own}),
            self.world.write("project/.codex/config.toml", tomlkit.dumps(in_project)),
        ]

    def only(self, servers):
        own = {"disabled_tools": self.denied, "env_vars": ["ROOST_SOCKET"]}
        self._write({n: each | own | {"required": n != "slow"} for n, each in servers.items()})

    def _write(self, servers):
        provider = {"name": "scripted", "base_url": f"{self.model_url}/v1", "env_key": "MODEL_KEY"}
        config = {
            "model": "scripted",
            "model_provider": "scripted",
            "model_providers": {"scripted": provider | {"wire_api": "responses"}},
            "projects": {self.project: {"trust_level": "trusted"}},
            "mcp_servers": servers,
        }
        return self.world.write(".codex/config.toml", tomlkit.dumps(config))


class Gemini(Agent):
    name = "gemini"
    uses = frozenset({"instructions", "resources", "prompts", "roots"})

    def variables(self):
        return {
            "GOOGLE_GEMINI_BASE_URL": self.model_url,
            "GEMINI_API_KEY": KEY,
            "GEMINI_MODEL": "gemini-2.5-flash",
        }

    def command(self, server, prompt):
        return [shutil.which("node"), MODULES / ".bin/gemini", "-p", f"/{prompt}"]

    def read_resource(self, server, uri):
        return Step("resource", "read_mcp_resource", {"uri": f"{server}:{uri}"})

    def own_servers(self, url):
        own = {"trust": True, "excludeTools": ["denied"]}
        headers = {"Authorization": "Bearer $WEB_TOKEN", "X-Team": "blue"}
        variables = {"API_KEY": "$SHOP_TOKEN", "TEXT": "at ${HOME}/$PLAIN"}
        servers = {
            "user": witness("user") | own | {"env": variables},
            "web": {"httpUrl": url, "headers": headers} | own,
        }
        in_project = {"mcpServers": {"project": witness("project") | own | {"cwd": "src"}}}
        return [self._write(servers), self.world.write("project/.gemini/settings.json", in_project)]

    def only(self, servers):
        own = {"trust": True, "excludeTools": self.denied}
        self._write({name: each | own for name, each in servers.items()})

    def _write(self, servers):
        self.world.write(".gemini/trustedFolders.json", {self.project: "TRUST_FOLDER"})
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "mcpServers": servers,
        }
        return self.world.write(".gemini/settings.json", settings)


class Opencode(Agent):
    name = "opencode"
    uses = frozenset({"instructions", "resources", "prompts", "roots"})

    def variables(self):
        switches = ("MODELS_FETCH", "DEFAULT_PLUGINS", "AUTOUPDATE")
        return {f"OPENCODE_DISABLE_{each}": "1" for each in switches} | {
            "npm_config_offline": "true"
        }

    def command(self, server, prompt):
        return [
            MODULES / "opencode-linux-x64/bin/opencode",
            "run",
            "--command",
            f"{server}:{prompt}",
        ]

    def own_servers(self, url):
        headers = {"Authorization": "Bearer {env:WEB_TOKEN}", "X-Team": "blue"}
        variables = {"API_KEY": "{env:SHOP_TOKEN}", "TEXT": "${HOME}{env:UNSET}"}
        servers = {
            "user": self._local(witness("user")) | {"environment": variables},
            "web": {"type": "remote", "url": url, "headers": headers},
        }
        in_project = {"$schema": _SCHEMA, "mcp": {"project": self._local(witness("project"))}}
        return [self._write(servers), self.world.write("project/opencode.json", in_project)]

    def only(self, servers):
        self._write({name: self._local(each) for name, each in servers.items()})

    def _local(self, entry):
        return {"type": "local", "command": [entry["command"], *entry["args"]]}

    def _write(self, servers):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model_url}/v1", "apiKey": KEY},
            "models": {"scripted": {"tool_call": True}},
        }
        denied = [f"{each}{label}_denied" for each in ("", "roost_") for label in self.labels]
        config = {
            "$schema": _SCHEMA,
            "model": "scripted/scripted",
            "provider": {"scripted": provider},
            "permission": dict.fromkeys(denied, "deny"),
            "mcp": servers,
        }
        return self.world.write(".config/opencode/opencode.json", config)


_SCHEMA = "https://opencode.ai/config.json"  # opencode adds it to a file that lacks it.
AGENTS = {agent.name: agent for agent in (Claude, Codex, Gemini, Opencode)}
