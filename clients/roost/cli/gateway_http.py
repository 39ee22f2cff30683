"""`roost mcp --http`: holds a loopback port, and passes each connection on to the daemon.

The daemon does the HTTP and the MCP. When it goes, the next connection starts another.
"""

import asyncio
import contextlib
import os
import secrets
import socket
import threading
from argparse import Namespace

from roost.cli.output import note
from roost.cli.shared import print_notes, session_options, trust_if_asked, usage_error
from roost.client import Client
from roost.exchange import session_params
from roost_protocol import limits
from roost_protocol.errors import RoostError

_CHUNK_BYTES = 256 * 1024


def run(options: Namespace) -> int:
    try:
        listener = socket.create_server(("127.0.0.1", options.http))
    except (OSError, OverflowError) as error:
        raise usage_error(f"Cannot listen on port {options.http}: {error}. Name another.") from None
    with listener:
        trust_if_asked(options)
        link = _Link(options)
        link.socket_path()
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/{link.token}/mcp", flush=True)
        asyncio.run(_serve(listener, link))
    return 0


class _Link:
    """The connection to the daemon, which serves for as long as that is open."""

    def __init__(self, options: Namespace) -> None:
        self.token = secrets.token_urlsafe()
        self._params = session_params(session_options(options), os.environ)
        self._params |= {"search": options.search, "server": options.server, "token": self.token}
        self._path: str | None = None
        self._lock = threading.Lock()

    def socket_path(self) -> str:
        """Where the daemon takes HTTP. Starts a daemon if need be."""
        with self._lock, contextlib.ExitStack() as on_failure:
            if (path := self._path) is None:
                client = on_failure.enter_context(Client(on_event=print_notes))
                path = self._path = client.request("gateway.serve", **self._params)["socket"]
                threading.Thread(target=self._follow, args=(client, path), daemon=True).start()
                on_failure.pop_all()
            return path

    def forget(self, path: str) -> None:
        with self._lock:
            if self._path == path:
                self._path = None
        with contextlib.suppress(OSError):  # A daemon that was killed leaves it behind.
            os.unlink(path)

    def _follow(self, client: Client, path: str) -> None:
        with client, contextlib.suppress(OSError, RoostError):
            while client.receive():
                pass
        self.forget(path)


async def _serve(listener: socket.socket, link: _Link) -> None:
    room = asyncio.Semaphore(limits.HTTP_CONNECTIONS)

    async def pass_on(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            if room.locked():
                return _refuse(writer, f"{limits.HTTP_CONNECTIONS} connections are open already.")
            async with room:
                try:
                    inner_reader, inner_writer = await _connect(link)
                except RoostError as error:
                    return _refuse(writer, error.message)
                await asyncio.gather(_copy(reader, inner_writer), _copy(inner_reader, writer))
        return None

    server = await asyncio.start_server(pass_on, sock=listener)
    with contextlib.closing(server):
        await asyncio.Future()


async def _connect(link: _Link) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    path = await asyncio.to_thread(link.socket_path)
    try:
        return await asyncio.open_unix_connection(path)
    except ConnectionRefusedError, FileNotFoundError:  # The daemon has only just gone.
        await asyncio.to_thread(link.forget, path)
        return await asyncio.open_unix_connection(await asyncio.to_thread(link.socket_path))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while chunk := await reader.read(_CHUNK_BYTES):
            writer.write(chunk)
            await writer.drain()


def _refuse(writer: asyncio.StreamWriter, cause: str) -> None:
    """Whoever connected has shown no token yet, so only the user learns the cause."""
    note(f"roost: {cause}")
    writer.write(
        b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
    )
