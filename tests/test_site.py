"""Many environments and partitions at once."""

import csv
import io
import re
import shutil

import pytest

from devkit import corpus
from support import links, sidecars
from support.builds import assert_gained, parse_observation
from support.environments import Environment, modern, ptx, sass, slow_ptx
from support.marks import quick_only
from support.tools import run, snapshot

SITE = """
[partition.old]
gpu = "Tesla V100-SXM2-32GB"
driver = "535.104.05"

[partition.ampere]
gpu = "a100"
driver = 550

[partition.viz]
gpu = "NVIDIA L40S"
driver = 550

[partition.hopper]
gpu = "h100"
driver = 580

[partition.new]
gpu = "sm_120"
driver = 580
"""


@pytest.fixture
def site(fatpatch):
    fatpatch.ptxas = [corpus.cuda12_6() / "ptxas", corpus.newest_cuda() / "ptxas"]
    (fatpatch.directory / "site.toml").write_text(SITE)
    return fatpatch.directory / "site.toml"


@pytest.fixture
def new_site(fatpatch, site):
    """With drivers that load the PTX of the fixture library."""
    site.write_text("[a]\ngpu = a100\ndriver = 580\n[b]\ngpu = h100, rtx5090\ndriver = 590\n")
    return site


def environment(fatpatch, build, name, fatbin, package="solver"):
    env = Environment(fatpatch.directory / "envs" / name, build)
    env.library(f"{env.site}/pkg/lib.so", fatbin)
    env.write(f"{env.site}/{package}-1.0.dist-info/RECORD", "pkg/lib.so,,\n")
    return env


def test_thirty_environments_fit_a_screen(fatpatch, build, site):
    kinds = [ptx(build), modern(build), sass(build, 70, 80)]
    envs = [environment(fatpatch, build, f"project-{n:02}", kinds[n % 3]) for n in range(30)]
    envs[1].library("lib/libcudnn.so.8", slow_ptx(build))
    envs[1].write("conda-meta/cudnn-8.2-h0_0.json", '{"files": ["lib/libcudnn.so.8"]}')
    paths = [env.path for env in envs]
    lines = fatpatch["check"].run("--site", site, *paths, status=1).stdout.splitlines()
    assert len(lines) == 35 and max(map(len, lines)) <= 100
    cells = [re.split(r"  +", line.strip()) for line in lines]
    assert cells[0] == ["old", "ampere", "viz", "hopper", "new", "left in"]
    assert cells[1] == ["sm_70/535", "sm_80/550", "sm_89/550", "sm_90/580", "sm_120/580"]
    size = cells[2][1]
    assert cells[2:6:2] == [
        ["project-00", *[size] * 5, "solver"],
        ["project-02", *["native"] * 3, *["cannot run"] * 2, "solver"],
    ]
    assert cells[3] == ["project-01", *["67.3 kB"] * 5, "cudnn"] and size.endswith("kB")
    assert cells[-2] == ["not native", *["11 of 30"] * 3, *["21 of 30"] * 2]
    table = fatpatch["check"].json("--site", site, *paths, status=1)["table"]
    assert [cell["needs_jit"] for cell in table["total"]["cells"]] == [11] * 5


def test_each_partition_has_its_own_driver(fatpatch, build, site):
    env = environment(fatpatch, build, "a", ptx(build, version="8.4"))
    (row,) = fatpatch["check"].json("--site", site, env.path, status=1)["table"]["rows"]
    assert [cell["cannot_run"] for cell in row["cells"]] == [1, 0, 0, 0, 0]
    parts = fatpatch.json("--site", site, env.path)["parts"]
    chosen = [[p["version"][:4] for p in part["ptxas"] if p["chosen"]] for part in parts]
    assert chosen == [["12.6"], ["12.6"], ["13.5"]]
    fatpatch["check"].run("--site", site, env.path)
    fatpatch["status"].run(env.path)


def test_a_cubin_suits_the_later_gpus_that_will_pick_it(fatpatch, build, site):
    site.write_text("[a]\ngpu = a100\ndriver = 580\n[b]\ngpu = l40s\ndriver = 535\n")
    env = environment(fatpatch, build, "a", ptx(build))
    fatpatch.run("--site", site, env.path)
    fatpatch["check"].run("--site", site, env.path)


def test_csv_has_names_that_stay_text(fatpatch, build):
    names = ["=1+1", 'a,"b"', "2024", "line\nend"]
    for name in names:
        environment(fatpatch, build, name, ptx(build), "@sum")
    fatpatch.directory = fatpatch.directory / "envs"
    said = fatpatch["check"].run("sm_120", "--csv", *names, status=1).stdout
    heading, *rows, total = csv.reader(io.StringIO(said))
    assert heading == ["environment", "sm_120", "sm_120 JIT bytes", "left in"]
    assert [row[0] for row in rows] == ["'=1+1", 'a,"b"', "'2024", "line\\x0Aend"]
    assert {(row[1], row[3]) for row in rows} == {("JIT", "'@sum")}
    assert int(total[2]) == 4 * int(rows[0][2]) > 0


SAME = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "items": lambda text: re.sub(r"\[partition.(\w+)]", r"[[partitions]]\nname = '\1'", text),
    "bare": lambda text: text.replace('"', "").replace("partition.", "").replace("gpu", "GPU"),
    "comments": lambda text: "version = 1\n[partitions]" + text.replace("\n", " # x\n\t"),
    "lists": lambda text: re.sub(r"gpu = (.*)", r"gpus = [\n\1,\n]", text),
}


@pytest.mark.parametrize("way", SAME)
def test_a_site_as_people_write_it(fatpatch, build, site, way):
    path = environment(fatpatch, build, "a", ptx(build)).path
    clean = fatpatch["check"].run("--site", site, path, status=1).stdout
    site.write_bytes(SAME[way](SITE).encode())
    assert fatpatch["check"].run("--site", site, path, status=1).stdout == clean


WRONG = {
    "line 3: 'colour' is not a key": b"[a]\ngpu = a100\ncolour = red",
    "line 3: '57.8' is not a driver": b"[a]\ngpu = a100\ndriver = 57.8",
    "line 1: sm_120 needs driver 570": b"[a]\ngpu = rtx5090\ndriver = 535",
    "line 1: a partition lacks": b"[a]\ndriver = 535",
    "line 2: a quotation mark": b'[a]\ngpu = "a100',
    "line 3: a key is given twice": b"[a]\ngpu = a100\ngpu = h100",
    "names no partition": b"# nothing",
    "UTF-16": SITE.encode("utf-16"),
}


@pytest.mark.parametrize("saying", WRONG)
def test_a_wrong_site(fatpatch, site, saying):
    site.write_bytes(WRONG[saying])
    assert saying in fatpatch["check"].run("--site", site, ".", status=2).stderr


def test_a_dry_run_counts_shared_modules_once(fatpatch, build, new_site):
    paths = [fatpatch.copy(build.library(), f"envs/{name}/lib.so").parent for name in "abc"]
    options = ("--site", new_site, "--sidecar-only", "--sidecar-dir=store")
    one, three = (fatpatch.json(*options, *some, "--dry-run") for some in (paths[:1], paths))
    assert one["estimate"] == three["estimate"] and one["estimate"]["cached"] == 0
    assert "of CPU time" in fatpatch.run(*options, *paths, "--dry-run").stdout
    runs = fatpatch.json("sm_120", *paths, "--dry-run")["estimate"]["jobs"]
    fatpatch.run("sm_120", paths[0], "-o", "out")
    assert runs == len(list(fatpatch.cache.glob("v1/*/*")))
    warm = fatpatch.json("sm_120", *paths, "--dry-run")["estimate"]
    assert (warm["cached"], warm["cpu_seconds"]) == (runs, 0)


@pytest.mark.parametrize("system", quick_only(["modules", "lmod"], "modules"))
def test_a_module_turns_the_store_on(fatpatch, build, new_site, system):
    program = fatpatch.copy(build.executable(sidecars.DIRECT), "envs/a/app")
    before = snapshot(program.parent)
    # To root, Lmod shows only what all may read.
    fatpatch.directory.chmod(0o755)
    store = fatpatch.directory / 'st"o[r]e'
    result = fatpatch.run(
        "--site", new_site, program.parent, "--sidecar-only", "--sidecar-dir", store
    )
    assert snapshot(program.parent) == before
    use, load = fatpatch.printed_commands(result)[1:3]
    plain = shutil.copytree(store / "modulefiles", fatpatch.directory / "modulefiles")
    assert use.startswith("module use ")
    start = corpus.lmod() if system == "lmod" else "/usr/share/modules/init/bash"
    script = f"source {start}; module use {plain} && {load} && {program}"
    seen = parse_observation(run("bash", "-c", script, env=fatpatch.variables))
    assert_gained(build.observe(program), seen, 80, 90, 120)
    fatpatch["restore"].run(program.parent, "--sidecar-dir", store)
    assert not sidecars.packs(store)


def test_list_and_check_count_alike(fatpatch, build):
    path = links.simple(build)
    listed = fatpatch["list"].json(path).file["modules"]
    checked = fatpatch["check"].json("sm_120", path, status=1).file["modules"]
    assert [m["offset"] for m in listed if not m["unloaded"]] == [m["offset"] for m in checked]
    assert f": {len(checked)} module" in fatpatch["list"].run(path).stdout
