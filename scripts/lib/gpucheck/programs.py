"""Questions 1 and 2: our own programs, before and after a patch."""

from __future__ import annotations

from functools import cache, partial
from pathlib import Path

from gpucheck.answers import Answer, Failed, Trials, Unanswered, joined
from gpucheck.machine import NO_JIT, Machine, Ptxas


def output_of(result_lines: str) -> tuple[str, str]:
    """The results with the PTX version, and the milliseconds of the first launch."""
    results, time = result_lines.splitlines()
    return results, time.split()[-1]


@cache
def by_jit(machine: Machine, name: str) -> tuple[str, str]:
    program = machine.programs / name
    result = machine.run([program])
    if result.status:
        raise Unanswered(f"it fails before the patch, even with JIT: {result.complaint}")
    if machine.run([program], NO_JIT).status == 0:
        raise Unanswered("it runs without JIT before the patch, so the trial proves nothing")
    return output_of(result.out)


def without_jit(machine: Machine, program: Path, store: Path | None = None) -> tuple[str, str]:
    result = machine.run([*machine.with_store(store), program], NO_JIT)
    if result.status:
        raise Failed(f"it does not run without JIT: {result.complaint}")
    return output_of(result.out)


def verify(machine: Machine, *arguments: str | Path) -> None:
    # The ptxas may be a faulty one, which the program's answers show to be harmless here.
    report = machine.fatpatch(
        "verify", "--gpu", "--all-kernels", "--fail-on=cannot-run", *arguments
    )
    if report["status"]:
        found = [each["summary"] for source in report["inputs"] for each in source["findings"]]
        raise Failed(f"it runs, but verify --gpu says: {' '.join(found)}")


def compare(jit: tuple[str, str], native: tuple[str, str]) -> str:
    if jit[0] != native[0]:
        raise Failed(f"the JIT gives '{jit[0]}', and the machine code '{native[0]}'")
    return f"{native[0]}; first launch {jit[1]} ms with JIT, {native[1]} ms without"


def patched(machine: Machine, name: str, ptxas: Ptxas) -> str:
    jit = by_jit(machine, name)
    program = machine.patched(machine.programs / name, ptxas)
    # A copy finds its runtime where the original does.
    program.with_name("lib").symlink_to(machine.programs / "lib")
    text = compare(jit, without_jit(machine, program))
    verify(machine, program)
    return text


def stored(machine: Machine, name: str, ptxas: Ptxas) -> str:
    jit, program, store = by_jit(machine, name), machine.programs / name, machine.directory()
    options: list[str | Path] = ["--sidecar-only", "--sidecar-dir", store, "--ptxas", ptxas.path]
    machine.fatpatch("add-arch", machine.target, program, *options)
    text = compare(jit, without_jit(machine, program, store))
    verify(machine, program, "--sidecar-dir", store)
    return text


def tied(machine: Machine, ptxas: Ptxas) -> str:
    """A later GPU gets the PTX retargeted, and an earlier one gets it lowered too."""
    original = machine.programs / ("tied-to-100" if machine.arch == 90 else "tied-to-90")
    if not original.exists():
        raise Unanswered("building it needs CUDA 12.8 or later; use --prepare")
    if machine.run([original]).status == 0:
        raise Unanswered("it runs before the patch, so the trial proves nothing")
    program = machine.patched(original, ptxas, "--allow-lowering")
    results, _ = without_jit(machine, program)
    verify(machine, program)
    return results


def packed(machine: Machine) -> str:
    result = machine.run([machine.programs / "packed"], {"CUDA_FORCE_PTX_JIT": "1"})
    if result.status:
        raise Failed(f"it does not run with JIT: {result.complaint}")
    return compare(output_of(result.out), without_jit(machine, machine.programs / "packed"))


def linked(machine: Machine, how: str) -> str:
    linking = [each for each in machine.loadable if each.path.with_name("nvlink").exists()]
    if not linking:
        raise Unanswered("no nvlink here suits this driver")
    return (patched if how == "patched" else stored)(machine, "linked", linking[0])


def our_cubins(machine: Machine) -> Answer:
    trials, (newest, *others) = Trials(), machine.loadable
    for name in ("bare", "wrapped", "thrust"):
        trials.add(f"{name}, patched by {newest}", partial(patched, machine, name, newest))
    for name in ("bare", "wrapped"):
        trials.add(f"{name}, stored by {newest}", partial(stored, machine, name, newest))
    for how in ("patched", "stored"):
        trials.add(f"device link, {how}", partial(linked, machine, how))
    trials.add("PTX for another GPU", partial(tied, machine, newest))
    trials.add("LLVM IR through pack", partial(packed, machine))
    for ptxas in others:
        trials.add(f"bare, patched by {ptxas}", partial(patched, machine, "bare", ptxas))

    latest = Trials()
    latest.add("ptxas 13.5 on this driver", partial(release_13_5, machine))
    return joined([("our cubins", trials.yes_or_no()), *latest.answers.items()])


def release_13_5(machine: Machine) -> str:
    ptxas = next((each for each in machine.loadable if each.version[:2] == (13, 5)), None)
    if not ptxas:
        raise Unanswered(f"it needs driver 580 and sm_75 or later, and this is {machine.target}")
    patched(machine, "bare", ptxas)
    note = "" if machine.cuda == (13, 0) else ", but this is not driver 580"
    return f"yes, its code loads and gives the JIT's results{note}"


def old_runtimes(machine: Machine) -> Answer:
    # CUDA 12 and 13 write cubins of different ELF ABIs.
    newest = {each.version[0]: each for each in reversed(machine.loadable)}
    answers = []
    for release in ("10.1", "11.8"):
        trials, name = Trials(), f"cudart-{release}"
        for ptxas in newest.values():
            trials.add(f"{name}, patched by {ptxas}", partial(patched, machine, name, ptxas))
        ptxas = machine.loadable[0]
        trials.add(f"{name}, stored by {ptxas}", partial(stored, machine, name, ptxas))
        answers.append((f"cudart {release}", trials.yes_or_no()))
    return joined(answers)
