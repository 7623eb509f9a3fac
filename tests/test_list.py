"""list and extract, against cuobjdump."""

import os
import re

import pytest

from devkit import corpus
from support import condas, links, objdump, wheels
from support.tools import snapshot

VISIBLE = {
    "library": lambda b: b.library(),
    "clang": lambda b: b.library(cuda_compiler="clang"),
    "zstd": lambda b: b.fatbin("-arch=sm_90a", "--compress-mode=size"),
    "device link": links.simple,
    "link of nothing": lambda b: b.nvcc(
        "libplain.so", "-shared", "-Xcompiler=-fPIC", "-arch=sm_60"
    ),
    "torchvision": lambda _: corpus.torchvision_from_wheel(),
}


@pytest.mark.parametrize("case", VISIBLE)
def test_they_agree_with_cuobjdump(fatpatch, build, case):
    assert objdump.assert_agreement(fatpatch, VISIBLE[case](build)) >= 2


def test_the_table(fatpatch, build, build_windows):
    path = fatpatch.copy(build_windows.mingw())
    fatpatch.run("sm_120", path)
    lines = fatpatch["list"].run(path.name).stdout.splitlines()
    assert lines[0] == "fixture.dll: 3 modules"
    assert lines[1].startswith("  pe, ") and lines[1].endswith(": 1 wrapped, 2 bare")
    assert [line.split()[:3] for line in lines[3:]] == [
        *(["SASS", f"sm_{arch}", "3"] for arch in (52, 60, 70, 120)),
        ["PTX", "sm_52", "3"],
    ]
    assert max(line.count("#") for line in lines) == 30 and "(3 added by fatpatch)" in lines[6]


def test_verbose_goes_down_to_kernels_and_options(fatpatch, build):
    path = build.fatbin("-arch=sm_80", "-lineinfo", "-maxrregcount=32")
    cubin, ptx = fatpatch["list"].json(path, "-v").file["modules"][0]["entries"]
    assert cubin["kernels"] == ptx["kernels"] == ["scale"]
    assert (ptx["version"], ptx["compression"]) == ([8, 8], "lz4")
    text = fatpatch["list"].run(path, "-v").stdout
    assert (
        re.search(r"source: .*kernels.cu\n +options: .*-maxrregcount=32", text)
        and "kernel: scale" in text
    )


def test_text_from_the_file_stays_text(fatpatch, build):
    path = build.pack(None, "52", "--cmdline=\x1b[2J")
    assert "options: \\x1b[2J" in fatpatch["list"].run(path, "-v").stdout


def test_packages_and_directories(fatpatch, build):
    wheels.write(fatpatch.directory / "tree" / wheels.NAME, wheels.members_for(build.library()))
    fatpatch.copy(condas.package(build, ".tar.bz2"), "tree/demo.tar.bz2")
    fatpatch.copy(build.library(), "tree/sub/lib.so")
    before = snapshot(fatpatch.directory / "tree")
    inputs = fatpatch["list"].json("tree")["inputs"]
    assert {i["kind"]: len(i["files"]) for i in inputs} == {"directory": 1, "wheel": 1, "conda": 2}
    fatpatch["extract"].run("tree", "-o", "out", "--kind=ptx")
    stems = {name.rsplit(".", 3)[0] for name in snapshot(fatpatch.directory / "out")}
    assert len(stems) == 4 and {"sub/lib.so", f"{wheels.NAME}/{wheels.LIBRARY}"} < stems
    assert snapshot(fatpatch.directory / "tree") == before


def test_names_stay_the_same_after_a_patch(fatpatch, build):
    path = fatpatch.copy(build.library())
    fatpatch["extract"].run(path, "-o", "before")
    fatpatch.run("sm_120", path)
    fatpatch["extract"].run(path, "-o", "after/")
    before, after = (snapshot(fatpatch.directory / name) for name in ("before", "after"))
    assert len(before) == 16 and before.items() < after.items()
    assert sorted(after.keys() - before) == [
        f"libfixture.so.{n}.sm_120.cubin" for n in (1, 2, 3, 4)
    ]


def test_filters(fatpatch, build):
    def names(*options):
        file = fatpatch["extract"].json(build.library(), "-o", "out", "--dry-run", *options).file
        return [
            e["extracted_to"].split(".", 3)[3]
            for e in objdump.entries_of(file)
            if e["extracted_to"]
        ]

    assert names("--kind=ptx") == ["sm_52.ptx"] * 4
    assert names("--arch=7.0,60", "--kernel=sec*") == ["sm_60.cubin", "sm_70.cubin"]
    assert names("--kind=cubin", "--arch=52", "--kernel=scale") == ["sm_52.cubin"] * 2
    assert names("--kernel=absent") == [] and not (fatpatch.directory / "out").exists()


def test_names_are_safe_and_distinct(fatpatch, build):
    twice = build.pack().read_bytes()
    twice = twice[:8] + (2 * (len(twice) - 16)).to_bytes(8, "little") + twice[16:] * 2
    odd = os.fsdecode(b"-a \x1b\xff\\..")
    sources = [build.write(name, twice) for name in (odd, odd, "x" * 250)]
    victim = build.write("victim", "whole")
    (fatpatch.directory / "out").mkdir()
    (fatpatch.directory / "out/_a____._.1.sm_52.ptx").symlink_to(victim)
    fatpatch["extract"].run(*sources, "-o", "out")
    stems = ("_a____._", "_a____._~2", "x" * 180)
    assert set(snapshot(fatpatch.directory / "out")) == {
        f"{s}.{n}.sm_52.ptx" for s in stems for n in ("1", "1~2")
    }
    assert victim.read_text() == "whole"


def test_extract_removes_the_draft_of_a_killed_run(fatpatch, build):
    draft = fatpatch.copy(build.pack(), "out/.fatpatch-0123456789abcdef")
    fatpatch["extract"].run(build.pack(), "-o", "out", "--dry-run")
    assert draft.exists()
    fatpatch["extract"].run(build.pack(), "-o", "out")
    assert not draft.exists()


def test_what_extract_cannot_do_is_said(fatpatch, build):
    extract = fatpatch["extract"]
    assert "give -o DIR" in extract.run(build.pack(), status=2).stderr
    assert "not a directory" in extract.run(build.pack(), "-o", build.pack(), status=2).stderr
    lto = build.fatbin("-gencode=arch=compute_80,code=lto_80", "-rdc=true")
    assert "LTO IR" in extract.run(lto, "-o", "out").stdout
    damaged = build.pack()
    damaged.write_bytes(damaged.read_bytes()[:-64] + b"\xff" * 64)
    assert f"{damaged}: damaged" in extract.run(damaged, "-o", "out", status=2).stderr


def test_extracting_again_spares_a_file_that_was_edited(fatpatch, build):
    extract, arguments = fatpatch["extract"], (build.fatbin(), "-o", "parts")
    extract.run(*arguments)
    extract.run(*arguments)
    (edited,) = fatpatch.directory.glob("parts/*.ptx")
    edited.write_text("a week of work")
    assert (
        f"{edited.name} exists, and has other content" in extract.run(*arguments, status=2).stderr
    )
    assert edited.read_text() == "a week of work"
