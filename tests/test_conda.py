"""Patched conda packages, with conda, micromamba, conda-index and cph."""

import io
import json
import tarfile
import zipfile

import pytest

from devkit import corpus
from support import condas, record, wheels
from support.builds import assert_gained
from support.condas import LIBRARY, STEM, TWIN
from support.provenance import Record
from support.tools import listed_cubins, sha256

pytestmark = pytest.mark.windows
EXTENSIONS = [".conda", ".tar.bz2"]


@pytest.fixture(params=EXTENSIONS)
def package(request, fatpatch, native):
    source = condas.package(native, request.param)
    return fatpatch.copy(source, f"channel/linux-64/{source.name}")


def output_of(fatpatch, *arguments):
    return fatpatch.directory / fatpatch.json(*arguments).input["output"]


@pytest.mark.windows(quick="")
def test_the_package_stays_true(fatpatch, native, package):
    before = package.read_bytes()
    report = fatpatch.json("sm_120", package)
    output = package.parents[1] / "patched/linux-64" / package.name
    assert (report.input["output"], report.input["output_sha256"]) == (str(output), sha256(output))
    assert "subfolder" in report.input["notes"][0] and package.read_bytes() == before

    old, new = (
        condas.extract(p, fatpatch.directory / name) for p, name in ((package, "a"), (output, "b"))
    )
    condas.assert_sound(new)
    wheels.assert_installed_records_true(new / condas.SITE)
    assert str((new / condas.LINK).readlink()) == "libtwin.so"
    for name in (LIBRARY, TWIN, f"{TWIN}.1"):
        assert_gained(native.observe(old / name), native.observe(new / name), 120)
    for name in ("info/index.json", "info/has_prefix", "info/files", condas.ODD_NAME):
        assert (new / name).read_bytes() == (old / name).read_bytes()
    provenance = json.loads((new / "info/about.json").read_text())["extra"]["fatpatch"]
    assert (provenance["targets"], provenance["original_sha256"]) == ("sm_120", sha256(package))
    sbom = Record((new / "info/sboms/fatpatch.cdx.json").read_bytes())
    assert sbom.inputs == [(package.name, sha256(package))] and LIBRARY in sbom.files
    for name, file in sbom.files.items():
        assert (file.before, file.after) == (sha256(old / name), sha256(new / name))


@pytest.mark.parametrize("client", ["conda", "micromamba"])
def test_a_client_installs_it_from_the_indexed_channel(fatpatch, native, package, client):
    clients = condas.Clients(fatpatch.directory)
    index, *_ = fatpatch.printed_commands(fatpatch.run("sm_120", package, "-o", "new/linux-64/"))
    clients.shell(index)
    clients.create(
        client,
        "--override-channels",
        "-c",
        (fatpatch.directory / "new").as_uri(),
        "demo=1.0=h123_4",
    )
    installed = clients.prefix / LIBRARY
    assert list(clients.cache.glob(f"**/{STEM}/info/sboms/fatpatch.cdx.json"))
    assert f"{clients.prefix}/lib".encode() in installed.read_bytes()
    assert_gained(native.observe(native.library()), native.observe(installed), 120)


@pytest.mark.parametrize("options", [(), ("--bump-build-number",)])
@pytest.mark.parametrize("client", ["conda", "micromamba"])
def test_the_printed_commands_replace_an_installed_original(
    fatpatch, native, package, client, options
):
    clients = condas.Clients(fatpatch.directory)
    clients.shell(f"python -m conda_index {package.parents[1]}")
    clients.create(client, "--override-channels", "-c", package.parents[1].as_uri(), "demo")
    commands = fatpatch.printed_commands(fatpatch.run("sm_120", package, *options))
    (command,) = (command for command in commands if command.startswith(client))
    clients.shell(command, active=True)
    assert record.read(clients.prefix / TWIN).original == native.library().read_bytes()
    assert len(list(clients.prefix.glob("conda-meta/demo-*.json"))) == 1


def test_the_build_number_can_be_bumped(fatpatch, package):
    once = output_of(fatpatch, "sm_120", package, "--bump-build-number")
    twice = output_of(fatpatch, "sm_86", once, "--bump-build-number")
    assert once.name == twice.name == package.name
    root = condas.extract(twice, fatpatch.directory / "tree")
    condas.assert_sound(root)
    index = json.loads((root / "info/index.json").read_text())
    assert (index["build"], index["build_number"]) == ("h123_4", 6)


def test_a_renamed_copy_does_not_replace_the_original(fatpatch, package):
    before = package.read_bytes()
    copy = fatpatch.copy(package, "channel/linux-64/download")
    assert output_of(fatpatch, "sm_120", copy).parent.parent.name == "patched"
    fatpatch.refuses(copy, "-o", package.parent, saying="would replace")
    assert package.read_bytes() == before


def test_a_link_follows_its_own_target(fatpatch, package):
    output = output_of(fatpatch, "sm_120", package, "--exclude=libtwin.so*")
    condas.assert_sound(condas.extract(output, fatpatch.directory / "tree"))


def test_output_is_reproducible(fatpatch, package):
    first = sha256(output_of(fatpatch, "sm_120", package, "-j1"))
    fatpatch.variables["LC_ALL"] = "C"
    assert sha256(output_of(fatpatch, "sm_120", package, "-j3", "--no-cache")) == first
    fatpatch.variables["SOURCE_DATE_EPOCH"] = "1700000000"
    root = condas.extract(output_of(fatpatch, "sm_120", package), fatpatch.directory / "tree")
    assert json.loads((root / "info/index.json").read_text())["timestamp"] == 1700000000000
    assert (root / LIBRARY).stat().st_mtime == 1700000000


def test_a_placeholder_in_the_new_code_is_refused(fatpatch, native):
    package = fatpatch.copy(condas.package(native, ".conda", placeholder="\x7fELF"))
    fatpatch.refuses(package, saying="prefix placeholder")


def test_a_truncated_or_altered_package_is_refused(fatpatch, package):
    data = bytearray(package.read_bytes())
    data[len(data) // 2] ^= 1
    package.write_bytes(data)
    fatpatch.refuses(package, saying="damaged")
    package.write_bytes(data[: len(data) // 2])
    fatpatch.refuses(package, saying="truncated")


@pytest.mark.parametrize(
    ("name", "link", "size", "message"),
    [
        ("../escaped", "", 1, "../escaped lies outside"),
        ("/escaped", "", 1, "/escaped lies outside"),
        ("lib/a", "../escaped", 0, "../escaped lies outside"),
        (f"./{TWIN}", "", 1, f"{TWIN} appears twice"),
        (TWIN, "", 1 << 23, f"{TWIN} inflates to 8388608 bytes"),
    ],
)
def test_a_bad_member_is_named(fatpatch, native, name, link, size, message):
    path = fatpatch.directory / f"{STEM}.tar.bz2"
    with (
        tarfile.open(condas.package(native, ".tar.bz2")) as old,
        tarfile.open(path, "w:bz2") as new,
    ):
        for member in old:
            new.addfile(member, old.extractfile(member) if member.isfile() else None)
        member = tarfile.TarInfo(name)
        member.size, member.linkname, member.type = (
            size,
            link,
            tarfile.LNKTYPE if link else tarfile.REGTYPE,
        )
        new.addfile(member, io.BytesIO(bytes(size)))
    fatpatch.refuses(path, saying=message)


@pytest.mark.parametrize("style", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT], ids=["pax", "gnu"])
def test_names_pass_through_as_they_are(fatpatch, native, style):
    path = fatpatch.directory / f"{STEM}.tar.bz2"
    with (
        tarfile.open(condas.package(native, ".tar.bz2")) as old,
        tarfile.open(path, "w:bz2", format=style) as new,
    ):
        for member in old:
            new.addfile(member, old.extractfile(member) if member.isfile() else None)
        for name in ("漢😀", "a\\é", "aux/con.txt", "a/b:c"):
            link = tarfile.TarInfo(f"share/{name}")
            link.type, link.linkname, link.uname = tarfile.SYMTYPE, f"{name}.1", "Zoë"
            new.addfile(link)

    def listing(package):
        with tarfile.open(package) as archive:
            return [(each.name, each.linkname, each.uname) for each in archive]

    assert set(listing(output_of(fatpatch, "sm_120", path))) >= set(listing(path))


def test_a_name_in_the_index_cannot_lead_out_of_the_output(fatpatch, native):
    path = fatpatch.directory / f"{STEM}.tar.bz2"
    text = json.dumps({"name": "../../demo", "version": "1", "build": "0"}).encode()
    with tarfile.open(path, "w:bz2") as archive:
        member = tarfile.TarInfo("info/index.json")
        member.size = len(text)
        archive.addfile(member, io.BytesIO(text))
    fatpatch.refuses(path, saying="no valid name")


def test_a_conda_file_is_a_stored_zip_of_three_members(fatpatch, native):
    output = output_of(
        fatpatch,
        "sm_120",
        fatpatch.copy(condas.package(native, ".conda"), "any"),
        "--bump-build-number",
    )
    with zipfile.ZipFile(output) as archive:
        assert set(archive.namelist()) == {
            "metadata.json",
            f"info-{STEM}.tar.zst",
            f"pkg-{STEM}.tar.zst",
        }
        assert {info.compress_type for info in archive.infolist()} == {zipfile.ZIP_STORED}


@pytest.mark.full
@pytest.mark.windows(runs=False)
def test_torchvision(fatpatch):
    package = corpus.conda_archive(corpus.torchvision_environment(), "torchvision")
    root = condas.extract(
        output_of(fatpatch, "sm_120", package, "-o", "out"), fatpatch.directory / "tree"
    )
    condas.assert_sound(root)
    assert listed_cubins(next(root.rglob("_C.so")), "sm_120") == 7


@pytest.mark.windows(runs=False)
@pytest.mark.parametrize(
    ("string", "pin"),
    [
        ("h123_4_cuda", "demo * *cuda"),
        pytest.param("cuda_h123_4", "demo 1.0 cuda_h123_4", marks=pytest.mark.full),
    ],
)
def test_a_bumped_build_meets_the_old_pins_and_wins(fatpatch, build, string, pin):
    old, new = fatpatch.directory / "old", fatpatch.directory / "new"
    files = {TWIN: build.library().read_bytes()}
    package = condas.pack(old / f"linux-64/demo-1.0-{string}.conda", files, string)
    fatpatch.run("sm_120", package, "--bump-build-number", "-o", f"{new}/linux-64/")
    clients = condas.Clients(fatpatch.directory)
    clients.shell(f"python -m conda_index {old} && python -m conda_index {new}")
    channels = ("--override-channels", "-c", old.as_uri(), "-c", new.as_uri())
    clients.create("micromamba", *channels, "--no-channel-priority", pin)
    assert_gained(build.observe(build.library()), build.observe(clients.prefix / TWIN), 120)


def test_the_output_can_be_named(fatpatch, package):
    name = package.name.replace("h123_4", "h123_gpu_4")
    output = output_of(fatpatch, "sm_120", package, "-o", name)
    index = condas.extract(output, fatpatch.directory / "tree") / "info/index.json"
    assert (output.name, json.loads(index.read_text())["build"]) == (name, "h123_gpu_4")
    fatpatch.refuses(package, "-o", "other.conda", saying=f"name it {package.name}")
