"""Packages and revisions leave a mirror, and clients and lock files notice as they should."""

import shutil

import pytest

from devkit import channels
from support import mirrors
from support.marks import quick_only
from support.mirrors import CONDA, FIRST, KERNELS, SECOND, WHEEL, client_for
from support.tools import snapshot

REVISION = "demo-1.0-cuda_h123_fatpatch001_4.conda"
GONE = [f"linux-64/{CONDA}", f"packages/{WHEEL}"]


@pytest.fixture
def aside(mirror):
    """A mirror of both kinds whose source has since lost `demo`. It gives that back."""
    mirrors.wheel_source(mirror.source)
    mirrors.conda_source(mirror.source)
    mirror.update("sm_90")
    paths = [mirror.source / WHEEL, mirror.source / "linux-64" / CONDA]
    kept = [path.rename(mirror.source.with_name(path.name)) for path in paths]
    return lambda: [path.replace(home) for path, home in zip(kept, paths, strict=True)]


def yanked(mirror):
    return [name for name, file in mirror.files().items() if file.get("yanked")]


def test_a_package_that_left_the_source_is_reported_and_stays(mirror, aside):
    before = snapshot(mirror.root)
    assert mirror.findings("sm_90") == {"gone-from-source": GONE}
    assert "--withdraw" in mirror.program.run("sm_90", "source", "-o", "public").stdout
    assert mirror.findings("sm_90", "--withdraw", "--dry-run") == {"withdrawn": GONE}
    assert len(mirror.findings("sm_90", "--delete", "--dry-run")["deleted"]) == 4
    assert mirror.findings("sm_90", "--delete", "--exclude=demo-*") == {}
    assert snapshot(mirror.root) == before


@pytest.mark.windows
def test_a_withdrawal_lasts_until_the_same_bytes_are_back(mirror, aside):
    before, folder = mirror.packages(), mirror.root / "linux-64"
    assert mirror.findings("sm_90", "--withdraw") == {"withdrawn": GONE}
    channels.wheel(mirror.source / WHEEL, {KERNELS: channels.kernels(7)})
    assert mirror.read("sm_120", status=2) == {WHEEL: "failed"}
    assert mirror.packages() == before and yanked(mirror) == [WHEEL, FIRST]
    assert mirrors.repodata(folder)["removed"] == [CONDA, REVISION]
    assert list(mirrors.records(folder)) == ["my-app-2.0-0.tar.bz2"]
    aside()
    assert mirror.findings("sm_90", "--withdraw") == {}
    assert mirror.packages() == before and yanked(mirror) == []
    assert len(mirrors.records(folder)) == 3 and mirrors.repodata(folder)["removed"] == []


@pytest.mark.windows
def test_a_deleted_name_is_never_given_to_other_bytes(mirror, aside):
    before = mirror.packages()
    assert len(mirror.findings("sm_90", "--delete")["deleted"]) == 4
    assert not [name for name in snapshot(mirror.root) if "demo-" in name]
    assert mirror.listed() == [] and "demo" not in (mirror.root / "simple/index.html").read_text()
    assert "demo-" not in (mirror.root / "linux-64/repodata.json").read_text()
    assert mirror.update("sm_90", "--delete").input["action"] == "skipped"
    for name in (WHEEL, FIRST):
        channels.wheel(mirror.source / name, {KERNELS: channels.kernels(7)})
    assert mirror.read(status=2) == {WHEEL: "failed", FIRST: "failed"} and mirror.listed() == []
    (mirror.source / FIRST).unlink()
    aside()
    mirror.update("sm_90")
    assert mirror.listed() == [WHEEL, SECOND]
    assert mirror.packages()[f"packages/{WHEEL}"] == before[f"packages/{WHEEL}"]
    assert REVISION.replace("001", "002") in mirrors.records(mirror.root / "linux-64")


@pytest.mark.windows
def test_only_the_newest_revisions_are_kept(mirror):
    mirrors.wheel_source(mirror.source)
    for gpu in ("sm_80", "sm_90"):
        assert mirror.findings(gpu, "--keep-revisions=2") == {}
    for option in ("--dry-run", "-j1"):
        assert mirror.findings("sm_120", "--keep-revisions=2", option) == {
            "deleted": [f"packages/{FIRST}"]
        }
    mirror.update("sm_120", "--keep-revisions=1")
    mirror.update("sm_100")
    kept = [WHEEL, *(FIRST.replace("001", number) for number in ("003", "004"))]
    assert mirror.listed() == kept and len(mirror.packages()) == 2 * len(kept) + 2
    said = mirror.program.run("sm_90", "source", "-o", "public", "--keep-revisions=0", status=2)
    assert "--keep-revisions" in said.stderr


def test_a_source_that_cannot_be_read_whole_deletes_nothing(mirror):
    mirrors.wheel_source(mirror.source / "mounted")
    channel = mirrors.conda_source(mirror.source)
    mirror.update()
    before = snapshot(mirror.root)

    # Its file system is gone, its repodata is gone, and a package is a link to nothing.
    (mirror.source / "mounted").rename(mirror.source.with_name("elsewhere"))
    (mirror.source / "mounted").symlink_to("nowhere")
    assert "source/mounted cannot be read" in " ".join(
        mirror.update("sm_120", "--delete").input["notes"]
    )
    (mirror.source / "mounted").unlink()
    shutil.copytree(mirror.source.with_name("elsewhere"), mirror.source / "mounted")
    (channel.directory / "repodata.json").unlink()
    assert list(mirror.findings("sm_120", "--delete", status=1)) == ["not-in-repodata"]
    channel.save()
    (mirror.source / "mounted" / WHEEL).unlink()
    (mirror.source / "mounted" / WHEEL).symlink_to("nowhere")
    assert mirror.read("sm_120", "--delete", status=2) == {WHEEL: "failed"}
    shutil.rmtree(mirror.source)
    mirror.source.mkdir()
    said = mirror.program.run("sm_120", "source", "-o", "public", "--delete", status=2).stderr
    assert "holds no package" in said and "mounted" in said
    public = {name: digest for name, digest in before.items() if not name.startswith(".")}
    assert public.items() < snapshot(mirror.root).items()


@pytest.mark.full
def test_a_whole_platform_can_leave(mirror):
    mirrors.wheel_source(mirror.source)
    channel = mirrors.conda_source(mirror.source)
    mirror.update()
    shutil.rmtree(channel.directory)
    mirror.update("sm_120", "--withdraw")
    assert mirrors.records(mirror.root / "linux-64") == {}
    assert len(mirrors.repodata(mirror.root / "linux-64")["removed"]) == 3
    mirror.update("sm_120", "--delete")
    assert sorted(snapshot(mirror.root / "linux-64")) == ["repodata.json", "repodata.json.zst"]


def test_a_file_stays_while_an_index_names_it(mirror, aside):
    path = mirror.source / "linux-64/repodata.json"
    whole = path.read_text()
    path.write_text(whole[:-9])
    mirror.update("sm_90", "--delete", status=2)
    folder = mirror.root / "linux-64"
    assert [(folder / name).exists() for name in mirrors.records(folder)] == [True] * 3
    path.write_text(whole)
    mirror.update("sm_90")
    assert not list(folder.glob("demo-*")) and len(mirrors.records(folder)) == 1


def add_older_demo(mirror):
    """It has SASS for no GPU, so it can be told from the newer one."""
    files = {KERNELS: channels.kernels(5)}
    channels.wheel(mirror.source / "demo-0.9-py3-none-any.whl", files)
    return files


CLIENTS = ["pip", "uv", "pip-json", "uv-json", "micromamba", "conda"]


@pytest.mark.parametrize("name", quick_only(CLIENTS, "uv"))
def test_clients_honour_a_withdrawal_and_an_earlier_lock_still_installs(mirror, name):
    mirrors.wheel_source(mirror.source)
    mirrors.conda_source(mirror.source).add("demo-0.9-0.conda", add_older_demo(mirror))
    mirror.update("sm_90", "--exclude=demo-0.9*")
    with mirrors.serve(mirror.root, negotiates=name.endswith("-json")) as server:
        client = client_for(name.removesuffix("-json"), mirror, server)
        assert client.install("demo") == client.install() == [90]
        lock = client.lock()[0]
        for path in list(mirror.source.rglob("demo-1.0-*")):
            path.unlink()
        mirror.update("sm_90", "--exclude=demo-0.9*", "--withdraw")
        assert client.install("demo") == []
        client.forget_packages()
        assert client.install(lock) == [90]


@pytest.mark.full
@pytest.mark.parametrize("name", ["uv", "pixi"])
def test_a_projects_lock_file_outlives_a_withdrawal(mirror, aside, name):
    with mirrors.serve(mirror.root) as server:
        kind = mirrors.UvProject if name == "uv" else mirrors.PixiClient
        project = kind(mirror.program.directory, server.url)
        assert project.install() == [90]
        mirror.update("sm_90", "--withdraw")
        project.forget_packages()
        server.requests.clear()
        assert project.shell("uv sync --locked" if name == "uv" else "pixi install --locked") == [
            90
        ]
        assert any("fatpatch001" in path for path in server.requests)
