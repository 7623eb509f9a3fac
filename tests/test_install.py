"""What `cmake --install` gives, in the hands of the tools that read it."""

import os
import pty
import re
import shlex
import shutil
import subprocess

import pytest

from devkit import corpus
from support import manual
from support.tools import ROOT, listed_cubins, run

pytestmark = pytest.mark.xdist_group("install")
EXAMPLE = ROOT / "examples/add_arch.c"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after the install, as a package manager would."""
    staged = tmp_path_factory.mktemp("install") / "staged"
    run("cmake", "--install", ROOT / "build", "--prefix", staged)
    return staged.rename(staged.with_name("prefix"))


@pytest.fixture
def variables(prefix, tmp_path):
    library = next(prefix.rglob("libfatbin.so")).parent
    return {
        "PATH": f"{prefix}/bin:{os.defpath}",
        "HOME": str(tmp_path),
        "TERM": "dumb",
        "CUDA_HOME": str(corpus.newest_cuda().parent),
        "PKG_CONFIG_PATH": str(library / "pkgconfig"),
        "LD_LIBRARY_PATH": str(library),
        "PREFIX": str(prefix),
    }


def test_one_version_number(prefix, variables):
    assert run("fatpatch", "--version", env=variables) == f"fatpatch {manual.VERSION}\n"
    assert run("pkg-config", "--modversion", "fatbin", env=variables) == f"{manual.VERSION}\n"
    assert list(prefix.rglob(f"libfatbin.so.{manual.VERSION}"))
    programs = {path.name for path in (prefix / "bin").iterdir()}
    assert programs >= {"fatpatch", "fatpatch-gpu", "fatpatch-nvjitlink", "fatpatch-slurm"}


def test_it_finds_no_gpu_code_in_itself(fatpatch):
    """Else every environment that it is installed in would need a fix."""
    assert fatpatch["list"].json(fatpatch.path).file["modules"] == []


@pytest.mark.parametrize("line", manual.commands("docs/internals/c-api.md", "cc ", "cmake "))
def test_the_example_builds_as_the_manual_says_and_patches(variables, build, tmp_path, line):
    shutil.copytree(EXAMPLE.parent, tmp_path / "examples")
    run("bash", "-c", line, env=variables, cwd=tmp_path)
    (program,) = (path for path in tmp_path.rglob("add_arch") if path.is_file())
    assert ("libfatbin" in run("readelf", "--dynamic", program)) == ("--static" not in line)

    path = shutil.copy(build.library(), tmp_path)
    assert run(program, "sm_120", path, env=variables) == f"{path}: 4 of 4 modules served\n"
    assert listed_cubins(path, "sm_120") == 4
    for arguments in (("sm_120", "absent.so"), ("nonsense", path)):
        failed = subprocess.run([program, *arguments], env=variables, capture_output=True)
        assert failed.returncode == 2 and failed.stderr


def test_man_shows_every_word_of_every_help(variables):
    helps = {f"fatpatch-{command}": text for command, text in manual.helps().items()}
    for program in ("fatpatch-slurm", "fatpatch"):
        helps[program] = run(program, "--help", env=variables)
    for name, text in helps.items():
        shown = subprocess.run(
            ["man", "--warnings", name],
            env=variables | {"MANWIDTH": "500"},
            capture_output=True,
            text=True,
        )
        assert (shown.returncode, shown.stderr) == (0, "")
        words = " ".join(shown.stdout.split())
        for line in re.sub(r"(?m)^[A-Z][a-z]+( status| options)?:", "", text).splitlines():
            assert " ".join(line.split()) in words, name
    assert [name for name in helps if f"{name}(1)" not in words] == ["fatpatch"]


def type_into(shell, lines, variables, directory):
    """Each line waits for its prompt, or it would not reach the line editor."""
    ours, theirs = pty.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    command = ["timeout", "300", "setsid", "--wait", "--ctty", *shell]
    with subprocess.Popen(command, env=variables | {"PS1": "ready>"}, cwd=directory, **streams):
        os.close(theirs)
        shown = b""
        for line in [*lines, "exit"]:
            while b"ready>" not in shown:
                shown += os.read(ours, 4096)
            os.write(ours, line.encode() + b"; echo did''it\n")
            while b"didit" not in shown and line != "exit":
                shown += os.read(ours, 4096)
            shown = shown.partition(b"didit")[2]
    os.close(ours)


SHELLS = {
    "bash --norc": "source $PREFIX/share/bash-completion/completions/fatpatch",
    "zsh -f": "bindkey -e; fpath+=$PREFIX/share/zsh/site-functions; autoload compinit; compinit -u",
}
COMPLETIONS = {
    "fatpatch ad": "fatpatch add-arch",
    "fatpatch add-arch --allow-r": "fatpatch add-arch --allow-retarget",
    "fatpatch prune x --ou": "fatpatch prune x --output",
    "fatpatch list --ou": "fatpatch list --ou",
    "fatpatch cache ex": "fatpatch cache export",
    "fatpatch cache import libs": "fatpatch cache import libsome.so",
}


def test_fish_completes(variables, tmp_path):
    (tmp_path / "libsome.so").touch()
    start = "source $PREFIX/share/fish/vendor_completions.d/fatpatch.fish; complete -C $argv[1]"
    for typed, whole in COMPLETIONS.items():
        said = run("fish", "-c", start, typed, env=variables, cwd=tmp_path)
        offered = [word for word in said.split() if word.startswith(typed.split()[-1])]
        assert offered[:1] == whole.split()[-1:] * (whole != typed)


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(variables, tmp_path, shell):
    (tmp_path / "libsome.so").touch()
    # Ctrl-A goes to the completed line's start, to have it written down; Ctrl-E returns.
    keys = [SHELLS[shell], *(f"{line}\t\x01>>lines echo \x05" for line in COMPLETIONS)]
    type_into(shlex.split(shell), keys, variables, tmp_path)
    assert (tmp_path / "lines").read_text().splitlines() == list(COMPLETIONS.values())
