"""A large module is compiled on several threads, and their number leaves no trace."""

import pytest

from devkit import corpus, fatbins, synthetic
from support import judges
from support.tools import run

LARGE = 4 << 20
NOTE_OPTION = 'echo "${*:7}" >> "$state/runs"'


def padded(build, text, size):
    entry = synthetic.entry(text.rstrip(b"\0").ljust(size, b"\n") + b"\0")
    return build.write("padded.fatbin", synthetic.container(entry))


def real_ptx():
    """It has several kernels, which call the compiler's own functions."""
    containers = fatbins.containers(corpus.torchvision_from_conda().read_bytes())
    texts = [judges.ptx_for(fatbins.entries(each), 120).payload for each in containers]
    return min((text for text in texts if text.count(b".entry") >= 6), key=len)


def options_of(state):
    return (state / "runs").read_text().splitlines()


@pytest.mark.parametrize("toolkit", [corpus.cuda12, corpus.newest_cuda])
def test_any_count_of_jobs_gives_the_cubin_of_eight_threads(fatpatch, build, toolkit):
    fatpatch.ptxas = [toolkit() / "ptxas"]
    source = build.write("module.ptx", real_ptx().rstrip(b"\0"))
    split, plain = (fatpatch.directory / name for name in ("split.cubin", "plain.cubin"))
    run(*fatpatch.ptxas, "-arch", "sm_120", "-m64", source, "-o", split, "--split-compile=8")
    run(*fatpatch.ptxas, "-arch", "sm_120", "-m64", source, "-o", plain)
    for jobs in (1, 5):
        path = padded(build, source.read_bytes(), LARGE)
        fatpatch.run("sm_120", path, "--no-cache", f"-j{jobs}")
        _, cubin = fatbins.entries(next(fatbins.containers(path.read_bytes())))
        assert cubin.payload == split.read_bytes()
    code = judges.machine_code(cubin.payload)
    assert len(code) >= 6 and code == judges.machine_code(plain.read_bytes())


@pytest.mark.parametrize(
    ("size", "options", "expected"),
    [
        (LARGE, ["-j1"], "--split-compile=2"),
        (LARGE, ["-j5"], "--split-compile=5"),
        (LARGE, ["-j64"], "--split-compile=8"),
        (LARGE - 100, ["-j5"], ""),
        (LARGE, ["-j5", "--split-compile=1"], ""),
        (1 << 20, ["-j1", "--split-compile=12"], "--split-compile=12"),
        (1 << 19, ["-j1", "--split-compile=12"], ""),
    ],
)
def test_the_threads_that_ptxas_gets(fatpatch, build, size, options, expected):
    state = fatpatch.use_script_as_ptxas(NOTE_OPTION)
    fatpatch.run("sm_120", padded(build, synthetic.ptx(), size), *options)
    assert options_of(state) == [expected]


def test_runs_with_other_counts_of_jobs_share_the_cache(fatpatch, build):
    runs = fatpatch.use_counting_ptxas()
    for option in ("-j1", "-j8", "--split-compile=8"):
        fatpatch.run("sm_120", padded(build, synthetic.ptx(), LARGE), option)
    assert runs.read_text() == "run\n"


def test_a_ptxas_without_the_option_compiles_it_whole(fatpatch, build):
    fatpatch.ptxas = [corpus.cuda12_6() / "ptxas"]
    assert fatpatch.json("sm_90", padded(build, synthetic.ptx(), LARGE)).totals["served"] == 1


def test_relocatable_code_is_not_split(fatpatch, build):
    state = fatpatch.use_script_as_ptxas(NOTE_OPTION)
    text = synthetic.ptx().replace(b".entry", b".extern .global .u32 elsewhere;\n.entry")
    fatpatch.run("sm_120", padded(build, text, LARGE))
    assert options_of(state) == ["--compile-only"]


def test_a_job_out_of_memory_is_retried_on_two_threads(fatpatch, build):
    state = fatpatch.use_script_as_ptxas(f"{NOTE_OPTION}; [[ $7 == *=2 ]] || kill -KILL $$")
    assert fatpatch.json("sm_120", padded(build, synthetic.ptx(), LARGE), "-j8").totals["served"]
    assert options_of(state) == ["--split-compile=8", "--split-compile=2"]


def test_a_job_over_the_limit_names_the_way_to_take_less(fatpatch, build):
    state = fatpatch.use_script_as_ptxas(f"{NOTE_OPTION}; [[ -z ${{7-}} ]] || sleep 30")
    path = padded(build, synthetic.ptx(), LARGE)
    fatpatch.refuses(path, "-j8", "--max-memory=1M", saying="give --split-compile=1")
    assert options_of(state) == ["--split-compile=8", "--split-compile=2"]
