"""The manual's commands run, and what it quotes is what the program says."""

import re
import shutil
import subprocess
import sys

import pytest

from devkit import channels, corpus
from support import condas, manual, oci, record, sidecars, squash, wheels
from support.environments import Environment
from support.tools import ROOT, TESTDATA, run

USERS = ["README.md", *(f"docs/{path.name}" for path in sorted((ROOT / "docs").glob("*.md")))]
USERS.remove("docs/reference.md")
INTERNALS = [f"docs/internals/{p.name}" for p in sorted((ROOT / "docs/internals").glob("*.md"))]
# These take minutes, or a network, so another file runs them.
ELSEWHERE = {
    "test_packaging.py": ("pipx ", "uvx ", "micromamba create -n", "scripts/release"),
    "test_publishing.py": (
        "pip download",
        "micromamba create --dry",
        "printf ",
        "wget ",
        "conda-build ",
        "rattler-build ",
        "pip install --force-reinstall --no-deps demo",
        "uv sync --upgrade-package",
        "pixi update",
    ),
    "test_sync.py": ("pip install --require-hashes",),
    "test_sidecar.py": ("ENV ",),
    "test_install.py": ("cc ", "cmake "),
}
STAND_INS = {
    "sinfo": "printf 'cpu (null)\\nblackwell gpu:rtx5090:4\\n'",
    "srun": 'shift 4; "$@"',
    "nvidia-smi": "echo 12.0, 590.44.01",
    "sbatch": "cat >/dev/null; echo 1",
    "skopeo": '/usr/bin/skopeo --insecure-policy "$@" --{src,dest}-tls-verify=false',
}


def lay_out(home, build):
    """Small files stand in for those that the manual names."""
    library = build.library(sidecars.DIRECT)
    wheels.write(home / "dist" / wheels.NAME, wheels.members_for(library))
    for name in ("env", "opt/env", "opt/envs/render"):
        Environment(home / name, build, conda=True).write("libfixture.so", library.read_bytes())
    shutil.copy(build.executable(sidecars.DIRECT), home / "opt/envs/render/bin/app")
    shutil.copy(build.slow_library("-s"), home / "env/lib/libcudnn.so.9")
    shutil.copy(library, home / "libtensorflow_cc.so.2")
    for name in ("channel/linux-64", "built/linux-64"):
        (home / name).mkdir(parents=True)
        shutil.copy(condas.package(build, ".conda"), home / name)
    channels.write_repodata(home / "channel/linux-64", {f"{condas.STEM}.conda": {}})
    shutil.make_archive(home / "environment", "gztar", home / "env")
    squash.make_sif(squash.make(home / "opt", home / "root.sqfs"), home / "app.sif")
    oci.write(home / "source", oci.layer(oci.entry("lib.so", library.read_bytes())))
    ir = build.write("a.ll", "define ptx_kernel void @k() {\nret void\n}")
    run("llvm-as", ir, "-o", home / "kernels.bc")
    loads = f"ctypes.CDLL('{home}/libtensorflow_cc.so.2').run()"
    (home / "track.py").write_text(f"import ctypes; ctypes.CDLL('libcuda.so.1'); {loads}")
    (home / "site.toml").write_text(*manual.fenced("docs/site.md", "toml"))
    (home / "scripts").mkdir()
    (home / "scripts/fatpatch").symlink_to(manual.PROGRAM)
    for name, text in STAND_INS.items():
        (home / "scripts" / name).write_text(f"#!/bin/bash\n{text}\n")
        (home / "scripts" / name).chmod(0o755)


@pytest.fixture
def shell(build, tmp_path):
    lay_out(tmp_path, build)
    driver = build.make("libcuda.so.1", "gcc", "-shared", "-fPIC", TESTDATA / "gpu_driver.c")
    programs = [manual.PROGRAM.parent, tmp_path / "scripts", ROOT / "tools/slurm", wheels.BIN]
    variables = {
        "PATH": ":".join(map(str, [*programs, corpus.newest_cuda(), "/usr/bin:/bin"])),
        "HOME": str(tmp_path),
        "CONDA_PREFIX": str(tmp_path / "env"),
        "LD_LIBRARY_PATH": str(driver.parent),
        "FATPATCH_SYSTEM_ROOT": str(tmp_path),
        "PYTHONPATH": str(ROOT / "python"),
    }

    def run_line(line, **more):
        line = re.sub(r"([ =])/(opt|var|shared)/", rf"\1{tmp_path}/\2/", line)
        # These are the answers to its questions.
        line = re.sub("^fatpatch fix", "fatpatch fix --yes --include-nvidia", line)
        line = line.rpartition("&&")[2] if line.startswith("RUN ") else line
        script = f"source /usr/share/modules/init/bash; {line}" if "module " in line else line
        result = subprocess.run(
            ["bash", "-c", script],
            env=variables | more,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        # To these two, a finding is an answer.
        diagnoses = bool(re.search("fatpatch (doctor|check) ", line))
        # The manual's next step is the one that this prints.
        diagnoses |= "next, to serve NVIDIA's libraries too" in result.stdout
        assert result.returncode <= diagnoses, line + result.stdout + result.stderr
        return result.stdout

    return run_line


def commands_of(page):
    others = (*(start for starts in ELSEWHERE.values() for start in starts), "scripts/test")
    return [line for line in manual.commands(page, "") if not line.startswith(others)]


@pytest.mark.parametrize("page", [page for page in USERS + INTERNALS if commands_of(page)])
def test_every_command_runs(shell, tmp_path, request, page):
    variables = {}
    if "images" in page:
        variables["REGISTRY"] = request.getfixturevalue("registry").removeprefix("docker://")
        shell('skopeo copy oci:source:v1 "docker://$REGISTRY/app:v1"', **variables)
    for line in commands_of(page):
        shell(line, **variables)
    assert list(tmp_path.glob(".cache/fatpatch/v1/*/*")) or "python" in page


def test_the_readme_shows_what_its_first_command_prints(shell, tmp_path):
    """tests/test_fix_corpus.py holds all of it against the real environment."""
    said = shell(manual.commands("README.md", "fatpatch ")[0])
    (shown,) = manual.fenced("README.md", "text")
    assert set(manual.shapes(shown)[-2:]) < set(
        manual.shapes(said.replace(", NVIDIA's libraries included", ""))
    )
    assert record.read(tmp_path / "env/libfixture.so").original


def test_the_python_example(shell, tmp_path):
    (tmp_path / "example.py").write_text(*manual.fenced("docs/python.md", "python"))
    shell(f"{sys.executable} example.py")
    assert list(tmp_path.glob("patched/*1fatpatch*.whl"))


def test_the_users_pages_can_be_read_in_one_sitting():
    assert sum(len((ROOT / page).read_text().split()) for page in USERS) <= 8000


def test_every_quoted_message_is_one_that_users_can_get():
    scripts = [*ROOT.glob("cmake/*.cmake"), *ROOT.glob("scripts/lib/**/*.[ps][yh]")]
    programs = (manual.PROGRAM, ROOT / "build/windows/fatpatch.exe")
    texts = b"".join(path.read_bytes() for path in (*programs, *scripts))
    quoted = re.findall(r'"([^"]+)"', (ROOT / "docs/errors.md").read_text())
    assert quoted and [message for message in quoted if message.encode() not in texts] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_listed():
    broken = []
    for page in [*USERS, *INTERNALS, "docs/reference.md", "CHANGELOG.md", "CONTRIBUTING.md"]:
        path = ROOT / page
        for name, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", path.read_text()):
            target = path.parent / name if name else path
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page, name, anchor))
    assert broken == []
    assert [page for page in USERS[1:] if f"({page})" not in (ROOT / USERS[0]).read_text()] == []
    index = (ROOT / "docs/internals/README.md").read_text()
    assert [page for page in INTERNALS[1:] if f"({page.rpartition('/')[2]})" not in index] == []
