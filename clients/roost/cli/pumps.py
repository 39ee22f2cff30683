"""Puts pipes between `roost mcp` and a stdin or stdout that is a file or a terminal."""

import contextlib
import os
import select
import threading

_CHUNK_BYTES = 64 * 1024


def continue_on_pipes() -> None:
    """Returns in a child. This process copies to and from it, and its end closes the pipes."""
    (childs_stdin, to_child), (from_child, childs_stdout) = os.pipe(), os.pipe()
    if not (child := os.fork()):
        os.dup2(childs_stdin, 0)
        os.dup2(childs_stdout, 1)
        for descriptor in (childs_stdin, to_child, from_child, childs_stdout):
            os.close(descriptor)
        return
    os.close(childs_stdin)
    os.close(childs_stdout)
    threading.Thread(target=_pump, args=(0, to_child), daemon=True).start()
    _pump(from_child, 1)
    os.close(from_child)
    os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def write_all(descriptor: int, data: bytes) -> bool:
    """False if the reader has gone. Whoever shares the descriptor may have made it non-blocking."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
        except OSError:
            return False
    return True


def _pump(source: int, target: int) -> None:
    with contextlib.suppress(OSError):  # A terminal that hangs up gives an error, not an end.
        while select.select([source], [], []) and (chunk := os.read(source, _CHUNK_BYTES)):
            if not write_all(target, chunk):
                break
    os.close(target)
