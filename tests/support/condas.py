"""Small conda packages, made by conda's own tool, and the real clients that install them."""

import hashlib
import json
import os
import shlex
import tempfile
from functools import cache
from pathlib import Path

from devkit import corpus, downloads
from support import wheels
from support.tools import run

STEM = "demo-1.0-h123_4"
SITE = "lib/python3.11/site-packages"
LIBRARY = f"{SITE}/{wheels.LIBRARY}"
TWIN = "lib/libtwin.so"
LINK = "lib/libfixture.so"
ODD_NAME = "share/" + "long-" * 30 + "é.txt"
PLACEHOLDER = "/build/" + "placehold_" * 24


def describe(root, name, link_type="hardlink"):
    content = (root / name).read_bytes()
    digest = hashlib.sha256(content).hexdigest()
    return {"_path": name, "path_type": link_type, "sha256": digest, "size_in_bytes": len(content)}


@cache
def package(build, extension, placeholder=PLACEHOLDER):
    """Holds a Python package with a library that has a prefix placeholder, and links."""
    root = build.path("tree")
    library = build.library(f"-Wl,-rpath,{placeholder}/lib")
    files = {f"{SITE}/{name}": content for name, content in wheels.members_for(library).items()}
    files |= {TWIN: build.library().read_bytes(), ODD_NAME: b"text\n"}
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    (root / LINK).symlink_to("libtwin.so")
    (root / f"{TWIN}.1").hardlink_to(root / TWIN)

    paths = [describe(root, name) for name in [*files, f"{TWIN}.1"]]
    paths += [describe(root, LINK, "softlink")]
    next(p for p in paths if p["_path"] == LIBRARY).update(
        prefix_placeholder=placeholder, file_mode="binary"
    )
    index = {"name": "demo", "version": "1.0", "build": "h123_4", "build_number": 4, "depends": []}
    index |= {"subdir": "linux-64", "timestamp": 1600000000000}
    (root / "info").mkdir()
    (root / "info/index.json").write_text(json.dumps(index))
    (root / "info/paths.json").write_text(json.dumps({"paths": paths, "paths_version": 1}))
    (root / "info/files").write_text("".join(f"{p['_path']}\n" for p in paths))
    (root / "info/has_prefix").write_text(f"{placeholder} binary {LIBRARY}\n")
    run(corpus.conda_tools() / "cph", "create", root, STEM + extension, "--out-folder", root.parent)
    return root.with_name(STEM + extension)


def pack(path, files, build="h123_4"):
    """A package of just these files, in the format that the path's name gives."""
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)
        files = [name for name in files if not name.startswith("info/")]
        paths = {"paths": [describe(root, name) for name in files], "paths_version": 1}
        index = {"name": "demo", "version": "1.0", "build": build, "build_number": 4}
        (root / "info").mkdir(exist_ok=True)
        (root / "info/index.json").write_text(json.dumps(index | {"subdir": "linux-64"}))
        (root / "info/paths.json").write_text(json.dumps(paths))
        (root / "info/files").write_text("".join(f"{name}\n" for name in files))
        path.parent.mkdir(parents=True, exist_ok=True)
        run(corpus.conda_tools() / "cph", "create", root, path.name, "--out-folder", path.parent)
    return path


def extract(path, root):
    run(corpus.conda_tools() / "cph", "extract", path, "--dest", root)
    return root


def assert_sound(root):
    for entry in json.loads((root / "info/paths.json").read_text())["paths"]:
        assert entry == entry | describe(root, entry["_path"], entry["path_type"])


class Clients:
    """conda and micromamba, with a home and a package cache of their own, and no channel."""

    def __init__(self, directory):
        self.prefix = directory / "env"
        self.cache = directory / "home/pkgs"
        home = self.cache.parent
        home.mkdir()
        (home / ".condarc").write_text(f"channels: [{home.as_uri()}]\ndefault_channels: []\n")
        (home / "noarch").mkdir()
        (home / "noarch/repodata.json").write_text("{}")
        self.variables = {
            "PATH": f"{corpus.conda_tools()}:{downloads.micromamba().parent}:{os.defpath}",
            "HOME": str(home),
            "LC_ALL": "C.UTF-8",
            "CONDA_PKGS_DIRS": str(self.cache),
            "CONDA_NUMBER_CHANNEL_NOTICES": "0",
            "MAMBA_ROOT_PREFIX": str(home),
        }

    def shell(self, command, active=False):
        variables = self.variables | ({"CONDA_PREFIX": str(self.prefix)} if active else {})
        return run("bash", "-c", command, env=variables)

    def create(self, client, *arguments):
        # These make conda refuse a wrong size or hash in paths.json.
        checks = ["CONDA_SAFETY_CHECKS=enabled", "CONDA_EXTRA_SAFETY_CHECKS=true"] * (
            client == "conda"
        )
        self.shell(
            shlex.join(
                map(
                    str,
                    [
                        "env",
                        *checks,
                        client,
                        "create",
                        "--yes",
                        "--prefix",
                        self.prefix,
                        *arguments,
                    ],
                )
            )
        )

    def doctor(self):
        return self.shell(
            f"conda doctor altered-files --verbose --prefix {shlex.quote(str(self.prefix))}"
        )
