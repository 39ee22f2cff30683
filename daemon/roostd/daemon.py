"""The daemon's parts, put together once."""

import asyncio
import itertools
import os
import time

from roost_protocol.errors import Code, RoostError
from roost_protocol.methods.sessions import StartSession
from roostd.config.loader import Config
from roostd.events import EventBus, Listener
from roostd.host import memory
from roostd.host.lock import Lock
from roostd.host.spawner import Spawner
from roostd.host.watcher import Watcher
from roostd.servers.pool import Pool
from roostd.sessions.naming import Style
from roostd.sessions.session import Session


class Daemon:
    def __init__(self, socket_path: str, lock: Lock, log_file: str | None) -> None:
        self.socket_path = socket_path
        self.log_file = log_file
        self.instance = os.urandom(8).hex()
        self.started = time.monotonic()
        self.stop_requested: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.bus = EventBus()
        self.spawner = Spawner(lock)
        self.pool = Pool(self.spawner)
        self.watcher = Watcher(self.apply_edits)
        self.sessions: dict[str, Session] = {}
        self._session_ids = itertools.count(1)
        self._socket_inode = os.stat(socket_path).st_ino
        self.watcher.watch(socket_path)

    def start_session(
        self, request: StartSession, owner: Listener, style: Style | None = None
    ) -> Session:
        if self.stop_requested.done():
            raise RoostError(Code.DAEMON_UNAVAILABLE, "The daemon is stopping. Try again.")
        config = Config.load(request.cwd, request.env, request.config, self.watcher.watch)
        session_id = f"s{next(self._session_ids)}"
        session = Session(session_id, request, config, style, self.pool, self.bus, owner)
        self.sessions[session_id] = session
        return session

    def end_session(self, session: Session, reason: str) -> None:
        if self.sessions.pop(session.id, None):
            session.end(reason)
            memory.tidy_soon()

    def apply_edits(self) -> None:
        """Brings live sessions, and servers that linger without one, up to date with the files."""
        self.watcher.watch(self.socket_path)
        if not self.socket_is_ours():
            self.request_stop("its socket was removed, so no client could reach it")
        for session in self.sessions.values():
            if session.config.files.have_changed():
                session.reload()
        self.pool.retire_outdated()

    def reload_all(self) -> None:
        """Also picks up what no file shows, such as a command that has been installed."""
        for session in self.sessions.values():
            session.reload()
        self.pool.retire_outdated()

    def socket_is_ours(self) -> bool:
        try:
            return os.stat(self.socket_path).st_ino == self._socket_inode
        except OSError:
            return False

    def request_stop(self, reason: str) -> None:
        if not self.stop_requested.done():
            self.stop_requested.set_result(reason)

    async def stop_servers(self) -> None:
        await self.pool.close()
        await self.spawner.close()
