"""check: what will happen on a GPU, and the command that cures it."""

import re

import pytest

from devkit import corpus
from support import images, wheels
from support.machine import follow


def only(build, *arches):
    return build.fatbin(*(f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in arches))


def test_it_agrees_with_add_arch_and_needs_no_ptxas(fatpatch, build):
    path = fatpatch.copy(build.library())
    check = fatpatch["check"]
    check.ptxas = ["/no/such/ptxas"]
    report = check.json("sm_70,sm_120", path, status=1)
    planned = fatpatch.json("sm_70,sm_120", path, "--dry-run")
    for field in ("outcome", "reason", "before", "ptx_size"):
        assert report.verdicts(field) == planned.verdicts(field)
    assert report.verdicts("after") == ["native", "jit"] * 4
    assert path.read_bytes() == build.library().read_bytes() and not fatpatch.cache.exists()
    assert re.search(
        r"4 JIT \([\d.]+ kB of PTX, roughly 1 s\)", check.run("120", path, status=1).stdout
    )
    check.run("sm_120", path, "--fail-on=cannot-run")


@pytest.mark.parametrize("name", ["-it's a $(wheel).so", "demo-1.0-py3-none-any.whl"])
def test_the_printed_command_cures_it(fatpatch, build, name):
    path = fatpatch.copy(build.library(), name)
    if path.suffix == ".whl":
        wheels.write(path, wheels.members_for(build.library()))
    result = fatpatch["check"].run("rtx5090", "--", name, status=1)
    (command,) = fatpatch.printed_commands(result)
    follow(fatpatch, command)
    cured = next(fatpatch.directory.glob("*fatpatch*.whl"), path)
    result = fatpatch["check"].run("rtx5090", cured)
    assert "runs natively" in result.stdout and not fatpatch.printed_commands(result)


def test_a_risky_cure_is_offered_as_such(fatpatch, build):
    path = fatpatch.copy(build.fatbin("-gencode=arch=compute_90a,code=compute_90a"))
    result = fatpatch["check"].run("sm_86", path, status=1)
    assert "add-arch would not fix this" in result.stdout and "risk" in result.stdout
    follow(fatpatch, *fatpatch.printed_commands(result))
    fatpatch["check"].run("sm_86", path)


def test_several_gpus_give_a_matrix(fatpatch, build):
    fatpatch.copy(build.library(), "tree/a.so")
    fatpatch.copy(only(build, 80), "tree/b.fatbin")
    lines = fatpatch["check"].run("50,70,86", "tree", status=1).stdout.splitlines()
    cells = [re.sub(r"[\d.]+ kB", "N", "|".join(re.split(r"  +", line))) for line in lines[:3]]
    assert cells == [
        "sm_50|sm_70|sm_86|file",
        "cannot run|native|JIT N *|a.so",
        "cannot run|cannot run|native|b.fatbin",
    ]


def test_what_a_driver_cannot_load(fatpatch, build):
    def judge(path, driver, status=1):
        report = fatpatch["check"].json("sm_80", path, f"--driver={driver}", status=status)
        return *report.verdicts("before"), *report.verdicts("outcome"), *report.verdicts("reason")

    # PTX 8.8 needs its own driver, but a cubin from CUDA 12.9 only the first of CUDA 12.
    assert judge(build.fatbin(), 575) == ("jit", "will-compile", "has-ptx")
    assert judge(build.fatbin(), 535) == ("cannot-run", "will-compile", "has-ptx")
    assert judge(build.fatbin(), 470) == ("cannot-run", "cannot", "driver-too-old")
    assert judge(only(build, 80), 525, status=0) == ("native", "already-served", "has-sass")
    assert judge(only(build, 80), 470) == ("cannot-run", "cannot", "driver-too-old")
    newest = build.pack()
    fatpatch.ptxas = [corpus.cuda13() / "ptxas"]
    fatpatch.run("sm_80", newest)
    assert judge(newest, 575) == ("cannot-run", "cannot", "driver-too-old")


def test_a_driver_that_is_older_than_the_gpu(fatpatch, build):
    report = fatpatch["check"].json("sm_120", only(build, 120), "--driver=535", status=1)
    assert report.input["findings"][0]["evidence"] == ["sm_120 needs driver 570, not 535"]


def test_a_module_for_other_gpus_is_told_from_a_hole(fatpatch, build):
    def reasons(name, *parts, arch="sm_70", status=1):
        path = build.write(name, b"".join(part.read_bytes() for part in parts))
        return fatpatch["check"].json(arch, path, status=status).verdicts("reason")

    general, pascal, ampere, both = (
        build.fatbin(),
        only(build, 60),
        only(build, 80),
        only(build, 60, 80),
    )
    assert reasons("libcublas.so", general, pascal, both, status=0) == [
        "has-sass",
        "variant",
        "variant",
    ]
    # It runs on this GPU by its PTX, and so chooses among the rest.
    assert reasons("libcublas.so", general, pascal, ampere, both, arch="sm_120") == [
        "has-ptx",
        *["variant"] * 3,
    ]
    assert reasons("libcublas.so", pascal, ampere) == ["no-ptx"] * 2

    assert reasons("libother.so", general, pascal, ampere, both)[1:] == [
        *["perhaps-variant"] * 2,
        "no-ptx",
    ]
    assert reasons("libother.so", general, pascal) == ["has-sass", "no-ptx"]


def test_nvidias_libraries_set_the_status_only_when_named(fatpatch, build):
    path = fatpatch.copy(build.library(), "tree/libcublas.so.12")
    assert "NVIDIA's; left alone" in fatpatch["check"].run("sm_120", "tree").stdout
    result = fatpatch["check"].run("sm_120", path, status=1)
    (cure,) = fatpatch.printed_commands(result)
    assert "leaves NVIDIA's libraries alone" in result.stdout and cure.endswith("--include-nvidia")


def test_lto_ir_that_a_library_links_itself_is_no_fault(fatpatch, build):
    lto = build.fatbin("-gencode=arch=compute_80,code=lto_80", "-rdc=true")
    report = fatpatch["check"].json("sm_80", fatpatch.copy(lto, "libcufft.so"))
    assert (report.verdicts("reason"), report.totals["needs_jit"]) == (["linked-by-program"], 0)
    assert fatpatch["check"].json("sm_80", lto, status=1).verdicts("before") == ["cannot-run"]


def test_nvidias_linked_code_is_known_by_its_kernels_and_its_neighbours(fatpatch, build):
    def for_volta(kernel):
        source = build.write("a.cu", f'extern "C" __global__ void {kernel}() {{}}')
        options = ("-fatbin", "-gencode=arch=compute_70,code=sm_70")
        return build.make("a.fatbin", corpus.cuda12() / "nvcc", source, *options)

    own, named, other = build.pack(), for_volta("volta_sgemm_32x32_nn"), for_volta("helper")
    order = (other, own, other, named, own, other, own, named, own)
    path = build.write("all.fatbin", b"".join(each.read_bytes() for each in order))
    reasons = fatpatch["check"].json("sm_89", path, status=1).verdicts("reason")
    assert [i for i, reason in enumerate(reasons) if reason == "linked-variant"] == [2, 3, 5, 7]


@pytest.mark.parametrize(("count", "grade"), [(9, "cannot-run"), (10, "unknown")])
def test_one_module_of_many_is_not_said_to_stop_a_file(fatpatch, build, count, grade):
    served, other = (images.fatbin(build, names).read_bytes() for names in ("sm80", "sm60 sm70"))
    path = build.write("all.fatbin", served * count + other)
    assert fatpatch["check"].json("sm_80", path, status=1).totals["grade"] == grade


def test_plus_ptx_demands_that_ptx(fatpatch, build):
    check = fatpatch["check"]
    without = images.fatbin(build, "sm80 sm86")
    check.run("8.0;8.6", without)
    report = check.json("8.0;8.6+PTX", without, status=1)
    assert report.verdicts("reason") == ["has-sass", "ptx-missing"]
    assert not fatpatch.printed_commands(check.run("8.0;8.6+PTX", without, status=1))
    with_ptx = images.fatbin(build, "sm80 ptx80")
    check.run("8.0+PTX;8.6", with_ptx)
    check.run("8.0;8.6+PTX", with_ptx, status=1)


@pytest.mark.parametrize(
    "command", [("check", "12.4"), ("add-arch", "11.8"), ("doctor", "--arch=12.8")], ids=" ".join
)
def test_a_cuda_version_is_not_taken_for_a_gpu(fatpatch, build, command):
    verb, version = command
    path = fatpatch.copy(build.library())
    assert "is a CUDA version, not a GPU" in fatpatch[verb].run(version, path, status=2).stderr
    assert path.read_bytes() == build.library().read_bytes()


@pytest.mark.parametrize("command", [["check", "sm_80"], ["add-arch", "sm_80"], ["list"]])
def test_each_directory_that_was_named_gets_its_line(fatpatch, tmp_path, command):
    directories = [tmp_path / "first", tmp_path / "second"]
    for directory in directories:
        directory.mkdir()
    lines = fatpatch[command[0]].run(*command[1:], *directories).stdout.splitlines()
    assert [line.split(";")[0] for line in lines] == [f"{d}: no GPU code" for d in directories]
