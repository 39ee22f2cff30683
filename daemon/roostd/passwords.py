"""Tells a password in an argument by its own shape, where no flag's name gives it away."""

import re
from collections.abc import Callable, Iterable, Iterator

from roostd import regex

ROUTE_STEP = r"[a-z]{0,7}|v\d+"  # A step of a URL's path that is too short to be a key.

_LENGTHS = range(8, 513)
_SEPARATORS = str.maketrans("-_.,:/@=", " " * 8)

_WORD = regex.lazy(r"""[^\s"']++""")
_LEAD = regex.lazy(r"-{0,2}[A-Za-z][\w.-]*+=(?!=|\Z)|-[A-Za-z]|")
_FLAG_AND_VALUE = regex.lazy(rf"""(?<!\S)(-[\w.-]++)[\s=]["']?({_WORD.pattern})""")
_PATH_OR_VARIABLE = regex.lazy(r"/|\A[A-Z]+(?:_[A-Z\d]+)+\Z")  # As in `docker run -e API_KEY`.
_TAKES_A_LOGIN = regex.lazy(r"(?i)phrase|mnemonic|seed|words|pass|login|cred|\b(?:pin|otp|code)")
_NAMES_A_THING = regex.lazy(
    r"(?i)(?:\b|_)(?:name(?:space)?|id|project|profile|account|org|team|user(?:name)?|host|region"
    r"|model|db|database|schema|bucket|cluster|context|image|tag|branch|ref|rev|commit|version"
    r"|network|container|service|index|collection|table|repo|workspace|tenant"
    r"|transport|encoding|format|mode|type|port|timeout)s?=?\Z"
)
_SOMETHING_ELSE = regex.lazy(
    r"\A[-./~@]|://|\*\*\*|\$(?:[{(]|env:|[A-Z_]+\b)|\{env:"  # A path, URL, mask or placeholder.
    r"|\.[a-z][a-z\d]{0,5}(?::\w+)?\Z"  # A file, a host or a module.
    r"|(?:[@:]|[=~]=)[v^~]?\d+\.\d|@(?:latest|next)\Z"  # A package and its version.
    r"|\A[\d.:,TZ+-]+\Z"  # A number, an address or a time.
)
# As in `gpt-4o`, `python3`, `20250514` and `512MiB`.
_PART_OF_A_NAME = regex.lazy(
    r"(?i).{0,4}|[a-z]+|20\d{6}|\d{1,6}(?:x\d+|[a-z]{0,3})"
    r"|(?:python|node|sqlite|oauth|base|sha|utf|http|ipv|alpine|llama|context)\d{1,3}|neo4j"
)
_PLAIN_PATH = regex.lazy(r"(?a)[\w./-]{1,512}")
_PLAIN_ADDRESS = regex.lazy(rf"[a-z+]+://(?P<host>[a-z\d.-]+)(?::\d+)?(?:/(?:{ROUTE_STEP})){{0,4}}")
_UNSPEAKABLE = regex.lazy(r"(?<![A-Za-z])(?=[a-z]{12})[a-z]*?[b-df-hj-np-tv-xz]{6}")


def replace(argument: str, flag: str, hide: Callable[[str], str]) -> str:
    """`argument` with `hide` applied to each password in it. It may be a script, or JSON."""
    if _is_words(argument):
        return argument

    def shown(match: re.Match[str]) -> str:
        nonlocal flag
        before, flag = flag, match[0]
        word = match[0].rstrip(";")
        lead = found[0] if (found := _LEAD.match(word)) else ""
        value = word.removeprefix(lead)
        label = lead or (before if before.startswith("-") else "")
        if not _is_password(value) or _NAMES_A_THING.search(label):
            return match[0]
        return lead + hide(value) + match[0][len(word) :]

    return _WORD.sub(shown, argument)


def suspects(arguments: Iterable[str]) -> Iterator[str]:
    """The values that could be passwords, though they may read like words or numbers."""
    flag = ""
    for argument in arguments:
        name, _, joined = argument.partition("=")
        label, value = (name, joined) if argument.startswith("-") else (flag, argument)
        is_script = " -" in argument
        for its_flag, word in _FLAG_AND_VALUE.findall(argument) if is_script else [(label, value)]:
            if _is_suspect(word, its_flag):
                yield word
        flag = argument if argument.startswith("-") and not joined else ""


def is_plain(value: str) -> bool:
    """Whether it is a name, a path of names, or an address with a short route."""
    if "://" in value:
        address = _PLAIN_ADDRESS.fullmatch(value)  # Some services put the key in the host.
        return address is not None and not any(map(_is_password, address["host"].split(".")))
    is_words = _PLAIN_PATH.fullmatch(value) and _is_name(value)
    return bool(is_words) and not any(map(_is_password, value.split("/")))


def _is_suspect(value: str, flag: str) -> bool:
    if len(value) >= _LENGTHS.stop or not value.isprintable() or _NAMES_A_THING.search(flag):
        return False
    if len(value) < _LENGTHS.start and _is_name(value):
        return False
    if flag.startswith("--") and (" " in value or (_is_name(value) and not value.isdigit())):
        return _TAKES_A_LOGIN.search(flag) is not None  # Else it is a prompt, or one of a choice.
    if re.search("[-_]", value) and _is_name(value):  # An image or a package.
        return False
    return value.isdigit() or not (_SOMETHING_ELSE.search(value) or _PATH_OR_VARIABLE.search(value))


def _is_words(text: str) -> bool:
    """The quick test, which most arguments pass."""
    if len(text) < _LENGTHS.start or (text[0] in "./~@" and " " not in text):
        return True
    words = text.translate(_SEPARATORS).split()
    return all(len(word) < 12 and word.isalpha() and word.islower() for word in words)


def _is_password(word: str) -> bool:
    if len(word) not in _LENGTHS or _is_words(word) or _SOMETHING_ELSE.search(word):
        return False
    if _is_jumbled(word):
        return True
    if re.search(r"[][(){}<>|\\`]", word):  # Code has words in it.
        return not (word.islower() or word.isupper() or re.search(r"[a-z]{4}|\A[^A-Za-z]+\Z", word))
    if "/" in word:  # A relative path, or an image.
        return False
    if re.search(r"[!#$%&]", word) and re.search(r"[A-Za-z]", word):
        return True
    return not _is_name(word) or bool(_UNSPEAKABLE.search(word))


def _is_name(word: str) -> bool:
    parts = filter(str.isascii, word.translate(_SEPARATORS).split())
    return all(_PART_OF_A_NAME.fullmatch(part) for part in parts)


def _is_jumbled(word: str) -> bool:
    """Whether it has more capitals than a name, and they are strewn about."""
    rises = len(re.findall(r"[a-z\d][A-Z]", word))
    has_both_cases = len(word) / 4 + 1 <= sum(map(str.isupper, word)) and not word.isupper()
    return has_both_cases and rises >= max(2, len(word) / 16)
