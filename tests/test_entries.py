"""New entries against NVIDIA's fatbinary, and what becomes of each kind of module."""

import struct

import pytest

from devkit import fatbins
from support import record
from support.tools import TESTDATA, TOOLKITS, assert_same_entry, cuda, listed_cubins, run


def edited(path, offset, layout, change):
    """Changes a field of the first entry's header."""
    data = bytearray(path.read_bytes())
    struct.pack_into(
        layout, data, 16 + offset, change(*struct.unpack_from(layout, data, 16 + offset))
    )
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("version", "arch"),
    [
        ("11.8", "86"),
        *[(v, a) for v in ("12.9", "13.0") for a in ("86", "90", "90a", "100f", "120", "120a")],
    ],
)
def test_new_entry_equals_fatbinarys(fatpatch, build, version, arch):
    ptxas = TOOLKITS[version]() / "ptxas"
    fatpatch.ptxas = [ptxas]
    path = build.pack()
    (ptx,) = fatbins.entries(path.read_bytes())
    fatpatch.run(f"sm_{arch}", path)

    source = build.write("module.ptx", ptx.payload.rstrip(b"\0"))
    cubin = build.make("module.cubin", ptxas, "-arch", f"sm_{arch}", "-m64", source)
    expected = build.path("expected.fatbin")
    fatbinary = TOOLKITS["13.0" if version == "13.0" else "12.9"]() / "fatbinary"
    options = ("-64", "--compress-all", "--compress-mode=speed", f"--create={expected}")
    run(fatbinary, *options, f"--image3=kind=elf,sm={arch},file={cubin}")
    kept, added = fatbins.entries(path.read_bytes())
    assert kept == ptx
    assert_same_entry(added, *fatbins.entries(expected.read_bytes()))


@pytest.mark.parametrize(
    "options", [("-lineinfo",), ("-fmad=false",), ("-maxrregcount=24", "-Xptxas=-v,-Werror,-O1")]
)
def test_recorded_options_give_nvccs_machine_code(fatpatch, build, options):
    path = fatpatch.copy(build.fatbin("-gencode=arch=compute_52,code=compute_52", *options))
    expected = build.fatbin("-gencode=arch=compute_52,code=sm_120", *options)
    fatpatch.run("sm_120", path)

    def instructions(fatbin):
        return [line for line in cuda("cuobjdump", "-sass", fatbin).splitlines() if "/*" in line]

    assert instructions(path) == instructions(expected) != []


def test_identifier_and_debug_flag_follow_the_ptx(fatpatch, build):
    fatpatch.use_cuda12()
    path = fatpatch.copy(build.fatbin("-gencode=arch=compute_52,code=compute_52", "-G"))
    fatpatch.run("sm_120", path)
    (theirs,) = fatbins.entries(
        build.fatbin("-gencode=arch=compute_52,code=sm_120", "-G").read_bytes()
    )
    ours = fatbins.entries(path.read_bytes())[-1]
    assert (ours.header[0x14:0x38], ours.header[0x40:]) == (
        theirs.header[0x14:0x38],
        theirs.header[0x40:],
    )


@pytest.mark.parametrize(
    ("option", "flag"),
    [
        ("--compress=false", 0),
        ("--compress-mode=speed", fatbins.LZ4),
        ("--compress-mode=size", fatbins.ZSTD),
    ],
)
def test_each_compression_is_read(fatpatch, build, option, flag):
    path = build.pack(None, "52", option)
    original = path.read_bytes()
    assert fatbins.entries(original)[0].flags & 0xF000 == flag
    fatpatch.run("sm_120", path)
    assert listed_cubins(path, "sm_120") == 1
    assert record.read(path).original == original


def test_unknown_kinds_are_carried_through(fatpatch, build):
    (strange,) = fatbins.entries(edited(build.pack(), 0, "<H", lambda _: 0x100).read_bytes())
    (ptx,) = fatbins.entries(build.pack().read_bytes())
    body = strange.header + strange.stored + ptx.header + ptx.stored
    path = build.write("mixed.fatbin", fatbins.SIGNATURE + struct.pack("<Q", len(body)) + body)
    fatpatch.run("sm_120", path)
    assert fatbins.entries(path.read_bytes())[:-1] == [strange, ptx]


def test_the_highest_ptx_is_compiled(fatpatch, build):
    fatpatch.use_cuda12()
    codes = [f"-gencode=arch=compute_{arch},code=compute_{arch}" for arch in (75, 52, 90)]
    path = fatpatch.copy(build.fatbin(*codes))
    fatpatch.run("sm_86", path)
    # In this ABI, the flags hold the PTX's target, which a kernel reports to Thrust.
    assert fatbins.entries(path.read_bytes())[-1].payload[50] == 75


def test_one_cubin_serves_its_family(fatpatch, build):
    path = build.pack()
    report = fatpatch.json("sm_121,sm_120,sm_86", path)
    assert report.verdicts("after") == ["native"] * 3
    assert [entry.arch for entry in fatbins.entries(path.read_bytes())] == [52, 86, 120]


def test_a_cubin_that_serves_is_not_displaced(fatpatch, build):
    path = fatpatch.copy(build.fatbin())
    assert fatpatch.json("sm_61", path).verdicts("outcome") == ["already-served"]
    assert path.read_bytes() == build.fatbin().read_bytes()


def test_ptx_with_a_suffix_is_compiled_for_its_own_gpu(fatpatch, build):
    fatpatch.use_cuda12()
    path = fatpatch.copy(build.fatbin("-gencode=arch=compute_90a,code=compute_90a"))
    fatpatch.run("sm_90", path)
    assert listed_cubins(path, "sm_90a") == 1


CANNOT = {
    "no-ptx": (lambda b: b.fatbin("-gencode=arch=compute_80,code=sm_80"), "cannot-run"),
    "ptx-for-newer-gpu": (
        lambda b: b.fatbin("-gencode=arch=compute_121,code=compute_121"),
        "cannot-run",
    ),
    "ptx-for-one-gpu": (
        lambda b: b.fatbin("-gencode=arch=compute_90a,code=compute_90a"),
        "cannot-run",
    ),
    "lto-ir-only": (
        lambda b: b.fatbin("-gencode=arch=compute_80,code=lto_80", "-rdc=true"),
        "cannot-run",
    ),
    "ptx-unreadable": (lambda b: edited(b.pack(), 0x28, "<Q", lambda f: f | 0x10000), "cannot-run"),
    "ptx-unreadable zlib": (lambda b: edited(b.pack(), 0x28, "<Q", lambda f: f ^ 0x3000), "jit"),
    "unknown-option": (lambda b: b.pack(None, "52", "--cmdline=--output-file stolen"), "jit"),
    "ptx-too-new": (lambda b: b.pack(b.ptx().replace(".version 7.0", ".version 9.0")), "jit"),
    "ptxas-refused": (lambda b: b.pack(b.ptx().replace("fma.rn", "frobnicate")), "jit"),
}


@pytest.mark.parametrize("case", CANNOT)
def test_what_cannot_be_served_is_left_with_its_reason(fatpatch, build, case):
    fatpatch.use_cuda12()
    make, behaviour = CANNOT[case]
    path = fatpatch.copy(make(build))
    before = path.read_bytes()
    report = fatpatch.json("sm_120", path, status=1)
    assert report.verdicts("reason") == [case.split()[0]]
    assert report.verdicts("after") == [behaviour]
    assert report.verdicts("remedy")[0] in " ".join(
        fatpatch.run("sm_120", path, status=1).stdout.split()
    )
    assert path.read_bytes() == before
    fatpatch.run("sm_120", path, "--fail-on=cannot-run", status=int(behaviour == "cannot-run"))
    fatpatch.run("sm_120", path, "--fail-on=never")


def test_a_refused_module_does_not_stop_the_others(fatpatch, build):
    bad = build.pack(build.ptx().replace("fma.rn", "frobnicate")).read_bytes()
    path = build.write("two.fatbin", bad + build.pack().read_bytes())
    fatpatch.refuses(path, "--strict", status=1, saying="not written, because of --strict")
    report = fatpatch.json("sm_120", path, status=1)
    assert report.verdicts("after") == ["jit", "native"]
    assert "frobnicate" in report.verdicts("detail")[0]
    assert listed_cubins(path, "sm_120") == 1


def test_a_patched_fatbins_record_is_no_module(fatpatch, build):
    patched = build.pack()
    fatpatch.run("sm_86", patched)
    joined = build.write("joined.fatbin", patched.read_bytes() * 2)
    assert fatpatch.json("sm_120", joined).totals["served"] == 2
    embedded = build.make(
        "libembedded.so", "gcc", "-shared", f'-DBLOB="{patched}"', TESTDATA / "wrapper.S"
    )
    assert fatpatch.json("sm_86", embedded).totals["modules"] == 1


def test_nvccs_empty_link_is_no_module(fatpatch, build):
    options = ("-shared", "-Xcompiler=-fPIC", "-gencode=arch=compute_52,code=compute_52")
    path = fatpatch.copy(build.nvcc("libplain.so", *options))
    assert fatpatch.json("sm_120", path).verdicts("outcome") == ["compiled"]
