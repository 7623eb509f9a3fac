"""Patched ELF files under the real loader, before and after other tools have been at them."""

import struct

import pytest

from support import elf, record
from support.builds import assert_gained
from support.elf import later_tools, without_notes
from support.marks import quick_only
from support.tools import listed_cubins, run

LIBRARIES = {
    "bfd": (),
    "bfd-no-notes": ("-Wl,--build-id=none",),
    "bfd-cet": ("-fcf-protection", "-Wl,-z,ibt,-z,shstk"),
    "bfd-2mib": ("-Wl,-z,max-page-size=0x200000,-z,noseparate-code",),
    "bfd-relr": ("-Wl,-z,pack-relative-relocs",),
    "bfd-no-plt": ("-fno-plt",),
    "bfd-stripped": ("-s",),
    "gold": ("-fuse-ld=gold",),
    "lld": ("-fuse-ld=lld",),
    "lld-no-notes": ("-fuse-ld=lld", "-Wl,--build-id=none"),
}
EXECUTABLES = {
    "pie": ("-fPIE", "-pie"),
    "pie-lld": ("-fPIE", "-pie", "-fuse-ld=lld"),
    "fixed": ("-fno-pie", "-no-pie"),
    "fixed-stripped": ("-fno-pie", "-no-pie", "-s"),
    "fixed-gold": ("-fno-pie", "-no-pie", "-fuse-ld=gold"),
    "fixed-lld": ("-fno-pie", "-no-pie", "-fuse-ld=lld"),
    "static": ("-fno-pie", "-static"),
    "static-pie": ("-fPIE", "-static-pie"),
}


def patch_and_check(fatpatch, build, original):
    path = fatpatch.copy(original)
    report = fatpatch.json("sm_120", path)
    assert sorted(m["linkage"] for m in report.file["modules"]) == ["bare"] * 2 + ["wrapped"] * 2
    assert_gained(build.observe(original), build.observe(path), 120)
    assert listed_cubins(path, "sm_120") == 4
    assert record.read(path).original == original.read_bytes()
    elf.assert_well_formed(path)
    return path


def assert_survives_later_tools(fatpatch, build, path, skip=()):
    expected = build.observe(path)
    for name, commands in later_tools().items():
        if any(word in name for word in skip):
            continue
        copy = fatpatch.copy(path, f"{name}/{path.name}")
        for command in commands:
            run(*command, copy)
        assert build.observe(copy) == expected, name
        assert fatpatch.json("sm_120", copy).totals["already_served"] == 4, name


@pytest.mark.parametrize("kind", LIBRARIES)
def test_library(fatpatch, build, kind):
    path = patch_and_check(fatpatch, build, build.library(*LIBRARIES[kind]))
    assert ".nv_fatbin.old" not in elf.section_names(path)
    assert_survives_later_tools(fatpatch, build, path)


@pytest.mark.parametrize("kind", EXECUTABLES)
def test_executable(fatpatch, build, kind):
    path = patch_and_check(fatpatch, build, build.executable(*EXECUTABLES[kind]))
    # These tools refuse such files unpatched too.
    unable = {"static": ["patchelf", "llvm"], "static-pie": ["patchelf"]}
    assert_survives_later_tools(fatpatch, build, path, unable.get(kind, []))


@pytest.mark.parametrize("kind", ["pie", "fixed", "pie-lld"])
def test_executable_without_notes(fatpatch, build, kind):
    original = without_notes(build, build.executable(*EXECUTABLES[kind]))
    path = patch_and_check(fatpatch, build, original)
    assert elf.segments(path, "PT_INTERP") != elf.segments(original, "PT_INTERP")
    assert_survives_later_tools(fatpatch, build, path)


@pytest.mark.parametrize("options", [(), ("-O0",), ("-Os", "-fuse-ld=lld")])
def test_library_from_clang(fatpatch, build, options):
    patch_and_check(
        fatpatch, build, build.library(*options, cuda_compiler="clang", compiler="clang")
    )


@pytest.mark.parametrize("tool", ["patchelf", "patchelf 0.17"])
def test_library_that_patchelf_has_edited(fatpatch, build, tool):
    original = fatpatch.copy(build.library(), "edited/libfixture.so")
    run(*later_tools()[tool][0], original)
    patch_and_check(fatpatch, build, original)


def test_relocations_without_addends(fatpatch, build):
    """glibc does not load these on x86-64, so only the slots are checked."""
    path = fatpatch.copy(build.library("-fuse-ld=lld", "-Wl,-z,rel"))
    assert fatpatch.json("sm_120", path).totals["served"] == 4
    image = elf.read(path)
    fatbins = image.get_section_by_name(".nv_fatbin")
    for _, slot, _ in struct.iter_unpack(
        "<QQQ", image.get_section_by_name(".nvFatBinSegment").data()
    ):
        assert 0 <= slot - fatbins["sh_addr"] < fatbins["sh_size"]


def test_the_build_id_is_spared_where_there_is_a_choice(fatpatch, build):
    path = patch_and_check(
        fatpatch, build, build.library(*LIBRARIES["bfd-cet"], cuda_compiler="clang")
    )
    notes = [note for s in elf.read(path).iter_segments("PT_NOTE") for note in s.iter_notes()]
    assert "NT_GNU_BUILD_ID" in [note.n_type for note in notes]


def test_an_exported_container_keeps_its_symbol_and_bytes(fatpatch, build):
    options = ("-shared", "-fPIC", "-DOWN_WRAPPER", "-DEXPORT_BLOB", "-Wl,-soname,libfixture.so")
    original = build.link("libfixture.so", *options, "loads.c", "wrapper.S")
    assert "R_X86_64_64 " in run("readelf", "-rW", original)
    user = build.link("user", "-fno-pie", "-no-pie", "copy_relocation.c", original)
    assert "R_X86_64_COPY" in run("readelf", "-rW", user)
    path = fatpatch.copy(original)
    fatpatch.run("sm_120", path)

    assert_gained(build.observe(original), build.observe(path), 120)
    run("strip", path)
    outputs = [run(user, env={"LD_LIBRARY_PATH": str(p.parent)}) for p in (original, path)]
    assert outputs[0] == outputs[1] != ""


def test_a_second_run_changes_nothing(fatpatch, build):
    path = fatpatch.copy(build.library())
    fatpatch.run("sm_120", path)
    before = path.stat()
    report = fatpatch.json("sm_120", path)
    assert (report.input["action"], report.totals["already_served"]) == ("unchanged", 4)
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_a_second_architecture_gives_what_one_run_would(fatpatch, build):
    together = fatpatch.copy(build.library(), "together.so")
    fatpatch.run("sm_86,sm_120", together)
    apart = fatpatch.copy(build.library(), "apart.so")
    fatpatch.run("sm_120", apart)
    fatpatch.run("sm_86", apart, "--no-cache")
    assert apart.read_bytes() == together.read_bytes()
    assert_gained(build.observe(build.library()), build.observe(apart), 86, 120)
    assert [addition[1:] for addition in record.read(apart).additions[:2]] == [
        (arch, 0, 13, 5, 37) for arch in (86, 120)
    ]


@pytest.mark.parametrize(
    "command",
    [
        ("strip",),
        ("patchelf", "--set-rpath", "/x"),
        ("objcopy", "--add-section=.extra=/etc/passwd"),
    ],
    ids=lambda command: command[0],
)
def test_a_file_changed_since_is_the_new_original(fatpatch, build, command):
    path = fatpatch.copy(build.library())
    fatpatch.run("sm_86", path)
    run(*command, path)
    changed = path.read_bytes()
    assert fatpatch.json("sm_120", path).totals["modules"] == 4
    assert record.read(path).original == changed
    fatpatch.run("sm_90", path)
    assert record.read(path).original == changed
    assert_gained(build.observe(build.library()), build.observe(path), 86, 90, 120)
    assert listed_cubins(path, "sm_120") == 4


def test_appended_data_is_refused(fatpatch, build):
    path = build.write("libfixture.so", build.library().read_bytes() + b"a payload")
    fatpatch.refuses(path, status=1, saying="unknown data is appended")


def test_data_hidden_before_the_section_table_is_refused(fatpatch, build):
    data = bytearray(build.library().read_bytes())
    (table,) = struct.unpack_from("<Q", data, 40)
    data[table:table] = b"payload!"
    struct.pack_into("<Q", data, 40, table + 8)
    fatpatch.refuses(build.write("libfixture.so", bytes(data)), status=1, saying="unknown data")


def test_a_file_without_section_headers_is_refused(fatpatch, build):
    path = fatpatch.copy(build.library())
    run("llvm-objcopy", "--strip-sections", path)
    fatpatch.refuses(path, status=1, saying="no section headers")


def test_other_kinds_of_elf_are_reported(fatpatch, build):
    data = bytearray(build.library().read_bytes())
    struct.pack_into("<H", data, 18, 21)
    fatpatch.refuses(build.write("power.so", bytes(data)), status=1, saying="and aarch64 are")


def test_code_that_could_not_reach_its_module_is_left(fatpatch, build):
    huge = build.write(
        "huge.S", '.section .note.GNU-stack\n.section .lbss,"awl",@nobits\n.zero 0x80000000\n'
    )
    original = build.library(huge)
    path = fatpatch.copy(original)
    foreseen = fatpatch["check"].json("sm_120", path, status=1)
    report = fatpatch.json("sm_120", path, status=1)
    assert report.verdicts("reason", "bare") == ["out-of-reach"] * 2
    assert foreseen.verdicts("reason") == report.verdicts("reason")
    assert_gained(build.observe(original), build.observe(path), 120, kinds=["wrapped"])


def notes_by_segments(path):
    """As the loader and profilers find them: by the program headers, and at their addresses."""
    image = elf.read(path)
    for segment in (*elf.segments(path, "PT_NOTE"), *elf.segments(path, "PT_GNU_PROPERTY")):
        assert list(image.address_offsets(segment.p_vaddr, segment.p_filesz)) == [segment.p_offset]
    bare = bytearray(path.read_bytes())
    # Without a section table, readelf goes by the segments.
    bare[40:48], bare[60:64] = bytes(8), bytes(4)
    path.with_name("bare").write_bytes(bare)
    lines = run("readelf", "-nW", path.with_name("bare")).splitlines()
    return [line for line in lines if "at file offset" not in line]


@pytest.mark.parametrize("kind", quick_only(["bfd", "lld", "pie", "fixed"], "bfd", "pie"))
def test_the_build_id_and_the_cet_properties_stay(fatpatch, build, kind):
    is_library = kind in LIBRARIES
    options = (*(LIBRARIES | EXECUTABLES)[kind], "-Wl,--build-id,-z,shstk")
    original = (build.library if is_library else build.executable)(*options)
    assert not elf.segments(original, "PT_NULL")
    path = fatpatch.copy(original)
    notes = notes_by_segments(path)
    assert all(word in "".join(notes) for word in ("Build ID", "SHSTK"))

    fatpatch.run("sm_120", path)
    assert notes_by_segments(path) == notes
    assert_gained(build.observe(original), build.observe(path), 120)
    fatpatch["prune"].run("--keep=sm_120", "--yes", path)
    assert notes_by_segments(path) == notes
    run("strip", path)
    assert notes_by_segments(path) == notes
