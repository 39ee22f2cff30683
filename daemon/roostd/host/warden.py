"""Ends the servers of a daemon that was killed before it could do so itself.

While the daemon lives, the warden is only a shell that reads a pipe, which costs far less memory
than Python. The daemon's death closes the pipe, and the shell then runs this module.
"""

import asyncio
import sys

from roostd.host.trees import TAGS_PER_DAEMON, end_trees

_WAIT_THEN_RUN = 'read nothing; exec "$@"'


def command(first_tag: int) -> list[str]:
    sweep = [sys.executable, "-P", "-m", "roostd.host.warden", str(first_tag)]
    return ["/bin/sh", "-c", _WAIT_THEN_RUN, "roost-warden", *sweep]


async def sweep(first_tag: int) -> None:
    await end_trees(range(first_tag, first_tag + TAGS_PER_DAEMON))


if __name__ == "__main__":
    asyncio.run(sweep(int(sys.argv[1])))
