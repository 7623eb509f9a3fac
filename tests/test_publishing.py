"""The recipes of docs/ci.md and docs/mirror.md, with the real tools."""

import json
import os
import re
import textwrap

import pytest

from devkit import channels, corpus, downloads, publishing
from support import condas, images, manual, mirrors, wheels
from support.tools import ROOT, listed_cubins, run

pytestmark = [pytest.mark.full, pytest.mark.parametrize("fatpatch", ["build"], indirect=True)]


def fenced(language):
    page = (ROOT / "docs/ci.md").read_text()
    return "".join(re.findall(rf"```{language}\n(.*?)```", page, re.S))


@pytest.fixture
def shell(fatpatch):
    def run_lines(*lines, tools=(), **variables):
        path = [fatpatch.path.parent, corpus.newest_cuda(), *tools, wheels.BIN, os.defpath]
        variables |= {"PATH": ":".join(map(str, path)), "HOME": str(fatpatch.directory)}
        variables |= {"FATPATCH_CACHE_DIR": str(fatpatch.cache), "LC_ALL": "C.UTF-8"}
        script = "\n".join(lines)
        return run("bash", "-eo", "pipefail", "-c", script, env=variables, cwd=fatpatch.directory)

    return run_lines


@pytest.fixture
def library(build):
    """Built for the list that the recipes start from."""
    codes = (
        "-gencode=arch=compute_80,code=sm_80",
        "-gencode=arch=compute_90,code=[sm_90,compute_90]",
    )
    return build.nvcc("libdemo.so", "-shared", "-Xcompiler=-fPIC", "-cudart=none", *codes)


def test_the_gates_commands(fatpatch, build, shell):
    files = {"a.fatbin": images.fatbin(build, "sm80 sm90 ptx90").read_bytes()}
    channels.wheel(fatpatch.directory / "dist/demo-1-cp311-cp311-manylinux_2_28_x86_64.whl", files)
    *gates, page = manual.commands("docs/ci.md", "fatpatch check")[:4]
    shell(*gates, f"{page} --fail-on=cannot-run")
    shown = fenced("text")
    written = (fatpatch.directory / "gpu-baseline.txt").read_text()
    assert shown.replace("binaries 2", "binaries 1").startswith(written.partition("size")[0])

    (fatpatch.directory / "report.html").unlink()
    build_job = "build:\n  runs-on: ubuntu-latest\n  steps: [run: make]\n"
    workflow = "on: push\njobs:\n" + textwrap.indent(build_job + fenced("yaml"), "  ")
    run(publishing.actionlint(), "-", input=workflow)
    shell(*re.findall(r"run: (fatpatch .*)", workflow))
    assert (fatpatch.directory / "report.html").exists()
    assert len(list(fatpatch.directory.glob("patched/*.whl"))) == 1
    assert fatpatch["cache"].json("info")["cache"]["limit"] == 2 << 30


def test_cibuildwheels_repair_step(fatpatch, shell, library):
    files = {"demo/libdemo.so": library.read_bytes()}
    built = channels.wheel(fatpatch.directory / "demo-1.0-cp311-cp311-linux_x86_64.whl", files)
    (fatpatch.directory / "pyproject.toml").write_text(fenced("toml"))
    script = f"""
from cibuildwheel.options import CommandLineArguments, Options
from cibuildwheel.util.helpers import prepare_command
options = Options("linux", CommandLineArguments.defaults(), env={{}})
command = options.build_options("cp311-manylinux_x86_64").repair_command
print(prepare_command(command, wheel={str(built)!r}, dest_dir="wheelhouse"))"""
    command = run(publishing.cibuildwheel_python(), "-c", script, cwd=fatpatch.directory)
    shell(command, tools=[publishing.conda_builders()], TMPDIR=str(fatpatch.directory))
    (repaired,) = fatpatch.directory.glob("wheelhouse/*")
    assert re.fullmatch(r"demo-1\.0-cp311-cp311-manylinux\S+\.whl", repaired.name)
    environment = wheels.Environment(fatpatch.directory / "venv")
    environment.shell(f"pip install {repaired}")
    wheels.assert_installed_records_true(environment.site)
    assert listed_cubins(environment.site / "demo/libdemo.so", "sm_120") == 1


@pytest.mark.parametrize("tool", ["conda-build", "rattler-build"])
def test_a_conda_builder(fatpatch, shell, library, tool):
    recipe = fatpatch.directory / "recipe"
    recipe.mkdir()
    (recipe / ("meta.yaml" if tool == "conda-build" else "recipe.yaml")).write_text(
        'package:\n  name: demo\n  version: "1.0"\n'
        f"build:\n  script: install -D {library} $PREFIX/lib/libdemo.so\n"
    )
    clients = condas.Clients(fatpatch.directory)
    *_, add_arch, check = manual.commands("docs/ci.md", "fatpatch ")
    (command,) = manual.commands("docs/ci.md", tool)
    condarc = str(clients.cache.with_name(".condarc"))
    variables = {"CONDARC": condarc, "CONDA_BLD_PATH": str(fatpatch.directory / "work")}
    shell(command, add_arch, check, tools=[publishing.conda_builders()], **variables)
    clients.create("micromamba", *fatpatch.directory.glob("dist/linux-64/*.conda"))
    assert listed_cubins(clients.prefix / "lib/libdemo.so", "sm_120") == 1


def test_filling_a_source(fatpatch, shell):
    """A mirror for another GPU stands in for upstream."""
    mirrors.wheel_source(fatpatch.directory / "first")
    mirrors.conda_source(fatpatch.directory / "first")
    shell("fatpatch mirror sm_80 first -o upstream/channel --exclude 'demo-*'")
    (fatpatch.directory / "requirements.txt").write_text("my-app\n")
    (fatpatch.directory / "environment.yml").write_text(
        "name: a\nchannels: [nodefaults]\ndependencies: [my-app]\n"
    )
    commands = manual.commands("docs/mirror.md", "pip download", "micromamba ", "printf ", "wget ")
    with mirrors.serve(fatpatch.directory / "upstream") as server:
        url = f"{server.url}/channel"
        tools = [publishing.fetchers(), downloads.micromamba().parent]
        variables = {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": f"{url}/simple"}
        shell(*commands, "ln -s source channel", tools=tools, UPSTREAM=url, **variables)
    command, check = manual.commands("docs/mirror.md", "fatpatch ")
    assert "packages in the mirror: 4, of which 2 patched" in shell(command, check)


@pytest.mark.parametrize("start", ["pip install", "uv sync", "pixi update"])
def test_getting_a_new_revision(mirror, start):
    mirrors.wheel_source(mirror.source)
    mirrors.conda_source(mirror.source)
    mirror.update("sm_90")
    (command,) = manual.commands("docs/mirror.md", start)
    with mirrors.serve(mirror.root) as server:
        kind = mirrors.PixiClient if "pixi" in start else mirrors.UvProject
        project = kind(mirror.program.directory, server.url)
        assert project.install() == [90]
        mirror.update("sm_90,sm_120")
        if "pip" in start:
            command = f"PIP_PYTHON=$VIRTUAL_ENV PIP_INDEX_URL={server.url}/simple {command}"
        assert project.shell(command) == [90, 120]
        if "pip" not in start:
            project.forget_packages()
            locked = "uv sync --locked" if "uv" in start else "pixi install --locked"
            assert project.shell(locked) == [90, 120]


def test_mandrake_solves_with_upstreams_corrections(big):
    """The package itself demands a libzlib before 1.3, which its dependencies rule out."""
    source = publishing.mandrake_channel()
    big["mirror"].run("sm_120", source, "-o", "public", "--fail-on=never")
    (package,) = source.glob("linux-64/mandrake-*")
    index = condas.extract(package, big.directory / "unpacked") / "info/index.json"
    assert "libzlib >=1.2.13,<1.3.0a0" in json.loads(index.read_text())["depends"]
    clients = condas.Clients(big.directory)
    clients.variables["CONDA_OVERRIDE_CUDA"] = "12.9"
    with mirrors.serve(big.directory / "public") as server:
        request = ("--override-channels", "-c", server.url, "mandrake=1.2.2")
        clients.create("conda", "--dry-run", *request)
        clients.create("micromamba", *request)
    assert list(clients.prefix.glob("conda-meta/libzlib-1.[3-9]*"))
    run(clients.prefix / "bin/python", "-c", "import SCE")
