"""scripts/gpu-check, as far as it goes with stand-ins of our own in place of a GPU."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from devkit import corpus, fatbins
from gpucheck import binaries, cubins, installed, pages, prepare, probe, programs
from gpucheck.answers import State, Unanswered, attempt
from gpucheck.machine import Machine, total
from support import judges
from support.tools import ROOT, TESTDATA, run, snapshot

DRIVER_PACKAGES = re.compile(
    r"cuda-compat|cuda-drivers|nvidia-(driver|open|utils)\b|libnvidia-(compute|gl)\b|libcuda1\b"
    r"|ptxjitcompiler1\b|NVIDIA-Linux-|download\.nvidia\.com"
)
SOURCES = ("scripts", "tests", "testdata", "packaging", "cmake", "python", ".ci", "pyproject.toml")
DRIVER_NAMES = ("libcuda.so.1", "libnvidia-ptxjitcompiler.so.1")
RUNTIME_NAMES = ("libcudart.so.10.1", "libcudart.so.11.0")


def test_nothing_asks_for_a_package_of_the_driver():
    """Its licence allows it only with NVIDIA's hardware."""
    paths = [path for name in SOURCES for path in (ROOT / name, *(ROOT / name).rglob("*"))]
    files = [path for path in paths if path.is_file() and "__pycache__" not in path.parts]
    asking = [path for path in files if DRIVER_PACKAGES.search(path.read_text(errors="replace"))]
    assert asking == [ROOT / "tests/test_gpu_check.py"]


def write_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.mark.parametrize("smi", ["exit 9", "exit 0"], ids=["fails", "lists-none"])
def test_with_no_gpu_it_ends_before_anything_could_load_the_driver(tmp_path, smi):
    write_script(tmp_path / "nvidia-smi", smi)
    for tool in ("python3", "cmake", "nvcc"):
        write_script(tmp_path / tool, f"touch {tmp_path}/started")
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    command = [ROOT / "scripts/gpu-check"]
    result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    assert (result.returncode, "no NVIDIA GPU" in result.stdout) == (77, True)
    assert not (tmp_path / "started").exists()


def test_it_needs_only_the_standard_library():
    variables = {"PYTHONPATH": str(ROOT / "scripts/lib")}
    assert "--seconds" in run(sys.executable, "-S", "-m", "gpucheck", "--help", env=variables)


def test_its_reader_of_cubins_agrees_with_elftools(build):
    source = build.write("a.ptx", build.ptx())
    ptxas = (corpus.newest_cuda() / "ptxas", "-arch=sm_90", source)
    plain, slow = (build.make("a.cubin", *ptxas, level).read_bytes() for level in ("-O3", "-O0"))
    assert binaries.machine_code(plain) == judges.machine_code(plain)
    assert binaries.differences(plain, slow) == judges.differences(plain, slow) != []


def test_nvjitlink_reads_the_fatbins_that_it_writes(fatpatch, build):
    path = fatpatch.copy(build.fatbin())
    fatpatch.run("sm_120", path, "--ptxas", corpus.cuda12() / "ptxas")
    original = next(fatbins.containers(path.read_bytes()))
    cubin = fatbins.entries(original)[-1].payload
    ours = binaries.container(binaries.with_payload(binaries.entries(original)[2], cubin))
    assert judges.link(ours, "sm_120") == judges.link(original, "sm_120") != b""


def test_pages_that_cannot_be_seen_give_no_answer():
    unseen = {"loaded": [0, 0], "launched": [0, 0], "read": [0, 0]}
    with pytest.raises(Unanswered, match="pagemap"):
        pages.describe(unseen)
    with pytest.raises(Unanswered, match="before the driver starts"):
        pages.describe({when: [1, 1] for when in unseen})


def full(test):
    return pytest.mark.full(pytest.mark.xdist_group("gpu-check")(test))


@pytest.fixture(scope="module")
def bundle():
    run(ROOT / "scripts/gpu-check", "--prepare")
    return ROOT / "build/gpu-check"


@pytest.fixture(scope="module")
def stand_ins(build, tmp_path_factory):
    """The directory of nvidia-smi, the driver, two runtimes, cuBLAS and cuFFT."""
    directory, shared = tmp_path_factory.mktemp("stand-ins"), ("gcc", "-shared", "-fPIC")
    write_script(directory / "nvidia-smi", "echo 'Stand-in, 580.0'")
    for name in (*DRIVER_NAMES, *RUNTIME_NAMES):
        options = (f"-Wl,-soname,{name}", "-Wl,--default-symver", "-o", directory / name)
        # A real runtime loads the driver, and only such a process waits for the recorder.
        needs = ["-Wl,--no-as-needed", directory / DRIVER_NAMES[0]] if name in RUNTIME_NAMES else []
        run(*shared, TESTDATA / "gpu/stand_in.c", *needs, *options)
    # Like a current cuBLAS, this one has machine code for the GPU, and PTX only for a later one.
    targets = ("-gencode=arch=compute_90,code=sm_90", "-gencode=arch=compute_120,code=compute_120")
    current = build.fatbin(*targets)
    old = build.fatbin("-arch=compute_75")
    for name, *parts in (
        ("libcublas.so.13", f'-DBLOB="{current}"', TESTDATA / "wrapper.S"),
        ("libcufft.so.12", f'-DBLOB="{old}"', "-DBARE", TESTDATA / "blobs.S"),
    ):
        parts += [TESTDATA / "gpu/stand_in_library.c", directory / "libcuda.so.1"]
        run(*shared, *parts, f"-Wl,-soname,{name}", "-o", directory / name)
    return directory


def variables_for(stand_ins):
    return {
        "LD_LIBRARY_PATH": str(stand_ins),
        "PATH": f"{stand_ins}:{Path(sys.executable).parent}:/usr/bin:/bin",
        "STAND_IN_PTXAS": str(corpus.cuda13() / "ptxas"),
    }


@pytest.fixture(scope="module")
def unpacked(bundle, stand_ins, tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("scratch"), time.monotonic() + 1e5)
    machine.variables |= variables_for(stand_ins)
    machine.start(bundle)
    return machine


@pytest.fixture
def machine(unpacked, stand_ins, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(stand_ins))
    monkeypatch.setattr(unpacked, "variables", dict(unpacked.variables))
    return unpacked


@full
def test_the_bundle_is_small_and_its_programs_patch(bundle, machine):
    assert sum(path.stat().st_size for path in bundle.iterdir()) < 60 << 20
    assert {(13, 5), (13, 0), (12, 9)} <= {each.version[:2] for each in machine.compilers}
    for name, linkages in (
        ("wrapped", ["wrapped"]),
        ("bare", ["bare"] * 2),
        ("thrust", ["wrapped"]),
        ("linked", ["device-link"]),
        ("tied-to-100", ["bare"] * 2),
        ("cudart-10.1", ["wrapped"]),
        ("cudart-11.8", ["wrapped"]),
        ("libtables.so", ["wrapped"] * prepare.TABLE_MODULES),
    ):
        path = machine.patched(machine.programs / name, machine.loadable[0], "--allow-lowering")
        (file,) = machine.fatpatch("check", "sm_90", path)["inputs"][0]["files"]
        assert [module["linkage"] for module in file["modules"]] == linkages
        assert file["totals"][0]["served"] == len(linkages)


@full
def test_a_whole_run_answers_what_it_can_and_changes_no_library(bundle, stand_ins, tmp_path):
    """A runtime that is linked into a program does not start on a stand-in."""
    before = snapshot(stand_ins)
    variables = variables_for(stand_ins) | {"TMPDIR": str(tmp_path), "HOME": str(tmp_path)}
    command = [ROOT / "scripts/gpu-check", "--seconds=5000"]
    result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    print(result.stdout, result.stderr)
    answers = result.stdout.split("\nAnswers, after")[1]
    for line in (
        "our cubins: yes; 6 of 11 trials passed",
        "thrust, patched by ptxas 13.5.37: not answered: it fails before the patch",
        "ptxas 13.5 on this driver: yes, its code loads and gives the JIT's results\n",
        "cudart 10.1: yes, in all 3 trials",
        "cudart 11.8: yes, in all 3 trials",
        "refuses?\n    no\n",
        "cuDNN: not answered",
        "cuBLAS: yes, it gives the same results with 1 wrappers swapped",
        "(1 of 1 modules stored for sm_87",
        "cuFFT: yes, bare modules pass a loader that we see: the sidecar swapped an image",
        "LightGBM: not answered: it fails as it is",
        "before and after, since it runs with JIT disabled",
        "section by section, with ptxas 13.0.88: yes, in all 6 trials",
        "does the next need no JIT?\n    yes; 3 of 6 trials passed",
        "by JIT: 5, which is right",
        "patched by default: 5, which is right",
    ):
        assert line in answers
    assert (result.returncode, result.stderr) == (2, "")
    assert snapshot(stand_ins) == before and not list(tmp_path.iterdir())


@full
@pytest.mark.parametrize(
    ("way", "question", "state", "saying"),
    [
        ("wrong-cubins", programs.old_runtimes, State.FAILED, "cudart 10.1: NO; 0 of 3"),
        ("wrong-cubins", cubins.negation, State.FAILED, "by default: 2, which is WRONG"),
        ("falls-back", cubins.fall_back, State.ANSWERED, "yes\na later ELF ABI: yes"),
    ],
)
def test_the_answer_follows_the_driver(machine, way, question, state, saying):
    machine.variables["STAND_IN"] = way
    answer = attempt(lambda: question(machine))
    assert answer.state == state and saying in answer.text


@full
@pytest.mark.parametrize(
    ("release", "state", "saying"),
    [((13, 0), State.FAILED, ".text.scale"), ((13, 1), State.UNANSWERED, "equal for 0 of 1")],
)
def test_other_code_is_a_failure_only_within_a_release(
    machine, monkeypatch, release, state, saying
):
    monkeypatch.setattr(machine, "cuda", release)
    monkeypatch.setattr(cubins, "SAMPLES", ["plain.fatbin"])
    machine.variables["STAND_IN_PTXAS"] += " -O0"
    answer = cubins.drivers_compiler(machine)
    assert answer.state == state and saying in answer.text


@full
def test_a_driver_that_hangs_costs_only_that_question_its_time(machine):
    machine.variables["STAND_IN"] = "hangs"
    with machine.share(3 / machine.seconds_left):
        answer = attempt(lambda: cubins.negation(machine))
    assert answer.state == State.UNANSWERED and "did not end within" in answer.text
    assert machine.probe("device")["arch"] == 90


@full
def test_the_pages_show_which_ptx_was_read(machine, stand_ins, tmp_path, monkeypatch):
    tables = prepare.Programs(corpus.cuda12(), tmp_path, tmp_path)
    tables.build_tables()
    objects, library = sorted(tmp_path.glob("table?.o")), tmp_path / "libtables.so"
    run("g++", "-shared", *objects, stand_ins / RUNTIME_NAMES[1], "-o", library)
    (tmp_path / "fatpatch").symlink_to(machine.programs / "fatpatch")
    monkeypatch.setattr(machine, "programs", tmp_path)
    assert re.findall(r": ([a-z ]+) \(", pages.ptx_that_is_read(machine).text) == [
        "every module",
        "only the module that is launched",
        *["no module in full"] * 2,
    ]


@full
def test_a_step_that_needs_the_jit_is_timed_before_and_after(machine):
    said = installed.first_step(machine, "cuFFT")
    assert re.fullmatch(r"\S+ s before, \S+ s after \(2 modules stored, 0 left to the JIT\)", said)


@full
def test_compiling_that_runs_out_of_time_is_no_error(machine):
    ptxas, store = machine.hurried(machine.loadable[0], 0), machine.directory()
    options = ("--sidecar-only", "--sidecar-dir", store, "--ptxas", ptxas, "--no-cache")
    report = machine.fatpatch("add-arch", "sm_90", machine.programs / "bare", *options)
    assert total(report, "needs_jit") == 2


@full
def test_the_bundled_lightgbm_takes_its_step_on_the_cpu(machine):
    """One tree moves each prediction from the mean towards its label."""
    predictions = probe.lightgbm(str(machine.programs / "lib_lightgbm.so"), "cpu")
    labels = [row * 4 * 77 % 251 / 251 > 0.5 for row in range(512)]
    mean = sum(labels) / len(labels)
    assert (
        sum((each > mean) == label for each, label in zip(predictions, labels, strict=True)) > 500
    )
