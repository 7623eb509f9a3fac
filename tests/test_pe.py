"""Patched Windows files, under Wine and under readers that we did not write."""

import struct

import pytest

from devkit import fatbins
from support import record, windows
from support.builds import assert_gained
from support.pe import debug_data, read, rebuilt, sign, symbols
from support.tools import TESTDATA, run

pytestmark = pytest.mark.windows
IMPORTED = "-DSPY_API=__declspec(dllimport)"
LIBRARIES = {
    "mingw": lambda b: b.mingw(),
    "mingw-stripped": lambda b: b.mingw("-s", IMPORTED),
    "mingw-unoptimised": lambda b: b.mingw("-O0", IMPORTED, "-Wl,--build-id"),
    "lld-link": lambda b: b.lld_link(),
    "lld-link-debug": lambda b: b.lld_link("/debug", compile_options=(IMPORTED,)),
}


def section_names(path):
    return [section.Name.rstrip(b"\0").decode() for section in read(path).sections]


def patch_and_check(fatpatch, original, *options):
    path = fatpatch.copy(original)
    report = fatpatch.json("sm_120", path, *options)
    assert (report.file["format"], report.totals["served"]) == ("pe", 3)
    old, new = read(original), read(path)
    assert {w for w in new.get_warnings() if "makes up" not in w} <= set(old.get_warnings())
    assert new.OPTIONAL_HEADER.CheckSum == (
        old.OPTIONAL_HEADER.CheckSum and new.generate_checksum()
    )
    last = new.sections[-1]
    assert 0 <= new.OPTIONAL_HEADER.SizeOfImage - last.VirtualAddress - last.Misc_VirtualSize < 4096
    assert (
        new.OPTIONAL_HEADER.SizeOfInitializedData - old.OPTIONAL_HEADER.SizeOfInitializedData
        == sum(section.SizeOfRawData for section in new.sections[len(old.sections) :])
    )
    assert debug_data(new) == debug_data(old)
    assert symbols(path) == symbols(original)
    run("llvm-readobj", "--all", path)
    assert record.read(path).original == original.read_bytes()
    return path


@pytest.mark.parametrize("kind", LIBRARIES)
@pytest.mark.windows(quick="lld-link-debug")
def test_library(fatpatch, build_windows, wine, kind):
    original = LIBRARIES[kind](build_windows)
    path = patch_and_check(fatpatch, original)
    before = wine.observe(build_windows, original)
    for relocated in (False, True):
        after = wine.observe(build_windows, path, relocated)
        assert_gained(before, after, 120)
    assert {entry.flags & 0x70 for entry in fatbins.entries(bytes.fromhex(after[0][1]))} == {0x40}

    patched = path.read_bytes()
    assert fatpatch.json("sm_120", path).totals["already_served"] == 3
    assert path.read_bytes() == patched


@pytest.mark.parametrize("options", [(), ("-Wl,--disable-dynamicbase,--disable-reloc-section",)])
def test_executable(fatpatch, build_windows, wine, options):
    original = build_windows.mingw(TESTDATA / "main.c", *options, name="fixture.exe")
    path = patch_and_check(fatpatch, original)
    assert_gained(wine.observe(build_windows, original), wine.observe(build_windows, path), 120)


def test_a_second_architecture_adds_no_section(fatpatch, build_windows):
    apart, together = (fatpatch.copy(build_windows.mingw(), name) for name in ("a.dll", "b.pyd"))
    fatpatch.run("sm_120", apart)
    fatpatch.run("sm_86", apart)
    fatpatch.run("sm_86,sm_120", together)
    assert apart.read_bytes() == together.read_bytes()


def test_the_old_section_is_refilled_first(fatpatch, build, build_windows, wine):
    original = build_windows.mingw(
        build.write("room.s", '.section .nv_fatbin, "dr"\n.zero 65536\n')
    )
    path = patch_and_check(fatpatch, original)
    assert section_names(path) == [*section_names(original), ".fatpatc"]
    assert_gained(wine.observe(build_windows, original), wine.observe(build_windows, path), 120)


def test_a_writable_section_is_refilled_with_wrapped_containers_only(
    fatpatch, build, build_windows, wine
):
    room = build.write("room.s", '.section .nv_fatbin, "dw"\n.zero 65536\n')
    original = build_windows.mingw(room, "-Wl,--disable-long-section-names")
    assert read(original).sections[section_names(original).index(".nv_fatb")].IMAGE_SCN_MEM_WRITE
    path = patch_and_check(fatpatch, original)
    assert section_names(path) == [*section_names(original), ".nv_fatb", ".fatpatc"]
    fatpatch.run("sm_86", path)
    before, after = (wine.observe(build_windows, p) for p in (original, path))
    assert_gained(before, after, 86, 120)


def test_an_absolute_address_in_a_fixed_image_keeps_the_old_section(fatpatch, build, build_windows):
    source = build.write("fixed.s", ".text\nmovabs $wrapped_blob, %rax\nret\n")
    code = build.make("fixed.obj", windows.MINGW, "-c", source)
    path = patch_and_check(fatpatch, build_windows.lld_link("/fixed", code))
    assert ".nv_old" in section_names(path)


@pytest.mark.parametrize("case", ["end_of_table", "length_in_variable", "copies_wrapped_container"])
def test_a_misleading_use_behaves_as_before(fatpatch, build_windows, wine, case):
    original = build_windows.mingw(f"-DCASE={case}", code="misleading.c")
    path = fatpatch.copy(original)
    assert fatpatch.json("sm_120", path, status=1).verdicts("outcome", "bare") == ["cannot"] * 2
    assert (".nv_old" in section_names(path)) == ("wrapped" in case)
    before, after = (wine.observe(build_windows, p) for p in (original, path))
    assert_gained(before, after, 120, kinds=["wrapped"])


def test_a_full_header_grows(fatpatch, build, build_windows, wine):
    def with_sections(count):
        source = "".join(f'.section .s{i}, "dr"\n.byte 1\n' for i in range(count))
        filler = build.make("filler.obj", windows.MINGW, "-c", build.write("filler.s", source))
        return build_windows.lld_link("/debug:symtab", "/Brepro", filler)

    def room(path):
        image = read(path)
        return image.OPTIONAL_HEADER.SizeOfHeaders - image.sections[-1].get_file_offset() - 40

    original = with_sections(room(with_sections(0)) // 40)
    assert room(original) < 40
    path = patch_and_check(fatpatch, original)
    assert read(path).OPTIONAL_HEADER.SizeOfHeaders > read(original).OPTIONAL_HEADER.SizeOfHeaders
    assert_gained(
        wine.observe(build_windows, original), wine.observe(build_windows, path, True), 120
    )


def test_debug_data_in_the_overlay_moves_with_it(fatpatch, build, build_windows):
    def move_to_overlay(image):
        entry = image.DIRECTORY_ENTRY_DEBUG[0].struct
        data = debug_data(image)[0]
        entry.AddressOfRawData, entry.PointerToRawData = 0, len(image.__data__)
        return bytes(data)

    patch_and_check(fatpatch, rebuilt(build, build_windows.lld_link("/debug"), move_to_overlay))


def test_an_unknown_overlay_is_refused(fatpatch, build, build_windows):
    path = rebuilt(build, build_windows.mingw(), lambda _: b"an installer's payload")
    fatpatch.refuses(path, status=1, saying="unknown data is appended")


def test_a_signature_is_dropped_only_when_asked(fatpatch, build, build_windows):
    original = rebuilt(build, build_windows.lld_link(), sign)
    assert "--drop-signature" in fatpatch.refuses(original, status=1, saying="Windows policies")
    others = ("--skip-existing", "--bump-build-number", "--override-frozen")
    fatpatch.refuses(original, *others, status=1, saying="Windows policies")
    path = patch_and_check(fatpatch, original, "--drop-signature")
    assert read(path).OPTIONAL_HEADER.DATA_DIRECTORY[4].Size == 0
    assert read(path).get_overlay() is None
    fatpatch.run("sm_86", path)
    assert record.read(path).original == original.read_bytes()


def test_a_signature_that_the_file_demands_is_never_dropped(fatpatch, build, build_windows):
    path = rebuilt(build, build_windows.lld_link("/integritycheck"), sign)
    fatpatch.refuses(path, "--drop-signature", status=1, saying="only with a valid signature")


def test_a_signature_added_after_the_patch_is_respected(fatpatch, build, build_windows):
    path = rebuilt(build, patch_and_check(fatpatch, build_windows.lld_link()), sign)
    assert fatpatch.json("sm_86", path, status=1).verdicts("reason") == ["signed"] * 3


def test_the_size_limit(fatpatch, build, build_windows):
    def with_size(size):
        def grow(image):
            image.sections[-1].Misc_VirtualSize = size - image.sections[-1].VirtualAddress
            image.OPTIONAL_HEADER.SizeOfImage = size

        return rebuilt(build, build_windows.lld_link(), grow)

    assert fatpatch.json("sm_120", with_size(0x76000000)).input["action"] == "written"
    fatpatch.refuses(with_size(0x76FFF000), status=1, saying="past what Windows loads")


def test_other_kinds_of_image_are_not_supported(fatpatch, build, build_windows):
    def managed(image):
        image.OPTIONAL_HEADER.DATA_DIRECTORY[14].VirtualAddress = 0x1000
        image.OPTIONAL_HEADER.DATA_DIRECTORY[14].Size = 72

    def arm64(image):
        image.FILE_HEADER.Machine = 0xAA64

    source = '.section .rdata, "dr"\n.balign 8\n.globl _load_config_used\n_load_config_used:\n'
    source += ".long 208\n.zero 196\n.quad 0x180001000\n"
    hybrid = build.make("hybrid.obj", windows.MINGW, "-c", build.write("hybrid.s", source))
    blob = f'-DBLOB="{build_windows.fatbin}"'
    for path, message in [
        (rebuilt(build, build_windows.lld_link(), managed), "managed (.NET) files are"),
        (rebuilt(build, build_windows.lld_link(), arm64), "other than x86-64 are"),
        (fatpatch.copy(build_windows.lld_link(hybrid)), "ARM64EC files are"),
        (
            build.make(
                "old.dll",
                "i686-w64-mingw32-gcc",
                "-shared",
                "-Wl,--exclude-all-symbols",
                blob,
                TESTDATA / "blobs.S",
            ),
            "32-bit Windows files are",
        ),
    ]:
        fatpatch.refuses(path, status=1, saying=f"{message} not supported")


@pytest.mark.parametrize(
    ("part", "field", "value"),
    [
        ("FILE_HEADER", "NumberOfSections", 5000),
        ("FILE_HEADER", "SizeOfOptionalHeader", 8),
        ("OPTIONAL_HEADER", "Magic", 0x777),
        ("OPTIONAL_HEADER", "FileAlignment", 0),
        ("OPTIONAL_HEADER", "SizeOfImage", 0x2000),
        ("OPTIONAL_HEADER", "SizeOfHeaders", 1 << 30),
        ("OPTIONAL_HEADER", "NumberOfRvaAndSizes", 1 << 30),
    ],
)
def test_a_damaged_header_is_refused(fatpatch, build, build_windows, part, field, value):
    path = rebuilt(
        build, build_windows.lld_link(), lambda i: setattr(getattr(i, part), field, value)
    )
    fatpatch.refuses(path, saying="damaged")


def test_a_truncated_library_is_refused(fatpatch, build, build_windows):
    data = build_windows.lld_link().read_bytes()
    for size in (140, 300, 2000, len(data) - 1):
        fatpatch.refuses(build.write("cut.dll", data[:size]), saying="damaged")


CHAINED = """.intel_syntax noprefix
    .text
    .seh_proc chained
    chained: {handler}
    push rbx; .seh_pushreg rbx; .seh_endprologue
    .seh_startchained; .seh_endprologue
    lea rbx, [rip + blob]; mov {register}, rbx; call cuModuleLoadData; pop rbx; ret
    .seh_endchained
    .seh_endproc
    .section .rdata, "dr"
    .balign 8
    blob: .incbin "{fatbin}"
"""


@pytest.mark.parametrize(
    ("register", "handler", "reason"),
    [
        ("rdx", "", "has-ptx"),
        ("rcx", "", "unproved-reference"),
        ("rdx", ".seh_handler chained, @except", "unproved-reference"),
    ],
)
def test_a_chained_function_is_followed(fatpatch, build, build_windows, register, handler, reason):
    text = CHAINED.format(register=register, handler=handler, fatbin=build_windows.fatbin)
    compiler = ("clang", "--target=x86_64-pc-windows-msvc", "-c")
    path = build_windows.lld_link(
        build.make("chained.obj", *compiler, build.write("chained.s", text))
    )
    assert "ChainInfo" in run("llvm-readobj", "--unwind", path)
    report = fatpatch.json("sm_120", path, "--dry-run", "--fail-on=never")
    assert report.verdicts("reason", "bare") == [reason, "has-ptx", "has-ptx"]


SWITCH = """.intel_syntax noprefix
    .text
    .seh_proc switch
    switch: .seh_endprologue
    mov ecx, [rdx + 4 * rax + cases@IMGREL]; jmp rcx
    .seh_startchained; .seh_endprologue
    ret
    cases: mov eax, [rip + wrapped_blob + 100]
    .seh_endchained
    .seh_endproc
"""


def test_a_jump_table_is_not_taken_for_code(fatpatch, build, build_windows):
    """The table's bytes spell an instruction that would block refilling the old section."""
    compiler = ("clang", "--target=x86_64-pc-windows-msvc", "-c")
    for text, kept in ((SWITCH, False), (SWITCH.replace("cases@IMGREL", "8"), True)):
        code = build.make("switch.obj", *compiler, build.write("switch.s", text))
        path = patch_and_check(fatpatch, build_windows.lld_link(code))
        assert (".nv_old" in section_names(path)) == kept


def test_windows_text_is_read(fatpatch, build):
    identifier = b"C:\\src\\my kernels\\a.cu"
    options = ("--compress=false", "--ident=" + "i" * len(identifier), '--cmdline=\\"-O1\\"')
    data = build.pack(None, "52", *options).read_bytes().replace(b"i" * len(identifier), identifier)
    (entry,) = fatbins.entries(data)
    text = entry.stored.replace(b"\n", b"\r\n")
    text += bytes(-len(text) % 8)
    body = entry.header[:8] + struct.pack("<Q", len(text)) + entry.header[16:] + text
    path = build.write("crlf.fatbin", fatbins.SIGNATURE + struct.pack("<Q", len(body)) + body)
    fatpatch.run("sm_120", path)
    assert identifier in fatbins.entries(path.read_bytes())[-1].header


@pytest.mark.parametrize("held", [False, True])
@pytest.mark.windows(runs=False)
def test_a_windows_drive_seen_from_wsl(fatpatch, build, build_windows, held):
    """The drive is imitated by failing the calls that fail there, which shows only our side."""
    shim = build.make(
        "drive.so", "gcc", "-shared", "-fPIC", f"-DHELD={held:d}", TESTDATA / "windows_drive.c"
    )
    path = fatpatch.copy(build_windows.lld_link(), "mnt/c/Users/Zoë Müller/my env/fixture.pyd")
    fatpatch.variables["LD_PRELOAD"] = str(shim)
    fatpatch.variables["ASAN_OPTIONS"] += ":verify_asan_link_order=0"
    if held:
        fatpatch.refuses(path, "--no-cache", saying="a Windows program has it open")
    else:
        assert "Zoë Müller/my env/fixture.pyd: patched" in fatpatch.run("sm_120", path).stdout
        assert record.read(path).original == build_windows.lld_link().read_bytes()
