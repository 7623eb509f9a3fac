"""Fetches Debian's static libsquashfs without root, and gives the value for FATPATCH_SQUASHFS.

conda-forge has no such library.
"""

from __future__ import annotations

import platform
import shutil
import sys
import tempfile
from pathlib import Path

from devkit.apt import private_apt, unpack
from devkit.downloads import once


def library(processor: str = platform.machine()) -> str:
    def fetch(target: Path) -> None:
        with tempfile.TemporaryDirectory() as name:
            usr = unpack(private_apt(Path(name), processor), Path(name), "libsquashfs-dev")
            shutil.copytree(usr / "include", target)
            for pattern in ("lib/*/libsquashfs.a", "share/doc/*/copyright"):
                shutil.copy(next(usr.glob(pattern)), target)

    if shutil.which("apt-get"):
        return str(once(f"libsquashfs-{processor}", "libsquashfs from apt", fetch))
    print("setup: there is no apt, so this build will not read squashfs or SIF", file=sys.stderr)
    return "OFF"
