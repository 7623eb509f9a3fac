"""Small wheels, and the real tools that install them."""

import base64
import csv
import hashlib
import io
import os
import struct
import sys
import zipfile
from pathlib import Path

from support.tools import run

BIN = Path(sys.executable).parent
NAME = "demo-1.0-py3-none-any.whl"
LIBRARY = "demo/libfixture.so"
INFO = "demo-1.0.dist-info"
PROVENANCE = f"{INFO}/sboms/fatpatch.cdx.json"


def record_hash(content):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip(
        "="
    )


def members_for(library, extra=None, version="1.0", platform="any", **csv_options):
    info = f"demo-{version}.dist-info"
    # The description looks like a field, and must not be taken for one.
    metadata = f"Metadata-Version: 2.1\nName: demo\nVersion: {version}\n\nVersion: 0\n"
    tags = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-{platform}\n\n"
    members = {
        "demo/__init__.py": b"",
        LIBRARY: library.read_bytes(),
        f"demo-{version}.data/data/share/demo.txt": b"data\n" * 100,
        **(extra or {}),
        f"{info}/METADATA": metadata.encode(),
        f"{info}/WHEEL": tags.encode(),
    }
    text = io.StringIO()
    rows = [(n, record_hash(c), len(c)) for n, c in members.items() if not n.endswith("/")]
    csv.writer(text, **{"lineterminator": "\n"} | csv_options).writerows(
        [*rows, (f"{info}/RECORD", "", "")]
    )
    return members | {f"{info}/RECORD": text.getvalue().encode()}


def write(path, members, method=zipfile.ZIP_DEFLATED, descriptors=False, zip64=False):
    class Unseekable(io.BytesIO):
        def seek(self, *_):
            raise OSError

    stream = Unseekable() if descriptors else io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            info = zipfile.ZipInfo(name, (2020, 5, 6, 7, 8, 10))
            info.compress_type = method
            info.external_attr = (0o100755 if name.endswith(".so") else 0o100644) << 16
            with archive.open(info, "w", force_zip64=zip64) as member:
                member.write(content)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(stream.getvalue())
    return path


def stored_bytes(path, name):
    with zipfile.ZipFile(path) as archive, path.open("rb") as file:
        info = archive.getinfo(name)
        file.seek(info.header_offset + 26)
        file.seek(sum(struct.unpack("<HH", file.read(4))), os.SEEK_CUR)
        return file.read(info.compress_size)


def read(path, name):
    with zipfile.ZipFile(path) as archive:
        return archive.read(name)


def assert_sound(path):
    """RECORD is complete and true, and the zip has nothing that PyPI refuses."""
    with zipfile.ZipFile(path) as archive, path.open("rb") as file:
        assert archive.comment == b""
        position = 0
        for info in archive.infolist():
            assert (info.header_offset, info.flag_bits & 0x8, info.comment) == (position, 0, b"")
            file.seek(position + 14)
            crc, _, size, name_size, extra_size = struct.unpack("<IIIHH", file.read(16))
            assert (crc, size) == (info.CRC, min(info.file_size, 0xFFFFFFFF))
            position += 30 + name_size + extra_size + info.compress_size
        assert position == archive.start_dir

        (record,) = (name for name in archive.namelist() if name.endswith(".dist-info/RECORD"))
        rows = list(csv.reader(io.StringIO(archive.read(record).decode())))
        files = [info for info in archive.infolist() if not info.is_dir()]
        assert [(row[0], row[2]) for row in rows] == [
            (info.filename, "" if info.filename == record else str(info.file_size))
            for info in files
        ]
    # pip and uv do not check the hashes, but this does.
    check = "import sys, wheel.wheelfile as w; f = w.WheelFile(sys.argv[1])\n"
    check += "for i in f.filelist:\n m = f.open(i)\n while m.read(1 << 24): pass"
    run(sys.executable, "-c", check, path)


class Environment:
    """A virtual environment, with pip and uv pointed at it and at no index."""

    def __init__(self, path):
        run(sys.executable, "-m", "venv", "--without-pip", path)
        self.path = path
        self.site = next(path.glob("lib/python*/site-packages"))
        self.variables = {
            "PATH": f"{BIN}:{os.defpath}",
            "VIRTUAL_ENV": str(path),
            "PIP_PYTHON": str(path / "bin/python"),
            "PIP_NO_INDEX": "1",
            "PIP_NO_CACHE_DIR": "1",
            "UV_OFFLINE": "1",
            "UV_CACHE_DIR": str(path.with_name("uv-cache")),
        }

    def shell(self, command):
        return run("bash", "-c", command, env=self.variables)

    def library(self):
        return (self.site / LIBRARY).read_bytes()


def assert_installed_records_true(site):
    for record in site.glob("*.dist-info/RECORD"):
        for name, digest, size in csv.reader(io.StringIO(record.read_text())):
            content = (site / name).read_bytes() if digest else None
            assert not digest or (digest, int(size)) == (record_hash(content), len(content)), name
