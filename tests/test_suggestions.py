"""The slips of a new user, and what each is told."""

import re
import subprocess

import pytest

from support.tools import run

CASES = [
    ("addarch", "add-arch"),
    ("add", "add-arch"),
    ("chekc", "check"),
    ("docter", "doctor"),
    ("version", "--version"),
    ("libtorch.so", None),
    ("cache clena", "cache clean"),
    ("cache purge", None),
    ("add-arch --dryrun", "--dry-run"),
    ("add-arch -dry-run", "--dry-run"),
    ("add-arch --ouptut=x", "--output"),
    ("add-arch --retarget", "--allow-retarget"),
    ("add-arch --json=yes", "--json"),
    ("prune --kep", "--keep"),
    ("list --kep", None),
    ("add-arch --" + "x" * 100, None),
    ("check rxt5090 x", "rtx5090"),
    ("check 5090 x", "rtx5090"),
    ("check sm_90,GeForce-GTX-5090 x", "rtx5090"),
    ("check NVIDIA-A100-SMX4-80GB x", "a100"),
    ("check gpu:rxt5090:4 x", "rtx5090"),
    ("check rtx6000aad x", "rtx6000ada"),
    ("check sn_120 x", "sm120"),
    ("check natvie x", "native"),
    ("check RTX 5090 x", None),
    ("check radeon x", None),
]


@pytest.mark.parametrize(("line", "meant"), CASES)
def test_the_nearest_word_is_named(fatpatch, line, meant):
    result = subprocess.run([fatpatch.path, *line.split()], capture_output=True, text=True)
    assert result.returncode == 2
    assert re.findall(r"did you mean '(.*?)'\?", result.stderr) == ([meant] if meant else [])


def test_a_space_between_gpus_writes_nothing(fatpatch, build):
    path = fatpatch.copy(build.fatbin())
    assert "as in sm_90,rtx5090" in fatpatch.run("sm_90", "rtx5090", path, status=2).stderr
    assert path.read_bytes() == build.fatbin().read_bytes()
    path.rename(path.with_name("rtx5090"))
    assert fatpatch.json("sm_90", "rtx5090", "--dry-run")["targets"] == ["sm_90"]


def test_an_unset_variable(fatpatch):
    assert "a path is empty" in fatpatch.run("sm_120", "", status=2).stderr


def test_a_mistake_shows_the_usage_and_help_takes_a_command(fatpatch):
    text = run(fatpatch.path, "help", "add-arch")
    assert text == run(fatpatch.path, "add-arch", "--help")
    assert text.splitlines()[0] in fatpatch.run("--gpus", "sm_120", "x", status=2).stderr
