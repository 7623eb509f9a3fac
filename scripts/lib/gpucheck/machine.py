"""The unpacked bundle, the GPU, and commands that end when their time is up."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpucheck.answers import Failed, Unanswered

Json = dict[str, Any]

NO_JIT = {"CUDA_DISABLE_PTX_JIT": "1"}
# One program that hangs must leave time for the other trials of its question.
SMALL_PROGRAM_SECONDS = 40
# The user's values would change what is measured.
IGNORED = ("CUDA_DISABLE_PTX_JIT", "CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT", "CUDA_MODULE_LOADING")
IGNORED_PREFIX = "FATPATCH_"
HURRIED_PTXAS = """#!/bin/sh
case " $* " in *" -o "*) ;; *) exec {ptxas} "$@" ;; esac
left=$(({end} - $(date +%s)))
[ "$left" -gt 0 ] && timeout --foreground "$left" {ptxas} "$@" {options} && exit
echo "ptxas fatal   : gpu-check left this module" >&2
exit 255
"""


@dataclass(frozen=True)
class Ptxas:
    path: Path
    version: tuple[int, ...]
    targets: frozenset[int]

    def __str__(self) -> str:
        return "ptxas " + ".".join(map(str, self.version))


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    log: str

    @property
    def complaint(self) -> str:
        lines = [line for line in self.log.splitlines() if not line.startswith("fatpatch-sidecar")]
        return (
            f"{(lines or self.out.splitlines() or ['no message'])[-1][:200]} (status {self.status})"
        )


class Machine:
    def __init__(self, scratch: Path, deadline: float) -> None:
        self.scratch, self.deadline = scratch, deadline
        self.programs = scratch / "programs"
        self.arch = 0
        self.cuda: tuple[int, ...] = ()
        self.compilers: list[Ptxas] = []
        self.variables = {
            name: value
            for name, value in os.environ.items()
            if name not in IGNORED and not name.startswith(IGNORED_PREFIX)
        }
        # Code in the driver's cache would hide both a failure and the time.
        self.variables.update(CUDA_CACHE_DISABLE="1", PYTHONDONTWRITEBYTECODE="1")
        for name in ("TMPDIR", "XDG_CACHE_HOME", "CUPY_CACHE_DIR", "PYTORCH_KERNEL_CACHE_PATH"):
            self.variables[name] = str(self.directory())

    def start(self, bundle: Path) -> str:
        """Unpacks the bundle, and describes the GPU."""

        def unpack(archive: Path) -> None:
            with tarfile.open(archive, "r|xz") as tar:
                tar.extraction_filter = getattr(tarfile, "data_filter", None)
                tar.extractall(self.scratch)

        (self.scratch / "compilers").mkdir()
        with ThreadPoolExecutor() as pool:
            list(pool.map(unpack, bundle.glob("*.tar.xz")))
        device = self.probe("device")
        if "error" in device:
            raise Unanswered(f"the driver does not start: {device['error']}")
        self.arch, self.cuda = device["arch"], tuple(device["cuda"])
        self.compilers = self.find_compilers()
        names = ", ".join(map(str, self.compilers))
        return f"{self.target}, a driver for CUDA {self.cuda[0]}.{self.cuda[1]}; {names}"

    def find_compilers(self) -> list[Ptxas]:
        """The bundle's, and any other release that the machine has. The newest comes first."""
        paths = [*self.scratch.glob("compilers/*/ptxas")]
        paths += Path("/usr/local").glob("cuda*/bin/ptxas")
        if on_path := shutil.which("ptxas"):
            paths.append(Path(on_path).resolve())
        found: dict[tuple[int, ...], Ptxas] = {}
        for path in paths:
            named = re.search(r", V(\d+)\.(\d+)\.(\d+)", self.run([path, "--version"]).out)
            if named:
                version = tuple(map(int, named.groups()))
                listed = re.findall(r"'sm_(\d+)'", self.run([path, "--help"]).out)
                ptxas = Ptxas(path, version, frozenset(map(int, listed)))
                # An installed toolkit brings an nvlink, which the bundle lacks for 13.0.
                if version not in found or ptxas.path.with_name("nvlink").exists():
                    found[version] = ptxas
        usable = [each for each in found.values() if self.arch in each.targets]
        return sorted(usable, key=lambda each: each.version, reverse=True)

    @property
    def target(self) -> str:
        return f"sm_{self.arch}"

    @property
    def loadable(self) -> list[Ptxas]:
        """The compilers whose code this driver should load."""
        found = [each for each in self.compilers if each.version[0] <= self.cuda[0]]
        if not found:
            raise Unanswered(f"no ptxas here makes code for {self.target} and this driver")
        return found

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @contextmanager
    def share(self, fraction: float) -> Iterator[None]:
        """Allows that part of the time that is left. What goes unused stays for the rest."""
        outer = self.deadline
        self.deadline = time.monotonic() + self.seconds_left * fraction
        try:
            yield
        finally:
            self.deadline = outer

    def directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def run(
        self,
        command: Sequence[str | Path],
        variables: dict[str, str] | None = None,
        seconds: float = SMALL_PROGRAM_SECONDS,
    ) -> Result:
        seconds = min(seconds, self.seconds_left)
        if seconds <= 0:
            raise Unanswered("no time was left")
        # With a pipe, a child that outlives the command would keep us waiting.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as log:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=log,
                cwd=self.scratch,
                env={**self.variables, **(variables or {})},
                start_new_session=True,
            )
            try:
                status = process.wait(seconds)
            except subprocess.TimeoutExpired:
                name = Path(command[0]).name
                raise Unanswered(f"{name} did not end within {seconds:.0f} s") from None
            finally:
                stop(process)
            out.seek(0)
            log.seek(0)
            return Result(status, *(each.read().decode(errors="replace") for each in (out, log)))

    def fatpatch(self, *arguments: str | Path, variables: dict[str, str] | None = None) -> Json:
        """Gives the report, for the caller to judge unless it is of an error."""
        command = [self.programs / "fatpatch", *arguments, "--json"]
        result = self.run(command, variables, self.seconds_left)
        if result.status not in (0, 1):
            raise Failed(f"fatpatch {arguments[0]}: {result.complaint}")
        return dict(json.loads(result.out))

    def patched(self, source: Path, ptxas: Ptxas, *options: str, target: str = "") -> Path:
        output = self.directory() / source.name
        options += ("--ptxas", str(ptxas.path))
        report = self.fatpatch("add-arch", target or self.target, source, "-o", output, *options)
        if not output.exists():
            raise Failed(f"fatpatch added nothing to {source.name}: {reasons(report)}")
        return output

    def with_store(self, store: Path | None) -> list[str | Path]:
        """Goes before a command."""
        return [self.programs / "fatpatch", "run", "--sidecar-dir", store, "--"] if store else []

    def probe(
        self,
        *arguments: str | Path,
        variables: dict[str, str] | None = None,
        store: Path | None = None,
        seconds: float = SMALL_PROGRAM_SECONDS,
    ) -> Json:
        """Runs a function of probe.py in a process of its own, since the driver may crash it."""
        script = Path(__file__).with_name("probe.py")
        command = [*self.with_store(store), sys.executable, script, *arguments]
        result = self.run(command, variables, seconds)
        said = re.search(r"^probe: (.*)$", result.out, re.MULTILINE)
        answer = json.loads(said[1]) if said else {"error": result.complaint}
        if said and "error" in answer and result.log.strip():
            answer["error"] += f", after {result.complaint}"
        return {**answer, "log": result.log}

    def hurried(self, ptxas: Ptxas, seconds: float, options: str = "") -> Path:
        """A ptxas that fails to compile once the time is up.

        Stopping fatpatch would leave no store at all, and this leaves one with what was done.
        """
        script, path = self.directory() / "ptxas", shlex.quote(str(ptxas.path))
        end = int(time.time() + seconds)
        script.write_text(HURRIED_PTXAS.format(ptxas=path, end=end, options=options))
        script.chmod(0o755)
        if ptxas.path.with_name("nvlink").exists():
            script.with_name("nvlink").symlink_to(ptxas.path.with_name("nvlink"))
        return script


def stop(process: subprocess.Popen[bytes]) -> None:
    """SIGTERM comes first, so that fatpatch ends its own compilers."""
    for how in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, how)
            with suppress(subprocess.TimeoutExpired):
                process.wait(2)


def files_of(report: Json) -> list[Json]:
    return [file for each in report["inputs"] for file in each["files"]]


def total(report: Json, name: str) -> int:
    return sum(totals[name] for file in files_of(report) for totals in file["totals"])


def modules_of(report: Json) -> list[Json]:
    return [module for file in files_of(report) for module in file["modules"]]


def reasons(report: Json) -> str:
    names = {each["reason"] for module in modules_of(report) for each in module["verdicts"]}
    return ", ".join(sorted(names))
