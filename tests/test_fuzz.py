"""Runs each fuzz target on its seeds, on seeded damage to them, and on past findings."""

import os
import random
import shutil
from pathlib import Path

import pytest

from support import seeds
from support.tools import ROOT, run

MUTANTS = 150
# What scripts/fuzz has found, each named for its target.
FINDINGS = ROOT / "tests/fuzz/findings"
EDGES = [b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\0\0\0\x80", b"\x01", b"\xff", b'"', b"\n"]


@pytest.fixture(scope="session")
def all_seeds(build, build_windows):
    return seeds.make(build, build_windows)


def mutate(generator, seed):
    data = bytearray(seed)
    for _ in range(generator.randint(1, 4)):
        # Headers and tables lie at the two ends.
        distance = int(len(data) ** generator.random()) - 1
        place = generator.choice((distance, len(data) - 1 - distance))
        value = generator.choice((*EDGES, generator.randbytes(1)))
        data[place : place + len(value)] = value
    return data[: generator.randrange(len(data))] if generator.random() < 0.1 else data


@pytest.mark.xdist_group("fuzz")
@pytest.mark.parametrize("target", seeds.TARGETS)
def test_damage_breaks_no_promise(all_seeds, tmp_path, target):
    generator = random.Random(target)
    sound = all_seeds[target]
    findings = [path.read_bytes() for path in sorted(FINDINGS.glob(f"{target}-*"))]
    inputs = (
        sound
        + findings
        + [b""]
        + [mutate(generator, generator.choice(sound)) for _ in range(MUTANTS)]
    )
    paths = [tmp_path / str(number) for number in range(len(inputs))]
    for path, content in zip(paths, inputs, strict=True):
        path.write_bytes(content)
    variables = {"FUZZ_TARGET": target, "TMPDIR": str(tmp_path)}
    assert (
        run(ROOT / "build/sanitized/bin/fatpatch-fuzz", *paths, env=variables)
        == f"{len(paths)} replayed\n"
    )
    # scripts/fuzz starts from these.
    if corpus := os.environ.get("FUZZ_CORPUS"):
        (Path(corpus) / target).mkdir(parents=True, exist_ok=True)
        for path in paths[: len(sound)]:
            shutil.copy(path, Path(corpus) / target / f"seed-{path.name}")
