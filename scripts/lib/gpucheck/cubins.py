"""Question 3, and how our cubins compare with what the driver's compiler makes."""

from __future__ import annotations

import os
import shutil
from functools import partial
from pathlib import Path

from gpucheck import binaries
from gpucheck.answers import Answer, Failed, State, Trials, Unanswered
from gpucheck.machine import NO_JIT, Json, Machine, Ptxas, files_of, reasons, total

# max(max(-a, b), c) is 5 for these, and 2 if the negation is lost.
OPERANDS, RIGHT = ("-5", "1", "2"), 5
ELF_ABI_VERSION = 8
SAMPLES = [f"{name}.fatbin" for name in ("plain", "negation", "debug", "lineinfo", "options")]
SAMPLES += ["thrust"]


def extracted(machine: Machine, path: Path) -> tuple[Json, Json]:
    """The PTX and the added cubin of the file's largest module, each with its own file."""
    report = machine.fatpatch("extract", path, "-o", machine.directory())
    module = max(files_of(report)[0]["modules"], key=lambda each: int(each["size"]))
    by_kind = {entry["kind"]: entry for entry in module["entries"]}
    return by_kind["ptx"], by_kind["cubin"]


def cubin_of(machine: Machine, path: Path) -> bytes:
    return Path(extracted(machine, path)[1]["extracted_to"]).read_bytes()


def written(machine: Machine, *entries: bytes) -> Path:
    path = machine.directory() / "module.fatbin"
    path.write_bytes(binaries.container(*entries))
    return path


def fall_back(machine: Machine) -> Answer:
    source, ptxas = machine.programs / "negation.fatbin", machine.loadable[0]
    patched = machine.patched(source, ptxas)
    entries, cubin = binaries.entries(patched.read_bytes()), cubin_of(machine, patched)

    def entry(payload: bytes) -> bytes:
        return binaries.with_payload(entries[binaries.CUBIN], payload)

    def refusal(*parts: bytes) -> str | None:
        """Nothing is launched, since a cubin that should have been refused may harm the GPU."""
        said = machine.probe("load", written(machine, *parts))
        if "error" in said:
            raise Unanswered(said["error"])
        return said["refusal"] and str(said["refusal"])

    for control in (entries[binaries.PTX], entry(cubin)):
        if cause := refusal(control):
            raise Unanswered(f"the driver refuses sound code too: {cause}")

    other = min(each for each in ptxas.targets if each // 10 != machine.arch // 10)
    unfit = {
        "a later ELF ABI": entry(cubin[:ELF_ABI_VERSION] + b"\x7f" + cubin[ELF_ABI_VERSION + 1 :]),
        f"code for sm_{other}": entry(
            cubin_of(machine, machine.patched(source, ptxas, target=f"sm_{other}"))
        ),
        "no ELF file": entry(bytes(4) + cubin[4:]),
    }
    for later in machine.compilers:
        if later not in machine.loadable:
            made = machine.patched(source, later).read_bytes()
            unfit[f"code from {later}"] = binaries.entries(made)[binaries.CUBIN]

    def trial(bad: bytes) -> str:
        if not refusal(bad):
            return "the driver does not refuse it"
        cause = refusal(entries[binaries.PTX], bad)
        return f"no, {cause}" if cause else "yes, it loads the module"

    trials = Trials()
    for name, bad in unfit.items():
        trials.add(name, partial(trial, bad))
    words = {each.text.split(",")[0] for each in trials.answers.values()} & {"yes", "no"}
    details = trials.each()
    if not words:
        raise Unanswered(f"no cubin was seen to be refused\n{details.text}")
    word = words.pop() if len(words) == 1 else "it depends on the cubin"
    return Answer(f"{word}\n{details.text}", details.state)


def negation(machine: Machine) -> Answer:
    source = machine.programs / "negation.fatbin"
    jit = machine.probe("launch", source, *OPERANDS)

    def describe(value: int) -> str:
        return f"{value}, which is {'right' if value == RIGHT else 'WRONG'}"

    def by_jit() -> str:
        if "error" in jit:
            raise Unanswered(jit["error"])
        return describe(jit["value"])

    def value_of(path: Path) -> int:
        said = machine.probe("launch", path, *OPERANDS, variables=NO_JIT)
        if "error" in said:
            raise Failed(said["error"])
        return int(said["value"])

    def by(ptxas: Ptxas) -> str:
        return describe(value_of(machine.patched(source, ptxas)))

    def by_default() -> Answer:
        # A patch in place goes by this machine's driver.
        output = Path(shutil.copy(source, machine.directory()))
        places = [str(each.path.parent) for each in machine.compilers]
        path = {"PATH": os.pathsep.join([*places, machine.variables["PATH"]])}
        report = machine.fatpatch("add-arch", machine.target, output, variables=path)
        if not total(report, "served"):
            raise Unanswered(f"fatpatch left the module: {reasons(report)}")
        value, release = value_of(output), extracted(machine, output)[1]["added_with"]
        # A patch may have a fault only where the JIT has it too.
        state = State.ANSWERED if value in (RIGHT, jit.get("value")) else State.FAILED
        return Answer(f"{describe(value)}, from ptxas {release}", state)

    trials = Trials()
    trials.add("by JIT", by_jit)
    trials.add("patched by default", by_default)
    for ptxas in machine.loadable:
        trials.add(f"patched by {ptxas}", partial(by, ptxas))
    return trials.each()


def drivers_compiler(machine: Machine) -> Answer:
    """Only within one release must every section be equal."""
    same = [each for each in machine.compilers if each.version[:2] == machine.cuda]
    ptxas = (same or machine.loadable)[0]

    def compare(name: str) -> str:
        ptx, cubin = extracted(machine, machine.patched(machine.programs / name, ptxas))
        output = machine.directory() / "jit.cubin"
        options = [f"--gpu-name={machine.target}", *(ptx["options"] or "").split()]
        said = machine.probe("compile_ptx", ptx["extracted_to"], output, *options)
        if "error" in said:
            raise Unanswered(f"the driver's compiler: {said['error']}")
        ours, theirs = Path(cubin["extracted_to"]).read_bytes(), output.read_bytes()
        left, right = binaries.machine_code(ours), binaries.machine_code(theirs)
        equal = sum(code == right.get(function) for function, code in left.items())
        text = f"the machine code is equal for {equal} of {len(left)} functions"
        if not same:
            return text
        if differing := binaries.differences(ours, theirs):
            raise Failed(f"{text}; {len(differing)} sections differ: {' '.join(differing)[:200]}")
        return "every section is equal"

    trials = Trials()
    for name in SAMPLES:
        trials.add(name, partial(compare, name))
    if same:
        answer = trials.yes_or_no()
        return Answer(f"section by section, with {ptxas}: {answer.text}", answer.state)
    release, details = ".".join(map(str, machine.cuda)), trials.each()
    text = f"not answered: no ptxas here is of the driver's release, {release}; with {ptxas}:"
    return Answer(f"{text}\n{details.text}", max(details.state, State.UNANSWERED))
