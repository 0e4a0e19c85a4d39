"""How long `run -- true` takes, under the default policy in a git repository."""

from figures import Figure
from lab import Lab, check
from timing import Entrant, race

ROUNDS = 30
BWRAP = "bwrap --ro-bind / / --dev /dev --proc /proc --unshare-all".split()
FIREJAIL = ["firejail", "--quiet"]


def beside_bubblewrap(lab: Lab) -> list[Figure]:
    """Start-up through the daemon and at rootless, beside bubblewrap."""
    callers, rounds = [lab.through(), lab.rootless()], lab.scaled(ROUNDS, 5)
    ours = [Entrant(caller, caller.confined(["true"])) for caller in callers]
    peer = Entrant(callers[0], [*BWRAP, "true"], "bubblewrap")
    race(lab, [*ours, peer], rounds)
    for caller in callers:
        caller.check_enforced(rounds)
    peer.caller.output(["touch", "file"])
    said = peer.caller.attempt([*BWRAP, "touch", "file"])[1]
    check("Read-only file system" in said, f"bubblewrap to refuse a write: {said}")
    return [
        Figure(f"`run -- true` {one.caller.name}", one.time, peer.time, at_most=0.5)
        for one in ours
    ]


def beside_firejail(lab: Lab) -> list[Figure]:
    """Start-up with the embedded agent, beside firejail."""
    caller, rounds = lab.embedded(), lab.scaled(ROUNDS, 5)
    ours = Entrant(caller, caller.confined(["true"]))
    peer = Entrant(caller, [*FIREJAIL, "true"], "firejail")
    race(lab, [ours, peer], rounds)
    caller.check_enforced(rounds)
    # Where it believes that it is in a sandbox already, firejail only runs the command.
    namespace = ["readlink", "/proc/self/ns/mnt"]
    inside = caller.output([*FIREJAIL, *namespace]).strip()
    check(inside != caller.output(namespace).strip(), "firejail to make a sandbox")
    return [Figure(f"`run -- true` {caller.name}", ours.time, peer.time, at_most=2)]
