"""What cuobjdump sees of a file, beside what fatpatch does."""

import re
import shutil
import subprocess
from collections import Counter

from elftools.elf.elffile import ELFFile

from devkit import corpus
from support.tools import sha256


def objdump(*arguments, **options):
    command = (corpus.cuda12() / "cuobjdump", *arguments)
    return subprocess.run(command, capture_output=True, text=True, check=False, **options).stdout


def entries_of(file, is_seen=lambda _: True):
    for module in file["modules"]:
        for container in filter(is_seen, (module, *module["members"])):
            yield from container["entries"]


def visibility(path):
    """cuobjdump reads only the sections that compilers fill."""
    with path.open("rb") as file:
        if file.read(4) != b"\x7fELF":
            return lambda _: True
        sections = map(ELFFile(file).get_section_by_name, (".nv_fatbin", "__nv_relfatbin"))
        ranges = [range(s["sh_offset"], s["sh_offset"] + s["sh_size"]) for s in sections if s]
    return lambda container: any(container["offset"] in each for each in ranges)


def assert_agreement(fatpatch, path):
    """The same entries are listed, and the same bytes extracted. Gives their number."""

    def visible(file):
        return [e for e in entries_of(file, visibility(path)) if e["kind"] in ("ptx", "cubin")]

    entries = visible(fatpatch["list"].json(path).file)
    listing = objdump("-all", "-lelf", "-lptx", path)
    listed = re.findall(r"(sm_\d+)[af]?\.(cubin|ptx)$", listing, re.MULTILINE)
    assert Counter((entry["arch"].rstrip("af"), entry["kind"]) for entry in entries) == Counter(
        listed
    )

    if not entries:
        return 0

    directory = fatpatch.directory / "extracted"
    entries = visible(fatpatch["extract"].json(path, "-o", directory).file)
    ours = Counter(sha256(directory / entry["extracted_to"]) for entry in entries)
    shutil.rmtree(directory)
    directory.mkdir()
    for option in ("-xelf", "-xptx"):
        objdump("-all", option, "all", path, cwd=directory)
    theirs = Counter(map(sha256, directory.iterdir()))
    # Its names come from the sources: it overwrites some files, and stops at too long a name.
    names = re.findall(r"file +\d+: (.*)", listing)
    is_complete = len(set(names)) == len(names) and max(map(len, names)) < 256
    assert theirs == ours if is_complete else theirs and theirs <= ours
    shutil.rmtree(directory)
    return len(entries)
