"""A site of many environments that share most of their files, for a benchmark of the store."""

import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from devkit import synthetic

SHARED_LIBRARIES = 10
SHARED_MODULES = 100
OWN_MODULES = 500
LIBRARY = "fatpatch-sidecar-x86_64.so"
CUDA = "int cuModuleLoadData(void) { return 0; } int __cudaRegisterFatBinary(void) { return 0; }"
PROGRAM = "void run(void); int main(void) { run(); }"


def compile_c(code: str, output: Path, *options: str | Path) -> Path:
    command: list[str | Path] = ["gcc", "-xc", "-", "-xnone", *options, "-o", output]
    subprocess.run(command, input=code, text=True, check=True)
    return output


class Site:
    """Each environment has a copy of the shared libraries, and one library of its own."""

    def __init__(self, path: Path, count: int) -> None:
        self.path, self.store = path, path / "store"
        self.environments = [path / f"env{i}" for i in range(count)]
        (path / "shared").mkdir(parents=True)
        cuda = compile_c(CUDA, path / "libstandin.so", "-shared", "-fPIC")
        for i in range(SHARED_LIBRARIES):
            shared = path / f"shared/lib{i}.so"
            synthetic.library(shared, SHARED_MODULES, cuda, first_mark=i * SHARED_MODULES)
        for i, environment in enumerate(self.environments):
            shutil.copytree(path / "shared", environment)
            (environment / "pyvenv.cfg").touch()
            mark = SHARED_LIBRARIES * SHARED_MODULES + i * OWN_MODULES
            synthetic.library(environment / "own.so", OWN_MODULES, cuda, first_mark=mark)

    def time_starts(self, repeats: int = 500) -> list[str]:
        """Beside a store that has only its library."""
        empty = self.path / "empty"
        empty.mkdir()
        shutil.copy(self.store / LIBRARY, empty)
        served = compile_c(PROGRAM, self.path / "app", self.environments[-1] / "own.so")
        remarks = []
        for name, program in (("no GPU code", Path("/bin/true")), ("500 modules", served)):
            times: dict[Path, list[float]] = {self.store: [], empty: []}
            for _ in range(repeats):
                for store, seconds in times.items():
                    variables = {"LD_PRELOAD": str(store / LIBRARY)}
                    start = time.perf_counter()
                    os.waitpid(os.posix_spawn(program, [str(program)], variables), 0)
                    seconds.append(time.perf_counter() - start)
            full, none = (statistics.median(seconds) * 1000 for seconds in times.values())
            remarks.append(
                f"A program with {name} takes {full:.2f} ms; with an empty store, {none:.2f} ms"
            )
        variables = {"LD_PRELOAD": str(self.store / LIBRARY), "FATPATCH_SIDECAR_SUMMARY": "1"}
        said = subprocess.run([served], env=variables, capture_output=True, text=True, check=True)
        return [*remarks, said.stderr.partition("): ")[2].strip()]
