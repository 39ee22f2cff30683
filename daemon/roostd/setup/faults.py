"""Finds the agents' entries that run Roost in vain."""

import functools
import os

from roost_protocol.errors import RoostError
from roostd.config.entries import Entry, parse_entries
from roostd.config.files import Files, unwatched
from roostd.config.locations import Locations, Source, explicit_source
from roostd.config.problems import Malformed, Problem
from roostd.setup.agents import AGENTS, Agent
from roostd.setup.documents import object_at, value_at
from roostd.setup.journal import Journal
from roostd.setup.stand_ins import command_line, served_by
from roostd.setup.survey import Found, Survey


def fault_of(found: Found, survey: Survey) -> Problem | None:
    """Why an entry that runs Roost gets no server, if that is certain."""
    program = command_line(found.entry)[0]
    if os.path.isabs(program) and not os.path.exists(program):
        return Problem(f"{program} is gone", "Run `roost setup --undo`, and then set up again")
    name, file = served_by(found.entry)
    own = {key: str(value) for key, value in object_at(found.entry, found.agent.env_key).items()}
    if name is None or not _is_literal(found, own):
        return None

    folder = found.project or survey.cwd
    locations = Locations(folder, survey.env | own)
    sources = locations.project_sources
    if file:
        sources = [explicit_source(os.path.join(folder, file))]
    elif own.get("ROOST_STAND_IN") != "project":
        sources = [*locations.user_sources, *sources]
    for source in sources:
        try:
            if name in _entries_in(source):
                return None
        except Malformed as error:
            return Problem(f"{source.path}: {error.cause}", error.remedy)
    place = f"in {sources[0].path}" if file else f"for {locations.project}"
    remedy = _remedy(found.agent, is_from_setup="ROOST_STAND_IN" in own)
    return Problem(f"Roost has no server '{name}' {place}", remedy)


def left_without(removed: Entry, state: str) -> list[str]:
    """A warning for each entry that ran it. From setup's record: no agent's file is read."""
    try:
        changes = Journal(state).record.changes
    except RoostError:  # `roost doctor` finds them without it.
        return []
    file, warnings = os.path.realpath(removed.source.path), []
    for change in changes:
        name, defined_in = change.runs or (None, "")
        if change.agent and name == removed.name and os.path.realpath(defined_in) == file:
            agent = AGENTS[change.agent]
            warnings.append(
                f"{agent.title}'s entry '{change.path[-1]}' in {change.file} was set up to run "
                f"this server, and cannot start now. {_remedy(agent, is_from_setup=True)}."
            )
    return warnings


def _is_literal(found: Found, variables: dict[str, str]) -> bool:
    """Whether no wrapper, folder or placeholder may lead Roost to other files than it seems."""
    argv = command_line(found.entry)
    locating = (v for name, v in variables.items() if name == "HOME" or name.startswith("XDG_"))
    return (
        (argv[1] == "mcp" or "ROOST_STAND_IN" in variables)
        and not any(value_at(found.entry, key) for key in ("cwd", "envFile"))
        and not any(
            found.agent.placeholder.search(word) or word.startswith("~") or not word.isprintable()
            for word in (*argv[1:], *locating)
        )
    )


def _entries_in(source: Source) -> dict[str, Entry]:
    return Files(unwatched).peek(source.path, functools.partial(parse_entries, source)) or {}


def _remedy(agent: Agent, *, is_from_setup: bool) -> str:
    remedy = f"Delete the entry in {agent.title}, or define the server again"
    undo = f". `roost setup --undo {agent.name}` puts all its entries back as they were"
    return remedy + undo if is_from_setup else remedy
