"""Fatbins and libraries of any size, made without a compiler's help."""

import struct

import zstandard

from devkit import fatbins


def entry(payload, kind=fatbins.PTX, arch=52, plain_size=None):
    """With `plain_size`, the payload is a zstd frame."""
    stored = payload + bytes(-len(payload) % 8)
    flags = 0x11 | (fatbins.ZSTD if plain_size else 0)
    packed_size = len(payload) if plain_size else 0
    fields = (kind, 0x101, 64, len(stored), packed_size, 0, 0, 7, arch, 0, 0, flags, 0)
    return struct.pack("<HHIQIIHHIIIQQQ", *fields, plain_size or 0) + stored


def container(*entries):
    return fatbins.SIGNATURE + struct.pack("<Q", sum(map(len, entries))) + b"".join(entries)


def ptx(number=0):
    return b".version 7.0\n.target sm_52\n.address_size 64\n.entry k%d() { ret; }\n\0" % number


def zstd_entry(text, plain_size):
    return entry(zstandard.compress(text), plain_size=plain_size)


def library(build, count, distinct=1, padding=0):
    """Half of its modules are wrapped, and half are bare, each with a function that loads it."""
    blobs = [build.write("blob", container(entry(ptx(i)))) for i in range(distinct)]
    lines = ['.section .note.GNU-stack, "", @progbits']
    for i in range(count):
        section = '.nv_fatbin, "a"' if i % 2 else ".rodata"
        lines.append(f'.section {section}; .balign 8; blob{i}: .incbin "{blobs[i % distinct]}"')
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
    source = build.write("many.s", "\n".join(lines) + "\n")
    linker = ("-fuse-ld=lld", f"-Wl,-rpath,{build.spy().parent}")
    return build.make("libmany.so", "gcc", "-shared", source, build.spy(), *linker)
