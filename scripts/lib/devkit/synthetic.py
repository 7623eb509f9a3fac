"""Fatbins and libraries of any size, made without a CUDA compiler."""

import base64
import hashlib
import struct
import subprocess
import zipfile
from pathlib import Path

import zstandard

from devkit import fatbins

LTO_IR = 8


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


def library(
    path: Path, count: int, *libraries: str | Path, padding: int = 0, first_mark: int | None = None
) -> Path:
    """Half of its modules are wrapped, and half are bare, each with a function that loads it.

    Its run() hands over one of each. All have the same PTX. With `first_mark`, a number in the
    part of each entry's header that nothing reads makes every module unlike any other.
    """
    blob = path.with_suffix(".fatbin")
    blob.write_bytes(container(entry(ptx())))
    lines = ['.section .note.GNU-stack, "", @progbits']
    for i in range(count):
        section = '.nv_fatbin, "a"' if i % 2 else ".rodata"
        lines.append(f".section {section}; .balign 8; blob{i}:")
        if first_mark is None:
            lines.append(f'.incbin "{blob}"')
        else:
            lines.append(f'.incbin "{blob}", 0, 64; .quad {first_mark + i}; .incbin "{blob}", 72')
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


def device_link(path: Path, count: int) -> Path:
    """A library with one link of so many members, laid out as nvcc does."""

    def emit(content: bytes) -> str:
        return f".balign 8; .byte {','.join(map(str, content))}"

    lines = ['.section .note.GNU-stack, "", @progbits']
    for i in range(count):
        lines.append(f'.section __nv_relfatbin, "a"; m{i}: {emit(container(entry(ptx(i))))}')
        lines.append(f'.section .nvFatBinSegment, "aw"; .long 0x466243B1, 1; .quad m{i}, 0')
        lines.append(f'.section __nv_module_id, "a"; .asciz "_m{i}"')
    lines += [f'.asciz "def _m{i}"' for i in range(count)]
    lines.append(f'.section .nv_fatbin, "a"; link: {emit(container())}')
    lines.append('.section .nvFatBinSegment, "aw"; .long 0x466243B1, 2; .quad link, 0')
    command: list[str | Path] = ["gcc", "-shared", "-xassembler", "-", "-o", path]
    subprocess.run(command, input="\n".join(lines) + "\n", text=True, check=True)
    return path


def wheels(directory: Path, count: int) -> Path:
    """Each holds a fatbin of 100 kB that no other has, though all have the same PTX."""
    directory.mkdir()
    for i in range(count):
        info = f"demo{i}-1.dist-info"
        members = {
            "kernels.fatbin": container(entry(ptx()), entry(b"%8d" % i * 12_500, kind=LTO_IR)),
            f"{info}/METADATA": b"Metadata-Version: 2.1\nName: demo%d\nVersion: 1\n" % i,
            f"{info}/WHEEL": b"Wheel-Version: 1.0\nTag: py3-none-any\n",
        }
        record = f"{info}/RECORD,,\n"
        path = directory / f"demo{i}-1-py3-none-any.whl"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
                record += f"{name},sha256={digest.decode()},{len(content)}\n"
                archive.writestr(name, content)
            archive.writestr(f"{info}/RECORD", record)
    return directory


def cache(directory: Path, count: int) -> None:
    """Entries of 1 to 60 kB, which pass their checksums and hold no cubin."""
    for number in range(count):
        key = hashlib.sha256(b"%d" % number).digest()
        body = key * (32 + number * 77 % 1850)
        path = directory / "v1" / key.hex()[:2] / key.hex()[2:]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"FPCACHE1" + hashlib.sha256(key + body).digest() + body)
