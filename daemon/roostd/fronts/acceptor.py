"""Accepts connections from the daemon's own user."""

import asyncio
import contextlib
import functools
import os
import resource
import socket
import struct

import structlog

from roost_protocol import limits
from roost_protocol.errors import Code, RoostError
from roostd.daemon import Daemon
from roostd.fronts.api.connection import Connection, failure_line
from roostd.fronts.api.handlers import dispatch
from roostd.host.hangups import Hangups

log = structlog.get_logger()

_RETRY_SECONDS = 0.2
_FLUSH_SECONDS = 2


class Acceptor:
    def __init__(self, listening: socket.socket, daemon: Daemon) -> None:
        self._loop = asyncio.get_running_loop()
        self._listening = listening
        self._daemon = daemon
        self._hangups = Hangups()
        self._connections: set[Connection] = set()
        # Clients must leave descriptors over, or no server could be started, nor even stopped.
        self._most_clients = min(limits.CLIENTS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)
        listening.setblocking(False)
        self._accepting = asyncio.create_task(self._accept())

    def stop_accepting(self) -> None:
        self._accepting.cancel()
        self._accepting.add_done_callback(lambda _: self._listening.close())

    async def close_connections(self, reason: str) -> None:
        closed = [connection.closed for connection in self._connections]
        for connection in list(self._connections):
            connection.say_goodbye(f"The daemon is stopping: {reason}.")
        if closed:
            await asyncio.wait(closed, timeout=_FLUSH_SECONDS)

    async def _accept(self) -> None:
        is_failing = False
        while True:
            try:
                client, _ = await self._loop.sock_accept(self._listening)
                await self._admit(client)
                is_failing = False
            except OSError as error:
                # Out of descriptors, most likely. Clients queue until some are free again.
                if not is_failing:
                    log.error("cannot accept a client", cause=error.strerror)
                is_failing = True
                await asyncio.sleep(_RETRY_SECONDS)

    async def _admit(self, client: socket.socket) -> None:
        credentials = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        pid, uid, _gid = struct.unpack("iII", credentials)
        if uid != os.getuid():
            log.warning("refused a client of another user", uid=uid)
            client.close()
            return
        if len(self._connections) >= self._most_clients:
            full = f"The daemon has reached its limit of {self._most_clients} clients. Close some."
            with client, contextlib.suppress(OSError):
                client.send(failure_line(None, RoostError(Code.LIMIT, full)))
            return
        create = functools.partial(Connection, self._daemon, dispatch, self._hangups, pid)
        _, connection = await self._loop.connect_accepted_socket(create, client)
        self._connections.add(connection)
        connection.closed.add_done_callback(lambda _: self._connections.discard(connection))
