"""Runs the real agents against a scripted model: directly, after `roost setup`, and on `roost mcp`.

See docs/setup.md. The agents have a made-up key, a throwaway home, and no network but loopback.
"""

import argparse
import contextlib
import fcntl
import os
import socket
import struct
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from measure.agents import agents
from measure.agents.trials import Trial, beside_a_slow_server, combined_gateway, set_up_and_undone

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_HEAD_START_SECONDS = 6
_STAGES = ("direct", "setup", "roost mcp NAME", "undo", "roost mcp", "error")


def main():
    parser = argparse.ArgumentParser("python -m measure.agents", description=__doc__)
    parser.add_argument("agents", nargs="*", help=f"of {', '.join(agents.AGENTS)}; default: all")
    names = parser.parse_args().agents or list(agents.AGENTS)
    if unknown := set(names) - agents.AGENTS.keys():
        parser.error(f"unknown agent '{min(unknown)}'")
    agents.install()
    leave_the_network()

    started = time.monotonic()
    trials = [Trial(agents.AGENTS[name]) for name in names]
    for trial in trials:  # One at a time: a headless agent waits only a moment for its servers.
        trial.run(set_up_and_undone)
    # These mostly wait for the slow server, so they overlap. The longest come first.
    with ThreadPoolExecutor(2 * len(trials)) as pool:
        for trial in reversed(trials):
            for part in (beside_a_slow_server, combined_gateway):
                with contextlib.suppress(TimeoutError):
                    pool.submit(trial.run, part).result(_HEAD_START_SECONDS)

    rows = list(dict.fromkeys(check for trial in trials for check in trial.results))
    rows.sort(key=lambda check: _STAGES.index(check.partition(":")[0]))
    print(f"\n{'':<44}", *(f"{name:<9}" for name in names))
    for row in rows:
        print(f"{row:<44}", *(f"{trial.results.get(row, '-'):<9}" for trial in trials))
    print(f"\n'-': the agent does not do that directly either. {time.monotonic() - started:.0f} s")
    sys.exit(any("FAILED" in trial.results.values() for trial in trials))


def leave_the_network():
    if any(name != "lo" for _, name in socket.if_nameindex()):
        module = [sys.executable, "-m", __package__, *sys.argv[1:]]
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", *module])
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


main()
