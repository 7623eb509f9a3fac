"""Builds Windows fixtures, and runs them under Wine."""

import os
import struct
import subprocess
from functools import cache

from devkit import downloads, fatbins
from support.builds import parse_observation
from support.tools import TESTDATA, run

MINGW = "x86_64-w64-mingw32-gcc"
PREFERRED_BASE = 0x180000000
HOST_LINUX, HOST_WINDOWS = 0x10, 0x40


def as_built_on_windows(container):
    result = bytearray(container[:16])
    for entry in fatbins.entries(container):
        header = bytearray(entry.header)
        struct.pack_into("<Q", header, 0x28, entry.flags & ~HOST_LINUX | HOST_WINDOWS)
        result += header + entry.stored
    return bytes(result)


class Builder:
    def __init__(self, build):
        self.build = build
        self.fatbin = build.write(
            "windows.fatbin", as_built_on_windows(build.fatbin().read_bytes())
        )
        self.defines = (f'-DBLOB="{self.fatbin}"', f"-DBLOB_SIZE={self.fatbin.stat().st_size}")
        self.caller = build.make("call.exe", MINGW, TESTDATA / "call.c")
        # Beside the caller, where the loader looks.
        self.spy = self.caller.with_name("spy.dll")
        exports = self.caller.with_name("spy.def")
        options = ("-shared", "-DFIXTURE_API=", f"-Wl,--export-all-symbols,--output-def,{exports}")
        run(MINGW, *options, TESTDATA / "spy.c", "-o", self.spy)
        self.imports = self.caller.with_name("spy.lib")
        run("llvm-dlltool", "-m", "i386:x86-64", "-D", "spy.dll", "-d", exports, "-l", self.imports)

    def sources(self, code):
        return [TESTDATA / name for name in (code, "blobs.S", "wrapper.S")]

    @cache
    def mingw(self, *options, code="loads.c", name="fixture.dll"):
        """One wrapped module and two bare ones."""
        kind = ("-shared", f"-Wl,--image-base={PREFERRED_BASE:#x}") if ".dll" in name else ()
        parts = (*self.defines, "-DOWN_WRAPPER", *kind, *options, *self.sources(code), self.spy)
        # The default model reaches every extern through a stored pointer, which proves nothing.
        return self.build.make(name, MINGW, "-O2", "-mcmodel=small", *parts)

    @cache
    def lld_link(self, *link_options, compile_options=()):
        compiler = ("clang", "--target=x86_64-pc-windows-msvc", "-O2", "-c", "-DOWN_WRAPPER")
        objects = [
            self.build.make("part.obj", *compiler, *self.defines, *compile_options, source)
            for source in self.sources("loads.c")
        ]
        output = self.build.path("fixture.dll")
        options = ("/dll", "/noentry", "/nodefaultlib", f"/out:{output}", *link_options)
        run("lld-link", *options, *objects, self.imports)
        return output


class Wine:
    """Keeps one server running, since starting it takes most of a short program's time."""

    def __init__(self):
        self.variables = os.environ | {
            "WINEPREFIX": str(downloads.ROOT / "wine"),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml=",
            "LC_ALL": "C.UTF-8",
        }

    def detached(self, *command):
        quiet = subprocess.DEVNULL
        subprocess.run(command, env=self.variables, stdout=quiet, stderr=quiet, check=False)

    def __enter__(self):
        (downloads.ROOT / "wine").mkdir(exist_ok=True)
        self.detached("wineserver", "--persistent=600")
        self.detached("wine", "wineboot")
        return self

    def __exit__(self, *_):
        self.detached("wineserver", "--kill")

    def run(self, *command, **variables):
        return run("wine", *command, env=self.variables | variables, timeout=600)

    def observe(self, build_windows, path, relocated=False):
        if path.suffix == ".exe":
            return parse_observation(self.run(path, WINEPATH=str(build_windows.spy.parent)))
        occupied = [hex(PREFERRED_BASE)] if relocated else []
        (_, base), *rest = parse_observation(self.run(build_windows.caller, path, *occupied))
        assert (int(base) != PREFERRED_BASE) == relocated
        return rest
