"""Which of the stored code a process gets, by its stores, its driver and the way it was built."""

import json
import os
import re
import shutil
import sys

import pytest

from devkit import corpus
from support import oci, sidecars, squash, wheels
from support.builds import assert_gained, parse_observation
from support.environments import Findings, Tree
from support.marks import quick_only
from support.sidecars import CALL, DIRECT, LIBRARY, STORE, fill, observe
from support.tools import TESTDATA, run, snapshot

SUMMARY = "FATPATCH_SIDECAR_SUMMARY"


@pytest.fixture
def library(fatpatch, build):
    return fatpatch.copy(build.library(DIRECT), "app/libfixture.so")


def test_several_stores_add_up(fatpatch, build, library):
    first = fill(fatpatch, library, arch="sm_80,sm_120").rename(fatpatch.directory / "first")
    second = fill(fatpatch, library, arch="sm_90,sm_120").rename(fatpatch.directory / "second")
    expected = observe(fill(fatpatch, library, arch="sm_80,sm_90,sm_120"), build.caller(), library)
    for stores in ((first, second), (second, first)):
        preload = " ".join(str(store / LIBRARY) for store in stores)
        seen = sidecars.start(build.caller(), library, LD_PRELOAD=preload).stdout
        assert parse_observation(seen) == expected


def test_of_two_stores_the_later_ptxas_wins(fatpatch, build, library):
    sound = fill(fatpatch, library).rename(fatpatch.directory / "sound")
    fatpatch.use_cuda12()
    faulty = fill(fatpatch, library)
    for stores in ((sound, faulty), (faulty, sound)):
        preload = " ".join(str(store / LIBRARY) for store in stores)
        seen = sidecars.start(build.caller(), library, LD_PRELOAD=preload).stdout
        assert parse_observation(seen) == observe(sound, build.caller(), library)


def system_with_driver(fatpatch, version):
    path = fatpatch.directory / f"system{version}/proc/driver/nvidia/version"
    path.parent.mkdir(parents=True, exist_ok=True)
    banner = f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {version}.104.05  Sat Aug 19\n"
    path.write_text(banner)
    return {"FATPATCH_SYSTEM_ROOT": str(path.parents[3])}


def test_each_driver_gets_only_what_it_loads(fatpatch, build):
    def seen_with(version):
        return observe(store, build.caller(), library, **system_with_driver(fatpatch, version))

    library = fatpatch.copy(sidecars.wrapping(build, build.pack()), "app/libfixture.so")
    original = build.observe(library)
    store = fill(fatpatch, library.parent, arch="sm_80,sm_120")
    for_new = seen_with(580)
    assert_gained(original, for_new, 80, 120)
    assert seen_with(535) == original
    fatpatch["check"].run("sm_80", library, "--driver=535", "--sidecar-dir", store, status=1)

    other = fatpatch.copy(library, "other/libfixture.so")
    fatpatch.ptxas.append(corpus.cuda12_6() / "ptxas")
    fatpatch.run("sm_80", other.parent, "--driver=535", "--sidecar-only", "--sidecar-dir", store)
    for _ in range(2):
        assert_gained(original, seen_with(535), 80)
        assert (seen_with(580), seen_with(470)) == (for_new, original)
        fatpatch["sync"].run(store)
    fatpatch["check"].run("sm_80", library, "--driver=535", "--sidecar-dir", store)
    fatpatch["restore"].run(other.parent, "--sidecar-dir", store)
    assert (seen_with(580), seen_with(535)) == (for_new, original)


@pytest.mark.parametrize("way", ["variable", "cache"])
def test_the_drivers_library_counts_before_its_kernel_module(fatpatch, build, library, way):
    """As with NVIDIA's package for forward compatibility. The library here is empty."""
    store = fill(fatpatch, library)
    variables = system_with_driver(fatpatch, 535)
    system = fatpatch.directory / "system535"
    empty = ("-shared", "-nostdlib", "-Wl,-soname,libcuda.so.1", build.write("empty.c", ""))
    driver = fatpatch.copy(build.make("e", "gcc", *empty), system / "compat/libcuda.so.580.95.05")
    driver.with_name("libcuda.so.1").symlink_to(driver.name)
    if way == "variable":
        variables["LD_LIBRARY_PATH"] = f"/absent::{driver.parent}"
    else:
        fatpatch.copy(build.write("conf", "/compat\n"), system / "etc/ld.so.conf")
        run("unshare", "--map-root-user", "/sbin/ldconfig", "-r", system)
    assert_gained(build.observe(library), observe(store, build.caller(), library, **variables), 120)


# As the real runtime does, it keeps the wrapper and reads it only when the module is needed.
RUNTIME = """#include "spy.h"
extern const struct wrapper wrapper;
static const struct wrapper *kept;
__attribute__((constructor)) static void at_start(void) { kept = &wrapper; }
void own_start(void) {}
void run(void) { __cudaRegisterFatBinary(kept); }
"""
STARTS = {"usual": (), "own": ("-Wl,-init,own_start",), "none": ("-nostartfiles",)}
PROGRAMS = {
    "linked": lambda build, library, *options: (
        build.make("main", "gcc", *options, TESTDATA / "main.c", library),
    ),
    "opened": lambda build, library, *options: (
        build.make("call", "gcc", *options, "-rdynamic", TESTDATA / "call.c"),
        library,
    ),
    "by its name": lambda build, library, *options: (
        build.make("call", "gcc", *options, TESTDATA / "call.c", f"-Wl,-rpath,{library.parent}"),
        library.name,
    ),
}


def starting(build, start):
    parts = (build.write("runtime.c", RUNTIME), TESTDATA / "wrapper.S", build.spy())
    options = (f'-DBLOB="{build.fatbin()}"', f"-I{TESTDATA}", f"-Wl,-rpath,{build.spy().parent}")
    return build.make("libstart.so", "gcc", "-shared", "-fPIC", *STARTS[start], *options, *parts)


@pytest.mark.parametrize("way", PROGRAMS)
@pytest.mark.parametrize(("start", "options"), [("usual", ("-pg",)), ("own", ()), ("none", ())])
def test_a_library_that_never_calls_the_profilers_hook(fatpatch, build, start, options, way):
    """The stand-in is loaded first, so that its own call of the hook does not help."""
    library = starting(build, start)
    spy = ("-Wl,--no-as-needed", build.spy(), f"-Wl,-rpath,{build.spy().parent}")
    command = PROGRAMS[way](build, library, *options, *spy)
    variables = {"GMON_OUT_PREFIX": str(fatpatch.directory / "profile")}
    before = parse_observation(sidecars.start(*command, **variables).stdout)
    seen = observe(fill(fatpatch, library), *command, **variables)
    assert_gained(before, seen, 120, kinds=("wrapped",))
    assert len(list(fatpatch.directory.glob("profile.*"))) == 2 * len(options)


@pytest.mark.parametrize("release", quick_only(["10.1", "11.3", "11.8", "12.9", "13.0"], "12.9"))
def test_a_real_runtime_keeps_only_the_wrappers_address(build, release):
    """So a wrapper may still be changed after it has been registered."""
    runtime = corpus.cuda_runtime(release)
    parts = (TESTDATA / "registers.c", runtime, f"-Wl,-rpath,{runtime.parent}")
    assert run(build.make("registers", "gcc", "-D_GNU_SOURCE", *parts)) == "fatbin 0 wrapper 1\n"


def test_dlopen_still_knows_its_caller(fatpatch, build, library):
    """By a path, what a library needs is not sought on the caller's RPATH. By a name it is."""
    needed = build.make(
        "libneeded.so", "gcc", "-shared", "-Wl,-soname,libneeded.so", "-xc", os.devnull
    )
    code = build.write("needs.c", "void run(void) {}")
    needs = build.make("libneeds.so", "gcc", "-shared", code, "-Wl,--no-as-needed", needed)
    rpath = f"-Wl,--disable-new-dtags,-rpath,{needed.parent}:{needs.parent}"
    caller = build.make("call", "gcc", TESTDATA / "call.c", rpath)
    preload = str(fill(fatpatch, library) / LIBRARY)
    for name in (needs, needs.name, f"$ORIGIN/../{needs.parent.name}/{needs.name}", "/absent.so"):
        plain, served = (
            sidecars.attempt(caller, name),
            sidecars.attempt(caller, name, LD_PRELOAD=preload),
        )
        assert (served.returncode, served.stderr) == (plain.returncode, plain.stderr)


def test_what_may_go_to_the_drivers_linker_is_not_counted_as_served(fatpatch, build):
    source = build.write("kernels.ptx", build.ptx())
    text = ".section .note.GNU-stack\n.section .rodata\n.globl ptx\n"
    text += f'ptx: .incbin "{source}"\n.byte 0\n'
    code = "extern char ptx[]; int CALLED(); void run(void) { CALLED(0, ptx); }"
    parts = ("-shared", "-fPIC", build.write("text.s", text), build.write("use.c", code))
    for called, status, served in (("cuModuleLoadData", 0, 1), ("cuLinkAddData_v2", 1, 0)):
        path = fatpatch.copy(
            build.make("lib.so", "gcc", f"-DCALLED={called}", *parts), f"{called}/l.so"
        )
        stored = fatpatch.json("sm_120", path.parent, "--sidecar", "--no-cache", status=status)
        checked = fatpatch["check"].json("sm_120", path.parent, status=status)
        for report in (stored, checked):
            assert (report.totals["served"], report.totals["unknown"]) == (served, 1 - served)
            assert report.totals["fixable"] == 0
        assert (checked.verdicts("reason") == ["perhaps-unseen"]) == (not served)
    assert SUMMARY in fatpatch["check"].run("sm_120", path.parent, status=1).stdout


def test_each_process_says_whether_it_used_the_store(fatpatch, build, library):
    store = fill(fatpatch, library)
    other = sidecars.wrapping(build, build.pack(build.ptx().replace("scale", "stretch")))
    script = f"{build.caller()} {library}; {build.caller()} {other}; exec /bin/true"
    said = fatpatch["run"].run("-v", "--sidecar-dir", store, "--", "sh", "-c", script).stderr
    assert re.sub(r"process \d+ \(\S+\)", "P", said).splitlines() == [
        "fatpatch-sidecar: P: 4 modules served, 0 passed on",
        "fatpatch-sidecar: P: 0 modules served, 3 passed on: 3 not in a store",
        "fatpatch-sidecar: P: 0 modules served, 0 passed on",
    ]
    path = fatpatch.directory / "summary"
    variables = {SUMMARY: str(path)}
    observe(store, build.caller(), library, **variables, **system_with_driver(fatpatch, 535))
    command = (sidecars.ways(build), "import", "cuModuleLoadDataEx", build.fatbin(), "0")
    observe(store, *command, **variables)
    old, optioned = path.read_text().splitlines()
    assert old.endswith("4 passed on: 4 stored for a later driver") and "JIT option" in optioned


def test_windows_says_so_too(fatpatch, build, build_windows, wine):
    path = fatpatch.copy(build_windows.mingw(DIRECT))
    fatpatch.copy(build_windows.spy)
    summary = fatpatch.directory / "summary"
    command = ("run", "--sidecar-dir", fill(fatpatch, path), "--", build_windows.caller, path)
    resource = "1 VERSIONINFO FILEVERSION 32,0,15,7680 {}"
    version = build.make("v.o", "x86_64-w64-mingw32-windres", build.write("v.rc", resource))
    driver = build.make("nvcuda.dll", "x86_64-w64-mingw32-gcc", "-shared", version)
    system = Tree(fatpatch.directory / "old")
    system.write("Windows/System32/nvcuda.dll", driver.read_bytes())
    for more in ({}, {"FATPATCH_SYSTEM_ROOT": str(system.path)}):
        wine.run(wine.fatpatch, *command, **more, **{SUMMARY: str(summary)})
    served, passed_on = summary.read_text().splitlines()
    assert served.endswith(": 3 modules served, 0 passed on")
    assert passed_on.endswith("3 stored for a later driver")


def test_a_process_maps_only_what_it_uses(fatpatch, build, library):
    padded = build.ptx() + ".global .b8 padding[] = {" + "100," * 100_000 + "0};"
    large = sidecars.wrapping(build, build.pack(padded, "52", "--compress=false"))
    store = fill(fatpatch, library, large)
    code = f"{CALL}; print(open('/proc/self/maps').read().count('.pack'), file=sys.stderr)"
    for path, count in ((library, 0), (large, 1)):
        result = sidecars.start(sys.executable, "-c", code, path, LD_PRELOAD=str(store / LIBRARY))
        assert result.stderr == f"{count}\n"


def test_python_has_an_entry_point_as_pep_829_asks(fatpatch, build):
    """Python reads the file as this does, and then passes over the import in the other."""
    environment = wheels.Environment(fatpatch.directory / "venv")
    library = fatpatch.copy(build.library(DIRECT), environment.site / "lib.so")
    fatpatch.run("sm_120", environment.path, "--sidecar-only")
    (environment.site / "fatpatch-sidecar.pth").unlink()
    (line,) = (environment.site / "fatpatch-sidecar.start").read_text("utf-8-sig").splitlines()
    code = f"import pkgutil; pkgutil.resolve_name({line!r})(); {CALL}"
    seen = run(environment.path / "bin/python", "-c", code, library)
    assert ":" in line
    assert_gained(build.observe(library), parse_observation(seen), 120)


@pytest.mark.full
def test_python_3_15_loads_the_store_by_its_entry_point(fatpatch, build):
    prefix = fatpatch.directory / "env"
    run("cp", "-a", corpus.newest_python_environment(), prefix)
    library = fatpatch.copy(build.library(DIRECT), prefix / "lib/libown.so")
    fatpatch.run("sm_120", prefix, "--sidecar-only")
    for path in prefix.rglob("fatpatch-sidecar.pth"):
        path.write_text("")
    seen = run(prefix / "bin/python", "-c", CALL, library)
    assert_gained(build.observe(library), parse_observation(seen), 120)


def variables_of(layout):
    return layout.read(layout.read()["config"])["config"]["Env"]


@pytest.mark.parametrize("earlier", [None, "/lib/x86_64-linux-gnu/libdl.so.2"])
def test_an_images_store_is_used_where_its_list_is_replaced(fatpatch, build, earlier):
    program, root = build.executable(DIRECT), fatpatch.directory / "root"
    sidecars.add_with_libraries(root, program, "/lib/x86_64-linux-gnu/libdl.so.2")
    files = [oci.entry(name, (root / name).read_bytes()) for name in snapshot(root)]
    layout = oci.write(fatpatch.directory / "image", oci.layer(*files))
    if earlier:
        run("umoci", "config", "--image", f"{layout.path}:v1", f"--config.env=LD_PRELOAD={earlier}")
    before = variables_of(layout)
    for _ in range(2):
        fatpatch.run("sm_120", layout.path, "--sidecar-only", "-o", "stored")
    stored = oci.Layout(fatpatch.directory / "stored")
    unpacked = stored.unpack()
    (unpacked / "etc/ld.so.preload").write_text("")
    started_with = json.loads((unpacked.parent / "config.json").read_text())["process"]["env"]
    (preload,) = (each for each in started_with if each.startswith("LD_PRELOAD="))
    assert preload.startswith(f"LD_PRELOAD={earlier or '/fatpatch'}")
    sidecars.add_with_libraries(unpacked, "/usr/bin/env")
    result = sidecars.start(*sidecars.enter(unpacked), "/usr/bin/env", preload, program)
    assert result.stderr == ""
    assert_gained(build.observe(program), parse_observation(result.stdout), 120)
    fatpatch["restore"].run(stored.path)
    assert variables_of(stored) == before


def test_an_image_of_nix_gets_the_list_that_its_loader_reads(fatpatch, build):
    root = Tree(fatpatch.directory / "root")
    root.write("nix/store/abc-app/lib/libown.so", build.library(DIRECT).read_bytes())
    stored = sidecars.fill_image(fatpatch, root.path)
    assert (stored / "etc/ld-nix.so.preload").read_text() == (
        stored / "etc/ld.so.preload"
    ).read_text()
    image = sidecars.pack(stored)
    fatpatch["restore"].run(image)
    assert snapshot(squash.unpack(image)) == snapshot(root.path)


def test_restore_takes_a_removed_store_out_of_an_images_variables(fatpatch, build):
    environment = wheels.Environment(fatpatch.directory / "venv")
    shutil.copy(build.library(DIRECT), environment.site)
    fatpatch.run("sm_120", environment.path, "--sidecar-only")
    layout = oci.write(fatpatch.directory / "image", oci.layer(oci.entry("etc/")))
    image, before = ("--image", f"{layout.path}:v1"), variables_of(layout)
    run("umoci", "insert", *oci.ROOTLESS, *image, environment.path, "/opt/env")
    run("umoci", "config", *image, f"--config.env=LD_PRELOAD=/opt/env/{STORE}/{sidecars.PRELOADED}")
    assert Findings(fatpatch["check"].json("sm_120", layout.path)) == {}
    fatpatch["restore"].run(layout.path)
    assert variables_of(layout) == before
    assert not list(layout.unpack().rglob("*fatpatch?sidecar*"))


def test_a_file_for_musl_is_said_not_to_be_served_and_its_programs_are_not_harmed(fatpatch, build):
    parts = [TESTDATA / name for name in ("main.c", "loads.c", "blobs.S", "wrapper.S", "spy.c")]
    defines = (f'-DBLOB="{build.fatbin()}"', "-DOWN_WRAPPER", DIRECT)
    program = fatpatch.copy(build.make("app", "musl-gcc", *defines, *parts), "app/app")
    report = fatpatch.json("sm_120", program.parent, "--sidecar-only", status=1)
    assert set(report.verdicts("reason")) == {"not-storable"}
    assert all("musl" in detail for detail in report.verdicts("detail"))
    fill(fatpatch, build.library(DIRECT))
    result = sidecars.start(program, LD_PRELOAD=str(fatpatch.directory / "store" / LIBRARY))
    assert result.stderr == "" and len(result.stdout.splitlines()) == len(build.observe(program))
