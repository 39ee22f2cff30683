"""Who else gets to see a file: other users by its mode, and other machines by version control."""

import glob
import os
import stat
import subprocess
from collections.abc import Iterator

from roost_protocol import paths
from roostd.host.untagged import shed_tag

_OTHER_SYSTEMS = (".hg", ".jj", ".svn", ".bzr", ".sl")
_GIT_PATH = "/usr/local/bin:/usr/bin:/bin:/run/current-system/sw/bin:{home}/.nix-profile/bin"
_GIT_SECONDS = 20
# Repositories of dotfiles that put no `.git` in the home folder: bare ones, yadm's and vcsh's.
_HOME_REPOSITORIES = ("*", ".*", ".local/share/yadm/repo.git", ".config/vcsh/repo.d/*")


class _NoRepository(Exception):
    pass


def why_not_editable(path: str, home: str) -> str | None:
    real = os.path.realpath(path)
    is_tracked = _is_among_dotfiles(real, home) or _is_tracked(real)
    if is_tracked is None:
        return "its file is in a repository, and git cannot say whether it is tracked"
    if is_tracked:
        return "its file is under version control"
    is_locked = os.path.exists(real) and not os.stat(real).st_mode & stat.S_IWUSR
    if is_locked or not os.access(_nearest_folder(real), os.W_OK):
        return "its file is read-only"
    return None


def could_be_committed(path: str) -> bool:
    """The other name of a hard link may be in any repository."""
    real = os.path.realpath(path)
    if os.path.exists(real) and os.stat(real).st_nlink > 1:
        return True
    try:
        return _is_under(real, *_OTHER_SYSTEMS) or not _git_about(real, "check-ignore")
    except _NoRepository:
        return False


def is_users_own(path: str) -> bool:
    """A file that a repository does not track did not come with a clone."""
    real = os.path.realpath(path)
    return _is_under(real, ".git") and _is_tracked(real) is False


def is_top_folder(folder: str) -> bool:
    """Neither a subfolder of a repository, nor a linked worktree."""
    marker = os.path.join(folder, ".git")
    return os.path.isdir(marker) or not _is_under(marker, ".git")


def tracked_below(folder: str, *names: str) -> list[str]:
    """The tracked files of these names in its subfolders, other than directly in a hidden one."""
    try:
        listing = _git(folder, "ls-files", "-z", "--", *(f":(glob)*/**/{name}" for name in names))
    except _NoRepository:
        return []
    found = (listing or "").split("\0")[:-1]
    return [each for each in found if not each.split("/")[-2].startswith(".")]


def is_more_readable(path: str, than: str) -> bool:
    """A file that does not exist yet will be private."""
    if not os.path.exists(path):
        return False
    ours, theirs = os.stat(path), os.stat(than)
    allowed = theirs.st_mode
    if ours.st_gid != theirs.st_gid and not allowed & stat.S_IROTH:
        allowed = 0
    readers = ours.st_mode & (stat.S_IRGRP | stat.S_IROTH)
    return bool(readers & ~allowed or readers & _let_in(path) & ~_let_in(than))


def _let_in(path: str) -> int:
    """The read bits of those whom every folder on the way lets through."""
    through = stat.S_IXGRP | stat.S_IXOTH
    for folder in _folders_above(os.path.realpath(path)):
        through &= os.stat(folder).st_mode
    return through << 2


def _is_tracked(path: str) -> bool | None:
    if _is_under(path, *_OTHER_SYSTEMS):
        return os.path.exists(path)
    try:
        listing = _git_about(path, "--literal-pathspecs", "ls-files", "--error-unmatch")
    except _NoRepository:
        return False
    return None if listing is None else bool(listing)


def _is_among_dotfiles(path: str, home: str) -> bool:
    home = os.path.realpath(home)
    indexes = (
        index for each in _HOME_REPOSITORIES for index in glob.glob(f"{each}/index", root_dir=home)
    )
    folders = (os.path.join(home, os.path.dirname(index)) for index in indexes)
    listing = ("--work-tree=.", "--literal-pathspecs", "ls-files", "--", path)
    return path.startswith(f"{home}/") and any(
        _run_git(home, f"--git-dir={folder}", *listing)[0]
        for folder in folders
        if os.path.exists(f"{folder}/HEAD")
    )


def _folders_above(path: str) -> Iterator[str]:
    while path != (path := os.path.dirname(path)):
        yield path


def _nearest_folder(path: str) -> str:
    return next(filter(os.path.isdir, _folders_above(path)))


def _is_under(path: str, *markers: str) -> bool:
    folders = _folders_above(path)
    return any(os.path.lexists(f"{folder}/{each}") for folder in folders for each in markers)


def _git_about(path: str, *words: str) -> str | None:
    folder = _nearest_folder(path)
    return _git(folder, *words, "--", f"./{os.path.relpath(path, folder)}")


def _git(folder: str, *words: str) -> str | None:
    """Git's output, or None if it gave no answer."""
    if not _is_under(os.path.join(folder, ".git"), ".git"):
        raise _NoRepository
    output, complaint = _run_git(folder, *words)
    if b"not a git repository (or any" in complaint:
        raise _NoRepository
    return os.fsdecode(output) or ("" if b"did not match any" in complaint else None)


def _run_git(folder: str, *words: str) -> tuple[bytes, bytes]:
    """Its output and its errors. The exit status goes to the daemon's reaper."""
    try:
        done = subprocess.run(
            # A repository's config could name a program as its monitor.
            ["git", "-c", "core.fsmonitor=false", *words],
            cwd=folder,
            env={"PATH": _GIT_PATH.format(home=paths.home()), "HOME": paths.home()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_SECONDS,
            preexec_fn=shed_tag,
        )
    except OSError, subprocess.TimeoutExpired:
        return b"", b""
    return done.stdout, done.stderr
