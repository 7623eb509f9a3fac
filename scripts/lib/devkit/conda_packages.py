"""Builds a recipe into a channel, with SOURCE_DATE_EPOCH as the time of everything in it.

Takes the recipe and the channel. rattler-build itself always writes the time of its run.
"""

import asyncio
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path

import zstandard
from rattler.index import index_fs

from devkit import corpus, squashfs, zydis

ZSTD_LEVEL = 19


def dated_tar(compressed: bytes, epoch: int) -> bytes:
    result = io.BytesIO()
    with (
        tarfile.open(fileobj=zstandard.open(io.BytesIO(compressed)), mode="r|") as old,
        tarfile.open(fileobj=result, mode="w") as new,
    ):
        for member in old:
            file = old.extractfile(member) if member.isfile() else None
            content = file.read() if file else b""
            if member.name == "info/index.json":
                index = json.loads(content) | {"timestamp": epoch * 1000}
                # Their order differs from run to run.
                index["depends"].sort()
                content = json.dumps(index, indent=2).encode()
            member.mtime, member.size = epoch, len(content)
            new.addfile(member, io.BytesIO(content))
    return zstandard.compress(result.getvalue(), ZSTD_LEVEL)


def copy_dated(source: Path, target: Path, epoch: int) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            content = dated_tar(old.read(name), epoch) if name.endswith(".zst") else old.read(name)
            new.writestr(zipfile.ZipInfo(name, time.gmtime(epoch)[:6]), content)


def main(recipe: str, channel: Path) -> None:
    variables = {"ZYDIS_SOURCE": str(zydis.source()), "FATPATCH_SQUASHFS": squashfs.library()}
    command = [str(corpus.rattler_build()), "build", "--recipe", recipe, "--channel=conda-forge"]
    # The recipe as it was rendered names this machine's directories.
    command += ["--no-include-recipe", "--package-format=conda:1"]
    with tempfile.TemporaryDirectory() as built:
        subprocess.run([*command, "--output-dir", built], env=os.environ | variables, check=True)
        for path in Path(built).glob("*/*.conda"):
            target = channel / path.relative_to(built)
            copy_dated(path, target, int(os.environ["SOURCE_DATE_EPOCH"]))
    asyncio.run(index_fs(channel, write_zst=False, write_shards=False))
    shutil.rmtree(channel / ".tmp", ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
