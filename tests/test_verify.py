"""verify finds each kind of fault, and none in sound files."""

import pytest

from devkit import corpus
from support import condas, elf, links, wheels
from support.tools import cuda, run


def findings(fatpatch, path, status=1):
    report = fatpatch["verify"].json(path, status=status)
    return {f["name"]: " ".join(f["evidence"]) for i in report["inputs"] for f in i["findings"]}


def replace(path, old, new):
    assert old in path.read_bytes()
    content = path.read_bytes().replace(old, new)
    path.unlink()
    path.write_bytes(content)
    return path


def test_sound_files_before_and_after_a_patch(fatpatch, build, build_windows):
    sources = (build.library(), links.simple(build), build_windows.mingw(), build.pack())
    for path in map(fatpatch.copy, sources):
        assert findings(fatpatch, path, status=0) == {}
        fatpatch.run("sm_120", path)
        assert findings(fatpatch, path, status=0) == {}
    assert fatpatch["verify"].run(corpus.torchvision_wheel()).stdout.endswith(": sound\n")


def test_a_reference_to_no_container(fatpatch, build):
    path = fatpatch.copy(build.library())
    data = bytearray(path.read_bytes())
    data[elf.read(path).get_section_by_name(".nv_fatbin")["sh_offset"]] ^= 1
    path.write_bytes(data)
    assert "the wrapper at address" in findings(fatpatch, path)["damaged"]
    fatpatch["verify"].run(path, "--fail-on=never")
    assert path.name in fatpatch["verify"].run(path.with_suffix(".so.1"), status=2).stderr


def test_faults_of_entries(fatpatch, build):
    def packed(cubin):
        path = build.path("packed.fatbin")
        images = (
            f"--image3=kind=elf,sm=80,file={cubin}",
            f"--image3=kind=ptx,sm=52,file={build.write('a.ptx', build.ptx())}",
        )
        cuda("fatbinary", "-64", f"--create={path}", *images)
        return path

    def cubin(*options):
        return build.nvcc(
            "kernels.cubin", "-cubin", "-gencode=arch=compute_52,code=sm_80", *options
        )

    assert findings(fatpatch, packed(cubin()), status=0) == {}
    assert "it lacks scale" in findings(fatpatch, packed(cubin("-DKERNEL=other")))["missing-kernel"]
    relabelled = replace(packed(cubin()), b"\x07\0\x01\0\x50\0\0\0", b"\x07\0\x01\0\x56\0\0\0")
    assert "it is for sm_80" in findings(fatpatch, relabelled)["wrong-header"]
    assert (
        "not a 64-bit cubin"
        in findings(fatpatch, replace(packed(cubin()), b"\x7fELF", b"\x7fELG"))["damaged-entry"]
    )
    broken = packed(cubin())
    broken.write_bytes(broken.read_bytes()[:-64] + b"\xff" * 64)
    assert "does not decompress" in findings(fatpatch, broken)["damaged-entry"]


def test_a_changed_patch_is_a_fault_and_strip_is_not(fatpatch, build):
    path = fatpatch.copy(build.library())
    fatpatch.run("sm_120", path)
    flipped = replace(fatpatch.copy(path, "flipped.so"), b"ptxas", b"ptxaz")
    assert list(findings(fatpatch, flipped)) == ["damaged-patch"]
    run("strip", path)
    assert list(findings(fatpatch, path, status=0)) == ["changed-since-patch"]


def test_a_wheels_record(fatpatch, build):
    members = wheels.members_for(build.library(), {"demo/gone.py": b""})
    path = wheels.write(fatpatch.directory / wheels.NAME, members)
    assert findings(fatpatch, fatpatch.json("sm_120", path).input["output"], status=0) == {}
    del members["demo/gone.py"]
    wheels.write(path, members | {"demo/__init__.py": b"changed", "demo/new.py": b""})
    assert findings(fatpatch, path)["wrong-hash"] == (
        "demo/__init__.py has another hash in RECORD "
        "demo/gone.py is in RECORD, but missing demo/new.py is not in RECORD"
    )


@pytest.mark.parametrize("extension", [".conda", ".tar.bz2"])
def test_a_conda_packages_paths(fatpatch, build, extension):
    package = condas.package(build, extension)
    assert (
        findings(fatpatch, fatpatch.json("sm_120", package, "-o", "out").input["output"], status=0)
        == {}
    )
    root = condas.extract(package, fatpatch.directory / "tree")
    (root / condas.ODD_NAME).write_text("other\n")
    run(
        corpus.conda_tools() / "cph",
        "create",
        root,
        package.name,
        "--out-folder",
        fatpatch.directory,
    )
    assert findings(fatpatch, package.name) == {
        "wrong-hash": f"{condas.ODD_NAME} has another hash in conda's metadata"
    }


def test_a_virtual_environments_record(fatpatch, venv):
    fatpatch.run("sm_120", venv.path)
    assert findings(fatpatch, venv.path, status=0) == {}
    replace(venv.site / wheels.LIBRARY, b"GCC: ", b"gcc: ")
    assert wheels.LIBRARY in findings(fatpatch, venv.path)["wrong-hash"]


def test_a_conda_environments_records(fatpatch, clients):
    assert findings(fatpatch, clients.prefix, status=0) == {}
    replace(clients.prefix / condas.LIBRARY, b"GCC: ", b"gcc: ")
    assert findings(fatpatch, clients.prefix) == {
        "wrong-hash": f"{condas.LIBRARY} has another hash in conda's metadata"
    }
