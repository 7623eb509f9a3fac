"""Libraries whose modules a program can read one by one, and what becomes of those."""

import contextlib
import ctypes
import fcntl
import os
import struct
from functools import cache

from devkit import synthetic
from support import old_stores
from support.tools import TESTDATA
from support.windows import MINGW

COUNT = 12
ALL = range(COUNT)
# Much more than the kernel maps around a page that is read.
PADDING = 300_000
# Its arguments are a driver, the spans to read of each library, and "exit" or "kill".
READS = """
import ctypes, json, os, sys, time
import tensorflow
ctypes.CDLL(sys.argv[1])
for path, spans in json.loads(sys.argv[2]).items():
    ctypes.CDLL(path)
    rows = [line.split() for line in open("/proc/self/maps") if line.rstrip().endswith(path)]
    for offset, size in spans:
        row = [row for row in rows if int(row[2], 16) <= offset and row[1][0] == "r"][-1]
        ctypes.string_at(int(row[0].split("-")[0], 16) + offset - int(row[2], 16), size)
if sys.argv[3] == "kill":
    time.sleep(2)
    os.kill(os.getpid(), 9)
"""


def text(number):
    return synthetic.ptx(number)[:-1] + b"//" + b"-" * PADDING + b"\n"


def source(build, numbers, for_windows=False):
    """The wrapper of each module is exported under the name "m" and its place."""
    data, wrappers = (".nv_fatb", ".nvFatBi") if for_windows else (".nv_fatbin", ".nvFatBinSegment")
    lines = [] if for_windows else ['.section .note.GNU-stack, "", @progbits']
    for place, number in enumerate(numbers):
        blob = build.write("a.fatbin", synthetic.container(synthetic.entry(text(number) + b"\0")))
        lines.append(f'.section {data}, "{"dr" if for_windows else "a"}"; .balign 8')
        lines.append(f'blob{place}: .incbin "{blob}"')
        lines.append(f'.section {wrappers}, "{"dw" if for_windows else "aw"}"; .balign 8')
        lines.append(f".globl m{place}; m{place}: .long 0x466243B1, 1; .quad blob{place}, 0")
    return build.write("modules.s", "\n".join(lines) + "\n")


@cache
def library(build, numbers=ALL, for_windows=False):
    name, compiler = ("modules.dll", MINGW) if for_windows else ("libmodules.so", "gcc")
    return build.make(name, compiler, "-shared", source(build, numbers, for_windows))


@cache
def reader(build, for_windows=False):
    """testdata/reads.c. On Linux it has a library under the driver's name, as any user of a GPU."""
    program = TESTDATA / "reads.c"
    if for_windows:
        return build.make("reads.exe", MINGW, program)
    return build.make("reads", "gcc", program, "-Wl,--no-as-needed", empty_driver(build), "-ldl")


@cache
def empty_driver(build):
    return build.make("libcuda.so.1", "gcc", "-shared", build.write("a.c", "void run(void) {}"))


@cache
def pages_are_exact():
    """Whether userfaultfd has asynchronous write protection here."""
    handle = ctypes.CDLL(None).syscall(323, 1)
    if handle < 0:
        return False
    with os.fdopen(handle, "rb", buffering=0) as file, contextlib.suppress(OSError):
        return bool(fcntl.ioctl(file, 0xC018AA3F, struct.pack("QQQ", 0xAA, 1 << 15, 0)))
    return False


def write(directory, *numbers, name="run.txt", text=text):
    """A record, as docs/internals/formats.md describes it."""
    path = directory / "v1/runs" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{name_of(text(n))} {len(text(n))}\n" for n in numbers))
    return directory


@cache
def name_of(content):
    low, high = old_stores.sidecar_hash(content)
    return f"{high:016x}{low:016x}"


def places(file):
    """Of the modules of a report's file, those that the record has."""
    reasons = [module["verdicts"][0]["reason"] for module in file["modules"]]
    return [place for place, reason in enumerate(reasons) if reason != "unused"]
