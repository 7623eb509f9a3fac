"""Each command's keywords. tests/test_pins.py makes this from --help."""

from __future__ import annotations

from typing import Callable, Iterable

from typing_extensions import TypedDict

from ._program import Gpus, Path, Paths
from .reports import Progress


class Common(TypedDict, total=False):
    progress: Callable[[Progress], object] | None


class Fix(Common, total=False):
    arch: Gpus
    dry_run: bool
    used: Paths
    yes: bool
    include_nvidia: bool
    driver: int | str
    allow_retarget: bool
    allow_lowering: bool
    sidecar_only: bool
    ignore: Iterable[str]
    override_frozen: bool
    drop_signature: bool
    exclude: Iterable[str]
    loader: Iterable[str]
    ptxas: Paths
    jobs: int
    split_compile: int
    max_memory: str
    timeout: float
    cache_dir: Path | None
    read_cache: Paths
    no_cache: bool
    fail_on: str
    verbose: bool


class AddArch(Common, total=False):
    arch: Gpus
    output: Path | None
    dry_run: bool
    sidecar: bool
    used: Paths
    include_nvidia: bool
    driver: int | str
    site: Path | None
    strict: bool
    allow_retarget: bool
    allow_lowering: bool
    sidecar_only: bool
    sidecar_dir: Path | None
    copy_unchanged: bool
    skip_existing: bool
    build_tag: str
    local_version: str
    keep_name: bool
    bump_build_number: bool
    override_frozen: bool
    drop_signature: bool
    exclude: Iterable[str]
    loader: Iterable[str]
    ptxas: Paths
    jobs: int
    shard: str
    split_compile: int
    max_memory: str
    timeout: float
    cache_dir: Path | None
    read_cache: Paths
    no_cache: bool
    fail_on: str
    verbose: bool


class Doctor(Common, total=False):
    arch: Gpus
    used: Paths
    driver: int | str
    sidecar_dir: Path | None
    ignore: Iterable[str]
    exclude: Iterable[str]
    fail_on: str
    verbose: bool


class Check(Common, total=False):
    arch: Gpus
    used: Paths
    include_nvidia: bool
    driver: int | str
    site: Path | None
    exactly: Gpus
    baseline: Path | None
    write_baseline: Path | None
    html: Path | None
    allow_retarget: bool
    allow_lowering: bool
    sidecar_dir: Path | None
    ignore: Iterable[str]
    drop_signature: bool
    exclude: Iterable[str]
    loader: Iterable[str]
    fail_on: str
    verbose: bool


class Status(Common, total=False):
    ignore: Iterable[str]
    cache_dir: Path | None
    verbose: bool


class Sync(Common, total=False):
    dry_run: bool
    override_frozen: bool
    ptxas: Paths
    jobs: int
    split_compile: int
    max_memory: str
    timeout: float
    cache_dir: Path | None
    read_cache: Paths
    no_cache: bool
    fail_on: str
    verbose: bool


class Restore(Common, total=False):
    output: Path | None
    dry_run: bool
    sidecar_dir: Path | None
    override_frozen: bool
    drop_signature: bool
    exclude: Iterable[str]
    fail_on: str
    verbose: bool


class Mirror(Common, total=False):
    arch: Gpus
    output: Path | None
    dry_run: bool
    withdraw: bool
    delete: bool
    keep_revisions: int
    driver: int | str
    allow_retarget: bool
    allow_lowering: bool
    drop_signature: bool
    exclude: Iterable[str]
    loader: Iterable[str]
    ptxas: Paths
    jobs: int
    shard: str
    split_compile: int
    max_memory: str
    timeout: float
    cache_dir: Path | None
    read_cache: Paths
    no_cache: bool
    fail_on: str
    verbose: bool


class Prune(Common, total=False):
    keep: Gpus
    arch: Gpus
    output: Path | None
    dry_run: bool
    yes: bool
    drop_ptx: bool
    drop_old_ptx: bool
    copy_unchanged: bool
    skip_existing: bool
    build_tag: str
    local_version: str
    keep_name: bool
    bump_build_number: bool
    override_frozen: bool
    drop_signature: bool
    exclude: Iterable[str]
    loader: Iterable[str]
    fail_on: str
    verbose: bool


class Verify(Common, total=False):
    sidecar_dir: Path | None
    ignore: Iterable[str]
    gpu: bool
    all_kernels: bool
    exclude: Iterable[str]
    timeout: float
    fail_on: str
    verbose: bool


class Cache(Common, total=False):
    dry_run: bool
    older_than: str
    max_size: str
    cache_dir: Path | None
    verbose: bool


class List(Common, total=False):
    exclude: Iterable[str]
    fail_on: str
    verbose: bool


class Extract(Common, total=False):
    arch: Gpus
    output: Path | None
    dry_run: bool
    kind: str
    kernel: str
    exclude: Iterable[str]
    fail_on: str
    verbose: bool


class Pack(Common, total=False):
    arch: Gpus
    output: Path | None
    dry_run: bool
    driver: int | str
    libdevice: Path | None
    ptxas: Paths
    jobs: int
    split_compile: int
    max_memory: str
    timeout: float
    cache_dir: Path | None
    read_cache: Paths
    no_cache: bool
    verbose: bool
