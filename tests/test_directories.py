"""Installed environments, and other directories."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from devkit import corpus
from support import condas, record, wheels
from support.tools import sha256, snapshot


def changed(before, after):
    return {name for name in before | after if before.get(name) != after.get(name)}


def test_a_virtual_environment(fatpatch, build, venv):
    assert (venv.site / wheels.LIBRARY).stat().st_nlink > 1
    cache, before = snapshot(fatpatch.directory / "uv-cache"), snapshot(venv.site)
    summary = fatpatch.run("sm_120", venv.path).stdout
    assert changed(before, snapshot(venv.site)) == {wheels.LIBRARY, f"{wheels.INFO}/RECORD"}
    assert snapshot(fatpatch.directory / "uv-cache") == cache
    wheels.assert_installed_records_true(venv.site)
    assert "CUDA_DISABLE_PTX_JIT=1" in summary and "CUDA_CACHE_MAXSIZE" not in summary

    after = snapshot(venv.site)
    assert fatpatch.json("sm_120", venv.path).input["action"] == "unchanged"
    assert snapshot(venv.site) == after
    venv.shell("pip uninstall --yes demo")
    assert not (venv.site / wheels.LIBRARY).exists()


def test_a_conda_environment(fatpatch, clients):
    cache = snapshot(clients.cache)
    report = fatpatch.json("sm_120", clients.prefix)
    assert [file["action"] for file in report.input["files"]] == ["written"] * 3
    assert snapshot(clients.cache) == cache
    assert "no packages with altered files" in clients.doctor()
    wheels.assert_installed_records_true(clients.prefix / condas.SITE)


@pytest.mark.parametrize("lost", [["conda-meta"], ["conda-meta", "RECORD"]])
def test_the_next_run_finishes_what_a_killed_one_left(fatpatch, clients, lost):
    places = {
        "conda-meta": clients.prefix / f"conda-meta/{condas.STEM}.json",
        "RECORD": clients.prefix / condas.SITE / wheels.INFO / "RECORD",
    }
    old = {name: places[name].read_bytes() for name in lost}
    fatpatch.run("sm_120", clients.prefix)
    finished = snapshot(clients.prefix)
    for name, content in old.items():
        places[name].write_bytes(content)
    assert "no packages with altered files" not in clients.doctor()
    fatpatch.run("sm_120", clients.prefix)
    assert snapshot(clients.prefix) == finished


def test_output_holds_only_the_changed_files(fatpatch, clients):
    (clients.prefix / "conda-meta/frozen").touch()
    before = snapshot(clients.prefix)
    for options in ((), ("--dry-run",)):
        assert "is frozen" in fatpatch.run("sm_120", clients.prefix, *options, status=2).stderr
    fatpatch.run("sm_120", clients.prefix, "-o", "layer")
    assert snapshot(clients.prefix) == before

    fatpatch.run("sm_120", clients.prefix, "--override-frozen")
    after = snapshot(clients.prefix)
    (fatpatch.directory / "layer/fatpatch.toml").unlink()
    assert snapshot(fatpatch.directory / "layer") == {
        n: after[n] for n in changed(before, after) - {condas.LINK, "fatpatch.toml"}
    }


def test_naming_a_part_of_an_environment_respects_all_of_it(fatpatch, clients):
    parts = (clients.prefix / condas.LIBRARY, clients.prefix / "lib")
    (clients.prefix / "conda-meta/frozen").touch()
    for part in parts:
        assert "is frozen" in fatpatch.run("sm_120", part, status=2).stderr
    for part in parts:
        fatpatch.run("sm_120", part, "--override-frozen")
        assert "no packages with altered files" in clients.doctor()
        wheels.assert_installed_records_true(clients.prefix / condas.SITE)


@pytest.mark.parametrize("step", [1, -1])
def test_a_file_named_beside_its_environment_is_patched_once(fatpatch, venv, step):
    report = fatpatch.json("sm_120", *[venv.path, venv.site / wheels.LIBRARY][::step])
    assert [entry["action"] for entry in report["inputs"]][::step] == ["written", "duplicate"]
    wheels.assert_installed_records_true(venv.site)


def test_a_broken_record_does_not_stop_the_others(fatpatch, clients):
    broken = clients.prefix / "conda-meta/a-1-0.json"
    broken.touch()
    assert broken.name in fatpatch.run("sm_120", clients.prefix).stdout
    broken.unlink()
    assert "no packages with altered files" in clients.doctor()


def test_a_resumed_output_has_true_records(fatpatch, clients):
    layer = fatpatch.directory / "layer"
    fatpatch.run("sm_120", clients.prefix, "-o", layer)
    whole = snapshot(layer)
    for name in whole:
        if name != condas.LIBRARY:
            (layer / name).unlink()
    fatpatch.run("sm_120", clients.prefix, "-o", layer, "--skip-existing")
    assert snapshot(layer) == whole


def test_one_trees_output_does_not_replace_anothers_files(fatpatch, build):
    fatpatch.copy(build.library(), "p/lib.so")
    other = fatpatch.copy(build.spy(), "q/lib.so")
    assert "would replace the input" in fatpatch.run("sm_120", "p", "q", "-o", "q", status=2).stderr
    assert other.read_bytes() == build.spy().read_bytes()


def test_what_is_not_the_environments_own_is_left(fatpatch, build, venv):
    outside = fatpatch.copy(build.library(), "outside/libfixture.so")
    (venv.path / "liblink.so").symlink_to(outside)
    (venv.path / "linked").symlink_to(outside.parent)
    (venv.path / "envs/other/conda-meta").mkdir(parents=True)
    others = [
        fatpatch.copy(build.library(), f"venv/{d}/libfixture.so") for d in ("pkgs", "envs/other")
    ]
    archive = fatpatch.copy(fatpatch.directory / wheels.NAME, f"venv/share/{wheels.NAME}")
    assert "DISABLE_PTX_JIT" not in fatpatch.run("sm_120", venv.path, status=1).stdout
    report = fatpatch.json("sm_120", venv.path, status=1)
    own, linked = report.input["files"]
    assert own["path"].endswith(wheels.LIBRARY) and own["totals"][0]["served"] == 4
    assert linked["path"] == "liblink.so" and linked["totals"][0]["needs_jit"] == 4
    assert {sha256(path) for path in (outside, *others)} == {sha256(build.library())}
    assert list(archive.parent.glob("*.whl")) == [archive]
    assert {note.split(":")[0] for note in report.input["notes"]} == {
        "pkgs",
        "envs/other",
        f"share/{wheels.NAME}",
    }


def test_a_plain_directory(fatpatch, build, venv):
    root = fatpatch.directory / "tree"
    library = fatpatch.copy(build.library(), "tree/lib/libfixture.so.1")
    (root / "lib/libfixture.so").symlink_to("libfixture.so.1")
    fatpatch.copy(fatpatch.directory / wheels.NAME, f"tree/wheels/{wheels.NAME}")
    fatpatch.copy(condas.package(build, ".conda"), f"tree/linux-64/{condas.STEM}.conda")
    fatpatch.copy(build.spy(), "tree/lib/libspy.so")
    wheels.write(root / "data.npz", {"a.npy": b""})
    shutil.make_archive(root / "source", "bztar", root, "data.npz")
    os.mkfifo(root / "pipe")
    shutil.move(venv.path, root)

    def summarise(report):
        return [(entry["kind"], entry["action"]) for entry in report["inputs"]]

    kinds = ["directory", "environment", "conda", "wheel"]
    assert summarise(fatpatch.json("sm_120", "tree", "-o", "out")) == [
        (k, "written") for k in kinds
    ]
    assert {
        name for name in snapshot(fatpatch.directory / "out") if not name.startswith("venv/")
    } == {
        "lib/libfixture.so.1",
        "wheels/demo-1.0-1fatpatch-py3-none-any.whl",
        f"linux-64/{condas.STEM}.conda",
    }
    fatpatch.run("sm_120", "tree")
    assert record.read(library).original == build.library().read_bytes()
    finished = snapshot(root)
    # The packages that it made are passed over, so they breed no more.
    again = summarise(fatpatch.json("sm_120", "tree"))
    assert [kind for kind, action in again if action != "excluded"] == kinds
    assert sorted(kind for kind, action in again if action == "excluded") == ["conda", "wheel"]
    assert snapshot(root) == finished


def test_a_directory_of_packages_becomes_a_whole_index_and_channel(fatpatch, build):
    """The manual's recipes."""
    wheels.write(fatpatch.directory / "wheels" / wheels.NAME, wheels.members_for(build.library()))
    plain = wheels.NAME.replace("1.0", "0.9")
    wheels.write(
        fatpatch.directory / "wheels" / plain, wheels.members_for(build.spy(), version="0.9")
    )
    fatpatch.copy(condas.package(build, ".conda"), f"channel/linux-64/{condas.STEM}.conda")
    for source, output, actions in [
        ("wheels/", "index/", ["copied", "written"]),
        ("channel/linux-64/", "patched/linux-64/", ["written"]),
    ]:
        arguments = ("sm_90,sm_120", source, "-o", output, "--copy-unchanged", "--skip-existing")
        for expected in (actions, ["skipped"] * len(actions)):
            assert [
                entry["action"] for entry in fatpatch.json(*arguments)["inputs"][1:]
            ] == expected

    environment = wheels.Environment(fatpatch.directory / "venv")
    environment.shell(f"pip install --no-index --find-links {fatpatch.directory}/index demo==1.0")
    clients = condas.Clients(fatpatch.directory)
    channels = [fatpatch.directory / name for name in ("patched", "channel")]
    for channel in channels:
        clients.shell(f"python -m conda_index {channel}")
    clients.create("micromamba", "-c", channels[0].as_uri(), "-c", channels[1].as_uri(), "demo=1.0")
    for path in (environment.site / wheels.LIBRARY, clients.prefix / condas.TWIN):
        assert record.read(path).original == build.library().read_bytes()


def test_a_damaged_file_fails_alone(fatpatch, build):
    good = fatpatch.copy(build.library(), "tree/good.so")
    (good.parent / "bad.so").write_bytes(good.read_bytes()[:-100])
    (good.parent / "bad.whl").write_bytes(b"PK\3\4")
    stderr = fatpatch.run("sm_120", "tree", status=2).stderr
    assert "tree/bad.so: damaged" in stderr and "tree/bad.whl: damaged" in stderr
    assert record.read(good).original == build.library().read_bytes()
    fatpatch.run("sm_120", "tree", "--exclude=bad.*")


def test_strict_holds_a_whole_directory_back(fatpatch, build):
    good = fatpatch.copy(build.library(), "tree/good.so")
    fatpatch.copy(build.fatbin("-gencode=arch=compute_80,code=sm_80"), "tree/no-ptx.fatbin")
    assert fatpatch.json("sm_120", "tree", "--strict", status=1).input["action"] == "withheld"
    assert good.read_bytes() == build.library().read_bytes()


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as a second user needs root")
def test_a_directory_that_may_be_listed_but_not_entered_is_not_examined(fatpatch, build):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        shared = Path(name)
        fatpatch.path = Path(shutil.copy(fatpatch.path, shared))
        fatpatch.copy(build.library(), shared / "tree/closed/library.so").parent.chmod(0o744)
        shared.chmod(0o755)
        fatpatch.ptxas = []
        nobody = {"user": 65534, "group": 65534, "extra_groups": []}
        report = fatpatch["check"].json("sm_120", shared / "tree", status=1, **nobody)
        assert [each["path"] for each in report.input["unexamined"]] == ["closed/library.so"]


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as a second user needs root")
def test_another_users_environment_needs_no_root(fatpatch, venv):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        shared = Path(name)
        shutil.copytree(venv.path, shared / "venv", symlinks=True)
        fatpatch.path = Path(shutil.copy(fatpatch.path, shared))
        fatpatch.ptxas = [shutil.copy(corpus.cuda12() / "ptxas", shared)]
        fatpatch.variables["TMPDIR"] = name
        shared.chmod(0o777)
        nobody = {"user": 65534, "group": 65534, "extra_groups": []}
        arguments = ("sm_120", shared / "venv", "--no-cache")
        assert "write elsewhere with -o" in fatpatch.run(*arguments, status=2, **nobody).stderr
        fatpatch.run(*arguments, "-o", shared / "layer", **nobody)
        (library,) = (shared / "layer").rglob("*.so")
        assert (library.stat().st_uid, record.read(library).original) == (65534, venv.library())


def test_a_killed_runs_draft_is_no_input_and_is_removed(fatpatch, build):
    path = fatpatch.copy(build.library(), "tree/lib.so")
    draft = path.with_name(".fatpatch-0123456789abcdef")
    draft.write_bytes(path.read_bytes()[:-100])
    assert fatpatch.json("sm_120", "tree").file["path"] == "lib.so"
    assert not draft.exists()


def test_every_library_of_a_large_tree_is_found_in_one_order(fatpatch, build):
    """More entries than the walk takes at once, among them files too short to tell by."""
    expected = []
    for index in range(12):
        name = f"{'deep/' * (index // 4)}{index:02}/lib.so"
        library = fatpatch.copy(build.library(), f"tree/{name}")
        expected.append(name)
        for number in range(800):
            library.with_name(str(number)).write_bytes(b"\x7fEL and"[: number % 8])
    for jobs in (1, 7):
        report = fatpatch.json("sm_120", "tree", "--dry-run", f"--jobs={jobs}")
        assert [file["path"] for file in report.input["files"]] == expected
        assert not report.input["incomplete"] and len(report["inputs"]) == 1


def test_a_link_into_a_cache_counts_also_where_both_are_in_the_input(fatpatch, build):
    library = fatpatch.copy(build.library(), "project/cache/archive-v0/a/libfixture.so")
    (library.parents[2] / "CACHEDIR.TAG").touch()
    environment = fatpatch.directory / "project/venv"
    environment.mkdir()
    (environment / "pyvenv.cfg").touch()
    (environment / library.name).symlink_to(library)
    _, found = fatpatch["check"].json("sm_120", "project", status=1)["inputs"]
    assert found["files"][0]["totals"][0]["needs_jit"] == 4


def test_a_link_to_a_wheel_counts(fatpatch, build):
    wheel = wheels.write(build.path(wheels.NAME), wheels.members_for(build.library()))
    (fatpatch.directory / "wheels").mkdir()
    (fatpatch.directory / "wheels" / wheel.name).symlink_to(wheel)
    report = fatpatch.json("sm_120", "wheels", status=1)
    assert set(report.verdicts("reason")) == {"outside"}
    assert report.input["next_steps"][0]["arguments"][-1] == str(wheel)


def test_a_second_run_over_loose_conda_packages_adds_to_the_first(fatpatch, build):
    fatpatch.use_cuda12()
    fatpatch.copy(condas.package(build, ".conda"), f"loose/{condas.STEM}.conda")
    for arch in ("sm_90", "sm_120"):
        fatpatch.run(arch, "loose")
    (output,) = (fatpatch.directory / "loose/patched").rglob("*.conda")
    fatpatch["check"].run("sm_90,sm_120", output, "--driver=570")
