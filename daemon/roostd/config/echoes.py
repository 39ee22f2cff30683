"""Keeps an entry's values out of what its server says, since any of them could be a password."""

import functools
from collections.abc import Iterable, Sequence

from roost_protocol import limits
from roostd import passwords
from roostd.config import public, runners
from roostd.masking import MASK, Secrets

_MOST_WORDS = 500  # Each is sought in every line.


class Echoes:
    """For text from which the known secrets have been scrubbed. `readable` values stay."""

    def __init__(
        self,
        argv: Sequence[str],
        values: Iterable[str],
        readable: Iterable[str],
        settings: Iterable[str] = (),
    ) -> None:
        """`values` are the entry's URL, and those of its own variables and headers.

        `settings` are not among the secrets, so others must be kept from them here, paths too.
        """
        self._suspects = Secrets(readable := set(readable))
        self._suspects.remember_words(passwords.suspects(argv[runners.own_arguments(argv) + 1 :]))
        self._withheld: Secrets | None = None
        words = set(public.withheld_words(argv, set(values) - readable)).union(settings)
        if len(words) <= _MOST_WORDS:
            self._withheld = Secrets(readable)
            self._withheld.remember_words(words)

    def for_users(self, text: str) -> str:
        """They can read the arguments anyway, and need most of them to understand a failure."""
        return self._suspects.scrub(text)

    def for_others(self, text: str, most: int = limits.ERROR_CHARS) -> str:
        """For the daemon's log and other sessions' events. It makes no guess at what is secret."""
        return self._withheld.scrub_start(text, most)[:most] if self._withheld else MASK


# Each session has its own launch of an entry, and these are mostly alike.
echoes_of = functools.lru_cache(maxsize=256)(Echoes)
