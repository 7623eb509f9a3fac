"""Reads what the program and the manual say of themselves."""

import re
from functools import cache

from support.tools import ROOT, run

PROGRAM = ROOT / "build/bin/fatpatch"
VERSION = re.search(r"project\(fatpatch VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]


@cache
def helps():
    """Each command's --help, by its name."""
    commands = re.findall(r"^  ([a-z-]+)  ", run(PROGRAM, "--help"), re.MULTILINE)
    return {command: run(PROGRAM, command, "--help") for command in commands}


def options(text):
    """Such as "-o, --output PATH"."""
    return re.findall(r"^ +((?:-\w, )?--[a-z-]+(?: \S+)?)(?:  |$)", text, re.MULTILINE)


def blocks(page):
    """The indented blocks of a page, as lists of lines."""
    found = re.findall(r"\n\n((?:    .*\n)+)", (ROOT / page).read_text())
    return [[line[4:] for line in block.replace("\\\n", "").splitlines()] for block in found]


def commands(page, *starts):
    return [line for block in blocks(page) for line in block if line.startswith(starts)]


def fenced(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def shapes(text):
    """Its lines, without the times and sizes that depend on the machine."""
    return [re.sub(r"[\d.]+ (s|min|[kM]B)\b", "N", line) for line in text.splitlines()]
