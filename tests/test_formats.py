"""What every command must do on every kind of input. Each is a row in support/formats.py."""

import itertools
import shutil
from pathlib import Path

import pytest

from devkit import fatbins
from support import record
from support.builds import assert_gained
from support.formats import FORMATS
from support.tools import sha256, snapshot

pytestmark = pytest.mark.parametrize("fatpatch", ["build/sanitized"], indirect=True)


class Subject:
    """An input of one format that holds the fixture library."""

    def __init__(self, fatpatch, build, form):
        self.fatpatch, self.build, self.form = fatpatch, build, form
        self.path = fatpatch.directory / "in" / form.name
        self.path.parent.mkdir()
        form.pack(build.library(), self.path)
        self.original = snapshot(self.path.parent)
        self.numbers = itertools.count()

    def library(self, path):
        return self.form.unpack(path, self.fatpatch.directory / f"unpacked{next(self.numbers)}")

    def change(self, verb, *arguments):
        """Gives the result."""
        report = self.fatpatch[verb].json(*arguments)
        assert (report.input["action"], report.file["action"]) == ("written", "written")
        output = self.fatpatch.directory / report.input["output"]
        assert output.is_dir() or report.input["output_sha256"] == sha256(output)
        return output

    def assert_serves(self, path, *arches):
        before = self.build.observe(self.build.library())
        assert_gained(before, self.build.observe(self.library(path)), *arches)

    def assert_untouched(self):
        assert snapshot(self.path.parent) == self.original


@pytest.fixture(params=FORMATS)
def subject(request, fatpatch, build):
    return Subject(fatpatch, build, FORMATS[request.param])


def test_the_reading_commands_see_the_library_and_change_nothing(fatpatch, subject):
    path = subject.path
    reports = [
        fatpatch["check"].json("sm_120", path, status=1),
        fatpatch["check"].json("sm_70", path),
        fatpatch["list"].json(path),
        fatpatch["verify"].json(path),
        fatpatch["extract"].json(path, "-o", "parts", "--kind=ptx"),
        fatpatch["doctor"].json("--arch=sm_120", path, status=1),
        fatpatch.json("sm_120", path, "--dry-run"),
        fatpatch["prune"].json("--keep=sm_70", path, "--dry-run"),
        fatpatch["restore"].json(path),
    ]
    for report in reports:
        assert (report.input["kind"], report.input["incomplete"]) == (subject.form.kind, False)
        assert report.file["path"] == (subject.form.member or str(path))
        assert len(report.file["modules"]) == 4
    assert reports[0].totals["needs_jit"] == reports[1].totals["served"] == 4
    assert len(list((fatpatch.directory / "parts").rglob("*.ptx"))) == 4
    subject.assert_untouched()


def test_a_patch_serves_and_a_second_changes_nothing(fatpatch, subject):
    output = subject.change("add-arch", "sm_120", subject.path)
    subject.assert_serves(output, 120)
    patched = snapshot(subject.path.parent)
    assert fatpatch.json("sm_120", output).input["action"] == "unchanged"
    assert fatpatch["verify"].json(output, "--fail-on=never").input["incomplete"] is False
    assert snapshot(subject.path.parent) == patched
    if subject.form.is_package:
        assert subject.original.items() <= patched.items()
    else:
        restored = subject.library(subject.change("restore", output))
        assert restored.read_bytes() == subject.build.library().read_bytes()


def test_output_elsewhere_leaves_the_input_and_is_reproducible(subject):
    first = subject.change("add-arch", "sm_120", subject.path, "-o", "a/", "-j1")
    subject.change("add-arch", "sm_120", subject.path, "-o", "b/", "-j3", "--no-cache")
    assert snapshot(subject.fatpatch.directory / "a") == snapshot(subject.fatpatch.directory / "b")
    subject.assert_untouched()
    if first.is_dir():
        first = first / subject.form.member
        assert record.read(first).original == subject.build.library().read_bytes()
    else:
        subject.assert_serves(first, 120)


def test_pruning(subject):
    output = subject.change("prune", "--keep=sm_70", "--drop-ptx", "--yes", subject.path)
    seen = subject.build.observe(subject.library(output))
    modules = [bytes.fromhex(text) for kind, text in seen if kind in ("wrapped", "bare")]
    assert [[entry.arch for entry in fatbins.entries(module)] for module in modules] == [[70]] * 4


def test_an_excluded_library_is_left_and_sets_no_status(fatpatch, subject):
    report = fatpatch.json(
        "sm_120", subject.path, "--exclude", Path(subject.form.member or subject.form.name).name
    )
    assert report.file["action"] == "excluded"
    if subject.form.kind == "environment":
        (subject.path / "fatpatch.toml").unlink()
    subject.assert_untouched()


def elsewhere(subject):
    """Arguments for a run that leaves the input as it is."""
    return (subject.path,) if subject.form.is_package else (subject.path, "-o", "out/")


def test_architectures_add_up_in_an_output(subject):
    subject.change("add-arch", "sm_90", *elsewhere(subject))
    output = subject.change("add-arch", "sm_120", *elsewhere(subject))
    at_once = subject.change("add-arch", "sm_90,sm_120", subject.path, "-o", "once/")
    if output.is_dir():
        assert snapshot(output) == snapshot(at_once)
    else:
        assert sha256(output) == sha256(at_once)
        subject.assert_serves(output, 90, 120)


def test_only_an_output_that_lacks_nothing_is_skipped(fatpatch, subject):
    arguments = (*elsewhere(subject), "--skip-existing")
    subject.change("add-arch", "sm_90", *arguments)
    assert fatpatch.json("sm_90", *arguments).file["action"] == "skipped"
    subject.change("add-arch", "sm_90,sm_120", *arguments)
    report = fatpatch.json("sm_120", *arguments)
    assert (report.file["action"], report.totals["served"]) == ("skipped", 4)


def test_no_output_replaces_what_would_be_lost(fatpatch, subject):
    output = subject.change("add-arch", "sm_120", *elsewhere(subject))
    output = output / subject.form.member if output.is_dir() else output
    patched = output.read_bytes()
    refusal = fatpatch["prune"].run("--keep=sm_70", *elsewhere(subject), status=2).stderr
    assert "an earlier run added" in refusal and output.read_bytes() == patched

    output.write_bytes(b"my notes")
    refusal = fatpatch.run("sm_120", *elsewhere(subject), "--skip-existing", status=2).stderr
    assert output.name in refusal and output.read_bytes() == b"my notes"


def test_the_output_of_another_build_is_neither_skipped_nor_replaced(fatpatch, build, subject):
    subject.change("add-arch", "sm_120", subject.path, "-o", "out/")
    before = snapshot(fatpatch.directory / "out")
    shutil.rmtree(subject.path.parent)
    subject.path.parent.mkdir()
    subject.form.pack(build.library("-s"), subject.path)
    is_layer = subject.form.kind == "environment"
    fatpatch.run("sm_120", subject.path, "-o", "out/", "--skip-existing", status=2 - 2 * is_layer)
    # A layer follows its source.
    assert (snapshot(fatpatch.directory / "out") == before) != is_layer


def test_what_is_written_from_a_closed_directory_is_closed(subject, fatpatch):
    subject.path.parent.chmod(0o700)
    fatpatch.run("sm_120", subject.path, "-o", "out/", umask=0o022)
    fatpatch["extract"].run(subject.path, "-o", "out", umask=0o022)
    files = [path for path in (fatpatch.directory / "out").rglob("*") if path.is_file()]
    assert len(files) > 1 and not [path for path in files if path.stat().st_mode & 0o077]
