"""What the commands put into a sidecar store, and what they say of one."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from devkit import corpus
from support import manual, pe, record, sidecars, wheels
from support.builds import assert_gained, parse_observation
from support.environments import Findings
from support.sidecars import CALL, DIRECT, STORE, fill, observe, packs
from support.tools import run, snapshot

NVIDIAS = "libcublas.so.11"


@pytest.fixture
def environment(fatpatch, build):
    """With a library that may be patched, and one of NVIDIA's."""
    environment = wheels.Environment(fatpatch.directory / "venv")
    shutil.copy(build.library(DIRECT), environment.site / "libown.so")
    shutil.copy(build.library(DIRECT, "-Wl,-z,now"), environment.site / NVIDIAS)
    return environment


def in_python(root, name):
    (library,) = root.glob(f"lib/python*/site-packages/{name}")
    result = sidecars.start(root / "bin/python", "-c", CALL, library)
    assert result.stderr == ""
    return parse_observation(result.stdout)


def actions(report):
    return {Path(file["path"]).name: file["action"] for file in report.input["files"]}


def findings(fatpatch, *arguments, status):
    return Findings(fatpatch["verify"].json(*arguments, status=status))


def test_an_environments_python_needs_nothing_more_even_once_moved(fatpatch, environment):
    before = {name: in_python(environment.path, name) for name in ("libown.so", NVIDIAS)}
    original = (environment.site / NVIDIAS).read_bytes()
    report = fatpatch.json("sm_120", environment.path, "--sidecar", "--include-nvidia")
    assert actions(report) == {"libown.so": "written", NVIDIAS: "stored"}
    assert report.input["sidecar"] == str(environment.path / STORE)
    assert (environment.site / NVIDIAS).read_bytes() == original
    moved = environment.path.rename(fatpatch.directory / "some where else")
    for name, seen in before.items():
        assert_gained(seen, in_python(moved, name), 120)
    files = fatpatch["check"].json("sm_120", moved, "--include-nvidia").input["files"]
    assert [(f["totals"][0]["served"], f["totals"][0]["in_sidecar"]) for f in files] == [
        (4, 4),
        (4, 0),
    ]
    assert findings(fatpatch, moved, status=0) == {}


@pytest.mark.full
def test_a_conda_environment_keeps_its_store_when_it_is_packed(fatpatch, build):
    prefix = fatpatch.directory / "env"
    run("cp", "-a", corpus.small_python_environment(), prefix)
    library = shutil.copy(build.library(DIRECT), prefix / "lib" / NVIDIAS)
    fatpatch.run("sm_120", prefix, "--sidecar", "--include-nvidia")
    archive, unpacked = fatpatch.directory / "packed.tar", fatpatch.directory / "unpacked"
    run(corpus.conda_pack(), "--prefix", prefix, "--ignore-missing-files", "--output", archive)
    before = build.observe(library)
    shutil.rmtree(prefix)
    unpacked.mkdir()
    run("tar", "-xf", archive, "-C", unpacked)
    seen = run(unpacked / "bin/python", "-c", CALL, unpacked / "lib" / NVIDIAS)
    assert_gained(before, parse_observation(seen), 120)


def nvidias_packs(environment):
    return sidecars.packs_of(environment.path / STORE, NVIDIAS)


def test_nvidias_libraries_need_consent_and_the_summary_gives_the_command(
    fatpatch, build, environment
):
    shutil.copy(build.slow_library(DIRECT), environment.site / NVIDIAS)
    before = in_python(environment.path, NVIDIAS)
    for options in ((), ("--sidecar",)):
        result = fatpatch.run("sm_120", environment.path, *options, status=1)
        assert not nvidias_packs(environment)
        *_, command = fatpatch.printed_commands(result)
        assert command == f"fatpatch add-arch sm_120 {environment.path} --sidecar --include-nvidia"
    fatpatch.run(*command.split()[2:])
    assert_gained(before, in_python(environment.path, NVIDIAS), 120)


def test_sidecar_only_changes_no_file_and_restore_removes_all(fatpatch, environment):
    before = snapshot(environment.path)
    options = ("sm_120", environment.path, "--sidecar-only", "--include-nvidia")
    assert set(actions(fatpatch.json(*options, "--dry-run")).values()) == {"would-write"}
    assert snapshot(environment.path) == before
    assert set(actions(fatpatch.json(*options)).values()) == {"stored"}
    assert before.items() < snapshot(environment.path).items()
    in_python(environment.path, NVIDIAS)
    fatpatch["restore"].run(environment.path)
    assert snapshot(environment.path) == before and not (environment.path / STORE).exists()


def test_what_cannot_be_embedded_is_stored_beside_the_patch(fatpatch, build):
    options = ("-shared", "-fPIC", "-DCASE=pointer_in_data", "misleading.c", "wrapper.S")
    unproved = fatpatch.copy(build.link("libunproved.so", *options), "app/libunproved.so")
    assert "unproved-reference" in fatpatch.json(
        "sm_120", unproved, "--dry-run", status=1
    ).verdicts("reason")
    report = fatpatch.json("sm_120", unproved.parent, "--sidecar")
    assert report.totals["served"] == report.totals["modules"] > report.totals["in_sidecar"] > 0
    assert record.read(unproved).original == build.link("libunproved.so", *options).read_bytes()
    (step,) = report.input["next_steps"]
    assert step["arguments"][:4] == ["fatpatch", "run", "--sidecar-dir", report.input["sidecar"]]
    assert fatpatch["check"].json("sm_120", unproved).totals == report.totals | {
        "compiled": 0,
        "cached": 0,
        "already_served": report.totals["modules"],
    }


def test_a_signed_file_keeps_its_signature(fatpatch, build, build_windows):
    signed = pe.rebuilt(build, build_windows.mingw(DIRECT), pe.sign)
    path = fatpatch.copy(signed, "app/fixture.dll")
    result = fatpatch.run("sm_120", path.parent, status=1)
    safe, risky = fatpatch.printed_commands(result)
    assert safe.endswith(" --sidecar") and risky.endswith(" --drop-signature")
    report = fatpatch.json("sm_120", path.parent, "--sidecar")
    assert report.totals["in_sidecar"] == report.totals["modules"]
    assert path.read_bytes() == signed.read_bytes()


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as a second user needs root")
def test_a_read_only_tree_is_served_from_a_store_elsewhere(fatpatch, build):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        shared = Path(name)
        library = fatpatch.copy(build.library(DIRECT), shared / "app/libfixture.so")
        fatpatch.path = Path(shutil.copy(fatpatch.path, shared))
        fatpatch.ptxas = [shutil.copy(corpus.cuda12() / "ptxas", shared)]
        fatpatch.variables["TMPDIR"] = name
        shared.chmod(0o777)
        nobody = {"user": 65534, "group": 65534, "extra_groups": []}
        arguments = ("sm_120", library.parent, "--no-cache", "--sidecar")
        assert "--sidecar-dir" in fatpatch.run(*arguments, status=2, **nobody).stderr
        fatpatch.run(*arguments, "--sidecar-dir", shared / "store", **nobody)
        seen = observe(shared / "store", build.caller(), library)
        assert_gained(build.observe(library), seen, 120)


def test_a_second_run_compiles_only_what_is_new(fatpatch, build):
    library = fatpatch.copy(build.library(DIRECT), "app/libfixture.so")
    runs = fatpatch.use_counting_ptxas()
    arguments = (library.parent, "--sidecar-only", "--no-cache")
    fatpatch.run("sm_120", *arguments)
    store, count = library.parent / STORE, len(runs.read_text().split())
    before, pack_count = snapshot(store), len(packs(store))
    assert fatpatch.json("sm_120", *arguments).input["action"] == "unchanged"
    assert (snapshot(store), len(runs.read_text().split())) == (before, count)
    fatpatch.run("sm_90", *arguments)
    assert (len(packs(store)), len(runs.read_text().split())) == (pack_count, 2 * count)
    assert_gained(build.observe(library), observe(store, build.caller(), library), 90, 120)


def test_an_upgrade_is_reported_and_the_next_run_drops_what_is_stale(fatpatch, build, environment):
    arguments = ("sm_120", environment.path, "--sidecar", "--include-nvidia")
    fatpatch.run(*arguments)
    (environment.site / "libown.so").unlink()
    old = nvidias_packs(environment)
    other = build.pack(build.ptx().replace("scale", "stretch"))
    upgraded = sidecars.wrapping(build, other)
    shutil.copy(upgraded, environment.site / NVIDIAS)
    assert in_python(environment.path, NVIDIAS) == build.observe(upgraded)
    checked = fatpatch["check"].json("sm_120", environment.path, "--include-nvidia", status=1)
    diagnosed = fatpatch["doctor"].attempt("--arch=sm_120", environment.path)
    assert NVIDIAS in Findings(checked)["stale-sidecar"]["text"]
    assert "has changed or gone" in diagnosed.stdout
    assert "stale-sidecar" in findings(fatpatch, environment.path, status=0)
    fatpatch.run(*arguments)
    assert old and not any(path.parent.exists() for path in old)
    assert_gained(build.observe(upgraded), in_python(environment.path, NVIDIAS), 120)

    (environment.site / NVIDIAS).unlink()
    fatpatch.run(*arguments)
    assert not list(environment.path.rglob("*fatpatch?sidecar*"))


def test_a_run_that_leaves_a_file_out_keeps_its_code(fatpatch, environment):
    arguments = ("sm_120", environment.path, "--sidecar")
    fatpatch.run(*arguments, "--include-nvidia")
    before = snapshot(environment.path / STORE)
    for options in ((), ("--exclude", "libcublas*")):
        fatpatch.run(*arguments, *options)
        assert snapshot(environment.path / STORE) == before
    fatpatch.run("sm_120", environment.site / "libown.so", "--sidecar")
    assert snapshot(environment.path / STORE) == before


def test_damage_and_a_lost_activation_are_reported_and_mended(fatpatch, environment):
    arguments = ("sm_120", environment.path, "--sidecar", "--include-nvidia")
    fatpatch.run(*arguments)
    before = snapshot(environment.path)
    for pack in nvidias_packs(environment):
        os.truncate(pack, pack.stat().st_size // 2)
    (environment.site / "fatpatch-sidecar.pth").unlink()
    assert findings(fatpatch, environment.path, status=1).faults == {
        "damaged-sidecar",
        "unused-sidecar",
    }
    fatpatch.run(*arguments)
    assert snapshot(environment.path) == before


def test_python_starts_quietly_once_its_store_is_gone(fatpatch, build, environment):
    fatpatch.run("sm_120", environment.path, "--sidecar", "--include-nvidia")
    shutil.rmtree(environment.path / STORE)
    assert in_python(environment.path, NVIDIAS) == build.observe(environment.site / NVIDIAS)


def test_two_trees_share_a_store_and_one_leaves_it(fatpatch, build):
    first = fatpatch.copy(build.library(DIRECT), "first/libfixture.so")
    second = fatpatch.copy(build.library(DIRECT, "-Wl,-z,now"), "second/libfixture.so")
    fill(fatpatch, first.parent)
    store = fill(fatpatch, second.parent)
    fatpatch["restore"].run(first.parent, "--sidecar-dir", store)
    assert list(sidecars.manifests(store)) == [str(second.parent)]
    assert_gained(build.observe(second), observe(store, build.caller(), second), 120)


def test_nothing_of_a_store_goes_into_a_package(fatpatch, build):
    members = wheels.members_for(build.library(), {f"demo/{NVIDIAS}": build.library().read_bytes()})
    wheel = wheels.write(fatpatch.directory / "app" / wheels.NAME, members)
    fatpatch.attempt("sm_120", wheel.parent, "--sidecar", "--include-nvidia")
    (patched,) = set(wheel.parent.iterdir()) - {wheel}
    assert wheels.read(patched, f"demo/{NVIDIAS}") == build.library().read_bytes()


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["add-arch", "sm_120", "libfixture.so", "--sidecar"], "name one with --sidecar-dir"),
        (["add-arch", "sm_120", ".", "--sidecar", "-o", "out"], "-o"),
        (["check", "sm_120", ".", "--sidecar-dir", "absent"], "absent is not a directory"),
        (["run", "--", "true"], "run needs the store"),
        (["run", "--sidecar-dir", ".", "--", "true"], "no sidecar store"),
    ],
)
def test_mistakes_are_named(fatpatch, build, arguments, saying):
    fatpatch.copy(build.library())
    assert saying in fatpatch[arguments[0]].run(*arguments[1:], status=2).stderr


def test_run_hands_on_arguments_and_status(fatpatch, build):
    store = fill(fatpatch, fatpatch.copy(build.fatbin())).rename(fatpatch.directory / "a store")
    launch = fatpatch["run"]
    script = ("sh", "-c", 'echo "$1"; exit 7', "sh", "--json $x")
    result = launch.run("--sidecar-dir", store, "--", *script, status=7)
    assert (result.stdout, result.stderr) == ("--json $x\n", "")
    assert "cannot run absent" in launch.run("--sidecar-dir", store, "absent", status=2).stderr


def test_fatpatch_exe_fills_a_store_that_windows_uses(fatpatch, build_windows, wine):
    path = fatpatch.copy(build_windows.mingw(DIRECT), "app/fixture.dll")
    fatpatch.copy(build_windows.spy, f"app/{build_windows.spy.name}")
    ptxas = corpus.cuda12_for_windows() / "ptxas.exe"
    options = ("--sidecar-only", "--no-cache", f"--ptxas={ptxas}")
    wine.run(wine.fatpatch, "add-arch", "sm_120", path.parent, *options)
    command = ("--sidecar-dir", path.parent / STORE, "--", build_windows.caller, path)
    _, *seen = parse_observation(wine.run(wine.fatpatch, "run", *command))
    assert_gained(wine.observe(build_windows, path), seen, 120)
    totals = fatpatch["check"].json("sm_120", path, "--driver=570").totals
    assert totals["in_sidecar"] == totals["modules"] > 0


def test_the_manuals_line_for_a_dockerfile(fatpatch, build):
    program = build.executable(DIRECT)
    fatpatch.run("sm_120", program, "--sidecar-only", "--sidecar-dir=var/store")
    (line,) = manual.commands("docs/site.md", "ENV LD_PRELOAD=")
    library = fatpatch.directory / line.partition("=/")[2]
    seen = sidecars.start(program, LD_PRELOAD=str(library)).stdout
    assert_gained(build.observe(program), parse_observation(seen), 120)


def test_include_nvidia_always_means_the_store(fatpatch, build, environment):
    nvidias = environment.site / NVIDIAS
    before = nvidias.read_bytes()
    report = fatpatch.json("sm_120", environment.path, "--include-nvidia")
    (file,) = (each for each in report.input["files"] if each["nvidia"])
    assert (file["action"], file["totals"][0]["in_sidecar"]) == ("stored", 4)
    for arguments in ((environment.path, "-o", "layer"), (fatpatch.copy(nvidias),)):
        fatpatch.run("sm_120", *arguments, "--include-nvidia", status=2)
    assert nvidias.read_bytes() == before == (fatpatch.directory / NVIDIAS).read_bytes()
    assert not (fatpatch.directory / "layer").exists()
