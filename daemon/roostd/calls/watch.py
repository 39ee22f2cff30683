"""Restarts a server when a file that its entry's `watch` names has changed.

It shares the config's watcher, so a call made right after a save reaches the new code.
"""

import contextlib
import fnmatch
import functools
import os
import weakref
from collections.abc import Iterator

from roost_protocol import limits
from roostd import placeholders
from roostd.config.launch import Launch
from roostd.host.watcher import Watcher
from roostd.servers.pool import Pool
from roostd.servers.server import Server
from roostd.servers.states import State

Globs = tuple[str, ...]
Files = dict[str, object]

# Like hidden folders, these are entered only where a glob spells out their name.
_NOT_SOURCE = ("node_modules", "__pycache__", "venv")


class Restarter:
    def __init__(self, pool: Pool, watcher: Watcher) -> None:
        self._pool = pool
        self._watcher = watcher
        self._seen = weakref.WeakKeyDictionary[Server, tuple[Globs, Files]]()
        pool.observers.append(self._note_run)

    def check(self) -> None:
        """Restarts what has changed, and watches all again."""
        survey = functools.cache(lambda globs: _Survey(globs, self._watcher).files)
        for server in list(self._pool.servers()):
            if server.launch.entry.keys.watch and server.state is not State.IDLE:
                globs = _globs_of(server.launch)
                old_globs, old = self._seen.get(server, ((), {}))
                self._seen[server] = globs, (new := survey(globs))
                if globs == old_globs and new != old:
                    changed = min(path for path in old | new if old.get(path) != new.get(path))
                    server.output.mark(f"{changed} changed")
                    server.restart()

    def _note_run(self, server: Server) -> None:
        if globs := _globs_of(server.launch):
            survey = _Survey(globs, self._watcher)
            self._seen[server] = globs, survey.files
            if survey.is_cut_short:
                server.output.note(
                    f'"watch" covers only the first {limits.WATCHED_PATHS} files and folders. '
                    "Make its globs narrower."
                )
            elif not survey.files:
                server.output.note(f'"watch" fits no file yet: {", ".join(globs)}')


class _Survey:
    """Finds the files that fit some globs, and has them and their folders watched."""

    def __init__(self, globs: Globs, watcher: Watcher) -> None:
        self.files: Files = {}
        self.is_cut_short = False
        self._watcher = watcher
        self._visited: set[tuple[str, Globs]] = set()
        for glob in globs:
            self._visit("/", tuple(filter(None, glob.split("/"))))

    def _visit(self, path: str, rest: Globs) -> None:
        if (path, rest) in self._visited:
            return
        if len(self._visited) >= limits.WATCHED_PATHS:
            self.is_cut_short = True
            return
        self._visited.add((path, rest))
        if not os.path.isdir(path):
            if not rest:
                self._note_file(path)
        elif rest[:1] in ((), ("**",)):  # A folder stands for all that is in it.
            self._watcher.watch_names(path, "[!.]*/")
            self._visit(path, rest[1:] or ("*",))
            for entry in _listing(path, "*"):
                if rest[1:] and entry.is_dir(follow_symlinks=False):
                    self._visit(entry.path, rest)
        elif os.path.lexists(step := os.path.join(path, rest[0])):
            self._watcher.watch_names(path, rest[0])
            self._visit(step, rest[1:])
        else:
            self._watcher.watch_names(path, rest[0])
            for entry in _listing(path, rest[0]):
                if not (entry.is_symlink() and entry.is_dir()):  # It may lead in a circle.
                    self._visit(entry.path, rest[1:])

    def _note_file(self, path: str) -> None:
        self._watcher.watch(path)  # First, so that no save falls between the two.
        with contextlib.suppress(OSError):
            status = os.stat(path)
            self.files[path] = status.st_ino, status.st_size, status.st_mtime_ns


def _listing(folder: str, glob: str) -> Iterator[os.DirEntry[str]]:
    """Hidden files and an editor's backups fit only a glob that begins or ends as they do."""
    try:
        with os.scandir(folder) as entries:
            fitting = [each for each in entries if fnmatch.fnmatchcase(each.name, glob)]
    except OSError:
        return
    for entry in sorted(fitting, key=lambda each: each.name):
        is_hidden = entry.name.startswith(".") and not glob.startswith(".")
        is_backup = entry.name.endswith(("~", "#")) and entry.name[-1] != glob[-1]
        if not (is_hidden or is_backup or entry.name in _NOT_SOURCE):
            yield entry


def _globs_of(launch: Launch) -> Globs:
    """As absolute paths. A relative one starts at the server's folder."""
    home = launch.baseline.get("HOME", "")
    known = {**launch.command_env, "workspaceFolder": launch.project, "userHome": home}
    folder = launch.project if launch.is_kept_out else launch.cwd

    def absolute(glob: str) -> str:
        glob = placeholders.expand(glob, lambda name: known.get(name, f"${{{name}}}"))
        return os.path.join(folder, home + glob[1:] if glob.startswith("~/") else glob)

    return tuple(map(absolute, launch.entry.keys.watch))
