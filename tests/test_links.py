"""Relocatable device code, against nvcc's own builds."""

import re
import shutil

import pytest

from devkit import corpus, fatbins
from support import links, record, windows
from support.builds import assert_gained
from support.tools import TESTDATA, cuda, listed_cubins


def machine_code(path, arch):
    """The instructions of each function of the linked cubins, which are all that cuobjdump sees."""
    listing = cuda("cuobjdump", "-sass", f"-arch={arch}", path, env={"PATH": corpus.cuda12()})
    parts = listing.split("Function : ")[1:]
    return {part.split()[0]: re.findall(r"/\* (0x\w{16}) \*/", part) for part in parts}


def link_verdicts(report, field):
    return report.verdicts(field, "device-link")


def use_wheels(fatpatch, with_linker=True):
    """Lays ptxas and libnvJitLink out as pip does."""
    root = fatpatch.directory / "site-packages/nvidia"
    (root / "cuda_nvcc/bin").mkdir(parents=True)
    fatpatch.ptxas = [shutil.copy(corpus.cuda12() / "ptxas", root / "cuda_nvcc/bin")]
    if with_linker:
        (root / "nvjitlink").symlink_to(corpus.nvjitlink().parent)
    # NVIDIA's library frees nothing at exit.
    fatpatch.variables["LSAN_OPTIONS"] = f"suppressions={TESTDATA / 'leaks.txt'}"


@pytest.mark.parametrize("linker", ["nvlink", "libnvJitLink"])
@pytest.mark.parametrize("arch", ["sm_86", "sm_120"])
def test_the_linked_code_equals_nvccs(fatpatch, build, linker, arch):
    fatpatch.use_cuda12()
    if linker == "libnvJitLink":
        use_wheels(fatpatch)
    path = fatpatch.copy(links.simple(build))
    assert linker in fatpatch.run(arch, path, "-v").stderr
    native = links.objects(build, "first", f"-gencode=arch=compute_60,code={arch}")
    expected = machine_code(native[-1], arch)
    assert len(expected) == 2 and expected.items() <= machine_code(path, arch).items()
    assert_gained(build.observe(links.simple(build)), build.observe(path), int(arch[3:]))
    assert record.read(path).original == links.simple(build).read_bytes()


def linked_kernels(fatpatch, path):
    modules = fatpatch["list"].json(path, "-v").file["modules"]
    added = [e for m in modules if m["members"] for e in m["entries"] if e["added_with"]]
    return sorted(entry["kernels"] for entry in added)


@pytest.mark.parametrize("order", ["abAcdC", "AabcdC", "CAabcd", "abcdAC", "acbdCA"])
def test_several_links_in_a_stripped_file(fatpatch, build, order):
    """Small letters are members, and capitals links."""
    parts = dict(
        zip("abAcdC", links.objects(build, "first") + links.objects(build, "second"), strict=True)
    )
    original = links.library(build, "-s", "-Wl,--exclude-libs=ALL", *(parts[key] for key in order))
    path = fatpatch.copy(original)
    assert link_verdicts(fatpatch.json("sm_120", path), "after") == ["native"] * 2
    assert linked_kernels(fatpatch, path) == [["first"], ["second"]]
    # The container that each link registers holds its own kernel.
    for kind, text in build.observe(path):
        if kind == "wrapped":
            old, new = (entry.payload for entry in fatbins.entries(bytes.fromhex(text)))
            assert (b"first" in old, b"second" in old) == (b"first" in new, b"second" in new)


def test_empty_links_are_served_only_where_their_members_are_certain(fatpatch, build):
    a, b, first = links.objects(build, "first", links.ONLY_PTX)
    c, d, second = links.objects(build, "second", links.ONLY_PTX)
    path = fatpatch.copy(links.library(build, a, b, first, c, d, second))
    fatpatch.run("sm_120", path)
    assert linked_kernels(fatpatch, path) == [["first"], ["second"]]

    path = fatpatch.copy(links.library(build, a, b, c, d, first, second))
    report = fatpatch.json("sm_120", path, status=1)
    assert link_verdicts(report, "reason") == ["device-link"] * 2
    assert link_verdicts(report, "after") == ["jit"] * 2


def own_link(build, *members):
    return links.nvcc(build, "link.o", "-dlink", links.OLD, *members)


def test_a_link_of_unused_functions_keeps_its_members(fatpatch, build):
    helper = links.member(build, "helper", links.OLD, "-DCALLEE")
    a, b, first = links.objects(build, "first")
    c, d, second = links.objects(build, "second")
    plain, hollow = build.wrapped_objects("nvcc")[0], own_link(build, helper)
    parts = (helper, a, b, c, d, hollow, plain, first, second, "-Wl,--allow-multiple-definition")
    report = fatpatch.json("sm_120", fatpatch.copy(links.library(build, *parts)), status=1)
    assert link_verdicts(report, "reason") == ["device-link"] * 2

    path = fatpatch.copy(links.library(build, helper, a, b, hollow, plain, first, parts[-1]))
    fatpatch.run("sm_120", path)
    assert linked_kernels(fatpatch, path) == [[], ["first"]]


def test_a_name_that_two_members_define_tells_nothing(fatpatch, build):
    a, b, _ = links.objects(build, "first")
    weak, strong = (
        links.member(build, f"rival{n}", links.OLD, "-DCALLEE", f"-DRIVAL={n}") for n in (0, 1)
    )
    parts = (a, b, strong, weak, own_link(build, a, b, strong), own_link(build, weak))
    report = fatpatch.json("sm_120", fatpatch.copy(links.library(build, *parts)), status=1)
    assert link_verdicts(report, "reason") == ["device-link"] * 2


def test_a_reused_cubin_passes_its_suffix_on(fatpatch, build):
    fatpatch.use_cuda12()
    kernel = links.member(build, "first", links.OLD)
    callee = links.member(
        build, "first", links.OLD, "-DCALLEE", "-gencode=arch=compute_100a,code=sm_100a"
    )
    path = fatpatch.copy(links.library(build, kernel, callee, own_link(build, kernel, callee)))
    fatpatch.run("sm_100", path)
    assert listed_cubins(path, "sm_100a") == 1
    assert link_verdicts(fatpatch["check"].json("sm_103", path, status=1), "before") == ["jit"]


def test_a_link_across_files_is_not_guessed(fatpatch, build):
    kernel, callee, link = links.objects(build, "first")
    for parts, linkage, count in (
        ((kernel, callee), "link-member", 2),
        ((kernel, link), "device-link", 1),
    ):
        report = fatpatch.json("sm_120", fatpatch.copy(links.library(build, *parts)), status=1)
        assert report.verdicts("reason", linkage) == ["device-link"] * count


def test_a_library_that_nvcc_links_in_one_step(fatpatch, build):
    path = fatpatch.copy(
        build.nvcc("librdc.so", "-shared", "-Xcompiler=-fPIC", "-rdc=true", links.ONLY_PTX)
    )
    assert fatpatch.json("sm_120", path).verdicts("outcome") == ["compiled"]
    assert "scale" in linked_kernels(fatpatch, path)[0]


@pytest.mark.parametrize("arch", ["sm_60", "sm_100"])
def test_nvccs_link_of_nothing_is_no_module(fatpatch, build, arch):
    plain = build.nvcc("libplain.so", "-shared", "-Xcompiler=-fPIC", f"-arch={arch}")
    assert fatpatch.json("sm_120", fatpatch.copy(plain)).verdicts("outcome") == ["compiled"]


def test_cudadevrts_cubin_is_reused_and_does_not_raise_the_virtual_architecture(fatpatch, build):
    path = fatpatch.copy(
        links.library(
            build,
            *links.objects(build, "first", links.OLD, "-DNESTED"),
            corpus.cuda12().parent / "lib/libcudadevrt.a",
        )
    )
    fatpatch.use_cuda12()
    runs = fatpatch.use_counting_ptxas()
    fatpatch.run("sm_120", path)
    assert runs.read_text().split() == ["run"] * 3, "two members and the bare module"
    assert set(re.findall(r"Virtual SM: (\w+)", cuda("cuobjdump", "-elf", path))) == {
        "sm_52",
        "sm_60",
    }
    assert "nested" in linked_kernels(fatpatch, path)[0]
    # That cudadevrt has neither a cubin for Orin nor PTX that is old enough.
    assert link_verdicts(fatpatch.json("sm_87", path, status=1), "reason") == ["ptx-for-newer-gpu"]


def use_script_as_nvlink(fatpatch, body):
    state = fatpatch.use_script_as_ptxas('echo ptxas >> "$state/runs"')
    real = corpus.newest_cuda() / "nvlink"
    (state / "nvlink").write_text(
        f"#!/bin/bash\nreal='{real}' state='{state}'\n"
        f'if [[ $1 == -arch ]]; then\n{body}\nfi\nexec "$real" "$@"\n'
    )
    (state / "nvlink").chmod(0o755)
    return state


def test_members_and_links_are_cached(fatpatch, build):
    state = use_script_as_nvlink(fatpatch, 'echo nvlink >> "$state/runs"')

    def tools_run(original):
        (state / "runs").write_text("")
        fatpatch.run("sm_120,sm_121", fatpatch.copy(original))
        return (state / "runs").read_text().split()

    assert tools_run(links.simple(build)) == ["ptxas"] * 3 + ["nvlink"]
    assert tools_run(links.simple(build)) == []
    kernel, callee, link = links.objects(build, "first")
    assert tools_run(links.library(build, callee, kernel, link)) == ["nvlink"]


def test_a_linker_that_raises_the_virtual_architecture_is_caught(fatpatch, build):
    newer = build.nvcc("newer.cubin", "-cubin", "-arch=sm_120")
    use_script_as_nvlink(fatpatch, f"cp '{newer}' module.cubin; exit")
    report = fatpatch.json("sm_120", fatpatch.copy(links.simple(build)), status=1)
    assert link_verdicts(report, "reason") == ["link-refused"]
    assert "compute_60 as compute_120" in link_verdicts(report, "detail")[0]


def test_a_broken_linker_is_an_error(fatpatch, build):
    use_script_as_nvlink(fatpatch, "kill -SEGV $$")
    fatpatch.refuses(
        fatpatch.copy(links.simple(build)), saying="nvlink crashed with signal 11, twice"
    )


@pytest.mark.parametrize("linker", ["nvlink", "libnvJitLink"])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"first_one", b"other_one", "Undefined reference"),
        (b"third_one", b"first_one", "Multiple definition"),
    ],
)
def test_a_link_that_fails_is_reported(fatpatch, build, linker, old, new, message):
    if linker == "libnvJitLink":
        use_wheels(fatpatch)
    options = (links.ONLY_PTX, "--no-compress")
    kernel, callee = (links.member(build, "first", *options, *more) for more in ((), ("-DCALLEE",)))
    members = (kernel, callee, links.member(build, "third", *options, "-DCALLEE"))
    link = links.nvcc(build, "link.o", "-dlink", "--cudadevrt=none", links.ONLY_PTX, *members)
    path = fatpatch.copy(links.library(build, *members, link))
    definition = re.compile(rb"\.visible \.func[^{]*" + old + rb"[^}]*\}")
    path.write_bytes(definition.sub(lambda found: found[0].replace(old, new), path.read_bytes()))
    report = fatpatch.json("sm_120", path, status=1)
    assert link_verdicts(report, "reason") == ["link-refused"]
    assert message in link_verdicts(report, "detail")[0]


def test_without_a_linker_the_rest_is_served(fatpatch, build):
    use_wheels(fatpatch, with_linker=False)
    path = fatpatch.copy(links.simple(build))
    report = fatpatch.json("sm_120", path, status=1)
    assert (link_verdicts(report, "reason"), report.totals["served"]) == (["no-linker"], 2)
    assert "libnvJitLink of CUDA 12.9 beside it" in link_verdicts(report, "detail")[0]
    fatpatch.ptxas.append(corpus.cuda12() / "ptxas")
    fatpatch.run("sm_120", path)
    assert listed_cubins(path, "sm_120") == 3


def test_debug_code_links(fatpatch, build):
    path = fatpatch.copy(links.library(build, *links.objects(build, "first", links.OLD, "-G")))
    fatpatch.run("sm_120", path)
    fatpatch["verify"].run(path)
    assert linked_kernels(fatpatch, path) == [["first"]]


@pytest.mark.windows
def test_a_link_in_a_dll(fatpatch, build_windows, wine):
    original = links.dll(fatpatch, build_windows)
    path = fatpatch.copy(original)
    fatpatch.run("sm_120", path)
    after = wine.observe(build_windows, path, relocated=True)
    assert_gained(wine.observe(build_windows, original), after, 120)
    (entry,) = fatbins.entries(bytes.fromhex(dict(after)["wrapped"]))
    assert entry.flags & 0x70 == windows.HOST_WINDOWS and b"scale_one" in entry.payload
