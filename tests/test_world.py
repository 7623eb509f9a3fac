"""What other programs and users do during a run."""

import os
import shlex
import subprocess
import sys
import time

import pytest

from devkit import synthetic
from support import condas, record, sidecars
from support.builds import assert_gained, parse_observation


def test_an_input_truncated_during_the_run_is_named(fatpatch, build):
    path = fatpatch.copy(build.library(), "cut\x1b.so")
    fatpatch.variables["ASAN_OPTIONS"] += ":handle_sigbus=0"
    fatpatch.use_script_as_ptxas(f"truncate -s 100 '{path}'")
    message = fatpatch.run("sm_120", path, "-j1", status=2).stderr
    assert "cut?.so: it was truncated" in message
    assert path.read_bytes() == build.library().read_bytes()[:100]
    # It cannot tidy up from where it stops, but the next run does.
    fatpatch.run("sm_70", fatpatch.copy(build.library()))


def test_an_input_overwritten_during_the_run_does_not_spoil_the_cache(fatpatch, build):
    def modules(*numbers):
        return b"".join(synthetic.container(synthetic.entry(synthetic.ptx(n))) for n in numbers)

    path, other = build.write("a.fatbin", modules(1, 2)), build.write("b.fatbin", modules(3, 4))
    fatpatch.use_script_as_ptxas(f"dd if='{other}' of='{path}' conv=notrunc status=none")
    assert "changed it meanwhile" in fatpatch.run("sm_120", path, "-j1", status=2).stderr
    assert path.read_bytes() == other.read_bytes()
    again = build.write("a.fatbin", modules(1, 2))
    assert sorted(fatpatch.json("sm_120", again).verdicts("outcome")) == ["cached", "compiled"]
    assert fatpatch["verify"].json(again).input["findings"] == []


def test_two_runs_on_one_file(fatpatch, build):
    """Both have read it before either writes."""
    path = fatpatch.copy(build.library())
    fatpatch.use_script_as_ptxas(
        'touch "$state/$2"; until [[ -e $state/sm_90 && -e $state/sm_120 ]]; do sleep 0.01; done'
    )
    runs = [fatpatch.start(arch, path) for arch in ("sm_90", "sm_120")]
    results = [(run.communicate()[1], run.returncode) for run in runs]
    assert sorted(status for _, status in results) == [0, 2]
    assert all(status == 0 or "; run again" in text for text, status in results)
    assert record.read(path).original == build.library().read_bytes()
    fatpatch.run("sm_90,sm_120", path)
    assert_gained(build.observe(build.library()), build.observe(path), 90, 120)


@pytest.mark.parametrize(
    ("options", "variables"),
    [
        pytest.param((), {}, id="in-place"),
        pytest.param(("-o", "out.fatbin"), {}, id="output"),
        pytest.param((), {"NO_UNNAMED_FILES": "1"}, id="named"),
        pytest.param((), {"NO_UNNAMED_FILES": "1", "ON_NFS": "1"}, id="nfs"),
    ],
)
@pytest.mark.windows(quick="in-place")
def test_no_run_comes_between_anothers_check_and_its_rename(fatpatch, build, options, variables):
    path = fatpatch.copy(build.pack())
    fatpatch.use_faulty()
    fatpatch.variables |= variables | {"PAUSE": "1"}
    with fatpatch.start("sm_90", path, "--no-cache", *options, stdin=subprocess.PIPE) as first:
        assert "paused\n" in first.stderr
        del fatpatch.variables["PAUSE"]
        second = fatpatch.attempt("sm_120", path, *options)
        first.communicate()
    assert (first.returncode, second.returncode) == (0, 2)
    assert "another run is writing" in second.stderr
    fatpatch.run("sm_120", path, *options)
    fatpatch["check"].run("--arch=sm_90,sm_120", options[1] if options else path)


def test_an_output_that_another_run_wrote_meanwhile_stays(fatpatch, build):
    path = fatpatch.copy(build.pack())
    other = shlex.join(map(str, fatpatch.command("sm_90", path, "-o", path.with_name("out"))))
    fatpatch.use_script_as_ptxas(f"{other} > /dev/null")
    result = fatpatch.run("sm_120", path, "-o", "out", status=2)
    assert "something else wrote out meanwhile" in result.stderr
    fatpatch.run("sm_120", path, "-o", "out")
    fatpatch["check"].run("--arch=sm_90,sm_120", "out")


def test_a_request_that_another_run_recorded_meanwhile_stays(fatpatch, build):
    root = fatpatch.copy(build.library(sidecars.DIRECT), "env/lib.so").parent
    (root / "pyvenv.cfg").touch()
    other = shlex.join(map(str, fatpatch.command("sm_90", root, "--sidecar-only")))
    fatpatch.use_script_as_ptxas(f"{other} > /dev/null")
    fatpatch.run("sm_120", root, "--sidecar-only", "-j1")
    assert "sm_90,sm_120" in (root / "fatpatch.toml").read_text()


def test_a_library_that_is_loaded_keeps_working(fatpatch, build):
    path = fatpatch.copy(build.library())
    script = "import ctypes, sys; it = ctypes.CDLL(sys.argv[1]); print(file=sys.stderr)\n"
    command = [sys.executable, "-c", script + "input(); it.run()", path]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **streams) as user:
        user.stderr.readline()
        fatpatch.run("sm_120", path)
        output = user.communicate("\n")[0]
    assert parse_observation(output) == build.observe(build.library()) != build.observe(path)


def test_a_read_only_folder(fatpatch, build):
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("a read-only mount needs user namespaces")
    path = fatpatch.copy(build.library(), "fixed/lib.so")
    prefix = ("unshare", "-rm", "sh", "-c", 'mount --bind -o ro fixed fixed && exec "$@"', "sh")
    fatpatch.refuses(path, saying="write elsewhere with -o", prefix=prefix)
    assert not fatpatch.cache.exists(), "it compiled before it found that out"
    result = fatpatch.run("sm_120", path, "-o", "out.so", "--cache-dir=fixed", prefix=prefix)
    assert "Read-only file system" in result.stderr and "with -o" not in result.stderr
    assert_gained(build.observe(path), build.observe(fatpatch.directory / "out.so"), 120)


def test_records_that_cannot_be_listed_are_an_error(fatpatch, clients):
    if subprocess.run(["unshare", "-U", "true"], check=False).returncode:
        pytest.skip("root reads every folder, except from a user namespace")
    path, records = clients.prefix / condas.TWIN, clients.prefix / "conda-meta"
    records.chmod(0o300)
    result = fatpatch.run("sm_120", path, status=2, prefix=("unshare", "-U"))
    assert f"cannot read {records}" in result.stderr
    records.chmod(0o700)
    assert "1 package record was brought up to date" in fatpatch.run("sm_120", path).stdout


def test_temporary_files_are_private(fatpatch, build):
    """A kill at each call in turn leaves whatever exists at that moment."""
    fatpatch.use_script_as_ptxas("true")
    fatpatch.path = fatpatch.path.with_name("fatpatch-faulty")
    fatpatch.run("sm_120", build.pack())
    path = fatpatch.copy(build.pack(), "tree/secret.fatbin")
    path.chmod(0o600)
    fatpatch.variables |= {"NO_UNNAMED_FILES": "1", "ONCE_PER_STACK": "1"}
    count = int(fatpatch.run("sm_120", path, "-o", "first").stderr.split("calls: ")[1])
    modes = {}
    for number in range(count, 0, -count // 12):
        (fatpatch.directory / "tree/out").unlink(missing_ok=True)
        fatpatch.variables["KILL_AT"] = str(number)
        with fatpatch.start("sm_120", path, "-o", "tree/out", umask=0) as process:
            process.communicate()
        left = fatpatch.directory.rglob(".fatpatch-*")
        modes |= {each.parent.name: each.stat().st_mode & 0o777 for each in left}
    assert modes == {"scratch": 0o600, "tree": 0o600}
    del fatpatch.variables["KILL_AT"]
    fatpatch.run("sm_120", path, "-o", "tree/out")


def test_on_a_network_only_an_old_draft_counts_as_left_behind(fatpatch, build):
    """Against a stand-in for NFS: another machine's lock need not show here."""
    fatpatch.path = fatpatch.path.with_name("fatpatch-faulty")
    fatpatch.variables["ON_NFS"] = "1"
    fresh, old = (fatpatch.copy(build.pack(), ".fatpatch-" + digit * 16) for digit in "01")
    os.utime(old, (time.time() - 25 * 3600,) * 2)
    fatpatch.run("sm_120", fatpatch.copy(build.pack()))
    assert (fresh.exists(), old.exists()) == (True, False)
    fresh.unlink()
