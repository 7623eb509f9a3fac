"""Whether a record of a real run is enough for the next one to need no JIT."""

from __future__ import annotations

from functools import partial

from gpucheck import programs
from gpucheck.answers import Answer, Failed, Trials
from gpucheck.machine import Machine, total


def recorded(machine: Machine, name: str) -> str:
    jit, program = programs.by_jit(machine, name), machine.programs / name
    record, store = machine.directory(), machine.directory()
    result = machine.run([machine.programs / "fatpatch", "run", "--record", record, "--", program])
    if result.status or programs.output_of(result.out)[0] != jit[0]:
        raise Failed(f"it runs otherwise while it is recorded: {result.complaint}")
    options = ("--sidecar-only", f"--sidecar-dir={store}", f"--ptxas={machine.loadable[0].path}")
    report = machine.fatpatch("add-arch", machine.target, program, "--used", record, *options)
    text = programs.compare(jit, programs.without_jit(machine, program, store))
    return f"{text}; {total(report, 'unused')} of {total(report, 'modules')} modules were not used"


def next_run(machine: Machine) -> Answer:
    trials = Trials()
    for name in ("bare", "wrapped", "thrust", "linked", "cudart-10.1", "cudart-11.8"):
        trials.add(name, partial(recorded, machine, name))
    return trials.yes_or_no()
