"""Measures fatpatch on a real library, each figure beside its baseline in the same run."""

import argparse
import json
import mmap
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from devkit import corpus, downloads, fatbins

TARGET = "sm_120"
REPEATS = 3
INPUTS = {
    "tensorflow": lambda: corpus.tensorflow_environment() / corpus.TENSORFLOW_LIBRARY,
    "tensorflow-windows": corpus.tensorflow_windows_library,
    "torchvision": corpus.torchvision_from_conda,
}


@dataclass
class Measurement:
    seconds: float
    heap: int


def measure(command: list[str | Path], output: Path) -> Measurement:
    """The heap is the peak of the process's own anonymous memory, sampled every 10 ms."""
    os.sync()
    heap = 0
    start = time.monotonic()
    with output.open("w") as stdout, subprocess.Popen(command, stdout=stdout) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            if found := re.search(r"RssAnon:\s+(\d+)", status):
                heap = max(heap, int(found[1]) * 1024)
            time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Measurement(time.monotonic() - start, heap)


def extract_jobs(library: Path, directory: Path) -> list[list[str | Path]]:
    """ptxas arguments for each distinct PTX, longest first."""
    jobs: dict[tuple[int, int], list[str | Path]] = {}
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        for container in fatbins.containers(data):
            ptx = [entry for entry in fatbins.entries(container) if entry.kind == fatbins.PTX][-1]
            text = ptx.payload.rstrip(b"\0")
            key = (len(text), hash((text, *ptx.options)))
            if key not in jobs:
                path = directory / f"{len(jobs)}.ptx"
                path.write_bytes(text)
                jobs[key] = [*ptx.options, path, "-o", path.with_suffix(".cubin")]
    return [jobs[key] for key in sorted(jobs, reverse=True)]


def time_bare_ptxas(ptxas: Path, jobs: list[list[str | Path]], cores: int) -> float:
    def run(job: list[str | Path]) -> None:
        subprocess.run([ptxas, "-arch", TARGET, *job], check=True, capture_output=True)

    os.sync()
    start = time.monotonic()
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(run, jobs))
    return time.monotonic() - start


def print_heading(path: Path) -> None:
    print(f"{path.name}, {TARGET}, {len(os.sched_getaffinity(0))} cores\n")
    print("| Work | Time | Baseline | Its time | Ratio | Own heap |\n|---|---|---|---|---|---|")


def print_row(work: str, ours: list[Measurement], baseline: str, theirs: list[float]) -> None:
    seconds, base = statistics.median(m.seconds for m in ours), statistics.median(theirs)
    heap = max(m.heap for m in ours) / 1e6
    print(
        f"| {work} | {seconds:.1f} s | {baseline} | {base:.1f} s | {seconds / base:.2f} "
        f"| {heap:.0f} MB |",
        flush=True,
    )


def benchmark_check(program: Path, library: Path, work: Path) -> None:
    with library.open("rb") as file:
        if file.read(4) != b"\x7fELF":
            return
    check: list[str | Path] = [program, "check", TARGET, library, "--fail-on=never"]
    listing: list[str | Path] = [corpus.cuda12() / "cuobjdump", "-lelf", library]
    pairs = [(measure(check, work / "log"), measure(listing, work / "log")) for _ in range(REPEATS)]
    theirs = [pair[1].seconds for pair in pairs]
    print_row(
        f"`check`, median of {REPEATS}", [pair[0] for pair in pairs], "`cuobjdump -lelf`", theirs
    )


def benchmark(program: Path, library: Path, work: Path, cache: Path, cold: bool) -> None:
    ptxas = corpus.cuda12() / "ptxas"
    cores = len(os.sched_getaffinity(0))
    output, report = work / "output", work / "report.json"
    # A copy, so that a rebuild during the run changes nothing.
    patch: list[str | Path] = [shutil.copy(program, work), "add-arch", TARGET, library]
    patch += [
        "-o",
        output,
        "--ptxas",
        ptxas,
        "--cache-dir",
        cache,
        "-j",
        str(cores),
        "-q",
        "--json",
    ]

    print_heading(library)
    first = measure(patch, report)
    if cold:
        jobs = extract_jobs(library, work)
        bare = time_bare_ptxas(ptxas, jobs, cores)
        print_row("Cold", [first], f"{len(jobs):,} bare ptxas jobs", [bare])

    warm, copies = [], []
    for _ in range(REPEATS):
        output.unlink()
        copy: list[str | Path] = ["dd", f"if={library}", f"of={output}", "bs=16M", "conv=fsync"]
        copies.append(measure([*copy, "status=none"], report).seconds)
        output.unlink()
        warm.append(measure(patch, report))
    print_row(f"Warm, median of {REPEATS}", warm, "`dd conv=fsync`", copies)

    benchmark_check(work / program.name, library, work)

    result = json.loads(report.read_text())["inputs"][0]["files"][0]
    totals, growth = result["totals"][0], result["size_after"] / result["size_before"] - 1
    print(f"\n{totals['served']:,} of {totals['modules']:,} modules served; growth {growth:.2%}")


def benchmark_wheel(program: Path, work: Path, cache: Path) -> None:
    wheel = corpus.tensorflow_windows_wheel()
    report, output = work / "report.json", work / "output"
    patch: list[str | Path] = [shutil.copy(program, work), "add-arch", TARGET, wheel, "-o", output]
    patch += ["--ptxas", corpus.cuda12() / "ptxas", "--cache-dir", cache, "-q", "--json"]
    tool: list[str | Path] = [sys.executable, "-m", "wheel"]

    print_heading(wheel)
    measure(patch, report)
    ours = measure(patch, report)
    theirs = measure([*tool, "unpack", wheel, "-d", work / "unpacked"], work / "log").seconds
    tree = next((work / "unpacked").iterdir())
    theirs += measure([*tool, "pack", tree, "-d", work], work / "log").seconds
    print_row("Warm", [ours], "`wheel unpack` and `wheel pack`", [theirs])

    with zipfile.ZipFile(next(output.iterdir())) as patched:
        member = patched.getinfo(corpus.TENSORFLOW_WINDOWS_LIBRARY)
        default_size = len(zlib.compress(patched.read(member)))
    excess = member.compress_size / default_size - 1
    print(f"\nThe patched member is {excess:.1%} larger than at zlib's default level")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("program", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("input", nargs="?", choices=[*INPUTS, "wheel"], default="tensorflow")
    parser.add_argument("--warm-only", action="store_true", help="reuse the slow tests' cache")
    arguments = parser.parse_args()
    kept = downloads.ROOT / "compile-cache"
    with tempfile.TemporaryDirectory(dir=downloads.ROOT) as name:
        if arguments.input == "wheel":
            benchmark_wheel(arguments.program, Path(name), kept)
            return
        library = INPUTS[arguments.input]()
        cache = kept if arguments.warm_only else Path(name) / "cache"
        benchmark(arguments.program, library, Path(name), cache, not arguments.warm_only)
        if cache != kept:
            shutil.copytree(cache, kept, dirs_exist_ok=True)


if __name__ == "__main__":
    main()
