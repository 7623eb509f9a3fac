"""What users do to an image, and what must hold after each step.

Other tools unpack the image, and its program is started in the result. The invariants:

1. The program runs, and hands CUDA what it did before, with nothing but cubins added.
2. A GPU that was asked for stays served, until a restore or a new copy of the program.
3. Files that are not ours to change stay as they are, and the records of packages stay true.
4. `check` says what the program shows, and a repeated run changes nothing.
5. The image has at most one layer of ours on each of the user's, and no layer that nothing uses.
6. The provenance record is true of each patched file, until the user replaces one. `verify` finds
   a fault just then.
"""

import json
import os
import re
import shutil
import tarfile
import tempfile
from pathlib import Path

from devkit import fatbins
from support import oci, provenance, sidecars, squash, wheels
from support.builds import parse_observation
from support.tools import run, sha256, snapshot

GPUS = ("sm_90", "sm_120")
KINDS = ("layout", "docker", "squashfs", "sif")
LAYERED = KINDS[:2]
LIBRARY = f"site/{wheels.LIBRARY}"
RECORD = "site/demo-1.0.dist-info/RECORD"
PATCHABLE = {"app", "twin", LIBRARY, RECORD}
OURS = (sidecars.STORE, "etc/ld.so.preload", provenance.NAME)


def entries_of(observation):
    texts = [text for kind, text in observation if kind in ("wrapped", "bare")]
    assert texts
    return [fatbins.entries(bytes.fromhex(text)) for text in texts]


class World:
    def __init__(self, fatpatch, build, kind):
        self.fatpatch, self.build = fatpatch, build
        self.directory = Path(tempfile.mkdtemp(dir=fatpatch.directory))
        self.steps, self.count = [kind], 0
        self.program = build.executable(sidecars.DIRECT)
        self.original = entries_of(build.observe(self.program))
        self.served, self.is_pruned = set(), False
        self.root = self.make_root()
        self.files = oci.listing(self.root)
        self.kind, self.image = kind, self.pack(self.root, kind)
        self.users_layers = 1

    def close(self):
        shutil.rmtree(self.directory)

    def new_path(self):
        self.count += 1
        return self.directory / str(self.count)

    def make_root(self):
        root = self.new_path()
        members = wheels.members_for(self.build.library())
        for name, content in members.items():
            (root / "site" / name).parent.mkdir(parents=True, exist_ok=True)
            (root / "site" / name).write_bytes(content)
        shutil.copy(self.program, root / "app")
        os.link(root / "app", root / "twin")
        (root / "etc").mkdir()
        libraries = re.findall(r"(/\S+) \(0x", run("ldd", self.program))
        libc = next(Path(path) for path in libraries if "libc.so" in path)
        for path in [*libraries, *map(libc.with_name, ("libdl.so.2", "libpthread.so.0"))]:
            (root / str(path)[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, root / str(path)[1:])
        for path in root.rglob("*"):
            os.utime(path, (1_600_000_000,) * 2)
        return root

    def pack(self, root, kind):
        path = self.new_path()
        if kind == "squashfs":
            return squash.make(root, path, *squash.ENROOT)
        if kind == "sif":
            return squash.make_sif(squash.make(root, self.new_path(), "-comp", "lz4"), path)
        run("umoci", "init", "--layout", path)
        run("umoci", "new", "--image", f"{path}:v1")
        run("umoci", "insert", *oci.ROOTLESS, "--image", f"{path}:v1", root, "/")
        return self.from_layout(path, kind)

    def from_layout(self, layout, kind):
        if kind == "layout":
            return layout
        path = self.new_path()
        oci.copy(f"oci:{layout}:v1", f"docker-archive:{path}:example.test/app:v1")
        return path

    def as_layout(self):
        if self.kind == "layout":
            return oci.Layout(self.image)
        plain, path = self.new_path(), self.new_path()
        oci.copy(f"docker-archive:{self.image}", f"dir:{plain}", "--dest-decompress")
        oci.copy(f"dir:{plain}", f"oci:{path}:v1", "--dest-compress-level=1")
        return oci.Layout(path)

    def unpack(self):
        if self.kind in LAYERED:
            return self.as_layout().unpack().parent.rename(self.new_path()) / "rootfs"
        image = squash.dump(self.image, 2, self.new_path()) if self.kind == "sif" else self.image
        return squash.unpack(image, self.new_path())

    def content(self):
        return snapshot(self.image) if self.image.is_dir() else sha256(self.image)

    def expect(self, number, holds, *shown):
        assert holds, f"invariant {number} is broken: {shown}\nsteps: {self.steps}"

    def take(self, verb, *arguments):
        self.steps.append((verb, *arguments))
        before = self.content()
        getattr(self, verb)(*arguments)
        is_ours = verb not in ("build_on", "convert", "configure") and self.content() != before
        self.root = self.unpack()
        seen = self.observe()
        self.expect(2, self.served <= seen, self.served, seen)
        self.check_files()
        self.check_verdicts(seen)
        self.check_record(must_be_true=is_ours)
        if self.kind in LAYERED:
            self.check_layers()

    def patch(self, gpu, way=""):
        self.fatpatch.run(gpu, self.image, *way.split())
        self.served.add(gpu)
        before = self.content()
        self.fatpatch.run(gpu, self.image, *way.split())
        self.expect(4, self.content() == before, "a second run changed the image")

    def patch_copy(self, gpu, way=""):
        before, output = self.content(), self.new_path()
        for _ in range(2):
            self.fatpatch.run(gpu, self.image, *way.split(), "-o", output)
        self.expect(3, self.content() == before, "the input changed")
        self.image = output if output.exists() else self.image
        self.served.add(gpu)

    def follow(self, gpu):
        report = json.loads(self.fatpatch["check"].attempt(gpu, self.image, "--json").stdout)
        for step in report["inputs"][0]["next_steps"]:
            _, verb, *arguments = step["arguments"]
            self.fatpatch[verb].run(*arguments)
        self.served.add(gpu)

    def prune(self):
        """A file that a store serves is left, which gives status 1."""
        result = self.fatpatch["prune"].attempt("--keep", ",".join(GPUS), self.image, "--yes")
        is_left = "sidecar store serves only as it is" in result.stdout
        self.expect(4, result.returncode == is_left, result.stdout, result.stderr)
        self.is_pruned = True

    def restore(self):
        before = self.content()
        if self.fatpatch["restore"].attempt(self.image).returncode:
            self.expect(3, self.is_pruned and self.content() == before, "restore failed")
            return
        self.served.clear()
        files = oci.listing(self.unpack())
        if self.content() == before:
            files.pop(provenance.NAME, None)
        self.expect(3, self.is_pruned or files == self.files, files.keys() ^ self.files.keys())

    def convert(self, kind):
        """As skopeo, enroot and Apptainer do. Nothing turns a squashfs back into layers."""
        if kind not in LAYERED:
            self.kind, self.image = kind, self.pack(self.root, kind)
        elif self.kind in LAYERED:
            self.kind, self.image = kind, self.from_layout(self.as_layout().path, kind)

    def build_on(self, what):
        """A later step of the user's: a new file, or the program once more."""
        added = self.new_path()
        added.mkdir()
        if what == "program":
            os.link(shutil.copy(self.program, added / "app"), added / "twin")
            self.served.clear()
        else:
            (added / f"note{self.count}").write_text("mine")
        for path in added.iterdir():
            os.utime(path, (1_600_000_000,) * 2)
        self.files |= oci.listing(added)
        if self.kind not in LAYERED:
            run("cp", "-a", "--remove-destination", f"{added}/.", self.root)
            self.image = self.pack(self.root, self.kind)
            return
        layout = self.as_layout().path
        run("umoci", "insert", *oci.ROOTLESS, "--image", f"{layout}:v1", added, "/")
        self.image = self.from_layout(layout, self.kind)
        self.users_layers += 1

    def configure(self):
        if self.kind in LAYERED:
            layout = self.as_layout().path
            run("umoci", "config", "--image", f"{layout}:v1", f"--config.env=N{self.count}=1")
            self.image = self.from_layout(layout, self.kind)

    def observe(self):
        """Gives the GPUs for which each of the program's modules has a cubin."""
        user = ["--map-root-user"] * (os.geteuid() != 0)
        result = sidecars.attempt("unshare", *user, f"--root={self.root}", "/app")
        self.expect(1, (result.returncode, result.stderr) == (0, ""), result)
        seen = set(GPUS)
        for old, new in zip(
            self.original, entries_of(parse_observation(result.stdout)), strict=True
        ):
            kept = [each for each in old if each.kind != fatbins.CUBIN or not self.is_pruned]
            added = [each for each in new if each not in old]
            self.expect(1, all(each in new for each in kept), "an entry was lost")
            self.expect(1, all(each.kind == fatbins.CUBIN for each in added), "PTX was added")
            seen &= {f"sm_{each.arch}" for each in added}
        return seen

    def check_files(self):
        files = {n: facts for n, facts in oci.listing(self.root).items() if not n.startswith(OURS)}
        self.expect(3, files.keys() == self.files.keys(), files.keys() ^ self.files.keys())
        for name, facts in files.items():
            end = -1 if name in PATCHABLE else None
            self.expect(3, facts[:end] == self.files[name][:end], name, facts)
        recorded = wheels.record_hash((self.root / LIBRARY).read_bytes())
        self.expect(3, recorded in (self.root / RECORD).read_text(), "RECORD is wrong")

    def check_verdicts(self, seen):
        result = self.fatpatch["check"].attempt(",".join(GPUS), self.image, "--json")
        files = json.loads(result.stdout)["inputs"][0]["files"]
        (program,) = (each for each in files if Path(each["path"]).name == "app")
        grades = dict(zip(GPUS, (each["grade"] for each in program["totals"]), strict=True))
        self.expect(4, grades == {gpu: "native" if gpu in seen else "jit" for gpu in GPUS}, grades)

    def untrue_files(self, root):
        path = root / provenance.NAME
        files = provenance.Record(path.read_bytes()).files if path.exists() else {}
        for name in ("app", LIBRARY):
            original, now = self.files[name][-1][1], sha256(root / name)
            if name in files:
                if (files[name].before, files[name].after) != (original, now):
                    yield name
            elif now != original:
                yield name

    def check_record(self, must_be_true):
        untrue = list(self.untrue_files(self.root))
        self.expect(6, not (untrue and must_be_true), untrue)
        result = self.fatpatch["verify"].attempt(self.image)
        self.expect(6, result.returncode == bool(untrue), untrue, result.stdout, result.stderr)

    def check_layers(self):
        if self.kind == "layout":
            layout = oci.Layout(self.image)
            layers = layout.read()["layers"]
            stored = [path.read_bytes()[:1] for path in self.image.glob("blobs/*/*")]
        else:
            with tarfile.open(self.image) as archive:
                layers = json.load(archive.extractfile("manifest.json"))[0]["Layers"]
                files = (each for each in archive if each.isfile() and "VERSION" not in each.name)
                stored = [archive.extractfile(each).read(1) for each in files]
        self.expect(5, len(layers) <= 2 * self.users_layers, layers)
        distinct = len({str(each) for each in layers})
        self.expect(5, sum(start not in b"{[" for start in stored) == distinct, "unused layers")
