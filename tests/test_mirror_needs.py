"""What a mirror tells clients of its revisions, so that each machine gets one that it can use."""

import json
import os
import re
import time
from datetime import UTC, datetime

import pytest

from devkit import channels, corpus, synthetic
from support import condas, images, mirrors, wheels
from support.marks import quick_only
from support.mirrors import CONDA, FIRST, KERNELS, WHEEL, client_for
from support.tools import run, sha256

SOLVERS = ["micromamba", "conda", "conda-rattler", "pixi"]
REVISION = "demo-1.0-cuda_h123_fatpatch001_4.conda"


@pytest.mark.parametrize("name", quick_only(SOLVERS, "micromamba"))
def test_the_driver_decides_between_the_revisions_and_the_original(mirror, name):
    mirrors.conda_source(mirror.source)
    mirror.update("sm_80", ptxas=corpus.cuda12())
    mirror.update("sm_90")
    with mirrors.serve(mirror.root) as server:
        client = client_for(name, mirror, server)
        for cuda, gpus in {"11.8": [], "12.4": [80], "13.0": [80, 90], "": [80, 90]}.items():
            client.use_driver(cuda)
            assert client.install() == gpus, cuda


@pytest.mark.full
def test_a_revision_needs_the_newest_cuda_of_all_its_code(mirror):
    channel = mirrors.Channel(mirror.source / "linux-64")
    stated = {
        "none": ({"constrains": None}, {"constrains": ["__cuda >=13"]}),
        "any": ({"depends": ["__cuda"]}, {"depends": ["__cuda"], "constrains": ["__cuda >=13"]}),
        "older": ({"depends": ["__cuda >=12.4,<14"]}, {"depends": ["__cuda >=13,<14"]}),
        "newer": ({"constrains": ["__cuda >=13.1"]}, {"constrains": ["__cuda >=13.1"]}),
    }
    for name, (fields, _) in stated.items():
        channel.add(f"{name}-1-0.conda", {KERNELS: channels.kernels()}, **fields)
    mirror.update("sm_90")
    mirror.update("sm_80", ptxas=corpus.cuda12())
    found = mirrors.records(mirror.root / "linux-64")
    for name, (_, expected) in stated.items():
        assert found[f"{name}-1-0.conda"] == channel.records[f"{name}-1-0.conda"]
        for number in (1, 2):
            record = found[f"{name}-1-0_fatpatch00{number}.conda"]
            needs = {key: record[key] for key in ("depends", "constrains") if record.get(key)}
            assert needs == expected


@pytest.mark.parametrize("name", quick_only(SOLVERS, "micromamba"))
@pytest.mark.parametrize("pinned", quick_only(["py3_0", "a+b_" + "c" * 57 + "_0"], "py3_0"))
def test_a_pin_that_no_star_can_widen_still_lets_the_driver_decide(mirror, name, pinned):
    channel = mirrors.Channel(mirror.source / "linux-64")
    channel.add(f"demo-1-{pinned}.conda", {KERNELS: channels.kernels()})
    other = {KERNELS: synthetic.container(synthetic.entry(synthetic.ptx(1)))}
    channel.add(f"demo-1-{pinned[:-2]}8_0.conda", other, timestamp=channels.TIMESTAMP + 9000)
    channel.add("my-app-1-0.conda", {"app": b""}, depends=[f"demo 1 {pinned}"])
    mirror.update()
    with mirrors.serve(mirror.root) as server:
        client = client_for(name, mirror, server)
        for cuda, gpus in {"12.4": [], "13.0": [120]}.items():
            client.use_driver(cuda)
            assert client.install() == gpus
            assert channels.kernels()[16:] in (client.prefix / KERNELS).read_bytes()


@pytest.mark.windows
def test_a_build_string_stays_within_64_characters(mirror, fatpatch):
    builds = ["a" * 50 + "_0", "a" * 51 + "_0", "a" * 62 + "_0", "a" * 61 + "b_0", "a" * 64]
    builds += ["a_" + "b" * 62]
    channel = mirrors.Channel(mirror.source / "linux-64")
    for build in builds:
        path = channel.add(f"demo-1-{build}.conda", {KERNELS: channels.kernels()})
    channel.add("user-1-0.conda", {"a": b""}, depends=[f"demo 1 {build}" for build in builds])
    mirror.update("sm_90")
    mirror.update("sm_120")
    found = mirrors.records(mirror.root / "linux-64")
    pins = found.pop("user-1-0.conda")["depends"]
    made = [record["build"] for record in found.values()]
    assert len(set(made)) == 3 * len(builds) and max(map(len, made)) == 64
    assert "a" * 50 + "_fatpatch002_0" in made
    for build, pin in zip(builds, pins, strict=True):
        pattern = pin.split()[2].replace("*", ".*")
        matched = [each for each in made if re.fullmatch(pattern, each)]
        assert len(matched) == 3 and build in matched
    said = fatpatch.run("sm_120", path, "-o", f"demo-1-{'c' * 65}.conda", status=2).stderr
    assert "at most 64 characters" in said


def test_cuda_arch_admits_the_gpus_that_a_revision_serves_without_a_gap(mirror, build):
    channel = mirrors.Channel(mirror.source / "linux-64")
    hopper = {KERNELS: images.fatbin(build, "ptx90").read_bytes()}
    stated = ["cuda-arch >=9.0", '__cuda_arch[version=">=9.0,<13"]', "other >=9.0"]
    channel.add("whole-1-0.conda", hopper, depends=stated)
    stuck = {"b.fatbin": images.fatbin(build, "sm90").read_bytes()}
    channel.add("part-1-0.conda", hopper | stuck, depends=stated)
    # Its code ran on older GPUs before, so the bound has another reason.
    channel.add("host-1-0.conda", {KERNELS: channels.kernels()}, depends=stated)
    for gpu in ("sm_75", "sm_89", "sm_80"):
        mirror.update(gpu, "--allow-lowering", "--fail-on=never")
    found = {n: r["depends"] for n, r in mirrors.records(mirror.root / "linux-64").items()}
    for number, least in {1: "9.0", 2: "8.9", 3: "7.5"}.items():
        lowered = [*(spec.replace("9.0", least) for spec in stated[:2]), stated[2]]
        assert found.pop(f"whole-1-0_fatpatch00{number}.conda") == lowered
    assert list(found.values()) == [stated] * 9


def move_to_v3(channel, depends):
    path = channel.save()
    document = json.loads(path.read_text())
    document["v3"] = {}
    for key, extension in (("packages", "tar.bz2"), ("packages.conda", "conda")):
        document["v3"][extension] = {
            name.removesuffix(f".{extension}"): record
            | {"indexed_timestamp": channels.TIMESTAMP + 1}
            | (depends if record["name"] == "my-app" else {})
            for name, record in document[key].items()
        }
        document[key] = {}
    document["info"]["repodata_revisions"] = {"v3": {"n_packages": 99}}
    path.write_text(json.dumps(document))


@pytest.mark.windows
def test_records_under_v3_stay_there(mirror):
    pin = 'demo[version="==1.0",build=cuda_h123_4]'
    channel = mirrors.conda_source(mirror.source)
    move_to_v3(channel, {"depends": [pin], "extra_depends": {"gpu": [pin]}})
    start = int(time.time()) * 1000
    mirror.update()
    document = mirrors.repodata(mirror.root / "linux-64")
    assert document["packages"] == document["packages.conda"] == {}
    assert document["info"]["repodata_revisions"] == {"v3": {"n_packages": 3}}
    app = document["v3"]["tar.bz2"]["my-app-2.0-0"]
    assert app["depends"] == app["extra_depends"]["gpu"] == [pin.replace("3_4", "3*_4")]
    original, revision = (document["v3"]["conda"][n[:-6]] for n in (CONDA, REVISION))
    assert original == channel.records[CONDA] | {"indexed_timestamp": channels.TIMESTAMP + 1}
    assert revision["constrains"] == ['__cuda[version=">=13"]']
    assert revision["indexed_timestamp"] >= start
    assert revision["sha256"] == sha256(mirror.root / "linux-64" / REVISION)


@pytest.mark.full
@pytest.mark.parametrize("build_string", ["cuda_h123_4", "c" * 62 + "_4"])
def test_rattler_solves_with_records_under_v3(mirror, build_string):
    channel = mirrors.conda_source(mirror.source, f"demo-1.0-{build_string}.conda")
    move_to_v3(channel, {"depends": [f'demo[version="==1.0",build={build_string}]']})
    mirror.update()
    with mirrors.serve(mirror.root) as server:
        for cuda, is_revision in {"12.4": False, "13.0": True}.items():
            builds = mirrors.solve_with_rattler(
                server.url, "my-app", cuda, mirror.program.directory
            )
            assert ("fatpatch001" in builds["demo"]) == is_revision


@pytest.mark.full
@pytest.mark.parametrize("name", ["conda-classic", "conda-rattler", "pixi"])
def test_clients_follow_a_pin_in_brackets(mirror, name):
    """libmamba reads no such pin, whoever wrote it."""
    channel = mirrors.conda_source(mirror.source)
    channel.records["my-app-2.0-0.tar.bz2"]["depends"] = ["demo[version=1.0,build=cuda_h123_4]"]
    channel.save()
    mirror.update()
    with mirrors.serve(mirror.root) as server:
        assert client_for(name, mirror, server).install() == [120]


def test_channel_relations_follow_the_source(mirror):
    path = mirrors.conda_source(mirror.source).save()
    document = json.loads(path.read_text())
    document["packages"]["my-app-2.0-0.tar.bz2"]["depends"].append("base")
    for relations in ({"overrides": "../..", "later": [1]}, {"base": "../base"}):
        document["info"]["channel_relations"] = relations
        path.write_text(json.dumps(document, indent=1))
        assert "must lie beside the mirror" in mirror.update()["inputs"][-1]["notes"][-1]
        assert mirrors.repodata(mirror.root / "linux-64")["info"]["channel_relations"] == relations
    for subdir in ("linux-64", "noarch"):
        base = mirrors.Channel(mirror.root.with_name("base") / subdir)
        base.add("base-1-0.conda", {"base": b""})
    with mirrors.serve(mirror.root.parent) as server:
        url = f"{server.url}/public"
        assert "base" in mirrors.solve_with_rattler(url, "my-app", "13.0", mirror.program.directory)


def upload_time(seconds):
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


@pytest.mark.parametrize("form", quick_only(["html", "json"], "html"))
def test_uv_excludes_what_is_newer(mirror, form):
    mirrors.wheel_source(mirror.source)
    for path in mirror.source.iterdir():
        os.utime(path, (1_600_000_000, 1_600_000_000))
    mirror.program.variables["SOURCE_DATE_EPOCH"] = "1700000000"
    mirror.update("sm_90")
    del mirror.program.variables["SOURCE_DATE_EPOCH"]
    os.utime(mirror.source / WHEEL)
    (mirror.root / "packages" / WHEEL).unlink()
    start = int(time.time())
    mirror.update("sm_90,sm_120")
    *earlier, last = (file["upload-time"] for file in mirror.files().values())
    assert earlier == [upload_time(1_600_000_000), upload_time(1_700_000_000)]
    assert upload_time(start) <= last <= upload_time(time.time())
    with mirrors.serve(mirror.root, negotiates=form == "json") as server:
        uv = client_for("uv", mirror, server)
        for seconds, gpus in {1_650_000_000: [], start - 9: [90], start + 999: [90, 120]}.items():
            assert uv.install(f"--exclude-newer {upload_time(seconds)} my-app") == gpus


SCHEMA = "https://variants-schema.wheelnext.dev/peps/825/v0.1.1.json"
CU12 = {"nvidia": {"cuda_version_lower_bound": ["12.0"], "sm_arch": ["80_real", "90_real"]}}


def variant_document(variants, namespaces=("nvidia",)):
    priorities = {"namespace": list(namespaces)}
    return {"$schema": SCHEMA, "default-priorities": priorities, "variants": variants}


def variant_wheel(directory, label, properties, python="py3", metadata="", **options):
    document = variant_document({label: properties}, **options)
    files = {
        KERNELS: channels.kernels(),
        f"{wheels.INFO}/variant.json": json.dumps(document).encode(),
    }
    plain = channels.wheel(directory / f"demo-1.0-{python}-none-any.whl", files, metadata)
    return plain.rename(plain.with_stem(f"{plain.stem}-{label}"))


def variants_in(path):
    return json.loads(wheels.read(path, f"{wheels.INFO}/variant.json"))["variants"]


@pytest.mark.windows
def test_add_arch_keeps_a_variants_label_and_properties(fatpatch):
    original = variant_wheel(fatpatch.directory, "cu12.6", CU12)
    saved = fatpatch.copy(original, "saved/download.whl")
    for path in (original, saved):
        fatpatch.run("sm_120", path)
        patched = path.with_name("demo-1.0-1fatpatch-py3-none-any-cu12.6.whl")
        assert variants_in(patched) == {"cu12.6": CU12}
        wheels.assert_sound(mirrors.without_label(patched, fatpatch.directory / "plain"))
    fatpatch["check"].run("--write-baseline=baseline", saved)
    assert "wheel demo any py3-none cu12.6\n" in (fatpatch.directory / "baseline").read_text()
    said = fatpatch.run("sm_120", original, "-o", "demo-1.0-2-py3-none-any.whl", status=2).stderr
    assert "name it demo-1.0-2-py3-none-any-cu12.6.whl" in said


def test_a_variants_revision_has_a_label_for_its_own_properties(mirror):
    for python in ("py3", "py311"):
        variant_wheel(mirror.source, "cu12", CU12, python)
    variant_wheel(mirror.source, "null", {}, namespaces=("nvidia", "x86_64"))
    mirror.update("sm_90", ptxas=corpus.cuda12())
    mirror.update("sm_120")
    *names, index = sorted(mirror.files(), key=lambda name: name.endswith(".json"))
    assert (len(names), index) == (9, "demo-1.0-variants.json")
    variants = {}
    for path in (mirror.root / "packages" / name for name in names):
        ((label, properties),) = variants_in(path).items()
        assert path.stem.endswith(f"-any-{label}") and re.fullmatch("[0-9a-z_.]+", label)
        assert variants.setdefault(label, properties) == properties
        assert ("fatpatch002" in path.name and label != "null") == label.startswith("cu12.")
        if "fatpatch" in path.name:
            wheels.assert_sound(mirrors.without_label(path, mirror.root.with_name("plain")))
    listed = mirror.root / "simple/demo" / index
    assert json.loads(listed.read_text()) == variant_document(variants, ("nvidia", "x86_64"))
    assert mirror.files()[index]["hashes"] == {"sha256": sha256(listed)}
    assert (variants.pop("cu12"), variants.pop("null")) == (CU12, {})
    revised = {"cuda_version_lower_bound": ["13.0"], "sm_arch": ["120_real", "80_real", "90_real"]}
    assert list(variants.values()) == [{"nvidia": revised}]

    for path in list(mirror.source.iterdir()):
        path.unlink()
    mirrors.wheel_source(mirror.source)
    mirror.update("sm_120", "--delete")
    assert mirror.listed() == [WHEEL, FIRST] and not listed.exists()


@pytest.mark.full
@pytest.mark.parametrize("name", ["pip", "uv", "pip-json", "uv-json"])
def test_clients_that_know_no_variants_pass_them_over(mirror, name):
    variant_wheel(mirror.source, "cu12", CU12)
    mirrors.wheel_source(mirror.source)
    mirror.update()
    with mirrors.serve(mirror.root, negotiates=name.endswith("-json")) as server:
        client = client_for(name.removesuffix("-json"), mirror, server)
        assert client.install() == [120] and not list(client.target.rglob("variant.json"))


def test_a_variant_that_cannot_be_kept_true_is_left_out(mirror):
    marker = 'Requires-Dist: kernels; variant_label == "marked"\n'
    marked = variant_wheel(mirror.source, "marked", CU12, metadata=marker)
    other = variant_wheel(mirror.source, "other", CU12)
    other.rename(other.with_name("demo-1.0-py3-none-any-wrong.whl"))
    channels.wheel(mirror.source / WHEEL, {}).rename(other.with_stem("demo-1.0-py3-none-any-bare"))
    *packages, _ = mirror.update(status=2)["inputs"]
    causes = [each["error"]["cause"] for each in packages]
    assert "has no variant.json" in causes[0] and "not about the variant wrong" in causes[2]
    assert "its requirements depend" in causes[1] and mirror.packages() == {}
    mirror.update("sm_120", "--exclude=*")
    assert mirror.listed() == [marked.name, "demo-1.0-variants.json"]


@pytest.mark.full
def test_a_revision_keeps_its_need_when_its_files_are_indexed_anew(mirror):
    mirrors.conda_source(mirror.source)
    mirror.update()
    run(corpus.conda_tools() / "python", "-m", "conda_index", mirror.root)
    assert mirrors.records(mirror.root / "linux-64")[REVISION]["constrains"] == ["__cuda >=13"]
    condas.assert_sound(condas.extract(mirror.root / "linux-64" / REVISION, mirror.source / "a"))
