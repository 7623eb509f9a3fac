"""The provenance record of an image, as the tools of each kind of image find it."""

import json
import shutil

import pytest

from devkit import downloads
from support import sidecars, squash
from support.image_sequences import KINDS, LAYERED, LIBRARY, World
from support.marks import quick_only
from support.provenance import NAME, File, Record
from support.tools import run, sha256

PTXAS = "13.5.37"


@pytest.fixture(params=quick_only(KINDS, "layout"))
def world(request, fatpatch, build):
    return World(fatpatch, build, request.param)


def identity(world):
    """A file's hash; or the image's ID, which is the same in a registry and in docker."""
    if world.kind not in LAYERED:
        return world.image.name, sha256(world.image)
    name = f"oci:{world.image}:v1" if world.kind == "layout" else f"docker-archive:{world.image}"
    manifest = json.loads(run("skopeo", "inspect", "--raw", name))
    return "linux/amd64", manifest["config"]["digest"].removeprefix("sha256:")


def test_the_record_says_what_changed_from_what_and_by_which_compiler(fatpatch, world):
    inputs = []
    for arch in ("sm_90", "sm_120"):
        inputs.append(identity(world))
        fatpatch.run(arch, world.image)
    root = world.unpack()
    record = Record((root / NAME).read_bytes())
    assert record.files == {
        name: File(sha256(world.root / name), sha256(root / name), "sm_90,sm_120", PTXAS)
        for name in ("app", LIBRARY)
    }
    assert record.inputs == inputs[: 1 if world.kind in LAYERED else 2]
    assert {name for name, _ in record.tools} == {"fatpatch", "ptxas"}
    assert record.subject["type"] == "container"
    fatpatch["verify"].run(world.image)
    fatpatch["restore"].run(world.image)
    assert not (world.unpack() / NAME).exists()


def test_a_store_names_the_input_too(fatpatch, world):
    before = identity(world)
    fatpatch.run("sm_120", world.image, "--sidecar-only")
    record = Record((world.unpack() / NAME).read_bytes())
    assert (record.inputs, record.files) == ([before], {})


def faults(fatpatch, image):
    (finding,) = fatpatch["verify"].json(image, status=1).input["findings"]
    assert finding["name"] == "wrong-hash"
    return "\n".join(finding["evidence"])


def test_verify_holds_the_image_to_its_record(fatpatch, world):
    fatpatch.run("sm_120", world.image)
    root = world.unpack()
    text = (root / NAME).read_text()
    for saying, wrong in (
        ("app has another hash", text.replace(sha256(root / "app"), "0" * 64)),
        ("app has other GPUs", text.replace("sm_120", "sm_90")),
        ("gone is missing", text.replace('"app"', '"gone"')),
        (NAME, text[:-20]),
    ):
        (root / NAME).write_text(wrong)
        image = world.pack(root, world.kind)
        assert saying in faults(fatpatch, image)
    world.image, status = image, 1 if image.is_dir() else 2
    before, result = world.content(), fatpatch.run("sm_90", image, status=status)
    assert "remove that file" in result.stdout + result.stderr and world.content() == before


def sboms(sif):
    lines = squash.apptainer("sif", "list", sif).splitlines()
    return [line.split()[0] for line in lines if "SBOM (cyclonedx-json)" in line]


def test_a_sif_has_the_record_as_its_sbom_and_can_be_signed(fatpatch, build):
    world = World(fatpatch, build, "sif")
    sif, place = world.image, fatpatch.directory
    run("openssl", "genpkey", "-algorithm", "ed25519", "-out", place / "key.pem")
    run("openssl", "pkey", "-in", place / "key.pem", "-pubout", "-out", place / "public.pem")
    variables = fatpatch.variables | {"HOME": str(place)}
    for arch in ("sm_80", "sm_90"):
        fatpatch.run(arch, sif)
    assert sif.read_bytes().count(b'"bomFormat"', -4096) == 1
    squash.apptainer("sign", "--key", place / "key.pem", sif, env=variables)
    fatpatch.run("sm_120", sif, "--drop-signature")
    (number,) = sboms(sif)
    assert squash.apptainer("sif", "dump", number, sif) == (world.unpack() / NAME).read_text()
    signed = shutil.copy(sif, place / "signed.sif")
    squash.apptainer("sign", "--key", place / "key.pem", signed, env=variables)
    squash.apptainer("verify", "--key", place / "public.pem", signed, env=variables)

    before, _, after = sif.read_bytes().rpartition(b"sm_120")
    (place / "wrong.sif").write_bytes(before + b"sm_121" + after)
    assert "differs from the SBOM object" in faults(fatpatch, place / "wrong.sif")
    fatpatch["restore"].run(sif)
    assert sboms(sif) == []


@pytest.mark.full
@pytest.mark.parametrize("fatpatch", ["build"], indirect=True)
def test_syft_finds_the_record(fatpatch, build):
    world = World(fatpatch, build, "layout")
    fatpatch.run("sm_120", world.image)
    syft = downloads.conda("syft", "syft") / "bin/syft"
    # It lists only packages, so its log has to show that it read the record.
    command = (syft, f"oci-dir:{world.image}", "--select-catalogers=+sbom-cataloger", "-vvv")
    result = sidecars.start(*command, SYFT_CHECK_FOR_APP_UPDATE="false", HOME=str(world.directory))
    (line,) = (line for line in result.stderr.splitlines() if NAME in line)
    assert f"parsing file contents path=/{NAME}" in line
