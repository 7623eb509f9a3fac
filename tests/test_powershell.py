"""The commands that are printed for Windows, as the real PowerShell reads them."""

import html
import os
import re

import pytest

from support import windows
from support.environments import Doctor, Environment, Tree, modern
from support.tools import powershell

SECOND = "in PowerShell: "
ON_WINDOWS = pytest.mark.parametrize("fatpatch", [windows.BUILD], indirect=True, ids=["exe"])
# cmd's line for each of these suits PowerShell too.
ALIKE = ["plain", "a b", "it's", "a,b", "a;b", "(a)&b^c", "@a", "#a", "{a}", "a=b", "Zoë 漢"]
OTHER = ["$HOME", "a`nb", "100%", "%OS%", "hey!", "it's $1", "$\u2018a\u2019", "\u201ca\u201d"]

pytestmark = pytest.mark.full


def for_powershell(text):
    """Each command of a summary: its line for PowerShell, or else its only line."""
    found = re.findall(rf" next, .*:\n +(.*)\n(?: +{SECOND}(.*)\n)?", text)
    return [second or first for first, second in found]


def arguments_of(lines, directory, passing="Standard"):
    """Stand-ins for the programs print what they get."""
    programs = Tree(directory / f"programs-{passing}")
    for name in ("fatpatch", "pip"):
        programs.write(name, "#!/bin/sh\nprintf '%s\\t' \"$@\"; echo\n")
    script = "\n".join([f"$PSNativeCommandArgumentPassing = '{passing}'", *lines])
    said = powershell(script, {"PATH": f"{programs.path}:{os.defpath}"}, directory)
    return [line.split("\t")[:-1] for line in said.splitlines()]


@ON_WINDOWS
@pytest.mark.windows
def test_paths_and_lists_arrive_as_they_were_meant(fatpatch, build):
    names = [*ALIKE, *OTHER, "dist\\", "my dist\\"]
    for name in names:
        fatpatch.copy(build.pack(), name.rstrip("\\") + "/a.fatbin")
    arguments = ("sm_90,sm_120", *names)
    text = fatpatch["check"].run(*arguments, "--html=page.html", status=1).stdout
    assert text.count(SECOND) == len(names) - len(ALIKE)

    meant = [["add-arch", "sm_90,sm_120", name] for name in [*names[:-1], "my dist/"]]
    # Legacy is how Windows PowerShell 5 hands arguments on.
    for passing in ("Standard", "Legacy"):
        assert arguments_of(for_powershell(text), fatpatch.directory, passing) == meant
    page = (fatpatch.directory / "page.html").read_text()
    on_page = {html.unescape(code) for code in re.findall("<code>(.*?)</code>", page)}
    assert on_page >= set(for_powershell(text))


@ON_WINDOWS
@pytest.mark.windows
def test_the_command_that_installs_a_ptxas(fatpatch, build, wine):
    said = fatpatch.run("sm_35", build.pack(build.ptx().replace("sm_52", "sm_35"), "35"), status=2)
    (words,) = arguments_of(re.findall(r'pip install .*"', said.stderr), fatpatch.directory)
    place = wine.run("cmd", "/c", "echo", "%LOCALAPPDATA%").strip()
    target = rf"{place}\fatpatch\ptxas\11.8"
    assert words[-3:] == ["--target", target, "nvidia-cuda-nvcc-cu11==11.8.89"]


@pytest.mark.parametrize(
    ("kind", "base"), [("conda", "C:/conda"), ("venv", "C:/my venv"), ("directory", "{}")]
)
def test_a_variable_is_extended(fatpatch, build, kind, base):
    env = Environment(fatpatch.directory / "env", build, for_windows=True, conda=kind == "conda")
    env.library("app/solver.dll", modern(build), needs=("cublas64_12.dll",))
    env.write("cuda 12/cublas64_12.dll")
    if kind == "directory":
        for name in ("pyvenv.cfg", "python.exe"):
            (env.path / name).unlink()
    doctor = Doctor(fatpatch)
    doctor.enter_wsl()
    text = doctor.program.run("--arch=a100", "-v", "env", status=1).stdout
    (line,) = (line for line in for_powershell(text) if "PATH" in line)
    variables = {"CONDA_PREFIX": "C:/conda", "VIRTUAL_ENV": "C:/my venv", "PATH": os.defpath}
    said = powershell(f"$old = $env:PATH; {line}; $old; $env:PATH", variables, fatpatch.directory)
    old, new = said.splitlines()
    assert new == base.format(fatpatch.directory) + f"\\cuda 12;{old}"


@ON_WINDOWS
@pytest.mark.windows
def test_a_variable_is_removed(fatpatch, build):
    env = Environment(fatpatch.directory / "env", build, for_windows=True)
    env.library("app/solver.dll", build.pack())
    fatpatch.variables["CUDA_CACHE_DISABLE"] = "1"
    text = fatpatch["doctor"].run("--arch=a100", "-v", "env", status=1).stdout
    (line,) = (line for line in for_powershell(text) if "CUDA_CACHE_DISABLE" in line)
    script = (
        f"Test-Path env:CUDA_CACHE_DISABLE; {line}; /bin/sh -c 'echo ${{CUDA_CACHE_DISABLE:-no}}'"
    )
    assert powershell(script, {"CUDA_CACHE_DISABLE": "1"}, env.path).split() == ["True", "no"]


def test_variables_are_listed(fatpatch, build):
    env = Environment(fatpatch.directory / "env", build, for_windows=True)
    env.library("app/solver.dll", build.pack())
    text = Doctor(fatpatch).program.run("--arch=a100", "-v", "env", status=1).stdout
    (line,) = (line for line in for_powershell(text) if "CUDA_CACHE" in line)
    said = powershell(f"({line}).Name", {"CUDA_CACHE_PATH": "x", "CUDA_PATH": "y"}, env.path)
    assert said == "CUDA_CACHE_PATH\n"
