"""Each cause on a small environment that has only that fault; then real environments."""

import json
import random
import re
import shlex
import sys

import pytest

from devkit import corpus
from support import condas, wheels
from support.environments import (
    CUDA_ROOT,
    Doctor,
    Environment,
    Tree,
    compiler,
    modern,
    ptx,
    sass,
    slow_ptx,
)
from support.real import clone
from support.tools import ROOT, run


@pytest.fixture
def doctor(fatpatch):
    return Doctor(fatpatch)


@pytest.fixture
def env(fatpatch, build):
    return Environment(fatpatch.directory / "env", build)


@pytest.fixture
def windows_env(fatpatch, build):
    return Environment(fatpatch.directory / "env", build, for_windows=True, conda=True)


def follow(fatpatch, finding):
    """Runs the add-arch command that the finding gives."""
    (command,) = (words for words in finding["commands"] if words[:2] == ["fatpatch", "add-arch"])
    fatpatch.run(*command[2:])


def test_a_healthy_environment(doctor, env, build):
    env.whole_tensorflow(modern(build))
    env.torch(modern(build), needs=("libcudart.so.12", "libcudnn.so.9", "libcuda.so.1"))
    env.cudnn("9.10.2", f"{env.site}/nvidia/cudnn/lib")
    env.write(f"{env.site}/nvidia/cuda_nvrtc/lib/libnvrtc.so.12", compiler("12.8"))
    env.package("triton", "3.4.0")
    env.write(f"{env.site}/triton/backends/nvidia/bin/ptxas", compiler("12.8"))
    env.cudnn("9.10.2")
    doctor.expect(env.path, "rtx5090,a100", "--driver=570")
    assert doctor.program.run("--arch=h100", "env").stdout == "env: no fault found\n"
    assert not list(env.path.rglob("*.ran"))


def test_a_healthy_windows_environment_is_not_blamed_for_our_variables(doctor, windows_env, build):
    windows_env.tensorflow(modern(build), "2.10.0", "64_112", "64_8")
    windows_env.nvidia("cudart64_110.dll", "CUDNN64_8.DLL")
    windows_env.write(
        "Library/include/cudnn.h", "#define CUDNN_MAJOR 8\r\n#define CUDNN_MINOR 1\r\n"
    )
    windows_env.write("Library/bin/ptxas.exe", compiler("11.2"))
    ours = doctor.system.write("bin/ptxas.exe", compiler("9.0")).parent
    doctor.system.write("proc/driver/nvidia/version", "NVRM version: Module  390.1  Mon\n")
    doctor.variables |= {"PATH": str(ours), "CUDA_FORCE_PTX_JIT": "1", "CUDA_CACHE_DISABLE": "1"}
    doctor.expect(windows_env.path, "rtx3090")


def test_jit_and_the_warning_that_outlives_the_patch(fatpatch, doctor, env, build):
    env.whole_tensorflow(ptx(build))
    env.library("lib/libcublas.so.12", slow_ptx(build))
    found = doctor.findings(env.path, "sm_120", status=1)
    own, nvidias = found["jit"], found["jit-in-nvidia-libraries"]
    assert found.faults == {"jit", nvidias["name"]} and "jit-compiled from PTX" in own["symptom"]
    assert re.fullmatch(r".*/libtensorflow_cc.so.2: 1 of 1 module, 1 kB of PTX", *own["evidence"])
    assert nvidias["evidence"] == ["lib/libcublas.so.12: 1 of 1 module, 67 kB of PTX"]

    fatpatch.run(*own["commands"][0][2:], status=1)
    doctor.expect(env.path, "sm_120", faults=[nvidias["name"]], notes=["already-patched"])
    follow(fatpatch, nvidias)
    patched = doctor.expect(env.path, "sm_120", notes=["already-patched"])
    assert "TensorFlow 2.18.0" in patched["text"] and "fixed at build time" in patched["text"]
    doctor.expect(env.path, "sm_90", faults=["jit", nvidias["name"]])


def test_jit_that_only_a_store_removes(fatpatch, doctor, env, build):
    path = env.library("lib/libsolver.so", ptx(build))
    path.write_bytes(path.read_bytes() + b"an installer's payload")
    finding = doctor.expect(env.path, "sm_120", faults=["jit"])
    doctor.expect(env.path, "sm_120", "--exclude=libsolver.so")
    assert finding["commands"][0][-1] == "--sidecar"
    follow(fatpatch, finding)
    doctor.expect(env.path, "sm_120")


def test_jit_that_nothing_removes(doctor, env, build):
    env.library("lib/libsolver.so", build.pack(None, "52", "--cmdline=--never-heard-of"))
    finding = doctor.expect(env.path, "sm_120", faults=["jit-unpatchable"])
    assert "not known to be safe" in finding["text"] and not finding["commands"]


@pytest.mark.parametrize("name", ["libsolver.so", "libcublas.so.12"])
def test_an_empty_module_is_no_more_a_fault_than_to_check(fatpatch, doctor, env, build, name):
    text = "//\n\n.version 7.0\n.target sm_52\n.address_size 64\n\n"
    env.library(f"lib/{name}", build.pack(text, "52", "--cmdline=--never-heard-of"))
    assert fatpatch["check"].json("sm_120", env.path).verdicts("after") == ["jit"]
    doctor.expect(env.path, "sm_120")


def test_a_gpu_that_is_too_new(doctor, env, build):
    env.torch(sass(build, 60, 90), "2.5.1", "12.4")
    finding = doctor.expect(env.path, "rtx5090", faults=["no-kernel-image"])
    for words in ("no kernel image", "newer than", "code for sm_60 sm_90", "CUDA 12.8 build"):
        assert words in finding["text"]
    python = str(env.path / "bin/python")
    assert finding["commands"] == [[python, "-m", "pip", "install", "torch>=2.8"]]


def test_a_gpu_that_is_too_old(fatpatch, doctor, env, build):
    fatpatch.ptxas = [corpus.cuda12_6() / "ptxas"]
    env.library("lib/libsolver.so", ptx(build, "70", "70"))
    finding = doctor.expect(env.path, "gtx1080", faults=["no-kernel-image"])
    assert "older than" in finding["summary"] and "risk" in finding["remedy"]
    follow(fatpatch, finding)
    doctor.expect(env.path, "gtx1080")


@pytest.mark.parametrize(("label", "name"), [("90", "invalid-ptx"), ("90a", "ptx-for-one-gpu")])
def test_ptx_that_is_tied_to_one_gpu(fatpatch, doctor, env, build, label, name):
    env.library("lib/libsolver.so", ptx(build, "90a", label, "8.0"))
    finding = doctor.expect(env.path, "sm_120", faults=[name])
    assert "CUDA_ERROR_INVALID_PTX" in finding["symptom"]
    assert ("--allow-retarget" in finding["commands"][0]) == (label == "90a")
    follow(fatpatch, finding)
    doctor.expect(env.path, "sm_120")


def test_a_few_modules_for_other_gpus_are_no_fault(doctor, env, build):
    served, other = modern(build).read_bytes(), sass(build, 60, 90).read_bytes()
    env.write("kernels.fatbin", served * 2 + other)
    doctor.expect(env.path, "sm_120", notes=["some-modules-without-code"])
    env.write("kernels.fatbin", served + other * 2)
    doctor.expect(env.path, "sm_120", faults=["no-kernel-image"])


def test_a_minority_without_code_may_fail_and_hides_no_cure(doctor, env, build):
    env.write("kernels.fatbin", ptx(build).read_bytes() * 2 + sass(build, 60, 90).read_bytes())
    finding = doctor.expect(env.path, "sm_120", faults=["perhaps-no-kernel-image", "jit"])
    assert finding["effect"] == "may-fail" and "No patch" not in finding["text"]


@pytest.mark.parametrize(
    ("place", "pin"),
    [
        ("nvvm/lib64", "cuda-version=12.4"),
        ("{}/nvidia/cuda_nvcc/nvvm/lib64", "nvidia-cuda-nvcc-cu12>=12.0,<12.5"),
    ],
)
def test_an_nvvm_that_is_newer_than_the_driver(doctor, env, place, pin):
    env.package("numba_cuda", "0.10.0")
    env.write(f"{place.format(env.site)}/libnvvm.so.4", compiler("12.8"))
    notes = ["generates-code"]
    doctor.expect(env.path, "a100", "--driver=570", notes=notes)
    faults = ["nvvm-newer-than-driver"]
    finding = doctor.expect(env.path, "a100", "--driver=550", faults=faults, notes=notes)
    assert finding["commands"][0][-1] == pin


def test_nvidias_library_with_nothing_for_the_gpu(doctor, env, build):
    path = env.library("lib/libnccl.so.2", sass(build, 60, 90))
    doctor.expect(env.path, "sm_120", faults=["nvidia-no-kernel-image"])
    doctor.expect(path, "sm_120", faults=["nvidia-no-kernel-image"], notes=["not-an-environment"])


def test_ptx_that_is_newer_than_the_driver(fatpatch, doctor, env, build):
    fatpatch.ptxas = [corpus.cuda12_6() / "ptxas"]
    env.library("lib/libsolver.so", ptx(build, version="8.4"))
    doctor.expect(env.path, "a100", faults=["jit"], notes=["driver-unknown"])
    doctor.expect(env.path, "a100", "--driver=550", faults=["jit"])
    beyond_help = doctor.expect(env.path, "a100", "--driver=470", faults=["ptx-newer-than-driver"])
    assert "unsupported toolchain" in beyond_help["symptom"] and not beyond_help["commands"]

    banner = (
        "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  535.104.05  Release\nGCC 12.2\n"
    )
    doctor.system.write("proc/driver/nvidia/version", banner)
    finding = doctor.expect(env.path, "a100", faults=["ptx-newer-than-driver"])
    assert "the driver is 535" in finding["text"] and "550 or later" in finding["remedy"]
    follow(fatpatch, finding)
    doctor.expect(env.path, "a100")


@pytest.mark.parametrize(("gpu", "driver", "needed"), [("rtx5090", 550, 570), ("a100", 470, 525)])
def test_a_driver_that_is_too_old(doctor, env, build, gpu, driver, needed):
    env.library("lib/libsolver.so", modern(build))
    finding = doctor.expect(env.path, gpu, f"--driver={driver}", faults=["driver-too-old"])
    assert f"driver {needed} or later" in finding["summary"]


def test_a_ptxas_that_is_missing_or_too_old(doctor, env, build):
    env.whole_tensorflow(modern(build), "2.10.0", "11.2", "8.1.0")
    (env.path / "bin/ptxas").unlink()
    doctor.expect(env.path, "rtx3090", faults=["ptxas-missing"])

    doctor.variables["PATH"] = str(doctor.system.write("usr/bin/ptxas", compiler("10.1")).parent)
    doctor.system.write(f"{CUDA_ROOT}/bin/ptxas", compiler("11.2"))
    finding = doctor.expect(env.path, "rtx3090", faults=["ptxas-unfit"])
    assert "Value 'sm_86' is not defined for option 'gpu-name'" in finding["symptom"]
    assert "usr/bin/ptxas is from CUDA 10.1" in finding["text"]
    install, link = finding["commands"]
    assert install[-1] == "nvidia-cuda-nvcc-cu11==11.8.89"
    env.write(f"{env.site}/nvidia/cuda_nvcc/bin/ptxas", (corpus.cuda11() / "ptxas").read_bytes())
    run(*link)
    doctor.expect(env.path, "rtx3090")


def test_older_tensorflow_takes_the_toolkits_ptxas_before_the_path(doctor, env, build):
    env.whole_tensorflow(modern(build), "2.4.0", "11.0", "8.0.5")
    doctor.system.write(f"{CUDA_ROOT}/bin/ptxas", compiler("11.0"))
    assert "Replace it" in doctor.expect(env.path, "rtx3090", faults=["ptxas-unfit"])["remedy"]
    doctor.variables["XLA_FLAGS"] = f"--xla_gpu_cuda_data_dir={env.path} --other"
    doctor.expect(env.path, "rtx3090")


def test_newer_tensorflow_passes_over_an_old_ptxas(doctor, env, build):
    env.whole_tensorflow(modern(build))
    env.write("bin/ptxas", compiler("10.1"))
    assert "before CUDA 11.8" in doctor.expect(env.path, "a100", faults=["ptxas-missing"])["text"]
    doctor.system.write(f"{CUDA_ROOT}/bin/ptxas", compiler("12.8"))
    doctor.expect(env.path, "a100")


def test_a_ptxas_that_is_too_new_or_unreadable(doctor, env, build):
    env.whole_tensorflow(modern(build))
    env.write("bin/ptxas", compiler("13.0"))
    assert "CUDA 12.6 " in doctor.expect(env.path, "v100", faults=["ptxas-unfit"])["remedy"]
    doctor.expect(env.path, "a100", "--driver=570", faults=["ptxas-newer-than-driver"])
    env.write("bin/ptxas", '#!/bin/sh\nexec other "$@"\n')
    doctor.expect(env.path, "v100", notes=["ptxas-unknown"])


def old_windows_tensorflow(env, build):
    env.tensorflow(modern(build), "2.1.0")
    facts = "cuda_version_number = '10.1'\r\ncudnn_version_number = '7'\r\n"
    env.write(f"{env.site}/tensorflow/python/platform/build_info.py", facts)
    resource = "FileVersion\0\0007.6.5.32\0".encode("utf-16-le")
    env.write("Library/bin/cudnn64_7.dll", b"MZ" + resource)
    env.package("tensorflow", "2.1.0")


def test_old_tensorflow_on_windows(doctor, windows_env, build):
    old_windows_tensorflow(windows_env, build)
    windows_env.nvidia("cudart64_101.dll")
    finding = doctor.expect(windows_env.path, "v100", notes=["ptxas-not-on-windows"])
    assert "Invoking ptxas not supported on Windows" in finding["symptom"]
    assert "No patch removes" in finding["summary"]


def test_a_dll_that_is_missing_or_off_the_path(doctor, windows_env, build):
    old_windows_tensorflow(windows_env, build)
    windows_env.nvidia("cudart64_110.dll")
    warning = "ptxas-not-on-windows"
    unsure = doctor.expect(windows_env.path, "v100", notes=["library-missing", warning])
    assert "cannot be seen from here" in unsure["summary"]

    system32 = doctor.enter_wsl()
    finding = doctor.expect(windows_env.path, "v100", faults=["library-missing"], notes=[warning])
    assert "Could not load dynamic library 'cudart64_101.dll'" in finding["symptom"]
    assert "cudart64_110.dll is another version" in finding["text"]
    shown = doctor.program.run("env", status=1).stdout
    assert '  in cmd or PowerShell: conda install -c conda-forge "cudatoolkit=10.1"\n' in shown

    toolkit = "Program Files/NVIDIA GPU Computing Toolkit/CUDA/v10.1/bin"
    doctor.system.write(f"mnt/c/{toolkit}/cudart64_101.dll")
    doctor.expect(windows_env.path, "v100", faults=["library-off-path"], notes=[warning])
    command = f'  in cmd: set "PATH=C:/{toolkit};%PATH%"\n'.replace("/", "\\")
    assert command in doctor.program.run("env", status=1).stdout
    (system32 / "cudart64_101.dll").touch()
    doctor.expect(windows_env.path, "v100", notes=[warning])


def test_the_imports_of_a_dll(doctor, windows_env, build):
    windows_env.library("app/solver.dll", modern(build), needs=("cublas64_12.dll", "nvcuda.dll"))
    windows_env.write("Lib/site-packages/nvidia/cublas/bin/cublas64_12.dll")
    doctor.enter_wsl()
    finding = doctor.expect(windows_env.path, "a100", faults=["library-off-path"])
    assert '"cublas64_12.dll is missing"' in finding["symptom"]
    value = r"PATH=%CONDA_PREFIX%\Lib\site-packages\nvidia\cublas\bin;%PATH%"
    assert finding["commands"] == [["set", value]] and finding["next_steps"][0]["for_cmd"]
    windows_env.write("app/cublas64_12.dll")
    doctor.expect(windows_env.path, "a100")


def test_a_library_that_is_missing_or_off_the_path(doctor, env, build):
    env.library("lib/libsolver.so", modern(build), needs=("libcublas.so.11", "libother.so.1"))
    finding = doctor.expect(env.path, "a100", faults=["library-missing"])
    assert finding["evidence"] == ["lib/libsolver.so needs libcublas.so.11"]

    doctor.system.write("usr/local/cuda-11.8/lib64/libcublas.so.11")
    doctor.expect(env.path, "a100", faults=["library-off-path"])
    export = (
        doctor.program.run("-v", "env", status=1).stdout.split("add them:\n")[1].splitlines()[0]
    )
    doctor.variables["LD_LIBRARY_PATH"] = run(
        "sh", "-c", f'{export}; printf %s "$LD_LIBRARY_PATH"', env={}
    )
    doctor.expect(env.path, "a100")

    del doctor.variables["LD_LIBRARY_PATH"]
    cache = b"glibc-ld.so.cache1.1\0\0libcublas.so.11\0/usr/local/cuda-11.8/lib64/libcublas.so.11\0"
    doctor.system.write("etc/ld.so.cache", cache)
    doctor.expect(env.path, "a100")


def test_tensorflows_libraries_are_named_by_its_header(doctor, env, build):
    env.whole_tensorflow(modern(build))
    header = "include/external/local_config_cuda/cuda/cuda/cuda_config.h"
    versions = {"CUDART": "12", "CUSOLVER": "11", "CUDNN": "9"}
    lines = (f'#define TF_{name}_VERSION "{version}"\n' for name, version in versions.items())
    env.write(f"{env.site}/tensorflow/{header}", "".join(lines))
    finding = doctor.expect(env.path, "a100", faults=["library-missing"])
    assert finding["evidence"] == ["TensorFlow 2.18.0 needs libcusolver.so.11"]
    assert finding["commands"][0][-1] == "tensorflow[and-cuda]==2.18.0"


def test_a_wheel_finds_condas_libraries_through_python_unless_it_has_a_runpath(doctor, env, build):
    env.whole_tensorflow(modern(build))
    rpath = "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib"
    source = build.write("python.c", "int main(void) { return 0; }")
    env.write("bin/python", build.make("python", "gcc", source, rpath).read_bytes())
    env.tensorflow(modern(build))
    doctor.expect(env.path, "a100")
    env.tensorflow(modern(build), options=("-Wl,--enable-new-dtags,-rpath,$ORIGIN",))
    doctor.expect(env.path, "a100", faults=["library-off-path"])

    env.write("etc/conda/activate.d/vars.sh", "export LD_LIBRARY_PATH=$CONDA_PREFIX/lib\n")
    doctor.expect(env.path, "a100", notes=["library-off-path"])
    doctor.variables["CONDA_PREFIX"] = str(env.path)
    doctor.expect(env.path, "a100", faults=["library-off-path"])


def test_an_extension_gets_the_libraries_that_torch_loads(doctor, env, build):
    env.library(f"{env.site}/extension/_C.so", modern(build), needs=("libcudart.so.12",))
    env.write(f"{env.site}/nvidia/cuda_runtime/lib/libcudart.so.12")
    doctor.expect(env.path, "a100", notes=["library-off-path"])
    env.torch(modern(build), needs=("libcudart.so.12",))
    doctor.expect(env.path, "a100")


@pytest.mark.parametrize(
    ("version", "cuda", "refused", "accepted"),
    [("1.5.0", "9.0", "7.4.2", "7.0.5"), ("2.12.0", "11.8", "8.1.0", "8.9.7")],
)
def test_a_cudnn_that_tensorflow_refuses(doctor, env, build, version, cuda, refused, accepted):
    env.whole_tensorflow(modern(build), version, cuda, refused)
    finding = doctor.expect(env.path, "v100", faults=["cudnn-mismatch"])
    assert "Loaded runtime CuDNN library" in finding["symptom"]
    assert f"cuDNN {refused[:3]}" in finding["summary"]
    env.cudnn(accepted)
    doctor.expect(env.path, "v100")


def test_condas_record_says_which_cudnn_its_build_wants(doctor, fatpatch, build):
    env = Environment(fatpatch.directory / "env", build, conda=True)
    env.whole_tensorflow(modern(build), "2.14.0", "11.8", "8.7.0")
    record = "conda-meta/tensorflow-base-2.14.0-cuda118_0.json"
    env.write(record, json.dumps({"depends": ["cudnn >=8.8.0.121,<9.0a0"]}))
    finding = doctor.expect(env.path, "a100", faults=["cudnn-mismatch"])
    assert finding["commands"][0][4:] == ["-p", str(env.path), "cudnn>=8.8,<9.0"]
    env.write(record, "{}")
    doctor.expect(env.path, "a100", notes=["cudnn-unknown"])


def test_a_cudnn_on_the_search_path_hides_torchs_own(doctor, env, build):
    env.torch(modern(build), needs=("libcudnn.so.9",))
    env.write(f"{env.site}/nvidia/cudnn/lib/libcudnn.so.9")
    header = "#define CUDNN_MAJOR 9\n#define CUDNN_MINOR 10\n"
    env.write(f"{env.site}/nvidia/cudnn/include/cudnn_version.h", header)
    doctor.expect(env.path, "a100")
    other = doctor.system.write("opt/lib/libcudnn.so.9.1.0")
    other.with_name("libcudnn.so.9").symlink_to(other)
    doctor.variables["LD_LIBRARY_PATH"] = str(other.parent)
    finding = doctor.expect(env.path, "a100", faults=["cudnn-mismatch"])
    assert "9.10 or a later 9.x" in finding["remedy"] and "off the search path" in finding["remedy"]


def test_libraries_that_do_not_support_the_gpu(doctor, env, build):
    env.whole_tensorflow(modern(build), "2.3.0", "10.1", "7.6.5")
    doctor.expect(env.path, "v100")
    found = doctor.findings(env.path, "rtx3090", status=1)
    assert found.faults == {"cudnn-unsupported", "cuda-unsupported"}
    assert all("with a CPU run" in found[name]["remedy"] for name in found.faults)


def test_unsupported_libraries_without_a_framework(doctor, env, build):
    env.library("lib/libcublas.so.10", modern(build))
    env.cudnn("8.9.7")
    doctor.expect(env.path, "h100", faults=["cuda-unsupported"])
    doctor.expect(env.path, "rtx5090", faults=["cudnn-unsupported", "cuda-unsupported"])


@pytest.mark.parametrize(
    ("variable", "value", "name"),
    [
        ("CUDA_CACHE_DISABLE", "1", "jit-cache-disabled"),
        ("CUDA_CACHE_MAXSIZE", "100", "jit-cache-too-small"),
        ("CUDA_CACHE_PATH", "env/pyvenv.cfg/cache", "jit-cache-unwritable"),
        ("HOME", "env/pyvenv.cfg", "jit-cache-unwritable"),
        ("CUDA_DISABLE_PTX_JIT", "1", "jit-disabled"),
    ],
)
def test_a_cache_that_keeps_nothing(doctor, env, build, variable, value, name):
    doctor.variables[variable] = value
    env.library("lib/libcublas.so.12", modern(build))
    doctor.expect(env.path, "sm_120")
    env.library("lib/libcublas.so.12", slow_ptx(build))
    finding = doctor.expect(env.path, "sm_120", faults=[name, "jit-in-nvidia-libraries"])
    assert value in finding["text"]


def test_jit_that_is_forced(doctor, env, build):
    env.library("lib/libsolver.so", modern(build))
    doctor.variables["CUDA_FORCE_PTX_JIT"] = "1"
    doctor.expect(env.path, "sm_120", faults=["jit-forced"])


def test_windowss_cache_cannot_be_seen(doctor, windows_env, build):
    windows_env.library("solver.dll", ptx(build))
    doctor.variables["CUDA_CACHE_DISABLE"] = "1"
    doctor.expect(windows_env.path, "sm_120", faults=["jit"], notes=["jit-cache-unknown"])


def test_compilers_that_no_patch_reaches(doctor, env, build):
    env.torch(modern(build), "2.5.1", "12.4")
    env.package("nvidia_cuda_nvrtc_cu12", "12.4.127")
    env.write(f"{env.site}/nvidia/cuda_nvrtc/lib/libnvrtc.so.12", compiler("12.4"))
    env.package("triton", "3.1.0")
    env.write(f"{env.site}/triton/backends/nvidia/bin/ptxas", compiler("12.4"))
    doctor.expect(env.path, "h100")
    nvrtc = doctor.expect(env.path, "rtx5090", faults=["nvrtc-unfit", "triton-unfit"])
    assert "CUDA 12.8 was the first" in nvrtc["text"]
    assert nvrtc["commands"][0][-1] == "nvidia-cuda-nvrtc-cu12>=12.8,<13.0"


def test_tritons_ptxas(doctor, env, build):
    env.torch(modern(build))
    env.package("triton", "3.4.0")
    env.write(f"{env.site}/triton/backends/nvidia/bin/ptxas", compiler("12.8"))
    finding = doctor.expect(env.path, "sm_121", faults=["triton-unfit"])
    assert "TRITON_PTXAS_PATH to a ptxas from CUDA 12.9" in finding["remedy"]
    doctor.variables["TRITON_PTXAS_PATH"] = str(corpus.cuda12() / "ptxas")
    doctor.expect(env.path, "sm_121")


def test_xla_from_before_the_gpu(doctor, env, build):
    env.whole_tensorflow(modern(build), cuda="12.5")
    assert "jit_compile" in doctor.expect(env.path, "rtx5090", notes=["xla-too-old"])["remedy"]


def test_jaxs_ptxas(doctor, env, build):
    env.package("jaxlib", "0.4.30")
    env.library(f"{env.site}/jax_plugins/xla_cuda_plugin.so", modern(build))
    env.write(f"{env.site}/nvidia/cuda_nvcc/bin/ptxas", compiler("12.5"))
    finding = doctor.expect(env.path, "rtx5090", faults=["ptxas-unfit"])
    assert [command[-1] for command in finding["commands"]] == ["nvidia-cuda-nvcc-cu12==12.9.86"]
    assert "ptxas 12.9 can miscompile" in finding["text"]


@pytest.mark.parametrize(
    ("gpu", "options", "requirement", "is_faulty"),
    [
        ("rtx5090", [], "nvidia-cuda-nvcc>=13.5", False),
        ("rtx5090", ["--driver=570"], "nvidia-cuda-nvcc-cu12==12.9.86", True),
        ("h100", ["--driver=550"], "nvidia-cuda-nvcc-cu12==12.5.82", True),
        ("a100", ["--driver=570"], "nvidia-cuda-nvcc-cu12==12.6.85", False),
    ],
)
def test_the_prescribed_ptxas_has_no_fault_that_the_jit_lacks(
    doctor, env, build, gpu, options, requirement, is_faulty
):
    env.whole_tensorflow(modern(build))
    (env.path / "bin/ptxas").unlink()
    finding = doctor.findings(env.path, gpu, *options, status=1)["ptxas-missing"]
    assert finding["commands"][0][-1] == requirement
    assert ("can miscompile" in finding["text"]) == is_faulty


def test_builds_without_gpu_code(doctor, env, build):
    doctor.expect(env.path, "a100", notes=["no-gpu-code"])
    env.torch(None, cuda=None)
    doctor.expect(env.path, "a100", faults=["cpu-only-build"])
    env.whole_tensorflow(modern(build))
    doctor.expect(env.path, "a100", notes=["cpu-only-build"])


def test_without_arch_the_gpu_is_the_one_here_or_none(doctor, env, build):
    env.library("lib/libsolver.so", ptx(build), needs=("libcublas.so.11",))
    doctor.expect(env.path, None, faults=["library-missing"], notes=["no-gpu"])
    driver = """int cuInit(unsigned flags) { return 0; }
        int cuDeviceGetCount(int *count) { *count = 1; return 0; }
        int cuDeviceGet(int *device, int index) { return 0; }
        int cuDeviceGetAttribute(int *value, int which, int device) {
            *value = which == 75 ? 9 : 0;
            return 0;
        }"""
    stand_in = build.make("libcuda.so.1", "gcc", "-shared", "-fPIC", build.write("cu.c", driver))
    doctor.variables["LD_LIBRARY_PATH"] = str(stand_in.parent)
    assert doctor.expect(env.path, None, faults=["jit", "library-missing"])["arch"] == "sm_90"


def test_a_library_or_a_package_says_what_it_cannot_tell(doctor, env, build):
    library = env.whole_tensorflow(ptx(build), "2.7.0", "11.2", "8.1.0")
    doctor.expect(library, "sm_120", faults=["jit"], notes=["not-an-environment"])
    package = condas.package(build, ".tar.bz2")
    assert doctor.findings(package, "sm_120", status=1).keys() >= {"jit", "not-an-environment"}

    site = env.path / env.site
    members = {str(p.relative_to(site)): p.read_bytes() for p in site.rglob("*") if p.is_file()}
    members |= {f"tensorflow-2.7.0.dist-info/{name}": b"" for name in ("WHEEL", "RECORD")}
    wheel = wheels.write(
        env.path.with_name("wheels") / "tensorflow-2.7.0-py3-none-any.whl", members
    )
    notes = ["not-an-environment", "xla-too-old"]
    cudnn = doctor.expect(wheel, "sm_120", faults=["cudnn-unsupported", "jit"], notes=notes)
    assert "TensorFlow 2.7.0 needs cuDNN 8 for CUDA 11" in cudnn["evidence"]
    directory, found = doctor.program.json("--arch=sm_120", wheel.parent, status=1)["inputs"]
    assert (len(directory["findings"]), len(found["findings"])) == (0, 4)


def test_a_frozen_application_is_only_a_directory(doctor, fatpatch, build):
    env = Environment(fatpatch.directory / "app/_internal", build)
    env.site = "packages"
    env.torch(sass(build, 60, 90), "1.5.1", "10.2")
    (env.path / "pyvenv.cfg").unlink()
    finding = doctor.expect(env.path.parent, "a100", faults=["cuda-unsupported", "no-kernel-image"])
    assert finding["evidence"] == ["PyTorch 1.5.1 was built with CUDA 10.2"]


def test_faults_come_first_and_quiet_shows_only_them(doctor, env, build):
    env.write("kernels.fatbin", modern(build).read_bytes() * 2 + sass(build, 60, 90).read_bytes())
    env.library("lib/libsolver.so", modern(build), needs=("libcufft.so.11",))
    for options, kinds in (((), ["will fail", "note"]), (("-q",), ["will fail"])):
        shown = doctor.program.run("--arch=sm_120", "env", *options, status=1).stdout
        assert shown.startswith("env: 1 fault\n")
        assert re.findall(r"^ +(will fail|note) \(", shown, re.MULTILINE) == kinds


def test_odd_names_stay_text(doctor, fatpatch, build):
    env = Environment(fatpatch.directory / "-a [b]'$(c)", build)
    env.whole_tensorflow(ptx(build), version="2.18.0\x1b[31m%s")
    (env.path / "bin/ptxas").unlink()
    shown = doctor.program.run("-v", "--arch=sm_120", "--", env.path.name, status=1).stdout
    assert "TensorFlow 2.18.0\\x1b[31m%s" in shown and "\x1b" not in shown
    (command,) = re.findall(r"fatpatch add-arch .*", shown)
    assert shlex.split(command)[-1] == f"./{env.path.name}"


def test_a_directory_that_cmd_would_misread_gets_no_command(doctor, windows_env, build):
    windows_env.library("solver.dll", modern(build), needs=("cublas64_12.dll",))
    Tree(windows_env.path / '"&%x%').write("bin/cublas64_12.dll")
    assert not doctor.expect(windows_env.path, "a100", notes=["library-off-path"])["commands"]


@pytest.mark.parametrize("for_windows", [False, True], ids=["linux", "windows"])
def test_damaged_metadata_and_headers_never_crash(doctor, fatpatch, build, for_windows):
    """Many damaged environments in one run."""
    chance = random.Random(7)
    needs = ("cudnn64_8.dll",) if for_windows else ("libcudnn.so.8",)
    config = "tensorflow/include/external/local_config_cuda/cuda/cuda/cuda_config.h"
    paths = []
    for number in range(40):
        env = Environment(fatpatch.directory / str(number), build, for_windows, conda=True)
        env.tensorflow(modern(build), "2.7.0", "64_112", "64_8")
        env.torch(None)
        env.write(
            f"{env.site}/{config}", '#define TF_CUDNN_VERSION "8"\nTF_CUDA_TOOLKIT_PATH "C:/"'
        )
        env.write("conda-meta/pytorch-2.8.0-0.json", '{"depends": ["cudnn >=8.8,<9"]}')
        env.write("include/cudnn.h", "#define CUDNN_MAJOR 8\n#define CUDNN_MINOR 1")
        env.write(f"lib/{needs[0]}", "FileVersion\0008.1".encode("utf-16-le"))
        env.write("bin/ptxas", compiler("11.2"))
        env.library("bin/python", modern(build), needs)
        for name in ("conda-meta/.json", "conda-meta/-.json", f"{env.site}/.dist-info"):
            env.write(name)
        for path in sorted(env.path.rglob("*")):
            content = bytearray(path.read_bytes() if path.is_file() else b"")
            if content and "tensorflow_" not in path.name:
                for _ in range(chance.randrange(1 + len(content) // 30)):
                    content[chance.randrange(len(content))] = chance.choice(b"\0\n'\"9\xff")
                cut = chance.randrange(2 * len(content) if path.name != "python" else 1 << 30)
                path.write_bytes(content[:cut])
        paths.append(env.path)
    with doctor.program.start("--json", "--arch=sm_120", *paths) as process:
        stdout, stderr = process.communicate()
    assert process.returncode in (1, 2), stderr
    assert all(each["findings"] for each in json.loads(stdout)["inputs"][: len(paths)])


def test_the_manual_has_every_finding():
    sources = "".join(path.read_text() for path in (ROOT / "libfatbin/doctor").glob("*.c"))
    names = set(re.findall(r'(?:_finding|start|_switch)\(\s*survey,\s+"([a-z-]+)",', sources))
    manual = (ROOT / "docs/reference.md").read_text().split("## Findings of")[1]
    assert names == set(re.findall(r"^\| `([a-z-]+)`", manual, re.MULTILINE)) != set()


@pytest.mark.full
def test_tensorflow_for_windows_on_an_rtx_5090(big):
    prefix = clone(big, corpus.tensorflow_windows_environment())
    options = ("--no-deps", "--no-index", "--platform", "win_amd64", "--only-binary", ":all:")
    target = ("--target", prefix / "Lib/site-packages")
    run(sys.executable, "-m", "pip", "install", *options, *target, *corpus.nvidia_windows_wheels())
    found = Doctor(big).findings(prefix, "rtx5090", status=1)
    assert found.faults == {"jit", "jit-in-nvidia-libraries", "cudnn-unsupported"}
    # Only a store can serve the kernels that XLA has as text.
    assert found["jit"]["commands"] == [
        ["fatpatch", "add-arch", "sm_120", str(prefix), "--sidecar"]
    ]
    assert "2,031 of 2,031 modules" in found["jit"]["text"]
    assert "up to 984 MB" in found["jit-in-nvidia-libraries"]["summary"]
    assert found["jit-cache-too-small"]["commands"] == [
        ["setx", "CUDA_CACHE_MAXSIZE", str(4 << 30)]
    ]
    assert "cudnn64_8.dll is cuDNN 8.9" in found["cudnn-unsupported"]["text"]
    assert "cudart64_110.dll" in found["library-missing"]["text"]
    assert r"nvidia\cublas\bin" in found["library-off-path"]["commands"][0][1]


@pytest.mark.full
def test_tensorflow_from_conda(big):
    doctor, prefix = Doctor(big), corpus.tensorflow_environment()
    doctor.variables["PATH"] = str(corpus.cuda12())
    for gpu, notes in (("a100", ["jit", "driver-unknown"]), ("rtx4090", ["jit"])):
        # XLA has a few kernels only as text.
        assert "up to 20 kB" in doctor.expect(prefix, gpu, notes=notes)["summary"]
    faults = doctor.findings(prefix, "rtx5090", status=1).faults
    assert faults == {"jit", "jit-in-nvidia-libraries", "jit-cache-too-small", "cudnn-unsupported"}


@pytest.mark.full
def test_new_tensorflow_on_an_rtx_5090(big):
    found = Doctor(big).findings(corpus.new_tensorflow_wheel(), "rtx5090", status=1)
    assert found.faults == {"invalid-ptx", "jit"}
    assert "1,149 modules" in found["invalid-ptx"]["summary"]


@pytest.mark.full
def test_torch_on_an_rtx_5090(big):
    found = Doctor(big).findings(corpus.torch_wheel(), "rtx5090", status=1)
    assert found.faults == {"no-kernel-image"}
    # The other 35 are empty.
    for words in ("libtorch_cuda.so: 305 of 340 modules: no PTX", "Install a CUDA 12.8 build"):
        assert words in found["no-kernel-image"]["text"]


@pytest.mark.full
def test_old_torch_on_a_k40(big):
    report = Doctor(big).program.json("--arch=k40,v100", corpus.old_torch_wheel(), status=1)
    fault, doubt = (finding for finding in report.input["findings"] if finding["fault"])
    assert (fault["name"], fault["arch"]) == ("no-kernel-image", "sm_35")
    assert (doubt["name"], doubt["arch"]) == ("perhaps-no-kernel-image", "sm_35")
    assert "older than this build" in fault["summary"] and "PTX for sm_37" in fault["evidence"][0]
    assert "TORCH_CUDA_ARCH_LIST=3.5" in fault["remedy"]
    assert fault["next_steps"][0]["arguments"][-1] == "--allow-lowering"
