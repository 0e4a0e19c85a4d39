"""Private mount and network namespaces, for a test that needs a disk or a server."""

import subprocess
from pathlib import Path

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
