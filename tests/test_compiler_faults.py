"""A patch never has a known fault that a later driver's JIT lacks."""

import re
import subprocess
import sys

import pytest

from devkit import corpus, fatbins, synthetic
from support import environments, judges, record, sidecars
from support.machine import load_driver, offer
from support.tools import TESTDATA, run

KERNEL = (TESTDATA / "negated_max.ptx").read_text()
INSTALLED = (corpus.cuda11, corpus.cuda12_5, corpus.cuda12_6, corpus.cuda12, corpus.newest_cuda)


def module(build, version="7.0", kernel=KERNEL):
    """A fatbin of the kernel, and of the same without its negation."""
    text = kernel.replace(".version 7.0", f".version {version}")
    plain = text[text.index(".visible") :].replace("neg.s32", "mov.s32").replace("negated", "plain")
    entry = synthetic.entry(f"{text}{plain}\0".encode())
    return build.write("negated_max.fatbin", synthetic.container(entry))


def with_branches(count, kernel=KERNEL):
    start = "    { .reg .pred %p; setp.eq.u32 %p, %r1, 0;\n" + "@%p bra END;\n" * count + "}\n"
    return kernel.replace("    neg.s32", f"{start}    neg.s32").replace("    ret;", "END: ret;")


SELECTING = re.sub(
    r"max.s32 (.*), (.*), (.*);",
    r"{ .reg .pred %q; setp.gt.s32 %q, \2, \3; selp.b32 \1, \2, \3, %q; }",
    KERNEL,
)
NESTED = with_branches(2)


def loses_negation(cubin):
    code = judges.machine_code(cubin)
    return code[".text.negated_max"] == code[".text.plain_max"]


def added_cubin(path):
    return fatbins.entries(next(fatbins.containers(path.read_bytes())))[-1].payload


def maker(path):
    (addition,) = record.read(path).additions
    return ".".join(map(str, addition[3:5]))


DRIVERS = (535, 550, 555, 560, 565, 570, 575, 580, None)
# For each of those drivers: the release, or a dash where the module is left.
CHOICES = {
    ("a100", "7.0"): "12.6 12.6 12.6 12.6 12.6 12.6 12.6 13.5 11.8",
    ("a100", "8.2"): "12.6 12.6 12.6 12.6 12.6 12.6 12.6 13.5 12.6",
    ("a100", "8.7"): "- - - - - - - 13.5 13.5",
    ("v100", "8.7"): "12.9 12.9 12.9 12.9 12.9 12.9 12.9 12.9 12.9",
    ("h100", "7.0"): "11.8 11.8 11.8 11.8 11.8 11.8 11.8 13.5 11.8",
    ("h100", "8.2"): "- - - - - - - 13.5 13.5",
    ("b200", "7.0"): "- - - - - - - 13.5 13.5",
    ("rtx5090", "7.0"): "- - - - - - - 13.5 13.5",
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
        path = fatpatch.copy(module(build, version, NESTED))
        options = [f"--driver={driver}"] if driver else []
        if fatpatch.attempt(gpu, path, *options).returncode == 1:
            assert path.read_bytes() == module(build, version, NESTED).read_bytes()
            chosen.append("-")
        else:
            assert not loses_negation(added_cubin(path))
            chosen.append(maker(path))
    assert " ".join(chosen) == CHOICES[gpu, version]


@pytest.mark.parametrize(
    ("gpu", "kernel", "release"),
    [
        ("h100", KERNEL, None),
        ("h100", with_branches(2, SELECTING), "12.6"),
        ("h100", KERNEL.replace(".visible", "\n" * 200_000 + ".visible"), None),
        ("b200", KERNEL, None),
        ("b200", with_branches(1, SELECTING), "12.9"),
        ("rtx5090", with_branches(1), "12.9"),
        ("rtx5090", NESTED, None),
        ("rtx5090", KERNEL.replace("max.s32", "div.s32"), None),
    ],
    ids=[
        "max",
        "no max",
        "late",
        "both faults",
        "neither",
        "one branch",
        "two branches",
        "division",
    ],
)
def test_an_old_driver_gets_the_code_that_cannot_meet_a_fault(
    fatpatch, build, gpu, kernel, release
):
    offer(fatpatch, *INSTALLED)
    source = module(build, "8.2", kernel)
    path, status = fatpatch.copy(source), int(not release)
    before = fatpatch["check"].json(gpu, path, "--driver=570", status=1)
    assert before.totals["fixable"] == bool(release)
    report = fatpatch.json(gpu, path, "--driver=570", status=status)
    assert report.verdicts("reason") == before.verdicts("reason")
    assert not fatpatch["check"].json(gpu, path, "--driver=570", status=status).input["findings"]
    text = fatbins.entries(source.read_bytes())[0].payload.rstrip(b"\0")
    packing = (gpu, build.write("kernel.ptx", text), "--driver=570", "-o", "new")
    fatpatch["pack"].run(*packing, status=2 * status)
    if release:
        assert maker(path) == release and not loses_negation(added_cubin(path))
        assert not any(ptxas["fault"] for ptxas in report["ptxas"])
    else:
        assert report.verdicts("reason") == ["no-sound-ptxas"]
        assert "driver 580" in report.verdicts("detail")[0]
        assert path.read_bytes() == source.read_bytes()


def test_a_module_is_left_until_its_sound_release_is_installed(fatpatch, build):
    offer(fatpatch, corpus.cuda12_6, corpus.cuda12)
    path = fatpatch.copy(module(build, "8.2"))
    report = fatpatch.json("h100", path, status=1)
    assert report.verdicts("reason") == ["no-sound-ptxas"]
    assert "nvidia-cuda-nvcc>=13.5" in report.verdicts("detail")[0]
    assert path.read_bytes() == module(build, "8.2").read_bytes()


@pytest.mark.parametrize("was_patched", [False, True], ids=["left", "faulty"])
def test_the_commands_agree_across_an_upgrade_of_the_driver(fatpatch, build, was_patched):
    env = environments.Environment(fatpatch.directory / "env", build)
    path = env.write("lib/kernels.fatbin", module(build, "8.2").read_bytes())
    load_driver(fatpatch, "570.86.15")
    if was_patched:
        fatpatch.ptxas = [corpus.cuda12_6() / "ptxas"]
        fatpatch.run("h100", env.path)
    offer(fatpatch, *INSTALLED)
    before = path.read_bytes()
    commands = (("add-arch", "h100"), ("check", "h100"), ("doctor", "--arch=h100"), ("sync",))
    for verb, *arguments in commands:
        said = fatpatch[verb].run(*arguments, env.path, status=1).stdout
        assert "580" in said and ("faulty" in said) == was_patched, said
    for _ in range(2):
        said = fatpatch["status"].run(env.path, status=int(was_patched)).stdout
        assert ("faulty" in said) == was_patched and "fatpatch sync" not in said

    # The request stays one for the old driver, which other machines may have.
    load_driver(fatpatch, "580.95.05")
    assert "run add-arch again" in fatpatch["sync"].run(env.path, status=1).stderr
    assert "run add-arch again" in fatpatch["status"].run(env.path, status=int(was_patched)).stderr
    assert path.read_bytes() == before
    assert fatpatch["check"].json("h100", env.path, status=1).totals["fixable"] == 1
    fatpatch.run("h100", env.path)
    assert maker(path) == "13.5" and not loses_negation(added_cubin(path))
    assert not fatpatch["status"].run(env.path).stderr
    fatpatch["check"].run("h100", env.path)


def test_status_sees_the_driver_change_where_none_was_recorded(fatpatch, build):
    env = environments.Environment(fatpatch.directory / "env", build)
    path = env.write("lib/kernels.fatbin", module(build, "8.2").read_bytes())
    offer(fatpatch, *INSTALLED)
    env.write("fatpatch.toml", 'version = 1\n[[request]]\ngpus = "sm_90"\n')
    load_driver(fatpatch, "570.86.15")
    fatpatch["status"].run(env.path)
    load_driver(fatpatch, "580.95.05")
    fatpatch["status"].run(env.path, status=1)
    fatpatch["sync"].run(env.path)
    assert maker(path) == "13.5"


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
            if is_listed:
                path = fatpatch.copy(module(build, kernel=SELECTING))
                fatpatch.run(target, path, "--no-cache")
                assert not loses_negation(added_cubin(path)), (version, target)
