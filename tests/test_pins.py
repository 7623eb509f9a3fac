"""What has been released stays: symbols, the header's layout, flags and JSON.

Each file in pins/ has one fact a line. UPDATE_PINS=1 adds the new ones, and never removes any.
"""

import ctypes
import itertools
import os
import re
import textwrap

import pytest
from elftools.elf.elffile import ELFFile

from support import links, manual, mirrors, wheels
from support.tools import ROOT, TESTDATA, run

LIBRARY = ROOT / "build/lib/libfatbin.so"
MADE = "The rest of this page is made from the program's own tables."
# Scripts compare these fields' values.
CHOICES = {"schema_version", "command", "kind", "action", "format", "linkage", "outcome"}
CHOICES |= {"before", "after", "compression"}


def assert_pinned(name, facts):
    path = ROOT / f"tests/pins/{name}.txt"
    if os.environ.get("UPDATE_PINS"):
        lines = sorted({*facts, *path.read_text().splitlines()})
        path.write_text("".join(f"{line}\n" for line in lines))
    pinned = set(path.read_text().splitlines())
    assert sorted(pinned - set(facts)) == [], "these were released, and are gone"
    assert sorted(set(facts) - pinned) == [], "to release these, run with UPDATE_PINS=1"


def test_symbols():
    listing = run("nm", "--dynamic", "--defined-only", LIBRARY)
    (soname,) = re.findall(r"soname: \[(.*)\]", run("readelf", "--dynamic", LIBRARY))
    assert_pinned("symbols", [soname, *re.findall(r" [B-Z] (\S+)", listing)])


def spell(entry):
    """The type of a DWARF entry, read from left to right."""
    if "DW_AT_type" not in entry.attributes:
        return "void"
    kind = entry.get_DIE_from_attribute("DW_AT_type")
    if "DW_AT_name" in kind.attributes:
        return kind.attributes["DW_AT_name"].value.decode()
    if kind.tag == "DW_TAG_subroutine_type":
        return f"({', '.join(map(spell, kind.iter_children()))}) -> {spell(kind)}"
    return {"DW_TAG_pointer_type": "*", "DW_TAG_const_type": "const "}[kind.tag] + spell(kind)


def header_facts(entry):
    name = entry.attributes["DW_AT_name"].value.decode()
    if entry.tag == "DW_TAG_variable":
        yield f"{name.removesuffix('_')}: {spell(entry)[1:]}"
    for child in entry.iter_children():
        value = {key: attribute.value for key, attribute in child.attributes.items()}
        field = value["DW_AT_name"].decode()
        if child.tag == "DW_TAG_enumerator":
            yield f"{field} = {value['DW_AT_const_value']}"
        else:
            yield f"{name}.{field} at {value['DW_AT_data_member_location']}: {spell(child)}"


def test_the_header(build):
    """Signatures, constants and offsets, as the compiler sees them."""
    functions = re.findall(r" T (\w+)", run("nm", "--dynamic", LIBRARY))
    source = build.write("header.c", "".join(f"typeof({f}) *{f}_;\n" for f in functions))
    options = ("-g", "-fno-eliminate-unused-debug-types", "-shared", "-include")
    path = build.make("header.so", "gcc", *options, ROOT / "libfatbin/include/fatbin.h", source)
    with path.open("rb") as file:
        (unit,) = ELFFile(file).get_dwarf_info().iter_CUs()
        facts = [
            fact
            for entry in unit.get_top_DIE().iter_children()
            if entry.tag != "DW_TAG_subprogram" and "DW_AT_name" in entry.attributes
            if entry.attributes["DW_AT_name"].value.startswith(b"fatbin_")
            for fact in header_facts(entry)
        ]
    assert_pinned("header", facts)


def test_flags():
    helps = manual.helps() | {"fatpatch-slurm": run(ROOT / "tools/slurm/fatpatch-slurm", "-h")}
    flags = [f"{name} {flag}" for name, text in helps.items() for flag in manual.options(text)]
    assert_pinned("flags", flags)


def reasons():
    info = ctypes.CDLL(LIBRARY).fatbin_reason_info
    info.restype = ctypes.POINTER(ctypes.c_char_p)
    found = itertools.takewhile(bool, map(info, itertools.count()))
    return [[text and text.decode() for text in row[:3]] for row in found]


def test_reasons():
    assert_pinned("reasons", [f"{n:02} {name}" for n, (name, *_) in enumerate(reasons())])


def json_facts(value, path=""):
    """Each field, and its type where it is not null."""
    yield path or "."
    if value is not None:
        yield f"{path or '.'}: {type(value).__name__}"
    if isinstance(value, dict):
        for key, item in value.items():
            # Each part is a document.
            yield from json_facts([] if key == "parts" else item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from json_facts(item, f"{path}[]")
    elif value is not None and path.rpartition(".")[2] in CHOICES:
        yield f"{path} = {value}"


@pytest.mark.parametrize("fatpatch", ["build"], indirect=True)
def test_json(fatpatch, build, venv):
    site = build.write("site.toml", "[a]\ngpu = 'h100'\ndriver = 580")
    library = fatpatch.copy(build.library())
    wheel = wheels.write(fatpatch.directory / wheels.NAME, wheels.members_for(library))
    linked = links.simple(build)
    driver = build.make("libcuda.so.1", "gcc", "-shared", "-fPIC", TESTDATA / "gpu_driver.c")
    on_gpu = fatpatch["verify"]
    on_gpu.variables = fatpatch.variables | {"LD_LIBRARY_PATH": str(driver.parent)}
    reports = [
        fatpatch["check"].json("sm_35,sm_70,sm_120", library, status=1),
        fatpatch["doctor"].json("--arch=sm_120", "--driver=535", library, status=1),
        fatpatch.json("sm_120", library, "--dry-run"),
        fatpatch.json("sm_120", library, "absent", status=2),
        fatpatch.json("sm_120", wheel),
        fatpatch.json("--nonsense", status=2),
        fatpatch["list"].json("-v", library, linked),
        fatpatch["extract"].json(library, "-o", "parts"),
        fatpatch["verify"].json(library),
        on_gpu.json("--gpu", library, linked, status=1),
        fatpatch["prune"].json("--keep=sm_120", library, "-o", "pruned"),
        fatpatch["restore"].json(library),
        fatpatch["pack"].json("sm_120", build.write("a.ptx", build.ptx()), "-o", "a.fatbin"),
        fatpatch["cache"].json("info"),
        fatpatch["check"].json("--site", site, venv.path, status=1),
        fatpatch["fix"].json("--arch=sm_120", venv.path, status=1),
        fatpatch.json("sm_120", venv.path),
        fatpatch["status"].json(venv.path),
        fatpatch["sync"].json(venv.path),
        fatpatch["mirror"].json("sm_120", mirrors.wheel_source(wheel.with_name("a")), "-o", "b"),
    ]
    assert {report["command"] for report in reports} == set(manual.helps()) - {"run"}
    assert_pinned("json", {fact for report in reports for fact in json_facts(dict(report))})


def assert_made(path, text):
    if os.environ.get("UPDATE_PINS"):
        path.write_text(text)
    assert path.read_text() == text, "run with UPDATE_PINS=1"


def test_the_reference_is_made_from_the_programs_tables():
    path = ROOT / "docs/reference.md"
    text = f"{path.read_text().partition(MADE)[0]}{MADE}\n\n"
    text += "| Reason | Meaning | What to do |\n|---|---|---|\n"
    for name, meaning, remedy in reasons():
        text += f"| `{name}` | {meaning[0].upper()}{meaning[1:]}. | {remedy or ''} |\n"
    text += "\n## Commands and options\n"
    for command, page in manual.helps().items():
        text += f"\n### {command}\n\n{textwrap.indent(page, '    ')}"
    assert_made(path, text)


TYPES = {"": "bool", "ARCH,...": "Gpus", "N": "int", "SECONDS": "float", "VERSION": "int | str"}
TYPES |= dict.fromkeys(("PATH", "FILE", "DIR"), "Path | None")
OPTIONS_START = '''"""Each command's keywords. tests/test_pins.py makes this from --help."""

from __future__ import annotations

from typing import Callable, Iterable

from typing_extensions import TypedDict

from ._program import Gpus, Path, Paths
from .reports import Progress


class Common(TypedDict, total=False):
    progress: Callable[[Progress], object] | None
'''


def test_the_python_packages_options_are_the_programs():
    text = OPTIONS_START
    for command, page in manual.helps().items():
        text += f"\n\nclass {command.title().replace('-', '')}(Common, total=False):\n" * (
            command != "run"
        )
        for name, value, meaning in re.findall(r"^  .... *--([a-z-]+) ?(\S*)  +(.*)", page, re.M):
            kind = TYPES.get(value, "str")
            if "(repeatable)" in meaning:
                kind = "Paths" if kind != "str" else "Iterable[str]"
            if command != "run" and name not in (
                "json",
                "json-progress",
                "csv",
                "stdin",
                "quiet",
                "help",
                "version",
            ):
                text += f"    {name.replace('-', '_')}: {kind}\n"
    assert_made(ROOT / "python/fatpatch/_options.py", text)
