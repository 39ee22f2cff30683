"""What `roost doctor` says about the config."""

import os
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from difflib import get_close_matches
from typing import Literal

from roost_protocol.records import Finding
from roost_protocol.text import count
from roostd.config import jsonc
from roostd.config.keys import KNOWN_KEYS
from roostd.config.launch import Launch
from roostd.config.loader import Config
from roostd.config.problems import Malformed, Problem
from roostd.config.settings import Permissions, Settings


def examine(config: Config, last_failure: Callable[[Launch], str | None]) -> list[Finding]:
    findings = [*_files(config), *_open_secrets(config), *_own_settings(config)]
    for remark in filter(None, (*config.remarks, config.kept_out)):
        findings.append(_of("fault" if isinstance(remark, Malformed) else "note", "config", remark))
    for launch in config.servers.values():
        findings += _server(config, launch, last_failure)
    for loser in config.overridden:
        if winner := config.servers.get(loser.name):
            path = winner.entry.source.path
            message = f"the entry in {path} overrides that in {loser.source.path}"
            findings.append(Finding("note", loser.name, message, "Rename one to use both."))
    for entry in config.gateways:
        message = f"skipped in {entry.source.path}: it is Roost's own gateway"
        findings.append(Finding("ok", entry.name, message))
    if not config.servers and not config.notes:
        remedy = "Add one: roost add NAME -- COMMAND [ARG ...]"
        findings.append(Finding("note", "servers", "none is configured", remedy))
    return findings


def _files(config: Config) -> Iterator[Finding]:
    locations = config.locations
    every = [*locations.user_sources, *locations.project_sources, *filter(None, [config.explicit])]
    sources = {source.path: source for source in every}
    in_force = [each.entry for each in config.servers.values()]
    entries = Counter(e.source.path for e in (*in_force, *config.overridden, *config.gateways))
    for path in dict.fromkeys([*sources, locations.own_settings, locations.env_file]):
        content = config.files.content(path)
        if path in config.files.broken:
            yield _of("fault", path, config.files.broken[path])
        elif path in config.untrusted_files:
            remedy = "Review it with `roost trust --show`, and allow it with `roost trust`."
            yield Finding("note", path, "skipped: this project is not trusted", remedy)
        elif content is None:
            yield _unread(path)
        elif entries[path]:
            yield Finding("ok", path, f"used, {count(entries[path], 'server')}")
        elif path in sources and (problem := config.misplaced_in(sources[path])):
            yield _of("note", path, problem)
        else:
            yield Finding("ok", path, "used")


def _unread(path: str) -> Finding:
    if os.path.exists(path):
        return Finding("ok", path, "not used")
    if os.path.islink(path):
        return Finding("note", path, "a link to a missing file", "Repair or remove the link.")
    return Finding("ok", path, "absent")


def _open_secrets(config: Config) -> Iterator[Finding]:
    path = config.locations.env_file
    if config.files.content(path) and os.path.isfile(path) and os.stat(path).st_mode & 0o066:
        remedy = f"Run `chmod 600 {shlex.quote(path)}`."
        yield Finding("note", path, "it holds tokens, and is open to other users", remedy)


def _own_settings(config: Config) -> Iterator[Finding]:
    path = config.locations.own_settings
    content = config.files.content(path)
    if content is None or path in config.files.broken:
        return
    document = jsonc.parse(jsonc.decode_text(content))
    for keys, known in (
        (document, Settings.__struct_fields__),
        (document.get("permissions") or {}, Permissions.__struct_fields__),
    ):
        yield from (_ignored(path, key, known) for key in keys if key not in known)
    if config.settings.rules("allow"):
        message = "permissions.allow changes nothing: it is the default, and deny and ask beat it"
        remedy = 'To allow only some tools, use "enabled_tools". To be asked less, narrow "ask".'
        yield Finding("note", path, message, remedy)
    for kind in ("deny", "ask"):
        written = getattr(config.settings.permissions, kind, None) or ()
        if skipped := len(written) - len(config.settings.rules(kind)):
            message = f"{count(skipped, 'rule')} of permissions.{kind} ignored"
            yield Finding(
                "note", path, message, "Write a rule as a tool's name or glob, without ( )."
            )


def _server(
    config: Config, launch: Launch, last_failure: Callable[[Launch], str | None]
) -> Iterator[Finding]:
    entry = launch.entry
    name, path = entry.name, entry.source.path
    if problem := launch.problem:
        was_left_out = launch.needs_trust and config.is_partly_trusted
        cause = f"{problem.cause} (entry in {path})"
        yield Finding("note" if was_left_out else "fault", name, cause, f"{problem.remedy}.")
    elif launch.can_start and (failure := last_failure(launch)):
        remedy = f"`roost logs {name}` shows its output, and `roost restart {name}` tries again."
        if (login := f"`roost login {launch.in_commands}`") in failure:
            remedy = f"After {login}, running sessions get its tools."
        yield Finding("fault", name, f"its last run failed: {failure}", remedy)
    else:
        state = "disabled" if entry.disabled else "valid"
        yield Finding("ok", name, f"{state}, from {path}")
    for key in entry.ignored_keys:
        yield _ignored(name, key, KNOWN_KEYS)


def _ignored(subject: str, key: str, known: Collection[str]) -> Finding:
    if key in known:
        remedy = "It does not apply to this kind of server; remove it."
    elif key == "timeout":
        remedy = 'Its unit differs between programs. Use "timeout_seconds".'
    elif key in ("tools", "allowedTools", "allowed_tools"):
        remedy = 'To expose only some tools, use "enabled_tools".'
    else:  # Only a slip of the keyboard: a key that is merely alike may mean the opposite.
        spelt = {name.lower(): name for name in known}
        meant = get_close_matches(key.lower()[:100], spelt, 1, 0.85)
        remedy = f"Did you mean '{spelt[meant[0]]}'?" if meant else "Keep it for other programs."
    return Finding("note", subject, f'key "{key}" is ignored', remedy)


def _of(level: Literal["note", "fault"], subject: str, problem: Problem) -> Finding:
    return Finding(level, subject, problem.cause, f"{problem.remedy}.")
