"""Which files hold config, for a given user and working folder."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from roost_protocol import paths

PROJECT_FILES = (".mcp.json", "mcp.json")


class Source(NamedTuple):
    """A file of servers. An earlier wrapper beats a later one; "" is the file's top level."""

    path: str
    wrappers: tuple[str, ...] = ("mcpServers", "servers", "")


class Locations:
    def __init__(self, cwd: str, env: Mapping[str, str]) -> None:
        self.home = home = paths.home(env)
        self.client_folder = os.path.realpath(cwd)
        marked = _find_project(self.client_folder, os.path.realpath(home))
        self.is_marked = marked is not None  # By `.git` or a config file.
        self.project = marked or self.client_folder
        self.needs_no_trust = self.project in ("/", os.path.realpath(home))
        self.state = paths.state_folder(env)
        self.cache = paths.cache_folder(env)
        self.trust = os.path.join(self.state, "trust.json")

        config = paths.config_home(env)
        self.env_file = os.path.join(config, "roost", "env")
        self.shared_settings = os.path.join(home, ".ante", "settings.json")
        self.own_settings = os.path.join(config, "roost", "settings.json")
        self.user_file = Source(os.path.join(config, "mcp", "mcp.json"))
        self.user_sources = [
            Source(self.shared_settings, ("mcp_servers",)),
            self.user_file,
            Source(os.path.join(home, ".agents", "mcp.json")),
            Source(os.path.join(home, ".agents", "mcp", "mcp.json")),
        ]
        self.project_sources: list[Source] = []
        if _can_be_project(self.project, os.path.realpath(home)):
            sources = (Source(os.path.join(self.project, name)) for name in PROJECT_FILES)
            self.project_sources = [each for each in sources if each not in self.user_sources]

    def moved_sources(self, project: str | None) -> list[Source]:
        """Files of `roost setup`'s, which Roost reads only when an agent's entry names them."""
        if project is None:
            return [explicit_source(os.path.join(self.state, "servers", "user.json"))]
        digest = hashlib.sha256(os.fsencode(project)).hexdigest()[:8]
        name = f"{plain_name(os.path.basename(project))[:60]}-{digest}.json"
        config = os.path.dirname(self.own_settings)
        places = (os.path.join(config, "projects", name), os.path.join(self.state, "servers", name))
        return list(map(explicit_source, places))

    def outer_sources(self) -> Iterator[Source]:
        """The files of the projects that this one lies in, nearest first."""
        folder, home = self.project, os.path.realpath(self.home)
        while (folder := os.path.dirname(folder)) not in ("/", home):
            if _can_be_project(folder, home):
                yield from (Source(os.path.join(folder, name)) for name in PROJECT_FILES)


def plain_name(name: str) -> str:
    """A name that neither a command line nor an agent's placeholders can mistake."""
    return re.sub(r"[^\w.@/ -]+", "-", name).lstrip("- .") or "server"


def explicit_source(path: str) -> Source:
    """Elsewhere than in an mcp.json, a top-level object with a "command" may be a hook."""
    bare = ("",) if path.endswith("mcp.json") else ()
    return Source(path, ("mcpServers", "mcp_servers", "servers", *bare))


def _find_project(cwd: str, home: str) -> str | None:
    folder = cwd
    while True:
        markers = (os.path.join(folder, name) for name in (".git", *PROJECT_FILES))
        if _can_be_project(folder, home) and any(map(os.path.lexists, markers)):
            return folder
        if folder == "/":
            return None
        folder = os.path.dirname(folder)


def _can_be_project(folder: str, home: str) -> bool:
    return folder != home and not os.path.basename(folder).startswith(".")
