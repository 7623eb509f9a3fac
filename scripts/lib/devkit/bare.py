"""Plain ptxas on a library's PTX, which is the baseline of a cold patch."""

import io
import mmap
import os
import re
import struct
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

# The form of an attribute that has data, and two kinds whose data starts with symbols.
SIZED, PARAMETER_BANK, EXTERNS = 4, 0x0A, 0x0F


@dataclass
class Job:
    ptx: Path
    options: list[str]

    @property
    def cubin(self) -> Path:
        return self.ptx.with_suffix(".cubin")

    def run(self, target: str, *options: str) -> str:
        ptxas = corpus.newest_cuda() / "ptxas"
        command = [
            ptxas,
            "-arch",
            target,
            "-m64",
            *self.options,
            *options,
            self.ptx,
            "-o",
            self.cubin,
        ]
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


def extract_jobs(libraries: list[Path], directory: Path) -> list[Job]:
    """One for each distinct PTX, longest first."""
    directory.mkdir()
    jobs: dict[tuple[int, int], Job] = {}
    for place, ptx in enumerate(last_ptx(each) for path in libraries for each in containers(path)):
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


def attributes(section: bytes, names: list[str], is_common: bool) -> Iterator[object]:
    """With names in place of the numbers of symbols, whose order a split compilation changes."""
    position = 0
    while position < len(section):
        form, kind, value = struct.unpack_from("<BBH", section, position)
        data = section[position + 4 : position + 4 + value * (form == SIZED)]
        position += 4 + len(data)
        count = len(data) // 4 if kind == EXTERNS else int(is_common or kind == PARAMETER_BANK)
        numbers = struct.unpack_from(f"<{count}I", data) if data else ()
        yield kind, value, *(names[each] for each in numbers), data[4 * len(numbers) :]


def content(cubin: bytes) -> frozenset[object]:
    """Its machine code, constants, attributes and names."""
    elf = ELFFile(io.BytesIO(cubin))  # type: ignore[no-untyped-call]
    sections = {each.name: each for each in elf.iter_sections()}  # type: ignore[no-untyped-call]
    symbols = list(sections[".symtab"].iter_symbols())
    names = [each.name for each in symbols]
    found: set[object] = {(each.name, each["st_size"], each["st_value"]) for each in symbols}
    for name, section in sections.items():
        found.add(name)
        if name.startswith((".text.", ".nv.constant", ".nv.global.init")):
            found.add((name, section.data()))
        elif name.startswith(".nv.info"):
            found |= {(name, a) for a in attributes(section.data(), names, name == ".nv.info")}
    return frozenset(found)


def count_same(jobs: list[Job], cubins: Path) -> tuple[int, int]:
    """How many of the jobs' cubins that directory has byte for byte, and how many by content."""
    ours = {hash(path.read_bytes()): path for path in cubins.rglob("*.cubin")}
    theirs = {hash(job.cubin.read_bytes()) for job in jobs}
    others = {hash(content(path.read_bytes())) for key, path in ours.items() if key not in theirs}
    rest = [job for job in jobs if hash(job.cubin.read_bytes()) not in ours]
    equal = len(jobs) - len(rest)
    return equal, equal + sum(hash(content(job.cubin.read_bytes())) in others for job in rest)
