"""What lies inside an image of any kind: a sidecar store, and what doctor sees."""

import os
import re
import shutil

import pytest

from support import oci, sidecars, squash
from support.builds import assert_gained, parse_observation
from support.environments import Doctor, Environment, Tree, modern, ptx
from support.tools import run, snapshot


class Image:
    """Of a directory. `variables` are given as each kind keeps them."""

    def __init__(self, kind, directory):
        self.kind, self.directory, self.count = kind, directory, 0

    def pack(self, root, name="app", **variables):
        path = self.directory / name
        if self.kind == "oci":
            image = ("--image", f"{path}:v1")
            run("umoci", "init", "--layout", path)
            run("umoci", "new", *image)
            run("umoci", "insert", *oci.ROOTLESS, *image, root, "/")
            run("umoci", "config", *image, *(f"--config.env={n}={v}" for n, v in variables.items()))
            return path
        lines = "".join(f'export {n}="${{{n}:-"{v}"}}"\n' for n, v in variables.items())
        script = root / ".singularity.d/env/10-docker2singularity.sh"
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(f"#!/bin/sh\n{lines}")
        return squash.make_sif(squash.make(root, self.directory / "root.sqfs"), path)

    def unpack(self, path):
        self.count += 1
        place = self.directory / f"unpacked{self.count}"
        if self.kind == "oci":
            return oci.Layout(path).unpack().parent.rename(place) / "rootfs"
        return squash.unpack(squash.dump(path, 2, place.with_suffix(".sqfs")), place)


@pytest.fixture(params=["oci", "sif"])
def image(request, fatpatch):
    return Image(request.param, fatpatch.directory)


@pytest.fixture
def program(build):
    return build.executable(sidecars.DIRECT)


@pytest.fixture
def root(fatpatch, program):
    """The program, with all that it loads."""
    root = Tree(fatpatch.directory / "root")
    root.write("app", program.read_bytes())
    for path in [
        *re.findall(r"(/\S+) \(0x", run("ldd", program)),
        "/lib/x86_64-linux-gnu/libdl.so.2",
        "/lib/x86_64-linux-gnu/libpthread.so.0",
    ]:
        (root.path / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root.path / path[1:])
    return root


def start_in(root):
    enter = ["unshare", *["--map-root-user"] * (os.geteuid() != 0), f"--root={root}"]
    result = sidecars.start(*enter, "/app")
    assert result.stderr == ""
    return parse_observation(result.stdout)


def test_a_container_uses_its_store_as_it_is_started(fatpatch, build, image, root, program):
    path = image.pack(root.path)
    arguments = (path, "--sidecar-only", "-o", "stored")
    fatpatch.run("sm_90", *arguments)
    assert "an earlier run added" in fatpatch.run("sm_120", *arguments, status=2).stderr
    fatpatch.run("sm_90,sm_120", *arguments)
    stored = fatpatch.directory / "stored"
    unpacked = image.unpack(stored)
    assert snapshot(root.path).items() < snapshot(unpacked).items()
    assert_gained(build.observe(program), start_in(unpacked), 90, 120)

    assert fatpatch["check"].json("sm_120", stored).totals["in_sidecar"] == 4
    fatpatch["verify"].run(stored)
    assert fatpatch.json("sm_120", stored, "--sidecar").input["action"] == "unchanged"
    fatpatch.run("sm_80", stored, "--sidecar-only")
    unpacked = image.unpack(stored)
    (file,) = sidecars.manifests(unpacked / sidecars.STORE)["."]["file"]
    assert len(sidecars.packs(unpacked / sidecars.STORE)) == len(file["keys"])
    assert_gained(build.observe(program), start_in(unpacked), 80, 90, 120)
    fatpatch["restore"].run(stored)
    assert snapshot(image.unpack(stored)) == snapshot(root.path)


def test_nvidias_library_is_stored_and_the_rest_patched(fatpatch, build, image, root):
    theirs = build.slow_library("-s").read_bytes()
    root.write("usr/lib/libcublas.so.12", theirs)
    root.write("etc/ld.so.preload", "# kept\n")
    path = image.pack(root.path)
    (step,) = fatpatch.json("sm_120", path, "-o", "out", status=1).input["next_steps"]
    for _ in range(2):
        report = fatpatch.json(*step["arguments"][2:])
        assert [file["action"] for file in report.files] == ["written", "stored"]
    unpacked = image.unpack(fatpatch.directory / "out")
    assert (unpacked / "usr/lib/libcublas.so.12").read_bytes() == theirs
    preload = (unpacked / "etc/ld.so.preload").read_text()
    assert preload == f"# kept\n/{sidecars.STORE}/{sidecars.PRELOADED}\n".replace(
        "$PLATFORM", "x86_64"
    )

    (unpacked / "etc/ld.so.preload").unlink()
    report = fatpatch["verify"].json(image.pack(unpacked, "broken"), status=1)
    assert [finding["name"] for finding in report.input["findings"]] == ["unused-sidecar"]


def test_the_python_of_a_squashed_environment_uses_its_store(fatpatch, build, venv):
    image = squash.make(venv.path, fatpatch.directory / "env.sqfs")
    fatpatch.run("sm_120", image, "--sidecar-only")
    mounted = squash.unpack(image)
    (library,) = mounted.rglob("demo/*.so")
    seen = parse_observation(run(mounted / "bin/python", "-c", sidecars.CALL, library))
    assert {tuple(sidecars.cubins(text)[-1:]) for kind, text in seen if kind == "wrapped"} == {
        (120,)
    }


def test_a_store_that_the_images_build_made_counts(fatpatch, image, root, build):
    (root.path / "app").unlink()
    Environment(root.path / "opt/env", build).library("lib/libsolver.so", ptx(build))
    fatpatch.run("sm_120", root.path / "opt/env", "--sidecar-only")
    assert fatpatch["check"].json("sm_120", image.pack(root.path)).totals["in_sidecar"] == 1


def test_doctor_goes_by_the_images_own_variables_and_files(fatpatch, build, image):
    doctor = Doctor(fatpatch)
    root = Tree(fatpatch.directory / "root")
    env = Environment(root.path / "opt/env", build)
    env.torch(modern(build), needs=("libcudart.so.12",))
    root.write("usr/local/cuda-12.8/lib64/libcudart.so.12")
    (root.path / "usr/local/cuda").symlink_to("/usr/local/cuda-12.8")
    doctor.variables |= {
        "LD_LIBRARY_PATH": str(doctor.system.write("lib/libcudart.so.12").parent),
        "CUDA_FORCE_PTX_JIT": "1",
    }
    finding = doctor.expect(image.pack(root.path, "lost"), "sm_120", faults=["library-off-path"])
    assert "/usr/local/cuda" in finding["text"] and "/opt/env in the image" in finding["text"]
    found = {"LD_LIBRARY_PATH": "/usr/local/cuda/lib64"}
    doctor.expect(image.pack(root.path, "found", **found), "sm_120")
    forced = image.pack(root.path, "forced", **found, CUDA_FORCE_PTX_JIT="1")
    doctor.expect(forced, "sm_120", faults=["jit-forced"])
    root.write("etc/ld.so.cache", b"\0/usr/local/cuda/lib64/libcudart.so.12\0")
    doctor.expect(image.pack(root.path, "cached"), "sm_120")
