"""A store that many environments, users and runs share."""

import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest

from devkit import corpus
from support import sidecars, wheels
from support.builds import assert_gained
from support.environments import Findings
from support.sidecars import DIRECT, fill, manifests, observe, packs
from support.tools import run, sha256, snapshot

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


@pytest.fixture
def first(fatpatch, build):
    return fatpatch.copy(build.library(DIRECT), "first/libfixture.so")


@pytest.fixture
def second(fatpatch, first):
    return fatpatch.copy(first, "second/libfixture.so")


@pytest.fixture(scope="module")
def upgrade(build):
    return sidecars.wrapping(build, build.pack(build.ptx().replace("scale", "stretch")))


def assert_served(build, store, library, *arches):
    assert_gained(build.observe(library), observe(store, build.caller(), library), *arches)


def roots(fatpatch, store):
    return {root["path"]: root for root in fatpatch["list"].json(store).input["roots"]}


def test_the_manifest_and_list_say_what_each_root_has(fatpatch, first, second):
    fill(fatpatch, first.parent, arch="sm_90")
    store = fill(fatpatch, second.parent)
    manifest = manifests(store)[str(first.parent)]
    (file,) = manifest["file"]
    assert manifest["request"] == [{"gpus": "sm_90", "options": ["--sidecar-only"]}]
    assert (file["path"], file["sha256"]) == (first.name, sha256(first))
    assert (file["cubins"], file["driver"]) == (["sm_90 13.5.37"], 580)

    report = fatpatch["list"].json(store).input
    size = sum(path.stat().st_size for path in packs(store))
    assert (report["kind"], report["store_size"]) == ("store", size)
    assert [(r["path"], r["targets"], r["ptxas"], r["size"]) for r in report["roots"]] == [
        (str(first.parent), ["sm_90"], ["13.5.37"], size),
        (str(second.parent), ["sm_120"], ["13.5.37"], size),
    ]
    shown = fatpatch["list"].run(store).stdout
    assert "with 2 roots" in shown and "sm_90; ptxas 13.5.37; driver 580 or later" in shown


def test_sync_brings_each_root_up_to_date_and_frees_the_rest(
    fatpatch, build, first, second, upgrade
):
    fill(fatpatch, first.parent, arch="sm_90")
    store = fill(fatpatch, second.parent)
    old = packs(store)
    fatpatch["status"].run(store)
    shutil.copy(upgrade, first)
    result = fatpatch["status"].run(store, status=1)
    assert f"{first.parent}: has drifted" in result.stdout
    assert f"{second.parent}: is as it was asked for" in result.stdout
    assert fatpatch.printed_commands(result) == [f"fatpatch sync {store}"]
    fatpatch["sync"].run(store)
    fatpatch["status"].run(store)
    assert_served(build, store, first, 90)
    assert set(old) < set(packs(store))

    shutil.rmtree(second.parent)
    (finding,) = fatpatch["status"].json(store, status=1)["inputs"][0]["findings"]
    assert (finding["name"], finding["evidence"]) == ("root-gone", [str(second.parent)])
    before = snapshot(store)
    assert "would be dropped" in fatpatch["sync"].run(store, "--dry-run").stdout
    assert snapshot(store) == before
    assert "freed" in fatpatch["sync"].run(store).stdout
    assert not set(old) & set(packs(store))
    assert list(roots(fatpatch, store)) == [str(first.parent)]
    assert_served(build, store, first, 90)


def test_an_environment_with_nothing_to_store_is_a_root_for_later(fatpatch, build):
    environment = wheels.Environment(fatpatch.directory / "venv")
    store = fill(fatpatch, environment.path)
    library = Path(shutil.copy(build.library(DIRECT), environment.site))
    fatpatch["sync"].run(store)
    assert_served(build, store, library, 120)


def test_an_environments_own_store_takes_the_commands_too(fatpatch, build, upgrade):
    environment = wheels.Environment(fatpatch.directory / "venv")
    library = Path(shutil.copy(build.library(DIRECT), environment.site))
    fatpatch.run("sm_120", environment.path, "--sidecar-only")
    moved = environment.path.rename(fatpatch.directory / "moved")
    library, store = moved / library.relative_to(environment.path), moved / sidecars.STORE
    assert roots(fatpatch, store)[str(moved)]["targets"] == ["sm_120"]
    shutil.copy(upgrade, library)
    fatpatch["status"].run(store, status=1)
    for verb in ("sync", "status", "verify"):
        fatpatch[verb].run(store)
    assert_served(build, store, library, 120)
    assert not (store / "modulefiles").exists()


def test_the_last_restore_leaves_what_a_modulefile_names(fatpatch, build, first):
    store = fill(fatpatch, first.parent)
    fatpatch["restore"].run(first.parent, "--sidecar-dir", store)
    assert not packs(store) and not roots(fatpatch, store)
    load = f"source /usr/share/modules/init/bash; module use {store}/modulefiles; module"
    result = sidecars.start("bash", "-c", f"{load} load fatpatch-sidecar; /bin/echo $LD_PRELOAD")
    assert (result.stdout, result.stderr) == (f"{store}/{sidecars.PRELOADED}\n", "")
    assert (
        "FATPATCH_SIDECAR_SUMMARY"
        in sidecars.start("bash", "-c", f"{load} help fatpatch-sidecar").stderr
    )
    for verb in ("status", "sync", "verify"):
        fatpatch[verb].run(store)


@pytest.mark.full
def test_lmod_shows_the_help(fatpatch, first):
    fatpatch.directory.chmod(0o755)
    store = fill(fatpatch, first)
    script = f"source {corpus.lmod()}; module use {store}/modulefiles; module help fatpatch-sidecar"
    assert "FATPATCH_SIDECAR_SUMMARY" in sidecars.start("bash", "-c", script).stderr


DAMAGE = {
    "cut": lambda store: os.truncate(packs(store)[0], 200),
    "flipped": lambda store: packs(store)[0].write_bytes(packs(store)[0].read_bytes()[:-1] + b"!"),
    "missing": lambda store: shutil.rmtree(packs(store)[0].parent),
    "shape": lambda store: next(store.glob("v2/layouts/*/*")).write_bytes(bytes(24)),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_verify_finds_damage_and_sync_mends_it(fatpatch, first, kind):
    store = fill(fatpatch, first.parent, arch="sm_90,sm_120")
    before = snapshot(store)
    fatpatch["verify"].run(store)
    DAMAGE[kind](store)
    assert Findings(fatpatch["verify"].json(store, status=1)).faults == {"damaged-sidecar"}
    fatpatch["sync"].run(store)
    assert snapshot(store) == before


def test_nothing_is_freed_while_a_manifest_is_damaged(fatpatch, build, first, upgrade):
    store = fill(fatpatch, first.parent)
    (manifest,) = store.glob("v2/roots/*")
    text = manifest.read_text()
    manifest.write_text(text[: text.index("[[file]]")])
    before = packs(store)
    other = fatpatch.copy(upgrade, "other/libfixture.so")
    fill(fatpatch, other.parent)
    fatpatch["restore"].run(other.parent, "--sidecar-dir", store)
    for verb in ("sync", "status", "verify"):
        assert str(manifest) in fatpatch[verb].run(store, status=1).stdout
    assert set(before) <= set(packs(store))
    fill(fatpatch, first.parent)
    fatpatch["sync"].run(store)
    assert packs(store) == before


def test_verify_finds_faulty_code_in_a_store_and_sync_replaces_it(fatpatch, build, first):
    sound = fatpatch.ptxas
    fatpatch.use_cuda12()
    store = fill(fatpatch, first.parent)
    assert Findings(fatpatch["verify"].json(store, status=1)).faults == {"faulty-ptxas"}
    fatpatch.ptxas = sound
    fatpatch["sync"].run(store)
    fatpatch["verify"].run(store)
    assert {path.name[:3] for path in packs(store)} == {"580"}


@needs_root
@pytest.mark.parametrize("inner", ["", "env"], ids=["the mount point", "under it"])
def test_a_root_that_is_only_unmounted_keeps_its_code(fatpatch, build, inner):
    place, store = fatpatch.directory / "mounted", fatpatch.directory / "store"
    place.mkdir()
    del fatpatch.variables["FATPATCH_SYSTEM_ROOT"]
    if sidecars.attempt("mount", "-t", "tmpfs", "none", place).returncode:
        pytest.skip("this user or kernel cannot mount")
    try:
        library = fatpatch.copy(build.library(DIRECT), place / inner / "libfixture.so")
        fatpatch.run(
            "sm_120", library.parent, "--sidecar-only", "--sidecar-dir", store, "--driver=580"
        )
    finally:
        run("umount", place)
    before = snapshot(store)
    for verb in ("status", "sync"):
        assert "not mounted" in fatpatch[verb].run(store, status=1).stdout
    assert snapshot(store) == before
    (root,) = roots(fatpatch, store).values()
    assert root["state"] == "out-of-reach"
    Path(root["manifest"]).unlink()
    fatpatch["sync"].run(store)
    assert not packs(store)


def test_on_nfs_a_pack_outlasts_the_programs_that_may_have_it_mapped(fatpatch, first):
    mounts = fatpatch.directory / "system/proc/self/mounts"
    mounts.parent.mkdir(parents=True)
    mounts.write_text(f"/dev/a / ext4 rw 0 0\nserver:/ {fatpatch.directory} nfs4 rw 0 0\n")
    store = fill(fatpatch, first.parent)
    inodes = {path.stat().st_ino for path in packs(store)}
    fill(fatpatch, first.parent, arch="sm_90")
    fatpatch["sync"].run(store)
    kept = list(store.glob("v2/trash/*"))
    assert {path.stat().st_ino for path in kept} == inodes
    kept[0].rename(kept[0].with_name(f"{1_700_000_000:016x}-1"))
    fatpatch["sync"].run(store)
    assert set(store.glob("v2/trash/*")) == set(kept[1:])


def modes(store):
    return {
        (path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in [store, *store.rglob("*")]
    }


@pytest.mark.parametrize("mode", [0o755, 0o2770, 0o1777])
def test_a_store_takes_the_permissions_of_its_directory(fatpatch, first, mode):
    """Where only the sticky bit parts users, another could plant code."""
    first.chmod(0o755)
    parent = fatpatch.directory / "site"
    parent.mkdir()
    parent.chmod(mode)
    arguments = ("sm_120", first.parent, "--sidecar-only", "--sidecar-dir", parent / "store")
    fatpatch.run(*arguments, umask=0o077)
    expected = 0o755 if mode == 0o1777 else mode
    assert modes(parent / "store") == {(True, expected), (False, expected & 0o666)}


def test_a_private_files_code_stays_private_until_a_public_file_has_it(fatpatch, first, second):
    first.chmod(0o600)
    fatpatch.directory.chmod(0o755)
    store = fill(fatpatch, first.parent)
    fill(fatpatch, first.parent, arch="sm_90")
    assert {stat.S_IMODE(path.stat().st_mode) for path in packs(store)} == {0o600}
    fill(fatpatch, second.parent)
    assert {stat.S_IMODE(path.stat().st_mode) for path in packs(store)} == {0o644}


@pytest.mark.parametrize(
    ("directory", "file", "pack"),
    [(0o700, 0o644, 0o600), (0o2750, 0o755, 0o640), (0o700, 0o640, 0o600), (0o711, 0o644, 0o644)],
)
def test_the_code_of_a_file_in_a_closed_directory_stays_closed(
    fatpatch, first, directory, file, pack
):
    first.chmod(file)
    first.parent.chmod(directory)
    fatpatch.directory.chmod(0o755)
    store = fill(fatpatch, first.parent)
    assert {stat.S_IMODE(path.stat().st_mode) for path in packs(store)} == {pack}
    fatpatch["status"].run(store)


def public_text(store):
    files = [path for path in store.rglob("*") if path.is_file()]
    return b"".join(path.read_bytes() for path in files if path.stat().st_mode & stat.S_IROTH)


@pytest.mark.parametrize("mode", [0o700, 0o750, 0o711], ids=oct)
@pytest.mark.parametrize("closed", ["home", "home/env", "home/env/lib"])
def test_a_store_shows_no_name_that_a_directory_hides(fatpatch, build, closed, mode):
    fatpatch.copy(build.library(DIRECT), "home/env/lib/secret.so")
    fatpatch.directory.chmod(0o755)
    (fatpatch.directory / closed).chmod(mode)
    store = fill(fatpatch, "home/env")
    assert b"secret" not in public_text(store)
    assert b"home/env" not in public_text(store)
    for verb in ("status", "verify"):
        fatpatch[verb].run(store)


def test_a_manifest_follows_its_directory_when_that_is_closed_or_opened(fatpatch, first):
    fatpatch.variables["SOURCE_DATE_EPOCH"] = "1700000000"
    fatpatch.directory.chmod(0o755)
    store = fill(fatpatch, first.parent)
    before = snapshot(store), modes(store)
    first.parent.chmod(0o700)
    fatpatch["sync"].run(store)
    assert first.name.encode() not in public_text(store)
    assert (
        fatpatch.json("sm_120", first.parent, "--sidecar-only", "--sidecar-dir", store).input[
            "action"
        ]
        == "unchanged"
    )
    first.parent.chmod(0o755)
    fatpatch["sync"].run(store)
    assert (snapshot(store), modes(store)) == before


@needs_root
@pytest.mark.parametrize(("group", "mode"), [(5678, 0o700), (5679, 0o750)])
def test_a_manifest_is_closed_to_a_group_that_loses_its_directory(fatpatch, first, group, mode):
    def readable_by(group):
        files = [path for path in store.rglob("*") if path.is_file()]
        files = [path for path in files if first.name.encode() in path.read_bytes()]
        return [p for p in files if p.stat().st_gid == group and p.stat().st_mode & stat.S_IRGRP]

    fatpatch.directory.chmod(0o755)
    os.chown(first.parent, 0, 5678)
    first.parent.chmod(0o750)
    store = fill(fatpatch, first.parent)
    assert len(readable_by(5678)) == 2
    os.chown(first.parent, 0, group)
    first.parent.chmod(mode)
    fatpatch["sync"].run(store)
    assert not readable_by(5678)
    again = fatpatch.json("sm_120", first.parent, "--sidecar-only", "--sidecar-dir", store)
    assert again.input["action"] == "unchanged"


def test_a_store_in_a_directory_that_hides_names_shows_none_of_them(fatpatch, first):
    fatpatch.directory.chmod(0o711)
    store = fatpatch.directory / "store"
    store.mkdir(0o755)
    assert first.name.encode() not in public_text(fill(fatpatch, first.parent))


@pytest.fixture
def shared(fatpatch):
    """A directory in which NOBODY can run fatpatch too, with a store for that user's group."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        directory = Path(name)
        directory.chmod(0o777)
        fatpatch.path = Path(shutil.copy(fatpatch.path, directory))
        fatpatch.ptxas = [shutil.copy(fatpatch.ptxas[0], directory)]
        fatpatch.variables["TMPDIR"] = name
        store = directory / "store"
        store.mkdir()
        os.chown(store, 0, 65534)
        store.chmod(0o770)
        yield directory


@needs_root
def test_two_users_of_a_group_share_a_store(fatpatch, build, shared):
    first, second = (fatpatch.copy(build.library(DIRECT), shared / n / "lib.so") for n in "ab")
    store = shared / "store"
    options = ("--no-cache", "--sidecar-only", "--sidecar-dir", store)
    fatpatch.run("sm_90", first.parent, *options, umask=0o077)
    fatpatch.run("sm_120", second.parent, *options, umask=0o077, **NOBODY)
    assert_served(build, store, first, 90, 120)
    first.parent.chmod(0o700)
    shutil.rmtree(second.parent)
    assert "may not be read" in fatpatch["sync"].run(store, status=1, **NOBODY).stdout
    assert list(manifests(store)) == [str(first.parent)]
    assert_served(build, store, first, 90, 120)


@needs_root
def test_another_user_frees_code_beside_a_private_root(fatpatch, build, shared, upgrade):
    private = fatpatch.copy(build.library(DIRECT), shared / "home/secret/lib.so")
    public = fatpatch.copy(upgrade, shared / "public/lib.so")
    (shared / "home").chmod(0o711)
    store = shared / "store"
    options = ("--no-cache", "--sidecar-only", "--sidecar-dir", store)
    fatpatch.run("sm_120", private.parent, *options)
    before = snapshot(store)
    fatpatch.run("sm_120", public.parent, *options, **NOBODY)
    listed = fatpatch["list"].json(store, **NOBODY).input["roots"]
    assert {root["path"]: root["state"] for root in listed} == {
        None: "out-of-reach",
        str(public.parent): "present",
    }
    for verb in ("status", "verify"):
        report = fatpatch[verb].json(store, status=1, **NOBODY)["inputs"][0]
        assert (len(report["unexamined"]), report["findings"]) == (1, [])
    fatpatch["check"].run("--arch=sm_120", private.parent, "--sidecar-dir", store, **NOBODY)
    shutil.rmtree(public.parent)
    assert "freed" in fatpatch["sync"].run(store, status=1, **NOBODY).stdout
    fatpatch.run("sm_120", private.parent, *options, **NOBODY)
    for result in (
        fatpatch.run("sm_90", private.parent, *options, status=2, **NOBODY),
        fatpatch["restore"].run(private.parent, "--sidecar-dir", store, status=2, **NOBODY),
    ):
        assert "is private to another user" in result.stderr
    assert snapshot(store) == before
    fatpatch["restore"].run(private.parent, "--sidecar-dir", store)
    assert not packs(store) and not list(store.glob("v2/needs/*"))


def test_runs_at_once_add_up_while_a_program_reads(fatpatch, build, first):
    arches = [80, 86, 89, 90, 100]
    store = fill(fatpatch, first.parent)
    copies = [fatpatch.copy(first, f"env{arch}/lib.so").parent for arch in arches]
    options = ("--sidecar-only", "--sidecar-dir", store)
    runs = [fatpatch.start(f"sm_{a}", c, *options) for a, c in zip(arches, copies, strict=True)]
    runs += [fatpatch["sync"].start(store)]
    while any(each.poll() is None for each in runs):
        seen = observe(store, build.caller(), first)
        assert all(120 in sidecars.cubins(text) for kind, text in seen if kind != "number")
    assert [(each.communicate()[1], each.returncode)[1] for each in runs] == [0] * len(runs)
    fatpatch["status"].run(store)
    seen = observe(store, build.caller(), first)
    assert all({80, 90, 100, 120} <= set(sidecars.cubins(t)) for k, t in seen if k != "number")
    assert len(packs(store)) == len(sidecars.packs_of(store, first.name))


def test_a_roots_name_stays_text(fatpatch, build):
    name = os.fsdecode(b'a "b"\n\x1b[31m\xff#\\')
    library = fatpatch.copy(build.library(DIRECT), f"{name}/lib.so")
    store = fatpatch.directory / "store"
    fatpatch.run("sm_120", library.parent, "--sidecar-only", "--sidecar-dir", store)
    for verb in ("list", "status", "sync", "verify"):
        assert "\x1b" not in fatpatch[verb].run(store).stdout
    assert_served(build, store, library, 120)
