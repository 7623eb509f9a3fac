"""What --allow-lowering and --allow-retarget promise, held to what ptxas accepts."""

import re
import subprocess

import pytest

from devkit import corpus, fatbins, stacks

# One a line. The first letter of an operand gives its type: h, r and l are 16, 32 and 64 bits.
SAMPLES = """
add.f32 f, f, f
ld.global.nc.v4.u32 {r, r, r, r}, [l]
atom.global.add.f32 f, [l], f
atom.global.cas.b64 l, [l], l, l
cvt.rn.f16.f32 h, f
cvt.f32.f16 f, h
shfl.sync.bfly.b32 r, r, 1, 31, -1
barrier.sync 0
membar.gl
ld.volatile.shared.u32 r, [r]
min.f64 d, d, d
lop3.b32 r, r, r, r, 0x80
add.f16 h, h, h
fma.rn.f16x2 r, r, r, r
setp.lt.f16 p, h, h
set.lt.u32.f16x2 r, r, r
abs.f16 h, h
neg.f16x2 r, r
atom.global.add.f64 d, [l], d
atom.sys.add.u32 r, [l], r
red.gpu.global.add.u32 [l], r
atom.add.noftz.f16x2 r, [l], r
dp4a.s32.s32 r, r, r, r
dp2a.lo.s32.s32 r, r, r, r
bmsk.clamp.b32 r, r, r
szext.clamp.s32 r, r, r
fence.sc.gpu
match.any.sync.b32 r, r, -1
nanosleep.u32 r
mma.sync.aligned.m8n8k4.row.col.f16.f16.f16.f16 {r, r, r, r}, {r, r}, {r, r}, {r, r, r, r}
wmma.load.c.sync.aligned.row.m16n16k16.f16 {r, r, r, r}, [l], r
ld.acquire.gpu.u32 r, [l]
st.release.sys.u32 [l], r
atom.acq_rel.gpu.add.u32 r, [l], r
ld.global.L1::no_allocate.u32 r, [l]
ld.global.b128 q, [l]
atom.add.noftz.f16 h, [l], h
atom.cas.b16 h, [l], h, h
cvta.param.u64 l, l
cvt.pack.sat.s8.s32.b32 r, r, r, r
wmma.load.a.sync.aligned.row.m16n16k16.s8 {r, r}, [l], r
ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r}, [r]
movmatrix.sync.aligned.m8n8.trans.b16 r, r
tanh.approx.f32 f, f
ex2.approx.f16x2 r, r
ld.global.L2::128B.u32 r, [l]
mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {r, r}, {r, r}, {r}, {r, r}
mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {r, r}, {r}, {r}, {r, r}
cvt.pack.sat.s4.s32.b32 r, r, r, r
wmma.load.a.sync.aligned.row.m8n8k32.s4 {r}, [l], r
cp.async.ca.shared.global [r], [l], 16
cp.async.commit_group
mbarrier.init.shared.b64 [r], r
redux.sync.add.s32 r, r, -1
createpolicy.fractional.L2::evict_last.b64 l, 1.0
discard.global.L2 [l], 128
applypriority.global.L2::evict_normal [l], 128
cvt.rn.bf16.f32 h, f
cvt.rna.tf32.f32 r, f
fma.rn.bf16x2 r, r, r, r
neg.bf16 h, h
ld.global.L2::cache_hint.u32 r, [l], l
ld.global.L2::256B.u32 r, [l]
max.f16x2 r, r, r
min.NaN.f32 f, f, f
fma.rn.relu.f16 h, h, h, h
cvt.rn.f16x2.f32 r, f, f
mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {r, r}, {r, r, r, r}, {r, r}, {r, r}
mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {f, f, f, f}, {r, r}, {r}, {f, f, f, f}
mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {d, d}, {d}, {d}, {d, d}
mma.sync.aligned.m8n8k128.row.col.s32.b1.b1.s32.and.popc {r, r}, {r}, {r}, {r, r}
min.xorsign.abs.f32 f, f, f
cvt.rn.satfinite.e4m3x2.f32 h, f, f
cvt.rn.f16x2.e5m2x2 r, h
elect.sync r|p, -1
getctarank.u64 r, l
griddepcontrol.wait
mapa.u64 l, l, r
multimem.st.b32 [l], r
stmatrix.sync.aligned.m8n8.x1.shared.b16 [r], {r}
mov.u32 r, %clusterid.x
mov.u32 r, %cluster_ctarank
barrier.cluster.arrive
ld.shared::cluster.u32 r, [r]
cp.async.bulk.commit_group
fence.proxy.async
mbarrier.try_wait.parity.shared::cta.b64 p, [r], r
add.bf16x2 r, r, r
setp.lt.bf16 p, h, h
atom.add.noftz.bf16 h, [l], h
max.s16x2 r, r, r
red.global.add.v2.f32 [l], {f, f}
cvt.rn.bf16.s32 h, r
cvt.rn.bf16.f64 h, d
mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {d, d, d, d}, {d, d}, {d}, {d, d, d, d}
add.f32x2 l, l, l
st.bulk.weak.shared::cta [r], 64, 0
clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, q
wgmma.fence.sync.aligned
setmaxnreg.inc.sync.aligned.u32 232
tcgen05.fence::before_thread_sync
tensormap.replace.tile.global_address.global.b1024.b64 [l], l
cvt.rn.satfinite.e2m3x2.f32 h, f, f
""".strip().splitlines()

HEAD = """// fatbinary drops this line.
.version 8.8
.target sm_{target}
.address_size 64
.visible .entry kernel(.param .u64 mapa) {{
.reg .pred p; .reg .b16 h; .reg .b32 r; .reg .b64 l; .reg .b128 q; .reg .f32 f; .reg .f64 d;
// wgmma.fence.sync.aligned;
/* tanh.approx.f32 f, f; */ .pragma "elect.sync";
"""


def module(target, *instructions):
    """A label touches the first instruction, as it may in inline assembly."""
    lines = "".join(f"{instruction};\n" for instruction in instructions)
    head = HEAD.format(target=target)
    return f"{head if ' q' in lines else head.replace(' .reg .b128 q;', '')}start:{lines}ret;\n}}\n"


def refusals(build, text, gpu):
    """The lines that ptxas refuses for the GPU. A bad last instruction spares it the compiling."""
    source = build.write("module.ptx", re.sub(r"ret;(?!.*ret;)", "add.b32 0;", text, flags=re.S))
    command = [corpus.cuda12() / "ptxas", f"-arch=sm_{gpu}", source, "-o", f"{source}.cubin"]
    said = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert "syntax error" not in said and "aborted due to errors" in said, said
    pattern = r"line (\d+); error .*(?:requires .target|not supported on .target)"
    return {int(number) for number in re.findall(pattern, said)}


def test_each_instruction_is_promised_where_ptxas_takes_it(fatpatch, build):
    gpus = (50, 53, 60, 61, 70, 72, 75, 80, 86, 89, 90, 100)
    packed = (build.pack(module("120a", sample), "120a").read_bytes() for sample in SAMPLES)
    path = build.write("samples.fatbin", b"".join(packed))
    options = ("--allow-lowering", "--allow-retarget")
    report = fatpatch["check"].json(",".join(f"sm_{g}" for g in gpus), path, *options, status=1)
    first_line = HEAD.count("\n") + 1
    for index, gpu in enumerate(gpus):
        lines = refusals(build, module(gpu, *SAMPLES), gpu)
        refused = {sample for i, sample in enumerate(SAMPLES) if first_line + i in lines}
        reasons = report.verdicts("reason")[index :: len(gpus)]
        left = {s for s, reason in zip(SAMPLES, reasons, strict=True) if reason != "lowered"}
        assert left == refused, gpu


def test_no_option_is_offered_that_ptxas_would_refuse(fatpatch, build):
    path = build.pack(module("80", "cp.async.commit_group"), "80")
    for command in (("check", "sm_75"), ("add-arch", "sm_75"), ("doctor", "--arch=sm_75")):
        shown = fatpatch[command[0]]
        shown.ptxas = []
        text = shown.run(command[1], path, status=1).stdout
        assert "an instruction that this GPU lacks" in text and "--allow-" not in text
    report = fatpatch.json("sm_75", path, "--allow-lowering", "--dry-run", status=1)
    assert report.verdicts("detail") == ["cp.async.commit_group needs sm_80"]


@pytest.mark.full
def test_a_real_librarys_modules_are_promised_where_ptxas_takes_them(fatpatch, build):
    library = stacks.stack(alone=("vllm==0.10.2",)) / stacks.SITE / "vllm/_moe_C.abi3.so"
    fatpatch.use_cuda12()
    options = ("--allow-lowering", "--allow-retarget", "--dry-run")
    modules = fatpatch.json("sm_61", library, *options, status=1).file["modules"]
    content = library.read_bytes()
    outcomes = set()
    for each in modules:
        entries = fatbins.entries(content[each["offset"] : each["offset"] + each["size"]])
        ptx = [entry for entry in entries if entry.kind == fatbins.PTX]
        reason = each["verdicts"][0]["reason"]
        if reason in ("lowered", "lacks-instruction"):
            text = min(ptx, key=lambda entry: entry.arch).payload.rstrip(b"\0").decode()
            lowered = re.sub(r"\.target sm_\w+", ".target sm_61", text, count=1)
            assert bool(refusals(build, lowered, 61)) == (reason == "lacks-instruction")
            outcomes.add(reason)
    assert outcomes == {"lowered", "lacks-instruction"}
