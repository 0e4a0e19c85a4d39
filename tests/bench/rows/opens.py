"""What an open and a close cost at `lsm`, in the instructions of an emulated guest."""

import json
import subprocess

from figures import Figure, Samples
from lab import REPO, Lab, check


def count_instructions(lab: Lab) -> list[Figure]:
    """open and close at lsm, counted in a guest."""
    line = [f"{REPO}/tests/vm/boot", "--count", "6.12", "--"]
    line += ["setarch", "-R", "tests/bench/count_opens.py", str(lab.settings.size)]
    guest = subprocess.run(line, stdout=subprocess.PIPE, text=True)
    check(guest.returncode == 0, f"counts from the guest: {guest.stdout[-2000:]}")
    counts = {case: rest for case, *rest in map(json.loads, guest.stdout.splitlines())}

    def figure(work: str, ours: str, peer: str, bound: float | None = None) -> Figure:
        mine, other = (Samples([counts[n][1]], "", counts[n][0]) for n in (ours, peer))
        return Figure(f"`open` and `close` {work}", mine, other, at_most=bound)

    return [
        figure("at `lsm`, in instructions", "inside", "bare", 1.35),
        figure("of 100 files in 100 directories", "scattered", "bare scattered"),
        figure("at `rootless`: Landlock and seccomp alone", "rootless", "bare"),
        figure("outside any sandbox", "outside", "bare", 1.03),
        figure("as rules grow", "many rules", "few rules", 1.1),
        figure("as sandboxes grow", "many sandboxes", "inside", 1.1),
    ]
