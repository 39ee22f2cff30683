"""Turns an agent's entry into Roost's definition of the server, and into the entry that runs it."""

import os
import re
import shlex
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from roost_protocol import paths
from roostd import placeholders
from roostd.config.entries import launches_gateway
from roostd.config.keys import Keys
from roostd.config.variables import is_network
from roostd.setup.agents import Agent
from roostd.setup.documents import Document

# What only an editor knows, with the variable in which its entry passes it to Roost.
_EDITOR_VALUES = {
    "workspaceFolder": "WORKSPACE_FOLDER",
    "workspaceRoot": "WORKSPACE_FOLDER",
    "workspaceFolderBasename": "WORKSPACE_NAME",
}
_EDITOR_CONSTANTS = {"userHome": "${userHome}", "pathSeparator": "/", "/": "/"}
_NOT_VARIABLES = ("clientFolder", "workspaceFolder", "workspaceFolderBasename", "userHome")
_FOLDER_VARIABLES = {
    "XDG_CONFIG_HOME": paths.config_home,
    "XDG_STATE_HOME": paths.state_folder,
    "XDG_CACHE_HOME": paths.cache_folder,
}
_STDIO_KEYS = ("command", "args", "env", "envFile", "cwd")
_TYPES = ("", "stdio", "local", "http", "streamablehttp", "remote", "sse")


class Stays(Exception):
    """An entry cannot move. The message says why."""


class StandIn(NamedTuple):
    """An agent's entry that runs Roost, and the variables that Roost gets when it does."""

    entry: Document
    variables: dict[str, str]


def definition_of(agent: Agent, entry: Document, file: str) -> Document:
    """Raises Stays."""
    _check_is_movable(agent, entry)
    given = {ours: entry[theirs] for theirs, ours in agent.keys.items() if theirs in entry}
    given = {key: value for key, value in given.items() if value not in (None, "", [], {})}
    if not given.keys() & {"command", "url"}:
        raise Stays("it has no command or URL of its own")
    if given.keys() >= {"command", "url"}:
        raise Stays("it has both a command and a URL")

    definition: Document = {}
    if "url" in given:
        definition["type"] = "sse" if entry.get("type") == "sse" else "http"
    for key, value in given.items():
        if (key in _STDIO_KEYS) == ("command" in given):
            definition[key] = _translated(agent, key, value, file)
    if agent.has_one_command_list and isinstance(definition.get("command"), list):
        definition["command"], *arguments = definition["command"]
        definition = {"command": "", "args": arguments} | definition
    for key in ("cwd", "envFile"):
        if isinstance(path := definition.get(key), str) and not path.startswith(("/", "~", "$")):
            definition[key] = f"${{clientFolder}}/{path}"
    if "command" in definition and (names := _asked_for(agent, entry)):
        definition["inherit_env"] = names  # For Roost's other clients.
    return definition


def _check_is_movable(agent: Agent, entry: Document) -> None:
    if re.sub("[-_]", "", str(entry.get("type") or "").lower()) not in _TYPES:
        raise Stays(f'Roost cannot host servers of type "{entry["type"]}"')
    unsupported = [
        key for key, idle in agent.unsupported.items() if entry.get(key) and entry[key] not in idle
    ]
    if agent.shared_keys and "url" in entry:
        unsupported += (
            key for key in entry if key not in (*agent.keys, *agent.shared_keys, "type")
        )
    if unsupported:
        raise Stays(f'Roost has nothing like its key "{unsupported[0]}"')
    env = entry.get(agent.env_key)
    for name, value in env.items() if isinstance(env, dict) and "command" in entry else ():
        if value is None or agent.special_variables.fullmatch(name):
            raise Stays(f"{agent.title} has a rule of its own for {name} in its variables")


def _translated(agent: Agent, key: str, value: Any, file: str) -> Any:
    if isinstance(value, list):
        return [_translated(agent, key, each, file) for each in value]
    if isinstance(value, dict):
        return {name: _translated(agent, key, each, file) for name, each in value.items()}
    if not isinstance(value, str):
        return value
    if key == "headersHelper" and not re.fullmatch(r"[\w./~@=:, -]+", value):
        return placeholders.escape(shlex.join(["sh", "-c", value]))  # Roost uses no shell.
    parts, position = [], 0
    if agent.expands_tilde and key in ("command", "args", "cwd") and re.match("~(/|$)", value):
        parts, position = ["~"], 1
    for match in agent.placeholder.finditer(value):
        parts.append(placeholders.escape(value[position : match.start()]))
        parts.append(_placeholder(agent, key, match, file))
        position = match.end()
    return "".join(parts) + placeholders.escape(value[position:])


def _placeholder(agent: Agent, key: str, match: re.Match[str], file: str) -> str:
    group = match.groupdict().get
    if name := group("name") or group("bare"):
        default = group("default")
        if name in _NOT_VARIABLES or re.search("[{$]", default or ""):
            raise Stays(f"Roost would read {match[0].partition(':-')[0]} differently")
        if default is None and key not in agent.unset_is_empty:
            return f"${{{name}}}"
        return f"${{{name}:-{default or ''}}}"
    if path := group("file"):
        path = os.path.join(
            "${userHome}" if path.startswith("~/") else os.path.dirname(file),
            path.removeprefix("~/"),
        )
        return f"${{cmd:cat {shlex.quote(path)}}}"
    word = match["editor"]
    if word in _EDITOR_VALUES:
        return f"${{{_EDITOR_VALUES[word]}:-${{{word.replace('Root', 'Folder')}}}}}"
    if word in _EDITOR_CONSTANTS:
        return _EDITOR_CONSTANTS[word]
    raise Stays(f"only {agent.title} knows the value of {match[0].partition(':-')[0]}")


def meaning(keys: Keys) -> Hashable:
    """Equal for two definitions that give an agent the same server, however they are spelt."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return frozenset((name, plain(each)) for name, each in value.items())
        if isinstance(value, tuple):
            return tuple(map(plain, value))
        return placeholders.PLACEHOLDER.sub(respell, value) if isinstance(value, str) else value

    def respell(match: re.Match[str]) -> str:
        name = match["braced"] or match["dollar"] or match["plain"]
        return f"\0{name}\0{match['default'] or ''}\0" if name else match[0]

    filters = (keys.enabled_tools, keys.include_tools, keys.disabled_tools, keys.exclude_tools)
    process = (keys.command, keys.args, keys.env, keys.env_file, keys.cwd, keys.share == "global")
    address = (keys.url, keys.transport == "sse", keys.all_headers, keys.headers_helper)
    login = msgspec.structs.astuple(keys.oauth)
    is_on = keys.enabled and not keys.disabled
    result: Hashable = plain((is_on, filters, (address, login) if keys.url else process))
    return result


def stand_in(
    agent: Agent, entry: Document, argv: Sequence[str], keys: Keys, shell: Mapping[str, str]
) -> StandIn:
    """`entry` with its own keys, but running `argv`, and passing on what `keys` need."""
    asked_names = _asked_for(agent, entry)

    def is_passed(name: str) -> bool:
        return name in asked_names or not agent.withholds.match(f"{name}={shell.get(name, '')}")

    needed = _variables_of(keys)
    if keys.url:  # The agent used these itself, to reach the server.
        needed += (name for name in shell if is_network(name) and name not in needed)
    wanted = [name for name in needed if not is_passed(name)]
    pinned = _locating_variables(shell)
    from_editor = {
        variable: f"${{{word}}}"
        for word, variable in reversed(_EDITOR_VALUES.items())
        if variable in needed and "editor" in agent.placeholder.groupindex and "Root" not in word
    }
    ours = {"ROOST_STAND_IN": "1" if "--config" in argv else "project"} | pinned
    extra = [*wanted, *(name for name in pinned if name not in shell or not is_passed(name))]
    if not entry and isinstance(keys.inherit_env, tuple):  # New to this agent.
        granted = [name for name in keys.inherit_env if name.isidentifier()]
        wanted += (name for name in granted if not is_passed(name) and name not in wanted)
        extra = [name for name in extra if name not in granted]
    if keys.command and (extra or from_editor):
        ours["ROOST_WITHHOLD"] = " ".join(dict.fromkeys([*extra, *from_editor]))
    if any(map(agent.placeholder.search, (*argv, *ours.values()))):
        raise Stays(f"{agent.title} would take a part of Roost's paths for a variable")

    new: Document = {"type": agent.stdio_type} if agent.stdio_type else {}
    if "type" in entry and not new:
        new["type"] = "stdio"
    if agent.has_one_command_list:
        new["command"] = list(argv)
    else:
        new |= {"command": argv[0], "args": list(argv[1:])}
    new[agent.env_key] = ours | from_editor
    if agent.asks_by == "env":
        new[agent.env_key] |= {name: f"${{{name}}}" for name in wanted if name not in ours}
    elif wanted:
        new["env_vars"] = [*entry.get("env_vars", ()), *wanted]
    own = {key: value for key, value in entry.items() if key not in (*agent.keys, *new)}
    variables = {name: v for name, v in shell.items() if is_passed(name) or name in wanted}
    return StandIn(new | own, variables | ours)


def _asked_for(agent: Agent, entry: Document) -> list[Any]:
    """The variables that the entry lists by name."""
    listed = entry.get("env_vars", []) if agent.asks_by == "env_vars" else []
    if not isinstance(listed, list):
        raise Stays('its "env_vars" is not a list')
    return [each.get("name") if isinstance(each, dict) else each for each in listed]


def command_line(entry: object) -> list[str]:
    if not isinstance(entry, dict):
        return []
    parts = (entry.get("command"), entry.get("args"))
    return [
        str(word) for part in parts if part for word in (part if isinstance(part, list) else [part])
    ]


def runs_roost(entry: object) -> bool:
    argv = command_line(entry)
    return bool(argv) and launches_gateway(argv)


def roost_arguments(name: str, file: str | None) -> list[str]:
    """With its file named, no entry of a project or of a later file can take a server's place."""
    return ["mcp", name, *(("--config", file) if file else ())]


def served_by(entry: object) -> tuple[str | None, str | None]:
    """The server's name and the file, as far as an entry that runs Roost gives them."""
    argv = command_line(entry)
    words = argv[argv.index("mcp") + 1 :] if "mcp" in argv else []
    name = words[0] if words and not words[0].startswith("-") else None
    return name, words[words.index("--config") + 1] if "--config" in words[:-1] else None


def _variables_of(keys: Keys) -> list[str]:
    texts = [keys.command, *keys.args, *keys.env.values(), keys.env_file, keys.cwd]
    if keys.url:
        texts = [keys.url, *keys.all_headers.values(), *keys.oauth.texts.values()]
    names: list[str] = []

    def note(name: str) -> str:
        names.append(name)
        return ""  # So that the variables in its default are noted too.

    for text in filter(None, texts):
        placeholders.expand(placeholders.with_braces(text, str), note)
    return [name for name in dict.fromkeys(names) if name not in _NOT_VARIABLES]


def _locating_variables(shell: Mapping[str, str]) -> dict[str, str]:
    """Those without which Roost would find another daemon or other files, as values.

    An agent may strip them, and one that the desktop starts never had the shell's.
    """
    bare = {"HOME": shell["HOME"]}
    pinned = {name: shell[name] for name, at in _FOLDER_VARIABLES.items() if at(shell) != at(bare)}
    if paths.socket_path(shell) != paths.socket_path(bare):
        pinned["ROOST_SOCKET"] = paths.socket_path(shell)
    return pinned
