"""Decides, for each entry of each agent, whether it moves and what it becomes. Writes nothing."""

import functools
import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from roost_protocol.errors import Code, RoostError
from roost_protocol.methods.setup import AboutAgents, PlanSetup, SetupStep
from roost_protocol.text import did_you_mean
from roostd.config import trust
from roostd.config.entries import Entry, parse_entries
from roostd.config.environment import Environment, parse_dotenv
from roostd.config.files import Files, unwatched
from roostd.config.launch import Launch
from roostd.config.locations import Locations, Source
from roostd.setup import exposure
from roostd.setup.agents import AGENTS, Agent
from roostd.setup.documents import Document, value_at
from roostd.setup.faults import fault_of
from roostd.setup.shelves import Definition, Shelves
from roostd.setup.stand_ins import roost_arguments, runs_roost, served_by, stand_in
from roostd.setup.survey import Found, Survey, Unreadable
from roostd.setup.translation import Stays, definition_of, meaning

_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]+")
_VARIANT = re.compile(rf"(.+)-(?:{'|'.join(AGENTS)})(?:-\d+)?")


class Move(NamedTuple):
    """One entry to write into an agent's file. `place.entry` is what is there now, or None."""

    step: SetupStep
    place: Found
    new_entry: Document
    definition: Definition
    # Whether the definition stays in the project's own file, where it needs Roost's trust.
    needs_trust: bool
    # Where, and with which variables, the agent would start Roost.
    folder: str
    variables: dict[str, str]


def agents_named(request: AboutAgents) -> list[Agent]:
    if not os.path.isabs(request.cwd) or "\0" in "".join((request.cwd, *request.env.values())):
        raise RoostError(Code.INVALID_PARAMS, "`cwd` must be an absolute path, and `env` text.")
    for name in request.agents:
        if name not in AGENTS:
            hint = did_you_mean(name, AGENTS) or f" The agents are {', '.join(AGENTS)}."
            raise RoostError(Code.INVALID_PARAMS, f"Unknown agent '{name}'.{hint}")
    return [agent for name, agent in AGENTS.items() if name in (request.agents or AGENTS)]


def step_for(
    found: Found,
    action: Literal["move", "add", "keep", "leave", "restore", "remove"],
    reason: str | None = None,
) -> SetupStep:
    return SetupStep(
        agent=found.agent.name,
        agent_title=found.agent.title,
        file=found.file,
        project=found.project,
        name=_encodable(found.name),
        action=action,
        reason=reason and _encodable(reason),
    )


def _encodable(text: str) -> str:
    """JSON can spell half a surrogate pair, which the socket cannot carry."""
    return text.encode(errors="replace").decode()


class Plan:
    def __init__(self, request: PlanSetup) -> None:
        agents = agents_named(request)
        self.steps: list[SetupStep] = []
        self.moves: list[Move] = []
        self.survey = survey = Survey(request.cwd, request.env)
        self.command = request.command or ["roost"]
        # A plain `roost mcp` would offer a moved server again, by names that no rule matches.
        everyone = Survey(request.cwd, request.env) if request.agents else survey
        self._combined = next(filter(_offers_all_servers, everyone.all_entries()), None)
        self._shelves = Shelves(survey, keeps_apart=self._combined is not None)
        self._files = Files(unwatched)
        self._why_not_editable = functools.cache(
            functools.partial(exposure.why_not_editable, home=survey.locations.home)
        )
        self._readers = functools.cache(survey.readers)
        self._is_users_own = functools.cache(exposure.is_users_own)

        entries = {agent: list(survey.entries(agent)) for agent in agents}
        for all_found in entries.values():
            by_name = defaultdict(list)
            for found in all_found:
                by_name[found.name].append(found)
            for found in all_found:
                self._consider(found, [each for each in by_name[found.name] if each is not found])
        for agent in agents if request.everywhere else ():
            if request.agents or entries[agent] or survey.is_installed(agent):
                self._complete(agent, entries[agent])

    def _consider(self, found: Found, namesakes: Sequence[Found]) -> None:
        has_local_twin = any(
            each.project == found.project and not each.is_in_project_file for each in namesakes
        )
        if found.is_in_project_file and has_local_twin:
            return  # The agent does not use it.
        try:
            if runs_roost(found.entry):
                self.steps.append(self._review(found))
            else:
                self._add(self._move(found, namesakes))
        except (Stays, Unreadable) as error:
            self.steps.append(step_for(found, "leave", str(error)))

    def _review(self, found: Found) -> SetupStep:
        """An entry that runs Roost is at fault only if its agent would start it."""
        if (fault := fault_of(found, self.survey)) is None:
            return step_for(found, "keep")
        self._check_is_enabled(found)
        if found.is_in_project_file:
            self._check_is_approved(found)
        step = step_for(found, "leave", fault.cause)
        step.remedy = f"{fault.remedy}."
        return step

    def _add(self, move: Move) -> None:
        self.steps.append(move.step)
        self.moves.append(move)
        if move.definition.unsaved:
            self._shelves.put(move.definition)

    def _move(self, found: Found, namesakes: Sequence[Found]) -> Move:
        agent, entry = found.agent, found.entry
        if not isinstance(entry, dict):
            raise Stays("it is not an object")
        self._check_is_enabled(found)
        written = definition_of(agent, entry, found.file)
        if twin := next((each for each in namesakes if _are_merged(found, each)), None):
            raise Stays(f"{agent.title} merges it with the entry in {twin.file}")
        if found.is_in_project_file and agent.local_key:
            return self._beside_project_file(found, entry, written)
        self._check_is_editable(found)
        if found.is_in_project_file:
            self._check_is_approved(found)
        definition = self._shelves.place_for(found, written)
        return self._switch(step_for(found, "move"), found, entry, definition)

    def _beside_project_file(self, found: Found, entry: Document, written: Document) -> Move:
        """A local entry hides the project's, and Roost reads the project's file as it changes."""
        agent, project = found.agent, found.project or ""
        self._check_is_approved(found)
        locations = Locations(project, self.survey.env)
        if not locations.project_sources or not exposure.is_top_folder(project):
            raise Stays(f"{agent.title} has no local entries for that folder alone")
        in_project = [
            each
            for source in locations.project_sources
            if (each := self._entries_of(source).get(found.name))
        ]
        ours = Entry(found.name, locations.project_sources[0], written)
        if len(in_project) != 1 or meaning(in_project[0].keys) != meaning(ours.keys):
            raise Stays(f"Roost would read that entry differently from {agent.title}")
        is_trusted = in_project[0].digest in (trust.trusted_digests(locations) or ())
        if (combined := self._combined) and not is_trusted:
            raise Stays(f"`roost mcp` in {combined.file} would offer it too, outside its rules")
        if nested := exposure.tracked_below(project, "mcp.json", ".mcp.json"):
            raise Stays(f"Roost would not find it from the folder of {nested[0]}")

        file = self.survey.main_file(agent)
        if self._why_not_editable(file):
            raise Stays(f"its local entry would go to {file}, which Roost may not edit")
        path = (agent.local_key or "", project, agent.servers_key, found.name)
        place = Found(agent, file, path, None, project)
        return self._switch(
            step_for(found, "move"), place, entry, Definition(in_project[0]), needs_trust=True
        )

    def _check_is_enabled(self, found: Found) -> None:
        if value_at(found.entry, "enabled") is False or value_at(found.entry, "disabled") is True:
            raise Stays("it is marked as disabled")
        if objection := self.survey.consent(found.agent).objection(found.name, found.project):
            raise Stays(objection)

    def _check_is_editable(self, found: Found) -> None:
        if reason := self._why_not_editable(found.file):
            raise Stays(reason)
        if others := self._readers(found.file, found.project) - {found.agent.title}:
            raise Stays(f"{min(others)} reads the same file, through a link")

    def _check_is_approved(self, found: Found) -> None:
        project, title = found.project or "", found.agent.title
        consent = self.survey.consent(found.agent)
        is_trusted = consent.trusts(project)
        if is_trusted is None:
            if not self._is_users_own(found.file) and not self._roost_trusts(project):
                raise Stays("it may have come with the project; run `roost trust` there first")
        elif not is_trusted:
            raise Stays(f"you have not trusted that folder in {title}")
        if not consent.approves(found.name, project):
            raise Stays(f"you have not approved it in {title}")

    def _switch(
        self,
        step: SetupStep,
        place: Found,
        entry: Document,
        definition: Definition,
        *,
        needs_trust: bool = False,
    ) -> Move:
        agent, ours = place.agent, definition.entry
        if ours.problem:
            raise Stays(ours.problem.cause)
        argv = [
            *self.command,
            *roost_arguments(ours.name, None if needs_trust else ours.source.path),
        ]
        shell = {**self.survey.env, **self.survey.consent(agent).variables()}
        new = stand_in(agent, entry, argv, ours.keys, shell)
        folder = place.project or self._safe_folder(agent)

        locations = Locations(folder, new.variables)
        from_file = self._files.load(locations.env_file, parse_dotenv) or {}
        launch = Launch(ours, Environment(new.variables, from_file), locations, self._files, True)
        if launch.problem:
            raise Stays(re.sub(r" on PATH \(.*\)$", " on PATH", launch.problem.cause))

        step.defined_in, step.defined_as = ours.source.path, ours.name
        facts = (agent.name, place.file, place.path, entry, new.entry, ours.digest)
        step.id = hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]
        return Move(step, place, new.entry, definition, needs_trust, folder, new.variables)

    def _complete(self, agent: Agent, all_found: Sequence[Found]) -> None:
        """Gives an agent the user-wide servers that it lacks."""
        file = self.survey.main_file(agent)
        user_wide = [each for each in all_found if each.project is None]
        served = {served_by(each.entry)[0] for each in user_wide if runs_roost(each.entry)}
        if None in served or file in self.survey.problems:  # None: `roost mcp` offers them all.
            return
        taken = {each.name for each in (all_found if agent.merges else user_wide)}
        had = served | taken
        had |= {
            move.step.defined_as
            for move in self.moves
            if move.place.agent is agent and not move.place.project
        }
        offered = self._shelves.in_force(None)
        for name, definition in offered.items():
            is_variant = (match := _VARIANT.fullmatch(name)) and match[1] in offered
            ours = definition.entry
            if name in had or is_variant or ours.disabled or ours.is_gateway:
                continue
            # Agents refuse other characters in a name, or put them into their tools' names.
            place = Found(agent, file, (agent.servers_key, _NOT_IN_NAMES.sub("-", name)), None)
            try:
                if place.name in taken:
                    raise Stays("another server has that name")
                taken.add(place.name)
                self._check_is_editable(place)
                if objection := self.survey.consent(agent).objection(name, None):
                    raise Stays(objection)
                self._add(self._switch(step_for(place, "add"), place, {}, definition))
            except (Stays, Unreadable) as reason:
                self.steps.append(step_for(place, "leave", f"it cannot be added: {reason}"))

    def _safe_folder(self, agent: Agent) -> str:
        """`npx` and `python -m` run code from their folder, which may be a stranger's clone."""
        project = self.survey.locations.project
        is_trusted = self.survey.consent(agent).trusts(project) or self._roost_trusts(project)
        return self.survey.cwd if is_trusted else self.survey.locations.home

    def _roost_trusts(self, project: str) -> bool:
        return trust.is_trusted(Locations(project, self.survey.env))

    def _entries_of(self, source: Source) -> dict[str, Entry]:
        return self._files.load(source.path, functools.partial(parse_entries, source)) or {}


def _offers_all_servers(found: Found) -> bool:
    return runs_roost(found.entry) and served_by(found.entry)[0] is None


def _are_merged(one: Found, other: Found) -> bool:
    """Whether switching `one` would change what the two say together."""
    agent = one.agent
    can_meet = None in (one.project, other.project) or one.project == other.project
    defines = any(
        value_at(other.entry, key) is not None for key in (*agent.keys, "type", "env_vars")
    )
    return agent.merges and can_meet and defines
