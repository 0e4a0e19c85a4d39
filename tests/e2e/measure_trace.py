"""Prints the figures of docs/trace.md. It needs root."""

import json
import statistics
import time

import host
from harness import Running, Site

ROUNDS = 100
LOOP = """import os, time
start = time.process_time()
for _ in range(20000): os.getppid()
print(round((time.process_time() - start) / 20000 * 1e9))"""


def delays(site):
    """From waking `cat` to the lines of its write, and of the read that then blocks."""
    line = [host.PINFOLD, "trace", "--json", "-s", "read,write", "--", "cat"]
    found = {"returning": [], "blocking": []}
    with Running(site.spawn(line)) as running:
        calls = map(json.loads, running.process.stderr)
        next(call for call in calls if call.get("unfinished") and call["args"][0] == 0)
        for turn in range(ROUNDS):
            time.sleep(turn % 10 / 1000)
            start = time.monotonic()
            running.process.stdin.write(b"x")
            next(call for call in calls if call["syscall"] == "write")
            found["returning"].append((time.monotonic() - start) * 1000)
            next(call for call in calls if call.get("unfinished"))
            found["blocking"].append((time.monotonic() - start) * 1000)
    return found


def cost(site, *words):
    command = ["--", "python3", "-c", LOOP]
    return statistics.median(
        int(site.pinfold(*words, *command).stdout) for _ in range(5)
    )


if __name__ == "__main__":
    site = Site(host.BEST)
    for kind, times in delays(site).items():
        median = statistics.median(times)
        print(f"{kind}: median {median:.0f} ms, worst {max(times):.0f} ms")
    print(f"getppid: {cost(site, 'run')} ns, traced {cost(site, 'trace', '-c')} ns")
