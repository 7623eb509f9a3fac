"""A patch never has a known fault that the user's own JIT lacks."""

import re
import subprocess
import sys

import pytest

from devkit import corpus, fatbins, synthetic
from support import judges, record, sidecars
from support.machine import offer
from support.tools import TESTDATA, run

KERNEL = (TESTDATA / "negated_max.ptx").read_text()
INSTALLED = (corpus.cuda11, corpus.cuda12_5, corpus.cuda12_6, corpus.cuda12, corpus.newest_cuda)


def module(build, version="7.0"):
    """A fatbin of the kernel, and of the same without its negation."""
    text = KERNEL.replace(".version 7.0", f".version {version}")
    plain = text[text.index(".visible") :].replace("neg.s32", "mov.s32").replace("negated", "plain")
    entry = synthetic.entry(f"{text}{plain}\0".encode())
    return build.write("negated_max.fatbin", synthetic.container(entry))


def loses_negation(cubin):
    code = judges.machine_code(cubin)
    return code[".text.negated_max"] == code[".text.plain_max"]


def added_cubin(path):
    return fatbins.entries(next(fatbins.containers(path.read_bytes())))[-1].payload


def maker(path):
    (addition,) = record.read(path).additions
    return ".".join(map(str, addition[3:5]))


DRIVERS = (535, 550, 555, 560, 565, 570, 575, 580, None)
# For each of those drivers: the release, with a star where it loses the negation.
CHOICES = {
    ("a100", "7.0"): "12.6 12.6 12.6 12.6 12.6 12.6 12.6 13.5 11.8",
    ("a100", "8.2"): "12.6 12.6 12.6 12.6 12.6 12.6 12.6 13.5 12.6",
    ("h100", "7.0"): "11.8 11.8 11.8 11.8 11.8 11.8 11.8 13.5 11.8",
    ("h100", "8.2"): "12.5 12.5 12.5 12.6* 12.6* 12.6* 12.6* 13.5 13.5",
    ("b200", "7.0"): "12.9* 12.9* 12.9* 12.9* 12.9* 12.9* 12.9* 13.5 13.5",
    ("rtx5090", "7.0"): "12.9 12.9 12.9 12.9 12.9 12.9 12.9 13.5 13.5",
}


@pytest.mark.parametrize(
    ("gpu", "version"),
    [pytest.param(*case, marks=() if "h100" in case else pytest.mark.full) for case in CHOICES],
)
def test_the_release_for_each_driver(fatpatch, build, gpu, version):
    """A driver from before the GPU counts as the first that knows it."""
    offer(fatpatch, *INSTALLED)
    chosen = []
    for driver in DRIVERS:
        path = fatpatch.copy(module(build, version))
        options = [f"--driver={driver}"] if driver else []
        fatpatch.run(gpu, path, *options)
        chosen.append(maker(path) + "*" * loses_negation(added_cubin(path)))
    print(gpu, version, dict(zip(DRIVERS, chosen, strict=True)))
    assert " ".join(chosen) == CHOICES[gpu, version]


@pytest.mark.parametrize(
    ("gpu", "version", "options", "remedy"),
    [
        ("h100", "8.2", ["--driver=550"], "nvidia-cuda-nvcc-cu12==12.5.82"),
        ("h100", "8.2", [], "nvidia-cuda-nvcc>=13.5"),
        ("a100", "8.7", ["--driver=550"], "driver 580 loads the code of a sound one"),
        ("v100", "8.7", [], "give --driver"),
    ],
)
def test_a_module_is_left_before_it_gets_a_new_fault(
    fatpatch, build, gpu, version, options, remedy
):
    offer(fatpatch, corpus.cuda12_6, corpus.cuda12)
    path = fatpatch.copy(module(build, version))
    report = fatpatch.json(gpu, path, *options, status=1)
    assert report.verdicts("reason") == ["no-sound-ptxas"]
    assert remedy in report.verdicts("detail")[0]
    assert path.read_bytes() == module(build, version).read_bytes()


def is_reported(fatpatch, path, *options):
    commands = (("check", "h100"), ("verify",), ("doctor", "--arch=h100"))
    reports = [fatpatch[verb].attempt(*rest, path, *options) for verb, *rest in commands]
    (answer,) = {(each.returncode, "faulty-ptxas" in each.stdout) for each in reports}
    assert answer in ((0, False), (1, True))
    return answer[1]


def test_such_code_in_a_file_is_reported_and_replaced(fatpatch, build):
    path = fatpatch.copy(module(build))
    fatpatch.ptxas = [corpus.cuda12_6() / "ptxas"]
    fatpatch.run("h100", path)
    assert loses_negation(added_cubin(path)) and is_reported(fatpatch, path)

    offer(fatpatch, corpus.cuda12_6)
    assert fatpatch.json("h100", path, status=1).totals["faulty"] == 1
    offer(fatpatch, corpus.cuda12_6, corpus.newest_cuda)
    fatpatch.run("h100", path)
    assert not loses_negation(added_cubin(path)) and not is_reported(fatpatch, path)


def test_such_code_in_a_store_is_reported_and_replaced(fatpatch, build):
    def stored_cubin():
        ways = (sidecars.ways(build), "import", "cuModuleLoadData")
        fatbin = bytes.fromhex(sidecars.observe(store, *ways, path, "4")[0][1])
        return fatbins.entries(fatbin)[-1].payload

    path = fatpatch.copy(module(build))
    fatpatch.ptxas = [corpus.cuda12_6() / "ptxas"]
    store = sidecars.fill(fatpatch, path, arch="h100")
    assert loses_negation(stored_cubin()) and is_reported(fatpatch, path, f"--sidecar-dir={store}")

    offer(fatpatch, corpus.cuda12_6, corpus.newest_cuda)
    sidecars.fill(fatpatch, path, arch="h100")
    assert not loses_negation(stored_cubin())
    assert not is_reported(fatpatch, path, f"--sidecar-dir={store}")


def installable_releases(project):
    listing = run(sys.executable, "-m", "pip", "index", "versions", project)
    return re.search(r"Available versions: (.*)", listing)[1].split(", ")


@pytest.mark.full
@pytest.mark.parametrize("fatpatch", ["build"], indirect=True)
@pytest.mark.parametrize("suffix", ["-cu11", "-cu12", ""])
def test_the_table_holds_for_every_release(fatpatch, build, suffix):
    for version in installable_releases(f"nvidia-cuda-nvcc{suffix}"):
        fatpatch.ptxas = [corpus.ptxas_release(version) / "ptxas"]
        usage = subprocess.check_output([*fatpatch.ptxas, "--help"], text=True)
        for target in sorted(set(re.findall(r"'(sm_(?:[7-9]|1\d)\d[af]?)'", usage))):
            path = fatpatch.copy(module(build))
            (ptxas,) = fatpatch.json(target, path, "--no-cache")["ptxas"]
            is_listed = "negation" in (ptxas["fault"] or "")
            assert is_listed == loses_negation(added_cubin(path)), (version, target)
