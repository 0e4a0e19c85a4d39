"""Read the log of a guest's kernel console."""

import re
from pathlib import Path

EXCERPT_LINES = 40

# Every kind of oops has a counter, such as "[#1]", in its first line.
FAULT = re.compile(
    r"\[ *\d+\.\d+\] "
    r"((watchdog: )?BUG:|kernel BUG at|WARNING:|Kernel panic|.*: [0-9a-f]{4} \[#\d+\])"
)


def first_fault(log: Path) -> str | None:
    """Return the start of the kernel's first BUG, oops, WARNING or panic."""
    lines = _read_lines(log)
    for index, line in enumerate(lines):
        if FAULT.search(line):
            return "\n".join(lines[index:][:EXCERPT_LINES])
    return None


def tail(log: Path) -> str:
    return "\n".join(_read_lines(log)[-EXCERPT_LINES:])


def _read_lines(log: Path) -> list[str]:
    return log.read_text(encoding="utf-8", errors="replace").splitlines()
