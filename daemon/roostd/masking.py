"""The one place that knows what a secret is, and keeps secrets out of what Roost shows.

`Secrets.add_*` take text as it is written in an entry, remember the secrets in it and return it
masked. `Secrets.scrub` removes the remembered ones from text that a server produced.
"""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

from roostd.placeholders import PLACEHOLDER

MASK = "***"

# Shorter values, such as "true" or "debug", would black out ordinary words.
SHORTEST_SCRUBBED = 8

_WORD = r"(?:token|secret|passw(?:or)?d|passphrase|pwd|key|auth|authorization|credentials?|cookie)"
_NAME = rf"(?:{_WORD}|jwt|bearer|\bpat|_pat|\bpass|_pass)"
_SCHEME = r"(?:bearer|basic|token)\s+"
_SECRET_FLAG = re.compile(rf"(?!--no-)-[\w.-]*{_NAME}", re.IGNORECASE)
_OPTION = re.compile(r"--|-[A-Za-z]{1,3}\Z")
_SECRET_ASSIGNMENT = re.compile(rf"[\w.-]*{_NAME}=", re.IGNORECASE)
_SCRIPT_FLAG = re.compile(r"-[a-z]{0,4}c")
_HEADER = re.compile(r"(?:--headers?|-H)=[\w-]++:\s*+")
_LEADING_SCHEME = re.compile(_SCHEME, re.IGNORECASE)

# In each pattern, group 1 is the secret.
# The second form is a password with / ? or # left unescaped, as opposed to a port and a path.
_URL_CREDENTIALS = re.compile(r"""://([^/\s?#]+|[^/\s?#:@\[]++:(?!\d+/)[^\s@"']{1,128}+)@""")
_QUERY_VALUE = re.compile(r"[?&#][^=&?#\s]+=([^&#\s]+)")
_NAMED_VALUE = re.compile(
    rf"""{_NAME}["']?\s?[=:]\s*["']?(?:{_SCHEME})?(?!\$\(|`)([^\s"',;&]+)""", re.IGNORECASE
)
_FLAG_VALUE = re.compile(
    rf"""(?<!\S)(?!--no-)-[\w-]{{0,40}}{_NAME}\s+["']?([^\s"'-][^\s"']*)""", re.I
)
_BEARER = re.compile(r"""\bbearer\s+([^\s"']+)""", re.IGNORECASE)
_KNOWN_TOKEN = re.compile(
    r"(?<![\w-])((?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AKIA|AIza|eyJ)"
    r"[\w.-]{8,})"
)
_LONG_WORD = re.compile(r"([\w+=-]{20,})", re.ASCII)
_IN_ARGUMENT = (_URL_CREDENTIALS, _QUERY_VALUE, _NAMED_VALUE, _FLAG_VALUE, _BEARER, _KNOWN_TOKEN)

# These choose the code that runs, so a user who is asked for trust must be able to read them.
_LOADS_CODE = re.compile(
    r"PATH|LD_(?:PRELOAD|AUDIT|LIBRARY_PATH)|BASH_ENV|NODE_(?:OPTIONS|PATH)|PYTHON(?:PATH|HOME)"
    r"|PERL5(?:LIB|OPT)|RUBY(?:LIB|OPT)|JAVA_TOOL_OPTIONS|CLASSPATH"
    r"|(?i:npm_config_registry)|(?:PIP|UV)_(?:EXTRA_|DEFAULT_)?INDEX(?:_URL)?"
)


class Secrets:
    def __init__(self, readable: Iterable[str] = ()) -> None:
        self._readable = set(readable)
        self._values: set[str] = set()
        self._spellings: list[str] | None = None

    def remember(self, value: str) -> None:
        """An expanded value, in which what looks like a placeholder is part of the secret."""
        if value not in self._readable:
            self._values.add(value.strip())
            self._spellings = None
            self.add_value(value)

    def add_value(self, text: str) -> str:
        """An `env` or header value: all of it is secret but a scheme and placeholders."""
        scheme = _LEADING_SCHEME.match(text)
        start = scheme.end() if scheme else 0
        self.add_argument(text)  # A password inside a connection string can be echoed alone.
        return text[:start] + self._hide(text[start:])

    def add_variable(self, name: str, value: str) -> str:
        return self.add_argument(value) if _LOADS_CODE.fullmatch(name) else self.add_value(value)

    def add_argument(self, text: str) -> str:
        """An argument or a URL: only the parts that look like secrets."""
        for pattern in _IN_ARGUMENT:
            text = pattern.sub(self._hide_group, text)
        return _LONG_WORD.sub(
            lambda match: self._hide(match[0]) if _looks_random(match[0]) else match[0], text
        )

    def add_arguments(self, arguments: Iterable[str]) -> list[str]:
        shown = []
        flag = ""
        for argument in arguments:
            if _SECRET_FLAG.fullmatch(flag) and not _OPTION.match(argument):
                shown.append(self.add_value(argument))
            elif _SCRIPT_FLAG.fullmatch(flag):  # In `sh -c "KEY=x run"`, only the x is secret.
                shown.append(self.add_argument(argument))
            elif assignment := _SECRET_ASSIGNMENT.match(argument):
                self.add_argument(argument)  # Of "Password=x;Host=y", the x may be echoed alone.
                shown.append(assignment[0] + self.add_value(argument[assignment.end() :]))
            elif header := _HEADER.match(f"{flag}={argument}") or _HEADER.match(argument):
                value = header.string[header.end() :]
                shown.append(argument.removesuffix(value) + self.add_value(value))
            else:
                shown.append(self.add_argument(argument))
            flag = argument
        return shown

    def scrub(self, text: str) -> str:
        if self._spellings is None:
            # Longest first, so that a secret inside another leaves no remainder readable.
            self._spellings = sorted(set(self._spell()), key=len, reverse=True)
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        return _URL_CREDENTIALS.sub(f"://{MASK}@", text) if "@" in text else text

    def _spell(self) -> Iterable[str]:
        for value in self._values - self._readable:
            escaped = (quote(value, safe=""), unquote(value), json.dumps(value)[1:-1])
            for spelling in (value, *escaped, *value.splitlines()):
                if len(spelling) >= SHORTEST_SCRUBBED and len(value) >= SHORTEST_SCRUBBED:
                    yield spelling

    def _hide_group(self, match: re.Match[str]) -> str:
        before = match.string[match.start() : match.start(1)]
        after = match.string[match.end(1) : match.end()]
        if match.re is _URL_CREDENTIALS:
            self._hide(match[1].partition(":")[2])
        # In `${TOKEN:-x}`, what follows the name is a default and not a value.
        if before.endswith(":") and match[1].startswith("-") and "}" in match[1]:
            default, _, rest = match[1][1:].rpartition("}")
            return f"{before}-{self._hide(default)}}}{rest}{after}"
        return before + self._hide(match[1]) + after

    def _hide(self, text: str) -> str:
        """Masks the literal parts of `text`, and keeps its placeholders."""
        shown = []
        position = 0
        for match in PLACEHOLDER.finditer(text):
            shown.append(self._hide_literal(text[position : match.start()]))
            default = match["default"]
            shown.append(f"${{{match['braced']}:-{self._hide(default)}}}" if default else match[0])
            position = match.end()
        return "".join(shown) + self._hide_literal(text[position:])

    def _hide_literal(self, text: str) -> str:
        if not any(map(str.isalnum, text)):
            return text
        self._values.add(text.strip())
        self._spellings = None
        return MASK


def _looks_random(word: str) -> bool:
    """Keys switch between letters and digits far more often than names do."""
    return len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", word)) >= max(4, len(word) // 12)
