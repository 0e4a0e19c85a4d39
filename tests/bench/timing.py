"""Times commands in turn, so that a drift in the machine's speed reaches them all."""

import contextlib
import os
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from figures import Samples
from lab import Caller, Lab, Serving, Words, check

# Long enough for the RCU grace period that back-to-back launches would share.
PAUSE_MS = 200


@dataclass
class Entrant:
    """A command, and what each of its timed runs cost.

    Standard output goes to `output`, if that is given. Each run is inside `around`, and
    is followed by `after`. Neither is timed.
    """

    caller: Caller
    line: Words
    name: str = ""
    output: Path | None = None
    around: Serving = contextlib.nullcontext
    after: Callable[[], object] | None = None
    seconds: list[float] = field(default_factory=list)
    peaks: list[float] = field(default_factory=list)

    @property
    def time(self) -> Samples:
        return Samples(self.seconds, "s", self.name)

    @property
    def memory(self) -> Samples:
        return Samples(self.peaks, "B", self.name)


def time_once(lab: Lab, entrant: Entrant) -> None:
    reader, writer = os.pipe()
    line: Words = [lab.programs / "stopwatch", writer, PAUSE_MS, *entrant.line]
    with open(reader) as report, open(entrant.output or os.devnull, "wb") as output:
        process = entrant.caller.spawn(
            line, stdout=output, stderr=subprocess.PIPE, pass_fds=[writer]
        )
        os.close(writer)
        said = process.communicate()[1].decode(errors="replace")
        check(process.returncode == 0, f"{entrant.line} to succeed: {said[-2000:]}")
        wall, cpu, kib = map(float, report.read().split())
    entrant.seconds.append(cpu if lab.settings.cpu else wall)
    entrant.peaks.append(kib * 1024)
    if entrant.after:
        entrant.after()


def race(lab: Lab, entrants: Sequence[Entrant], rounds: int, warm: bool = True) -> None:
    """Each round starts one entrant later. A first one, to warm caches, is dropped."""
    for turn in range(warm + rounds):
        first = turn % len(entrants)
        for entrant in (*entrants[first:], *entrants[:first]):
            with entrant.around():
                time_once(lab, entrant)
            if warm and turn == 0:
                del entrant.seconds[-1], entrant.peaks[-1]
