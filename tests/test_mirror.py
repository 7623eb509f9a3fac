"""mirror: real clients install from it, and what it has published never changes."""

import hashlib
import json
import os
import random
import re
import shutil
import subprocess
import time

import pytest
import zstandard

from devkit import channels, synthetic
from support import condas, mirrors, wheels
from support.marks import quick_only
from support.mirrors import CONDA, FIRST, KERNELS, SECOND, WHEEL, client_for
from support.tools import sha256, snapshot

plain_only = pytest.mark.parametrize("fatpatch", ["build"], indirect=True)


CLIENTS = ["pip", "uv", "pip-json", "uv-json", "micromamba", "conda", "conda-classic"]


@pytest.mark.parametrize("name", quick_only([*CLIENTS, "conda-rattler"], "uv-json", "micromamba"))
def test_clients_take_the_newest_revision_and_old_locks_still_install(mirror, name):
    mirrors.wheel_source(mirror.source)
    mirrors.conda_source(mirror.source)
    mirror.update("sm_90")
    before = mirror.packages()
    with mirrors.serve(mirror.root, negotiates=name.endswith("-json")) as server:
        client = client_for(name.removesuffix("-json"), mirror, server)
        assert client.install() == [90]
        locks = client.lock()
        mirror.update("sm_90,sm_120")
        assert client.install() == client.install("demo==1.0") == [90, 120]
        assert [client.install(lock) for lock in locks] == [[90]] * len(locks)
    assert before.items() < mirror.packages().items()
    assert any(path.endswith((".whl.metadata", ".json.zst")) for path in server.requests)


@pytest.mark.windows(quick="")
def test_the_index_of_wheels(mirror):
    mirrors.wheel_source(mirror.source / "nested")
    *_, whole = inputs = mirror.update()["inputs"]
    assert [(each["action"], each["output"]) for each in inputs] == [
        ("copied", "public/packages/My_App-2.0+local-py3-none-any.whl"),
        ("written", f"public/packages/{FIRST}"),
        ("written", "public"),
    ]
    assert whole["notes"] == ["packages in the mirror: 2, of which 1 patched; read in this run: 2"]
    for each in inputs[:2]:
        assert each["output_sha256"] == sha256(mirror.root.parent / each["output"])
    packages = mirror.root / "packages"
    assert sha256(packages / WHEEL) == sha256(mirror.source / "nested" / WHEEL)
    wheels.assert_sound(packages / FIRST)
    assert b"Build: 0fatpatch001\n" in wheels.read(packages / FIRST, f"{wheels.INFO}/WHEEL")

    root = json.loads((mirror.root / "simple/index.json").read_text())
    assert root["projects"] == [{"name": "demo"}, {"name": "my-app"}]
    page = json.loads((mirror.root / "simple/demo/index.json").read_text())
    html = (mirror.root / "simple/demo/index.html").read_text()
    assert (page["versions"], mirror.listed()) == (["1.0"], [WHEEL, FIRST])
    for file in page["files"]:
        path, metadata = (packages / (file["filename"] + end) for end in ("", ".metadata"))
        assert metadata.read_bytes() == wheels.read(path, f"{wheels.INFO}/METADATA")
        assert (file["size"], file["requires-python"]) == (path.stat().st_size, ">=3.8")
        assert file["hashes"] == {"sha256": sha256(path)}
        assert file["core-metadata"] == {"sha256": sha256(metadata)}
        assert f'{file["url"]}#sha256={sha256(path)}" data-requires-python="&gt;=3.8"' in html


@pytest.mark.windows
@pytest.mark.parametrize("extension", [".conda", ".tar.bz2"])
def test_a_conda_record_starts_from_the_sources(mirror, extension):
    name = CONDA.replace(".conda", extension)
    channel = mirrors.conda_source(mirror.source, name)
    channel.records[name] |= {"constrains": ["x <2"], "url": "elsewhere", "legacy_bz2_size": 1}
    channel.records["absent-1-0.conda"] = channel.records[name]
    channel.save()
    mirror.update()
    folder = mirror.root / "linux-64"
    found = mirrors.records(folder)
    patched = folder / f"demo-1.0-cuda_h123_fatpatch001_4{extension}"
    assert sorted(found) == [name, patched.name, "my-app-2.0-0.tar.bz2"]
    assert found[name] | {"url": "elsewhere"} == channel.records[name]
    assert found[patched.name] | {"legacy_bz2_size": 1} == found[name] | {
        "build": "cuda_h123_fatpatch001_4",
        "timestamp": channels.TIMESTAMP + 1000,
        "constrains": ["x <2", "__cuda >=13"],
        "sha256": sha256(patched),
        "md5": hashlib.md5(patched.read_bytes()).hexdigest(),
        "size": patched.stat().st_size,
    }
    assert found["my-app-2.0-0.tar.bz2"]["depends"] == ["demo 1.0 cuda_h123*_4"]
    assert mirrors.records(mirror.root / "noarch") == {}
    with zstandard.open(folder / "repodata.json.zst") as file:
        assert file.read() == (folder / "repodata.json").read_bytes()
    unpacked = condas.extract(patched, mirror.root.with_name("unpacked"))
    condas.assert_sound(unpacked)
    index = json.loads((unpacked / "info/index.json").read_text())
    assert index.pop("constrains") == ["__cuda >=13"]
    assert index.items() < found[patched.name].items()

    # Upstream corrects one record and withdraws another, and no package changes.
    channel.records[name]["depends"] = ["corrected"]
    del channel.records["my-app-2.0-0.tar.bz2"]
    channel.save()
    before = mirror.packages()
    assert mirror.read() == {} and mirror.packages() == before
    assert [record["depends"] for record in mirrors.records(folder).values()] == [["corrected"]] * 2
    assert mirrors.repodata(folder)["removed"] == ["my-app-2.0-0.tar.bz2"]


def test_pins_match_the_patched_build_and_no_other(mirror):
    pins = {
        "demo 1.0 cuda_h123_4": "demo 1.0 cuda_h123*_4",
        "demo ==1.0.0 cuda_h123_4": "demo ==1.0.0 cuda_h123*_4",
        "demo=1.0=cuda_h123_4": "demo=1.0=cuda_h123*_4",
        "demo >=1,<2 *_h123_4": "demo >=1,<2 *_h123*_4",
        "bare 1 0": "bare 1 0*",
        # A star would let py38_0 in.
        "near 1 py3_0": "near 1 ^py3(_fatpatch...)?_0$",
        "demo[version=1.0,build=cuda_h123_4]": "demo[version=1.0,build=cuda_h123*_4]",
        "demo 1.0[build='cuda_h123_4']": "demo 1.0[build='cuda_h123*_4']",
        'demo[extras=[a, b], build="*_h123_4"]': 'demo[extras=[a, b], build="*_h123*_4"]',
        'demo 1.0 cuda_h123_4[when="a[build=b]"]': 'demo 1.0 cuda_h123*_4[when="a[build=b]"]',
        "near[version=1,build=py3_0]": "near[version=1,build=^py3(_fatpatch...)?_0$]",
    }
    unchanged = [
        "demo",
        "demo 1.0",
        "demo >=1.0",
        "demo * cuda*",
        "demo * *_4",
        "demo 2 cuda_h123_4",
        'demo[version="==2",build=cuda_h123_4]',
        "demo[version='>=1, <2',when='a[build=cuda_h123_4]']",
        "demo[build='cuda_h1",
        "demo[",
    ]
    pins |= {pin: pin for pin in [*unchanged, "near 1 py38_0", "other 1.0 cuda_h123_4"]}
    channel = mirrors.conda_source(mirror.source)
    for name in ("bare-1-0", "near-1-py3_0"):
        channel.add(f"{name}.conda", {KERNELS: channels.kernels()})
    channel.add("near-1-py38_0.conda", {"text": b""})
    channel.add("user-1-0.conda", {"text": b""}, depends=list(pins), constrains=list(pins))
    noarch = mirrors.Channel(mirror.source / "noarch")
    noarch.add("meta-1-0.conda", {"text": b""}, depends=["demo 1.0 cuda_h123_4"])
    mirror.update()
    record = mirrors.records(mirror.root / "linux-64")["user-1-0.conda"]
    assert record["depends"] == record["constrains"] == list(pins.values())
    (meta,) = mirrors.records(mirror.root / "noarch").values()
    assert meta["depends"] == ["demo 1.0 cuda_h123*_4"]


@pytest.mark.parametrize("name", quick_only(["uv", "pip", "micromamba", "conda"], "micromamba"))
def test_a_later_build_from_upstream_beats_every_revision(mirror, name):
    mirrors.wheel_source(mirror.source)
    channel = mirrors.conda_source(mirror.source)
    mirror.update("sm_90")
    mirror.update("sm_120")
    later = {KERNELS: synthetic.container()}
    channels.wheel(mirror.source / "demo-1.0-1-py3-none-any.whl", later)
    channel.add("demo-1.0-cuda_h456_5.conda", later, build_number=5)
    mirror.update("sm_120", "--fail-on=never")
    with mirrors.serve(mirror.root) as server:
        assert client_for(name, mirror, server).install("demo") == []


@pytest.mark.windows
def test_a_rerun_reads_only_what_is_new_and_gpus_add_up(mirror):
    mirrors.wheel_source(mirror.source)
    mirror.update("sm_90")
    times = {path: path.stat().st_mtime_ns for path in mirror.root.rglob("*")}
    assert mirror.update("sm_90").input["action"] == "skipped"
    assert {path: path.stat().st_mtime_ns for path in mirror.root.rglob("*")} == times

    os.utime(mirror.source / WHEEL, (1, 1))
    channels.wheel(mirror.source / "new-1-py3-none-any.whl", {})
    assert mirror.read("sm_90") == {"new-1-py3-none-any.whl": "copied"}
    assert mirror.read("sm_120", "--no-cache") == {WHEEL: "written"}
    assert mirrors.cubins_in(wheels.read(mirror.root / "packages" / SECOND, KERNELS)) == [90, 120]
    assert len(mirror.runs.read_text().split()) == 2
    assert mirror.read("sm_90,sm_120", "--no-cache") == {}
    assert mirror.read("sm_121") == {WHEEL: "unchanged"} and mirror.read("sm_121") == {}

    # The source need not keep what has been mirrored.
    (mirror.source / WHEEL).unlink()
    assert mirror.read("sm_80") == {SECOND: "written"} and len(mirror.listed()) == 4


def test_a_new_wheel_has_only_its_own_pages_read_or_written(mirror):
    synthetic.wheels(mirror.source, 20)
    mirror.update()
    page = min(mirror.root.glob("simple/*/index.html"))
    before = page.stat()
    page.write_bytes(b"x" * before.st_size)
    os.utime(page, ns=(before.st_atime_ns, before.st_mtime_ns))
    channels.wheel(mirror.source / "new-1-py3-none-any.whl", {})
    mirror.update()
    assert mirror.listed("new") and set(page.read_text()) == {"x"}
    os.utime(page)
    mirror.update()
    assert "<a href" in page.read_text()


@pytest.mark.full
def test_more_packages_than_a_window_holds(mirror):
    synthetic.wheels(mirror.source, 300)
    assert list(mirror.read().values()) == ["written"] * 300
    assert mirror.read() == {} and len(mirror.packages()) == 4 * 300


def test_a_rerun_still_says_what_is_left(mirror):
    mirror.program.use_cuda12()
    channels.wheel(mirror.source / WHEEL, {KERNELS: channels.kernels()})
    assert mirror.read("sm_50", status=1) == {WHEEL: "copied"}
    (finding,) = mirror.update("sm_50", status=1).input["findings"]
    assert finding["evidence"] == [f"packages/{WHEEL}: on sm_50, some of it cannot run"]
    mirror.update("sm_50", "--fail-on=never")
    assert mirror.read("sm_50", "--allow-lowering") == {WHEEL: "written"}


@pytest.mark.parametrize("in_place", [False, True], ids=["replaced", "overwritten"])
def test_a_published_name_never_gets_other_bytes(mirror, in_place):
    mirrors.wheel_source(mirror.source)
    mirror.update()
    before, original = mirror.packages(), (mirror.source / WHEEL).read_bytes()
    if not in_place:
        (mirror.source / WHEEL).unlink()
    channels.wheel(mirror.source / WHEEL, {KERNELS: channels.kernels(77)})
    (failed,) = (each for each in mirror.update(status=2)["inputs"] if each["error"])
    assert failed["path"] == f"source/{WHEEL}" and "other bytes" in failed["error"]["cause"]
    assert mirror.packages() == before
    assert mirror.listed() == [WHEEL, FIRST]
    mirror.update("sm_120", f"--exclude={WHEEL}")

    (mirror.source / WHEEL).write_bytes(original)
    mirror.update()
    assert (mirror.packages(), mirror.listed()) == (before, [WHEEL, FIRST])


def inodes(root):
    return {path.stat().st_ino for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize("fill", [mirrors.wheel_source, mirrors.conda_source])
def test_originals_that_are_hard_links_to_the_source_become_copies(mirror, fill):
    fill(mirror.source)
    mirror.update()
    assert not inodes(mirror.source) & inodes(mirror.root)
    before = mirror.packages()
    # The first release published the originals as hard links.
    for name in before:
        for source in mirror.source.rglob(name.rpartition("/")[2]):
            source.unlink()
            os.link(mirror.root / name, source)
    mirror.update("sm_120", "--dry-run")
    assert len(inodes(mirror.source) & inodes(mirror.root)) == 2
    assert mirror.read() == {}
    assert not inodes(mirror.source) & inodes(mirror.root) and mirror.packages() == before
    mended = inodes(mirror.root)
    assert mirror.update()["inputs"][-1]["action"] == "skipped" and inodes(mirror.root) == mended


def test_what_the_mirror_loses_is_made_again_under_a_new_name(mirror):
    mirrors.wheel_source(mirror.source)
    mirror.update()
    (mirror.root / "packages" / FIRST).write_bytes(b"rot")
    (mirror.root / "packages" / WHEEL).unlink()
    shutil.rmtree(mirror.root / "simple/my-app")
    said = mirror.program.run("sm_120", "source", "-o", "public", status=2).stderr
    assert f"{FIRST}: it no longer has the bytes that were published" in said
    assert mirror.listed() == [WHEEL, SECOND] and mirror.listed("my-app")
    (mirror.root / "packages" / FIRST).unlink()
    assert mirror.read() == {}
    channels.wheel(mirror.source / FIRST, {})
    assert mirror.read(status=2) == {FIRST: "failed"}


@pytest.mark.windows
def test_bad_packages_do_not_stop_the_others(mirror):
    mirrors.wheel_source(mirror.source)
    channel = mirrors.conda_source(mirror.source)
    (mirror.source / "cut-1-py3-none-any.whl").write_bytes(
        (mirror.source / WHEEL).read_bytes()[:99]
    )
    (mirror.source / "page-1-py3-none-any.whl").write_text("<html>Not found</html>")
    shutil.copy(mirror.source / WHEEL, mirror.source / "demo-1.0-py3-none-any (1).whl")
    channels.wheel(mirror.source / "twin" / WHEEL, {})
    channel.add("forged-1-0.conda", {"text": b""}, {"sha256": "0" * 64})
    channels.conda_package(channel.directory / "unlisted-1-0.conda", {})
    (mirror.source / "osx-64").mkdir()
    (mirror.source / "osx-64/repodata.json").write_text('{"packages": {"a": {')
    (mirror.source / "demo-1.0.tar.gz").write_text("source")
    *packages, whole = mirror.update(status=2)["inputs"]
    errors = {each["path"]: each["error"] for each in packages if each["error"]}
    assert sorted(errors) == [
        "source/cut-1-py3-none-any.whl",
        "source/demo-1.0-py3-none-any (1).whl",
        "source/linux-64/forged-1-0.conda",
        "source/osx-64/repodata.json",
        "source/page-1-py3-none-any.whl",
        f"source/twin/{WHEEL}",
    ]
    assert all(error["remedy"] for error in errors.values())
    assert whole["findings"][0]["evidence"] == ["source/linux-64/unlisted-1-0.conda"]
    assert "such as source/demo-1.0.tar.gz" in whole["notes"][-1]
    assert len(mirror.packages()) == 9 and len(mirrors.records(mirror.root / "linux-64")) == 3
    assert mirror.listed() == [WHEEL, FIRST] and not (mirror.root / ".fatpatch/staged").exists()


def test_an_excluded_package_is_mirrored_as_it_is(mirror):
    mirrors.wheel_source(mirror.source)
    mirror.update("sm_120", "--exclude=demo-*")
    assert mirror.listed() == [WHEEL] and mirror.read() == {WHEEL: "written"}


def test_repodata_in_the_forms_that_tools_write(mirror):
    channel = mirrors.conda_source(mirror.source)
    channel.add("plus-1+a-0.conda", {"text": b""}, license='"}],\\')
    path = channel.save()
    document = json.loads(path.read_text())
    mirror.update()
    expected = mirrors.records(mirror.root / "linux-64")
    assert len(expected) == 4 and expected["plus-1+a-0.conda"]["license"] == '"}],\\'
    document |= {"info": {"base_url": "../elsewhere"}, "repodata_version": 2, "removed": ["x"]}
    text = json.dumps(document, indent="\t").replace("\n", "\r\n").replace("+", "\\u002B")
    path.unlink()
    for name, content in [
        ("repodata.json.zst", zstandard.compress(json.dumps(document, separators=",:").encode())),
        ("repodata.json", text.encode("utf-8-sig")),
    ]:
        path.with_name(name).write_bytes(content)
        (mirror.root / "linux-64/repodata.json").unlink()
        mirror.update()
        assert mirrors.records(mirror.root / "linux-64") == expected
    assert "base_url" not in (mirror.root / "linux-64/repodata.json").read_text()
    for number, damaged in enumerate([text[: len(text) // 2], text.replace(": 4,", ": 4 4,")]):
        path.write_text(damaged)
        channels.wheel(mirror.source / f"new{number}-1-py3-none-any.whl", {})
        assert mirror.read(status=2)["repodata.json"] == "failed" and mirror.listed(f"new{number}")
        assert mirrors.records(mirror.root / "linux-64") == expected


def test_links_in_the_source_and_a_mirror_inside_it(mirror):
    channel = mirrors.conda_source(mirror.source)
    shutil.copytree(channel.directory, mirror.source / "win-64", copy_function=os.symlink)
    (mirror.source / "loop").symlink_to(".")
    for _ in range(2):
        report = mirror.program.json("sm_120", "source", "-o", "source/public")
        assert "mirror: 4, of which 2 patched" in report["inputs"][-1]["notes"][0]
    assert not (mirror.source / "public/win-64" / CONDA).is_symlink()


def test_nothing_of_a_sidecar_store_goes_in(fatpatch, mirror):
    mirror.source.mkdir()
    nvidias = synthetic.library(mirror.source / "libcublas.so.12", 2)
    fatpatch.run("sm_120", "source", "--sidecar", "--include-nvidia")
    channels.wheel(mirror.source / "fatpatch-sidecar/stored-1-py3-none-any.whl", {})
    channels.wheel(mirror.source / WHEEL, {"demo/libcublas.so.12": nvidias.read_bytes()})
    assert mirror.read() == {WHEEL: "copied"}
    assert sorted(mirror.packages()) == [f"packages/{WHEEL}", f"packages/{WHEEL}.metadata"]
    assert (
        "is not an option" in mirror.program.run("sm_120", "source", "--sidecar", status=2).stderr
    )


def test_shards_and_dry_runs_leave_the_mirror_alone(mirror):
    for number in range(4):
        channels.wheel(
            mirror.source / f"p{number}-1-py3-none-any.whl", {KERNELS: channels.kernels(number)}
        )
    assert set(mirror.read("sm_120", "--dry-run").values()) == {"would-write"}
    shares = [mirror.update("sm_120", f"--shard={i}/2")["shard"]["compiled"] for i in (1, 2)]
    assert sum(shares) == 4 and not mirror.root.exists()
    assert set(mirror.read().values()) == {"written"}
    assert len(mirror.runs.read_text().split()) == 4
    assert mirror.update("sm_120", "--shard=1/2")["shard"]["all_jobs"] == 0


def test_what_is_refused(mirror):
    def refusal(*arguments):
        return mirror.program.run("sm_120", *arguments, status=2).stderr

    mirrors.conda_source(mirror.source)
    (mirror.source / "empty").mkdir()
    before = snapshot(mirror.source)
    assert "needs one source, and -o" in refusal("source")
    assert "is not a directory" in refusal("absent", "-o", "public")
    assert "hold its own source" in refusal("source", "-o", ".")
    assert "is not empty" in refusal("source/empty", "-o", "source/linux-64")
    assert "holds no wheel" in refusal("source/empty", "-o", "public")
    assert "the directory above" in refusal("source/linux-64", "-o", "public")
    assert snapshot(mirror.source) == before

    mirror.update()
    state = mirror.root / ".fatpatch/state"
    text = state.read_text()
    assert text.startswith("fatpatch-mirror\t2\n")
    for damaged, message in [
        (text[:-80], "cut short or changed"),
        (text.replace("h123", "h124"), "cut short or changed"),
        (text.replace("\t2\n", "\t3\n", 1), "upgrade fatpatch"),
    ]:
        state.write_text(damaged)
        assert message in refusal("source", "-o", "public")
    state.unlink()
    assert "restore that file from a backup" in refusal("source", "-o", "public")


def test_two_runs_at_once_wait_for_each_other(mirror):
    mirrors.wheel_source(mirror.source)
    runs = [mirror.program.start(gpu, "source", "-o", "public") for gpu in ("sm_90", "sm_120")]
    assert [(each.communicate(), each.returncode)[1] for each in runs] == [0, 0]
    content = wheels.read(mirror.root / "packages" / SECOND, KERNELS)
    assert sorted(mirrors.cubins_in(content)) == [90, 120]


class Update:
    """A run that adds a GPU and two packages to a mirror, which can be put back as it was."""

    ARGUMENTS = ("sm_90,sm_120", "source", "-o", "public", "-j1")

    def __init__(self, mirror, further=0):
        self.mirror = mirror
        # Otherwise the indexes would have the time of each run.
        mirror.program.variables["SOURCE_DATE_EPOCH"] = "1700000000"
        mirrors.wheel_source(mirror.source)
        channel = mirrors.conda_source(mirror.source)
        mirror.update("sm_90")
        channels.wheel(mirror.source / "new-1-py3-none-any.whl", {KERNELS: channels.kernels()})
        channel.add("new-1-0.conda", {"text": b""})
        for number in range(further):
            channels.wheel(mirror.source / f"more-{number}-py3-none-any.whl", {})
        self.saved = shutil.copytree(mirror.root, mirror.root.with_name("saved"))
        self.before = mirror.packages()
        mirror.program.run(*self.ARGUMENTS)
        self.after = self.public()
        self.reset()

    def public(self):
        return {name: h for name, h in snapshot(self.mirror.root).items() if name[0] != "."}

    def reset(self):
        shutil.rmtree(self.mirror.root)
        shutil.copytree(self.saved, self.mirror.root)

    def assert_usable(self):
        """Each package is as a whole run makes it, and each index has only what is there."""
        root, now = self.mirror.root, self.mirror.packages()
        assert self.before.items() <= now.items() <= self.after.items()
        for name, record in mirrors.records(root / "linux-64").items():
            assert now[f"linux-64/{name}"] == record["sha256"]
        for page in root.glob("simple/*/index.html"):
            for name in re.findall(r">([^<\n]+)</a>", page.read_text()):
                assert {f"packages/{name}", f"packages/{name}.metadata"} <= now.keys()

    def assert_next_run_finishes(self):
        self.mirror.program.run(*self.ARGUMENTS)
        assert self.public() == self.after
        self.reset()


@pytest.mark.windows
@pytest.mark.parametrize("way", ["KILL_AT", "FAULT_AT"])
@pytest.mark.parametrize("every", quick_only(["sample", "all"], "sample"))
def test_a_kill_or_a_failed_call_loses_nothing(mirror, way, every):
    # So many new files are synced together.
    update = Update(mirror, further=16 * (every == "all"))
    faulty = mirror.program["mirror"]
    faulty.use_faulty()
    faulty.variables = mirror.program.variables | {"ONCE_PER_STACK": "1"}
    count = int(re.search(r"calls: (\d+)", faulty.run(*update.ARGUMENTS).stderr)[1])
    update.reset()
    for number in range(count, 0, -1 if every == "all" else -count // 4):
        faulty.variables[way] = str(number)
        result = faulty.attempt(*update.ARGUMENTS)
        assert result.returncode in (0, 2, faulty.KILLED), (number, result.stderr)
        update.assert_usable()
        assert result.returncode or update.public() == update.after, (number, result.stderr)
        update.assert_next_run_finishes()


@pytest.mark.full
@plain_only
def test_a_client_installs_after_each_of_a_hundred_kills(mirror):
    update = Update(mirror)
    start = time.monotonic()
    mirror.program.run(*update.ARGUMENTS)
    duration = time.monotonic() - start
    update.reset()
    generator = random.Random(1)
    seen = set()
    with mirrors.serve(mirror.root) as server:
        clients = [client_for(name, mirror, server) for name in ("uv", "micromamba")]
        kills = 0
        while kills < 100:
            with mirror.program.start(*update.ARGUMENTS, stdout=subprocess.DEVNULL) as process:
                time.sleep(generator.uniform(0, duration))
                process.kill()
            if process.returncode == mirror.program.KILLED:
                kills += 1
                update.assert_usable()
                seen.add(tuple(tuple(client.install()) for client in clients))
            update.assert_next_run_finishes()
    print(sorted(seen))
    assert {gpus for each in seen for gpus in each} <= {(90,), (90, 120)}
