"""A real build: pinfold's own, from its tracked files."""

import os
import shutil
import subprocess

from figures import Figure
from lab import REPO, Lab, check
from timing import Entrant, race

ROUNDS = 3


def beside_bare(lab: Lab) -> list[Figure]:
    """Building pinfold, beside the same with no sandbox."""
    (caller, serving), rounds = lab.served_in_turns(), lab.scaled(ROUNDS)
    listing = ["git", "-c", f"safe.directory={REPO}", "ls-files", "-z"]
    for name in subprocess.check_output(listing, cwd=REPO, text=True).split("\0")[:-1]:
        (caller.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPO / name, caller.workspace / name)
    caller.own(caller.workspace)

    def clean() -> None:
        check(caller.output(["build/pinfold", "--version"]), "a program that runs")
        caller.output(["make", "clean"])

    # This is enough to bring the compilers into the page cache.
    caller.output(["make", "build/obj/agent/kernel/tracing.o"])
    caller.output(["make", "clean"])
    make = ["make", f"-j{os.cpu_count()}"]
    ours = Entrant(caller, caller.confined(make), around=serving, after=clean)
    bare = Entrant(caller, make, "bare", after=clean)
    race(lab, [ours, bare], rounds, warm=False)
    with serving():
        caller.check_enforced(rounds)
    return [Figure("Building pinfold", ours.time, bare.time, at_most=1.03)]
