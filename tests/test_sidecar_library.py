"""What the sidecar library hands to CUDA, in programs that the real loader starts."""

import os
import re
import shutil

import pytest

from devkit import corpus, fatbins
from support import aarch64, sidecars
from support.builds import assert_gained, parse_observation
from support.marks import quick_only
from support.sidecars import DIRECT, LOADERS, fill, observe
from support.tools import TESTDATA, run, snapshot

WAYS = ["import", "by-name", "in-any-library", "from-the-driver", "as-the-runtime"]
HARMLESS = str(sidecars.INFO_LOG_SIZE)


@pytest.fixture
def library(fatpatch, build):
    return fatpatch.copy(build.library(DIRECT), "app/libfixture.so")


def test_cuda_gets_what_a_patch_would_have_embedded(fatpatch, build, library):
    before = snapshot(library.parent)
    store = fill(fatpatch, library.parent, arch="sm_90,sm_120")
    assert snapshot(library.parent) == before
    seen = observe(store, build.caller(), library)
    assert_gained(build.observe(library), seen, 90, 120)
    fatpatch.run("sm_90,sm_120", library)
    assert seen == build.observe(library)


PROGRAMS = {
    "pie": (),
    "fixed": ("-no-pie", "-fno-pic"),
    "bound-at-once": ("-Wl,-z,now,-z,relro", "-fno-plt"),
    "packed-relocations": ("-Wl,-z,pack-relative-relocs",),
    "lld": ("-fuse-ld=lld",),
}


@pytest.mark.parametrize("kind", quick_only(PROGRAMS, "fixed", "bound-at-once"))
def test_a_programs_own_modules_are_served(fatpatch, build, kind):
    program = fatpatch.copy(build.executable(DIRECT, *PROGRAMS[kind]))
    seen = fatpatch["run"].run("--sidecar-dir", fill(fatpatch, program), "--", program)
    assert_gained(build.observe(program), parse_observation(seen.stdout), 120)


def test_a_library_that_the_program_needs_is_served_before_it_starts(fatpatch, build, library):
    program = build.make("main", "gcc", TESTDATA / "main.c", library)
    assert_gained(build.observe(program), observe(fill(fatpatch, library), program), 120)


@pytest.mark.parametrize("options", quick_only([(), ("-no-pie", "-fno-pic")], ()))
def test_every_way_to_every_loader(fatpatch, build, options):
    fatbin = fatpatch.copy(build.fatbin())
    store = fill(fatpatch, fatbin)
    before = [("bare", fatbin.read_bytes().hex())]
    for way in WAYS:
        for loader in LOADERS:
            seen = observe(store, sidecars.ways(build, *options), way, loader, fatbin, HARMLESS)
            assert_gained(before, seen, 120, kinds=("bare",))


def test_every_way_to_every_loader_on_windows(fatpatch, build, build_windows, wine):
    fatbin = fatpatch.copy(build_windows.fatbin)
    launch = (wine.fatpatch, "run", "--sidecar-dir", fill(fatpatch, fatbin), "--")
    before = [("bare", fatbin.read_bytes().hex())]
    ways = [way for way in WAYS if way != "in-any-library"]
    for way, loader in [(way, LOADERS[1]) for way in ways] + [(ways[0], name) for name in LOADERS]:
        said = wine.run(*launch, sidecars.windows_ways(build), way, loader, fatbin, HARMLESS)
        assert_gained(before, parse_observation(said), 120, kinds=("bare",))


@pytest.mark.parametrize("name", ["fixture.dll", "fixture.exe"])
def test_windows_modules_are_served(fatpatch, build_windows, wine, name):
    code = () if name.endswith(".dll") else (TESTDATA / "main.c",)
    path = fatpatch.copy(build_windows.mingw(DIRECT, *code, name=name))
    fatpatch.copy(build_windows.spy)
    command = (build_windows.caller, path, "0x180000000") if not code else (path,)
    said = wine.run(wine.fatpatch, "run", "--sidecar-dir", fill(fatpatch, path), "--", *command)
    seen = [line for line in parse_observation(said) if line[0] != "base"]
    assert_gained(wine.observe(build_windows, path), seen, 120)


def test_aarch64_modules_are_served(fatpatch, build):
    builder = aarch64.Builder(build)
    path = fatpatch.copy(builder.link(*aarch64.LIBRARY, "loads.c", DIRECT))
    preload = fill(fatpatch, path) / "fatpatch-sidecar-aarch64.so"
    assert_gained(builder.observe(path), builder.observe(path, f"LD_PRELOAD={preload}"), 120)


@pytest.mark.parametrize("option", [sidecars.MAX_REGISTERS, sidecars.OPTIMIZATION_LEVEL, 1000])
def test_an_option_that_may_change_the_code_keeps_the_original(fatpatch, build, option):
    fatbin = fatpatch.copy(build.fatbin())
    store = fill(fatpatch, fatbin)
    for loader in ("cuModuleLoadDataEx", "cuLibraryLoadData"):
        seen = observe(store, sidecars.ways(build), "import", loader, fatbin, str(option))
        assert seen == [("bare", fatbin.read_bytes().hex())]
    command = (sidecars.ways(build), "import", "cuLibraryLoadFromFile", fatbin, str(option))
    assert observe(store, *command) == [("path", str(fatbin))]


def test_a_wrapper_that_is_passed_to_a_loader_is_served(fatpatch, build):
    """It lies in read-only memory."""
    fatbin = fatpatch.copy(build.fatbin())
    store = fill(fatpatch, fatbin)
    for loader in ("cuModuleLoadFatBinary", "cuLibraryLoadData"):
        seen = observe(store, sidecars.ways(build), "import", loader, fatbin, HARMLESS, "wrapped")
        assert_gained([("bare", fatbin.read_bytes().hex())], seen, 120, kinds=("bare",))


def hand_over(fatpatch, build, store, text):
    path = build.write("given", text)
    (seen,) = observe(store, sidecars.ways(build), "by-name", "cuModuleLoadData", path, HARMLESS)
    return seen


@pytest.mark.parametrize("place", ["file", "string", "unterminated"])
def test_ptx_text_is_known_by_its_content(fatpatch, build, place):
    text = build.ptx()
    source = build.write("kernels.ptx", text)
    if place != "file":
        ending = ".byte 0" if place == "string" else '.ascii "the next string"'
        code = f'.section .note.GNU-stack\n.section .rodata\n.incbin "{source}"\n{ending}\n'
        source = build.make("libtext.so", "gcc", "-shared", build.write("text.s", code))
    store = fill(fatpatch, fatpatch.copy(source, f"app/{source.name}").parent)
    for given in (text, text.strip(), f"// A comment\r\n{text}\n\n/* Another */"):
        kind, digits = hand_over(fatpatch, build, store, given)
        ptx, cubin = fatbins.entries(bytes.fromhex(digits))
        assert (kind, ptx.kind, cubin.arch) == ("bare", fatbins.PTX, 120)
        assert ptx.payload.rstrip(b"\0").decode() == text[text.index(".version") :].strip()
    for other in (text.replace("scale", "scalf"), text + ".global .u32 more;", text + "junk"):
        assert hand_over(fatpatch, build, store, other) == ("text", other.encode().hex())


def test_nvidias_tools_read_the_fatbin_for_ptx_text(fatpatch, build):
    fatpatch.use_cuda12()
    store = fill(fatpatch, fatpatch.copy(build.write("kernels.ptx", build.ptx())))
    _, digits = hand_over(fatpatch, build, store, build.ptx())
    path = build.write("stored.fatbin", bytes.fromhex(digits))
    shown = run(fatpatch.ptxas[0].with_name("cuobjdump"), "-ptx", "-res-usage", path)
    assert ".entry scale" in shown and "Function scale" in shown


def overwrite(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "missing": lambda pack: pack.unlink(),
    "empty": lambda pack: pack.write_bytes(b""),
    "truncated": lambda pack: os.truncate(pack, pack.stat().st_size - 64),
    "foreign": lambda pack: shutil.copy("/bin/sh", pack),
    "later": lambda pack: pack.write_bytes(b"FPSPACK3" + pack.read_bytes()[8:]),
    "index": lambda pack: overwrite(pack, 48),
    "directory": lambda pack: (pack.unlink(), pack.mkdir()),
    "pipe": lambda pack: (pack.unlink(), os.mkfifo(pack)),
}


def test_a_bad_pack_means_the_original(fatpatch, build, library):
    sound = fill(fatpatch, library)
    for name, damage in DAMAGE.items():
        store = shutil.copytree(sound, fatpatch.directory / name)
        for pack in sidecars.packs(store):
            damage(pack)
        assert observe(store, build.caller(), library) == build.observe(library), name


def test_a_bad_shape_means_the_original_wrappers(fatpatch, build, library):
    store = fill(fatpatch, library)
    overwrite(*store.glob("v2/layouts/*/*"), 0)
    assert_gained(
        build.observe(library), observe(store, build.caller(), library), 120, kinds=("bare",)
    )


def test_damaged_code_is_never_handed_over(fatpatch, build, library):
    store = fill(fatpatch, library)
    for pack in sidecars.packs(store):
        overwrite(pack, pack.read_bytes().rindex(fatbins.SIGNATURE) + 200)
    assert observe(store, build.caller(), library) == build.observe(library)


def upgrade(library, offset):
    """Changes one byte of each container, and neither the file's size nor its layout."""
    for match in re.finditer(re.escape(fatbins.SIGNATURE), library.read_bytes()):
        overwrite(library, match.start() + offset)


def test_an_upgraded_library_never_gets_its_predecessors_code(fatpatch, build, library):
    store = fill(fatpatch, library)
    was = library.stat()
    upgrade(library, 3000)
    os.utime(library, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert observe(store, build.caller(), library) == build.observe(library)


def test_threads_forks_and_second_openings_are_all_served(fatpatch, build, library):
    other = fatpatch.copy(build.library(DIRECT, cuda_compiler="clang"), "app/libother.so")
    busy = build.make("busy", "gcc", "-pthread", TESTDATA / "busy.c")
    seen = observe(fill(fatpatch, library.parent), busy, library, other)
    images = [digits for kind, digits in seen if kind in ("wrapped", "bare")]
    assert sum(kind == "bare" for kind, _ in seen) == 2 * 5 * (8 + 1)
    assert sum(kind == "wrapped" for kind, _ in seen) >= 2 * 5
    assert all(sidecars.cubins(digits)[-1] == 120 for digits in images)


def test_dlsym_still_knows_its_caller(fatpatch, build, library):
    """An interposer that finds itself as the next would never return."""
    code = """#include <dlfcn.h>
        int cuModuleLoadData(void *module, const void *image) {
            return ((int (*)(void *, const void *))dlsym(RTLD_NEXT, __func__))(module, image);
        }"""
    options = ("-shared", "-fPIC", "-D_GNU_SOURCE", build.write("between.c", code))
    between = build.make("libbetween.so", "gcc", *options)
    fatbin = fatpatch.copy(build.fatbin())
    preload = f"{fill(fatpatch, fatbin) / sidecars.LIBRARY} {between}"
    command = (sidecars.ways(build), "import", "cuModuleLoadData", fatbin, HARMLESS)
    ((_, digits),) = parse_observation(sidecars.start(*command, LD_PRELOAD=preload).stdout)
    assert sidecars.cubins(digits)[-1] == 120


def test_two_stores_serve_one_process(fatpatch, build, library):
    first = fill(fatpatch, fatpatch.copy(build.pack())).rename(fatpatch.directory / "first")
    preload = f"{first / sidecars.LIBRARY} {fill(fatpatch, library) / sidecars.LIBRARY}"
    seen = sidecars.start(build.caller(), library, LD_PRELOAD=preload).stdout
    assert_gained(build.observe(library), parse_observation(seen), 120)


def test_one_variable_logs_and_another_turns_it_off(fatpatch, build, library):
    store = fill(fatpatch, library)
    command = (build.caller(), library)
    assert observe(store, *command, FATPATCH_SIDECAR_OFF="1") == build.observe(library)
    preload = str(store / sidecars.LIBRARY)
    log = sidecars.start(*command, LD_PRELOAD=preload, FATPATCH_SIDECAR_LOG="1").stderr
    assert f"swapped 2 wrapped modules of {library}" in log
    assert "swapped an image for cuModuleLoadData" in log


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to give a file to another group")
def test_a_privileged_process_uses_no_store(fatpatch, build, library):
    store = fill(fatpatch, library)
    parts = (TESTDATA / "call.c", "-Wl,--no-as-needed", store / sidecars.LIBRARY)
    program = fatpatch.copy(build.make("call", "gcc", *parts))
    assert_gained(build.observe(library), parse_observation(run(program, library)), 120)
    os.chown(program, -1, 65534)
    program.chmod(0o2755)
    assert parse_observation(run(program, library)) == build.observe(library)


@pytest.mark.parametrize("processor", ["x86_64", "aarch64"])
def test_it_needs_only_an_old_c_library(fatpatch, library, processor):
    shown = run("readelf", "-dV", fill(fatpatch, library) / f"fatpatch-sidecar-{processor}.so")
    needed = set(re.findall(r"NEEDED.*\[(.*)\]", shown))
    assert needed - {"ld-linux-aarch64.so.1"} == {"libc.so.6", "libdl.so.2"}
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", shown))) <= 17


@pytest.mark.full
def test_it_works_on_glibc_2_17(fatpatch, build):
    system = corpus.old_glibc("x86_64", "2.17")
    old = (f"--sysroot={system}", f"-B{system}/usr/lib64", f"-L{system}/lib64")
    blob = (f'-DBLOB="{build.fatbin()}"', "-DOWN_WRAPPER", DIRECT)
    spy = build.make("libspy.so", "gcc", *old, "-shared", "-fPIC", TESTDATA / "spy.c")
    parts = [TESTDATA / name for name in ("loads.c", "blobs.S", "wrapper.S")]
    path = fatpatch.copy(
        build.make("libold.so", "gcc", *old, "-shared", "-fPIC", *blob, *parts, spy)
    )
    caller = build.make("call", "gcc", *old, TESTDATA / "call.c", "-ldl")
    loader = (system / "lib64/ld-2.17.so", "--library-path", system / "lib64")
    assert_gained(build.observe(path), observe(fill(fatpatch, path), *loader, caller, path), 120)
