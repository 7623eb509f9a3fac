"""What packages load and compile as they run, each case on a small environment."""

import json
import re
import subprocess

import pytest

from support import pe
from support.environments import Doctor, Environment, compiler, modern, ptx, sass


@pytest.fixture
def doctor(fatpatch):
    return Doctor(fatpatch)


@pytest.fixture
def env(fatpatch, build):
    return Environment(fatpatch.directory / "env", build)


def use_nvrtc(doctor, env, release):
    name = f"{env.site}/nvidia/cuda_nvrtc/lib/libnvrtc.so.{release[:2]}"
    doctor.variables["LD_LIBRARY_PATH"] = str(env.write(name, compiler(release)).parent)


def test_cupy_needs_an_nvrtc_that_knows_the_generation(doctor, env, build):
    env.package("cupy_cuda12x", "13.4.1")
    env.library(f"{env.site}/cupy/cuda/cub.so", modern(build))
    missing = doctor.expect(env.path, "a100", faults=["library-missing"])
    assert missing["commands"][0][-1] == "nvidia-cuda-nvrtc-cu12"
    use_nvrtc(doctor, env, "12.4")
    finding = doctor.expect(env.path, "sm_120", faults=["nvrtc-unfit"])
    assert finding["commands"][0][-1] == "nvidia-cuda-nvrtc-cu12>=12.8,<13.0"
    use_nvrtc(doctor, env, "12.8")
    doctor.expect(env.path, "sm_121", notes=["nvrtc-unfit"])
    doctor.expect(env.path, "a100", "--driver=535")
    doctor.variables["CUPY_COMPILE_WITH_PTX"] = "1"
    doctor.expect(env.path, "a100", "--driver=535", faults=["nvrtc-newer-than-driver"])


@pytest.mark.parametrize(
    ("functions", "on_new_gpu", "on_old_driver"),
    [
        (("nvrtcGetPTX",), True, True),
        (("nvrtcGetPTX", "nvrtcGetSupportedArchs"), False, True),
        (("nvrtcGetPTX", "nvrtcGetCUBIN"), True, False),
    ],
)
def test_a_library_shows_what_it_asks_of_nvrtc(doctor, env, functions, on_new_gpu, on_old_driver):
    texts = ("nvrtcCompileProgram", *functions)
    env.library("lib/libsolver.so", None, needs=("libnvrtc.so.12",), texts=texts)
    use_nvrtc(doctor, env, "12.6")
    assert "nvrtc-unfit" in doctor.findings(env.path, "rtx5090", status=int(on_new_gpu))
    doctor.expect(env.path, "a100", "--driver=555")
    faults = ["nvrtc-newer-than-driver"] * on_old_driver
    finding = doctor.expect(env.path, "a100", "--driver=550", faults=faults)
    assert not finding or "the NVRTC of CUDA 12.0 to 12.4" in finding["remedy"]


def test_an_nvrtc_that_has_dropped_the_gpu(doctor, env):
    env.library("lib/libsolver.so", None, needs=("libnvrtc.so.13",), texts=("nvrtcCompileProgram",))
    use_nvrtc(doctor, env, "13.0")
    finding = doctor.expect(env.path, "gtx1080", faults=["nvrtc-unfit"])
    assert "CUDA 8.0 to 12.9" in finding["remedy"] and not finding["commands"]


@pytest.mark.parametrize(
    ("texts", "has_gpu_code", "kind"),
    [
        (("libcublas.so.12",), True, "faults"),
        (("libcublas.so.12",), False, "notes"),
        (("libcufft.so.11",), True, "notes"),
        (("libcublas.so.11", "libcublas.so.12", "libnccl.so.2", "no libcudnn.so.9"), True, None),
    ],
)
def test_libraries_that_are_opened_by_name(doctor, env, build, texts, has_gpu_code, kind):
    env.library("lib/libother.so", modern(build))
    env.library(f"{env.site}/solver/_C.so", has_gpu_code and modern(build), texts=texts)
    doctor.expect(env.path, "a100", **({kind: ["library-missing"]} if kind else {}))


def test_a_package_may_get_its_library_from_elsewhere(doctor, env, build):
    env.library(f"{env.site}/solver/_C.so", modern(build), needs=("libcudart.so.13",))
    doctor.expect(env.path, "a100", faults=["library-missing"])
    env.write("pyvenv.cfg", "include-system-site-packages = true\n")
    found = doctor.findings(env.path, "a100", status=1)
    assert "library-missing" in found and not found.faults, "only its base was not examined"
    env.write("pyvenv.cfg")
    env.torch(modern(build), needs=("libcudart.so.12",))
    env.write(f"{env.site}/nvidia/cuda_runtime/lib/libcudart.so.12")
    finding = doctor.expect(env.path, "a100", faults=["library-missing"])
    assert "build of solver for CUDA 12" in finding["remedy"] and not finding["commands"]
    env.library(f"{env.site}/solver/_C12.so", modern(build), needs=("libcudart.so.12",))
    doctor.expect(env.path, "a100", notes=["library-missing"])


def test_a_vendored_cudnn_needs_its_parts(doctor, env, build):
    front = "libcudnn-1234abcd.so.9.1.0"
    rpath = ("-Wl,--disable-new-dtags,-rpath,$ORIGIN",)
    libs = f"{env.site}/ctranslate2.libs"
    env.library(f"{libs}/{front}", None, texts=("libcudnn_ops.so", "libcudnn_adv.so"))
    env.library(f"{libs}/libctranslate2.so", modern(build), needs=(front,), options=rpath)
    finding = doctor.expect(env.path, "v100", faults=["library-missing"])
    assert finding["evidence"] == ["CTranslate2 needs libcudnn_ops.so.9"]
    part = env.write(f"{env.site}/nvidia/cudnn/lib/libcudnn_ops.so.9")
    doctor.expect(env.path, "v100", faults=["library-off-path"])
    doctor.variables["LD_LIBRARY_PATH"] = str(part.parent)
    doctor.expect(env.path, "v100")

    env.package("nvidia_cudnn_cu12", "9.11.0.98")
    header = "#define CUDNN_MAJOR 9\n#define CUDNN_MINOR 11\n"
    env.write(f"{env.site}/nvidia/cudnn/include/cudnn_version.h", header)
    finding = doctor.expect(env.path, "v100", faults=["cudnn-too-new"])
    assert finding["commands"][0][-1] == "nvidia-cudnn-cu12>=9.0,<9.11"
    doctor.expect(env.path, "a100")


@pytest.mark.parametrize("tags", ["disable", "enable"], ids=["rpath", "runpath"])
@pytest.mark.parametrize("imports_both", [False, True])
def test_the_search_path_is_inherited_as_the_loader_has_it(doctor, env, build, tags, imports_both):
    vendored = "libcublas-1234abcd.so.12"
    env.library(f"lib/vendored/{vendored}", None)
    env.library("lib/vendored/libsolver.so", modern(build), needs=(vendored,))
    needs = ("libsolver.so", *[vendored] * imports_both)
    option = f"-Wl,--{tags}-new-dtags,-rpath,$ORIGIN/vendored"
    top = env.library("lib/extension.so", None, needs=needs, options=(option,))
    listed = subprocess.run(["ldd", top], capture_output=True, text=True, check=False).stdout
    assert vendored in listed
    doctor.expect(env.path, "a100", faults=["library-off-path"] * ("not found" in listed))


def test_only_the_library_for_torchs_cuda_counts(doctor, env, build):
    env.torch(modern(build), cuda="12.8")
    env.package("bitsandbytes", "0.42.0")
    source = env.write(f"{env.site}/bitsandbytes/cextension.py", "import torch\n")
    stem = f"{env.site}/bitsandbytes/libbitsandbytes_cuda"
    env.library(f"{stem}118.so", sass(build, 60, 90), needs=("libcudart.so.11.0",))
    env.library(f"{stem}124.so", modern(build))
    env.library(f"{stem}124_nocublaslt.so", ptx(build))
    finding = doctor.expect(env.path, "rtx5090", faults=["no-library-for-cuda"])
    assert "CUDA 11.8, 12.4" in finding["text"]
    assert finding["commands"][0][-1] == "bitsandbytes>0.42.0"

    source.write_text("def _find_cuda_libs(): ...\n")
    doctor.expect(env.path, "rtx5090")
    doctor.expect(env.path, "v100", "--driver=570", faults=["jit"])
    doctor.variables["BNB_CUDA_VERSION"] = "126"
    finding = doctor.expect(env.path, "rtx5090", faults=["no-library-for-cuda"])
    assert finding["commands"] == [["unset", "BNB_CUDA_VERSION"]]

    del doctor.variables["BNB_CUDA_VERSION"]
    (env.path / env.site / "torch/lib/libtorch_cuda.so").unlink()
    env.torch(None, cuda=None)
    doctor.expect(env.path, "rtx5090", faults=["cpu-only-build"])


def test_a_package_that_chooses_its_kernels_by_gpu(doctor, env, build):
    hopper = sass(build, "90a")
    env.library(f"{env.site}/vllm/_flashmla_C.abi3.so", hopper)
    env.library(f"{env.site}/vllm/_C.abi3.so", modern(build))
    doctor.expect(env.path, "a100", notes=["some-modules-without-code"])
    doctor.expect(env.path, "sm_100", faults=["no-kernel-image"])
    (env.path / env.site / "vllm").rename(env.path / env.site / "other")
    doctor.expect(env.path, "a100", faults=["no-kernel-image"])


def test_a_module_for_one_gpu_is_no_fault_before_or_after_a_patch(fatpatch, doctor, env, build):
    env.write("kernels.fatbin", build.modules(2).read_bytes() + sass(build, "90a").read_bytes())
    doctor.expect(env.path, "a100", faults=["jit"], notes=["some-modules-without-code"])
    fatpatch.run("a100", env.path, status=1)
    doctor.expect(env.path, "a100", notes=["some-modules-without-code"])


def test_code_for_a_linker_is_no_work_for_the_driver(doctor, env, build):
    text = "// No kernel.\n.version 7.0\n.target sm_80\n.visible .func helper() { ret; }\n"
    env.write("shim.fatbin", build.pack(text, "80", "--cmdline=--compile-only").read_bytes())
    doctor.expect(env.path, "a100", "--driver=575")


@pytest.mark.parametrize(("gpu", "last", "after"), [("v100", 582, 590), ("k40", 475, 495)])
def test_a_driver_that_has_dropped_the_gpu(doctor, env, gpu, last, after):
    doctor.expect(env.path, gpu, f"--driver={last}", notes=["no-gpu-code"])
    found = doctor.findings(env.path, gpu, f"--driver={after}", status=1)
    assert f"the {last // 10}0 series" in found["driver-too-new"]["remedy"]


def test_no_driver_is_advised_that_lacks_the_gpu(doctor, env, build):
    env.torch(modern(build), cuda="12.8")
    finding = doctor.expect(env.path, "v100", "--driver=470", faults=["driver-too-old"])
    assert "525 or later, up to 580" in finding["remedy"]
    found = doctor.findings(env.path, "k40", "--driver=470", status=1)
    assert found["driver-too-old"]["remedy"].startswith("No driver after 470")


def test_a_printed_command_keeps_the_options(doctor, env, build):
    env.library("lib/libsolver.so", ptx(build))
    finding = doctor.expect(env.path, "a100", "--driver=535", "--exclude=*.a", faults=["jit"])
    assert finding["commands"][0][-4:] == ["--exclude", "*.a", "--driver", "535"]


def test_one_command_clears_a_signature_and_a_tie(fatpatch, doctor, build):
    env = Environment(fatpatch.directory / "env", build, for_windows=True)
    path = env.library("solver.dll", ptx(build, "90a", "90a", "8.0"))
    path.write_bytes(pe.rebuilt(build, path, pe.sign).read_bytes())
    (command,) = doctor.expect(
        path, "sm_120", faults=["ptx-for-one-gpu"], notes=["not-an-environment"]
    )["commands"]
    assert (
        fatpatch["check"].json("sm_120", path, status=1).input["next_steps"][0]["arguments"]
        == command
    )
    shown = fatpatch.run("sm_120", path, "-o", "out.dll", status=1)
    assert "PTX tied to another GPU" in shown.stdout
    assert fatpatch.printed_commands(shown)[0].endswith(
        "--output out.dll " + " ".join(command[-2:])
    )
    fatpatch.run(*command[2:])
    doctor.expect(env.path, "sm_120")


def test_an_nvjitlink_on_the_search_path_is_too_old(doctor, env, build):
    own = f"{env.site}/nvidia/nvjitlink/lib/libnvJitLink.so.12"
    symbols = ("__nvJitLinkCreate_12_1", "__nvJitLinkCreate_12_4")
    runpath = ("-Wl,--enable-new-dtags,-rpath,$ORIGIN/../../nvjitlink/lib",)
    env.library(own, None, texts=symbols)
    env.torch(modern(build), needs=("libcusparse.so.12",))
    cusparse = f"{env.site}/nvidia/cusparse/lib/libcusparse.so.12"
    path = env.library(cusparse, None, ("libnvJitLink.so.12",), runpath, symbols[1:])
    doctor.variables["LD_LIBRARY_PATH"] = str(path.parent)
    doctor.expect(env.path, "a100")
    older = env.library("toolkit/libnvJitLink.so.12", None, texts=symbols[:1])
    doctor.variables["LD_LIBRARY_PATH"] += f":{older.parent}"
    finding = doctor.expect(env.path, "a100", faults=["nvjitlink-too-old"])
    assert finding["commands"][0][1].startswith(f"LD_LIBRARY_PATH={(env.path / own).parent}:")
    env.write(f"{env.site}/torch/__init__.py", '_preload_cuda_deps("nvjitlink", name)\n')
    doctor.expect(env.path, "a100")


def test_jax_refuses_an_older_cudnn_and_may_lack_cuda(doctor, env, build):
    env.package("jaxlib", "0.4.34")
    env.write(f"{env.site}/jaxlib/version.py", "_version = '0.4.34'\n")
    doctor.expect(env.path, "a100", faults=["cpu-only-build"])
    env.package("jax_cuda12_plugin", "0.4.34", "nvidia-cudnn-cu12<10.0,>=9.1")
    env.library(f"{env.site}/jax_plugins/xla_cuda_plugin.so", modern(build))
    doctor.variables["LD_LIBRARY_PATH"] = str(env.path / "lib")
    env.cudnn("9.0.0")
    doctor.expect(env.path, "a100", faults=["cudnn-mismatch"])
    env.cudnn("9.1.1")
    doctor.expect(env.path, "a100")


@pytest.mark.parametrize(
    ("choice", "knobs", "gpu", "variable"),
    [
        ("second if arch >= 100 else first", "", "sm_121", "TRITON_PTXAS-BLACKWELL_PATH"),
        ("second if arch >= 100 else first", "replace('-', '_')", "h100", "TRITON_PTXAS_PATH"),
        (
            "first if arch < 90 else second",
            "replace('-', '_')",
            "h100",
            "TRITON_PTXAS_BLACKWELL_PATH",
        ),
    ],
)
def test_triton_has_a_variable_for_each_ptxas(doctor, env, build, choice, knobs, gpu, variable):
    env.torch(modern(build))
    backend = f"{env.site}/triton/backends/nvidia"
    env.write(f"{backend}/compiler.py", f"def get_ptxas(arch):\n    return {choice}\n")
    env.write(f"{env.site}/triton/knobs.py", knobs)
    for name in ("ptxas", "ptxas-blackwell"):
        env.write(f"{backend}/bin/{name}", compiler("11.4"))
    fit = doctor.system.write("usr/local/cuda-12.9/bin/ptxas", compiler("12.9"))
    finding = doctor.expect(env.path, gpu, faults=["triton-unfit"])
    assert [command[1] for command in finding["commands"]] == [f"{variable}={fit}"]
    doctor.variables[variable] = str(fit)
    doctor.expect(env.path, gpu)


@pytest.mark.parametrize(
    ("name", "files", "start"),
    [
        ("env", {"pyvenv.cfg": "home = /usr\nuv = 0.9.0\n"}, "uv pip install --python"),
        (
            ".venv",
            {"pyvenv.cfg": "home = /usr\nuv = 0.9.0\n", "../uv.lock": ""},
            "uv add --project",
        ),
        (
            "env",
            {"conda-meta/history": "# cmd: /opt/micromamba create -n a\n"},
            "micromamba install",
        ),
        (
            "env",
            {"conda-meta/history": "# cmd: /opt/mambaforge/bin/conda create\n"},
            "conda install",
        ),
        (
            "env",
            {"conda-meta/history": "# cmd: /opt/conda/bin/mamba create -n a\n"},
            "mamba install",
        ),
        ("env", {}, "pip --python"),
        (".pixi/envs/default", {"conda-meta/pixi": "{}"}, "pixi add --manifest-path"),
    ],
)
def test_commands_are_for_the_tool_that_made_the_environment(doctor, build, name, files, start):
    env = Environment(doctor.program.directory / name, build, with_pip=False)
    for path, content in files.items():
        env.write(path, content)
    env.library("lib/libsolver.so", modern(build), needs=("libcublas.so.12",))
    finding = doctor.expect(env.path, "a100", faults=["library-missing"])
    assert " ".join(finding["commands"][0]).startswith(start)


def test_the_default_output_leads_with_a_failure_and_fits_a_screen(doctor, env, build):
    env.whole_tensorflow(ptx(build), "2.7.0", "11.2", "8.1.0")
    env.write("bin/ptxas", compiler("11.2"))
    for number in range(9):
        env.library(f"lib/libsolver{number}.so", sass(build, 60, 90), needs=("libcufft.so.11",))
    options = ("--arch=sm_100,sm_120", "env")
    findings = json.loads(doctor.program.run("--json", *options, status=1).stdout)["inputs"][0][
        "findings"
    ]
    effects = [finding["effect"] for finding in findings if finding["fault"]]
    assert effects == sorted(effects) and set(effects) == {"fails", "may-fail", "slows"}

    lines = doctor.program.run(*options, status=1).stdout.splitlines()
    assert len(lines) <= 25 and lines[1].startswith("  will fail (library-missing): ")
    assert [f["name"] for f in findings if f["name"] not in "\n".join(lines)] == []
    assert lines[-1] == "  fatpatch fix env --arch sm_100,sm_120"
    verbose = doctor.program.run("-v", *options, status=1).stdout
    assert re.findall(r"^  [a-z ]+ \(([a-z-]+)", verbose, re.M) == [f["name"] for f in findings]


def test_a_packages_own_cubin_from_a_faulty_ptxas_is_a_note(doctor, env, build):
    env.library("lib/libsolver.so", build.fatbin("-gencode=arch=compute_120,code=sm_120"))
    finding = doctor.expect(env.path, "rtx5090", notes=["built-with-faulty-ptxas"])
    assert "libsolver.so: ptxas 12.9.86" in finding["text"]
