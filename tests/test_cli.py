"""What the user reads, and what scripts and programs depend on."""

import json
import os
import pty
import re

import pytest

from support import sidecars
from support.tools import ROOT, read_until_closed, run


def test_the_summary(fatpatch, build):
    result = fatpatch.run("rtx5090", fatpatch.copy(build.library(), "libtensorflow_cc.so.2").name)
    lines = result.stdout.splitlines()
    assert lines[:2] == [
        "libtensorflow_cc.so.2: patched",
        "  sm_120: 4 of 4 modules served (4 compiled, 0 cached, 0 already served)",
    ]
    assert re.fullmatch(r"  size: [\d.]+ kB -> [\d.]+ kB \(\+[\d.]+%\)", lines[2])
    assert "TensorFlow will still warn" in result.stdout and "PyTorch" not in result.stdout
    assert "CUDA_CACHE_PATH" in result.stdout
    assert "\033" not in result.stdout + result.stderr and "\r" not in result.stderr


def test_quiet_and_verbose(fatpatch, build):
    result = fatpatch.run("sm_120", build.pack(), "-q", "--driver=580")
    assert result.stdout == result.stderr == ""
    assert (
        f"using ptxas 13.5.37 at {fatpatch.ptxas[0]}"
        in fatpatch.run("120", build.pack(), "-v").stderr
    )


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_a_bar(fatpatch, build, no_color):
    fatpatch.variables |= {"TERM": "xterm", "NO_COLOR": no_color}
    ours, theirs = pty.openpty()
    fatpatch.run("sm_120", build.pack(), stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = read_until_closed(ours)
    assert re.search(r"\rcompiling \[[#.]+\] +\d+% .* left", shown)
    assert ("\033[32m" in shown) == (not no_color)


def test_json_is_printable_ascii_whatever_a_name_holds(fatpatch):
    name = "".join(map(chr, range(1, 47))) + "\\\x7f\x9b\uffff\U00010000\U0001f600\U0010ffff"
    printed = fatpatch["list"].run("--json", "--", name, status=2).stdout
    assert json.loads(printed)["inputs"][0]["path"] == name
    assert printed.isascii() and printed.replace("\n", "").isprintable()


def test_odd_names_stay_text(fatpatch, build):
    name = os.fsdecode(b'-a "b"\n\x1b[31m\xff\xc3\xa9.fatbin')
    fatpatch.copy(build.pack(), name)
    report = fatpatch.json("sm_120", "--dry-run", "--", name)
    assert report.input["path"] == '-a "b"\n\x1b[31m\ufffdé.fatbin'
    assert fatpatch.run("sm_120", "--", name).stdout.startswith(
        '-a "b"\\x0a\\x1b[31m\\xffé.fatbin: '
    )
    assert "\033" not in fatpatch.run("sm_120", "--", name + "x", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "needs an architecture and a path"),
        (("file.so", "sm_120"), "'file.so' is not a GPU architecture"),
        (("--frobnicate",), "'--frobnicate' is not an option"),
        (("sm_120", "x", "-o"), "'-o' needs a value"),
        (("sm_120", "x", "-o", ""), "not empty"),
        (("sm_120", "x", "-j0"), "--jobs takes"),
        (("sm_120", "x", "--max-memory=12"), "such as 12G"),
        (("sm_120", "x", "--driver=12"), "such as 535"),
        (("sm_120", "x", "--fail-on=some"), "cannot-run"),
        (("sm_120", "x", "--loader=f:0"), "is not a loader"),
    ],
)
def test_usage_errors(fatpatch, arguments, message):
    assert message in fatpatch.run(*arguments, status=2).stderr
    assert fatpatch.json(*arguments, status=2)["error"]["kind"] == "usage"


def test_a_closed_stdout_is_an_error_and_the_file_is_whole(fatpatch, build):
    path = build.pack()
    assert (
        "standard output"
        in fatpatch.run("sm_120", path, status=2, preexec_fn=lambda: os.close(1)).stderr
    )
    assert fatpatch.json("sm_120", path).verdicts("outcome") == ["already-served"]


def test_the_manual_has_every_command_field_and_reason(fatpatch, build):
    def keys(value):
        if isinstance(value, dict):
            return set(value).union(*map(keys, value.values()))
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    manual = (ROOT / "docs/reference.md").read_text()
    commands = re.findall(r"^  ([a-z-]+)  ", run(fatpatch.path, "--help"), re.MULTILINE)
    assert set(commands) == set(re.findall(r"Usage: fatpatch ([a-z-]+) ", manual))
    reports = [
        fatpatch.json("sm_120", build.pack()),
        fatpatch["list"].json(build.pack()),
        fatpatch["check"].json("sm_120", build.pack(), "--driver=535", status=1),
        fatpatch["cache"].json("info"),
    ]
    assert {key for key in keys(reports) if f"`{key}`" not in manual} == set()
    reasons = [
        line.split()[-1] for line in (ROOT / "tests/pins/reasons.txt").read_text().splitlines()
    ]
    assert reasons and [name for name in reasons if f"`{name}`" not in manual] == []


def test_the_libraries_export_only_the_header():
    header = (ROOT / "libfatbin/include/fatbin.h").read_text()
    declared = set(re.findall(r"^FATBIN_API [^(]*?(\w+)\(", header, re.MULTILINE))
    for name, table in (("libfatbin.so", "--dynamic"), ("libfatbin.a", "--extern-only")):
        listing = run("nm", table, "--defined-only", ROOT / "build/lib" / name)
        assert set(re.findall(r" [B-Z] (\w+)", listing)) == declared != set()


def test_the_library_neither_prints_nor_exits():
    listing = run("nm", "--dynamic", "--undefined-only", ROOT / "build/lib/libfatbin.so")
    assert not re.findall(
        r" (stdout|stderr|(?:__)?printf\w*|puts|perror|exit|abort|system)@", listing
    )


@pytest.mark.parametrize("option", ["--dry-run", "--yes", "--keep=sm_80", "--exclude=a"])
def test_run_refuses_what_it_would_not_act_on(fatpatch, build, option):
    store = sidecars.fill(fatpatch, fatpatch.copy(build.pack()))
    result = fatpatch["run"].run("--sidecar-dir", store, option, "--", "touch", "x", status=2)
    assert "is not an option" in result.stderr and not (fatpatch.directory / "x").exists()


@pytest.mark.windows
@pytest.mark.parametrize("listed", ["a\nb c\n", "\ufeffa\r\n\r\nb c", "a\0b c\0"])
def test_paths_from_standard_input(fatpatch, build, listed):
    for name in ("first", "a", "b c"):
        fatpatch.copy(build.fatbin(), name)
    with build.write("listed", listed).open("rb") as source:
        report = fatpatch["list"].json("first", "--stdin", stdin=source)
    assert [each["path"] for each in report["inputs"]] == ["first", "a", "b c"]


@pytest.mark.parametrize(
    ("listed", "cause"),
    [(b"\n", "no path"), *(("x.so".encode(each), "UTF-16") for each in ("utf-16", "utf-16-be"))],
    ids=["empty", "with-mark", "without-mark"],
)
def test_a_list_that_would_mean_other_files_is_refused(fatpatch, build, listed, cause):
    with build.write("listed", listed).open("rb") as source:
        assert cause in fatpatch["restore"].run("--stdin", stdin=source, status=2).stderr
