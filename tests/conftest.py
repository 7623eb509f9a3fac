import csv
import json
import shutil
import socket
import subprocess
import time

import pytest

from support import builds, condas, mirrors, wheels, windows
from support.program import Program
from support.tools import ROOT

# What --fast runs where no test is named: each layer, in about a minute on two cores.
CORE = "check elf entries fix layout restore sidecar verdicts verify wheels"


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="run only the core, and nothing in Wine")
    parser.addoption("--full", action="store_true", help="also run the slow tests")
    parser.addoption("--sanitized-build", default="build/sanitized", help="for scripts/coverage")


def pytest_configure(config):
    if config.getoption("--fast") and not config.getoption("file_or_dir"):
        config.args = [str(ROOT / f"tests/test_{name}.py") for name in CORE.split()]


def runs_on_windows(item):
    """As its `windows` marker says."""
    marker = item.get_closest_marker("windows")
    if not marker or not marker.kwargs.get("runs", True):
        return False
    quick = marker.kwargs.get("quick")
    if quick is None or quick not in item.name:
        item.add_marker(pytest.mark.full)
    return True


def is_for_windows(item):
    return hasattr(item, "callspec") and item.callspec.params.get("fatpatch") == windows.BUILD


def needs_wine(item):
    return "wine" in item.fixturenames or is_for_windows(item)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    items[:] = [item for item in items if not is_for_windows(item) or runs_on_windows(item)]
    for item in filter(needs_wine, items):
        item.add_marker(pytest.mark.xdist_group("wine"))
    if config.getoption("--fast"):
        items[:] = [item for item in items if not needs_wine(item)]
    if not config.getoption("--full"):
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(
    params=[pytest.param("build", marks=pytest.mark.full), "build/sanitized", windows.BUILD],
    ids=["plain", "sanitized", "exe"],
)
def fatpatch(request, tmp_path):
    """Each has a cache and a TMPDIR of its own."""
    is_sanitized = request.param == "build/sanitized"
    directory = request.config.getoption("--sanitized-build") if is_sanitized else request.param
    if request.param == windows.BUILD:
        fixtures = (request.getfixturevalue(name) for name in ("wine", "build_windows"))
        program = windows.Executable(tmp_path, *fixtures)
    else:
        program = Program(ROOT / directory / "bin/fatpatch", tmp_path)
    yield program
    assert not list(program.scratch.iterdir()), "scratch files were left behind"
    assert not list(tmp_path.rglob(".fatpatch-*")), "a draft was left behind"


@pytest.fixture
def native(fatpatch, build):
    """As `build`, but its libraries are for the system that fatpatch was built for."""
    return fatpatch.native_builder(build)


@pytest.fixture
def big(fatpatch):
    """As `fatpatch`, but gigabyte files do not stay behind."""
    yield fatpatch
    for path in fatpatch.directory.iterdir():
        if path != fatpatch.scratch:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    return builds.Builder(tmp_path_factory.mktemp("fixtures"))


@pytest.fixture(scope="session")
def build_windows(build):
    return windows.Builder(build)


@pytest.fixture(scope="session")
def wine():
    with windows.Wine() as session:
        yield session


@pytest.fixture
def venv(fatpatch, build):
    """With a wheel installed by uv, through hard links."""
    members = wheels.members_for(build.library(), lineterminator="\r\n", quoting=csv.QUOTE_ALL)
    wheel = wheels.write(fatpatch.directory / wheels.NAME, members)
    environment = wheels.Environment(fatpatch.directory / "venv")
    environment.shell(f"uv pip install --link-mode hardlink {wheel}")
    return environment


@pytest.fixture(params=["conda", "micromamba"])
def clients(request, fatpatch, build):
    """With a conda package installed."""
    clients = condas.Clients(fatpatch.directory)
    clients.create(request.param, condas.package(build, ".conda"))
    return clients


@pytest.fixture
def mirror(fatpatch):
    return mirrors.Mirror(fatpatch)


@pytest.fixture
def registry(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
    storage = {"filesystem": {"rootdirectory": str(tmp_path / "registry")}}
    settings = {"version": "0.1", "storage": storage, "http": {"addr": f"127.0.0.1:{address[1]}"}}
    (tmp_path / "registry.yml").write_text(json.dumps(settings))
    command = ["docker-registry", "serve", tmp_path / "registry.yml"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        while server.poll() is None:
            with socket.socket() as client:
                if client.connect_ex(address) == 0:
                    break
            time.sleep(0.1)
        yield f"docker://127.0.0.1:{address[1]}"
        server.terminate()
