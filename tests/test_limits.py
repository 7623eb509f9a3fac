"""Past a limit an input is refused under a cap on memory and processor time. Below it, it works."""

import bz2
import io
import json
import resource
import struct
import tarfile
import zipfile

import pytest
import zstandard

from devkit import synthetic
from devkit.synthetic import container, entry, ptx
from support import condas, elf, wheels
from support.builds import assert_gained
from support.tools import sha256

# A sanitizer cannot start under a cap on its address space.
pytestmark = pytest.mark.parametrize("fatpatch", ["build"], indirect=True)
GIB = 1 << 30
INDEX = json.dumps({"name": "demo", "version": "1", "build": "0"}).encode()


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (GIB, GIB))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def tar_header(name, size=0, **fields):
    info = tarfile.TarInfo(name)
    info.size = size
    for field, value in fields.items():
        setattr(info, field, value)
    return info.tobuf(tarfile.GNU_FORMAT)


def tar_member(name, content):
    return tar_header(name, len(content)) + content + bytes(-len(content) % 512)


def conda(payload=b"", info=b"", version=2):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("metadata.json", json.dumps({"conda_pkg_format_version": version}))
        info = tar_member("info/index.json", INDEX) + info
        for role, tar in (("info", info), ("pkg", payload)):
            archive.writestr(f"{role}-demo-1-0.tar.zst", zstandard.compress(tar + bytes(1024), 1))
    return stream.getvalue()


def wheel(build, **members):
    members = {f"{wheels.INFO}/{name}": text for name, text in members.items()}
    path = wheels.write(build.path(wheels.NAME), wheels.members_for(build.pack()) | members)
    return path.read_bytes()


def zip_that_states(size):
    """Only the directory is true to the format, since nothing else may be read."""
    name, extra = b"demo-1.dist-info/WHEEL", struct.pack("<HHQ", 1, 8, size)
    fields = (0x02014B50, 45, 45, 0, 8, 0, 0, 1, 0xFFFFFFFF, len(name), len(extra), 0, 0, 0, 0, 0)
    directory = struct.pack("<IHHHHIIIIHHHHHII", *fields) + name + extra
    end = struct.pack("<IHHHHIIH", 0x06054B50, 0, 0, 1, 1, len(directory), 4, 0)
    return b"PK\3\4" + directory + end


def with_repeated_section(build):
    data = bytearray(build.library().read_bytes())
    table, count = struct.unpack_from("<Q", data, 40)[0], struct.unpack_from("<H", data, 60)[0]
    index = elf.section_names(build.library()).index(".symtab")
    struct.pack_into("<H", data, 60, count + 5000)
    return data + data[table + 64 * index :][:64] * 5000


REFUSED = {
    "1000 entries": lambda _: container(*[entry(ptx())] * 1001),
    "250000 modules": lambda _: container(entry(ptx())) * 250_001,
    "bytes in one entry": lambda _: container(synthetic.zstd_entry(ptx(), GIB + 1)),
    "once decompressed": lambda _: container(synthetic.zstd_entry(ptx(), GIB)) * 65,
    "sections overlap": with_repeated_section,
    "bytes once unpacked": lambda _: zip_that_states(65 * GIB),
    "68719476736 bytes once unpacked": lambda _: conda(tar_header("lib/bomb.so", 65 * GIB)),
    "500000 members": lambda _: conda(tar_header("lib", type=tarfile.DIRTYPE) * 500_001),
    "bytes of names": lambda _: conda(tar_header("d" * 500_000, type=tarfile.DIRTYPE) * 300),
    "bytes of metadata": lambda _: conda(tar_header("a-1.dist-info/RECORD", GIB)),
    "4000000 values": lambda _: conda(
        info=tar_member("info/paths.json", b"[" + b"[]," * 3_000_000)
    ),
    "4000 members with GPU code": lambda _: conda(
        b"".join(tar_member(f"{i}.fatbin", container(entry(ptx()))) for i in range(4001))
    ),
    "rows in a RECORD": lambda build: wheel(build, RECORD=b"\n" * 50_000_000),
    "compressed twice": lambda _: bz2.compress(bz2.compress(tar_member("info/index.json", INDEX))),
    "Wheel-Version is newer": lambda build: wheel(build, WHEEL=b"Wheel-Version: 2.0\n"),
    "conda_pkg_format_version is newer": lambda _: conda(version=3),
    "paths_version is newer": lambda _: conda(
        info=tar_member("info/paths.json", b'{"paths": [], "paths_version": 2}')
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_past_a_limit(fatpatch, build, cause):
    name = wheels.NAME if "Wheel" in cause else f"{condas.STEM}.conda"
    path = build.write(name, bytes(REFUSED[cause](build)))
    fatpatch.refuses(path, "-j1", saying=cause, preexec_fn=cap)
    path.unlink()


def test_what_is_no_package_is_passed_over_whatever_its_size(fatpatch, build):
    path = build.write("data.zip", zip_that_states(65 * GIB))
    assert "no GPU code" in fatpatch.run("sm_120", path.parent).stdout


def test_a_package_inside_a_package_is_not_opened(fatpatch, build):
    inner = wheels.write(build.path(wheels.NAME), wheels.members_for(build.pack()))
    outer = wheels.write(build.path(wheels.NAME), wheels.members_for(inner))
    assert fatpatch.json("sm_120", outer).input["files"] == []


def test_many_modules(fatpatch, build):
    original = synthetic.library(build.path("libmany.so"), 14_200, build.spy())
    path = fatpatch.copy(original)
    assert fatpatch.json("sm_120", path, "-j1", preexec_fn=cap).totals["served"] == 14_200
    assert_gained(build.observe(original), build.observe(path), 120)
    assert fatpatch["verify"].json(path, "-j1", preexec_fn=cap).input["findings"] == []


@pytest.mark.full
def test_a_library_past_4_gib(big, build):
    path = synthetic.library(big.directory / "libmany.so", 4, build.spy(), padding=4 * GIB)
    before, original = build.observe(path), sha256(path)
    assert path.stat().st_size > 4 * GIB
    report = big.json("sm_120", path, status=1)
    assert report.verdicts("reason", "bare") == ["out-of-reach"] * 2
    assert_gained(before, build.observe(path), 120, kinds=["wrapped"])
    big["restore"].run(path)
    assert sha256(path) == original
