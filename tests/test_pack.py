"""Building fatbins from LLVM IR, PTX and cubins, against clang, fatbinary and cuobjdump."""

import os
import re
import shutil
import signal
from functools import cache

import pytest

from devkit import corpus, fatbins
from support.tools import (
    TESTDATA,
    TOOLKITS,
    assert_same_entry,
    cuda,
    listed_cubins,
    run,
    sha256,
)

CLANG = ("clang", "-x", "cuda", "-nocudainc", "-nocudalib", "--cuda-path=/nonexistent")
PRELUDE = (
    "#define __device__ __attribute__((device))\n#define __global__ __attribute__((global))\n"
    'extern "C" int cudaConfigureCall(int, int);\n'
)
OUTPUT = "out.fatbin"


@cache
def ir(build, source="kernels.cu", *options, name="module.ll"):
    """From a file in testdata/, or from the code itself."""
    path = TESTDATA / source if source.endswith(".cu") else build.write("a.cu", PRELUDE + source)
    device = ("--cuda-device-only", "--cuda-gpu-arch=sm_52", "-emit-llvm", "-O2")
    return build.make(name, *CLANG, *device, "-S" if name.endswith(".ll") else "-c", *options, path)


def ptx(build, target="52", kernel="scale"):
    text = build.ptx().replace("sm_52", f"sm_{target}").replace(".version 7.0", ".version 8.8")
    return build.write(f"{kernel}{target}.ptx", text.replace("scale", kernel))


@cache
def cubin(build, arch, kernel="scale", *options, toolkit="12.9"):
    ptxas = TOOLKITS[toolkit]() / "ptxas"
    source = build.write("a.ptx", build.ptx().replace("scale", kernel))
    return build.make(f"{kernel}{arch}.cubin", ptxas, f"-arch=sm_{arch}", *options, source)


def instructions(path, *options):
    return [
        line for line in cuda("cuobjdump", "-sass", *options, path).splitlines() if "/*" in line
    ]


def listing(report):
    (module,) = report.file["modules"]
    return [f"{entry['kind']} {entry['arch']}" for entry in module["entries"]]


def llvm_target(arch):
    known = re.findall(
        r"sm_(\d+) ", run("sh", "-c", "llc -march=nvptx64 -mcpu=help </dev/null 2>&1")
    )
    return max(number for number in map(int, known) if number <= arch)


@pytest.fixture
def pack(fatpatch):
    """With the LLVM of llc, also where a later one is installed, and a toolkit's libdevice."""
    fatpatch.use_cuda12()
    fatpatch.variables["FATPATCH_LLVM"] = re.search(r"libLLVM\S+", run("ldd", shutil.which("llc")))[
        0
    ]
    return fatpatch["pack"]


@pytest.fixture
def output(fatpatch):
    return fatpatch.directory / OUTPUT


@pytest.fixture
def ptx_from(pack, output):
    def packed(*arguments):
        pack.run("sm_86", *arguments, "-o", output)
        return fatbins.entries(output.read_bytes())[-1].payload.decode()

    return packed


@pytest.fixture
def refusal(pack, output):
    """The error of a run that must leave the output as it was."""

    def refused(*arguments, arch="sm_86"):
        output.write_bytes(fatbins.SIGNATURE + bytes(8))
        result = pack.run(arch, *arguments, "-o", output, status=2)
        assert output.read_bytes() == fatbins.SIGNATURE + bytes(8) and result.stdout == ""
        return result.stderr

    return refused


def move_away_from_front_end(pack):
    """Returns where a front end would have to lie."""
    pack.path = pack.copy(pack.path, "bin/fatpatch")
    pack.variables["PATH"] = str(pack.directory / "elsewhere")
    return pack.path.with_name("fatpatch-llvm")


@pytest.mark.parametrize("name", ["module.ll", "module.bc"])
def test_clangs_ir_gives_cubins_and_ptx(pack, build, output, name):
    source = pack.copy(ir(build, name=name), "named like.ptx")
    report = pack.json("sm_86,sm_120", source, "-o", output)
    targets = sorted({llvm_target(86), llvm_target(120)})
    assert listing(report) == ["cubin sm_86", "cubin sm_120", *[f"ptx sm_{t}" for t in targets]]
    assert report.verdicts("outcome") == ["compiled"] * 2
    assert (report.input["action"], report.input["output_sha256"]) == ("written", sha256(output))
    assert (report.file["size_after"], report.file["oldest_driver"]) == (output.stat().st_size, 570)
    assert listed_cubins(output, "sm_86") == listed_cubins(output, "sm_120") == 1
    assert cuda("cuobjdump", "-lptx", output).count(".ptx") == len(targets)
    assert cuda("cuobjdump", "-sass", output).count("Function : scale") == 2

    theirs = build.make("k.ptx", "llc", "-O3", "-mcpu=sm_86", "-mattr=+ptx75", source)
    expected = build.make("k.cubin", corpus.cuda12() / "ptxas", "-arch=sm_86", theirs)
    assert instructions(output, "-arch=sm_86") == instructions(expected) != []


def test_the_result_is_cached_reproducible_and_open_to_add_arch(fatpatch, pack, build, output):
    lines = pack.run("sm_86", ir(build), "-o", OUTPUT).stdout.splitlines()
    assert lines[0] == f"{OUTPUT}: packed" and lines[-1] == "  driver: 525 or later"
    assert [line.split()[:2] for line in lines[1:-1]] == [["sm_86", "cubin"], ["sm_86", "PTX"]]
    first = output.read_bytes()
    moved = pack.copy(ir(build, name="module.bc"), "-other")
    assert pack.json("sm_86", "-o", output, "--", moved.name).verdicts("outcome") == ["cached"]
    assert output.read_bytes() == first
    assert fatpatch.json("sm_120", output).verdicts("outcome") == ["compiled"]


def test_each_gpu_gets_the_newest_ptx_that_it_runs(pack, build):
    pack.ptxas = [corpus.cuda11() / "ptxas", corpus.cuda13() / "ptxas"]
    report = pack.json("61,89,110", ir(build), "-o", OUTPUT)
    targets = sorted({llvm_target(arch) for arch in (61, 89, 110)})
    assert listing(report)[3:] == [f"ptx sm_{target}" for target in targets]
    assert report.file["oldest_driver"] == 580


# As CUB launches its kernels, with a size that the host picks by the target of the PTX.
TUNED = """namespace cub { template <class T> __global__ void Reduce(T *out) {
#ifdef __CUDA_ARCH__
*out = __CUDA_ARCH__ < 600 ? 256 : 512;
#endif
} template __global__ void Reduce(TYPE *); }"""


def tuned(build, gpu, kind="int"):
    return ir(build, TUNED, f"-DTYPE={kind}", "--no-cuda-gpu-arch=all", f"--cuda-gpu-arch=sm_{gpu}")


def test_cub_keeps_the_target_that_it_was_built_for(pack, build, output):
    report = pack.json("sm_70,sm_86,sm_120", tuned(build, 52), "-o", output)
    assert listing(report) == ["cubin sm_70", "cubin sm_86", "cubin sm_120", "ptx sm_52"]
    # What cudaFuncGetAttributes gives as ptxVersion.
    dump = cuda("cuobjdump", "-elf", output)
    found = [int(digits, 16) for digits in re.findall(r"abi=7.*flags = 0x(..)", dump)]
    assert found == [52, 52] and "Virtual SM: sm_52" in dump


def test_cub_is_refused_where_its_target_cannot_be_kept(build, refusal):
    assert "was built for sm_80" in refusal(tuned(build, 80), arch="sm_70")
    assert "names another" in refusal(tuned(build, 52), tuned(build, 70, "long"))
    unnamed = tuned(build, 52).read_text().replace('"target-cpu"="sm_52"', "")
    assert "names none" in refusal(build.write("unnamed.ll", unnamed))


def test_libdevice_is_linked_and_as_precise_as_nvccs(ptx_from, build):
    text = ptx_from(ir(build, "gpu/roots.cu"))
    assert "sqrt.rn.f32" in text and "approx" not in text and "__nv" not in text
    assert "sqrt.rn.ftz.f32" in ptx_from(ir(build, "gpu/roots.cu", "-fgpu-flush-denormals-to-zero"))


def test_unoptimised_ir_with_debug_information_and_large_functions(ptx_from, build):
    code = """extern "C" __device__ double __nv_sin(double), __nv_pow(double, double);
        __global__ void wave(double *x) { *x = __nv_pow(__nv_sin(*x), x[1]); }"""
    text = ptx_from(ir(build, code, "-O0", "-g"))
    assert ".loc" in text and "__nvvm_reflect" not in text and "__nv_cos" not in text


@pytest.mark.parametrize(
    "place",
    [
        "nvvm/libdevice/libdevice.10.bc",
        "lib/libdevice.10.bc",
        "lib/nvidia-cuda-toolkit/libdevice/libdevice.10.bc",
    ],
)
def test_libdevice_is_found_near_ptxas(pack, build, ptx_from, refusal, place):
    source = ir(build, "gpu/roots.cu")
    pack.use_script_as_ptxas(":")
    message = refusal(source)
    assert "module.ll: __nv_sqrtf comes from libdevice" in message and "--libdevice" in message
    libdevice = corpus.cuda12().parent / "nvvm/libdevice/libdevice.10.bc"
    assert "sqrt.rn" in ptx_from(source, "--libdevice", libdevice)
    pack.copy(libdevice, place)
    assert "sqrt.rn" in ptx_from(source)


def test_libdevice_is_found_through_a_link_and_near_another_ptxas(pack, build, ptx_from):
    link = pack.directory / "ptxas"
    link.symlink_to(pack.ptxas[0])
    for pack.ptxas in ([link], [corpus.cuda11() / "ptxas", link]):
        assert "sqrt.rn" in ptx_from(ir(build, "gpu/roots.cu"))


def test_a_wrong_libdevice(build, refusal):
    source = ir(build, "gpu/roots.cu")
    assert "missing.bc is not a file" in refusal(source, "--libdevice=missing.bc")
    assert "scale52.ptx: LLVM" in refusal(source, "--libdevice", ptx(build))


def test_ir_inputs_are_linked(build, ptx_from, refusal):
    code = """extern "C" __device__ int twice(int);
        extern "C" __global__ void first(int *x) { *x = twice(*x); }"""
    caller = ir(build, code)
    callee = ir(build, 'extern "C" __device__ int twice(int x) { return 2 * x; }', name="b.bc")
    text = ptx_from(caller, callee, ir(build), caller)
    assert re.findall(r"\.entry (\w+)", text) == ["first", "scale"] and "call" not in text
    assert "module.ll: the function twice is used but not defined" in refusal(caller)
    message = refusal(ir(build), ir(build, name="module.bc"))
    assert "module.bc: it does not link" in message and "'scale'" in message


def test_what_the_driver_supplies_need_not_be_defined(build, ptx_from):
    code = """extern "C" __device__ int vprintf(const char *, void *);
        extern "C" __device__ void *malloc(unsigned long);
        extern __attribute__((shared)) int room[];
        __global__ void speak(void **x) { vprintf("%d", room); *x = malloc(4); }"""
    text = ptx_from(ir(build, code))
    assert "vprintf" in text and "malloc" in text and ".extern .shared" in text


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ("define void @f() {\n  retire void\n}", "damaged", "bad:2:3: error"),
        (
            "define i32 @f() {\n%a = add i32 %b, 1\n%b = add i32 %a, 1\nret i32 %a\n}",
            "damaged",
            "the IR is invalid",
        ),
        ("define void @f() attribute_of_llvm_99 {\nret void\n}", "damaged", "a later LLVM"),
        (
            "declare void @llvm.nvvm.future()\n"
            "define void @f() {\ncall void @llvm.nvvm.future()\nret void\n}",
            "unsupported",
            "the intrinsic llvm.nvvm.future",
        ),
        (
            "declare double @llvm.sin.f64(double)\ndefine double @f(double %x) {\n"
            "%y = call double @llvm.sin.f64(double %x)\nret double %y\n}",
            "unsupported",
            "cannot compile it for sm_86",
        ),
        ('target triple = "x86_64-pc-linux-gnu"', "unsupported", "IR for x86_64-pc-linux-gnu"),
        ('target triple = "amdgcn-amd-amdhsa"', "unsupported", "IR for amdgcn"),
        ('target triple = "nvptx-nvidia-cuda"', "unsupported", "IR for nvptx-nvidia-cuda"),
        ('target triple = "\\1B[31m"', "unsupported", "IR for \\x1b[31m"),
        ('target datalayout = "e-p3:32:32"', "unsupported", "short pointers"),
        ("", "unsupported", "not LLVM IR, PTX or a cubin"),
        ("__global__ void f() {}", "unsupported", "compile source code first"),
        (".version 7.0\n.target sm_52\n\0.entry", "damaged", "the NUL at offset 27"),
        (".version 7.0\n.target sm_52\nnonsense;", "damaged", "line 3"),
        (".version 99.0\n.target sm_52\n", "toolchain", "accepts PTX 99.0"),
    ],
)
def test_bad_text(pack, build, refusal, text, kind, message):
    source = build.write("bad", text)
    stderr = refusal(source)
    assert f"{source}: " in stderr and message in stderr, stderr
    assert pack.json("sm_86", source, "-o", OUTPUT, status=2)["error"]["kind"] == kind


def test_bad_binaries(build, refusal):
    def halved(path):
        return build.write(path.name, path.read_bytes()[: path.stat().st_size // 8 * 4])

    variable = "extern __device__ int n; __global__ void f(int *x) { *x = n; }"
    for source, message in [
        (ir(build, variable, "-fgpu-rdc", name="a.bc"), "the variable n is used but not defined"),
        (halved(ir(build, name="module.bc")), "cannot read it"),
        (halved(cubin(build, "86")), "an incomplete cubin"),
        (cubin(build, "86", "scale", "-c"), "relocatable"),
        (build.spy(), "add-arch takes libraries"),
        (build.pack(), "a fatbin already"),
        (build.directory, "not a regular file"),
        (build.directory / "missing", "check the path"),
    ]:
        stderr = refusal(source)
        assert str(source) in stderr and message in stderr, stderr


def test_llvm_is_found_by_its_name_or_asked_for(pack, build, refusal):
    pack.variables["FATPATCH_LLVM"] = "libc.so.6"
    assert "Install llvm with apt" in refusal(ir(build))
    del pack.variables["FATPATCH_LLVM"]
    pack.run("sm_86", ir(build), "-o", OUTPUT)


def test_without_the_front_end_only_ir_fails(pack, build, refusal):
    assert "LLVM" not in run("ldd", pack.path)
    real = pack.path.with_name("fatpatch-llvm")
    move_away_from_front_end(pack)
    message = refusal(ir(build))
    assert "Install fatpatch again" in message and "module.ll: LLVM IR needs" in message
    pack.run("sm_86", ptx(build), "-o", OUTPUT)
    pack.copy(real, "elsewhere/fatpatch-llvm")
    pack.run("sm_86", ir(build), "-o", OUTPUT)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("kill -SEGV $$", "crashed with signal 11"),
        ("kill -KILL $$", "ran out of memory"),
        ("echo 'libLLVM.so: cannot open'; exit 127", "status 127 (libLLVM.so: cannot open)"),
        ("exit 0", "wrote nothing"),
        ('echo nonsense >"$4"; exit 0', "does not start with .version"),
        (f"exec {shutil.which('sleep')} 600", "timed out"),
    ],
)
def test_a_broken_front_end(pack, build, refusal, body, message):
    script = move_away_from_front_end(pack)
    script.write_text(f"#!/bin/bash\n[[ $1 == --targets ]] && echo sm_52 ptx70 && exit\n{body}\n")
    script.chmod(0o755)
    stderr = refusal(ir(build), *(["--timeout=1"] if "sleep" in body else []))
    assert "module.ll: " in stderr and message in stderr, stderr


def test_an_interrupt_stops_the_front_end(pack, build, output):
    script = move_away_from_front_end(pack)
    script.write_text(
        f"#!/bin/bash\nkill -{signal.SIGINT:d} $PPID\nexec {shutil.which('sleep')} 600\n"
    )
    script.chmod(0o755)
    pack.run("sm_86", ir(build), "-o", output, status=130)
    assert not output.exists()


@pytest.mark.parametrize(
    ("toolkit", "arch"),
    [("11.8", "86"), *[(t, a) for t in ("12.9", "13.0") for a in ("90", "90a", "120f", "120a")]],
)
def test_entries_equal_fatbinarys(pack, build, output, toolkit, arch):
    given, expected = cubin(build, arch, toolkit=toolkit), build.path("expected.fatbin")
    # fatbinary strips comments, so it is given text that it has stripped before.
    (stripped,) = fatbins.entries(build.pack(ptx(build, arch).read_text(), arch).read_bytes())
    text = build.write("a.ptx", stripped.payload.rstrip(b"\0"))
    images = (
        f"--image3=kind=elf,sm={arch},file={given}",
        f"--image3=kind=ptx,sm={arch},file={text}",
    )
    cuda("fatbinary", "-64", "--compress-all", f"--create={expected}", *images)

    # The suffix comes from the cubin, and no ptxas is needed.
    pack.ptxas = [pack.directory / "missing"]
    pack.run(arch.rstrip("af"), build.write("b.ptx", stripped.payload), given, "-o", output)
    for pair in zip(*(fatbins.entries(p.read_bytes()) for p in (output, expected)), strict=True):
        assert_same_entry(*pair)


def test_variants_serve_their_own_gpus(pack, build, output):
    tuned = cubin(build, "80", "tuned")
    sources = (ptx(build, "90a", "hopper"), ptx(build, "90", "recent"), tuned, ptx(build), tuned)
    report = pack.json("75,86,90,90a,120", *sources, "-o", output)
    cubins = [f"cubin sm_{arch}" for arch in ("75", "80", "90a", "90", "120")]
    assert listing(report) == [*cubins, "ptx sm_52", "ptx sm_90", "ptx sm_90a"]
    kernels = re.findall(r"Function : (\w+)", cuda("cuobjdump", "-sass", output))
    assert kernels == ["scale", "tuned", "hopper", "recent", "recent"]
    assert report.verdicts("outcome") == ["compiled", "already-served", *["compiled"] * 3]
    assert f"sm_86 loads only the code from {tuned}" in report.input["notes"]

    reversed_output = pack.directory / "reversed"
    pack.run("75,86,90,90a,120", *sources[::-1], "-o", reversed_output)
    assert reversed_output.read_bytes() == output.read_bytes()


def test_one_gpu_under_two_names(pack, build):
    pack.ptxas.append(corpus.cuda13() / "ptxas")
    thor = build.write("thor.ptx", ptx(build, "110").read_text().replace("n 8.8", "n 9.0"))
    report = pack.json("101,110", ptx(build), thor, "-o", OUTPUT)
    assert listing(report)[:2] == ["cubin sm_101", "cubin sm_110"]


def test_two_inputs_for_one_architecture(build, refusal):
    for first, second in [
        (ptx(build), ptx(build, "52", "other")),
        (cubin(build, "86"), cubin(build, "86", "other")),
        (ptx(build, "86"), ir(build)),
    ]:
        assert f"{first} and {second} both give" in refusal(first, second)


def test_a_gpu_that_nothing_serves(build, refusal):
    message = refusal(ptx(build, "90a"), cubin(build, "120a"), arch="sm_121")
    assert "no input serves sm_121" in message
    assert "is PTX for sm_90a" in message and "is a cubin for sm_120a" in message
    for source in (ptx(build), ir(build)):
        assert "which driver 470 would refuse" in refusal(source, "--driver=470")


def test_a_crashing_ptxas(pack, build, refusal):
    pack.use_script_as_ptxas("kill -SEGV $$")
    assert re.search("scale52.ptx: .* crashed with signal 11, twice", refusal(ptx(build)))


def test_a_dry_run_checks_the_ir_and_writes_nothing(pack, build):
    report = pack.json("sm_86", ir(build), "-o", f"new/{OUTPUT}", "--dry-run")
    assert (report.input["action"], listing(report)) == ("would-write", ["ptx sm_86"])
    assert (report.verdicts("outcome"), report.file["oldest_driver"]) == (["will-compile"], 525)
    assert "to compile" in pack.run("sm_86", ir(build), "-o", OUTPUT, "--dry-run").stdout
    pack.run("sm_86", build.write("a.ll", "define"), "-o", OUTPUT, "--dry-run", status=2)
    assert list(pack.directory.iterdir()) == [pack.scratch]


def test_the_output_replaces_nothing_but_a_fatbin(pack, build):
    source, library = pack.copy(ptx(build)), pack.copy(build.spy())
    before = source.read_bytes(), library.read_bytes()
    (pack.directory / "soft").symlink_to(source)
    os.link(source, pack.directory / "hard")
    for arguments, message in [
        ((), "with -o"),
        *[(("-o", name), "-o names the input") for name in (source.name, "soft", "hard")],
        (("-o", library), "exists and is not a fatbin"),
        (("-o", "."), "not a regular file"),
    ]:
        assert message in pack.run("sm_86", source, *arguments, status=2).stderr
    assert (source.read_bytes(), library.read_bytes()) == before
