"""The echo server over Streamable HTTP on loopback. Prints its port."""

import asyncio
import json
import re

import uvloop
from echo_server import answer


async def serve(reader, writer):
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)content-length: (\d+)", head)
            body = await reader.readexactly(int(length[1])) if length else b""
            parts = answer(json.loads(body)) if body else ()
            status = b"200 OK" if parts else b"202 Accepted" if body else b"405 Not Allowed"
            reply = b"HTTP/1.1 %b\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
            writer.writelines([reply % (status, sum(map(len, parts))), *parts])
    except asyncio.IncompleteReadError, ConnectionError:
        writer.close()


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


uvloop.run(main())
