"""Libraries with relocatable device code, built by nvcc."""

from functools import cache

from devkit import corpus
from support import windows
from support.tools import TESTDATA

OLD = "-gencode=arch=compute_60,code=[sm_60,compute_60]"
ONLY_PTX = "-gencode=arch=compute_60,code=compute_60"


def nvcc(build, name, *options):
    return build.make(name, corpus.cuda12() / "nvcc", "-Xcompiler=-fPIC", *options)


@cache
def member(build, kernel, *options):
    return nvcc(build, "member.o", "-dc", f"-DKERNEL={kernel}", TESTDATA / "linked.cu", *options)


@cache
def objects(build, kernel, code=OLD, *options):
    """The two members, and the object of their link."""
    members = (member(build, kernel, code, *options), member(build, kernel, code, "-DCALLEE"))
    # nvcc makes all of cudadevrt a member of a link that is only PTX, and two such links clash.
    runtime = ["--cudadevrt=none"] * (code == ONLY_PTX)
    return *members, nvcc(build, "link.o", "-dlink", code, *runtime, *members)


def library(build, *parts):
    return build.link("liblinks.so", "-shared", "-fPIC", "loads.c", *parts)


@cache
def simple(build):
    return library(build, *objects(build, "first"))


@cache
def build_dll(build_windows):
    build = build_windows.build
    defines = []
    for name, more in (("KERNEL", ()), ("CALLEE", ("-DCALLEE",))):
        source = ("-fatbin", "-rdc=true", ONLY_PTX, TESTDATA / "linked.cu", *more)
        fatbin = windows.as_built_on_windows(nvcc(build, "member.fatbin", *source).read_bytes())
        defines.append(f'-D{name}="{build.write("member.fatbin", fatbin)}"')
    sources = [TESTDATA / name for name in ("loads.c", "blobs.S", "link.S")]
    options = (
        "-shared",
        "-s",
        "-O2",
        "-mcmodel=small",
        "-DOWN_WRAPPER",
        *build_windows.defines,
        *defines,
    )
    base = f"-Wl,--image-base={windows.PREFERRED_BASE:#x}"
    return build.make("links.dll", windows.MINGW, *options, base, *sources, build_windows.spy)


def dll(fatpatch, build_windows):
    if isinstance(fatpatch, windows.Executable):
        fatpatch.use_linker()
    return build_dll(build_windows)


def native(fatpatch, build):
    is_windows = isinstance(build, windows.NativeBuilder)
    return dll(fatpatch, build.builder) if is_windows else simple(build)
