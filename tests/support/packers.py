"""Programs that hide the files of other programs."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from devkit.apt import private_apt, unpack
from devkit.downloads import conda, once


def upx():
    """Debian 12 has it only among its backports."""

    def fetch(directory):
        with tempfile.TemporaryDirectory() as name:
            apt, sources = private_apt(Path(name)), Path(name, "sources.list")
            rows = [row.split() for row in sources.read_text().splitlines()]
            with sources.open("a") as file:
                for kind, place, release, part in rows:
                    if kind == "deb" and "-" not in release:
                        print(kind, place, f"{release}-backports", part, file=file)
            subprocess.run([*apt, "update"], check=False, capture_output=True)
            shutil.copytree(unpack(apt, Path(name), "upx-ucl"), directory / "usr", symlinks=True)

    return once("upx", "upx from apt", fetch) / "usr/bin/upx-ucl"


def makensis():
    return conda("nsis", "nsis") / "bin/makensis"
