"""Finds the other worktrees of a project's git repository, without running git."""

import contextlib
import os

from roostd.config.files import read_file
from roostd.config.problems import Malformed


def same_place_in_other_worktrees(project: str) -> list[str]:
    """Any folder can claim to be a worktree, or to have one, so both ends must say so."""
    root = project
    while not os.path.lexists(os.path.join(root, ".git")):
        if root == "/":
            return []
        root = os.path.dirname(root)
    git = os.path.join(root, ".git")
    common = git if os.path.isdir(git) else os.path.dirname(os.path.dirname(_pointer(git)))
    roots = _registered(common) if common else []
    if root not in roots:
        return []
    inner = project.removeprefix(root)
    return [other + inner for other in roots if other != root]


def _registered(common: str) -> list[str]:
    common = os.path.realpath(common)
    roots = [os.path.dirname(common)] if os.path.basename(common) == ".git" else []
    with contextlib.suppress(OSError), os.scandir(os.path.join(common, "worktrees")) as listing:
        for record in listing:
            git = _pointer(os.path.join(record.path, "gitdir"))
            if os.path.basename(git) == ".git" and _pointer(git) == record.path:
                roots.append(os.path.dirname(git))
    return roots


def _pointer(path: str) -> str:
    """The path that a file of git's names; or nothing."""
    try:
        target = os.fsdecode(read_file(path, 8192) or b"").strip().removeprefix("gitdir: ")
        return target and os.path.realpath(os.path.join(os.path.dirname(path), target))
    except Malformed, ValueError:
        return ""
