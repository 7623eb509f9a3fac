"""Builds aarch64 fixtures, and runs them under qemu-user."""

from functools import cache

from support.builds import parse_observation
from support.tools import TESTDATA, run

GCC = ("aarch64-linux-gnu-gcc",)
CLANG = ("clang", "--target=aarch64-linux-gnu")
STRIP = "aarch64-linux-gnu-strip"
LIBRARY = ("libfixture.so", "-shared", "-fPIC")
PIE = ("fixture", "-fPIE", "-pie", "main.c")
FIXED = ("fixture", "-fno-pie", "-no-pie", "main.c")

# Before a command, this has the kernel hand aarch64 programs to qemu, for that command alone.
REGISTER = r"""mount -t binfmt_misc none /proc/sys/fs/binfmt_misc &&
    printf %s ":aarch64:M:18:\xb7\x00::$(command -v qemu-aarch64):" \
    >/proc/sys/fs/binfmt_misc/register"""
AS_NATIVE = ("unshare", "--map-root-user", "--mount", "sh", "-c", f'{REGISTER} && exec "$@"', "sh")


class Builder:
    def __init__(self, build):
        self.build = build
        self.defines = (
            f'-DBLOB="{build.fatbin()}"',
            f"-DBLOB_SIZE={build.fatbin().stat().st_size}",
        )
        options = ("-shared", "-fPIC", "-Wl,-soname,libspy.so")
        self.spy = build.make("libspy.so", *GCC, *options, TESTDATA / "spy.c")
        self.caller = build.make("call", *GCC, TESTDATA / "call.c")
        # A section is cut only by whole pages of 64 KiB.
        self.filler = build.write(
            "filler.s", '.section .note.GNU-stack\n.section .nv_fatbin, "a"\n.zero 65536\n'
        )

    @cache
    def link(self, name, *options, compiler=GCC):
        """One wrapped module and two bare ones. Files in testdata/ may stand among the options."""
        parts = [*options, "blobs.S", "wrapper.S", self.filler]
        parts.append("spy.c" if "-static" in options else self.spy)
        paths = [TESTDATA / part if str(part).endswith((".c", ".S")) else part for part in parts]
        return self.build.make(name, *compiler, "-O2", "-DOWN_WRAPPER", *self.defines, *paths)

    def observe(self, path, *variables):
        # glibc does not sign the pointers that a PLT made with pac-plt checks.
        emulator = ("qemu-aarch64", "-cpu", "max,pauth=off", "-L", "/usr/aarch64-linux-gnu")
        search = (
            "-E",
            f"LD_LIBRARY_PATH={self.spy.parent}",
            *(word for each in variables for word in ("-E", each)),
        )
        command = (self.caller, path) if ".so" in path.name else (path,)
        return parse_observation(run(*emulator, *search, *command, timeout=60))
