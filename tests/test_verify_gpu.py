"""verify --gpu, on a stand-in for the driver that shows each failure."""

import pytest

from devkit import fatbins
from support import links, sidecars
from support.environments import Findings
from support.tools import TESTDATA
from support.windows import MINGW

SOURCE = TESTDATA / "gpu_driver.c"


@pytest.fixture(scope="module")
def stand_in(build):
    return build.make("libcuda.so.1", "gcc", "-shared", "-fPIC", SOURCE).parent


@pytest.fixture
def verify(fatpatch, stand_in):
    fatpatch.variables |= {"LD_LIBRARY_PATH": str(stand_in), "CUDA_MODULE_LOADING": "LAZY"}
    return fatpatch["verify"]


@pytest.fixture(scope="module")
def modules(build):
    return build.modules(3)


@pytest.fixture
def patched(fatpatch, verify, modules):
    """Three modules. A fault of the stand-in hits the second."""
    path = fatpatch.copy(modules)
    fatpatch.run("sm_120", path)
    sizes = [len(each) for each in fatbins.containers(path.read_bytes())]
    assert sizes.count(sizes[1]) == 1
    fatpatch.variables["FAULTY_SIZE"] = str(sizes[1])
    return path


def results(report, field="result"):
    return [load[field] for load in report["gpu"]["loads"]]


def test_a_module_loads_only_once_it_is_patched(fatpatch, verify, modules, patched):
    before = verify.json("--gpu", modules, status=1)
    assert results(before, "error") == ["CUDA_ERROR_NO_BINARY_FOR_GPU (209)"] * 3
    assert Findings(before).faults == {"no-machine-code"}

    version = fatpatch.directory / "system/proc/driver/nvidia/version"
    version.parent.mkdir(parents=True)
    version.write_text("NVRM version: NVIDIA UNIX x86_64 Kernel Module  590.44.01  Mon\n")
    after = verify.json("--gpu", patched)
    assert Findings(after) == {} and results(after, "added_with") == ["13.5.37"] * 3
    assert after["gpu"] | {"loads": None} == {
        "name": "Stand-in \033[2J5090",
        "arch": "sm_120",
        "driver": 590,
        "cuda_version": "13.1",
        "ptxas": ["13.5.37"],
        "loaded": 3,
        "refused": 0,
        "crashed": 0,
        "compared_kernels": 3,
        "differing_kernels": 0,
        "loads": None,
    }
    said = verify.run("--gpu", patched).stdout
    assert "3 loaded, 0 refused" in said and "\033" not in said


@pytest.mark.parametrize(
    ("fault", "result", "saying"),
    [
        ("refuse", "refused", "(200)"),
        ("spoil", "refused", "(719)"),
        ("no-kernel", "refused", "(500) for the kernel scalex"),
        ("crash", "crashed", "crashed"),
        ("exit", "crashed", "crashed"),
        pytest.param("hang", "crashed", "timed out", marks=pytest.mark.full),
    ],
)
def test_a_failure_costs_only_its_module(verify, patched, fault, result, saying):
    verify.variables["FAULT"] = fault
    report = verify.json("--gpu", patched, *["--timeout=5"] * (fault == "hang"), status=1)
    assert results(report) == ["loaded", result, "loaded"]
    assert (
        saying in results(report, "error")[1] and saying in Findings(report)["load-failed"]["text"]
    )


@pytest.mark.parametrize(
    ("fault", "finding", "status", "saying"),
    [
        (
            "ptx-version",
            "other-ptx-version",
            1,
            "scalex has 51 as its PTX version, and 50 with JIT",
        ),
        ("registers", "other-attributes", 0, "scalex has 41 registers, and 40 with JIT"),
        ("no-jit", "not-compared", 0, "NO_BINARY"),
    ],
)
def test_kernels_are_compared_with_jit(verify, patched, fault, finding, status, saying):
    verify.variables["FAULT"] = fault
    findings = Findings(verify.json("--gpu", patched, status=status))
    assert list(findings) == [finding] and saying in findings[finding]["text"]


def test_a_sample_is_compared_unless_all_are_asked_for(fatpatch, verify, build):
    path = fatpatch.copy(build.write("many.fatbin", build.pack().read_bytes() * 600))
    fatpatch.run("sm_120", path)
    for options, compared in (((), 16), (("--all-kernels",), 600)):
        gpu = verify.json("--gpu", *options, path)["gpu"]
        assert (gpu["loaded"], gpu["compared_kernels"]) == (600, compared)
    assert "add --gpu" in verify.run("--all-kernels", path, status=2).stderr


def test_modules_are_loaded_from_the_sidecar_store(fatpatch, verify, modules):
    path = fatpatch.copy(modules)
    report = verify.json("--gpu", path, "--sidecar-dir", sidecars.fill(fatpatch, path))
    assert results(report, "in_sidecar") == [True] * 3
    assert (report["gpu"]["compared_kernels"], report["gpu"]["ptxas"]) == (3, ["13.5.37"])


def test_a_link_is_loaded_and_relocatable_code_is_not(fatpatch, verify, build):
    linked = fatpatch.copy(links.simple(build))
    fatpatch.run("sm_120", linked)
    assert set(results(verify.json("--gpu", linked))) == {"loaded"}
    relocatable = build.fatbin("-rdc=true", "-arch=sm_120")
    assert results(verify.json("--gpu", relocatable)) == ["not-tried"]


@pytest.mark.parametrize(
    ("fault", "saying"), [("no-device", "gives no device"), ("crash-at-start", "as it starts")]
)
def test_a_driver_that_does_not_start_is_an_error(verify, modules, fault, saying):
    verify.variables["FAULT"] = fault
    assert saying in verify.run("--gpu", modules, status=2).stderr


def test_no_driver_is_an_error(verify, build, modules):
    verify.variables["LD_LIBRARY_PATH"] = str(build.write("libcuda.so.1", "no library").parent)
    assert "no NVIDIA driver can be loaded" in verify.run("--gpu", modules, status=2).stderr


@pytest.mark.full
def test_on_windows(build, patched, wine):
    driver = build.make("nvcuda.dll", MINGW, "-shared", "-Dpause=abort", SOURCE)
    variables = {"WINEPATH": str(driver.parent), "WINEDLLOVERRIDES": "nvcuda=n"}
    said = wine.run(wine.fatpatch, "verify", "--gpu", patched, **variables)
    assert "3 loaded, 0 refused" in said and "3 compared with JIT" in said
