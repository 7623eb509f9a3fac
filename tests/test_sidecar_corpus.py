"""NVIDIA's own libraries, served from a store in the environments that TensorFlow 2.7 runs in."""

import json
import zipfile

import pefile
import pytest

from devkit import corpus
from devkit.fatbins import CUBIN, PTX
from support import elf
from support.real import COMPUTE, KEPT_CACHE, clone
from support.tools import ROOT, run, sha256

pytestmark = [pytest.mark.full, pytest.mark.parametrize("fatpatch", ["build"], indirect=True)]
WRAPPERS = ROOT / "tests/support/wrappers.py"


def store_and_move(big, prefix, names):
    """Gives the environment's new place, and how many modules of each file its store serves."""
    hashes = [sha256(prefix / name) for name in names]
    options = ("--sidecar", "--include-nvidia", "--fail-on=never", KEPT_CACHE)
    report = big.json("sm_120", *(prefix / name for name in names), *options)
    totals = [each["files"][0]["totals"][0] for each in report["inputs"]]
    assert [each["jit_ptx_size"] for each in totals] == [0] * len(names)
    moved = prefix.rename(big.directory / "moved")
    assert [sha256(moved / name) for name in names] == hashes
    return moved, [each["in_sidecar"] for each in totals]


def assert_all_ptx_has_sass(said, count):
    wrappers = json.loads(said)
    served = [entries for entries in wrappers if [CUBIN, 120] in entries]
    with_ptx = [entries for entries in wrappers if any(kind == PTX for kind, _ in entries)]
    print(f"{len(wrappers)} wrappers, {len(with_ptx)} with PTX, {len(served)} with SASS")
    assert served == with_ptx and len(served) == count > 0


def test_cublas_and_cudnn(big):
    names = ["lib/libcublas.so.11.5.1.109", "lib/libcudnn_ops_infer.so.8.2.1"]
    moved, counts = store_and_move(big, clone(big, corpus.old_tensorflow_environment()), names)
    for name, count in zip(names, counts, strict=True):
        section = elf.read(moved / name).get_section_by_name(".nvFatBinSegment")
        place = (str(section["sh_addr"]), str(section["sh_size"]))
        said = run(moved / "bin/python", WRAPPERS, moved / name, *place)
        assert_all_ptx_has_sass(said, count)
    assert run(moved / "bin/python", "-c", COMPUTE) == "64\n"


def test_signed_dlls(big, wine):
    prefix = clone(big, corpus.tensorflow_windows_environment())
    names = ["Library/bin/cublas64_11.dll", "Library/bin/cudnn_ops_train64_8.dll"]
    for wheel in map(zipfile.ZipFile, corpus.nvidia_windows_wheels()):
        for member in wheel.namelist():
            name = member.rpartition("/")[2]
            if name.startswith(("cublas", "cudnn_ops")) and name.endswith(".dll"):
                (prefix / "Library/bin" / name).write_bytes(wheel.read(member))
    moved, counts = store_and_move(big, prefix, names)
    signatures = []
    for name, count in zip(names, counts, strict=True):
        image = pefile.PE(moved / name, fast_load=True)
        signatures.append(image.OPTIONAL_HEADER.DATA_DIRECTORY[4].Size)
        (section,) = (each for each in image.sections if each.Name == b".nvFatBi")
        place = (str(section.VirtualAddress), str(section.Misc_VirtualSize))
        command = (moved / "python.exe", WRAPPERS, moved / name, *place)
        said = wine.run(*command, WINEPATH=f"{moved};{moved / 'Library/bin'}")
        assert_all_ptx_has_sass(said, count)
    assert any(signatures)
