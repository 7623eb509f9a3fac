"""The cache command."""

import os
import struct
import subprocess
import time
from pathlib import Path

import pytest

from devkit import synthetic
from support.caches import store_entry

DAY = 86400
HEADER_SIZE, RECORD_HEADER_SIZE = 24, 40


def entries(directory):
    return sorted(directory.glob("v1/*/*"))


def contents(directory):
    return {path.relative_to(directory): path.read_bytes() for path in entries(directory)}


def set_age(path, days):
    then = time.time() - days * DAY
    os.utime(path, (then, then))


def make_entry(directory, digit, days=0, content=b"FPCACHE1"):
    path = directory / "v1" / (digit * 2) / (digit * 62)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    set_age(path, days)
    return path


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


@pytest.fixture(scope="session")
def modules(build):
    return build.modules(3)


@pytest.fixture
def cache(fatpatch):
    return fatpatch["cache"]


@pytest.fixture
def archive(fatpatch, cache, modules):
    """Fills the cache with three entries, and exports it."""
    fatpatch.run("sm_120", modules, "-o", "first.fatbin")
    cache.run("export", "archive")
    return fatpatch.directory / "archive"


def test_an_imported_cache_spares_all_compiling(fatpatch, cache, modules, archive):
    other = fatpatch.directory / "other"
    size = sum(map(len, contents(fatpatch.cache).values()))
    assert cache.json("import", archive, "--cache-dir", other)["cache"] == {
        "directory": str(other),
        "entries": 3,
        "size": size,
        "affected_entries": 3,
        "affected_size": size,
        "damaged_entries": 0,
        "limit": 10 << 30,
        "hits": 0,
        "misses": 0,
        "saved_seconds": 0,
    }
    assert contents(other) == contents(fatpatch.cache)
    report = fatpatch.json("sm_120", modules, "-o", "second.fatbin", "--cache-dir", other)
    assert report.verdicts("outcome") == ["cached"] * 3
    first, second = (fatpatch.directory / f"{name}.fatbin" for name in ("first", "second"))
    assert first.read_bytes() == second.read_bytes()
    assert "imported: 0 entries" in cache.run("import", archive, "--cache-dir", other).stdout

    # Neither times nor places reach the archive.
    set_age(entries(other)[0], 9)
    cache.run("export", "again", "--cache-dir", other)
    assert (fatpatch.directory / "again").read_bytes() == archive.read_bytes()


def test_info(fatpatch, cache):
    limit = "  limit: 10 GiB\n"
    assert cache.run("info").stdout == f"{fatpatch.cache}: 0 entries, 0.0 kB\n{limit}"
    assert not fatpatch.cache.exists()
    make_entry(fatpatch.cache, "a", content=b"FPCACHE1" + bytes(2492))
    assert cache.run("info").stdout == f"{fatpatch.cache}: 1 entry, 2.5 kB\n{limit}"


def test_info_counts_what_the_cache_has_saved(fatpatch, cache, modules):
    fatpatch.use_script_as_ptxas("grep -q scalexx module.ptx && sleep 1.5")
    for number, options in enumerate(([], ["--dry-run"], ["--no-cache"], [], [])):
        fatpatch.run("sm_120", modules, "-o", f"{number}.fatbin", "-j1", *options)
    told = cache.json("info")["cache"]
    assert (told["hits"], told["misses"], told["saved_seconds"] >= 3) == (6, 3, True)
    assert (
        "hits: 6 of 9 (67%); misses: 3\n  processor time saved: about" in cache.run("info").stdout
    )


def fill(fatpatch, ages):
    """Entries of a mebibyte each."""
    for digit, days in ages.items():
        make_entry(fatpatch.cache, digit, days, b"FPCACHE1".ljust(1 << 20))


def made_up(fatpatch):
    return "".join(path.name[0] for path in entries(fatpatch.cache) if len(set(path.name)) == 1)


def test_a_run_keeps_the_cache_within_its_limit(fatpatch, cache, modules, archive):
    used = entries(fatpatch.cache)
    assert cache.json("limit", "2.5 MiB")["cache"]["limit"] == 5 << 19
    fill(fatpatch, {"a": 9, "b": 1, "c": 5, "d": 2})
    for path in used:
        set_age(path, 30)
    # As after a run that was killed, the tally has not heard of those entries.
    (fatpatch.cache / "fatpatch-ledger/tally").unlink()
    fatpatch.run("sm_90,sm_120", modules, "-o", "second.fatbin")
    assert made_up(fatpatch) == "bd" and set(used) < set(entries(fatpatch.cache))
    assert not list(fatpatch.cache.glob("fatpatch-ledger/hold-*"))


def test_a_limit_takes_nothing_that_a_run_or_a_shard_needs(fatpatch, cache, modules):
    fatpatch.use_script_as_ptxas(
        f"head -c 2M /dev/zero > {make_entry(fatpatch.cache, 'b')}\n"
        f"'{fatpatch.path}' cache limit 1M"
    )
    fill(fatpatch, {"a": 1})
    fatpatch.run("sm_120", modules, "-j1", "--shard=1/1")
    assert made_up(fatpatch) == "b" and len(entries(fatpatch.cache)) == 4
    assert cache.json("limit", "1M")["cache"]["affected_entries"] == 0
    (hold,) = fatpatch.cache.glob("fatpatch-ledger/hold-*")
    set_age(hold, 8)
    assert cache.json("limit", "1M")["cache"]["size"] <= 1 << 20
    assert made_up(fatpatch) == "" and not hold.exists()


def test_a_limit_that_cannot_be_read_removes_nothing(fatpatch, cache, modules):
    cache.run("limit", "1M")
    fill(fatpatch, {"a": 9, "b": 1})
    (fatpatch.cache / "fatpatch-ledger/limit").write_bytes(b"")
    fatpatch.run("sm_120", modules, "-o", "out.fatbin")
    assert made_up(fatpatch) == "ab" and "cannot be read" in cache.run("info").stdout


@pytest.mark.windows
def test_archives_go_through_pipes_and_several_files(fatpatch, cache, archive):
    piped = fatpatch.directory / "piped"
    with piped.open("wb") as output:
        assert "exported: 3 entries" in cache.run("export", "-", stdout=output).stderr
    assert piped.read_bytes() == archive.read_bytes()
    cache.run("export", "one", "two", "three")
    parts = [(fatpatch.directory / name).read_bytes() for name in ("one", "two", "three")]
    assert [struct.unpack_from("<Q", part, 16) for part in parts] == [(1,)] * 3
    piped.write_bytes(parts[0] + parts[2])
    with piped.open("rb") as source:
        cache.run("import", "-", "two", "--cache-dir=other", stdin=source)
    assert contents(fatpatch.directory / "other") == contents(fatpatch.cache)


def test_one_bad_archive_keeps_all_from_being_imported(fatpatch, cache, archive):
    (fatpatch.directory / "short").write_bytes(archive.read_bytes()[:-1])
    assert "short: " in cache.run("import", archive, "short", "--cache-dir=other", status=2).stderr
    with Path(os.devnull).open() as nothing:
        said = cache.run("import", archive, "-", "--cache-dir=other", stdin=nothing, status=2)
    assert "-: not an archive" in said.stderr and not (fatpatch.directory / "other").exists()
    with Path("/dev/full").open("w") as full:
        assert "could not be written" in cache.run("export", "-", stdout=full, status=2).stderr
    assert "leave --json out" in cache.run("export", "-", "--json", status=2).stderr


def test_cleaning_by_age_spares_what_was_used(fatpatch, cache, modules, archive):
    used = entries(fatpatch.cache)
    for path in [*used, make_entry(fatpatch.cache, "a")]:
        set_age(path, 40)
    cache.run("export", archive, status=1)
    cache.run("import", archive, "--dry-run")
    assert cache.json("clean", "--older-than=30d", "--dry-run")["cache"]["affected_entries"] == 4
    fatpatch.run("sm_120", modules, "-o", "second.fatbin")
    assert "removed: 1 entry" in cache.run("clean", "--older-than=30d").stdout
    assert entries(fatpatch.cache) == used


@pytest.mark.parametrize(
    ("limits", "kept"),
    [
        ((), ""),
        (("--max-size=4M",), "abcd"),
        (("--max-size=2.5M",), "bd"),
        (("--older-than=1w",), "bcd"),
        (("--older-than=1w", "--max-size=1M"), "b"),
        (("--older-than=1h", "--max-size=3M"), "b"),
    ],
)
def test_the_oldest_go_first(fatpatch, cache, limits, kept):
    for digit, days in {"a": 9, "b": -1, "c": 5, "d": 2}.items():
        make_entry(fatpatch.cache, digit, days, b"FPCACHE1".ljust(1 << 20))
    planned = cache.json("clean", *limits, "--dry-run")["cache"]
    assert planned["entries"] == len(entries(fatpatch.cache)) == 4
    done = cache.json("clean", *limits)["cache"]
    assert "".join(path.name[0] for path in entries(fatpatch.cache)) == kept
    assert planned["affected_size"] == done["affected_size"] == (4 - len(kept)) << 20
    assert (done["entries"], done["size"]) == (len(kept), len(kept) << 20)


def test_cleaning_removes_nothing_of_anyone_elses(fatpatch, cache):
    home = fatpatch.directory / "home"
    ours = [make_entry(home, "0"), make_entry(home, "1", content=b"")]
    elsewhere = make_entry(home / "project", "2")
    make_entry(home, "3", content=b"another program's object, named by its hash")
    make_entry(home, "A")
    for name in ("notes.txt", "v1/notes.txt", f"v1/00/{'0' * 61}", f"v1/00/{'0' * 62}.bak"):
        (home / name).write_bytes(b"FPCACHE1")
    (home / "v1/22").symlink_to(elsewhere.parent)
    (home / "v1/00" / ("4" * 62)).symlink_to(elsewhere)
    (home / "v1/00" / ("5" * 62)).mkdir()
    os.mkfifo(home / "v1/00" / ("6" * 62))
    before = set(home.rglob("*"))
    told = cache.json("clean", "--cache-dir", home)["cache"]
    assert (told["affected_entries"], told["entries"]) == (2, 0)
    assert set(home.rglob("*")) == before - set(ours)


def test_cleaning_beside_a_run(fatpatch, modules, archive):
    tools = fatpatch.use_script_as_ptxas(f"'{fatpatch.path}' cache clean >>\"$state/log\"")
    result = fatpatch.run("sm_120", modules, "-o", "second.fatbin", "-j1", "-q")
    assert (
        "cache" not in result.stderr and (tools / "log").read_text().count("removed: 1 entry") == 2
    )
    first, second = (fatpatch.directory / f"{name}.fatbin" for name in ("first", "second"))
    assert first.read_bytes() == second.read_bytes()


def test_damaged_entries_are_not_exported_and_an_import_mends_them(fatpatch, cache, archive):
    sound = contents(fatpatch.cache)
    flip(entries(fatpatch.cache)[0], -1)
    entries(fatpatch.cache)[1].write_bytes(b"")
    told = cache.json("export", "rest", status=1)["cache"]
    assert (told["affected_entries"], told["damaged_entries"]) == (1, 2)
    assert cache.json("import", "rest", "--cache-dir=other")["cache"]["entries"] == 1
    assert cache.json("import", archive)["cache"]["affected_entries"] == 2
    assert contents(fatpatch.cache) == sound


@pytest.mark.parametrize("offset", [HEADER_SIZE, HEADER_SIZE + RECORD_HEADER_SIZE, -1])
def test_damaged_entries_are_not_imported(fatpatch, cache, archive, offset):
    flip(archive, offset)
    result = cache.run("import", archive, "--cache-dir=other", "-q", status=1)
    assert "imported: 2 entries" in result.stdout and "skipped: 1 entry" in result.stdout
    assert contents(fatpatch.directory / "other").items() < contents(fatpatch.cache).items()


def test_an_archive_that_is_not_whole_imports_nothing(fatpatch, cache, archive):
    whole = archive.read_bytes()
    size_field = HEADER_SIZE + RECORD_HEADER_SIZE - 8
    first_end = size_field + 8 + struct.unpack_from("<Q", whole, size_field)[0]
    for content, message in [
        (b"", "not an archive"),
        (whole[:12], "cut short"),
        (whole[:first_end], "entry 2 of 3"),
        (whole[:-1], "entry 3 of 3"),
        (whole + b"\n", "other data follows"),
        (whole[:8] + b"\2" + whole[9:], "version 2"),
        (whole[:16] + b"\xff" * 8 + whole[24:], "cut short"),
        (whole[:size_field] + b"\xff" * 8 + whole[size_field + 8 :], "entry 1 of 3"),
    ]:
        archive.write_bytes(content)
        stderr = cache.run("import", archive, "--cache-dir=other", status=2).stderr
        assert f"{archive}: " in stderr and message in stderr
    assert not (fatpatch.directory / "other").exists()


def test_dry_runs_write_nothing(fatpatch, cache, archive):
    before = set(fatpatch.directory.rglob("*"))
    for arguments in (("export", "new/archive"), ("import", archive, "--cache-dir=other")):
        assert f"would be {arguments[0]}ed: 3" in cache.run(*arguments, "--dry-run").stdout
    assert set(fatpatch.directory.rglob("*")) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "needs one of info"),
        (("purge",), "'cache purge' is not one of"),
        (("clean", "30d"), "takes no path"),
        (("export",), "needs one FILE"),
        (("limit",), "takes one size"),
        (("limit", "much"), "takes one size"),
        (("export", "new/x", "./new//x"), "x is named twice"),
        (("export", ""), "a path is empty"),
        (("export", "x", "--max-size=1G"), "'cache clean' does"),
        (("export", "thesis"), "thesis exists and is not a cache archive"),
        (("export", "new/"), "not a regular file"),
        (("import", "missing"), "cannot read missing"),
        (("clean", "--older-than=30"), "such as 30d"),
        (("clean", "--no-cache"), "no cache"),
        (("info", "--cache-dir=thesis"), "not a directory"),
    ],
)
def test_mistakes(fatpatch, cache, arguments, message):
    kept = make_entry(fatpatch.cache, "a")
    (fatpatch.directory / "thesis").write_text("years of work")
    assert message in cache.run(*arguments, status=2).stderr
    assert cache.json(*arguments, status=2)["inputs"] == []
    assert kept.exists() and (fatpatch.directory / "thesis").read_text() == "years of work"


def test_an_entry_made_from_the_manual_is_a_hit(fatpatch, build):
    """Holds version 1 of the key and the entry still, so that what users have stored is found."""
    (ptxas,) = fatpatch.ptxas
    text = synthetic.ptx().rstrip(b"\0")
    cubin = build.make("k.cubin", ptxas, "-arch=sm_120", build.write("k.ptx", text)).read_bytes()
    store_entry(fatpatch, text, cubin)
    path = build.write("k.fatbin", synthetic.container(synthetic.entry(synthetic.ptx())))
    assert fatpatch.json("sm_120", path).verdicts("outcome") == ["cached"]


def test_an_entry_that_cannot_be_read_stays_and_takes_its_room(fatpatch, cache):
    if subprocess.run(["unshare", "-U", "true"], check=False).returncode:
        pytest.skip("root reads every file, except from a user namespace")
    fill(fatpatch, {"a": 9, "b": 5, "c": 1})
    entries(fatpatch.cache)[0].chmod(0)
    cache.run("clean", "--max-size=2M", prefix=("unshare", "-U"))
    assert made_up(fatpatch) == "ac"
