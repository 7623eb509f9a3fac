"""A store of version 1 is read whole, and the next write migrates it with nothing compiled."""

import copy
import shutil
from pathlib import Path

import pytest

from support import old_stores, sidecars, squash, wheels
from support.builds import assert_gained, parse_observation
from support.environments import Findings, Tree
from support.sidecars import CALL, DIRECT, STORE, fill, manifests, observe
from support.tools import run, snapshot


@pytest.fixture
def environment(fatpatch, build):
    environment = wheels.Environment(fatpatch.directory / "venv")
    environment.library = Path(shutil.copy(build.library(DIRECT), environment.site))
    return environment


def forbid_compiling(fatpatch):
    shutil.rmtree(fatpatch.cache)
    fatpatch.use_script_as_ptxas("exit 1")


def assert_is_read(fatpatch, arch, path, *options):
    report = fatpatch["check"].json(arch, path, *options, status=1)
    assert Findings(report).faults == {"outdated-sidecar"}
    assert all(each["in_sidecar"] == each["modules"] for each in report.input["totals"])


WRITES = {
    "sync": lambda fatpatch, env, store: fatpatch["sync"].run(store),
    "add-arch": lambda fatpatch, env, store: fill(fatpatch, env),
    "another root": lambda fatpatch, env, store: fill(
        fatpatch, wheels.Environment(env / "in").path
    ),
    "restore of another": lambda fatpatch, env, store: fatpatch["restore"].run(
        fatpatch.scratch, "--sidecar-dir", store
    ),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_named_store(fatpatch, build, environment, write):
    store = fill(fatpatch, environment.path)
    seen = observe(store, build.caller(), environment.library)
    old_stores.make_old(store, environment.library, environment.library)
    forbid_compiling(fatpatch)
    before = snapshot(store)
    assert_is_read(fatpatch, "sm_120", environment.path, "--sidecar-dir", store)
    (root,) = fatpatch["list"].json(store).input["roots"]
    assert (root["path"], root["targets"]) == (str(environment.path), ["sm_120"])
    assert Findings(fatpatch["verify"].json(store, status=1)).faults == {"outdated-sidecar"}
    fatpatch["sync"].run(store, "--dry-run", status=1)
    assert snapshot(store) == before

    WRITES[write](fatpatch, environment.path, store)
    assert not list(store.glob("*.entry*"))
    assert observe(store, build.caller(), environment.library) == seen
    assert manifests(store)[str(environment.path)]["request"][0]["gpus"] == "sm_120"
    for verb in ("status", "verify"):
        fatpatch[verb].run(store)


def test_an_entry_with_some_of_a_files_wrappers_gains_the_rest(fatpatch, build, environment):
    fatpatch.run("sm_120", environment.path, "--sidecar-only")
    store, library = environment.path / STORE, environment.library
    old_stores.make_old(store, library, library.relative_to(environment.path), wrapper_count=1)
    fatpatch.run("sm_90", environment.path)
    seen = parse_observation(run(environment.path / "bin/python", "-c", CALL, library))
    added = sorted(sidecars.cubins(text)[-2:] == [90, 120] for k, text in seen if k == "wrapped")
    assert added == [False, True]
    fatpatch["sync"].run(environment.path)
    assert_gained(build.observe(library), observe(store, build.caller(), library), 90, 120)
    assert len(list(store.glob("v2/layouts/*/*"))) == 1


def test_restore_removes_an_old_store(fatpatch, environment):
    before = snapshot(environment.path)
    fatpatch.run("sm_120", environment.path, "--sidecar-only")
    library = environment.library
    old_stores.make_old(environment.path / STORE, library, library.relative_to(environment.path))
    fatpatch["restore"].run(environment.path)
    assert snapshot(environment.path) == before and not (environment.path / STORE).exists()


def test_a_damaged_entry_is_reported_and_goes(fatpatch, build, environment):
    store = fill(fatpatch, environment.path)
    old_stores.make_old(store, environment.library, environment.library)
    (entry,) = store.glob("*.entry")
    entry.write_bytes(entry.read_bytes()[:-500])
    assert "damaged-sidecar" in Findings(fatpatch["verify"].json(store, status=1)).faults
    fill(fatpatch, environment.path)
    fatpatch["verify"].run(store)


def test_a_store_in_an_image(fatpatch, build):
    root = Tree(fatpatch.directory / "root")
    library = root.write("usr/lib/libown.so", build.library(DIRECT).read_bytes())
    stored = sidecars.fill_image(fatpatch, root.path)
    before = {path.name for path in sidecars.packs(stored / STORE)}
    old_stores.make_old(stored / STORE, library, "usr/lib/libown.so")
    image = sidecars.pack(stored)
    forbid_compiling(fatpatch)
    assert_is_read(fatpatch, "sm_120", image)
    fatpatch.run("sm_120", image)
    fatpatch["verify"].run(image)
    store = squash.unpack(image) / STORE
    assert {path.name for path in sidecars.packs(store)} == before
    assert not list(store.glob("*.entry*"))


@pytest.mark.full
@pytest.mark.parametrize("is_named", [False, True])
def test_what_the_release_wrote_serves_the_same_fatbins(fatpatch, build, environment, is_named):
    """Its first library is patched, so the store has that one's original."""
    release = copy.copy(fatpatch)
    release.path = old_stores.released_program(build)
    nvidias = shutil.copy(build.library(DIRECT, "-Wl,-z,now"), environment.site / "libcublas.so.11")
    text = environment.site / "kernels.ptx"
    text.write_text(build.ptx())
    store = fatpatch.directory / "store" if is_named else environment.path / STORE
    named = ("--sidecar-dir", store) * is_named
    way = "--sidecar-only" if is_named else "--sidecar"
    release.run("sm_90,sm_120", environment.path, way, "--include-nvidia", *named)
    commands = [
        (build.caller(), nvidias),
        (build.caller(), build.library(DIRECT)),
        (sidecars.ways(build), "import", "cuModuleLoadData", text, "4"),
    ]
    before = [observe(store, *command) for command in commands]
    assert all(sidecars.cubins(seen[-1][1])[-2:] == [90, 120] for seen in before)
    forbid_compiling(fatpatch)
    assert (
        fatpatch["check"]
        .json("sm_90,sm_120", environment.path, *named, status=1)
        .input["totals"][1]["grade"]
        == "native"
    )
    fatpatch["sync"].run(store if is_named else environment.path)
    assert not list(store.glob("*.entry*"))
    assert [observe(store, *command) for command in commands] == before
    fatpatch["status"].run(store)
    fatpatch["verify"].run(store)
