"""The source is arranged as docs/internals/architecture.md says."""

import graphlib
import re
from collections import defaultdict

import pytest

from support.tools import ROOT

LIBRARY = ROOT / "libfatbin"
LAYERS = [
    "base",
    "fatbin archive",
    "object compile",
    "rewrite",
    "sidecar",
    "tree",
    "usage",
    "formats",
    "decide",
    "session",
    "deliver",
    "report",
    "commands",
    "doctor",
    "fix",
]


def includes():
    """From each file's path in the library to those of the headers that it includes."""
    for path in LIBRARY.glob("*/**/*.[ch]"):
        for header in re.findall(r'#include "(\w+/[^"]+)"', path.read_text()):
            yield str(path.relative_to(LIBRARY)), header


def test_includes_point_one_way():
    level = {name: i for i, names in enumerate(LAYERS) for name in names.split()}
    for user, header in includes():
        own, used = user.split("/")[0], header.split("/")[0]
        assert used == own or level[used] < level[own], user


def test_the_tree_knows_nothing_of_compiling_or_rewriting():
    used = {header.split("/")[0] for user, header in includes() if user.startswith("tree/")}
    assert used and not used & {"rewrite", "compile"}


def test_no_files_include_each_other_in_a_circle():
    """A .c file and its header count as one."""
    graph = defaultdict(set)
    for user, header in includes():
        graph[user[:-2]] |= {header[:-2]} - {user[:-2]}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > len(LAYERS)


def test_no_test_imports_another():
    tests = list((ROOT / "tests").glob("test_*.py"))
    importers = [p.name for p in tests if re.search(r"^(from|import) test_", p.read_text(), re.M)]
    assert tests and importers == []


@pytest.mark.parametrize(
    ("header", "home"),
    [
        (r"<(sys/|unistd|fcntl|dirent|pthread|dlfcn)|\"base/posix/", "base/posix/"),
        (r"<windows|\"base/windows/", "base/windows/"),
        (r"<(g|lib)?elf\.h|\"object/elf/", "object/elf/"),
        (r"\"object/pe/", "object/pe/"),
        (r"<Zydis|\"object/x86/", "object/x86/"),
        (r"\"object/aarch64/", "object/aarch64/"),
        (r"<(bzlib|lzma|zlib|libdeflate)", "archive/"),
        (r"<sqfs/|\"archive/squashfs/", "archive/squashfs/"),
        (r"\"formats/wheel/", "formats/wheel/"),
        (r"\"formats/conda/", "formats/conda/"),
    ],
)
def test_each_system_and_format_stays_in_its_directory(header, home):
    users = [
        str(path.relative_to(ROOT / "libfatbin"))
        for path in (ROOT / "libfatbin").rglob("*.[ch]")
        if re.search(f"#include ({header})", path.read_text())
    ]
    assert users and [name for name in users if not name.startswith(home)] == []
