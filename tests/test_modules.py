"""Modules of the rarer kinds: relocatable, empty, grouped, unknown, missing, and for Jetsons."""

import re
import zipfile
from functools import cache

import pytest

from devkit import corpus, fatbins, synthetic
from support import environments, images, links, record
from support.builds import assert_gained
from support.machine import load_driver, offer, write_system_file
from support.marks import quick_only
from support.tools import TESTDATA, cuda, listed_cubins, run

GROUP = 0x100
ONLY_PTX = "-gencode=arch=compute_75,code=compute_75"
WITH_SASS = "-gencode=arch=compute_75,code=[sm_75,compute_75]"


def entries(path):
    return fatbins.entries(next(fatbins.containers(path.read_bytes())))


def compile_text(build, text, *options):
    return links.nvcc(build, "module.fatbin", "-fatbin", build.write("module.cu", text), *options)


@cache
def relocatable(build, *options):
    return links.nvcc(
        build, "half.fatbin", "-fatbin", "-rdc=true", TESTDATA / "linked.cu", *options
    )


def halves(fatpatch, build, code=WITH_SASS, *options):
    """A kernel and the function that it calls, as programs ship them to link at run time."""
    return [
        fatpatch.copy(relocatable(build, code, *options), "kernel.fatbin"),
        fatpatch.copy(relocatable(build, code, *options, "-DCALLEE"), "callee.fatbin"),
    ]


def assert_links(fatpatch, toolkit, arch, paths):
    """The fatbins, and then the new cubins alone, so that nvlink cannot fall back on the PTX."""
    linked = fatpatch.directory / "linked.cubin"
    cubins = [path.with_suffix(".cubin") for path in paths]
    for path, cubin in zip(paths, cubins, strict=True):
        cubin.write_bytes(entries(path)[-1].payload)
    for inputs in (paths, cubins):
        run(toolkit() / "nvlink", f"-arch={arch}", *inputs, "-o", linked)
        assert b".text.scale\0" in linked.read_bytes()
        linked.unlink()


@pytest.mark.parametrize("code", quick_only([ONLY_PTX, WITH_SASS], WITH_SASS), ids=["ptx", "sass"])
def test_relocatable_fatbins_still_link(fatpatch, build, code):
    paths = halves(fatpatch, build, code)
    fatpatch.use_cuda12()
    assert fatpatch.run("sm_120", *paths).stdout.count("1 of 1 module served") == 2
    assert_links(fatpatch, corpus.cuda12, "sm_120", paths)


def test_a_relocatable_cubin_suits_the_oldest_linker_that_may_read_it(fatpatch, build):
    offer(fatpatch, corpus.cuda12_5, corpus.newest_cuda)
    paths = halves(fatpatch, build, WITH_SASS, "--no-compress")
    for path in paths:
        path.write_bytes(path.read_bytes().replace(b".version 8.8", b".version 8.5"))
    fatpatch.run("sm_80", *paths, "--driver=580")
    for toolkit in (corpus.cuda12, corpus.newest_cuda):
        assert_links(fatpatch, toolkit, "sm_80", paths)


@pytest.mark.full
def test_a_ptxas_newer_than_the_linker_is_used_only_when_named(fatpatch, build):
    offer(fatpatch, corpus.newest_cuda)
    paths = halves(fatpatch, build)
    fatpatch.refuses(paths[1], status=1, saying="its linker may be as old as CUDA 12.9")
    fatpatch.ptxas = [corpus.newest_cuda() / "ptxas"]
    fatpatch.run("sm_120", *paths)
    assert_links(fatpatch, corpus.newest_cuda, "sm_120", paths)


@pytest.mark.parametrize("driver", [580, 615])
def test_the_linker_cannot_demand_a_fault_that_a_later_driver_lacks(fatpatch, build, driver):
    offer(fatpatch, corpus.cuda12, corpus.newest_cuda)
    path, _ = halves(fatpatch, build)
    fatpatch.refuses(
        path, f"--driver={driver}", status=1, saying="its linker may be as old as CUDA 12.9"
    )


def test_verify_does_not_ask_for_a_run_that_would_replace_nothing(fatpatch, build):
    path, _ = halves(fatpatch, build)
    fatpatch.use_cuda12()
    fatpatch.run("sm_120", path)
    offer(fatpatch, corpus.cuda12, corpus.newest_cuda)
    assert fatpatch.json("sm_120", path).input["action"] == "unchanged"
    for report in (fatpatch["check"].json("sm_120", path), fatpatch["verify"].json(path)):
        assert [(f["name"], f["fault"]) for f in report.input["findings"]] == [
            ("faulty-ptxas", False)
        ]


def test_code_that_may_be_of_either_kind_is_left(fatpatch, build):
    path = fatpatch.copy(build.fatbin("-rdc=true", ONLY_PTX))
    fatpatch.refuses(path, status=1, saying="may be for a device linker or for the driver")
    assert fatpatch["check"].json("sm_120", path, status=1).totals["fixable"] == 0


SASS = "-gencode=arch=compute_80,code=sm_80"


def test_a_module_with_no_kernel_and_no_data_is_no_fault(fatpatch, build):
    content = compile_text(build, "", SASS).read_bytes() + build.pack().read_bytes()
    path = build.write("two.fatbin", content)
    assert fatpatch.json("sm_120", path, "--strict").verdicts("reason") == ["empty", "has-ptx"]
    assert "runs natively" in fatpatch["check"].run("sm_120", path).stdout


@pytest.mark.full
def test_a_module_of_only_data_is_not_empty(fatpatch, build):
    tags, data = (
        compile_text(build, text, SASS)
        for text in ("#include <cuda/std/utility>", "__device__ int counter = 1;")
    )
    assert fatpatch["check"].json("sm_120", tags).verdicts("reason") == ["empty"]
    assert fatpatch["check"].json("sm_120", data, status=1).verdicts("before") == ["cannot-run"]


@pytest.mark.full
def test_xgboosts_empty_module_is_no_fault(fatpatch):
    report = fatpatch["check"].json("sm_120", corpus.old_xgboost_wheel(), "--fail-on=cannot-run")
    assert [report.totals[name] for name in ("modules", "empty", "cannot_run")] == [39, 1, 0]


GUARDED = """
extern "C" __global__ void for_hopper(float *values) {
#if __CUDA_ARCH__ >= 900
    values[threadIdx.x] = 1;
#endif
}
extern "C" __global__ void for_all(float *values) { values[threadIdx.x] = 2; }
"""


def test_kernels_that_are_guarded_for_another_gpu_are_compiled_and_named(fatpatch, build):
    path = compile_text(build, GUARDED, "-gencode=arch=compute_80,code=compute_80")
    check = fatpatch["check"]
    summaries = [
        check.run("sm_120", path, status=1).stdout,
        fatpatch.run("sm_120", path).stdout,
        check.run("sm_120", path).stdout,
    ]
    for summary in summaries:
        assert "1 kernel will do nothing on this GPU" in summary and "for_hopper" not in summary
    assert re.findall(r"for_\w+$", check.run("sm_120", path, "-v").stdout, re.M) == ["for_hopper"]
    assert all(name in entries(path)[-1].payload for name in (b"for_hopper", b"for_all"))


@pytest.mark.full
def test_xformers_empty_kernels(big):
    with zipfile.ZipFile(corpus.xformers_wheel()) as wheel:
        path = big.directory / wheel.extract("xformers/flash_attn_3/_C.so", big.directory)
    empty = re.compile(rb"\.entry (\S+)\([^)]*\)[^{;]*\{\s*ret;\s*\}")
    expected = [
        name.decode()
        for container in fatbins.containers(path.read_bytes())
        for entry in fatbins.entries(container)
        if entry.kind == fatbins.PTX
        for name in empty.findall(entry.payload)
    ]
    summary = big["check"].run("sm_120", path, "-v", status=1).stdout
    assert "1,499 kernels will do nothing on this GPU" in summary
    assert sorted(re.findall(r"^ +(_Z\S+)$", summary, re.M)) == sorted(expected)
    assert big["check"].json("sm_90", path).totals["empty_kernels"] == 0


@pytest.mark.full
def test_kernels_that_are_empty_on_every_gpu_raise_no_alarm(fatpatch):
    """Thrust leaves one for each vector whose elements need no constructor or destructor."""
    summary = fatpatch["check"].run("sm_120", corpus.old_xgboost_wheel(), status=1).stdout
    assert "will do nothing" not in summary


@pytest.fixture(scope="module")
def grouped(build):
    """Two cubins and two texts, each pair in one entry."""
    options = ("--concat", "--compress-all")
    path = images.fatbin(build, "sm75 sm80 ptx75 ptx80", *options, toolkit=corpus.newest_cuda)
    assert {entry.kind for entry in entries(path)} == {GROUP}
    return path


def test_the_entries_of_a_group_are_read(fatpatch, build, grouped):
    assert fatpatch["check"].json("sm_86", grouped).verdicts("before") == ["native"]
    assert fatpatch["check"].json("sm_120", grouped, status=1).verdicts("before") == ["jit"]
    fatpatch["extract"].run(grouped, "-o", "parts")
    parts = sorted((fatpatch.directory / "parts").rglob("*.*"), key=lambda path: path.suffix)
    assert [path.suffix for path in parts] == [".cubin", ".cubin", ".ptx", ".ptx"]
    for path in parts[2:]:
        cuda("ptxas", "-arch=sm_80", path, "-o", build.path("again.cubin"))


def test_a_library_with_a_group_is_served(fatpatch, build, grouped):
    wrapper = build.make("w.o", "gcc", "-c", f'-DBLOB="{grouped}"', TESTDATA / "wrapper.S")
    original = build.link("libfixture.so", "-shared", "-fPIC", "-DOWN_WRAPPER", "loads.c", wrapper)
    path = fatpatch.copy(original)
    assert fatpatch.json("sm_120", path).totals["served"] == 3
    assert_gained(build.observe(original), build.observe(path), 120)
    assert fatpatch["verify"].json(path).input["findings"] == []


def test_an_entry_of_an_unknown_kind_is_not_taken_for_nothing(fatpatch, build):
    unknown = synthetic.entry(b"code of the future", kind=0x400)
    path = build.write("future.fatbin", synthetic.container(unknown))
    report = fatpatch["check"].json("sm_120", path, status=1)
    assert (report.verdicts("before"), report.verdicts("reason")) == (
        ["unknown"],
        ["unknown-entry"],
    )
    message = fatpatch.refuses(path, status=1, saying="kind 0x400")
    assert "cannot run" not in message and "no PTX" not in message

    path.write_bytes(synthetic.container(unknown, synthetic.entry(synthetic.ptx())))
    fatpatch.run("sm_120", path)
    fatpatch["prune"].run("--keep=sm_120", "--drop-ptx", "--yes", path)
    assert [entry.kind for entry in entries(path)] == [0x400, fatbins.CUBIN]


DANGLING = """.section .note.GNU-stack
.section .rodata; .balign 8; .zero 8; removed: .asciz "what came after the fatbins"; .zero 32
.section .nvFatBinSegment, "aw"; .balign 8; .rept 3; .long 0x466243B1, 1; .quad removed, 0; .endr
"""


def test_wrappers_that_lead_to_no_fatbin_do_not_stop_the_others(fatpatch, build):
    original = build.library(build.write("dangling.s", DANGLING))
    path = fatpatch.copy(original)
    assert fatpatch.json("sm_120", path).totals["served"] == 4
    assert_gained(build.observe(original), build.observe(path), 120)
    (finding,) = fatpatch["verify"].json(path, "--fail-on=never").input["findings"]
    assert finding["name"] == "dangling-wrapper"


@pytest.mark.full
def test_tensorflow_2_3_is_read_despite_its_dangling_wrappers(big):
    report = big.json("sm_120", corpus.old_tensorflow_wheel(), "--dry-run", "-o", "out/", status=1)
    assert (report.input["action"], report.totals["will_compile"]) == ("would-write", 240)
    assert report.verdicts("reason", "device-link") == ["device-link"]
    (finding,) = big["verify"].json(corpus.old_tensorflow_wheel()).input["findings"]
    assert (finding["name"], finding["fault"]) == ("dangling-wrapper", False)


def boot_jetson(fatpatch, release, revision, module):
    banner = f"# R{release} (release), REVISION: {revision}, GCID: 1, BOARD: generic\n"
    write_system_file(fatpatch, "etc/nv_tegra_release", banner)
    load_driver(fatpatch, module)


@pytest.mark.parametrize(
    ("jetson", "release"),
    [
        pytest.param((35, "4.1", "35.4.1"), (11, 8), marks=pytest.mark.full),
        ((36, "4.3", "540.4.0"), (12, 6)),
        pytest.param((39, "2.0", "595.10"), (13, 5), marks=pytest.mark.full),
    ],
    ids=["jetpack-5", "jetpack-6", "jetpack-7"],
)
def test_a_jetson_gets_code_for_its_jetpacks_cuda(fatpatch, build, jetson, release):
    offer(fatpatch, corpus.cuda11, corpus.cuda12_6, corpus.newest_cuda)
    boot_jetson(fatpatch, *jetson)
    path = build.pack()
    fatpatch.run("sm_87", path)
    assert [addition[3:5] for addition in record.read(path).additions] == [release]


@pytest.mark.parametrize("in_container", [False, True])
def test_jetpack_5_is_not_taken_for_driver_35(fatpatch, build, in_container):
    boot_jetson(fatpatch, 35, "4.1", "35.4.1")
    if in_container:
        (fatpatch.directory / "system/etc/nv_tegra_release").unlink()
    environment = environments.Environment(fatpatch.directory / "venv", build)
    environment.library("lib/libfixture.so", environments.ptx(build, version="7.4"))
    report = fatpatch["doctor"].json("--arch=sm_87", environment.path, status=1)
    assert environments.Findings(report).faults == {"jit"}


@pytest.mark.parametrize("gpu", [80, 86])
def test_orin_runs_cubins_for_servers_from_cuda_13_2(fatpatch, build, gpu):
    path = fatpatch.copy(images.fatbin(build, f"sm70 sm{gpu}"))
    check = fatpatch["check"]
    assert check.json("sm_87", path, "--driver=595").verdicts("before") == ["native"]
    assert check.json("sm_87", path, "--driver=590", status=1).verdicts("before") == ["unknown"]
    found = environments.Findings(fatpatch["doctor"].json("--arch=orin", path, status=1))
    assert found["perhaps-no-kernel-image"]["effect"] == "may-fail"
    assert "runs from driver 595 on" in check.run("sm_87", path, status=1).stdout
    boot_jetson(fatpatch, 39, "2.0", "595.10")
    assert fatpatch.json("sm_87", path).totals["already_served"] == 1


def test_pruning_for_orin_keeps_the_cubin_that_it_may_run(fatpatch, build):
    path = images.fatbin(build, "sm70 sm80 ptx70")
    fatpatch["prune"].run("--keep=sm_87", "--yes", path)
    assert (listed_cubins(path, "sm_70"), listed_cubins(path, "sm_80")) == (0, 1)
    fatpatch["check"].run("sm_87", path, "--driver=595")
