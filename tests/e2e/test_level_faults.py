"""A want of memory while the level is being proved does not lower the level."""

import contextlib

import pytest

import faults
import host
from test_faults import Bench, Setting

pytestmark = [pytest.mark.embedded, pytest.mark.only_if(not host.IN_GUEST)]

STEPS = {"flock", "mount", "memfd_create", "clone3", "socket"}


def test_a_run_that_names_no_level():
    with contextlib.ExitStack() as stack:
        bench = Bench(stack, Setting("sudo", host.BEST, False, False))
        # With no gap to refuse it, and no other collector to take over.
        bench.options = ["--read", host.PROGRAMS]
        bench.env["PINFOLD_COLLECTOR"] = "sys_exit"
        calls, _ = bench.survey()
        assert "/ID" in bench.sound["cgroups"]
        agent = next(call.process for call in calls if call.name == "bpf")
        own = [call for call in calls if call.process.startswith(agent)]
        steps = [call for call in own if call.name in STEPS and call.nth == 1]
        steps += [call for call in own if call.path == "/sys/kernel/btf/vmlinux"][:2]
        steps += [call for call in own if call.name == "fcntl" and call.nth == 8]
        faults.sweep(steps, bench.attempt)
