"""`python -m measure.soak`: the full soak, or a smaller one by its options."""

import argparse
import dataclasses
import json
import sys

from measure.soak import run
from tests.harness import World

parser = argparse.ArgumentParser(prog="python -m measure.soak", description=run.__doc__)
for name, default in dataclasses.asdict(run.Plan()).items():
    parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
plan = run.Plan(**vars(parser.parse_args()))
if not 5 <= plan.disturbances <= plan.calls:
    parser.error("--disturbances must be at least 5, and at most --calls")

print(plan, flush=True)
with World() as world:  # It fails if a process is left, or the daemon logged a traceback.
    soak = run.Soak(world, plan)
    print(json.dumps(soak.run(), indent=2))
if soak.faults:
    sys.exit("\n".join([f"{len(soak.faults)} faults, first:", *soak.faults[:20]]))
print("No faults.")
