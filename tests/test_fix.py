"""`fatpatch fix`: the plan, the question, each measure, and the way back."""

import os
import pty
import shutil
import subprocess
import sys

import pytest

from devkit import corpus, synthetic
from support import machine, usage, wheels
from support.environments import Doctor, Environment, Findings, compiler, modern, ptx, slow_ptx
from support.tools import TESTDATA, read_until_closed, run, snapshot

RTX_5090 = "--arch=rtx5090"


@pytest.fixture
def doctor(fatpatch):
    return Doctor(fatpatch)


@pytest.fixture
def fix(fatpatch, doctor):
    """It sees what the doctor sees."""
    program = fatpatch["fix"]
    program.variables = doctor.variables
    doctor.variables["FATPATCH_CACHE_DIR"] = str(fatpatch.cache)
    return program


@pytest.fixture
def env(fatpatch, build):
    return Environment(fatpatch.directory / "env", build, conda=True)


@pytest.fixture
def slow(env, build):
    """With one module of its own and one of NVIDIA's that need JIT."""
    env.whole_tensorflow(ptx(build))
    env.library("lib/libcublas.so.12", slow_ptx(build, "60"))
    return env


def kinds(report):
    return [measure["kind"] for measure in report["fix"]["measures"]]


def cured(report):
    return {finding["name"] for finding in report["fix"]["cured"]}


def whole(path):
    """Empty directories count too."""
    return snapshot(path), sorted(path.rglob("*"))


def assert_restores(fatpatch, env, before):
    fatpatch["restore"].run(env.path)
    assert whole(env.path) == before


def activated(env, name):
    """The value that a program gets there."""
    script = f'. "$CONDA_PREFIX/etc/conda/activate.d/fatpatch.sh"; printf %s "${name}"'
    return run("/bin/sh", "-c", script, env={"CONDA_PREFIX": str(env.path), "PATH": "/none"})


@pytest.mark.parametrize("options", [(), ("--yes", "--dry-run"), ("--include-nvidia",)])
def test_without_a_terminal_or_yes_it_shows_the_plan(fix, slow, options):
    before = whole(slow.path)
    said = fix.run("env", RTX_5090, *options, status=1, stdin=subprocess.DEVNULL).stdout
    assert said.startswith("env: fix can cure ") and whole(slow.path) == before
    for words in (
        "compile the PTX for sm_120",
        "on this machine",
        "of disk",
        "Nothing was changed",
    ):
        assert words in said


def test_yes_does_not_answer_for_nvidias_libraries(fatpatch, fix, doctor, slow):
    before = whole(slow.path)
    report = fix.json("env", RTX_5090, "--yes", status=1)
    assert (kinds(report), cured(report)) == (["compile"], {"jit"})
    assert Findings(report).faults == {"jit-in-nvidia-libraries"}
    assert report["fix"]["nvidia_modules"] == 1
    assert report["remarks"][0]["name"] == "tensorflow-still-warns"

    said = fix.run("env", RTX_5090, "--yes", "--include-nvidia").stdout
    assert "env: fixed\nCured: jit-in-nvidia-libraries\n" in said
    doctor.expect(slow.path, "sm_120", notes=["already-patched"])
    done = whole(slow.path)
    assert fix.run("env", RTX_5090).stdout == "env: no fault found\n" and whole(slow.path) == done
    assert_restores(fatpatch, slow, before)


@pytest.mark.parametrize(
    ("typed", "left"),
    [
        ("n\n", {"jit", "jit-in-nvidia-libraries"}),
        ("\x04", {"jit", "jit-in-nvidia-libraries"}),
        ("\n\n", {"jit-in-nvidia-libraries"}),
        (" YES\nNo\n", {"jit-in-nvidia-libraries"}),
        ("y\ny\n", set()),
    ],
)
def test_the_questions(fix, doctor, slow, typed, left):
    ours, theirs = pty.openpty()
    os.write(ours, typed.encode())
    with fix.start("env", RTX_5090, stdin=theirs, stdout=theirs) as process:
        os.close(theirs)
        shown = read_until_closed(ours)
    assert "Go ahead? [Y/n]" in shown and process.returncode == bool(left)
    assert doctor.findings(slow.path, "sm_120", status=int(bool(left))).faults == left


def test_a_small_cache_is_enlarged_unless_the_user_chose_it(fatpatch, fix, doctor, env, build):
    text = synthetic.ptx()[:-1] + b"\n" * 60_000_000 + b"\0"
    modules = synthetic.container(synthetic.zstd_entry(text, len(text))) * 10
    env.library("lib/libcublas.so.12", build.write("large.fatbin", modules))
    before = whole(env.path)
    fix.variables["CUDA_CACHE_MAXSIZE"] = "1000"
    assert kinds(fix.json("env", RTX_5090, status=1)) == []
    del fix.variables["CUDA_CACHE_MAXSIZE"]
    assert cured(fix.json("env", RTX_5090, "--yes", status=1)) == {"jit-cache-too-small"}
    assert activated(env, "CUDA_CACHE_MAXSIZE") == str(4 << 30)
    assert_restores(fatpatch, env, before)


def test_a_library_is_put_on_the_search_path(fatpatch, fix, doctor, env, build):
    library = env.library("lib/libsolver.so", modern(build), needs=("libcublas.so.11",))
    stray = build.make("libcublas.so.11", "gcc", "-shared", build.write("a.c", "void needed0(){}"))
    place = doctor.system.write("usr/local/cuda-11.8/lib64/libcublas.so.11", stray.read_bytes())
    before = whole(env.path)
    assert "Activate the environment again" in fix.run("env", "--arch=a100", "--yes").stdout
    assert activated(env, "LD_LIBRARY_PATH") == str(place.parent)
    assert str(place) in run("ldd", library, env={"LD_LIBRARY_PATH": str(place.parent)})
    doctor.expect(env.path, "a100")

    shutil.rmtree(env.path / "etc/conda")
    doctor.expect(env.path, "a100", faults=["library-off-path"])
    assert Findings(fatpatch["status"].json(env.path, status=1)).faults == {"stale-hooks"}
    fatpatch["sync"].run(env.path)
    fatpatch["status"].run(env.path)
    doctor.expect(env.path, "a100")
    assert_restores(fatpatch, env, before)


@pytest.mark.parametrize(
    ("version", "cuda", "cudnn", "variable"),
    [("2.10.0", "11.2", "8.1.0", "PATH"), ("2.4.0", "11.0", "8.0.5", "XLA_FLAGS")],
)
def test_xla_gets_a_fit_ptxas(fatpatch, fix, doctor, env, build, version, cuda, cudnn, variable):
    env.whole_tensorflow(modern(build), version, cuda, cudnn)
    (env.path / "bin/ptxas").unlink()
    old = doctor.system.write("usr/local/cuda/bin/ptxas", compiler("11.0"))
    fix.variables["PATH"] = str(old.parent)
    fix.ptxas = [corpus.cuda11() / "ptxas"]
    before = whole(env.path)
    report = fix.json("env", "--arch=rtx3090", "--yes")
    assert (kinds(report), cured(report)) == (["copy", "set"], {"ptxas-unfit"})
    (copy,) = env.path.rglob("ptxas")
    assert "release 11.8" in run(copy, "--version")
    assert str(copy.parents[1]) in activated(env, variable)
    assert_restores(fatpatch, env, before)


def test_xla_gets_no_ptxas_whose_fault_would_outlive_the_driver(fix, env, build):
    env.whole_tensorflow(modern(build))
    env.write("bin/ptxas", compiler("12.5"))
    fix.ptxas = [corpus.cuda12() / "ptxas"]
    report = fix.json("env", RTX_5090, "--driver=570", "--yes", status=1)
    assert "copy" not in kinds(report) and Findings(report).faults == {"ptxas-unfit"}
    assert "needs driver 580" in Findings(report)["ptxas-unfit"]["text"]


def test_triton_gets_a_fit_ptxas(fix, env, build):
    env.torch(modern(build))
    env.package("triton", "3.4.0")
    env.write(f"{env.site}/triton/backends/nvidia/bin/ptxas", compiler("12.8"))
    fix.ptxas = [corpus.cuda12() / "ptxas"]
    assert cured(fix.json("env", "--arch=sm_121", "--yes")) == {"triton-unfit"}
    assert "release 12.9" in run(activated(env, "TRITON_PTXAS_PATH"), "--version")


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_missing_ptxas_is_fetched_after_asking(fatpatch, fix, slow, installer):
    tools = fatpatch.directory / "tools"
    tools.mkdir()
    (tools / installer).symlink_to(wheels.BIN / installer)
    index = fatpatch.directory / "index"
    fix.ptxas = []
    fix.variables |= {"PATH": str(tools), "UV_PYTHON": sys.executable, "UV_NO_CACHE": "1"}
    fix.variables |= {"PIP_NO_INDEX": "1", "UV_OFFLINE": "1"}
    fix.variables |= {"PIP_FIND_LINKS": str(index), "UV_FIND_LINKS": str(index)}
    index.mkdir()
    arguments = ("env", RTX_5090, "--include-nvidia")
    before = whole(slow.path)
    assert kinds(fix.json(*arguments, status=1)) == ["fetch", "compile"]
    assert "could not fetch nvidia-cuda-nvcc" in fix.run(*arguments, "--yes", status=2).stderr
    assert whole(slow.path) == before

    (index / corpus.newest_cuda_wheel().name).symlink_to(corpus.newest_cuda_wheel())
    assert kinds(fix.json(*arguments, "--yes")) == ["fetch", "compile"]
    assert kinds(fix.json("env", "--arch=h100", status=1)) == ["compile"]


def test_a_wrong_package_is_left_to_its_installer(fix, env, build):
    env.whole_tensorflow(modern(build), "2.12.0", "11.8", "8.1.0")
    before = whole(env.path)
    said = fix.run("env", "--arch=v100", "--yes", status=1).stdout
    assert "conda install" in said and "cudnn>=8.6" in said and whole(env.path) == before
    for name in ("cudnn-mismatch", "jit, CUDNN_mismatch"):
        assert Findings(fix.json("env", "--arch=v100", "--ignore", name))["cudnn-mismatch"][
            "ignored"
        ]


def test_given_a_command_it_compiles_what_that_used(fatpatch, fix, env, build):
    library = env.write("lib/libmodules.so", usage.library(build).read_bytes())
    command = ("--", usage.reader(build), library, "exit", "m2", "m7")
    before = whole(env.path)
    assert kinds(fix.json("env", RTX_5090, *command, status=1)) == ["record", "compile"]
    assert whole(env.path) == before
    totals = fix.json("env", RTX_5090, "--yes", *command)["parts"][0]["inputs"][0]["files"][0]
    served = [i for i, m in enumerate(totals["modules"]) if m["verdicts"][0]["after"] == "native"]
    assert served == [2, 7] or (not usage.pages_are_exact() and {2, 7} <= set(served))

    env.path = env.path.rename(env.path.with_name("moved"))
    fatpatch["status"].run(env.path)
    env.path = env.path.rename(env.path.with_name("env"))
    assert_restores(fatpatch, env, before)


def test_a_frozen_environment_stays_as_it_is(fix, slow):
    slow.write("conda-meta/frozen")
    before = whole(slow.path)
    for command in ((), ("--", "/bin/true")):
        assert "frozen" in fix.run("env", RTX_5090, "--yes", *command, status=2).stderr
        assert whole(slow.path) == before


@pytest.mark.parametrize(
    ("words", "saying"),
    [
        (("env",), "name it with --arch"),
        (("env/lib", RTX_5090), "not a conda or virtual environment"),
        (("env", "python", RTX_5090), "put -- before a command"),
        ((RTX_5090,), "no environment is active"),
    ],
)
def test_what_it_cannot_work_on(fix, slow, words, saying):
    assert saying in fix.run(*words, status=2).stderr


@pytest.mark.parametrize("place", ["CONDA_PREFIX", "VIRTUAL_ENV", ".venv", ".pixi/envs/default"])
def test_the_default_environment_and_gpu(fatpatch, fix, build, place):
    env = Environment(fatpatch.directory / ("env" if place.isupper() else place), build)
    env.library("lib/libsolver.so", ptx(build))
    fix.variables |= {place: str(env.path)} if place.isupper() else {}
    driver = build.make("libcuda.so.1", "gcc", "-shared", "-fPIC", TESTDATA / "gpu_driver.c")
    fix.variables["LD_LIBRARY_PATH"] = str(driver.parent)
    machine.load_driver(fatpatch, "590.44.01")
    fatpatch.variables = fix.variables
    for verb in ("doctor", "check", "fix"):
        report = fatpatch[verb].json(status=1)
        assert (report.input["path"], report["targets"]) == (str(env.path), ["sm_120"])
    fatpatch["fix"].run("--yes")
    for verb in ("check", "doctor", "status", "sync", "restore"):
        assert fatpatch[verb].run().stdout.startswith(f"{env.path}: ")
    fatpatch["check"].run("--arch", "rtx5090", status=1)


def test_an_environment_takes_one_screen(fatpatch, fix, env, build):
    env.whole_tensorflow(ptx(build), "2.7.0", "11.2", "8.1.0")
    for number in range(30):
        fatbin = ptx(build, "90a", "90a", "8.0") if number % 3 == 0 else ptx(build)
        env.library(f"{env.site}/package{number}/kernels.so", fatbin)
        env.library(f"{env.site}/nvidia/part{number}/libcublas.so.{number}", slow_ptx(build))
    fatpatch.variables = fix.variables
    runs = [("doctor",), ("check",), ("fix",), ("add-arch", "--dry-run"), ("add-arch",)]
    for verb, *options in runs:
        said = fatpatch[verb].run("env", "--arch=sm_120,sm_89", *options, status=1).stdout
        assert said.startswith("env: ") and len(said.splitlines()) <= 25, said
    assert "package29/kernels.so" in fatpatch["check"].run("sm_120", "env", "-v", status=1).stdout
    for verb in ("status", "sync", "restore"):
        said = fatpatch[verb].attempt("env").stdout
        assert said.startswith("env: ") and len(said.splitlines()) <= 25, said


def test_quiet_with_nothing_to_do_still_tells_of_a_fault(fix, slow):
    fix.run("env", RTX_5090, "--yes", status=1)
    assert "jit-in-nvidia-libraries" in fix.run("env", RTX_5090, "--yes", "-q", status=1).stdout
