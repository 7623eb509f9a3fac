"""Sequences of what users do, judged by a real process. support/sequences has the model.

FATPATCH_SEQUENCE_SECONDS=3600 runs for that long with fresh seeds. A failure prints its steps in
the form that the tables below take.
"""

import os
import secrets
import time
from collections import Counter

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from support.exploring import run_sequences
from support.sequences.invariants import Broken, take
from support.sequences.packages import GPUS, KERNELS
from support.sequences.state import World

SECONDS = "FATPATCH_SEQUENCE_SECONDS"
NAMED = "--sidecar-only --sidecar-dir"
NAMES = ("a", "b", "c")

# An index is taken modulo what there is, so that a step always has something to work on.
indexes = st.sampled_from(range(6))
gpus = st.sampled_from(GPUS)
ways = st.sampled_from(
    [
        "",
        "--sidecar",
        "--sidecar-only",
        "--include-nvidia",
        "--sidecar-only --include-nvidia",
        NAMED,
        f"{NAMED} --include-nvidia",
    ]
)
contents = st.sampled_from(
    [
        ("alpha==1.0",),
        ("beta==1.0",),
        ("alpha==1.0", "beta==1.0"),
        ("alpha==1.0", "nvjpeg==1.0"),
        ("alpha==2.0", "beta==2.0", "nvjpeg==2.0"),
    ]
)


def pick(names, index):
    return list(names)[index % len(names)]


class Sequences(RuleBasedStateMachine):
    def __init__(self, world, counts):
        super().__init__()
        self.world = world
        self.counts = counts
        counts["sequences"] += 1

    def teardown(self):
        self.world.close()

    def take(self, *step):
        self.counts["steps"] += 1
        take(self.world, *step)
        if self.world.faults:
            raise Broken(self.world)

    def take_in(self, index, verb, *arguments):
        self.take(verb, pick(self.world.environments, index), *arguments)

    def has_others(self, index):
        """Whether an environment would outlast this one."""
        site = pick(self.world.environments.values(), index).site
        return any(not each.site.samefile(site) for each in self.world.environments.values())

    def free_name(self):
        return next((name for name in NAMES if name not in self.world.environments), None)

    @initialize(requirements=contents, gpu=gpus, way=ways)
    def start(self, requirements, gpu, way):
        self.take("install", "a", *requirements)
        self.take("patch", "a", gpu, way)

    @rule(requirements=contents, gpu=gpus, way=ways)
    def create(self, requirements, gpu, way):
        if name := self.free_name():
            self.take("install", name, *requirements)
            self.take("patch", name, gpu, way)

    @rule(env=indexes, gpu=gpus, way=ways)
    def patch(self, env, gpu, way):
        self.take_in(env, "patch", gpu, way)

    @rule(env=indexes, gpu=gpus, options=st.sampled_from(["", "--include-nvidia"]))
    def fix(self, env, gpu, options):
        self.take_in(env, "fix", gpu, options)

    @rule(env=indexes, gpu=gpus, which=indexes)
    def patch_used(self, env, gpu, which):
        if installed := pick(self.world.environments.values(), env).packages:
            self.take_in(env, "patch_used", gpu, pick(installed, which))

    @rule(env=indexes, requirement=st.sampled_from(list(KERNELS)))
    def install(self, env, requirement):
        self.take_in(env, "install", requirement)

    @rule(env=indexes, verb=st.sampled_from(["reinstall", "remove", "link_library"]), which=indexes)
    def change_package(self, env, verb, which):
        if installed := pick(self.world.environments.values(), env).packages:
            self.take_in(env, verb, pick(installed, which))

    @rule(env=indexes, verb=st.sampled_from(["move", "link", "link_site"]))
    def rearrange(self, env, verb):
        self.take_in(env, verb)

    @rule(env=indexes, option=st.sampled_from(["-a", "-r", "-al"]))
    def duplicate_or_delete(self, env, option):
        if name := self.free_name():
            self.take_in(env, "duplicate", name, option)
        elif self.has_others(env):
            self.take_in(env, "delete")

    @rule(env=indexes)
    def share_site(self, env):
        if name := self.free_name():
            self.take_in(env, "share_site", name)

    @rule(env=indexes, verb=st.sampled_from(["comment", "write_notes"]))
    def write(self, env, verb):
        self.take_in(env, verb)

    @rule(env=indexes)
    def carry_cache(self, env):
        self.take_in(env, "carry_cache", "1M")

    @rule(env=indexes)
    def sync(self, env):
        self.take_in(env, "sync")

    @rule(env=indexes)
    def restore(self, env):
        self.take_in(env, "restore")

    @rule(env=indexes, gpu=gpus, options=st.sampled_from(["", "--drop-ptx"]))
    def prune(self, env, gpu, options):
        self.take_in(env, "prune", gpu, options)

    @rule(env=indexes, gpu=gpus, anew=st.booleans())
    def layer(self, env, gpu, anew):
        if anew or not pick(self.world.environments.values(), env).layer:
            self.take_in(env, "make_layer", gpu)
        else:
            self.take_in(env, "sync_layer")

    @rule(env=indexes, adviser=st.sampled_from(["check", "doctor", "status"]), gpu=gpus)
    def follow(self, env, adviser, gpu):
        self.take_in(env, "follow", adviser, gpu)

    @rule(env=indexes, verb=st.sampled_from(["status", "list", "verify"]))
    def ask_store(self, env, verb):
        self.take_in(env, "ask_store", verb)

    @rule(env=indexes)
    def damage_or_free_store(self, env):
        verb = "delete_and_sync_store" if self.has_others(env) else "verify_truncated_store"
        self.take_in(env, verb)


@pytest.fixture
def explore(fatpatch, build, capsys):
    """Runs random sequences, and prints how many there were."""
    counts = Counter()

    def machine():
        return Sequences(World(fatpatch, build), counts)

    def run(number, sequences, steps, shrink):
        run_sequences(fatpatch.directory, machine, number, sequences, steps, shrink)

    yield run
    if SECONDS in os.environ:
        with capsys.disabled():
            print("\n" + ", ".join(f"{count} {what}" for what, count in counts.items()))


def test_random_sequences(explore):
    explore(0, sequences=10, steps=12, shrink=False)


@pytest.mark.full
def test_many_random_sequences(explore):
    explore(1, sequences=60, steps=25, shrink=True)


if SECONDS in os.environ:

    def test_fresh_sequences(explore):
        end = time.monotonic() + float(os.environ[SECONDS])
        broken = []
        while time.monotonic() < end:
            number = secrets.randbits(32)
            try:
                explore(number, sequences=10, steps=30, shrink=False)
            except Broken as fault:
                broken.append(f"seed {number}:{fault}")
                print(broken[-1], flush=True)
        assert not broken, f"{len(broken)} sequences broke an invariant"


ALPHA = ("install", "a", "alpha==1.0")
WITH_NVIDIA = ("install", "a", "alpha==1.0", "nvjpeg==1.0")

# The comment on each names the invariants that caught it.
PINNED = {
    # 4 and 5
    "NVIDIA's JIT has a status and a cure": [
        WITH_NVIDIA,
        ("patch", "a", "sm_90,sm_120"),
        ("follow", "a", "doctor", "sm_120"),
        ("follow", "a", "check", "sm_90"),
    ],
    # 5
    "a library is a link out": [
        ALPHA,
        ("link_library", "a", "alpha"),
        ("follow", "a", "doctor", "sm_120"),
        ("follow", "a", "check", "sm_90"),
    ],
    # 4
    "an upgrade leaves nothing to run": [
        ALPHA,
        ("patch", "a", "sm_120"),
        ("install", "a", "alpha==3.0"),
        ("sync", "a"),
    ],
    # 2
    "a patch follows a store": [
        ALPHA,
        ("patch", "a", "sm_90", "--sidecar-only"),
        ("patch", "a", "sm_120"),
    ],
    # 2 and 4
    "sync repeats a store and a patch": [
        ALPHA,
        ("patch", "a", "sm_90", "--sidecar-only"),
        ("patch", "a", "sm_120"),
        ("reinstall", "a", "alpha"),
        ("sync", "a"),
    ],
    # 2
    "one run lacks --include-nvidia": [
        WITH_NVIDIA,
        ("patch", "a", "sm_120", "--sidecar --include-nvidia"),
        ("patch", "a", "sm_120", "--sidecar"),
        ("install", "a", "nvjpeg==2.0"),
        ("sync", "a"),
    ],
    # 3
    "the record has comments": [
        ALPHA,
        ("patch", "a", "sm_120"),
        ("comment", "a"),
        ("patch", "a", "sm_90"),
    ],
    # 1, 2 and 4
    "site-packages is a link": [ALPHA, ("link_site", "a"), ("patch", "a", "sm_120", "--sidecar")],
    # 4
    "a layer's package keeps its library": [
        ALPHA,
        ("make_layer", "a", "sm_120"),
        ("install", "a", "alpha==1.1"),
        ("sync_layer", "a"),
    ],
    # 3
    "--include-nvidia comes alone": [WITH_NVIDIA, ("patch", "a", "sm_120", "--include-nvidia")],
    # 2
    "prune meets a file that a store serves": [
        ALPHA,
        ("patch", "a", "sm_90", "--sidecar-only"),
        ("prune", "a", "sm_90"),
    ],
    # 4
    "a layer's source gains another GPU": [
        ALPHA,
        ("make_layer", "a", "sm_120"),
        ("patch", "a", "sm_90"),
        ("sync_layer", "a"),
    ],
}


STORED = [ALPHA, ("patch", "a", "sm_120", NAMED)]
TWICE = [*STORED, ("install", "b", "alpha==1.0"), ("patch", "b", "sm_120", NAMED)]
BOTH = [*STORED, ("install", "b", "beta==1.0"), ("patch", "b", "sm_120", NAMED)]


def gains_of_a_gpu():
    for first, second in (GPUS, GPUS[::-1]):
        yield from (("install", name, "alpha==1.0", "beta==1.0") for name in "ab")
        yield from (("patch", "a", first, NAMED), ("patch", "b", second, NAMED))
        yield from (("restore", "b"), ("restore", "a"))
    yield from (("patch", "a", "sm_90", NAMED), ("move", "a"), ("patch", "a", "sm_120", NAMED))


PINNED |= {
    # 3
    "one of two is restored": [*TWICE, ("restore", "a")],
    "one of two is upgraded": [
        *TWICE,
        ("install", "a", "alpha==2.0"),
        ("patch", "a", "sm_120", NAMED),
    ],
    # 2
    "an equal or moved library gains a GPU": list(gains_of_a_gpu()),
    "a patch follows a named store": [
        *STORED,
        ("patch", "a", "sm_90"),
        ("ask_store", "a", "status"),
    ],
    "a named store follows the environment's own": [
        ALPHA,
        ("patch", "a", "sm_90", "--sidecar-only"),
        ("patch", "a", "sm_120", NAMED),
    ],
    # 1
    "one of two with one site-packages is restored": [
        ALPHA,
        ("patch", "a", "sm_120", "--sidecar-only"),
        ("share_site", "a", "b"),
        ("restore", "a"),
        ("sync", "b"),
    ],
    # 2
    "a record is followed by a whole run and a reinstall": [
        WITH_NVIDIA,
        ("patch_used", "a", "sm_120", "nvjpeg"),
        ("patch", "a", "sm_120"),
        ("reinstall", "a", "alpha"),
        ("sync", "a"),
    ],
    # 4
    "status of a store": [*STORED, ("ask_store", "a", "status")],
    "a truncated store": [*STORED, ("verify_truncated_store", "a")],
    "an environment is deleted": [*BOTH, ("delete_and_sync_store", "a")],
    "an upgrade finds its code in the store": [
        *TWICE,
        ("install", "b", "alpha==2.0"),
        ("ask_store", "b", "status"),
        ("install", "a", "alpha==2.0"),
        ("ask_store", "a", "verify"),
        ("restore", "b"),
    ],
    "a copy has a store of its own, and the named one is empty": [
        *STORED,
        ("patch", "a", "sm_90", "--sidecar-only"),
        ("duplicate", "a", "b", "-a"),
        ("delete_and_sync_store", "a"),
        ("follow", "b", "doctor", "sm_120"),
    ],
    "a record is made with a store": [
        ALPHA,
        ("patch", "a", "sm_90", "--sidecar-only"),
        ("patch_used", "a", "sm_120", "alpha"),
    ],
    "a library becomes a link, and is put back": [
        ALPHA,
        ("patch", "a", "sm_120", "--sidecar"),
        ("link_library", "a", "alpha"),
        ("sync", "a"),
        ("reinstall", "a", "alpha"),
    ],
    "site-packages becomes a link between two GPUs": [
        WITH_NVIDIA,
        ("patch", "a", "sm_90", "--sidecar-only --include-nvidia"),
        ("link_site", "a"),
        ("patch", "a", "sm_120", "--sidecar"),
    ],
    "a store has lost its hook, and serves nothing": [
        ALPHA,
        ("patch", "a", "sm_90,sm_120", "--sidecar"),
        ("share_site", "a", "b"),
        ("restore", "b"),
    ],
    "a layer's site-packages becomes a link": [
        ALPHA,
        ("make_layer", "a", "sm_90"),
        ("link_site", "a"),
        ("make_layer", "a", "sm_90"),
    ],
}


@pytest.mark.parametrize("name", PINNED)
def test_a_sequence(fatpatch, build, name):
    world = World(fatpatch, build)
    for step in PINNED[name]:
        take(world, *step)
    if world.faults:
        raise Broken(world)
