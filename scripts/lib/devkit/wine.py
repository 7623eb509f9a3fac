"""Runs programs for Windows."""

import os
import subprocess
from typing import Self

from devkit import downloads


def wine_command() -> tuple[str, ...]:
    """Debian's Wine exits silently with 1 when a randomly placed heap covers 0x7ffe0000."""
    unrandomised = ("setarch", "-R")
    # Containers may forbid it.
    probe = subprocess.run([*unrandomised, "true"], capture_output=True, check=False)
    return (*unrandomised, "wine") if probe.returncode == 0 else ("wine",)


class Wine:
    """Keeps one server running, since starting it takes most of a short program's time."""

    def __init__(self) -> None:
        self.command = wine_command()
        self.prefix = downloads.ROOT / "wine"
        self.settings = {
            "WINEPREFIX": str(self.prefix),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml=",
            "LC_ALL": "C.UTF-8",
        }
        self.variables = os.environ | self.settings

    def detached(self, *command: str) -> None:
        quiet = subprocess.DEVNULL
        subprocess.run(command, env=self.variables, stdout=quiet, stderr=quiet, check=False)

    def __enter__(self) -> Self:
        self.prefix.mkdir(exist_ok=True)
        # With a time limit it would end during a long test that needs no Wine.
        self.detached("wineserver", "--persistent")
        self.detached(*self.command, "wineboot")
        return self

    def __exit__(self, *_: object) -> None:
        self.detached("wineserver", "--kill")
