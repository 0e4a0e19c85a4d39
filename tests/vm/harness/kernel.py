"""Fetch Debian's kernels and keep them unpacked in the cache."""

import fcntl
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from .host import CACHE, HarnessError, run_tool

PACKAGE_PREFIX = "linux-image-"


@dataclass(frozen=True)
class Kernel:
    """An unpacked kernel package, in a directory named after its release."""

    root: Path

    @property
    def release(self) -> str:
        return self.root.name

    @property
    def image(self) -> Path:
        return self.root / "boot" / f"vmlinuz-{self.release}"

    @property
    def modules(self) -> Path:
        return self.root / "lib" / "modules" / self.release


def get_kernel(meta_package: str) -> Kernel:
    """Return the cached kernel. Only the first use needs apt or the network."""
    link = CACHE / meta_package
    return Kernel(link.resolve()) if link.exists() else update_kernel(meta_package)


def update_kernel(meta_package: str) -> Kernel:
    """Cache the kernel that the meta-package now depends on."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{meta_package}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        kernel = Kernel(CACHE / _resolve_release(meta_package))

        # Results leave the scratch directory by rename, so an interrupted run
        # leaves nothing that looks finished.
        scratch = CACHE / f"{meta_package}.partial"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        if not kernel.root.exists():
            _download(kernel.release, scratch).rename(kernel.root)
        link = scratch / "link"
        link.symlink_to(kernel.release)
        link.replace(CACHE / meta_package)
        shutil.rmtree(scratch)
    return kernel


def _resolve_release(meta_package: str) -> str:
    try:
        depends = run_tool("apt-cache", "depends", meta_package)
    except HarnessError as error:
        raise HarnessError(f"{error}\nRun apt-get update on Debian 12.") from error
    match = re.search(rf"Depends: {PACKAGE_PREFIX}(\S+)", depends)
    if match is None:
        raise HarnessError(f"{meta_package} names no kernel: run apt-get update")
    return match[1]


def _download(release: str, scratch: Path) -> Path:
    package = PACKAGE_PREFIX + release
    print(f"boot: fetching {package}", file=sys.stderr)
    run_tool("apt-get", "download", package, cwd=scratch)
    root = scratch / "root"
    run_tool("dpkg", "-x", next(scratch.glob("*.deb")), root)
    run_tool("depmod", "-b", root, release)
    return root
