"""`roost login` and `logout`. The daemon runs the login; the client opens the browser."""

import contextlib
import io
import sys
import threading
from argparse import Namespace

from roost.browser import browser_commands, opens
from roost.cli.output import note, styled, write_json
from roost.cli.shared import open_session
from roost.client import Client
from roost_protocol.errors import RoostError


def login(options: Namespace) -> int:
    with Client() as client:
        session = open_session(client, options, events=[])
        started = session.request("login.start", name=options.server)
        if url := started["url"]:
            browsers = [] if options.no_browser else browser_commands(url)
            opening = "Opening a browser. If none appears, open" if browsers else "Open"
            note(f"{opening} this address to log in to {options.server}:")
            print(styled(url), file=sys.stderr if options.json else sys.stdout, flush=True)
            guide = (browsers, started["login_id"])
            threading.Thread(target=_guide_user, args=guide, daemon=True).start()
        done = client.request("login.wait", login_id=started["login_id"])
    if options.json:
        write_json(done)
    else:
        print(styled(f"Logged in to {done['name']}."))
    return 0


def logout(options: Namespace) -> int:
    with Client() as client:
        session = open_session(client, options, events=[])
        done = session.request("login.end", name=options.server, all=options.all)
    if options.json:
        write_json(done)
    elif done["was_logged_in"]:
        print(styled(f"Logged out of {done['name']}."))
    else:
        print(styled(f"You were not logged in to {done['name']}."))
    if done["why_not_revoked"]:
        note(
            f"Its tokens are forgotten, but not revoked: {done['why_not_revoked']} "
            "To revoke them, remove Roost from your account at the provider."
        )
    for text in done["notes"]:
        note(text)
    return 0


def _guide_user(browsers: list[list[str]], login_id: str) -> None:
    """Runs beside the wait for the login, which a browser on this machine can end at any time."""
    if any(map(opens, browsers)):
        return
    if browsers:
        note("The browser did not start.")
    note("If your browser runs on another machine, paste the address of its last page here.")
    # Not sys.stdin: at exit, Python aborts if a thread still reads that.
    with contextlib.suppress(OSError), io.FileIO(0, closefd=False) as stdin:
        for line in filter(bytes.strip, stdin):
            try:
                with Client(start=False) as client:
                    client.request("login.paste", login_id=login_id, url=line.decode("latin-1"))
                return
            except RoostError as error:
                note(error.message)
