"""Measures fatpatch on real inputs, each figure beside its baseline in the same run."""

import argparse
import functools
import json
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

from devkit import bare, channels, corpus, downloads, simulation, sites, stacks, synthetic
from devkit.interfaces import ROOT, Case, Interfaces, UnderWine, copying
from devkit.measure import (
    Command,
    Measurement,
    measure,
    measure_with_progress,
    print_heading,
    print_row,
)
from devkit.wine import Wine

TARGET = "sm_120"
REPEATS = 9
COLD_REPEATS = 3
# The slow tests fill it too.
KEPT_CACHE = downloads.ROOT / "compile-cache"


def tensorflow() -> Path:
    return corpus.tensorflow_environment() / corpus.TENSORFLOW_LIBRARY


def by_processor(measurement: Measurement) -> Measurement:
    return Measurement(measurement.processor_seconds, measurement.heap)


class Bench:
    def __init__(self, program: Path, work: Path, cold_rounds: int) -> None:
        self.built, self.cold_rounds = program, cold_rounds
        # A copy, so that a rebuild during the run changes nothing.
        self.program = shutil.copy(program, work)
        shutil.copy(program.with_name("fatpatch-nvjitlink"), work)
        self.work = work / "run"
        self.work.mkdir()
        self.remarks: list[str] = []

    def clear(self) -> None:
        shutil.rmtree(self.work)
        self.work.mkdir()

    def run(self, command: Command, scratch_too: bool = False, pause: int = 0) -> Measurement:
        """In a directory that holds nothing of the last command's."""
        self.clear()
        time.sleep(pause)
        return measure(command, self.work, scratch_too)

    def patch(
        self, path: Path, *options: str, cache: Path = KEPT_CACHE, arch: str = TARGET
    ) -> Command:
        ptxas = corpus.newest_cuda() / "ptxas"
        common = ["-o", "out/", f"--ptxas={ptxas}", f"--cache-dir={cache}", "-q"]
        return [self.program, "add-arch", arch, path, *common, *options]

    def compare(
        self,
        work: str,
        ours: Command,
        baseline: str,
        theirs: Command,
        repeats: int = REPEATS,
        pause: int = 0,
    ) -> None:
        self.run(ours)
        run = functools.partial(self.run, pause=pause)
        print_row(work, baseline, [(run(ours), run(theirs)) for _ in range(repeats)])

    def remark_on_result(self) -> None:
        result = json.loads((self.work / "log").read_text())["inputs"][0]["files"][0]
        totals, growth = result["totals"][0], result["size_after"] / result["size_before"] - 1
        served = f"{totals['served']:,} of {totals['modules']:,} modules served"
        self.remarks.append(f"{Path(result['path']).name}: {served}; growth {growth:.2%}")

    def cold(self, name: str, *libraries: Path) -> None:
        cache, ptx = self.work.with_name("cache"), self.work.with_name("ptx")
        jobs = bare.extract_jobs(list(libraries), ptx)
        pairs = []
        for _ in range(self.cold_rounds):
            self.clear()
            command = self.patch(libraries[0], *map(str, libraries[1:]), "--json", cache=cache)
            ours, errors = measure_with_progress(command, self.work)
            pairs.append((ours, bare.compile_all(jobs, TARGET)))
            if errors:
                off = f"{min(errors):+.0%} to {max(errors):+.0%}"
                self.remarks.append(f"{name}: the estimate of the time left was off by {off}")
            shutil.copytree(cache / "v1", KEPT_CACHE / "v1", dirs_exist_ok=True)
            shutil.rmtree(cache)
        print_row(f"Cold, {name}", f"{len(jobs):,} bare ptxas jobs", pairs)
        self.remark_on_result()
        outputs = (self.work / "out").iterdir()
        options = ["--kind=cubin", f"--arch={TARGET}", "-o", "cubins"]
        measure([self.program, "extract", *outputs, *options], self.work)
        equal, same = bare.count_same(jobs, self.work / "cubins")
        self.remarks.append(
            f"{name}: {same:,} of {len(jobs):,} cubins have plain ptxas's code, constants, "
            f"attributes and names, and {equal:,} its very bytes"
        )
        shutil.rmtree(ptx)

    def cold_builds(self, requirement: str, platform: str, ending: str, first: int) -> None:
        """The library of one release's wheels, for four Pythons from 3.`first` on."""
        libraries = []
        for minor in range(first, first + 4):
            libraries.append(self.work.with_name(f"for-python-3.{minor}.so"))
            with zipfile.ZipFile(
                downloads.wheel(requirement, platform, f"3.{minor}", True)
            ) as wheel:
                (name,) = (each for each in wheel.namelist() if each.endswith(ending))
                libraries[-1].write_bytes(wheel.read(name))
        self.cold(f"{requirement} for four Pythons", *libraries)
        for library in libraries:
            library.unlink()

    def cold_mixed(self) -> None:
        """TensorFlow's modules by the size of their PTX: the largest, and every 71st after it."""
        sizes = [len(bare.last_ptx(each).payload) for each in bare.containers(tensorflow())]
        chosen = sorted(range(len(sizes)), key=lambda place: -sizes[place])[::71]
        library = self.work.with_name("mixed.fatbin")
        all_modules = enumerate(bare.containers(tensorflow()))
        library.write_bytes(b"".join(each for place, each in all_modules if place in chosen))
        self.cold(f"{len(chosen)} of TensorFlow's modules", library)

    def warm(
        self, name: str, library: Path, *options: str, repeats: int = REPEATS, pause: int = 0
    ) -> None:
        baseline, script = copying(library)
        ours = self.patch(library, *options)
        self.compare(f"Warm, {name}", ours, baseline, shlex.split(script), repeats, pause)

    def warm_after_a_pause(self) -> None:
        """A virtual machine may give freed memory back to its host within seconds, and is then
        slow to get it again. Without a pause, only the command that writes at once is spared."""
        self.warm("TensorFlow 2.14, after a pause", tensorflow(), repeats=5, pause=3)

    def reading(self) -> None:
        library, cuobjdump = tensorflow(), corpus.cuda12() / "cuobjdump"
        for name, ours, theirs in [
            ("list", [], "-lelf"),
            ("check", [TARGET, "--fail-on=never"], "-lelf"),
            ("extract", ["--kind=ptx", "-o", "out"], "-xptx all"),
        ]:
            commands: list[Command] = [
                [self.program, name, *ours, library],
                [cuobjdump, *theirs.split(), library],
            ]
            self.compare(f"`{name}`", commands[0], f"`cuobjdump {theirs}`", commands[1])

    def wheel(self) -> None:
        wheel = corpus.new_tensorflow_wheel()
        self.run(self.patch(wheel))
        ours = self.run(self.patch(wheel))
        patched = next((self.work / "out").iterdir()).rename(self.work.with_name(wheel.name))
        size = patched.stat().st_size
        # The patched wheel, so that packing it again also gives the size at zlib's default level.
        tool = [sys.executable, "-m", "wheel"]
        seconds = self.run([*tool, "unpack", patched, "-d", "tree"]).seconds
        seconds += measure([*tool, "pack", *(self.work / "tree").iterdir()], self.work).seconds
        print_row(
            "Warm, TensorFlow 2.20 wheel",
            "`wheel unpack` and `wheel pack`",
            [(ours, Measurement(seconds))],
        )
        excess = size / next(self.work.glob("*.whl")).stat().st_size - 1
        self.remarks.append(f"The wheel is {excess:.1%} larger than at zlib's default level")
        patched.unlink()

    def environment(self) -> None:
        def is_binary(path: Path) -> bool:
            with path.open("rb") as file:
                return file.read(4) == b"\x7fELF"

        prefix = corpus.tensorflow_environment()
        files = [path for path in prefix.rglob("*") if path.is_file() and not path.is_symlink()]
        binaries = list(filter(is_binary, files))
        read: Command = ["sh", "-c", 'cat "$@" >/dev/null', "sh", *binaries]
        size = sum(path.stat().st_size for path in binaries) / 1e9
        ours = self.patch(prefix, "--fail-on=never", arch="sm_80")
        baseline = f"`cat` of {size:.1f} GB"
        self.compare(f"Nothing to do, {len(files):,} files", ours, baseline, read)
        self.compare("The same with `--json`", [*ours, "--json"], baseline, read)

    def status(self) -> None:
        prefix = self.work.with_name("torch")
        subprocess.run(["cp", "-al", stacks.stack(*stacks.TORCH), prefix], check=True)
        cache = f"--cache-dir={KEPT_CACHE}"
        self.run([self.program, "add-arch", "sm_90", prefix, cache, "--fail-on=never", "-q"])
        ours: Command = [self.program, "status", prefix, cache]
        self.compare("`status`, PyTorch 2.8", ours, "`find -ls`", ["find", prefix, "-ls"])
        shutil.rmtree(prefix)

    def image(self) -> None:
        """The baseline repacks with the patched library, but is not charged for making it."""
        image, library = corpus.tensorflow_image(), self.work.with_name("patched.so")
        self.run(self.patch(tensorflow()))
        next((self.work / "out").iterdir()).rename(library)
        self.run(self.patch(image, "--fail-on=never"))
        ours = self.run(self.patch(image, "--fail-on=never"), scratch_too=True)
        self.run(["cp", "-a", image, "image"])
        steps = [measure(["umoci", "unpack", "--rootless", "--image=image:v1", "tree"], self.work)]
        library.replace(self.work / "tree/rootfs/opt/env" / corpus.TENSORFLOW_LIBRARY)
        steps.append(measure(["umoci", "repack", "--image=image:v2", "tree"], self.work))
        theirs = Measurement(sum(step.seconds for step in steps))
        print_row("Warm, an image of TensorFlow", "`umoci unpack`, `repack`", [(ours, theirs)])
        self.remarks.append(f"The image took {ours.scratch / 1e6:,.0f} MB of scratch space")

    def sidecar(self) -> None:
        """All modules of TensorFlow's own library are in the store."""
        prefix = self.work.with_name("environment")
        subprocess.run(["cp", "-al", corpus.tensorflow_environment(), prefix], check=True)
        library = prefix / corpus.TENSORFLOW_LIBRARY
        ptxas = corpus.newest_cuda() / "ptxas"
        options = ["--sidecar-only", f"--ptxas={ptxas}", f"--cache-dir={KEPT_CACHE}", "-q"]
        self.run([self.program, "add-arch", TARGET, library, *options])
        hook = next(prefix.glob("lib/python*/site-packages/fatpatch-sidecar.pth"))
        for code, repeats in (("pass", 200), ("import tensorflow", 15)):
            pairs = []
            for _ in range(repeats):
                ours = self.run([prefix / "bin/python", "-c", code])
                aside = hook.rename(hook.with_suffix(".off"))
                pairs.append((ours, self.run([prefix / "bin/python", "-c", code])))
                aside.rename(hook)
            print_row(f"`python -c '{code}'` with a store", "Without it", pairs)
            more = statistics.median(a.processor_seconds - b.processor_seconds for a, b in pairs)
            self.remarks.append(f"The store adds {more * 1000:.1f} ms of CPU time to `{code}`")
        shutil.rmtree(prefix)

    def record(self) -> None:
        """The program computes on the CPU, since there is no GPU."""
        python = corpus.old_tensorflow_environment() / "bin/python"
        work = (
            "import tensorflow as tf\nfor _ in range(%d): tf.ones((999, 999)) @ tf.ones((999, 999))"
        )
        for name, steps, repeats in (
            ("`import tensorflow`", 0, 15),
            ("It and 1000 steps", 1000, 5),
        ):
            program: Command = ["env", "TF_CPP_MIN_LOG_LEVEL=3", python, "-c", work % steps]
            ours = [self.program, "run", "-q", "--record=usage", "--", *program]
            self.compare(f"{name}, recorded", ours, "Without a record", program, repeats)

    def store(self) -> None:
        """The smaller site has a tenth of the environments, and a tenth of the modules."""
        ptxas = corpus.newest_cuda() / "ptxas"
        options = [f"--ptxas={ptxas}", f"--cache-dir={KEPT_CACHE}", "-q"]
        large, small = (sites.Site(self.work.with_name(f"site{n}"), n) for n in (200, 20))

        def filling(site: sites.Site) -> Command:
            store = ("--sidecar-only", f"--sidecar-dir={site.store}")
            return [self.program, "add-arch", TARGET, *site.environments, *store, *options]

        def checking(site: sites.Site, count: int | None = None) -> Command:
            store = f"--sidecar-dir={site.store}"
            return [self.program, "check", TARGET, *site.environments[:count], store, "-q"]

        tenth = "A tenth of the site"
        print_row("Filling a store", tenth, [(self.run(filling(large)), self.run(filling(small)))])
        self.compare("`check` of 200 environments", checking(large), tenth, checking(small), 3)
        self.compare("`check` of one", checking(large, 1), tenth, checking(small, 1))
        for verb in ("status", "sync", "list", "verify"):
            ours, theirs = ([self.program, verb, s.store, *options] for s in (large, small))
            self.compare(f"`{verb}` of the store", ours, tenth, theirs, 3)
        self.remarks += large.time_starts()
        for site in (large, small):
            shutil.rmtree(site.path)

    def scale(self) -> None:
        def commands(count: int) -> dict[str, Command]:
            path = synthetic.library(self.work.with_name(f"{count}.so"), count)
            return {"Warm": self.patch(path), "`verify`": [self.program, "verify", path]}

        for count in (14_200, 142_000):
            large, small = commands(count), commands(count // 10)
            for name, ours in large.items():
                self.compare(f"{name}, {count:,} modules", ours, "A tenth as many", small[name], 3)
        huge = synthetic.library(self.work.with_name("huge.so"), 4, padding=4 << 30)
        self.warm("4.3 GB", huge, "--fail-on=never", repeats=1)
        huge.unlink()

    def tenfold(self, work: str, count: int, command: Callable[[int], Command]) -> None:
        """By processor time, since most of the wait for many small files is the disk's."""
        small, large = command(count // 10), command(count)
        self.run(small)
        runs = [(self.run(large, True), self.run(small, True)) for _ in range(3)]
        pairs = [(by_processor(ours), by_processor(tenth)) for ours, tenth in runs]
        print_row(f"{work}, processor time", "A tenth as many", pairs)
        sizes = (
            f"{m.heap / 1e6:.0f} MB of heap and {m.scratch / 1e6:.0f} MB of scratch"
            for m in runs[0]
        )
        self.remarks.append(f"{work}: {next(sizes)}; a tenth as many take {next(sizes)}")

    def many(self) -> None:
        @functools.cache
        def made(make: Callable[[Path, int], Path], count: int) -> Path:
            return make(self.work.with_name(f"{make.__name__}{count}"), count)

        self.tenfold("8,000 wheels", 8000, lambda n: self.patch(made(synthetic.wheels, n)))
        for verb, *options in (["verify"], ["extract", "-o", "out"]):
            for noun, make in (("members", synthetic.device_link), ("modules", synthetic.library)):
                self.tenfold(
                    f"`{verb}`, 14,000 {noun}",
                    14_000,
                    functools.partial(
                        lambda a, m, n: [self.program, *a, made(m, n)], [verb, *options], make
                    ),
                )

    def mirror(self, count: int = 10_000) -> None:
        """The baseline parses with Python's json module."""
        for make in (channels.wheels, channels.conda_packages):
            source, public = (self.work.with_name(make.__name__ + end) for end in ("", "-mirror"))
            make(source, count)
            ours: Command = [self.program, "mirror", TARGET, source, "-o", public, "-q"]
            ours = [*ours, f"--ptxas={corpus.newest_cuda()}/ptxas", f"--cache-dir={KEPT_CACHE}"]
            first = self.run(ours)
            indexes = [*source.rglob("*.json"), *public.rglob("*.json")]
            pairs = []
            for _ in range(REPEATS):
                rerun, theirs = self.run(ours), self.run(["find", source, public, "-ls"])
                wall, processor = time.monotonic(), time.process_time()
                for index in indexes:
                    json.loads(index.read_bytes())
                theirs.seconds += time.monotonic() - wall
                theirs.processor_seconds += time.process_time() - processor
                pairs.append((rerun, theirs))
            work = f"Mirror again, {count:,} {make.__name__.replace('_', ' ')}"
            baseline = "`find -ls` and parsing the indexes"
            print_row(work, baseline, pairs)
            by_time = [(by_processor(a), by_processor(b)) for a, b in pairs]
            print_row("The same, processor time", baseline, by_time)
            times = f"{first.seconds:.0f} s ({first.processor_seconds:.0f} s of processor time)"
            self.remarks.append(f"{work}: the first run took {times} and {first.heap / 1e6:.0f} MB")

    def interfaces(self, cases: Callable[[Interfaces], Iterable[Case]]) -> None:
        interfaces = Interfaces(self.built, self.work.parent, KEPT_CACHE)
        interfaces.print_table(cases(interfaces))

    def windows(self) -> None:
        subprocess.run([ROOT / "scripts/build-windows"], check=True, stdout=subprocess.DEVNULL)
        with Wine() as wine:
            interfaces = UnderWine(self.built, self.work.parent, KEPT_CACHE, wine)
            interfaces.print_table(interfaces.cases())

    def libtorch(self) -> None:
        """The profile is kept, since it takes as long as a cold patch."""
        kept = downloads.ROOT / "libtorch-profile.json"
        if not kept.exists():
            jobs = bare.extract_jobs([corpus.libtorch_library()], self.work / "ptx")
            with bare.on_all_cores() as pool:
                kept.write_text(
                    json.dumps(list(pool.map(lambda job: vars(job.profile(TARGET)), jobs)))
                )
        profiles = [simulation.Profile(**each) for each in json.loads(kept.read_text())]
        seconds = [profile.seconds for profile in profiles]
        self.remarks.append(
            f"libtorch: {len(seconds)} jobs of {sum(seconds):.0f} s, up to {max(seconds):.0f} s"
        )
        for cores in (2, 16, 64, 256):
            split, plain = (simulation.wall_time(profiles, cores, each) for each in (True, False))
            self.remarks.append(
                f"Simulated on {cores} cores: {split:.0f} s; unsplit, {plain:.0f} s"
            )


WORKS: dict[str, Callable[[Bench], None]] = {
    "cold": lambda bench: bench.cold("TensorFlow 2.14", tensorflow()),
    "cold-mixed": Bench.cold_mixed,
    "cold-medium": lambda bench: bench.cold("CuPy's Thrust, 52 MB", corpus.cupy_thrust_library()),
    "cold-small": lambda bench: bench.cold("torchvision, 11 MB", corpus.torchvision_from_conda()),
    "builds-small": lambda bench: bench.cold_builds(
        "torchvision==0.20.1", "manylinux1_x86_64", "/_C.so", 9
    ),
    "builds": lambda bench: bench.cold_builds(
        "onnxruntime-gpu==1.16.3", "manylinux2014_x86_64", "_cuda.so", 8
    ),
    "warm": lambda bench: bench.warm("TensorFlow 2.14", tensorflow()),
    "warm-paused": Bench.warm_after_a_pause,
    "warm-windows": lambda bench: bench.warm(
        "TensorFlow 2.7 for Windows", corpus.tensorflow_windows_library()
    ),
    "reading": Bench.reading,
    "wheel": Bench.wheel,
    "environment": Bench.environment,
    "status": Bench.status,
    "image": Bench.image,
    "sidecar": Bench.sidecar,
    "record": Bench.record,
    "store": Bench.store,
    "scale": Bench.scale,
    "many": Bench.many,
    "mirror": Bench.mirror,
    "libtorch": Bench.libtorch,
    "interfaces": lambda bench: bench.interfaces(Interfaces.cases),
    "interfaces-upkeep": lambda bench: bench.interfaces(Interfaces.upkeep_cases),
    "interfaces-mirror": lambda bench: bench.interfaces(Interfaces.mirror_cases),
    "windows": Bench.windows,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("program", type=Path, help=argparse.SUPPRESS)
    parser.add_argument(
        "works", nargs="*", metavar="WORK", help=f"{', '.join(WORKS)} (default: all)"
    )
    parser.add_argument(
        "--cold-rounds", type=int, default=COLD_REPEATS, help="of each cold work (default: 3)"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.works) - set(WORKS):
        parser.error(f"{unknown.pop()} is not one of: {', '.join(WORKS)}")
    with tempfile.TemporaryDirectory(dir=downloads.ROOT) as name:
        bench = Bench(arguments.program, Path(name), arguments.cold_rounds)
        print_heading()
        for work in arguments.works or WORKS:
            WORKS[work](bench)
        print("", *bench.remarks, sep="\n")


if __name__ == "__main__":
    main()
