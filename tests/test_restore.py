"""restore gives the original bytes, or refuses."""

import pytest

from support import condas, links, wheels
from support.tools import run, sha256, snapshot

SOURCES = {
    "library": lambda build, _: build.library(),
    "executable": lambda build, _: build.executable("-no-pie"),
    "device link": lambda build, _: links.simple(build),
    "dll": lambda _, windows: windows.mingw(),
    "fatbin": lambda build, _: build.fatbin(),
}


@pytest.mark.parametrize("case", SOURCES)
def test_after_several_patches(fatpatch, build, build_windows, case):
    original = SOURCES[case](build, build_windows)
    path, restore = fatpatch.copy(original), fatpatch["restore"]
    for arch in ("sm_120", "sm_86,sm_90"):
        assert fatpatch.json(arch, path).input["output_sha256"] == sha256(path)
    patched = path.read_bytes()
    assert restore.json(path, "--dry-run").input["action"] == "would-write"
    assert restore.json(path, "-o", "copy").input["output_sha256"] == sha256(original)
    assert (path.read_bytes(), sha256(fatpatch.directory / "copy")) == (patched, sha256(original))
    assert sha256(original) in restore.run(path).stdout
    assert (path.read_bytes(), path.stat().st_mode) == (
        original.read_bytes(),
        original.stat().st_mode,
    )
    assert "nothing to restore" in restore.run(path).stdout


@pytest.mark.parametrize("tool", [("strip",), ("patchelf", "--set-rpath", "/elsewhere")])
def test_a_file_that_another_tool_changed_is_refused(fatpatch, build, tool):
    changed, other = (fatpatch.copy(build.library(), f"tree/{name}") for name in ("a.so", "b.so"))
    fatpatch.run("sm_120", "tree")
    # Earlier releases patched NVIDIA's libraries on request.
    other = other.rename(other.with_name("libcudnn.so.8"))
    run(*tool, changed)
    before = changed.read_bytes()
    for options in (("--dry-run",), ()):
        assert (
            "tree/a.so: another tool" in fatpatch["restore"].run("tree", *options, status=2).stderr
        )
    assert (changed.read_bytes(), other.read_bytes()) == (before, build.library().read_bytes())

    # Patched again, it counts as an original.
    fatpatch.run("sm_86", changed)
    fatpatch["restore"].run(changed)
    assert changed.read_bytes() == before


def test_a_virtual_environment(fatpatch, venv):
    fatpatch.run("sm_120", venv.path)
    fatpatch["restore"].run(venv.site / wheels.LIBRARY)
    wheels.assert_installed_records_true(venv.site)
    assert b"FATPATCH" not in venv.library()


def test_a_conda_environment(fatpatch, clients):
    before = snapshot(clients.prefix)
    fatpatch.run("sm_120", clients.prefix)
    fatpatch["restore"].run(clients.prefix)
    # The installer wrote its prefix into the library, so this RECORD was untrue from the start.
    made_true = {f"{condas.SITE}/{wheels.INFO}/RECORD", f"conda-meta/{condas.STEM}.json"}
    assert {name for name, _ in snapshot(clients.prefix).items() ^ before.items()} == made_true
    assert "no packages with altered files" in clients.doctor()
    wheels.assert_installed_records_true(clients.prefix / condas.SITE)

    before = snapshot(clients.prefix)
    fatpatch.run("sm_120", clients.prefix)
    fatpatch["restore"].run(clients.prefix)
    assert snapshot(clients.prefix) == before


def test_records_stay_true_when_the_write_fails(fatpatch, venv):
    fatpatch.run("sm_120", venv.path)
    for path in (venv.path, venv.site / wheels.LIBRARY):
        fatpatch["restore"].run(path, status=2, prefix=("prlimit", "--fsize=8192"))
        wheels.assert_installed_records_true(venv.site)
        assert b"FATPATCH" in venv.library()


def test_a_package_points_to_its_original(fatpatch, build):
    wheel = wheels.write(fatpatch.directory / wheels.NAME, wheels.members_for(build.library()))
    for package in (wheel, condas.package(build, ".conda")):
        output = fatpatch.json("sm_120", package, "-o", "out").input["output"]
        assert f"from {package.name}, and never" in fatpatch["restore"].run(output, status=2).stderr
        assert "nothing to restore" in fatpatch["restore"].run(package).stdout
    before = snapshot(fatpatch.directory / "out")
    assert fatpatch["restore"].run("out").stdout.count("never overwrote") == 2
    assert snapshot(fatpatch.directory / "out") == before


def test_a_pruned_file_is_refused_and_is_an_original_to_a_later_patch(fatpatch, build):
    path = fatpatch.copy(build.library())
    fatpatch["prune"].run("--keep=sm_70", "--yes", path)
    pruned = path.read_bytes()
    assert fatpatch["verify"].json(path).input["findings"] == []
    assert "it was pruned" in fatpatch["restore"].run(path, status=2).stderr
    fatpatch.run("sm_120", path)
    fatpatch["restore"].run(path)
    assert path.read_bytes() == pruned
