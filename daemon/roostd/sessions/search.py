"""Tool search: BM25 with stemming, on SQLite's FTS5."""

import asyncio
import re
import sqlite3

from roost_protocol import schemas
from roostd.sessions.toolset import Toolset
from roostd.sessions.views import Route, View

# Column weights: the tool's name, its server, its description and its parameters.
_RANK = "bm25(tools, 5.0, 3.0, 2.0, 0.5)"
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_MOST_WORDS = 32
_KEPT_INDEXES = 4

# They say nothing about a tool, and nearly every tool would have to be ranked for them.
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a an and are as at be by can do does for from how i in is it me my of on or please s that "
        "the this to what which with you",
    )
)


class Index:
    def __init__(self, routes: list[Route]) -> None:
        self._routes = routes
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._database.execute(
            "CREATE VIRTUAL TABLE tools USING fts5"
            "(name, server, description, parameters, content='', tokenize='porter unicode61')"
        )
        with self._database:
            self._database.executemany(
                "INSERT INTO tools (rowid, name, server, description, parameters) "
                "VALUES (?, ?, ?, ?, ?)",
                ((number, *_columns(route)) for number, route in enumerate(routes)),
            )

    def search(self, query: str, limit: int) -> list[Route]:
        """Words are quoted, so that nothing in a query is taken for FTS5 syntax."""
        words = dict.fromkeys(re.findall(r"[^\W_]+", _with_humps_split(query[:2000]).lower()))
        wanted = [word for word in words if word not in _STOP_WORDS] or list(words)
        if not wanted:
            return []
        rows = self._database.execute(
            f"SELECT rowid FROM tools WHERE tools MATCH ? ORDER BY {_RANK} LIMIT ?",
            (" OR ".join(f'"{word}"' for word in wanted[:_MOST_WORDS]), limit),
        )
        return [self._routes[number] for (number,) in rows]

    def __del__(self) -> None:
        self._database.close()


_indexes: dict[tuple[View, ...], asyncio.Task[Index]] = {}


async def search(tools: Toolset, query: str, limit: int) -> list[Route]:
    """Sessions that see the same tools share an index, which is built off the event loop."""
    building = _indexes.pop(tools.views, None)
    building = building or asyncio.create_task(asyncio.to_thread(Index, tools.listed()))
    _indexes[tools.views] = building
    if len(_indexes) > _KEPT_INDEXES:
        del _indexes[next(iter(_indexes))]
    found = (await asyncio.shield(building)).search(query, limit)
    exact = tools.routes.get(query.strip())
    if exact and exact.is_listed:
        found = [exact, *(route for route in found if route is not exact)][:limit]
    return found


def _columns(route: Route) -> tuple[str, ...]:
    parameters = " ".join(
        f"{_with_humps_split(each.name)} {each.description} {' '.join(map(str, each.choices))}"
        for each in schemas.properties(route.tool.schema())
    )
    names = map(_with_humps_split, (route.tool.name, route.server))
    return (*names, route.tool.description(), parameters)


def _with_humps_split(text: str) -> str:
    """ "GitHub" must match both "github" and "hub"."""
    split = _CAMEL_HUMP.sub(" ", text)
    return text if split == text else f"{text} {split}"
