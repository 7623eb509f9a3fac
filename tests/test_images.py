"""Container images, as skopeo and umoci read them."""

import gzip
import json
import shutil
import tarfile

import pytest

from devkit import corpus
from support import oci, record, wheels
from support.builds import assert_gained
from support.marks import quick_only
from support.oci import OCI, Layout, entry, layer, link
from support.real import COMPUTE, KEPT_CACHE
from support.tools import run, sha256, snapshot

LONG = "opt/" + "long-" * 30 + "name"
SITE = "opt/env/site-packages"


@pytest.fixture
def code(build):
    return build.library().read_bytes()


@pytest.fixture
def image(fatpatch, build, code):
    """Its records, and one name of its library, are in other layers than the library."""
    members = wheels.members_for(build.library())
    library = f"{SITE}/{wheels.LIBRARY}"
    attributes = {"SCHILY.xattr.user.colour": "blue"}
    directories = ["opt/", "opt/env/", f"{SITE}/", f"{SITE}/demo/", f"{LONG}/"]
    lower = layer(
        *(entry(name, uid=7, gid=8, mode=0o2750, pax_headers=attributes) for name in directories),
        entry(library, members.pop(wheels.LIBRARY), uid=1234, mode=0o4711, pax_headers=attributes),
        link(f"{LONG}/twin.so", library, tarfile.LNKTYPE),
        link("opt/libdemo.so", f"/{library}"),
    )
    upper = layer(
        *(entry(f"{SITE}/{name}", content) for name, content in members.items()),
        link("opt/third.so", library, tarfile.LNKTYPE),
    )
    return oci.write(fatpatch.directory / "app", lower, upper)


CHANGED = {
    f"{SITE}/{wheels.LIBRARY}",
    f"{SITE}/demo-1.0.dist-info/RECORD",
    f"{LONG}/twin.so",
    "opt/third.so",
}


def assert_patched(build, original, patched):
    root = patched.unpack()
    assert oci.changed_files(original.unpack(), root) == CHANGED
    seen = build.observe(root / "opt/third.so")
    assert_gained(build.observe(build.library()), seen, 120)
    assert wheels.record_hash((root / "opt/third.so").read_bytes()) in (
        (root / SITE / "demo-1.0.dist-info/RECORD").read_text()
    )


def test_a_layout_gains_one_layer_and_nothing_else_changes(fatpatch, build, image):
    before = snapshot(image.path)
    report = fatpatch.json("sm_120", image.path, "-o", "patched")
    assert (report.input["kind"], report.totals["served"]) == ("image", 4)
    assert report.file["path"] == f"linux/amd64/{SITE}/{wheels.LIBRARY}"
    assert snapshot(image.path) == before
    patched = Layout(fatpatch.directory / "patched")
    assert_patched(build, image, patched)

    old, new = image.read(), patched.read()
    assert new["layers"][:-1] == old["layers"]
    config = patched.read(new["config"])
    assert config["history"].pop()["created_by"] == "fatpatch"
    config["rootfs"]["diff_ids"].pop()
    assert config == image.read(old["config"])
    fatpatch["check"].run("sm_120", patched.path)
    fatpatch["verify"].run(patched.path)
    assert len(fatpatch["list"].json(patched.path).file["modules"]) == 4
    assert "no fault found" in fatpatch["doctor"].run("--arch=sm_120", patched.path).stdout


def test_the_output_is_reproducible_and_a_second_run_changes_nothing(fatpatch, image):
    output = fatpatch.directory / "patched"
    fatpatch.run("sm_120", image.path, "-o", output, "-j1")
    first = snapshot(output)
    fatpatch.run("sm_120", image.path, "-o", output)
    fatpatch.run("sm_120", image.path)
    assert snapshot(output) == snapshot(image.path) == first
    assert fatpatch.json("sm_120", image.path).input["action"] == "unchanged"
    assert snapshot(image.path) == first


def test_gpus_add_up_and_an_unrelated_output_stays(fatpatch, image, code):
    for arch in ("sm_120", "sm_90"):
        fatpatch.run(arch, image.path, "-o", "patched")
    fatpatch["check"].run("sm_90,sm_120", "patched")
    assert len(Layout(fatpatch.directory / "patched").read()["layers"]) == 3
    other = oci.write(fatpatch.directory / "other", layer(entry("lib.so", code)))
    before = snapshot(other.path)
    assert "did not make" in fatpatch.run("sm_120", image.path, "-o", other.path, status=2).stderr
    assert snapshot(other.path) == before


def test_restore_gives_the_old_files(fatpatch, image):
    fatpatch.run("sm_120", image.path, "-o", "patched")
    fatpatch["restore"].run("patched")
    restored = Layout(fatpatch.directory / "patched")
    assert oci.changed_files(image.unpack(), restored.unpack()) == set()


def blobs(layout):
    return {path.name for path in layout.path.glob("blobs/*/*")}


def test_runs_in_place_give_the_one_layer_that_one_run_would(fatpatch, image):
    original, ours = image.read(), []
    before = blobs(image)
    fatpatch.run("sm_80,sm_90,sm_120", image.path, "-o", "once")
    for arch in ("sm_80", "sm_90", "sm_120"):
        fatpatch.run(arch, image.path)
        ours.append(blobs(image) - before)
    assert [len(each) for each in ours] == [3] * 3 and before < blobs(image)
    assert snapshot(image.path) == snapshot(fatpatch.directory / "once")
    fatpatch["restore"].run(image.path)
    assert image.read()["layers"] == original["layers"]
    assert image.read(image.read()["config"]) == image.read(original["config"])
    assert not blobs(image) & set.union(*ours)


def test_an_earlier_outputs_layer_goes_too(fatpatch, image):
    for arch in ("sm_90", "sm_120"):
        fatpatch.run(arch, image.path, "-o", "patched")
    assert len(blobs(Layout(fatpatch.directory / "patched")) - blobs(image)) == 3


def test_a_layer_that_another_tag_builds_on_stays(fatpatch, image):
    fatpatch.run("sm_90", image.path)
    ours = image.read()["layers"][-1]
    (fatpatch.directory / "note").write_text("mine")
    both = ("--image", f"{image.path}:v1", "--tag=v2")
    run("umoci", "insert", *oci.ROOTLESS, *both, fatpatch.directory / "note", "/note")
    fatpatch.run("sm_120", image.path)
    tags = json.loads((image.path / "index.json").read_text())["manifests"]
    first, second = (image.read(each)["layers"] for each in tags)
    assert (len(first), len(second)) == (3, 5) and ours not in first and second[2] == ours
    oci.copy(f"oci:{image.path}:v2", f"dir:{fatpatch.directory / 'v2'}")


def test_blobs_that_layouts_share_stay(fatpatch, image):
    fatpatch.run("sm_90", image.path)
    twin = fatpatch.directory / "twin"
    shutil.copytree(image.path, twin, ignore=shutil.ignore_patterns("blobs"))
    (twin / "blobs").symlink_to(image.path / "blobs")
    fatpatch.run("sm_120", twin)
    fatpatch["check"].run("sm_90", image.path)


OURS = {"created_by": "fatpatch", "comment": "Machine code was added."}


def with_history(path, layers, history):
    layout = oci.write(path, *layers)
    manifest = layout.read()
    config = layout.read(manifest["config"]) | {"history": history}
    config = {key: value for key, value in config.items() if value}
    return layout.finish(layout.add_manifest(config, manifest["layers"]))


def test_the_layers_of_several_earlier_runs_become_one(fatpatch, build, code):
    """As the first release left them, and with a later step that made no layer."""
    library = fatpatch.copy(build.library())
    layers = [layer(*(entry(name, code) for name in ("a.so", "b.so", "c.so", "d/e.so")))]
    for arch, name, more in (("sm_80", "a.so", ".wh.c.so"), ("sm_90", "b.so", ".wh.d")):
        fatpatch.run(arch, library)
        layers.append(layer(entry(name, library.read_bytes()), entry(more)))
    setting = {"created_by": "ENV A=b", "empty_layer": True}
    image = with_history(fatpatch.directory / "app", layers, [{}, OURS, OURS, setting])
    fatpatch.run("sm_120", image.path, "--exclude=a.so", "-o", "patched")
    patched = Layout(fatpatch.directory / "patched")
    assert oci.changed_files(image.unpack(), patched.unpack()) == {"b.so"}
    assert len(patched.read()["layers"]) == 2
    assert patched.read(patched.read()["config"])["history"][:-1] == [{}, setting]


@pytest.mark.parametrize("more", [entry("notes", b"mine"), link("soft.so", "a.so")])
def test_a_layer_that_only_its_history_calls_ours_stays(fatpatch, code, more):
    layers = [layer(entry("base")), layer(entry("a.so", code), more)]
    image = with_history(fatpatch.directory / "app", layers, [{}, OURS])
    before = image.read()["layers"]
    for arch in ("sm_90", "sm_120"):
        fatpatch.run(arch, image.path)
    assert image.read()["layers"][:-1] == before
    assert more[0].name in oci.listing(image.unpack())


def test_an_image_with_no_history_has_its_layer_replaced_too(fatpatch, code):
    image = with_history(fatpatch.directory / "app", [layer(entry("a.so", code))], [])
    config = image.read(image.read()["config"])
    for arch in ("sm_90", "sm_120"):
        fatpatch.run(arch, image.path)
    assert len(image.read()["layers"]) == 2
    oci.copy(f"oci:{image.path}:v1", f"docker-archive:{fatpatch.directory / 'app.tar'}")
    fatpatch["restore"].run(image.path)
    assert image.read(image.read()["config"]) == config


FORMS = {
    "docker": ("docker-archive:{}:example.test/app:v1", "docker-archive:{}:example.test/app:v1"),
    "docker-gzip": ("docker-archive:{}:example.test/app:v1", "docker-archive:{}"),
    "oci": ("oci-archive:{}:v1", "oci-archive:{}:v1"),
    "oci-zstd": ("oci-archive:{}:v1", "oci-archive:{}:v1"),
}


@pytest.mark.parametrize("form", quick_only(FORMS, "docker", "oci-zstd"))
def test_an_archive_keeps_its_tags(fatpatch, build, image, form):
    path, back = fatpatch.directory / "app.tar", Layout(fatpatch.directory / "back")
    writing, reading = (each.format(path) for each in FORMS[form])
    oci.copy(f"oci:{image.path}:v1", writing, *["--dest-compress-format=zstd"] * ("zstd" in form))
    if "gzip" in form:
        run("gzip", path)
        path.with_suffix(".tar.gz").rename(path)
    assert fatpatch.json("sm_120", path).input["kind"] == "image"
    if "gzip" in form:
        # skopeo 1.9 fails on any such archive that is compressed.
        path.write_bytes(gzip.decompress(path.read_bytes()))
    plain = fatpatch.directory / "plain"
    oci.copy(reading, f"dir:{plain}", "--dest-decompress")
    oci.copy(f"dir:{plain}", f"oci:{back.path}:v1")
    assert_patched(build, image, back)


def test_an_archive_with_both_indexes_has_both_lead_to_the_patch(fatpatch, build, image):
    """As docker save writes it from Docker 25 on."""
    manifest = image.read()

    def name(descriptor):
        return str(image.blob(descriptor).relative_to(image.path))

    layers = list(map(name, manifest["layers"]))
    listed = {"Config": name(manifest["config"]), "RepoTags": ["app:v1"], "Layers": layers}
    (image.path / "manifest.json").write_text(json.dumps([listed]))
    path = fatpatch.directory / "app.tar"
    run("tar", "-cf", path, "-C", image.path, ".")
    assert fatpatch.json("sm_120", path).totals["modules"] == 4
    for transport in ("docker-archive", "oci-archive"):
        back = Layout(fatpatch.directory / transport)
        oci.copy(f"{transport}:{path}", f"oci:{back.path}:v1")
        assert record.read(back.unpack() / "opt/third.so").original == build.library().read_bytes()


def test_only_the_merged_view_counts(fatpatch, code):
    damaged = code[: len(code) // 2]
    lower = layer(
        *(entry(name) for name in ("opaque/", "gone/", "usr/", "usr/lib/", "kept/")),
        *(entry(name, damaged) for name in ("a.so", "b.so", "opaque/c.so", "gone/d.so")),
        entry("usr/lib/e.so", damaged),
        link("lib", "usr/lib"),
        entry("first.so", code),
        link("second.so", "first.so", tarfile.LNKTYPE),
        entry("kept/f.so", code),
        link("was-a-link", "kept"),
    )
    upper = layer(
        entry("a.so", b"text"),
        entry("opaque/new.so", code),
        *(entry(name) for name in (".wh.b.so", "opaque/.wh..wh..opq", ".wh.gone", ".wh.first.so")),
        entry("lib/e.so", code),
        entry("was-a-link/"),
        entry("was-a-link/.wh..wh..opq"),
    )
    image = oci.write(fatpatch.directory / "app", lower, upper)
    report = fatpatch.json("sm_120", image.path, "-o", "patched")
    expected = {"kept/f.so", "opaque/new.so", "second.so", "usr/lib/e.so"}
    assert {f["path"].removeprefix("linux/amd64/") for f in report.input["files"]} == expected
    patched = Layout(fatpatch.directory / "patched")
    assert oci.changed_files(image.unpack(), patched.unpack()) == expected


@pytest.mark.parametrize(
    "kind", [tarfile.REGTYPE, tarfile.FIFOTYPE, tarfile.CHRTYPE, tarfile.LNKTYPE]
)
def test_a_path_replaces_a_parent_that_is_no_directory(fatpatch, code, kind):
    layers = layer(link("opt", "absent", kind)), layer(entry("opt/lib.so", code))
    image = oci.write(fatpatch.directory / "app", *layers)
    assert fatpatch.json("sm_120", image.path).totals["served"] == 4
    fatpatch["check"].run("sm_120", image.path)
    digest = image.read()["layers"][-1]["digest"]
    with tarfile.open(image.path / "blobs" / digest.replace(":", "/")) as added:
        assert [name for name in added.getnames() if "opt" in name] == ["opt/lib.so"]


def test_each_platform_is_patched_and_its_attestation_dropped(fatpatch, code):
    layout = Layout(fatpatch.directory / "app")
    images = [
        layout.add_image(layer(entry("lib.so", content)), architecture=architecture)
        for architecture, content in (("amd64", code), ("arm64", code), ("s390x", b"no code"))
    ]
    statement = [layout.add("application/vnd.in-toto+json", b"{}")]
    attestations = [
        layout.add_manifest(
            {"of": each["digest"]},
            statement,
            annotations={"vnd.docker.reference.digest": each["digest"]},
            platform={"architecture": "unknown", "os": "unknown"},
        )
        for each in images
    ]
    kind = f"{OCI}.index.v1+json"
    index = {"schemaVersion": 2, "mediaType": kind, "manifests": images + attestations}
    layout.finish(layout.add(kind, index))
    report = fatpatch.json("sm_120", fatpatch.directory, "--drop-signature")
    (found,) = (each for each in report["inputs"] if each["kind"] == "image")
    assert [file["path"] for file in found["files"]] == ["linux/amd64/lib.so", "linux/arm64/lib.so"]
    assert sum("no longer holds, and was dropped" in note for note in found["notes"]) == 2
    *patched, third, attestation = layout.read()["manifests"]
    assert [len(layout.read(each)["layers"]) for each in patched] == [2, 2]
    assert (third, attestation) == (images[2], attestations[2])
    oci.copy(f"oci:{layout.path}:v1", f"dir:{fatpatch.directory / 'all'}", "--all")


@pytest.fixture
def platforms(fatpatch, code):
    """An index of two, which share their lowest layer. Gives it with their descriptors."""
    layout = Layout(fatpatch.directory / "app")
    images = [
        layout.add_image(
            layer(entry("etc/")),
            layer(entry("lib.so", code), entry(name)),
            layer(entry(f"{name}.txt")),
            architecture=name,
        )
        for name in ("amd64", "arm64")
    ]
    kind = f"{OCI}.index.v1+json"
    index = {"schemaVersion": 2, "mediaType": kind, "manifests": images}
    return layout.finish(layout.add(kind, index)), *images


def attest(layout, subject, way):
    """Lists an attestation in index.json, as BuildKit, the referrers API or cosign does."""
    digest, kind = subject["digest"], f"{OCI}.manifest.v1+json"
    manifest = {
        "schemaVersion": 2,
        "mediaType": kind,
        "config": layout.add(f"{OCI}.config.v1+json", {}),
        "layers": [layout.add("application/vnd.in-toto+json", {"of": digest})],
    } | ({"subject": subject} if way == "referrer" else {})
    notes = {
        "buildkit": {"vnd.docker.reference.digest": digest},
        "cosign": {"org.opencontainers.image.ref.name": digest.replace(":", "-") + ".sig"},
    }
    index = json.loads((layout.path / "index.json").read_text())
    index["manifests"].append(layout.add(kind, manifest, annotations=notes.get(way, {})))
    (layout.path / "index.json").write_text(json.dumps(index))


def tagged(layout):
    return json.loads((layout.path / "index.json").read_text())["manifests"][0]


def reasons(file):
    return {verdict["reason"] for module in file["modules"] for verdict in module["verdicts"]}


@pytest.mark.parametrize("way", ["buildkit", "referrer", "cosign"])
def test_an_attested_image_is_patched_only_in_a_copy(fatpatch, platforms, way):
    layout = platforms[0]
    attest(layout, tagged(layout), way)
    run("tar", "-cf", "../app.tar", "oci-layout", "index.json", "blobs", cwd=layout.path)
    archive = fatpatch.directory / "app.tar"
    before = snapshot(layout.path), sha256(archive)
    for path, *options in ([layout.path], [archive], [layout.path, "--sidecar"]):
        report = fatpatch.json("sm_120", path, *options, status=1)
        assert [reasons(file) for file in report.files] == [{"signed-archive"}] * 2
    assert "was dropped" in fatpatch.run("sm_120", layout.path, "-o", "copy").stdout
    assert (snapshot(layout.path), sha256(archive)) == before


def test_an_attestation_holds_back_only_its_own_platform(fatpatch, platforms):
    layout, first, second = platforms
    attest(layout, second, "buildkit")
    fatpatch.run("sm_120", layout.path, status=1)
    patched, left = layout.read()["manifests"]
    assert patched != first and left == second
    attest(layout, patched, "referrer")
    before = snapshot(layout.path)
    fatpatch["restore"].run(layout.path, status=1)
    assert snapshot(layout.path) == before
    fatpatch["restore"].run(layout.path, "--drop-signature")
    assert layout.read(layout.read()["manifests"][0])["layers"] == layout.read(first)["layers"]


def test_an_output_that_was_signed_since_is_not_replaced(fatpatch, image):
    fatpatch.run("sm_120", image.path, "-o", "copy")
    copy = Layout(fatpatch.directory / "copy")
    attest(copy, tagged(copy), "cosign")
    before = snapshot(copy.path)
    assert "would replace" in fatpatch.run("sm_90", image.path, "-o", "copy", status=2).stderr
    assert snapshot(copy.path) == before


def test_new_blobs_are_as_private_as_the_old(fatpatch, image):
    def modes(path):
        return {blob.stat().st_mode & 0o777 for blob in path.glob("blobs/*/*")}

    image.path.chmod(0o750)
    fatpatch.run("sm_120", image.path, "-o", "copy", umask=0o022)
    assert modes(fatpatch.directory / "copy") == {0o640}
    for blob in image.path.glob("blobs/*/*"):
        blob.chmod(0o600)
    fatpatch.run("sm_120", image.path, umask=0o022)
    assert modes(image.path) == {0o600}


def lose(layout, image, what):
    manifest = layout.read(image)
    parts = {"top": manifest["layers"][2:], "layers": manifest["layers"][1:]}
    parts["config"] = [*parts["layers"], manifest["config"]]
    parts["manifest"] = [*parts["config"], image]
    for part in parts[what]:
        layout.blob(part).unlink()


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("absent", quick_only(["layers", "config", "manifest"], "config"))
def test_a_platform_that_was_never_pulled_is_no_damage(fatpatch, platforms, absent, is_packed):
    """containerd, and so docker save, keeps the whole index, and the manifests that it has."""
    layout, _, other = platforms
    lose(layout, other, absent)
    path, transport = layout.path, "oci"
    if is_packed:
        path, transport = fatpatch.directory / "app.tar", "oci-archive"
        run("tar", "-cf", path, "-C", layout.path, ".")
    for arch in ("sm_90", "sm_120"):
        report = fatpatch.json(arch, path)
        assert report.file["path"] == "linux/amd64/lib.so"
        (note,) = report.input["notes"]
        assert "linux/arm64 without holding its layers" in note
    fatpatch["verify"].run(path)
    back = Layout(fatpatch.directory / "back")
    oci.copy(f"{transport}:{path}:v1", f"oci:{back.path}:v1")
    fatpatch["check"].run("sm_90,sm_120", back.unpack() / "lib.so")
    assert len(back.read()["layers"]) == 4


def test_half_a_platform_or_none_at_all_is_damage(fatpatch, platforms):
    layout, first, second = platforms
    whole = shutil.copytree(layout.path, fatpatch.directory / "whole")
    lose(layout, second, "top")
    for image in (first, second):
        lose(Layout(whole), image, "manifest")
    for path in (layout.path, whole):
        assert "is missing" in fatpatch["check"].run("sm_120", path, status=2).stderr


def flip_a_byte(layout, code):
    blob = layout.blob(layout.read()["layers"][0])
    blob.write_bytes(blob.read_bytes()[:4] + b"\1" + blob.read_bytes()[5:])


DAMAGE = {
    "does not have the digest": flip_a_byte,
    "is missing": lambda layout, _: layout.blob(layout.read()["layers"][1]).unlink(),
    "leaves the image's root": lambda layout, code: oci.write(
        layout.path, layer(entry("a.so", code), entry("usr/../../b"))
    ),
    "is no SHA-256": lambda layout, _: layout.finish({"digest": "sha256:../../oci-layout"}),
    "links in one path": lambda layout, code: oci.write(
        layout.path, layer(link("a", "a"), entry("a/b.so", code))
    ),
}


@pytest.mark.parametrize("saying", DAMAGE)
def test_damage_is_an_error_and_nothing_is_written(fatpatch, image, code, saying):
    DAMAGE[saying](image, code)
    before = snapshot(image.path)
    for options in ((), ("-o", "patched")):
        assert saying in fatpatch.run("sm_120", image.path, *options, status=2).stderr
    assert snapshot(image.path) == before and not (fatpatch.directory / "patched").exists()


def test_a_tar_that_only_looks_like_an_image_is_a_tar(fatpatch, code):
    path = fatpatch.directory / "plugin.tar"
    path.write_bytes(layer(entry("manifest.json", b"{}"), entry("lib.so", code)))
    report = fatpatch.json("sm_120", path)
    assert (report.input["kind"], report.file["path"]) == ("tar", "lib.so")


@pytest.mark.full
@pytest.mark.xdist_group("tensorflow")
@pytest.mark.parametrize("fatpatch", ["build"], indirect=True)
def test_tensorflow_goes_through_a_registry(big, registry):
    big.run("sm_120", corpus.tensorflow_image(), "-o", "patched", KEPT_CACHE, "--fail-on=never")
    pulled = Layout(big.directory / "pulled")
    oci.copy(f"oci:{big.directory}/patched:v1", f"{registry}/app:v1", "--dest-tls-verify=false")
    oci.copy(f"{registry}/app:v1", f"oci:{pulled.path}:v1", "--src-tls-verify=false")
    prefix = pulled.unpack() / "opt/env"
    assert run(prefix / "bin/python", "-c", COMPUTE) == "64\n"
    # NVIDIA's libraries still need JIT.
    report = big["check"].json("sm_120", prefix, status=1)
    files = {(each["path"], each["format"]): each for each in report.input["files"]}
    file = files[corpus.TENSORFLOW_LIBRARY, "elf"]
    assert file["totals"][0]["served"] == 1420
