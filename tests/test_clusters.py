"""Shards, caches that several users share, remembered costs, and Slurm."""

import os
import random
import re
import shutil
import stat
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest

from devkit import channels, corpus, synthetic
from support import environments, links, wheels
from support.tools import ROOT, listed_cubins, run, snapshot

SLURM = ROOT / "tools/slurm/fatpatch-slurm"


def modules(build, *sizes):
    """Each kernel is named for its place in the list, and each text has about its size."""
    texts = (synthetic.ptx(i).replace(b"\0", b"\n" * n + b"\0") for i, n in enumerate(sizes))
    content = b"".join(synthetic.container(synthetic.entry(text)) for text in texts)
    return build.write("modules.fatbin", content)


def entries(cache):
    return {path.relative_to(cache) for path in cache.glob("v1/*/*")}


def test_shards_divide_the_work_and_write_only_the_cache(fatpatch, build):
    tree = fatpatch.directory / "tree"
    fatpatch.copy(build.modules(7), "tree/modules.fatbin")
    fatpatch.copy(links.simple(build), "tree/link.so")
    wheels.write(tree / wheels.NAME, wheels.members_for(build.library()))
    before = snapshot(tree)
    caches = [fatpatch.directory / f"cache{i}" for i in (1, 2, 3)]
    shards = [
        fatpatch.json("sm_120", tree, "-o", "out", f"--shard={i}/3", f"--cache-dir={cache}")[
            "shard"
        ]
        for i, cache in enumerate(caches, start=1)
    ]
    assert snapshot(tree) == before and not (fatpatch.directory / "out").exists()
    assert [shard["compiled"] for shard in shards] == [len(entries(cache)) for cache in caches]
    assert len(set().union(*map(entries, caches))) == sum(s["jobs"] for s in shards)
    assert {shard["all_jobs"] for shard in shards} == {sum(s["jobs"] for s in shards)}

    for cache in caches:
        fatpatch["cache"].run("export", "share", f"--cache-dir={cache}")
        fatpatch["cache"].run("import", "share")
    # What the cache holds does not change the division.
    again = fatpatch.json("sm_120", tree, "--shard=2/3")["shard"]
    assert again == shards[1] | {"compiled": 0, "cached": shards[1]["jobs"]}
    known = entries(fatpatch.cache)
    fatpatch.run("sm_120", tree, "-o", "out")
    assert len(entries(fatpatch.cache) - known) == 1, "only the link is left to do"
    fatpatch.run("sm_120", tree, "-o", "local", "--no-cache")
    assert snapshot(fatpatch.directory / "out") == snapshot(fatpatch.directory / "local") != {}


def test_a_modules_shard_depends_on_no_other_module(fatpatch, build):
    paths = [modules(build, size) for size in range(1000, 9000, 1000)]

    def jobs(*inputs):
        return fatpatch.json("sm_120", *inputs, "--shard=1/2")["shard"]["jobs"]

    assert 0 < jobs(*paths) == sum(map(jobs, paths)) < len(paths)


def test_a_shard_fails_only_where_its_work_is_lost(fatpatch, build):
    path = fatpatch.copy(build.pack())
    for option, message in [
        ("--cache-dir=/dev/null/cache", "were not all cached"),
        ("--no-cache", "only into the cache"),
        ("--shard=0/2", "such as 3/16"),
        ("--shard=3/2", "such as 3/16"),
    ]:
        assert message in fatpatch.run("sm_120", path, "--shard=1/1", option, status=2).stderr
    without_ptx = fatpatch.copy(build.fatbin("-gencode=arch=compute_52,code=sm_52"))
    fatpatch.run("sm_120", without_ptx, "--shard=1/1", status=0)


def test_read_only_caches_stand_behind_the_own(fatpatch, build):
    site = fatpatch.directory / "site"
    fatpatch.run("sm_120", build.modules(2), f"--cache-dir={site}")
    stamps = {path: path.stat().st_mtime_ns for path in site.rglob("*")}
    result = fatpatch.json("sm_120", build.modules(3), "--read-cache", site)
    assert result.verdicts("outcome") == ["cached", "cached", "compiled"]
    assert len(entries(fatpatch.cache)) == 1
    assert stamps == {path: path.stat().st_mtime_ns for path in site.rglob("*")}

    fatpatch.variables["FATPATCH_READ_CACHES"] = f"/no/such/cache:{site}"
    result = fatpatch.run("sm_120", build.modules(3))
    assert "0 compiled, 3 cached" in result.stdout
    assert "/no/such/cache is not a directory" in result.stderr
    assert "3 compiled" in fatpatch.run("sm_120", build.modules(3), "--no-cache").stdout


@pytest.mark.parametrize(("root", "entry"), [(0o2775, 0o664), (0o1777, 0o644), (0o700, 0o600)])
def test_the_caches_directory_sets_who_may_use_it(fatpatch, build, root, entry):
    fatpatch.cache.mkdir()
    fatpatch.cache.chmod(root)
    fatpatch.run("sm_120", build.pack(), umask=0o027)
    # It is empty, and all who may write to the cache must be able to open it.
    (fatpatch.cache / "fatpatch-ledger/lock").unlink()
    modes = {(p.is_dir(), stat.S_IMODE(p.stat().st_mode)) for p in fatpatch.cache.rglob("*")}
    assert modes == {(True, root), (False, entry)}


@pytest.mark.parametrize(("before", "after"), [(None, 0o700), (0o755, 0o700), (0o2775, 0o2775)])
def test_the_default_cache_is_its_users_alone(fatpatch, build, before, after):
    del fatpatch.variables["FATPATCH_CACHE_DIR"]
    fatpatch.variables["XDG_CACHE_HOME"] = str(fatpatch.directory)
    cache = fatpatch.directory / "fatpatch"
    if before:
        cache.mkdir()
        cache.chmod(before)
    fatpatch.run("sm_120", build.pack(), umask=0o022)
    assert entries(cache) and stat.S_IMODE(cache.stat().st_mode) == after


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as other users needs root")
@pytest.mark.parametrize("fatpatch", ["build"], indirect=True)
def test_two_users_fill_one_cache(fatpatch, build):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        shared = Path(name)
        os.chown(shared, 0, 4000)
        shared.chmod(0o2775)
        program, ptxas = (shutil.copy(each, shared) for each in (fatpatch.path, *fatpatch.ptxas))
        for user, count, expected in [(4001, 20, "20 compiled"), (4002, 40, "20 compiled, 20 c")]:
            path = shutil.copy(modules(build, *[0] * count), shared / str(user))
            command = (program, "add-arch", "sm_120", path, "--ptxas", ptxas, "--cache-dir", shared)
            assert expected in run(*command, user=user, group=4000, umask=0o077, env={})
        assert len(entries(shared)) == 40


def test_a_remembered_cost_orders_the_next_targets_jobs(fatpatch, build):
    state = fatpatch.use_script_as_ptxas(
        'grep -o "k[0-9]" module.ptx >> "$state/$2"\n'
        "if [[ $2 == sm_90 ]] && grep -q k2 module.ptx; then sleep 3; fi"
    )
    for arch in ("sm_90", "sm_120"):
        fatpatch.run(arch, modules(build, 300, 200, 100), "-j1")
    assert (state / "sm_90").read_text().split() == ["k0", "k1", "k2"]
    assert (state / "sm_120").read_text().split()[0] == "k2"

    fatpatch["cache"].run("clean", "--older-than=1d")
    assert list(fatpatch.cache.glob("costs/*"))
    fatpatch["cache"].run("clean")
    assert not list(fatpatch.cache.glob("costs/*"))


def test_a_remembered_peak_keeps_jobs_apart(fatpatch, build):
    state = fatpatch.use_script_as_ptxas(
        '[[ $2 == sm_90 ]] && sleep 1; touch "$state/on.$$"; sleep 0.3\n'
        'ls "$state"/on.* | wc -l >> "$state/$2"; rm "$state/on.$$"'
    )
    fatpatch.run("sm_90", modules(build, 1, 2), "-j2")
    notes = list(fatpatch.cache.glob("costs/*"))
    assert len(notes) == 2
    for note in notes:
        magic, milliseconds, mebibytes = struct.unpack("<8sII", note.read_bytes())
        assert (magic, milliseconds >= 1000, mebibytes >= 1) == (b"FPCOSTS1", True, True)
        note.write_bytes(struct.pack("<8sII", magic, milliseconds, 600))
    fatpatch.run("sm_120", modules(build, 1, 2), "-j2", "--max-memory=1G")
    assert (state / "sm_120").read_text().split() == ["1", "1"]


def test_a_directory_that_another_run_has_just_made_is_opened_up(fatpatch, build):
    fatpatch.cache.mkdir()
    fatpatch.cache.chmod(0o775)
    (fatpatch.cache / "v1").mkdir(mode=0o700)
    fatpatch.run("sm_120", modules(build, 0))
    modes = {path.stat().st_mode & 0o044 for path in fatpatch.cache.rglob("*")}
    assert modes == {0o044}


def test_a_long_run_learns_its_pace_from_short_jobs_first(fatpatch, build):
    state = fatpatch.use_script_as_ptxas('stat -c %s module.ptx >> "$state/runs"')
    fatpatch.run("sm_120", modules(build, 20_000_000, *range(25)), "-j1")
    sizes = [int(size) for size in (state / "runs").read_text().split()]
    assert sizes.index(max(sizes)) == 20 and len(sizes) == 26


def test_a_large_member_is_deflated_in_parts_that_join(fatpatch, build):
    """Parts of all kinds, so that they end on every bit of a byte."""
    generator = random.Random(1)
    parts = [generator.randbytes(1 << 20), bytes(1 << 20)]
    parts += [bytes(generator.choices(b"abc", k=1 << 12)) * 256 for _ in range(40)]
    filler = synthetic.container(synthetic.entry(b"".join(parts), kind=99))
    member = build.write("big.fatbin", build.pack().read_bytes() + filler)
    wheel = wheels.write(fatpatch.directory / wheels.NAME, wheels.members_for(member))
    outputs = [fatpatch.json("sm_120", wheel, f"-j{j}", f"-o{j}", status=1).input for j in (1, 5)]
    wheels.assert_sound(fatpatch.directory / outputs[0]["output"])
    assert outputs[0]["output_sha256"] == outputs[1]["output_sha256"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("sm_120", "x"), "give -- and then"),
        (("--shards=0", "--", "sm_120", "x"), "a number from 1 up"),
        (("--array=1-4", "--", "sm_120", "x"), "give --shards N"),
    ],
)
def test_mistakes_with_slurm(arguments, message):
    result = subprocess.run([SLURM, *arguments], capture_output=True, text=True, check=False)
    assert (result.returncode, message in result.stderr) == (2, True)


@pytest.mark.full
@pytest.mark.parametrize("fatpatch", ["build"], indirect=True)
def test_a_real_slurm_with_a_task_killed(fatpatch, build):
    """The first task to start on a second module is killed then."""
    state = fatpatch.use_script_as_ptxas(
        'echo "${SLURM_ARRAY_TASK_ID:-final}" >> "$state/runs"\n'
        'if [[ $(grep -cx "$SLURM_ARRAY_TASK_ID" "$state/runs") == 2 ]] &&\n'
        'mkdir "$state/killed"; then\n'
        'touch "$state/killed/$SLURM_ARRAY_TASK_ID"; kill -KILL $PPID; exit; fi'
    )
    original = corpus.torchvision_from_conda()
    path = fatpatch.copy(original, "it's a $(name).so")
    fatpatch.variables["PATH"] = f"{fatpatch.path.parent}:{os.defpath}"
    script = '"$@" || exit; while [[ $(squeue --noheader) ]]; do sleep 1; done; scontrol show job'
    submit = (
        SLURM,
        "--shards=2",
        "-c1",
        "--mem=2G",
        "--",
        "sm_120",
        path,
        f"--ptxas={state}/ptxas",
    )
    command = (ROOT / "scripts/with-slurm", "bash", "-c", script, "bash", *submit)
    output = run(*command, env=fatpatch.variables, cwd=fatpatch.directory, timeout=600)
    assert output.count("JobState=COMPLETED") == 2 and "ExitCode=0:9" in output, output

    runs = (state / "runs").read_text().split()
    (killed,) = (state / "killed").iterdir()
    assert runs.count(killed.name) == 2 and "final" in runs
    assert len(runs) == len(entries(fatpatch.cache)) + 1, "only the killed module was done twice"
    fatpatch.run("sm_120", original, "-o", "local.so", "--no-cache")
    assert path.read_bytes() == (fatpatch.directory / "local.so").read_bytes()


@pytest.mark.full
@pytest.mark.parametrize("fatpatch", ["build"], indirect=True)
def test_a_real_slurm_makes_a_mirror_past_a_bad_package(fatpatch):
    state = fatpatch.use_script_as_ptxas('echo "${SLURM_ARRAY_TASK_ID:-final}" >> "$state/runs"')
    source = fatpatch.directory / "source"
    for number in range(8):
        files = {"a.fatbin": channels.kernels(number)}
        channels.wheel(source / f"p{number}-1-py3-none-any.whl", files)
    (source / "cut-1-py3-none-any.whl").write_bytes(b"PK\3\4")
    fatpatch.variables["PATH"] = f"{fatpatch.path.parent}:{os.defpath}"
    script = (
        '! "$@" && ! "$@" -o public --ptxas=absent && "$@" -o public --ptxas=tools/ptxas || exit\n'
    )
    script += "while [[ $(squeue --noheader) ]]; do sleep 1; done"
    submit = (SLURM, "--shards=2", "-c1", "--mem=2G", "--", "mirror", "sm_120", source)
    command = (ROOT / "scripts/with-slurm", "bash", "-c", script, "bash", *submit)
    run(*command, env=fatpatch.variables, cwd=fatpatch.directory, timeout=600)
    runs = (state / "runs").read_text().split()
    assert len(runs) == 8 and "final" not in runs
    pages = fatpatch.directory.glob("public/simple/*/index.html")
    assert ["0fatpatch001" in page.read_text() for page in pages] == [True] * 8


def test_an_outer_jobs_memory_is_not_taken_for_this_ones(fatpatch, build):
    """This sbatch runs the job at once. Like Slurm's, it hands on the submitter's variables."""
    tools = environments.Tree(fatpatch.directory / "bin")
    tools.write(
        "sbatch",
        "#!/bin/bash\n"
        "SLURM_CPUS_ON_NODE=2 SLURM_MEM_PER_CPU=1000 SLURM_ARRAY_TASK_ID=1 bash >&2 && echo 1\n",
    )
    tools.write("fatpatch", f'#!/bin/bash\necho "$@" >> "$0.runs"\nexec "{fatpatch.path}" "$@"\n')
    outer_job = {"PATH": f"{tools.path}:{os.defpath}", "SLURM_MEM_PER_NODE": "500000"}
    path = build.pack()
    submit = (SLURM, "--shards=1", "-c2", "--mem-per-cpu=1000", "--", "sm_120", path)
    run(*submit, f"--ptxas={fatpatch.ptxas[0]}", env=fatpatch.variables | outer_job)
    runs = (tools.path / "fatpatch.runs").read_text()
    assert re.findall(r"--max-memory (\S+)", runs) == ["1800M"] * 2
    assert listed_cubins(path, "sm_120") == 1
