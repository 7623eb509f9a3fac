"""Says for each of many real packages what an RTX 50 does with it, and what fatpatch makes of that.

It plans `add-arch --sidecar` and compiles nothing, so it cannot know what ptxas will refuse. It
prints a Markdown table.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from devkit.survey_packages import PACKAGES, Package

TARGET = "sm_120"
NOT_NEEDED = ("linked-by-program", "linked-variant", "variant", "empty")
# Surveyed for their own sake. In any other package NVIDIA's libraries are not counted.
NVIDIAS = ("cudatoolkit", "cudnn")


@dataclass
class Tally:
    """Modules, by what the driver does with them and by what would become of them."""

    native: int = 0
    jit: int = 0
    patched: int = 0
    stored: int = 0
    left: Counter[str] = field(default_factory=Counter)
    jit_left: int = 0
    has_failed: bool = False

    def add(self, verdict: dict[str, Any]) -> None:
        self.jit += verdict["before"] == "jit"
        if verdict["outcome"] == "already-served":
            self.native += 1
        elif verdict["outcome"] == "cannot":
            self.left[verdict["reason"]] += 1
            self.jit_left += verdict["before"] == "jit"
        elif verdict.get("in_sidecar"):
            self.stored += 1
        else:
            self.patched += 1

    @property
    def gained(self) -> int:
        return self.patched + self.stored

    @property
    def verdict(self) -> str:
        if self.has_failed:
            return "error"
        if self.left:
            return "partly served" if self.gained else "left"
        return "served" if self.gained else "native" if self.native else "no GPU code"

    def __str__(self) -> str:
        counts = {"native": self.native, "patched": self.patched, "stored": self.stored}
        parts = [f"{count:,} {name}" for name, count in counts.items() if count]
        parts += [f"{count:,} `{reason}`" for reason, count in self.left.most_common()]
        return ", ".join(parts)


def plan(program: Path, package: Package, directory: Path) -> Tally:
    is_nvidias = package.spec.startswith(NVIDIAS)
    usage = subprocess.run([program, "add-arch", "--help"], capture_output=True, check=True).stdout
    with tempfile.TemporaryDirectory() as store:
        options = ["--sidecar", f"--sidecar-dir={store}"] if b"--sidecar" in usage else []
        options += ["--include-nvidia"] if is_nvidias and options else []
        command = [str(program), "add-arch", TARGET, "--dry-run", "--json", *options]
        result = subprocess.run([*command, directory], capture_output=True, check=False)
    tally = Tally(has_failed=result.returncode > 1)
    if tally.has_failed:
        print(f"{package.title}: {result.stderr.decode(errors='replace')}", file=sys.stderr)
        return tally
    for each in json.loads(result.stdout)["inputs"]:
        tally.left.update("not examined" for _ in each.get("unexamined") or ())
        for file in (f for f in each["files"] if is_nvidias or not f["nvidia"]):
            for (verdict,) in (module["verdicts"] for module in file["modules"]):
                if file["action"] == "excluded" and verdict["outcome"] == "will-compile":
                    verdict.update(outcome="cannot", reason="excluded")
                if verdict["reason"] not in NOT_NEEDED:
                    tally.add(verdict)
    return tally


def summarize(tallies: list[Tally]) -> str:
    slow = [tally for tally in tallies if tally.jit]
    served = sum(tally.verdict == "served" for tally in slow)
    cured = sum(not tally.jit_left for tally in slow)
    return (
        f"Of {len(tallies)} packages, {len(slow)} need JIT. A patch gives {served} of those "
        f"machine code for every module, and leaves {cured} with no PTX for the JIT."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/survey", description=__doc__)
    parser.add_argument("program", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*", metavar="NAME", help="survey only these packages")
    parser.add_argument("--keep", action="store_true", help="keep the downloads: about 15 GB")
    parser.add_argument("--beside", type=Path, metavar="FATPATCH", help="add another's verdicts")
    arguments = parser.parse_args()
    programs = [arguments.program, *filter(None, [arguments.beside])]
    names = {package.name for package in PACKAGES}
    if unknown := sorted(set(arguments.names) - names):
        parser.error(f"{unknown[0]} is none of: {', '.join(sorted(names))}")

    print("| Package | Source |" + " Verdict | Modules |" * len(programs))
    print("|---|---|" + "---|---|" * len(programs))
    rows = []
    for package in sorted(PACKAGES, key=lambda package: package.title):
        if arguments.names and package.name not in arguments.names:
            continue
        was_there = package.is_fetched
        rows.append([plan(program, package, package.fetch()) for program in programs])
        cells = "".join(f" {tally.verdict} | {tally} |" for tally in rows[-1])
        print(f"| {package.title} | {package.source} |{cells}", flush=True)
        if not (arguments.keep or was_there):
            package.remove()
    for column in zip(*rows, strict=True):
        print(f"\n{summarize(list(column))}")


if __name__ == "__main__":
    main()
