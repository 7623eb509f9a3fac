"""Sidecar stores of version 1: by the release that wrote them, or quickly by their format."""

import shutil
import struct
from functools import cache

import pefile

from devkit import fatbins
from support import sidecars
from support.tools import ROOT, run

RELEASE = "2d792e7"
WORD = 2**64 - 1
KEYS = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93, 0xA0761D6478BD642F)


@cache
def released_program(build):
    home = build.path("release")
    home.mkdir()
    run("git", "-C", ROOT, "archive", f"--output={home}.tar", RELEASE)
    run("tar", "-xf", f"{home}.tar", "-C", home)
    run("cmake", "-S", home, "-B", home / "build", "-G", "Ninja")
    run("cmake", "--build", home / "build")
    return home / "build/bin/fatpatch"


def fold(a, b):
    return (a * b ^ a * b >> 64) & WORD


def sidecar_hash(data):
    low, high = KEYS[0] ^ len(data), KEYS[1]
    for a, b, c, d in struct.iter_unpack("<4Q", data + bytes(-len(data) % 32)):
        low, high = (
            fold(a ^ KEYS[2], b ^ low) + (high ^ a) + b & WORD,
            fold(c ^ KEYS[3], d ^ high) + (low ^ c) + d & WORD,
        )
    return fold(low, KEYS[0]) + fold(high, KEYS[1]) & WORD, fold(low, KEYS[2]) ^ high


def key_of(originals):
    key = (0, 0)
    for original in originals:
        key = sidecar_hash(struct.pack("<4Q", *key, *sidecar_hash(original)))
    return f"{key[1]:016x}{key[0]:016x}"


def stored_modules(store, originals):
    """For each of a key's modules, its fatbin and the notes on its cubins."""
    key = key_of(originals)
    (pack,) = (path.read_bytes() for path in store.glob(f"v2/packs/*/{key}/*.pack"))
    notes = 40 + 24 * len(originals)
    for offset, size, first, count in struct.iter_unpack("<2Q2I", pack[40:notes]):
        yield pack[offset : offset + size], pack[notes + 8 * first : notes + 8 * (first + count)]


def entry_for(store, library, source, wrapper_count=None):
    """The name and the content. An ELF library's addresses must be its offsets."""
    content = library.read_bytes()
    if content.startswith(b"MZ"):
        content = pefile.PE(data=content).get_memory_mapped_image()
    (shape,) = store.glob("v2/layouts/*/*")
    wrappers = list(struct.iter_unpack("<3Q", shape.read_bytes()))
    wrapped = [content[address : address + size] for _, address, size in wrappers]
    modules = list(zip(wrapped, wrappers, stored_modules(store, wrapped), strict=True))
    modules = modules[:wrapper_count]
    for original in set(fatbins.containers(content)) - set(wrapped):
        if list(store.glob(f"v2/packs/*/{key_of([original])}")):
            modules.append((original, (0, 0, 0), *stored_modules(store, [original])))
    modules = [each for each in modules if each[2][1]]
    modules.sort(key=lambda each: (len(each[0]), sidecar_hash(each[0])[0]))

    path = f"{source}\0".encode()
    notes = b"".join(each[2][1] for each in modules)
    index_size = 56 + 80 * len(modules) + len(notes) + len(path)
    rows, body, first = b"", bytes(-index_size % 64), 0
    for original, (slot, address, _), (fatbin, own) in modules:
        identity = (len(original), *sidecar_hash(original), sidecar_hash(original[:1024])[0])
        place = (index_size + len(body), len(fatbin), sidecar_hash(fatbin)[0])
        rows += struct.pack("<9Q2I", *identity, slot, address, *place, first, len(own) // 8)
        body += fatbin + bytes(-len(fatbin) % 64)
        first += len(own) // 8
    layout = int(shape.parent.name, 16)
    counts = (index_size + len(body), layout, len(modules), len(notes) // 8, len(path))
    index = struct.pack("<5Q", *counts) + rows + notes + path
    entry = b"FPSIDEC1" + struct.pack("<Q", sidecar_hash(index)[0]) + index + body
    return f"{layout:016x}-{sidecar_hash(rows)[0]:016x}.entry", entry


def outdate_library(store):
    shutil.rmtree(store / "preload", ignore_errors=True)
    for path in store.glob("fatpatch-sidecar-*"):
        path.write_bytes(path.read_bytes().replace(b"add_store_2", b"add_store_1"))


def make_old(store, library, source, wrapper_count=None):
    """Turns a store that has one library into one of version 1. Its library is not to be run."""
    name, entry = entry_for(store, library, source, wrapper_count)
    shutil.rmtree(store / "v2")
    (store / name).write_bytes(entry)
    (store / f"{name}.{library.stat().st_size}-1700000000").touch()
    outdate_library(store)
    assert not sidecars.packs(store)
