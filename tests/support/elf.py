"""ELF files as pyelftools and readelf see them."""

import io
import subprocess

from elftools.elf.elffile import ELFFile


def read(path):
    return ELFFile(io.BytesIO(path.read_bytes()))


def section_names(path):
    return [section.name for section in read(path).iter_sections()]


def segments(path, kind):
    return [segment.header for segment in read(path).iter_segments(kind)]


def complaints(path):
    return subprocess.run(
        ["readelf", "-aW", path], capture_output=True, text=True, check=True
    ).stderr


def assert_well_formed(path, original=None):
    """readelf may complain only of what it does in the original."""
    assert complaints(path) == (complaints(original) if original else "")
    loads = segments(path, "PT_LOAD")
    assert [load.p_vaddr for load in loads] == sorted(load.p_vaddr for load in loads)
    assert all((load.p_vaddr - load.p_offset) % load.p_align == 0 for load in loads)
