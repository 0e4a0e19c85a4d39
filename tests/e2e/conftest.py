"""Puts the suite in a network namespace of its own, and offers the common fixtures."""

import ctypes
import os
import subprocess

import pytest

if os.geteuid() != 0:
    raise pytest.UsageError("the end-to-end tests need root; tests/run uses sudo")
pytest.register_assert_rewrite("harness", "net_lab")

import host  # noqa: E402
from harness import Site  # noqa: E402

CLONE_NEWNET = 0x40000000


def pytest_configure():
    expected = os.environ.get("PINFOLD_EXPECTED_LEVEL", host.BEST)
    if host.BEST != expected or host.BEST == "rootless":
        raise pytest.UsageError(f"this host gives the wrong level: {host.DOCTOR}")
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    subprocess.run(
        "ip link set lo up".split(), env={"PATH": host.SYSTEM_PATH}, check=True
    )
    os.umask(0o022)


def pytest_collection_modifyitems(items):
    items[:] = [
        item for item in items if all(m.args[0] for m in item.iter_markers("only_if"))
    ]


def pytest_terminal_summary(terminalreporter):
    modes = ", ".join(host.EVERY_MODE)
    terminalreporter.line(f"Landlock ABI {host.LANDLOCK_ABI}; modes: {modes}")


@pytest.fixture(params=host.CHEAP_MODES)
def site(request):
    """A site for a test of what is the same at every level."""
    return Site(request.param)


@pytest.fixture(params=host.MAIN_MODES)
def main_site(request):
    """A site for a test of what depends on the level."""
    return Site(request.param)


@pytest.fixture(params=host.LOGGING_MODES)
def logging_site(request):
    """A site at a level that logs the kernel's denials."""
    return Site(request.param)


@pytest.fixture
def user_site():
    """An ordinary user's site, for a test in which no level plays a part."""
    return Site("rootless")
