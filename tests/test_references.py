"""A reference from code is changed only where it provably feeds a loader and nothing else."""

import pytest

from support import elf, record, windows
from support.builds import MISLEADING, assert_gained
from support.tools import TESTDATA, run

FORMS = {
    "library": ("libfixture.so", "-shared", "-fPIC"),
    "large-model": ("libfixture.so", "-shared", "-fPIC", "-mcmodel=large"),
    "fixed-address": ("fixture", "-fno-pie", "-no-pie", "main.c"),
}


def misleading(build, case, form="library"):
    return build.link(*FORMS[form], f"-DCASE={case}", "misleading.c", "wrapper.S")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("case", MISLEADING)
def test_a_misleading_use_behaves_as_before(fatpatch, build, case, form):
    original = misleading(build, case, form)
    path = fatpatch.copy(original)
    report = fatpatch.json("sm_120", path, status=1)
    first = "no-reference" if "wrapped" in case else "unproved-reference"
    assert report.verdicts("reason", "bare") == [first, "no-reference"]
    assert (".nv_fatbin.old" in elf.section_names(path)) == ("wrapped" in case)

    before = build.observe(original)
    assert len(before) > 1
    assert_gained(before, build.observe(path), 120, kinds=["wrapped"])
    run("strip", path)
    assert_gained(before, build.observe(path), 120, kinds=["wrapped"])


def test_an_address_just_before_the_section_keeps_only_its_first_container(fatpatch, build):
    case = ("-DCASE=indexes_wrapped_container_from_one", "misleading.c", "wrapper.S")
    original = build.link(*FORMS["library"], *case, *build.wrapped_objects("nvcc"))
    path = fatpatch.copy(original)
    fatpatch.run("sm_120", path, status=1)
    kept = elf.read(path).get_section_by_name(".nv_fatbin.old")
    assert kept.data() == build.fatbin().read_bytes()
    assert fatpatch.json("sm_120", path, status=1).totals["already_served"] == 3
    for tool in ("true", "strip"):
        run(tool, path)
        assert_gained(build.observe(original), build.observe(path), 120, kinds=["wrapped"])


def test_a_loader_can_be_added_and_is_remembered(fatpatch, build):
    original = misleading(build, "unknown_loader")
    path = fatpatch.copy(original)
    wrong = fatpatch.json("sm_120", path, "--loader=private_load:2", "--dry-run", status=1)
    assert wrong.verdicts("reason", "bare")[0] == "unproved-reference"
    fatpatch.run("sm_120", path, "--loader=private_load:1", status=1)
    fatpatch.run("sm_86", path, status=1)
    assert_gained(build.observe(original), build.observe(path), 86, 120)
    assert record.read(path).loaders == ["private_load:1"]


LEA = "lea rsi, [rip + blob]"
LOAD = "call cuModuleLoadData@PLT"
SAVED = "lea rbx, [rip + blob]; mov rsi, rbx"
# One movabs, whose constant holds the bytes of a lea of the container.
LOOKALIKE = ".byte 0x48, 0xb8, 0x48, 0x8d, 0x35; .long blob - . - 4; .byte 0"
PROVED = {
    "a call": f"{LEA}; {LOAD}",
    "a tail call": f"{LEA}; jmp cuModuleLoadData@PLT",
    "a call through the GOT": f"{LEA}; call [rip + cuModuleLoadData@GOTPCREL]",
    "a call through a register": f"{LEA}; mov rax, [rip + cuModuleLoadData@GOTPCREL]; call rax",
    "a jump first": f"{LEA}; jmp 1f; ud2; 1: nop dword ptr [rsi]; {LOAD}",
    "a copy": f"lea rax, [rip + blob]; mov rsi, rax; xor eax, eax; {LOAD}",
    "a choice": f"lea rax, [rip + blob]; test edi, edi; cmovne rsi, rax; {LOAD}",
    "a path that skips the call": f"{LEA}; test edi, edi; je 1f; {LOAD}; 1:",
    "a loop": f"push rbx; {SAVED}; 1: mov rsi, rbx; {LOAD}; test eax, eax; jne 1b; pop rbx",
    "the end used too": f"{LEA}; lea rdx, [rip + blob_end]; call _mlir_ciface_tf_launch_kernel@PLT",
    "lookalike bytes": f"{LEA}; {LOAD}; {LOOKALIKE}",
}
UNPROVED = {
    "arithmetic": f"{LEA}; add rsi, 0; {LOAD}",
    "a load": f"{LEA}; mov eax, [rsi + 8]; {LOAD}",
    "a direct load": f"{LEA}; cmp dword ptr [rip + blob], 0x12345; {LOAD}",
    "a store": f"{LEA}; mov [rdi], rsi; {LOAD}",
    "a push": f"{LEA}; push rsi; {LOAD}; pop rax",
    "a comparison": f"{LEA}; cmp rsi, rdi; {LOAD}",
    "a string copy": f"{LEA}; movsb; {LOAD}",
    "a vector register": f"{LEA}; movq xmm0, rsi; {LOAD}",
    "a narrow write": f"{LEA}; mov sil, 0; {LOAD}",
    "a narrow copy": f"{LEA}; mov eax, esi; {LOAD}",
    "the wrong argument": f"lea rdi, [rip + blob]; {LOAD}",
    "two arguments": f"{LEA}; mov rdx, rsi; call _mlir_ciface_tf_launch_kernel@PLT",
    "an unknown callee": f"{LEA}; call private_load@PLT",
    "an unknown callee on one path": f"{LEA}; je 1f; {LOAD}; ret; 1: call private_load@PLT",
    "an indirect jump": f"{LEA}; jmp rax",
    "a result": f"lea rax, [rip + blob]; mov rsi, rax; je 1f; {LOAD}; 1:",
    "a use after the call": f"push rbx; {SAVED}; {LOAD}; mov eax, [rbx]; pop rbx",
    "a handler": f".cfi_lsda 0x1b, blob_end; push rbx; {SAVED}; {LOAD}; pop rbx",
    "no loader at all": LEA,
    "no unwind information": f"ret; .cfi_endproc; {LEA}; {LOAD}; .cfi_startproc",
}


def reasons_for(fatpatch, build, code, section=".rodata", symbol="", options=()):
    source = build.write(
        "code.s",
        f""".intel_syntax noprefix
        .text; .cfi_startproc; {code}; ret; .cfi_endproc
        .section {section}; {symbol}
        blob: .incbin "{build.fatbin()}"
        blob_end: .quad 0
        .section .note.GNU-stack""",
    )
    path = build.make("libcode.so", "gcc", "-shared", source)
    return fatpatch.json("sm_120", path, "--dry-run", "--fail-on=never", *options).verdicts(
        "reason"
    )


@pytest.mark.parametrize("case", PROVED)
def test_proved(fatpatch, build, case):
    assert reasons_for(fatpatch, build, PROVED[case]) == ["has-ptx"]


@pytest.mark.parametrize("case", UNPROVED)
def test_unproved(fatpatch, build, case):
    assert reasons_for(fatpatch, build, UNPROVED[case]) == ["unproved-reference"]


LOAD_EX = "call cuModuleLoadDataEx@PLT"
ELSEWHERE = ".cfi_endproc; .cfi_startproc"
WITHOUT_OPTIONS = {
    "a count of 0": f"xor edx, edx; {LEA}; {LOAD_EX}",
    "no array": f"{LEA}; test edi, edi; je 1f; mov ecx, 0; {LOAD_EX}; 1:",
    "a copy of 0": f"xor eax, eax; mov r8, rax; {LEA}; jmp cuLibraryLoadData@PLT",
}
WITH_OPTIONS = {
    "a count": f"mov edx, 1; {LEA}; {LOAD_EX}",
    "the caller's": f"{LEA}; {LOAD_EX}",
    "a 0 that is overwritten": f"xor edx, edx; {LEA}; inc edx; {LOAD_EX}",
    "a 0 before another call": f"xor edx, edx; call private_load@PLT; {LEA}; {LOAD_EX}",
    "a 0 on one path": f"je 1f; xor edx, edx; 1: {LEA}; {LOAD_EX}",
    "a cold path": f"jne 2f; xor edx, edx; 1: {LEA}; {LOAD_EX}; ret; {ELSEWHERE}; 2: jmp 1b",
}


@pytest.mark.parametrize("case", WITHOUT_OPTIONS)
def test_a_loader_that_gets_no_jit_options(fatpatch, build, case):
    assert reasons_for(fatpatch, build, WITHOUT_OPTIONS[case]) == ["has-ptx"]


@pytest.mark.parametrize("case", WITH_OPTIONS)
def test_a_module_keeps_its_jit_options(fatpatch, build, case):
    assert reasons_for(fatpatch, build, WITH_OPTIONS[case]) == ["jit-options"]


def test_naming_the_loader_waives_its_options(fatpatch, build):
    named = ["--loader=cuModuleLoadDataEx:2"]
    assert reasons_for(fatpatch, build, WITH_OPTIONS["a count"], options=named) == ["has-ptx"]


@pytest.mark.parametrize("compiler", ["gcc", "aarch64-linux-gnu-gcc", "x86_64-w64-mingw32-gcc"])
def test_jit_options_as_compilers_pass_them(fatpatch, build, compiler):
    source = build.write(
        "options.c",
        """extern const char first_blob[] __attribute__((visibility("hidden")));
        extern const char second_blob[] __attribute__((visibility("hidden")));
        int cuModuleLoadDataEx(void *, const void *, unsigned, int *, void **);
        int plain(void *module) { return cuModuleLoadDataEx(module, first_blob, 0, 0, 0); }
        int limited(void *module) {
            int options[] = {0};
            void *values[] = {(void *)32};
            return cuModuleLoadDataEx(module, second_blob, 1, options, values);
        }""",
    )
    is_windows = "mingw" in compiler
    parts = [source, TESTDATA / "blobs.S", f'-DBLOB="{build.fatbin()}"']
    if is_windows:
        exports = build.write("exports.def", "EXPORTS\nplain\nlimited")
        parts += ["-mcmodel=small", TESTDATA / "driver.c", exports]
    path = build.make("lib.so", compiler, "-O2", "-shared", "-fPIC", *parts)
    report = fatpatch["check"].json("sm_120", path, status=1)
    assert report.verdicts("reason") == ["has-ptx", "jit-options"]


CALLS = {
    "mold": ("-fuse-ld=mold",),
    "mold, bound at once": ("-fuse-ld=mold", "-Wl,-z,now"),
    "no PLT": ("-fno-plt",),
    "no PLT, clang": ("-fno-plt", "-fuse-ld=lld"),
    "CET": ("-fcf-protection", "-Wl,-z,ibtplt"),
    "CET, lld": ("-fcf-protection", "-fuse-ld=lld", "-Wl,-z,force-ibt"),
    "CET, mold": ("-fcf-protection", "-fuse-ld=mold", "-Wl,-z,ibt"),
}


@pytest.mark.parametrize("case", CALLS)
def test_each_way_of_calling_a_loader(fatpatch, build, case):
    original = build.library(*CALLS[case], compiler="clang" if "clang" in case else "gcc")
    path = fatpatch.copy(original)
    fatpatch.run("sm_120", path)
    assert_gained(build.observe(original), build.observe(path), 120)


@pytest.mark.parametrize("linker", ["lld-link", "dlltool"])
def test_a_loader_that_is_imported_with_a_delay(fatpatch, build, build_windows, wine, linker):
    if linker == "lld-link":
        names = ("libmingwex.a", "libkernel32.a")
        runtime = [run(windows.MINGW, f"-print-file-name={name}").strip() for name in names]
        base = "/alternatename:__image_base__=__ImageBase"
        original = build_windows.lld_link("/delayload:spy.dll", "/lldmingw", base, *runtime)
    else:
        stubs, exports = build.path("libspy.a"), build_windows.spy.with_name("spy.def")
        run("x86_64-w64-mingw32-dlltool", "-D", "spy.dll", "-d", exports, "-y", stubs)
        original = build_windows.mingw("-Wl,--whole-archive", stubs, "-Wl,--no-whole-archive")
    assert "DLL Name: spy.dll" not in run("x86_64-w64-mingw32-objdump", "-p", original)
    path = fatpatch.copy(original)
    fatpatch.run("sm_120", path)
    assert_gained(wine.observe(build_windows, original), wine.observe(build_windows, path), 120)


ENCODINGS = {
    "one byte": "mov %s, %%eax",
    "a prefix and an immediate": "cmpw $0x1234, %s",
    "x87": "fldl %s",
    "pop, which has XOP's byte": "popq %s",
    "0F": "movzbl %s, %%eax",
    "0F 38": "pshufb %s, %%xmm0",
    "0F 3A": "roundsd $1, %s, %%xmm0",
    "3DNow": "pfadd %s, %%mm0",
    "short VEX": "vmovdqu %s, %%ymm0",
    "long VEX": "vpbroadcastd %s, %%ymm0",
    "XOP": "vphaddbw %s, %%xmm0",
    "EVEX": "vmovdqu64 %s, %%zmm0",
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_any_read_within_a_wrapped_fatbin_keeps_its_bytes(fatpatch, build, encoding):
    instruction = ENCODINGS[encoding] % ".Lstart + 100(%rip)"
    source = build.write(
        "reads.s",
        f""".cfi_startproc; .fill 64, 1, 0x90; {instruction}; .fill 64, 1, 0x90; ret; .cfi_endproc
        .section .nv_fatbin, "a"; .Lstart:
        .section .note.GNU-stack""",
    )
    blob = f'-DBLOB="{build.fatbin()}"'
    original = build.make("lib.so", "gcc", "-shared", blob, source, TESTDATA / "wrapper.S")
    path = fatpatch.copy(original)
    fatpatch.run("sm_120", path)
    assert ".nv_fatbin.old" in elf.section_names(path)


@pytest.mark.parametrize("name", ["a string", "an exported object", "a local object"])
def test_other_data_just_before_the_section_keeps_nothing(fatpatch, build, name):
    fatpatch.use_cuda12()
    data = {
        "a string": '.Lnear: .asciz "near"',
        "an exported object": ".Lnear = table; .globl near; .size near, 8; near: .quad -1",
        "a local object": ".size near, 8; near: .Lnear: .quad 0",
    }[name]
    source = build.write(
        "near.s",
        f""".cfi_startproc; lea .Lnear(%rip), %rax; ret; .cfi_endproc
        .section .rodata; .balign 8; table: .zero 64; {data}
        .section .note.GNU-stack""",
    )
    blob = f'-DBLOB="{build.fatbin()}"'
    original = build.make("lib.so", "gcc", "-shared", blob, source, TESTDATA / "wrapper.S")
    path = fatpatch.copy(original)
    fatpatch.run("sm_120", path)
    assert ".nv_fatbin.old" not in elf.section_names(path)
    assert path.stat().st_size - original.stat().st_size < build.fatbin().stat().st_size + 4096


def test_a_writable_container_is_left(fatpatch, build):
    assert reasons_for(fatpatch, build, PROVED["a call"], ".data") == ["unproved-reference"]


def test_a_container_inside_an_exported_object_is_left(fatpatch, build):
    symbol = ".globl outer; .size outer, 64; outer: .quad 0"
    assert reasons_for(fatpatch, build, PROVED["a call"], symbol=symbol) == ["exported"]
