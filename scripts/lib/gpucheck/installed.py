"""Questions 4 and 6: real libraries, which stay as they are and get a store of ours."""

from __future__ import annotations

import importlib.util
import math
import os
import re
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gpucheck.answers import Answer, Failed, Trials, Unanswered
from gpucheck.machine import NO_JIT, Json, Machine, modules_of, reasons, total

LIBRARIES = {"cuDNN": "libcudnn.so", "cuBLAS": "libcublas.so", "cuFFT": "libcufft.so"}
PACKAGES = {"PyTorch": "torch", "CuPy": "cupy"}
DRIVER_FILES = ("libcuda.so", "libnvidia-", "libcudadebugger")
# Jetson GPUs share no cubin with any other, so a library for desktops has none for them.
SPARE_GPUS = (87, 110)
LOG = {"FATPATCH_SIDECAR_LOG": "1"}


def find_library(name: str) -> Path:
    """Those of this Python come first, since its frameworks show that they work."""
    patterns = ("nvidia/*/lib", "torch/lib")
    places = [each for root in sys.path for glob in patterns for each in Path(root).glob(glob)]
    places += map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))
    prefixes = [sys.prefix, *map(os.environ.get, ("CONDA_PREFIX", "CUDA_HOME")), "/usr/local/cuda"]
    places += [Path(prefix, lib) for prefix in prefixes if prefix for lib in ("lib64", "lib")]
    places += [Path("/usr/lib/x86_64-linux-gnu"), Path("/usr/lib64")]
    for place in places:
        if found := sorted(place.glob(f"{LIBRARIES[name]}.*")):
            return found[0].absolute()
    raise Unanswered(f"no {LIBRARIES[name]} is installed")


def agree(first: Json, second: Json) -> bool:
    """Another compiler may contract or order the operations differently."""
    is_close = partial(math.isclose, rel_tol=1e-3, abs_tol=1e-3)
    return all(map(is_close, first["values"], second["values"]))


class Workload:
    """The first step of a library, as probe.py takes it."""

    def __init__(self, machine: Machine, name: str, path: Path | None = None) -> None:
        self.machine, self.name, self.path = machine, name, path

    def step(self, store: Path | None = None, variables: dict[str, str] | None = None) -> Json:
        variables = {**(variables or {}), "CUPY_CACHE_DIR": str(self.machine.directory())}
        if self.path:
            places = [self.machine.variables.get("LD_LIBRARY_PATH"), str(self.path.parent)]
            variables["LD_LIBRARY_PATH"] = ":".join(filter(None, places))
        seconds = self.machine.seconds_left
        arguments = ("step", self.name, str(self.path), str(seconds * 0.9))
        return self.machine.probe(*arguments, variables=variables, store=store, seconds=seconds)

    def before(self, fraction: float) -> Json:
        with self.machine.share(fraction):
            said = self.step()
        if "error" in said:
            raise Unanswered(f"it fails as it is: {said['error']}")
        return said

    def after(self, before: Json, store: Path) -> Json:
        said = self.step(store, LOG)
        if "error" in said:
            raise Failed(f"it fails with the store: {said['error']}")
        if said["values"] is None:
            raise Unanswered(f"with the store it did not end within {said['seconds']:.0f} s")
        if before["values"] and not agree(before, said):
            raise Failed("it gives other results with the store")
        return said

    def add_arch(self, before: Json, target: str, store: Path, *options: str) -> Json:
        files = [each for each in before["files"] if not Path(each).name.startswith(DRIVER_FILES)]
        files = [each for each in files if Path(each).is_file()]
        options += ("--include-nvidia", "--sidecar-only", "--sidecar-dir", str(store))
        return self.machine.fatpatch("add-arch", target, *files, *options)

    def fill(self, before: Json, target: str, store: Path, *options: str) -> Json:
        """Compiles for half of the time, which leaves some to write the store and to run."""
        # Code for another GPU never runs, so it need not be optimized.
        level = "" if target == self.machine.target else "-O0"
        ptxas = self.machine.hurried(self.machine.loadable[0], self.machine.seconds_left / 2, level)
        return self.add_arch(before, target, store, f"--ptxas={ptxas}", *options)


def stored_count(report: Json) -> int:
    return total(report, "compiled") + total(report, "cached")


def swaps(log: str, name: str) -> tuple[int, Counter[str]]:
    """The wrappers that were swapped in the library's own files, and what reached the loaders."""
    stem = LIBRARIES[name].split(".")[0]
    wrapped = re.findall(r"swapped (\d+) wrapped modules of (.*)", log)
    count = sum(int(number) for number, path in wrapped if Path(path).name.startswith(stem))
    return count, Counter(re.findall(r"((?:swapped|passed on) an image for \w+)", log))


def with_store(machine: Machine, name: str) -> str:
    workload, store = Workload(machine, name, find_library(name)), machine.directory()
    before = workload.before(0.4)
    if before["values"] is None:
        raise Unanswered(f"it did not end within {before['seconds']:.0f} s, even with no store")
    target, options, ptxas = machine.target, [], machine.loadable[0]
    plan = workload.add_arch(before, target, store, "--dry-run", f"--ptxas={ptxas.path}")
    # A library that lacks little for this GPU gets a store all the same, by code for another one.
    # The driver then takes the library's own cubin, but from the stored fatbin.
    if total(plan, "will_compile") * 10 < total(plan, "modules"):
        spare = next(each for each in SPARE_GPUS if each in ptxas.targets - {machine.arch})
        target, options = f"sm_{spare}", ["--allow-lowering"]
    report = workload.fill(before, target, store, *options)
    if not stored_count(report):
        raise Unanswered(f"nothing of {workload.path} could be stored: {reasons(report)}")
    wrapped, images = swaps(workload.after(before, store)["log"], name)

    linkages = Counter(module["linkage"] for module in modules_of(report))
    findings, is_bare = [], linkages["bare"] > linkages["wrapped"]
    if wrapped:
        findings.append(f"yes, it gives the same results with {wrapped} wrappers swapped")
    elif not is_bare:
        raise Unanswered("it ran, but the sidecar swapped none of its wrappers")
    if is_bare and images:
        seen = ", ".join(f"{what} {count} times" for what, count in images.items())
        findings.append(f"yes, bare modules pass a loader that we see: the sidecar {seen}")
    elif is_bare:
        findings.append(f"no, none of its {linkages['bare']} bare modules was seen at a loader")
    figures = f"{stored_count(report)} of {total(report, 'modules')} modules stored for {target}"
    return f"{'; '.join(findings)} ({figures}; {workload.path})"


def first_step(machine: Machine, name: str) -> str:
    path = find_library(name) if name in LIBRARIES else None
    if name == "LightGBM":
        path = machine.programs / "lib_lightgbm.so"
    workload, store = Workload(machine, name, path), machine.directory()
    before = workload.before(0.45)
    # With no JIT to wait for, the first run mostly measures the disk, so the second one counts.
    if before["values"] is not None:
        with machine.share(0.5):
            native = workload.step(variables=NO_JIT)
        if native.get("values") and agree(before, native):
            return f"{native['seconds']:.1f} s, before and after, since it runs with JIT disabled"

    report = workload.fill(before, machine.target, store)
    took = f"{'over ' * (before['values'] is None)}{before['seconds']:.1f} s"
    if not stored_count(report):
        raise Unanswered(f"it takes {took}, and nothing could be stored: {reasons(report)}")
    after = workload.after(before, store)
    left = total(report, "needs_jit")
    figures = f"{stored_count(report)} modules stored, {left} left to the JIT"
    return f"{took} before, {after['seconds']:.1f} s after ({figures})"


def in_turn(machine: Machine, names: list[str], trial: Callable[..., Answer | str]) -> Answer:
    trials = Trials()
    for done, name in enumerate(names):
        with machine.share(min(1, 1.3 / (len(names) - done))):
            trials.add(name, partial(trial, machine, name))
    return trials.each()


def nvidias_libraries(machine: Machine) -> Answer:
    return in_turn(machine, list(LIBRARIES), with_store)


def frameworks(machine: Machine) -> Answer:
    names = [name for name, package in PACKAGES.items() if importlib.util.find_spec(package)]
    # LightGBM is sure to need time, so it comes last and gets what the others leave.
    return in_turn(machine, [*(names or ["cuBLAS"]), "LightGBM"], first_step)
