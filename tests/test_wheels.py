"""Patched wheels, with pip, uv and the wheel tool."""

import base64
import csv
import hashlib
import json
import re
import struct
import sys
import warnings
import zipfile
import zlib

import pytest

from devkit import corpus, fatbins
from support import record, wheels
from support.builds import assert_gained
from support.tools import run, sha256
from support.wheels import INFO, LIBRARY, NAME

pytestmark = pytest.mark.windows
PATCHED = "demo-1.0-1fatpatch-py3-none-any.whl"


@pytest.fixture
def wheel(fatpatch, native):
    return wheels.write(
        fatpatch.directory / "it's here" / NAME, wheels.members_for(native.library())
    )


@pytest.mark.windows(quick="")
def test_only_what_must_change_does(fatpatch, native, wheel):
    before = wheel.read_bytes()
    report = fatpatch.json("sm_120", wheel)
    output = wheel.with_name(PATCHED)
    assert (report.input["output"], report.input["output_sha256"]) == (str(output), sha256(output))
    assert (report.input["kind"], report.file["path"], wheel.read_bytes()) == (
        "wheel",
        LIBRARY,
        before,
    )
    wheels.assert_sound(output)
    run(sys.executable, "-m", "wheel", "unpack", output, "-d", fatpatch.directory)
    library = fatpatch.directory / "demo-1.0" / LIBRARY
    assert_gained(native.observe(native.library()), native.observe(library), 120)

    sbom = f"{INFO}/sboms/fatpatch.cdx.json"
    with zipfile.ZipFile(wheel) as old, zipfile.ZipFile(output) as new:
        assert [name for name in new.namelist() if name != sbom] == old.namelist()
        for info in old.infolist():
            kept = new.getinfo(info.filename)
            assert (kept.date_time, kept.external_attr) == (info.date_time, info.external_attr)
            same = wheels.stored_bytes(wheel, info.filename) == wheels.stored_bytes(
                output, info.filename
            )
            assert same != info.filename.endswith((".so", "WHEEL", "RECORD"))
        assert new.read(f"{INFO}/WHEEL").endswith(b"Tag: py3-none-any\nBuild: 1fatpatch\n\n")
        (component,) = json.loads(new.read(sbom))["components"]
    assert component["hashes"][0]["content"] == sha256(library)
    assert component["pedigree"]["ancestors"][0]["hashes"][0]["content"] == sha256(native.library())


@pytest.mark.parametrize("option", ["--build-tag=2", "--local-version=sm120", "--strict"])
@pytest.mark.parametrize("installer", ["pip", "uv pip"])
def test_installers_prefer_it_to_the_original(fatpatch, native, wheel, installer, option):
    wheels.assert_sound(fatpatch.directory / fatpatch.json("sm_120", wheel, option).input["output"])
    environment = wheels.Environment(fatpatch.directory / "venv")
    environment.shell(
        f'{installer} install --no-index --find-links "{wheel.parent.as_uri()}" demo==1.0'
    )
    assert record.read(environment.site / LIBRARY).original == native.library().read_bytes()
    assert (environment.path / "share/demo.txt").exists()


def test_each_printed_command_replaces_an_installed_original(fatpatch, native, wheel):
    commands = fatpatch.printed_commands(fatpatch.run("sm_120", wheel))
    assert [command.split()[0] for command in commands] == ["pip", "uv", "uv"]
    environment = wheels.Environment(fatpatch.directory / "venv")
    for command in commands[:2]:
        environment.shell(f'uv pip install --reinstall "{wheel}"')
        assert environment.library() == native.library().read_bytes()
        environment.shell(command)
        assert environment.library() == wheels.read(wheel.with_name(PATCHED), LIBRARY)


def test_names(fatpatch, native, wheel):
    def patch(arch, path, *options):
        output = (
            fatpatch.directory / fatpatch.json(arch, path, "-o", "out", *options).input["output"]
        )
        wheels.assert_sound(output)
        return output

    twice = patch("sm_86", patch("sm_120", wheel))
    assert twice.name == "demo-1.0-2fatpatch-py3-none-any.whl"
    assert wheels.read(twice, f"{INFO}/WHEEL").count(b"Build:") == 1
    assert b"sm_86,sm_120" in wheels.read(twice, wheels.PROVENANCE)
    assert patch("sm_120", fatpatch.copy(wheel, "download")).name == PATCHED

    members = wheels.members_for(native.library(), version="1.0+cu118")
    local = wheels.write(fatpatch.directory / NAME.replace("1.0", "1.0+cu118"), members)
    output = patch("sm_120", local, "--local-version=sm120")
    assert output.name == "demo-1.0+cu118.sm120-py3-none-any.whl"
    metadata = wheels.read(output, "demo-1.0+cu118.sm120.dist-info/METADATA")
    assert metadata.endswith(b"\nVersion: 1.0+cu118.sm120\n\nVersion: 0\n")

    tagged = fatpatch.copy(wheel, NAME.replace("1.0", "1.0-7"))
    fatpatch.refuses(tagged, "--build-tag=7", saying="would replace the original")
    for option in ("--build-tag=a", "--build-tag=1/../x", "--local-version=A-b"):
        assert fatpatch.json("sm_120", wheel, option, status=2)["error"]["kind"] == "usage"


def test_only_our_own_output_is_ever_replaced(fatpatch, native, wheel):
    other = wheels.write(wheel.with_name(PATCHED), wheels.members_for(native.spy()))
    before = other.read_bytes()
    for arguments in ((wheel,), (wheel.parent,), (wheel, "--skip-existing")):
        assert "did not make from this input" in fatpatch.run("sm_120", *arguments, status=2).stderr
    assert other.read_bytes() == before
    other.unlink()
    for _ in range(2):
        fatpatch.run("sm_120", wheel)
    report = fatpatch.json("sm_120", wheel, other, "--skip-existing")
    assert [entry["action"] for entry in report["inputs"]] == ["skipped", "unchanged"]


def test_output_is_reproducible(fatpatch, native):
    filler = native.write("filler.c", "int filler[] = {[0 ... 900000] = 0x1234567};")
    wheel = wheels.write(fatpatch.directory / NAME, wheels.members_for(native.library(filler)))

    def digest(*options):
        return fatpatch.json("sm_120", wheel, *options).input["output_sha256"]

    assert digest("-j1") == digest("-j3", "--no-cache")
    fatpatch.variables["SOURCE_DATE_EPOCH"] = "1700000000"
    digest()
    wheels.assert_sound(wheel.with_name(PATCHED))
    with zipfile.ZipFile(wheel.with_name(PATCHED)) as archive:
        assert archive.getinfo(LIBRARY).date_time == (2023, 11, 14, 22, 13, 20)
        assert archive.getinfo("demo/__init__.py").date_time[0] == 2020
        assert b"2023-11-14T22:13:20Z" in archive.read(f"{INFO}/sboms/fatpatch.cdx.json")
    fatpatch.variables["SOURCE_DATE_EPOCH"] = "yesterday"
    assert "SOURCE_DATE_EPOCH" in fatpatch.run("sm_120", wheel, status=2).stderr


ODD_MEMBERS = {"demo/sub/": b"", 'demo/é, "x".txt': b"odd"}


@pytest.mark.parametrize(
    ("zip_options", "csv_options"),
    [
        ({"descriptors": True}, {"lineterminator": "\r\n"}),
        ({"method": zipfile.ZIP_STORED}, {"quoting": csv.QUOTE_ALL}),
        ({"zip64": True}, {}),
        ({"zip64": True, "descriptors": True}, {}),
    ],
)
def test_repacked_wheels_just_work(fatpatch, native, zip_options, csv_options):
    members = wheels.members_for(native.library(), ODD_MEMBERS, **csv_options)
    wheel = wheels.write(fatpatch.directory / NAME, members, **zip_options)
    assert fatpatch.json("sm_120", wheel).input["notes"] == []
    wheels.assert_sound(wheel.with_name(PATCHED))
    environment = wheels.Environment(fatpatch.directory / "venv")
    environment.shell(f"uv pip install {wheel.with_name(PATCHED)}")
    assert (environment.site / 'demo/é, "x".txt').read_bytes() == b"odd"


def test_a_wheel_whose_record_is_wrong_is_refused(fatpatch, native):
    members = wheels.members_for(native.library())
    for change in ({"demo/__init__.py": b"changed"}, {"demo/unlisted.py": b""}):
        wheel = wheels.write(fatpatch.directory / NAME, members | change)
        assert "damaged" in fatpatch.refuses(wheel, saying=next(iter(change)))
        assert not wheel.with_name(PATCHED).exists()


def test_a_signature_of_the_record_is_dropped_with_a_note(fatpatch, native):
    members = wheels.members_for(native.library()) | {f"{INFO}/RECORD.jws": b"{}"}
    wheel = wheels.write(fatpatch.directory / NAME, members)
    (note,) = fatpatch.json("sm_120", wheel).input["notes"]
    assert "dropped" in note
    wheels.assert_sound(wheel.with_name(PATCHED))


def with_directory_field(path, offset, value):
    """Changes a field of the library's entry in the zip directory."""
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.rindex(LIBRARY.encode()) - 46 + offset, value)
    path.write_bytes(data)


def with_member(name):
    def rewrite(path):
        with zipfile.ZipFile(path, "a") as archive, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            archive.writestr(zipfile.ZipInfo(name), b"x")

    return rewrite


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda p: p.write_bytes(p.read_bytes()[:-30]), "truncated"),
        (lambda p: with_directory_field(p, 16, 1), f"{LIBRARY}: its CRC is wrong"),
        (lambda p: with_directory_field(p, 24, 100), f"{LIBRARY}: it inflates past its stated 100"),
        (lambda p: with_directory_field(p, 24, 1 << 20), f"{LIBRARY}: it has"),
        (lambda p: with_directory_field(p, 20, 100), f"{LIBRARY}: its deflate data is invalid"),
        (lambda p: with_directory_field(p, 42, 0), f"{LIBRARY} is cut short, or not where"),
        (with_member(LIBRARY), f"{LIBRARY} appears twice"),
        (with_member("demo/../../escaped"), "demo/../../escaped lies outside"),
        (with_member("..\\escaped"), "escaped lies outside"),
        (with_member("/escaped"), "/escaped lies outside"),
        (with_member("C:escaped"), "C:escaped lies outside"),
        (with_member("a\x1bb"), "a\\x1bb has a control character"),
        (with_member("other-1.dist-info/WHEEL"), "two .dist-info"),
    ],
)
def test_a_bad_wheel_is_refused(fatpatch, wheel, damage, message):
    damage(wheel)
    fatpatch.refuses(wheel, "-o", "out", saying=message)
    assert {path.name for path in fatpatch.directory.iterdir()} == {wheel.parent.name, "scratch"}


def test_a_damaged_library_in_a_wheel_is_named(fatpatch, native):
    whole = native.library().read_bytes()
    cut = native.write("cut.so", whole[: whole.rindex(fatbins.SIGNATURE) + 100])
    wheel = wheels.write(fatpatch.directory / NAME, wheels.members_for(cut))
    fatpatch.refuses(wheel, saying=f"{LIBRARY}: it is truncated")
    assert "truncated" in fatpatch.run("sm_120", wheel, "--exclude=libfixture.so").stdout


def test_a_zip_is_no_wheel_by_its_name_alone(fatpatch):
    path = wheels.write(fatpatch.directory / NAME, {"a": b""})
    assert fatpatch.json("sm_120", path).input["kind"] == "zip"


def test_identical_files_are_patched_once(fatpatch, native, wheel):
    runs = fatpatch.use_counting_ptxas()
    twin = {"demo/libfixture.so.1": native.library().read_bytes()}
    other = wheels.write(
        wheel.with_name(NAME.replace("py3", "py2")), wheels.members_for(native.library(), twin)
    )
    report = fatpatch.json("sm_120", wheel, other, "--no-cache")
    outputs = [fatpatch.directory / entry["output"] for entry in report["inputs"]]
    assert (
        len(
            {
                wheels.read(outputs[0], LIBRARY),
                *(wheels.read(outputs[1], n) for n in (LIBRARY, *twin)),
            }
        )
        == 1
    )
    seen = native.observe(native.library())
    distinct = {text for kind, text in seen if kind in ("wrapped", "bare")}
    assert runs.read_text().count("run") == len(distinct) > 0


def test_a_pipeline_makes_a_whole_index_and_resumes(fatpatch, native, wheel):
    plain = wheels.write(
        wheel.with_name(NAME.replace("py3", "py2")), wheels.members_for(native.spy())
    )
    broken = fatpatch.directory / NAME.replace("py3", "py4")
    broken.write_bytes(wheel.read_bytes()[:500])
    arguments = ("sm_120", broken, wheel, plain, "-o", "out", "--copy-unchanged", "--skip-existing")
    first, second = (fatpatch.json(*arguments, status=2)["inputs"] for _ in range(2))
    assert [entry["action"] for entry in first] == ["failed", "written", "copied"]
    assert [entry["action"] for entry in second] == ["failed", "skipped", "skipped"]
    for entry in first[1:] + second[1:]:
        assert entry["output_sha256"] == sha256(fatpatch.directory / entry["output"])
    assert second[2]["output_sha256"] == sha256(plain)


NVIDIA_NAMES = [
    "libcublas.so.12",
    "libcublasLt-3f2a9c1b.so.12.4",
    "libnvjpeg.02b6d700.so.12",
    "libcudnn_cnn_infer.so.8",
    "cublas64_11.dll",
    "cudnn_ops_infer64_8-a1b2c3.dll",
    "CUFFT64_10.DLL",
]
OTHER_NAMES = [
    "cublas.cpython-311-x86_64-linux-gnu.so",
    "libcudnn_plugin.so",
    "libnccl_wrapper.so",
    "cufft.pyd",
]


def test_nvidias_libraries_are_reported_but_left(fatpatch, native):
    extra = {
        f"demo.libs/{name}": native.library().read_bytes() for name in NVIDIA_NAMES + OTHER_NAMES
    }
    wheel = wheels.write(fatpatch.directory / NAME, wheels.members_for(native.library(), extra))
    files = fatpatch.json("sm_120", wheel).input["files"]
    assert [f["path"].split("/")[1] for f in files if f["action"] == "excluded"] == NVIDIA_NAMES
    assert (
        wheels.read(wheel.with_name(PATCHED), "demo.libs/libcublas.so.12")
        == native.library().read_bytes()
    )

    summary = fatpatch.run("sm_120", wheel).stdout
    assert "is in NVIDIA's libraries" in summary and "--include-nvidia" in summary
    assert fatpatch.ENLARGE_CACHE in summary and "DISABLE_PTX_JIT" not in summary
    assert "redistribute" in summary
    files = fatpatch.json("sm_120", wheel, "--include-nvidia", status=1).input["files"]
    assert [f["path"].split("/")[1] for f in files if f["action"] != "written"] == NVIDIA_NAMES


def test_a_named_library_of_nvidias_sets_the_status(fatpatch, build_windows):
    path = fatpatch.copy(build_windows.lld_link(), "cudnn64_8.dll")
    assert "setx CUDA_CACHE_MAXSIZE 4294967296" in fatpatch.refuses(
        path, status=1, saying="--include-nvidia"
    )


@pytest.mark.windows(runs=False)
def test_torchvision(fatpatch):
    report = fatpatch.json("sm_120", corpus.torchvision_wheel(), "-o", "out")
    outcomes = {
        file["path"].split("/")[1].split(".")[0]: file["action"] for file in report.input["files"]
    }
    assert outcomes == {"_C": "written", "libnvjpeg": "excluded"}
    output = fatpatch.directory / report.input["output"]
    wheels.assert_sound(output)
    member = "torchvision/_C.so"
    at_zlibs_default = len(zlib.compress(wheels.read(output, member)))
    assert len(wheels.stored_bytes(output, member)) <= 1.05 * at_zlibs_default


@pytest.mark.full
def test_past_4_gib_and_65535_members(big, native):
    """The huge member is stored, so that later offsets pass 4 GiB too."""
    wheel = big.directory / NAME
    members = wheels.members_for(native.library(), {f"demo/{i}.txt": b"" for i in range(66000)})
    digest = hashlib.sha256()
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open(zipfile.ZipInfo("demo/huge.bin"), "w", force_zip64=True) as huge:
            for _ in range(257):
                huge.write(bytes(1 << 24))
                digest.update(bytes(1 << 24))
        encoded = base64.urlsafe_b64encode(digest.digest()).rstrip(b"=")
        members[f"{INFO}/RECORD"] += b"demo/huge.bin,sha256=%s,%d\n" % (encoded, 257 << 24)
        for name, content in members.items():
            archive.writestr(name, content)
    big.run("sm_120", wheel)
    wheel.unlink()
    wheels.assert_sound(wheel.with_name(PATCHED))
    environment = wheels.Environment(big.directory / "venv")
    environment.shell(f"uv pip install {wheel.with_name(PATCHED)}")
    assert record.read(environment.site / LIBRARY).original == native.library().read_bytes()


@pytest.mark.parametrize(
    ("options", "name", "field"),
    [
        (("--keep-name", "-o", "new"), NAME, None),
        (("-o", f"new/{NAME}"), NAME, None),
        (("-o", "new/demo-1.0-7x-py3-none-any.whl"), "demo-1.0-7x-py3-none-any.whl", b"7x"),
    ],
    ids=["keep-name", "own name", "build tag"],
)
def test_a_wheel_can_keep_its_name_or_be_given_one(fatpatch, wheel, options, name, field):
    assert fatpatch.json("sm_120", wheel, *options).input["output"] == f"new/{name}"
    output = fatpatch.directory / "new" / name
    wheels.assert_sound(output)
    fields = dict(re.findall(rb"(\S+): (.*)", wheels.read(output, f"{INFO}/WHEEL")))
    assert fields.get(b"Build") == field and b"FATPATCH" in wheels.read(output, LIBRARY)


def test_a_name_that_would_mislead_or_replace_the_original(fatpatch, wheel):
    fatpatch.refuses(wheel, "-o", "demo-2.0-py3-none-any.whl", saying=f"name it {NAME}")
    fatpatch.refuses(wheel, "-o", wheel, saying="would replace the original")
    fatpatch.refuses(wheel, "--keep-name", "-o", wheel.parent, saying="would replace the original")
    assert "give -o" in fatpatch.run("sm_120", wheel, "--keep-name", status=2).stderr
    both = ("--keep-name", "--build-tag=1", "-o", "new")
    assert "--build-tag changes it" in fatpatch.run("sm_120", wheel, *both, status=2).stderr
    (note,) = fatpatch.json("sm_120", wheel, "-o", "out.whl", "--dry-run").input["notes"]
    assert note.endswith(f"such as {NAME}")
