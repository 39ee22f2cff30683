"""Looks host names up so that a lookup which hangs delays no other.

The event loop's own lookups share two threads, which one VPN that is down can occupy for minutes.
"""

import asyncio
import concurrent.futures
import socket
import threading

from aiohttp.abc import AbstractResolver, ResolveResult

_Question = tuple[str, int, socket.AddressFamily]
_Lookup = concurrent.futures.Future[list[ResolveResult]]

# A lookup cannot be interrupted, so all who ask the same share it, and retries add no threads.
_lookups: dict[_Question, _Lookup] = {}


class Resolver(AbstractResolver):
    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        question = (host, port, family)
        return await asyncio.wrap_future(_lookups.get(question) or _begin(question))

    async def close(self) -> None:
        """Has nothing to release: a lookup's thread ends with its answer, or with the daemon."""


def _begin(question: _Question) -> _Lookup:
    lookup: _Lookup = concurrent.futures.Future()
    lookup.set_running_or_notify_cancel()  # From now on, one who gives up cannot cancel it.

    def answer() -> None:
        try:
            lookup.set_result(_addresses(*question))
        except Exception as error:
            lookup.set_exception(error)

    threading.Thread(target=answer, name="lookup", daemon=True).start()
    _lookups[question] = lookup
    lookup.add_done_callback(lambda _: _lookups.pop(question))
    return lookup


def _addresses(host: str, port: int, family: socket.AddressFamily) -> list[ResolveResult]:
    found = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM, flags=socket.AI_ADDRCONFIG)
    return [
        ResolveResult(
            hostname=host,
            host=socket.getnameinfo(address, socket.NI_NUMERICHOST | socket.NI_NUMERICSERV)[0],
            port=port,
            family=its_family,
            proto=protocol,
            flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
        )
        for its_family, _, protocol, _, address in found
    ]
