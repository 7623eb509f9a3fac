"""Public bug reports, each rebuilt from its packages. NVIDIA's wheels stand in for a toolkit."""

import subprocess

import pytest

from devkit.stacks import CUDA_12_8, OLD_TORCH, TORCH, stack
from support.environments import Doctor, nvidia_directories
from support.real import clone
from support.tools import run

pytestmark = pytest.mark.full


@pytest.fixture
def doctor(big):
    return Doctor(big)


def cause(doctor, prefix, gpu, *options):
    """The finding that comes first, and so is shown in full."""
    return next(iter(doctor.findings(prefix, gpu, *options, status=1).values()))


def use_toolkit(doctor, *wheels):
    doctor.variables["LD_LIBRARY_PATH"] = nvidia_directories(stack(alone=wheels))


def test_cupy_9475_cuda_13_on_a_gtx_1080(doctor):
    """https://github.com/cupy/cupy/issues/9475"""
    use_toolkit(doctor, "nvidia-cuda-nvrtc==13.0.88")
    found = doctor.findings(stack("cupy-cuda13x==13.6.0"), "gtx1080", "--driver=580", status=1)
    assert found.faults == {"no-kernel-image", "nvrtc-unfit"}
    assert all("CUDA 8.0 to 12.9" in found[name]["remedy"] for name in found.faults)


def test_jax_24180_an_older_cudnn(doctor):
    """https://github.com/jax-ml/jax/issues/24180"""
    use_toolkit(doctor, "nvidia-cudnn-cu12==9.0.0.312")
    finding = cause(doctor, stack("jax[cuda12-local]==0.4.34"), "a100")
    assert finding["name"] == "cudnn-mismatch" and "Install cuDNN 9.1" in finding["remedy"]


def test_immich_23110_a_cudnn_that_has_dropped_pascal(doctor):
    """https://github.com/immich-app/immich/pull/23110"""
    use_toolkit(doctor, *(w for w in CUDA_12_8 if "cudnn" not in w), "nvidia-cudnn-cu12==9.14.0.64")
    finding = cause(doctor, stack(alone=("onnxruntime-gpu==1.19.2",)), "gtx1080")
    assert (finding["name"], finding["remedy"]) == ("cudnn-too-new", "Install cuDNN 9.0 to 9.10.")


def test_hallo_203_onnxruntime_for_another_cuda(doctor):
    """https://github.com/fudan-generative-vision/hallo/issues/203"""
    finding = cause(doctor, stack(*TORCH, alone=("onnxruntime-gpu==1.18.0",)), "a100")
    assert finding["name"] == "library-missing" and "libcublasLt.so.11" in finding["text"]
    assert "build of onnxruntime for CUDA 12" in finding["remedy"]


def test_triton_server_8632_ptxas_blackwell_on_thor(doctor):
    """https://github.com/triton-inference-server/server/issues/8632"""
    finding = cause(doctor, stack("triton==3.6.0"), "thor")
    assert "TRITON_PTXAS_BLACKWELL_PATH to a ptxas from CUDA 13.5" in finding["remedy"]


def test_xformers_1251_flash_attention_3_on_an_rtx_5090(doctor):
    """https://github.com/facebookresearch/xformers/issues/1251"""
    finding = cause(doctor, stack(*TORCH, alone=("xformers==0.0.30",)), "rtx5090")
    assert finding["name"] == "no-kernel-image" and "flashattention3" in finding["evidence"][0]


def test_whisper_webui_653_a_pytorch_that_has_dropped_pascal(doctor):
    """https://github.com/jhj0517/Whisper-WebUI/issues/653"""
    finding = cause(doctor, stack(*TORCH), "gtx1080")
    assert finding["name"] == "no-kernel-image" and "of PyTorch 2.6 to 2.14" in finding["remedy"]
    assert finding["commands"][0][-1] == "torch>=2.7,<2.8"


def test_berkeley_humanoid_49_an_old_pytorch_in_a_uv_project(big, doctor):
    """https://github.com/HybridRobotics/berkeley-humanoid-lite/issues/49"""
    prefix = clone(big, stack(*OLD_TORCH)).rename(big.directory / ".venv")
    (big.directory / "uv.lock").touch()
    finding = cause(doctor, prefix, "rtx5090", "--driver=590")
    assert finding["name"] == "no-kernel-image"
    assert finding["commands"] == [["uv", "add", "--project", str(big.directory), "torch>=2.8"]]


def test_pytorch_111469_an_older_nvjitlink_on_the_search_path(doctor):
    """https://github.com/pytorch/pytorch/issues/111469"""
    prefix = stack(*OLD_TORCH)
    start = (prefix / "bin/python", "-c", "import torch")
    use_toolkit(doctor, "nvidia-nvjitlink-cu12==12.3.101")
    failed = subprocess.run(start, env=doctor.variables, capture_output=True, check=False)
    assert b"undefined symbol: __nvJitLink" in failed.stderr
    finding = cause(doctor, prefix, "a100")
    assert finding["name"] == "nvjitlink-too-old"
    doctor.variables["LD_LIBRARY_PATH"] = finding["commands"][0][1].partition("=")[2]
    run(*start, env=doctor.variables)
    assert not doctor.findings(prefix, "a100", status=0).faults


def test_ctranslate2_1826_the_parts_of_cudnn_are_off_the_search_path(doctor):
    """https://github.com/OpenNMT/CTranslate2/issues/1826"""
    prefix = stack(*OLD_TORCH, alone=("ctranslate2==4.5.0",))
    finding = cause(doctor, prefix, "a100")
    assert finding["name"] == "library-off-path" and "libcudnn_cnn.so.9" in finding["text"]
    doctor.variables["LD_LIBRARY_PATH"] = finding["commands"][0][1].partition("=")[2]
    assert doctor.variables["LD_LIBRARY_PATH"].endswith("nvidia/cudnn/lib")
    assert not doctor.findings(prefix, "a100", status=0).faults
