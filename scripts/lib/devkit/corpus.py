"""NVIDIA's tools and the real inputs. Each function fetches its own on first use."""

import json
import subprocess
from pathlib import Path

from devkit.downloads import ROOT, conda, once, pip, unpacked, wheel

TENSORFLOW_SPEC = "tensorflow-base=2.14.0=cuda118py311h0476658_0"
TENSORFLOW_LIBRARY = "lib/python3.11/site-packages/tensorflow/libtensorflow_cc.so.2"
TENSORFLOW_WINDOWS_LIBRARY = "tensorflow/python/_pywrap_tensorflow_internal.pyd"


def cuda12() -> Path:
    """The directory of nvcc, ptxas, fatbinary and cuobjdump 12.9."""
    specs = ["cuda-nvcc-impl=12.9.86", "cuda-cuobjdump=12.9", "cuda-nvdisasm=12.9"]
    specs += ["cuda-driver-dev=12.9"]
    return conda("cuda12", *specs) / "bin"


def cuda13() -> Path:
    """The directory of ptxas and fatbinary 13.0."""
    return ptxas_release("13.0.88")


def newest_cuda() -> Path:
    """The directory of ptxas, nvlink and fatbinary 13.5, in which no fault is known."""
    return ptxas_release("13.5.37")


def newest_cuda_wheel() -> Path:
    return wheel("nvidia-cuda-nvcc==13.5.37")


def ptxas_release(version: str) -> Path:
    """The directory of any ptxas that pip can install."""
    major = int(version.partition(".")[0])
    name = "nvidia-cuda-nvcc" if major >= 13 else f"nvidia-cuda-nvcc-cu{major}"
    root = unpacked(wheel(f"{name}=={version}"), "bin/ptxas", "bin/nvlink", "bin/fatbinary")
    return next(root.glob("nvidia/*/bin"))


def cuda12_5() -> Path:
    """The last release of CUDA 12 that keeps a negation before max on Hopper."""
    return ptxas_release("12.5.82")


def cuda12_6() -> Path:
    """The last release of CUDA 12 that is sound for the GPUs before Hopper."""
    return ptxas_release("12.6.85")


def cuda11() -> Path:
    """The directory of ptxas 11.8."""
    return ptxas_release("11.8.89")


def cuda_runtime(release: str) -> Path:
    """libcudart of CUDA 10.1, 11.3, 11.8, 12.9 or 13.0."""
    wheels = {"11.8": "-cu11==11.8.89", "12.9": "-cu12==12.9.79", "13.0": "==13.0.96"}
    if release in wheels:
        archive = wheel(f"nvidia-cuda-runtime{wheels[release]}")
        root = unpacked(archive, ".so.11.0", ".so.12", ".so.13")
    else:
        root = old_nvidia_libraries() if release == "10.1" else old_tensorflow_environment() / "lib"
    return min(root.rglob("libcudart.so.*"))


def new_patchelf() -> Path:
    return conda("patchelf", "patchelf=0.17.2") / "bin/patchelf"


def newest_patchelf() -> Path:
    return conda("patchelf-newest", "patchelf=0.19.2") / "bin/patchelf"


def apptainer() -> Path:
    return conda("apptainer", "apptainer") / "bin/apptainer"


def conda_tools() -> Path:
    """The directory of conda, cph, and a Python with conda-index."""
    return conda("conda", "conda", "conda-index", "conda-package-handling") / "bin"


def pixi() -> Path:
    return conda("pixi", "pixi") / "bin/pixi"


def lmod() -> Path:
    """The script that defines `module` in bash. Debian's package excludes Environment Modules."""
    return conda("lmod", "lmod") / "lmod/lmod/init/bash"


def conda_pack() -> Path:
    return conda("conda-pack", "conda-pack", "zstandard") / "bin/conda-pack"


def rattler_build() -> Path:
    return conda("rattler-build", "rattler-build") / "bin/rattler-build"


def conda_archive(prefix: Path, name: str) -> Path:
    """The file that a package of the environment was installed from."""
    record = json.loads(next(prefix.glob(f"conda-meta/{name}-[0-9]*.json")).read_text())
    return next((ROOT / "mamba/pkgs").rglob(record["fn"]))


def torchvision_wheel() -> Path:
    return wheel("torchvision==0.20.1", "manylinux1_x86_64")


def torchvision_from_wheel() -> Path:
    return unpacked(torchvision_wheel(), "/_C.so") / "torchvision/_C.so"


def torchvision_environment() -> Path:
    return conda("torchvision", "--no-deps", "torchvision=0.12.0=cuda112py37h8d36882_1")


def torchvision_from_conda() -> Path:
    return torchvision_environment() / "lib/python3.7/site-packages/torchvision/_C.so"


def xgboost_environment() -> Path:
    return conda("xgboost", "libxgboost=2.0.3=cuda118_h09a87be_4")


def tensorflow_environment() -> Path:
    return conda("tensorflow", TENSORFLOW_SPEC, "tensorflow-estimator=2.14.0")


def tensorflow_image() -> Path:
    """An OCI layout that umoci built, whose tag v1 has that environment in /opt/env."""

    def build(layout: Path) -> None:
        image = ["--image", f"{layout}:v1"]
        for arguments in (
            ["init", "--layout", str(layout)],
            ["new", *image],
            ["insert", *image, str(tensorflow_environment()), "/opt/env"],
        ):
            subprocess.run(["umoci", *arguments], check=True)

    return once("images/tensorflow", "an image of TensorFlow 2.14", build)


def tensorflow_windows_wheel() -> Path:
    return wheel("tensorflow==2.7.0", "win_amd64", "3.7")


def tensorflow_windows_library() -> Path:
    archive = tensorflow_windows_wheel()
    return unpacked(archive, TENSORFLOW_WINDOWS_LIBRARY) / TENSORFLOW_WINDOWS_LIBRARY


def windows_environment(name: str, *installs: list[str | Path]) -> Path:
    """Python 3.7 for Windows, to be run under Wine, after `pip install` with each list."""
    prefix = conda(name, "--platform", "win-64", "python=3.7")

    def install(marker: Path) -> None:
        # micromamba on Linux leaves a `lib`, which hides `Lib` from Wine.
        if (prefix / "lib").exists():
            (prefix / "lib").rename(marker)
        options = ["--platform", "win_amd64", "--python-version", "3.7", "--only-binary", ":all:"]
        for arguments in installs:
            pip("install", *options, "--target", prefix / "Lib/site-packages", *arguments)

    once(f"conda/{name}-tensorflow", "TensorFlow for Windows and what it needs", install)
    return prefix


def tensorflow_windows_environment() -> Path:
    return windows_environment("windows", [tensorflow_windows_wheel(), "protobuf<3.21"])


def old_tensorflow_windows_environment(requirement: str) -> Path:
    """For 1.15 or 2.1, which pin a release of gast that has no wheel."""
    needs = "absl-py<1 astor gast<0.4 google-pasta keras-applications keras-preprocessing"
    needs += " numpy<1.19 opt-einsum protobuf<3.21 termcolor wrapt<1.15"
    name = f"windows-{requirement.replace('==', '-')}"
    return windows_environment(name, ["--no-deps", requirement], [*needs.split()])


def cuda11_runtime_for_windows() -> Path:
    name = "nvidia/cuda_runtime/bin/cudart64_110.dll"
    return unpacked(wheel("nvidia-cuda-runtime-cu11==11.8.89", "win_amd64"), name) / name


def powershell() -> Path:
    return conda("powershell", "powershell") / "bin/pwsh"


def old_tensorflow_environment() -> Path:
    """TensorFlow 2.7.0 from PyPI, with the CUDA libraries that it runs on."""
    prefix = conda("tensorflow27", "python=3.9", "pip", "cudatoolkit=11.3.1", "cudnn=8.2.1.32")

    def install(marker: Path) -> None:
        options: list[str | Path] = [
            "--python",
            prefix / "bin/python",
            "install",
            "--only-binary",
            ":all:",
        ]
        pip(*options, "tensorflow==2.7.0", "protobuf<3.21", "numpy<1.24")
        marker.touch()

    once("conda/tensorflow27-wheels", "TensorFlow 2.7.0 and what it needs", install)
    return prefix


def small_python_environment() -> Path:
    return conda("python", "python=3.12")


def aarch64_python() -> Path:
    return conda("python-aarch64", "--platform", "linux-aarch64", "python=3.12") / "bin/python"


def newest_python_environment() -> Path:
    return conda("python315", "python=3.15")


def old_glibc(processor: str, version: str) -> Path:
    """The root of a system that has this release's loader and libraries."""
    subdir = "64" if processor == "x86_64" else processor
    prefix = conda(f"glibc-{subdir}-{version}", "--no-deps", f"sysroot_linux-{subdir}={version}")
    return prefix / f"{processor}-conda-linux-gnu/sysroot"


def old_tensorflow_wheel() -> Path:
    return wheel("tensorflow==2.3.0", "manylinux2010_x86_64", "3.7")


def xformers_wheel() -> Path:
    return wheel("xformers==0.0.32.post2", "manylinux_2_28_x86_64")


def old_xgboost_wheel() -> Path:
    return wheel("xgboost==1.6.2")


def xgboost_windows_wheel() -> Path:
    return wheel("xgboost==1.7.6", "win_amd64")


def packed_windows_library() -> Path:
    """It unpacks its own fatbins as it starts."""
    name = "mxnet/libmxnet.dll"
    return unpacked(wheel("mxnet-cu101==1.5.0", "win_amd64", "3.7"), name) / name


def pyinstaller() -> Path:
    return conda("pyinstaller", "python=3.12", "pyinstaller") / "bin/pyinstaller"


def signed_windows_library() -> Path:
    name = "onnxruntime/capi/onnxruntime_providers_cuda.dll"
    return unpacked(wheel("onnxruntime-gpu==1.23.0", "win_amd64"), name) / name


def nvjitlink() -> Path:
    """The directory of libnvJitLink 12.9."""
    archive = wheel("nvidia-nvjitlink-cu12==12.9.86", "manylinux2010_x86_64")
    return unpacked(archive, "libnvJitLink.so.12") / "nvidia/nvjitlink/lib"


def new_tensorflow_wheel() -> Path:
    return wheel("tensorflow==2.20.0", "manylinux2014_x86_64")


def lightgbm_library() -> Path:
    prefix = conda("lightgbm", "--no-deps", "lightgbm=4.4.0=cuda_py3.11h2bba0a7_3")
    return prefix / "lib/python3.11/site-packages/lightgbm/lib/lib_lightgbm.so"


def onnxruntime_library() -> Path:
    name = "onnxruntime/capi/libonnxruntime_providers_cuda.so"
    return unpacked(wheel("onnxruntime-gpu==1.23.0", "manylinux_2_27_x86_64"), name) / name


def cupy_aarch64_wheel() -> Path:
    return wheel("cupy-cuda12x==13.3.0", "manylinux2014_aarch64")


def cupy_thrust_library() -> Path:
    name = "cupy/cuda/thrust.cpython-311-aarch64-linux-gnu.so"
    return unpacked(cupy_aarch64_wheel(), name) / name


def cupy_windows_library() -> Path:
    name = "cupy/random/_generator_api.cp311-win_amd64.pyd"
    return unpacked(wheel("cupy-cuda12x==13.3.0", "win_amd64"), name) / name


def torch_wheel() -> Path:
    return wheel("torch==2.5.1", "manylinux1_x86_64")


def old_torch_wheel() -> Path:
    return wheel("torch==1.5.1", "manylinux1_x86_64", "3.7")


def torch_library(archive: Path) -> Path:
    return unpacked(archive, "/libtorch_cuda.so") / "torch/lib/libtorch_cuda.so"


def libtorch_library() -> Path:
    prefix = conda("libtorch", "--no-deps", "libtorch=2.5.1=cuda118_hb34f2e8_303")
    return prefix / "lib/libtorch_cuda.so"


def nvidia_windows_wheels() -> list[Path]:
    """The cuDNN and cuBLAS that go with TensorFlow 2.7.0."""
    names = ["nvidia-cudnn-cu11==8.9.5.29", "nvidia-cublas-cu11==11.11.3.6"]
    return [wheel(name, "win_amd64") for name in names]


def old_nvidia_libraries() -> Path:
    """An environment with CUDA 10.1's libraries and cuDNN 7."""
    return conda("cuda10", "--no-deps", "cudatoolkit=10.1.243", "cudnn=7.6.5.32")


def nvidia_libraries() -> Path:
    """The directory of CUDA 12.9's mathematical libraries."""
    specs = ["libcublas=12.9", "libcufft=11.4", "libcurand=10.3.10", "libcusparse=12.5.10"]
    return conda("cuda12-libraries", "--no-deps", *specs) / "targets/x86_64-linux/lib"


def newest_cuda_for_windows() -> Path:
    """The directory of ptxas.exe and nvlink.exe 13.5."""
    archive = wheel("nvidia-cuda-nvcc==13.5.37", "win_amd64")
    return unpacked(archive, "bin/ptxas.exe", "bin/nvlink.exe") / "nvidia/cu13/bin"


def cuobjdump_for_windows() -> Path:
    archive = wheel("nvidia-cuda-cuobjdump==13.5.37", "win_amd64")
    return unpacked(archive, "bin/cuobjdump.exe") / "nvidia/cu13/bin/cuobjdump.exe"


def cuda12_for_windows() -> Path:
    """The directory of ptxas.exe 12.9."""
    archive = wheel("nvidia-cuda-nvcc-cu12==12.9.86", "win_amd64")
    return unpacked(archive, "bin/ptxas.exe") / "nvidia/cuda_nvcc/bin"


def nvjitlink_for_windows() -> Path:
    name = "nvidia/nvjitlink/bin/nvJitLink_120_0.dll"
    return unpacked(wheel("nvidia-nvjitlink-cu12==12.9.86", "win_amd64"), name) / name
