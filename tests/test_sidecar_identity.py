"""A store knows a file by its content, and never by what a reproducible build or a copy fixes."""

import os
import re
import shutil
import sys
import time

import pytest

from devkit import fatbins
from support import sidecars, squash, wheels
from support.sidecars import fill
from support.tools import TESTDATA, run
from support.windows import MINGW

EPOCH = (1_600_000_000, 1_600_000_000)


@pytest.fixture(scope="module")
def large(build):
    padded = build.ptx() + ".global .b8 padding[] = {" + "100," * 1_100_000 + "0};"
    return (f'-DBLOB="{build.pack(padded, "52", "--compress=false")}"', TESTDATA / "wrapper.S")


@pytest.fixture
def library(fatpatch, build, large):
    made = build.make("liblarge.so", "gcc", "-shared", "-fPIC", *large)
    library = fatpatch.copy(made, "app/liblarge.so")
    os.utime(library, EPOCH)
    return library


def rebuild(library, path):
    """Writes another build, with the same size, layout, build ID and modification time."""
    content = bytearray(library.read_bytes())
    content[content.index(b"100,", content.index(fatbins.SIGNATURE) + 2_000_000)] += 1
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    os.utime(path, EPOCH)
    return path


def let_the_clock_tick():
    """A file that has only just changed is never stamped."""
    time.sleep(0.05)


def log(store, library):
    let_the_clock_tick()
    preload = f"{store / sidecars.LIBRARY} {library}"
    return sidecars.start("true", FATPATCH_SIDECAR_LOG="1", LD_PRELOAD=preload).stderr


def assert_passed_on(said):
    assert "passed on" in said and "swapped" not in said, said


def test_another_build_with_the_same_size_and_time_gets_no_code(fatpatch, library):
    store = fill(fatpatch, library)
    assert_passed_on(log(store, rebuild(library, fatpatch.directory / "other/liblarge.so")))
    assert "swapped 1 " in log(store, library)
    assert_passed_on(log(store, rebuild(library, library)))


def test_two_builds_in_one_store_each_get_their_own_code(fatpatch, library):
    other = rebuild(library, fatpatch.directory / "other/liblarge.so")
    store = fill(fatpatch, library, other)
    for path in (library, other):
        (key,) = sidecars.manifests(store)[str(path)]["file"][0]["keys"]
        alone = shutil.copytree(store, path.parent / "store")
        shutil.rmtree(*alone.glob(f"v2/packs/*/{key}"))
        assert_passed_on(log(alone, path))
        assert "swapped 1 " in log(store, path)


def test_a_file_is_compared_in_full_once_after_each_change(fatpatch, library):
    store = fill(fatpatch, library)
    assert "in full" not in log(store, library)
    os.utime(library, EPOCH)
    assert re.search("in full.*swapped 1 ", log(store, library), re.S)
    said = log(store, library)
    assert "swapped 1 " in said and "in full" not in said


def test_a_large_pack_that_is_damaged_after_its_stamp_is_not_used(fatpatch, library):
    store = fill(fatpatch, library)
    assert "swapped 1 " in log(store, library)
    (pack,) = sidecars.packs(store)
    with pack.open("r+b") as file:
        file.seek(3_000_000)
        file.write(b"?")
    assert_passed_on(log(store, library))


def test_the_stamp_of_what_has_taken_a_loaded_files_name_is_not_believed(fatpatch, library):
    other = rebuild(library, fatpatch.directory / "other/liblarge.so")
    store = fill(fatpatch, library)
    link = fatpatch.directory / "current"
    link.symlink_to(other.parent)
    code = f"""import ctypes, os
ctypes.CDLL("{link}/liblarge.so")
os.unlink("{link}")
os.symlink("{library.parent}", "{link}")
ctypes.CDLL("{store / sidecars.LIBRARY}", os.RTLD_GLOBAL)"""
    assert_passed_on(sidecars.start(sys.executable, "-c", code, FATPATCH_SIDECAR_LOG="1").stderr)


@pytest.mark.full
def test_two_squashed_builds_are_told_apart(fatpatch, library):
    """Mounted, they have one inode and one change time too."""
    store = fill(fatpatch, library)
    place = fatpatch.directory / "mounted"
    place.mkdir()
    said = []
    for path in (library, rebuild(library, fatpatch.directory / "other/liblarge.so")):
        image = squash.make(path.parent, path.parent.with_suffix(".sqfs"))
        if sidecars.attempt("mount", "-o", "loop,ro", image, place).returncode:
            pytest.skip("this user or kernel cannot mount a squashfs")
        try:
            said.append(log(store, place / library.name))
        finally:
            run("umount", place)
    assert "swapped 1 " in said[0]
    assert_passed_on(said[1])


def test_another_build_gets_no_code_on_windows(fatpatch, build, large, wine):
    library = fatpatch.copy(build.make("large.dll", MINGW, "-shared", *large))
    os.utime(library, EPOCH)
    store = fill(fatpatch, library)
    code = """#include <stdio.h>
        #include <windows.h>
        int main(int argc, char **argv) {
            char *base = (char *)LoadLibraryA(argv[1]);
            char **wrapper = (char **)GetProcAddress((HMODULE)base, "wrapper");
            MEMORY_BASIC_INFORMATION place;
            VirtualQuery(wrapper[1], &place, sizeof place);
            return puts(place.AllocationBase == base ? "original" : "stored") < 0;
        }"""
    program = build.make("where.exe", MINGW, build.write("where.c", code))
    command = (wine.fatpatch, "run", "--sidecar-dir", store, "--", program, library)
    assert wine.run(*command).split() == ["stored"]
    rebuild(library, library)
    assert wine.run(*command).split() == ["original"]


def test_status_sees_another_build_with_the_same_size_and_time(fatpatch, library):
    environment = wheels.Environment(fatpatch.directory / "venv")
    library = library.rename(environment.site / library.name)
    fatpatch.run("sm_120", environment.path, "--sidecar-only")
    assert "parts" not in fatpatch["status"].json(environment.path)
    rebuild(library, library)
    assert "1 of its 1 modules lack" in fatpatch["status"].run(environment.path, status=1).stdout
    fatpatch["check"].run("sm_120", environment.path, status=1)
