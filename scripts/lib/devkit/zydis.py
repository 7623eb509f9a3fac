"""Fetches the source of Zydis 4 without root, laid out as its own checkout is."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from devkit.apt import private_apt, run, unpack
from devkit.downloads import once

UPSTREAM = "https://github.com/zyantific/zydis"
RELEASE = "v4.0.0"


def from_apt(target: Path, scratch: Path) -> None:
    apt = private_apt(scratch)
    run(*apt, "source", "--download-only", "zydis", directory=scratch)
    archives = [path for path in scratch.glob("zydis_4.*.orig.tar.*") if path.suffix != ".asc"]
    if not archives:
        raise FileNotFoundError("apt has no Zydis 4")
    target.mkdir()
    run("tar", "--strip-components=1", "-xf", archives[0], directory=target)
    headers = unpack(apt, scratch, "libzycore-dev") / "include"
    shutil.copytree(headers, target / "dependencies/zycore/include")


def from_git(target: Path, scratch: Path) -> None:
    options = ["--recurse-submodules", "--depth=1", f"--branch={RELEASE}"]
    run("git", "clone", *options, UPSTREAM, target, directory=scratch)


def fetch(target: Path) -> None:
    causes = []
    for way in (from_apt, from_git):
        try:
            with tempfile.TemporaryDirectory() as scratch:
                return way(target, Path(scratch))
        except subprocess.CalledProcessError as failure:
            causes.append(f"{failure.cmd[0]}: {failure.stderr.strip()}")
        except FileNotFoundError as failure:
            causes.append(str(failure))
        shutil.rmtree(target, ignore_errors=True)
    remedy = f"Clone {UPSTREAM} at {RELEASE} with its submodule, and name it in ZYDIS_SOURCE."
    sys.exit("\n".join(["setup: neither apt nor git gave the source of Zydis.", *causes, remedy]))


def source() -> Path:
    if given := os.environ.get("ZYDIS_SOURCE"):
        return Path(given).resolve()
    return once("zydis", "the source of Zydis 4", fetch)
