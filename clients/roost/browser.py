"""Opens an address in the user's browser, without a shell."""

import contextlib
import os
import shlex
import shutil
import subprocess


def browser_commands(url: str) -> list[list[str]]:
    """The commands to try, in order: those of `$BROWSER`, else the desktop's.

    The `webbrowser` module would start a text browser where there is no display.
    """
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    choices = os.environ.get("BROWSER") or ("xdg-open:gio open" if has_display else "")
    commands = []
    for choice in choices.split(os.pathsep):
        with contextlib.suppress(ValueError):  # An unclosed quote.
            words = [choice] if shutil.which(choice) else shlex.split(choice)
            if words and shutil.which(words[0]):
                filled = [word.replace("%s", url) for word in words]
                commands.append(filled if filled != words else [*words, url])
    return commands


def opens(command: list[str]) -> bool:
    """Runs a browser until it exits. It has a session of its own, which Ctrl-C here spares."""
    null = subprocess.DEVNULL
    try:
        done = subprocess.run(command, stdin=null, stdout=null, stderr=null, start_new_session=True)
    except OSError:
        return False
    return done.returncode == 0
