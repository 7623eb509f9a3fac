"""Fetches, without root, what a wheel for any Linux since glibc 2.28 is built with.

Prints the directories for cmake/portable.cmake. pip runs it with the user's Python, from 3.8 on.
"""

from __future__ import annotations

import json
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from devkit import zydis
from devkit.downloads import conda, once

# Each package, and what the wheel takes from it. libarchive is linked statically, because its
# shared library would bring XML, ICU and OpenSSL along.
LIBRARIES = {
    "bzip2": "libbz2.so.1.0",
    "elfutils": "libelf.so.1",
    "jansson": "libjansson.so.4",
    "libarchive": None,
    "libdeflate": "libdeflate.so.0",
    "libiconv": "libiconv.so.2",
    "libzlib": "libz.so.1",
    "lz4-c": "liblz4.so.1",
    "nettle": "libnettle.so.8",
    "zstd": "libzstd.so.1",
}
# Only for its SHA-256, which is linked statically. Elsewhere Nettle's serves.
OPENSSL = ["openssl=3", "libopenssl-static=3"] if platform.machine() == "x86_64" else []


def compiler() -> Path:
    subdir = "linux-64" if platform.machine() == "x86_64" else f"linux-{platform.machine()}"
    return conda("portable-compiler", "gcc=14", "binutils", f"sysroot_{subdir}=2.28", "pkgconf")


def bundle(prefix: Path, directory: Path) -> None:
    """The shared libraries, without the links that a wheel cannot hold, and every licence."""
    (directory / "lib").mkdir(parents=True)
    for path in prefix.glob("conda-meta/*.json"):
        record = json.loads(path.read_text())
        licences = Path(record["extracted_package_dir"]) / "info/licenses"
        shutil.copytree(licences, directory / "licenses" / path.stem)
    for name in filter(None, LIBRARIES.values()):
        shutil.copyfile(prefix / "lib" / name, directory / "lib" / name)


def libraries() -> Path:
    specs = [*LIBRARIES, *OPENSSL, "zlib", "libarchive=*=lgpl*", "nettle=3"]
    prefix = conda("portable-libraries", "--no-deps", *specs)

    def prepare(directory: Path) -> None:
        for pattern in ("libarchive.so*", "libcrypto.so*", "pkgconfig/libarchive.pc"):
            for path in (prefix / "lib").glob(pattern):
                path.unlink()
        (prefix / "lib/pkgconfig/libarchive.pc").write_text(
            "Name: libarchive\nDescription: Static\nVersion: 3\nLibs: -larchive -lbz2 -liconv\n"
        )
        bundle(prefix, directory)

    once("conda/portable-libraries/bundle", "the libraries that the wheel holds", prepare)
    return prefix


if __name__ == "__main__":
    try:
        print(compiler(), libraries(), zydis.source(), sep="\n")
    except subprocess.CalledProcessError as failure:
        sys.exit(f"setup: {failure}")
