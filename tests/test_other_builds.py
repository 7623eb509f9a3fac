"""Builds of one source differ in the names that nvcc makes up, and are compiled once."""

import shutil
from functools import cache

import pytest

from devkit import corpus, fatbins, synthetic
from support.caches import store_entry
from support.tools import TESTDATA, run

# nvcc hashes the source's path into its tokens, and its name sets their length.
FIRST, AS_LONG, LONGER = "a_source_of_kernels", "b_source_of_kernels", "the_source_of_kernels"


@cache
def ptx_of(build, name, *options):
    source = shutil.copy(TESTDATA / "anonymous.cu", build.path(f"{name}.cu"))
    nvcc = (corpus.cuda12() / "nvcc", "-ptx", "-arch=compute_75", *options)
    text = build.make("a.ptx", *nvcc, source).read_text()
    return text.replace(".version 8.8", ".version 7.8").replace(str(source), "a.cu")


def by_ptxas(fatpatch, build, text, arch, *options):
    source = build.write("module.ptx", text)
    command = (fatpatch.toolkit() / "ptxas", "-arch", arch, "-m64", source.name, *options)
    run(*command, "-o", "module.cubin", cwd=source.parent)
    return source.with_suffix(".cubin").read_bytes()


def with_lines(fatpatch, build, path):
    """Such a cubin holds the PTX's text, whose spaces and comments fatbinary has changed."""
    text = fatbins.entries(path.read_bytes())[0].payload.rstrip(b"\0")
    return by_ptxas(fatpatch, build, text, "sm_120", "--generate-line-info")


def holding(build, text):
    """A fatbin with this very text."""
    return build.write("a.fatbin", synthetic.container(synthetic.entry(text.encode() + b"\0")))


def added(path):
    return fatbins.entries(path.read_bytes())[-1].payload


def count(runs):
    return len(runs.read_text().splitlines())


@pytest.mark.parametrize(
    ("release", "arch", "compilations"),
    [
        ("13.5.37", "sm_120", 1),
        ("13.5.37", "sm_90", 1),
        ("12.9.86", "sm_89", 1),
        ("11.8.89", "sm_86", 1),
        # These releases' padding cannot be foreseen, so only tokens of one length are replaced.
        ("12.9.86", "sm_120", 2),
        ("13.0.88", "sm_121", 2),
    ],
)
@pytest.mark.parametrize("at_once", [True, False], ids=["one-run", "by-the-cache"])
def test_each_build_gets_the_very_bytes_of_ptxas(
    fatpatch, build, release, arch, compilations, at_once
):
    fatpatch.toolkit = lambda: corpus.ptxas_release(release)
    runs = fatpatch.use_counting_ptxas()
    texts = [ptx_of(build, name) for name in (FIRST, AS_LONG, LONGER)]
    assert len(set(texts)) == 3
    paths = [build.pack(text, "75") for text in texts]
    for arguments in [[*paths, "--no-cache"]] if at_once else [[path] for path in paths]:
        fatpatch.run(arch, *arguments)
    assert count(runs) == compilations
    assert [added(path) for path in paths] == [by_ptxas(fatpatch, build, t, arch) for t in texts]


def test_line_information_is_renamed_too(fatpatch, build):
    runs = fatpatch.use_counting_ptxas()
    texts = [ptx_of(build, name, "-lineinfo") for name in (FIRST, LONGER)]
    paths = [build.pack(text, "75", "--cmdline=--generate-line-info") for text in texts]
    fatpatch.run("sm_120", *paths)
    expected = [with_lines(fatpatch, build, path) for path in paths]
    assert [added(path) for path in paths] == expected and count(runs) == 1


@pytest.mark.parametrize("arch", ["sm_90", "sm_120"])
def test_relocatable_code_keeps_its_prototypes(fatpatch, build, arch):
    runs = fatpatch.use_counting_ptxas()
    for name in (FIRST, LONGER):
        source = shutil.copy(TESTDATA / "anonymous.cu", build.path(f"{name}.cu"))
        code = "-gencode=arch=compute_75,code=compute_75"
        path = build.make("a.o", corpus.cuda12() / "nvcc", "-dc", code, source)
        fatpatch.run(arch, path)
        parts = fatpatch.directory / name
        fatpatch["extract"].run(path, "-o", parts)
        (ptx,), (cubin,) = (list(parts.rglob(f"*.{kind}")) for kind in ("ptx", "cubin"))
        assert "__nv_static_" in ptx.read_text()
        expected = by_ptxas(fatpatch, build, ptx.read_text(), arch, "--compile-only")
        assert cubin.read_bytes() == expected and b".nv.prototype" in expected
    assert count(runs) == 1


def test_a_cubin_with_a_token_in_another_place_is_not_renamed(fatpatch, build):
    """The name of a source file goes into the table of lines, which has offsets of its own."""
    runs = fatpatch.use_counting_ptxas()
    texts = []
    for name in (FIRST, AS_LONG):
        text = ptx_of(build, name, "-lineinfo")
        start = text.index("_GLOBAL__N__")
        token = text[start - 2 : start + int(text[start - 2 : start])]
        texts.append(text.replace('"a.cu"', f'"{token}.cu"'))
    for _ in ("cold", "warm"):
        paths = [build.pack(text, "75", "--cmdline=--generate-line-info") for text in texts]
        fatpatch.run("sm_120", *paths)
        expected = [with_lines(fatpatch, build, path) for path in paths]
        assert [added(path) for path in paths] == expected and count(runs) == 2


def test_another_source_with_the_same_tokens_is_compiled(fatpatch, build):
    runs = fatpatch.use_counting_ptxas()
    text = ptx_of(build, FIRST)
    texts = [text, text.replace("6offsetE = 3;", "6offsetE = 4;")]
    paths = [build.pack(each, "75") for each in texts]
    fatpatch.run("sm_120", *paths)
    assert added(paths[0]) != added(paths[1]) and count(runs) == 2


def test_tokens_that_change_the_order_of_names_are_compiled(fatpatch, build):
    """A name with 49 comes before 4cute, and with 50 after it."""

    def text_with(length):
        names = [f"_ZN{length}{'_INTERNAL_'.ljust(length, '7')}1fE", "_ZN4cute1fE"]
        text = ".version 7.0\n.target sm_52\n.address_size 64\n.global .u32 result;\n"
        for number, name in enumerate(names):
            text += (
                f".func (.reg .u32 o) {name}(.reg .u32 a) {{ mad.lo.u32 o,a,a,{number}; ret; }}\n"
            )
        calls = "".join(f"call (x),{name},(x);" for name in names)
        body = f".reg .u32 x; mov.u32 x,%tid.x; {calls} st.global.u32 [result],x;"
        return f"{text}.entry k() {{ {body} }}"

    runs = fatpatch.use_counting_ptxas()
    texts = [text_with(length) for length in (48, 49, 50, 51)]
    paths = [holding(build, text) for text in texts]
    fatpatch.run("sm_120", *paths)
    expected = [by_ptxas(fatpatch, build, text, "sm_120") for text in texts]
    assert [added(path) for path in paths] == expected and count(runs) == 2


def test_each_build_gets_a_refusal_of_its_own(fatpatch, build):
    texts = (ptx_of(build, name).replace("\tmov.u32", "\tmov.u31") for name in (FIRST, LONGER))
    paths = [build.pack(text, "75") for text in texts]
    report = fatpatch.json("sm_120", *paths, status=1)
    for each in report["inputs"]:
        (verdict,) = each["files"][0]["modules"][0]["verdicts"]
        assert verdict["outcome"] == "cannot" and "mov.u31" in verdict["detail"]


def test_shards_keep_the_builds_of_a_source_together(fatpatch, build):
    runs = fatpatch.use_counting_ptxas()
    paths = [build.pack(ptx_of(build, name), "75") for name in (FIRST, AS_LONG, LONGER)]
    for shard in range(1, 5):
        fatpatch.run("sm_120", *paths, f"--shard={shard}/4", "--cache-dir", f"share{shard}")
        fatpatch["cache"].run("export", f"{shard}.fpcache", "--cache-dir", f"share{shard}")
    fatpatch["cache"].run("import", *fatpatch.directory.glob("*.fpcache"))
    assert fatpatch.json("sm_120", *paths, "--dry-run")["estimate"]["cpu_seconds"] == 0
    fatpatch.run("sm_120", *paths)
    assert count(runs) == 1


def test_an_entry_under_the_plain_key_serves_its_own_build_and_others(fatpatch, build):
    """The first release stored every cubin so."""
    runs = fatpatch.use_counting_ptxas()
    texts = [ptx_of(build, name) for name in (LONGER, FIRST)]
    cubins = [by_ptxas(fatpatch, build, text, "sm_120") for text in texts]
    store_entry(fatpatch, texts[1].encode(), cubins[1])
    paths = [holding(build, text) for text in texts]
    fatpatch.run("sm_120", *paths)
    assert [added(path) for path in paths] == cubins and not runs.exists()
