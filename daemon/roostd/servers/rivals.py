"""Words for a server that failed to start while another copy of it is in use."""

from roostd.config.launch import Launch
from roostd.config.variables import names_a_window

_MOST_NAMES = 5


def advice(failed: Launch, rival: Launch) -> str:
    """The other copy may hold a lock or a port, so this says how to get by with one."""
    cause = "\nAnother copy of it is in use, and may hold a lock or a port."
    share = "project" if failed.project == rival.project else "global"
    if failed.entry.keys.share not in (share, "global"):
        return f'{cause} To have sessions use one copy, set "share": "{share}" in its entry.'
    ours, theirs = (launch.baseline | launch.env for launch in (failed, rival))
    names = sorted({name for name, _ in ours.items() ^ theirs.items() if not names_a_window(name)})
    if not names:
        return f"{cause} Its client has other arguments, limits or another umask than this one."
    return (
        f"{cause} It is not shared because its client differs from this one in "
        f'{", ".join(names[:_MOST_NAMES])}. To share one copy, set that in the entry\'s "env".'
    )
