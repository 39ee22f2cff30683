"""The panes about the chosen server: what it offers, its log and its wire trace."""

import asyncio
import contextlib
from typing import Any

import msgspec
from msgspec import Raw, Struct
from rich.text import Text

from roost.exchange import typed
from roost.tui import text
from roost.tui.offers import Offer, PromptOffer, ResourceOffer, ToolOffer
from roost.tui.servers import vital_signs
from roost.tui.top import cells
from roost.tui.top.table import Column, Table
from roost.tui.top.watch import POLL_SECONDS, Watch
from roost_protocol import indenting
from roost_protocol.errors import RoostError
from roost_protocol.events import Trace
from roost_protocol.methods.overview import CopyCatalog
from roost_protocol.methods.servers import LogLines
from roost_protocol.records import Copy, LogEntry

_LOG_LINES = 500
_TRACED_PER_SECOND = 100
_CATALOG_SECONDS = 10


class Inspection:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self.tools, self.resources, self.prompts = map(_offers, ("Tools", "Resources", "Prompts"))
        self.log = Table("Log", _LOG_COLUMNS, whole=lambda row: row.line, newest="end")
        self.trace = Table("Trace", _TRACE_COLUMNS, whole=_indented, newest="end")
        self.tables: list[Table[Any]] = [
            self.tools,
            self.resources,
            self.prompts,
            self.log,
            self.trace,
        ]

    async def fill(self, table: Table[Any], server: Copy) -> None:
        """Keeps one of the tables up to date, until it is cancelled."""
        if not server.id:
            remedy = "d enables it" if server.state == "disabled" else "r starts it"
            table.show([], f"It is not running: {remedy}.")
            return
        try:
            if table is self.log:
                await self._fill_log(table, server)
            elif table is self.trace:
                await self._fill_trace(table, server)
            else:
                await self._fill_offers(table, server)
        except RoostError as error:
            table.show([], error.message)

    async def _fill_offers(self, table: Table[Offer], server: Copy) -> None:
        while True:
            listed = typed(
                await self._watch.client.request("copies.catalog", id=server.id), CopyCatalog
            )
            offers: list[Offer]
            if table is self.tools:
                offers = list(map(ToolOffer, listed.tools))
            elif table is self.resources:
                offers = list(map(ResourceOffer, listed.resources + listed.templates))
            else:
                offers = list(map(PromptOffer, listed.prompts))
            table.show(offers, server.error or f"It has listed no {table.id}.")
            await asyncio.sleep(_CATALOG_SECONDS)

    async def _fill_log(self, table: Table[LogEntry], server: Copy) -> None:
        """Polls, because a server may write a line for every call."""
        while True:
            recent = await self._watch.client.request("copies.logs", id=server.id, last=_LOG_LINES)
            table.show(typed(recent, LogLines).entries, "Nothing on its stderr so far.")
            await asyncio.sleep(POLL_SECONDS)

    async def _fill_trace(self, table: Table[Trace], server: Copy) -> None:
        watch = self._watch
        await watch.client.request(
            "trace.start", copy_id=server.id, most_per_second=_TRACED_PER_SECOND
        )
        while True:
            traced = [each for each in watch.traced if each.copy_id == server.id]
            table.show(traced, "Waiting for a message to or from it.")
            await asyncio.sleep(POLL_SECONDS / 2)


def about(server: Copy) -> Text:
    """Why the server has failed, or else how it runs."""
    if server.needs_login:
        return text.plain("It needs a login: press L.", text.WAITING)
    if server.error:
        return text.plain(server.error, text.BAD)
    return text.plain(vital_signs(server), text.FAINT)


def _offers(name: str) -> Table[Offer]:
    columns: list[Column[Offer]] = [
        Column("NAME", lambda row: (row.label, "bold"), least=36),
        Column(
            "DESCRIPTION",
            lambda row: (" ".join(row.description[:500].split()), text.FAINT),
            least=20,
        ),
    ]
    return Table(name, columns, keys=[lambda row: row.name], whole=lambda row: row.details())


class _Envelope(Struct):
    id: Raw = Raw()
    method: str = ""
    params: Raw = Raw()
    result: Raw = Raw()
    error: Raw = Raw()


def _gist(row: Trace) -> tuple[str, str]:
    """A message without what every message has."""
    try:
        message = msgspec.json.decode(row.text, type=_Envelope)
    except msgspec.DecodeError, RecursionError:
        return row.text, ""
    number = f"#{str(message.id, 'utf-8')} " if message.id else ""
    kind = message.method or ("error" if message.error else "result")
    body = str(message.params or message.error or message.result, "utf-8")
    return f"{number}{kind} {body}", text.BAD if message.error else ""


def _indented(row: Trace) -> str:
    with contextlib.suppress(msgspec.DecodeError):
        if indenting.is_shallow(row.text):
            return msgspec.json.format(row.text)
    return row.text + (f"\n… cut from {row.size:,} bytes" if row.is_cut else "")


_LOG_COLUMNS: list[Column[LogEntry]] = [
    Column("TIME", lambda row: cells.clock(row.time)),
    Column("STDERR", lambda row: (row.line, text.ACCENT if row.is_mark else ""), least=20),
]
_TRACE_COLUMNS: list[Column[Trace]] = [
    Column("TIME", lambda row: cells.clock(row.time, is_exact=True)),
    Column("", lambda row: (f"+{row.skipped:,} unseen" if row.skipped else "", text.WAITING), True),
    Column("", lambda row: ("→", text.ACCENT) if row.direction == "to" else ("←", text.GOOD)),
    Column("SIZE", lambda row: (cells.byte_count(row.size), text.FAINT), is_number=True, rank=1),
    Column("MESSAGE", _gist, least=50),
]
