"""Pruned files are smaller, load, and hand over all that the kept GPUs need."""

import random
import struct
from functools import cache

import pefile
import pytest

from devkit import corpus, fatbins
from support import aarch64, builds, condas, elf, images, record, wheels, windows
from support.elf import later_tools, without_notes
from support.marks import quick_only
from support.pe import debug_data, rebuilt, sign, symbols
from support.real import COMPUTE, KEPT_CACHE, clone
from support.tools import TESTDATA, listed_cubins, run, snapshot

BALLAST = 140_000
MARK = random.Random(0).randbytes(BALLAST)
LIBRARY = ("libfixture.so", "-shared", "-fPIC")
PLAIN = ("-DOWN_WRAPPER", "loads.c", "wrapper.S")


def stored(entry, payload=None, kind=None, arch=None):
    payload = entry.stored if payload is None else payload
    header = bytearray(entry.header)
    struct.pack_into("<H", header, 0, kind or entry.kind)
    struct.pack_into("<Q", header, 8, len(payload))
    struct.pack_into("<I", header, 0x1C, arch or entry.arch)
    return bytes(header) + payload


def container(*entries):
    return fatbins.SIGNATURE + struct.pack("<Q", sum(map(len, entries))) + b"".join(entries)


class HeavyBuilder(builds.Builder):
    """Its fatbin's sm_52 cubin is padded with MARK, so that dropping it frees whole pages."""

    def __init__(self, directory, light):
        super().__init__(directory)
        self.light = light

    @cache
    def fatbin(self):
        first, *rest = fatbins.entries(self.light.fatbin().read_bytes())
        heavy = container(stored(first, first.stored + MARK), *map(stored, rest))
        return self.write("heavy.fatbin", heavy)


@pytest.fixture(scope="module")
def heavy(tmp_path_factory, build):
    return HeavyBuilder(tmp_path_factory.mktemp("heavy"), build)


@pytest.fixture(scope="module")
def heavy_windows(heavy):
    return windows.Builder(heavy)


@pytest.fixture
def prune(fatpatch):
    return fatpatch["prune"]


def names(data):
    kinds = {fatbins.PTX: "ptx", fatbins.CUBIN: "sm"}
    return " ".join(f"{kinds.get(e.kind, 'other')}{e.arch}" for e in fatbins.entries(data))


def contents(path):
    return [names(data) for data in fatbins.containers(path.read_bytes())]


def assert_kept(before, after, expected):
    """Each container holds just these of its entries, and nothing else differs."""
    assert [kind for kind, _ in after] == [kind for kind, _ in before]
    assert {"wrapped", "bare"} <= {kind for kind, _ in before}
    for (kind, old), (_, new) in zip(before, after, strict=True):
        if kind in ("wrapped", "bare"):
            assert names(bytes.fromhex(new)) == expected
            assert {*fatbins.entries(bytes.fromhex(new))} <= {*fatbins.entries(bytes.fromhex(old))}
        else:
            assert new == old


def prune_and_check(prune, observe, path, keep, expected, *options, saves=BALLAST - 20_000):
    before, size = observe(path), path.stat().st_size
    report = prune.json(f"--keep={keep}", "--yes", path, *options)
    assert report.file["size_after"] == path.stat().st_size <= size - saves
    assert report.file["pruning"]["left_size"] == 0
    assert_kept(before, observe(path), expected)
    assert MARK[:64] not in path.read_bytes()
    assert record.read(path).original is None
    assert prune.json(f"--keep={keep}", "--yes", path, *options).input["action"] == "unchanged"


FORMS = {
    "bfd": lambda b: b.link(*LIBRARY, *PLAIN),
    "gold": lambda b: b.link(*LIBRARY, *PLAIN, "-fuse-ld=gold"),
    "lld": lambda b: b.link(*LIBRARY, *PLAIN, "-fuse-ld=lld"),
    "fixed": lambda b: b.link("fixture", "-fno-pie", "-no-pie", "main.c", *PLAIN),
    "no-notes": lambda b: without_notes(b, b.link("fixture", "-fPIE", "-pie", "main.c", *PLAIN)),
}


@pytest.mark.parametrize("form", quick_only(FORMS, "no-notes"))
def test_an_elf_file_shrinks(prune, heavy, form):
    path = prune.copy(FORMS[form](heavy))
    prune_and_check(prune, heavy.observe, path, "sm_61,sm_75", "sm60 sm70 ptx52")
    segments = len(elf.segments(path, "PT_LOAD"))
    prune_and_check(prune, heavy.observe, path, "sm_75", "sm70", "--drop-ptx", saves=1)
    assert len(elf.segments(path, "PT_LOAD")) == segments
    elf.assert_well_formed(path)
    assert listed_cubins(path, "sm_70") == 1
    for name, commands in later_tools().items():
        copy = prune.copy(path, f"{name}/{path.name}")
        for command in commands:
            run(*command, copy)
        assert heavy.observe(copy) == heavy.observe(path), name


@pytest.mark.parametrize("form", quick_only(["bfd", "no-notes"], "bfd"))
@pytest.mark.parametrize("tool", ["true", "strip", "patchelf"])
def test_a_patched_elf_file_shrinks(fatpatch, prune, heavy, form, tool):
    path = prune.copy(FORMS[form](heavy))
    fatpatch.run("sm_120", path)
    run(*later_tools().get(tool, [("true",)])[0], path)
    saves = 3 * (BALLAST - 20_000)
    prune_and_check(prune, heavy.observe, path, "sm_120", "sm120", "--drop-ptx", saves=saves)
    # From the original, a bare container fits into its old place. Otherwise that keeps its PTX.
    assert len(record.read(path).superseded) == (0 if tool == "true" else 2)
    assert contents(path).count("ptx52") == (0 if tool == "true" else 2)
    assert fatpatch.json("sm_120", path).totals["already_served"] == 3


def test_a_pruned_file_can_be_patched_and_pruned_again(fatpatch, prune, heavy):
    path = prune.copy(FORMS["bfd"](heavy))
    prune.run("--keep=sm_52", "--yes", path)
    pruned, before = path.read_bytes(), heavy.observe(path)
    fatpatch.run("sm_120", path)
    builds.assert_gained(before, heavy.observe(path), 120)
    assert record.read(path).original == pruned
    assert ".nv_fatbin.old" not in elf.section_names(path)
    prune_and_check(prune, heavy.observe, path, "sm_120", "ptx52 sm120")


@pytest.mark.full
def test_a_bare_container_that_outgrew_its_place_moves(fatpatch, prune, build):
    path = prune.copy(build.library())
    fatpatch.run("sm_80,sm_90,sm_120", path)
    kept = "sm60 sm70 ptx52 sm80 sm90 sm120"
    prune_and_check(prune, build.observe, path, "60,70,80,90,120", kept, saves=1)
    assert len(record.read(path).superseded) == contents(path).count("sm60 sm70 ptx52") == 2


def test_aarch64(fatpatch, prune, heavy):
    cross = aarch64.Builder(heavy)
    path = prune.copy(cross.link(*LIBRARY, "loads.c"))
    fatpatch.run("sm_86,sm_120", path)
    run(aarch64.STRIP, path)
    prune_and_check(prune, cross.observe, path, "sm_120", "ptx52 sm120")
    elf.assert_well_formed(path)
    assert listed_cubins(path, "sm_120") == 3


@pytest.mark.parametrize("linker", quick_only(["mingw", "lld-link"], "lld-link"))
def test_a_windows_file_shrinks(fatpatch, prune, heavy_windows, wine, linker):
    def observe(path):
        return wine.observe(heavy_windows, path, relocated=True)

    original = heavy_windows.mingw() if linker == "mingw" else heavy_windows.lld_link("/debug")
    path = prune.copy(original)
    fatpatch.run("sm_86", path)
    prune_and_check(prune, observe, path, "sm_70,sm_86", "sm70 ptx52 sm86", saves=3 * BALLAST)
    assert path.stat().st_size < original.stat().st_size - BALLAST + 20_000
    old, new = (pefile.PE(data=p.read_bytes()) for p in (original, path))
    checksum = new.OPTIONAL_HEADER.CheckSum
    assert checksum == (old.OPTIONAL_HEADER.CheckSum and new.generate_checksum())
    assert (debug_data(new), symbols(path)) == (debug_data(old), symbols(original))

    pruned, before = path.read_bytes(), observe(path)
    fatpatch.run("sm_120", path)
    builds.assert_gained(before, observe(path), 120)
    assert record.read(path).original == pruned
    # The room in memory that pruning freed is used again.
    assert len(pefile.PE(data=path.read_bytes()).sections) == len(new.sections) + 1
    prune_and_check(prune, observe, path, "sm_120", "sm120", "--drop-ptx", saves=1)


def test_names_in_a_sections_padding_stay(prune, heavy, heavy_windows):
    def padding(image):
        (section,) = (s for s in image.sections if s.Name == b".nv_fatb")
        return section.VirtualAddress + section.Misc_VirtualSize

    def write_name(image):
        image.set_bytes_at_rva(padding(image), b"a.dll")

    path = rebuilt(heavy, heavy_windows.lld_link(), write_name)
    prune.run("--keep=sm_70", "--yes", path)
    image = pefile.PE(data=path.read_bytes())
    assert image.get_data(padding(image), 5) == b"a.dll"
    assert contents(path) == ["sm70 ptx52"] * 3


def test_a_signature_is_dropped_only_when_asked(prune, heavy, heavy_windows):
    path = rebuilt(heavy, heavy_windows.lld_link(), sign)
    before = path.read_bytes()
    assert "--drop-signature" in prune.run("--keep=sm_70", "--yes", path, status=1).stdout
    assert (
        prune.json("--keep=sm_70", "--yes", path, status=1).file["pruning"]["refused"] == "signed"
    )
    assert path.read_bytes() == before
    prune.run("--keep=sm_70", "--yes", "--drop-signature", path)
    assert pefile.PE(data=path.read_bytes()).OPTIONAL_HEADER.DATA_DIRECTORY[4].Size == 0
    assert contents(path) == ["sm70 ptx52"] * 3


@pytest.mark.parametrize("patched", [False, True])
@pytest.mark.parametrize(
    "case", ["length_in_variable", "base_of_array", "reads_inside_wrapped_container"]
)
def test_what_code_may_read_is_left(fatpatch, prune, build, case, patched):
    path = prune.copy(build.link(*LIBRARY, f"-DCASE={case}", "misleading.c", "wrapper.S"))
    if patched:
        fatpatch.run("sm_120", path, status=1)
    (_, wrapped), *others = build.observe(path)
    report = prune.json("--keep=sm_70", "--yes", path)
    assert report.file["pruning"]["left_size"] > 0
    (_, now), *rest = build.observe(path)
    assert rest == others
    is_read = "wrapped" in case
    assert names(bytes.fromhex(now)) == (
        names(bytes.fromhex(wrapped)) if is_read and not patched else "sm70 ptx52"
    )
    assert path.read_bytes().count(build.fatbin().read_bytes()) == 2 + is_read


def test_a_pointer_into_a_loaded_container_keeps_it_whole(prune, build):
    source = build.write("inner.s", ".section .note.GNU-stack\n.data\n.quad first_blob + 80\n")
    path = prune.copy(build.link(*LIBRARY, "loads.c", source))
    assert "left: " in prune.run("--keep=sm_70", "--yes", path).stdout
    assert contents(path) == ["sm52 sm60 sm70 ptx52", "sm70 ptx52"]


@pytest.mark.parametrize(
    ("entries", "keep", "expected", "status"),
    [
        ("sm52 sm60 sm61 sm70 ptx52", "sm_62,sm_61", "sm61 ptx52", 0),
        ("sm70 sm70 sm80 ptx52", "sm_75", "sm70 sm70", 0),
        ("sm70 ptx50 ptx52 ptx90", "sm_86", "ptx52", 0),
        ("sm60 other60 sm70", "sm_70", "other60 sm70", 0),
        ("sm60 sm70 ptx80 ptx90", "sm_35,sm_70", "sm70 ptx80 ptx90", 1),
        ("sm60 sm70 ptx80", "sm_35", "sm60 sm70 ptx80", 1),
        ("sm60 sm70", "sm_120", "sm60 sm70", 1),
    ],
)
def test_which_entries_stay(prune, build, entries, keep, expected, status):
    cubin, *_, ptx = fatbins.entries(build.fatbin().read_bytes())
    models = {"sm": (cubin, None), "ptx": (ptx, None), "other": (cubin, 0x40)}
    parts = [(models[name[:-2]], int(name[-2:])) for name in entries.split()]
    data = container(*(stored(model, kind=kind, arch=arch) for (model, kind), arch in parts))
    path = build.write("module.fatbin", data)
    summary = prune.run(f"--keep={keep}", "--drop-ptx", "--yes", path, status=status).stdout
    assert contents(path)[0] == expected
    assert ("1 cannot run" in summary) == (status == 1)


def test_ptx_that_the_driver_would_fail_on_does_not_count(prune, build):
    tied = build.pack(build.ptx().replace("sm_52", "sm_90a").replace("n 7.0", "n 8.0"), "90")
    entries = [*fatbins.entries(build.fatbin().read_bytes()), *fatbins.entries(tied.read_bytes())]
    path = build.write("module.fatbin", container(*map(stored, entries)))
    prune.run("--keep=sm_120", "--drop-ptx", "--yes", path, status=1)
    assert contents(path)[0] == "ptx52 ptx90"


def test_a_patched_fatbin(fatpatch, prune, build):
    path = build.write("two.fatbin", build.fatbin().read_bytes() * 2)
    fatpatch.run("sm_120", path)
    prune.run("--keep=sm_120", "--yes", path)
    assert contents(path) == ["ptx52 sm120", "ptx52 sm120", "other999"]
    pruned = path.read_bytes()
    fatpatch.run("sm_86", path)
    assert (listed_cubins(path, "sm_86"), record.read(path).original) == (2, pruned)


@pytest.mark.parametrize(
    ("keep", "member", "linked", "status"),
    [
        ("sm_70", "", "sm70", 0),
        ("sm_70,sm_120", "ptx52", "sm70", 0),
        ("sm_120", "ptx52", "", 0),
        ("sm_35,sm_70", "ptx52", "sm70", 1),
        ("sm_35", "ptx52 sm52 sm60 sm70", "sm52 sm60 sm70", 1),
    ],
)
def test_members_keep_what_a_gpu_without_a_linked_cubin_needs(
    prune, build, keep, member, linked, status
):
    options = ("-shared", "-Xcompiler=-fPIC", "-rdc=true", *builds.OLD_CODE)
    path = prune.copy(build.nvcc("librdc.so", *options))
    prune.run(f"--keep={keep}", "--drop-ptx", "--yes", path, status=status)
    for section, expected in (("__nv_relfatbin", member), (".nv_fatbin", linked)):
        (found,) = fatbins.containers(elf.read(path).get_section_by_name(section).data())
        assert sorted(names(found).split()) == expected.split()


MEMBERS = """.section .note.GNU-stack, "", @progbits
    .section __nv_relfatbin, "a"; .balign 8; kernel: .incbin BLOB; .balign 8; callee: .incbin BLOB
    .section __nv_module_id, "a"; .asciz "_kernel", "_callee", "def _callee", "def _kernel"
    .section .nv_fatbin, "a"; .balign 8; linked: .incbin BLOB
    .section .nvFatBinSegment, "aw"; .balign 8
    first: .long 0x466243B1, 1; .quad kernel, 0
    second: .long 0x466243B1, 1; .quad callee, 0
    third: .long 0x466243B1, 2; .quad linked, 0
    .text; .globl run; run: .cfi_startproc; push %rax
    .irp wrapper, first, second, third
    lea \\wrapper(%rip), %rdi; call __cudaRegisterFatBinary@PLT
    .endr
    pop %rax; ret; .cfi_endproc"""


@pytest.mark.parametrize("linker", quick_only(["bfd", "gold", "lld", "mold"], "bfd"))
def test_the_members_of_a_device_link_leave_the_file(prune, heavy, linker):
    parts = (f'-DBLOB="{heavy.fatbin()}"', heavy.write("members.S", MEMBERS), heavy.spy())
    original = heavy.make("libmembers.so", "gcc", "-shared", f"-fuse-ld={linker}", *parts)
    path = prune.copy(original)
    prune.run("--keep=sm_70", "--yes", path)
    assert original.stat().st_size - path.stat().st_size > 3 * BALLAST - 3 * 4096
    elf.assert_well_formed(path)
    for tool in (("true",), ("strip",), ("patchelf", "--set-rpath", "/a/path"), ("llvm-strip",)):
        copy = prune.copy(path, "libcopy.so")
        run(*tool, copy)
        seen = [fatbins.entries(bytes.fromhex(digits)) for _, digits in heavy.observe(copy)]
        *_, cubin, ptx = fatbins.entries(heavy.fatbin().read_bytes())
        assert seen == [[ptx], [ptx], [cubin, ptx]]


def test_a_file_that_would_not_get_smaller_is_left(prune, build):
    small = build.pack(build.ptx()).read_bytes()
    cubin = fatbins.entries(build.fatbin().read_bytes())[0]
    blob = build.write("blob", container(stored(cubin, cubin.stored[:64]), small[16:]))
    original = build.make("lib.so", "gcc", "-shared", f'-DBLOB="{blob}"', TESTDATA / "wrapper.S")
    path = prune.copy(original)
    assert "too little" in prune.run("--keep=sm_70", "--yes", path).stdout
    assert path.read_bytes() == original.read_bytes()


def test_in_place_it_must_be_confirmed(prune, build):
    path = prune.copy(build.library(), "tree/libfixture.so")
    before = path.read_bytes()
    for operand in (path, path.parent):
        error = prune.json("--keep=sm_70", operand, status=2).input["error"]
        assert error["kind"] == "usage" and "--yes" in error["message"]
    assert "--keep" in prune.run("--yes", path, status=2).stderr
    planned = prune.json("--keep=sm_70", "--dry-run", path).file
    done = prune.json("--keep=sm_70", path, "-o", "small.so").file
    assert (planned["action"], planned["pruning"]) == ("would-write", done["pruning"])
    assert path.read_bytes() == before
    assert_kept(build.observe(path), build.observe(prune.directory / "small.so"), "sm70 ptx52")


def test_the_report_does_not_claim_what_add_arch_could_do(prune, build):
    report = prune.json("--keep=sm_120", "--yes", prune.copy(build.library()))
    assert (report.totals["served"], set(report.verdicts("after"))) == (0, {"jit"})


def test_nvidias_libraries_are_left_alone(prune, build):
    path = prune.copy(build.library(), "tree/libcublas.so.12")
    assert "NVIDIA's; left alone" in prune.run("--keep=sm_70", "--yes", path.parent).stdout
    assert path.read_bytes() == build.library().read_bytes()
    prune.run("--keep=sm_70", "--yes", "--include-nvidia", path.parent, status=2)
    assert path.read_bytes() == build.library().read_bytes()


def test_a_wheel_gives_a_new_one(prune, heavy):
    wheel = wheels.write(prune.directory / wheels.NAME, wheels.members_for(FORMS["bfd"](heavy)))
    before = wheel.read_bytes()
    output = prune.directory / prune.json("--keep=sm_70", wheel).input["output"]
    wheels.assert_sound(output)
    assert wheel.read_bytes() == before
    assert output.stat().st_size < len(before) - 2 * BALLAST


@pytest.mark.full
def test_a_conda_package_and_its_environment(prune, build):
    package = condas.package(build, ".conda")
    output = prune.json("--keep=sm_70", package, "-o", "out").input["output"]
    root = condas.extract(prune.directory / output, prune.directory / "extracted")
    condas.assert_sound(root)
    assert contents(root / condas.LIBRARY) == ["sm70 ptx52"] * 4

    clients = condas.Clients(prune.directory)
    clients.create("micromamba", package)
    cache_before = snapshot(clients.cache)
    report = prune.json("--keep=sm_70", "--yes", clients.prefix)
    assert [file["action"] for file in report.input["files"]] == ["written"] * 3
    assert snapshot(clients.cache) == cache_before
    assert "no packages with altered files" in clients.doctor()
    wheels.assert_installed_records_true(clients.prefix / condas.SITE)


def prune_in_two_steps(big, path, modules):
    """Yields after dropping the other SASS, and again after dropping the PTX."""
    original_size = path.stat().st_size
    big.run("sm_120", path, KEPT_CACHE)
    for options in ((), ("--drop-ptx",)):
        report = big["prune"].json("--keep=sm_120", "--yes", path, *options)
        assert report.file["size_after"] < min(report.file["size_before"], 0.9 * original_size)
        assert big.json("sm_120", path).totals["already_served"] == modules
        yield


@pytest.mark.full
@pytest.mark.xdist_group("tensorflow")
def test_tensorflow(big):
    prefix = clone(big, corpus.tensorflow_environment())
    path = prefix / corpus.TENSORFLOW_LIBRARY
    mapped = f"; assert '{path}' in open('/proc/self/maps').read()"
    for _ in prune_in_two_steps(big, path, 1420):
        assert run(prefix / "bin/python", "-c", COMPUTE + mapped) == "64\n"
        assert listed_cubins(path, "sm_90") == 0 < listed_cubins(path, "sm_120")


@pytest.mark.full
def test_tensorflow_for_windows(big, wine):
    prefix = clone(big, corpus.tensorflow_windows_environment())
    path = prefix / "Lib/site-packages" / corpus.TENSORFLOW_WINDOWS_LIBRARY
    search = f"{prefix};{prefix / 'Library/bin'}"
    for _ in prune_in_two_steps(big, path, 2031):
        assert wine.run(prefix / "python.exe", "-c", COMPUTE, WINEPATH=search).split() == ["64"]


@pytest.mark.parametrize(
    ("keep", "saying"),
    [
        ("11.8", "is a CUDA version, not a GPU"),
        ("sm_70,12.4", "is a CUDA version, not a GPU"),
        ("sm_118", "nothing was pruned"),
        ("sm_70,sm_137", "sm_137 is no GPU"),
    ],
)
def test_nothing_is_pruned_for_a_gpu_that_does_not_exist(prune, build, keep, saying):
    path = prune.copy(build.library())
    assert saying in prune.run("--keep", keep, "--yes", path, status=2).stderr
    assert path.read_bytes() == build.library().read_bytes()


def test_a_wheel_pruned_for_two_gpus_installs_and_serves_both(prune, build):
    wheel = wheels.write(prune.directory / wheels.NAME, wheels.members_for(build.library()))
    result = prune.run("--keep", "sm_70,sm_120", wheel)
    (output,) = prune.directory.glob("*fatpatch*.whl")
    assert output.name in result.stdout
    wheels.assert_sound(output)
    environment = wheels.Environment(prune.directory / "venv")
    environment.shell(f"uv pip install {output}")
    installed = environment.site / wheels.LIBRARY
    assert_kept(build.observe(build.library()), build.observe(installed), "sm70 ptx52")


def test_pruning_a_wheel_never_costs_the_patched_one(fatpatch, prune, build):
    wheel = wheels.write(prune.directory / wheels.NAME, wheels.members_for(build.library()))
    patched = prune.directory / fatpatch.json("sm_90,sm_120", wheel).input["output"]
    before = patched.read_bytes()
    assert patched.name in prune.run("--keep=sm_70", wheel, status=2).stderr
    assert patched.read_bytes() == before

    pruned = prune.directory / prune.json("--keep=sm_120", patched).input["output"]
    assert pruned != patched and patched.read_bytes() == before
    environment = wheels.Environment(prune.directory / "venv")
    environment.shell(f"uv pip install --find-links {prune.directory} demo")
    assert environment.library() == wheels.read(pruned, wheels.LIBRARY)
    seen = build.observe(environment.site / wheels.LIBRARY)
    modules = [bytes.fromhex(text) for kind, text in seen if kind in ("wrapped", "bare")]
    assert [names(module) for module in modules] == ["ptx52 sm120"] * 4


def test_strict_would_do_nothing_and_is_refused(prune, build):
    path = prune.copy(build.library())
    assert "--strict" in prune.run("--keep=sm_70", "--yes", "--strict", path, status=2).stderr
    assert path.read_bytes() == build.library().read_bytes()


@pytest.mark.parametrize(
    ("keep", "expected"),
    [("8.0;8.6+PTX", "sm80 sm86 ptx86"), ("8.0+PTX;8.6", "sm80 sm86 ptx80")],
)
def test_plus_ptx_keeps_that_ptx(fatpatch, prune, build, keep, expected):
    path = images.fatbin(build, "sm75 sm80 sm86 ptx75 ptx80 ptx86")
    prune.run("--keep", keep, "--drop-ptx", "--yes", path)
    assert set(contents(path)[0].split()) == set(expected.split())
    fatpatch["check"].run(keep, path)
    fatpatch.run("sm_120", path)
    assert listed_cubins(path, "sm_120") == 1


def test_only_the_newest_ptx_stays_and_the_lost_gpus_are_named(fatpatch, build):
    path = images.fatbin(build, "sm60 sm70 sm80 ptx60 ptx70 ptx80 ptx90")
    said = fatpatch["prune"].run("--keep=sm_80", "--drop-old-ptx", "--yes", path).stdout
    assert [(e.kind, e.arch) for e in fatbins.entries(path.read_bytes())] == [
        (fatbins.CUBIN, 80),
        (fatbins.PTX, 90),
    ]
    assert "no longer runs on: sm_60, sm_61, sm_70, sm_75\n" in said
