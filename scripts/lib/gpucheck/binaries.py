"""As much of cubins and fatbins as gpu-check reads and writes for itself."""

from __future__ import annotations

import struct

NO_BITS = 8
FATBIN_HEADER = 16
COMPRESSED = 0x2000 | 0x8000
PTX, CUBIN = 1, 2


def sections(cubin: bytes) -> dict[str, tuple[int, int, bytes]]:
    """Code, constants, each kernel's attributes and all else, but the note that names the tool."""
    table, flags = struct.unpack_from("<QI", cubin, 0x28)
    stride, count, names_index = struct.unpack_from("<HHH", cubin, 0x3A)
    headers = [struct.unpack_from("<II16xQQ4xI", cubin, table + i * stride) for i in range(count)]
    names = headers[names_index][2]
    found = {"flags": (flags, 0, b"")}
    for name, kind, offset, size, info in headers:
        text = cubin[names + name : cubin.index(b"\0", names + name)].decode()
        found[text] = size, info, b"" if kind == NO_BITS else cubin[offset : offset + size]
    found.pop(".note.nv.tkinfo", None)
    return found


def differences(ours: bytes, theirs: bytes) -> list[str]:
    left, right = sections(ours), sections(theirs)
    return sorted(name for name in {*left, *right} if left.get(name) != right.get(name))


def machine_code(cubin: bytes) -> dict[str, bytes]:
    return {name: part[2] for name, part in sections(cubin).items() if name.startswith(".text.")}


def entries(fatbin: bytes) -> dict[int, bytes]:
    """The last entry of each kind in the first container."""
    found, position = {}, FATBIN_HEADER
    while position < FATBIN_HEADER + struct.unpack_from("<Q", fatbin, 8)[0]:
        kind, header, payload = struct.unpack_from("<H2xIQ", fatbin, position)
        found[kind] = fatbin[position : position + header + payload]
        position += header + payload
    return found


def with_payload(entry: bytes, payload: bytes) -> bytes:
    header = bytearray(entry[: struct.unpack_from("<I", entry, 4)[0]])
    payload += bytes(-len(payload) % 8)
    struct.pack_into("<QI", header, 0x08, len(payload), 0)
    struct.pack_into("<Q", header, 0x28, struct.unpack_from("<Q", header, 0x28)[0] & ~COMPRESSED)
    struct.pack_into("<Q", header, 0x38, 0)
    return bytes(header) + payload


def container(*parts: bytes) -> bytes:
    body = b"".join(parts)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, FATBIN_HEADER, len(body)) + body
