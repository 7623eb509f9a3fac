"""Past a limit an input is refused under a cap on memory and processor time. Below it, it works."""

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


def nested(content, depth):
    for _ in range(depth):
        content = tar_member("inner", content) + bytes(1024)
    return content


REFUSED = {
    "1000 entries": lambda _: container(*[entry(ptx())] * 1001),
    "250000 modules": lambda _: container(entry(ptx())) * 250_001,
    "bytes in one entry": lambda _: container(synthetic.zstd_entry(ptx(), GIB + 1)),
    "once decompressed": lambda _: container(synthetic.zstd_entry(ptx(), GIB)) * 65,
    "sections overlap": with_repeated_section,
    "bytes once unpacked": lambda _: zip_that_states(257 * GIB),
    "274877906944 bytes once unpacked": lambda _: conda(tar_header("lib/bomb.so", 257 * GIB)),
    "500000 members": lambda _: conda(tar_header("lib", type=tarfile.DIRTYPE) * 500_001),
    "bytes of names": lambda _: conda(tar_header("d" * 500_000, type=tarfile.DIRTYPE) * 300),
    "bytes of metadata": lambda _: conda(tar_header("a-1.dist-info/RECORD", GIB)),
    "4000000 values": lambda _: conda(
        info=tar_member("info/paths.json", b"[" + b"[]," * 3_000_000)
    ),
    "20000 members with GPU code": lambda _: conda(
        b"".join(tar_member(f"{i}.fatbin", container(entry(ptx()))) for i in range(20_001))
    ),
    "rows in a RECORD": lambda build: wheel(build, RECORD=b"\n" * 50_000_000),
    "8 levels of archives": lambda _: nested(container(entry(ptx())), 9),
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


def test_an_archive_past_a_limit_does_not_stop_its_directory(fatpatch, build):
    path = build.write("data.tar", tar_header("zeros", 257 * GIB))
    fatpatch.copy(build.pack(), path.with_name("module.fatbin"))
    directory, archive = fatpatch.json("sm_120", path.parent, status=1)["inputs"]
    assert directory["action"] == "written"
    assert "bytes once unpacked" in archive["unexamined"][0]["cause"]


def test_the_deepest_nesting(fatpatch, build):
    path = build.write("deep.tar", nested(build.pack().read_bytes(), 8))
    assert fatpatch.json("sm_120", path, "-j1", preexec_fn=cap).totals["compiled"] == 1


def test_archives_in_an_archive_share_its_limits(fatpatch, build):
    inner = zstandard.compress(tar_header("lib", type=tarfile.DIRTYPE) * 200_000 + bytes(1024))
    path = build.write("outer.tar", b"".join(tar_member(f"{i}.tzst", inner) for i in range(3)))
    fatpatch.refuses(path, "-j1", saying="500000 members", preexec_fn=cap)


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
