"""Files that a version control system keeps, or that are named by their hash, stay as they are."""

import hashlib
import os
import shutil
import tarfile

import pytest

from support.builds import assert_gained
from support.marks import quick_only
from support.tools import run, sha256, snapshot

PRUNE = ("--keep=sm_70", "--yes")


def git(checkout, *arguments):
    variables = {"PATH": os.environ["PATH"], "HOME": str(checkout.parent)}
    user = ("-c", "user.name=A", "-c", "user.email=a@example.org")
    return run("git", *user, *arguments, cwd=checkout, env=variables)


@pytest.fixture
def checkout(fatpatch, build):
    root = fatpatch.copy(build.library(), "project/libfixture.so").parent
    git(root, "init")
    git(root, "lfs", "install", "--local")
    git(root, "lfs", "track", "*.so")
    git(root, "add", ".")
    git(root, "commit", "-m", "Add a library")
    return root


@pytest.mark.parametrize("verb", ["add-arch", "prune"])
def test_git_gets_a_file_back_from_lfs(fatpatch, build, checkout, verb):
    before = snapshot(checkout / ".git")
    fatpatch[verb].run(*(PRUNE if verb == "prune" else ["sm_120"]), checkout)
    assert sha256(checkout / "libfixture.so") != sha256(build.library())
    assert snapshot(checkout / ".git") == before
    git(checkout, "lfs", "fsck")
    git(checkout, "checkout", "--", "libfixture.so")
    assert sha256(checkout / "libfixture.so") == sha256(build.library())


def test_an_object_of_lfs_is_left_however_it_is_reached(fatpatch, build, checkout):
    (stored,) = (checkout / ".git/lfs/objects").rglob(sha256(build.library()))
    (checkout / "link.so").symlink_to(stored)
    before = snapshot(checkout / ".git")
    for path in (stored, checkout / ".git", checkout / ".git/lfs", checkout / "link.so"):
        assert set(fatpatch.json("sm_120", path, status=1).verdicts("reason")) == {"in-repository"}
    report = fatpatch.json("sm_120", checkout, status=1)
    assert [file["action"] for file in report.files] == ["written", "unchanged"]
    assert snapshot(checkout / ".git") == before


def test_restore_mends_an_object_that_was_patched_and_no_other(fatpatch, build, checkout):
    (stored,) = (checkout / ".git/lfs/objects").rglob(sha256(build.library()))
    fatpatch.run("sm_120", checkout)
    git(checkout, "commit", "-am", "Patch the library")
    # The first release patched the object too.
    stored.unlink()
    shutil.copy(checkout / "libfixture.so", stored)
    fatpatch["restore"].run(checkout / ".git", status=1)
    objects = snapshot(checkout / ".git/lfs/objects")
    assert len(objects) == 2 and all(name.endswith(digest) for name, digest in objects.items())


PLACES = {
    "hugging-face": "blobs/{sha256}",
    "hugging-face-small": "blobs/" + "ab" * 20,
    "oci": "blobs/sha256/{sha256}",
    "ollama": "blobs/sha256-{sha256}",
    "dvc": "files/md5/{md5:.2}/{md5_rest}",
    "annex": "objects/SHA256E-s{size}--{sha256}.so",
    "bazel": "content_addressable/sha256/{sha256}/file",
    "sha1": "libfixture-{sha1}.so",
    "md5": "{md5}.so",
    "mercurial": ".hg/largefiles/libfixture.so",
    "subversion": ".svn/pristine/libfixture.svn-base",
}


def place_of(store, library):
    content = library.read_bytes()
    hashes = {name: hashlib.new(name, content).hexdigest() for name in ("md5", "sha1", "sha256")}
    return PLACES[store].format(**hashes, md5_rest=hashes["md5"][2:], size=len(content))


@pytest.mark.parametrize("store", quick_only(PLACES, "hugging-face", "dvc", "annex", "bazel"))
def test_a_stores_file_is_left_by_every_command(fatpatch, build, store):
    stored = fatpatch.copy(build.library(), f"cache/{place_of(store, build.library())}")
    link = fatpatch.directory / "cache/snapshot/libfixture.so"
    link.parent.mkdir()
    link.symlink_to(stored)
    for path in ("cache", link.parent, link, stored):
        report = fatpatch.json("sm_120", path, status=1)
        assert set(report.verdicts("reason")) <= {"named-by-hash", "in-repository"}
        assert all("--sidecar" in step["arguments"] for step in report.input["next_steps"])
        fatpatch["prune"].run(*PRUNE, path, status=1)
    fatpatch.run("sm_120", link, "-o", "out/")
    copy = fatpatch.directory / "out/libfixture.so"
    assert_gained(build.observe(build.library()), build.observe(copy), 120)
    fatpatch.run("sm_120", link.parent, "--sidecar")
    assert sha256(stored) == sha256(build.library())


def test_a_stores_file_is_left_in_an_archive(fatpatch, build):
    name = f"cache/{place_of('hugging-face', build.library())}"
    with tarfile.open(fatpatch.directory / "home.tar", "w") as archive:
        archive.add(build.library(), name)
        archive.add(build.library(), "libfixture.so")
    fatpatch.run("sm_120", "home.tar", status=1)
    with tarfile.open(fatpatch.directory / "home.tar") as archive:
        assert archive.extractfile(name).read() == build.library().read_bytes()
        assert archive.extractfile("libfixture.so").read() != build.library().read_bytes()


def test_the_hash_of_something_else_does_not_keep_a_file(fatpatch, build):
    for name in ("lib-{}.so", "{}.so", "{}/lib.so", ".github/lib.so"):
        fatpatch.copy(build.library(), "tree/" + name.format("0123456789abcdef" * 2))
    assert [file["action"] for file in fatpatch.json("sm_120", "tree").files] == ["written"] * 4
