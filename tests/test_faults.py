"""Makes each call to the system fail in turn, and kills fatpatch before each."""

import re
import shutil

import pytest

from support import condas, links, old_stores, sidecars, wheels, windows
from support.tools import snapshot

# The quick tests try this many of a run's calls, evenly spread.
SAMPLES = 12


def library(fatpatch, build):
    fatpatch.copy(build.library(), "tree/lib.so")
    return "add-arch", "sm_120", "tree/lib.so"


def device_link(fatpatch, build):
    fatpatch.copy(links.native(fatpatch, build), "tree/lib.so")
    return "add-arch", "sm_120", "tree/lib.so"


def twins(fatpatch, build):
    """Inputs of one content share their plan and their jobs, which a failed one must not spoil."""
    for name in ("first", "second"):
        fatpatch.copy(build.library(), f"tree/{name}.so")
    return "add-arch", "sm_120", "tree/first.so", "tree/second.so"


def wheel(fatpatch, build):
    wheels.write(fatpatch.directory / "tree" / wheels.NAME, wheels.members_for(build.library()))
    return "add-arch", "sm_120", f"tree/{wheels.NAME}"


def conda_package(fatpatch, build):
    fatpatch.copy(condas.package(build, ".conda"), "tree/demo.conda")
    return "add-arch", "sm_120", "tree/demo.conda"


def environment(fatpatch, build):
    clients = condas.Clients(fatpatch.directory)
    clients.prefix = fatpatch.directory / "tree"
    clients.create("micromamba", condas.package(build, ".conda"))
    return "add-arch", "sm_120", "tree"


def file_in_environment(fatpatch, build):
    return *environment(fatpatch, build)[:2], f"tree/{condas.LIBRARY}", f"tree/{condas.TWIN}"


def restored_environment(fatpatch, build):
    fatpatch.run(*environment(fatpatch, build)[1:])
    return "restore", "tree"


def pruned_library(fatpatch, build):
    fatpatch.run(*library(fatpatch, build)[1:])
    return "prune", "--keep=sm_120", "--yes", "tree/lib.so"


def stored(fatpatch, build, name="first", arch="sm_120"):
    # A manifest has the time.
    fatpatch.variables["SOURCE_DATE_EPOCH"] = "1700000000"
    fatpatch.copy(build.library(sidecars.DIRECT), f"tree/{name}/lib.so")
    return "add-arch", arch, f"tree/{name}", "--sidecar-only", "--sidecar-dir=tree/store"


def second_root(fatpatch, build):
    fatpatch.run(*stored(fatpatch, build)[1:])
    return stored(fatpatch, build, "second", "sm_90")


def stored_twins(fatpatch, build):
    stored(fatpatch, build)
    return *stored(fatpatch, build, "second"), "tree/first"


def private_root(fatpatch, build):
    second_root(fatpatch, build)
    (fatpatch.directory / "tree/first").chmod(0o700)
    return stored(fatpatch, build, "first", "sm_90")


def other_library(build):
    """It shares no module with the usual one."""
    fatbin = build.pack()
    if not isinstance(build, windows.NativeBuilder):
        return sidecars.wrapping(build, fatbin)
    blob = (f'-DBLOB="{fatbin}"', f"-DBLOB_SIZE={fatbin.stat().st_size}")
    return build.library(sidecars.DIRECT, "-UBLOB", "-UBLOB_SIZE", *blob)


def synced_store(fatpatch, build):
    fatpatch.run(*stored(fatpatch, build)[1:])
    fatpatch.copy(other_library(build), "tree/first/lib.so")
    return "sync", "tree/store"


def migrated_store(fatpatch, build):
    fatpatch.run(*stored(fatpatch, build)[1:])
    library = fatpatch.directory / "tree/first/lib.so"
    old_stores.make_old(fatpatch.directory / "tree/store", library, library)
    return "sync", "tree/store"


def restored_store(fatpatch, build):
    fatpatch.copy(build.library(sidecars.DIRECT), "tree/lib.so")
    fatpatch.run("sm_120", "tree", "--sidecar-only")
    return "restore", "tree"


STORES = [stored, second_root, private_root, synced_store, migrated_store, restored_store]


class Scene:
    """A command on the files under tree/, which can be put back as they were."""

    def __init__(self, fatpatch, build, prepare):
        # A stand-in is quicker to hash than the program.
        fatpatch.use_counting_ptxas()
        verb, *arguments = prepare(fatpatch, build)
        self.program = fatpatch[verb]
        self.program.use_faulty()
        self.arguments = (*arguments, "-j1")
        self.tree = fatpatch.directory / "tree"
        self.saved = shutil.copytree(self.tree, fatpatch.directory / "saved", symlinks=True)
        # Compiling is the same for every kind of input, so the others keep their cache.
        self.is_cold = prepare in (library, device_link)
        self.before = snapshot(self.tree)
        result = self.run()
        assert result.returncode == 0, result.stdout + result.stderr
        self.after = snapshot(self.tree)
        assert self.after != self.before

    def reset(self):
        shutil.rmtree(self.tree)
        shutil.copytree(self.saved, self.tree, symlinks=True)
        if self.is_cold:
            shutil.rmtree(self.program.cache, ignore_errors=True)

    def run(self, **variables):
        self.program.variables = (
            self.program.variables | {"FAULT_AT": "0", "KILL_AT": "0"} | variables
        )
        return self.program.attempt(*self.arguments)

    def calls(self, every, **variables):
        # Loops make most of the calls. ONCE_PER_STACK=0 in the environment counts those too.
        self.program.variables = {"ONCE_PER_STACK": "1"} | self.program.variables
        self.reset()
        count = int(re.search(r"calls: (\d+)", self.run(**variables).stderr)[1])
        numbers = range(1, count + 1) if every else range(count, 0, -(count // SAMPLES))
        for number in numbers:
            self.reset()
            yield str(number)

    def assert_each_file_is_old_or_new(self, context):
        now = {
            name: digest for name, digest in snapshot(self.tree).items() if ".fatpatch-" not in name
        }
        # A private manifest has no needs while it is being replaced.
        lasting = {name for name in self.before.keys() & self.after.keys() if "/needs/" not in name}
        assert now.keys() >= lasting, context
        # A package's record may be true of some old files and some new ones.
        now = {name: digest for name, digest in now.items() if "conda-meta" not in name}
        # A migration writes a root's manifest and record before the sync gives them the hashes.
        now = {name: now[name] for name in now if not re.search("/(needs|roots|sboms)/", name)}
        assert now.items() <= self.before.items() | self.after.items(), context

    def assert_next_run_finishes(self, context):
        result = self.run()
        assert result.returncode == 0, f"{context}\n{result.stderr}"
        self.assert_finished(context)

    def assert_finished(self, context):
        assert snapshot(self.tree) == self.after, context

    def assert_nothing_left(self, context):
        assert not list(self.program.directory.rglob(".fatpatch-*")), context


SCENES = [
    library,
    device_link,
    twins,
    stored_twins,
    wheel,
    conda_package,
    environment,
    file_in_environment,
    restored_environment,
    pruned_library,
    *STORES,
]
EVERY = [pytest.param(False, id="some"), pytest.param(True, id="every", marks=pytest.mark.full)]


@pytest.mark.parametrize("fatpatch", ["build/sanitized", windows.BUILD], indirect=True)
@pytest.mark.parametrize("every", EVERY)
@pytest.mark.parametrize("prepare", SCENES)
@pytest.mark.windows(quick="wheel-some")
def test_a_failed_call_gives_an_error_or_the_right_result(
    fatpatch, native, prepare, every, record_property
):
    scene = Scene(fatpatch, native, prepare)
    statuses = []
    for number in scene.calls(every):
        result = scene.run(FAULT_AT=number)
        context = f"call {number}: status {result.returncode}\n{result.stdout}{result.stderr}"
        statuses.append(result.returncode)
        assert result.returncode in (0, 2), context
        if result.returncode == 0:
            scene.assert_finished(context)
        else:
            assert "fatpatch: error: " in result.stderr and "damaged" not in result.stderr, context
            scene.assert_each_file_is_old_or_new(context)
        scene.assert_nothing_left(context)
        if result.returncode == 2 and snapshot(scene.tree) != scene.before:
            scene.assert_next_run_finishes(context)
    assert 2 in statuses
    record_property("faults", len(statuses))


@pytest.mark.parametrize("fatpatch", ["build", windows.BUILD], indirect=True)
@pytest.mark.parametrize("every", EVERY)
@pytest.mark.parametrize("prepare", [library, wheel, environment, restored_environment, *STORES])
@pytest.mark.windows(quick="[wheel-some")
def test_the_next_run_finishes_after_a_kill(fatpatch, native, prepare, every, record_property):
    scene = Scene(fatpatch, native, prepare)
    kills = 0
    for number in scene.calls(every, NO_UNNAMED_FILES="1"):
        # Without unnamed files there is most to leave behind, but with them the calls differ.
        named = str(int(number) % 2)
        status = scene.run(KILL_AT=number, NO_UNNAMED_FILES=named).returncode
        assert status in (0, fatpatch.KILLED)
        kills += status != 0
        scene.assert_each_file_is_old_or_new(number)
        scene.assert_next_run_finishes(number)
        scene.assert_nothing_left(number)
    assert kills >= SAMPLES / 2
    record_property("kills", kills)


@pytest.mark.parametrize("fatpatch", ["build/sanitized"], indirect=True)
@pytest.mark.full
def test_the_calls_for_patched_files_beside_a_store_grow_in_line(fatpatch, build):
    """Each file is looked up in its root's manifest, which lists all the others."""
    fatpatch.use_faulty()

    def calls(count):
        root = fatpatch.directory / f"venv{count}"
        for number in range(count):
            fatpatch.copy(build.library(sidecars.DIRECT), f"{root.name}/{number}.so")
        (root / "pyvenv.cfg").touch()
        fatpatch.run("sm_120", root, "--sidecar")
        (manifest,) = sidecars.manifests(root / sidecars.STORE).values()
        assert len(manifest["file"]) == count
        return int(re.search(r"calls: (\d+)", fatpatch.run("sm_120", root).stderr)[1])

    assert calls(60) < 4 * calls(15)
