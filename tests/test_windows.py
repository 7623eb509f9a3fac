"""What only fatpatch.exe has to get right, under Wine."""

import contextlib
import fcntl
import hashlib
import io
import json
import os
import pty
import re
import shutil
import struct
import subprocess
import termios
import time

import pefile
import pytest
from elftools.elf.elffile import ELFFile

from devkit import corpus, fatbins
from support import condas, record, sidecars, wheels, windows
from support.builds import RTX_5090
from support.environments import Doctor, Environment, modern, ptx
from support.program import Program
from support.real import COMPUTE, KEPT_CACHE, clone
from support.tools import ROOT, read_until_closed, run, sha256
from support.windows import as_windows_writes

pytestmark = [
    pytest.mark.parametrize("fatpatch", [windows.BUILD], indirect=True, ids=["exe"]),
    pytest.mark.windows(quick=""),
]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(program):
    pattern = re.escape(as_windows_writes(program))
    return subprocess.run(["pgrep", "-f", pattern], capture_output=True, check=False).stdout != b""


def test_it_needs_only_windows(fatpatch):
    for path in (fatpatch.path, fatpatch.path.with_name("fatpatch-nvjitlink.exe")):
        names = {entry.dll.lower() for entry in pefile.PE(path).DIRECTORY_ENTRY_IMPORT}
        assert names <= {
            b"advapi32.dll",
            b"bcrypt.dll",
            b"kernel32.dll",
            b"msvcrt.dll",
            b"ntdll.dll",
            b"version.dll",
        }


def test_names_and_arguments(fatpatch, build_windows, wine):
    echo = fatpatch.copy(build_windows.helper("echo", "-municode"), "my tools/echo.exe")
    assert wine.run(ROOT / windows.BUILD / "bin/test_base.exe", echo) == ""


def test_a_long_path_with_any_letters(fatpatch, build):
    directory = "/".join(["Zoë 漢 😀 [x]" + "d" * 60] * 5)
    path = fatpatch.copy(build.pack(), f"{directory}/a.fatbin")
    original = path.read_bytes()
    fatpatch.variables["FATPATCH_CACHE_DIR"] = as_windows_writes(path.with_name("cache é"))
    shouted = as_windows_writes(path).upper()
    report = fatpatch.json("sm_120", shouted, as_windows_writes(path), "\\\\?\\" + shouted)
    assert [entry["action"] for entry in report["inputs"]] == ["written", "duplicate", "duplicate"]
    assert report["inputs"][0]["path"] == shouted
    (patched,) = (each for each in path.parent.iterdir() if each.is_file())
    assert record.read(patched).original == original and path.with_name("cache é").is_dir()


def test_case_does_not_tell_outputs_or_exclusions_apart(fatpatch, build):
    first, second = (fatpatch.copy(build.pack(), name) for name in ("a/é.fatbin", "b/É.fatbin"))
    assert "already the output" in fatpatch.run("sm_120", first, second, "-o", "c", status=2).stderr
    fatpatch.refuses(first, "-o", "A\\", saying="names the input itself")
    assert fatpatch.json("sm_120", first, "--exclude=A\\É.*").file["action"] == "excluded"


def test_wildcards_are_expanded(fatpatch, build):
    names = ["a b/[x].fatbin", "a b/y.FATBIN", "ac/z.fatbin"]
    for name in (*names, "a b/y.fatbin2", "top.bin"):
        fatpatch.copy(build.pack(), name)

    def paths(*arguments, status=0):
        report = fatpatch["list"].json(*arguments, status=status)
        return [entry["path"] for entry in report["inputs"]]

    assert paths("a*\\*.fatbin") == names
    assert paths("a b/[?].fatbin", "t?p.*") == [names[0], "top.bin"]
    assert paths("*.none", status=2) == ["*.none"]


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("NUL", "keeps that name for a device"),
        ("a.fatbin:stream", "a.fatbin:stream"),
        ('dist" --strict', "no backslash before a closing quote"),
    ],
)
def test_an_output_that_is_no_file_is_refused(fatpatch, build, output, message):
    fatpatch.refuses(fatpatch.copy(build.pack(), "a.fatbin"), "-o", output, saying=message)
    assert {path.name for path in fatpatch.directory.iterdir()} <= {"a.fatbin", "cache", "scratch"}


def test_extracted_names_are_all_files(fatpatch, build):
    names = ("con.dll", "aux/COM1", "a/x:y", "a/X_y", "a\\b.", "console")
    members = wheels.members_for(build.spy(), dict.fromkeys(names, build.pack().read_bytes()))
    wheel = wheels.write(fatpatch.directory / wheels.NAME, members)
    fatpatch["extract"].run(wheel, "-o", "out")
    found = {path.name.split(".1.")[0] for path in (fatpatch.directory / "out").rglob("*.ptx")}
    assert found == {"_con.dll", "_COM1", "x_y", "X_y~2", "a_b_", "console"}


def test_a_read_only_file_stays_so_and_hard_links_stay(fatpatch, build):
    path, twin = fatpatch.copy(build.pack()), fatpatch.directory / "package-cache"
    twin.hardlink_to(path)
    path.chmod(0o444)
    fatpatch.run("sm_120", path)
    assert record.read(path).original == twin.read_bytes()
    assert path.stat().st_mode & 0o222 == 0


def test_a_private_files_code_and_name_stay_private(fatpatch, build_windows):
    """Wine shows Everyone as the mode's others, and gives the group what the owner has."""
    path = fatpatch.copy(build_windows.mingw(), "home/secret.dll")
    fatpatch.directory.chmod(0o755)
    path.chmod(0o600)
    path.parent.chmod(0o700)
    fatpatch.run("sm_120", path, "-o", "out/")
    fatpatch["extract"].run(path, "-o", "out")
    store = sidecars.fill(fatpatch, path.parent)
    fatpatch.run("sm_120", path)
    listings = [*store.glob("v2/roots/*"), *store.glob("v2/sboms/*")]
    for files in ([path], fatpatch.directory.glob("out/*"), sidecars.packs(store), listings):
        assert {each.stat().st_mode & 0o007 for each in files} == {0}
    sidecars.fill(fatpatch, fatpatch.copy(build_windows.mingw(), "public/lib.dll"))
    assert {each.stat().st_mode & 0o004 for each in sidecars.packs(store)} == {0o004}


def test_alternate_streams_are_copied_or_the_file_stays(fatpatch, build):
    """Against a stand-in, since Wine has none."""
    path, streams = fatpatch.copy(build.pack()), fatpatch.directory / "streams"
    streams.mkdir()
    fatpatch.use_faulty()
    fatpatch.variables["STREAMS"] = str(streams)
    (streams / "one").write_bytes(b"[ZoneTransfer]\r\nZoneId=3\r\n")
    fatpatch.refuses(path, saying="cannot keep the alternate streams")
    (streams / "two").write_bytes(os.urandom(100_000))
    fatpatch.run("sm_120", path)
    for name in ("one", "two"):
        assert sha256(streams / f"new-{name}") == sha256(streams / name)


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")
def test_a_replaced_file_is_given_to_its_owner(fatpatch, build):
    """Wine shows any other user as the anonymous one, and does not act on the call."""
    path = fatpatch.copy(build.pack())
    fatpatch.use_faulty()
    assert "owner:" not in fatpatch.run("sm_90", path).stderr
    os.chown(path, 1234, -1)
    assert "owner: S-1-5-7\n" in fatpatch.run("sm_120", path).stderr


def test_records_that_spell_a_name_otherwise_are_kept_true(fatpatch, build_windows):
    root = fatpatch.directory / "env"
    site = root / "Lib/site-packages"
    for name, content in wheels.members_for(build_windows.mingw()).items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_bytes(content)
    names = [f"Lib/site-packages/{name}" for name in (wheels.LIBRARY, f"{wheels.INFO}/RECORD")]
    paths = [condas.describe(root, n) | {"_path": n.lower().replace("/", "\\")} for n in names]
    for entry in paths:
        entry["sha256_in_prefix"] = entry["sha256"]
    meta = root / "conda-meta/demo-1.0-0.json"
    meta.parent.mkdir()
    meta.write_text(json.dumps({"paths_data": {"paths": paths}}))
    fatpatch.copy(build_windows.mingw(), site / "twin.dll")
    fatpatch.run("sm_120", as_windows_writes(root))
    assert sha256(site / "twin.dll") == sha256(root / names[0]) != sha256(build_windows.mingw())
    wheels.assert_installed_records_true(site)
    entries = json.loads(meta.read_text())["paths_data"]["paths"]
    assert [entry["sha256_in_prefix"] for entry in entries] == [sha256(root / n) for n in names]


@pytest.mark.parametrize(
    ("how", "message"), [("load", "loaded by hold.exe (process"), ("open", "close the program")]
)
def test_a_file_in_use_is_named_and_nothing_is_lost(fatpatch, build_windows, wine, how, message):
    path = fatpatch.copy(build_windows.mingw())
    fatpatch.copy(build_windows.spy)
    command = (*wine.command, build_windows.helper("hold"), how, path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=wine.variables, cwd=path.parent, **pipes) as holder:
        assert holder.stdout.readline().strip() == b"held"
        fatpatch.refuses(path, saying=message)
    assert fatpatch.json("sm_120", path).totals["cached" if how == "load" else "compiled"] == 3


def test_a_file_that_a_scanner_holds_for_a_moment_is_replaced(fatpatch, build):
    fatpatch.use_faulty()
    fatpatch.variables["HELD_FOR"] = "5"
    assert fatpatch.json("sm_120", build.pack(), "--no-cache").input["action"] == "written"


def test_a_start_that_fails_is_tried_again_for_a_while(fatpatch, build):
    fatpatch.use_faulty()
    fatpatch.variables["FAILED_STARTS"] = "1000"
    assert "cannot run" in fatpatch.run("sm_120", build.pack(), status=2).stderr
    fatpatch.variables["FAILED_STARTS"] = "3"
    assert fatpatch.json("sm_120", build.pack()).totals["compiled"] == 1


@pytest.mark.parametrize(
    ("behaviour", "option", "message"),
    [
        ("crash", "--strict", "crashed with exception 0xC0000005"),
        ("hang", "--timeout=1", "timed out"),
    ],
)
def test_a_broken_ptxas(fatpatch, build, behaviour, option, message):
    runs = fatpatch.use_counting_ptxas()
    fatpatch.variables["BEHAVIOUR"] = behaviour
    fatpatch.refuses(build.pack(), option, saying=message)
    wait_until(lambda: not is_running(runs.with_name("ptxas.exe")))


def test_the_memory_of_a_whole_job_is_watched(fatpatch, build):
    """It is a child of ptxas that takes the memory."""
    runs = fatpatch.use_counting_ptxas()
    fatpatch.variables["BEHAVIOUR"] = "hoard"
    fatpatch.refuses(build.pack(), "--max-memory=200M", saying="--max-memory")
    wait_until(lambda: not is_running(runs.with_name("ptxas.exe")))


def test_no_child_and_no_file_outlives_a_kill(fatpatch, build):
    runs = fatpatch.use_counting_ptxas()
    fatpatch.variables["BEHAVIOUR"] = "hang"
    with fatpatch.start("sm_120", build.pack()) as process:
        wait_until(runs.with_name("hanging").exists)
        assert is_running(runs.with_name("ptxas.exe"))
        fatpatch["list"].run(build.pack())
        assert any(path.is_dir() for path in fatpatch.scratch.iterdir())
        process.kill()
    wait_until(lambda: not is_running(runs.with_name("ptxas.exe")))
    fatpatch["list"].run(build.pack())


def test_a_batch_file_is_never_run(fatpatch, build):
    fatpatch.ptxas = [build.write("ptxas.bat", "echo > ran")]
    assert "not an .exe file" in fatpatch.run("sm_120", build.pack(), status=2).stderr


@contextlib.contextmanager
def in_console(fatpatch, *arguments):
    """Wine draws a console of its own on the terminal."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 200, 0, 0))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with fatpatch.start(
        *arguments,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        **streams,
    ) as process:
        os.close(theirs)
        yield process, ours


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_console_gets_a_bar_and_colour(fatpatch, build, no_color):
    fatpatch.variables["NO_COLOR"] = no_color
    fatpatch.copy(build.pack(), "Zoë.fatbin")
    with in_console(fatpatch, "sm_120", "Zoë.fatbin") as (process, terminal):
        shown = read_until_closed(terminal)
    assert process.returncode == 0 and re.search(r"\[[#.]{12}\]", shown) and "Zoë.fatbin:" in shown
    assert ("\033[92mpatched" in shown) == (not no_color)


def test_ctrl_c(fatpatch, build):
    runs = fatpatch.use_counting_ptxas()
    fatpatch.variables["BEHAVIOUR"] = "hang"
    path = build.pack()
    before = path.read_bytes()
    with in_console(fatpatch, "sm_120", path) as (process, terminal):
        wait_until(runs.with_name("hanging").exists)
        os.write(terminal, b"\x03")
        shown = read_until_closed(terminal)
    assert (process.returncode, path.read_bytes()) == (130, before) and "interrupted" in shown


def test_cmd_reads_a_printed_command_as_it_was_meant(fatpatch, build, build_windows, wine):
    name = "a b&c^d%OS%!e(f);g=h\\%\\"
    fatpatch.copy(build.pack(), name.replace("\\", "/") + "a.fatbin")
    (command,) = fatpatch.printed_commands(fatpatch["check"].run("sm_120", name, status=1))
    fatpatch.copy(build_windows.helper("echo", "-municode"), "fatpatch.exe")
    shown = run(
        *wine.command, "cmd", input=f"{command}\r\n", env=wine.variables, cwd=fatpatch.directory
    )
    assert f"add-arch\0sm_120\0{name}\0" in shown
    assert " native .venv\n" in fatpatch.run("--help").stdout


@pytest.mark.parametrize(
    ("variable", "place"),
    [
        ("CUDA_PATH", "bin"),
        ("CONDA_PREFIX", "Library/bin"),
        ("VIRTUAL_ENV", "Lib/site-packages/nvidia/cuda_nvcc/bin"),
        ("WINEPATH", "."),
    ],
)
def test_ptxas_is_found(fatpatch, build, variable, place):
    root = fatpatch.directory / "Zoë Müller"
    (root / place).mkdir(parents=True)
    (root / place / "ptxas.exe").symlink_to(fatpatch.ptxas.pop())
    fatpatch.variables[variable] = as_windows_writes(root)
    assert "Zoë Müller" in fatpatch.run("sm_120", build.pack(), "--dry-run", "-v").stderr


@pytest.mark.full
def test_python_is_asked_for_its_packages(fatpatch, build):
    site = fatpatch.directory / "Zoë 漢"
    fatpatch.copy(fatpatch.ptxas.pop(), site / "nvidia/cuda_nvcc/bin/ptxas.exe")
    fatpatch.variables["WINEPATH"] = str(corpus.tensorflow_windows_environment())
    fatpatch.variables["PYTHONPATH"] = as_windows_writes(site)
    assert "Zoë 漢" in fatpatch.run("sm_120", build.pack(), "-v").stderr


def test_the_cache_is_under_localappdata(fatpatch, wine):
    del fatpatch.variables["FATPATCH_CACHE_DIR"]
    place = wine.run("cmd", "/c", "echo", "%LOCALAPPDATA%").strip().replace("\\", "/")
    assert f"{place}/fatpatch" in fatpatch["cache"].run("info").stdout


def test_what_is_left_out_says_so(fatpatch, build):
    fatpatch.refuses(fatpatch.copy(build.library()), status=1, saying="does not change ELF files")
    source = build.write("kernel.ll", 'target triple = "nvptx64-nvidia-cuda"\n')
    refusal = fatpatch["pack"].run("sm_120", source, "-o", "a.fatbin", status=2)
    assert "does not compile LLVM IR" in refusal.stderr


@pytest.fixture
def driver(build, request):
    """A stand-in for an RTX 5090 and its driver, by default 576.80."""
    version = getattr(request, "param", "7680")
    script = build.write("version.rc", f"1 VERSIONINFO FILEVERSION 32,0,15,{version} {{}}")
    resource = build.make("version.o", "x86_64-w64-mingw32-windres", script)
    return build.make(
        "nvcuda.dll", windows.MINGW, "-shared", build.write("a.c", RTX_5090), resource
    )


@contextlib.contextmanager
def installed(driver, wine):
    target = wine.prefix / "drive_c/windows/system32" / driver.name
    shutil.copy(driver, target)
    try:
        yield
    finally:
        target.unlink()


def test_native_asks_only_the_installed_driver(fatpatch, build, wine, driver):
    fatpatch.copy(driver)
    fatpatch["check"].run("native", build.pack(), status=2)
    with installed(driver, wine):
        assert fatpatch["check"].json("native", build.pack(), status=1)["targets"] == ["sm_120"]


@pytest.fixture
def doctor(fatpatch, wine):
    doctor = Doctor(fatpatch)
    doctor.variables |= wine.settings | {"PATH": os.defpath}
    return doctor


@pytest.fixture
def env(fatpatch, build):
    return Environment(fatpatch.directory / "env", build, for_windows=True, conda=True)


def test_doctor_follows_the_dll_search_order(doctor, env, build):
    def cudnn(version):
        return f"FileVersion\0\0{version}\0".encode("utf-16-le")

    env.library("app/solver.dll", modern(build), needs=("cudnn64_9.dll",))
    doctor.expect(env.path, "rtx5090", faults=["library-missing"])
    toolkit = "Program Files/NVIDIA GPU Computing Toolkit/CUDA/v12.8/bin"
    stray = doctor.system.write(f"{toolkit}/CUDNN64_9.DLL", cudnn("9.10.2"))
    finding = doctor.expect(env.path, "rtx5090", faults=["library-off-path"])
    assert finding["commands"] == [["set", f"PATH=C:/{toolkit};%PATH%".replace("/", "\\")]]
    doctor.variables["WINEPATH"] = as_windows_writes(stray.parent)
    doctor.expect(env.path, "rtx5090")

    env.library("app/solver.dll", modern(build), needs=("cudnn64_8.dll",))
    # Each place comes before the last.
    for tree, place in ((env, "Library/bin"), (doctor.system, "Windows/System32"), (env, "app")):
        tree.write(f"{place}/cudnn64_8.dll", cudnn("8.9.5"))
        finding = doctor.expect(env.path, "rtx5090", faults=["cudnn-unsupported"])
        assert f"{place}/cudnn64_8.dll".lower() in finding["text"].lower()


def test_doctor_reads_the_driver_and_its_settings(doctor, env, build, driver):
    env.library("solver.dll", ptx(build))
    doctor.expect(env.path, "sm_120", faults=["jit"])
    for name, value, fault, command in (
        ("CUDA_CACHE_DISABLE", "1", "jit-cache-disabled", ["set", "CUDA_CACHE_DISABLE="]),
        (
            "CUDA_CACHE_MAXSIZE",
            "9",
            "jit-cache-too-small",
            ["setx", "CUDA_CACHE_MAXSIZE", str(4 << 30)],
        ),
        ("CUDA_CACHE_PATH", "env\\python.exe\\cache", "jit-cache-unwritable", None),
    ):
        doctor.variables[name] = value
        finding = doctor.expect(env.path, "sm_120", faults=[fault, "jit"])
        assert finding["commands"] == [command] * bool(command)
        del doctor.variables[name]
    doctor.system.write("Windows/System32/nvcuda.dll", driver.read_bytes())
    env.library("solver.dll", ptx(build, version="9.0"))
    found = doctor.findings(env.path, "sm_120", status=1)
    assert "the driver is 576" in found["ptx-newer-than-driver"]["text"]


@pytest.mark.full
@pytest.mark.parametrize("driver", ["8088"], ids=["580.88"], indirect=True)
def test_tensorflow(big, wine, driver):
    prefix = clone(big, corpus.tensorflow_windows_environment()).rename(
        big.directory / "Zoë Müller"
    )
    site = prefix / "Lib/site-packages"
    path = site / corpus.TENSORFLOW_WINDOWS_LIBRARY
    big.copy(big.ptxas.pop(), site / "nvidia/cuda_nvcc/bin/ptxas.exe")
    big.variables["CONDA_PREFIX"] = name = as_windows_writes(prefix)
    with installed(driver, wine):
        report = big.json("native", name, KEPT_CACHE)
    assert report.totals["served"] == report.totals["modules"] == 2031
    assert path.stat().st_size == report.file["size_after"] > report.file["size_before"]
    search = f"{prefix};{prefix / 'Library/bin'}"
    assert wine.run(prefix / "python.exe", "-c", COMPUTE, WINEPATH=search).split() == ["64"]
    big["restore"].run(name)
    assert sha256(path) == sha256(corpus.tensorflow_windows_library())


def section_digests(cubin):
    """Even when run alone, ptxas and ptxas.exe differ in a byte of some Mercury capsules."""
    return {
        section.name: hashlib.sha256(section.data()).hexdigest()
        for section in ELFFile(io.BytesIO(cubin)).iter_sections()
        if not section.name.startswith(".nv.capmerc.")
    }


def new_cubins(program):
    """Of xgboost's wheel, after a patch. Linux's cuobjdump finds no code in a DLL."""
    report = program.json("sm_120", corpus.xgboost_windows_wheel(), "-o", "out", KEPT_CACHE)
    output = program.directory / report.input["output"]
    wheels.assert_sound(output)
    containers = fatbins.containers(wheels.read(output, report.file["path"]))
    entries = (entry for container in containers for entry in fatbins.entries(container))
    return [section_digests(entry.payload) for entry in entries if entry.arch == 120]


@pytest.mark.full
def test_xgboosts_wheel_gains_the_same_code_as_on_linux(big):
    (big.directory / "linux").mkdir()
    linux = new_cubins(Program(ROOT / "build/bin/fatpatch", big.directory / "linux"))
    assert new_cubins(big) == linux and len(linux) == 41
    assert any(name.startswith(".text.") for cubin in linux for name in cubin)
