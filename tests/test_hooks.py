"""An environment's settings reach each shell and Python, and leave with it."""

import shlex
import sys

import pytest

from support import wheels, windows
from support.environments import Tree
from support.tools import powershell, run, snapshot

SETTINGS = """version = 1
settings = [
    "CUDA_CACHE_MAXSIZE is 4294967296",
    "PATH starts with {env}/first",
    "LD_LIBRARY_PATH ends with {env}/last",
]
"""
NAMES = ("CUDA_CACHE_MAXSIZE", "PATH", "LD_LIBRARY_PATH")
ODD_NAME = "a b $HOME 'c"


def settle(fatpatch, path, text=SETTINGS):
    (path / "fatpatch.toml").write_text(text)
    fatpatch["sync"].run(path)


def conda_environment(fatpatch, *files):
    env = Tree(fatpatch.directory / ODD_NAME)
    for name in ("conda-meta/history", *files):
        env.write(name)
    settle(fatpatch, env.path)
    return env.path


def expected(root, variables):
    own = variables.get("LD_LIBRARY_PATH")
    return [
        variables.get("CUDA_CACHE_MAXSIZE", "4294967296"),
        f"{root}/first",
        f"{own}:{root}/last" if own else f"{root}/last",
    ]


def assert_round_trip(shell, root, activate, deactivate, own):
    """`shell` gives the output of a script. Activating twice adds once."""
    variables = {"PATH": "/usr/bin:/bin"} | own
    show = "/usr/bin/env"

    def after(*lines):
        said = shell("\n".join((*lines, show)), variables).splitlines()
        return dict(line.split("=", 1) for line in said if line.startswith((*NAMES, "_FATPATCH")))

    active = after(activate, activate)
    first = [each for each in active["PATH"].split(":") if each.endswith("/first")]
    assert [active[NAMES[0]], *first, active[NAMES[2]]] == expected(root, variables)
    assert active["PATH"].startswith(first[0])
    assert after(activate, deactivate) == after()


OWN = pytest.mark.parametrize("own", [{}, {"CUDA_CACHE_MAXSIZE": "5", "LD_LIBRARY_PATH": "/mine"}])


@OWN
@pytest.mark.parametrize("name", ["dash", "bash"])
def test_condas_hooks_for_sh(fatpatch, name, own):
    root = conda_environment(fatpatch)

    def shell(script, variables):
        return run(name, "-euc", script, env=variables | {"CONDA_PREFIX": str(root)})

    hooks = (
        f'. "$CONDA_PREFIX/etc/conda/{way}.d/fatpatch.sh"' for way in ("activate", "deactivate")
    )
    assert_round_trip(shell, root, *hooks, own)


def test_a_real_client_runs_them(fatpatch, clients):
    settle(fatpatch, clients.prefix)
    said = clients.shell(f"micromamba run -p {clients.prefix} printenv {NAMES[0]} {NAMES[2]}")
    assert said.split() == ["4294967296", f"{clients.prefix}/last"]


@pytest.fixture(params=["venv", "uv"])
def virtual(request, fatpatch):
    path = fatpatch.directory / "a b"
    if request.param == "uv":
        run(wheels.BIN / "uv", "venv", "--no-config", "--python", sys.executable, path)
    else:
        run(sys.executable, "-m", "venv", "--without-pip", path)
    return path


@OWN
def test_a_virtual_environment(fatpatch, virtual, own):
    before = snapshot(virtual)
    settle(fatpatch, virtual)

    def shell(script, variables):
        return run("bash", "-ec", script, env=variables)

    activate = f". {shlex.quote(str(virtual))}/bin/activate"
    assert_round_trip(shell, virtual, activate, "deactivate", own)

    code = f"import os; print(*(os.environ[name] for name in {NAMES}), sep='\\n')"
    said = run(virtual / "bin/python", "-c", code, env=own).splitlines()
    assert said == expected(virtual, own)
    fatpatch["restore"].run(virtual)
    assert snapshot(virtual) == before


@pytest.mark.full
@OWN
def test_powershell(fatpatch, virtual, own):
    root = conda_environment(fatpatch)
    settle(fatpatch, virtual)

    def shell(script, variables):
        return powershell(script, variables | {"CONDA_PREFIX": str(root)}, fatpatch.directory)

    hooks = (
        f'. "$env:CONDA_PREFIX/etc/conda/{w}.d/fatpatch.ps1"' for w in ("activate", "deactivate")
    )
    assert_round_trip(shell, root, *hooks, own)
    (script,) = virtual.glob("bin/[Aa]ctivate.ps1")
    assert_round_trip(shell, virtual, f". '{script}'", "deactivate", own)


@OWN
def test_cmd(fatpatch, wine, own):
    root = conda_environment(fatpatch, "python.exe")
    prefix = windows.as_windows_writes(root)
    variables = {"PATH": r"C:\windows"} | own

    def after(*ways):
        lines = [f'@set "{name}={value}"' for name, value in variables.items()]
        lines += [rf'@call "%CONDA_PREFIX%\etc\conda\{way}.d\fatpatch.bat"' for way in ways]
        script = fatpatch.directory / "script.bat"
        script.write_text("\r\n".join((*lines, "@set", "")))
        said = wine.run("cmd", "/c", windows.as_windows_writes(script), CONDA_PREFIX=prefix)
        return dict(x.split("=", 1) for x in said.splitlines() if x.startswith((*NAMES, "_FATP")))

    active = after("activate", "activate")
    assert active["PATH"] == rf"{prefix}\first;C:\windows"
    assert active[NAMES[0]] == own.get(NAMES[0], "4294967296")
    assert after("activate", "deactivate") == after()


def test_a_setting_that_the_user_takes_out_is_gone_after_sync(fatpatch):
    root = conda_environment(fatpatch)
    settle(fatpatch, root, 'version = 1\nsettings = ["CUDA_CACHE_MAXSIZE is 7"]\n')
    hook = (root / "etc/conda/activate.d/fatpatch.sh").read_text()
    assert '"7"' in hook and "first" not in hook


@pytest.mark.parametrize(
    "setting", ["PATH is $(touch x)", 'PATH is \\"', "A;B is c", "PATH becomes b", "PATH is %B%"]
)
def test_a_setting_is_never_a_command(fatpatch, setting):
    root = conda_environment(fatpatch)
    (root / "fatpatch.toml").write_text(f'version = 1\nsettings = ["{setting}"]\n')
    before = snapshot(root)
    assert "fatpatch.toml" in fatpatch["sync"].run(root, status=2).stderr
    assert snapshot(root) == before


def test_a_file_of_the_users_is_not_replaced_or_removed(fatpatch):
    env = Tree(fatpatch.directory / "env")
    env.write("conda-meta/history")
    own = env.write("etc/conda/activate.d/fatpatch.sh", "echo mine\n")
    env.write("fatpatch.toml", SETTINGS)
    assert "did not make" in fatpatch["sync"].run(env.path, status=2).stderr
    fatpatch["restore"].run(env.path)
    assert own.read_text() == "echo mine\n"
