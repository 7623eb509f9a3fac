"""GPU code that does not show at first is examined, or reported as not examined."""

import lzma
import shutil
import sys
import zipfile
import zlib
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from devkit import corpus
from support import environments, packers, wheels, windows
from support.builds import assert_gained
from support.marks import quick_only
from support.tools import run, sha256, snapshot

COMMANDS = [
    ("check", "sm_120"),
    ("add-arch", "sm_120"),
    ("list",),
    ("verify",),
    ("restore",),
    ("prune", "--keep=sm_70", "--yes"),
    ("extract", "-o", "extracted"),
]
PROGRAM = Path(shutil.which("true"))


def unexamined(report):
    return [each for entry in report["inputs"] for each in entry["unexamined"]]


def causes_in_every_command(fatpatch, tree):
    before = snapshot(tree)
    for verb, *arguments in COMMANDS:
        (only,) = unexamined(fatpatch[verb].json(*arguments, tree, status=1))
        yield only["cause"]
    assert snapshot(tree) == before


@pytest.mark.parametrize("is_packed", [True, False], ids=["packed", "zeroed"])
def test_wrappers_without_a_readable_fatbin(fatpatch, build, is_packed):
    whole = build.make("lib.so", "gcc", "-shared", *build.wrapped_objects("nvcc"))
    path = fatpatch.copy(whole, "tree/lib.so")
    with path.open("r+b") as file:
        section = ELFFile(file).get_section_by_name(".nv_fatbin")
        content = lzma.compress(section.data(), lzma.FORMAT_ALONE) if is_packed else b""
        file.seek(section["sh_offset"])
        file.write(content.ljust(section["sh_size"], b"\0"))
    for cause in causes_in_every_command(fatpatch, path.parent):
        assert "registers GPU code" in cause and ("unpacks" in cause) == is_packed
    assert ("damaged" in fatpatch["list"].run(path, status=2).stderr) != is_packed


@pytest.mark.full
def test_mxnets_packed_library_is_not_called_damaged(fatpatch):
    library = corpus.packed_windows_library()
    for verb, *arguments in [("check", "sm_120"), ("list",), ("verify",)]:
        for path, status in ((library.parent, 1), (library, 2)):
            result = fatpatch[verb].run(*arguments, path, status=status)
            said = result.stdout + result.stderr
            assert "unpacks its own" in said and "damaged" not in said


def make_venv(fatpatch, python, *options):
    fatpatch.variables["HOME"] = str(fatpatch.directory / "home")
    run(python, "-m", "venv", "--without-pip", *options, fatpatch.directory / "venv")
    return fatpatch.directory / "venv"


@pytest.fixture
def base(fatpatch):
    """A Python with this one's standard library, and site-packages of its own."""
    root = fatpatch.directory / "base"
    standard = Path(lzma.__file__).parent
    site = root / "lib" / standard.name / "site-packages"
    site.mkdir(parents=True)
    for path in standard.iterdir():
        if path.name != site.name:
            (site.parent / path.name).symlink_to(path)
    return fatpatch.copy(Path(sys.executable).resolve(), "base/bin/python3"), site


@pytest.mark.parametrize("owner", ["base", "user"])
def test_what_a_venv_imports_from_outside_is_examined_and_left(fatpatch, build, base, owner):
    python, site = base
    if owner == "user":
        site = fatpatch.directory / "home/.local/lib" / site.parent.name / site.name
    library = fatpatch.copy(build.library(), site / "demo/libfixture.so")
    fatpatch["check"].run("sm_120", make_venv(fatpatch, python))
    venv = make_venv(fatpatch, python, "--clear", "--system-site-packages")
    found = run(
        venv / "bin/python",
        "-c",
        "import demo; print(*demo.__path__)",
        env={"HOME": fatpatch.variables["HOME"]},
    )
    assert Path(found.strip()) == library.parent

    assert fatpatch["check"].json("sm_120", venv, status=1).totals["needs_jit"] == 4
    report = fatpatch.json("sm_120", venv, status=1)
    assert set(report.verdicts("reason")) == {"outside"}
    assert sha256(library) == sha256(build.library())
    assert [step["arguments"][-1] for step in report.input["next_steps"]] == [
        "--sidecar",
        str(library),
    ]
    fatpatch.run("sm_120", library)
    fatpatch["check"].run("sm_120", venv)


def test_sync_sees_a_library_that_the_base_gains(fatpatch, build, base):
    python, site = base
    venv = make_venv(fatpatch, python, "--system-site-packages")
    fatpatch.copy(build.library(), venv / "lib/libfixture.so")
    fatpatch.run("sm_120", venv)
    fatpatch["sync"].run(venv)
    fatpatch.copy(build.library(), site / "libfixture.so")
    assert "outside" in fatpatch["sync"].run(venv, status=1).stdout


def test_the_libraries_of_a_conda_base_count(fatpatch, build, base):
    python, site = base
    (python.parents[1] / "conda-meta").mkdir()
    library = fatpatch.copy(build.library(), "base/lib/libfixture.so")
    venv = make_venv(fatpatch, python, "--system-site-packages")
    for link in set(site.parent.iterdir()) - {site}:
        link.unlink()
    assert fatpatch["check"].json("sm_120", venv, status=1).file["path"] == str(library)


def test_a_base_that_is_gone_is_not_examined(fatpatch, base):
    venv = make_venv(fatpatch, base[0], "--system-site-packages")
    shutil.rmtree(fatpatch.directory / "base")
    (only,) = unexamined(fatpatch["check"].json("sm_120", venv, status=1))
    assert only["path"] == "pyvenv.cfg" and "base/bin" in only["cause"]
    fatpatch["check"].run("sm_120", venv, "--exclude=pyvenv.cfg")


def assert_examined_and_left(fatpatch, program):
    before = sha256(program)
    for path in (program, program.parent):
        report = fatpatch.json("sm_120", path, status=1)
        assert report.file["path"].endswith("libfixture.so") and not unexamined(report)
        assert report.verdicts("reason") == ["bundled"] * 4
    fatpatch["prune"].run("--keep=sm_70", "--yes", program, status=1)
    fatpatch["verify"].run(program)
    assert sha256(program) == before


@pytest.mark.full
def test_a_pyinstaller_program(fatpatch, build):
    script = build.write("app.py", "print('hello')")
    library = fatpatch.copy(build.library())
    make = (corpus.pyinstaller(), "--onefile", script)
    run(*make, "--distpath=plain", cwd=fatpatch.directory)
    fatpatch["check"].run("sm_120", "plain")
    make += (f"--add-binary={library}:.",)
    run(*make, cwd=fatpatch.directory)
    assert_examined_and_left(fatpatch, fatpatch.directory / "dist/app")
    # Its remedy works.
    fatpatch.run("sm_120", library)
    run(*make, cwd=fatpatch.directory)
    assert fatpatch["check"].json("sm_120", "dist/app").totals["served"] == 4
    assert run(fatpatch.directory / "dist/app") == "hello\n"


APPENDED = {
    "zip": "zip -qj a.zip content/*; cat a.zip >> $0",
    "adjusted-zip": "zip -qj a.zip content/*; cat $0 a.zip > b.zip; zip -qA b.zip; cp b.zip $0",
    "zip64": "zip -qj -fz a.zip content/*; echo '#!python' | cat - a.zip >> $0",
    "stored-zip": "zip -qj0 a.zip content/*; cat a.zip >> $0",
    "squashfs": "mksquashfs content a.img -quiet; cat a.img >> $0",
    "padded-squashfs": "mksquashfs content a.img -quiet -comp zstd; truncate -s 1M $0; "
    "cat a.img >> $0",
    "tar": "tar -cJ content >> $0",
}


def append(fatpatch, program, kind, member):
    fatpatch.copy(member, "content/libfixture.so")
    run("bash", "-ec", APPENDED[kind], program, cwd=fatpatch.directory)


@pytest.mark.parametrize("kind", quick_only(APPENDED, "zip", "adjusted-zip", "squashfs"))
@pytest.mark.parametrize("has_code", [True, False], ids=["code", "none"])
def test_an_archive_that_is_appended_to_a_program(fatpatch, build, kind, has_code):
    program = fatpatch.copy(PROGRAM, "tree/program")
    append(fatpatch, program, kind, build.library() if has_code else PROGRAM)
    run(program)
    if has_code:
        assert_examined_and_left(fatpatch, program)
    else:
        assert not fatpatch["check"].json("sm_120", "tree").input["files"]


# What sstrip and packers leave of e_shoff, e_shnum and e_shstrndx.
WITHOUT_SECTIONS = {
    "no-table": [(40, 48), (60, 64)],
    "no-offset": [(40, 48)],
    "no-count": [(60, 64)],
}


@pytest.mark.parametrize("lack", WITHOUT_SECTIONS)
def test_an_archive_after_a_program_without_sections(fatpatch, build, lack):
    content = bytearray(PROGRAM.read_bytes())
    for start, end in WITHOUT_SECTIONS[lack]:
        content[start:end] = bytes(end - start)
    program = fatpatch.copy(PROGRAM, "tree/program")
    program.write_bytes(content)
    append(fatpatch, program, "zip", build.library())
    run(program)
    assert_examined_and_left(fatpatch, program)


@pytest.mark.parametrize("has_table", [True, False], ids=["table", "no-table"])
def test_an_archive_after_a_32_bit_program(fatpatch, build, has_table):
    program = fatpatch.copy(build.program_of_32_bits(), "tree/program")
    if not has_table:
        run("llvm-objcopy", "--strip-sections", program)
    append(fatpatch, program, "tar", build.library())
    assert_examined_and_left(fatpatch, program)


@pytest.mark.parametrize("symbols", ["-g", "-s"])
def test_an_archive_after_a_windows_program(fatpatch, build, symbols):
    source = build.write("stub.c", "int main(void) { return 0; }")
    program = fatpatch.copy(build.make("stub.exe", windows.MINGW, symbols, source), "tree/a.exe")
    append(fatpatch, program, "tar", build.library())
    assert_examined_and_left(fatpatch, program)


def test_an_archive_beside_a_programs_own_code_is_reported(fatpatch, build):
    program = fatpatch.copy(build.executable(), "tree/program")
    append(fatpatch, program, "zip", build.library())
    report = fatpatch["list"].json("tree", status=1)
    assert len(report.file["modules"]) == 4 and "carries an" in unexamined(report)[0]["cause"]


OTHER_KINDS = {
    "a cabinet": "gcab -cz $0 content/*",
    "a 7z archive": "7zz a a.7z content; mv a.7z $0",
    "a 7z archive, appended": "7zz a a.7z content; cat /bin/true a.7z > $0",
    "a Windows image": "7zz a a.wim content; mv a.wim $0",
    "a cpio archive, of compressed files": "gzip content/*; find content | cpio -oH newc > $0",
    "a cpio archive, binary": "find content | cpio -oH bin > $0",
    "LZ4": "tar -c content | lz4 -l > $0",
    "lzop": "tar -c content | lzop > $0",
    "lzma": "tar -c content | xz -F lzma > $0",
    "with compress": "tar -c content | compress > $0",
    "an ISO image": "genisoimage -o $0 content",
    "an ext file system": "/sbin/mkfs.ext4 -d content $0 4M",
    "an EROFS file system": "mkfs.erofs -zlz4 $0 content",
}


@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_an_archive_of_another_kind_is_known_by_its_content(fatpatch, build, kind):
    fatpatch.copy(build.library(), "content/libfixture.so")
    (fatpatch.directory / "tree").mkdir()
    run("bash", "-ec", OTHER_KINDS[kind], "tree/data", cwd=fatpatch.directory)
    (only,) = unexamined(fatpatch["check"].json("sm_120", "tree", status=1))
    assert kind.partition(",")[0] in only["cause"]
    run("tar", "-cf", "a.tar", "--transform=s/data/data.img/", "tree", cwd=fatpatch.directory)
    assert unexamined(fatpatch["check"].json("sm_120", "a.tar", status=1))


def test_lzma_counts_as_unexamined_only_where_it_may_hold_code(fatpatch, build):
    path = fatpatch.directory / "tree/data.lzma"
    path.parent.mkdir()
    pickled = b"\x80\x02]q\x00" + b"K\x01a" * 500 + b"."
    for content, count in (
        (pickled, 0),
        (build.library().read_bytes(), 1),
        (build.ptx().encode(), 1),
    ):
        path.write_bytes(lzma.compress(content, lzma.FORMAT_ALONE))
        assert len(unexamined(fatpatch["check"].json("sm_120", "tree", status=count))) == count


def test_a_file_of_zlib_counts_as_unexamined_only_where_it_holds_code(fatpatch, build):
    path = fatpatch.directory / "tree/data"
    path.parent.mkdir()
    code = (build.fatbin().read_bytes(), build.library().read_bytes(), build.ptx().encode())
    for content, level in zip((*code, code[0]), (0, 3, 6, 9), strict=True):
        path.write_bytes(zlib.compress(content, level))
        (only,) = unexamined(fatpatch["check"].json("sm_120", "tree", status=1))
        assert "zlib" in only["cause"]
    for content in (zlib.compress(bytes(9000)), zlib.compress(b"blob 3\0abc"), b"x^2 + y^2\n"):
        path.write_bytes(content)
        fatpatch["check"].run("sm_120", "tree")


@pytest.mark.full
@pytest.mark.parametrize("method", ["--nrv2b", "--lzma"])
@pytest.mark.parametrize("kind", ["program", "program with data", "library", "dll"])
def test_a_program_that_upx_has_packed(fatpatch, build, kind, method):
    source = build.executable()
    if kind == "library":
        source = build.library()
    elif kind == "dll":
        dll = environments.binary(build, build.fatbin(), ("other.dll",), for_windows=True)
        source = build.write("a.dll", dll)
    path = fatpatch.copy(source, "tree/packed")
    path.chmod(0o755)
    run(packers.upx(), "-q", method, path)
    packed = path.read_bytes()
    path.write_bytes(packed + b"data" * 100 * (kind == "program with data"))
    assert all("UPX" in cause for cause in causes_in_every_command(fatpatch, path.parent))
    assert "upx -d" in fatpatch["check"].run("sm_120", path, status=2).stderr
    wheel = wheels.write(build.path(wheels.NAME), wheels.members_for(path))
    assert unexamined(fatpatch["check"].json("sm_120", wheel, status=1))

    path.write_bytes(packed)
    run(packers.upx(), "-q", "-d", path)
    assert fatpatch["check"].json("sm_120", path, status=1).totals["needs_jit"]


@pytest.mark.full
def test_upx_itself_is_not_taken_for_packed(fatpatch):
    fatpatch["check"].run("sm_120", packers.upx().parent)


@pytest.mark.full
@pytest.mark.parametrize("setting", ["SetCompressor /SOLID lzma", "SilentInstall silent", ""])
def test_an_nsis_installer_but_not_its_uninstaller(fatpatch, build, setting):
    path = fatpatch.directory / "tree/setup.exe"
    path.parent.mkdir()
    script = f'{setting}\nOutFile "{path}"\nSection\nFile "{build.library()}"\n'
    script += "WriteUninstaller u.exe\nSectionEnd\nSection Uninstall\nSectionEnd\n"
    run(packers.makensis(), build.write("setup.nsi", script))
    assert all("NSIS" in cause for cause in causes_in_every_command(fatpatch, path.parent))
    if not setting:
        # As the installer writes it: its own program, and then the data that it carries for that.
        content, mark = path.read_bytes(), b"\xef\xbe\xad\xdeNullsoftInst"
        path.write_bytes(content[: content.index(mark) - 4] + content[content.rindex(mark) - 4 :])
        fatpatch["check"].run("sm_120", path.parent)


@pytest.mark.parametrize("count", [1, 20000], ids=["few", "more-than-a-comment"])
def test_a_zip_with_bytes_after_its_end_is_whole(fatpatch, build, count):
    path, trailer = fatpatch.directory / "a.zip", b"a trailer" * count
    run("zip", "-qj", path, build.library())
    path.write_bytes(path.read_bytes() + trailer)
    fatpatch.run("sm_120", path)
    assert path.read_bytes().endswith(trailer)
    path.write_bytes(path.read_bytes()[: -len(trailer)])
    run("unzip", "-q", path, "-d", fatpatch.directory / "out")
    patched = fatpatch.directory / "out/libfixture.so"
    assert_gained(build.observe(build.library()), build.observe(patched), 120)


def test_a_java_module_is_examined_and_left(fatpatch, build):
    path = fatpatch.directory / "module"
    run("zip", "-qj", "a.zip", build.library(), cwd=fatpatch.directory)
    path.write_bytes(b"JM\1\0" + (fatpatch.directory / "a.zip").read_bytes())
    assert fatpatch["check"].json("sm_120", path, status=1).totals["needs_jit"] == 4
    fatpatch.refuses(path, saying="Java module", status=1)


def test_a_wheel_with_bytes_after_its_end_is_whole(fatpatch, build):
    path = wheels.write(fatpatch.directory / wheels.NAME, wheels.members_for(build.library()))
    path.write_bytes(path.read_bytes() + b"\n")
    assert fatpatch.json("sm_120", path).totals["served"] == 4


def test_what_follows_a_zip_and_a_zip_in_a_truncated_one_are_not_taken_for_it(fatpatch, build):
    inner, outer = fatpatch.directory / "inner.zip", fatpatch.directory / "outer.zip"
    run("zip", "-qj", inner, PROGRAM)
    with zipfile.ZipFile(outer, "w") as archive:
        archive.write(inner, "inner.zip")
        archive.write(build.library(), "libfixture.so")
    outer.write_bytes(outer.read_bytes()[:-30])
    fatpatch.refuses(outer, saying="truncated")
    inner.write_bytes(inner.read_bytes() + build.library().read_bytes())
    fatpatch.refuses(inner, saying="follows the end", status=1)
