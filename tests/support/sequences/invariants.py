"""What holds after every step.

1. What check calls served is what the process gets, and a process never gets another file's code.
2. A GPU or an option that was asked for stays, until the user takes it back.
3. Work on one environment takes nothing from another, and no file of the user's is lost.
4. The commands, the site's table, the page, JSON and Python agree.
5. A command that fatpatch prints as a cure does what it was said to do; see steps.follow.
"""

import csv
import dataclasses
import html
import io
import os
import re
import shutil
from pathlib import Path
from unittest import mock

import fatpatch as python_api
from support import sidecars, wheels
from support.sequences import steps
from support.sequences.packages import GPUS, LIBRARIES
from support.sequences.state import RECORD, cures, implied
from support.tools import snapshot

ALL_GPUS = ",".join(GPUS)
PACKAGE_OF = {Path(path).name: name for name, path in LIBRARIES.items()}
COUNTS = {"native": "served", "jit": "needs_jit", "cannot-run": "cannot_run"}


class Broken(AssertionError):
    def __init__(self, world):
        self.invariants = {fault[0] for fault in world.faults}
        lines = [f"{number:3}  {step!r}," for number, step in enumerate(world.history, 1)]
        for invariant, claim, number, evidence in world.faults:
            lines.append(f"step {number} breaks invariant {invariant}, '{claim}': {evidence}")
        super().__init__("\n".join(["", *lines]))


def take(world, verb, name, *arguments):
    """Takes a step in the named environment, which is made if need be, and checks everything."""
    env = world.environments.get(name) or steps.create(world, name)
    bystanders = [e for e in world.environments.values() if not e.site.samefile(env.site)]
    before = [files_of(each) for each in bystanders]
    world.history.append((verb, name, *arguments))
    steps.STEPS[verb](world, env, *arguments)
    for each, files in zip(bystanders, before, strict=True):
        world.expect(3, files_of(each) == files, "another environment's files stay", each.path)
    for each in world.environments.values():
        seen = world.observe(each)
        page = world.directory / "page.html"
        options = (*world.store_option(each), f"--html={page}")
        report = world.ask("check", ALL_GPUS, each.path, *options)
        process_gets_what_is_served(world, each, seen, report)
        code_stays(world, each, seen, 2 if each is env else 3)
        requests_stay(world, each)
        own_files_stay(world, each)
        if each is env:
            commands_agree(world, env, seen, report)
            page_agrees(world, seen, report, page.read_text())
            table_agrees(world, env, seen)
            python_agrees(world, env, report)
            status_agrees(world, env, seen)
            layer_is_as_its_status_says(world, env)


def files_of(env):
    """A store is left out, since a process may stamp it."""
    return {k: v for k, v in snapshot(env.path).items() if not k.startswith(sidecars.STORE)}


def verdicts(report):
    return {
        (PACKAGE_OF[Path(file["path"]).name], verdict["arch"]): verdict["after"]
        for each in report["inputs"]
        for file in each["files"]
        for module in file["modules"]
        for verdict in module["verdicts"]
    }


def truth(seen):
    return {(name, gpu): code.verdict(gpu) for name, code in seen.items() for gpu in GPUS}


def code_is_its_own(world, env, seen):
    for name, code in seen.items():
        is_own = code.kernels == {env.packages[name].release.kernel}
        world.expect(1, is_own, "a library registers its own code", name, code)


def process_gets_what_is_served(world, env, seen, report):
    code_is_its_own(world, env, seen)
    said = verdicts(report)
    world.expect(1, said == truth(seen), "check says what the process gets", said, truth(seen))


def code_stays(world, env, seen, invariant):
    for name, package in env.packages.items():
        lost = package.owed - seen[name].gpus
        world.expect(invariant, not lost, "the process gets each GPU that is owed", name, lost)


def requests_stay(world, env):
    recorded = env.recorded()
    for gpu, flags in env.asked.items():
        holds = gpu in recorded and flags <= recorded[gpu]
        world.expect(2, holds, "fatpatch.toml keeps each request", gpu, flags, recorded)
    record = env.path / RECORD
    lines = record.read_text().splitlines() if record.exists() else []
    world.expect(3, set(env.comments) <= set(lines), "fatpatch.toml keeps the user's comments")


def own_files_stay(world, env):
    for name, content in env.own_files.items():
        path = env.path / name
        world.expect(3, path.exists() and path.read_bytes() == content, "a user's file stays", name)
    for name, package in env.packages.items():
        if package.release.is_nvidias:
            world.expect(3, env.is_original(name), "NVIDIA's library is never changed")


def advised_flags(report):
    """None if no add-arch is advised."""
    commands = [words for words in cures(report) if words[0] == "add-arch"]
    return implied(word for words in commands for word in words) if commands else None


def commands_agree(world, env, seen, check):
    doctor = world.ask("doctor", f"--arch={ALL_GPUS}", env.path, *world.store_option(env))
    lacks = any(verdict != "native" for verdict in verdicts(check).values())
    world.expect(4, check["status"] == lacks, "check gives 1 just if code lacks", lacks)
    world.expect(4, doctor["status"] == lacks, "doctor gives 1 just if code lacks", lacks)
    world.expect(4, verdicts(doctor) == verdicts(check), "doctor has check's verdicts")
    is_same = advised_flags(doctor) == advised_flags(check)
    world.expect(4, is_same, "doctor has check's cure", cures(doctor), cures(check))


def page_commands(page):
    return [html.unescape(text).split() for text in re.findall("<code>(.*?)</code>", page)]


def page_agrees(world, seen, check, page):
    shown = {}
    for row in re.findall("<tr data-grade.*?</tr>", page, re.S):
        name = PACKAGE_OF.get(Path(re.search("<span>(.*?)</span>", row)[1]).name)
        grades = re.findall('<td class="(native|jit|cannot|other)"', row)
        if name:
            for gpu, grade in zip(GPUS, grades, strict=True):
                shown[name, gpu] = grade.replace("cannot", "cannot-run")
    world.expect(4, shown == verdicts(check), "the page has check's verdicts", shown)
    flags = implied(word for words in page_commands(page) for word in words)
    world.expect(4, flags == (advised_flags(check) or set()), "the page has check's cure", flags)


def table_agrees(world, env, seen):
    arguments = ("--site", world.site_file, env.path, *world.store_option(env))
    (row,) = world.ask("check", *arguments)["table"]["rows"]
    _, line, *_ = csv.reader(
        io.StringIO(world.fatpatch["check"].attempt("--csv", *arguments).stdout)
    )
    words = [word for word in line if word in ("native", "JIT", "cannot run")]
    expected = []
    for gpu, cell in zip(GPUS, row["cells"], strict=True):
        found = [code.verdict(gpu) for code in seen.values()]
        holds = all(cell[count] == found.count(verdict) for verdict, count in COUNTS.items())
        world.expect(4, holds, "the site's table counts what the process gets", cell, found)
        worst = [("cannot-run", "cannot run"), ("jit", "JIT"), ("native", "native")]
        expected += [word for verdict, word in worst if verdict in found][:1]
    world.expect(4, not seen or words == expected, "the CSV has the worst verdict", line, expected)


def python_agrees(world, env, check):
    variables = world.fatpatch.variables | {"PATH": str(world.fatpatch.path.parent)}
    store = world.named_store if env.uses_named_store else None
    with mock.patch.dict(os.environ, variables):
        report = dataclasses.asdict(python_api.check(GPUS, env.path, sidecar_dir=store))
    for part in (verdicts, cures, lambda each: each["status"]):
        world.expect(4, part(report) == part(check), "Python has check's report", part(report))


def status_agrees(world, env, seen):
    """Other drift may give 1 too, so only sync promises a 0."""
    recorded = env.recorded()
    if recorded:
        status = world.ask("status", env.path)["status"]
        for gpu, flags in recorded.items():
            for name, code in seen.items():
                if gpu not in code.gpus and env.is_reached(name, flags):
                    claim = f"status gives 1 for {code.verdict(gpu)}"
                    world.expect(4, status == 1, claim, name, gpu)


def mounted(world, env):
    """A copy of the environment with its layer laid over it."""
    merged = dataclasses.replace(env, path=world.new_path("merged"), uses_named_store=False)
    shutil.copytree(env.path, merged.path, symlinks=True)
    if merged.site.is_symlink():
        merged.site.unlink()
        shutil.copytree(env.site, merged.site, symlinks=True)
    for source in env.layer.path.rglob("*"):
        if source.is_file():
            target = merged.path / source.relative_to(env.layer.path)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            shutil.copy2(source, target)
    return merged


def layer_is_as_its_status_says(world, env):
    if not env.layer or world.ask("status", env.layer.path)["status"] != 0:
        return
    merged = mounted(world, env)
    seen = world.observe(merged)
    code_is_its_own(world, merged, seen)
    for name, code in seen.items():
        if env.is_reached(name, set()):
            world.expect(4, env.layer.gpus <= code.gpus, "a layer of status 0 serves", name, code)
    installed = [{path.name for path in e.site.glob("*.dist-info")} for e in (env, merged)]
    holds = installed[0] == installed[1] and has_true_records(merged)
    world.expect(4, holds, "a layer of status 0 has true RECORDs", *installed)
    shutil.rmtree(merged.path)


def has_true_records(env):
    try:
        wheels.assert_installed_records_true(env.site)
    except (AssertionError, FileNotFoundError):
        return False
    return True
