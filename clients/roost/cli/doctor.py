"""`roost doctor`: checks the client's side here, and asks the daemon about the config."""

import os
import platform
import shutil
import stat
import sys
from argparse import Namespace
from collections.abc import Iterator

from roost.cli.output import BOLD, DIM, GREEN, RED, YELLOW, styled, write_json
from roost.cli.service import unit_command
from roost.cli.setup import agents_steps, broken_entries, not_behind_roost
from roost.cli.shared import trust_if_asked
from roost.client import Client
from roost.dial import RESTART_COMMAND, unit_folder
from roost.exchange import Json, session_params
from roost_protocol import __version__
from roost_protocol.errors import RoostError

_COLOURS = {"ok": GREEN, "note": YELLOW, "fault": RED}
_SETUP_REMEDY = "`roost setup` moves them behind Roost."
_DAEMON_REMEDY = (
    "The config is checked once the daemon answers. `roostd` runs it in the foreground."
)


def run(options: Namespace) -> int:
    findings = list(_install())
    try:
        with Client() as client:
            findings += _daemon(client.info)
            try:
                trust_if_asked(options)
            except RoostError as error:
                findings.append(
                    _finding("fault", "trust", error.message, "Then run `roost trust`.")
                )
            params = session_params({"config": options.config}, client.env)
            findings += client.request("config.check", **params)["findings"]
            steps = [] if options.config else agents_steps(client)
            findings += (_finding("fault", *broken) for broken in broken_entries(steps))
            for file, phrase in not_behind_roost(steps):
                findings.append(_finding("note", file, phrase, _SETUP_REMEDY))
    except RoostError as error:
        findings.append(_finding("fault", "daemon", error.message, _DAEMON_REMEDY))

    if options.json:
        write_json({"findings": findings})
    else:
        for finding in findings:
            level = styled(f"{finding['level']:<5}", _COLOURS[finding["level"]])
            print(level, f"{styled(finding['subject'], BOLD)}:", styled(finding["message"]))
            if finding["remedy"]:
                print("     ", styled(finding["remedy"], DIM))
    return 2 if any(finding["level"] == "fault" for finding in findings) else 0


def _install() -> Iterator[Json]:
    yield _finding("ok", "install", f"Roost {__version__} on Python {platform.python_version()}")
    if shutil.which("roost") is None:
        remedy = f"Add {os.path.dirname(sys.executable)} to PATH, or give agents the full path."
        yield _finding("note", "install", "`roost` is not on PATH", remedy)
    try:
        with open(os.path.join(unit_folder(os.environ), "roost.service")) as unit:
            is_current = unit_command() in unit.read()
    except OSError:
        remedy = "Optional: `roost service install` lets systemd run it."
        yield _finding("ok", "service", "not installed; clients start the daemon", remedy)
        return
    if is_current:
        yield _finding("ok", "service", "the systemd units are installed")
    else:
        remedy = "Run `roost service install`."
        yield _finding("note", "service", "the unit runs another installation of Roost", remedy)


def _daemon(info: Json) -> Iterator[Json]:
    if info["version"] == __version__:
        yield _finding("ok", "daemon", f"running as pid {info['pid']}")
    else:
        message = f"it runs Roost {info['version']}"
        yield _finding("note", "daemon", message, f"Run `{RESTART_COMMAND}` to get {__version__}.")
    path = info["socket"]
    if stat.S_IMODE(os.stat(path).st_mode) & 0o077:
        yield _finding("fault", "socket", f"{path} is open to others", f"Run `chmod 600 {path}`.")
    else:
        yield _finding("ok", "socket", f"{path}, private")


def _finding(level: str, subject: str, message: str, remedy: str | None = None) -> Json:
    return {"level": level, "subject": subject, "message": message, "remedy": remedy}
