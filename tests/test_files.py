"""Where output goes, what it keeps of the input, and bad input or disks."""

import os
import random
import resource
import shlex
import struct
import subprocess

import pytest

from support import elf, record
from support.builds import assert_gained
from support.tools import run


def test_mode_owner_and_attributes_are_kept(fatpatch, build):
    path = fatpatch.copy(build.library())
    os.setxattr(path, "user.origin", b"conda")
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    path.chmod(0o2550)
    before = path.stat()
    fatpatch.run("sm_120", path)
    after = path.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (
        before.st_mode,
        before.st_uid,
        before.st_gid,
    )
    assert os.getxattr(path, "user.origin") == b"conda"
    assert after.st_size > before.st_size


def test_a_links_target_is_patched_once_and_hard_links_stay(fatpatch, build):
    path = fatpatch.copy(build.library(), "lib/libfixture.so.1")
    link, twin = fatpatch.directory / "libfixture.so", fatpatch.directory / "package-cache.so"
    link.symlink_to("lib/libfixture.so.1")
    twin.hardlink_to(path)
    report = fatpatch.json("sm_120", link, path)
    assert [entry["action"] for entry in report["inputs"]] == ["written", "duplicate"]
    assert link.is_symlink()
    assert_gained(build.observe(twin), build.observe(link), 120)


def test_output_is_a_file_or_a_directory(fatpatch, build):
    library, fatbin = fatpatch.copy(build.library()), fatpatch.copy(build.fatbin())
    assert fatpatch.json("sm_120", library, "-o", "one.so").input["output"] == "one.so"
    fatpatch.run("sm_120", library, "-o", "new/deep/")
    fatpatch.run("sm_120", library, fatbin, "-o", "both")
    assert library.read_bytes() == build.library().read_bytes()
    results = ["one.so", "new/deep/libfixture.so", "both/libfixture.so"]
    assert len({(fatpatch.directory / name).read_bytes() for name in results}) == 1
    assert record.read(fatpatch.directory / "both/kernels.fatbin").original == fatbin.read_bytes()


def test_outputs_replace_neither_each_other_nor_an_input(fatpatch, build):
    first, second = (fatpatch.copy(build.fatbin(), f"{name}/same.fatbin") for name in "ab")
    assert "already the output" in fatpatch.run("sm_120", first, second, "-o", "c", status=2).stderr
    assert (
        "would replace the input"
        in fatpatch.run("sm_120", first, second, "-o", "b", status=2).stderr
    )
    fatpatch.refuses(first, "-o", "a", saying="names the input itself")
    for options in ((), ("--dry-run",)):
        fatpatch.refuses(first, "-o", "/dev/null", *options, saying="not a regular file")


def test_each_name_of_a_file_is_written_and_can_exclude_it(fatpatch, build):
    path = fatpatch.copy(build.library(), "libfixture.so.1")
    (fatpatch.directory / "libfixture.so").symlink_to(path)
    names = ("libfixture.so", "libfixture.so.1")
    for name in names:
        fatpatch.run("sm_120", *names, "--exclude", name)
        assert path.read_bytes() == build.library().read_bytes()
    fatpatch.run("sm_120", *names, "-o", "out")
    assert len({(fatpatch.directory / "out" / name).read_bytes() for name in names}) == 1


def test_an_excluded_file_may_be_damaged(fatpatch, build):
    path = build.write("cut.so", build.library().read_bytes()[:5000])
    assert "truncated" in fatpatch.run("sm_120", path, "--exclude=cut.so").stdout


def test_nothing_is_written_when_there_is_nothing_to_add(fatpatch, build):
    path, output = fatpatch.copy(build.library()), fatpatch.directory / "output.so"
    fatpatch.run("sm_70", path, "-o", output)
    assert not output.exists()
    assert (
        fatpatch.json("sm_70", path, "-o", output, "--copy-unchanged").input["action"] == "copied"
    )
    assert output.read_bytes() == path.read_bytes()


def test_a_dry_run_touches_nothing(fatpatch, build):
    path = fatpatch.copy(build.library())
    report = fatpatch.json("sm_120", path, "--dry-run", "-o", "new/")
    assert (report.input["action"], report.totals["will_compile"]) == ("would-write", 4)
    assert sorted(entry.name for entry in fatpatch.directory.iterdir()) == [path.name, "scratch"]


def test_an_excluded_file_is_listed_but_sets_no_status(fatpatch, build):
    path = fatpatch.copy(build.library())
    report = fatpatch.json("sm_120", path, "--exclude", "libfix*")
    assert (report.file["action"], report.verdicts("after")) == ("excluded", ["jit"] * 4)
    assert path.read_bytes() == build.library().read_bytes()


def test_a_bad_input_does_not_stop_the_others(fatpatch, build):
    os.mkfifo(fatpatch.directory / "pipe")
    inputs = [build.write("notes.so", "INPUT(-lm)"), build.write("empty", ""), "missing.so", "pipe"]
    report = fatpatch.json("sm_120", *inputs, build.pack(), status=2)
    assert [entry["action"] for entry in report["inputs"]] == ["failed"] * 4 + ["written"]


def test_a_file_with_no_gpu_code_gets_a_note(fatpatch, build):
    assert "no GPU code" in fatpatch.run("sm_120", fatpatch.copy(build.spy())).stdout


@pytest.mark.parametrize("fraction", [0.0005, 0.002, 0.1, 0.6, 0.999])
def test_a_truncated_library_is_refused(fatpatch, build, fraction):
    data = build.library().read_bytes()
    fatpatch.refuses(build.write("cut.so", data[: int(len(data) * fraction)]), saying="damaged")


@pytest.mark.parametrize("offset", [0, 4, 10, 16 + 6, 16 + 12])
def test_a_damaged_wrapped_container_is_refused(fatpatch, build, offset):
    data = bytearray(build.library().read_bytes())
    data[elf.read(build.library()).get_section_by_name(".nv_fatbin")["sh_offset"] + offset] ^= 0x40
    fatpatch.refuses(build.write("bad.so", bytes(data)), saying="damaged: the fatbin")


def test_ptx_that_does_not_decompress_is_refused(fatpatch, build):
    data = bytearray(build.pack().read_bytes())
    struct.pack_into("<Q", data, 16 + 0x38, 5000)
    fatpatch.refuses(build.write("bad.fatbin", bytes(data)), saying="does not decompress")


@pytest.mark.parametrize(("offset", "message"), [(8, "upgrade"), (100, "fails its checksum")])
def test_a_record_that_cannot_be_trusted_is_refused(fatpatch, build, offset, message):
    path = fatpatch.copy(build.library())
    fatpatch.run("sm_86", path)
    data = bytearray(path.read_bytes())
    data[data.rindex(b"FATPATCH") + offset] ^= 2
    path.write_bytes(data)
    fatpatch.refuses(path, saying=message)


@pytest.mark.parametrize("kind", ["elf", "pe"])
def test_random_damage_is_refused_or_restorable(fatpatch, build, build_windows, kind):
    original = (build.library() if kind == "elf" else build_windows.lld_link()).read_bytes()
    generator = random.Random(kind)
    damaged = {}
    for number in range(300):
        data = bytearray(original)
        for _ in range(generator.randint(1, 3)):
            # The headers and tables are at the two ends.
            data[generator.randrange(-2500, 2500)] = generator.choice([0, 1, 8, 0x7F, 0xFF])
        damaged[build.write(f"{number}.bin", bytes(data))] = data
    report = fatpatch.json("sm_120", *damaged, status=2)
    for (path, data), entry in zip(damaged.items(), report["inputs"], strict=True):
        written = entry["action"] == "written"
        assert (record.read(path).original if written else path.read_bytes()) == data
    assert {"written", "failed"} <= {entry["action"] for entry in report["inputs"]}


def test_a_file_size_limit_is_an_error_not_a_signal(fatpatch, build):
    path = fatpatch.copy(build.library())
    limit = (path.stat().st_size,) * 2
    fatpatch.refuses(
        path,
        saying="ulimit -f",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
    )


@pytest.mark.parametrize(("pages", "message"), [(-1, "are needed"), (1, "No space left")])
def test_a_full_disk(fatpatch, build, pages, message):
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("mounting a small disk needs user namespaces")
    path = fatpatch.copy(build.library())
    disk = fatpatch.directory / "disk"
    disk.mkdir()
    name, size = shlex.quote(str(disk)), path.stat().st_size + pages * 4096
    script = f'mount -t tmpfs -o size={size} none {name}; "$@"; status=$?;'
    script += f"ls -A {name} | sed s/^/LEFT:/ >&2; exit $status"
    prefix = ("unshare", "-rm", "sh", "-c", script, "sh")
    assert "LEFT:" not in fatpatch.refuses(path, "-o", disk, saying=message, prefix=prefix)


@pytest.mark.parametrize("own", [None, "user:4001:r"], ids=["private", "own-acl"])
def test_a_directorys_default_acl_opens_no_file_to_others(fatpatch, build, own):
    path = fatpatch.copy(build.library(), "shared/libfixture.so")
    path.chmod(0o640)
    if own:
        run("setfacl", "--modify", own, path)
    run("setfacl", "--default", "--modify", "user:4002:rwx,other::r", path.parent)
    before = run("getfacl", path)
    for verb, *arguments in (
        ("add-arch", "sm_120"),
        ("restore",),
        ("prune", "--keep=sm_70", "--yes"),
    ):
        assert fatpatch[verb].json(*arguments, path).input["action"] == "written"
        assert run("getfacl", path) == before, verb


@pytest.mark.parametrize(
    ("directory", "file", "copy", "extracted"),
    [
        (0o711, 0o755, 0o755, 0o644),
        (0o755, 0o600, 0o600, 0o600),
        (0o755, 0o750, 0o750, 0o640),
        (0o750, 0o755, 0o750, 0o640),
        (0o700, 0o750, 0o700, 0o600),
    ],
    ids=oct,
)
def test_an_output_has_no_more_readers_than_its_source(
    fatpatch, build, directory, file, copy, extracted
):
    def permissions(pattern):
        found = [each.stat() for each in fatpatch.directory.glob(pattern)]
        return {(each.st_mode & 0o7777, each.st_gid if closed else group) for each in found}

    path = fatpatch.copy(build.pack(), "home/work/code.fatbin")
    group = 5678 if os.geteuid() == 0 else os.getegid()
    closed = not copy & 0o007
    for each, mode in ((path, file), (path.parent.parent, directory)):
        os.chown(each, -1, group)
        each.chmod(mode)
    for output in ("out", "home/out"):
        fatpatch.run("sm_120", path, "-o", f"{output}/", umask=0o022)
        fatpatch["extract"].run(path, "-o", output, umask=0o022)
    assert permissions("out/*.fatbin") == {(copy, group)}
    assert permissions("out/*.ptx") == {(extracted, group)}
    assert permissions("home/out/*.fatbin") == {(file, group)}


def test_pack_keeps_private_code_private(fatpatch, build):
    source = fatpatch.directory / "code.ptx"
    source.write_text(build.ptx())
    source.chmod(0o600)
    fatpatch["pack"].run("--arch=sm_120", source, "-o", "out.fatbin", umask=0o022)
    assert (fatpatch.directory / "out.fatbin").stat().st_mode & 0o777 == 0o600


def test_an_access_list_opens_no_output_to_others(fatpatch, build):
    path = fatpatch.copy(build.pack(), "closed/code.fatbin")
    path.parent.chmod(0o700)
    run("setfacl", "--modify", "user:4001:rx", path.parent)
    output = fatpatch.directory / "out"
    output.mkdir()
    run("setfacl", "--default", "--modify", "user:4002:rwx,other::r", output)
    fatpatch.run("sm_120", path, "-o", output)
    fatpatch["extract"].run(path, "-o", output)
    for each in output.iterdir():
        entries = {line.split()[0] for line in run("getfacl", "-cn", each).splitlines() if line}
        readers = {entry[:-4] for entry in entries if entry[-3] == "r"}
        assert readers == {"user:", "user:4001", "mask:"}, each


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")
def test_a_file_behind_two_groups_opens_to_neither(fatpatch, build):
    path = fatpatch.copy(build.pack(), "project/code.fatbin")
    for each, group, mode in ((path, 5678, 0o640), (path.parent, 5679, 0o750)):
        os.chown(each, -1, group)
        each.chmod(mode)
    fatpatch.run("sm_120", path, "-o", "out.fatbin")
    assert (fatpatch.directory / "out.fatbin").stat().st_mode & 0o777 == 0o600
