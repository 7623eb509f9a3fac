"""Finding and choosing ptxas, the cache, and a ptxas that misbehaves."""

import os
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from devkit import corpus
from support.tools import run

COUNT_RUNS = 'echo run >> "$state/runs"'


def runs(state):
    return len((state / "runs").read_text().split()) if (state / "runs").exists() else 0


def chosen(report):
    return [ptxas["version"] for ptxas in report["ptxas"] if ptxas["chosen"]]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize(
    ("variable", "place"),
    [
        ("PATH", "ptxas"),
        ("CUDA_HOME", "bin/ptxas"),
        ("CUDA_PATH", "bin/ptxas"),
        ("CONDA_PREFIX", "bin/ptxas"),
        ("CONDA_PREFIX", "lib/python3.9/site-packages/nvidia/cuda_nvcc/bin/ptxas"),
        ("VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cu13/bin/ptxas"),
        ("PYTHONPATH", "nvidia/cuda_nvcc/bin/ptxas"),
    ],
)
def test_ptxas_is_found(fatpatch, build, variable, place):
    prefix = fatpatch.directory / "a [prefix]"
    (prefix / place).parent.mkdir(parents=True)
    (prefix / place).symlink_to(corpus.cuda11() / "ptxas")
    fatpatch.ptxas = []
    fatpatch.variables |= {"PATH": str(Path(sys.executable).parent), variable: str(prefix)}
    report = fatpatch.json("sm_86", build.pack())
    found = {"path": str(prefix / place), "version": "11.8.89", "chosen": True, "fault": None}
    assert found in report["ptxas"]


def test_the_oldest_major_that_fits_is_chosen(fatpatch, build):
    fatpatch.ptxas = [t() / "ptxas" for t in (corpus.cuda13, corpus.cuda12, corpus.cuda11)]
    assert chosen(fatpatch.json("sm_86", build.pack())) == ["11.8.89"]
    assert chosen(fatpatch.json("sm_86", fatpatch.copy(build.fatbin()))) == ["12.9.86"]
    assert chosen(fatpatch.json("sm_120", build.pack())) == ["12.9.86"]
    assert chosen(fatpatch.json("sm_110", build.pack())) == ["13.0.88"]


def test_a_raised_driver_requirement_is_announced(fatpatch, build):
    fatpatch.use_cuda12()
    result = fatpatch.run("sm_120", build.pack())
    assert "need driver" not in result.stderr and "driver: 570 or later" in result.stdout
    fatpatch.ptxas = [corpus.cuda13() / "ptxas"]
    result = fatpatch.run("sm_120", build.pack())
    assert result.stderr.index("will need driver 580") < result.stderr.index("compiling")
    assert "driver: 580 or later" in result.stdout
    fatpatch.refuses(build.pack(), "--driver=575.57.08", saying="for driver 580 or later")


def test_no_fitting_ptxas_is_explained(fatpatch, build):
    fatpatch.ptxas = [corpus.cuda11() / "ptxas"]
    for options in ((), ("--dry-run",)):
        message = fatpatch.refuses(build.pack(), *options, saying="no ptxas can compile for sm_120")
        assert f"{fatpatch.ptxas[0]} (11.8.89) knows sm_35 to sm_90" in message
        assert '/fatpatch/ptxas/13" "nvidia-cuda-nvcc>=13.5"' in message


@pytest.mark.parametrize("program", ["/no/such/ptxas", "/bin/true"])
def test_a_wrong_ptxas_option_is_an_error_only_where_needed(fatpatch, build, program):
    fatpatch.ptxas = [program]
    assert f"--ptxas: {'cannot run ' * ('such' in program)}{program}" in (
        fatpatch.run("sm_120", build.pack(), status=2).stderr
    )
    fatpatch.run("sm_70", fatpatch.copy(build.fatbin()))


def test_an_architecture_that_only_ptxas_knows_works(fatpatch, build):
    """Stands in for a future ptxas: it compiles for sm_120, and writes 137 into the cubin."""
    script = fatpatch.use_script_as_ptxas(
        '"$real" "${@/sm_137/sm_120}"\n'
        "printf '\\x89' | dd of=module.cubin bs=1 seek=49 conv=notrunc; exit\n"
        "elif [[ $1 == --help ]]; then echo \"'sm_137'\""
    )
    path = build.pack()
    assert chosen(fatpatch.json("sm_137", path)) == ["13.5.37"], script
    assert fatpatch.json("sm_138", path).verdicts("outcome") == ["already-served"]


def test_identical_ptx_compiles_once_across_inputs_and_runs(fatpatch, build):
    state = fatpatch.use_script_as_ptxas(COUNT_RUNS)
    fatpatch.run("sm_120", build.pack(), build.pack(None, "52", "--compress=false"))
    assert runs(state) == 1
    assert fatpatch.json("sm_120", build.pack()).verdicts("outcome") == ["cached"]
    assert fatpatch.json("sm_120", build.pack(), "--no-cache").verdicts("outcome") == ["compiled"]
    assert runs(state) == 2


def test_all_that_shapes_a_cubin_is_in_the_key(fatpatch, build):
    def outcome(arch, *options):
        return fatpatch.json(arch, build.pack(None, "52", *options)).verdicts("outcome")[0]

    assert (
        outcome("sm_120") == outcome("sm_120f") == outcome("sm_120", "--cmdline=-O1") == "compiled"
    )
    assert outcome("sm_120", "--cmdline=-v --opt-level 1") == "cached"
    fatpatch.ptxas = [shutil.copy(fatpatch.ptxas[0], fatpatch.directory / "renamed")]
    assert outcome("sm_120") == "cached"
    fatpatch.ptxas = [corpus.cuda13() / "ptxas"]
    assert outcome("sm_120") == "compiled"


@pytest.mark.parametrize("position", [0, 20, 44, 300, None])
def test_a_damaged_cache_entry_is_compiled_again(fatpatch, build, position):
    first, second = build.pack(), build.pack()
    fatpatch.run("sm_120", first)
    (entry,) = fatpatch.cache.glob("v1/*/*")
    sound = entry.read_bytes()
    damaged = bytearray(sound[:-1] if position is None else sound)
    if position is not None:
        damaged[position] ^= 1
    entry.write_bytes(damaged)
    assert fatpatch.json("sm_120", second).verdicts("outcome") == ["compiled"]
    assert (second.read_bytes(), entry.read_bytes()) == (first.read_bytes(), sound)


def test_what_is_noted_of_a_ptxas_holds_only_for_that_file(fatpatch, build):
    def outcome():
        return fatpatch.json("sm_120", build.pack()).verdicts("outcome")

    ptxas = Path(shutil.copy(fatpatch.ptxas[0], fatpatch.directory))
    fatpatch.ptxas, times = [ptxas], ptxas.stat()
    assert (outcome(), outcome()) == (["compiled"], ["cached"])
    (note,) = fatpatch.cache.glob("probes/*")
    sound = note.read_bytes()
    note.write_bytes(sound[:50] + bytes([sound[50] ^ 1]) + sound[51:])
    assert outcome() == ["cached"] and note.read_bytes() == sound
    ptxas.write_bytes(ptxas.read_bytes().replace(b"Copyright", b"Copyleft!", 1))
    os.utime(ptxas, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert outcome() == ["compiled"]


def test_an_unwritable_cache_is_only_a_warning(fatpatch, build):
    result = fatpatch.run("sm_120", build.pack(), "--cache-dir=/dev/null/cache")
    assert "warning: not all results were cached" in result.stderr


def test_the_cache_is_under_xdg_cache_home(fatpatch, build):
    del fatpatch.variables["FATPATCH_CACHE_DIR"]
    fatpatch.variables["XDG_CACHE_HOME"] = str(fatpatch.directory / "xdg")
    fatpatch.run("sm_120", build.pack())
    assert len(list(fatpatch.directory.glob("xdg/fatpatch/v1/*/*"))) == 1


def test_concurrent_runs_agree_whatever_their_job_count(fatpatch, build):
    original = build.modules(12)
    paths = {jobs: fatpatch.copy(original, f"{jobs}.fatbin") for jobs in (1, 2, 7)}
    processes = [fatpatch.start("sm_86,sm_120", path, f"-j{jobs}") for jobs, path in paths.items()]
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0] * 3
    fatpatch.run("sm_86,sm_120", original, "--no-cache")
    assert {path.read_bytes() for path in paths.values()} == {original.read_bytes()}


def test_the_longest_job_starts_first(fatpatch, build):
    state = fatpatch.use_script_as_ptxas('stat -c %s module.ptx >> "$state/runs"')
    fatpatch.run("sm_120", build.modules(5), "-j1")
    sizes = [int(size) for size in (state / "runs").read_text().split()]
    assert sizes == sorted(set(sizes), reverse=True) and len(sizes) == 5


@pytest.mark.parametrize("own", ["", "glibc.malloc.hugetlb=0"])
def test_ptxas_is_given_huge_pages_unless_the_user_says_otherwise(fatpatch, build, own):
    state = fatpatch.use_script_as_ptxas('echo "$GLIBC_TUNABLES" > "$state/tunables"')
    fatpatch.variables["GLIBC_TUNABLES"] = own
    fatpatch.run("sm_120", build.modules(1))
    tunables = dict(each.split("=") for each in (state / "tunables").read_text().strip().split(":"))
    assert tunables["glibc.malloc.hugetlb"] == ("0" if own else "1")


NOTE_COMPANY = (
    'touch "$state/on.$$"; sleep 0.3; ls "$state"/on.* | wc -l >> "$state/runs"; rm "$state/on.$$"'
)


@pytest.mark.parametrize(
    ("options", "prefix"),
    [
        (("-j4", "--max-memory=100M"), ()),
        ((), ("taskset", "-c", str(min(os.sched_getaffinity(0))))),
    ],
    ids=["memory", "affinity"],
)
def test_limits_keep_jobs_apart(fatpatch, build, options, prefix):
    state = fatpatch.use_script_as_ptxas(NOTE_COMPANY)
    fatpatch.run("sm_120", build.modules(3), *options, prefix=prefix)
    assert (state / "runs").read_text().split() == ["1"] * 3


def test_a_job_killed_for_memory_is_retried_alone(fatpatch, build):
    state = fatpatch.use_script_as_ptxas(
        f'grep -q scalexx module.ptx && mkdir "$state/killed" && kill -KILL $$\n{NOTE_COMPANY}'
    )
    assert fatpatch.json("sm_120", build.modules(3), "-j3").totals["served"] == 3
    assert (state / "runs").read_text().split()[2:] == ["1"]


def test_jobs_that_outgrow_the_budget_give_way(fatpatch, build):
    """A job holds its memory until a second has started and every other one is gone."""
    hog = build.write(
        "hog.py",
        """import os, sys, time
with open(sys.argv[1], "a") as runs:
    print(os.getpid(), file=runs)
held = b"x" * 150_000_000
while True:
    pids = open(sys.argv[1]).read().split()
    if len(pids) > 1 and sum(os.path.exists(f"/proc/{pid}") for pid in pids) == 1:
        os.execv(sys.argv[2], sys.argv[2:])
    time.sleep(0.01)
""",
    )
    state = fatpatch.use_script_as_ptxas(f'exec {sys.executable} {hog} "$state/runs" "$real" "$@"')
    report = fatpatch.json("sm_120", build.modules(2), "-j2", "--max-memory=250M")
    assert report.totals["served"] == 2 and runs(state) > 2
    (state / "runs").unlink()
    fatpatch.refuses(build.pack(), "--max-memory=100M", "--no-cache", saying="raise --max-memory")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("kill -SEGV $$", "crashed with signal 11, twice"),
        ("kill -KILL $$", "even when run alone"),
        ("sleep 100", "timed out, twice"),
        ("exit 0", "wrote nothing"),
        ("echo rubbish > module.cubin; exit", "wrote not a 64-bit cubin"),
        ('"$real" "$@"; truncate -s -8 module.cubin; exit', "wrote an incomplete cubin"),
        ('exec "$real" "${@/sm_120/sm_86}"', "that sm_120 cannot load"),
        ('exec "$real" "$@" -o /no/such/file', "failed with status 255"),
    ],
)
def test_a_broken_ptxas_is_an_error(fatpatch, build, body, message):
    state = fatpatch.use_script_as_ptxas(f"{COUNT_RUNS}; {body}")
    fatpatch.refuses(build.pack(), *(["--timeout=1"] if "sleep" in body else []), saying=message)
    assert runs(state) == 2
    assert not list(fatpatch.cache.glob("v1/*/*"))


def test_one_crash_is_forgiven(fatpatch, build):
    fatpatch.use_script_as_ptxas('mkdir "$state/crashed" && kill -SEGV $$')
    assert fatpatch.json("sm_120", build.pack()).verdicts("outcome") == ["compiled"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_nothing_and_resumes(fatpatch, build, number):
    state = fatpatch.use_script_as_ptxas(
        'if ! grep -q scalex module.ptx && mkdir "$state/hung"; then\n'
        'sleep 100 & echo $$ $! > "$state/p"; mv "$state/p" "$state/pids"; wait; fi'
    )
    path = build.modules(3)
    before = path.read_bytes()
    with fatpatch.start("sm_120", path, "-j1") as process:
        wait_until((state / "pids").exists)
        process.send_signal(number)
        _, stderr = process.communicate()
    assert (process.returncode, path.read_bytes()) == (130, before)
    assert f"{path}: interrupted" in stderr
    wait_until(lambda: not any(map(is_running, (state / "pids").read_text().split())))
    assert fatpatch.json("sm_120", path).verdicts("outcome") == ["compiled", "cached", "cached"]


def test_ptxas_dies_with_fatpatch_and_only_then_is_its_scratch_removed(fatpatch, build):
    state = fatpatch.use_script_as_ptxas(
        'mkdir "$state/hung" && echo $$ > "$state/p" && mv "$state/p" "$state/pid" &&\n'
        "exec sleep 100"
    )
    others = [fatpatch.scratch / name for name in (".fatpatch-notes", "fatpatch-backup")]
    with fatpatch.start("sm_120", build.pack()) as process:
        wait_until((state / "pid").exists)
        (held,) = fatpatch.scratch.iterdir()
        assert held.stat().st_mode & 0o777 == 0o700
        fatpatch.run("sm_86", build.pack())
        assert held.exists()
        process.kill()
        process.communicate()
    wait_until(lambda: not is_running((state / "pid").read_text().strip()))
    for path in others:
        path.mkdir()
    fatpatch.run("sm_86", build.pack())
    assert not held.exists()
    for path in others:
        path.rmdir()


def test_a_hanging_probe_can_be_interrupted(fatpatch, build):
    state = fatpatch.use_script_as_ptxas('true\nelse touch "$state/asked"; sleep 100')
    with fatpatch.start("sm_120", build.pack()) as process:
        wait_until((state / "asked").exists)
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 130


def test_an_input_replaced_during_the_run_is_not_overwritten(fatpatch, build):
    path = build.pack()
    fatpatch.use_script_as_ptxas(f"echo newer > '{path}.new'; mv '{path}.new' '{path}'")
    assert "changed it meanwhile" in fatpatch.run("sm_120", path, status=2).stderr
    assert path.read_text() == "newer\n"


def test_native_asks_the_driver(fatpatch, build):
    """Against a stand-in, which shows only that we call the interface as cuda.h declares it."""
    source = build.write(
        "driver.c",
        """#include <cuda.h>
        CUresult cuInit(unsigned flags) { return flags; }
        CUresult cuDeviceGetCount(int *count) { *count = 2; return 0; }
        CUresult cuDeviceGet(CUdevice *device, int index) { *device = index; return 0; }
        CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
            *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 8 + 4 * device
                   : which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 1 : 99;
            return 0;
        }""",
    )
    headers = corpus.cuda12().parent / "targets/x86_64-linux/include"
    run("gcc", "-shared", "-fPIC", f"-I{headers}", source, "-o", source.with_name("libcuda.so.1"))
    fatpatch.variables["LD_LIBRARY_PATH"] = str(source.parent)
    path = fatpatch.copy(build.fatbin("-gencode=arch=compute_80,code=[sm_80,compute_80]"))
    assert fatpatch.json("native", path)["targets"] == ["sm_81", "sm_121"]
