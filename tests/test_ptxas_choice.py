"""Which ptxas is used, where some releases miscompile and a driver loads only some."""

import re
import sys
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

from devkit import corpus, downloads, fatbins
from support import environments, record, wheels
from support.builds import RTX_5090, assert_gained
from support.machine import follow, load_driver, offer
from support.marks import quick_only
from support.tools import ROOT, run, snapshot

FAULT = "can miscompile"
TOOLKITS = (corpus.cuda12_6, corpus.cuda12, corpus.newest_cuda)


def makers(path):
    """The release behind each added cubin."""
    return {".".join(map(str, addition[3:])) for addition in record.read(path).additions}


def findings(report):
    return {finding["name"]: finding for finding in report.input["findings"]}


def pose_as(fatpatch, version):
    """The newest ptxas, under another release's number."""
    script = fatpatch.directory / "tools/ptxas"
    script.parent.mkdir()
    script.write_text(
        f'#!/bin/bash\n[[ $1 == --version ]] && echo "release {version[:4]}, V{version}" && exit\n'
        f"exec '{corpus.newest_cuda()}/ptxas' \"$@\"\n"
    )
    script.chmod(0o755)
    fatpatch.ptxas = [script]


@pytest.mark.parametrize(
    ("version", "arch", "is_faulty"),
    [
        ("12.6.77", "90", True),
        ("12.6.85", "89", False),
        ("12.8.61", "89", True),
        ("13.2.78", "120", True),
        ("13.2.86", "120", False),
        ("13.3.73", "100f", True),
        ("13.4.92", "103a", True),
        ("13.4.59", "90a", False),
    ],
)
def test_the_faulty_releases_are_known(fatpatch, build, version, arch, is_faulty):
    pose_as(fatpatch, version)
    path = fatpatch.copy(environments.ptx(build, arch, arch, "8.8"))
    (ptxas,) = fatpatch.json(f"sm_{arch}", path)["ptxas"]
    assert (ptxas["version"], bool(ptxas["fault"])) == (version, is_faulty)


@pytest.mark.parametrize(
    ("gpu", "ptx", "release", "driver"),
    [
        (89, "8.0", "12.6.85", 525),
        (90, "8.0", "13.5.37", 580),
        pytest.param(89, "8.8", "13.5.37", 580, marks=pytest.mark.full),
        (120, "7.0", "13.5.37", 580),
    ],
)
def test_with_no_driver_known_the_oldest_sound_one_is_used(
    fatpatch, build, gpu, ptx, release, driver
):
    offer(fatpatch, *TOOLKITS)
    path = fatpatch.copy(environments.ptx(build, version=ptx))
    result = fatpatch.run(f"sm_{gpu}", path)
    assert makers(path) == {release}
    assert f"driver: {driver} or later" in result.stdout and FAULT not in result.stderr
    fatpatch["check"].run(f"sm_{gpu}", path, f"--driver={driver}")
    assert findings(fatpatch["verify"].json(path)) == {}


def test_a_faulty_one_is_not_used_for_want_of_another(fatpatch, build):
    offer(fatpatch, corpus.cuda12)
    path = fatpatch.copy(environments.ptx(build, version="8.0"))
    before = path.read_bytes()
    report = fatpatch.json("sm_61", path, status=1)
    assert report.verdicts("reason") == ["no-sound-ptxas"] and path.read_bytes() == before
    assert "nvidia-cuda-nvcc-cu12==12.6.85" in report.verdicts("detail")[0]


@pytest.mark.parametrize("variable", quick_only(["XDG_DATA_HOME", "HOME"], "HOME"))
@pytest.mark.parametrize(("status", "toolkit"), [(2, corpus.newest_cuda), (1, corpus.cuda12)])
def test_the_printed_command_installs_the_release_that_is_needed(
    fatpatch, build, status, toolkit, variable
):
    offer(fatpatch, toolkit)
    del fatpatch.variables["XDG_DATA_HOME"]
    fatpatch.variables[variable] = str(fatpatch.directory / "my home")
    path = fatpatch.copy(environments.ptx(build, version="7.8"))
    result = fatpatch.run("h100", path, "--driver=550", status=status)
    (command,) = re.findall(r'pip install .*"', result.stdout + result.stderr)
    wheel = downloads.wheel("nvidia-cuda-nvcc-cu11==11.8.89")
    variables = {"PATH": str(Path(sys.executable).parent), "PIP_FIND_LINKS": str(wheel.parent)}
    run("/bin/sh", "-c", command, env=fatpatch.variables | variables | {"PIP_NO_INDEX": "1"})
    fatpatch.run("h100", path, "--driver=550")
    assert makers(path) == {"11.8.89"}


def test_an_install_brings_a_sound_one(fatpatch, build):
    project = (ROOT / "pyproject.toml").read_text()
    (versions,) = re.findall(r'^dependencies = .*"nvidia-cuda-nvcc([<>=][^"]*)"', project, re.M)
    assert list(SpecifierSet(versions).filter(["13.2.78", "13.3.73", "13.5.37"])) == ["13.5.37"]

    packages = fatpatch.directory / "venv/lib/python3.12/site-packages/nvidia"
    for name, toolkit in (("cuda_nvcc", corpus.cuda12), ("cu13", corpus.newest_cuda)):
        (packages / name).mkdir(parents=True)
        (packages / name / "bin").symlink_to(toolkit())
    offer(fatpatch)
    fatpatch.variables["VIRTUAL_ENV"] = str(fatpatch.directory / "venv")
    path = fatpatch.copy(build.library())
    fatpatch.run("sm_120", path)
    assert makers(path) == {"13.5.37"}
    assert_gained(build.observe(build.library()), build.observe(path), 120)


@pytest.mark.parametrize(
    ("gpu", "driver", "release"),
    [
        (120, 615, "13.5.37"),
        pytest.param(90, 580, "13.5.37", marks=pytest.mark.full),
        (89, 575, "12.6.85"),
    ],
)
def test_a_known_driver_gets_the_newest_sound_one_that_it_loads(
    fatpatch, build, gpu, driver, release
):
    offer(fatpatch, *TOOLKITS)
    path = build.pack()
    assert FAULT not in fatpatch.run(f"sm_{gpu}", path, f"--driver={driver}").stderr
    assert makers(path) == {release}
    fatpatch["check"].run(f"sm_{gpu}", path, f"--driver={driver}")


def test_only_a_patch_in_place_takes_this_machines_driver(fatpatch, build):
    offer(fatpatch, corpus.cuda12_6, corpus.newest_cuda)
    load_driver(fatpatch, "615.20.01")
    here, named, source = (fatpatch.copy(build.pack(), f"{name}.fatbin") for name in "abc")
    fatpatch.run("sm_89", here)
    fatpatch.run("sm_89", named, "--driver=535")
    fatpatch.run("sm_89", source, "-o", "elsewhere.fatbin")
    outputs = (here, named, fatpatch.directory / "elsewhere.fatbin")
    assert [makers(path) for path in outputs] == [{"13.5.37"}, {"12.6.85"}, {"12.6.85"}]


def test_native_takes_this_machines_driver_even_for_a_package(fatpatch, build):
    source = build.write("driver.c", RTX_5090)
    driver = build.make("libcuda.so.1", "gcc", "-shared", "-fPIC", source)
    fatpatch.variables["LD_LIBRARY_PATH"] = str(driver.parent)
    offer(fatpatch, corpus.cuda12, corpus.newest_cuda)
    load_driver(fatpatch, "575.57.08")
    wheel = wheels.write(fatpatch.directory / wheels.NAME, wheels.members_for(build.pack()))
    for name, release in (("native", "12.9.86"), ("sm_120", "13.5.37")):
        output = fatpatch.directory / fatpatch.json(name, wheel, "-o", f"{name}/").input["output"]
        assert makers(build.write("member.so", wheels.read(output, wheels.LIBRARY))) == {release}


def test_a_driver_that_only_a_faulty_one_fits_gets_its_simple_kernels(fatpatch, build):
    offer(fatpatch, corpus.cuda12, corpus.newest_cuda)
    load_driver(fatpatch, "575.57.08")
    path = fatpatch.copy(build.library())
    assert FAULT not in fatpatch.run("sm_120", path).stderr and makers(path) == {"12.9.86"}
    assert_gained(build.observe(build.library()), build.observe(path), 120)
    assert fatpatch.json("sm_120", path).input["action"] == "unchanged"
    assert findings(fatpatch["check"].json("sm_120", path)) == {}
    assert findings(fatpatch["verify"].json(path)) == {}


def test_a_fault_that_the_gpus_last_driver_has_too_is_only_told(fatpatch, build):
    offer(fatpatch, *TOOLKITS)
    text = (
        build.ptx()
        .replace("n 7.0", "n 8.8")
        .replace("fma.rn.f32", "div.rn.f32 %f1,%f1,%f2; fma.rn.f32")
    )
    path = build.pack(text)
    assert f"warning: ptxas 12.9.86 {FAULT}" in fatpatch.run("v100", path).stderr
    (finding,) = fatpatch["check"].json("v100", path).input["findings"]
    assert (finding["name"], finding["fault"]) == ("faulty-ptxas", False)


@pytest.mark.parametrize(
    ("toolkit", "release"),
    [(corpus.cuda12, "12.9.86"), pytest.param(corpus.cuda13, "13.0.88", marks=pytest.mark.full)],
)
def test_a_named_one_is_used_whatever_its_faults(fatpatch, build, toolkit, release):
    offer(fatpatch, corpus.newest_cuda)
    path = build.pack()
    warning = fatpatch.run("sm_120", path, "--ptxas", toolkit() / "ptxas").stderr
    assert makers(path) == {release} and f"warning: ptxas {release} {FAULT}" in warning


def test_faulty_cubins_are_reported_and_a_new_run_replaces_them(fatpatch, build):
    path = fatpatch.copy(build.library())
    fatpatch.use_cuda12()
    fatpatch.run("sm_120", path)
    for verb, arguments in (("check", ["sm_120"]), ("verify", [])):
        finding = findings(fatpatch[verb].json(*arguments, path, status=1))["faulty-ptxas"]
        assert finding["fault"] and "4 cubins" in finding["evidence"][0]
    assert findings(fatpatch["check"].json("sm_70", path)) == {}

    follow(fatpatch, *fatpatch.printed_commands(fatpatch["check"].run("sm_120", path, status=1)))
    seen = build.observe(path)
    assert_gained(build.observe(build.library()), seen, 120)
    modules = [bytes.fromhex(text) for kind, text in seen if kind in ("wrapped", "bare")]
    assert all(b"V13.5.37" in fatbins.entries(module)[-1].payload for module in modules)
    assert findings(fatpatch["check"].json("sm_120", path)) == {}
    assert findings(fatpatch["verify"].json(path)) == {}
    assert record.read(path).original == build.library().read_bytes()


def test_a_patch_that_this_machines_driver_could_not_load_is_refused(fatpatch, build, venv):
    load_driver(fatpatch, "575.57.08")
    path = fatpatch.copy(build.library())
    fatpatch.refuses(path, saying="which driver 575 would refuse")
    before = snapshot(venv.site)
    assert "which driver 575 would refuse" in fatpatch.run("sm_120", venv.path, status=2).stderr
    assert snapshot(venv.site) == before and not fatpatch.cache.exists()
    fatpatch.run("sm_120", path, "--driver=580")


def test_sm_107_needs_its_driver(fatpatch, build):
    offer(fatpatch, corpus.cuda12, corpus.newest_cuda)
    path = fatpatch.copy(build.library())
    assert "driver: 615 or later" in fatpatch.run("sm_107", path).stdout
    assert_gained(build.observe(build.library()), build.observe(path), 107)
    report = fatpatch["check"].json("sm_107", path, "--driver=610", status=1)
    assert report.input["findings"][0]["evidence"] == ["sm_107 needs driver 615, not 610"]


@pytest.mark.parametrize(
    ("version", "too_old", "first"),
    [
        pytest.param("9.2", 590, 595, marks=pytest.mark.full),
        pytest.param("9.3", 595, 610, marks=pytest.mark.full),
        ("9.4", 610, 615),
    ],
)
def test_new_ptx_needs_its_driver_until_it_is_compiled(fatpatch, build, version, too_old, first):
    text = build.ptx().replace("version 7.0", f"version {version}")
    path = build.pack(text)
    for driver, behaviour in ((too_old, "cannot-run"), (first, "jit")):
        report = fatpatch["check"].json("sm_120", path, f"--driver={driver}", status=1)
        assert report.verdicts("before") == [behaviour]
    fatpatch.run("sm_120", path, f"--driver={too_old}")
    fatpatch["check"].run("sm_120", path, f"--driver={too_old}")
