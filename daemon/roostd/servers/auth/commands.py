"""Runs the commands that print a server's secrets: `${cmd:...}` and `headersHelper`."""

import asyncio
import contextlib
import functools
import os
import subprocess
from collections.abc import Awaitable, Callable, Iterator, Mapping

import msgspec

from roost_protocol import limits
from roostd import masking
from roostd.config.expansion import Argv
from roostd.config.launch import Launch
from roostd.host.heritage import Heritage
from roostd.host.spawner import Child, Spawner
from roostd.mcp.headers import HEADER_NAME
from roostd.rpc.errors import NoReply

_DEFAULT_SECONDS = 15
_OUTPUT_BYTES = limits.MIB

# `complete`, with all but the launch given.
Complete = Callable[[Launch], Awaitable[Launch]]


async def complete(launch: Launch, spawner: Spawner, heritage: Heritage | None = None) -> Launch:
    """Returns the launch with what its commands print now."""
    if not launch.commands and not launch.headers_helper:
        return launch
    run = functools.partial(_run, launch, spawner, heritage)
    outputs = {argv: await run(argv, {}) for argv in launch.commands}
    for argv, output in outputs.items():
        masking.learn((launch.identity, argv), output)
    filled = launch.with_outputs(outputs)
    if filled.error:
        raise _failure(f"with its command's output, {filled.error}")
    if launch.headers_helper:
        # Claude Code, whose key this is, tells a helper that serves several servers which is meant.
        about = {
            "CLAUDE_CODE_MCP_SERVER_NAME": launch.entry.name,
            "CLAUDE_CODE_MCP_SERVER_URL": filled.url,
        }
        given = _read_headers(launch, await run(launch.headers_helper, about))
        replaced = set(map(str.lower, given))
        kept = {name: v for name, v in filled.headers.items() if name.lower() not in replaced}
        filled.headers = kept | given
    return filled


def _read_headers(launch: Launch, output: str) -> dict[str, str]:
    try:
        headers = msgspec.json.decode(output, type=dict[str, str])
    except msgspec.DecodeError:
        raise _failure(
            'its "headersHelper" must print one JSON object, such as {"Name": "value"}'
        ) from None
    headers = {name: value.strip() for name, value in headers.items()}
    for name, value in headers.items():
        launch.secrets.remember(value, name)
        if masking.is_secret_name(name):
            masking.learn((launch.identity, name), value)
        if not HEADER_NAME.fullmatch(name) or not value.isprintable():
            raise _failure('its "headersHelper" printed a header that HTTP forbids')
    return headers


async def _run(
    launch: Launch, spawner: Spawner, heritage: Heritage | None, argv: Argv, more: Mapping[str, str]
) -> str:
    """What the command prints, without the white space around it."""
    title = f"its command `{argv[0]}`"  # The arguments may hold a secret.
    seconds = launch.entry.keys.startup_timeout_seconds or _DEFAULT_SECONDS
    with _capture() as stdout, _capture() as stderr:
        stdio = (subprocess.DEVNULL, stdout.childs_end, stderr.childs_end)
        env = {**launch.command_env, **more}
        try:
            spawning = spawner.spawn(argv, launch.command_cwd, env, stdio, heritage)
            status = await _exit_status(asyncio.create_task(spawning), stdout, seconds)
        except FileNotFoundError:
            raise _failure(f"{title} was not found. Install it, or give its path") from None
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise _failure(f"{title} could not be started: {cause}") from None
        output, complaint = stdout.text(), stderr.text()

    if stdout.overflowed.done():
        raise _failure(f"{title} printed more than the limit of 1 MiB")
    if status == 0 and output:
        return output
    if status is None:
        raise _failure(
            f"{title} took more than {seconds:g} s. "
            'If it is just slow, or waits for you, raise "startup_timeout_seconds"'
        )
    launch.secrets.remember(output)
    reason = f"{title} exited with status {status}" if status else f"{title} printed nothing"
    last_line = launch.secrets.scrub(complaint.rpartition("\n")[2][-8192:])
    if last_line:
        reason += f" ({launch.secrets.add_argument(last_line)[:300]})"
    raise _failure(f"{reason}. Run it in a terminal to see why")


def _failure(reason: str) -> NoReply:
    """It is not tried again unasked, since each try may ask the user for a password."""
    return NoReply(reason, passing=False)


async def _exit_status(
    spawning: asyncio.Task[Child], stdout: _Capture, seconds: float
) -> int | None:
    """None if the command had to be ended.

    What a finished command leaves running, such as gpg-agent, ends with the daemon.
    """
    try:
        child = await asyncio.shield(spawning)
        await asyncio.wait(
            [child.exited, stdout.overflowed],
            timeout=seconds,
            return_when=asyncio.FIRST_COMPLETED,
        )
        return child.exited.result() if child.exited.done() else None
    finally:
        await asyncio.wait([spawning])
        if not spawning.exception() and not (child := spawning.result()).exited.done():
            await child.end()


class _Capture:
    """Collects what is written to a pipe. It waits for no end, since a grandchild may hold it."""

    def __init__(self, our_end: int, childs_end: int) -> None:
        self.childs_end = childs_end
        self.overflowed: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._our_end = our_end
        self._data = bytearray()

    def read(self) -> None:
        with contextlib.suppress(BlockingIOError):
            chunk = os.read(self._our_end, _OUTPUT_BYTES)
            if not self.overflowed.done():
                self._data += chunk
                if len(self._data) > _OUTPUT_BYTES:
                    self.overflowed.set_result(len(self._data))

    def text(self) -> str:
        self.read()
        return self._data.decode(errors="replace").strip()


@contextlib.contextmanager
def _capture() -> Iterator[_Capture]:
    loop = asyncio.get_running_loop()
    our_end, childs_end = os.pipe()
    os.set_blocking(our_end, False)
    capture = _Capture(our_end, childs_end)
    loop.add_reader(our_end, capture.read)
    try:
        yield capture
    finally:
        loop.remove_reader(our_end)
        os.close(our_end)
        os.close(childs_end)
