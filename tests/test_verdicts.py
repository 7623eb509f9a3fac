"""Every command gives one verdict and one cure. Those that take a history are in test_sequences."""

import csv
import html
import io
import re

import pytest

from devkit import corpus
from support import oci, wheels
from support.environments import Environment, binary, ptx
from support.sequences.packages import fatbin, library
from support.tools import run, snapshot

CUDNN = "nvidia/cudnn/lib/libcudnn_ops.so.9"
CURE = {"--sidecar", "--include-nvidia"}


@pytest.fixture
def env(fatpatch, build):
    """Its own library runs natively."""
    env = Environment(fatpatch.directory / "env", build)
    env.library(f"{env.site}/own/libown.so", fatbin(build, "own", (120,)))
    return env


def with_ptx(build):
    return binary(build, fatbin(build, "cudnn"))


def image_of(env):
    files = [oci.entry(f"opt/env/{n}", (env.path / n).read_bytes()) for n in snapshot(env.path)]
    return oci.write(env.path.with_name("image"), oci.layer(*files)).path


def report_of(fatpatch, verb, path, *options, status):
    arch = "--arch=sm_120" if verb == "doctor" else "sm_120"
    return fatpatch[verb].json(arch, path, *options, status=status)


def advice(report):
    advisers = (report.input, *report.input["findings"])
    return [step["arguments"] for adviser in advisers for step in adviser["next_steps"]]


def store_cures(commands):
    return {tuple(words) for words in commands if set(words) >= CURE}


def test_nvidias_jit_has_the_same_cure_everywhere(fatpatch, build, env):
    cudnn = env.write(f"{env.site}/{CUDNN}", with_ptx(build))
    page = fatpatch.directory / "page.html"
    found = {}
    for verb, options in (("check", [f"--html={page}"]), ("doctor", []), ("add-arch", [])):
        # The status is another test's.
        report = report_of(fatpatch, verb, env.path, *options, "--fail-on=never", status=0)
        found[verb] = store_cures(advice(report))
    shown = re.findall("<code>(.*?)</code>", page.read_text())
    found["page"] = store_cures(html.unescape(text).split() for text in shown)
    assert len(found["check"]) == 1 and all(each == found["check"] for each in found.values()), (
        found
    )

    ((_, verb, *arguments),) = found["check"]
    fatpatch[verb].run(*arguments)
    assert cudnn.read_bytes() == with_ptx(build)
    for verb in ("check", "doctor"):
        assert not store_cures(advice(report_of(fatpatch, verb, env.path, status=0)))


@pytest.mark.parametrize("verb", ["check", "doctor", "add-arch"])
@pytest.mark.parametrize("kind", ["environment", "image"])
def test_nvidias_jit_sets_the_status_where_a_user_will_wait(fatpatch, build, env, kind, verb):
    env.write(f"{env.site}/{CUDNN}", with_ptx(build))
    path = image_of(env) if kind == "image" else env.path
    report = report_of(fatpatch, verb, path, status=1)
    assert report.input["kind"] == kind and store_cures(advice(report))


def test_doctor_survives_an_image_with_nvidias_library(fatpatch, build, env):
    env.write(f"{env.site}/{CUDNN}", with_ptx(build))
    report = report_of(fatpatch, "doctor", image_of(env), "--fail-on=never", status=0)
    assert [file["totals"][0]["needs_jit"] for file in report.files if file["nvidia"]] == [1]


def test_sync_and_status_judge_only_what_was_asked_for(fatpatch, build, env):
    env.write(f"{env.site}/{CUDNN}", with_ptx(build))
    env.write(f"{env.site}/own/libold.so", library(build, "kernel_a1").read_bytes())
    fatpatch.run("sm_120", env.path, status=1)
    for verb in ("status", "sync", "status"):
        fatpatch[verb].run(env.path)


@pytest.mark.parametrize("verb", ["check", "add-arch"])
def test_nvidias_jit_sets_no_status_in_a_wheel(fatpatch, build, verb):
    own = build.write("own.so", binary(build, fatbin(build, "own", (120,))))
    members = wheels.members_for(own, {CUDNN: with_ptx(build)})
    wheel = wheels.write(fatpatch.directory / wheels.NAME, members)
    report = report_of(fatpatch, verb, wheel, status=0)
    assert [file["totals"][0]["needs_jit"] for file in report.files if file["nvidia"]] == [1]
    assert not store_cures(advice(report))


def assert_nothing_to_do(fatpatch, env):
    """After the README's command. Gives check's report."""
    result = fatpatch.run("sm_120", env.path, *sorted(CURE))
    assert "CUDA_CACHE_MAXSIZE" not in result.stdout + result.stderr
    for verb in ("add-arch", "doctor", "check"):
        report = report_of(fatpatch, verb, env.path, status=0)
        assert not [w for w in advice(report) if "add-arch" in w or "MAXSIZE" in " ".join(w)]
        assert not [f for f in report.input["findings"] if f["fault"] or "jit" in f["name"]]
    for verb in ("sync", "status"):
        fatpatch[verb].run(env.path)
    return report


def test_a_little_ptx_in_nvidias_library_is_no_fault(fatpatch, build, env):
    """As in the cuFile that comes with PyTorch."""
    path = env.library(f"{env.site}/nvidia/cufile/lib/libcufile.so.0", ptx(build, version="8.8"))
    for verb in ("check", "doctor", "add-arch"):
        report = report_of(fatpatch, verb, env.path, status=0)
        assert not advice(report) and "jit" not in str(report.input["findings"])
    assert "NVIDIA's libraries." not in " ".join(fatpatch.run("sm_120", env.path).stdout.split())
    fatpatch["fix"].run(env.path, "--arch=sm_120")
    for verb in ("sync", "status"):
        fatpatch[verb].run(env.path)
    # It counts where it is named, and where the driver cannot compile it.
    for verb in ("check", "doctor"):
        report_of(fatpatch, verb, path, status=1)
        report_of(fatpatch, verb, env.path, "--driver=570", status=1)


@pytest.mark.parametrize("name", ["libcudadevrt.a", "libown.a"])
def test_a_static_archive_in_an_environment_is_never_loaded(fatpatch, build, env, name):
    """Its relocatable code is of the kind that no store serves."""
    options = ("-c", "-rdc=true", "-gencode=arch=compute_52,code=[sm_52,compute_52]")
    archive = env.path / "lib" / name
    run("ar", "rc", archive, build.nvcc("kernels.o", *options))
    assert_nothing_to_do(fatpatch, env)


@pytest.mark.parametrize("name", ["libcupti.so.2021.1.1", "libnvperf_target.so"])
def test_a_program_runs_without_nvidias_profiler(fatpatch, build, env, name):
    source = build.write("module.S", wrapped(fatbin(build, "old", (70, 80), with_ptx=False)))
    made = build.make("profiler.so", "gcc", "-shared", "-nostdlib", source)
    env.write(f"lib/{name}", made.read_bytes())
    assert_nothing_to_do(fatpatch, env)


def test_nvidias_modules_for_other_gpus_are_variants(fatpatch, build, env):
    """As in cuDNN 8, the rest of the library has only PTX for this GPU."""
    modules = (fatbin(build, "cudnn"), fatbin(build, "old", (70, 80), with_ptx=False))
    parts = [build.write("module.S", wrapped(module)) for module in modules]
    made = build.make("cudnn.so", "gcc", "-shared", "-nostdlib", *parts)
    env.write(f"{env.site}/{CUDNN}", made.read_bytes())
    (file,) = (f for f in assert_nothing_to_do(fatpatch, env).files if f["nvidia"])
    assert [module["verdicts"][0]["reason"] for module in file["modules"]] == [
        "has-sass",
        "variant",
    ]


def wrapped(module):
    """As testdata/wrapper.S, but with no global name, so that a library can have several."""
    return f"""
        .section .note.GNU-stack, "", @progbits
        .section .nv_fatbin, "a"
        .balign 8
    blob:
        .incbin "{module}"
        .section .nvFatBinSegment, "aw"
        .balign 8
        .long 0x466243B1, 1
        .quad blob, 0
    """


def test_a_library_that_is_a_link_out_has_one_cure(fatpatch, build, env):
    outside = fatpatch.copy(library(build, "kernel_a1"), "elsewhere/libold.so")
    (env.path / env.site / "own/libold.so").symlink_to(outside)
    check, doctor = (
        {
            tuple(w)
            for w in advice(report_of(fatpatch, verb, env.path, status=1))
            if "--sidecar" in w
        }
        for verb in ("check", "doctor")
    )
    assert check == doctor and len(check) == 1
    ((_, verb, *arguments),) = check
    fatpatch[verb].run(*arguments)
    assert outside.read_bytes() == library(build, "kernel_a1").read_bytes()
    for verb in ("check", "doctor"):
        report_of(fatpatch, verb, env.path, status=0)


@pytest.mark.parametrize("beside", ["nothing", "jit", "cannot run"])
@pytest.mark.parametrize("table", ["site", "environments"])
def test_a_table_names_faulty_code_first(fatpatch, build, env, table, beside):
    faulty = Environment(fatpatch.directory / "bad", build)
    patched = faulty.write("lib/libpatched.so", build.library().read_bytes())
    fatpatch.ptxas = [corpus.cuda12() / "ptxas"]
    fatpatch.run("sm_120", patched)
    if beside != "nothing":
        faulty.library("lib/libother.so", fatbin(build, "other", with_ptx=beside == "jit"))
    site = fatpatch.directory / "site.toml"
    site.write_text('[new]\ngpu = "sm_120"\ndriver = 590\n')
    arguments = (f"--site={site}" if table == "site" else "sm_120", "bad", "env")

    text = fatpatch["check"].run(*arguments, status=1).stdout
    cells = dict(re.findall(r"^(bad|env)  +(\S+(?: \S+)*)", text, re.M))
    assert cells["bad"].startswith("faulty ptxas") and cells["env"] == "native", text
    _, *rows, _ = csv.reader(
        io.StringIO(fatpatch["check"].run(*arguments, "--csv", status=1).stdout)
    )
    assert [row[:2] for row in rows] == [["bad", "faulty ptxas"], ["env", "native"]]
    rows = fatpatch["check"].json(*arguments, status=1)["table"]["rows"]
    assert [row["cells"][0]["faulty"] for row in rows] == [4, 0]
