"""In and around a store, fatpatch replaces and removes what it made, and nothing else."""

import shutil

import pytest

from support import old_stores, provenance, sidecars, squash, wheels
from support.builds import assert_gained, parse_observation
from support.environments import Findings, Tree
from support.sidecars import DIRECT, LIBRARY, STORE
from support.tools import snapshot

OTHERS = [
    "notes.entry",
    "fatpatch-sidecar-README.txt",
    "fatpatch-sidecar-x86_64.so.txt",
    "modulefiles/fatpatch-sidecar-site.lua",
    "preload/x86_64/notes",
    "v2/notes",
    "v2/roots/notes.toml",
    "v2/packs/ab/notes.pack",
    "v2/layouts/notes/notes",
    "v2/stamps/notes",
    "v2/trash/notes",
]


def plant(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("This is the user's own.\n")


def test_a_folder_with_other_files_keeps_them(fatpatch, build):
    library = fatpatch.copy(build.library(DIRECT), "app/libfixture.so")
    store = library.parent / STORE
    plant(store, *OTHERS)
    theirs = snapshot(store)
    fatpatch.run("sm_120", library.parent, "--sidecar-only")
    pack = sidecars.packs(store)[0]
    added = [pack.with_name(name).relative_to(store) for name in ("backup.pack", f"{pack.name}.1")]
    plant(store, *added)
    theirs |= {str(name): snapshot(store)[str(name)] for name in added}
    fatpatch.run("sm_90", library.parent, "--sidecar-only")
    assert not pack.exists()
    for path in (library.parent, store):
        assert Findings(fatpatch["verify"].json(path)) == {}
    fatpatch["restore"].run(library.parent)
    assert snapshot(store) == theirs


@pytest.mark.parametrize("name", [LIBRARY, "modulefiles/fatpatch-sidecar"])
def test_a_file_in_the_way_stops_the_run(fatpatch, build, name):
    library = fatpatch.copy(build.library(DIRECT))
    store = fatpatch.directory / "store"
    plant(store, name)
    before = snapshot(store)
    fatpatch.refuses(library, "--sidecar-only", "--sidecar-dir", store, saying=name)
    fatpatch["restore"].run(library, "--sidecar-dir", store)
    assert snapshot(store) == before


@pytest.mark.parametrize(
    "name", ["fatpatch-sidecar.pth", "fatpatch-sidecar.start", "_fatpatch_sidecar.py"]
)
def test_a_users_file_in_site_packages_stays(fatpatch, build, name):
    environment = wheels.Environment(fatpatch.directory / "venv")
    shutil.copy(build.library(DIRECT), environment.site)
    fatpatch.run("sm_120", environment.path, "--sidecar-only")
    names = (name, "__pycache__/_fatpatch_sidecar.txt")
    plant(environment.site, *names)
    assert name in fatpatch["sync"].run(environment.path, status=2).stderr
    fatpatch["restore"].run(environment.path)
    assert {path for path in snapshot(environment.site) if "sidecar" in path} == set(names)


def test_an_image_keeps_its_other_files(fatpatch, build):
    root = Tree(fatpatch.directory / "root")
    root.write("app", build.executable(DIRECT).read_bytes())
    plant(root.path / STORE, *OTHERS)
    plant(root.path, f"opt/{STORE}/README", "srv/_fatpatch_sidecar.txt")
    root.write(
        "opt/env/lib/python3.9/site-packages/fatpatch-sidecar.pth", "import _fatpatch_sidecar\n"
    )
    root.write("etc/ld.so.preload", f"\n/lib/own.so /opt/{STORE}/{LIBRARY}\n\n")
    image = sidecars.pack(root.path)
    fatpatch.run("sm_120", image, "--sidecar-only")
    fatpatch["restore"].run(image)
    assert snapshot(squash.unpack(image)) == snapshot(root.path)

    plant(root.path / STORE, LIBRARY)
    fatpatch.refuses(sidecars.pack(root.path), "--sidecar-only", saying=LIBRARY)


@pytest.mark.parametrize("command", [("add-arch", "sm_120"), ("sync",)], ids=["add-arch", "sync"])
def test_an_outdated_library_is_reported_and_replaced(fatpatch, build, command):
    environment = wheels.Environment(fatpatch.directory / "venv")
    program = fatpatch.copy(build.executable(DIRECT), environment.path / "bin/app")
    fatpatch.run("sm_120", environment.path, "--sidecar-only")
    store = environment.path / STORE
    before, original = snapshot(store), build.observe(program)
    old_stores.outdate_library(store)
    for arguments in (("status",), ("verify",), ("check", "sm_120")):
        report = fatpatch[arguments[0]].json(*arguments[1:], environment.path, status=1)
        assert Findings(report).faults == {"outdated-sidecar"}
    ran = fatpatch["run"].run("--sidecar-dir", store, "--", program)
    assert parse_observation(ran.stdout) == original and "add-arch" in ran.stderr
    fatpatch[command[0]].run(*command[1:], environment.path)
    assert snapshot(store) == before
    ran = fatpatch["run"].run("--sidecar-dir", store, "--", program)
    assert_gained(original, parse_observation(ran.stdout), 120)


def test_an_outdated_library_in_an_image_is_replaced(fatpatch, build):
    root = Tree(fatpatch.directory / "root")
    root.write("usr/lib/libcublas.so.12", build.library(DIRECT).read_bytes())
    stored = sidecars.fill_image(fatpatch, root.path, "--include-nvidia")
    before = snapshot(stored)
    old_stores.outdate_library(stored / STORE)
    (stored / "etc/ld.so.preload").write_text(f"/{STORE}/{LIBRARY}\n")
    image = sidecars.pack(stored)
    assert Findings(fatpatch["verify"].json(image, status=1)).faults == {"outdated-sidecar"}
    fatpatch.run("sm_120", image)
    after = snapshot(squash.unpack(image))
    # The record names one more input.
    assert after.pop(provenance.NAME) != before.pop(provenance.NAME) and after == before
