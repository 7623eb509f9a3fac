"""Builds the bundle that gpu-check takes to a machine with no network or compiler."""

from __future__ import annotations

import argparse
import lzma
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from devkit import corpus
from devkit.downloads import once

DATA = Path(__file__).resolve().parents[3] / "testdata"
SIZE_LIMIT = 60 << 20
# These must be the GPU machine's own, since they belong to its loader.
C_LIBRARY = re.compile(r"lib(c|m|dl|pthread|rt)\.so")
RECORDED_OPTIONS = {
    "debug": ["-G"],
    "lineinfo": ["-lineinfo"],
    "options": ["-Xptxas=-O1,--maxrregcount=24", "--fmad=false"],
}
TABLE_MODULES = 4


def run(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise SystemExit(f"{result.stderr}gpu-check: failed: {' '.join(map(str, command))}")
    return result.stdout


def write_archive(archive: Path, members: dict[str, Path]) -> None:
    # The window reaches from nvlink back into ptxas, with which it shares most of its code.
    filters = [
        {"id": lzma.FILTER_X86},
        {"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": 1 << 26},
    ]
    with (
        lzma.open(archive, "w", filters=filters) as stream,
        tarfile.open(fileobj=stream, mode="w", dereference=True) as tar,
    ):
        for name, path in members.items():
            tar.add(path, name)


def compiler_archives() -> list[Path]:
    """13.5 has no known fault, 13.0 is driver 580's own release, and 12.9 suits older drivers."""

    def archive(release: str, directory: Path, *tools: str) -> Path:
        def make(target: Path) -> None:
            target.mkdir()
            members = {f"compilers/{release}/{tool}": directory / tool for tool in tools}
            write_archive(target / name, members)

        name = f"ptxas-{release}.tar.xz"
        return once(f"gpu-check/{release}", f"{' and '.join(tools)} of {directory}", make) / name

    return [
        archive("13.5", corpus.newest_cuda(), "ptxas", "nvlink"),
        archive("13.0", corpus.cuda13(), "ptxas"),
        archive("12.9", corpus.cuda12(), "ptxas", "nvlink"),
    ]


def set_search_path(binary: Path) -> None:
    """LD_LIBRARY_PATH would also reach the frameworks that `fatpatch run` starts."""
    run(corpus.new_patchelf(), "--force-rpath", "--set-rpath", "$ORIGIN/lib", binary)


def copy_fatpatch(fatpatch: Path, stage: Path) -> None:
    for name in ("fatpatch", "fatpatch-gpu"):
        run("strip", fatpatch.with_name(name), "-o", stage / name)
        for library in re.findall(r"=> (/\S+)", run("ldd", stage / name)):
            if not C_LIBRARY.match(Path(library).name):
                shutil.copy(library, stage / "lib")
        set_search_path(stage / name)


class Programs:
    """Builds everything with the oldest PTX that the toolkit writes, and no machine code."""

    def __init__(self, toolkit: Path, stage: Path, objects: Path) -> None:
        self.toolkit, self.stage, self.objects = toolkit, stage, objects
        listed = run(toolkit / "nvcc", "--list-gpu-arch")
        self.arches = sorted(map(int, re.findall(r"compute_(\d+)", listed)))

    def nvcc(self, output: Path, *arguments: str | Path) -> Path:
        target = f"-gencode=arch=compute_{self.arches[0]},code=compute_{self.arches[0]}"
        options = ["-O2", "-Wno-deprecated-gpu-targets", target]
        run(self.toolkit / "nvcc", *options, *arguments, "-o", output)
        return output

    def fatbin(self, name: str, source: str, *options: str) -> Path:
        return self.nvcc(self.stage / f"{name}.fatbin", "-fatbin", DATA / source, *options)

    def embed(self, fatbin: Path, name: str) -> None:
        """Builds a program that loads the fatbin as bare modules."""
        blobs = self.objects / "blobs.o"
        run("gcc", "-c", f'-DBLOB="{fatbin}"', DATA / "blobs.S", "-o", blobs)
        self.nvcc(self.stage / name, "--cudart=none", self.objects / "bare.o", blobs, "-lcuda")

    def build_with_runtime(self) -> None:
        wrapped = DATA / "gpu/wrapped.cu"
        self.nvcc(self.stage / "wrapped", wrapped)
        self.nvcc(self.stage / "thrust", DATA / "gpu/thrust.cu")
        callee = self.nvcc(self.objects / "callee.o", "-dc", "-DCALLEE", DATA / "linked.cu")
        caller = self.nvcc(self.objects / "caller.o", "-dc", "-DLINKED", wrapped)
        self.nvcc(self.stage / "linked", "--cudadevrt=none", caller, callee)

    def build_bare(self, fatpatch: Path) -> None:
        self.nvcc(self.objects / "bare.o", "-x", "c++", "-c", DATA / "gpu/bare.cu")
        self.embed(self.fatbin("plain", "kernels.cu"), "bare")

        # As in TensorFlow 2.20, the entry's header is plain, and its text is not.
        text, fatbin = self.objects / "tied.ptx", self.objects / "tied.fatbin"
        for arch in {90, 100}.intersection(self.arches):
            target = f"-arch=compute_{arch}a"
            run(self.toolkit / "nvcc", "-ptx", target, DATA / "kernels.cu", "-o", text)
            image = f"--image3=kind=ptx,sm={arch},file={text}"
            run(self.toolkit / "fatbinary", "-64", f"--create={fatbin}", image)
            self.embed(fatbin, f"tied-to-{arch}")

        bitcode, fatbin = self.objects / "roots.bc", self.objects / "roots.fatbin"
        options = "-x cuda -nocudainc -nocudalib --cuda-path=/nonexistent --cuda-device-only"
        options += " --cuda-gpu-arch=sm_52 -O2 -emit-llvm -c"
        run("clang", *options.split(), DATA / "gpu/roots.cu", "-o", bitcode)
        gpus, ptxas = run(self.toolkit / "nvcc", "--list-gpu-code"), self.toolkit / "ptxas"
        run(fatpatch, "pack", gpus, bitcode, "-o", fatbin, "--ptxas", ptxas, "--no-cache")
        self.embed(fatbin, "packed")

    def build_on_old_runtimes(self) -> None:
        blob = f'-DBLOB="{self.stage}/plain.fatbin"'
        sources = ["-x", "c++", str(DATA / "gpu/runtime.cu"), "-x", "none", str(DATA / "wrapper.S")]
        for release in ("10.1", "11.8"):
            runtime = shutil.copy(corpus.cuda_runtime(release), self.stage / "lib")
            program = self.stage / f"cudart-{release}"
            run("g++", blob, *sources, runtime, "-Wl,-rpath,$ORIGIN/lib", "-o", program)

    def build_tables(self) -> None:
        """Uncompressed, each module spans far more than the pages that one fault brings in."""
        options = ["-c", "--no-compress", "-Xcompiler=-fPIC", str(DATA / "gpu/table.cu")]
        modules = [
            self.nvcc(self.objects / f"table{number}.o", f"-DNUMBER={number}", *options)
            for number in range(TABLE_MODULES)
        ]
        self.nvcc(self.stage / "libtables.so", "-shared", "--cudadevrt=none", *modules)

    def build(self, fatpatch: Path) -> None:
        self.build_with_runtime()
        self.build_bare(fatpatch)
        self.build_on_old_runtimes()
        self.build_tables()
        self.fatbin("negation", "gpu/negation.cu")
        for name, options in RECORDED_OPTIONS.items():
            self.fatbin(name, "kernels.cu", *options)


def prepare(bundle: Path, fatpatch: Path, toolkit: Path) -> None:
    shutil.rmtree(bundle, ignore_errors=True)
    bundle.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as directory:
        stage = Path(directory, "programs")
        (stage / "lib").mkdir(parents=True)
        copy_fatpatch(fatpatch, stage)
        Programs(toolkit, stage, Path(directory)).build(fatpatch)
        # A current PyTorch or CuPy leaves nothing to the JIT of a current GPU, and this does.
        shutil.copy(corpus.lightgbm_library(), stage)
        shutil.copy(run("gcc", "-print-file-name=libgomp.so.1").strip(), stage)
        write_archive(bundle / "programs.tar.xz", {"programs": stage})
    for archive in compiler_archives():
        shutil.copy(archive, bundle)
    size = sum(path.stat().st_size for path in bundle.iterdir())
    if size >= SIZE_LIMIT:
        raise SystemExit(f"gpu-check: {bundle} has {size} bytes, and may have only {SIZE_LIMIT}")
    (bundle / "ready").touch()
    print(f"gpu-check: {bundle} is ready, with {size / (1 << 20):.1f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("fatpatch", type=Path)
    parser.add_argument("toolkit", type=Path, nargs="?", help="nvcc's directory (default: 12.9)")
    arguments = parser.parse_args()
    prepare(arguments.bundle, arguments.fatpatch, arguments.toolkit or corpus.cuda12())
