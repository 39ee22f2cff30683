"""Tells whether the code or the folder of a running server has been replaced on disk."""

import itertools
import os
import stat
from collections.abc import Hashable, Iterator, Sequence

from roostd.config import runners

_CODE_ENDINGS = (
    *(".py", ".pyz", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".sh", ".bash"),
    *(".rb", ".pl", ".php", ".lua", ".go", ".jar", ".dll", ".wasm", ".exs", ".jl", ".R", ".ps1"),
)


def fingerprint(argv: Sequence[str], cwd: str) -> Hashable:
    """Leaves out data files, which the server itself may write."""
    if not argv:
        return ()
    folder = _status(cwd)
    files = ((path, _status(os.path.join(cwd, path))) for path in _code_paths(argv, cwd))
    return (
        folder and (folder.st_dev, folder.st_ino),
        *(
            (status.st_ino, status.st_mtime_ns, status.st_size)
            for _, status in files
            if status and stat.S_ISREG(status.st_mode)
        ),
    )


def _code_paths(argv: Sequence[str], cwd: str) -> Iterator[str]:
    yield argv[0]
    code_words = runners.code_words(argv)
    operand = 1 if runners.has_shell(argv) else code_words - 1
    folder = ""
    for index, (flag, word) in enumerate(itertools.pairwise(argv), 1):
        if flag in ("--directory", "--cwd", "-C") and index < code_words:
            folder = word
        elif flag == "-m":
            module = os.path.join(folder, word.replace(".", "/"))
            yield from (f"{module}.py", f"{module}/__init__.py", f"{module}/__main__.py")
        else:
            for part in word.split() if runners.is_script(argv, index) else [word]:
                path = os.path.join(folder, part.strip("\"';"))
                if index == operand or path.endswith(_CODE_ENDINGS) or _is_program(cwd, path):
                    yield path


def _is_program(cwd: str, path: str) -> bool:
    """By its first bytes: on some file systems every file has the executable bit."""
    path = os.path.join(cwd, path)
    try:
        if os.path.isfile(path):
            with open(path, "rb", buffering=0) as file:
                return file.read(4).startswith((b"#!", b"\x7fELF"))
    except OSError:
        pass
    return False


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None
