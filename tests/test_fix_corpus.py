"""`fatpatch fix` on real packages. Each test prints its commands and their whole output."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections import Counter
from contextlib import contextmanager

import pytest

from devkit import corpus, downloads, fatbins, synthetic
from support import machine, manual, sidecars, usage, windows
from support.builds import parse_observation
from support.environments import compiler
from support.real import COMPUTE, KEPT_CACHE, clone
from support.tools import TESTDATA, run, sha256

pytestmark = pytest.mark.full
on_linux = pytest.mark.parametrize("fatpatch", ["build"], indirect=True)


def on_windows(test):
    return pytest.mark.windows(
        pytest.mark.parametrize("fatpatch", [windows.BUILD], indirect=True)(test)
    )


SITE = "lib/python3.9/site-packages"
IN_TENSORFLOW = "tensorflow/python/_pywrap_tensorflow_internal"


def show(program, verb, *words, status=0):
    command = program[verb].command(*words)
    result = program[verb].run(*words, status=status)
    shown = [str(word) for word in command[command.index(verb) :] if "--ptxas=" not in str(word)]
    said = f"$ fatpatch {shlex.join(shown)}\n{result.stderr}{result.stdout}[status {status}]"
    print("\n" + said.replace(f"{program.directory}/", ""))
    return result.stdout


def listing(root):
    """Files by their inodes, which saves hashing gigabytes."""
    return {p.relative_to(root): p.lstat().st_ino for p in root.rglob("*") if not p.is_dir()}


@contextmanager
def restored(big, source, false_records=()):
    """Gives an active clone, which `restore` must leave as it was."""
    prefix = clone(big, source)
    before = listing(prefix)
    big.variables |= {"CONDA_PREFIX": str(prefix), "PYTHONDONTWRITEBYTECODE": "1"}
    big.variables.pop("VIRTUAL_ENV", None)
    yield prefix
    show(big, "restore")
    after = listing(prefix)
    assert after.keys() == before.keys()
    for name, _ in after.items() - before.items():
        is_false = any(name.match(glob) for glob in false_records)
        assert sha256(prefix / name) == sha256(source / name) or is_false, name


def in_activated(big, prefix, *command):
    return run(downloads.micromamba(), "run", "-p", prefix, *command, env=big.variables)


def small_modules(big, path):
    report = big["check"].json("sm_120", path, "--include-nvidia", "--fail-on=never")
    fit = [m for m in report.file["modules"] if m["verdicts"][0]["outcome"] == "will-compile"]
    fit = [m for m in fit if m["linkage"] != "device-link" and m["verdicts"][0]["ptx_size"] > 5000]
    return sorted(fit, key=lambda module: module["verdicts"][0]["ptx_size"])[:10]


@on_linux
def test_tensorflow_on_an_rtx_5090(big, build):
    """The program imports TensorFlow, and reads ten modules of it and of cuDNN."""
    with restored(big, corpus.old_tensorflow_environment()) as prefix:
        paths = (prefix / SITE / f"{IN_TENSORFLOW}.so", prefix / "lib/libcudnn_ops_infer.so.8.2.1")
        spans = {str(p): [(m["offset"], m["size"]) for m in small_modules(big, p)] for p in paths}
        arguments = [str(usage.empty_driver(build)), json.dumps(spans), "exit"]
        (big.directory / "track.py").write_text(
            f"import sys; sys.argv[1:] = {arguments}{usage.READS}"
        )
        big.variables |= {"PATH": f"{prefix}/bin:{os.defpath}", "TF_CPP_MIN_LOG_LEVEL": "3"}
        plan = manual.shapes(show(big, "fix", "--arch=rtx5090", status=1))
        quoted = manual.shapes(*manual.fenced("README.md", "text"))
        assert plan[1 : len(quoted)] == quoted[1:]
        options = ("--arch=rtx5090", "--yes", "--include-nvidia")
        said = show(big, "fix", *options, "--", "python", "track.py", status=1)
        assert "will be slow" not in said.partition("Left:")[2] and "will still" in said
        assert "Cured: library-off-path" in said
        big["check"].run("sm_120", "--include-nvidia", f"--used={prefix}/etc/fatpatch/usage")
        assert in_activated(big, prefix, "python", "-c", COMPUTE).split() == ["64"]


@on_windows
def test_tensorflow_for_windows_on_an_rtx_5090(big, wine):
    """Wine shows no pages, so the record is written here."""
    with restored(big, corpus.tensorflow_windows_environment()) as prefix:
        path = prefix / f"Lib/site-packages/{IN_TENSORFLOW}.pyd"
        content = path.read_bytes()
        for number, module in enumerate(small_modules(big, path)):
            fatbin = content[module["offset"] : module["offset"] + module["size"]]
            last = [entry for entry in fatbins.entries(fatbin) if entry.kind == fatbins.PTX][-1]
            packed = last.field(0x10, 4)
            stored = [last.stored[:packed] if packed else last.payload.partition(b"\0")[0]]
            usage.write(big.directory / "usage", 0, name=f"{number}.txt", text=stored.__getitem__)
        show(big, "fix", "--arch=rtx5090", status=1)
        said = show(big, "fix", "--arch=rtx5090", "--yes", "--used=usage", status=1)
        assert "Cured: ptxas-missing, jit" in said and "will still" in said
        big["check"].run("sm_120", "--used=usage")
        assert python_of(big, wine, prefix, COMPUTE).stdout.split() == ["64"]


def python_of(big, wine, prefix, code, *arguments):
    """As Python starts when its environment is not activated."""
    variables = big.variables | {"WINEPATH": f"{prefix};{prefix}/Library/bin"}
    command = (*wine.command, prefix / "python.exe", "-c", code, *arguments)
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=True)


@on_windows
def test_a_runtime_that_is_installed_but_not_found(big, wine):
    """No open index has CUDA 10.1 for Windows, so a later runtime bears that name."""
    toolkit = big.directory / "CUDA/v10.1"
    big.copy(corpus.cuda11_runtime_for_windows(), toolkit / "bin/cudart64_101.dll")
    big.variables["CUDA_PATH"] = windows.as_windows_writes(toolkit)
    with restored(big, corpus.old_tensorflow_windows_environment("tensorflow==2.1.0")) as prefix:
        before = python_of(big, wine, prefix, "import tensorflow").stderr
        assert "Could not load dynamic library 'cudart64_101.dll'" in before
        assert "Cured: library-off-path" in show(big, "fix", "--arch=rtx2080", "--yes", status=1)
        after = python_of(big, wine, prefix, "import tensorflow").stderr
        print(after)
        assert "Successfully opened dynamic library cudart64_101.dll" in after


COMPILES = """
#include "tensorflow/stream_executor/gpu/asm_compiler.h"
int main(int, char **argv) {
    auto cubin = stream_executor::CompileGpuAsm(8, 6, argv[1], stream_executor::GpuAsmOpts());
    return !cubin.ok() || cubin.ValueOrDie().empty();
}
"""


@on_linux
def test_tensorflows_own_search_finds_a_fit_ptxas(big, build):
    """No open index has a ptxas before CUDA 11.1, so a script stands for it."""
    old = big.copy(build.write("ptxas", compiler("10.1")), "cuda/bin/ptxas")
    old.chmod(0o755)
    big.ptxas = [corpus.cuda11() / "ptxas"]
    with restored(big, corpus.old_tensorflow_environment()) as prefix:
        package = prefix / SITE / "tensorflow"
        options = ("-std=c++14", "-w", "-D_GLIBCXX_USE_CXX11_ABI=0", f"-I{package}/include")
        library = (package / "libtensorflow_framework.so.2", f"-Wl,-rpath,{package}")
        program = build.make("compiles", "g++", *options, build.write("a.cc", COMPILES), *library)
        big.variables["PATH"] = f"{old.parent}:{os.defpath}"
        command = ("sh", "-c", '"$@"; echo $?', "sh", program, synthetic.ptx()[:-1].decode())
        assert in_activated(big, prefix, *command).split() == ["1"]
        assert "ptxas-unfit" in show(big, "fix", "--arch=sm_86", "--yes").partition("Cured:")[2]
        assert in_activated(big, prefix, *command).split() == ["0"]


LOADS_TEXT = """
import ctypes, sys
module = ctypes.c_void_p()
values = (ctypes.c_void_p * 1)(ctypes.addressof(module))
text = open(sys.argv[2], "rb").read()
load = ctypes.CDLL(sys.argv[1]).cuModuleLoadDataEx
sys.exit(load(ctypes.byref(module), text, 1, ctypes.byref(ctypes.c_int(4)), values))
"""


@on_windows
def test_the_ptx_text_of_tensorflow_1(big, build, wine):
    driver = build.make("nvcuda.dll", windows.MINGW, "-shared", TESTDATA / "driver.c")
    source = corpus.old_tensorflow_windows_environment("tensorflow-gpu==1.15.0")
    with restored(big, source) as prefix:
        (path,) = prefix.rglob("_pywrap_tensorflow_internal.pyd")
        content = path.read_bytes()
        place = content.index(b".visible .entry redzone_checker")
        text = content[content.rindex(b"\0", 0, place) + 1 : content.index(b"\0", place)]
        arguments = (windows.as_windows_writes(driver), build.write("text.ptx", text))

        def loaded():
            return parse_observation(python_of(big, wine, prefix, LOADS_TEXT, *arguments).stdout)[0]

        assert loaded()[0] == "text"
        assert "Cured: jit" in show(big, "fix", "--arch=rtx2080", "--yes", status=1)
        assert sidecars.cubins(loaded()[1]) == [75]


@on_linux
def test_the_printed_command_cures_a_wrong_cudnn(big):
    prefix = clone(big, corpus.old_tensorflow_environment())
    # The installers append to these.
    shutil.move(prefix / "conda-meta", big.directory)
    shutil.copytree(big.directory / "conda-meta", prefix / "conda-meta")
    variables = downloads.conda_variables() | {
        "CONDA_ALWAYS_YES": "true",
        "MAMBA_ALWAYS_YES": "true",
    }
    variables |= {
        "CONDA_PKGS_DIRS": str(downloads.ROOT / "mamba/pkgs"),
        "CONDA_CHANNELS": "conda-forge",
    }
    variables["PATH"] = f"{corpus.conda_tools()}:{downloads.micromamba().parent}:{os.defpath}"
    wrong = ("--override-channels", "-c", "conda-forge", "--no-deps", "cudnn=7.6.5.32")
    run(downloads.micromamba(), "install", "-p", prefix, *wrong, env=variables)
    big.variables |= {"CONDA_PREFIX": str(prefix), "LD_LIBRARY_PATH": str(prefix / "lib")}
    big.variables["PATH"] = str(corpus.cuda11())
    big.variables.pop("VIRTUAL_ENV", None)
    before = listing(prefix / "conda-meta")
    said = show(big, "fix", "--arch=t4", "--yes", status=1)
    assert listing(prefix / "conda-meta") == before
    (command,) = set(re.findall(r"^ +(\w+ install .*cudnn.*)", said, re.M))
    run("bash", "-c", command, env=variables)
    assert "library-missing" not in show(big, "fix", "--arch=t4", "--yes", "--include-nvidia")
    show(big, "restore")
    assert not list(prefix.glob("fatpatch*"))


@on_linux
def test_a_driver_that_refuses_one_cubin(big, build):
    sample = big.copy(corpus.torchvision_from_conda())
    big.run("sm_120", sample, KEPT_CACHE)
    sizes = Counter(
        16 + len(entry.header) + len(entry.stored)
        for container in fatbins.containers(sample.read_bytes())
        for entry in fatbins.entries(container)
        if entry.kind == fatbins.CUBIN and entry.arch == 120
    )
    driver = build.make("libcuda.so.1", "gcc", "-shared", "-fPIC", TESTDATA / "gpu_driver.c")
    big.variables |= {"LD_LIBRARY_PATH": str(driver.parent), "FAULT": "refuse"}
    big.variables["FAULTY_SIZE"] = str(sizes.most_common()[-1][0])
    machine.load_driver(big, "590.44.01")
    # conda-build changed the library after pip had recorded it, and `restore` leaves true hashes.
    false_records = ("torchvision*/RECORD", "conda-meta/torchvision*")
    with restored(big, corpus.torchvision_environment(), false_records):
        said = show(big, "fix", "--yes", KEPT_CACHE, status=1)
        assert "driver did not load" in said and "fatpatch add-arch" not in said
        assert big["check"].json(status=1).input["totals"][0]["needs_jit"] == 1
