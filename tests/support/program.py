"""Running fatpatch, and reading what it says."""

import copy
import json
import os
import shutil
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
    def file(self):
        (only,) = self.input["files"]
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
    def __init__(self, path, directory):
        self.path = path
        self.directory = directory
        self.scratch = directory / "scratch"
        self.scratch.mkdir()
        self.cache = directory / "cache"
        self.verb = "add-arch"
        self.ptxas = [corpus.cuda12() / "ptxas"]
        self.variables = os.environ | {
            "TMPDIR": str(self.scratch),
            "FATPATCH_CACHE_DIR": str(self.cache),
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

    def start(self, *arguments, prefix=(), **options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        command = [*prefix, *self.command(*arguments)]
        return subprocess.Popen(
            command, env=self.variables, cwd=self.directory, **streams | options
        )

    def run(self, *arguments, status=0, **options):
        with self.start(*arguments, **options) as process:
            stdout, stderr = process.communicate()
        assert process.returncode == status, f"status {process.returncode}\n{stdout}{stderr}"
        return subprocess.CompletedProcess(process.args, status, stdout, stderr)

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
        real = corpus.cuda12() / "ptxas"
        script = self.directory / "tools/ptxas"
        script.parent.mkdir(exist_ok=True)
        script.write_text(
            f"#!/bin/bash\nreal='{real}' state='{script.parent}'\n"
            f'if [[ $1 == -arch ]]; then\n{body}\nfi\nexec "$real" "$@"\n'
        )
        script.chmod(0o755)
        self.ptxas = [script]
        return script.parent
