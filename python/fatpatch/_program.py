"""Runs the program, and reads its JSON."""

from __future__ import annotations

import json
import os
import pathlib
import shutil
import signal
import subprocess
import sys
import tempfile
import warnings
from typing import IO, Any, Callable, Iterable, Iterator, Mapping, Union

from .reports import Progress, Report, read

Path = Union[str, bytes, "os.PathLike[str]", "os.PathLike[bytes]"]
Paths = Union[Path, Iterable[Path]]
Gpus = Union[str, float, Iterable[Union[str, float]]]

LISTS_OF_GPUS = ("arch", "exactly", "keep")
# Windows allows 32,767 characters in a command line.
LONGEST_PATHS = 16_000


class Error(Exception):
    """The run as a whole failed. `report` is None if the program gave none."""

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report


class UsageError(Error, ValueError):
    """An argument or an option is wrong."""


def program() -> str:
    """The path of the program that was installed with this package, or else of that on PATH."""
    folders = ("bin", "Scripts")
    prefixes = [*pathlib.Path(__file__).parents][1:5]
    places = [str(prefix / folder) for prefix in prefixes for folder in folders]
    found = shutil.which("fatpatch", path=os.pathsep.join([*places, *os.get_exec_path()]))
    if not found:
        raise Error("the fatpatch program is not installed; install the wheel again")
    return found


def each(value: Any) -> Iterator[str]:
    for item in [value] if isinstance(value, (str, bytes, int, float, os.PathLike)) else value:
        if isinstance(item, float):
            yield f"{item:f}".rstrip("0").rstrip(".")
        else:
            yield str(item) if isinstance(item, int) else os.fsdecode(item)


def each_gpu(value: Any) -> Iterator[str]:
    """A compute capability keeps its point: 12.0 is not 12."""
    for item in [value] if isinstance(value, (str, bytes, int, float)) else value:
        yield from [str(item)] if isinstance(item, float) else each(item)


def spell(name: str, value: Any) -> Iterator[str]:
    option = f"--{name.replace('_', '-')}"
    if value is True:
        yield option
    elif value is not None and value is not False:
        values = [",".join(each_gpu(value))] if name in LISTS_OF_GPUS else each(value)
        # CUDA 12.0 keeps its point too, and driver 580 may have one.
        values = each_gpu(value) if name == "driver" else values
        yield from (f"{option}={item}" for item in values)


def follow(lines: Iterable[bytes], progress: Callable[[Progress], object] | None) -> str:
    """Gives what was said in plain text, which matters only if no report follows."""
    said = []
    for line in lines:
        # A crash may cut the last one short.
        event = json.loads(line) if line.startswith(b"{") and line.endswith(b"}\n") else {}
        if "phase" in event and progress:
            progress(read(Progress, event))
        elif "warning" in event:
            warnings.warn(event["warning"], RuntimeWarning, stacklevel=5)
        elif not event:
            said.append(line.decode(errors="replace"))
    return "".join(said)


def conclude(text: bytes, status: int, said: str) -> Report:
    if status == 130:
        raise KeyboardInterrupt
    if status not in (0, 1, 2) or not text:
        raise Error(f"fatpatch ended with status {status}\n{said}".strip())
    report = read(Report, json.loads(text))
    failures = [(report.error, "")] if report.error else []
    for run in (report, *report.parts):
        failures += [
            (i.error, f"{i.path}: ") for i in run.inputs if i.error and i.error.kind == "usage"
        ]
    for failure, subject in failures:
        raise (UsageError if failure.kind == "usage" else Error)(subject + failure.message, report)
    return report


def call(
    command: str,
    first: Gpus | None,
    paths: Paths,
    options: Mapping[str, Any],
    before: Iterable[str] = (),
) -> Report:
    words = [program(), command, "--json", "--json-progress", *before]
    for name, value in options.items():
        words += spell(name, value) if name != "progress" else ()
    names = [*each(paths)]
    is_long = command not in ("fix", "cache") and len(" ".join(names)) > LONGEST_PATHS
    words += ["--stdin", "--"] if is_long else ["--"]
    words += [] if first is None else [",".join(each_gpu(first))]
    with tempfile.TemporaryFile() as listed:
        if is_long:
            listed.writelines(os.fsencode(name) + b"\0" for name in names)
            listed.seek(0)
        return communicate(words if is_long else words + names, listed, options.get("progress"))


def communicate(
    words: list[str], source: IO[bytes], progress: Callable[[Progress], object] | None
) -> Report:
    # In a session of its own it gets one interrupt, which is ours.
    with tempfile.TemporaryFile() as output, subprocess.Popen(
        words,
        stdin=source,
        stdout=output,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            said = follow(process.stderr or (), progress)
        except BaseException:
            process.terminate() if sys.platform == "win32" else process.send_signal(signal.SIGINT)
            process.communicate()
            raise
        status = process.wait()
        output.seek(0)
        return conclude(output.read(), status, said)
