"""Keeps a server's arguments out of what it says, since any of them could be a password."""

from collections.abc import Iterable, Sequence

from roost_protocol import limits
from roostd import passwords
from roostd.config import public, runners
from roostd.masking import MASK, Secrets

_MOST_WORDS = 1000  # Each is sought in every line.


class Echoes:
    """For text from which the known secrets have been scrubbed. `readable` values stay."""

    def __init__(self, argv: Sequence[str], url: str, readable: Iterable[str]) -> None:
        self._suspects = Secrets(readable := set(readable))
        if argv:
            own = argv[runners.own_arguments(argv) + 1 :]
            self._suspects.remember_words(passwords.suspects(own))
        self._withheld: Secrets | None = None
        if len(words := set(public.withheld_words(argv, url))) <= _MOST_WORDS:
            self._withheld = Secrets(readable)
            self._withheld.remember_words(words)

    def for_users(self, text: str) -> str:
        """They can read the arguments anyway, and need most of them to understand a failure."""
        return self._suspects.scrub(text)

    def for_others(self, text: str, most: int = limits.ERROR_CHARS) -> str:
        """For the daemon's log and other sessions' events. It makes no guess at what is secret."""
        return self._withheld.scrub_start(text, most)[:most] if self._withheld else MASK
