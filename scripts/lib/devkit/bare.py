"""Plain ptxas on a library's PTX, which is the baseline of a cold patch."""

import io
import mmap
import os
import re
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.elffile import ELFFile

from devkit import corpus, fatbins
from devkit.measure import Measurement, processor_seconds
from devkit.simulation import Profile


@dataclass
class Job:
    ptx: Path
    options: list[str]

    @property
    def cubin(self) -> Path:
        return self.ptx.with_suffix(".cubin")

    def run(self, target: str, *options: str) -> str:
        ptxas = corpus.newest_cuda() / "ptxas"
        command = [ptxas, "-arch", target, *self.options, *options, self.ptx, "-o", self.cubin]
        return subprocess.check_output(list(map(str, command)), stderr=subprocess.STDOUT, text=True)

    def profile(self, target: str) -> Profile:
        start = time.monotonic()
        times = re.findall(r"Compile time = ([\d.]+) ms", self.run(target, "-v"))
        kernels = [float(each) / 1000 for each in times]
        serial = max(time.monotonic() - start - sum(kernels), 0)
        return Profile(self.ptx.stat().st_size, serial, kernels)


def containers(library: Path) -> Iterator[bytes]:
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        yield from fatbins.containers(data)


def last_ptx(container: bytes) -> fatbins.Entry:
    return [entry for entry in fatbins.entries(container) if entry.kind == fatbins.PTX][-1]


def extract_jobs(library: Path, directory: Path) -> list[Job]:
    """One for each distinct PTX, longest first."""
    directory.mkdir()
    jobs: dict[tuple[int, int], Job] = {}
    for place, ptx in enumerate(map(last_ptx, containers(library))):
        text = ptx.payload.rstrip(b"\0")
        key = (len(text), hash((text, *ptx.options)))
        if key not in jobs:
            jobs[key] = Job(directory / f"{place}.ptx", ptx.options)
            jobs[key].ptx.write_bytes(text)
    return [jobs[key] for key in sorted(jobs, key=lambda key: key[0], reverse=True)]


def on_all_cores() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(len(os.sched_getaffinity(0)))


def compile_all(jobs: list[Job], target: str) -> Measurement:
    os.sync()
    start, used = time.monotonic(), processor_seconds()
    with on_all_cores() as pool:
        list(pool.map(lambda job: job.run(target), jobs))
    return Measurement(time.monotonic() - start, processor_seconds=processor_seconds() - used)


def machine_code(cubin: bytes) -> frozenset[tuple[str, bytes]]:
    sections = ELFFile(io.BytesIO(cubin)).iter_sections()  # type: ignore[no-untyped-call]
    return frozenset(
        (each.name, each.data())
        for each in sections
        if each.name.startswith((".text.", ".nv.constant"))
    )


def count_same_code(jobs: list[Job], cubins: Path) -> int:
    """How many of the jobs' cubins have their machine code and constants in that directory too."""
    ours = {hash(machine_code(path.read_bytes())) for path in cubins.rglob("*.cubin")}
    return sum(hash(machine_code(job.cubin.read_bytes())) in ours for job in jobs)
