"""Runs an agent's new entry as the agent would, to see whether its server answers."""

import asyncio
import json
import os
import re
import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

from roost_protocol import __version__, limits
from roost_protocol.errors import Code, RoostError
from roostd.host.untagged import shed_tag
from roostd.setup.documents import Document, value_at
from roostd.setup.plan import Move
from roostd.setup.stand_ins import roost_arguments
from roostd.storage import write_atomically

SECONDS = 45
_AT_ONCE = 6
# A running agent still has its own copy, whose lock or port a lingering one would contend for.
_BRIEFLY = {"lifecycle": "eager", "linger_seconds": 0}
_HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"roots": {}},
    "clientInfo": {"name": "roost setup", "version": __version__},
}


class Failure(NamedTuple):
    reason: str
    # The file that defines the server, if a login is all that it lacks.
    login_config: str | None = None


class Host(Protocol):
    """What the checks need of the daemon."""

    def tell(self, progress: str) -> None: ...

    async def hear_from_server(self, config_file: str) -> None:
        """Waits until the server of the session with that file is up. Raises RoostError."""


async def check_all(
    moves: Sequence[Move], command: Sequence[str], scratch: str, host: Host
) -> dict[str, Failure]:
    """The failures, by the id of their step. The definitions go to `scratch` meanwhile."""
    failures: dict[str, Failure] = {}
    waiting = {move.step.id: move.step.name for move in moves}
    slots = asyncio.Semaphore(_AT_ONCE)
    # Two copies of one server may need the same lock or port.
    turns = {move.place.name: asyncio.Lock() for move in moves}

    def report() -> None:
        names = ", ".join(dict.fromkeys(waiting.values()))
        host.tell(f"Checked {len(moves) - len(waiting)} of {len(moves)}; waiting for {names}")

    async def run(move: Move) -> None:
        async with turns[move.place.name], slots:
            if failure := await _check(move, command, scratch, host):
                failures[move.step.id] = failure
        del waiting[move.step.id]
        if waiting:
            report()

    async with asyncio.TaskGroup() as group:
        for move in moves:
            group.create_task(run(move))
        if moves:
            report()
    return failures


async def _check(move: Move, command: Sequence[str], scratch: str, host: Host) -> Failure | None:
    entry, file = move.definition.entry, os.path.join(scratch, f"{move.step.id}.json")
    data = json.dumps({"mcpServers": {entry.name: cast(Document, entry.raw) | _BRIEFLY}}).encode()
    try:
        await asyncio.to_thread(write_atomically, file, data)
    except OSError as error:
        return Failure(f"{scratch} cannot be written: {error.strerror}")
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=ours, limit=2 * limits.MESSAGE_BYTES)
    try:
        async with asyncio.timeout(SECONDS):
            argv = [*command, *roost_arguments(entry.name, file)]
            await asyncio.to_thread(_start, argv, move, theirs)
            await _converse(reader, writer, move.folder)
            await host.hear_from_server(file)  # Those answers may have come from a cache.
    except TimeoutError:
        return Failure(f"it did not answer within {SECONDS} s")
    except RoostError as refusal:
        if value_at(refusal.data, "needs_login"):
            return Failure("it needs a login; run `roost setup` on a terminal", file)
        return Failure(_cause(refusal.message.replace(file, move.step.file)))
    finally:
        writer.close()
    return None


def _start(argv: Sequence[str], move: Move, stdio: socket.socket) -> None:
    """Not through the spawner: this is a client, which ends with its input."""
    with stdio:
        try:
            options: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), stdio)
            options |= {"cwd": move.folder, "env": move.variables, "preexec_fn": shed_tag}
            process = subprocess.Popen(argv, **options)
        except (OSError, ValueError) as error:
            cause = f"{argv[0]} cannot be run in {move.folder}: {error}"
            raise RoostError(Code.SERVER_UNAVAILABLE, cause) from None
    process.returncode = 0  # The daemon's reaper waits for it.


async def _converse(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, folder: str
) -> None:
    def send(**message: Any) -> None:
        if not writer.is_closing():
            writer.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def request(method: str, params: object) -> Any:
        send(id=method, method=method, params=params)
        complaint = "Roost ended without an answer"
        while line := await _next_line(reader):
            try:
                message = json.loads(line)
            except ValueError:
                message = None
            if not isinstance(message, dict):  # Roost's standard error.
                complaint = line.decode(errors="replace").strip().removeprefix("roost: ")
                continue
            if "method" in message and "id" in message:
                roots = {"roots": [{"uri": Path(folder).as_uri()}]}
                send(id=message["id"], result=roots if message["method"] == "roots/list" else {})
            elif message.get("id") == method and "error" in message:
                text = str(value_at(message, "error", "message"))
                raise RoostError(Code.SERVER_UNAVAILABLE, text, value_at(message, "error", "data"))
            elif message.get("id") == method:
                return message.get("result")
        raise RoostError(Code.SERVER_UNAVAILABLE, complaint)

    greeting = await request("initialize", _HELLO)
    send(method="notifications/initialized")
    if value_at(greeting, "capabilities", "tools") is not None:
        await request("tools/list", {})


async def _next_line(reader: asyncio.StreamReader) -> bytes:
    try:
        return await reader.readline()
    except ConnectionError:
        return b""


def _cause(message: str) -> str:
    """Without the remedies that follow, which are for a server that Roost has."""
    cause = re.sub(r"^Server '.*?' is unavailable: |\nIt keeps failing.*", "", message)
    return re.split(r"\s`roost ", cause)[0].strip().rstrip(".")
