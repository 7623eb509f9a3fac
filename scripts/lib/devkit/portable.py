"""Fetches, without root, what a wheel for any Linux since glibc 2.28 is built with.

Takes the wheel's processor, and prints the directories for cmake/portable.cmake. pip runs it with
the user's Python, from 3.8 on.
"""

from __future__ import annotations

import json
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from devkit import apt, squashfs, zydis
from devkit.downloads import conda, once

# Each package, and what the wheel takes from it. OpenSSL is there only for its hashes, which are
# linked statically.
COMPRESSORS = {
    "bzip2": "libbz2.so.1.0",
    "libdeflate": "libdeflate.so.0",
    "liblzma": "liblzma.so.5",
    "liblzma-devel": None,
    "libzlib": "libz.so.1",
    "lz4-c": "liblz4.so.1",
    "zlib": None,
    "zstd": "libzstd.so.1",
}
OTHERS = {
    "elfutils": "libelf.so.1",
    "jansson": "libjansson.so.4",
    "libopenssl-static=3": None,
    "openssl=3": None,
}
# Not every mirror of conda-forge has those for aarch64, so a cross build takes apt's static ones,
# which are bound to no version of glibc. Each names the package that has its licence.
OTHERS_FROM_APT = {
    "libelf-dev": "libelf1",
    "libjansson-dev": "libjansson4",
    "libssl-dev": "libssl3",
}
# For the wheel for aarch64, and the sidecar libraries of the other systems.
CROSS_COMPILERS = ("gcc_impl_linux-aarch64=14", "sysroot_linux-aarch64=2.28", "gcc_impl_win-64=14")


def subdir_of(processor: str) -> str:
    return "linux-64" if processor == "x86_64" else f"linux-{processor}"


def compiler() -> Path:
    subdir = subdir_of(platform.machine())
    own = ("gcc=14", "binutils", f"sysroot_{subdir}=2.28", "pkgconf")
    return conda("portable-compiler", *own, *CROSS_COMPILERS * (subdir == "linux-64"))


def bundle(prefix: Path, names: Iterable[str | None], directory: Path) -> None:
    """The shared libraries, without the links that a wheel cannot hold, and every licence."""
    (directory / "lib").mkdir(parents=True)
    for path in prefix.glob("conda-meta/*.json"):
        record = json.loads(path.read_text())
        licences = Path(record["extracted_package_dir"]) / "info/licenses"
        shutil.copytree(licences, directory / "licenses" / path.stem)
    for name in filter(None, names):
        shutil.copyfile(prefix / "lib" / name, directory / "lib" / name)


def add_from_apt(prefix: Path, processor: str, licences: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch, triple = Path(name), f"{processor}-linux-gnu"
        packages = [*OTHERS_FROM_APT, *OTHERS_FROM_APT.values()]
        usr = apt.unpack(apt.private_apt(scratch, processor), scratch, *packages)
        for headers in (usr / "include", usr / "include" / triple):
            shutil.copytree(headers, prefix / "include", dirs_exist_ok=True)
        for path in usr.glob(f"lib/{triple}/*.a"):
            shutil.copy(path, prefix / "lib")
        for path in usr.glob(f"lib/{triple}/pkgconfig/*.pc"):
            text = path.read_text().replace(f"/{triple}", "").replace("=/usr", f"={prefix}")
            (prefix / "lib/pkgconfig" / path.name).write_text(text)
        for package in OTHERS_FROM_APT.values():
            (archive,) = scratch.glob(f"{package}_*.deb")
            (licences / archive.stem).mkdir()
            shutil.copy(usr / "share/doc" / package / "copyright", licences / archive.stem)


def libraries(processor: str) -> Path:
    is_own = processor == platform.machine()
    packages = {**COMPRESSORS, **OTHERS} if is_own else COMPRESSORS
    name = f"wheel-libraries-{processor}"
    prefix = conda(name, "--no-deps", "--platform", subdir_of(processor), *packages)

    def prepare(directory: Path) -> None:
        for path in prefix.glob("lib/libcrypto.so*"):
            path.unlink()
        bundle(prefix, packages.values(), directory)
        if not is_own:
            add_from_apt(prefix, processor, directory / "licenses")

    once(f"conda/{name}/bundle", "the libraries that the wheel holds", prepare)
    return prefix


def main(processor: str) -> None:
    print(compiler(), libraries(processor), zydis.source(), squashfs.library(processor), sep="\n")


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except subprocess.CalledProcessError as failure:
        sys.exit(f"setup: {failure}\n{failure.stderr or ''}")
