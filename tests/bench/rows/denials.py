"""A flood of denials, each of another path, and what the log has of them."""

import json
import os
import subprocess
from pathlib import Path

from figures import Figure, Samples
from lab import Caller, Lab, check
from rows.sandboxes import resident_bytes

DENIALS = 1_000_000


def plant(lab: Lab, side: int) -> Path:
    """Hard links are the quickest way to so many paths."""
    tree = lab.directory("refused")
    for row in range(side):
        (tree / str(row)).mkdir()
        (tree / f"{row}/0").touch()
        for column in range(1, side):
            os.link(f"{tree}/{row}/0", f"{tree}/{row}/{column}")
    return tree


def read_log(lab: Lab, caller: Caller, tree: Path) -> tuple[int, int]:
    """Return how many of the tree's paths have a record, and the lost events."""
    targets, lost = set(), 0
    line = [str(lab.pinfold), "audit", "query", "--json"]
    line += ["--log", str(caller.log.parent)]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as query:
        assert query.stdout
        for record in map(json.loads, query.stdout):
            if record["type"] == "events_lost":
                lost += record["count"]
            elif record.get("target", "").startswith(f"{tree}/"):
                targets.add(record["target"])
    check(query.returncode == 0, "a readable log")
    return len(targets), lost


def flood(lab: Lab) -> list[Figure]:
    """Denials of distinct paths, as fast as one process can cause them."""
    side = round(lab.scaled(DENIALS, 100) ** 0.5)
    daemon, tree, count = lab.enter_context(lab.daemon()), plant(lab, side), side**2
    caller = lab.through(daemon)
    caller.output(caller.confined(["true"]))
    caller.check_enforced(1)
    command = [str(lab.programs / "refusals"), str(tree), str(side)]
    check(caller.output(command).startswith("0 "), "the control to open every file")
    said = caller.output(caller.confined(command, ["-q", "--read", lab.programs]))
    refused, seconds = map(float, said.split()[:2])
    logged, lost = read_log(lab, caller, tree)
    check(refused == count == logged + lost, f"{count} denials: {said} {logged} {lost}")
    resident = Samples([resident_bytes(daemon.pid)], "B")
    return [
        Figure(f"Lost, of {count:,} distinct denials", Samples([lost], ""), at_most=0),
        Figure("Each of those denials, logged", Samples([seconds / count])),
        Figure("The daemon after them, resident", resident, at_most=32 << 20),
    ]
