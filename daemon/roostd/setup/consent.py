"""What the user has told each agent: which projects it knows, and which servers it may start.

Setup starts a server to check it, so it must not start one that the agent would not.
"""

import os
from collections.abc import Callable, Mapping
from typing import Any

from roostd.config.environment import parse_dotenv
from roostd.config.files import Files, unwatched
from roostd.setup.documents import Document, object_at
from roostd.setup.exposure import is_users_own

_CLAUDE_POLICY = "/etc/claude-code/managed-settings.json"
_CODEX_POLICY = "/etc/codex/requirements.toml"


class Consent:
    """For an agent that keeps its approvals where Roost cannot read them."""

    def __init__(
        self, user_file: str, env: Mapping[str, str], read: Callable[[str], Document]
    ) -> None:
        self._user_file = user_file
        self._env = env
        self._read = read

    def projects(self) -> list[str]:
        return []

    def trusts(self, project: str) -> bool | None:
        """None if only the agent knows."""
        return None

    def objection(self, name: str, project: str | None) -> str | None:
        """Why this server must be left alone, whichever file it is in."""
        return None

    def approves(self, name: str, project: str) -> bool:
        """Whether a server of a trusted project's file may start."""
        return True

    def variables(self) -> Mapping[str, str]:
        """Those that the agent adds to the shell's."""
        return {}


class ClaudeConsent(Consent):
    def projects(self) -> list[str]:
        return list(object_at(self._read(self._user_file), "projects"))

    def trusts(self, project: str) -> bool | None:
        folders = [project]
        while folders[-1] != "/" and not os.path.lexists(f"{folders[-1]}/.git"):
            folders.append(os.path.dirname(folders[-1]))
        if any(self._state(folder).get("hasTrustDialogAccepted") for folder in folders):
            return True
        local = f"{project}/.claude/settings.local.json"
        return _approves_any(self._state(project)) or (
            _approves_any(self._read(local)) and is_users_own(local)
        )

    def objection(self, name: str, project: str | None) -> str | None:
        if project and name in _listed(self._state(project), "disabledMcpServers"):
            return "it is disabled"
        for settings in (self._read(_CLAUDE_POLICY), *self._settings(project)):
            rules = _listed(settings, "allowedMcpServers") + _listed(settings, "deniedMcpServers")
            if any(isinstance(rule, dict) and "serverName" not in rule for rule in rules):
                return "Claude Code's settings allow or deny servers by their command or URL"
            if {"serverName": name} in _listed(settings, "deniedMcpServers"):
                return "Claude Code's settings deny it"
        return None

    def approves(self, name: str, project: str) -> bool:
        choices = [self._state(project), *self._settings(project)]
        if any(name in _listed(each, "disabledMcpjsonServers") for each in choices):
            return False
        for_all = [each.get("enableAllProjectMcpServers") for each in choices]
        return next((each is True for each in reversed(for_all) if each is not None), False) or any(
            name in _listed(each, "enabledMcpjsonServers") for each in choices
        )

    def variables(self) -> Mapping[str, str]:
        given = object_at(self._settings(None)[0], "env")
        return {name: value for name, value in given.items() if isinstance(value, str)}

    def _state(self, project: str) -> Document:
        return object_at(self._read(self._user_file), "projects", project)

    def _settings(self, project: str | None) -> list[Document]:
        folder = self._env.get("CLAUDE_CONFIG_DIR") or f"{self._env['HOME']}/.claude"
        paths = [f"{folder}/settings.json"]
        if project:
            paths += (f"{project}/.claude/settings{each}.json" for each in ("", ".local"))
        return list(map(self._read, paths))


class CodexConsent(Consent):
    def projects(self) -> list[str]:
        return list(object_at(self._read(self._user_file), "projects"))

    def trusts(self, project: str) -> bool | None:
        record = object_at(self._read(self._user_file), "projects", project)
        return record.get("trust_level") == "trusted"

    def objection(self, name: str, project: str | None) -> str | None:
        if "mcp_servers" in self._read(_CODEX_POLICY):
            return f"{_CODEX_POLICY} allows servers by their command or URL"
        return None


class GeminiConsent(Consent):
    def projects(self) -> list[str]:
        return list(self._rules())

    def trusts(self, project: str) -> bool | None:
        if (
            object_at(self._read(self._user_file), "security", "folderTrust").get("enabled")
            is False
        ):
            return None
        rules = self._rules()
        covering = [
            folder for folder in rules if f"{project}/".startswith(f"{folder.rstrip('/')}/")
        ]
        return bool(covering) and rules[max(covering, key=len)]

    def objection(self, name: str, project: str | None) -> str | None:
        switch = object_at(self._read(self._beside("mcp-server-enablement.json")), name.lower())
        is_off = switch.get("enabled") is False
        for path in (self._user_file, *([f"{project}/.gemini/settings.json"] if project else ())):
            lists = object_at(self._read(path), "mcp")
            is_off |= name in _listed(lists, "excluded")
            is_off |= name not in (_listed(lists, "allowed") or [name])
        return "it is disabled" if is_off else None

    def variables(self) -> Mapping[str, str]:
        return Files(unwatched).load(self._beside(".env"), parse_dotenv) or {}

    def _rules(self) -> dict[str, bool]:
        return {
            os.path.dirname(path) if level == "TRUST_PARENT" else path: level != "DO_NOT_TRUST"
            for path, level in self._read(self._beside("trustedFolders.json")).items()
        }

    def _beside(self, name: str) -> str:
        return os.path.join(os.path.dirname(self._user_file), name)


def _approves_any(choices: Document) -> bool:
    return bool(choices.get("enabledMcpjsonServers") or choices.get("enableAllProjectMcpServers"))


def _listed(document: Document, key: str) -> list[Any]:
    value = document.get(key)
    return value if isinstance(value, list) else []
