"""Question 5: which modules' PTX the driver reads, as the process's page table shows."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path

from gpucheck.answers import Answer, Trials, Unanswered
from gpucheck.machine import Machine, files_of

LAUNCHED = 2


def ptx_spans(machine: Machine, library: Path) -> list[tuple[int, int]]:
    """The PTX is the first entry of each module, after the container's header."""
    modules = files_of(machine.fatpatch("list", library))[0]["modules"]
    return [(each["offset"] + 16, each["entries"][0]["stored_size"]) for each in modules]


def describe(seen: dict[str, list[float]]) -> str:
    """A module counts as read when all the pages of its PTX are present."""
    if min(seen["read"]) < 1:
        raise Unanswered("this kernel's pagemap does not show the pages that a process has read")
    shown = {when: " ".join(f"{part:.0%}" for part in seen[when]) for when in seen}
    figures = f"pages present once loaded: {shown['loaded']}; after the launch: {shown['launched']}"
    if max(seen["loaded"]) == 1:
        raise Unanswered(f"some PTX is present before the driver starts ({figures})")
    read = [number for number, part in enumerate(seen["launched"]) if part == 1]
    if read == [LAUNCHED]:
        which = "only the module that is launched"
    elif len(read) == len(seen["launched"]):
        which = "every module"
    else:
        which = f"modules {read}, where {LAUNCHED} is launched" if read else "no module in full"
    return f"{which} ({figures})"


def ptx_that_is_read(machine: Machine) -> Answer:
    def trial(loading: str, is_patched: bool) -> str:
        library = machine.programs / "libtables.so"
        if is_patched:
            library = machine.patched(library, machine.loadable[0])
        arguments = (str(library), json.dumps(ptx_spans(machine, library)), f"launch{LAUNCHED}")
        said = machine.probe("pages", *arguments, variables={"CUDA_MODULE_LOADING": loading})
        if "error" in said:
            raise Unanswered(said["error"])
        return describe({when: said[when] for when in ("loaded", "launched", "read")})

    trials = Trials()
    for is_patched in (False, True):
        for loading in ("EAGER", "LAZY"):
            name = f"{loading.lower()}, {'patched' if is_patched else 'with only PTX'}"
            trials.add(name, partial(trial, loading, is_patched))
    return trials.each()
