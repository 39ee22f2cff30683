"""Has one agent do one job, and gathers what it could do with its servers."""

import json
import re
import subprocess
from typing import NamedTuple

from measure.agents.model import Play, Step

SHELL_VARIABLES = {"SHOP_TOKEN": "shop-secret", "WEB_TOKEN": "web-secret", "PLAIN": "plain"}
_SECONDS = 180
_WITNESS_TOOL = "_(report|roots|question|denied|unapproved)$"


class Outcome(NamedTuple):
    project: str
    tools: set[str]
    reports: dict[str, dict]
    # By name, what the agent did with the user's server. Empty where it did not use the feature.
    features: dict[str, object]
    output: str


def do_job(agent, model, *, combined=False, shell=SHELL_VARIABLES):
    """The job starts from the server's prompt, for the agents that have prompts."""
    server, prefix = ("roost", "user_") if combined else ("user", "")
    steps = [
        *(Step(label, f"{label}_+report$") for label in agent.labels),
        *(Step(tool, f"user_+{tool}$") for tool in ("roots", "question", "denied", "unapproved")),
        agent.read_resource(server, "witness://user/note"),
    ]
    play = model.play = Play(steps)
    # Roost is not on this PATH.
    variables = agent.world.env | {"PATH": "/usr/bin:/bin"} | shell | agent.variables()
    done = subprocess.run(
        [
            "env",
            "-i",
            *map("=".join, variables.items()),
            *agent.command(server, f"{prefix}startuser"),
        ],
        cwd=agent.project,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=_SECONDS,
    )
    said = "".join(play.requests)
    answers = {label: _answer(text) for label, text in play.results.items()}
    features = {
        "instructions": "Instructions of user." in said,
        "prompts": "Prompt of user." in said,
        "resources": "Resource of user." in play.results.get("resource", ""),
        "roots": answers.get("roots", {}).get("roots"),
        "elicitation": answers.get("question", {}).get("action"),
        "approval": "unapproved" in answers and not answers["unapproved"],
        "deny rule": bool(answers.get("user")) and not answers.get("denied"),
    }
    return Outcome(
        project=agent.project,
        tools={name for name in play.offered if re.search(_WITNESS_TOOL, name)},
        reports={label: answers[label] for label in agent.labels if answers.get(label)},
        features=features,
        output=f"{done.stdout}\n{json.dumps(play.results, indent=1)[:6000]}",
    )


def _answer(text):
    """What the witness said, within whatever the agent wrapped around it."""
    found = re.search("<<(.*)>>", text)
    return json.loads(found[1]) if found else {}
