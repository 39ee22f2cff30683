"""The entry with which an agent runs Roost in place of a server: writing one, and reading one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from roost_protocol import paths
from roostd import placeholders
from roostd.config.entries import launches_gateway
from roostd.config.keys import Keys
from roostd.config.variables import is_network
from roostd.setup.agents import Agent
from roostd.setup.documents import Document
from roostd.setup.translation import EDITOR_VALUES, NOT_VARIABLES, Stays, asked_for

_FOLDER_VARIABLES = {
    "XDG_CONFIG_HOME": paths.config_home,
    "XDG_STATE_HOME": paths.state_folder,
    "XDG_CACHE_HOME": paths.cache_folder,
}


class StandIn(NamedTuple):
    """An agent's entry that runs Roost, and the variables that Roost gets when it does."""

    entry: Document
    variables: dict[str, str]


def stand_in(
    agent: Agent, entry: Document, argv: Sequence[str], keys: Keys, shell: Mapping[str, str]
) -> StandIn:
    """`entry` with its own keys, but running `argv`, and passing on what `keys` need."""
    asked_names = asked_for(agent, entry)

    def is_passed(name: str) -> bool:
        return name in asked_names or not agent.withholds.match(f"{name}={shell.get(name, '')}")

    needed = _variables_of(keys)
    if keys.url:  # The agent used these itself, to reach the server.
        needed += (name for name in shell if is_network(name) and name not in needed)
    wanted = [name for name in needed if not is_passed(name)]
    pinned = _locating_variables(shell)
    from_editor = {
        variable: f"${{{word}}}"
        for word, variable in reversed(EDITOR_VALUES.items())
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
    if agent.variable:
        # Roost refuses an unset variable. Filled in by the agent, it is what it was without Roost.
        required = [name for name in _required_variables(keys) if entry and name in shell]
        wanted += (name for name in required if not agent.special_variables.fullmatch(name))
        new[agent.env_key] |= {name: agent.variable % name for name in wanted if name not in ours}
    elif wanted and agent.asks_by == "env_vars":
        new["env_vars"] = [*entry.get("env_vars", ()), *wanted]
    own = {key: value for key, value in entry.items() if key not in (*agent.keys, *new)}
    variables = {name: v for name, v in shell.items() if is_passed(name) or name in wanted}
    return StandIn(new | own, variables | ours)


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
    if "--config" in words[:-1]:
        return name, words[words.index("--config") + 1]
    return name, next((w.partition("=")[2] for w in words if w.startswith("--config=")), None)


def _texts_of(keys: Keys) -> list[str]:
    texts = [keys.command, *keys.args, *keys.env.values(), keys.env_file, keys.cwd]
    if keys.url:
        texts = [keys.url, *keys.all_headers.values(), *keys.oauth.texts.values()]
    return [placeholders.with_braces(text, str) for text in texts if text]


def _required_variables(keys: Keys) -> list[str]:
    """Those that have no default anywhere in the definition."""
    uses = [use for text in _texts_of(keys) for use in placeholders.PLACEHOLDER.finditer(text)]
    optional = {use["braced"] for use in uses if use["default"]}
    unset = placeholders.unset_variables(_texts_of(keys), lambda name: None)
    return [name for name in unset if name not in (*optional, *NOT_VARIABLES, "HOME", "PATH")]


def _variables_of(keys: Keys) -> list[str]:
    names: list[str] = []

    def note(name: str) -> str:
        names.append(name)
        return ""  # So that the variables in its default are noted too.

    for text in _texts_of(keys):
        placeholders.expand(text, note)
    return [name for name in dict.fromkeys(names) if name not in NOT_VARIABLES]


def _locating_variables(shell: Mapping[str, str]) -> dict[str, str]:
    """Those without which Roost would find another daemon or other files, as values.

    An agent may strip them, and one that the desktop starts never had the shell's.
    """
    bare = {"HOME": shell["HOME"]}
    pinned = {name: shell[name] for name, at in _FOLDER_VARIABLES.items() if at(shell) != at(bare)}
    if paths.socket_path(shell) != paths.socket_path(bare):
        pinned["ROOST_SOCKET"] = paths.socket_path(shell)
    return pinned
