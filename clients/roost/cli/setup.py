"""`roost setup`: shows the daemon's plan, asks, and reports what was done."""

import os
import sys
from argparse import Namespace
lazy import subprocess
lazy from collections.abc import Iterable, Iterator

from roost.cli.output import BOLD, DIM, GREEN, RED, YELLOW, agrees, note, styled, write_json
from roost.cli.progress import Progress
from roost.cli.shared import usage_error
from roost.client import Client
from roost.display import one_line, short_path
from roost.exchange import Json, session_params
from roost_protocol import paths
from roost_protocol.errors import RoostError
from roost_protocol.text import count

# The actions that change a file.
_VERBS = {"move": "move", "add": "add", "restore": "put back", "remove": "remove"}
_PAST = {"move": "moved", "add": "added", "restore": "put back", "remove": "removed"}


def run(options: Namespace) -> int:
    if options.undo and options.everywhere:
        raise usage_error("--everywhere does not go with --undo.")
    progress = Progress()
    with Client(on_event=lambda event: progress.report(event.get("message", ""))) as client:
        params = _about(client) | {"agents": options.agents}
        if options.undo:
            report = client.request("setup.undo", **params, dry_run=options.dry_run)
            summary = _describe_undo(report, is_done=not options.dry_run)
        else:
            params |= {"command": _own_command(), "everywhere": options.everywhere}
            report = client.request("setup.plan", **params)
            summary = _describe_plan(report)
            if _changes(report) and not options.dry_run:
                print(summary, file=sys.stderr if options.json else sys.stdout, flush=True)
                if not options.yes and not agrees("Go ahead?"):
                    note("Nothing was changed. With --yes, it does not ask.")
                    return 1
                planned, report = report, _apply(client, params, report, progress)
                summary = _describe_outcome(planned, report)
    if options.json:
        write_json(report)
    else:
        print(summary, flush=True)
    for text in (*report["notes"], *report["problems"]):
        note(text)
    return 2 if report["problems"] else 0


def agents_steps(client: Client) -> list[Json]:
    """What `roost setup` would say of each of the agents' entries."""
    try:
        steps: list[Json] = client.request("setup.plan", **_about(client))["steps"]
    except RoostError:  # A fault of Roost's own files, which the caller reports.
        return []
    return steps


def not_behind_roost(steps: list[Json]) -> Iterator[tuple[str, str]]:
    """Each agent's file that has servers which `roost setup` could move, and a phrase for them."""
    movable = (step for step in steps if step["action"] in _VERBS)
    for (title, file), group in _grouped(movable, "agent_title", "file").items():
        names = ", ".join(dict.fromkeys(step["name"] for step in group))
        yield file, f"{title} starts these itself: {names}"


def broken_entries(steps: list[Json]) -> Iterator[tuple[str, str, str]]:
    """The file, the fault and the remedy of each entry that runs Roost in vain."""
    for step in filter(_remedy, steps):
        fault = f"{step['agent_title']}'s entry '{step['name']}' cannot start: {step['reason']}"
        yield step["file"], fault, _remedy(step)


def suggest_setup(client: Client) -> None:
    """For a `roost status` that has no server to show."""
    steps = agents_steps(client)
    for file, fault, remedy in broken_entries(steps):
        note(f"{short_path(file)}: {one_line(fault)}. {remedy}")
    if found := list(not_behind_roost(steps)):
        note("Your agents have servers that `roost setup` can move behind Roost:")
        for file, phrase in found:
            note(f"  {short_path(file)}: {one_line(phrase)}")


def _remedy(step: Json) -> str:
    return step.get("remedy") or ""  # An older daemon gives none.


def _about(client: Client) -> Json:
    params = session_params({}, client.env)
    return {"cwd": params["cwd"], "env": params["env"]}


def _own_command() -> list[str]:
    """By its full path, since an agent's PATH may lack it. A link stays, to outlast upgrades."""
    program = os.path.abspath(sys.argv[0])
    if os.path.basename(program) != "roost":
        return [sys.executable, "-P", "-m", "roost"]
    if os.path.realpath(program).startswith(os.path.dirname(paths.cache_folder()) + "/"):
        raise usage_error(
            f"{program} is in a cache, where agents would lose it. Install Roost first."
        )
    return [program]


def _apply(client: Client, params: Json, plan: Json, progress: Progress) -> Json:
    def apply(steps: Iterable[Json], *, logins: bool) -> Json:
        with progress:
            ids = [step["id"] for step in steps]
            return client.request("setup.apply", **params, steps=ids, logins=logins)

    report = apply(_changes(plan), logins=sys.stdin.isatty())
    waiting = [step for step in report["steps"] if step["login_config"]]
    if waiting:
        by_server = _grouped(waiting, "defined_in", "defined_as").values()
        ready = [
            step for steps in by_server if _log_in(steps[0], params["command"]) for step in steps
        ]
        again = apply(ready, logins=False)
        outcomes = {step["id"]: step for step in again["steps"]}
        for step in waiting:
            declined = {"reason": "it needs a login"}
            step.update(outcomes.get(step["id"], {}) if step in ready else declined)
            step["login_config"] = None
    return report


def _log_in(step: Json, roost: list[str]) -> bool:
    """In a process of its own: a login goes on reading the terminal until it exits."""
    if not agrees(f"{one_line(step['name'])} needs a login. Log in now?"):
        return False
    argv = [*roost, "login", step["defined_as"], "--config", step["login_config"]]
    return subprocess.run(argv, stdout=sys.stderr).returncode == 0


def _describe_plan(report: Json) -> str:
    steps, changes = report["steps"], _changes(report)
    if not steps:
        return "Found no server in any agent's files. `roost add` gives Roost one of its own."
    if not changes:
        verdict = "Nothing to move." if any(map(_remedy, steps)) else "Nothing to change."
        return f"{_listing(steps, _VERBS)}\n{verdict}"
    files = dict.fromkeys(
        step["defined_in"] for step in changes if step["defined_in"] != step["file"]
    )
    lines = [_listing(steps, _VERBS)]
    if files:
        lines.append(styled(f"Roost keeps the definitions in {_some(map(short_path, files))}."))
    lines.append(
        "Each server is started once, and switched only if it answers. Tool names and rules"
    )
    lines.append("stay the same. `roost setup --undo` puts everything back.")
    return "\n".join(lines)


def _describe_outcome(plan: Json, report: Json) -> str:
    """Only what differs from the plan is listed again."""
    foreseen = {_identity(step) for step in plan["steps"] if step["action"] == "leave"}
    left = [s for s in report["steps"] if s["action"] == "leave" and _identity(s) not in foreseen]
    lines = ["", *([_listing(left, _PAST)] if left else [])]
    if not (changes := _changes(report)):
        return "\n".join([*lines, "Nothing was changed."])
    servers = len(_grouped(changes, "defined_in", "defined_as"))
    done = f"{count(servers, 'server')} now {'run' if servers > 1 else 'runs'} through Roost."
    return "\n".join([*lines, f"{styled(done, GREEN)} Restart {_titles(changes)} to use it."])


def _describe_undo(report: Json, *, is_done: bool) -> str:
    if not report["steps"]:
        return "Nothing to undo."
    listing = _listing(report["steps"], _PAST if is_done else _VERBS)
    if is_done and (changes := _changes(report)):
        return f"{listing}\nRestart {_titles(changes)} to go on without Roost."
    return listing.rstrip()


def _listing(steps: list[Json], verbs: dict[str, str]) -> str:
    lines = []
    for (title, file, project), group in _grouped(steps, "agent_title", "file", "project").items():
        is_local = (project and not file.startswith(f"{project}/")) or project == paths.home()
        place = short_path(file) + (f", for {short_path(project)}" if is_local else "")
        lines.append(f"{styled(title, BOLD)}  {styled(one_line(place), DIM)}")
        by_outcome = _grouped(group, "action", "reason")
        for action, reason in sorted(by_outcome, key=lambda key: key[0] == "leave"):
            names = one_line(", ".join(map(_name, by_outcome[action, reason])))
            remedy = _remedy(by_outcome[action, reason][0])
            if remedy:
                verb, names = styled("broken  ", RED), f"{names}: {reason}. {remedy}"
            elif action == "keep":
                verb, names = styled("done    ", DIM), f"{names}: already behind Roost"
            elif action == "leave":
                verb, names = styled("leave   ", YELLOW), f"{names}: {reason}"
            else:
                verb = styled(f"{verbs[action]:<8}", GREEN)
                if by_outcome[action, reason][0]["defined_in"] == file:
                    names += ": by a local entry, so this file is not edited"
            # A reason may end in a server's last output.
            lines.append(f"  {verb} {styled(names)}".replace("\n", "\n" + " " * 9))
    return "\n".join([*lines, ""])


def _name(step: Json) -> str:
    is_renamed = step["action"] in _VERBS and step["defined_as"] not in (None, step["name"])
    return f"{step['name']} ({step['defined_as']} in Roost)" if is_renamed else str(step["name"])


def _changes(report: Json) -> list[Json]:
    return [step for step in report["steps"] if step["action"] in _VERBS]


def _titles(steps: list[Json]) -> str:
    return _some(dict.fromkeys(step["agent_title"] for step in steps), most=len(steps))


def _identity(step: Json) -> tuple[str, ...]:
    return step["file"], step["project"], step["name"]


def _grouped(steps: Iterable[Json], *keys: str) -> dict[tuple[str, ...], list[Json]]:
    groups: dict[tuple[str, ...], list[Json]] = {}
    for step in steps:
        groups.setdefault(tuple(step[key] for key in keys), []).append(step)
    return groups


def _some(words: Iterable[str], most: int = 3) -> str:
    *first, last = words
    if len(first) >= most:
        first, last = first[: most - 1], f"{len(first) - most + 2} more"
    return f"{', '.join(first)} and {last}" if first else last
