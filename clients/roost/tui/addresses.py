"""Web addresses that a server wants the user to visit: showing one, and opening it."""

import re
import threading
from urllib.parse import urlsplit

from rich.text import Text

from roost import browser
from roost.tui import text


def host_of(url: str) -> str | None:
    """Where a browser would go. None unless it is a web address that all would read alike."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    is_plain = url.isprintable() and not re.search(r"[\s\\]", url)
    return parts.hostname if is_plain and re.match("(?i)https?://", url) else None


def describe(url: str) -> Text:
    """The site, what is suspect about it, and the whole address."""
    host = host_of(url)
    if host is None:
        lines = [text.plain("This is not a plain web address, so Roost won't open it.", text.BAD)]
    else:
        lines = [text.plain("Site: ", text.FAINT) + text.plain(host, f"bold {text.ACCENT}")]
        if "xn--" in host or "%" in host or not host.isascii():
            warning = "Its name has characters that may only look like those of another site."
            lines.append(text.plain(warning, text.WAITING))
    return Text("\n").join([*lines, text.plain(url)])


def can_open(url: str) -> bool:
    return bool(host_of(url) and browser.browser_commands(url))


def open_in_browser(url: str) -> None:
    """Returns at once. A browser may run for longer than the TUI, which must not wait for it."""
    commands = browser.browser_commands(url) if host_of(url) else []
    threading.Thread(target=lambda: any(map(browser.opens, commands)), daemon=True).start()
