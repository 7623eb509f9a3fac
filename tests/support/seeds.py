"""Sound inputs for each fuzz target, built from testdata/."""

import gzip
import io
import json
import os
import struct
import tarfile
import zipfile
import zlib
from pathlib import Path

from devkit import corpus
from support import aarch64, links, oci, old_stores, sidecars, squash, wheels, windows
from support.tools import ROOT, TESTDATA, run

TARGETS = [
    "fatbin",
    "ptx",
    "cubin",
    "rename",
    "elf",
    "pe",
    "zip",
    "tar",
    "python-record",
    "conda-metadata",
    "conda-spec",
    "patch-record",
    "cache-entry",
    "cache-archive",
    "rewrite",
    "elf-object",
    "coff",
    "ar",
    "loose-code",
    "ptx-text",
    "sidecar-entry",
    "sidecar-pack",
    "sidecar-shape",
    "manifest",
    "preloads",
    "loader-cache",
    "usage",
    "provenance",
    "toml",
    "baseline",
    "mirror-state",
    "json-members",
    "gpu-names",
    "layers",
    "image",
    "squashfs",
    "program",
]
TAR_KINDS = [(tarfile.PAX_FORMAT, "w"), (tarfile.GNU_FORMAT, "w"), (tarfile.PAX_FORMAT, "w:gz")]


def tar(form, mode):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode, format=form) as archive:
        member = tarfile.TarInfo("long/" * 30 + "name")
        member.size, member.pax_headers = 5, {"size": "5", "mtime": "1.5"}
        archive.addfile(member, io.BytesIO(b"hello"))
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.LNKTYPE, member.name
        archive.addfile(link)
    return stream.getvalue()


def conda_metadata():
    index = {
        "name": "demo",
        "version": "1.0",
        "build": "h123_4",
        "build_number": 4,
        "subdir": "linux-64",
    }
    paths = {"paths": [{"_path": "lib/a.so", "prefix_placeholder": "/p", "size_in_bytes": 1}]}
    about = {"extra": {"fatpatch": {"original": "demo-1.0-h123_3.conda"}}}
    return b"\0".join(json.dumps(part).encode() for part in (index, paths, about))


def image_layers():
    records = "a/demo.dist-info/RECORD"
    lower = oci.layer(
        oci.entry("a/", pax_headers={"SCHILY.xattr.user.a": "b"}),
        oci.entry(records, b"a,,\n"),
        oci.link("long" * 30, records, tarfile.LNKTYPE),
        oci.link("b", "/a"),
    )
    upper = oci.layer(oci.entry("b/.wh..wh..opq"), oci.entry("b/c.dist-info/RECORD", b"c,,\n"))
    return [lower, upper]


def image_archives(build):
    layout = oci.write(build.path("layout"), *image_layers())
    paths = {kind: build.path("image.tar") for kind in ("docker", "oci")}
    for kind, path in paths.items():
        oci.copy(f"oci:{layout.path}:v1", f"{kind}-archive:{path}")
    return [path.read_bytes() for path in paths.values()]


def squashed(build):
    """The first has no compression, so that damage reaches the tables."""
    root = build.path("root")
    (root / "a.dist-info").mkdir(parents=True)
    (root / "a.dist-info/RECORD").write_text("a,,\n")
    (root / "large").write_bytes(b"abc" * 3000)
    os.link(root / "a.dist-info/RECORD", root / "twin")
    (root / "link").symlink_to("a.dist-info")
    plain = ("-noI", "-noD", "-noF", "-noX", "-b", "4096", "-nopad")
    kinds = (plain, (), ("-comp", "lzo", "-b", "4096", "-nopad"))
    paths = [squash.make(root, build.path("image"), *options) for options in kinds]
    paths.append(squash.make_sif(paths[0], build.path("image.sif")))
    return [path.read_bytes() for path in paths]


def record_body(patched):
    start = patched.rindex(b"FATPATCH" + struct.pack("<Q", 1))
    return patched[start + 56 :][: struct.unpack_from("<Q", patched, start + 16)[0]]


def pyinstaller_archive(content):
    stored, name = zlib.compress(content), b"kernels.ptx".ljust(14, b"\0")
    table = struct.pack(">IIIIBc", 32, 0, len(stored), len(content), 1, b"x") + name
    sizes = (len(stored) + len(table) + 88, len(stored), len(table))
    return stored + table + struct.pack(">8sIIII64s", b"MEI\14\13\12\13\16", *sizes, 312, b"")


def make(build, build_windows):
    """The contents, by target."""
    cache, archive = build.path("cache"), build.path("archive")

    def fatpatch(*arguments):
        options = (f"--ptxas={corpus.newest_cuda() / 'ptxas'}", f"--cache-dir={cache}")
        run(ROOT / "build/bin/fatpatch", *arguments, *options, env={"PATH": os.defpath})

    def with_patched(*paths):
        output = build.path("patched")
        fatpatch("add-arch", "sm_90", paths[0], "-o", output)
        return [path.read_bytes() for path in (*paths, output)]

    def with_tokens(*options):
        nvcc = (corpus.cuda12() / "nvcc", "-cubin", TESTDATA / "anonymous.cu")
        return build.make("a.cubin", *nvcc, *options).read_bytes()

    def cubin(*options):
        return build.nvcc("kernels.cubin", "-cubin", *options).read_bytes()

    def wheel(**options):
        return wheels.write(build.path(wheels.NAME), members, **options).read_bytes()

    def static_library(*command):
        output = build.path("lib.a")
        run(*command, output, coff[0], build.write("an_object_with_a_long_name.o", "odd"))
        return output.read_bytes()

    coff = [
        build.make(
            "a.obj", windows.MINGW, "-c", *build_windows.defines, *big, TESTDATA / "wrapper.S"
        )
        for big in ((), ("-Wa,-mbig-obj",))
    ]
    members = wheels.members_for(build.pack())
    elf = with_patched(
        build.library("-s"), build.executable("-s", "-no-pie", "-fno-pic"), links.simple(build)
    )
    arm = (*aarch64.LIBRARY, "loads.c", "-s", "-Wl,-z,max-page-size=4096")
    elf.insert(0, aarch64.Builder(build).link(*arm).read_bytes())
    pe = with_patched(build_windows.lld_link(), build_windows.mingw("-s"))
    other_hosts = (build.program_of_32_bits(), build_windows.mingw())
    standalone = with_patched(
        build.fatbin(),
        build.fatbin("-arch=sm_120", "--compress-mode=size"),
        build.pack(None, "52", "--compress=false"),
    )
    objects = with_patched(build.wrapped_objects("nvcc")[0], links.objects(build, "first")[0])
    store = build.path("store")
    fatpatch("add-arch", "sm_90", build.library(), "--sidecar-only", f"--sidecar-dir={store}")
    patched_wheel = build.path("patched") / wheels.NAME
    original = wheels.write(build.path("dist") / wheels.NAME, wheels.members_for(build.library()))
    fatpatch("add-arch", "sm_90", original, "-o", patched_wheel)
    baseline, mirror = build.path("baseline.txt"), build.path("mirror")
    fatpatch("mirror", "sm_90", original.parent, "-o", mirror)
    run(ROOT / "build/bin/fatpatch", "check", "sm_90", patched_wheel, "--write-baseline", baseline)
    text = build.ptx().encode()
    loose = text + b"\0" + gzip.compress(text) + cubin("-arch=sm_52") + elf[1]
    archivers = [("ar", "qcs"), ("ar", "qcsT"), ("llvm-ar", "--format=bsd", "qcs")]
    fatpatch("cache", "export", archive)
    return {
        "fatbin": standalone,
        "ptx": [build.ptx().encode(), b"-maxrregcount=96 -v --fmad false -O3"],
        "rename": [with_tokens("-arch=sm_75"), with_tokens("-arch=sm_90", "-rdc=true")],
        "cubin": [cubin("-arch=sm_52"), cubin("-arch=sm_120")],
        "elf": elf,
        "pe": pe,
        "zip": [wheel(), wheel(zip64=True, descriptors=True), wheel(method=zipfile.ZIP_STORED)],
        "tar": [tar(form, mode) for form, mode in TAR_KINDS],
        "python-record": [members[f"{wheels.INFO}/RECORD"]],
        "conda-metadata": [conda_metadata()],
        "conda-spec": [b"a=1=b_0", b"__cuda >=12.4,<13", b"cuda-arch[version='>=9.0',build=a]"],
        "patch-record": [record_body(kind[-1]) for kind in (elf, pe, standalone)],
        "cache-entry": [path.read_bytes() for path in sorted(cache.glob("v1/*/*"))],
        "cache-archive": [archive.read_bytes()],
        "rewrite": elf + pe + standalone,
        "elf-object": objects,
        "layers": [b"LAYER".join(layer.rstrip(b"\0") + bytes(512) for layer in image_layers())],
        "image": image_archives(build),
        "squashfs": squashed(build),
        "program": [
            host + carried
            for host in (elf[0], pe[0], *(path.read_bytes() for path in other_hosts))
            for carried in (wheel(), wheel(zip64=True), pyinstaller_archive(text))
        ],
        "coff": [path.read_bytes() for path in coff],
        "ar": [static_library(*command) for command in archivers],
        "loose-code": [loose, gzip.compress(loose), elf[1] + loose, pe[0] + loose],
        "ptx-text": [text, b'.version 7.0\n.file 1 "a.cu", 1, 2\n/* c */ .entry k() {}'],
        "sidecar-entry": [old_stores.entry_for(store, build.library(), "/lib.so")[1]],
        "sidecar-pack": [path.read_bytes() for path in sidecars.packs(store)],
        "sidecar-shape": [
            *(path.read_bytes() for path in store.glob("v2/layouts/*/*")),
            *(path.name.encode() for path in sidecars.packs(store)),
            *(path.parent.name.encode() for path in sidecars.packs(store)),
        ],
        "manifest": [path.read_bytes() for path in store.glob("v2/roots/*")],
        "preloads": [b"# a\n/lib/a.so:/fatpatch-sidecar/fatpatch-sidecar-x86_64.so b.so\n"],
        "usage": [
            b"\xef\xbb\xbf# a\r\nwhole-libraries\n" + b"0123456789abcdef" * 2 + b" 4711\n",
            text,
            *standalone,
        ],
        "provenance": [
            wheels.read(patched_wheel, wheels.PROVENANCE),
            *(path.read_bytes() for path in store.glob("v2/sboms/*")),
        ],
        "toml": [
            b'# a\n[[request]]\ngpus = ["sm_90", "12.0"] # b\n'
            b'driver = 580\noptions = ["--sidecar"]\n',
            *(path.read_bytes() for path in store.glob("v2/roots/*")),
        ],
        "baseline": [baseline.read_bytes()],
        "mirror-state": [(mirror / ".fatpatch/state").read_bytes().rpartition(b"sha256\t")[0]],
        "json-members": [b'{"a": {"b": [1, "}\\""]}, "c\\u00e9": null, "": -1.5e3}\n'],
        "gpu-names": [
            b"sm_90a,12.0+PTX;8.6 NVIDIA GeForce RTX 5090, 120-virtual",
            b"name, compute_cap\r\nNVIDIA H100 80GB HBM3, 9.0\n",
            b"gpu:a100:4(S:0-1),gpu:h100:2",
            b"CUDA 12.4",
        ],
        "loader-cache": [Path("/etc/ld.so.cache").read_bytes()],
    }
