"""Fetches packages by name, once, into a directory outside the checkout."""

from __future__ import annotations

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path

import rattler

ROOT = Path(
    os.environ.get("FATPATCH_DOWNLOADS")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fatpatch-dev"
)


def once(name: str, what: str, make: Callable[[Path], object]) -> Path:
    """Has `make` fill the directory, unless an earlier call finished doing so."""
    directory = ROOT / name
    done = ROOT / f"{name}.done"
    directory.parent.mkdir(parents=True, exist_ok=True)
    with (ROOT / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists() or done.read_text() != what:
            print(f"setup: fetching {what} into {directory}", file=sys.stderr)
            shutil.rmtree(directory, ignore_errors=True)
            make(directory)
            done.write_text(what)
    return directory


def pip(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True)


def wheel(
    requirement: str,
    platform: str = "manylinux2014_x86_64",
    python: str = "3.11",
    apart: bool = False,
) -> Path:
    """A plus parts several platforms, of which any will do. `apart` keeps each Python's own."""

    def download(directory: Path) -> None:
        options = ["--no-deps", "--only-binary", ":all:", "--python-version", python]
        options += [f"--platform={each}" for each in platform.split("+")]
        pip("download", *options, "-d", directory, requirement)

    name = f"wheels/{requirement.replace('==', '-')}-{platform}" + f"-{python}" * apart
    return next(once(name, f"{requirement} with pip", download).glob("*.whl"))


def unpacked(archive: Path, *endings: str) -> Path:
    """The wheel's members whose names have one of the endings."""

    def extract(directory: Path) -> None:
        with zipfile.ZipFile(archive) as source:
            for member in source.namelist():
                if member.endswith(endings):
                    Path(source.extract(member, directory)).chmod(0o755)

    return once(f"unpacked/{archive.stem}", f"{', '.join(endings)} of {archive.name}", extract)


def micromamba() -> Path:
    async def install(directory: Path) -> None:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], ["micromamba"], virtual_packages=machine)
        await rattler.install(records, directory, show_progress=False)

    if found := shutil.which("micromamba"):
        return Path(found)
    prefix = once("micromamba", "micromamba from conda-forge", lambda to: asyncio.run(install(to)))
    return prefix / "bin/micromamba"


def conda_variables() -> dict[str, str]:
    """For micromamba: our own package cache, and CUDA builds on a machine with no GPU."""
    return os.environ | {"MAMBA_ROOT_PREFIX": str(ROOT / "mamba"), "CONDA_OVERRIDE_CUDA": "12.9"}


def conda(name: str, *arguments: str) -> Path:
    def create(directory: Path) -> None:
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        subprocess.run(
            [micromamba(), "create", *options, "--prefix", directory, *arguments],
            check=True,
            env=conda_variables(),
        )

    return once(f"conda/{name}", f"{' '.join(arguments)} from conda-forge", create)
