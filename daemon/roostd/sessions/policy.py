"""Filters and permission rules: may this session see and call this tool?"""

import fnmatch
import functools
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from roostd.config.keys import Keys
from roostd.mcp import kinds
from roostd.sessions import naming

Globs = tuple[str, ...]


class Verdict(NamedTuple):
    """Why a tool cannot simply be called. One that only needs approval is still listed."""

    reason: str
    needs_approval: bool = False


def split_globs(values: Iterable[str]) -> Globs:
    return tuple(filter(None, (glob.strip() for value in values for glob in value.split(","))))


def first_match(globs: Globs, names: Collection[str]) -> str | None:
    """Case is ignored, as flat names fold it."""
    if not globs or not any(map(_compile(globs).match, names)):
        return None
    return next(glob for glob in globs if any(map(_compile((glob,)).match, names)))


def _rule_for(globs: Globs, names: naming.Spellings) -> str | None:
    spelt_out = (glob for glob in globs if glob.lower() in names.literal)
    return first_match(globs, names.for_globs) or next(spelt_out, None)


def _ban_for(globs: Globs, names: naming.Spellings, tool: str) -> str | None:
    """What restricts may also use a tool's bare name, which any server can choose to bear.

    Its case counts, so that another program's "Write" is not about a server's "write".
    """
    bare = (glob for glob in globs if is_named(tool, glob))
    return _rule_for(globs, names) or next(bare, None)


def is_named(tool: str, glob: str) -> bool:
    return tool == glob or fnmatch.fnmatchcase(tool, glob)


@functools.lru_cache(maxsize=256)
def _compile(globs: Globs) -> re.Pattern[str]:
    # Each also stands for itself, for a name with brackets in it.
    patterns = (f"{fnmatch.translate(glob)}|{re.escape(glob)}\\Z" for glob in globs)
    return re.compile("|".join(patterns), re.IGNORECASE)


class Policy(NamedTuple):
    """All that decides about one server's tools in one session.

    `allow` rules have no part in it: calls are allowed by default, and `ask` beats `allow`.
    """

    enabled_tools: tuple[Globs, ...] = ()
    disabled_tools: Globs = ()
    base: Globs | None = None
    include: Globs = ()
    exclude: Globs = ()
    deny: Globs = ()
    ask: Globs = ()

    def for_entry(self, keys: Keys, only: str | None = None) -> Policy:
        """In a session that has `only` that server, a filter may use the tools' own names."""
        allowed = tuple(filter(None, (keys.enabled_tools, keys.include_tools)))
        disabled = keys.disabled_tools + keys.exclude_tools
        if not (only or allowed or disabled):
            return self

        def widened(globs: Globs) -> Globs:
            return (*globs, *(f"mcp__{only}__{glob}" for glob in globs if only))

        return self._replace(
            base=self.base and widened(self.base),
            include=widened(self.include),
            enabled_tools=allowed,
            disabled_tools=tuple(map(str.strip, disabled)),
        )

    def judge_item(
        self, kind: kinds.Kind | None, server: str, key: str, name: str
    ) -> Verdict | None:
        """Rules name tools. All else goes by the verdict on the whole server."""
        if self == _ALLOWS_ALL:
            return None
        if kind != kinds.TOOLS:
            return self.judge_server(server)
        return _judge_tool(self, server, key, name if name != key else "")

    def judge_server(self, server: str) -> Verdict | None:
        """The verdict that any tool would get, whatever its name."""
        return None if self == _ALLOWS_ALL else _judge_server(self, server)

    def judge(self, server: str, tool: str, name: str) -> Verdict | None:
        if self == _ALLOWS_ALL:
            return None
        for allowed in self.enabled_tools:
            if not any(is_named(tool, glob) for glob in allowed):
                return Verdict(f"it is not in the \"enabled_tools\" of server '{server}'")
        names = naming.spellings(server, tool, name)
        if first_match(self.disabled_tools, [tool]) or _rule_for(self.disabled_tools, names):
            return Verdict(f"the entry of server '{server}' disables it")
        if rule := _ban_for(self.deny, names, tool):
            return Verdict(f'it is denied by the rule "{rule}" in permissions.deny')
        if glob := _ban_for(self.exclude, names, tool):
            return Verdict(f'this session excludes it with "{glob}" (--exclude-tools)')
        if self.base is not None and not _rule_for(self.base + self.include, names):
            return Verdict("this session's filter leaves it out (--tools)")
        if rule := _ban_for(self.ask, names, tool):
            return Verdict(f'the rule "{rule}" in permissions.ask', needs_approval=True)
        return None


_ALLOWS_ALL = Policy()


_judge_tool = functools.lru_cache(maxsize=4096)(Policy.judge)


@functools.lru_cache(maxsize=1024)
def _judge_server(policy: Policy, server: str) -> Verdict | None:
    whole = policy._replace(enabled_tools=(), disabled_tools=())
    verdicts = [whole.judge(server, tool, "") for tool in ("0" * 9, "z" * 9)]
    return max(filter(None, verdicts), key=lambda v: v.needs_approval) if all(verdicts) else None
