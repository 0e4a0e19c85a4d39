"""What `trace` adds to a program that does nothing but syscalls, and how late it is."""

import json
import re
import subprocess
import time

from figures import Figure, Samples
from lab import Caller, Lab, Serving, Words, check
from timing import Entrant, race

CALLS = 400_000
ROUNDS = 3
WAKINGS = 40


def added_time(lab: Lab, caller: Caller, serving: Serving) -> list[Figure]:
    count, rounds = lab.scaled(CALLS) // 2 + 1, lab.scaled(ROUNDS, 3)
    command = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", f"count={count}"]
    command.append("status=none")
    file, losses = caller.workspace.parent / "calls", []

    def count_lines() -> None:
        text = file.read_text()
        losses.append(sum(map(int, re.findall(r"(\d+) calls lost", text))))
        shown = len(re.findall(r"write\(1, .* = 1\b", text))
        check(shown <= count <= shown + losses[-1], f"{count} writes, not {shown}")
        file.unlink()

    traced: Words = [lab.pinfold, "trace", "-o", file, "--", *command]
    ours = Entrant(caller, traced, around=serving, after=count_lines)
    peer = Entrant(caller, ["strace", "-f", "-o", file, *command], after=count_lines)
    bare = Entrant(caller, command)
    race(lab, [ours, peer, bare], rounds, warm=False)

    def added(entrant: Entrant, name: str = "") -> Samples:
        return Samples([s - bare.time.median for s in entrant.seconds], "s", name)

    work = f"Time that `trace` adds to {lab.scaled(CALLS):,} syscalls"
    return [
        Figure(work, added(ours), added(peer, "`strace -f`"), at_most=0.1),
        Figure("Calls lost in those runs", Samples([sum(losses)], ""), at_most=0),
    ]


def delays(lab: Lab, caller: Caller) -> list[Figure]:
    """From waking `cat` to the lines of its write, and of the read that then blocks."""
    line: Words = [lab.pinfold, "trace", "--json", "-s", "read,write", "--", "cat"]
    streams = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    returning, blocking = [], []
    with caller.spawn(line, stdout=subprocess.DEVNULL, **streams) as process:
        assert process.stdin and process.stderr
        calls = map(json.loads, process.stderr)
        next(c for c in calls if c.get("unfinished") and c["args"][0] == 0)
        for turn in range(lab.scaled(WAKINGS, 10)):
            time.sleep(turn % 10 / 1000)
            start = time.monotonic()
            process.stdin.write(b"x")
            process.stdin.flush()
            next(call for call in calls if call["syscall"] == "write")
            returning.append(time.monotonic() - start)
            next(call for call in calls if call.get("unfinished"))
            blocking.append(time.monotonic() - start)
        process.communicate()
    return [
        Figure("From a traced call that returns to its line", Samples(returning)),
        Figure("From one that blocks to its early line", Samples(blocking)),
    ]


def beside_strace(lab: Lab) -> list[Figure]:
    """The time that trace adds, beside strace -f; its losses and its delay."""
    caller, serving = lab.served_in_turns()
    figures = added_time(lab, caller, serving)
    with serving():
        caller.check_enforced(ROUNDS)
        return figures + delays(lab, caller)
