"""What we add, judged by plain ptxas, by libnvJitLink and by CUDA's runtimes."""

import mmap
import sys

import pytest

from devkit import corpus, fatbins
from devkit.fatbins import CUBIN, PTX
from support import judges, links, sidecars, windows
from support.marks import quick_only
from support.real import KEPT_CACHE
from support.tools import TESTDATA, run

ONLY_PTX = "-gencode=arch=compute_52,code=compute_52"
KINDS = {
    "plain": (),
    "line-information": ("-lineinfo",),
    "debug": ("-G",),
    "options": ("-fmad=false", "-maxrregcount=24", "-Xptxas=-v,-Werror,-O1"),
    "cache-options": ("-Xptxas=-dlcm=cg,--warn-on-spills",),
    "relocatable": ("-rdc=true", "-gencode=arch=compute_52,code=sm_52"),
}


def first_fatbin(path):
    return next(fatbins.containers(path.read_bytes()))


def differences_from_ptxas(fatpatch, fatbin, gpu):
    entries = fatbins.entries(fatbin)
    (ours,) = (each for each in entries if (each.kind, each.arch) == (CUBIN, gpu))
    plain = judges.plain_cubin(fatpatch, judges.ptx_for(entries, gpu), f"sm_{gpu}")
    return judges.differences(ours.payload, plain)


@pytest.mark.parametrize("kind", KINDS)
def test_our_cubin_is_that_of_plain_ptxas(fatpatch, build, kind):
    path = fatpatch.copy(build.fatbin(ONLY_PTX, *KINDS[kind]))
    fatpatch.run("sm_86,sm_120", path)
    for gpu in (86, 120):
        assert differences_from_ptxas(fatpatch, first_fatbin(path), gpu) == []


def test_the_judge_sees_an_option_that_was_lost(fatpatch, build):
    (ptx,) = fatbins.entries(first_fatbin(build.fatbin(ONLY_PTX, *KINDS["plain"])))
    cubins = (judges.plain_cubin(fatpatch, ptx, "sm_120", *options) for options in ((), ("-O0",)))
    assert ".text.scale" in judges.differences(*cubins)


def test_plain_ptxas_refuses_the_ptx_that_we_retarget(fatpatch, build):
    text = build.ptx().replace("sm_52", "sm_90a").replace(".version 7.0", ".version 8.0")
    (ptx,) = fatbins.entries(first_fatbin(build.pack(text, "90")))
    with pytest.raises(judges.Refusal, match="sm_90a"):
        judges.plain_cubin(fatpatch, ptx, "sm_120")


def differences_of_link(fatpatch, original):
    """Plain ptxas makes the members, and nvlink links them."""
    path = fatpatch.copy(original)
    fatpatch.run("sm_120", path, KEPT_CACHE)
    (link,) = (m for m in fatpatch["list"].json(path).file["modules"] if m["members"])
    content, members = path.read_bytes(), []
    for member in link["members"]:
        ptx = judges.ptx_for(fatbins.entries(content[member["offset"] :][: member["size"]]), 120)
        members.append(fatpatch.directory / f"{len(members)}.cubin")
        members[-1].write_bytes(judges.plain_cubin(fatpatch, ptx, "sm_120", "--compile-only"))
    linked = fatpatch.directory / "linked.cubin"
    run(fatpatch.ptxas[0].with_name("nvlink"), "-arch=sm_120", *members, "-o", linked)
    ours = fatbins.entries(content[link["offset"] :][: link["size"]])[-1]
    assert judges.machine_code(ours.payload)
    return judges.differences(ours.payload, linked.read_bytes())


def test_our_link_is_that_of_plain_ptxas_and_nvlink(fatpatch, build):
    assert differences_of_link(fatpatch, links.simple(build)) == []


@pytest.mark.full
@pytest.mark.parametrize("fatpatch", ["build"], indirect=True)
def test_lightgbms_link(fatpatch):
    assert differences_of_link(fatpatch, corpus.lightgbm_library()) == []


PACKAGES = {
    "torchvision-pypi": corpus.torchvision_from_wheel,
    "torchvision-conda": corpus.torchvision_from_conda,
    "tensorflow": lambda: corpus.tensorflow_environment() / corpus.TENSORFLOW_LIBRARY,
    "tensorflow-windows": corpus.tensorflow_windows_library,
    "xgboost": lambda: corpus.xgboost_environment() / "lib/libxgboost.so",
    "cublas": lambda: corpus.old_tensorflow_environment() / "lib/libcublas.so.11",
    "cudnn": lambda: corpus.old_tensorflow_environment() / "lib/libcudnn_cnn_train.so.8",
}
# Of each package, this many modules at most, spread over those with no more PTX than this.
SAMPLE_COUNT, SAMPLE_SIZE = 40, 256 << 10


@pytest.mark.full
@pytest.mark.parametrize("fatpatch", ["build"], indirect=True)
@pytest.mark.parametrize("package", PACKAGES)
def test_real_modules_are_those_of_plain_ptxas(fatpatch, package):
    def is_small(fatbin):
        ptx = judges.ptx_for(fatbins.entries(fatbin), 120)
        return ptx and len(ptx.payload) <= SAMPLE_SIZE and b".entry" in ptx.payload

    with PACKAGES[package]().open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    small = list(dict.fromkeys(filter(is_small, fatbins.containers(content))))
    sample = small[:: -(-len(small) // SAMPLE_COUNT)]
    path = fatpatch.directory / "sample.fatbin"
    path.write_bytes(b"".join(sample))
    fatpatch.run("sm_120", path)
    patched = list(fatbins.containers(path.read_bytes()))[: len(sample)]
    differing = list(
        filter(None, (differences_from_ptxas(fatpatch, each, 120) for each in patched))
    )
    print(f"{package}: {len(patched)} modules compared, {len(differing)} differ")
    assert patched and differing == []


def patched(fatpatch, source, arch="sm_86,sm_120"):
    path = fatpatch.copy(source)
    fatpatch.run(arch, path)
    return path


def from_library(fatpatch, build):
    seen = dict(build.observe(patched(fatpatch, build.library())))
    return [bytes.fromhex(seen[kind]) for kind in ("wrapped", "bare")]


def from_link(fatpatch, build):
    return [bytes.fromhex(dict(build.observe(patched(fatpatch, links.simple(build))))["wrapped"])]


def from_store(fatpatch, build):
    paths = fatpatch.copy(build.fatbin()), fatpatch.copy(build.write("a.ptx", build.ptx()))
    store = sidecars.fill(fatpatch, *paths, arch="sm_86,sm_120")
    ways = (sidecars.ways(build), "import", "cuModuleLoadData")
    return [bytes.fromhex(sidecars.observe(store, *ways, path, "4")[0][1]) for path in paths]


def from_pack(fatpatch, build):
    fatpatch["pack"].run("sm_86,sm_120a", build.write("a.ptx", build.ptx()), "-o", "a.fatbin")
    return [first_fatbin(fatpatch.directory / "a.fatbin")]


def from_prune(fatpatch, build):
    path = patched(fatpatch, build.fatbin())
    fatpatch["prune"].run("--keep=sm_75+PTX,sm_120", "--yes", path)
    return [first_fatbin(path)]


def from_files(fatpatch, build):
    for_windows = windows.as_built_on_windows(build.fatbin().read_bytes())
    with_cubin = "-gencode=arch=compute_52,code=[sm_52,compute_52]"
    debug, relocatable = (build.fatbin(with_cubin, *KINDS[k]) for k in ("debug", "relocatable"))
    made = [first_fatbin(patched(fatpatch, build.fatbin(), "sm_120f"))]
    for source in (build.write("windows.fatbin", for_windows), debug):
        made.append(first_fatbin(patched(fatpatch, source)))
    # The judge is a linker of 12.9, which refuses the objects of a later ptxas.
    fatpatch.use_cuda12()
    return [*made, first_fatbin(patched(fatpatch, relocatable))]


SOURCES = [from_library, from_link, from_store, from_pack, from_prune, from_files]


@pytest.mark.parametrize("source", quick_only(SOURCES, from_library))
def test_nvjitlink_picks_the_entry_that_we_predict(fatpatch, build, source):
    """prune keeps just the entry that it predicts."""
    kinds = set()
    for fatbin in source(fatpatch, build):
        for arch in ("sm_89", "sm_90", "sm_120"):
            path = fatpatch.copy(build.write("one.fatbin", fatbin))
            if fatpatch["check"].json(arch, path, "--fail-on=never").totals["cannot_run"]:
                continue
            fatpatch["prune"].run("--keep", arch, "--drop-ptx", "--yes", path)
            (predicted,) = fatbins.entries(first_fatbin(path))
            assert judges.picks(fatbin, arch) == [predicted], arch
            kinds.add(predicted.kind)
    assert {CUBIN} <= kinds <= {CUBIN, PTX}


START = """import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
library.run()
ctypes.CDLL(None).fflush(None)
print("status", library.cudaFree(None), flush=True)"""


@pytest.mark.parametrize("release", quick_only(["10.1", "11.3", "11.8", "12.9", "13.0"], "12.9"))
def test_a_real_runtime_registers_a_patched_library_and_goes_as_far_as_before(
    fatpatch, build, release
):
    """That is to its first request for a private table of the driver, before it loads a module."""
    runtime = corpus.cuda_runtime(release)
    text = "extern int wrapper; void run(void) { "
    text += "__cudaRegisterFatBinaryEnd(__cudaRegisterFatBinary(&wrapper)); }"
    declared = "void *__cudaRegisterFatBinary(void *), __cudaRegisterFatBinaryEnd(void *);"
    parts = (build.write("run.c", declared + text), TESTDATA / "wrapper.S", runtime)
    options = ("-shared", "-fPIC", f'-DBLOB="{build.fatbin()}"', f"-Wl,-rpath,{runtime.parent}")
    original = build.make("libuser.so", "gcc", *options, *parts)
    shared = ("-shared", "-fPIC", "-Wl,-soname,libcuda.so.1")
    driver = build.make("libcuda.so.1", "gcc", *shared, TESTDATA / "recorder.c", "-ldl")
    before, after = (
        run(sys.executable, "-c", START, path, env={"LD_LIBRARY_PATH": str(driver.parent)})
        for path in (original, patched(fatpatch, original))
    )
    print(release, after.split("\n"))
    assert before == after and "cuDriverGetVersion" in after
