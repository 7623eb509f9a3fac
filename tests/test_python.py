"""The Python package, over the program of the plain build."""

import dataclasses
import json
import os
import re
import signal
import subprocess
import sys

import pytest

import fatpatch as api
from devkit import corpus
from fatpatch import reports
from support import manual, wheels
from support.tools import ROOT, run

pytestmark = pytest.mark.parametrize("fatpatch", ["build"], indirect=True)


@pytest.fixture(autouse=True)
def here(fatpatch, monkeypatch):
    fatpatch.variables["PATH"] = f"{manual.PROGRAM.parent}:{corpus.newest_cuda()}:{os.defpath}"
    fatpatch.variables["PYTHONPATH"] = str(ROOT / "python")
    for name, value in fatpatch.variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(fatpatch.directory)


def test_the_example(fatpatch, build):
    wheels.write(fatpatch.directory / "dist" / wheels.NAME, wheels.members_for(build.library()))
    said = run(sys.executable, ROOT / "examples/patch_wheels.py")
    assert "compiling: 100%" in said and said.endswith("1fatpatch-py3-none-any.whl 4\n")
    assert api.check(["sm_120"], "patched").status == 0


def test_a_function_for_each_command(fatpatch, build):
    assert {name.replace("-", "_") for name in manual.helps()} < set(api.__all__)
    path = fatpatch.copy(build.library(), '-a "b"\n.so').relative_to(fatpatch.directory)
    report = api.check(("sm_70", "rtx5090"), path, driver=580, exclude=["a", "b"], verbose=False)
    (file,) = report.inputs[0].files
    assert (report.status, report.targets, file.path) == (1, ("sm_70", "sm_120"), str(path))
    assert [totals.needs_jit for totals in file.totals] == [0, 4] and report.table is None
    with pytest.raises(dataclasses.FrozenInstanceError):
        report.status = 0
    seen = []
    with pytest.warns(RuntimeWarning, match="driver 580"):
        api.add_arch("sm_120", path, sidecar_only=True, sidecar_dir="store", progress=seen.append)
    assert seen[0] == api.Progress("reading", str(path), 0, 1, 0.0, None)
    assert api.run(["sh", "-c", 'test -n "$LD_PRELOAD"'], sidecar_dir="store") == 0
    assert api.cache("info").cache.entries > 0
    assert api.prune(path, keep=["sm_70"], output="pruned").inputs[0].files[0].pruning.dropped_size


def test_numbers_bytes_and_more_paths_than_a_command_line_holds(fatpatch, build):
    path = fatpatch.copy(build.library())
    report = api.add_arch(12.0, bytes(path), timeout=90.5, jobs=2.0, max_memory=4e9, driver=13.0)
    assert (report.status, report.targets) == (0, ("sm_120",))
    names = [f"{'./' * 500}absent {number}\n" for number in range(2500)]
    report = api.check([8.6, "sm_120"], [path, *names])
    assert [each.path for each in report.inputs] == [str(path), *names]


def test_fix_plans_until_it_is_told_yes(venv):
    plan = api.fix(venv.path, arch="rtx5090")
    assert (plan.status, plan.fix.done, plan.fix.measures[0].kind) == (1, False, "compile")
    assert api.fix(venv.path, arch="rtx5090", yes=True).fix.cured[0].name == "jit"
    assert api.check("sm_120", venv.path).status == 0


def test_usage_errors_raise_and_a_bad_input_is_a_result(fatpatch, build):
    for arguments, options in ((("sm_1", "."), {}), (("sm_120", "."), {"outptu": "a"})):
        with pytest.raises(api.UsageError, match=r"sm_1\b|--outptu"):
            api.add_arch(*arguments, **options)
    with pytest.raises(api.UsageError, match=r"no fatpatch\.toml"):
        api.sync(".")
    report = api.list([build.library(), "absent"])
    assert report.status == 2 and [bool(each.error) for each in report.inputs] == [False, True]


def test_a_crash_costs_no_interpreter(fatpatch, build):
    fatpatch.use_script_as_ptxas("kill -SEGV $PPID")
    with pytest.raises(api.Error, match="status -11"):
        api.add_arch("sm_90", fatpatch.copy(build.library()), ptxas=fatpatch.ptxas, jobs=1)
    api.cache("info")


def test_ctrl_c_stops_the_work(fatpatch, build):
    path = fatpatch.copy(build.library())
    state = fatpatch.use_script_as_ptxas('echo $$ >"$state/pid"; exec sleep 600')
    # A shell has its background jobs ignore the signal.
    code = f"""import fatpatch, os, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
def show(progress):
    if os.path.exists({str(state / "pid")!r}): print(flush=True)
fatpatch.add_arch("sm_90", {str(path)!r}, ptxas={str(state / "ptxas")!r}, jobs=1, progress=show)"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate()[1]
    with pytest.raises(ProcessLookupError):
        os.kill(int((state / "pid").read_text()), 0)
    assert path.read_bytes() == build.library().read_bytes()


def test_the_module_is_the_program(fatpatch):
    assert json.loads(run(sys.executable, "-m", "fatpatch", "cache", "info", "--json"))["cache"]


def test_the_reports_have_every_released_field(fatpatch):
    for line in (ROOT / "tests/pins/json.txt").read_text().splitlines():
        kind = reports.Report
        for name in re.findall(r"\.(\w+)", re.split("[: ]", line)[0]):
            kind = reports.hints(kind)[name]
            kind = getattr(kind, "__args__", [kind])[0]
        assert ": " not in line or line.endswith(("dict", "list", f" {kind.__name__}")), line


@pytest.mark.full
def test_mypy_sees_a_wrong_option(fatpatch):
    code = 'import fatpatch\nfatpatch.check("sm_90", "a", outptu="b").inputs[0].pth'
    command = [sys.executable, "-m", "mypy", "--strict", "--config-file=", "-c", code]
    said = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    assert "outptu" in said and "pth" in said and "Found 2 errors" in said
