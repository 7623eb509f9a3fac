"""PTX that names another GPU, and the GPUs that share code with no other."""

import pytest

from devkit import corpus, fatbins
from support.tools import cuda, listed_cubins

HOPPER_ONLY = "wgmma.fence.sync.aligned;"


def ptx(build, target, version="8.0", instruction=""):
    """With the old directive in a comment and in a string too, where it must stay."""
    text = build.ptx().replace(
        "7.0\n.target sm_52", f"{version}\n/* .target {target} */ .target {target}"
    )
    return text.replace("ret;", f"{instruction}\nret;") + f'.file 1 ".target {target}"\n'


def added(path):
    return fatbins.entries(path.read_bytes())[-1]


def test_a_suffix_in_the_text_alone_is_dropped_by_default(fatpatch, build):
    state = fatpatch.use_script_as_ptxas('cp module.ptx "$state"')
    path = build.pack(ptx(build, "sm_90a"), "90")
    text = added(path).payload.rstrip(b"\0").decode()
    report = fatpatch["check"].json("sm_120", path, status=1)
    assert (report.verdicts("before"), report.verdicts("reason")) == (
        ["cannot-run"],
        ["retargeted"],
    )
    assert "1 retargeted" in fatpatch.run("sm_120", path).stdout
    assert (
        (state / "module.ptx").read_text()
        == text.replace("*/ .target sm_90a", "*/ .target sm_90")
        != text
    )
    assert "Virtual SM: sm_90\n" in cuda("cuobjdump", "-elf", path)
    findings = fatpatch["verify"].json(path).input["findings"]
    assert {f["name"]: f["fault"] for f in findings} == {"narrower-ptx": False}


def test_on_its_own_gpu_the_suffix_stays(fatpatch, build):
    fatpatch.use_cuda12()
    path = build.pack(ptx(build, "sm_90a", instruction=HOPPER_ONLY), "90")
    assert fatpatch.json("sm_90", path).verdicts("reason") == ["has-ptx"]
    assert listed_cubins(path, "sm_90a") == 1


@pytest.mark.parametrize("arch", ["90a", "100f"])
def test_a_suffix_in_the_header_needs_consent(fatpatch, build, arch):
    path = fatpatch.copy(build.fatbin(f"-gencode=arch=compute_{arch},code=compute_{arch}"))
    message = fatpatch.refuses(path, status=1, saying="--allow-retarget")
    assert "risk" in message
    assert fatpatch.json("sm_120", path, "--allow-retarget").verdicts("reason") == ["retargeted"]
    assert listed_cubins(path, "sm_120") == 1


def test_portable_ptx_is_preferred_to_retargeting(fatpatch, build):
    path = fatpatch.copy(
        build.fatbin(*(f"-gencode=arch=compute_{a},code=compute_{a}" for a in ("80", "90a")))
    )
    assert fatpatch.json("sm_120", path, "--allow-retarget").verdicts("reason") == ["has-ptx"]
    assert "Virtual SM: sm_80\n" in cuda("cuobjdump", "-elf", path)


def test_the_instruction_at_fault_is_named(fatpatch, build):
    path = build.pack(ptx(build, "sm_90a", instruction=HOPPER_ONLY), "90")
    report = fatpatch.json("sm_120", path, status=1)
    assert (report.verdicts("reason"), report.verdicts("after")) == (
        ["ptxas-refused"],
        ["cannot-run"],
    )
    assert report.verdicts("detail")[0].endswith(f"at: {HOPPER_ONLY}")


def test_lowering_needs_consent_and_an_old_ptxas(fatpatch, build):
    path = build.pack(ptx(build, "sm_37", "6.4"), "37")
    fatpatch.ptxas.append(corpus.cuda11() / "ptxas")
    offer = fatpatch.run("k40", path, status=1).stdout
    assert "--allow-lowering" in offer and "risk" in offer
    report = fatpatch.json("k40", path, "--allow-lowering")
    assert (report.verdicts("reason"), report.verdicts("before")) == (["lowered"], ["cannot-run"])
    assert [ptxas["version"] for ptxas in report["ptxas"] if ptxas["chosen"]] == ["11.8.89"]
    assert listed_cubins(path, "sm_35") == 1
    assert fatpatch["verify"].json(path).input["findings"] == []


def test_the_nearest_ptx_is_lowered(fatpatch, build):
    state = fatpatch.use_script_as_ptxas('cp module.ptx "$state"')
    images = [
        f"--image3=kind=ptx,sm={arch},file={build.write('module.ptx', ptx(build, f'sm_{arch}'))}"
        for arch in (90, 80, 89)
    ]
    path = build.path("three.fatbin")
    cuda("fatbinary", "-64", f"--create={path}", *images)
    fatpatch.run("sm_75", path, "--allow-lowering")
    assert "/* .target sm_80 */ .target sm_75" in (state / "module.ptx").read_text()


def test_lowering_tied_ptx_needs_both_flags(fatpatch, build):
    path = fatpatch.copy(build.fatbin("-gencode=arch=compute_90a,code=compute_90a"))
    assert fatpatch.json("sm_86", path, "--allow-retarget", status=1).verdicts("reason") == [
        "ptx-for-newer-gpu"
    ]
    assert fatpatch.json("sm_86", path, "--allow-lowering", status=1).verdicts("reason") == [
        "ptx-for-one-gpu"
    ]
    assert fatpatch.json("sm_86", path, "--allow-lowering", "--allow-retarget").verdicts(
        "reason"
    ) == ["lowered"]


@pytest.mark.parametrize(
    ("built", "served", "not_served"),
    [
        ("sm_90a", "sm_90", "sm_100"),
        ("sm_100f", "sm_103", "sm_110"),
        ("sm_120f", "sm_121", "sm_100"),
        ("sm_120a", "sm_120", "sm_121"),
        ("sm_80", "sm_89", "orin"),
        ("orin", "sm_87", "sm_89"),
        ("sm_101", "thor", "sm_103"),
    ],
)
def test_which_gpus_a_new_cubin_serves(fatpatch, build, built, served, not_served):
    fatpatch.use_cuda12()
    path = build.pack()
    fatpatch.run(built, path)
    assert fatpatch["check"].json(served, path, "--fail-on=cannot-run").verdicts("before") == [
        "native"
    ]
    assert fatpatch["check"].json(not_served, path, status=1).verdicts("before") == ["jit"]


def test_family_ptx_is_compiled_within_its_family(fatpatch, build):
    path = fatpatch.copy(build.fatbin("-gencode=arch=compute_100f,code=compute_100f"))
    assert fatpatch.json("sm_103", path).verdicts("reason") == ["has-ptx"]
    assert (added(path).arch, added(path).flags & 0x300000) == (103, 0x200000)


def test_lowering_is_not_offered_where_no_ptxas_could(fatpatch, build):
    result = fatpatch["check"].run("k40", build.fatbin(), status=1)
    assert "older CUDA" in result.stdout and "--allow-lowering" not in result.stdout


@pytest.mark.parametrize("built", [("86",), ("75", "86")])
def test_a_cubin_from_other_ptx_does_not_stand_in_for_a_later_gpus_own(fatpatch, build, built):
    original = build.fatbin(
        *(f"-gencode=arch=compute_{arch},code=compute_{arch}" for arch in built)
    )
    together, in_turn = fatpatch.copy(original, "together"), fatpatch.copy(original, "in turn")
    fatpatch.run("sm_80,sm_86", together, "--allow-lowering")
    fatpatch.run("sm_80", in_turn, "--allow-lowering")
    fatpatch.run("sm_86", in_turn)
    assert in_turn.read_bytes() == together.read_bytes() and listed_cubins(together, "sm_86") == 1
    assert fatpatch.json("sm_89", in_turn).verdicts("outcome") == ["already-served"]
