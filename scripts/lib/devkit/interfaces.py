"""Times each command through the program, Python and the C API, beside other tools."""

import importlib
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from devkit import bare, channels, corpus, downloads, stacks, synthetic
from devkit.measure import Command
from devkit.wine import Wine

ROOT = Path(__file__).resolve().parents[3]
TARGET = "sm_120"
ROUNDS = 3
COMMON_PACKAGES = """
    numpy==1.26.4 scipy==1.11.4 pandas==2.1.4 scikit-learn==1.3.2 matplotlib==3.8.2 pillow==10.1.0
    pyarrow==14.0.2 requests==2.31.0 sympy==1.12 transformers==4.36.2
"""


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
        return self.verb in ("add-arch", "check", "mirror", "pack")

    @property
    def keywords(self) -> dict[str, str | Path]:
        is_option = self.gpus and not self.takes_gpus_first
        return self.options | ({"arch": self.gpus} if is_option else {})


def count_files(prefix: Path) -> str:
    return f"{sum(1 for _ in prefix.rglob('*')):,} files"


def reading(prefix: Path) -> tuple[str, str]:
    return "`cat` of its libraries", f"find {prefix} -type f -name '*.so*' -exec cat {{}} +"


def copying(library: Path) -> tuple[str, str]:
    source = shlex.quote(str(library))
    return "`dd conv=fsync`", f"dd if={source} of=copy bs=16M conv=fsync status=none"


class Interfaces:
    def __init__(self, program: Path, work: Path, cache: Path) -> None:
        self.program, self.kept, self.work = program, work, work / "run"
        self.compiling: dict[str, str | Path] = {
            "cache_dir": cache,
            "ptxas": corpus.newest_cuda() / "ptxas",
        }
        self.ways = {"Program": self.by_program, "Python": self.by_python, "C API": self.by_library}
        self.launcher: tuple[str, ...] = ()
        self.cuobjdump = str(corpus.cuda12() / "cuobjdump")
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
        consent = ["--yes"] * (case.verb == "fix")
        self.run([*self.launcher, self.program, case.verb, *gpus, *case.paths, *options, *consent])

    def by_python(self, case: Case) -> None:
        function = getattr(self.package, case.verb.replace("-", "_"))
        gpus = [case.gpus] * case.takes_gpus_first
        takes_one = case.verb in ("cache", "fix", "mirror")
        paths: list[object] = [*case.paths] if takes_one else [case.paths]
        consent = {"yes": True} if case.verb == "fix" else {}
        with chdir(self.work):
            if function(*gpus, *paths, **case.keywords, **consent).status > 1:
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
        ways = (*self.ways.values(), self.by_baseline)
        self.seconds(self.by_program, case)
        rounds = [[self.seconds(way, case) for way in ways] for _ in range(ROUNDS)]
        *ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        cells = [f"{seconds:.3f} s, {seconds / theirs:.2f}" for seconds in ours]
        print("|", " | ".join([case.name, *cells, case.baseline, f"{theirs:.3f} s |"]), flush=True)

    def copying(self, library: Path) -> tuple[str, str]:
        return copying(library)

    def on_library(self, library: Path) -> Iterator[Case]:
        size, dump = f"{library.stat().st_size / 1e6:,.0f} MB", self.cuobjdump
        listing = ("`cuobjdump -lelf`", f"{dump} -lelf {library}")
        copying = self.copying(library)
        unpacking = ("`cuobjdump -xelf all -xptx all`", f"{dump} -xelf all -xptx all {library}")
        output: dict[str, str | Path] = {"output": "out"}
        yield Case(f"`list`, {size}", "list", [library], *listing)
        yield Case(f"`check`, {size}", "check", [library], *listing, TARGET)
        yield Case(f"`verify`, {size}", "verify", [library], *unpacking)
        yield Case(f"`extract`, {size}", "extract", [library], *unpacking, options=output)
        yield Case(f"`prune`, {size}", "prune", [library], *copying, "sm_80", output)

    def on_patch(self, library: Path) -> Iterator[Case]:
        size, patched = f"{library.stat().st_size / 1e6:,.0f} MB", self.kept / "patched"
        copying = self.copying(library)
        name, options = f"Warm `add-arch`, {size}", self.compiling | {"output": "out"}
        yield Case(name, "add-arch", [library], *copying, TARGET, options)
        options = options | {"output": patched}
        self.by_program(Case(name, "add-arch", [library], *copying, TARGET, options))
        yield Case(f"`restore`, {size}", "restore", [patched], *copying, options={"output": "out"})
        patched.unlink()

    def on_environment(self, prefix: Path) -> Iterator[Case]:
        yield Case(f"`doctor`, {count_files(prefix)}", "doctor", [prefix], *reading(prefix), TARGET)

    def on_upkeep(self, prefix: Path, library: Path) -> Iterator[Case]:
        """That library is the largest that gains code. After a reinstall the store serves it."""
        count, linking = count_files(prefix), f"cp -al {prefix} env"
        (looking, look), (copying, copy) = reading(prefix), self.copying(library)
        both = (f"{looking}, and {copying}", f"{look} && {copy}")
        yield Case(f"Warm `fix`, {count}", "fix", ["env"], *both, TARGET, self.compiling, linking)
        fixed = self.kept / "fixed"
        subprocess.run(["cp", "-al", prefix, fixed], check=True)
        self.by_program(Case("", "fix", [fixed], "", "", TARGET, self.compiling))
        listing = ("`find -ls`", f"find {fixed} -ls")
        cached = {"cache_dir": self.compiling["cache_dir"]}
        yield Case(f"`status`, {count}", "status", [fixed], *listing, options=cached)
        patched = fixed / library.relative_to(prefix)
        reinstalling = f"ln -f {library} {patched}"
        name = f"`sync` after a reinstall, {count}"
        yield Case(name, "sync", [fixed], looking, look, "", self.compiling, reinstalling)
        shutil.rmtree(fixed)

    def on_wheels(self, source: Path) -> Iterator[Case]:
        sizes = [wheel.stat().st_size for wheel in source.iterdir()]
        name = f"{len(sizes):,} wheels of {sum(sizes) / 1e6:,.0f} MB"
        options = self.compiling | {"output": "public"}
        script = f"cp -r {source} public && sha256sum public/* && unzip -tq 'public/*.whl' 2>&1"
        baseline = ("`cp`, `sha256sum`, `unzip -t` and `sync`", f"{script} && sync -f public")
        yield Case(f"First `mirror`, {name}", "mirror", [source], *baseline, TARGET, options)
        public = self.kept / f"mirror-of-{source.name}"
        options = options | {"output": public}
        listing = ("`find -ls`", f"find {source} {public} -ls")
        yield Case(f"`mirror` again, {name}", "mirror", [source], *listing, TARGET, options)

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
        with self.in_memory():
            for count in (100, 20_000):
                yield from self.on_cache(count)

    @contextmanager
    def in_memory(self) -> Iterator[None]:
        """On a disk that discards what is freed, clearing up many files would take minutes."""
        with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
            self.kept, self.work = Path(memory), Path(memory, "run")
            self.work.mkdir()
            yield

    def upkeep_cases(self) -> Iterator[Case]:
        yield from self.on_upkeep(corpus.torchvision_environment(), corpus.torchvision_from_conda())
        prefix = corpus.tensorflow_environment()
        yield from self.on_upkeep(prefix, prefix / corpus.TENSORFLOW_LIBRARY)

    def mirror_cases(self) -> Iterator[Case]:
        real = self.kept / "real"
        real.mkdir()
        for requirement in COMMON_PACKAGES.split():
            shutil.copy(downloads.wheel(requirement, stacks.LINUX_PLATFORMS, "3.11"), real)
        shutil.copy(corpus.torchvision_wheel(), real)
        yield from self.on_wheels(real)
        with self.in_memory():
            many = self.kept / "many"
            channels.wheels(many, 10_000)
            yield from self.on_wheels(many)

    def print_table(self, cases: Iterable[Case]) -> None:
        columns = ["Work", *self.ways, "Baseline", "Its time"]
        print("\n|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
        for case in cases:
            self.print_row(case)


class UnderWine(Interfaces):
    """The build for Windows, beside other programs for Windows."""

    def __init__(self, program: Path, work: Path, cache: Path, wine: Wine) -> None:
        super().__init__(program, work, cache)
        os.environ.update(wine.settings)
        self.program = program.parent.with_name("windows") / "fatpatch.exe"
        self.ways = {"Program": self.by_program}
        self.launcher = wine.command
        self.cuobjdump = shlex.join([*wine.command, str(corpus.cuobjdump_for_windows())])
        self.compiling["ptxas"] = corpus.newest_cuda_for_windows() / "ptxas.exe"

    def copying(self, library: Path) -> tuple[str, str]:
        source = "Z:" + str(library).replace("/", "\\")
        command = shlex.join([*self.launcher, "cmd", "/c", "copy", source, "copy"])
        return "`copy` and `sync`", f"{command} && sync copy"

    def cases(self) -> Iterator[Case]:
        small = corpus.cupy_windows_library()
        yield from self.on_library(small)
        yield from self.on_patch(small)
        large = downloads.unpacked(corpus.xgboost_windows_wheel(), "xgboost.dll")
        yield from self.on_library(next(large.rglob("*.dll")))
