"""check for a release: --exactly, the baseline and the page."""

import re
from functools import cache

import pytest

from devkit import channels, corpus, synthetic
from support import images
from support.tools import run

WHEEL = "demo-1.0-cp311-cp311-manylinux_2_17_x86_64.manylinux2014_x86_64.whl"
NEXT = "demo-1.1.dev3+g1a2b3c4-cp311-cp311-manylinux_2_28_x86_64.whl"
USUAL = "sm80 sm90 ptx90"


@cache
def module(build, names):
    return images.fatbin(build, names).read_bytes()


class Release:
    """The wheels in dist/, which has one at a time unless told otherwise."""

    def __init__(self, fatpatch, build):
        self.check, self.build = fatpatch["check"], build
        self.dist, self.baseline = fatpatch.directory / "dist", fatpatch.directory / "baseline"

    def wheel(self, *files, name=WHEEL, padding=0, alone=True):
        """Each file is modules with commas between them, such as "sm80 ptx80, sm90"."""
        for old in self.dist.glob("*") if alone else []:
            old.unlink()
        members = {
            f"demo/{i}.fatbin": b"".join(module(self.build, m.strip()) for m in file.split(","))
            for i, file in enumerate(files)
        }
        return channels.wheel(self.dist / name, members | {"demo/padding": bytes(padding)})

    def findings(self, *arguments, status):
        inputs = self.check.json(*arguments, status=status)["inputs"]
        return {f["name"]: f["evidence"] for each in inputs for f in each["findings"]}

    def record(self):
        self.check.run("--write-baseline=baseline", "dist")
        return self.baseline.read_text()

    def against_baseline(self, path="dist", status=1):
        return self.findings("--baseline=baseline", path, status=status)


@pytest.fixture
def release(fatpatch, build):
    return Release(fatpatch, build)


@pytest.mark.windows
@pytest.mark.parametrize("spelling", ["8.0;9.0+PTX", " 9.0+ptx 8.0\r\n", "8.0 Hopper"])
def test_exactly_takes_torchs_spelling(release, spelling):
    release.wheel(USUAL, USUAL)
    assert release.findings("--exactly", spelling, "dist", status=0) == {}


def test_exactly_demands_those_and_no_others(release):
    def evidence(wanted):
        return release.findings(f"--exactly={wanted}", "dist", status=1)["not-exactly"]

    release.wheel(USUAL)
    assert evidence("8.0;8.6;9.0+PTX") == ["SASS for sm_86 is missing"]
    assert evidence("AMPERE;hopper") == [f"{kind} for sm_86 is missing" for kind in ("SASS", "PTX")]
    said = release.check.run("--exactly=8.0;Blackwell", "dist", status=2).stderr
    assert "depends on the version of PyTorch" in said
    assert evidence("8.0;9.0") == ["PTX for sm_90 is not in the list, but is in demo/0.fatbin"]
    assert evidence("9.0a+PTX")[:2] == ["SASS for sm_90a is missing", "PTX for sm_90a is missing"]
    release.wheel(USUAL, f"{USUAL}, sm90 ptx90")
    assert evidence("8.0;9.0+PTX") == [
        "SASS for sm_80 is missing from some modules, such as in demo/1.fatbin"
    ]


def test_exactly_fails_an_input_with_no_gpu_code(fatpatch, release):
    (fatpatch.directory / "empty").mkdir()
    (fatpatch.directory / "sdists").mkdir()
    (fatpatch.directory / "sdists/demo.tar.bz2").write_bytes(channels.tar({"a": b"a"}, True))
    nvidias = {"demo.libs/libcublas-1a2b3c4d.so.12": module(release.build, "sm80")}
    paths = [release.wheel(), channels.wheel(fatpatch.directory / WHEEL, nvidias)]
    for path in [*paths, "dist", "empty", "sdists"]:
        release.check.run("8.0", path)
        assert release.findings("--exactly=8.0", path, status=1) == {"no-gpu-code": []}
    assert "fault (no-gpu-code)" in release.check.run("--exactly=8.0", "sdists", status=1).stdout
    release.wheel("sm80", name="other-1-py3-none-any.whl", alone=False)
    release.check.run("--exactly=8.0", "dist", "--exclude=demo-*")


@pytest.mark.windows(quick="")
def test_the_baseline_reads_well_and_survives_a_new_version(release):
    wheel = release.wheel(USUAL, f"{USUAL}, sm80 sm86 ptx86", padding=2_000_000)
    release.wheel(name="Pure_Thing-3+cpu-py3-none-any.whl", alone=False, padding=12_000)
    build = "cuda126_py312h1a2b3c4_5"
    channels.conda_package(release.dist / f"demo-1.0-{build}.conda", {}, subdir="win-64")
    text = release.record()
    assert re.sub(r"size \d+ B", "size N B", text) == (
        "fatpatch-baseline 1\ngrowth 10%\n\n"
        "conda demo win-64 cuda126_py312\n    binaries 0\n    size N B\n\n"
        "wheel demo linux_x86_64 cp311-cp311\n    binaries 2\n    sass sm_80\n    sass sm_86\n"
        "    sass sm_90 partial\n    ptx sm_86 partial\n    ptx sm_90\n    driver 525\n"
        f"    size {wheel.stat().st_size / 1e6:.2f} MB\n\n"
        "wheel pure-thing any py3-none cpu\n    binaries 0\n    size 12.9 kB\n"
    )
    assert release.against_baseline(status=0) == {}
    wheel.rename(wheel.with_name(NEXT))
    assert release.record() == text


CHANGES = {
    "more": ([f"{USUAL} sm86", f"{USUAL} sm86", "sm80 sm90 ptx80"], []),
    "older code that serves as well": (["sm80 sm90 ptx80"] * 2, []),
    "no code": ([], ["all its GPU code is gone"]),
    "a file": ([USUAL], ["the files with GPU code fell from 2 to 1"]),
    "SASS": (["sm80 ptx80"] * 2, ["SASS for sm_90 is gone; it served sm_90"]),
    "some SASS": (
        [USUAL, f"{USUAL}, sm86 sm90 ptx90"],
        ["SASS for sm_80 is gone from some modules; it served sm_80"],
    ),
    "PTX": (["sm80 sm90"] * 2, ["PTX for sm_90 is gone; it served sm_100, .*, later GPUs"]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_only_what_got_worse_fails(release, change):
    files, expected = CHANGES[change]
    release.wheel(USUAL, USUAL)
    release.record()
    release.wheel(*files, name=NEXT)
    found = release.against_baseline(status=len(expected)).get("worse-than-baseline", [])
    assert len(found) == len(expected) and all(map(re.fullmatch, expected, found)), found


def test_a_newer_driver_and_growth_are_worse(release):
    def worse():
        return release.against_baseline()["worse-than-baseline"]

    release.wheel("sm80", padding=2_000_000)
    text = release.record()
    release.wheel("sm80", padding=2_150_000)
    release.against_baseline(status=0)
    release.wheel("sm80", padding=2_300_000)
    assert worse() == ["it grew from 2.00 MB to 2.30 MB, by more than 10%"]
    release.baseline.write_text(text.replace("10%", "20%"))
    release.against_baseline(status=0)
    assert "growth 20%" in release.record()

    source = release.build.write("a.ptx", synthetic.ptx()[:-1])
    cubin = release.build.make("a.cubin", corpus.cuda13() / "ptxas", "-arch=sm_80", source)
    fatbin = release.build.path("a.fatbin")
    run(
        corpus.cuda13() / "fatbinary", f"--create={fatbin}", f"--image3=kind=elf,sm=80,file={cubin}"
    )
    channels.wheel(release.dist / WHEEL, {"a.fatbin": fatbin.read_bytes()})
    assert worse() == ["the lowest driver rose from 525 to 580"]


def test_verdicts_do_not_set_the_status_beside_a_baseline(release):
    release.wheel(USUAL)
    release.check.run("sm_120", "dist", "--write-baseline=baseline")
    result = release.check.run("sm_75,sm_120", "dist", "--baseline=baseline")
    assert "no worse than the baseline" in result.stdout and "1 JIT" in result.stdout
    release.check.run("--exactly=8.0", "dist", "--baseline=baseline", status=1)
    release.check.run("--baseline=baseline", "absent", "dist", status=2)


def test_packages_that_come_and_go(release):
    first = release.wheel(USUAL)
    other = release.wheel(USUAL, name="other-1-py3-none-any.whl", alone=False)
    release.record()
    missing = {"missing-package": ["wheel other any py3-none"]}
    assert release.against_baseline(first, status=0) == missing
    other.unlink()
    assert release.against_baseline() == missing
    renamed = release.wheel(name="renamed-1-py3-none-any.whl")
    assert set(release.against_baseline(renamed)) == {"not-in-baseline", "missing-package"}
    # A build for a further Python is held to those that there were.
    further = release.wheel(name=WHEEL.replace("311", "313"))
    assert release.against_baseline(further)["worse-than-baseline"] == ["all its GPU code is gone"]


def test_files_archives_and_directories_have_entries_too(fatpatch, release):
    content = module(release.build, USUAL)

    def inputs(version, content):
        paths = [fatpatch.directory / name for name in (f"é #.so.{version}", f"a-v{version}.tar")]
        paths[0].write_bytes(content)
        paths[1].write_bytes(channels.tar({"a.fatbin": content}))
        (tree := fatpatch.directory / f"job{version}").mkdir()
        (tree / "a.fatbin").write_bytes(content)
        return [*paths, tree]

    release.check.run("--write-baseline=baseline", *inputs("1.2", content))
    keys = re.findall(r"\n\n(.*)", release.baseline.read_text())
    assert keys == ["archive a.tar", "directory job1", "file %c3%a9%20%23.so"]
    assert release.findings("--baseline=baseline", *inputs("2.0", content), status=0) == {}
    worse = inputs("3", module(release.build, "sm80"))
    report = release.check.json("--baseline=baseline", *worse, status=1)
    assert [each["has_finding"] for each in report["inputs"]] == [True] * 3


def test_a_baseline_as_editors_save_it(release):
    release.wheel(USUAL)
    text = release.record()
    release.wheel("sm80")
    expected = release.against_baseline()
    edited = "# Ours\n" + text.upper().replace("    ", "\t").replace("\n", "  # why\n\n")
    for content in (text.replace("\n", "\r\n").encode("utf-8-sig"), edited.encode()):
        release.baseline.write_bytes(content)
        assert release.against_baseline() == expected
    for content, message in [
        (text.encode("utf-16"), "save it as UTF-8"),
        (text.replace("baseline 1", "baseline 2").encode(), "upgrade fatpatch"),
        (text.replace("    ptx", "<<<<<<< HEAD\n    ptx").encode(), "line 8 is '<<<<<<< head'"),
        (text[: text.index("    ptx")].encode(), "ends before the size of 'wheel demo"),
        (text.replace("demo", "de\0o").encode(), "it has a zero byte"),
        (b"", "is no baseline"),
    ]:
        release.baseline.write_bytes(content)
        said = release.check.run("--baseline=baseline", "dist", status=2).stderr
        assert "baseline: " in said and message in said


def test_no_other_file_is_replaced_and_no_gap_is_recorded(release):
    wheel = release.wheel(USUAL)
    before = wheel.read_bytes()
    for option in ("--write-baseline", "--html"):
        release.check.run("sm_80", "dist", option, wheel, status=2)
    assert wheel.read_bytes() == before
    text = release.record()
    release.wheel("sm80")
    both = ("--baseline=baseline", "--write-baseline=baseline", "dist")
    assert "was not written" in release.check.run(*both, status=1).stderr
    assert "was not written" in release.check.run(*both[1:], "absent", status=2).stderr
    release.check.run(*both[1:], "--dry-run")
    assert release.baseline.read_text() == text


@pytest.mark.full
def test_a_failed_call_is_an_error_or_changes_nothing(release, fatpatch):
    release.wheel(USUAL)
    release.wheel(USUAL, name="other-1-py3-none-any.whl", alone=False)
    release.record()
    release.wheel("sm80")
    page = fatpatch.directory / "page.html"
    arguments = ("--exactly=8.0;9.0", "dist", "--baseline=baseline", f"--html={page}", "-j1")
    release.check.use_faulty()
    release.check.variables["ONCE_PER_STACK"] = "1"
    whole = release.check.run(*arguments, status=1)
    expected = page.read_text()
    for number in range(int(re.search(r"calls: (\d+)", whole.stderr)[1])):
        page.unlink(missing_ok=True)
        release.check.variables["FAULT_AT"] = str(number + 1)
        result = release.check.attempt(*arguments)
        same = result.stdout == whole.stdout and page.exists() and page.read_text() == expected
        assert result.returncode == 2 or (same and result.returncode == 1), (
            number,
            result.stdout,
            result.stderr,
        )
