"""Methods that move agents' servers behind Roost, and back."""

from typing import Literal

from msgspec import Struct

from roost_protocol.methods.base import Params


class SetupStep(Struct, kw_only=True):
    """What happens to one entry of one agent. `keep` is for one that already runs Roost.

    One that runs Roost but cannot start is left, and has a `remedy`.
    """

    id: str = ""
    agent: str
    agent_title: str
    file: str
    project: str | None = None
    name: str
    action: Literal["move", "add", "keep", "leave", "restore", "remove"]
    reason: str | None = None
    remedy: str | None = None
    # Where Roost keeps the server's definition, and under which name.
    defined_in: str | None = None
    defined_as: str | None = None
    # A config file with which to log in to the server, until the next `setup.apply`.
    login_config: str | None = None


class SetupReport(Struct):
    """`problems` has a sentence for each file that could not be read or saved."""

    steps: list[SetupStep]
    problems: list[str]
    notes: list[str] = []


class AboutAgents(Params, kw_only=True):
    """With no `agents`, all that are found."""

    cwd: str
    env: dict[str, str]
    agents: list[str] = []


class PlanSetup(AboutAgents, kw_only=True):
    """Lists the agents' entries, and whether each can move behind Roost. Changes nothing.

    `command` is how an agent is to start Roost; default: `roost`.
    """

    method = "setup.plan"
    result = SetupReport
    command: list[str] = []
    everywhere: bool = False


class ApplySetup(PlanSetup, kw_only=True):
    """Checks the servers of the plan's `steps`, by id, and switches those that answer.

    Info events tell of the progress. With `logins`, a step that needs one gets `login_config`.
    """

    method = "setup.apply"
    steps: list[str]
    logins: bool = False


class UndoSetup(AboutAgents, kw_only=True):
    """Puts back the entries that `setup.apply` switched."""

    method = "setup.undo"
    result = SetupReport
    dry_run: bool = False
