"""Sequences of what users do, judged by a real process. support/sequences has the model.

FATPATCH_SEQUENCE_SECONDS=3600 runs for that long with fresh seeds. A failure prints its steps in
the form that the tables below take.
"""

import os
import secrets
import time
from collections import Counter

import pytest
from hypothesis import HealthCheck, Phase, configuration, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from support.sequences import gaps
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
        if gaps.gap(self.world, *step):
            self.counts["avoided"] += 1
            return
        self.counts["steps"] += 1
        take(self.world, *step)
        if self.world.faults:
            raise Broken(self.world)

    def take_in(self, index, verb, *arguments):
        self.take(verb, pick(self.world.environments, index), *arguments)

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
        else:
            self.take_in(env, "delete")

    @rule(env=indexes)
    def share_site(self, env):
        if name := self.free_name():
            self.take_in(env, "share_site", name)

    @rule(env=indexes, verb=st.sampled_from(["comment", "write_notes"]))
    def write(self, env, verb):
        self.take_in(env, verb)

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


@pytest.fixture
def explore(fatpatch, build, capsys):
    """Runs random sequences, and prints how many there were."""
    configuration.set_hypothesis_home_dir(fatpatch.directory / "hypothesis")
    counts = Counter()

    def run(number, sequences, steps, shrink):
        chosen = settings(
            max_examples=sequences,
            stateful_step_count=steps,
            phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
            database=None,
            deadline=None,
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        )
        machine = seed(number)(lambda: Sequences(World(fatpatch, build), counts))
        run_state_machine_as_test(machine, settings=chosen)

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
        while time.monotonic() < end:
            number = secrets.randbits(32)
            print(f"seed {number}")
            explore(number, sequences=10, steps=30, shrink=True)


def play(fatpatch, build, sequence):
    """Gives the world after all the steps, and the gaps that they entered."""
    world = World(fatpatch, build)
    entered = set()
    for step in sequence:
        entered.add(gaps.gap(world, *step))
        take(world, *step)
    return world, entered - {None}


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


@pytest.mark.parametrize("name", PINNED)
def test_a_sequence(fatpatch, build, name):
    world, entered = play(fatpatch, build, PINNED[name])
    assert not entered, "the random sequences could not find this"
    if world.faults:
        raise Broken(world)


STORED = [ALPHA, ("patch", "a", "sm_120", NAMED)]
TWICE = [*STORED, ("install", "b", "alpha==1.0"), ("patch", "b", "sm_120", NAMED)]
BOTH = [*STORED, ("install", "b", "beta==1.0"), ("patch", "b", "sm_120", NAMED)]


def gains_of_a_gpu():
    """The order of the store's directory decides which entry wins, so this makes ten tries."""
    for version in ("1.0", "2.0"):
        yield from (("install", name, f"alpha=={version}", f"beta=={version}") for name in "ab")
        for first, second in (GPUS, GPUS[::-1]):
            yield from (("patch", "a", first, NAMED), ("patch", "b", second, NAMED))
            yield from (("restore", "b"), ("restore", "a"))
    yield ("install", "a", "alpha==1.0", "beta==1.0")
    yield from (("patch", "a", "sm_90", NAMED), ("move", "a"), ("patch", "a", "sm_120", NAMED))


# Each has its gap, the invariant that catches it, and its steps.
IN_GAPS = {
    "one of two is restored": (gaps.EQUAL_LIBRARIES, 3, [*TWICE, ("restore", "a")]),
    "one of two is upgraded": (
        gaps.EQUAL_LIBRARIES,
        3,
        [*TWICE, ("install", "a", "alpha==2.0"), ("patch", "a", "sm_120", NAMED)],
    ),
    "an equal or moved library gains a GPU": (gaps.EQUAL_LIBRARIES, 2, list(gains_of_a_gpu())),
    "a patch follows a named store": (gaps.UNKNOWN_STORE, 2, [*STORED, ("patch", "a", "sm_90")]),
    "a named store follows the environment's own": (
        gaps.UNKNOWN_STORE,
        2,
        [ALPHA, ("patch", "a", "sm_90", "--sidecar-only"), ("patch", "a", "sm_120", NAMED)],
    ),
    "one of two with one site-packages is restored": (
        gaps.SHARED_SITE,
        3,
        [
            ALPHA,
            ("patch", "a", "sm_120", "--sidecar-only"),
            ("share_site", "a", "b"),
            ("restore", "a"),
        ],
    ),
    "status of a store": (gaps.STORE_AS_INPUT, 4, [*STORED, ("ask_store", "a", "status")]),
    "a truncated store": (gaps.STORE_AS_INPUT, 4, [*STORED, ("verify_truncated_store", "a")]),
    "an environment is deleted": (gaps.STORE_AS_INPUT, 4, [*BOTH, ("delete_and_sync_store", "a")]),
}


@pytest.mark.xfail(strict=True, raises=Broken, reason="an entry of a store knows only one path")
@pytest.mark.parametrize("name", IN_GAPS)
def test_a_sequence_in_a_gap(fatpatch, build, name):
    gap, invariant, sequence = IN_GAPS[name]
    world, entered = play(fatpatch, build, sequence)
    assert entered == {gap}
    if world.faults:
        broken = Broken(world)
        assert invariant in broken.invariants, broken
        raise broken
