"""Records of real programs. Stand-ins do what the driver would."""

import json
import random
import re

import pytest

from devkit import corpus, fatbins, stacks
from support import usage
from support.real import KEPT_CACHE, clone
from support.tools import TESTDATA

pytestmark = [pytest.mark.full, pytest.mark.parametrize("fatpatch", ["build"], indirect=True)]

TENSORFLOW = "lib/python3.9/site-packages/tensorflow/python/_pywrap_tensorflow_internal.so"
CUDNN = ("lib/libcudnn_ops_infer.so.8.2.1", "lib/libcudnn_cnn_infer.so.8.2.1")


def run_as(fatpatch, *words, **options):
    runner = fatpatch["run"]
    runner.ptxas = []
    return runner.run(*words, **options)


def place_of_ptx(content, module):
    """The driver reads only the PTX that it picks, which is the last."""
    place, found = module["offset"] + 16, None
    for entry in fatbins.entries(content[module["offset"] : module["offset"] + module["size"]]):
        place += len(entry.header) + len(entry.stored)
        if entry.kind == fatbins.PTX:
            found = (place - len(entry.stored), len(entry.stored))
    return found


def to_compile(fatpatch, path, *options):
    report = fatpatch["check"].json("sm_120", path, "--include-nvidia", "--fail-on=never", *options)
    return [m for m in report.file["modules"] if m["verdicts"][0]["outcome"] == "will-compile"]


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_a_tenth_of_tensorflow_and_cudnn(fatpatch, build, ending):
    prefix = corpus.old_tensorflow_environment()
    read, spans = {}, {}
    for path in (prefix / name for name in (TENSORFLOW, *CUDNN)):
        modules = [m for m in to_compile(fatpatch, path) if m["linkage"] != "device-link"]
        read[path] = random.Random(ending).sample(modules, len(modules) // 10)
        content = path.read_bytes()
        spans[str(path)] = [place_of_ptx(content, module) for module in read[path]]
    child = (
        prefix / "bin/python",
        "-c",
        usage.READS,
        usage.empty_driver(build),
        json.dumps(spans),
        ending,
    )
    run_as(fatpatch, "--record=usage", "--", "sh", "-c", '"$@"; true', "sh", *child)

    for path, wanted in read.items():
        found = to_compile(fatpatch, path, "--used=usage")
        assert {m["offset"] for m in wanted} <= {m["offset"] for m in found}
        sizes = [sum(m["verdicts"][0]["ptx_size"] for m in each) for each in (found, wanted)]
        print(f"{path.name}: {len(found)} for {len(wanted)} modules, {sizes[0] / sizes[1]:.2f} x")
        assert sizes[0] <= 1.5 * sizes[1] or not usage.pages_are_exact()


GENERATORS = {
    "tinygrad==0.10.3": (
        "tinygrad/runtime/autogen/cuda.py",
        """
import os, sys, ctypes.util
ctypes.util.find_library = {"cuda": sys.argv[1]}.get
os.environ.update(CUDA="1", PTX="1", CACHELEVEL="0")
from tinygrad import Tensor
(Tensor.empty(64, 64) @ Tensor.empty(64, 64)).softmax().realize()
""",
    ),
    "taichi==1.7.3": (
        "taichi/_lib/core/taichi_python*.so",
        """
import taichi as ti
ti.init(arch=ti.cuda, enable_fallback=False, offline_cache=False)
""",
    ),
}


@pytest.mark.parametrize("requirement", GENERATORS)
def test_a_program_that_generates_ptx(big, build, requirement):
    env = clone(big, stacks.stack(requirement))
    glob, program = GENERATORS[requirement]
    (caller,) = (env / stacks.SITE).glob(glob)
    names = {name.decode() for name in re.findall(rb"\bcu[A-Z]\w+", caller.read_bytes())}
    others = "".join(f"__attribute__((weak)) int {name}() {{ return 0; }}\n" for name in names)
    parts = (TESTDATA / "permissive_driver.c", build.write("others.c", others))
    driver = build.make("libcuda.so", "gcc", "-shared", "-fPIC", *parts)
    big.variables |= {"LD_LIBRARY_PATH": str(driver.parent), "HOME": str(big.directory / "home")}
    (big.directory / "home").mkdir()
    command = ("--", env / "bin/python", build.write("program.py", program), driver)

    first = run_as(big, "--record=usage", *command)
    loads = re.findall("^loaded (.*)", first.stdout, re.M)
    assert set(loads) == {"text"}
    big.run("sm_80", env, "--used=usage", KEPT_CACHE)
    second = run_as(big, "--record=again", *command)
    assert re.findall("^loaded (.*)", second.stdout, re.M) == ["a fatbin"] * len(loads)
    print(first.stderr.splitlines()[-1])
