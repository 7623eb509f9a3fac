"""A second reader of fatbins, which shares nothing with libfatbin."""

import mmap
import struct
from collections.abc import Iterator
from dataclasses import dataclass

import lz4.block
import zstandard

SIGNATURE = bytes.fromhex("50ed55ba01001000")
PTX, CUBIN = 1, 2
LZ4, ZSTD = 0x2000, 0x8000


@dataclass(frozen=True)
class Entry:
    header: bytes
    stored: bytes

    def field(self, offset: int, size: int) -> int:
        return int.from_bytes(self.header[offset : offset + size], "little")

    @property
    def kind(self) -> int:
        return self.field(0, 2)

    @property
    def arch(self) -> int:
        return self.field(0x1C, 4)

    @property
    def flags(self) -> int:
        return self.field(0x28, 8)

    @property
    def options(self) -> list[str]:
        descriptor = self.field(0x14, 4)
        start, size = self.field(descriptor, 4), self.field(descriptor + 4, 4)
        return self.header[start : start + size].decode().split() if descriptor else []

    @property
    def payload(self) -> bytes:
        compressed = self.stored[: self.field(0x10, 4)]
        if self.flags & LZ4:
            return bytes(lz4.block.decompress(compressed, uncompressed_size=self.field(0x38, 8)))
        if self.flags & ZSTD:
            return zstandard.decompress(compressed, self.field(0x38, 8))
        return self.stored


def entries(container: bytes) -> list[Entry]:
    found = []
    position, end = 16, 16 + struct.unpack_from("<Q", container, 8)[0]
    while position < end:
        header_size, stored_size = struct.unpack_from("<IQ", container, position + 4)
        payload = position + header_size
        found.append(Entry(container[position:payload], container[payload : payload + stored_size]))
        position = payload + stored_size
    return found


def containers(data: bytes | mmap.mmap) -> Iterator[bytes]:
    """Every container in an unpatched file, by its signature."""
    position = 0
    while (position := data.find(SIGNATURE, position)) >= 0:
        size = 16 + struct.unpack_from("<Q", data, position + 8)[0]
        yield data[position : position + size]
        position += size
