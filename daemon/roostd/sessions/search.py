"""Tool search: BM25 with stemming, on SQLite's FTS5."""

import asyncio
import heapq
import math
import re
import sqlite3
from collections import defaultdict

from roost_protocol import schemas
from roostd.mcp import wire
from roostd.sessions.offer import Offer
from roostd.sessions.views import Route, View
from roostd.tasks import Tasks

# A description's first sentence says what the tool does; the rest often names other tools.
_WEIGHTS = {"name": 5, "server": 3, "title": 2, "summary": 3, "details": 1, "parameters": 0.5}
_RANK = f"bm25(tools, {', '.join(map(str, _WEIGHTS.values()))})"
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n\n")
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# Japanese and Chinese have no spaces, so each character counts as a word.
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]")
_SYNONYM_SHARE = 0.5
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

# The common vocabulary of software, and nothing that belongs to one server.
_SYNONYMS = (
    ("create", "make", "new", "add"),
    ("delete", "remove", "erase"),
    ("get", "read", "show", "view", "retrieve", "fetch"),
    ("update", "edit", "modify", "change"),
    ("search", "find", "lookup"),
    ("run", "execute", "exec"),
    ("write", "save"),
    ("folder", "directory", "dir"),
    ("repo", "repository"),
    ("db", "database"),
    ("k8s", "kubernetes"),
    ("config", "configuration", "settings"),
    ("image", "picture", "photo"),
    ("issue", "bug", "ticket"),
    ("diff", "compare", "difference"),
    ("date", "time"),
    ("pr", "pull request"),
)
_GROUP_OF = {word: group for group in _SYNONYMS for word in group}


class Index:
    def __init__(self, routes: list[Route]) -> None:
        self._routes = routes = [route for route in routes if route.is_for_model]
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        columns = ", ".join(_WEIGHTS)
        self._database.execute(
            f"CREATE VIRTUAL TABLE tools USING fts5({columns}, content='', tokenize=porter)"
        )
        with self._database:
            self._database.executemany(
                f"INSERT INTO tools (rowid, {columns}) VALUES (?{', ?' * len(_WEIGHTS)})",
                ((number, *_columns(route)) for number, route in enumerate(routes)),
            )

    def search(self, query: str, limit: int) -> list[Route]:
        """Words are quoted, so that nothing in a query is taken for FTS5 syntax."""
        text = _spaced(_with_humps_split(query[:2000])).lower()
        words = dict.fromkeys(re.findall(r"[^\W_]+", text))
        wanted = ([word for word in words if word not in _STOP_WORDS] or list(words))[:_MOST_WORDS]
        totals: defaultdict[int, float] = defaultdict(float)
        for word in wanted:
            synonyms = [other for other in _GROUP_OF.get(word, ()) if other not in wanted]
            for number, score in self._best_scores(word, synonyms).items():
                totals[number] += score
        best = heapq.nlargest(limit, sorted(totals), key=totals.__getitem__)
        return [self._routes[number] for number in best]

    def _best_scores(self, word: str, synonyms: list[str]) -> dict[int, float]:
        """A tool scores by the word or by one synonym, which is never taken as rarer than it."""
        scores = self._scores(word)
        rarity = self._rarity(len(scores))
        for others in map(self._scores, synonyms):
            share = _SYNONYM_SHARE * min(1, rarity / self._rarity(len(others)))
            for number, score in others.items():
                scores[number] = max(scores.get(number, 0), share * score)
        return scores

    def _scores(self, term: str) -> dict[int, float]:
        query = f"SELECT rowid, -{_RANK} FROM tools WHERE tools MATCH ?"
        return dict(self._database.execute(query, (f'"{term}"',)))

    def _rarity(self, matches: int) -> float:
        """The factor that FTS5 gives a term which so many tools have."""
        return max(math.log((len(self._routes) - matches + 0.5) / (matches + 0.5)), 1e-6)

    def __del__(self) -> None:
        self._database.close()


_building = Tasks("search")
_indexes: dict[tuple[View, ...], asyncio.Task[Index]] = {}


async def search(tools: Offer, query: str, limit: int) -> list[Route]:
    """Sessions that see the same tools share an index, which is built off the event loop."""
    building = _indexes.pop(tools.views, None)
    building = building or _building.start(asyncio.to_thread(Index, tools.listed()))
    _indexes[tools.views] = building
    if len(_indexes) > _KEPT_INDEXES:
        del _indexes[next(iter(_indexes))]
    found = (await asyncio.shield(building)).search(query, limit)
    exact = tools.routes.get(query.strip())
    if exact and exact.is_listed and exact.is_for_model:
        found = [exact, *(route for route in found if route is not exact)][:limit]
    return found


def _columns(route: Route) -> tuple[str, ...]:
    parameters = " ".join(
        f"{_with_humps_split(each.name)} {each.description} {' '.join(map(str, each.choices))}"
        for each in schemas.properties(route.item.schema())
    )
    names = map(_with_humps_split, (route.item.key, route.server))
    fields = route.item.fields
    annotated_title = wire.dig(wire.read(fields.get("annotations"), dict), "title")
    title = wire.read(fields.get("title"), str) or str(annotated_title or "")
    summary, *details = _SENTENCE_END.split(route.item.description().strip(), maxsplit=1)
    return tuple(map(_spaced, (*names, title, summary, "".join(details), parameters)))


def _spaced(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(r" \g<0> ", text)


def _with_humps_split(text: str) -> str:
    """Keeps the whole too: GitHub must match both "github" and "hub"."""
    split = _CAMEL_HUMP.sub(" ", text)
    return text if split == text else f"{text} {split}"
