"""`roost add`, `remove` and `trust`. The daemon does the editing."""

from __future__ import annotations

import os
from argparse import Namespace

from roost.cli.output import note, styled, write_json
from roost.cli.shared import describe_project, open_session, this_project, usage_error
from roost.client import Client

TYPE_CHECKING = False
if TYPE_CHECKING:
    from roost.exchange import Json


def add(options: Namespace) -> int:
    entry = _entry(options)
    with Client() as client:
        edited = open_session(client, options).request(
            "servers.add", name=options.server, entry=entry, project=options.project
        )
    return _report(options, edited, f"Added {options.server} to {edited['file']}.")


def remove(options: Namespace) -> int:
    with Client() as client:
        edited = open_session(client, options).request("servers.remove", name=options.server)
    summary = f"Removed {options.server} from {edited['file']}.\nBackup: {edited['backup']}"
    return _report(options, edited, summary)


def trust(options: Namespace) -> int:
    with Client() as client:
        project = this_project(client)
        if options.revoke:
            result = client.request("trust.revoke", **project)
            verb = "is no longer" if result["revoked"] else "was not"
            summary = f"{result['project']} {verb} trusted."
        elif not (result := client.request("trust.show", **project))["servers"]:
            summary = f"{result['project']} has no servers in .mcp.json or mcp.json to trust."
        else:
            shown = describe_project(result)
            if not options.show:
                result = client.request("trust.grant", digest=result["digest"], **project)
            verdict = "Not trusted. `roost trust` allows them."
            if result["trusted"]:
                verdict = "Trusted. `roost trust --revoke` takes that back."
            summary = f"{shown}\n{verdict}"
    return _report(options, result, summary)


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
    if len(words) == 1 and "://" in words[0] and not url:
        url = words.pop()
    if bool(words) == bool(url):
        raise usage_error("Give a command or a URL: roost add NAME (-- COMMAND [ARG ...] | URL)")
    if options.env if url else options.header:
        raise usage_error("--env goes with a command, and --header with a URL.")
    if words and words[0].startswith(("./", "../")) and not (options.project or options.cwd):
        words[0] = os.path.abspath(words[0])  # The entry is for every project.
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


def _pairs(words: list[str], separator: str, form: str) -> dict[str, str]:
    parts = [word.partition(separator) for word in words]
    if not all(name and found for name, found, _ in parts):
        raise usage_error(f"Write it as {form}.")
    return {name: value.lstrip() if separator == ":" else value for name, _, value in parts}
