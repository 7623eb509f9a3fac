"""Public bug reports, rebuilt from the wheels that decide them. The causes are model-labelled."""

from dataclasses import dataclass

import pytest

from devkit import stacks
from support.environments import Doctor, Findings, nvidia_directories

pytestmark = [pytest.mark.full, pytest.mark.parametrize("fatpatch", ["build"], indirect=True)]

LIBRARIES = "library-missing,library-off-path"
CUDA_12 = "cudart.so.12 cublas.so.12 cublasLt.so.12 cufft.so.11 curand.so.10 cudnn.so.9"
CUDA_11_8 = "cudart.so.11.0 cublas.so.11 cublasLt.so.11 cufft.so.10 curand.so.10 cusolver.so.11"
CUDA_11_8 += " cusparse.so.11 cudnn.so.8"


@dataclass
class Case:
    """The finding must come first, and hold the words."""

    wheels: str
    gpu: str
    finding: str
    words: str = ""
    python: str = "3.10"
    driver: str = ""
    for_windows: bool = False
    # The machine's, as empty files. Without any, and unless they are the cause, they are ignored.
    libraries: str = ""
    is_certain: bool = True
    is_first: bool = True


CASES = {
    "microsoft/onnxruntime/issues/26221": Case(
        "onnxruntime-gpu==1.23.0", "rtx5090", "ptx-for-one-gpu", for_windows=True
    ),
    "InternLM/lmdeploy/issues/3806": Case("lmdeploy==0.9.2", "rtx5090", "no-kernel-image"),
    "triton-lang/triton/issues/3001": Case(
        "triton==2.2.0", "a100", "ptxas-newer-than-driver", driver="470.57.02"
    ),
    "OpenBMB/cpm_kernels/issues/13": Case("cpm-kernels==1.0.11", "rtx5070ti", "no-kernel-image"),
    "casper-hansen/AutoAWQ/issues/557": Case("autoawq-kernels==0.0.7", "v100", "no-kernel-image"),
    "marella/ctransformers/issues/162": Case(
        "ctransformers==0.2.27", "a100", "ptx-newer-than-driver", driver="525.125.06"
    ),
    "PaddlePaddle/PaddleDetection/issues/5206": Case(
        "paddlepaddle-gpu==2.2.2", "rtx3060", "no-kernel-image", python="3.7", driver="CUDA 11.4"
    ),
    "AutoGPTQ/AutoGPTQ/issues/398": Case(
        "auto-gptq==0.5.0", "t4", "library-missing", "libcudart.so.12", libraries=CUDA_11_8
    ),
    "mozilla/DeepSpeech/issues/3710": Case(
        "deepspeech-gpu==0.9.3",
        "quadro rtx 4000",
        "library-missing",
        "libcudart.so.10.1",
        python="3.9",
        libraries=CUDA_11_8,
    ),
    "google-deepmind/alphafold3/issues/387": Case(
        "jax==0.4.34 jaxlib==0.4.34 jax-cuda12-plugin==0.4.34 jax-cuda12-pjrt==0.4.34 "
        "nvidia-cuda-nvcc-cu12==12.6.77",
        "rtx5090",
        "ptxas-unfit",
    ),
    "DeepLabCut/DeepLabCut/issues/944": Case(
        "tensorflow-gpu==1.15.2", "rtx3090", "cudnn-unsupported", python="3.7", for_windows=True
    ),
    "tensorflow/tensorflow/issues/41892": Case(
        "tensorflow==2.3.0", "mx130", "no-kernel-image", python="3.7"
    ),
    "faiss-wheels/faiss-wheels/issues/151": Case(
        "faiss-gpu-cu12==1.13.2", "h100", "no-kernel-image"
    ),
    "catboost/catboost/issues/2238": Case(
        "catboost==1.1.1", "v100", "driver-too-old", driver="418.181.07"
    ),
    "cupy/cupy/issues/9121": Case(
        "cupy-cuda12x==13.4.1 nvidia-cuda-nvrtc-cu12==12.6.77", "rtx5080", "nvrtc-unfit"
    ),
    "dmlc/xgboost/issues/8493": Case("xgboost==1.6.2", "k80", "no-kernel-image"),
    "numba/numba/issues/8961": Case(
        "numba==0.57.0 nvidia-cuda-nvcc-cu12==12.1.105",
        "a100",
        "nvvm-newer-than-driver",
        driver="CUDA 12.0",
    ),
    "Xtra-Computing/thundersvm/issues/213": Case(
        "thundersvm==0.3.12", "t4", "library-missing", "libcusparse.so.9.0"
    ),
    "Qiskit/qiskit-aer/issues/1874": Case(
        "qiskit-aer-gpu==0.12.2 custatevec-cu12==1.4.0 cutensornet-cu12==2.2.0",
        "a100",
        "library-off-path",
        "libcustatevec.so.1",
        libraries="cudart.so.12 cublas.so.12 cusolver.so.11 cusparse.so.12 cutensor.so.1",
        is_certain=False,
    ),
    "nomic-ai/gpt4all/issues/3033": Case(
        "gpt4all==2.8.2", "rtx3060", "library-missing", "libcudart.so.11.0"
    ),
    "netease-youdao/QAnything/issues/328": Case(
        "onnxruntime-gpu==1.17.1",
        "2080ti",
        "library-missing",
        "libcublas.so.11",
        driver="550.54.14",
        libraries=CUDA_12,
    ),
    "m-bain/whisperX/issues/1158": Case(
        "ctranslate2==4.4.0", "t4", "library-missing", "libcudnn_ops_infer.so.8", libraries=CUDA_12
    ),
    "Zyphra/Zonos/issues/184": Case("triton==3.2.0", "rtx5070ti", "triton-unfit"),
    "juglab/cryoCARE_pip/issues/61": Case(
        "tensorflow==2.4.4",
        "quadro rtx 5000",
        "library-missing",
        "libcusolver.so.10",
        python="3.8",
        libraries=CUDA_11_8,
    ),
    "BBillot/SynthSeg/issues/58": Case(
        "tensorflow-gpu==2.2.0", "rtx3090", "jit", python="3.8", is_first=False
    ),
    "qqwweee/keras-yolo3/issues/332": Case(
        "tensorflow-gpu==1.12.0", "rtx2080", "cuda-unsupported", python="3.6"
    ),
    "pyscf/gpu4pyscf/issues/65": Case("gpu4pyscf-cuda12x==0.6.12", "gtx1080", "no-kernel-image"),
    "benfred/implicit/issues/728": Case(
        "implicit==0.7.2",
        "t4",
        "library-missing",
        "libcublas.so.11",
        driver="555.42.06",
        libraries=CUDA_12,
    ),
    "rapidsai/deployment/issues/709": Case(
        "cupy-cuda12x==13.6.0",
        "t4",
        "library-missing",
        "libnvrtc.so.12",
        libraries="cudart.so.13 nvrtc.so.13",
    ),
    "wasserth/TotalSegmentator/issues/10": Case(
        "torch==1.12.1", "rtx3070ti", "no-kernel-image", python="3.8"
    ),
}


def prepare(doctor, case):
    """Gives the environment and the options."""
    prefix = stacks.bare(case.wheels, case.python, case.for_windows)
    for name in case.libraries.split():
        doctor.system.write(f"usr/lib/lib{name}")
    doctor.variables["LD_LIBRARY_PATH"] = nvidia_directories(prefix)
    options = [f"--driver={case.driver}"] if case.driver else []
    if not case.finding.startswith("library-"):
        options.append(f"--ignore={LIBRARIES}")
    return prefix, options


@pytest.mark.parametrize("report", CASES)
def test_the_first_fault_is_the_cause(big, report):
    case, doctor = CASES[report], Doctor(big)
    prefix, options = prepare(doctor, case)
    found = Findings(doctor.program.json(f"--arch={case.gpu}", *options, "--fail-on=never", prefix))
    shown = [(name, f["fault"], f["summary"], f["evidence"][:2]) for name, f in found.items()]
    first = next((f for f in found.values() if case.is_first or f["name"] == case.finding), None)
    assert first, shown
    assert first["name"] == case.finding and case.words in first["text"], shown
    assert first["fault"] == case.is_certain, shown


HEALTHY = {
    "autoawq-kernels==0.0.7": "a100",
    "auto-gptq==0.5.0": "rtx3090",
    "catboost==1.1.1": "v100",
    "ctranslate2==4.4.0": "t4",
    "cupy-cuda12x==13.6.0": "a100",
    "faiss-gpu==1.7.2": "v100",
    "faiss-gpu-cu12==1.13.2": "a100",
    "gpu4pyscf-cuda12x==0.6.12": "rtx3090",
    "implicit==0.7.2": "v100",
    "lmdeploy==0.9.2": "a100",
    "onnxruntime-gpu==1.17.1": "t4",
    "qiskit-aer-gpu==0.12.2": "a100",
    "triton==3.2.0": "a100",
    "warp-lang==1.7.1": "rtx3090",
    "xgboost==1.6.2": "v100",
}


@pytest.mark.parametrize("wheel", HEALTHY)
def test_no_fault_on_a_gpu_that_its_makers_support(big, wheel):
    prefix, gpu = stacks.bare(wheel, "3.10"), f"--arch={HEALTHY[wheel]}"
    doctor = Doctor(big).program
    found = Findings(doctor.json(gpu, f"--ignore={LIBRARIES}", "--fail-on=never", prefix))
    assert [found[name]["text"] for name in found.faults] == []
    big["check"].run(gpu, prefix, "--fail-on=cannot-run")
