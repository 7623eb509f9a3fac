"""Fatbins and libraries of any size, made without a CUDA compiler."""

import struct
import subprocess
from pathlib import Path

import zstandard

from devkit import fatbins


def entry(payload: bytes, kind: int = fatbins.PTX, plain_size: int = 0) -> bytes:
    """For sm_52. With `plain_size`, the payload is a zstd frame."""
    stored = payload + bytes(-len(payload) % 8)
    flags = 0x11 | (fatbins.ZSTD if plain_size else 0)
    packed_size = len(payload) if plain_size else 0
    fields = (kind, 0x101, 64, len(stored), packed_size, 0, 0, 7, 52, 0, 0, flags, 0, plain_size)
    return struct.pack("<HHIQIIHHIIIQQQ", *fields) + stored


def container(*entries: bytes) -> bytes:
    return fatbins.SIGNATURE + struct.pack("<Q", sum(map(len, entries))) + b"".join(entries)


def ptx(number: int = 0) -> bytes:
    return b".version 7.0\n.target sm_52\n.address_size 64\n.entry k%d() { ret; }\n\0" % number


def zstd_entry(text: bytes, plain_size: int) -> bytes:
    return entry(zstandard.compress(text), plain_size=plain_size)


def library(path: Path, count: int, *libraries: str | Path, padding: int = 0) -> Path:
    """Half of its modules are wrapped, and half are bare, each with a function that loads it.

    Its run() hands over one of each. All have the same PTX.
    """
    blob = path.with_suffix(".fatbin")
    blob.write_bytes(container(entry(ptx())))
    lines = ['.section .note.GNU-stack, "", @progbits']
    for i in range(count):
        section = '.nv_fatbin, "a"' if i % 2 else ".rodata"
        lines.append(f'.section {section}; .balign 8; blob{i}: .incbin "{blob}"')
        lines.append(
            f'.section .nvFatBinSegment, "aw"; wrapper{i}: .long 0x466243B1, 1; .quad blob{i}, 0'
            if i % 2
            else f".text; load{i}: .cfi_startproc; lea blob{i}(%rip), %rsi;"
            "jmp cuModuleLoadData@PLT; .cfi_endproc"
        )
    lines.append(".section .rodata; .zero 32")
    lines.append(".text; .globl run; run: .cfi_startproc; push %rax; mov %rsp, %rdi; call load0")
    lines.append("lea wrapper1(%rip), %rdi; call __cudaRegisterFatBinary@PLT; pop %rax; ret")
    lines.append(".cfi_endproc")
    if padding:
        lines.append(f'.section .ldata, "awl"; .byte 1; .zero {padding}')
    command = ["gcc", "-shared", "-xassembler", "-", "-xnone", *libraries, "-o", path]
    subprocess.run(command, input="\n".join(lines) + "\n", text=True, check=True)
    blob.unlink()
    return path
