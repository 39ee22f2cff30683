"""The one place that knows what a secret is, and keeps secrets out of what Roost shows.

`Secrets.add_*` take text as it is written in an entry, remember the secrets in it and return it
masked. `Secrets.scrub` removes the remembered ones from text that a server produced.
"""

import base64
import contextlib
import re
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from urllib.parse import unquote, unquote_to_bytes

from roostd import passwords, regex, spellings
from roostd.placeholders import PLACEHOLDER, WHOLE_BARE, expand

MASK = "***"

# Shorter values, such as "debug", would black out ordinary words. One that is named as a secret is
# still scrubbed where it stands alone.
SHORTEST_SCRUBBED = 8
_SHORT_SECRET = regex.lazy(
    r"(?!(?:true|false|none|null|auto|basic|bearer|token|oauth2?)\Z).{4,7}", re.I
)

_WORD = r"(?:token|secret|passw(?:or)?d|passphrase|pwd|key|auth|authorization|credentials?|cookie)"
_PLURAL = r"(?:passwords|(?:api|access|auth)[_-]?(?:key|token)s)"
_NAME = rf"(?:{_WORD}|{_PLURAL}|jwt|bearer|passcode|(?:\b|_)(?:pat|pass|pw))"
_SCHEME = r"(?:bearer|basic|token)\s+"
_SECRET_FLAG = regex.lazy(rf"(?!--no-)-[\w.-]*{_NAME}", re.IGNORECASE)
_SECRET_NAME = regex.lazy(rf"{_NAME}(?![a-z])|(?:key|secret)s\Z", re.IGNORECASE)
_ABOUT_A_SECRET = regex.lazy(
    r"[_-](?:mode|type|method|file|path|dir|ur[il]|limit|name|scopes?)\Z", re.IGNORECASE
)
_SETTING = regex.lazy(
    r"(?:\A|_)(?:FILE|PATH|DIR(?:ECTORY)?|FOLDER|ROOT|CONFIG|UR[IL]|ENDPOINT|HOST(?:NAME)?|PORT"
    r"|USER(?:NAME)?|DATABASE|DB_NAME|SCHEMA|NAMESPACE|REGION|ZONE|MODEL|MODE|TYPE|LEVEL|FORMAT"
    r"|TRANSPORT|ENV(?:IRONMENT)?)\Z"
)
# Short flags mean many things: `-p` is also a port, a path, a version or a package.
_SHORT_FLAG = r"(?:-[pPk]|-pw)"
_SHORT_VALUE = r"(?![-/.~@]|[\d.:]++(?:/\w+)?(?!\S))"
_USER_FLAG = r"(?:-[uU]|--(?:proxy-)?user)"
_OPTION = regex.lazy(r"--|-[A-Za-z]{1,3}\Z")
_SECRET_ASSIGNMENT = regex.lazy(rf"[\w.-]*{_NAME}=", re.IGNORECASE)
_ASSIGNMENT = regex.lazy(r"(\w++)=(?!=)")
_SCRIPT_FLAG = regex.lazy(r"-[a-z]{0,4}c")
_HEADER = regex.lazy(r"(?:--headers?|-H)=[\w-]++:\s*+")
_LEADING_SCHEME = regex.lazy(_SCHEME, re.IGNORECASE)
_LONGEST_WITH_PARTS = 8192
_PART = regex.lazy(r"(?:[\w.-]++=(?!=|\Z))?+([^\s,;:|]++)")
# An escape or a colour ends in a letter or a digit, but is no part of the next word.
_ENDS_IN_ESCAPE = regex.lazy(r"(?:%(?:25)*\w\w|\\(?:[nrt]|x\w\w|u\w{4})|\[[\d;]*m)\Z")

# In each pattern, group 1 is the secret.
# The second form is a password with / ? or # left unescaped, as opposed to a port and a path.
_URL_CREDENTIALS = regex.lazy(r"""://([^/\s?#]+|[^/\s?#:@\[]++:(?!\d+/)[^\s@"']{1,128}+)@""")
_QUERY_VALUE = regex.lazy(r"[?&#][^=&?#\s]+=([^&#\s]+)")
_VALUE = r"""(?<=")[^"]{1,512}+(?=")|(?<=')[^']{1,512}+(?=')"""
_NAMED_VALUE = regex.lazy(
    rf"""{_NAME}["']?\s?[=:]\s*["']?(?:{_SCHEME})?(?!\$\(|`)({_VALUE}|[^\s"',;&]+)""", re.I
)
_FLAG_VALUE = regex.lazy(
    rf"""(?<!\S)(?:(?!--no-)-[\w-]{{0,40}}(?i:{_NAME})\s+["']?|{_SHORT_FLAG}\s+["']?{_SHORT_VALUE}"""
    rf"""|{_USER_FLAG}[\s=]?["']?[^\s:"']{{1,128}}+:(?!\d++(?!\S)))"""
    rf"""({_VALUE}|[^\s"'-][^\s"']*)"""
)
_JOINED_PASSWORD = regex.lazy(r"""(?<!\S)-p(?![a-z-]*+(?![^\s=])|[\d:]++(?!\S))["']?([^\s"']+)""")
_HEADER_VALUE = regex.lazy(rf"""(?:-H|--header)\s++["'][\w-]++:\s*+(?:{_SCHEME})?([^"']+)""", re.I)
_BASIC = regex.lazy(r"basic\s+([A-Za-z0-9+/]+={0,2})", re.IGNORECASE)
_BEARER = regex.lazy(r"""\bbearer\s+([^\s"']+)""", re.IGNORECASE)
_GO_DSN = regex.lazy(r"(?<![\w.-])[\w.-]{1,64}+:([^\s@]{1,128}+)@(?:tcp|unix)?\(")
_KNOWN_TOKEN = regex.lazy(
    r"(?<![\w-])((?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AKIA|AIza|eyJ)"
    r"[\w.-]{8,})"
)
_LONG_WORD = regex.lazy(r"([\w+=-]{20,})", re.ASCII)
_IN_ARGUMENT = (
    *(_URL_CREDENTIALS, _QUERY_VALUE, _HEADER_VALUE, _NAMED_VALUE, _FLAG_VALUE),
    *(_JOINED_PASSWORD, _BEARER, _GO_DSN, _KNOWN_TOKEN),
)

_LOADS_CODE = regex.lazy(
    r"PATH|HOME|ENV|ZDOTDIR|SHELLOPTS|PS4|PROMPT_COMMAND|GCONV_PATH|CLASSPATH|XDG_CONFIG_\w+"
    r"|VIRTUAL_ENV|CONDA_PREFIX|_?(?:JDK_)?JAVA_\w+|GO(?:FLAGS|PROXY|PATH|ROOT|TOOLCHAIN)"
    r"|OPENSSL_(?:CONF|ENGINES|MODULES)|(?:PYTHON|PERL|RUBY)\w+|BASH_FUNC_.*"
    r"|(?:LD|BASH|NODE|BUN|DENO|YARN|(?i:npm_config)|PIPX?|UV|GEM|BUNDLE|GIT|LUA|DOTNET|CARGO)_\w+"
    r"|(?:PIPENV|PIXI|MISE|COMPOSE|JULIA|TSX|TS_NODE)_\w+|R_(?:PROFILE|LIBS|ENVIRON)\w*"
    r"|PHPRC|PHP_INI_SCAN_DIR|MAKEF(?:ILES|LAGS)|(?:MAVEN|GRADLE)_OPTS|KUBECONFIG|AWS_CONFIG_FILE"
)

# A cut may leave half a secret, which scrubbing would miss. So this much more is read, and dropped.
MARGIN = 64 * 1024


def is_secret_name(name: str) -> bool:
    """Of a variable or a flag."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    is_named = _SECRET_NAME.search(name) or _SECRET_NAME.search(words)
    return bool(is_named) and not _ABOUT_A_SECRET.search(words)


def is_setting(name: str, value: str) -> bool:
    """Whether a variable's name and its value both say that it is no secret, as a region's do."""
    if not _SETTING.search(name) or is_secret_name(name):
        return False
    written = PLACEHOLDER.sub(lambda found: found["default"] or found["command"] or "", value)
    return passwords.is_plain(written)


def loads_code(name: str) -> bool:
    """Whether a variable of this name can choose the code that a shell or a runtime runs."""
    is_token = re.search(rf"{_NAME}\Z", name, re.IGNORECASE) and "BASH_FUNC" not in name
    return not is_token and _LOADS_CODE.fullmatch(name) is not None


_LEARNT_PER_SOURCE = 8
_learnt_from: dict[Hashable, deque[str]] = {}
_learnt: set[str] = set()


def learn(source: Hashable, secret: str) -> None:
    """Has every `Secrets` scrub a value that no entry holds, such as a login's token.

    Many launches stand for one server, and only one of them sees such a value arrive. Tokens
    keep coming, so only the latest of each `source` are kept.
    """
    latest = _learnt_from.setdefault(source, deque(maxlen=_LEARNT_PER_SOURCE))
    scheme = _LEADING_SCHEME.match(secret)
    if (secret := secret[scheme.end() if scheme else 0 :]) in latest:
        latest.remove(secret)
    latest.append(secret)
    values = (value for each in _learnt_from.values() for value in each)
    forms = {form for value in values for form in (*_forms(value), *_parts(value))}
    _learnt.clear()
    _learnt.update(form for form in forms if len(form) >= SHORTEST_SCRUBBED)


class Secrets:
    """`readable` values are never secret. `mask` gives what to show in a secret's place."""

    def __init__(
        self, readable: Iterable[str] = (), mask: Callable[[str], str] = lambda _: MASK
    ) -> None:
        self._mask = mask
        self._readable = set(readable)
        self._values: set[str] = set()
        self._named: set[str] = set()
        self._sought: set[str] | None = None

    def remember(self, value: str, name: str = "") -> None:
        """An expanded value, in which what looks like a placeholder is part of the secret."""
        if value not in self._readable:
            self._values.add(value.strip())
            if is_secret_name(name):
                self._values.update(_parts(value))
            self._sought = None
            self.add_value(value, name)

    def remember_words(self, words: Iterable[str]) -> None:
        """Each just as it is. A short one is scrubbed only where it stands alone."""
        self._named.update(words := set(words))
        self._values |= words
        self._sought = None

    def add_value(self, text: str, name: str = "") -> str:
        """An `env` or header value: all of it is secret but a scheme and placeholders."""
        scheme = _LEADING_SCHEME.match(text)
        start = scheme.end() if scheme else 0
        if basic := _BASIC.match(text):
            with contextlib.suppress(ValueError):
                self._hide(base64.b64decode(basic[1]).decode().partition(":")[2])
        self.add_argument(text)  # A password inside a connection string can be echoed alone.
        if is_secret_name(name):
            self._named.add(text[start:].strip())
        shown = text[:start] + self._hide(text[start:])
        return self.add_argument(shown) if "${cmd:" in shown else shown

    def add_variable(self, name: str, value: str) -> str:
        """A setting is masked in the entry like any value, but a server may repeat it."""
        if loads_code(name) and not is_secret_name(name):
            return self.add_argument(value)
        learner = Secrets(mask=self._mask) if is_setting(name, value) else self
        return learner.add_value(value, name)

    def add_argument(self, text: str, flag: str | None = None) -> str:
        """An argument or a URL: only the parts that look like secrets.

        `flag` is the word before an argument of the server's own, which may be a password.
        """
        for pattern in _IN_ARGUMENT:
            text = pattern.sub(self._hide_group, text)
        if flag is not None:
            text = passwords.replace(text, flag, self._hide_with_parts)
        return _LONG_WORD.sub(
            lambda match: self._hide(match[0]) if _looks_random(match[0]) else match[0], text
        )

    def add_arguments(self, arguments: Iterable[str], runners_own: int = 0) -> list[str]:
        """The first `runners_own` are for a program such as `npx`, whose `-p` is no password."""
        shown = []
        flag = ""
        for index, argument in enumerate(arguments):
            is_short = re.fullmatch(_SHORT_FLAG, flag) and re.match(_SHORT_VALUE, argument)
            is_long = _SECRET_FLAG.fullmatch(flag) and not _OPTION.match(argument)
            if is_long or (is_short and index >= runners_own):
                shown.append(self.add_value(argument, flag))
            elif re.fullmatch(_USER_FLAG, flag) and re.match(r"[^:/]*:(?!//|\d+\Z)", argument):
                user, _, password = argument.partition(":")
                self._remember_basic(argument)
                shown.append(f"{user}:{self._hide(password)}")
            elif _SCRIPT_FLAG.fullmatch(flag):  # In `sh -c "KEY=x run"`, only the x is secret.
                shown.append(self.add_argument(argument, flag))
            elif assignment := _SECRET_ASSIGNMENT.match(argument):
                self.add_argument(argument)  # Of "Password=x;Host=y", the x may be echoed alone.
                shown.append(assignment[0] + self.add_value(argument[assignment.end() :]))
            elif header := _HEADER.match(f"{flag}={argument}") or _HEADER.match(argument):
                value = header.string[header.end() :]
                shown.append(argument.removesuffix(value) + self.add_value(value))
            else:
                variable = _ASSIGNMENT.match(argument)  # As in `env LOGIN=x npx`.
                is_data = index >= runners_own or (variable and not loads_code(variable[1]))
                shown.append(self.add_argument(argument, flag if is_data else None))
            flag = argument
        return shown

    def scrub(self, text: str) -> str:
        if self._sought is None:
            self._sought = {
                form
                for value in self._values - self._readable
                for form in _forms(value)
                if len(form) >= SHORTEST_SCRUBBED
                or (value in self._named and _SHORT_SECRET.fullmatch(form))
            }
        pieces: list[str] = []
        position = 0
        for start, end in sorted(spellings.find(self._sought | _learnt, text)):
            if end - start < SHORTEST_SCRUBBED and not _stands_alone(text, start, end):
                continue
            if start >= position:  # Else it overlaps the last, whose mask covers both.
                pieces += text[position:start], MASK
            position = max(position, end)
        text = "".join(pieces) + text[position:]
        return _URL_CREDENTIALS.sub(f"://{MASK}@", text) if "@" in text else text

    def scrub_start(self, text: str, most: int) -> str:
        """About `most` characters of a text that may be too long to scrub in time."""
        if len(text) <= most + MARGIN:
            return self.scrub(text)
        return self.scrub(text[: most + MARGIN])[:-MARGIN]

    def _remember_basic(self, credentials: str) -> None:
        """`user:password` travels, and so may be echoed, in base64."""
        self._named.add(credentials.partition(":")[2])
        pair = unquote_to_bytes(credentials if ":" in credentials else f"{credentials}:")
        latin = pair.decode(errors="replace").encode("latin-1", "replace")
        self._values |= {base64.b64encode(each).decode().rstrip("=") for each in (pair, latin)}
        self._sought = None

    def _hide_group(self, match: re.Match[str]) -> str:
        before = match.string[match.start() : match.start(1)]
        after = match.string[match.end(1) : match.end()]
        if match.re.pattern == _URL_CREDENTIALS.pattern:
            self._hide(match[1].partition(":")[2])
            self._remember_basic(match[1])
        elif match.re.pattern == _NAMED_VALUE.pattern or "--" in before:
            self._named.add(match[1])
        # In `${TOKEN:-x}`, what follows the name is a default and not a value.
        if before.endswith(":") and match[1].startswith("-") and "}" in match[1]:
            default, _, rest = match[1][1:].rpartition("}")
            return f"{before}-{self._hide(default)}}}{rest}{after}"
        return before + self._hide(match[1]) + after

    def _hide_with_parts(self, password: str) -> str:
        self._values.update(_parts(password))
        return self._hide(password)

    def _hide(self, text: str) -> str:
        """Masks the literal parts of `text`, and keeps its placeholders."""
        if WHOLE_BARE.fullmatch(text):
            return text
        shown = []
        position = 0
        for match in PLACEHOLDER.finditer(text):
            if match["escaped"] or match["quoted"]:
                continue
            shown.append(self._hide_literal(text[position : match.start()]))
            if default := match["default"]:
                shown.append(f"${{{match['braced']}:-{self._hide(default)}}}")
            else:
                shown.append(match[0])
            position = match.end()
        return "".join(shown) + self._hide_literal(text[position:])

    def _hide_literal(self, text: str) -> str:
        if not any(map(str.isalnum, text)):
            return text
        meant = expand(text, lambda _: "")  # It may hold an escape, such as `$${`.
        self._values |= {text.strip(), meant.strip()}
        self._sought = None
        return self._mask(meant)


def _forms(value: str) -> set[str]:
    """The value as a URL means it, line by line, and as SQL, CSV or a shell quotes it."""
    quoted = (value.replace("'", each) for each in ("''", "'\\''", "'\"'\"'"))
    return {value, unquote(value), *value.splitlines(), value.replace('"', '""'), *quoted}


def _parts(value: str) -> list[str]:
    """What may be echoed alone of `Bot TOKEN`, `id:SECRET`, a list of keys or a set of cookies."""
    is_structured = "://" in value or "\n" in value or value.startswith("{")
    return [] if is_structured or len(value) > _LONGEST_WITH_PARTS else _PART.findall(value)


def _stands_alone(text: str, start: int, end: int) -> bool:
    follows_word = text[start - 1 : start].isalnum()
    if follows_word and not _ENDS_IN_ESCAPE.search(text, max(start - 24, 0), start):
        return False
    return not text[end : end + 1].isalnum()


def _looks_random(word: str) -> bool:
    """Keys switch between letters and digits, or to capitals, far more often than names do."""
    with_digits = len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", word))
    switches = len(re.findall(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])", word))
    return with_digits >= max(4, len(word) // 12) or switches > len(word) / 4
