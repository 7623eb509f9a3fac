"""Entries of the compile cache, made by the manual's description of version 1."""

import hashlib
import struct

import lz4.block


def hash_fields(*fields):
    return hashlib.sha256(b"".join(struct.pack("<Q", len(f)) + f for f in fields)).digest()


def store_entry(fatpatch, text, cubin):
    """For sm_120, from the program's ptxas 13.5."""
    identity = hash_fields(fatpatch.ptxas[0].read_bytes(), b"13.5.37")
    key = hash_fields(b"whole", identity, b"sm_120", text)
    body = struct.pack("<Q", len(cubin)) + lz4.block.compress(cubin, store_size=False)
    entry = fatpatch.cache / "v1" / key.hex()[:2] / key.hex()[2:]
    entry.parent.mkdir(parents=True)
    entry.write_bytes(b"FPCACHE1" + hashlib.sha256(key + body).digest() + body)
