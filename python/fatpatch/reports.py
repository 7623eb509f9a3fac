"""The reports, as read-only objects. docs/reference.md says what each field means."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Callable, Optional, Tuple, Type, TypeVar, Union, get_type_hints

T = TypeVar("T")


@dataclass(frozen=True)
class Progress:
    """How far a run has come."""

    phase: str
    path: Optional[str]
    done: int
    total: int
    fraction: float
    seconds_left: Optional[float]


@dataclass(frozen=True)
class Failure:
    """Why a run or an input failed."""

    kind: str
    message: str
    cause: str
    remedy: Optional[str]


@dataclass(frozen=True)
class Step:
    """A command to run next."""

    purpose: str
    arguments: Tuple[str, ...]
    for_cmd: bool


@dataclass(frozen=True)
class Finding:
    """What a command reports beside the verdicts."""

    name: str
    fault: bool
    ignored: bool
    effect: Optional[str]
    arch: Optional[str]
    summary: str
    symptom: Optional[str]
    evidence: Tuple[str, ...]
    remedy: Optional[str]
    next_steps: Tuple[Step, ...]


@dataclass(frozen=True)
class Unexamined:
    """What may hold GPU code, and was not looked into."""

    path: str
    parent: Optional[str]
    cause: str
    remedy: str


@dataclass(frozen=True)
class Verdict:
    """What the driver does with one module on one GPU."""

    arch: str
    outcome: str
    reason: str
    before: str
    after: str
    ptx_size: int
    detail: Optional[str]
    remedy: Optional[str]
    in_sidecar: bool
    empty_kernels: Tuple[str, ...]


@dataclass(frozen=True)
class Entry:
    """One PTX text or cubin in a fatbin."""

    kind: str
    arch: str
    version: Tuple[int, ...]
    size: int
    stored_size: int
    compression: str
    options: Optional[str]
    identifier: Optional[str]
    added_with: Optional[str]
    extracted_to: Optional[str]
    kernels: Tuple[str, ...]


@dataclass(frozen=True)
class Member:
    """One of the fatbins that a device link joins."""

    offset: int
    size: int
    entries: Tuple[Entry, ...]


@dataclass(frozen=True)
class Module:
    """What the driver loads."""

    offset: int
    size: int
    linkage: str
    verdicts: Tuple[Verdict, ...]
    entries: Tuple[Entry, ...]
    members: Tuple[Member, ...]
    unloaded: Optional[bool]


@dataclass(frozen=True)
class Totals:
    """Modules, counted for one GPU."""

    arch: str
    grade: str
    modules: int
    served: int
    needs_jit: int
    cannot_run: int
    unknown: int
    variants: int
    empty: int
    left: int
    fixable: int
    faulty: int
    in_sidecar: int
    unused: int
    empty_kernels: int
    already_served: int
    will_compile: int
    compiled: int
    cached: int
    cannot: int
    jit_ptx_size: int
    jit_seconds: int


@dataclass(frozen=True)
class Pruning:
    """What prune does to a file."""

    dropped_size: int
    left_size: int
    refused: Optional[str]
    detail: Optional[str]
    lost_gpus: Optional[str]


@dataclass(frozen=True)
class File:
    """A binary with GPU code."""

    path: str
    parent: Optional[str]
    package: Optional[str]
    format: str
    action: str
    nvidia: bool
    sets_status: bool
    has_finding: bool
    size_before: int
    size_after: int
    oldest_driver: Optional[int]
    totals: Tuple[Totals, ...]
    modules: Tuple[Module, ...]
    pruning: Optional[Pruning]


@dataclass(frozen=True)
class Root:
    """An environment or a path that uses a sidecar store."""

    path: Optional[str]
    state: str
    manifest: str
    written: Optional[str]
    targets: Tuple[str, ...]
    ptxas: Tuple[str, ...]
    oldest_driver: int
    file_count: int
    size: int


@dataclass(frozen=True)
class Input:
    """A path that was given, or a package, archive or environment found under one."""

    path: str
    parent: Optional[str]
    kind: Optional[str]
    action: str
    output: Optional[str]
    output_sha256: Optional[str]
    sidecar: Optional[str]
    error: Optional[Failure]
    has_finding: bool
    incomplete: bool
    unexamined: Tuple[Unexamined, ...]
    notes: Tuple[str, ...]
    next_steps: Tuple[Step, ...]
    findings: Tuple[Finding, ...]
    totals: Tuple[Totals, ...]
    files: Tuple[File, ...]
    roots: Tuple[Root, ...]
    store_size: int


@dataclass(frozen=True)
class Ptxas:
    """A compiler that was found."""

    path: str
    version: str
    chosen: bool
    fault: Optional[str]


@dataclass(frozen=True)
class Cache:
    """The compile cache."""

    directory: str
    entries: int
    size: int
    affected_entries: int
    affected_size: int
    damaged_entries: int
    limit: int
    hits: int
    misses: int
    saved_seconds: int


@dataclass(frozen=True)
class Shard:
    """One share of the compiling."""

    number: int
    count: int
    all_jobs: int
    jobs: int
    compiled: int
    cached: int


@dataclass(frozen=True)
class Estimate:
    """What a dry run expects of the real one."""

    jobs: int
    cached: int
    cpu_seconds: int
    disk_size: int
    seconds: int


@dataclass(frozen=True)
class Partition:
    """A column of check's table."""

    name: str
    arch: str
    driver: Optional[int]


@dataclass(frozen=True)
class Cell:
    """One input on one partition."""

    grade: str
    served: int
    needs_jit: int
    cannot_run: int
    left: int
    fixable: int
    faulty: int
    jit_ptx_size: int
    jit_seconds: int


@dataclass(frozen=True)
class Row:
    """One input on every partition."""

    path: Optional[str]
    incomplete: bool
    cells: Tuple[Cell, ...]
    packages: Tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """Inputs against partitions."""

    partitions: Tuple[Partition, ...]
    rows: Tuple[Row, ...]
    total: Row


@dataclass(frozen=True)
class Load:
    """What the driver did with one module."""

    added_with: Optional[str]
    compared_kernels: int
    differing_kernels: int
    error: Optional[str]
    file: str
    in_sidecar: bool
    input: str
    offset: int
    result: str


@dataclass(frozen=True)
class Gpu:
    """What verify saw on this machine's GPU."""

    arch: str
    compared_kernels: int
    crashed: int
    cuda_version: str
    differing_kernels: int
    driver: Optional[int]
    loaded: int
    loads: Tuple[Load, ...]
    name: str
    ptxas: Tuple[str, ...]
    refused: int


@dataclass(frozen=True)
class Measure:
    """One thing that fix does, or would do."""

    kind: str
    text: str


@dataclass(frozen=True)
class Fix:
    """What fix has done, or its plan."""

    done: bool
    measures: Tuple[Measure, ...]
    cured: Tuple[Finding, ...]
    nvidia_modules: int
    nvidia_seconds: int


@dataclass(frozen=True)
class Report:
    """The result of a command. `status` is its exit status."""

    schema_version: int
    fatpatch_version: str
    command: str
    dry_run: bool
    status: int
    error: Optional[Failure]
    targets: Tuple[str, ...]
    ptxas: Tuple[Ptxas, ...]
    inputs: Tuple[Input, ...]
    parts: Tuple[Report, ...]
    table: Optional[Table]
    estimate: Optional[Estimate]
    cache: Optional[Cache]
    shard: Optional[Shard]
    gpu: Optional[Gpu]
    fix: Optional[Fix]
    remarks: Tuple[Finding, ...]


hints: Callable[[Any], dict[str, Any]] = lru_cache(maxsize=None)(get_type_hints)


def convert(kind: Any, value: Any) -> Any:
    origin = getattr(kind, "__origin__", None)
    if origin is tuple:
        return tuple(convert(kind.__args__[0], item) for item in value or ())
    if not isinstance(value, dict):
        return value
    return read(kind.__args__[0] if origin is Union else kind, value)


def read(kind: Type[T], value: dict[str, Any]) -> T:
    """A field that a command does not give is None, or empty."""
    return kind(**{name: convert(each, value.get(name)) for name, each in hints(kind).items()})
