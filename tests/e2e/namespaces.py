"""Private mount and network namespaces, for a test that needs a disk or a server."""

import contextlib
import errno
import shutil
import subprocess
from pathlib import Path

import pytest

import host
from harness import Running


class Namespaces(Running):
    """Runs `script` in new ones, which last until the `with` block ends."""

    def __init__(self, script):
        command = ["unshare", "--mount", "--net", "--propagation", "private"]
        command += ["sh", "-ec", f"ip link set lo up\n{script}\necho ready; exec cat"]
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        env = {"PATH": host.SYSTEM_PATH}
        super().__init__(subprocess.Popen(command, env=env, **pipes))
        assert self.read_line() == "ready\n"
        self.enter = ["nsenter", "--target", str(self.process.pid), "--mount", "--net"]

    def view(self, path):
        """The name by which a file in there is reached from outside."""
        return Path(f"/proc/{self.process.pid}/root{path}")


@contextlib.contextmanager
def full(disk):
    """Keep a small disk of the test's own full."""
    assert shutil.disk_usage(disk).total <= 1 << 20
    with open(disk / "filler", "wb", 0) as filler, pytest.raises(OSError) as raised:
        while True:
            filler.write(bytes(4096))
    assert raised.value.errno == errno.ENOSPC
    yield
    (disk / "filler").unlink()
