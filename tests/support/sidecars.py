"""Filling sidecar stores, and running programs with them."""

import os
import re
import shutil
import subprocess
from functools import cache

import pytest

from devkit import fatbins
from support import squash
from support.builds import parse_observation
from support.tools import TESTDATA, run
from support.windows import MINGW

tomllib = pytest.importorskip("tomllib")

STORE = "fatpatch-sidecar"
LIBRARY = "fatpatch-sidecar-x86_64.so"
PRELOADED = "preload/$PLATFORM/fatpatch-sidecar-before-libasan.so"
LOADERS = [
    "cuModuleLoad",
    "cuModuleLoadData",
    "cuModuleLoadDataEx",
    "cuModuleLoadFatBinary",
    "cuLibraryLoadData",
    "cuLibraryLoadFromFile",
]
# The spy's own loader for TensorFlow's kernels does not go on to the driver's.
DIRECT = "-DONLY_THE_DRIVER"
# CU_JIT_ options.
MAX_REGISTERS, INFO_LOG_SIZE, OPTIMIZATION_LEVEL = 0, 4, 7
# Opens a library as an extension module is opened, and calls it.
CALL = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).run()"


def fill(fatpatch, *paths, arch="sm_120", status=0):
    """Gives the store."""
    store = fatpatch.directory / "store"
    fatpatch.run(arch, *paths, "--sidecar-only", "--sidecar-dir", store, status=status)
    return store


def packs(store):
    return sorted(store.glob("v2/packs/*/*/*.pack"))


def manifests(store):
    """By their roots."""
    documents = [tomllib.loads(path.read_text()) for path in store.glob("v2/roots/*.toml")]
    return {each["root"]: each for each in documents}


def packs_of(store, name):
    """Those that some root needs for a file of this name."""
    files = [file for each in manifests(store).values() for file in each.get("file", [])]
    keys = {key for file in files if file["path"].endswith(name) for key in file["keys"]}
    return [path for path in packs(store) if path.parent.name in keys]


def add_with_libraries(root, *programs):
    for program in programs:
        for path in [program, *re.findall(r"(/\S+) \(0x", run("ldd", program))]:
            (root / str(path)[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, root / str(path)[1:])


def pack(root):
    """Gives a squashfs that is a system's root."""
    (root / "etc").mkdir(exist_ok=True)
    return squash.make(root, root.with_name(f"{root.name}.sqfs"))


def fill_image(fatpatch, root, *options):
    """Gives the root of an image that has got a store."""
    image = pack(root)
    fatpatch.run("sm_120", image, "--sidecar-only", *options)
    return squash.unpack(image)


def enter(root):
    """Gives what starts a command in that root. The sanitizers need /proc."""
    (root / "proc").mkdir(exist_ok=True)
    user = ["--map-root-user"] * (os.geteuid() != 0)
    return ["unshare", *user, "--fork", "--pid", "--mount-proc", f"--root={root}"]


def attempt(*command, **variables):
    return subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=60, check=False
    )


def start(*command, **variables):
    result = attempt(*command, **variables)
    assert result.returncode == 0, result.stderr
    return result


def observe(store, *command, **variables):
    """What reaches CUDA in a program that has the store's library. That must say nothing."""
    result = start(*command, LD_PRELOAD=str(store / LIBRARY), **variables)
    assert result.stderr == ""
    return parse_observation(result.stdout)


def cubins(digits):
    return [e.arch for e in fatbins.entries(bytes.fromhex(digits)) if e.kind == fatbins.CUBIN]


@cache
def driver(build, compiler="gcc"):
    shared = ("-shared", "-fPIC", "-Wl,-Bsymbolic,-soname,libdriver.so")
    return build.make("libdriver.so", compiler, *shared, TESTDATA / "driver.c")


@cache
def ways(build, *options, compiler="gcc"):
    """testdata/ways.c, with the stand-in for the driver beside it."""
    library = driver(build, compiler)
    parts = (TESTDATA / "ways.c", library, f"-Wl,-rpath,{library.parent}", "-ldl")
    return build.make("ways", compiler, "-O2", "-D_GNU_SOURCE", *options, *parts)


@cache
def windows_ways(build):
    driver = build.make("driver.dll", MINGW, "-shared", TESTDATA / "driver.c")
    program = build.make("ways.exe", MINGW, "-O2", TESTDATA / "ways.c", driver)
    return program.rename(driver.with_name(program.name))


def wrapping(build, fatbin):
    """A library that registers this fatbin, and loads it bare too."""
    parts = (TESTDATA / name for name in ("loads.c", "wrapper.S", "blobs.S"))
    defines = (DIRECT, "-DOWN_WRAPPER", f'-DBLOB="{fatbin}"')
    spy = (build.spy(), f"-Wl,-rpath,{build.spy().parent}")
    return build.make("libfixture.so", "gcc", "-O2", "-shared", "-fPIC", *defines, *parts, *spy)
