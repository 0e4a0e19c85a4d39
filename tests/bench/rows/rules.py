"""Start-up under a policy with many path rules."""

import json

from figures import Figure, growth
from lab import Caller, Lab, check
from timing import Entrant, race

RULES = 10_000
ROUNDS = 5


def write_policy(lab: Lab, caller: Caller, count: int) -> list[str]:
    """Nine rules in ten allow a directory, and the tenth denies a file in one."""
    root = lab.directory("trees")
    trees = [root / f"group-{n // 100}/tree-{n}" for n in range(count * 9 // 10)]
    for tree in trees:
        tree.mkdir(parents=True)
    denied, allowed = [tree / "denied" for tree in trees[::9]], trees[-1] / "allowed"
    for file in (*denied, allowed):
        file.write_text("text")
    paths = {"readOnlyPaths": trees, "deniedPaths": denied}
    policy = {"version": 1, "extends": ["workspace"], "filesystem": paths}
    (root / "policy.json").write_text(json.dumps(policy, default=str))
    options = ["-p", f"{root}/policy.json"]
    script = ["sh", "-c", f"cat {allowed} {denied[-1]} 2>/dev/null"]
    check(caller.output(script) == "texttext", "the control to read both files")
    outcome = caller.attempt(caller.confined(script, ["-q", *options]))
    check(outcome == (1, "text"), f"the last rules to hold: {outcome}")
    return options


def start_up(lab: Lab) -> list[Figure]:
    """Start-up as the policy grows."""
    caller, rules, rounds = lab.through(), lab.scaled(RULES, 100), lab.scaled(ROUNDS, 3)
    small, large = (
        Entrant(
            caller, caller.confined(["true"], write_policy(lab, caller, n)), f"{n:,}:"
        )
        for n in (rules // 10, rules)
    )
    race(lab, [small, large], rounds)
    caller.check_enforced(2 * rounds)
    return [
        growth("path rules, start-up", small.time, large.time),
        growth("path rules, memory", small.memory, large.memory),
    ]
