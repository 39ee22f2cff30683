"""What the commands have in common: session options, `--trust`, and showing a server."""

from __future__ import annotations

import json
import os
from argparse import Namespace

from roost.cli.output import note, one_line
from roost.client import Client, Session
from roost.exchange import session_params
from roost_protocol.errors import Code, RoostError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Unpack

    from roost.exchange import Json, SessionOptions


def session_options(options: Namespace) -> SessionOptions:
    given = vars(options).get
    return {
        "config": given("config"),
        "naming": given("naming"),
        "tools": given("tools"),
        "include_tools": given("include_tools") or [],
        "exclude_tools": given("exclude_tools") or [],
    }


def open_session(client: Client, options: Namespace, **more: Unpack[SessionOptions]) -> Session:
    """A one-shot session, which by default starts nothing and gets only notes."""
    trust_if_asked(options)
    defaults: SessionOptions = {"one_shot": True, "warm_up": "none", "events": ["Info"]}
    return client.session(**(session_options(options) | defaults | more))


def print_notes(event: Json) -> None:
    if event["type"] == "Info":
        note(event["message"])


def this_project(client: Client) -> Json:
    params = session_params({}, client.env)
    return {"project": params["cwd"], "env": params["env"]}


def trust_if_asked(options: Namespace) -> None:
    if not options.trust:
        return
    with Client() as client:
        shown = client.request("trust.show", **this_project(client))
        if not shown["trusted"]:
            note(describe_project(shown))
            client.request("trust.grant", digest=shown["digest"], **this_project(client))
            note(f"Trusted {shown['project']}.")


def describe_project(shown: Json) -> str:
    """Never shortened: the user decides by this what may run."""
    lines = [f"The project {shown['project']} would run:"]
    if not shown["servers"]:
        lines = [f"The project {shown['project']} has no servers of its own."]
    previous = {(server["name"], server["source"]): server for server in shown["previous"]}
    for server in shown["servers"]:
        origin = os.path.basename(server["source"])
        origin += "; new or changed" if server["name"] in shown["changed"] else ""
        lines.append(f"  {one_line(server['name'])}  ({origin})")
        now = _details(server)
        before = _details(previous.get((server["name"], server["source"]), server))
        in_both = set(now) & set(before)
        lines += (f"  - {detail}" for detail in before if detail not in in_both)
        lines += (f"  {' ' if detail in in_both else '+'} {detail}" for detail in now)
        if now == before and (server["name"], server["source"]) in previous:
            lines.append("    (what changed is a masked value, or a key that runs nothing)")
    if any("***" in line for line in lines):
        lines.append("*** hides a value that may be secret: read it in the file.")
    lines.append("Your own servers would start in it, where `npx` or `python` may load its code.")
    return "\n".join(lines)


def _details(server: Json) -> list[str]:
    details = [target_of(server), *([f"cwd: {server['cwd']}"] if server["cwd"] else [])]
    details += (f"env: {name}={value}" for name, value in server["env"].items())
    details += (f"header: {name}: {value}" for name, value in server["headers"].items())
    details += (f"{key}: {value}" for key, value in server["grants"].items())
    return [detail.replace("\n", "\\n") for detail in details if detail]


def target_of(server: Json) -> str:
    words = [server["url"] or server["command"] or "", *server["args"]]
    return " ".join(map(_quoted, words)) if any(words) else ""


def _quoted(word: str) -> str:
    """No argument may pass for two, or two for one."""
    is_plain = word.split() == [word] and '"' not in word
    return word if is_plain else json.dumps(word, ensure_ascii=False)


def usage_error(message: str) -> RoostError:
    return RoostError(Code.INVALID_PARAMS, message)
