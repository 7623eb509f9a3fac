"""Times each command through the program, Python and the C API, beside other tools."""

import importlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path

from devkit import bare, corpus, downloads, stacks, synthetic
from devkit.measure import Command

ROOT = Path(__file__).resolve().parents[3]
TARGET = "sm_120"
ROUNDS = 3


@dataclass
class Case:
    name: str
    verb: str
    paths: list[str | Path]
    baseline: str
    script: str
    gpus: str = ""
    options: dict[str, str | Path] = field(default_factory=dict)
    setting_up: str = ":"

    @property
    def takes_gpus_first(self) -> bool:
        return self.verb in ("add-arch", "check", "pack")

    @property
    def keywords(self) -> dict[str, str | Path]:
        is_option = self.gpus and not self.takes_gpus_first
        return self.options | ({"arch": self.gpus} if is_option else {})


class Interfaces:
    def __init__(self, program: Path, work: Path, cache: Path) -> None:
        self.program, self.kept, self.work = program, work, work / "run"
        self.compiling: dict[str, str | Path] = {
            "cache_dir": cache,
            "ptxas": corpus.newest_cuda() / "ptxas",
        }
        self.caller = work / "call_api"
        libraries = program.parent.with_name("lib")
        options = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lfatbin", f"-o{self.caller}"]
        subprocess.run(["gcc", "-O2", str(ROOT / "testdata/call_api.c"), *options], check=True)
        os.environ["PATH"] = f"{program.parent}:{os.environ['PATH']}"
        sys.path.append(str(ROOT / "python"))
        self.package = importlib.import_module("fatpatch")
        warnings.simplefilter("ignore")

    def run(self, command: Command) -> None:
        quiet = subprocess.DEVNULL
        status = subprocess.call(command, cwd=self.work, stdout=quiet, stderr=quiet)
        if status not in (0, 1):
            raise subprocess.CalledProcessError(status, command)

    def by_program(self, case: Case) -> None:
        options = [f"--{name.replace('_', '-')}={value}" for name, value in case.keywords.items()]
        gpus = [case.gpus] * case.takes_gpus_first
        self.run([self.program, case.verb, *gpus, *case.paths, *options])

    def by_python(self, case: Case) -> None:
        function = getattr(self.package, case.verb.replace("-", "_"))
        gpus = [case.gpus] * case.takes_gpus_first
        arguments: list[object] = [*case.paths] if case.verb == "cache" else [*gpus, case.paths]
        with chdir(self.work):
            if function(*arguments, **case.keywords).status > 1:
                raise RuntimeError(f"{case.name} failed in Python")

    def by_library(self, case: Case) -> None:
        options = [case.options.get(name, "") for name in ("output", "cache_dir", "ptxas")]
        self.run([self.caller, case.verb, case.gpus, *options, *case.paths])

    def by_baseline(self, case: Case) -> None:
        subprocess.run(
            case.script, shell=True, cwd=self.work, stdout=subprocess.DEVNULL, check=True
        )

    def seconds(self, way: Callable[[Case], None], case: Case) -> float:
        shutil.rmtree(self.work)
        self.work.mkdir()
        subprocess.run(case.setting_up, shell=True, cwd=self.work, check=True)
        os.sync()
        start = time.monotonic()
        way(case)
        return time.monotonic() - start

    def print_row(self, case: Case) -> None:
        ways = (self.by_program, self.by_python, self.by_library, self.by_baseline)
        self.seconds(self.by_program, case)
        rounds = [[self.seconds(way, case) for way in ways] for _ in range(ROUNDS)]
        *ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        cells = [f"{seconds:.3f} s, {seconds / theirs:.2f}" for seconds in ours]
        print("|", " | ".join([case.name, *cells, case.baseline, f"{theirs:.3f} s |"]), flush=True)

    def on_library(self, library: Path) -> Iterator[Case]:
        size, dump = f"{library.stat().st_size / 1e6:,.0f} MB", corpus.cuda12() / "cuobjdump"
        listing = ("`cuobjdump -lelf`", f"{dump} -lelf {library}")
        copying = ("`dd conv=fsync`", f"dd if={library} of=copy bs=16M conv=fsync status=none")
        unpacking = ("`cuobjdump -xelf all -xptx all`", f"{dump} -xelf all -xptx all {library}")
        output: dict[str, str | Path] = {"output": "out"}
        yield Case(f"`list`, {size}", "list", [library], *listing)
        yield Case(f"`check`, {size}", "check", [library], *listing, TARGET)
        yield Case(f"`verify`, {size}", "verify", [library], *unpacking)
        yield Case(f"`extract`, {size}", "extract", [library], *unpacking, options=output)
        yield Case(f"`prune`, {size}", "prune", [library], *copying, "sm_80", output)

    def on_patch(self, library: Path) -> Iterator[Case]:
        size, patched = f"{library.stat().st_size / 1e6:,.0f} MB", self.kept / "patched"
        copying = ("`dd conv=fsync`", f"dd if={library} of=copy bs=16M conv=fsync status=none")
        name, options = f"Warm `add-arch`, {size}", self.compiling | {"output": "out"}
        yield Case(name, "add-arch", [library], *copying, TARGET, options)
        options = options | {"output": patched}
        self.by_program(Case(name, "add-arch", [library], *copying, TARGET, options))
        yield Case(f"`restore`, {size}", "restore", [patched], *copying, options={"output": "out"})
        patched.unlink()

    def on_environment(self, prefix: Path) -> Iterator[Case]:
        count = f"{sum(1 for _ in prefix.rglob('*')):,} files"
        reading = f"find {prefix} -type f -name '*.so*' -exec cat {{}} +"
        yield Case(
            f"`doctor`, {count}", "doctor", [prefix], "`cat` of its libraries", reading, TARGET
        )

    def on_cache(self, count: int) -> Iterator[Case]:
        cache, archive = self.kept / f"cache{count}", self.kept / f"archive{count}"
        synthetic.cache(cache, count)
        own: dict[str, str | Path] = {"cache_dir": cache}
        fresh: dict[str, str | Path] = {"cache_dir": "cache"}
        name = f"{count:,} entries"
        self.by_program(Case("", "cache", ["export", archive], "", "", options=own))
        subprocess.run(["tar", "-cf", f"{archive}.tar", "-C", cache, "."], check=True)
        yield Case(f"`cache info`, {name}", "cache", ["info"], "`du`", f"du {cache}", options=own)
        packing = ("`tar -c` and `sync`", f"tar -cf out {cache} 2>&1 && sync out")
        yield Case(f"`cache export`, {name}", "cache", ["export", "out"], *packing, options=own)
        unpacking = ("`tar -x`", f"tar -xf {archive}.tar")
        yield Case(f"`cache import`, {name}", "cache", ["import", archive], *unpacking, "", fresh)
        removing, copying = ("`rm -r`", "rm -r cache"), f"cp -r {cache} cache"
        yield Case(f"`cache clean`, {name}", "cache", ["clean"], *removing, "", fresh, copying)

    def on_ptx(self, job: bare.Job) -> Iterator[Case]:
        tools, size = corpus.newest_cuda(), f"{job.ptx.stat().st_size / 1e3:,.0f} kB of PTX"
        script = f"{tools}/ptxas -w -arch {TARGET} {job.ptx} -o cubin && {tools}/fatbinary -64"
        script += " --create=out --image3=kind=elf,sm=120,file=cubin"
        script += f" --image3=kind=ptx,sm=50,file={job.ptx}"
        options = self.compiling | {"cache_dir": "cache", "output": "out"}
        baseline = "ptxas and `fatbinary`"
        yield Case(f"Cold `pack`, {size}", "pack", [job.ptx], baseline, script, TARGET, options)

    def cases(self) -> Iterator[Case]:
        small = corpus.torchvision_from_conda()
        wheel = downloads.wheel("xgboost==1.6.2", stacks.LINUX_PLATFORMS, "3.10")
        for library in (small, next(downloads.unpacked(wheel, "libxgboost.so").rglob("*.so"))):
            yield from self.on_library(library)
        for library in (small, corpus.tensorflow_environment() / corpus.TENSORFLOW_LIBRARY):
            yield from self.on_patch(library)
        for prefix in (corpus.xgboost_environment(), corpus.old_tensorflow_environment()):
            yield from self.on_environment(prefix)
        jobs = bare.extract_jobs([small], self.kept / "ptx")
        for job in (jobs[-2], jobs[0]):
            yield from self.on_ptx(job)
        # On a disk that discards what is freed, clearing up after each round would take minutes.
        with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
            self.kept, self.work = Path(memory), Path(memory, "run")
            self.work.mkdir()
            for count in (100, 20_000):
                yield from self.on_cache(count)

    def print_table(self) -> None:
        print("\n| Work | Program | Python | C API | Baseline | Its time |\n" + "|---" * 6 + "|")
        for case in self.cases():
            self.print_row(case)
