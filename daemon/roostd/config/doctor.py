"""What `roost doctor` says about the config."""

import os
from collections.abc import Iterator

from roost_protocol.records import Finding
from roost_protocol.text import count, did_you_mean
from roostd.config.entries import Entry
from roostd.config.loader import Config, Configured


def examine(config: Config) -> list[Finding]:
    findings = list(_files(config))
    findings += (
        Finding("note", "config", note)
        for note in config.notes
        if not any(path in note for path in config.untrusted_files)
    )
    for configured in config.servers.values():
        findings += _server(config, configured)
    for definition in config.gateways:
        message = f"skipped in {definition.source.path}: it is Roost's own gateway"
        findings.append(Finding("ok", definition.name, message))
    if not config.servers and not config.notes:
        remedy = "Add one: roost add NAME -- COMMAND [ARG ...]"
        findings.append(Finding("note", "servers", "none is configured", remedy))
    return findings


def _files(config: Config) -> Iterator[Finding]:
    locations = config.locations
    sources = [*locations.user_sources, *locations.project_sources]
    definitions = [*config.overridden, *(each.definition for each in config.servers.values())]
    paths = [source.path for source in (*sources, *filter(None, [config.explicit]))]
    for path in dict.fromkeys([*paths, locations.own_settings, locations.env_file]):
        if path in config.files.broken:
            remedy = "Correct the file: no session starts until it can be read."
            yield Finding("fault", path, config.files.broken[path], remedy)
        elif path in config.untrusted_files:
            remedy = "Review it with `roost trust --show`, and allow it with `roost trust`."
            yield Finding("note", path, "skipped: this project is not trusted", remedy)
        elif not config.files.exists(path):
            yield Finding("ok", path, "not used" if os.path.lexists(path) else "absent")
        else:
            servers = sum(definition.source.path == path for definition in definitions)
            yield Finding("ok", path, f"used, {count(servers, 'server')}" if servers else "used")


def _server(config: Config, configured: Configured) -> Iterator[Finding]:
    definition = configured.definition
    name = definition.name
    if configured.error:
        cause, _, remedy = configured.error.rpartition(". ")
        yield Finding("fault", name, cause, remedy)
    else:
        state = "disabled" if definition.disabled else "ready to start"
        yield Finding("ok", name, f"{state}, from {definition.source.path}")
    for loser in config.overridden:
        if loser.name == name:
            message = f"the entry in {definition.source.path} overrides that in {loser.source.path}"
            yield Finding("note", name, message, "Rename one of them to use both.")
    for key in definition.ignored_keys:
        remedy = did_you_mean(key, Entry.__struct_encode_fields__).strip()
        yield Finding(
            "note", name, f'key "{key}" is ignored', remedy or "Keep it only for other programs."
        )
