"""The time that a patch would take on more cores, from the cache's notes of what each job cost."""

import heapq
import struct
from pathlib import Path


def noted_costs(cache: Path) -> list[tuple[float, int]]:
    """Seconds and MiB, longest first. A job of under a second has no note."""
    notes = [struct.unpack("<8xII", path.read_bytes()) for path in cache.glob("costs/*")]
    return sorted(((milliseconds / 1000, size) for milliseconds, size in notes), reverse=True)


def wall_time(jobs: list[float], cores: int) -> float:
    """Each job, in turn, goes to the core that is free first."""
    ends = [0.0] * cores
    for seconds in jobs:
        heapq.heapreplace(ends, ends[0] + seconds)
    return max(ends)
