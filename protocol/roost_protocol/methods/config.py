"""Methods that edit, trust and check the config."""

from typing import Any

from msgspec import Struct

from roost_protocol.methods.base import AboutServer, Params
from roost_protocol.records import (
    Finding,
    ShownEntry,
)


class Edited(Struct):
    file: str
    backup: str | None
    uncovered: str | None
    notes: list[str]


class AddServer(AboutServer, kw_only=True):
    """Writes `entry` to the user's file, the project's, or the session's `config` file.

    With `replace`, it takes the place of an entry of that name. The secrets of a project's entry go
    to the user's env file.
    """

    method = "servers.add"
    result = Edited
    entry: dict[str, Any]
    project: bool = False
    replace: bool = False


class RemoveServer(AboutServer):
    """Removes the entry in force. `uncovered` names the file whose entry now applies, if any.

    `notes` names the agents' entries that `setup.apply` made run it.
    """

    method = "servers.remove"
    result = Edited


class EnableServer(AboutServer):
    """Switches the entry in force on, in its file. A project's entry keeps its trust."""

    method = "servers.enable"
    result = Edited


class DisableServer(AboutServer):
    """Switches the entry in force off, in its file. Its servers finish their calls and stop."""

    method = "servers.disable"
    result = Edited


class AboutProject(Params, kw_only=True):
    """`project` is any folder in it. `env` locates the user's files; default: the session's."""

    project: str
    env: dict[str, str] | None = None


class ProjectTrust(Struct):
    project: str
    digest: str
    trusted: bool
    servers: list[ShownEntry]
    # The servers that are new or changed since the project was trusted.
    changed: list[str]
    # Those of them that it had then, as they were.
    previous: list[ShownEntry] = []


class ShowTrust(AboutProject):
    """Shows what a project's files would run, with the digest that `trust.grant` needs."""

    method = "trust.show"
    result = ProjectTrust


class GrantTrust(AboutProject, kw_only=True):
    """Trusts the project and the entries that were shown. Fails if they have changed since."""

    method = "trust.grant"
    result = ProjectTrust
    digest: str


class Revoked(Struct):
    project: str
    revoked: bool


class RevokeTrust(AboutProject):
    """Forgets a project's trust. Its servers finish their calls and stop."""

    method = "trust.revoke"
    result = Revoked


class Findings(Struct):
    findings: list[Finding]


class CheckConfig(Params, kw_only=True):
    """Examines the config as a session would read it. Starts no server."""

    method = "config.check"
    result = Findings
    cwd: str
    env: dict[str, str]
    config: str | None = None
