"""What users do. Each step acts, updates the model, and checks what its command promised."""

import copy
import os
import re
import shutil
from pathlib import Path

from support import sidecars, usage, wheels
from support.sequences import packages
from support.sequences.state import (
    LOAD,
    NVIDIA,
    ONLY,
    RECORD,
    SIDECAR,
    Environment,
    Layer,
    Package,
    cures,
    implied,
)
from support.tools import run

NAMED = "--sidecar-dir"
STEPS = {}


def step(function):
    """A step takes the world and an environment, and then words that a test can spell."""
    STEPS[function.__name__] = function
    return function


def create(world, name):
    template = packages.empty_environment(world.build)
    env = Environment(world.new_path(name), template.site.relative_to(template.path))
    shutil.copytree(template.path, env.path, symlinks=True)
    world.environments[name] = env
    return env


@step
def carry_cache(world, env, limit):
    """As a CI job does: the cache goes through a pipe into a new one, which has a limit."""
    cache, archive = world.fatpatch["cache"], world.new_path("archive")
    with archive.open("wb") as output:
        cache.run("export", "-", stdout=output)
    world.fatpatch.variables = cache.variables = cache.variables | {
        "FATPATCH_CACHE_DIR": str(world.new_path("cache"))
    }
    cache.run("limit", limit)
    with archive.open("rb") as source:
        told = cache.json("import", "-", stdin=source)["cache"]
    world.expect(4, told["entries"] == told["affected_entries"], "an import is kept whole", told)


# Packages


def uv(world, env, *arguments):
    variables = packages.empty_environment(world.build).variables
    command = (wheels.BIN / "uv", "pip", *arguments, "--no-config")
    run(*command, "--python", env.path / "bin/python", env=variables)


def sharing_site(world, env):
    return [e for e in world.environments.values() if e.site.samefile(env.site)]


def put(world, env, releases):
    uv(world, env, "install", "--reinstall", "--link-mode=hardlink", *(r.wheel for r in releases))
    for each in sharing_site(world, env):
        for release in releases:
            old = each.packages.get(release.name)
            kept = old.stored if old and old.release.kernel == release.kernel else set()
            lent = old.lent & kept if old else set()
            each.packages[release.name] = Package(release, set(kept), set(kept), lent)


@step
def install(world, env, *requirements):
    """Also upgrades and downgrades."""
    put(world, env, [packages.release(world.build, each) for each in requirements])


@step
def reinstall(world, env, name):
    put(world, env, [env.packages[name].release])


@step
def remove(world, env, name):
    uv(world, env, "uninstall", name)
    for each in sharing_site(world, env):
        del each.packages[name]


# Files


def dependants_of(world, env):
    """Those whose site-packages leads through the environment."""
    return [
        each
        for each in sharing_site(world, env)
        if each is not env
        and each.site.is_symlink()
        and each.site.readlink().is_relative_to(env.path.resolve())
    ]


def forgo_named_store(packages):
    """It owes nothing to a root that it does not know, or for a file changed without it."""
    for package in packages:
        package.owed -= package.lent
        package.stored -= package.lent
        package.lent = set()


@step
def move(world, env):
    forgo_named_store(env.packages.values())
    env.asked_of_store = {}
    target, dependants = world.new_path("moved"), dependants_of(world, env)
    env.path.resolve().rename(target)
    env.path = target
    for each in dependants:
        each.site.unlink()
        each.site.symlink_to(env.site.resolve())
    # A layer names its source by path, so the user starts another.
    env.layer = None


@step
def duplicate(world, env, name, option):
    """The option is cp's: -a keeps times, -r does not, and -al makes hard links."""
    other = copy.deepcopy(env)
    other.path, other.layer, other.asked_of_store = world.new_path(name), None, {}
    forgo_named_store(other.packages.values())
    run("cp", option, env.path.resolve(), other.path)
    world.environments[name] = other


@step
def share_site(world, env, name):
    """Makes a copy whose site-packages is a link to this one's."""
    duplicate(world, env, name, "-a")
    site = world.environments[name].site
    site.unlink() if site.is_symlink() else shutil.rmtree(site)
    site.symlink_to(env.site.resolve())


@step
def delete(world, env):
    for each in dependants_of(world, env):
        delete(world, each)
    shutil.rmtree(env.path.resolve())
    world.environments = {n: e for n, e in world.environments.items() if e is not env}


@step
def link(world, env):
    alias = world.new_path("link")
    alias.symlink_to(env.path.resolve())
    env.path = alias


@step
def link_site(world, env):
    if not env.site.is_symlink():
        env.site.symlink_to(env.site.rename(world.new_path("packages")))


@step
def link_library(world, env, name):
    library = env.library(name)
    if not library.is_symlink():
        target = world.new_path("elsewhere") / library.name
        target.parent.mkdir()
        library.symlink_to(library.rename(target))
        env.own_files[target] = target.read_bytes()


@step
def comment(world, env):
    """As an editor does, this replaces the file, and so leaves its hard links alone."""
    record = env.path / RECORD
    if record.exists():
        new = [f"# Ask Kim first ({len(world.history)}, {place})." for place in ("top", "end")]
        text = record.read_text()
        record.unlink()
        record.write_text(f"{new[0]}\n{text}{new[1]}\n")
        env.comments += new


@step
def write_notes(world, env):
    """Into each directory that fatpatch writes to."""
    places = [".", env.site_name, sidecars.STORE, world.named_store]
    for place in [*places, env.layer.path] if env.layer else places:
        name = Path(place, "notes.txt")
        if (env.path / place).is_dir():
            (env.path / name).write_bytes(b"mine")
            env.own_files[name] = b"mine"


# Commands


def owe(env, gpu, flags, seen, originals, is_named=False):
    for name, package in env.packages.items():
        if seen[name].has_ptx and env.is_reached(name, flags):
            package.owed.add(gpu)
            if is_named or env.uses_named_store:
                package.lent.add(gpu)
            # Only an environment's own store keeps the code for a patched file's original.
            if (ONLY if is_named else SIDECAR) in flags and name in originals:
                package.stored.add(gpu)


def originals_of(env):
    return {name for name in env.packages if env.is_original(name)}


def contents_of(env):
    return {name: env.library(name).read_bytes() for name in env.packages}


def note_changed_files(world, env, before):
    changed = [name for name, content in contents_of(env).items() if content != before[name]]
    for each in sharing_site(world, env):
        forgo_named_store(each.packages[name] for name in changed)
        # Another environment's store was made for the file as it was.
        for package in (each.packages[name] for name in changed if each is not env):
            package.owed -= package.stored


def add_arch(world, env, gpus, *arguments):
    """The arguments are whole, since they may come from a cure."""
    flags = implied(arguments)
    seen, originals = world.observe(env), originals_of(env)
    contents = contents_of(env)
    report = world.ask("add-arch", *arguments)
    is_named = any(str(word).startswith(NAMED) for word in arguments)
    note_changed_files(world, env, contents)
    for gpu in gpus:
        owe(env, gpu, flags, seen, originals, is_named)
        (env.asked_of_store if is_named else env.asked).setdefault(gpu, set()).update(flags)
    env.uses_named_store |= is_named
    if ONLY in flags:
        world.expect(2, originals_of(env) == originals, "--sidecar-only changes no library")
    lacks = any(set(gpus) - code.gpus for code in world.observe(env, is_named).values())
    world.expect(4, report["status"] == lacks, "add-arch gives 1 just if code lacks", lacks)


@step
def patch(world, env, gpu, options=""):
    words = options.replace(NAMED, f"{NAMED}={world.named_store}").split()
    add_arch(world, env, gpu.split(","), gpu, env.path, *words)


@step
def patch_used(world, env, gpu, name):
    """Records a process that uses only this package."""
    seen, contents = world.observe(env), contents_of(env)
    if not seen[name].has_ptx:
        return
    record, runner = world.new_path("usage"), world.fatpatch["run"]
    runner.ptxas = []
    libraries = (usage.empty_driver(world.build), env.library(name))
    runner.run("--record", record, "--", env.path / "bin/python", "-Bc", LOAD, *libraries)
    options = (gpu, env.path, "--used", record, NVIDIA)
    status = world.ask("add-arch", *options)["status"]
    note_changed_files(world, env, contents)
    env.packages[name].owed.add(gpu)
    if env.uses_named_store:
        env.packages[name].lent.add(gpu)
    world.expect(4, status == world.ask("check", *options)["status"] == 0, "what is used is served")


def run_fix(world, env, gpu, *arguments):
    """It asks for nothing where nothing lacks, so its requests are not held to stay."""
    seen, contents = world.observe(env, with_named_store=False), contents_of(env)
    status = world.ask("fix", *arguments, "--yes")["status"]
    note_changed_files(world, env, contents)
    now = world.observe(env, with_named_store=False)
    for name in env.packages:
        if seen[name].has_ptx and env.is_reached(name, implied([SIDECAR, *arguments])):
            world.expect(5, gpu in now[name].gpus, "fix ends the JIT", name)
    lacks = any(gpu not in code.gpus for code in now.values())
    world.expect(4, status == lacks, "fix gives 1 just if code lacks", lacks)


@step
def fix(world, env, gpu, options=""):
    run_fix(world, env, gpu, env.path, f"--arch={gpu}", *options.split())


def run_sync(world, env, *arguments):
    seen, originals = world.observe(env), originals_of(env)
    contents = contents_of(env)
    status = world.ask("sync", *arguments)["status"]
    note_changed_files(world, env, contents)
    for gpu, flags in env.asked.items():
        owe(env, gpu, flags, seen, originals)
    seen = world.observe(env, with_named_store=False)
    lacks = any(
        gpu not in seen[name].gpus and env.is_covered(name, flags)
        for gpu, flags in env.recorded().items()
        for name in env.packages
    )
    world.expect(4, status == lacks, "sync gives 1 just if code that was asked for lacks", lacks)
    if status == 0:
        world.expect(4, world.ask("status", env.path)["status"] == 0, "status is 0 after sync")


@step
def sync(world, env):
    if env.recorded():
        run_sync(world, env, env.path)


@step
def restore(world, env):
    refusal = "it was pruned" if any(p.is_pruned for p in env.packages.values()) else None
    world.ask("restore", env.path, *world.store_option(env), may_refuse=refusal)
    env.asked, env.asked_of_store, env.comments, env.uses_named_store = {}, {}, [], False
    # The files, and the hook for Python, lie in site-packages.
    for package in (p for each in sharing_site(world, env) for p in each.packages.values()):
        package.owed, package.stored = set(), set()
    world.expect(2, not env.recorded(), "restore takes the requests back")
    seen = world.observe(env)
    for name, package in env.packages.items():
        if not env.is_outside(name) and not package.is_pruned:
            world.expect(3, env.is_original(name), "restore gives the original back", name)
            world.expect(2, not seen[name].gpus, "restore takes the code back", name)


@step
def prune(world, env, gpu, options=""):
    """This takes the other GPUs back."""
    contents = contents_of(env)
    world.ask("prune", "--keep", gpu, "--yes", env.path, *options.split())
    note_changed_files(world, env, contents)
    env.asked = {gpu: env.asked[gpu]} if gpu in env.asked else {}
    for package in (p for each in sharing_site(world, env) for p in each.packages.values()):
        package.owed &= {gpu}
        package.stored, package.is_pruned = set(), True


@step
def make_layer(world, env, gpu):
    layer = env.layer or Layer(world.new_path("layer"))
    status = world.ask("add-arch", gpu, env.path, "-o", layer.path)["status"]
    if (layer.path / RECORD).exists():
        env.layer = layer
        layer.gpus.add(gpu)
    else:
        needs = [name for name, code in world.observe(env).items() if gpu not in code.gpus]
        world.expect(2, status != 0 or not needs, "a layer records its request", needs)


@step
def sync_layer(world, env):
    if env.layer and world.ask("sync", env.layer.path)["status"] == 0:
        status = world.ask("status", env.layer.path)["status"]
        world.expect(4, status == 0, "a layer's status is 0 after sync")


def is_path_of(env, word):
    return Path(word).resolve() == env.path.resolve()


@step
def follow(world, env, adviser, gpu):
    """Runs what check, doctor or status advises."""
    if adviser == "status":
        if not env.recorded():
            return
        wanted = env.recorded()
        report = world.ask("status", env.path)
    else:
        wanted = {gpu: {SIDECAR, NVIDIA}}
        choice = f"--arch={gpu}" if adviser == "doctor" else gpu
        report = world.ask(adviser, choice, env.path, *world.store_option(env))
    # The user does not take up an offer to change a file that others may share.
    commands = [words for words in cures(report) if any(is_path_of(env, word) for word in words)]
    for verb, *arguments in commands:
        assert verb in ("add-arch", "fix", "sync"), f"the model has no step for the cure {verb}"
        if verb == "fix":
            run_fix(world, env, gpu, *arguments)
        elif verb == "sync":
            run_sync(world, env, *arguments)
        else:
            add_arch(world, env, arguments[0].split(","), *arguments)
    for name, code in world.observe(env).items():
        for each, flags in wanted.items():
            if env.is_reached(name, flags):
                is_cured = code.verdict(each) != "jit"
                world.expect(5, is_cured, f"the cure of {adviser} ends the JIT", name, commands)


# Commands on the named store


def sync_store(world):
    """Gives the roots."""
    roots = [e for e in world.environments.values() if e.asked_of_store]
    before = [(world.observe(e), originals_of(e), contents_of(e)) for e in roots]
    world.ask("sync", world.named_store)
    for env, (seen, originals, contents) in zip(roots, before, strict=True):
        note_changed_files(world, env, contents)
        for gpu, flags in env.asked_of_store.items():
            owe(env, gpu, flags, seen, originals, is_named=True)
    return roots


@step
def ask_store(world, env, verb):
    """The store is brought up to date first, so nothing is left to report but dead libraries."""
    if env.uses_named_store:
        roots = sync_store(world)
        all_run = all(code.has_ptx for e in roots for code in world.observe(e).values())
        status = world.ask(verb, world.named_store)["status"]
        world.expect(4, status == 0 or not all_run, f"{verb} takes a store", status)


@step
def verify_truncated_store(world, env):
    """The files are mended afterwards."""
    contents = {path: path.read_bytes() for path in sidecars.packs(world.named_store)}
    for path, content in contents.items():
        os.truncate(path, len(content) // 2)
    if contents:
        status = world.fatpatch["verify"].attempt(world.named_store).returncode
        world.expect(4, status != 0, "verify finds a truncated store")
    for path, content in contents.items():
        path.write_bytes(content)


@step
def delete_and_sync_store(world, env):
    delete(world, env)
    if not world.named_store.exists():
        return
    roots = sync_store(world)
    wanted = {package.release.kernel for e in roots for package in e.packages.values()}
    packs = sidecars.packs(world.named_store)
    kept = {name.decode() for p in packs for name in re.findall(rb"kernel_\w\d", p.read_bytes())}
    world.expect(4, kept <= wanted, "sync frees what no root needs", kept, wanted)
