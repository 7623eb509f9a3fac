"""A mistyped word gets the nearest known one, and a word that resembles none gets nothing."""

import re
import subprocess

import pytest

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
    ("check NVIDIA-A100-SXM4-80GB x", "a100"),
    ("check sn_120 x", "sm120"),
    ("check natvie x", "native"),
    ("check radeon x", None),
]


@pytest.mark.parametrize(("line", "meant"), CASES)
def test_the_nearest_word_is_named(fatpatch, line, meant):
    result = subprocess.run([fatpatch.path, *line.split()], capture_output=True, text=True)
    assert result.returncode == 2
    assert re.findall(r"did you mean '(.*?)'\?", result.stderr) == ([meant] if meant else [])
