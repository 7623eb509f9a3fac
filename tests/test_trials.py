"""Where there is a GPU, its driver loads new code before that is written. Here it is a stand-in."""

import hashlib

import pytest

from devkit import fatbins
from support import machine, sidecars
from support.tools import TESTDATA


@pytest.fixture
def path(fatpatch, build):
    """Three modules, on a machine with an RTX 5090. A fault hits the second one's new cubin."""
    texts = (
        build.ptx().replace("scale", "scale" + hashlib.sha512().hexdigest()[: 60 * i])
        for i in range(3)
    )
    modules = build.write("modules.fatbin", b"".join(build.pack(t).read_bytes() for t in texts))
    sample = fatpatch.copy(modules, "sample.so")
    fatpatch.run("sm_120", sample)
    sizes = [
        16 + len(entry.header) + len(entry.stored)
        for container in fatbins.containers(sample.read_bytes())
        for entry in fatbins.entries(container)
        if entry.kind == fatbins.CUBIN and entry.arch == 120
    ]
    assert sizes.count(sizes[1]) == 1
    driver = build.make("libcuda.so.1", "gcc", "-shared", "-fPIC", TESTDATA / "gpu_driver.c")
    fatpatch.variables |= {"LD_LIBRARY_PATH": str(driver.parent), "FAULTY_SIZE": str(sizes[1])}
    machine.load_driver(fatpatch, "590.44.01")
    return fatpatch.copy(modules)


def remarks(report):
    return {remark["name"] for remark in report["remarks"]}


@pytest.mark.parametrize("fault", ["refuse", "crash", "exit"])
@pytest.mark.parametrize("in_store", [False, True])
def test_a_refused_cubin_is_not_written(fatpatch, path, fault, in_store):
    fatpatch.variables["FAULT"] = fault
    store = ["--sidecar-dir=store"] * in_store
    report = fatpatch.json("sm_120", path, *store, *["--sidecar-only"] * in_store, status=1)
    assert report.verdicts("reason")[1] == "driver-refused" and "unchecked" not in remarks(report)
    checked = fatpatch["check"].json("sm_120", path, *store, status=1)
    assert checked.verdicts("after") == ["native", "jit", "native"]
    assert bool(sidecars.packs(fatpatch.directory / "store")) == in_store


@pytest.mark.parametrize("fault", ["no-device", "crash-at-start", "spoil"])
def test_a_check_that_cannot_be_made_stops_nothing(fatpatch, path, fault):
    fatpatch.variables["FAULT"] = fault
    assert "unchecked" in remarks(fatpatch.json("sm_120", path))
    assert path.read_bytes() == path.with_name("sample.so").read_bytes()


def test_a_driver_that_refuses_the_control_is_no_judge(fatpatch, path):
    fatpatch.variables["FAULT"] = "refuse-all"
    assert "unchecked" in remarks(fatpatch.json("sm_120", path))


def test_code_for_another_gpu_is_not_its_affair(fatpatch, path):
    fatpatch.variables["FAULT"] = "refuse-all"
    assert "unchecked" not in remarks(fatpatch.json("sm_90", path))
    del fatpatch.variables["FAULT"]
    assert "unchecked" not in remarks(fatpatch.json("sm_120", path))
