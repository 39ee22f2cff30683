"""`roost daemon status` and `stop`. Neither starts a daemon, except for `--trust`."""

import contextlib
import time
from argparse import Namespace

from roost.cli.output import note, print_table, write_json
from roost.cli.progress import Progress
from roost.cli.shared import trust_if_asked
from roost.client import Client
from roost.dial import NotRunning
from roost_protocol.text import duration


def run(options: Namespace) -> int:
    trust_if_asked(options)
    if options.action == "stop":
        was_running = stop()
        if options.json:
            write_json({})
        note("The daemon has stopped." if was_running else "No daemon is running.")
        return 0

    with Client(start=False) as client:
        info = client.info
    if options.json:
        write_json(info)
        return 0
    print_table(
        [
            ("daemon", f"running as pid {info['pid']} for {duration(info['uptime_seconds'])}"),
            ("version", f"{info['version']} (protocol {info['protocol']})"),
            ("socket", info["socket"]),
            ("log", info["log_file"] or "its stderr (under systemd: journalctl --user -u roost)"),
            ("sessions", str(info["sessions"])),
            ("servers", str(info["servers"])),
        ]
    )
    return 0


def stop(path: str | None = None) -> bool:
    """Returns once the servers and the daemon are gone. False if none was running."""
    try:
        client = Client(path, start=False, any_version=True)
    except NotRunning:
        return False
    with Progress() as progress, client:
        progress.label = "Stopping the servers"
        client.request("daemon.shutdown")
        while client.receive():
            pass
    deadline = time.monotonic() + 5
    while _is_running(client.info["pid"]) and time.monotonic() < deadline:
        time.sleep(0.005)
    return True


def _is_running(pid: int) -> bool:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat") as status:
        return status.read().rpartition(")")[2].split()[0] != "Z"
    return False
