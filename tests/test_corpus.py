"""Real libraries. The large ones share a compile cache that outlives the run."""

import json
import os
import sys

import pefile
import pytest

from devkit import corpus, downloads
from support import elf, objdump, record, wheels
from support.real import COMPUTE, KEPT_CACHE, clone
from support.tools import listed_cubins, run, sha256


def patch_completely(fatpatch, path, modules, growth):
    report = fatpatch.json("sm_120", path, KEPT_CACHE)
    assert report.totals["served"] == report.totals["modules"] == modules
    assert (
        report.file["size_before"]
        < path.stat().st_size
        <= report.file["size_before"] * (1 + growth)
    )


def assert_restores(fatpatch, path, original):
    assert fatpatch["verify"].json(path).input["findings"] == []
    fatpatch["restore"].run(path, "-o", "restored")
    assert sha256(fatpatch.directory / "restored") == sha256(original)
    (fatpatch.directory / "restored").unlink()


@pytest.mark.parametrize(
    ("source", "modules"), [(corpus.torchvision_from_wheel, 6), (corpus.torchvision_from_conda, 7)]
)
def test_torchvision(fatpatch, source, modules):
    path = fatpatch.copy(source())
    assert fatpatch.json("sm_120", path).totals["compiled"] == modules
    assert listed_cubins(path, "sm_120") == modules
    assert record.read(path).original == source().read_bytes()
    elf.assert_well_formed(path)


@pytest.mark.full
@pytest.mark.xdist_group("xgboost")
def test_xgboost(big):
    prefix = clone(big, corpus.xgboost_environment())
    for path in (prefix / "lib/libxgboost.so", prefix / "bin/xgboost"):
        patch_completely(big, path, 46, growth=0.4)
        assert listed_cubins(path, "sm_120") == 46
    assert "2.0.3" in run(prefix / "bin/xgboost", "--version")


@pytest.mark.full
@pytest.mark.xdist_group("tensorflow")
def test_tensorflow(big):
    prefix = clone(big, corpus.tensorflow_environment())
    path = prefix / corpus.TENSORFLOW_LIBRARY
    patch_completely(big, path, 1420, growth=0.08)
    assert_restores(big, path, corpus.tensorflow_environment() / corpus.TENSORFLOW_LIBRARY)
    mapped = f"; assert '{path}' in open('/proc/self/maps').read()"
    for tool in ("true", "strip"):
        run(tool, path)
        assert listed_cubins(path, "sm_120") == 1420
        assert run(prefix / "bin/python", "-c", COMPUTE + mapped) == "64\n"
        assert big.json("sm_120", path).totals["already_served"] == 1420


@pytest.mark.full
@pytest.mark.xdist_group("tensorflow")
@pytest.mark.parametrize("fatpatch", ["build"], indirect=True)
def test_a_conda_pack_archive_of_tensorflow_with_a_sound_ptxas(big):
    archive, prefix = big.directory / "packed.tar.zst", big.directory / "unpacked"
    source = ("--prefix", corpus.tensorflow_environment(), "--ignore-missing-files")
    run(corpus.conda_pack(), *source, "--output", archive, "--compress-level=1", "--n-threads=2")
    files = big.json("sm_120", archive, KEPT_CACHE, "--fail-on=never").files
    (file,) = (file for file in files if file["path"] == corpus.TENSORFLOW_LIBRARY)
    assert file["totals"][0]["served"] == 1420
    prefix.mkdir()
    run("tar", "-xf", archive, "-C", prefix)
    run(prefix / "bin/python", prefix / "bin/conda-unpack")
    assert run(prefix / "bin/python", "-c", COMPUTE) == "64\n"
    assert listed_cubins(prefix / corpus.TENSORFLOW_LIBRARY, "sm_120") == 1420


@pytest.mark.full
def test_tensorflow_for_windows(big, wine):
    prefix = clone(big, corpus.tensorflow_windows_environment())
    path = prefix / "Lib/site-packages" / corpus.TENSORFLOW_WINDOWS_LIBRARY
    patch_completely(big, path, 2031, growth=0.10)
    assert_restores(big, path, corpus.tensorflow_windows_library())
    run("llvm-readobj", "--file-headers", "--sections", path)
    search = f"{prefix};{prefix / 'Library/bin'}"
    assert wine.run(prefix / "python.exe", "-c", COMPUTE, WINEPATH=search).split() == ["64"]
    assert big.json("sm_120", path).totals["already_served"] == 2031


@pytest.mark.full
def test_tensorflows_windows_wheel(big, wine):
    report = big.json("sm_120", corpus.tensorflow_windows_wheel(), "-o", "dist", KEPT_CACHE)
    assert report.totals["served"] == 2031
    wheels.assert_sound(big.directory / report.input["output"])
    prefix = clone(big, corpus.tensorflow_windows_environment())
    site = prefix / "Lib/site-packages"
    options = ("--platform", "win_amd64", "--python-version", "3.7", "--only-binary", ":all:")
    source = (
        "--no-deps",
        "--no-index",
        "--find-links",
        big.directory / "dist",
        "tensorflow==2.7.0",
    )
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        *options,
        "--upgrade",
        "--no-compile",
        "--target",
        site,
        *source,
    )
    assert (site / corpus.TENSORFLOW_WINDOWS_LIBRARY).stat().st_size == report.file["size_after"]
    search = f"{prefix};{prefix / 'Library/bin'}"
    assert wine.run(prefix / "python.exe", "-c", COMPUTE, WINEPATH=search).split() == ["64"]


@pytest.mark.full
@pytest.mark.xdist_group("tensorflow")
def test_tensorflows_conda_package(big):
    package = corpus.conda_archive(corpus.tensorflow_environment(), "tensorflow-base")
    arguments = ("-o", "channel/linux-64", KEPT_CACHE)
    report = big.json("sm_120", package, *arguments)
    files = {file["path"].rsplit("/")[-1]: file for file in report.files}
    assert files["libtensorflow_cc.so.2"]["totals"][0]["served"] == 1420
    assert files["libnccl.so.2"]["action"] == "excluded"
    _, *index = report.input["next_steps"][0]["arguments"]
    run(corpus.conda_tools() / "python", *index)

    prefix, cache = big.directory / "env", big.directory / "pkgs"
    channels = (
        "--override-channels",
        "-c",
        (big.directory / "channel").as_uri(),
        "-c",
        "conda-forge",
    )
    specs = (corpus.TENSORFLOW_SPEC, "tensorflow-estimator=2.14.0")
    variables = downloads.conda_variables() | {"CONDA_PKGS_DIRS": str(cache)}
    run(downloads.micromamba(), "create", "--yes", "-p", prefix, *channels, *specs, env=variables)
    installed = json.loads(next(prefix.glob("conda-meta/tensorflow-base-*.json")).read_text())
    assert installed["sha256"] == report.input["output_sha256"]
    (entry,) = (
        p for p in installed["paths_data"]["paths"] if p["_path"] == corpus.TENSORFLOW_LIBRARY
    )
    # The installer writes the prefix into the library, so it has one hash before that, one after.
    assert entry["sha256"] == sha256(next(cache.rglob("libtensorflow_cc.so.2")))
    assert entry["sha256_in_prefix"] == sha256(prefix / corpus.TENSORFLOW_LIBRARY)
    assert listed_cubins(prefix / corpus.TENSORFLOW_LIBRARY, "sm_120") == 1420
    assert run(prefix / "bin/python", "-c", COMPUTE) == "64\n"


@pytest.mark.full
@pytest.mark.xdist_group("tensorflow")
def test_tensorflow_2_20s_wheel(big):
    summary = big.run("sm_120", corpus.new_tensorflow_wheel(), "-o", "dist", KEPT_CACHE).stdout
    assert "1,149 retargeted" in summary and "XLA and TensorFlow generate at run time" in summary
    (wheel,) = (big.directory / "dist").iterdir()
    python = big.directory / "venv/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", python.parents[1])
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", wheel)
    assert run(python, "-c", COMPUTE) == "64\n"
    files = big["check"].json("sm_120", python.parents[1]).files
    assert sorted(file["totals"][0]["served"] for file in files) == [1, 35, 36, 1397]
    files = big["list"].json(python.parents[1]).files
    assert [len(m["members"]) for f in files for m in f["modules"] if m["members"]] == [131]
    big["verify"].run(python.parents[1])


@pytest.mark.full
@pytest.mark.xdist_group("lightgbm")
def test_lightgbms_device_link(big):
    path = big.copy(corpus.lightgbm_library())
    patch_completely(big, path, 1, growth=1)
    assert listed_cubins(path, "sm_120") == 1
    assert len(big["list"].json(path).file["modules"][0]["members"]) == 19
    assert_restores(big, path, corpus.lightgbm_library())


@pytest.mark.full
@pytest.mark.parametrize(
    ("source", "arch", "flag", "toolkit"),
    [
        (corpus.onnxruntime_library, "sm_120", "--allow-retarget", corpus.newest_cuda),
        (
            lambda: corpus.torch_library(corpus.old_torch_wheel()),
            "sm_35",
            "--allow-lowering",
            corpus.cuda11,
        ),
    ],
    ids=["onnxruntime", "torch"],
)
def test_a_sample_of_ptx_for_another_gpu(big, source, arch, flag, toolkit):
    """Every tenth of the smaller half of the modules with PTX, since all take an hour."""
    modules = big["check"].json(arch, source(), flag, status=1).file["modules"]
    modules = [module for module in modules if module["verdicts"][0]["outcome"] == "will-compile"]
    modules.sort(key=lambda module: module["size"])
    sample = modules[: len(modules) // 2 : 10]
    path = big.directory / "sample.fatbin"
    with source().open("rb") as file:
        path.write_bytes(b"".join(os.pread(file.fileno(), m["size"], m["offset"]) for m in sample))
    big.ptxas = [toolkit() / "ptxas"]
    assert flag in big.run(arch, path, status=1).stdout
    assert (
        big.json(arch, path, flag).totals["served"] == len(sample) == listed_cubins(path, arch) > 8
    )
    big["verify"].run(path)


READ_ONLY = {
    "tensorflow": lambda: [corpus.tensorflow_environment() / corpus.TENSORFLOW_LIBRARY],
    "xgboost": lambda: [corpus.xgboost_environment() / "lib/libxgboost.so"],
    "lightgbm": lambda: [corpus.lightgbm_library()],
    "onnxruntime": lambda: [corpus.onnxruntime_library()],
    "torch": lambda: [corpus.torch_library(corpus.torch_wheel())],
    "old torch": lambda: [corpus.torch_library(corpus.old_torch_wheel())],
    "libtorch": lambda: [corpus.libtorch_library()],
    "cuda 10": lambda: libraries_in(corpus.old_nvidia_libraries() / "lib"),
    "cuda 12": lambda: libraries_in(corpus.nvidia_libraries()),
}


def libraries_in(directory):
    return sorted(path for path in directory.glob("lib*.so*") if not path.is_symlink())


@pytest.mark.full
@pytest.mark.parametrize("fatpatch", ["build"], indirect=True)
@pytest.mark.parametrize("case", READ_ONLY)
def test_list_and_extract_agree_with_cuobjdump(big, case):
    compared = 0
    for path in READ_ONLY[case]():
        big["verify"].run(path)
        compared += objdump.assert_agreement(big, path)
    assert compared > 30


@pytest.mark.full
def test_xgboost_for_windows(big, wine):
    files = downloads.unpacked(corpus.xgboost_windows_wheel(), ".dll")
    path, _ = (big.copy(next(files.rglob(name))) for name in ("xgboost.dll", "vcomp140.dll"))
    patch_completely(big, path, 41, growth=0.5)
    assert not pefile.PE(path, fast_load=True).get_warnings()
    prefix = corpus.tensorflow_windows_environment()
    script = (
        "import ctypes, sys; parts = [ctypes.c_int() for _ in range(3)];"
        "ctypes.CDLL(sys.argv[1]).XGBoostVersion(*map(ctypes.byref, parts));"
        "print(*(part.value for part in parts))"
    )
    output = wine.run(prefix / "python.exe", "-c", script, path, WINEPATH=f"{prefix};{path.parent}")
    assert output.split() == ["1", "7", "6"]


@pytest.mark.full
def test_onnxruntimes_signed_library(big):
    big.refuses(big.copy(corpus.signed_windows_library()), status=1, saying="--drop-signature")
