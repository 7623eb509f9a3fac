"""`run --record`: which modules a program used, and the PTX that it generated."""

import os
import shlex
import signal
import stat
import subprocess
import time

import pytest

from devkit import synthetic
from support import sidecars, usage
from support.builds import parse_observation
from support.environments import Environment
from support.tools import snapshot


@pytest.fixture
def library(fatpatch, build):
    return fatpatch.copy(usage.library(build))


@pytest.fixture
def record(fatpatch):
    """It stands for `fatpatch run --record usage`."""
    runner = fatpatch["run"]
    runner.ptxas = []
    command = runner.command
    runner.command = lambda *words: command("--record=usage", *words)
    return runner


def used(fatpatch, library, status=1):
    report = fatpatch["check"].json("sm_120", library, "--used=usage", status=status)
    return usage.places(report.file)


def assert_recorded(fatpatch, library, *read):
    """Without userfaultfd, the kernel may map a large folio's other modules too."""
    found = used(fatpatch, library)
    assert set(read) <= set(found)
    assert found == sorted(read) or not usage.pages_are_exact()


def test_the_modules_that_were_read(fatpatch, record, build, library):
    result = record.run("--", usage.reader(build), library, "exit", "m2", "m7")
    assert result.stdout == "read\n"
    (line,) = result.stderr.splitlines()
    assert "used modules" in line and "of CPU time" in line
    assert_recorded(fatpatch, library, 2, 7)

    record.run("-q", "--", usage.reader(build), library, "exit", "m7", "m9")
    assert_recorded(fatpatch, library, 2, 7, 9)
    data = fatpatch.directory / "usage/v1"
    for path in (data, *data.glob("runs/*")):
        assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


@pytest.mark.parametrize(
    ("ending", "number"), [("kill", signal.SIGKILL), ("crash", signal.SIGSEGV)]
)
def test_a_command_that_dies(fatpatch, record, build, library, ending, number):
    record.run("--", usage.reader(build), library, ending, "m3", status=-number)
    assert_recorded(fatpatch, library, 3)


def test_children_that_end_are_killed_or_are_orphans(fatpatch, record, build, library):
    reads = shlex.join(map(str, (usage.reader(build), library)))
    script = f"{reads} exit m1; ({reads} exit m4 &) | cat; sh -c '{reads} kill m8; true'; exit 7"
    record.run("--", "sh", "-c", script, status=7)
    assert_recorded(fatpatch, library, 1, 4, 8)


def test_the_command_keeps_its_streams_and_gets_signals(record):
    script = "trap 'echo got it; exit 5' TERM; read a; echo $a; echo b >&2; while :; do :; done"
    with record.start("-q", "--", "sh", "-c", script, stdin=subprocess.PIPE) as process:
        print("a", file=process.stdin, flush=True)
        assert process.stdout.readline() == "a\n"
        assert process.stderr.readline() == "b\n"
        process.terminate()
        assert process.communicate() == ("got it\n", "")
    assert process.returncode == 5


@pytest.mark.parametrize("ending", ["of the job", signal.SIGINT, signal.SIGKILL])
def test_a_job_that_is_running(fatpatch, record, build, library, ending):
    command = [usage.reader(build), library, "wait", "m5"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        with record.start("--pid", str(job.pid)) as recorder:
            while not list(fatpatch.directory.glob("usage/v1/runs/*.txt")):
                assert recorder.poll() is None
                time.sleep(0.01)
            job.communicate(b"\n") if ending == "of the job" else recorder.send_signal(ending)
            recorder.communicate()
    assert recorder.returncode == (-ending if ending == signal.SIGKILL else 0)
    assert 5 in used(fatpatch, library)


def test_where_pages_cannot_be_seen(fatpatch, record, build, library):
    hide = 'mount --bind /dev/null /proc/$$/pagemap && exec "$@"'
    user = ["--map-root-user"] * (os.geteuid() != 0)
    prefix = ["unshare", *user, "--mount", "sh", "-c", hide, "sh"]
    result = record.run("--", usage.reader(build), library, "exit", prefix=prefix)
    assert "whole libraries" in result.stderr
    assert used(fatpatch, library) == list(range(usage.COUNT))


@pytest.mark.windows(quick="")
def test_a_record_on_either_system(fatpatch, record, build):
    """Wine shows no other process's pages."""
    is_windows = fatpatch.path.suffix == ".exe"
    library = fatpatch.copy(usage.library(build, for_windows=is_windows))
    reader = usage.reader(build, for_windows=is_windows)
    parent = ("cmd", "/c", str(reader).replace("/", "\\")) if is_windows else (reader,)
    result = record.attempt("--", *parent, library.name if is_windows else library, "kill", "m6")
    assert result.returncode and ("whole libraries" in result.stderr) == is_windows
    assert 6 in used(fatpatch, library)


def test_a_name_outlasts_a_patch_an_upgrade_and_another_system(fatpatch, record, build, library):
    record.run("--", usage.reader(build), library, "exit", "m2", "m7")
    before = used(fatpatch, library)
    fatpatch.run("sm_90", library)
    assert used(fatpatch, library) == before
    for for_windows in (False, True):
        upgraded = usage.library(build, (100, 7, 101), for_windows)
        assert used(fatpatch, upgraded) == [1]


def test_a_stores_own_reading_is_no_use(fatpatch, record, build, library):
    """It hashes the library and its pack, and the driver then reads the pack."""
    store = sidecars.fill(fatpatch, library, arch="sm_90")
    result = record.run(
        "-v", f"--sidecar-dir={store}", "--", usage.reader(build), library, "exit", "m4"
    )
    assert f"{usage.COUNT} modules served" in result.stderr
    found = used(fatpatch, library)
    assert 4 in found and len(found) < usage.COUNT


@pytest.mark.parametrize(
    ("words", "saying"),
    [
        ((), "one process to watch"),
        (("--pid=1", "--", "true"), "one process to watch"),
        (("--pid=4194305",), "there is no process 4194305"),
        (("--", "./absent"), "cannot run ./absent: No such file"),
    ],
)
def test_what_cannot_be_recorded(record, words, saying):
    assert saying in record.run(*words, status=2).stderr


def test_a_record_that_cannot_be_made_runs_nothing(fatpatch, record):
    (fatpatch.directory / "usage").write_text("mine")
    assert "usage" in record.run("--", "touch", "ran", status=2).stderr
    assert not (fatpatch.directory / "ran").exists()


def generate(build, content, loader="cuModuleLoadData", option=sidecars.INFO_LOG_SIZE):
    """A command that hands the driver what lies in no library."""
    return (sidecars.ways(build), "by-name", loader, build.write("image", content), str(option))


def loaded(fatpatch, store, command):
    runner = fatpatch["run"]
    runner.ptxas = []
    ((kind, digits),) = parse_observation(
        runner.run(f"--sidecar-dir={store}", "--", *command).stdout
    )
    return sidecars.cubins(digits) if kind == "bare" else kind


@pytest.mark.parametrize("loader", ["cuModuleLoadDataEx", "cuModuleLoad"])
@pytest.mark.parametrize("is_text", [True, False])
def test_generated_code_is_served_on_the_next_run(fatpatch, record, build, loader, is_text):
    env = Environment(fatpatch.directory / "env", build)
    before = snapshot(env.path)
    text = b"// Generated\n" + synthetic.ptx(1)
    image = text if is_text else synthetic.container(synthetic.entry(text))
    command = generate(build, image, loader)
    assert "1 of them generated" in record.run("--", *command).stderr
    fatpatch["check"].run("sm_120", env.path, "--used=usage", status=1)

    fatpatch.run("sm_120", env.path, "--used=usage")
    store = env.path / sidecars.STORE
    assert loaded(fatpatch, store, command) == [120]
    assert not any(pack.stat().st_mode & stat.S_IROTH for pack in sidecars.packs(store))
    fatpatch["check"].run("sm_120", env.path, "--used=usage")
    for verb in ("status", "sync", "verify"):
        fatpatch[verb].run(env.path)
    fatpatch.run("sm_90", env.path)
    fatpatch["sync"].run(store)
    assert loaded(fatpatch, store, command) == [120]
    fatpatch["restore"].run(env.path)
    assert snapshot(env.path) == before


def test_generated_code_in_a_named_store(fatpatch, record, build, library):
    command = generate(build, synthetic.ptx(1))
    record.run("--", *command)
    (note,) = fatpatch.json("sm_120", library, "--used=usage", "-o", "out").input["notes"]
    assert "1 module that the program generated" in note
    fatpatch.run("sm_120", library, "--used=usage", "--sidecar-only", "--sidecar-dir=store")
    fatpatch["sync"].run("store")
    assert loaded(fatpatch, "store", command) == [120]


def test_generated_ptx_that_is_newer_than_the_driver(fatpatch, record, build):
    env = Environment(fatpatch.directory / "env", build)
    command = generate(build, synthetic.ptx(1).replace(b"7.0", b"9.2").replace(b"52", b"90"))
    record.run("--", *command)
    options = ("sm_120", env.path, "--used=usage", "--driver=580")
    assert fatpatch["check"].json(*options, status=1).verdicts("before") == ["cannot-run"]
    fatpatch.run(*options)
    assert loaded(fatpatch, env.path / sidecars.STORE, command) == [120]


def test_what_cannot_be_served_is_counted(fatpatch, record, build, library):
    command = generate(build, synthetic.ptx(1), "cuModuleLoadDataEx", sidecars.MAX_REGISTERS)
    assert "1 cannot be served, for a JIT option" in record.run("--", *command).stderr
    linker = build.write("linker.c", "int cuLinkAddData_v2(void) { return 3; }")
    linker = build.make("liblinker.so", "gcc", "-shared", linker)
    text = synthetic.ptx(2)[:-1].decode().replace("\n", "\\n")
    source = f"""int cuLinkAddData_v2(); char text[] = "{text}";
        int main(void) {{ return cuLinkAddData_v2(0L, 1, text, sizeof text, 0L, 0, 0L, 0L); }}"""
    program = build.make("links", "gcc", "-std=c11", build.write("links.c", source), linker)
    assert "1 cannot be served, for going to" in record.run("--", program, status=3).stderr

    record.run("--", usage.reader(build), library, "exit", "m0")
    notes = fatpatch.json("sm_120", library, "--used=usage").input["notes"]
    assert ["JIT option" in notes[0], "linker" in notes[1]] == [True, True]
