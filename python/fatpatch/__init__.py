"""Adds machine code for a new GPU to CUDA libraries that are already built.

Each function runs the command of its name, and takes that command's options as keywords, with
underscores for dashes. A verdict is a result, in `Report.status`. A usage error raises.
"""

from __future__ import annotations

import os
import subprocess
from typing import TYPE_CHECKING, Iterable

from ._program import Error, UsageError, call, each, program, spell
from .reports import Progress, Report

if TYPE_CHECKING:
    from typing_extensions import Literal, Unpack

    from . import _options as o
    from ._program import Gpus, Path, Paths

__all__ = ["Error", "Progress", "Report", "UsageError"]
__all__ += ["add_arch", "cache", "check", "doctor", "extract", "fix", "list", "mirror", "pack"]
__all__ += ["program", "prune", "restore", "run", "status", "sync", "verify"]


def fix(
    environment: Path | None = None, command: Iterable[Path] = (), **options: Unpack[o.Fix]
) -> Report:
    """Plans all that fatpatch can do for an environment, and with `yes` does it."""
    before = () if environment is None else (os.path.abspath(os.fsdecode(environment)),)  # noqa: PTH100
    return call("fix", None, command, options, before)


def add_arch(gpus: Gpus | None, paths: Paths, **options: Unpack[o.AddArch]) -> Report:
    """Compiles the PTX for the GPUs, and writes the machine code back. With `site`, give None."""
    return call("add-arch", gpus, paths, options)


def check(gpus: Gpus | None = None, paths: Paths = (), **options: Unpack[o.Check]) -> Report:
    """Says what will happen on the GPUs. With `site`, `exactly` or a baseline, give None."""
    return call("check", gpus, paths, options)


def doctor(paths: Paths = (), **options: Unpack[o.Doctor]) -> Report:
    """Says why environments will fail or start slowly."""
    return call("doctor", None, paths, options)


def status(paths: Paths = (), **options: Unpack[o.Status]) -> Report:
    """Says whether an installer has undone a patch."""
    return call("status", None, paths, options)


def sync(paths: Paths = (), **options: Unpack[o.Sync]) -> Report:
    """Patches environments again, as they were asked for."""
    return call("sync", None, paths, options)


def restore(paths: Paths = (), **options: Unpack[o.Restore]) -> Report:
    """Undoes `add_arch`."""
    return call("restore", None, paths, options)


def list(paths: Paths, **options: Unpack[o.List]) -> Report:
    """Describes each module's entries."""
    return call("list", None, paths, options)


def extract(paths: Paths, **options: Unpack[o.Extract]) -> Report:
    """Writes PTX and cubins as files under `output`."""
    return call("extract", None, paths, options)


def verify(paths: Paths, **options: Unpack[o.Verify]) -> Report:
    """Checks fatbins, the references to them, and the hashes of packages."""
    return call("verify", None, paths, options)


def prune(paths: Paths, **options: Unpack[o.Prune]) -> Report:
    """Drops the code that the GPUs in `keep` never run."""
    return call("prune", None, paths, options)


def mirror(gpus: Gpus, source: Path, **options: Unpack[o.Mirror]) -> Report:
    """Makes `output` a patched mirror of a conda channel or a directory of wheels."""
    return call("mirror", gpus, source, options)


def pack(gpus: Gpus, paths: Paths, **options: Unpack[o.Pack]) -> Report:
    """Builds the fatbin `output` from LLVM IR, PTX or cubins."""
    return call("pack", gpus, paths, options)


def cache(
    action: Literal["info", "clean", "limit", "export", "import"],
    archive: Paths | None = None,
    **options: Unpack[o.Cache],
) -> Report:
    """Looks after the compile cache. For "limit", give `max_size`."""
    return call("cache", action, () if archive is None else archive, options)


def run(
    command: Iterable[Path] = (),
    *,
    sidecar_dir: Path | None = None,
    record: Path | None = None,
    pid: int | None = None,
) -> int:
    """Runs a program with a sidecar store, or records what it uses. Gives its exit status."""
    options = {"sidecar_dir": sidecar_dir, "record": record, "pid": pid}
    words = [word for name, value in options.items() for word in spell(name, value)]
    return subprocess.call([program(), "run", *words, "--", *each(command)])
