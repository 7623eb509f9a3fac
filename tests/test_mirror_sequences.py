"""Sequences of what happens to a mirror, against a model of what it must then offer.

A failure prints its steps.
"""

import hashlib
import json
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
import zstandard
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from devkit import channels, corpus, fatbins
from support import mirrors, wheels
from support.exploring import run_sequences
from support.mirrors import KERNELS
from support.tools import sha256, snapshot

NAMES = [
    "packages/demo-1-py3-none-any.whl",
    "packages/demo-2-py3-none-any.whl",
    "linux-64/demo-1-h1_0.conda",
    "linux-64/demo-2-h1_0.conda",
]
ANCHOR = "anchor-1-py3-none-any.whl"


@dataclass
class Package:
    """What the model knows of one name."""

    content: int | None = None  # In the source.
    has_record: bool = True
    published: int | None = None
    has_left: str = ""  # "--withdraw" or "--delete"


def original_of(name):
    return re.sub(r"-0fatpatch\d+|_fatpatch\d+", "", name)


def cubins_of(path):
    """The major version of CUDA that made each, by its GPU. CUDA 13 raised the ELF ABI to 8."""
    if path.suffix == ".whl":
        content = wheels.read(path, KERNELS)
    else:
        tar = zstandard.ZstdDecompressor().decompressobj()
        content = tar.decompress(wheels.read(path, f"pkg-{path.stem}.tar.zst"))
    entries = [entry for each in fatbins.containers(content) for entry in fatbins.entries(each)]
    return {e.arch: 13 if e.payload[8] >= 8 else 12 for e in entries if e.kind == fatbins.CUBIN}


class World:
    def __init__(self, fatpatch):
        self.home = Path(tempfile.mkdtemp(dir=fatpatch.directory))
        self.program = fatpatch["mirror"]
        self.program.directory = self.home
        self.source, self.root = self.home / "source", self.home / "public"
        self.channel = mirrors.Channel(self.source / "linux-64")
        self.packages = {name: Package() for name in NAMES}
        self.hashes, self.times, self.kept, self.steps = {}, {}, set(), []
        channels.wheel(self.source / ANCHOR, {})
        self.channel.add("anchor-1-0.conda", {"text": b""})

    def take(self, verb, *arguments):
        self.steps.append((verb, *arguments))
        try:
            getattr(self, verb)(*arguments)
        except AssertionError as fault:
            fault.add_note(f"The steps: {self.steps}")
            raise

    def put(self, name, content):
        files = {KERNELS: channels.kernels(content)}
        self.packages[name].content, self.packages[name].has_record = content, True
        if name.endswith(".whl"):
            channels.wheel(self.source / Path(name).name, files)
        else:
            self.channel.add(Path(name).name, files)

    def remove(self, name):
        self.packages[name].content = None
        (self.source / name.removeprefix("packages/")).unlink(missing_ok=True)

    def drop_record(self, name):
        if self.channel.records.pop(Path(name).name, None):
            self.packages[name].has_record = False
            self.channel.save()

    def lose(self, index):
        """A package, an index, or the seal."""
        files = sorted(snapshot(self.root).keys() - {".fatpatch/state"})
        files = [name for name in files if not name.endswith(".metadata")]
        lost = files[index % len(files)]
        (self.root / lost).unlink()
        self.kept.discard(lost)

    def copy_without_times(self):
        moved = self.root.rename(self.home / "moved")
        shutil.copytree(moved, self.root, copy_function=shutil.copy)
        shutil.rmtree(moved)

    def command(self, gpu, cuda):
        self.program.ptxas = [(corpus.cuda12 if cuda == 12 else corpus.newest_cuda)() / "ptxas"]
        return f"sm_{gpu}", "source", "-o", "public", "--fail-on=never"

    def dry_run(self, gpu, option):
        before = snapshot(self.root)
        self.program.attempt(*self.command(gpu, 13), "--dry-run", *option.split())
        assert snapshot(self.root) == before

    def kill_and_run(self, call, gpu, cuda, option):
        before = self.offered()
        faulty = self.program["mirror"]
        arguments = self.command(gpu, cuda)
        faulty.ptxas = self.program.ptxas
        faulty.use_faulty()
        faulty.variables = faulty.variables | {"ONCE_PER_STACK": "1", "KILL_AT": str(call)}
        faulty.attempt(*arguments, "-j1", *option.split())
        lost = {name for name in before if name not in self.kept}
        self.assert_true(self.offered(), but=lost)
        self.run(gpu, cuda, option)

    def foresee(self, option):
        """Brings the model up to date, and gives whether the run must refuse a package."""
        is_refused = False
        for package in self.packages.values():
            if package.content is None:
                if package.published is not None and option in ("--withdraw", "--delete"):
                    package.has_left = "--delete" if package.has_left == "--delete" else option
            elif package.has_record and package.published in (None, package.content):
                package.published, package.has_left = package.content, ""
            else:
                is_refused |= package.has_record
        return is_refused

    def run(self, gpu, cuda, option):
        status = 2 * self.foresee(option)
        arguments = (*self.command(gpu, cuda), *option.split())
        self.program.run(*arguments, status=status)
        listed = self.offered()
        self.assert_true(listed)
        self.assert_as_foreseen(listed, gpu, option)
        before = snapshot(self.root)
        self.program.run(*arguments, status=status)
        assert snapshot(self.root) == before, "a second run changed it"
        self.assert_gate_judges_the_newest(listed, gpu)

    def offered(self):
        """Each file that an index names: whether it is offered, and its entry or record."""
        listed = {}
        for page in self.root.glob("simple/*/index.json"):
            for file in json.loads(page.read_text())["files"]:
                file["sha256"] = file["hashes"]["sha256"]
                listed[f"packages/{file['filename']}"] = (not file.get("yanked"), file)
        if (folder := self.root / "linux-64").joinpath("repodata.json").exists():
            listed |= {f"linux-64/{n}": (True, r) for n, r in mirrors.records(folder).items()}
            listed |= {f"linux-64/{n}": (False, {}) for n in mirrors.repodata(folder)["removed"]}
        return listed

    def assert_true(self, listed, but=()):
        """No name ever has other bytes or another time, and each index tells the truth."""
        for name, digest in snapshot(self.root).items():
            if name.endswith((".whl", ".conda", ".metadata")) and not name.startswith("."):
                assert self.hashes.setdefault(name, digest) == digest, name
        for name, (_, entry) in listed.items():
            if name in but:
                continue
            assert entry.get("sha256", self.hashes[name]) == sha256(self.root / name), name
            time = entry.get("upload-time")
            assert self.times.setdefault(name, time) == time, name
            if "build" in entry and "demo" in name:
                newest = max(cubins_of(self.root / name).values(), default=0)
                assert entry.get("constrains", []) == [f"__cuda >={newest}"] * bool(newest), name

    def assert_as_foreseen(self, listed, gpu, option):
        on_disk = {name for name in snapshot(self.root) if name.endswith((".whl", ".conda"))}
        assert on_disk == listed.keys()
        for name, package in self.packages.items():
            files = sorted((each for each in listed if original_of(each) == name), key=order)
            is_offered = package.has_record and not package.has_left
            assert all(listed[each][0] == is_offered for each in files), name
            earlier = {each for each in self.kept if original_of(each) == name}
            if package.has_left == "--delete" or package.published is None:
                assert not files, name
            elif option.startswith("--keep"):
                assert len(set(files) - {name}) <= int(option[-1]) and earlier & {name} <= {*files}
            else:
                assert earlier <= set(files), name
            if is_offered and package.content is not None and package.content == package.published:
                assert name in files
            if is_offered and files:
                assert gpu in cubins_of(self.root / files[-1]), name
        self.kept = set(listed)
        for page in self.root.glob("simple/*/index.html"):
            for link in re.findall(r"<a .*", page.read_text()):
                is_offered, entry = listed["packages/" + re.search(">(.*?)</a>", link)[1]]
                assert entry["sha256"] in link and is_offered != ("data-yanked" in link)
        with zstandard.open(self.root / "linux-64/repodata.json.zst") as file:
            plain = self.root / "linux-64/repodata.json"
            assert hashlib.sha256(file.read()).hexdigest() == sha256(plain)

    def assert_gate_judges_the_newest(self, listed, gpu):
        newest = {original_of(name): name for name in sorted(listed, key=order) if listed[name][0]}
        report = self.program["check"].json(f"sm_{gpu}", "public", "--fail-on=never")
        judged = report["inputs"][1:]
        assert {each["path"].removeprefix("public/") for each in judged} == {*newest.values()}
        assert not any(each["totals"][0]["needs_jit"] for each in judged)

    def install(self, client, cuda):
        """A real client takes the newest revision that suits it, of the newest version."""
        listed = self.offered()
        folder = "packages" if client == "uv" else "linux-64"
        names = [name for name in listed if name.startswith(f"{folder}/demo") and listed[name][0]]
        if client != "uv":
            names = [n for n in names if max(cubins_of(self.root / n).values(), default=0) <= cuda]
        if not names:
            return
        expected = self.root / max(names, key=order)
        with tempfile.TemporaryDirectory(dir=self.home) as home, mirrors.serve(self.root) as server:
            if client == "uv":
                gpus = mirrors.PythonClient("uv", Path(home), server.url).install("demo")
            else:
                solver = mirrors.CondaClient(client, Path(home), server.url)
                solver.use_driver(f"{cuda}.0")
                gpus = solver.install("demo")
        assert sorted(gpus) == sorted(cubins_of(expected))


def order(name):
    return original_of(name), "fatpatch" in name, name


names = st.sampled_from(NAMES)
gpus = st.sampled_from([75, 80, 90])
cudas = st.sampled_from([12, 13])
options = st.sampled_from(
    ["", "--withdraw", "--delete", "--keep-revisions=1", "--keep-revisions=2"]
)


class Sequences(RuleBasedStateMachine):
    def __init__(self, fatpatch):
        super().__init__()
        self.world = World(fatpatch)
        self.take = self.world.take

    def teardown(self):
        shutil.rmtree(self.world.home)

    @initialize(gpu=gpus, cuda=cudas)
    def start(self, gpu, cuda):
        for name in NAMES[:3]:
            self.take("put", name, 0)
        self.take("run", gpu, cuda, "")

    @rule(name=names, content=st.sampled_from([0, 0, 1]), gpu=gpus, cuda=cudas, option=options)
    def put(self, name, content, gpu, cuda, option):
        self.take("put", name, content)
        self.take("run", gpu, cuda, option)

    @rule(name=names, verb=st.sampled_from(["remove", "remove", "drop_record"]))
    def take_away(self, name, verb):
        self.take(verb, name)

    @rule(name=names, gpu=gpus, option=options)
    def remove_and_run(self, name, gpu, option):
        self.take("remove", name)
        self.take("run", gpu, 13, option)

    @rule(index=st.sampled_from(range(24)))
    def lose(self, index):
        self.take("lose", index)

    @rule()
    def copy_without_times(self):
        self.take("copy_without_times")

    @rule(gpu=gpus, option=options)
    def dry_run(self, gpu, option):
        self.take("dry_run", gpu, option)

    @rule(
        gpu=gpus,
        cuda=cudas,
        option=options,
        client=st.sampled_from(["uv", "micromamba"]),
        driver=cudas,
    )
    def run_and_install(self, gpu, cuda, option, client, driver):
        self.take("run", gpu, cuda, option)
        self.take("install", client, driver)

    @rule(call=st.sampled_from(range(100, 1300, 37)), gpu=gpus, cuda=cudas, option=options)
    def kill_and_run(self, call, gpu, cuda, option):
        self.take("kill_and_run", call, gpu, cuda, option)


def explore(fatpatch, number, sequences, steps):
    run_sequences(fatpatch.directory, lambda: Sequences(fatpatch), number, sequences, steps)


def test_random_sequences(fatpatch):
    explore(fatpatch, 0, sequences=2, steps=8)


@pytest.mark.full
def test_many_random_sequences(fatpatch):
    explore(fatpatch, 1, sequences=25, steps=25)
