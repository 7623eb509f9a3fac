"""The files of a release, installed by the real tools, and run as a new user would.

They are built from the last commit, unless FATPATCH_RELEASE names a directory that has them.
"""

import os
import re
import shutil
import sys
import time
import zipfile
from pathlib import Path

import pytest

from devkit import channels, corpus, downloads, portable
from support import aarch64, links, manual, sidecars, wheels
from support.builds import assert_gained, parse_observation
from support.formats import FORMATS
from support.tools import ROOT, run, snapshot

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("packaging")]


class User:
    """Outside the checkout, with only the system's programs, uv and micromamba on PATH."""

    def __init__(self, home):
        self.home = home
        self.wrapper = ()
        self.variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("CUDA_", "CONDA_", "VIRTUAL_ENV", "XDG_", "LD_", "PYTHON"))
        }
        self.variables |= {
            "HOME": str(home),
            "PATH": "/usr/bin:/bin",
            "FATPATCH_SYSTEM_ROOT": str(home / "system"),
            "FATPATCH_DOWNLOADS": str(downloads.ROOT),
            "MAMBA_ROOT_PREFIX": str(downloads.ROOT / "mamba"),
            "UV_PYTHON": sys.executable,
        }

    def shell(self, command, directory=None):
        tools = f"""uvx() {{ {wheels.BIN}/uvx "$@"; }}; pipx() {{ uvx pipx "$@"; }}
            micromamba() {{ {downloads.micromamba()} "$@"; }}; set -e\n"""
        words = (*self.wrapper, "bash", "-c", tools + command)
        return run(*words, env=self.variables, cwd=directory or self.home)

    def install(self, command):
        """Shows its time under pytest's -rP."""
        start = time.monotonic()
        self.shell(command)
        print(f"{time.monotonic() - start:.1f} s: {command}")

    def pip_install(self, *requirements):
        """One after the other."""
        if not (self.home / "venv").exists():
            run(sys.executable, "-m", "venv", self.home / "venv")
        for requirement in requirements:
            self.install(f"venv/bin/pip install {requirement}")

    def assert_patches(self, program, windows=False):
        """The program may be given as a command that starts it."""
        library = corpus.cupy_windows_library() if windows else corpus.torchvision_from_wheel()
        modules = 1 if windows else 6
        path = shutil.copy(library, self.home)
        said = self.shell(f"{program} add-arch sm_120 {library.name} -v --no-cache 2>&1")
        chosen = rf"using ptxas 1[3-9]\.[\d.]+ at (Z:)?{self.home}/"
        assert re.search(chosen, said.replace("\\", "/"), re.IGNORECASE), said
        assert re.search(rf"sm_\d+: {modules} of {modules} modules? served \({modules} comp", said)
        run(manual.PROGRAM, "check", "sm_120", path)

    def assert_fixes(self, site, names, library, activated):
        """The README's first command, in the environment that `activated` alone puts on the path.

        Its Python then loads a library of its own, and one of NVIDIA's, which must stay as it is.
        """
        own, nvidias = paths = [Path(shutil.copy(library, site / name)) for name in names]

        def observe():
            commands = (f"{activated} python -c '{sidecars.CALL}' {path}" for path in paths)
            return [parse_observation(self.shell(command)) for command in commands]

        before = observe()
        first = manual.commands("README.md", "fatpatch ")[0]
        print(self.shell(f"{activated} {first} --arch rtx5090 --include-nvidia --yes 2>&1"))
        for old, new in zip(before, observe(), strict=True):
            assert_gained(old, new, 120)
        assert own.read_bytes() != library.read_bytes() == nvidias.read_bytes()
        self.shell(f"{activated} fatpatch restore")
        assert own.read_bytes() == library.read_bytes() and observe() == before

    def assert_fixes_linux(self, prefix, library, variable="VIRTUAL_ENV"):
        root = self.home / prefix
        site = next(root.glob("lib/python*/site-packages"))
        activated = f"env PATH={root}/bin {variable}={root}"
        self.assert_fixes(site, ("libown.so", "libcublas.so.12"), library, activated)

    def assert_whole(self, prefix, build):
        """The example of the Python API, a store for every system, and what needs a library."""
        wheels.write(self.home / "dist" / wheels.NAME, wheels.members_for(build.library()))
        assert " written patched/" in self.shell(
            f"{prefix}/bin/python {ROOT}/examples/patch_wheels.py"
        )
        self.shell(f"{prefix}/bin/python -m fatpatch check sm_120 patched/")
        tree = wheels.Environment(self.home / "work").path
        shutil.copy(build.library(), tree / "lib/libcudnn.so.8")
        self.shell(f"{prefix}/bin/fatpatch add-arch sm_120 {tree} --include-nvidia")
        libraries = list(tree.glob("fatpatch-sidecar/fatpatch-sidecar-*.[sd]*"))
        assert len(libraries) == 3
        for path in tree.glob("fatpatch-sidecar/*.so"):
            assert "PATH)" not in run("readelf", "--dynamic", path)
        image = self.home / "a.sqfs"
        FORMATS["squashfs"].pack(build.library(), image)
        self.shell(f"{prefix}/bin/fatpatch add-arch sm_90 {image}")
        ir = build.write("a.ll", "define ptx_kernel void @k() {\nret void\n}")
        self.shell(f"{prefix}/bin/fatpatch pack sm_86 {ir} -o a.fatbin")
        assert list(self.home.glob(f"{prefix}/lib/python*/site-packages/fatpatch/py.typed"))

    def assert_packs(self, program, build):
        """Between them, these formats need every library that the program was linked with."""
        for kind in ("conda", "old conda", "wheel", "tar.xz", "squashfs"):
            form, directory = FORMATS[kind], self.home / kind.replace(" ", "-")
            directory.mkdir()
            form.pack(build.library(), directory / form.name)
            self.shell(f"../{program} add-arch sm_120 {form.name} -o out/", directory)
            (output,) = directory.glob("out/*")
            patched = form.unpack(output, directory / "unpacked")
            assert_gained(build.observe(build.library()), build.observe(patched), 120)

    def assert_links(self, program, build):
        path = shutil.copy(links.simple(build), self.home)
        said = self.shell(f"{program} add-arch sm_120 {path} -v 2>&1")
        assert f"found the linker {self.home}/" in said


@pytest.fixture
def user(tmp_path):
    yield User(tmp_path)
    shutil.rmtree(tmp_path)


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    if given := os.environ.get("FATPATCH_RELEASE"):
        return Path(given).resolve()
    directory = tmp_path_factory.mktemp("dist")
    run(ROOT / "scripts/release", "-o", directory)
    return directory


def wheel_for(dist, platform):
    (wheel,) = dist.glob(f"fatpatch-{manual.VERSION}-py3-none-{platform}.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert not [name for name in archive.namelist() if re.search("ptxas|nvJit|nvlink", name)]
        licences = {name.split("/")[6] for name in archive.namelist() if "h/licenses/" in name}
    assert len(licences) > 8
    return wheel


@pytest.fixture
def wheel(dist):
    return wheel_for(dist, "manylinux_2_2[0-8]_x86_64")


def test_the_checksums_cover_every_file(dist):
    checked = re.findall("(.*): OK", run("sha256sum", "--check", "SHA256SUMS", cwd=dist))
    assert sorted(checked) == sorted(path.name for path in dist.glob("fatpatch*"))
    assert sorted(Path(name).suffix for name in checked) == [".conda"] * 2 + [".gz"] + [".whl"] * 3


def test_another_run_elsewhere_gives_the_same_bytes(dist, tmp_path):
    clone, scratch = tmp_path / "another checkout", tmp_path / "scratch"
    scratch.mkdir()
    run("git", "clone", "--shared", ROOT, clone)
    other = {"TMPDIR": str(scratch), "TZ": "Asia/Tokyo", "CFLAGS": "-O0", "CCACHE_DISABLE": "1"}
    run(clone / "scripts/release", env=os.environ | other, umask=0o077)
    assert (clone / "dist/SHA256SUMS").read_text() == (dist / "SHA256SUMS").read_text()
    assert snapshot(clone / "dist").keys() == snapshot(dist).keys()


def test_from_the_git_url(user, build):
    """This takes the last commit, and the system's libraries."""
    commit = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    user.pip_install(f"git+{ROOT.as_uri()}@{commit}")
    assert not (user.home / "venv/lib/fatpatch").exists()
    user.assert_fixes_linux("venv", build.library(sidecars.DIRECT))
    user.assert_patches("venv/bin/fatpatch")
    user.assert_links("venv/bin/fatpatch", build)
    user.assert_whole("venv", build)


def test_the_readmes_commands_without_the_libraries(user):
    user.variables["PKG_CONFIG_LIBDIR"] = "/nonexistent"
    with_pipx, with_uvx = manual.commands("docs/install.md", "uvx ", "pipx ")
    assert manual.commands("README.md", "pipx ") == [with_pipx]
    assert "add-arch" in user.shell(with_uvx, ROOT)
    user.shell(with_pipx, ROOT)
    user.assert_patches(".local/bin/fatpatch")


def test_the_linux_wheel(user, wheel, build):
    user.pip_install(wheel)
    user.assert_fixes_linux("venv", build.library(sidecars.DIRECT))
    user.assert_patches("venv/bin/fatpatch")
    user.assert_links("venv/bin/fatpatch", build)
    user.assert_whole("venv", build)
    (user.home / "simple.fatbin").write_bytes(channels.kernels())
    said = user.shell("venv/bin/fatpatch add-arch sm_120 --driver=570 simple.fatbin -v 2>&1")
    assert re.search(rf"using ptxas 12\.9\.\d+ at {user.home}/", said), said
    loaded = re.findall(r"=> (\S+)", user.shell("ldd venv/bin/fatpatch"))
    assert all(re.search(r"/lib/fatpatch/|/lib(c|m|dl|pthread|rt)\.so", path) for path in loaded)
    assert "rpath: [$ORIGIN/../lib/fatpatch]" in user.shell("readelf --dynamic venv/bin/fatpatch")
    assert "--shards" in user.shell("venv/bin/fatpatch-slurm --help")
    # On glibc 2.28 itself. The loader is then the program, so fatpatch cannot find its prefix.
    (old,) = portable.compiler().glob("x86_64-*/sysroot/lib64")
    program = f"{old}/ld-2.28.so --library-path {old} venv/bin/fatpatch"
    user.assert_patches(f"VIRTUAL_ENV={user.home}/venv {program}")
    user.assert_packs("venv/bin/fatpatch", build)


def test_the_wheel_for_aarch64(user, dist, build):
    """Python, fatpatch and NVIDIA's ptxas all run under qemu, on glibc 2.28."""
    wheel = wheel_for(dist, "manylinux_2_2[0-8]_aarch64")
    user.wrapper = aarch64.AS_NATIVE
    user.variables["QEMU_LD_PREFIX"] = str(corpus.old_glibc("aarch64", "2.28"))
    user.shell(f"{corpus.aarch64_python()} -m venv --without-pip venv")
    user.install(f"{wheels.BIN}/uv pip install --python venv/bin/python {wheel}")
    (ptxas,) = user.home.glob("venv/lib/*/site-packages/nvidia/cu13/bin/ptxas")
    assert "AArch64" in run("readelf", "--file-header", ptxas)

    cross = aarch64.Builder(build)
    options = (sidecars.DIRECT, f"-Wl,-rpath,{cross.spy.parent}")
    user.assert_fixes_linux("venv", cross.link(*aarch64.LIBRARY, "loads.c", *options))
    user.assert_links("venv/bin/fatpatch", build)
    user.assert_packs("venv/bin/fatpatch", build)


@pytest.mark.parametrize("runner", ["uvx --from", "pipx run --spec"])
def test_running_the_wheel_without_installing(user, wheel, runner):
    user.assert_patches(f"{runner} {wheel} fatpatch")


def test_one_install_and_the_printed_command_serve_every_gpu(user, wheel, build):
    user.pip_install(wheel)
    ptx = build.write("a.ptx", build.ptx().replace("sm_52", "sm_35"))
    refusal = user.shell(f"! venv/bin/fatpatch pack sm_35,sm_120 {ptx} -o a.fatbin 2>&1")
    user.shell("venv/bin/" + re.search(r'pip install .*"', refusal)[0])
    said = user.shell(f"venv/bin/fatpatch pack sm_35,sm_120 {ptx} -o a.fatbin -v 2>&1")
    assert {"11", "13"} <= set(re.findall(rf"using ptxas (\d+)\S* at {user.home}", said))
    assert "release 12.9" in user.shell("venv/lib/*/site-packages/nvidia/cuda_nvcc/bin/ptxas -V")


def test_a_frameworks_pins_stay(user, wheel):
    """These are TensorFlow 2.18's."""
    user.pip_install("nvidia-cuda-nvcc-cu12==12.5.82 nvidia-nvjitlink-cu12==12.5.82")
    before = set(user.shell("venv/bin/pip freeze").splitlines())
    user.pip_install(wheel)
    assert set(user.shell("venv/bin/pip freeze").splitlines()) > before


def test_the_conda_package(user, dist, build):
    shutil.copytree(dist / "channel", user.home / "dist/channel")
    (create,) = manual.commands("docs/install.md", "micromamba ")
    user.install(create.replace("-n fatpatch", "--yes --prefix ./env") + " cuda-version=12.6")
    ptx = build.write("a.ptx", build.ptx())
    assert "using ptxas 12.6" in user.shell(
        f"env/bin/fatpatch pack sm_52 {ptx} -o b.fatbin -v 2>&1"
    )
    # Not every mirror of conda-forge has CUDA 13.4.
    user.shell("env/bin/python -m pip install 'nvidia-cuda-nvcc>=13.4'")
    user.assert_fixes_linux("env", build.library(sidecars.DIRECT), "CONDA_PREFIX")
    user.assert_patches("env/bin/fatpatch")
    user.assert_links("env/bin/fatpatch", build)
    user.shell("micromamba install --yes --prefix ./env -c conda-forge libllvm20")
    user.assert_whole("env", build)
    assert "--shards" in user.shell("env/bin/fatpatch-slurm --help")
    user.shell(f"cc {ROOT}/examples/add_arch.c -Ienv/include -Lenv/lib -lfatbin")


def test_the_windows_wheel(user, wine, dist, build_windows):
    wheel = wheel_for(dist, "win_amd64")
    options = ("--platform", "win_amd64", "--python-version", "3.7", "--only-binary", ":all:")
    needs = [wheel, "pip", "setuptools", "wheel", "pipx"]
    # pip reads markers as for the Python that runs it, so it would miss these.
    needs += ["colorama", "importlib-metadata", "typing-extensions"]
    downloads.pip("download", *options, "-d", user.home / "bundle", *needs)
    python = corpus.tensorflow_windows_environment()
    user.variables |= {name: value for name, value in wine.variables.items() if "WINE" in name}
    user.variables |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": f"Z:{user.home}/bundle"}
    user.variables |= {"WINEPATH": f"{python}/Library/bin", "PIPX_HOME": f"Z:{user.home}/pipx"}
    launch = " ".join(wine.command)
    user.shell(f"{launch} {python}/python.exe -m venv venv")
    user.install(f"{launch} venv/Scripts/python.exe -m pip install fatpatch")
    root = f"Z:{user.home}/venv"
    path = f"{root}/Scripts;{python}/Library/bin;{build_windows.spy.parent}"
    user.assert_fixes(
        user.home / "venv/Lib/site-packages",
        ("own.dll", "cublas64_12.dll"),
        build_windows.mingw(sidecars.DIRECT),
        f"WINEPATH='{path}' VIRTUAL_ENV={root} {launch}",
    )
    user.shell(f"{launch} venv/Scripts/python.exe -m pip install pipx")
    user.assert_patches(f"{launch} venv/Scripts/fatpatch.exe", windows=True)
    # pipx's own copy must not lean on the ptxas of this environment.
    shutil.rmtree(user.home / "venv/Lib/site-packages/nvidia")
    user.assert_patches(f"{launch} venv/Scripts/python.exe -m pipx run fatpatch", windows=True)

    user.variables["PIPX_BIN_DIR"] = f"Z:{user.home}/apps"
    user.shell(f"{launch} venv/Scripts/python.exe -m pipx install fatpatch")
    user.assert_patches(f"{launch} apps/fatpatch.exe", windows=True)
