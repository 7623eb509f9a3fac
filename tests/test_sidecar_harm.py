"""A program that is given the sidecar library runs as it does without."""

import pytest

from devkit import corpus
from support import aarch64, sidecars
from support.builds import assert_gained, parse_observation
from support.marks import quick_only
from support.sidecars import DIRECT, fill
from support.tools import TESTDATA, run
from support.windows import MINGW

# glibc's own library is a program too, which prints its version.
PROGRAM_OF_32_BITS = "/lib32/libc.so.6"
WAYS = ["run", "run-with-a-space", "modules", "lmod", "image"]


def launcher(fatpatch, way, served, *others):
    """Fills a store for one program, and gives what starts a command with that store."""
    if way == "image":
        root = fatpatch.directory / "root"
        sidecars.add_with_libraries(root, served, *others, "/lib/x86_64-linux-gnu/libdl.so.2")
        return sidecars.enter(sidecars.fill_image(fatpatch, root))
    # To root, Lmod shows only what all may read.
    fatpatch.directory.chmod(0o755)
    store = fill(fatpatch, served)
    if way == "run-with-a-space":
        store = store.rename(store.with_name("a store"))
    if way.startswith("run"):
        return [fatpatch.path, "run", "--sidecar-dir", store, "--"]
    start = corpus.lmod() if way == "lmod" else "/usr/share/modules/init/bash"
    load = f"source {start}; module use {store}/modulefiles && module load fatpatch-sidecar"
    return ["bash", "-c", f'{load} && exec "$@"', "bash"]


def quietly(*command, **variables):
    result = sidecars.start(*command, **variables)
    assert result.stderr == ""
    return result.stdout


@pytest.mark.parametrize("way", quick_only(WAYS, "run", "modules", "image"))
def test_a_program_with_the_address_sanitizer_runs_and_is_served(fatpatch, build, way):
    """It has defaults of its own, which take the place of any library's."""
    code = 'const char *__asan_default_options(void) { return "detect_leaks=0"; }'
    program = build.executable(
        DIRECT, "-fsanitize=address", "-xc", build.write("o", code), "-xnone"
    )
    seen = quietly(*launcher(fatpatch, way, program), program)
    assert_gained(build.observe(program), parse_observation(seen), 120)


def test_the_address_sanitizer_still_finds_faults(fatpatch, build):
    code = "#include <stdlib.h>\nint main(int n, char **v) { return ((char *)malloc(1))[n]; }"
    program = build.make("faulty", "gcc", "-fsanitize=address", build.write("faulty.c", code))
    preload = str(fill(fatpatch, build.fatbin()) / sidecars.LIBRARY)
    assert "heap-buffer-overflow" in sidecars.attempt(program, LD_PRELOAD=preload).stderr


@pytest.mark.parametrize("way", quick_only(WAYS, "run", "modules", "image"))
def test_a_32_bit_program_sees_nothing(fatpatch, build, way):
    program = build.executable(DIRECT)
    launch = launcher(fatpatch, way, program, PROGRAM_OF_32_BITS)
    assert quietly(*launch, PROGRAM_OF_32_BITS) == quietly(PROGRAM_OF_32_BITS)
    # glibc then names the processor as it does one of AMD's.
    for tunables in ("", "glibc.cpu.hwcaps=-AVX2"):
        seen = quietly(*launch, program, GLIBC_TUNABLES=tunables)
        assert_gained(build.observe(program), parse_observation(seen), 120)


def errors(output):
    return [line for line in output.splitlines() if line.startswith("errno")]


def spoiled_store(fatpatch, *paths):
    """One pack of each key cannot be mapped, which makes a call of the library's fail."""
    store = fill(fatpatch, *paths)
    for pack in sidecars.packs(store):
        pack.with_name(f"450-{'0' * 16}.pack").touch()
    return store


def test_errno_is_left_alone(fatpatch, build):
    driver = sidecars.driver(build)
    program = build.make("errors", "gcc", TESTDATA / "errors.c", driver, f"-Wl,-R{driver.parent}")
    command = (program, build.library(DIRECT), build.fatbin())
    launch = (fatpatch.path, "run", "--sidecar-dir", spoiled_store(fatpatch, *command[1:]), "--")
    expected = errors(quietly(*command))
    assert len(expected) == 6
    assert errors(quietly(*launch, *command)) == expected


def test_the_last_error_is_left_alone_on_windows(fatpatch, build, wine):
    driver = fatpatch.copy(build.make("driver.dll", MINGW, "-shared", TESTDATA / "driver.c"))
    program = fatpatch.copy(build.make("errors.exe", MINGW, TESTDATA / "errors.c", driver))
    command = (program, driver, build.fatbin())
    launch = (wine.fatpatch, "run", "--sidecar-dir", spoiled_store(fatpatch, build.fatbin()), "--")
    expected = errors(wine.run(*command))
    assert len(expected) == 4
    assert errors(wine.run(*launch, *command)) == expected


@pytest.mark.parametrize("processor", ["x86_64", "aarch64"])
def test_the_loader_is_told_to_look_in_libdl(fatpatch, build, processor):
    library = fill(fatpatch, build.fatbin()) / f"fatpatch-sidecar-{processor}.so"
    assert "File: libdl.so.2" in run("readelf", "-V", library)
    assert "RELR" not in run("readelf", "-d", library)


@pytest.mark.full
@pytest.mark.parametrize("version", ["2.17", "2.28"])
@pytest.mark.parametrize("processor", ["x86_64", "aarch64"])
def test_a_program_without_libdl_is_served_under_an_old_loader(fatpatch, build, processor, version):
    system = corpus.old_glibc(processor, version)
    compiler = ("gcc",) if processor == "x86_64" else aarch64.GCC
    old = (f"--sysroot={system}", f"-B{system}/usr/lib64", f"-L{system}/lib64")
    old += (f"-L{system}/usr/lib64", "-O2", "-fPIC")
    spy = build.make("libspy.so", *compiler, *old, "-shared", TESTDATA / "spy.c")
    parts = [TESTDATA / name for name in ("main.c", "loads.c", "blobs.S", "wrapper.S")]
    defines = (f'-DBLOB="{build.fatbin()}"', "-DOWN_WRAPPER", DIRECT)
    program = build.make("old", *compiler, *old, *defines, *parts, spy)
    assert "libdl" not in run("readelf", "-d", program, spy)
    preload = f"{fill(fatpatch, program)}/{sidecars.PRELOADED}"
    loader = (system / f"lib64/ld-{version}.so", "--library-path", system / "lib64")
    # Every import is then looked up, and not only those that this run calls.
    variables = {"LD_PRELOAD": preload, "LD_BIND_NOW": "1"}
    if processor == "x86_64":
        before, seen = quietly(*loader, program), quietly(*loader, program, **variables)
    else:
        options = [word for pair in variables.items() for word in ("-E", "=".join(pair))]
        before = quietly("qemu-aarch64", *loader, program)
        seen = quietly("qemu-aarch64", *options, *loader, program)
    assert_gained(parse_observation(before), parse_observation(seen), 120)


def test_an_image_without_libdl_is_refused(fatpatch, build):
    root = fatpatch.directory / "root"
    sidecars.add_with_libraries(root, build.executable(DIRECT))
    image = sidecars.pack(root)
    fatpatch.refuses(image, "--sidecar-only", saying="no libdl.so.2")
