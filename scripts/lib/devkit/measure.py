"""Times commands, and prints the times beside their baselines."""

import json
import os
import re
import resource
import select
import statistics
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


@dataclass
class Measurement:
    seconds: float
    heap: int = 0
    processor_seconds: float = 0
    scratch: int = 0


def mapped_scratch(pid: int) -> int:
    """Scratch files have no name."""
    maps = Path(f"/proc/{pid}/maps").read_text()
    spans = re.findall(r"^(\w+)-(\w+) .*\(deleted\)$", maps, re.MULTILINE)
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(
    command: Command, directory: Path, scratch_too: bool = False, stderr: int | None = None
) -> Measurement:
    """Its output goes to `log` there. The heap is its anonymous memory, sampled every 10 ms."""
    os.sync()
    heap = scratch = 0
    used = processor_seconds()
    start = time.monotonic()
    with (
        (directory / "log").open("w") as stdout,
        subprocess.Popen(command, stdout=stdout, stderr=stderr, cwd=directory) as process,
    ):
        ended = os.pidfd_open(process.pid)
        while not select.select([ended], [], [], 0.01)[0]:
            status = Path(f"/proc/{process.pid}/status").read_text()
            if found := re.search(r"RssAnon:\s+(\d+)", status):
                heap = max(heap, int(found[1]) * 1024)
            scratch = max(scratch, mapped_scratch(process.pid) if scratch_too else 0)
        os.close(ended)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Measurement(time.monotonic() - start, heap, processor_seconds() - used, scratch)


def measure_with_progress(command: Command, directory: Path) -> tuple[Measurement, list[float]]:
    """Also how far off each estimate of the time left was, as a share of the true time.

    That counts from a tenth of the compiling on, to its last seconds, where rounding dominates.
    """
    reading, writing = os.pipe()
    with os.fdopen(reading) as lines, ThreadPoolExecutor(1) as pool:
        stamped = pool.submit(lambda: [(time.monotonic(), json.loads(line)) for line in lines])
        try:
            measurement = measure([*command, "--json-progress"], directory, stderr=writing)
        finally:
            os.close(writing)
        steps = [step for step in stamped.result() if step[1].get("phase") == "compiling"]
    start, end = steps[0][0], steps[-1][0]
    return measurement, [
        step["seconds_left"] / (end - now) - 1
        for now, step in steps
        if start + (end - start) / 10 <= now <= end - 3
    ]


def print_heading() -> None:
    print(f"{len(os.sched_getaffinity(0))} cores\n")
    print("| Work | Time (CPU) | Baseline | Its time (CPU) | Ratio | Rounds | Own heap |")
    print("|---" * 7 + "|")


def print_row(work: str, baseline: str, pairs: Sequence[tuple[Measurement, Measurement]]) -> None:
    """Each pair is ours, then the baseline's. Of several, the medians count."""
    ours, theirs = (statistics.median(pair[side].seconds for pair in pairs) for side in (0, 1))
    heap = max(pair[0].heap for pair in pairs) / 1e6
    used = [statistics.median(pair[side].processor_seconds for pair in pairs) for side in (0, 1)]
    times = [f"{wall:.2f} s ({cpu:.2f})" for wall, cpu in zip((ours, theirs), used, strict=True)]
    rounds = ", ".join(f"{a.seconds / b.seconds:.2f}" for a, b in pairs[:9])
    cells = [work, times[0], baseline, times[1], f"{ours / theirs:.3f}", rounds]
    print("|", " | ".join(cells), f"| {heap:.0f} MB |", flush=True)
