"""TCP over loopback: the cost of the address rules, and how well a limit is kept."""

import contextlib
import json
import socket
import socketserver
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from figures import Figure, Samples
from lab import SYSTEM_PATH, Caller, Lab, Words, check
from timing import Entrant, race

BYTES = 1 << 30
ROUNDS = 11
CHUNK = 64 << 10
LIMITS = [128 << 10, 1 << 20, 10 << 20, 100 << 20]
LIMITED_SECONDS = 4


class OtherEnd(socketserver.BaseRequestHandler):
    """Of programs/transfer.c."""

    def handle(self) -> None:
        direction, size = self.request.recv(32, socket.MSG_WAITALL).split()
        buffer = bytearray(CHUNK if direction == b"in" else 16 * CHUNK)
        for _ in range(int(size) // CHUNK if direction == b"in" else 0):
            self.request.sendall(buffer)
        while direction == b"out" and self.request.recv_into(buffer):
            pass


@contextlib.contextmanager
def server() -> Iterator[int]:
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), OtherEnd) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.05,)).start()
        try:
            yield listener.server_address[1]
        finally:
            listener.shutdown()


def transfer(lab: Lab, port: int, direction: str, size: int) -> Words:
    return [lab.programs / "transfer", port, direction, size]


def allowing(lab: Lab, port: int, **network: object) -> Words:
    file = lab.directory("policy") / "policy.json"
    network |= {"enabled": True, "allowedAddresses": [f"127.0.0.1:{port}"]}
    policy = {"version": 1, "extends": ["workspace"], "network": network}
    file.write_text(json.dumps(policy))
    return ["-p", file, "--read", lab.programs]


def check_other_port_is_denied(lab: Lab, caller: Caller, options: Words) -> None:
    with server() as port:
        command = transfer(lab, port, "out", CHUNK)
        caller.output(command)
        check(caller.attempt(caller.confined(command, options))[0], "a denied port")
    denied = [record["target"] for record in caller.records("permission_denied")]
    check(f"127.0.0.1:{port}" in denied, "a record of the denied port")


def beside_bare(lab: Lab) -> list[Figure]:
    """Throughput to an allowed address, beside the same with no sandbox."""
    (caller, serving), port = lab.served_in_turns(), lab.enter_context(server())
    command = transfer(lab, port, "out", lab.scaled(BYTES, CHUNK))
    options, output, rounds = (
        allowing(lab, port),
        lab.root / "rate",
        lab.scaled(ROUNDS, 3),
    )
    rates: dict[str, list[float]] = {"": [], "bare": []}

    def entrant(name: str, line: Words) -> Entrant:
        def note() -> None:
            rates[name].append(float(output.read_text()))

        return Entrant(caller, line, output=output, after=note)

    ours = entrant("", caller.confined(command, options))
    ours.around = serving
    race(lab, [ours, entrant("bare", command)], rounds, warm=False)
    with serving():
        caller.check_enforced(rounds, options)
        check_other_port_is_denied(lab, caller, options)
    confined, bare = (Samples(values, "B/s", name) for name, values in rates.items())
    return [Figure("TCP to an allowed address", confined, bare, at_least=0.97)]


def set_mtu(mtu: int) -> None:
    line = ["ip", "link", "set", "lo", "mtu", str(mtu)]
    subprocess.run(line, env={"PATH": SYSTEM_PATH}, check=True)


def share_of_the_limit(lab: Lab) -> list[Figure]:
    """How close transfers come to maxBandwidth."""
    caller, port = lab.through(), lab.enter_context(server())
    lab.callback(set_mtu, 65536)

    def share(limit: int, direction: str) -> float:
        command = transfer(lab, port, direction, limit * LIMITED_SECONDS)
        options = ["-q", *allowing(lab, port, maxBandwidth=limit)]
        return float(caller.output(caller.confined(command, options))) / limit * 100

    figures = []
    for mtu in (1500, 65536):
        set_mtu(mtu)
        with ThreadPoolExecutor(2 * len(LIMITS)) as pool:
            directions = ["in"] * len(LIMITS) + ["out"] * len(LIMITS)
            shares = list(pool.map(share, LIMITS * 2, directions))
        extremes = f"{min(shares):.0f}% to {max(shares):.0f}%; median"
        work = f"Share of `maxBandwidth` reached, MTU {mtu}"
        figures.append(Figure(work, Samples(shares, "%", extremes)))
    caller.check_enforced(4 * len(LIMITS))
    check_other_port_is_denied(lab, caller, allowing(lab, port))
    return figures
