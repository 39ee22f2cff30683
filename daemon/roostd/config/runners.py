"""What Roost knows of the programs that run other programs: interpreters, shells, containers."""

import fnmatch
import os
from collections.abc import Collection, Sequence

from roostd import regex

_SHELL = regex.lazy(r"(?:ba|da|z|k|a|fi|t?c)?sh|pwsh")
_RUNNER = regex.lazy(
    r"(?:(?:python|pypy|ruby|perl|php|lua|node(?:js)?)(?:-?\d[\d.]*t?)?|deno|bunx?|tsx|ts-node"
    r"|vite-node|nodemon|jiti|esno|java|jbang|dotnet|np[mx]|pnp[mx]|yarn|uvx?|pipx|poetry|pdm"
    r"|pipenv|hatch|pixi|(?:micro)?mamba|conda|fastmcp|go|cargo|bundle|mvn|gradle|make|just|mise"
    r"|direnv|nix(?:-shell)?|env|Rscript|julia|mix)(?:(?:@|==)[\w.^~]+)?"
)
# These take options of their own anywhere before `--`, as in `npm run mcp --prefix DIR`.
_TASK_RUNNER = regex.lazy(
    r"npm|g?make|just|task|rake|mvnw?|gradlew?|sbt|bazel|cargo|composer|(?:\w+-)?compose|tox|nox"
)
_NEVER_A_VALUE = regex.lazy(r"npx|uvx|bunx|pnpx")
_WRAPPER = regex.lazy(r"timeout|(?:io)?nice|nohup|stdbuf|setsid|sudo|doas|flock|taskset|xvfb-run")
_RUN_ELSEWHERE = ("ssh", "docker", "podman", "nerdctl", "finch", "kubectl")
_SUBCOMMANDS = frozenset({"run", "exec", "x", "dlx", "tool", "start", "develop", "shell"})
_TAKES_VALUE = regex.lazy(
    r"--(?:from|with(?:-editable|-requirements)?|python|package|spec|directory|project|prefix|dir"
    r"|cwd|chdir|manifest-path|env-file|config|require|import|loader|registry|(?:default-)?index"
    r"|(?:extra-)?index-url|extra|group|filter|workspace|bin|class-?path|name)|-(?:[CWXprw]|cp)"
)
_TAKES_NO_VALUE = regex.lazy(
    r"--(?:yes|quiet|silent|verbose|offline|isolated|frozen|locked|refresh|bun|native-tls|"
    r"|(?:no|allow|enable|prefer)-[\w-]+)|-jar|-[ymqsuABEIOPS]+"
)
_ASSIGNMENT = regex.lazy(r"\w+=(?!=)")
_SCRIPT_FLAG = regex.lazy(r"-[a-z]{0,4}c")

_BY_NAME = r"[\"']?(?P<names>[A-Za-z_*][\w*,]*+)[\"']?(?!\S)"
_PASSED_ON = [
    (regex.lazy(rf"(?<![\w.-])(?:{programs})\s"), regex.lazy(rf"(?<!\S)(?:{flags}){_BY_NAME}"))
    for programs, flags in (
        (
            r"(?:docker|podman)(?:-compose|-remote|\.io|\.exe)?|nerdctl|finch|container",
            r"-[dit]{0,3}e[\s=]?|--env[\s=]",
        ),
        ("systemd-run", r"-E\s?|--setenv[\s=]"),
        ("sudo", "--preserve-env="),
        ("ssh", r"(?:-o)?SendEnv[\s=]"),
        ("deno", "--allow-env=|-E="),
    )
]
_SHELL_VARIABLE = regex.lazy(r"\$\{?([A-Za-z_]\w*)")


def runs_elsewhere(argv: Sequence[str]) -> bool:
    """On another machine, or in a container."""
    return os.path.basename(argv[0]) in _RUN_ELSEWHERE


def has_shell(argv: Sequence[str]) -> bool:
    """Whether the command line can hold code of its own, which may run any word or variable."""
    code = argv[: code_words(argv)]
    has_inline_code = any(word in ("-c", "-e", "--eval", "-S", "--call") for word in code)
    return has_inline_code or any(_SHELL.fullmatch(os.path.basename(word)) for word in code)


def is_script(argv: Sequence[str], index: int) -> bool:
    """Whether that word is the text after a shell's or an interpreter's `-c`."""
    if index < 2 or not _SCRIPT_FLAG.fullmatch(argv[index - 1]):
        return False
    names = map(os.path.basename, argv[: min(index, 32)])
    return any(_SHELL.fullmatch(name) or name.startswith("python") for name in names)


def code_words(argv: Sequence[str]) -> int:
    """How many words at the start choose the code that runs. The rest are the server's own."""
    end = 1
    index = 0
    while index < len(argv):
        name = _program_name(argv, index)
        if _SHELL.fullmatch(name):
            return len(argv)
        if _RUNNER.fullmatch(name):
            index = max(_operand(argv, index + 1), index + 1)
            end = index + 1
        else:
            index += 1
    return min(end, len(argv))


def most_code_words(argv: Sequence[str]) -> int:
    """How many words at the start may choose the code that runs, with every doubt counted.

    An unknown option may take a value, and an unknown program that is told to `run` is a runner.
    """
    end = code_words(argv)
    last_own = argv.index("--") if "--" in argv else len(argv)
    is_seeking = False  # For what a runner is to run.
    for index, word in enumerate(argv):
        is_program = not index or (word.startswith("/") and os.path.isfile(word))
        name = os.path.basename(word) if is_program else word
        before = argv[index - 1] if index else ""
        if is_seeking:
            end = max(end, index + 1)
        if _SHELL.fullmatch(name):
            return len(argv)
        if _TASK_RUNNER.fullmatch(name):
            end = max(end, last_own if index < last_own else len(argv))
        elif word in _SUBCOMMANDS:
            is_seeking |= not runs_elsewhere([before])
        elif _RUNNER.fullmatch(name):
            is_seeking = True
        elif not word.startswith("-") and not _ASSIGNMENT.match(word):
            is_option = before.startswith("-") and "=" not in before
            is_seeking &= is_option and not _TAKES_NO_VALUE.fullmatch(before)
    return end


def words_before_server(argv: Sequence[str]) -> int:
    """How many words at the start may belong to a program that runs the folder it is given.

    No list could hold all those, such as `electron .` and `pytest .`. So it is any program until
    a word names an MCP server, a script or a container.
    """
    for index, word in enumerate(argv):
        name = (word if index else os.path.basename(word)).lower()
        is_file = index and name.endswith((".py", ".js", ".mjs", ".cjs", ".ts", ".jar"))
        is_server = ("mcp" in name or "server" in name) and not name.startswith("-")
        if is_server or is_file or runs_elsewhere([word]):
            return index + 1
    return len(argv)


def own_arguments(argv: Sequence[str]) -> int:
    """How many arguments are surely the runner's, up to the package or script that it runs.

    These are not masked. So a runner counts only where a program stands, and not in `--lang go`.
    """
    if not argv or has_shell(argv):
        return 0
    operand = 0
    for index in range(len(argv)):
        name = _program_name(argv, index)
        is_runner_here = index >= operand and is_runner(name)
        if is_runner_here and (_NEVER_A_VALUE.fullmatch(name) or _is_run(argv, operand, index)):
            operand = _operand(argv, index + 1)
    return min(operand, len(argv) - 1)


def is_runner(name: str) -> bool:
    return _RUNNER.fullmatch(name) is not None


def _is_run(argv: Sequence[str], program: int, index: int) -> bool:
    """Whether the word at `index` is that program, or the one that it goes on to run."""
    if index == program or argv[index - 1] == "--":
        return True
    are_options = all(argv[at][:1] in "-0123456789" for at in range(program + 1, index))
    return are_options and _WRAPPER.fullmatch(_program_name(argv, program)) is not None


def _program_name(argv: Sequence[str], index: int) -> str:
    word = argv[index]
    return os.path.basename(word) if not index or "/bin/" in word else word


def _operand(argv: Sequence[str], start: int) -> int:
    for index in range(start, len(argv)):
        word = argv[index]
        is_option = word.startswith("-") or _TAKES_VALUE.fullmatch(argv[index - 1])
        if not is_option and word not in _SUBCOMMANDS and not _ASSIGNMENT.match(word):
            return index
    return len(argv)


def variables_named(argv: Sequence[str], known: Collection[str]) -> list[str]:
    """Those of `known` that the command line asks for by name, as `docker run -e NAME` does."""
    line = " ".join(argv)
    globs: list[str] = []
    for program, option in _PASSED_ON:
        if found := program.search(line):
            globs += (n for m in option.finditer(line, found.end()) for n in m["names"].split(","))
    if "$" in line:
        scripts = (word for index, word in enumerate(argv) if is_script(argv, index))
        globs += (name for script in scripts for name in _SHELL_VARIABLE.findall(script))
    names = [name for name in globs if name in known]
    for glob in {glob for glob in globs if "*" in glob and glob.strip("*")}:
        names += fnmatch.filter(known, glob)
    return names
