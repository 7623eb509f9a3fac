"""squashfs and SIF, as squashfs-tools and Apptainer read them."""

import os
import random
import shutil

import pytest

from support import oci, provenance, squash, wheels
from support.builds import assert_gained
from support.marks import quick_only
from support.tools import run, sha256

LIBRARY = f"site/{wheels.LIBRARY}"
CHANGED = {LIBRARY, "site/demo-1.0.dist-info/RECORD", "hard.so", "copy.so"}


@pytest.fixture
def root(fatpatch, build):
    root = fatpatch.directory / "root"
    noise = random.Random(0).randbytes(300_000)
    files = {f"site/{name}": data for name, data in wheels.members_for(build.library()).items()}
    files |= {f"many/{'long' * 9}{n}": b"%d" % n for n in range(600)}
    files |= {"a.bin": noise, "z.bin": noise, "holes": bytes(400_000) + b"end", "empty": b""}
    files |= {"copy.so": build.library().read_bytes()}
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    os.link(root / LIBRARY, root / "hard.so")
    os.link(root / "z.bin", root / "site/z.bin")
    (root / "soft.so").symlink_to(f"/{LIBRARY}")
    (root / "nothing").mkdir(mode=0o1777)
    os.mkfifo(root / "pipe")
    for name in (LIBRARY, "site", "a.bin"):
        os.setxattr(root / name, "user.name", name.encode())
    (root / LIBRARY).chmod(0o4751)
    return root


OPTIONS = {
    "gzip": ("-force-uid", "1234", "-p", "null c 666 0 5 1 3"),
    "xz": ("-comp", "xz", "-b", "1M", "-Xbcj", "x86", "-Xdict-size", "50%"),
    "zstd": ("-comp", "zstd", "-Xcompression-level", "3", "-always-use-fragments"),
    "lz4": ("-comp", "lz4", "-b", "4096", "-no-fragments", "-no-exports"),
    "enroot": squash.ENROOT,
    "lzo": ("-comp", "lzo", "-b", "1M", "-always-use-fragments"),
    "lzo-fast": ("-comp", "lzo", "-Xalgorithm", "lzo1x_1", "-b", "4096"),
    "plain": ("-noI", "-noD", "-noF", "-no-xattrs", "-nopad"),
}


def assert_patched(build, before, after):
    added = [line for line in squash.listing(after) if line.endswith(f"/{provenance.NAME}")]
    assert [line for line in squash.listing(after) if [line] != added] == squash.listing(before)
    assert len(added) == 1 and squash.settings(after) == squash.settings(before)
    trees = [before.with_name(name) for name in ("old", "new")]
    for image, tree in zip((before, after), trees, strict=True):
        run("unsquashfs", "-quiet", "-no-progress", "-d", tree, "-excludes", image, "null")
    assert oci.changed_files(*trees) == CHANGED
    assert_gained(build.observe(build.library()), build.observe(trees[1] / "hard.so"), 120)
    record = (trees[1] / "site/demo-1.0.dist-info/RECORD").read_text()
    assert wheels.record_hash((trees[1] / LIBRARY).read_bytes()) in record


@pytest.mark.parametrize("kind", quick_only(OPTIONS, "gzip", "zstd", "lz4", "enroot"))
def test_only_the_patched_files_differ(fatpatch, build, root, kind):
    image = squash.make(root, fatpatch.directory / "in.sqfs", *OPTIONS[kind])
    fatpatch.run("sm_120", image, "-o", "out.sqfs")
    output = fatpatch.directory / "out.sqfs"
    assert_patched(build, image, output)
    assert output.stat().st_size < image.stat().st_size + 2 * build.library().stat().st_size
    fatpatch["verify"].run(output)


def varied(generator, size):
    """Runs of literals and copies, of the lengths and distances at which LZO changes its form."""
    lengths = [*range(1, 12), 17, 18, 19, 33, 34, 35, 238, 239, 264, 265, 273, 274, 288, 289, 900]
    distances = [1, 2, 3, 1024, 1025, 2048, 2049, 3072, 16384, 16385, 32768, 49151, 49152]
    data = bytearray(generator.randbytes(1))
    while len(data) < size:
        distance = min(generator.choice([*distances, generator.randrange(1, 50_000)]), len(data))
        for _ in range(generator.choice(lengths)):
            data.append(data[-distance])
        data += generator.randbytes(generator.choice([0, 0, *lengths]))
    return bytes(data)


@pytest.mark.parametrize("search", quick_only(["lzo1x_999", "lzo1x_1"], "lzo1x_999"))
def test_lzo_is_read_and_written_as_liblzo2_has_it(fatpatch, build, search):
    data = build.write("data", varied(random.Random(search), 1_500_000) + b"\7" * 200_000)
    loose = fatpatch.directory / "root/lib.so"
    loose.parent.mkdir()
    run("objcopy", f"--add-section=.varied={data}", build.library(), loose)
    options = ("-comp", "lzo", "-Xalgorithm", search)
    image = squash.make(loose.parent, fatpatch.directory / "app.sqsh", *options)
    size = image.stat().st_size
    fatpatch.run("sm_120", image, loose)
    assert sha256(squash.unpack(image) / "lib.so") == sha256(loose)
    assert image.stat().st_size < 1.2 * size < loose.stat().st_size


@pytest.fixture
def sif(fatpatch, root):
    image = squash.make(root, fatpatch.directory / "in.sqfs", "-p", "null c 666 0 5 1 3")
    return squash.make_sif(image, fatpatch.directory / "app.sif")


def test_a_sif_keeps_its_other_objects(fatpatch, build, sif):
    fatpatch.run("sm_120", sif, "-o", "patched.sif")
    patched = fatpatch.directory / "patched.sif"
    dumped = squash.dump(patched, 2, fatpatch.directory / "out.sqfs")
    assert_patched(build, fatpatch.directory / "in.sqfs", dumped)
    for number in ("1", "3"):
        assert squash.apptainer("sif", "dump", number, patched) == "Bootstrap: scratch\n"
    squash.add_object(patched, fatpatch.directory / "note.txt", "--datatype=7")
    assert sha256(squash.dump(patched, 2, fatpatch.directory / "again")) == sha256(dumped)
    assert squash.apptainer("sif", "dump", "3", patched) == "Bootstrap: scratch\n"


def test_a_signed_sif_is_left_unless_its_signature_may_go(fatpatch, sif):
    key, public = (fatpatch.directory / name for name in ("key.pem", "public.pem"))
    run("openssl", "genpkey", "-algorithm", "ed25519", "-out", key)
    run("openssl", "pkey", "-in", key, "-pubout", "-out", public)
    squash.apptainer("sign", "--key", key, sif, env=fatpatch.variables | {"HOME": str(sif.parent)})
    before = sha256(sif)
    for options in ((), ("--sidecar",)):
        report = fatpatch.json("sm_120", sif, *options, status=1)
        reasons = {v["reason"] for m in report.files[0]["modules"] for v in m["verdicts"]}
        assert reasons == {"signed-archive"} and sha256(sif) == before
    fatpatch.run("sm_120", sif, "--sidecar", "--sidecar-dir=store")
    assert sha256(sif) == before
    fatpatch["check"].run("sm_120", sif, "--sidecar-dir=store")
    assert "was dropped" in fatpatch.run("sm_120", sif, "--drop-signature").stdout
    assert "Signature" not in squash.apptainer("sif", "list", sif)


def test_an_encrypted_sif_is_not_passed_off_as_empty(fatpatch, root):
    sif = squash.make_sif(root / "a.bin", fatpatch.directory / "app.sif")
    data = sif.read_bytes()
    sif.write_bytes(data.replace(b"\1\0\0\0\2\0\0\0" + b"02", b"\5\0\0\0\2\0\0\0" + b"02", 1))
    (unexamined,) = fatpatch.json("sm_120", sif, status=1).input["unexamined"]
    assert unexamined["cause"] == "it is encrypted"


def test_data_after_a_squashfs_is_not_lost(fatpatch, root):
    image = squash.make(root, fatpatch.directory / "in.sqfs")
    image.write_bytes(before := image.read_bytes() + b"verity hashes")
    assert "follows its file system" in fatpatch.run("sm_120", image, status=1).stdout
    assert image.read_bytes() == before


@pytest.mark.parametrize(
    ("saying", "damage"),
    [
        ("invalid or truncated", lambda data: data[: len(data) // 2]),
        ("leaves its directory", lambda data: data.replace(b"soft.so", b"../../x")),
        ("not supported", lambda data: data[:28] + b"\3" + data[29:]),
    ],
)
def test_damage_is_an_error(fatpatch, root, saying, damage):
    shutil.rmtree(root / "many")
    image = squash.make(root, fatpatch.directory / "in.sqfs", "-noI")
    image.write_bytes(damage(image.read_bytes()))
    assert saying in fatpatch.run("sm_120", image, "-o", "out", status=2).stderr
    assert not (fatpatch.directory / "out").exists()


def test_an_absurd_size_is_not_blamed_on_the_machine_alone(fatpatch, tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "root/a").write_bytes(b"x" * 0x1234)
    # Only the inode of a file with two names has 64 bits for its size.
    (tmp_path / "root/b").hardlink_to(tmp_path / "root/a")
    image = squash.make(tmp_path / "root", tmp_path / "in.sqfs", "-noI")
    sizes = (size.to_bytes(8, "little") for size in (0x1234, 1 << 62))
    image.write_bytes(image.read_bytes().replace(*sizes))
    fatpatch.variables["ASAN_OPTIONS"] += ":allocator_may_return_null=1"
    fatpatch.variables["TSAN_OPTIONS"] = "exitcode=99:allocator_may_return_null=1"
    assert "its squashfs is damaged" in fatpatch["list"].run(image, status=2).stderr
