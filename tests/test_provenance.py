"""The CycloneDX record of what fatpatch changed, in wheels, conda packages and stores."""

import copy
import hashlib
import json
import re
import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest

from support import condas, old_stores, provenance, sidecars, wheels
from support.environments import Findings
from support.provenance import File, Record
from support.tools import run, sha256, snapshot

FIRST, SECOND = "demo/libfirst.so", "demo/libsecond.so"


class Wheel:
    place = wheels.PROVENANCE

    def pack(self, directory, files):
        files = {name: files[name] for name in files if "-info/" not in name or "/sboms/" in name}
        # Any file without GPU code will do in the place of the usual library.
        return wheels.write(directory / wheels.NAME, wheels.members_for(Path(__file__), files))

    def unpack(self, path):
        wheels.assert_sound(path)
        with zipfile.ZipFile(path) as archive:
            return {name: archive.read(name) for name in archive.namelist()}


class Conda:
    place = "info/sboms/fatpatch.cdx.json"

    def __init__(self, extension):
        self.extension = extension

    def pack(self, directory, files):
        files = {name: files[name] for name in files if "info/" not in name or "/sboms/" in name}
        return condas.pack(directory / f"{condas.STEM}{self.extension}", files)

    def unpack(self, path):
        with tempfile.TemporaryDirectory() as directory:
            root = condas.extract(path, Path(directory) / "root")
            condas.assert_sound(root)
            return {name: (root / name).read_bytes() for name in snapshot(root)}


KINDS = [
    pytest.param(Wheel(), id="wheel"),
    pytest.param(Conda(".conda"), id="conda", marks=pytest.mark.full),
    pytest.param(Conda(".tar.bz2"), id="bz2", marks=pytest.mark.full),
]


class Packages:
    """Of one kind. `original` has two libraries."""

    def __init__(self, fatpatch, build, kind):
        self.fatpatch, self.kind, self.count = fatpatch, kind, 0
        self.files = {
            FIRST: build.library().read_bytes(),
            SECOND: sidecars.wrapping(build, build.pack()).read_bytes(),
        }
        self.original = self.pack(self.files)

    def directory(self):
        self.count += 1
        return self.fatpatch.directory / f"out{self.count}"

    def pack(self, files):
        """Its own list of hashes is true, as after any tool that repacks it."""
        return self.kind.pack(self.directory(), files)

    def make(self, verb, *arguments):
        report = self.fatpatch[verb].json(*arguments, "-o", f"{self.directory()}/")
        return self.fatpatch.directory / report.input["output"]

    def read(self, path, faults=()):
        """Its only record, which must be true by our own hashes and by `verify`."""
        files = self.kind.unpack(path)
        (name,) = (name for name in files if name.endswith(".cdx.json"))
        record = Record(files[name])
        assert all(file.after == digest(files[name]) for name, file in record.files.items())
        report = self.fatpatch["verify"].json(path, status=int(bool(faults)))
        assert Findings(report).faults == set(faults)
        return record

    def faults(self, path):
        report = self.fatpatch["verify"].json(path, status=1)
        assert Findings(report).faults == {"wrong-hash"}
        (finding,) = (each for each in report.input["findings"] if each["name"] == "wrong-hash")
        return finding["evidence"]


@pytest.fixture(params=KINDS)
def packages(request, fatpatch, build):
    return Packages(fatpatch, build, request.param)


@pytest.fixture
def wheel_packages(fatpatch, build):
    return Packages(fatpatch, build, Wheel())


def digest(content):
    return hashlib.sha256(content).hexdigest()


def release_of(ptxas):
    return re.search(r"V(\d+\.\d+\.\d+)", run(ptxas, "--version"))[1]


def targets(record):
    return {name: file.targets for name, file in record.files.items()}


def test_it_says_what_changed_from_what_and_by_which_compiler(fatpatch, build, packages):
    """The second library has code for sm_90 already."""
    second = sidecars.wrapping(build, build.fatbin("-arch=sm_90"))
    files = packages.files | {SECOND: second.read_bytes()}
    original = packages.pack(files)
    output = packages.make("add-arch", "sm_90,sm_120", original)
    record, patched = packages.read(output), packages.kind.unpack(output)
    ptxas = release_of(fatpatch.ptxas[0])
    assert packages.kind.place in patched
    assert record.inputs == [(original.name, sha256(original))]
    assert (record.subject["name"], record.subject["version"]) == ("demo", "1.0")
    assert record.tools == {
        ("fatpatch", run(fatpatch.path, "--version").split()[1]),
        ("ptxas", ptxas),
    }
    assert record.files == {
        name: File(digest(files[name]), digest(patched[name]), gained, ptxas)
        for name, gained in ((FIRST, "sm_90,sm_120"), (SECOND, "sm_120"))
    }


def test_a_second_patch_and_a_prune_carry_it_on(fatpatch, packages):
    once = packages.make("add-arch", "sm_120", packages.original)
    newest = release_of(fatpatch.ptxas[0])
    fatpatch.use_cuda12()
    older = release_of(fatpatch.ptxas[0])
    twice = packages.make("add-arch", "sm_86", once, "--exclude=libsecond.so")
    record = packages.read(twice, ["faulty-ptxas"])
    assert targets(record) == {FIRST: "sm_86,sm_120", SECOND: "sm_120"}
    assert (record.files[FIRST].ptxas, record.files[SECOND].ptxas) == (f"{older},{newest}", newest)

    record = packages.read(packages.make("prune", "--keep=sm_120", twice))
    assert record.inputs == [(path.name, sha256(path)) for path in (packages.original, once, twice)]
    assert targets(record) == {FIRST: "sm_120", SECOND: "sm_120"}
    assert ("ptxas", older) not in record.tools
    assert all(file.before == digest(packages.files[name]) for name, file in record.files.items())
    assert re.search("added.* removed", record.document["components"][0]["pedigree"]["notes"])


def test_gpus_that_add_up_give_the_record_of_one_run(fatpatch, packages):
    for arch in ("sm_120", "sm_90"):
        output = fatpatch.json(arch, packages.original, "-o", "out/").input["output"]
    at_once = packages.make("add-arch", "sm_90,sm_120", packages.original)
    assert packages.read(fatpatch.directory / output).document == packages.read(at_once).document


def test_restore_takes_out_what_it_undoes(fatpatch, packages):
    """A package is changed in place only inside an archive."""
    bundle = fatpatch.directory / "bundle.tar"
    with tarfile.open(bundle, "w") as archive:
        archive.add(packages.original, packages.original.name)

    def inner():
        directory = packages.directory()
        shutil.unpack_archive(bundle, directory)
        return directory / packages.original.name

    fatpatch.run("sm_120", bundle)
    fatpatch["restore"].run(bundle, "--exclude=libsecond.so")
    assert targets(packages.read(inner())) == {SECOND: "sm_120"}
    fatpatch["restore"].run(bundle)
    files = packages.kind.unpack(inner())
    assert packages.kind.place not in files and files == files | packages.files


def test_verify_finds_where_it_is_untrue(fatpatch, packages):
    files = packages.kind.unpack(packages.make("add-arch", "sm_120", packages.original))
    place = packages.kind.place

    def faults(changes):
        changed = {name: content for name, content in (files | changes).items() if content}
        (fault,) = packages.faults(packages.pack(changed))
        return fault

    assert faults({FIRST: files[SECOND]}) == f"{FIRST} has another hash in fatpatch.cdx.json"
    assert faults({SECOND: None}) == f"{SECOND} is missing, but is in fatpatch.cdx.json"
    assert "other GPUs" in faults({place: files[place].replace(b"sm_120", b"sm_121", 1)})
    assert f"{place} is not a JSON object" in faults({place: files[place][:-20]})
    assert f"{place}: it is no CycloneDX" in faults({place: b"{}"})


def test_a_record_that_cannot_be_carried_on_stops_only_a_write(fatpatch, packages):
    files = packages.kind.unpack(packages.make("add-arch", "sm_120", packages.original))
    place = packages.kind.place
    runs = fatpatch.use_counting_ptxas()
    newer = files[place].replace(b'"value": "2"', b'"value": "3"')
    for content, message in ((newer, "upgrade fatpatch"), (b"[", "not a JSON object")):
        path = packages.pack(files | {place: content})
        fatpatch["check"].run("sm_120", path)
        assert message in fatpatch.run("sm_90", path, "-o", "new/", status=2).stderr
    assert not runs.exists()


def test_what_other_tools_did_since(fatpatch, build, wheel_packages):
    packages = wheel_packages
    files = packages.kind.unpack(packages.make("add-arch", "sm_120", packages.original))
    stripped = build.write("stripped.so", files[FIRST])
    run("strip", stripped)
    edited = packages.pack(files | {FIRST: stripped.read_bytes()})
    assert "changed-since-patch" in fatpatch["verify"].run(edited).stdout

    replaced = packages.pack(files | {FIRST: stripped.read_bytes(), SECOND: b"no code"})
    record = packages.read(packages.make("add-arch", "sm_90", replaced))
    assert targets(record) == {FIRST: "sm_90,sm_120"}
    assert record.files[FIRST].before == sha256(stripped)


def test_members_that_are_renamed_or_are_archives(fatpatch, build, wheel_packages):
    packages = wheel_packages
    static = build.path("libstatic.a")
    run("ar", "qcs", static, build.wrapped_objects("nvcc")[0])
    files = {"demo-1.0.data/data/lib.so": packages.files[FIRST], "demo/a.a": static.read_bytes()}
    output = packages.make("add-arch", "sm_120", packages.pack(files), "--local-version=x")
    record = packages.read(output)
    assert targets(record) == {"demo-1.0+x.data/data/lib.so": "sm_120", "demo/a.a": "sm_120"}
    assert record.subject["version"] == "1.0+x"


def as_version_1(content):
    document = json.loads(content)
    del document["metadata"]["component"]["pedigree"], document["metadata"]["properties"][1]
    for component in document["components"]:
        component["properties"][0]["value"] += ",sm_52"
    return json.dumps(document).encode()


def assert_carries_on(packages, twice, inputs):
    """`twice` has the two records of version 1 that sm_120 and then sm_86 have left."""
    packages.fatpatch["verify"].run(twice)
    record = packages.read(packages.make("add-arch", "sm_90", twice, "--exclude=libsecond.so"))
    assert record.inputs == [*((name, None) for name in inputs), (twice.name, sha256(twice))]
    assert targets(record) == {FIRST: "sm_86,sm_90,sm_120", SECOND: "sm_86,sm_120"}
    assert all(file.before == digest(packages.files[name]) for name, file in record.files.items())


def test_records_of_version_1_become_one(wheel_packages):
    packages = wheel_packages
    once = packages.make("add-arch", "sm_120", packages.original)
    files = packages.kind.unpack(once)
    first = as_version_1(files.pop(wheels.PROVENANCE))
    files = packages.kind.unpack(packages.make("add-arch", "sm_86", packages.pack(files)))
    second = {f"{wheels.INFO}/sboms/fatpatch-2.cdx.json": as_version_1(files[wheels.PROVENANCE])}
    twice = packages.pack(files | {wheels.PROVENANCE: first} | second)
    assert_carries_on(packages, twice, [wheels.NAME] * 2)


@pytest.mark.full
def test_what_the_release_wrote(fatpatch, build, wheel_packages):
    packages = wheel_packages
    release = copy.copy(packages)
    release.fatpatch, release.count = copy.copy(fatpatch), 100
    release.fatpatch.path = old_stores.released_program(build)
    once = release.make("add-arch", "sm_120", packages.original)
    twice = release.make("add-arch", "sm_86", once)
    assert_carries_on(packages, twice, [wheels.NAME, once.name])
    assert wheels.NAME in fatpatch["restore"].run(once, status=2).stderr

    bundle = fatpatch.directory / "bundle.tar"
    with tarfile.open(bundle, "w") as archive:
        archive.add(twice, twice.name)
    fatpatch["restore"].run(bundle)
    shutil.unpack_archive(bundle, fatpatch.directory / "restored")
    files = packages.kind.unpack(fatpatch.directory / "restored" / twice.name)
    assert files == files | packages.files and not any("/sboms/" in name for name in files)


def test_a_store_has_one_for_each_root(fatpatch, build):
    first, second = (fatpatch.directory / name for name in ("first", "second"))
    library = fatpatch.copy(build.library(sidecars.DIRECT), "first/lib.so")
    fatpatch.copy(library, "second/caf\udce9.so")
    sidecars.fill(fatpatch, first, second)
    store = sidecars.fill(fatpatch, first, arch="sm_90")
    records, ptxas = provenance.of_store(store), release_of(fatpatch.ptxas[0])
    assert {root: record.files for root, record in records.items()} == {
        str(first): {"lib.so": File(None, sha256(library), "sm_90,sm_120", ptxas)},
        str(second): {"caf%E9.so": File(None, sha256(library), "sm_120", ptxas)},
    }
    fatpatch["verify"].run(store)

    fatpatch["restore"].run(first, "--sidecar-dir", store)
    assert list(provenance.of_store(store)) == [str(second)]
    shutil.rmtree(second)
    fatpatch["sync"].run(store)
    assert not provenance.of_store(store)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(path.read_bytes()[:-20]),
        lambda path: path.write_bytes(path.read_bytes().replace(b"sm_120", b"sm_121")),
    ],
    ids=["missing", "cut", "untrue"],
)
def test_verify_checks_a_stores_record_and_sync_mends_it(fatpatch, build, damage):
    fatpatch.variables["SOURCE_DATE_EPOCH"] = "1700000000"
    root = fatpatch.copy(build.library(sidecars.DIRECT), "root/lib.so").parent
    store = sidecars.fill(fatpatch, root)
    before = snapshot(store)
    (path,) = store.glob("v2/sboms/*")
    damage(path)
    for arguments in ((store,), (root, "--sidecar-dir", store)):
        report = fatpatch["verify"].json(*arguments, status=1)
        assert Findings(report).faults == {"damaged-sidecar"} and str(path) in json.dumps(report)
    fatpatch["sync"].run(store)
    assert snapshot(store) == before
