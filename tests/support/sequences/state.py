"""What the user has, has asked for, and is owed."""

import copy
import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from support import sidecars
from support.builds import parse_observation
from support.program import Report
from support.sequences import packages
from support.sequences.packages import GPUS, LIBRARIES, Code

tomllib = pytest.importorskip("tomllib")

RECORD = "fatpatch.toml"
SIDECAR, ONLY, NVIDIA = "--sidecar", "--sidecar-only", "--include-nvidia"
LOAD = "import ctypes, sys\nfor path in sys.argv[1:]: ctypes.CDLL(path).run()"


def implied(options):
    """Those of the options that shape the result, with what they imply."""
    flags = {SIDECAR, ONLY, NVIDIA} & set(options)
    return flags | {SIDECAR} if flags else flags


@dataclass
class Package:
    release: packages.Release
    # The process must get machine code for these GPUs.
    owed: set = field(default_factory=set)
    # These outlast a reinstall, since a store has them for the original file.
    stored: set = field(default_factory=set)
    # Of those that are owed, the named store may be the only one to have these.
    lent: set = field(default_factory=set)
    is_pruned: bool = False


@dataclass
class Layer:
    path: Path
    gpus: set = field(default_factory=set)


@dataclass
class Environment:
    # The user calls it by this path, which may be a link.
    path: Path
    site_name: Path
    packages: dict = field(default_factory=dict)
    # For each GPU, the flags that fatpatch.toml must hold.
    asked: dict = field(default_factory=dict)
    comments: list = field(default_factory=list)
    # The bytes of the user's own files, by paths that are absolute or start at the environment.
    own_files: dict = field(default_factory=dict)
    uses_named_store: bool = False
    # For each GPU, the flags that the named store has for this root. A copy is no root.
    asked_of_store: dict = field(default_factory=dict)
    layer: Layer | None = None

    @property
    def site(self):
        return self.path / self.site_name

    def library(self, name):
        return self.site / LIBRARIES[name]

    def is_outside(self, name):
        return not self.library(name).resolve().is_relative_to(self.path.resolve())

    def is_original(self, name):
        return self.library(name).read_bytes() == self.packages[name].release.library.read_bytes()

    def is_covered(self, name, flags):
        """Whether a run with these flags is asked to look after the package."""
        return NVIDIA in flags or not self.packages[name].release.is_nvidias

    def is_reached(self, name, flags):
        """Whether such a run also has a way to serve it."""
        return self.is_covered(name, flags) and (SIDECAR in flags or not self.is_outside(name))

    def recorded(self):
        """The flags for each GPU and all modules, as a reader of TOML finds them."""
        record = self.path / RECORD
        found = {}
        requests = tomllib.loads(record.read_text()).get("request", []) if record.exists() else []
        for request in (each for each in requests if "used" not in each):
            for gpu in request["gpus"].split(","):
                found.setdefault(gpu.strip(), set()).update(implied(request.get("options", [])))
        return found


class World:
    """One user's directory."""

    def __init__(self, fatpatch, build):
        self.build = build
        self.directory = Path(tempfile.mkdtemp(dir=fatpatch.directory)).resolve()
        self.fatpatch = copy.copy(fatpatch)
        self.fatpatch.directory = self.directory
        cache = {"FATPATCH_CACHE_DIR": str(packages.compile_cache(build))}
        self.fatpatch.variables = fatpatch.variables | cache
        self.named_store = self.directory / "store"
        self.site_file = self.directory / "site.toml"
        self.site_file.write_text("".join(f'[{g}]\ngpu = "{g}"\ndriver = 590\n' for g in GPUS))
        self.environments = {}
        self.history = []
        self.faults = []
        self.paths = 0

    def close(self):
        assert not list(self.directory.rglob(".fatpatch-*")), "a draft was left behind"
        shutil.rmtree(self.directory)

    def new_path(self, stem):
        self.paths += 1
        return self.directory / f"{stem}{self.paths}"

    def expect(self, invariant, holds, claim, *evidence):
        """Goes on after a fault, so that one does not hide the next."""
        if not holds:
            self.faults.append((invariant, claim, len(self.history), evidence))

    def ask(self, verb, *arguments, may_refuse=None):
        result = self.fatpatch[verb].attempt("--json", *arguments)
        assert result.returncode in (0, 1, 2), result.stderr
        report = Report(json.loads(result.stdout))
        self.expect(4, report["status"] == result.returncode, "JSON has the exit status", verb)
        errors = [line for line in result.stderr.splitlines() if "error:" in line]
        is_expected = may_refuse and all(may_refuse in line for line in errors)
        self.expect(4, result.returncode != 2 or is_expected, f"{verb} gives no error", errors)
        return report

    def store_option(self, env):
        return ["--sidecar-dir", str(self.named_store)] if env.uses_named_store else []

    def observe(self, env, with_named_store=True):
        """The judge: what each library registers in a process of the environment's Python."""
        variables = {"PATH": os.defpath, "PYTHONDONTWRITEBYTECODE": "1"}
        if env.uses_named_store and with_named_store:
            variables["LD_PRELOAD"] = str(self.named_store / sidecars.LIBRARY)
        command = [env.path / "bin/python", "-c", LOAD, *map(env.library, env.packages)]
        result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        self.expect(3, not result.stderr, "a program starts in silence", result.stderr)
        codes = [Code.read(bytes.fromhex(text)) for _, text in parse_observation(result.stdout)]
        return dict(zip(env.packages, codes, strict=True))


def cures(report):
    """The arguments of each fatpatch command that a report advises, once each."""
    found = []
    for document in (report, *report.get("parts", [])):
        for each in document["inputs"]:
            for adviser in (each, *each["findings"]):
                found += [tuple(step["arguments"]) for step in adviser["next_steps"]]
    return [words[1:] for words in dict.fromkeys(found) if words[0] == "fatpatch"]
