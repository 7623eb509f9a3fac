"""`--used` compiles only what a record has, and without one the likeliest libraries come first."""

import json
import signal

import pytest

from devkit import synthetic
from support import links, oci, sidecars, usage, wheels
from support.environments import Environment
from support.tools import snapshot

NUMBERS = (0, 1, 2, 3)


@pytest.fixture
def env(fatpatch, build):
    env = Environment(fatpatch.directory / "env", build)
    env.write(f"{env.site}/demo/libdemo.so", usage.library(build, NUMBERS).read_bytes())
    return env


def record(fatpatch, name, *numbers):
    return f"--used={usage.write(fatpatch.directory / name, *numbers).name}"


def served(fatpatch, path):
    """For each file, the places of the modules that an RTX 5090 runs natively."""
    report = fatpatch["check"].json("sm_120", path, "--fail-on=never")
    return [
        [i for i, each in enumerate(file["modules"]) if each["verdicts"][0]["before"] == "native"]
        for file in report.files
    ]


@pytest.mark.parametrize("way", [(), ("--sidecar-only",)])
def test_runs_add_up(fatpatch, env, way):
    first, second = record(fatpatch, "a", 1), record(fatpatch, "b", 3)
    whole = fatpatch.copy(env.path / env.site / "demo/libdemo.so")
    for verb, arch in (("check", "sm_120"), ("doctor", "--arch=sm_120")):
        fatpatch[verb].run(arch, env.path, first, status=1)
    totals = fatpatch.json("sm_120", env.path, first, *way).totals
    assert (totals["compiled"], totals["unused"], totals["left"]) == (1, 3, 0)
    for verb, arch in (("check", "sm_120"), ("doctor", "--arch=sm_120")):
        fatpatch[verb].run(arch, env.path, first)
        fatpatch[verb].run(arch, env.path, first, second, status=1)
    assert "No JIT remains" not in fatpatch.run("sm_120", env.path, second, *way).stdout
    assert served(fatpatch, env.path) == [[1, 3]]

    fatpatch.run("sm_120", env.path, *way)
    assert served(fatpatch, env.path) == [list(NUMBERS)]
    assert "used" not in (env.path / "fatpatch.toml").read_text()
    if not way:
        fatpatch.run("sm_120", whole)
        assert whole.read_bytes() == (env.path / env.site / "demo/libdemo.so").read_bytes()


def test_sync_keeps_to_the_record_and_follows_it(fatpatch, build, env):
    fatpatch.run("sm_120", env.path, record(fatpatch, "a", 1))
    fatpatch["status"].run(env.path)
    env.write(f"{env.site}/demo/libdemo.so", usage.library(build, (9, 2, 1)).read_bytes())
    fatpatch["status"].run(env.path, status=1)
    fatpatch["sync"].run(env.path)
    assert served(fatpatch, env.path) == [[2]]

    fatpatch["status"].run(env.path)
    usage.write(fatpatch.directory / "a", 9, name="later.txt")
    fatpatch["status"].run(env.path, status=1)
    fatpatch["sync"].run(env.path)
    assert served(fatpatch, env.path) == [[0, 2]]

    (fatpatch.directory / "a").rename(fatpatch.directory / "moved")
    assert "fatpatch.toml" in fatpatch["sync"].run(env.path, status=2).stderr


@pytest.mark.parametrize("order", [1, -1])
def test_nvidias_used_modules_do_not_become_all_of_them(fatpatch, build, env, order):
    env.write("lib/libcudnn.so.8", usage.library(build, (4, 5, 6)).read_bytes())
    runs = [(), ("--include-nvidia", record(fatpatch, "a", 5))]
    for options in runs[::order]:
        fatpatch.run("sm_120", env.path, *options, "--fail-on=never")
    for verb in ("status", "sync"):
        fatpatch[verb].run(env.path)
    assert sorted(served(fatpatch, env.path)) == [list(NUMBERS), [1]]


def test_packages_and_images(fatpatch, build):
    library = usage.library(build, NUMBERS)
    wheel = wheels.write(fatpatch.directory / wheels.NAME, wheels.members_for(library))
    layer = oci.layer(oci.entry("lib.so", library.read_bytes()))
    image = oci.write(fatpatch.directory / "image", layer).path
    for path in (wheel, image):
        output = fatpatch.json("sm_120", path, record(fatpatch, "a", 2)).input["output"]
        assert served(fatpatch, output) == [[2]]


@pytest.mark.parametrize(("numbers", "unused"), [((0,), 1), ((0, 1, 2, 3), 0)])
def test_a_device_link_is_used_if_most_of_its_members_are(fatpatch, numbers, unused):
    library = synthetic.device_link(fatpatch.directory / "liblinked.so", 4)
    usage.write(fatpatch.directory / "a", *numbers, text=lambda n: synthetic.ptx(n)[:-1])
    report = fatpatch["check"].json("sm_120", library, "--used=a", status=1 - unused)
    assert report.totals["unused"] == unused


def test_a_record_as_an_editor_may_save_it(fatpatch, env):
    option = record(fatpatch, "a", 1, 2)
    path = fatpatch.directory / "a/v1/runs/run.txt"
    path.write_bytes(b"\xef\xbb\xbf# mine\r\n\r\n" + path.read_bytes().replace(b"\n", b" \r\n"))
    assert usage.places(fatpatch["check"].json("sm_120", env.path, option, status=1).file) == [1, 2]


@pytest.mark.parametrize(
    ("name", "content", "saying"),
    [
        ("notes.txt", "", "is not a record of use"),
        ("v1/runs/a.txt", "", "has no module"),
        ("v1/runs/a.txt", "0123 45", "a.txt: '0123 45' is not a module's name"),
        (f"v1/generated/{'0' * 32}.ptx", ".version 7.0", "has changed since it was recorded"),
        ("v2/runs/a.txt", "", "upgrade fatpatch"),
    ],
)
def test_a_record_that_cannot_be_used(fatpatch, env, name, content, saying):
    path = fatpatch.directory / "a" / name
    path.parent.mkdir(parents=True)
    path.write_text(content)
    before = snapshot(env.path)
    assert saying in fatpatch.run("sm_120", env.path, "--used=a", status=2).stderr
    assert snapshot(env.path) == before


@pytest.fixture
def stack(fatpatch, build, env):
    """The framework opens cuDNN by name, which links cuBLAS. Nothing names NPP."""

    def add(name, number, *options):
        source = usage.source(build, (number,))
        made = build.make(name, "gcc", "-shared", source, f"-Wl,-soname,{name}", *options)
        env.write(f"lib/{name}", made.read_bytes())
        return made

    add("libnppif.so.11", 1000)
    add("libcudnn_ops_infer.so.8", 11, "-Wl,--no-as-needed", add("libcublas.so.11", 12))
    add("libopener.so", 13, build.write("name.c", 'const char name[] = "cudnn";'))
    return env


def test_the_likeliest_libraries_come_first(fatpatch, stack):
    state = fatpatch.use_script_as_ptxas(
        'grep -o "k[0-9]*(" module.ptx >> "$state/order"; sleep .2'
    )
    result = fatpatch.run("sm_120", stack.path, "--include-nvidia", "-j1", "--json-progress")
    order = [int(line[1:-1]) for line in (state / "order").read_text().split()]
    assert (set(order[:4]), order[4], set(order[5:7]), order[7]) == ({*NUMBERS}, 13, {11, 12}, 1000)
    events = [json.loads(line) for line in result.stderr.splitlines()]
    named = [each["path"] for each in events if each.get("phase") == "compiling" and each["path"]]
    assert named[0].endswith("libdemo.so") and named[-1].endswith("libnppif.so.11")


def test_a_library_with_a_device_link_does_not_wait_for_the_others(fatpatch, build, stack):
    linked = stack.write(f"{stack.site}/demo/liblinked.so", links.simple(build).read_bytes())
    hold = 'while grep -q k1000 module.ptx && [[ ! -e "$state/go" ]]; do sleep .1; done'
    state = fatpatch.use_script_as_ptxas(hold)
    (state / "nvlink").symlink_to(fatpatch.toolkit() / "nvlink")
    with fatpatch.start("sm_120", stack.path, "--include-nvidia", "-j1") as process:
        next(line for line in process.stderr if "done with" in line and linked.name in line)
        fatpatch["check"].run("sm_120", linked)
        (state / "go").touch()
        process.communicate()
    assert process.returncode == 0


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGKILL])
def test_each_library_takes_effect_when_it_is_done(fatpatch, stack, ending):
    """ptxas holds the last library back until the others have been seen to be served."""
    twin = fatpatch.directory / "twin"
    sidecars.start("cp", "-a", stack.path, twin)
    hold = 'while grep -q k1000 module.ptx && [[ ! -e "$state/go" ]]; do sleep .1; done'
    state = fatpatch.use_script_as_ptxas(hold)
    fatpatch.variables["SOURCE_DATE_EPOCH"] = "0"
    with fatpatch.start("sm_120", stack.path, "--include-nvidia", "-j1") as process:
        lines = iter(process.stderr.readline, "")
        assert "roughly" in next(line for line in lines if "modules to compile" in line)
        for _ in range(4):
            next(line for line in lines if "done with" in line)
        assert sorted(served(fatpatch, stack.path)) == [[], [0], [0], [0], list(NUMBERS)]
        fatpatch["verify"].run(stack.path)
        process.send_signal(ending) if ending else (state / "go").touch()
        said, complaint = process.communicate()
    if ending == signal.SIGINT:
        assert "4 of 4 modules served" in said and "run again" in complaint
    (state / "go").touch()
    fatpatch["status"].run(stack.path, status=bool(ending))
    fatpatch["sync"].run(stack.path)

    fatpatch.run("sm_120", twin, "--include-nvidia")
    ours, theirs = (
        {n: c for n, c in snapshot(p).items() if "stamps" not in str(n)} for p in (stack.path, twin)
    )
    assert ours == theirs
