"""NVIDIA's own code as the judge of ours: plain ptxas, and libnvJitLink."""

import ctypes
import faulthandler
import io
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from elftools.elf.elffile import ELFFile

from devkit import corpus, fatbins

FATBIN_INPUT = 4


class Refusal(Exception):
    pass


@cache
def load(directory, name):
    return ctypes.CDLL(directory() / name)


def strings(texts):
    return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts))


def fetch(library, getter, handle):
    size = ctypes.c_size_t()
    getattr(library, f"{getter}Size")(handle, ctypes.byref(size))
    room = ctypes.create_string_buffer(size.value + 1)
    getattr(library, getter)(handle, room)
    return room.raw[: size.value]


def plain_cubin(fatpatch, ptx, arch, *options):
    """What the ptxas that fatpatch was given makes of a PTX entry, with its recorded options."""
    with tempfile.TemporaryDirectory() as directory:
        source, cubin = Path(directory, "a.ptx"), Path(directory, "a.cubin")
        source.write_bytes(ptx.payload.rstrip(b"\0"))
        command = [*fatpatch.ptxas, f"--gpu-name={arch}", *ptx.options, *options]
        result = subprocess.run([*command, source, "-o", cubin], capture_output=True, check=False)
        if result.returncode:
            raise Refusal(result.stderr)
        return cubin.read_bytes()


def link(fatbin, arch):
    """What libnvJitLink makes of the entry that it picks; nothing if it refuses or crashes."""
    linker, handle = load(corpus.nvjitlink, "libnvJitLink.so.12"), ctypes.c_void_p()
    reading, writing = os.pipe()
    if child := os.fork():
        os.close(writing)
        with os.fdopen(reading, "rb") as pipe:
            linked = pipe.read()
        os.waitpid(child, 0)
        return linked
    try:
        faulthandler.disable()
        size = ctypes.c_size_t(len(fatbin))
        if not (
            linker.nvJitLinkCreate(ctypes.byref(handle), 1, strings([f"-arch={arch}"]))
            or linker.nvJitLinkAddData(handle, FATBIN_INPUT, fatbin, size, b"module")
            or linker.nvJitLinkComplete(handle)
        ):
            with os.fdopen(writing, "wb") as pipe:
                pipe.write(fetch(linker, "nvJitLinkGetLinkedCubin", handle))
    finally:
        os._exit(0)


def sections(cubin):
    """Code, constants, each kernel's attributes and all else, but the note that names the tool."""
    image = ELFFile(io.BytesIO(cubin))
    return {"flags": image["e_flags"]} | {
        each.name: (
            each["sh_size"],
            each["sh_info"],
            each["sh_type"] == "SHT_NOBITS" or each.data(),
        )
        for each in image.iter_sections()
        if each.name != ".note.nv.tkinfo"
    }


def differences(ours, theirs):
    ours, theirs = sections(ours), sections(theirs)
    return sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name))


def machine_code(cubin):
    return {name: part[2] for name, part in sections(cubin).items() if name.startswith(".text.")}


def ptx_for(entries, gpu):
    """The nearest that is not for a later GPU; of equals, the last."""
    usable = [each for each in entries if each.kind == fatbins.PTX and each.arch <= gpu]
    return max(reversed(usable), key=lambda each: each.arch, default=None)


def picks(fatbin, arch):
    """The entries that libnvJitLink reads, which are those whose damage it notices."""
    expected = link(fatbin, arch)
    assert expected
    position, picked = 16, []
    for entry in fatbins.entries(fatbin):
        position += len(entry.header)
        size = len(entry.stored)
        damaged = fatbin[:position] + b"\xff" * size + fatbin[position + size :]
        picked += [entry] * (link(damaged, arch) != expected)
        position += size
    return picked
