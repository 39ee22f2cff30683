"""What the commands have in common: session options, `--trust`, and showing a server."""

import os
lazy from argparse import Namespace
lazy from typing import Unpack

from roost.cli.output import note
from roost.client import Client, Session
from roost.display import describe_project
from roost.exchange import Json, session_params
from roost_protocol.errors import Code, RoostError
lazy from roost.options import SessionOptions


def session_options(options: Namespace) -> SessionOptions:
    given = vars(options).get
    return {
        "config": given("config"),
        "naming": given("naming"),
        "tools": given("tools"),
        "include_tools": given("include_tools") or [],
        "exclude_tools": given("exclude_tools") or [],
    }


def open_session(client: Client, options: Namespace, /, **more: Unpack[SessionOptions]) -> Session:
    """A one-shot session, which by default starts nothing and gets only notes."""
    trust_if_asked(options)
    chosen: SessionOptions = {**session_options(options), **one_shot(), **more}
    return client.session(**chosen)


def one_shot() -> SessionOptions:
    """All commands of a terminal declare the same, since their server is told only once."""
    return {
        "client": "cli",
        "one_shot": True,
        "elicitation": os.isatty(0) or os.isatty(2),
        "warm_up": "none",
        "events": ["Info"],
    }


def project_if_asked(client: Client, options: Namespace) -> str | None:
    """This project's folder, as the daemon spells it, if `--here` is given."""
    return client.session(**one_shot()).project if options.here else None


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


def usage_error(message: str) -> RoostError:
    return RoostError(Code.INVALID_PARAMS, message)
