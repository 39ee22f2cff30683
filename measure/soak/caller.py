"""One client of the soak, on a raw socket, so that a stray or repeated reply is seen."""

import asyncio
import contextlib
import itertools

import msgspec

from roost_protocol.limits import MIB


class Dropped(Exception):
    """The soak closed the connection on purpose."""


class Caller:
    def __init__(self, reader, writer, faults):
        self.is_dropped = False
        self._writer = writer
        self._faults = faults
        self._ids = itertools.count(1)  # The same ids as every other client.
        self._waiting = {}
        self._reading = asyncio.create_task(self._read(reader))

    @classmethod
    async def connect(cls, world, faults):
        streams = await asyncio.open_unix_connection(world.socket, limit=16 * MIB)
        caller = cls(*streams, faults)
        reply = await caller.request("session.start", cwd=str(world.project), env=world.env)
        assert "result" in reply, reply
        caller.session_id = reply["result"]["session_id"]
        return caller

    async def request(self, method, **params):
        if self.is_dropped:
            raise Dropped
        id = next(self._ids)
        reply = self._waiting[id] = asyncio.get_running_loop().create_future()
        message = {"id": id, "method": method, "params": params}
        self._writer.write(msgspec.json.encode(message) + b"\n")
        return await reply

    def drop(self):
        self.is_dropped = True
        self._writer.transport.abort()

    async def _read(self, reader):
        with contextlib.suppress(ConnectionError):
            while (line := await reader.readline()).endswith(b"\n"):
                message = msgspec.json.decode(line)
                if "method" in message:
                    continue
                if reply := self._waiting.pop(message["id"], None):
                    reply.set_result(message)
                else:
                    self._faults.append(f"a reply that nobody waits for: {line[:200]}")
        if not self.is_dropped:
            self._faults.append("the daemon closed a connection")
            self.drop()
        for reply in self._waiting.values():
            if not reply.done():
                reply.set_exception(Dropped())
