"""The workflow for GitHub, and what scripts/release refuses before it builds."""

import shutil
import subprocess

import pytest

from devkit import publishing
from support import manual
from support.tools import ROOT, run


@pytest.mark.full
def test_actionlint_accepts_the_workflow():
    run(publishing.actionlint(), ROOT / ".github/workflows/ci.yml")


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        ((), f"the tag v9.9.9, but CMakeLists.txt says {manual.VERSION}"),
        (("macos",), "'macos' is none of: source x86_64"),
        (("-o",), "-o needs a directory"),
    ],
)
def test_a_mistaken_release_is_refused(tmp_path, arguments, saying):
    (tmp_path / "scripts/lib").mkdir(parents=True)
    for name in ("CMakeLists.txt", "scripts/release", "scripts/lib/setup.sh"):
        shutil.copy(ROOT / name, tmp_path / name)
    for words in ("init", "add .", "commit -m test", "tag v9.9.9"):
        run("git", "-c", "user.name=test", "-c", "user.email=", *words.split(), cwd=tmp_path)
    command = [tmp_path / "scripts/release", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and saying in result.stderr
    assert not (tmp_path / "dist").exists()
