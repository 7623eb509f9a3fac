"""Downloads from the system's apt archives without root, and leaves apt's own state as it is."""

from __future__ import annotations

import subprocess
from pathlib import Path

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def run(*command: str | Path, directory: Path) -> str:
    return subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True).stdout


def private_apt(scratch: Path, processor: str | None = None) -> list[str]:
    """apt gets lists of its own, for the system's repositories and their sources."""
    row = "$(REPO_URI) $(RELEASE) $(COMPONENT)"
    query = ["indextargets", "--no-release-info", "--format", row, "Created-By: Packages"]
    rows = sorted(set(run("apt-get", *query, directory=scratch).splitlines()))
    (scratch / "sources.list").write_text("".join(f"deb {r}\ndeb-src {r}\n" for r in rows))
    (scratch / "lists/partial").mkdir(parents=True)
    places = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "Cache": "."}
    places.update({"State::Lists": "lists", "State::Status": "none"})
    apt = ["apt-get", *(f"-oDir::{name}={scratch / place}" for name, place in places.items())]
    if processor:
        apt += [f"-oAPT::Architecture{s}={ARCHITECTURES[processor]}" for s in ("", "s")]
    # A repository that has no sources fails this, and need not be the one with our packages.
    subprocess.run([*apt, "update"], check=False, capture_output=True)
    return apt


def unpack(apt: list[str], scratch: Path, *packages: str) -> Path:
    """Gives the `usr` of those packages, without their dependencies."""
    run(*apt, "download", *packages, directory=scratch)
    for archive in scratch.glob("*.deb"):
        run("dpkg-deb", "--extract", archive, ".", directory=scratch)
    return scratch / "usr"
