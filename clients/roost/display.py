"""Words for servers and projects, which the CLI and the TUI both show."""

import json
import os

from roost.exchange import Json
from roost_protocol.text import inert


def one_line(text: str) -> str:
    return inert(" ".join(text.split()))


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else text[: max(width - 1, 0)] + "…"


def short_path(path: str) -> str:
    home = os.path.expanduser("~").rstrip("/")
    return "~" + path[len(home) :] if home and f"{path}/".startswith(f"{home}/") else path


def summary_of(item: Json, *fallbacks: str) -> str:
    """The first line of a tool's, prompt's or resource's description, or of another field."""
    texts = (item.get(field) for field in ("description", *fallbacks))
    return str(next(filter(None, texts), "")).strip().partition("\n")[0]


def describe_project(shown: Json) -> str:
    """Never shortened: the user decides by this what may run."""
    lines = [f"The project {shown['project']} would run:"]
    if not shown["servers"]:
        lines = [f"The project {shown['project']} has no servers of its own."]
    previous = {(server["name"], server["source"]): server for server in shown["previous"]}
    for server in shown["servers"]:
        origin = os.path.basename(server["source"])
        origin += "; new or changed" if server["name"] in shown["changed"] else ""
        lines.append(f"  {one_line(server['name'])}  ({origin})")
        now = _details(server)
        before = _details(previous.get((server["name"], server["source"]), server))
        in_both = set(now) & set(before)
        lines += (f"  - {detail}" for detail in before if detail not in in_both)
        lines += (f"  {' ' if detail in in_both else '+'} {detail}" for detail in now)
        if now == before and (server["name"], server["source"]) in previous:
            lines.append("    (what changed is a masked value, or a key that runs nothing)")
    if any("***" in line for line in lines):
        lines.append("*** hides a value that may be secret: read it in the file.")
    lines.append("Your own servers would start in it, where `npx` or `python` may load its code.")
    return "\n".join(lines)


def _details(server: Json) -> list[str]:
    details = [target_of(server), *([f"cwd: {server['cwd']}"] if server["cwd"] else [])]
    details += (f"env: {name}={value}" for name, value in server["env"].items())
    details += (f"header: {name}: {value}" for name, value in server["headers"].items())
    details += (f"{key}: {value}" for key, value in server["grants"].items())
    return [detail.replace("\n", "\\n") for detail in details if detail]


def target_of(server: Json) -> str:
    words = [server["url"] or server["command"] or "", *server["args"]]
    return " ".join(map(_quoted, words)) if any(words) else ""


def _quoted(word: str) -> str:
    """No argument may pass for two, or two for one."""
    is_plain = word.split() == [word] and '"' not in word
    return word if is_plain else json.dumps(word, ensure_ascii=False)
