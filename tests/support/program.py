"""Running fatpatch, and reading what it says."""

import copy
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

from devkit import corpus


class Report(dict):
    """The JSON document, with shortcuts to its only file."""

    @property
    def input(self):
        (only,) = self["inputs"]
        return only

    @property
    def files(self):
        """Without the loose code in them, unless that is all there is."""
        files = self.input["files"]
        return [file for file in files if file["format"] not in ("ptx", "cubin")] or files

    @property
    def file(self):
        (only,) = self.files
        return only

    @property
    def totals(self):
        return self.file["totals"][0]

    def verdicts(self, field, linkage=None):
        return [
            verdict[field]
            for module in self.file["modules"]
            for verdict in module["verdicts"]
            if linkage in (None, module["linkage"])
        ]


class Program:
    KILLED = -signal.SIGKILL
    ENLARGE_CACHE = "export CUDA_CACHE_MAXSIZE=4294967296"

    def __init__(self, path, directory):
        self.path = path
        self.directory = directory
        self.scratch = directory / "scratch"
        self.scratch.mkdir()
        self.cache = directory / "cache"
        self.verb = "add-arch"
        self.toolkit = corpus.newest_cuda
        self.ptxas = [self.toolkit() / "ptxas"]
        self.variables = os.environ | {
            "TMPDIR": str(self.scratch),
            "FATPATCH_CACHE_DIR": str(self.cache),
            # Neither this machine's driver nor its toolkits.
            "FATPATCH_SYSTEM_ROOT": str(directory / "system"),
            "XDG_DATA_HOME": str(directory / "data"),
            # No status of fatpatch's own.
            "ASAN_OPTIONS": "exitcode=99",
            "UBSAN_OPTIONS": "exitcode=99:print_stacktrace=1",
        }

    def __getitem__(self, verb):
        """The same program, for another command: `fatpatch["list"].json(path)`."""
        other = copy.copy(self)
        other.verb = verb
        return other

    def copy(self, source, name=None):
        """A copy that the test may patch."""
        target = self.directory / (name or source.name)
        target.parent.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(source, target))

    def command(self, *arguments):
        chosen = [f"--ptxas={path}" for path in self.ptxas]
        return [self.path, self.verb, *chosen, *arguments]

    def native_builder(self, build):
        return build

    def use_cuda12(self):
        """Its ptxas knows the old GPUs too, but draws a warning, and a fault from `verify`."""
        self.toolkit = corpus.cuda12
        self.ptxas = [self.toolkit() / "ptxas"]

    def use_faulty(self):
        """The build in which tests/faults makes calls fail."""
        self.path = self.path.with_name("fatpatch-faulty")

    def use_counting_ptxas(self):
        """Gives the file that gains a line with each compilation."""
        state = self.use_script_as_ptxas('echo run >> "$state/runs"')
        (state / "nvlink").symlink_to(self.toolkit() / "nvlink")
        return state / "runs"

    def start(self, *arguments, prefix=(), **options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        command = [*prefix, *self.command(*arguments)]
        return subprocess.Popen(
            command, env=self.variables, cwd=self.directory, **streams | options
        )

    def attempt(self, *arguments, **options):
        with self.start(*arguments, **options) as process:
            stdout, stderr = process.communicate()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def run(self, *arguments, status=0, **options):
        result = self.attempt(*arguments, **options)
        said = f"{result.stdout}{result.stderr}"
        assert result.returncode == status, f"status {result.returncode}\n{said}"
        return result

    def json(self, *arguments, status=0, **options):
        report = Report(json.loads(self.run("--json", *arguments, status=status, **options).stdout))
        assert report["status"] == status
        return report

    def refuses(self, path, *arguments, saying, status=2, **options):
        """Checks that a run names the file and the cause, and changes nothing."""
        before = path.read_bytes()
        result = self.run("sm_120", path, *arguments, status=status, **options)
        message = result.stderr if status == 2 else result.stdout
        assert path.name in message and saying in message, message
        assert path.read_bytes() == before
        return message

    def printed_commands(self, result):
        """The lines that follow each "next, ...:" in a summary, for a shell to run."""
        lines = result.stdout.splitlines()
        return [lines[i + 1].strip() for i, line in enumerate(lines) if line.startswith(" next, ")]

    def use_script_as_ptxas(self, body):
        """`body` runs before each real compilation; questions go straight to ptxas."""
        real = self.toolkit() / "ptxas"
        script = self.directory / "tools/ptxas"
        script.parent.mkdir(exist_ok=True)
        script.write_text(
            f"#!/bin/bash\nreal='{real}' state='{script.parent}'\n"
            f'if [[ $1 == -arch ]]; then\n{body}\nfi\nexec "$real" "$@"\n'
        )
        script.chmod(0o755)
        self.ptxas = [script]
        return script.parent
