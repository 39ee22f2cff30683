"""Helps a server that failed to start while another copy runs, which may hold a lock or a port."""

import weakref
from collections.abc import Collection

from roostd.config.launch import Launch
from roostd.config.variables import sets_servers_apart
from roostd.servers.server import Server
from roostd.servers.sharing import Sharing

_MOST_NAMES = 5


class Rivals:
    """`sharings` is a live view of all the pool's."""

    def __init__(self, sharings: Collection[Sharing]) -> None:
        self._sharings = sharings

    async def make_room(self, server: Server) -> bool:
        """Stops its unused copies, and waits for them. True if there were any."""
        terms, leaving = self._sharing_of(server).servers[server], []
        for other, sharing in self._other_copies(server).items():
            # Retries that nobody asked for must not cost another project its state over and over.
            is_suspect = not server.backoff.failures or other in terms.rivals
            outranks = other.catalog is not None or terms.owner is not None
            if other.is_running and outranks and is_suspect and not sharing.is_in_use(other):
                sharing.stop([other])
            if other.is_stopping:
                leaving.append(other)
        for other in leaving:
            await other.wait_gone()
        return bool(leaving)

    def advice(self, server: Server) -> str:
        """Notes the copies that are in its way, and says how to get by with one."""
        own = self._sharing_of(server).servers
        found = {other: its for other, its in self._other_copies(server).items() if other.catalog}
        own[server].rivals = weakref.WeakSet(found)
        staying = [other for other, sharing in found.items() if sharing.servers[other].lingers]
        nearest = max(staying, key=own.__contains__, default=None)
        return _advice(server.launch, nearest.launch) if nearest else ""

    def _sharing_of(self, server: Server) -> Sharing:
        return next(sharing for sharing in self._sharings if server in sharing.servers)

    def _other_copies(self, server: Server) -> dict[Server, Sharing]:
        """In any project. Another project's entry of the same name may be another program."""
        ours = server.launch
        return {
            other: sharing
            for sharing in self._sharings
            if sharing.name == server.name
            for other in sharing.servers
            if other is not server and (other.is_running or other.is_stopping)
            if (theirs := other.launch).argv
            if theirs.entry.source == ours.entry.source
            or theirs.argv == ours.argv
            or server in sharing.servers
        }


def _advice(failed: Launch, rival: Launch) -> str:
    cause = "\nAnother copy of it is in use, and may hold a lock or a port."
    share = "project" if failed.project == rival.project else "global"
    if failed.entry.keys.share not in (share, "global"):
        return f'{cause} To have sessions use one copy, set "share": "{share}" in its entry.'
    ours, theirs = (launch.baseline | launch.env for launch in (failed, rival))
    names = sorted({name for name, _ in ours.items() ^ theirs.items() if sets_servers_apart(name)})
    if not names:
        return f"{cause} Its client has other arguments, limits or another umask than this one."
    return (
        f"{cause} It is not shared because its client differs from this one in "
        f'{", ".join(names[:_MOST_NAMES])}. To share one copy, set that in the entry\'s "env".'
    )
