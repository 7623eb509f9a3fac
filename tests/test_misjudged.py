"""Real packages whose modules or needs are easy to misjudge."""

import sys
import zipfile

import pytest

from devkit import corpus, stacks
from devkit.downloads import conda, wheel
from support.environments import Doctor, Environment
from support.tools import run

pytestmark = [pytest.mark.full, pytest.mark.parametrize("fatpatch", ["build"], indirect=True)]


@pytest.fixture
def doctor(big):
    return Doctor(big)


def installed(big, *arguments, for_windows=False):
    env = Environment(big.directory / "env", None, for_windows, with_pip=False)
    with zipfile.ZipFile(wheel(*arguments)) as archive:
        archive.extractall(env.path / env.site)
    return env.path


def test_faiss_has_a_cublas_linked_into_it(big, doctor):
    env = installed(big, "faiss-gpu==1.7.2", "manylinux2014_x86_64", "3.10")
    finding = doctor.expect(env, "l4", faults=["jit"], notes=["some-modules-without-code"])
    assert finding["commands"] == [["fatpatch", "add-arch", "sm_89", str(env)]]
    doctor.expect(env, "t4", notes=["some-modules-without-code"])
    assert big["check"].json("t4", env).totals["grade"] == "native"
    assert big["check"].json("l4", env, status=1).totals["grade"] == "jit"


def test_warp_links_its_lto_ir_itself(big):
    report = big["check"].json("a100", wheel("warp-lang==1.7.1", "manylinux_2_28_x86_64"))
    assert "linked-by-program" in report.verdicts("reason")


def test_numba_with_an_nvvm_from_after_the_driver(doctor):
    env = conda("numba-cuda", "--no-deps", "numba-cuda", "cuda-nvvm-impl=12.8", "cuda-version=12.8")
    name, note = "nvvm-newer-than-driver", "generates-code"
    finding = doctor.expect(env, "a100", "--driver=CUDA 12.4", faults=[name], notes=[note])
    assert "NVVM 12.8" in finding["summary"] and finding["commands"][0][-1] == "cuda-version=12.4"
    doctor.expect(env, "a100", "--driver=570", notes=[note])


def test_taichi_generates_all_its_kernels(doctor):
    finding = doctor.expect(stacks.stack("taichi==1.7.3"), "a100", notes=["generates-code"])
    assert finding["commands"][0][:3] == ["fatpatch", "run", "--record"]


def test_pycolmap_was_built_with_a_faulty_ptxas(big, doctor):
    env = installed(big, "pycolmap-cuda12==3.13.0", "manylinux_2_34_x86_64")
    finding = doctor.findings(env, "rtx5090", status=1)["built-with-faulty-ptxas"]
    assert not finding["fault"] and "ptxas 12.9.86" in finding["text"]
    assert "built-with-faulty-ptxas" not in doctor.findings(env, "a100", status=1)


def test_sgl_kernel_lacks_three_libraries(big, doctor):
    env = installed(big, "sgl-kernel==0.3.21", "manylinux2014_aarch64")
    first = next(iter(doctor.findings(env, "dgx spark", status=1).values()))
    parts = {f"nvidia-{part}-cu12" for part in ("cuda-runtime", "cuda-nvrtc", "cublas")}
    assert first["name"] == "library-missing" and parts < set(first["commands"][0])


def test_a_windows_environment_with_no_pip(big, doctor, build, wine):
    python = corpus.tensorflow_windows_environment()
    path = big.directory / "env"
    wine.run(python / "python.exe", "-m", "venv", "--without-pip", path, WINEPATH=str(python))
    env = Environment(big.directory / "other", build, for_windows=True)
    library = env.library("solver.dll", build.fatbin(), needs=("cudart64_110.dll",))
    big.copy(library, path / "Lib/site-packages/solver/solver.dll")
    doctor.enter_wsl()
    variables = {
        "WINEPATH": f"{path}/Scripts;{python};{python}/Library/bin",
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(wheel("nvidia-cuda-runtime-cu11==11.8.89", "win_amd64").parent),
    }
    for command in doctor.findings(path, "v100", status=1)["library-missing"]["commands"]:
        wine.run("cmd", "/c", *command, **variables)
    assert list(path.rglob("cudart64_110.dll"))


def test_onnxruntime_keeps_only_its_newest_ptx(big):
    source = wheel("onnxruntime-gpu==1.20.2", "manylinux_2_28_x86_64")
    options = ("--keep=sm_70,sm_80,sm_90", "--drop-old-ptx", "-o", "pruned")
    report = big["prune"].json(source, *options)
    assert [file["pruning"]["lost_gpus"] for file in report.files] == ["sm_52, sm_60, sm_61"]
    run(sys.executable, "-m", "wheel", "unpack", report.input["output"], cwd=big.directory)
    assert not big["check"].json("sm_120", "pruned", status=1)["inputs"][-1]["totals"][0][
        "cannot_run"
    ]
    print(source.stat().st_size, (big.directory / report.input["output"]).stat().st_size)
