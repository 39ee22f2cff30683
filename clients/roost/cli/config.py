"""`roost add`, `remove`, `enable`, `disable` and `trust`. The daemon does the editing."""

import os
import re
import sys
import time
from argparse import Namespace

from roost.cli.output import agrees, note, styled, write_json
from roost.cli.shared import open_session, this_project, usage_error
from roost.client import Client, Session
from roost.display import describe_project
from roost.exchange import Json
from roost_protocol.errors import RoostError
from roost_protocol.text import inert

_PATIENCE_SECONDS = 10


def add(options: Namespace) -> int:
    entry = _entry(options)
    with Client() as client:
        session = _open_when_written(client, options)
        if "command" in entry:
            _anchor_paths(entry, session.project, is_projects=options.project)
        more = {"replace": True} if options.replace else {}
        edited = session.request(
            "servers.add", name=options.server, entry=entry, project=options.project, **more
        )
    return _report(options, edited, f"Added {options.server} to {edited['file']}.")


def remove(options: Namespace) -> int:
    edited = _edit(options, "servers.remove")
    summary = f"Removed {options.server} from {edited['file']}.\nBackup: {edited['backup']}"
    return _report(options, edited, summary)


def enable(options: Namespace) -> int:
    edited = _edit(options, "servers.enable")
    return _report(options, edited, f"{options.server} is enabled in {edited['file']}.")


def disable(options: Namespace) -> int:
    edited = _edit(options, "servers.disable")
    return _report(options, edited, f"{options.server} is disabled in {edited['file']}.")


def trust(options: Namespace) -> int:
    with Client() as client:
        project = this_project(client)
        if options.revoke:
            result = client.request("trust.revoke", **project)
            verb = "is no longer" if result["revoked"] else "was not"
            return _report(options, result, f"{result['project']} {verb} trusted.")

        result = client.request("trust.show", **project)
        is_wanted = not options.show and not result["trusted"]
        must_ask = is_wanted and not options.trust and sys.stdin.isatty()
        if must_ask or not options.json:
            stream = sys.stderr if must_ask else sys.stdout  # The question may not be piped away.
            print(inert(describe_project(result)), file=stream, flush=True)
        if is_wanted and (not must_ask or agrees("Trust this project?")):
            result = client.request("trust.grant", digest=result["digest"], **project)
    if result["trusted"]:
        return _report(options, result, "Trusted. `roost trust --revoke` takes that back.")
    _report(options, result, "Not trusted. `roost trust` allows it.")
    return int(is_wanted)


def _edit(options: Namespace, method: str) -> Json:
    with Client() as client:
        edited: Json = _open_when_written(client, options).request(method, name=options.server)
    return edited


def _open_when_written(client: Client, options: Namespace) -> Session:
    """No session starts while `generate > mcp.json` has yet to write."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return open_session(client, options)
        except RoostError as error:
            if error.data != {"being_written": True} or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def _report(options: Namespace, result: Json, summary: str) -> int:
    if options.json:
        write_json(result)
    else:
        print(styled(summary), flush=True)
    for text in result.get("notes", ()):
        note(text)
    return 0


def _entry(options: Namespace) -> Json:
    words, url = options.words + options.command_line, options.url
    if len(words) == 1 and re.match(r"\s*\S*://", words[0]) and not url:
        url = words.pop()
    if bool(words) == bool(url):
        raise usage_error("Give a command or a URL: roost add NAME (-- COMMAND [ARG ...] | URL)")
    if options.env if url else options.header:
        raise usage_error(
            "--env goes with a command, and --header with an http:// or https:// URL."
        )
    # Other hosts read the same files, and some need "type" to recognise a URL.
    entry = {"type": "http", "url": url} if url else {"command": words[0], "args": words[1:]}
    entry |= {
        "env": _pairs(options.env, "=", "--env NAME=VALUE"),
        "headers": _pairs(options.header, ":", "--header 'NAME: VALUE'"),
        "cwd": options.cwd,
        "share": options.share,
        "lifecycle": options.lifecycle,
    }
    return {key: value for key, value in entry.items() if value}


def _anchor_paths(entry: Json, project: str, *, is_projects: bool) -> None:
    """A relative path was typed for this folder, but a server starts in its client's project."""
    is_at_root = os.getcwd() == project
    if is_projects and is_at_root:
        return

    def anchored(path: str) -> str:
        return f"./{os.path.relpath(path, project)}" if is_projects else os.path.abspath(path)

    if folder := entry.get("cwd"):
        if not is_at_root and not os.path.isabs(folder) and os.path.isdir(folder):
            entry["cwd"] = anchored(folder)
        return
    if _is_relative_path(entry["command"]):
        entry["command"] = anchored(entry["command"])
    arguments = entry.get("args", [])
    for index, (flag, word) in enumerate(zip(["", *arguments], arguments, strict=False)):
        option, equals, path = word.rpartition("=") if word.startswith("-") else ("", "", word)
        names_a_folder = (option or flag) in ("--directory", "--project", "--prefix", "-C")
        is_path = names_a_folder or (path != "." and flag != "-m" and ("/" in path or "." in path))
        if is_path and not os.path.isabs(path) and os.path.exists(path):
            arguments[index] = option + equals + anchored(path)


def _is_relative_path(command: str) -> bool:
    """An address, a placeholder or a whole command line may have a slash too."""
    folder, slash, _ = command.partition("/")
    return bool(
        slash and (os.path.isdir(folder) or re.fullmatch(r"(?!localhost$)\.?[\w-]+", folder))
    )


def _pairs(words: list[str], separator: str, form: str) -> dict[str, str]:
    parts = [word.partition(separator) for word in words]
    if not all(name and found for name, found, _ in parts):
        raise usage_error(f"Write it as {form}.")
    return {name: value.lstrip() if separator == ":" else value for name, _, value in parts}
