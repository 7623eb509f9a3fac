"""GPU code that lies in no fatbin of its file: PTX text, cubins, streams and embedded binaries."""

import bz2
import gzip
import io
import json
import lzma
import os
import random
import re
import shutil
import struct
import subprocess
import zlib
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from devkit import corpus, survey_packages
from support import sidecars, wheels
from support.builds import assert_gained
from support.environments import Doctor
from support.tools import run

HEADER = ".version 7.0\n.target sm_52\n.address_size 64\n"
BODY = "{\n.reg .b32 %r<2>;\nmov.u32 %r1, 1;\nret;\n}\n"
KERNEL = f".visible .entry k(.param .u64 p)\n{BODY}"
NOISE = random.Random(0).randbytes(1000)


def zstd(content):
    return subprocess.run(["zstd"], input=content, capture_output=True, check=True).stdout


def holding(build, *contents, more=()):
    """A library with these in its read-only data."""
    parts = [f'.incbin "{build.write("part", content)}"' for content in contents]
    source = build.write("data.s", "\n".join([".section .rodata", *parts, ""]))
    return build.make("libdata.so", "gcc", "-shared", "-Wl,-z,noexecstack", source, *more)


def cubin(build, arch):
    return build.nvcc("kernels.cubin", "-cubin", f"-arch={arch}").read_bytes()


def reasons(report):
    files = report.input["files"]
    return [module["verdicts"][0]["reason"] for file in files for module in file["modules"]]


@pytest.mark.parametrize(
    ("compression", "pack"),
    [("none", bytes), ("gzip", gzip.compress), ("zstd", zstd), ("zlib", zlib.compress)],
)
def test_ptx_in_a_library_is_seen_and_served(fatpatch, build, compression, pack):
    text = build.ptx().encode()
    stored = pack(text)
    path = fatpatch.copy(holding(build, NOISE, b"\0", stored, b"\0", NOISE))
    own, file = fatpatch["list"].json(path).input["files"]
    (module,) = file["modules"]
    assert (own["modules"], file["format"], module["linkage"]) == ([], "ptx", "text")
    assert module["entries"][0]["compression"] == compression
    place = path.read_bytes()[module["offset"] :][: module["size"]]
    assert place == (text[text.index(b".version") :].strip() if pack is bytes else stored)
    assert "1 PTX text" in fatpatch["list"].run("-v", path).stdout
    assert "--sidecar" in fatpatch["check"].run("sm_120", path, status=1).stdout

    fatpatch["extract"].run(path, "-o", "out")
    extracted = fatpatch.directory / "out/libdata.so.1.sm_52.ptx"
    run(corpus.cuda12() / "ptxas", "-arch=sm_120", extracted, "-o", os.devnull)

    store = sidecars.fill(fatpatch, path)
    command = (sidecars.ways(build), "import", "cuModuleLoadData", build.write("k.ptx", text), "0")
    ((_, digits),) = sidecars.observe(store, *command)
    assert sidecars.cubins(digits) == [120]


def test_the_doctor_counts_text_apart_from_the_fatbins_of_its_file(fatpatch, build):
    source = build.write("text.c", f"const char text[] = {json.dumps(HEADER + KERNEL)};")
    fatpatch.copy(build.library(source), "tree/lib.so")
    found = Doctor(fatpatch).findings("tree", "sm_120", status=1)
    counts = [line.partition(",")[0] for line in found["jit"]["evidence"]]
    assert counts == ["lib.so: 4 of 4 modules", "lib.so: 1 of 1 module outside fatbins"]


PACKERS = {f"zlib-{n}": lambda data, n=n: zlib.compress(data, n) for n in (1, 3, 6, 9)}
PACKERS |= {"xz": lzma.compress, "bzip2": bz2.compress}


@pytest.mark.parametrize("kind", PACKERS)
def test_a_compressed_fatbin_in_a_library_is_examined(fatpatch, build, kind):
    stored = PACKERS[kind](build.fatbin().read_bytes())
    path = fatpatch.copy(holding(build, NOISE, stored, NOISE))
    assert reasons(fatpatch["check"].json("sm_120", path, status=1)) == ["embedded"]
    store = sidecars.fill(fatpatch, path)
    command = (sidecars.ways(build), "import", "cuModuleLoadData", build.fatbin(), "4")
    assert 120 in sidecars.cubins(sidecars.observe(store, *command)[0][1])


def test_other_compressed_data_and_chance_marks_are_no_code(fatpatch, build):
    streams = [pack(NOISE * 9) for pack in PACKERS.values()]
    table = b"x\x01\0\0" * 200_000
    path = holding(build, *streams, table, random.Random(1).randbytes(2_000_000))
    assert not fatpatch["check"].json("sm_120", path).input["unexamined"]


FILES = {"k.ptx": bytes, "k.ptx.zst": zstd, "k.ptx.gz": gzip.compress, "kernel.xz": lzma.compress}


def test_ptx_files_in_a_directory_and_in_a_wheel(fatpatch, build):
    contents = {name: pack(build.ptx().encode()) for name, pack in FILES.items()}
    contents["licensed.ptx"] = b"// A long licence.\n" * 500 + build.ptx().encode()
    for name, content in contents.items():
        fatpatch.copy(build.write(name, content), f"tree/{name}")
    inside = {f"demo/{name}": content for name, content in contents.items()}
    wheel = wheels.write(build.path(wheels.NAME), wheels.members_for(Path(os.devnull), inside))
    for path in ("tree", wheel):
        report = fatpatch["check"].json("sm_120", path, status=1)
        assert sorted(Path(file["path"]).name for file in report.input["files"]) == sorted(contents)
        assert set(reasons(report)) == {"ptx-text"}
    assert "k.ptx" in fatpatch["doctor"].attempt("tree", "--arch=sm_120", "-v").stdout
    fatpatch.run("sm_120", "tree", "--sidecar")
    fatpatch["check"].run("sm_120", "tree")


def test_a_cut_stream_of_ptx_is_not_passed_over(fatpatch, build):
    filler = "".join(f"// {random.Random(i).random()}\n" for i in range(2000))
    stream = gzip.compress((build.ptx() + filler).encode())[:-100]
    fatpatch.copy(build.write("k.ptx.gz", stream), "tree/k.ptx.gz")
    fatpatch.copy(holding(build, stream, NOISE), "tree/libdata.so")
    unexamined = fatpatch["list"].json("tree", status=1).input["unexamined"]
    assert sorted(each["path"] for each in unexamined) == ["k.ptx.gz", "libdata.so"]


def test_cubin_files_are_a_set_from_which_the_program_picks(fatpatch, build):
    fatpatch.copy(build.write("k", cubin(build, "sm_75")), "tree/k_75.cubin")
    fatpatch.copy(build.write("k", zstd(cubin(build, "sm_120a"))), "tree/k_120.cubin.zst")
    files = fatpatch["list"].json("tree").input["files"]
    listed = sorted((f["format"], f["modules"][0]["entries"][0]["arch"]) for f in files)
    assert listed == [("cubin", "sm_120a"), ("cubin", "sm_75")]
    assert sorted(reasons(fatpatch["check"].json("sm_120", "tree"))) == ["has-sass", "variant"]
    assert reasons(fatpatch["check"].json("sm_90", "tree", status=1)) == ["no-ptx"] * 2
    fatpatch["verify"].run("tree")
    fatpatch["extract"].run("tree/k_120.cubin.zst", "-o", "out")
    (extracted,) = (fatpatch.directory / "out").iterdir()
    assert extracted.read_bytes() == cubin(build, "sm_120a")


def with_table_first(content):
    """As the cubins in CUPTI: no segments, and the sections after their table, names first."""
    file = ELFFile(io.BytesIO(content))
    header = bytearray(content[:64])
    struct.pack_into("<QQ", header, 32, 0, 64)
    struct.pack_into("<H", header, 56, 0)
    start, size = file["e_shoff"], file["e_shnum"] * 64
    table, rest = bytearray(content[start : start + size]), b""
    for index, section in enumerate(file.iter_sections()):
        struct.pack_into("<Q", table, index * 64 + 24, bool(index) * (64 + size + len(rest)))
        if not section.name.startswith(".nv.shared"):
            rest += section.data()
    return bytes(header + table + rest)


def relocatable_cubin(build):
    shared = "{\n.shared .b8 s[40000];\n.reg .b32 %r<2>;\nld.volatile.shared.u32 %r1, [s];\n}\n"
    source = build.write("k.ptx", HEADER + KERNEL.replace(BODY, shared))
    return build.make(
        "k.cubin", corpus.cuda12() / "ptxas", "-c", "-arch=sm_60", source
    ).read_bytes()


def test_a_cubin_whose_table_comes_first_is_taken_whole(fatpatch, build):
    image = bytearray(with_table_first(relocatable_cubin(build)))
    assert b".nv.shared" in image and len(image) % 8
    # This flag makes sm_90a of sm_90, and CUPTI has it for sm_60.
    image[49] |= 8
    path = fatpatch.copy(holding(build, NOISE, bytes(image) * 2, NOISE))
    fatpatch["verify"].run(path)
    fatpatch["extract"].run(path, "-o", "out")
    extracted = {each.name: each.read_bytes() for each in (fatpatch.directory / "out").iterdir()}
    assert extracted == {f"libdata.so.{number}.sm_60.cubin": image for number in (1, 2)}


@pytest.mark.parametrize("arrange", [bytes, with_table_first])
def test_a_cut_cubin_is_not_passed_over(fatpatch, build, arrange):
    cut = arrange(relocatable_cubin(build))[:-8]
    fatpatch.copy(build.write("k", cut), "tree/k.cubin")
    fatpatch.copy(build.write("k", zstd(cut)), "tree/k.cubin.zst")
    unexamined = fatpatch["check"].json("sm_120", "tree", status=1).input["unexamined"]
    assert sorted(each["path"] for each in unexamined) == ["k.cubin", "k.cubin.zst"]
    assert "an incomplete cubin" in fatpatch["list"].run("tree/k.cubin", status=2).stderr


def test_the_cubins_of_clangs_offload_sections(fatpatch, build):
    image = build.write("k.cubin", cubin(build, "sm_75"))
    host = build.make("host.o", "clang", "-c", build.write("host.c", "int host;"))
    bundled = build.path("bundled.o")
    targets = "-targets=host-x86_64-pc-linux-gnu,openmp-nvptx64-nvidia-cuda"
    tool = Path(shutil.which("clang")).resolve().with_name
    inputs = f"-inputs={host},{image}"
    run(tool("clang-offload-bundler"), "-type=o", targets, inputs, f"-outputs={bundled}")
    section = f"--add-section=.llvm.offloading={image}"
    embedded = build.path("embedded.o")
    run("llvm-objcopy", section, host, embedded)
    for path in (bundled, embedded, holding(build, NOISE, image.read_bytes(), NOISE)):
        assert reasons(fatpatch["check"].json("sm_75", path)) == ["has-sass"]
        assert reasons(fatpatch["check"].json("sm_120", path, status=1)) == ["no-ptx"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_an_embedded_executable_is_served_once_it_is_written_out(fatpatch, build, pack):
    inner = build.executable(sidecars.DIRECT)
    stored = pack(inner.read_bytes())
    outer = fatpatch.copy(holding(build, b"odd", stored, NOISE))
    report = fatpatch.json("sm_120", outer, status=1)
    own, file = report.input["files"]
    assert own["modules"] == [] and set(reasons(report)) == {"embedded"}
    assert file["path"] == f"{outer}@{outer.read_bytes().index(stored):#x}"
    assert sorted(m["linkage"] for m in file["modules"]) == ["bare"] * 2 + ["wrapped"] * 2
    store = sidecars.fill(fatpatch, outer)
    assert_gained(build.observe(inner), sidecars.observe(store, inner), 120)


def test_a_patch_leaves_an_embedded_library_as_it_is(fatpatch, build):
    inner = build.library().read_bytes()
    more = (*build.wrapped_objects("nvcc"), build.spy())
    path = fatpatch.copy(holding(build, inner, bytes(32), more=more))
    assert fatpatch.json("sm_120", path, status=1).input["files"][0]["totals"][0]["served"] == 2
    fatpatch["prune"].run("--keep=sm_120", "--yes", path)
    assert inner in path.read_bytes()


def test_a_little_text_beside_fatbins_is_reported_but_sets_no_status(fatpatch, build):
    fatpatch.use_cuda12()
    more = (*build.wrapped_objects("nvcc"), build.spy())
    small = fatpatch.copy(holding(build, HEADER + KERNEL, bytes(32), more=more), "libsmall.so")
    assert "1 left (JIT): PTX text" in fatpatch.run("sm_120", small).stdout
    kernels = "".join(KERNEL.replace(" k(", f" k{i}(") for i in range(1000))
    large = fatpatch.copy(holding(build, HEADER + kernels, more=more))
    fatpatch.run("sm_120", large, status=1)

    check = fatpatch["check"]
    said = check.run("sm_70", small).stdout
    assert "runs natively, but for a little PTX text" in said and "next," not in said
    (step,) = check.json("sm_70", large, status=1).input["next_steps"]
    fatpatch.run(*step["arguments"][2:])


NO_MODULES = [
    ".version 7.0",
    ".version %d.%d\n.target sm_%d\n" + KERNEL,
    HEADER,
    HEADER + KERNEL.replace(" k(", " %s("),
    HEADER + KERNEL.replace(" k(", " k_%d("),
    HEADER + KERNEL.replace(" k(", " {name}("),
    HEADER + KERNEL.replace(" k(", " k_{name}("),
    HEADER + KERNEL.replace(", 1;", ", %d;"),
    HEADER + KERNEL.replace(", 1;", ", {};"),
    HEADER + KERNEL.replace(", 1;", ", {0};"),
    HEADER + KERNEL.replace(", 1;", ", ${value};"),
    HEADER + KERNEL.replace("u32", "%s"),
    HEADER + KERNEL.replace("ret;", "%s"),
    HEADER + KERNEL.removesuffix("}\n"),
]
MODULES = [
    HEADER + KERNEL,
    HEADER + KERNEL.replace("%r<2>", "%d, %s").replace("%r1, 1", "%d, %s"),
    HEADER + ".global .b8 table[1] = {0};\n.entry nothing() {}\n// %s {}\n" + KERNEL,
    HEADER + '.file 1 "C:\\%s\\{}.cu"\n' + KERNEL,
]


def test_a_mention_or_a_template_is_no_module(fatpatch, build):
    templates = holding(build, "\0".join([*NO_MODULES, ""]))
    assert "no GPU code" in fatpatch["check"].run("sm_120", templates).stdout
    mixed = holding(build, "\0".join([*NO_MODULES, *MODULES, ""]))
    files = fatpatch.json("sm_120", mixed, "--sidecar-only", "--sidecar-dir=store").input["files"]
    assert files[1]["totals"][0]["compiled"] == files[1]["totals"][0]["modules"] == len(MODULES)


OTHER_READERS = {
    "optix": HEADER + KERNEL.replace("mov.u32 %r1, 1", "call (%r1), _optix_get_launch_index_x, ()"),
    "device-link": HEADER + ".extern .func elsewhere();\n" + KERNEL,
    "offload": f"// BEGIN PREAMBLE\n{HEADER}// END PREAMBLE\n{KERNEL}",
    "ptx-unreadable": (HEADER + ".entry ").encode() + b"\x81" + NOISE,
}


@pytest.mark.parametrize("reason", OTHER_READERS)
def test_text_that_no_sidecar_serves_has_its_own_reason(fatpatch, build, reason):
    path = holding(build, OTHER_READERS[reason])
    report = fatpatch.json("sm_120", path, "--sidecar", "--sidecar-dir=store", status=1)
    assert reasons(report) == [reason]


def test_text_that_never_ends_is_read_once(fatpatch, build):
    """Each header would otherwise be followed to the end of the file."""
    path = holding(build, (HEADER + "/*") * 200_000)
    assert "no GPU code" in fatpatch["list"].run(path).stdout


def test_compilers_hold_no_module(fatpatch):
    llvm = re.search(r"/\S*libLLVM\S*", run("ldd", shutil.which("clang")))[0]
    tools = [corpus.cuda12() / name for name in ("ptxas", "nvlink", "cuobjdump")]
    report = fatpatch["list"].json(llvm, *tools, corpus.newest_cuda() / "ptxas")
    assert [m for each in report["inputs"] for f in each["files"] for m in f["modules"]] == []


REAL = {
    "libavfilter8": {"has-ptx"},
    "drjit": {"optix", "ptx-unreadable"},
    "mitsuba": {"optix"},
    "mypyimagefilters": {"has-ptx", "offload"},
}


@pytest.mark.full
@pytest.mark.parametrize("name", REAL)
def test_real_packages(fatpatch, name):
    (package,) = (each for each in survey_packages.PACKAGES if each.name == name)
    options = ("--sidecar-only", "--sidecar-dir=store", "--fail-on=never")
    assert set(reasons(fatpatch.json("sm_120", package.fetch(), *options))) == REAL[name]
