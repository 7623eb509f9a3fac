"""check on a mirror judges what a client would get."""

import shutil

import pytest

from devkit import channels, corpus
from support import images, mirrors
from support.marks import quick_only
from support.mirrors import CONDA, FIRST, KERNELS, SECOND, WHEEL


@pytest.fixture
def check(mirror):
    mirrors.wheel_source(mirror.source)
    mirrors.conda_source(mirror.source)
    return mirror.program["check"]


def judged(report):
    return sorted(each["path"].rpartition("/")[2] for each in report["inputs"] if each["files"])


def findings(report):
    return {f["name"]: f["evidence"] for each in report["inputs"] for f in each["findings"]}


@pytest.mark.windows
def test_only_the_newest_revisions_are_judged(mirror, check):
    mirror.update("sm_90")
    mirror.update("sm_120")
    newest = [SECOND, "demo-1.0-cuda_h123_fatpatch002_4.conda"]
    mirror.root.with_name("www").mkdir()
    shutil.copytree(mirror.root, mirror.root.with_name("www") / "a")
    for path in ("public", "www"):
        report = check.json("sm_90,sm_120", path)
        assert judged(report) == newest and "passed over: 4" in report["inputs"][0]["notes"][0]
    assert judged(check.json("sm_120", "public/packages")) == [SECOND]
    assert judged(check.json("sm_120", f"public/packages/{WHEEL}", status=1)) == [WHEEL]
    for each in check.json("sm_80", "public", status=1)["inputs"][1:]:
        assert not each["next_steps"] and bool(each["files"]) == (
            "mirror' again" in str(each["notes"])
        )

    (mirror.source / WHEEL).unlink()
    channel = mirrors.conda_source(mirror.source)
    del channel.records[CONDA]
    channel.save()
    mirror.update("sm_120", "--withdraw")
    assert judged(check.json("sm_80", "public")) == []


def test_the_remedy_is_mirror_and_not_add_arch(mirror, check):
    mirror.update("sm_90")
    for path in ("public", f"public/packages/{FIRST}"):
        assert "mirror would fix this" in check.run("sm_80", path, status=1).stdout
        assert "add-arch" not in check.run("sm_80,sm_120", path, status=1).stdout
    assert "add-arch would fix this" in check.run("sm_80", mirror.source, status=1).stdout


def test_an_older_driver_gets_an_older_revision(mirror, check):
    mirror.update("sm_80", ptxas=corpus.cuda12())
    mirror.update("sm_90")
    report = check.json("sm_90", "public/linux-64", "--driver=550", status=1)
    assert judged(report) == ["demo-1.0-cuda_h123_fatpatch001_4.conda"]
    report = check.json("sm_90", "public/linux-64", "--driver=580", "--ignore=faulty-ptxas")
    assert judged(report) == ["demo-1.0-cuda_h123_fatpatch002_4.conda"]
    # No installer of wheels asks the driver.
    report = check.json("sm_90", "public/packages", "--driver=550", status=1)
    assert judged(report) == [SECOND]


@pytest.mark.parametrize("has_originals", quick_only([False, True], False))
def test_the_baseline_fails_when_the_revisions_are_gone(mirror, check, has_originals):
    """The first release wrote the originals into a mirror's baseline too."""
    mirror.update()
    inputs = (
        [*mirror.root.rglob("demo-*.whl"), *mirror.root.rglob("*.conda")]
        if has_originals
        else ["public"]
    )
    check.run("--write-baseline=baseline", *inputs)
    check.run("--baseline=baseline", "public")
    for path in list(mirror.root.glob("*/*fatpatch001*")):
        path.unlink()
    found = findings(check.json("--baseline=baseline", "public", status=1))
    assert f"packages/{FIRST}" in found.pop("lost-from-mirror")
    assert ("missing-package" if has_originals else "worse-than-baseline") in found

    mirror.update("sm_120", "--exclude=demo-*")
    assert "lost-from-mirror" not in findings(check.json("--baseline=baseline", "public", status=1))
    mirror.update()
    check.run("--baseline=baseline", "public")


def test_a_version_that_was_never_patched_does_not_excuse_another(mirror, check):
    channels.wheel(mirror.source / "demo-0.9-py3-none-any.whl", {KERNELS: channels.kernels()})
    mirror.update("sm_120", "--exclude=demo-0.9*")
    check.run("--write-baseline=baseline", "public")
    check.run("--baseline=baseline", "public")
    (mirror.root / "packages" / FIRST).unlink()
    mirror.update("sm_120", "--exclude=demo-*")
    found = findings(check.json("--baseline=baseline", "public", status=1))
    assert found["missing-package"] == ["wheel demo any py3-none"]


def test_exactly_and_a_mirror_that_is_not_whole(mirror, build):
    check = mirror.program["check"]
    channels.wheel(mirror.source / WHEEL, {KERNELS: images.fatbin(build, "ptx90").read_bytes()})
    mirror.update("sm_90")
    check.run("--exactly=9.0+PTX", "public")
    shutil.rmtree(mirror.root / "packages")
    assert len(findings(check.json("sm_90", "public", status=1))["lost-from-mirror"]) == 2
    (mirror.root / ".fatpatch/state").write_text("fatpatch-mirror\t2\n")
    assert "cut short or changed" in check.run("sm_90", "public", status=2).stderr
