"""Patches that last: status and sync, with the installers that undo a patch."""

import os
import shutil

import pytest

from devkit import corpus
from support import condas, sidecars, wheels
from support.builds import assert_gained, parse_observation
from support.tools import ROOT, run, sha256, snapshot

RECORD = "fatpatch.toml"


@pytest.fixture
def wheel(fatpatch, build):
    members = wheels.members_for(build.library(sidecars.DIRECT))
    return wheels.write(fatpatch.directory / "dist" / wheels.NAME, members)


@pytest.fixture
def env(fatpatch, wheel):
    environment = wheels.Environment(fatpatch.directory / ".venv")
    environment.shell(f"uv pip install --link-mode hardlink {wheel}")
    return environment


def assert_lasts(fatpatch, prefix, library, original, with_store):
    """After an installer has put the original back."""
    assert library.read_bytes() == original
    if not with_store:
        report = fatpatch["status"].json(prefix, status=1)
        assert library.name in report.input["findings"][0]["evidence"][0]
        fatpatch["check"].run("sm_120", prefix, status=1)
        (step,) = report.input["next_steps"]
        (part,) = fatpatch["sync"].json(*step["arguments"][2:])["parts"]
        assert {file["totals"][0]["compiled"] for file in part["inputs"][0]["files"]} == {0}
    fatpatch["check"].run("sm_120", prefix)
    fatpatch["status"].run(prefix)


STORES = pytest.mark.parametrize("options", [(), ("--sidecar",)], ids=["patch", "store"])


@STORES
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_reinstall(fatpatch, build, env, wheel, installer, options):
    original, library = env.library(), env.site / wheels.LIBRARY
    said = fatpatch.run("sm_120", env.path, *options).stdout
    assert env.library() != original and ("fatpatch sync" in said) == (not options)
    assert fatpatch["status"].run(env.path).stdout.endswith("is as it was asked for\n")
    assert fatpatch["verify"].json(env.path).input["findings"] == []
    env.shell(f"{'uv ' * (installer == 'uv')}pip install --force-reinstall {wheel}")
    assert_lasts(fatpatch, env.path, library, original, options)
    seen = parse_observation(run(env.path / "bin/python", "-c", sidecars.CALL, library))
    assert_gained(build.observe(build.library(sidecars.DIRECT)), seen, 120)


def test_the_store_follows_a_patch_that_came_first_or_gains_a_gpu(fatpatch, env, wheel):
    fatpatch.run("sm_120", env.path)
    for arch in ("sm_120", "sm_90"):
        fatpatch.run(arch, env.path, "--sidecar")
        (file,) = sidecars.manifests(env.path / sidecars.STORE)["."]["file"]
        assert len(sidecars.packs(env.path / sidecars.STORE)) == len(file["keys"])
    before = snapshot(env.path)
    assert fatpatch.json("sm_90", env.path, "--sidecar").input["action"] == "unchanged"
    assert snapshot(env.path) == before
    env.shell(f"uv pip install --reinstall {wheel}")
    fatpatch["check"].run("sm_90,sm_120", env.path)


def write_project(directory):
    text = (
        '[project]\nname = "p"\nversion = "0"\nrequires-python = ">=3.9"\ndependencies = ["demo"]\n'
    )
    (directory / "pyproject.toml").write_text(
        f'{text}[tool.uv]\nfind-links = ["dist"]\nno-index = true\n'
    )


@STORES
def test_uv_sync(fatpatch, env, options):
    write_project(fatpatch.directory)
    original = env.library()
    env.shell(f"cd {fatpatch.directory} && uv sync")
    fatpatch.run("sm_120", env.path, *options)
    env.shell(f"cd {fatpatch.directory} && uv run python -V")
    fatpatch["check"].run("sm_120", env.path)
    env.shell(f"cd {fatpatch.directory} && uv sync --reinstall")
    assert_lasts(fatpatch, env.path, env.site / wheels.LIBRARY, original, options)


def test_the_printed_command_holds_under_uv_run(fatpatch, env, wheel):
    write_project(fatpatch.directory)
    *_, command = fatpatch.printed_commands(fatpatch.run("sm_120", wheel, "-o", "patched/"))
    for step in ("uv sync", command, "uv run python -V", "rm -r .venv && uv sync"):
        env.shell(f"cd {fatpatch.directory} && {step}")
    fatpatch["check"].run("sm_120", env.path)


def test_a_requirement_with_hashes(fatpatch, env, wheel):
    """As docs/environments.md has it."""
    output = fatpatch.json("sm_120", wheel, "-o", "patched/").input
    hashes = f"--hash=sha256:{sha256(wheel)} --hash=sha256:{output['output_sha256']}"
    (fatpatch.directory / "requirements.txt").write_text(f"demo==1.0 {hashes}\n")
    command = "pip install --require-hashes --find-links patched/ -r requirements.txt"
    assert command in (ROOT / "docs/environments.md").read_text()
    env.shell(f"cd {fatpatch.directory} && uv pip uninstall demo && {command} -f dist")
    fatpatch["check"].run("sm_120", env.path)


@pytest.fixture
def conda_env(fatpatch, build):
    clients = condas.Clients(fatpatch.directory)
    package = fatpatch.directory / f"channel/linux-64/{condas.STEM}.conda"
    package.parent.mkdir(parents=True)
    condas.pack(package, {"lib/libfixture.so": build.library().read_bytes()})
    clients.create("conda", package)
    return clients


@STORES
@pytest.mark.full
@pytest.mark.parametrize("way", ["clone", "pack"])
def test_a_copy_of_a_conda_environment(fatpatch, build, conda_env, way, options):
    copy = fatpatch.directory / "copy"
    fatpatch.run("sm_120", conda_env.prefix, *options)
    if way == "clone":
        conda_env.shell(f"conda create --yes --offline --prefix {copy} --clone {conda_env.prefix}")
    else:
        pack = f"{corpus.conda_pack()} --prefix {conda_env.prefix} --output {copy}.tar"
        conda_env.shell(f"{pack} && mkdir {copy} && tar -xf {copy}.tar -C {copy}")
    assert_lasts(fatpatch, copy, copy / "lib/libfixture.so", build.library().read_bytes(), options)


@STORES
@pytest.mark.full
def test_pixi(fatpatch, build, conda_env, options):
    channel = fatpatch.directory / "channel"
    run(corpus.conda_tools() / "python", "-m", "conda_index", channel)
    manifest = (
        f'[workspace]\nname = "p"\nchannels = ["{channel.as_uri()}"]\nplatforms = ["linux-64"]\n'
    )
    (fatpatch.directory / "pixi.toml").write_text(f'{manifest}[dependencies]\ndemo = "*"\n')
    pixi = f"cd {fatpatch.directory} && {corpus.pixi()}"
    prefix = fatpatch.directory / ".pixi/envs/default"
    conda_env.shell(f"{pixi} install")
    fatpatch.run("sm_120", prefix, *options)
    conda_env.shell(f"{pixi} run true")
    fatpatch["check"].run("sm_120", prefix)
    conda_env.shell(f"{pixi} reinstall demo")
    library = prefix / "lib/libfixture.so"
    assert_lasts(fatpatch, prefix, library, build.library().read_bytes(), options)


def test_requests_add_up_and_restore_removes_them(fatpatch, env):
    before = snapshot(env.path)
    assert "no fatpatch.toml" in fatpatch["status"].run(env.path, status=2).stderr
    fatpatch.run("sm_120", env.path, "--dry-run")
    assert snapshot(env.path) == before
    odd = 'a "b"\\\n#'
    for arch in ("sm_120", "h100"):
        fatpatch.run(arch, env.path, "--driver=580", "--exclude", odd)
    fatpatch.run("sm_120", env.path, "--allow-retarget")
    tomllib = pytest.importorskip("tomllib")
    assert tomllib.loads((env.path / RECORD).read_text()) == {
        "version": 1,
        "request": [
            {"gpus": "sm_90", "driver": 580, "exclude": [odd]},
            {"gpus": "sm_120", "driver": 580, "options": ["--allow-retarget"]},
        ],
    }
    patched = snapshot(env.path)
    assert [part["targets"] for part in fatpatch["sync"].json(env.path)["parts"]] == [
        ["sm_90"],
        ["sm_120"],
    ]
    assert snapshot(env.path) == patched
    fatpatch["restore"].run(env.path)
    assert snapshot(env.path) == before


def test_status_opens_no_library_until_something_changes(fatpatch, build, env):
    fatpatch.run("sm_120", env.path)
    run(env.path / "bin/python", "-c", "import demo")
    assert "parts" not in fatpatch["status"].json(env.path)
    (env.site / "data.bin").write_text("new")
    assert "parts" in fatpatch["status"].json(env.path)
    assert "parts" not in fatpatch["status"].json(env.path)
    shutil.copy(build.library(), env.site / "libnew.so")
    for _ in range(2):
        assert "libnew.so: 4 of its 4" in fatpatch["status"].run(env.path, status=1).stdout


def test_status_sees_drift_behind_an_editable_install(fatpatch, build, env):
    project = fatpatch.directory / "project"
    project.mkdir()
    (env.site / "__editable__.p.pth").write_text(f"{project}\n")
    fatpatch.run("sm_120", env.path, "--sidecar")
    fatpatch["status"].run(env.path)
    shutil.copy(build.library("-s"), project / "libnew.so")
    fatpatch["status"].run(env.path, status=1)


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("version = 2", "upgrade fatpatch"),
        ('version = 1\n[[request]]\ngpus = "sm_90"\noptions = ["--ptxas=x"]', "line 4"),
        ("version = 1\n[[request]]\n", "names no GPU"),
    ],
)
def test_a_record_that_is_not_understood_stays(fatpatch, env, text, saying):
    (env.path / RECORD).write_text(text)
    before = snapshot(env.path)
    for arguments in (("sync",), ("status",), ("add-arch", "sm_120")):
        assert saying in fatpatch[arguments[0]].run(*arguments[1:], env.path, status=2).stderr
    assert snapshot(env.path) == before


def test_a_layer_follows_its_source(fatpatch, build, env):
    def assert_true(*arches):
        merged = fatpatch.directory / "merged"
        shutil.rmtree(merged, ignore_errors=True)
        for part in (env.path, layer):
            run("cp", "-aT", part, merged)
        fatpatch["check"].run(",".join(arches), merged)
        wheels.assert_installed_records_true(merged / env.site.relative_to(env.path))
        fatpatch["status"].run(layer)

    layer = fatpatch.directory / "layer"
    for name in ("libgone.so", "libnative.so"):
        shutil.copy(build.library(), env.site / name)
    for arch in ("sm_120", "sm_90"):
        fatpatch.run(arch, env.path, "-o", layer)
    assert_true("sm_90", "sm_120")
    assert not (env.path / RECORD).exists()

    members = wheels.members_for(build.library("-s"), version="2.0")
    newer = wheels.write(fatpatch.directory / "demo-2.0-py3-none-any.whl", members)
    env.shell(f"uv pip install {newer}")
    (env.site / "libgone.so").unlink()
    fatpatch.run("sm_90,sm_120", env.site / "libnative.so")
    (layer / "notes.txt").write_text("mine")
    assert "libgone.so is from a file" in fatpatch["status"].run(layer, "-v", status=1).stdout
    fatpatch["sync"].run(layer)
    assert_true("sm_90", "sm_120")
    names = {path.split("site-packages/")[-1] for path in snapshot(layer)}
    assert names - {"libnative.so"} == {
        RECORD,
        "notes.txt",
        wheels.LIBRARY,
        "demo-2.0.dist-info/RECORD",
    }


def test_a_layers_list_reaches_nothing_outside_it(fatpatch, env):
    layer, victim = fatpatch.directory / "layer", fatpatch.directory / "victim"
    fatpatch.run("sm_120", env.path, "-o", layer)
    victim.write_text("mine")
    record = layer / RECORD
    record.write_text(record.read_text().replace("files = [", 'files = ["4 ../victim", '))
    fatpatch["sync"].run(layer)
    assert victim.exists()


@pytest.mark.parametrize("output", [(), ("-o", "layer")], ids=["in place", "layer"])
def test_hard_links_stay_links(fatpatch, env, output):
    library = env.site / wheels.LIBRARY
    os.link(library, library.with_name("twin.so"))
    shutil.copy(library, library.with_name("copy.so"))
    for arch in ("sm_120", "sm_90"):
        fatpatch.run(arch, env.path, *output)
        place = (
            fatpatch.directory / (output[1] if output else env.path) / library.relative_to(env.path)
        )
        assert place.samefile(place.with_name("twin.so")) and not place.samefile(
            place.with_name("copy.so")
        )
