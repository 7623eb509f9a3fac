"""Tiny packages, whose libraries say which fatbin they register."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from devkit import fatbins
from support import wheels
from support.builds import FILLER
from support.tools import TESTDATA, cuda

GPUS = ("sm_90", "sm_120")
LIBRARIES = {
    "alpha": "alpha/libalpha.so",
    "beta": "beta/libbeta.so",
    "nvjpeg": "nvidia/nvjpeg/lib/libnvjpeg.so.12",
}
# The names have one length, so that the libraries differ in nothing but their content.
KERNELS = {
    "alpha==1.0": "kernel_a1",
    "alpha==1.1": "kernel_a1",
    "alpha==2.0": "kernel_a2",
    "alpha==3.0": "kernel_a3",
    "beta==1.0": "kernel_b1",
    "beta==2.0": "kernel_b2",
    "nvjpeg==1.0": "kernel_n1",
    "nvjpeg==2.0": "kernel_n2",
}
NVIDIAS = {"kernel_n1", "kernel_n2", "cudnn"}
WITHOUT_PTX = {"kernel_a3"}
# Enough machine code for prune to find it worth dropping.
OLD_GPUS = (60, 70, 80)
PTX = "//\n\n.version 7.0\n.target sm_52\n.address_size 64\n.visible .entry {}()\n{{\nret;\n}}\n"
REGISTERS = """#include "spy.h"
extern const struct wrapper wrapper;
void run(void) { __cudaRegisterFatBinary(&wrapper); }
"""


@dataclass(frozen=True)
class Release:
    name: str
    kernel: str
    library: Path
    wheel: Path

    @property
    def is_nvidias(self):
        return LIBRARIES[self.name].startswith("nvidia/")


@dataclass(frozen=True)
class Code:
    """What a registered fatbin holds."""

    kernels: frozenset
    gpus: frozenset
    has_ptx: bool

    @classmethod
    def read(cls, container):
        entries = fatbins.entries(container)
        names = {name for e in entries for name in re.findall(rb"kernel_[a-z]\d", e.payload)}
        cubins = {f"sm_{entry.arch}" for entry in entries if entry.kind == fatbins.CUBIN}
        has_ptx = any(entry.kind == fatbins.PTX for entry in entries)
        return cls(frozenset(map(bytes.decode, names)), frozenset(cubins & set(GPUS)), has_ptx)

    def verdict(self, gpu):
        if gpu in self.gpus:
            return "native"
        return "jit" if self.has_ptx else "cannot-run"


@cache
def fatbin(build, kernel, gpus=OLD_GPUS, with_ptx=True):
    source = build.write("module.ptx", PTX.format(kernel) + FILLER * (kernel in NVIDIAS))
    images = [f"--image3=kind=ptx,sm=52,file={source}"] if with_ptx else []
    for gpu in gpus:
        cubin = build.path("module.cubin")
        cuda("ptxas", f"-arch=sm_{gpu}", source, "-o", cubin)
        images.append(f"--image3=kind=elf,sm={gpu},file={cubin}")
    output = build.path("module.fatbin")
    cuda("fatbinary", "-64", f"--create={output}", *images)
    return output


@cache
def library(build, kernel):
    blob = fatbin(build, kernel, with_ptx=kernel not in WITHOUT_PTX)
    parts = (f'-DBLOB="{blob}"', TESTDATA / "wrapper.S", build.write("run.c", REGISTERS))
    spy = (f"-I{TESTDATA}", build.spy(), f"-Wl,-rpath,{build.spy().parent}")
    return build.make("library.so", "gcc", "-shared", "-fPIC", *parts, *spy)


@cache
def release(build, requirement):
    name, version = requirement.split("==")
    made = library(build, KERNELS[requirement])
    info = f"{name}-{version}.dist-info"
    members = {
        LIBRARIES[name]: made.read_bytes(),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n".encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
    }
    rows = [f"{path},{wheels.record_hash(data)},{len(data)}\n" for path, data in members.items()]
    members[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"]).encode()
    wheel = wheels.write(build.path(f"{name}-{version}-py3-none-any.whl"), members)
    return Release(name, KERNELS[requirement], made, wheel)


@cache
def empty_environment(build):
    """Copying this is quicker than making another."""
    return wheels.Environment(build.path("venv"))


@cache
def compile_cache(build):
    return build.path("cache")
