"""What is compared between an agent's direct run and its runs through Roost."""

import json
import subprocess
import traceback

from measure.agents import agents, witness
from measure.agents.job import SHELL_VARIABLES, do_job
from measure.agents.model import Model
from roostd.config.variables import names_a_window
from tests.harness import BIN, World

_SLOW_SECONDS = "40"


class Trial:
    """One agent's checks. Each part gets a home, a daemon and a model of its own."""

    def __init__(self, kind):
        self.kind = kind
        self.results = {}
        self.direct = None

    def run(self, part):
        try:
            with World() as world:
                model, web = Model(), witness.serve_http("web")
                subprocess.run(["git", "init", "--quiet", world.project], check=True)
                (world.project / "src").mkdir()
                url = f"http://127.0.0.1:{web.server_port}/mcp"
                part(self, self.kind(world, model.url), model, url)
        except Exception:
            self.expect(f"error: {part.__name__}", traceback.format_exc(), "")

    def expect(self, check, found, wanted, context=""):
        self.results[check] = "ok" if found == wanted else "FAILED"
        if found != wanted:
            print(f"{self.kind.name}: {check}\n  found  {found}\n  wanted {wanted}\n{context}")

    def expect_features(self, label, outcome, project):
        for feature, wanted in self.direct.features.items():
            if wanted:
                found = outcome.features[feature]
                wanted_here = json.dumps(wanted).replace(self.direct.project, project)
                self.expect(f"{label}: {feature}", json.dumps(found), wanted_here, outcome.output)


def set_up_and_undone(trial, agent, model, url):
    world, expect = agent.world, trial.expect
    files = agent.own_servers(url)
    if (world.project / ".mcp.json").exists():
        subprocess.run(["git", "add", ".mcp.json"], cwd=world.project, check=True)
    direct = trial.direct = do_job(agent, model)
    expect("direct: every server answers", tuple(direct.reports), agent.labels, direct.output)
    used = {feature for feature, value in direct.features.items() if value}
    expect("direct: uses what it is known to", used, agent.uses | {"deny rule"}, direct.output)

    no_token = {name: v for name, v in SHELL_VARIABLES.items() if name != "SHOP_TOKEN"}
    direct_key = _key_given(do_job(agent, model, shell=no_token))

    before = [file.read_bytes() for file in files]
    report = json.loads(world.cli("setup", "--yes", "--json", env=SHELL_VARIABLES).stdout)
    moved = {step["name"] for step in report["steps"] if step["action"] == "move"}
    expect("setup: moves every approved server", moved, set(agent.labels), report)
    world.cli("setup", "--undo")
    expect("undo: restores every byte", [file.read_bytes() for file in files], before)
    entries = _entries(files)

    world.cli("setup", "--yes", env=SHELL_VARIABLES)
    world.cli("daemon", "stop")  # The agent's own entry has to find the socket, and start it.
    through = do_job(agent, model)
    expect("roost mcp NAME: tool names", through.tools, direct.tools, through.output)
    expect("roost mcp NAME: folder, variables, headers", _differences(direct, through), {})
    daemon = world.daemon().pid
    owned = [daemon in each["ancestors"] for each in through.reports.values() if "folder" in each]
    expect("roost mcp NAME: the daemon owns the servers", owned, [True] * (len(agent.labels) - 1))
    trial.expect_features("roost mcp NAME", through, agent.project)
    through = do_job(agent, model, shell=no_token)
    expect("roost mcp NAME: an unset variable", _key_given(through), direct_key, through.output)

    world.cli("setup", "--undo")
    expect("undo: also after the agent has run", _entries(files), entries)


def beside_a_slow_server(trial, agent, model, url):
    servers = {"user": agents.witness("user"), "slow": agents.witness("slow", _SLOW_SECONDS)}
    agent.world.configure(servers)
    agent.only({name: _roost(name) for name in servers})
    outcome = do_job(agent, model)
    check = "roost mcp NAME: a 40 s server costs no other"
    trial.expect(check, tuple(outcome.reports), ("user",), outcome.output)


def combined_gateway(trial, agent, model, url):
    servers = {label: agents.witness(label) for label in agent.labels}
    servers |= {"web": {"url": url}, "slow": agents.witness("slow", _SLOW_SECONDS)}
    agent.world.configure(servers)
    agent.only({"roost": _roost()})
    outcome = do_job(agent, model, combined=True)
    check = "roost mcp: a 40 s server costs no other"
    trial.expect(check, tuple(outcome.reports), agent.labels, outcome.output)
    trial.expect_features("roost mcp", outcome, agent.project)


def _key_given(outcome):
    report = outcome.reports.get("user")
    return report["variables"].get("API_KEY") if report else "The server did not answer."


def _roost(*name):
    return {"command": str(BIN / "roost"), "args": ["mcp", *name]}


def _differences(direct, through):
    """A variable that differs from run to run shows too, unless windows share in spite of it."""

    def facts(outcome):
        found = {}
        for label, report in outcome.reports.items():
            found[label] = report.get("folder") or report["headers"]
            variables = report.get("variables", {}).items()
            found |= {(label, name): v for name, v in variables if not names_a_window(name)}
        return found

    one, other = facts(direct), facts(through)
    pairs = {key: (one.get(key), other.get(key)) for key in one | other}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def _entries(files):
    """Claude Code keeps counters and dates in the file that has its servers."""
    found = []
    for file in files:
        if file.name == ".claude.json":
            state = json.loads(file.read_text())
            found += [
                state["mcpServers"],
                *(each["mcpServers"] for each in state["projects"].values()),
            ]
        else:
            found.append(file.read_bytes())
    return found
