"""Object files and static libraries. Real linkers link each result, and the loader opens that."""

import io
import shutil
import struct
import sys
from functools import cache

import pytest
from elftools.elf.elffile import ELFFile

from devkit import corpus, fatbins, survey_packages
from support import elf, links
from support.builds import KERNELS, OLD_CODE, assert_gained
from support.tools import TESTDATA, cuda, listed_cubins, run, snapshot

LINKERS = ["bfd", "gold", "lld", "mold"]
LONG_NAME = "an_object_whose_name_does_not_fit_the_header.o"


def link(build, *parts, linker="bfd"):
    """Only the symbol index leads a linker to the kernels' objects."""
    options = (f"-fuse-ld={linker}", "-Wl,--gc-sections,-u,first,-u,second", "-shared", "-fPIC")
    return build.make("liblinked.so", "gcc", *options, entry_point(build), *parts, build.spy())


@cache
def entry_point(build):
    return build.write("run.c", "void run(void) {}")


def observe(build, *parts, linker="bfd"):
    return build.observe(link(build, *parts, linker=linker))


@cache
def before(build):
    return observe(build, *build.wrapped_objects("nvcc"))


def archive(fatpatch, build, *command, names=("one/same.o", "two/same.o")):
    """A member without GPU code, and of odd size, lies between the two."""
    first, second = map(fatpatch.copy, build.wrapped_objects("nvcc"), names)
    plain = fatpatch.copy(plain_object(build), LONG_NAME)
    members = [path.relative_to(fatpatch.directory) for path in (first, plain, second)]
    run(*(command or ("ar", "qcs")), "libk.a", *members, cwd=fatpatch.directory)
    return fatpatch.directory / "libk.a"


@cache
def plain_object(build):
    made = build.make("plain.o", "gcc", "-c", build.write("plain.c", "int plain = 1;"))
    return build.write("plain.o", made.read_bytes() + b"\0")


def members(path):
    """By our own reading of the headers: offset, name and content."""
    content, offset = path.read_bytes(), 8
    while offset < len(content):
        size = int(content[offset + 48 : offset + 58])
        yield offset, content[offset : offset + 16].rstrip(), content[offset + 60 :][:size]
        offset += 60 + size + size % 2


@pytest.mark.parametrize("compiler", ["nvcc", pytest.param("clang", marks=pytest.mark.full)])
def test_objects_link_with_their_new_code_and_without_the_record(fatpatch, build, compiler):
    originals = build.wrapped_objects(compiler)
    paths = [fatpatch.copy(path, f"{i}.o") for i, path in enumerate(originals)]
    fatpatch.run("sm_120", *paths)
    fatpatch.run("sm_86", *paths)
    assert ".fatpatch" in elf.section_names(paths[0])
    fatpatch["verify"].run(*paths, "--fail-on=never")
    old = observe(build, *originals)
    for linker in LINKERS:
        linked = link(build, *paths, linker=linker)
        assert_gained(old, build.observe(linked), 86, 120, kinds=["wrapped"])
        assert listed_cubins(linked, "sm_120") == 2
        assert b"FATPATCH" not in linked.read_bytes()
    fatpatch["restore"].run(*paths)
    assert [path.read_bytes() for path in paths] == [path.read_bytes() for path in originals]


ARCHIVERS = {
    "gnu": ("ar", "qcs"),
    "bsd": ("llvm-ar", "--format=bsd", "qcs"),
    "64-bit index": ("env", "SYM64_THRESHOLD=0", "llvm-ar", "qcs"),
}


@pytest.mark.parametrize("kind", ARCHIVERS)
def test_an_archive_keeps_its_names_and_a_true_index(fatpatch, build, kind):
    path = archive(fatpatch, build, *ARCHIVERS[kind])
    original, names = path.read_bytes(), run("llvm-ar", "t", path)
    symbols = run("llvm-nm", "--print-armap", path).split("\n\n")[0]
    assert (b"/SYM64/" in original) == (kind == "64-bit index")
    report = fatpatch.json("sm_120", path)
    assert report.input["kind"] == "ar"
    assert [file["path"] for file in report.input["files"]] == ["same.o"] * 2
    assert run("llvm-ar", "t", path) == names and LONG_NAME in names
    assert run("llvm-nm", "--print-armap", path).split("\n\n")[0] == symbols
    for linker in ["lld"] if kind == "bsd" else LINKERS:
        assert_gained(before(build), observe(build, path, linker=linker), 120, kinds=["wrapped"])
    fatpatch["restore"].run(path)
    assert path.read_bytes() == original


def test_the_index_equals_the_one_that_ranlib_makes(fatpatch, build):
    path = archive(fatpatch, build)
    fatpatch.run("sm_120", path)
    indexed = fatpatch.copy(path, "indexed.a")
    run("ranlib", indexed)
    assert next(members(indexed)) == next(members(path))


def test_an_index_that_leads_nowhere_is_refused(fatpatch, build):
    path = archive(fatpatch, build)
    content = bytearray(path.read_bytes())
    content[8 + 60 + 7] ^= 2
    path.write_bytes(content)
    fatpatch.refuses(path, saying="ranlib")


def test_a_cut_archive_is_refused(fatpatch, build):
    path = archive(fatpatch, build)
    path.write_bytes(path.read_bytes()[:-100])
    fatpatch.refuses(path, saying="truncated")


def test_a_thin_archive_stays_thin(fatpatch, build):
    path = archive(fatpatch, build, "ar", "qcsT")
    original = snapshot(fatpatch.directory)
    report = fatpatch.json("sm_120", path)
    assert [file["path"] for file in report.input["files"]] == ["one/same.o", "two/same.o"]
    run("ar", "qcsT", "anew.a", "one/same.o", LONG_NAME, "two/same.o", cwd=fatpatch.directory)
    assert path.read_bytes() == (fatpatch.directory / "anew.a").read_bytes()
    for linker in LINKERS:
        assert_gained(before(build), observe(build, path, linker=linker), 120, kinds=["wrapped"])
    fatpatch["restore"].run(path)
    assert original.items() <= snapshot(fatpatch.directory).items()


def test_a_thin_archive_in_a_directory_answers_only_for_what_lies_there(fatpatch, build):
    inner, outer = map(fatpatch.copy, build.wrapped_objects("nvcc"), ("tree/in.o", "out.o"))
    run("ar", "qcsT", "libk.a", "in.o", "../out.o", cwd=inner.parent)
    assert "out.o lies outside" in fatpatch.run("sm_120", inner.parent, status=1).stdout
    assert [listed_cubins(path, "sm_120") for path in (inner, outer)] == [1, 0]
    fatpatch.run("sm_120", "tree/libk.a", "-o", "copies")
    assert len(list((fatpatch.directory / "copies").rglob("out.o"))) == 1
    assert listed_cubins(outer, "sm_120") == 0
    fatpatch.run("sm_120", "tree", "tree/libk.a", "out.o")
    for linker in LINKERS:
        linked = observe(build, inner.with_name("libk.a"), linker=linker)
        assert_gained(before(build), linked, 120, kinds=["wrapped"])
    outer.unlink()
    assert "it is missing" in fatpatch["check"].run("sm_120", "tree/libk.a", status=1).stdout


def test_pruning_an_archive_leaves_what_nvprune_would(fatpatch, build):
    path = archive(fatpatch, build)
    fatpatch.run("sm_120", path)
    size = path.stat().st_size
    fatpatch["prune"].run("--keep=sm_60,sm_120", "--drop-ptx", "--yes", path)
    assert path.stat().st_size < size
    for linker in LINKERS:
        for _, digits in observe(build, path, linker=linker):
            entries = fatbins.entries(bytes.fromhex(digits))
            assert [(e.kind, e.arch) for e in entries] == [
                (fatbins.CUBIN, 60),
                (fatbins.CUBIN, 120),
            ]


def test_relocatable_code_device_links_for_the_new_gpu(fatpatch, build):
    fatpatch.use_cuda12()
    *originals, old_link = links.objects(build, "first")
    paths = [fatpatch.copy(path, f"{i}.o") for i, path in enumerate((*originals, old_link))]
    run("ar", "qcs", "libk.a", *paths, cwd=fatpatch.directory)
    report = fatpatch.json("sm_120", "libk.a", status=1)
    reasons = [file["modules"][0]["verdicts"][0]["reason"] for file in report.input["files"]]
    assert reasons == ["has-ptx", "has-ptx", "not-linked"]

    run("ar", "x", "libk.a", cwd=fatpatch.directory)
    run("ar", "d", "libk.a", "0.o", "2.o", cwd=fatpatch.directory)
    cubin = build.path("linked.cubin")
    cuda("nvlink", "-arch=sm_120", paths[0], fatpatch.directory / "libk.a", "-o", cubin)
    assert b"first" in cubin.read_bytes()

    # As the report advises.
    library = fatpatch.copy(links.library(build, *paths))
    assert fatpatch.json("sm_120", library).verdicts("outcome", "device-link") == ["compiled"]


def test_a_partial_link_moves_the_symbols_and_relocations_behind_a_fatbin(fatpatch, build):
    parts = build.wrapped_objects("nvcc")
    path = fatpatch.copy(build.make("both.o", "ld", "-r", *parts))
    assert fatpatch.json("sm_120", path).totals["compiled"] == 2
    assert_gained(observe(build, *parts), observe(build, path), 120, kinds=["wrapped"])
    file = ELFFile(io.BytesIO(path.read_bytes()))
    content = file.get_section_by_name(".nv_fatbin").data()
    symbols = file.get_section_by_name(".symtab").get_symbol_by_name("fatbinData")
    starts = sorted(symbol["st_value"] for symbol in symbols)
    assert starts == [0, 16 + struct.unpack_from("<Q", content, 8)[0]]


def nvcc(*options):
    return corpus.cuda12() / "nvcc", "-c", "-Xcompiler=-fPIC", *OLD_CODE, KERNELS, *options


def test_an_object_that_other_tools_have_changed_is_patched_again(fatpatch, build):
    paths = [fatpatch.copy(path, f"{i}.o") for i, path in enumerate(build.wrapped_objects("nvcc"))]
    fatpatch.run("sm_86", *paths)
    run("strip", "--strip-unneeded", paths[0])
    joined = fatpatch.copy(build.make("both.o", "ld", "-r", *paths))
    fatpatch.run("sm_120", joined)
    linked = link(build, joined)
    assert_gained(before(build), build.observe(linked), 86, 120, kinds=["wrapped"])
    assert b"FATPATCH" not in linked.read_bytes()


def assemble(build, text, *command):
    source = build.write("part.S", text)
    blob = f'-DBLOB="{build.fatbin()}"'
    return build.make("part.o", *(command or ("gcc",)), "-c", blob, source)


WRAPPER = (TESTDATA / "wrapper.S").read_text()
LOCAL_WRAPPER = WRAPPER.replace(".globl wrapped_blob", "").replace(".hidden wrapped_blob", "")


@pytest.mark.full
def test_more_sections_than_the_header_can_count(fatpatch, build):
    sections = "".join(f'.section .rodata.{i}, "a"; .byte 1\n' for i in range(66_000))
    original = assemble(build, sections + LOCAL_WRAPPER, "clang")
    path = fatpatch.copy(original)
    fatpatch.run("sm_120", path)
    parts = ("-shared", "-fPIC", "-DOWN_WRAPPER", "-fuse-ld=lld", "loads.c")
    old, new = (build.observe(build.link("lib.so", *parts, part)) for part in (original, path))
    assert_gained(old, new, 120, kinds=["wrapped"])


def test_an_object_for_aarch64(fatpatch, build):
    path = fatpatch.copy(assemble(build, LOCAL_WRAPPER, "aarch64-linux-gnu-gcc"))
    fatpatch.run("sm_120", path)
    linked = build.make("lib.so", "aarch64-linux-gnu-gcc", "-shared", path)
    assert fatpatch["check"].json("sm_120", linked).verdicts("before", "wrapped") == ["native"]


LEFT = {
    "a global symbol": WRAPPER,
    "a use of its end": f"{LOCAL_WRAPPER}\n.text; lea wrapped_end(%rip), %rax",
    "other data in its section": f'{LOCAL_WRAPPER}\n.section .nv_fatbin, "a"; .quad 1',
    "no wrapper": ".section .rodata; .incbin BLOB",
}


@pytest.mark.parametrize("case", LEFT)
def test_a_fatbin_whose_size_may_matter_waits_for_the_link(fatpatch, build, case):
    fatpatch.refuses(fatpatch.copy(assemble(build, LEFT[case])), status=1, saying="Link it")


@pytest.mark.full
def test_an_object_with_lto_ir_is_not_passed_off_as_served(fatpatch, build):
    fat = build.make("fat.o", *nvcc("-Xcompiler=-flto,-ffat-lto-objects"))
    fatpatch.refuses(fatpatch.copy(fat), status=1, saying="LTO IR")
    fatpatch.refuses(fatpatch.copy(build.make("slim.o", *nvcc("-Xcompiler=-flto"))), saying="LTO")


def test_nvidias_static_libraries_are_left(fatpatch, build):
    path = fatpatch.directory / "tree/libcublas_static.a"
    path.parent.mkdir()
    shutil.move(archive(fatpatch, build), path)
    original = path.read_bytes()
    files = fatpatch.json("sm_120", path, status=1).input["files"]
    assert {(file["nvidia"], file["action"]) for file in files} == {(True, "excluded")}
    fatpatch.run("sm_120", path.parent)
    assert path.read_bytes() == original


def test_a_real_static_library_is_listed_as_cuobjdump_lists_it(fatpatch):
    path = corpus.cuda12().parent / "lib/libcudadevrt.a"
    (module,) = fatpatch["list"].json(path).file["modules"]
    ours = [entry["arch"] for entry in module["entries"] if entry["kind"] == "cubin"]
    assert ours == [
        line.split(".")[-2]
        for line in cuda("cuobjdump", "-lelf", path).split()
        if line.endswith(".cubin")
    ]


@pytest.mark.full
@pytest.mark.parametrize("fatpatch", ["build"], indirect=True)
def test_nccls_static_library(big):
    """ptxas takes minutes over its reductions. It holds each host object twice."""
    original = survey_packages.NCCL.fetch() / "lib/libnccl_static.a"
    # As a build of its open source. Under NVIDIA's name it would be left alone.
    path = big.copy(original, "libcollectives.a")
    options = ("--exclude=all_reduce_*", "--exclude=reduce_*")
    files = big.json("sm_120", path, *options, status=1).input["files"]
    assert sum(file["action"] == "written" for file in files) == 109
    runtime = corpus.cuda12().parent / "lib"
    parts = (
        "-Wl,--gc-sections,-z,muldefs,--whole-archive",
        path,
        "-Wl,--no-whole-archive",
        f"-L{runtime}",
    )
    script = (
        "import ctypes, sys; version = ctypes.c_int();"
        "ctypes.CDLL(sys.argv[1]).ncclGetVersion(ctypes.byref(version)); print(version.value)"
    )
    for linker in LINKERS:
        linked = big.directory / f"lib{linker}.so"
        run("g++", "-shared", f"-fuse-ld={linker}", *parts, "-lcudart_static", "-o", linked)
        assert run(sys.executable, "-c", script, linked) == "2708\n"
        (module,) = big["list"].json(linked).file["modules"]
        arches = [entry["arch"] for member in module["members"] for entry in member["entries"]]
        assert arches.count("sm_120") == 109
        assert ".fatpatch" not in elf.section_names(linked)
    big["restore"].run(path)
    assert path.read_bytes() == original.read_bytes()


@pytest.mark.parametrize("big", [(), ("-Wa,-mbig-obj",)], ids=["plain", "bigobj"])
def test_coff_objects_and_libraries_are_read(fatpatch, build, big):
    part = fatpatch.copy(assemble(build, WRAPPER, "x86_64-w64-mingw32-gcc", *big), "part.obj")
    run("llvm-lib", "/out:k.lib", "part.obj", cwd=fatpatch.directory)
    for path in (part, part.with_name("k.lib")):
        file = fatpatch["list"].json(path).file
        assert (file["format"], [m["linkage"] for m in file["modules"]]) == ("coff", ["wrapped"])
        fatpatch.refuses(path, status=1, saying="Link it")
    fatpatch["extract"].run("k.lib", "-o", "out", "--kind=ptx")
    (text,) = (fatpatch.directory / "out").iterdir()
    assert ".entry scale" in text.read_text()
