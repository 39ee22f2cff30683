"""Keeps a child that is no server from passing for one."""

import resource

from roostd.host import tags


def shed_tag() -> None:
    """Runs between fork and exec. The daemon wears a server's tag while it spawns that server."""
    if (carrier := tags.choose_carrier()) is not None:
        resource.setrlimit(carrier, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
