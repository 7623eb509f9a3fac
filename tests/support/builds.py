"""Builds fixtures from testdata/, each once."""

import itertools
from functools import cache

from devkit import corpus, fatbins
from support.tools import TESTDATA, cuda, run

KERNELS = TESTDATA / "kernels.cu"
# Enough SASS to fill a page, so that the old section can be cut.
OLD_CODE = ("-gencode", "arch=compute_52,code=[sm_52,sm_60,sm_70,compute_52]")
# With this much PTX, one of NVIDIA's libraries counts as slow to start.
FILLER = "".join(f'.file {i + 1} "{"x" * 1000}"\n' for i in range(66))


class Builder:
    def __init__(self, directory):
        self.directory = directory
        self.numbers = itertools.count()

    def path(self, name):
        directory = self.directory / str(next(self.numbers))
        directory.mkdir()
        return directory / name

    def make(self, name, *command):
        output = self.path(name)
        run(*command, "-o", output)
        return output

    def write(self, name, content):
        output = self.path(name)
        output.write_bytes(content.encode() if isinstance(content, str) else content)
        return output

    @cache
    def nvcc(self, name, *options):
        return self.make(name, corpus.cuda12() / "nvcc", KERNELS, *options)

    def fatbin(self, *options):
        return self.nvcc("kernels.fatbin", "-fatbin", *(options or OLD_CODE))

    def ptx(self):
        """For sm_52, in a version that every ptxas takes."""
        text = self.nvcc("kernels.ptx", "-ptx", "-arch=compute_52").read_text()
        return text.replace(".version 8.8", ".version 7.0")

    def pack(self, text=None, arch="52", *options):
        """A fatbin that holds only this PTX."""
        source = self.write("module.ptx", text or self.ptx())
        output = self.path("module.fatbin")
        image = f"--image3=kind=ptx,sm={arch},file={source}"
        cuda("fatbinary", "-64", f"--create={output}", *options, image)
        return output

    def modules(self, count):
        """A file of distinct modules. Each is longer than the last."""
        texts = (self.ptx().replace("scale", "scale" + "x" * i) for i in range(count))
        return self.write("modules.fatbin", b"".join(self.pack(t).read_bytes() for t in texts))

    @cache
    def wrapped_objects(self, compiler):
        if compiler == "nvcc":
            return tuple(
                self.nvcc("kernels.o", "-c", "-Xcompiler=-fPIC", f"-DKERNEL={name}", *OLD_CODE)
                for name in ("first", "second")
            )
        # clang knows neither this toolkit nor its headers, so it is given the fatbin.
        common = ("clang", "-x", "cuda", "-nocudainc", "-nocudalib", "--cuda-path=/nonexistent")
        objects = []
        for name in ("first", "second"):
            source = (*common, "-O2", f"-DKERNEL={name}", "--cuda-gpu-arch=sm_52", KERNELS)
            ptx = self.make("kernels.ptx", *source, "--cuda-device-only", "-S")
            embed = ("-Xclang", "-fcuda-include-gpubinary", "-Xclang", self.pack(ptx.read_text()))
            objects.append(
                self.make("kernels.o", *source, "--cuda-host-only", "-fPIC", "-c", *embed)
            )
        return tuple(objects)

    @cache
    def spy(self):
        options = ("-shared", "-fPIC", "-Wl,-soname,libspy.so")
        return self.make("libspy.so", "gcc", *options, TESTDATA / "spy.c")

    @cache
    def link(self, name, *options, compiler="gcc"):
        """Links blobs.S and the spy in. Names of files in testdata/ may stand among the options."""
        parts = [TESTDATA / part if str(part).endswith((".c", ".S")) else part for part in options]
        spy = [TESTDATA / "spy.c"] if any("-static" in str(o) for o in options) else [self.spy()]
        defines = (f'-DBLOB="{self.fatbin()}"', f"-DBLOB_SIZE={self.fatbin().stat().st_size}")
        rpath = [] if "-static-pie" in options else [f"-Wl,-rpath,{self.spy().parent}"]
        return self.make(
            name, compiler, "-O2", *defines, *parts, TESTDATA / "blobs.S", *spy, *rpath
        )

    def library(self, *options, cuda_compiler="nvcc", compiler="gcc"):
        """Two wrapped modules and two bare ones."""
        objects = self.wrapped_objects(cuda_compiler)
        parts = ("-shared", "-fPIC", "loads.c", *objects, *options)
        return self.link("libfixture.so", *parts, compiler=compiler)

    @cache
    def slow_library(self, *options):
        blob = self.pack(self.ptx() + FILLER)
        defines = (f'-DBLOB="{blob}"', f"-DBLOB_SIZE={blob.stat().st_size}")
        return self.library("-UBLOB", "-UBLOB_SIZE", *defines, *options)

    def executable(self, *options):
        return self.link("fixture", "main.c", "loads.c", *self.wrapped_objects("nvcc"), *options)

    @cache
    def program_of_32_bits(self):
        source = self.write("stub.c", "void _start(void) {}")
        return self.make("stub", "gcc", "-m32", "-nostdlib", "-static", source)

    @cache
    def caller(self):
        return self.make("call", "gcc", TESTDATA / "call.c", "-ldl")

    def observe(self, path):
        """What the fixture's code hands to CUDA once the real loader has opened it."""
        variables = {"LD_LIBRARY_PATH": str(self.spy().parent)}
        command = (self.caller(), path) if ".so" in path.name else (path,)
        return parse_observation(run(*command, env=variables, timeout=60))


def parse_observation(output):
    return [tuple(line.split(" ", 1)) for line in output.splitlines()]


def assert_gained(before, after, *arches, kinds=("wrapped", "bare")):
    """Each container kept its entries and gained these cubins, and nothing else differs."""
    assert [kind for kind, _ in after] == [kind for kind, _ in before]
    assert set(kinds) <= {kind for kind, _ in before}
    for (kind, old_text), (_, new_text) in zip(before, after, strict=True):
        if kind not in kinds:
            assert new_text == old_text
            continue
        old, new = (fatbins.entries(bytes.fromhex(text)) for text in (old_text, new_text))
        added = new[len(old) :]
        assert new[: len(old)] == old
        assert [(entry.kind, entry.arch) for entry in added] == [(fatbins.CUBIN, a) for a in arches]
        assert all(entry.payload.startswith(b"\x7fELF") for entry in added)


MISLEADING = [
    "end_of_table",
    "base_of_array",
    "base_of_struct",
    "section_anchor",
    "length_in_variable",
    "length_from_getter",
    "inlined_copy",
    "pointer_in_data",
    "unknown_loader",
    "copies_wrapped_container",
    "reads_inside_wrapped_container",
    "indexes_wrapped_container_from_one",
]


RTX_5090 = """int cuInit(unsigned flags) { return 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device, int index) { return *device = 0; }
int cuDeviceGetAttribute(int *out, int which, int device) { return *out = 12 * (which == 75), 0; }
"""
