"""Asks a real GPU what no test can show without one."""

from __future__ import annotations

import argparse
import sys
import tempfile
import textwrap
import time
from functools import partial
from pathlib import Path

from gpucheck import cubins, installed, pages, programs, records
from gpucheck.answers import Answer, State, attempt
from gpucheck.machine import Machine

# Each has a name, a share of the time, its text and its function. The slow ones come last, and
# so also get the time that the others did not need.
QUESTIONS = [
    (
        "1",
        5,
        "Does the driver load our cubins, and do they give the JIT's results?",
        programs.our_cubins,
    ),
    ("2", 2, "Do programs on cudart 10 and 11 run them?", programs.old_runtimes),
    ("3", 2, "Does the driver fall back to PTX from a cubin that it refuses?", cubins.fall_back),
    ("negation", 1, "What is max(max(-a, b), c) for -5, 1 and 2?", cubins.negation),
    ("compiler", 2, "Are our cubins those of the driver's compiler?", cubins.drivers_compiler),
    ("5", 1, "Which modules' PTX does the driver read?", pages.ptx_that_is_read),
    ("record", 2, "After a run is recorded, does the next need no JIT?", records.next_run),
    ("6", 6, "How long is a framework's first step before and after?", installed.frameworks),
    ("4", 6, "Do cuBLAS, cuDNN and cuFFT run from a store?", installed.nvidias_libraries),
]
STATUSES = {State.ANSWERED: 0, State.FAILED: 1, State.UNANSWERED: 2}


def main() -> int:
    names = [name for name, *_ in QUESTIONS]
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    parser.add_argument("--bundle", type=Path, required=True, help="what --prepare built")
    parser.add_argument("--seconds", type=float, default=540, help="for all of it (default: 540)")
    parser.add_argument("only", nargs="*", metavar="QUESTION", help=f"{', '.join(names)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.only) - set(names):
        parser.error(f"there is no question {min(unknown)}; choose from {', '.join(names)}")
    asked = [each for each in QUESTIONS if each[0] in (arguments.only or names)]

    start = time.monotonic()
    answers: dict[str, Answer] = {}
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch:
        machine = Machine(Path(scratch).resolve(), start + arguments.seconds)
        started = attempt(partial(machine.start, arguments.bundle))
        print(started.text, flush=True)
        if started.state != State.ANSWERED:
            return STATUSES[State.UNANSWERED]
        for index, (name, weight, text, function) in enumerate(asked):
            print(f"[{time.monotonic() - start:.0f} s] {text}", flush=True)
            with machine.share(weight / sum(each[1] for each in asked[index:])):
                answers[name] = attempt(partial(function, machine))

    print(f"\nAnswers, after {time.monotonic() - start:.0f} s on {started.text}")
    for name, _, text, _ in sorted(asked):
        print(f"{name}. {text}\n{textwrap.indent(answers[name].text, '    ')}")
    return STATUSES[max(answer.state for answer in answers.values())]


sys.exit(main())
