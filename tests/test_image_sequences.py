"""Sequences of what users do to images. support/image_sequences.py has the model.

A failure prints its steps in the form that the table below takes.
"""

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from support.exploring import run_sequences
from support.image_sequences import GPUS, KINDS, World
from support.marks import quick_only

gpus = st.sampled_from(GPUS)
ways = st.sampled_from(["", "--sidecar", "--sidecar-only"])


class Sequences(RuleBasedStateMachine):
    def __init__(self, world):
        super().__init__()
        self.world = world

    def teardown(self):
        self.world.close()

    @rule(gpu=gpus, way=ways)
    def patch(self, gpu, way):
        self.world.take("patch", gpu, way)

    @rule(gpu=gpus, way=ways)
    def patch_copy(self, gpu, way):
        self.world.take("patch_copy", gpu, way)

    @rule(gpu=gpus)
    def follow(self, gpu):
        self.world.take("follow", gpu)

    @rule()
    def restore(self):
        self.world.take("restore")

    @rule(verb=st.sampled_from(["configure", "prune"]))
    def change(self, verb):
        self.world.take(verb)

    @rule(kind=st.sampled_from(KINDS))
    def convert(self, kind):
        self.world.take("convert", kind)

    @rule(what=st.sampled_from(["note", "program"]))
    def build_on(self, what):
        self.world.take("build_on", what)


def explore(fatpatch, build, kind, sequences, steps):
    def machine():
        return Sequences(World(fatpatch, build, kind))

    run_sequences(fatpatch.directory, machine, KINDS.index(kind), sequences, steps)


@pytest.mark.full
@pytest.mark.parametrize("kind", KINDS)
def test_random_sequences(fatpatch, build, kind):
    explore(fatpatch, build, kind, sequences=8, steps=12)


LIFE = [
    ("patch", "sm_90", "--sidecar-only"),
    ("build_on", "note"),
    ("patch", "sm_120"),
    ("restore",),
    ("follow", "sm_120"),
    ("prune",),
]
PINNED = {f"the life of a {kind}": [kind, *LIFE] for kind in KINDS}
PINNED["a copy of an image with a store is made twice"] = [
    "squashfs",
    ("patch", "sm_120", "--sidecar-only"),
    ("patch_copy", "sm_90", "--sidecar-only"),
]


@pytest.mark.parametrize("name", quick_only(PINNED, "the life of a docker"))
def test_a_sequence(fatpatch, build, name):
    kind, *steps = PINNED[name]
    world = World(fatpatch, build, kind)
    for step in steps:
        world.take(*step)
