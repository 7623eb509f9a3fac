"""Builds Windows fixtures, and runs them under Wine."""

import shutil
import struct
from functools import cache
from pathlib import Path

from devkit import corpus, fatbins, wine
from support.builds import parse_observation
from support.program import Program
from support.tools import ROOT, TESTDATA, run

BUILD = "build/windows"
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
    def helper(self, name, *options):
        """A program from testdata/windows."""
        source = TESTDATA / f"windows/{name}.c"
        return self.build.make(
            f"{name}.exe", MINGW, "-s", "-DWIN32_LEAN_AND_MEAN", *options, source
        )

    @cache
    def native(self, wine):
        return NativeBuilder(self, wine)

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


class NativeBuilder:
    """As builds.Builder, but its libraries are DLLs, whatever their names say."""

    def __init__(self, builder, wine):
        self.builder, self.wine = builder, wine

    def __getattr__(self, name):
        return getattr(self.builder.build, name)

    def library(self, *options):
        """A DLL has no search path, so one that is asked for becomes a string in it."""
        parts = []
        for option in options:
            text = str(option).removeprefix("-Wl,-rpath,")
            is_path = text != str(option)
            parts.append(self.write("path.c", f'char path[] = "{text}";') if is_path else option)
        return self.builder.mingw(*parts)

    def spy(self):
        return self.builder.spy

    def observe(self, path):
        return self.wine.observe(self.builder, path)


class Wine(wine.Wine):
    fatpatch = ROOT / BUILD / "fatpatch.exe"

    def run(self, *command, **variables):
        return run(*self.command, *command, env=self.variables | variables, timeout=600)

    def observe(self, build_windows, path, relocated=False):
        if path.suffix == ".exe":
            return parse_observation(self.run(path, WINEPATH=str(build_windows.spy.parent)))
        occupied = [hex(PREFERRED_BASE)] if relocated else []
        (_, base), *rest = parse_observation(self.run(build_windows.caller, path, *occupied))
        assert (int(base) != PREFERRED_BASE) == relocated
        return rest


def as_windows_writes(path):
    return "Z:" + str(path).replace("/", "\\")


class Executable(Program):
    """fatpatch.exe with NVIDIA's ptxas.exe. Linux's paths work on its current drive, Z."""

    KILLED = 9
    ENLARGE_CACHE = "setx CUDA_CACHE_MAXSIZE 4294967296"

    def __init__(self, directory, wine, builder):
        super().__init__(ROOT / BUILD / "fatpatch.exe", directory)
        self.wine, self.builder = wine, builder
        self.ptxas = [corpus.newest_cuda_for_windows() / "ptxas.exe"]
        # Wine looks for its server in TMPDIR, so the program uses Windows' own place.
        self.variables = wine.variables | {"FATPATCH_CACHE_DIR": str(self.cache)}
        self.scratch = next(wine.prefix.glob("drive_c/users/**/Temp"))
        shutil.rmtree(self.scratch)
        self.scratch.mkdir()

    def command(self, *arguments):
        # Wine decodes arguments by the locale, which a test may have changed.
        return ["env", "LC_ALL=C.UTF-8", *self.wine.command, *super().command(*arguments)]

    def attempt(self, *arguments, **options):
        """Takes the drive off the paths that it prints."""
        result = super().attempt(*arguments, **options)
        if result.returncode == self.KILLED:
            # Wine's server closes a dead process's files, and has done so once it serves another.
            self.wine.run(self.builder.helper("echo", "-municode"))
        result.stdout = result.stdout and result.stdout.replace("Z:/", "/")
        result.stderr = result.stderr and result.stderr.replace("Z:/", "/")
        return result

    def native_builder(self, build):
        return self.builder.native(self.wine)

    def use_cuda12(self):
        self.ptxas = [corpus.cuda12_for_windows() / "ptxas.exe"]

    def use_faulty(self):
        self.path = ROOT / BUILD / "bin/fatpatch-faulty.exe"
        # For its companion.
        self.variables["WINEPATH"] = str(ROOT / BUILD)

    def use_counting_ptxas(self):
        state = self.directory / "tools"
        state.mkdir()
        self.variables |= {"STATE": str(state), "REAL_PTXAS": as_windows_writes(self.ptxas[0])}
        self.ptxas = [shutil.copy(self.builder.helper("ptxas"), state)]
        return state / "runs"

    def use_linker(self):
        """Lays ptxas and nvJitLink out as pip does, under a name that no code page holds."""
        self.use_cuda12()
        site = self.directory / "é 漢/nvidia"
        ptxas = self.copy(Path(self.ptxas[0]), site / "cuda_nvcc/bin/ptxas.exe")
        library = corpus.nvjitlink_for_windows()
        (site / "nvjitlink").mkdir()
        (site / "nvjitlink/bin").symlink_to(library.parent)
        self.ptxas = [ptxas]
