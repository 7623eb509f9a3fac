"""The doctor on environments of real packages: healthy ones, and one for each kind of fault."""

import re
import shutil
import subprocess

import pytest

from devkit import stacks
from devkit.stacks import CUDA_12_8, SITE, TORCH, stack
from support.environments import Doctor, nvidia_directories
from support.real import clone
from support.tools import run

pytestmark = pytest.mark.full

CUPY = "cupy-cuda12x==13.3.0"
CTRANSLATE2 = "ctranslate2==4.4.0"
# In CUDA 12.8, cuFFT has only PTX for an RTX 5090, and cuSPARSELt for a V100.
NVIDIAS_JIT = "jit-in-nvidia-libraries"


@pytest.fixture
def doctor(big):
    return Doctor(big)


def install(finding):
    """Runs the finding's first command, which is for uv."""
    tool, *arguments = finding["commands"][0]
    assert tool == "uv"
    stacks.uv(*arguments)


@pytest.mark.parametrize(
    ("requirements", "gpus"),
    [
        pytest.param(TORCH, ("v100", "rtx4090", "rtx5090"), id="torch"),
        pytest.param(("jax[cuda12]==0.7.2", *CUDA_12_8), ("a100", "rtx5090"), id="jax"),
        pytest.param(("tensorflow[and-cuda]==2.20.0", *CUDA_12_8), ("a100", "rtx4090"), id="tf"),
        pytest.param(("cupy-cuda12x==13.6.0", *CUDA_12_8), ("t4", "rtx5090"), id="cupy"),
        pytest.param(("cuml-cu12==26.10.0",), ("a100", "h100"), id="rapids"),
    ],
)
def test_a_healthy_environment_has_no_fault_of_its_own(doctor, requirements, gpus):
    prefix = stack(*requirements)
    if requirements[0].startswith("cupy"):
        doctor.variables["LD_LIBRARY_PATH"] = nvidia_directories(prefix)
    waiting = {"v100", "rtx5090"} & set(gpus)
    served = ",".join(gpu for gpu in gpus if gpu not in waiting)
    shown = doctor.program.run(f"--arch={served}", "--driver=575", "-v", prefix).stdout
    assert shown.startswith(f"{prefix}: no fault found") and "no-gpu-code" not in shown
    for gpu in waiting:
        found = doctor.findings(prefix, gpu, "--driver=575", status=1)
        assert found.faults == {NVIDIAS_JIT} and "no-gpu-code" not in found


def test_cupy_with_an_nvrtc_from_before_the_gpu(big, doctor):
    prefix = clone(big, stack(CUPY, "nvidia-cuda-nvrtc-cu12==12.4.127"))
    doctor.variables["LD_LIBRARY_PATH"] = nvidia_directories(prefix)
    doctor.expect(prefix, "rtx4090")
    found = doctor.findings(prefix, "rtx5090", "--driver=570", status=1)
    assert [(name, each["effect"]) for name, each in found.items()] == [
        ("nvrtc-unfit", "fails"),
        ("jit", "slows"),
    ]
    assert found["jit"]["commands"][0][-2:] == ["--driver", "570"]

    assert subprocess.run([prefix / "bin/python", "-m", "pip"], check=False).returncode == 1
    install(found["nvrtc-unfit"])
    assert doctor.findings(prefix, "rtx5090", status=1).faults == {"jit"}


def test_openmm_with_an_nvrtc_from_after_the_driver(big, doctor):
    prefix = clone(big, stack("openmm-cuda-12==8.6.1", *CUDA_12_8[1:4], CUDA_12_8[5]))
    doctor.expect(prefix, "a100", "--driver=570")
    faults = ["nvrtc-newer-than-driver"]
    finding = doctor.expect(prefix, "a100", "--driver=550", faults=faults)
    assert all(words in finding["summary"] for words in ("NVRTC 12.8", "driver 550", "CUDA 12.4"))
    install(finding)
    doctor.expect(prefix, "a100", "--driver=550")


def test_ctranslate2_opens_cudnn_by_name(doctor):
    alone = doctor.expect(stack(alone=(CTRANSLATE2,)), "a100", faults=["library-missing"])
    assert "CTranslate2 4.4.0 needs libcudnn_ops_infer.so.8" in alone["evidence"]
    assert alone["commands"][0][-2:] == ["nvidia-cublas-cu12", "nvidia-cudnn-cu12==8.*"]

    found = doctor.findings(stack(*TORCH, alone=(CTRANSLATE2,)), "a100", status=1)
    assert (
        found.faults == {"library-missing"} and "libcublas" not in found["library-missing"]["text"]
    )
    assert "build of CTranslate2 for cuDNN 9" in found["library-missing"]["remedy"]


def test_a_vendored_library_is_found_as_the_loader_finds_it(doctor):
    prefix = stack(alone=(CTRANSLATE2,))
    (vendored,) = (prefix / SITE).glob("ctranslate2.libs/libcudnn-*")
    assert vendored.name in run("ldd", *(prefix / SITE).glob("ctranslate2/_ext*.so"))
    assert vendored.name not in doctor.expect(prefix, "a100", faults=["library-missing"])["text"]


def test_bitsandbytes_loads_one_library_of_its_set(doctor):
    found = doctor.findings(stack(*TORCH, alone=("bitsandbytes==0.45.0",)), "rtx5090", status=1)
    assert found.faults == {"no-library-for-cuda", NVIDIAS_JIT}
    assert "no library for CUDA 12.8" in found["no-library-for-cuda"]["summary"]

    prefix = stack(*TORCH, alone=("bitsandbytes==0.51.0",))
    found = doctor.findings(prefix, "rtx5090", status=1)
    assert found.faults == {NVIDIAS_JIT}
    assert set(re.findall(r"libbitsandbytes_\w+", str(found))) == {"libbitsandbytes_cuda128"}
    doctor.variables["BNB_CUDA_VERSION"] = "118"
    assert "library-missing" in doctor.findings(prefix, "a100", status=1).faults


def test_vllm_has_modules_for_other_gpus(big, doctor):
    prefix = clone(big, stack(*TORCH, alone=("vllm==0.10.2",)))
    assert doctor.findings(prefix, "rtx5090", status=1).faults == {"jit", NVIDIAS_JIT}
    assert "vllm/_C.abi3.so" in doctor.findings(prefix, "p100", status=1)["no-kernel-image"]["text"]
    big.run("sm_80", prefix / SITE / "vllm/_C.abi3.so", status=1)
    assert (
        "_flashmla_C"
        in doctor.findings(prefix, "a100", status=0)["some-modules-without-code"]["text"]
    )


def test_a_driver_that_has_dropped_the_gpu(doctor):
    prefix = stack(*TORCH)
    assert doctor.findings(prefix, "v100", "--driver=580", status=1).faults == {NVIDIAS_JIT}
    found = doctor.findings(prefix, "v100", "--driver=590", status=1)
    assert found.faults == {"driver-too-new", NVIDIAS_JIT}


def test_onnxruntime_for_windows_is_signed_and_tied_to_one_gpu(big, doctor):
    prefix = stack(alone=("onnxruntime-gpu==1.23.0",), for_windows=True)
    finding = doctor.findings(prefix, "rtx5090", status=1)["ptx-for-one-gpu"]
    (command,) = finding["commands"]
    assert command[-2:] == ["--allow-retarget", "--drop-signature"]
    assert "signature" in finding["remedy"]
    for verb, options in (("check", ()), ("add-arch", ("--dry-run",))):
        program = big[verb]
        program.ptxas = big.ptxas if options else []
        report = program.json("sm_120", prefix, *options, status=1).input
        assert report["next_steps"][0]["arguments"] == command
        assert "PTX tied to another GPU" in report["notes"][0]
    assert big.json(*command[2:], "--dry-run").totals["left"] == 0


@pytest.mark.parametrize(
    ("version", "gpu", "variable"),
    [
        ("3.3.1", "sm_121", "TRITON_PTXAS-BLACKWELL_PATH"),
        ("3.4.0", "sm_121", "TRITON_PTXAS_PATH"),
        ("3.6.0", "sm_110", "TRITON_PTXAS_BLACKWELL_PATH"),
    ],
)
def test_triton_itself_reads_the_variable_that_is_named(big, doctor, version, gpu, variable):
    prefix = clone(big, stack(f"triton=={version}"))
    finding = doctor.findings(prefix, gpu, status=1)["triton-unfit"]
    install(finding)
    name, _, path = finding["commands"][1][1].partition("=")
    assert name == variable and shutil.which(path)
    ask = (
        "import inspect; from triton.backends.nvidia.compiler import get_ptxas as get\n"
        f"print(get(*[{gpu[3:]}][:len(inspect.signature(get).parameters)]))"
    )
    assert path in run(prefix / "bin/python", "-c", ask, env={name: path})
    doctor.variables[name] = path
    assert "triton-unfit" not in doctor.findings(prefix, gpu, status=0)
